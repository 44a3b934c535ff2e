//! A message to people, by terminal, e-mail or webhook.

use serde::{Deserialize, Serialize};

use crate::{Member, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Bookings,
    Maintenance,
    /// Cards leaving service, and coming back.
    Health,
    Strays,
    Idle,
    /// A notebook or a shell is nearing its limit.
    Limits,
    /// An area is nearly full.
    Storage,
    /// From an administrator, to everyone.
    Announcements,
    /// Requests for access, and what was decided.
    People,
    /// An invitation or a welcome, which no channel gets.
    Personal,
    /// Someone asks the administrators for help.
    Support,
    /// Asked for with `--mail-type`, so it goes by mail alone.
    Jobs,
    /// Goes by every way there is.
    Test,
}

/// Worded in the third person, since a holder, an administrator and a channel all read the same.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    pub at: Time,
    pub topic: Topic,
    pub to: Vec<Member>,
    pub to_administrators: bool,
    /// Where its mail goes instead of to the recipients' own addresses.
    pub addresses: Vec<String>,
    pub subject: String,
    pub body: String,
}

impl Notice {
    pub fn new(
        at: Time,
        topic: Topic,
        to: impl IntoIterator<Item = Member>,
        subject: String,
        body: String,
    ) -> Self {
        let mut to: Vec<Member> = to.into_iter().collect();
        to.sort();
        to.dedup();
        Self { at, topic, to, to_administrators: false, addresses: Vec::new(), subject, body }
    }

    pub fn and_administrators(self) -> Self {
        Self { to_administrators: true, ..self }
    }
}

/// A notice on its way by one route.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    pub route: String,
    pub subject: String,
    pub posted_at: Time,
    pub tries: u32,
    /// The next try; `None` once it has been sent or given up.
    pub due: Option<Time>,
    pub sent_at: Option<Time>,
    pub error: Option<String>,
}
