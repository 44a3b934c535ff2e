//! Notices: messages to people, by terminal, e-mail or webhook.

use serde::{Deserialize, Serialize};

use crate::{Time, UserRef};

/// What a notice is about. The topic decides which routes deliver it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Topic {
    #[serde(rename = "bookings")]
    Bookings,
    #[serde(rename = "maintenance")]
    Maintenance,
    /// A GPU has left service, or has come back.
    #[serde(rename = "health")]
    Health,
    /// A process is on a GPU without a job or a booking.
    #[serde(rename = "strays")]
    Strays,
    /// A job is leaving its GPUs idle.
    #[serde(rename = "idle")]
    Idle,
    /// A notebook or a shell is nearing its time limit.
    #[serde(rename = "limits")]
    Limits,
    /// A budget is running out, or a month's statement is ready.
    #[serde(rename = "budgets")]
    Budgets,
    /// A storage area is nearly full.
    #[serde(rename = "storage")]
    Storage,
    /// An administrator has a message for everyone.
    #[serde(rename = "announcements")]
    Announcements,
    /// Someone has requested access, or a request has been decided.
    #[serde(rename = "people")]
    People,
    /// The notice concerns only one person, as an invitation does, so no chat channel gets it.
    #[serde(rename = "personal")]
    Personal,
    /// Someone asks the administrators for help.
    #[serde(rename = "support")]
    Support,
    /// The mail was requested with `--mail-type`, so it goes by mail alone.
    #[serde(rename = "jobs")]
    Jobs,
    /// The notice is a test, and goes by every route.
    #[serde(rename = "test")]
    Test,
}

/// A message to people. It is worded in the third person, since a holder, an administrator and a chat channel
/// all read the same text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    #[serde(rename = "at")]
    pub at: Time,
    #[serde(rename = "topic")]
    pub topic: Topic,
    #[serde(rename = "to")]
    pub to: Vec<UserRef>,
    #[serde(rename = "to_administrators")]
    pub to_administrators: bool,
    /// The addresses that get the mail instead of the recipients' own addresses.
    #[serde(rename = "addresses")]
    pub addresses: Vec<String>,
    #[serde(rename = "subject")]
    pub subject: String,
    #[serde(rename = "body")]
    pub body: String,
}

impl Notice {
    pub fn new(
        at: Time,
        topic: Topic,
        to: impl IntoIterator<Item = UserRef>,
        subject: String,
        body: String,
    ) -> Self {
        let mut to: Vec<UserRef> = to.into_iter().collect();
        to.sort();
        to.dedup();
        Self { at, topic, to, to_administrators: false, addresses: Vec::new(), subject, body }
    }

    /// Adds the administrators to the recipients.
    pub fn and_administrators(self) -> Self {
        Self { to_administrators: true, ..self }
    }
}

/// The state of one notice on one route.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    #[serde(rename = "route")]
    pub route: String,
    #[serde(rename = "subject")]
    pub subject: String,
    #[serde(rename = "posted_at")]
    pub posted_at: Time,
    #[serde(rename = "tries")]
    pub tries: u32,
    /// The time of the next try, or `None` once the notice has been sent or given up.
    #[serde(rename = "due")]
    pub due: Option<Time>,
    #[serde(rename = "sent_at")]
    pub sent_at: Option<Time>,
    #[serde(rename = "error")]
    pub error: Option<String>,
}

impl Delivery {
    /// Returns "sent", "waiting" or "given up".
    pub fn state(&self) -> &'static str {
        match (self.sent_at, self.due) {
            (Some(_), _) => "sent",
            (None, Some(_)) => "waiting",
            (None, None) => "given up",
        }
    }

    /// Returns whether mail or a webhook has been tried, and has failed. A notice for a terminal only waits
    /// for its reader to log in.
    pub fn is_stuck(&self) -> bool {
        self.sent_at.is_none() && self.tries > 0 && !self.route.starts_with("terminal")
    }
}
