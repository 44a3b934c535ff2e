//! The record of a person's access to the site, from requesting it to leaving.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::text::{excerpt, suggest};
use crate::{Failure, JobRef, Kind, Span, Time, Uid, UserRef};

/// How a person is connected with the lab.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Affiliation {
    #[default]
    #[serde(rename = "employee")]
    Employee,
    #[serde(rename = "student")]
    Student,
    #[serde(rename = "guest")]
    Guest,
}

impl Affiliation {
    pub const ALL: [Self; 3] = [Self::Employee, Self::Student, Self::Guest];

    pub fn name(self) -> &'static str {
        match self {
            Self::Employee => "employee",
            Self::Student => "student",
            Self::Guest => "guest",
        }
    }

    pub fn needs_sponsor(self) -> bool {
        self != Self::Employee
    }

    /// Returns what the sponsor of such a person is called.
    pub fn sponsor_title(self) -> &'static str {
        match self {
            Self::Employee | Self::Guest => "sponsor",
            Self::Student => "supervisor",
        }
    }
}

impl fmt::Display for Affiliation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Affiliation {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        Self::ALL
            .into_iter()
            .find(|affiliation| affiliation.name().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| {
                Failure::new(Kind::Input, format!("there is no affiliation called {}", excerpt(text)))
                    .hint(suggest(text, Self::ALL.map(Self::name)))
            })
    }
}

/// A decision to decline, suspend or end someone's access: who made it, when and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Denial {
    #[serde(rename = "by")]
    pub by: String,
    #[serde(rename = "at")]
    pub at: Time,
    #[serde(rename = "why")]
    pub reason: String,
    /// Whether the decision also ends the person's open logins and stops their cron. It is set only if the
    /// one who decided was told so.
    #[serde(rename = "ends_logins", default, skip_serializing_if = "std::ops::Not::not")]
    pub ends_logins: bool,
}

/// How far a person has come between requesting access and leaving.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum AccessStage {
    /// Nothing was requested or granted, so the site's rule for all its users applies.
    #[default]
    #[serde(rename = "usual")]
    Unmanaged,
    #[serde(rename = "invited")]
    Invited(Invitation),
    /// The request waits for the sponsor.
    #[serde(rename = "asked")]
    Requested,
    /// The request waits for an administrator, or for the account's manager.
    #[serde(rename = "confirmed")]
    Confirmed,
    #[serde(rename = "declined")]
    Declined(Denial),
    #[serde(rename = "granted")]
    Granted,
    #[serde(rename = "left")]
    Left(Denial),
}

/// An invitation to request access through a secret link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invitation {
    #[serde(rename = "by")]
    pub by: String,
    /// The hash of the secret in the link.
    #[serde(rename = "digest")]
    pub digest: Vec<u8>,
    #[serde(rename = "until")]
    pub until: Time,
    /// Whether the sender could have approved the request, so that no further approval is needed.
    #[serde(rename = "is_approved")]
    pub is_approved: bool,
}

/// A person as the OpenID provider knows them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OidcIdentity {
    #[serde(rename = "issuer")]
    pub issuer: String,
    #[serde(rename = "subject")]
    pub subject: String,
}

/// A public SSH key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SshKey {
    /// The key's algorithm, such as `ssh-ed25519`.
    #[serde(rename = "kind")]
    pub kind: String,
    /// The key itself, in base64.
    #[serde(rename = "data")]
    pub data: String,
    #[serde(rename = "comment")]
    pub comment: String,
    /// The fingerprint as `ssh-keygen -l` shows it.
    #[serde(rename = "fingerprint")]
    pub fingerprint: String,
}

impl fmt::Display for SshKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{} {} {}", self.kind, self.data, self.comment).trim_end())
    }
}

/// All that Rota knows of one person's access.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct UserRecord {
    #[serde(rename = "id")]
    pub id: u32,
    /// The Unix user name. It is empty in an invitation, until the invited person chooses one.
    #[serde(rename = "user")]
    pub user: String,
    /// The uid, once the Unix user exists or is to be created.
    #[serde(rename = "uid")]
    pub uid: Option<Uid>,
    /// Whether Rota creates the Unix user, rather than finding one that exists.
    #[serde(rename = "is_made")]
    pub is_provisioned: bool,
    /// The first of the subordinate ids for the person's rootless containers.
    #[serde(rename = "subordinates")]
    pub first_subordinate_id: Option<u32>,
    /// The person's full name.
    #[serde(rename = "name")]
    pub name: String,
    #[serde(rename = "email")]
    pub email: String,
    /// Whether sign-in links may be sent to the address. They may not if someone else gave the address for a
    /// user that existed already.
    #[serde(rename = "is_email_theirs")]
    pub is_email_trusted: bool,
    /// Whether the person typed the address themselves, and nobody vouches for it.
    #[serde(rename = "is_email_unproven")]
    pub is_email_unverified: bool,
    #[serde(rename = "affiliation")]
    pub affiliation: Affiliation,
    /// The person's accounts. The managers of the first account answer for the person.
    #[serde(rename = "accounts")]
    pub accounts: Vec<String>,
    #[serde(rename = "sponsor")]
    pub sponsor: Option<String>,
    /// The machines that the person may use. An empty list allows all of them.
    #[serde(rename = "machines")]
    pub machines: Vec<String>,
    /// The partitions that the person may use. An empty list allows all of them.
    #[serde(rename = "partitions")]
    pub partitions: Vec<String>,
    /// The time at which the access ends.
    #[serde(rename = "until")]
    pub until: Time,
    #[serde(rename = "purpose")]
    pub purpose: String,
    #[serde(rename = "stage")]
    pub stage: AccessStage,
    /// The time at which the person reached the present stage.
    #[serde(rename = "since")]
    pub since: Time,
    #[serde(rename = "suspension")]
    pub suspension: Option<Denial>,
    /// Whether the person has asked for their access to be renewed.
    #[serde(rename = "wants_more_time")]
    pub wants_renewal: bool,
    #[serde(rename = "is_administrator")]
    pub is_administrator: bool,
    /// The accounts that the person manages.
    #[serde(rename = "manages")]
    pub manages: Vec<String>,
    /// The identity that came with the request. It is kept here only until the person is welcomed.
    #[serde(rename = "identity")]
    pub identity: Option<OidcIdentity>,
    #[serde(rename = "keys")]
    pub keys: Vec<SshKey>,
    /// Whether the person has been granted access and has not been sent the welcome yet.
    #[serde(rename = "awaits_welcome")]
    pub awaits_welcome: bool,
    /// The end of access that the person was last warned of, and how long before that end the warning was
    /// due.
    #[serde(rename = "warned")]
    pub warned: Option<(Time, Span)>,
    /// The jobs that were held when the queue was closed to the person, or `None` while it is open to them.
    #[serde(rename = "held")]
    pub held: Option<Vec<JobRef>>,
}

impl UserRecord {
    /// Returns whether the record is in the registry. A user who never asked for access gets a blank one.
    pub fn is_stored(&self) -> bool {
        self.id != 0
    }

    /// Returns the Unix user, once it has a uid.
    pub fn user_ref(&self) -> Option<UserRef> {
        self.uid.map(|uid| UserRef { uid, name: self.user.clone() })
    }

    /// Returns what commands know the person by: the user name, or else the e-mail address.
    pub fn handle(&self) -> &str {
        if self.user.is_empty() { &self.email } else { &self.user }
    }

    /// Returns whether `typed` is the person's user name or e-mail address.
    pub fn is_named_by(&self, typed: &str) -> bool {
        !typed.is_empty() && (self.user == typed || self.email.eq_ignore_ascii_case(typed))
    }

    /// Returns a name such as "Ada Lovelace (ada)".
    pub fn display_name(&self) -> String {
        if self.name.is_empty() { self.handle().into() } else { format!("{} ({})", self.name, self.handle()) }
    }

    /// Returns the e-mail address for whoever decides on the request, with a note if it is not verified.
    pub fn annotated_email(&self) -> String {
        let note =
            if self.is_email_unverified && !self.email.is_empty() { " (as typed; not verified)" } else { "" };
        format!("{}{note}", self.email)
    }

    /// Returns whether the person's request waits for a decision.
    pub fn has_open_request(&self) -> bool {
        matches!(self.stage, AccessStage::Requested | AccessStage::Confirmed)
    }

    /// Returns whether this is a stranger's request that was declined. Such a record has no claim to its user
    /// name or its address.
    pub fn is_void(&self) -> bool {
        self.uid.is_none() && matches!(self.stage, AccessStage::Declined(_))
    }

    /// Returns the time from which the person is refused, or `None` if the site's rule decides.
    pub fn closes_at(&self) -> Option<Time> {
        match self.stage {
            _ if self.suspension.is_some() => Some(Time(0)),
            AccessStage::Left(_) => Some(Time(0)),
            AccessStage::Granted => Some(self.until),
            _ => None,
        }
    }

    /// Returns when it was decided that the person's logins end and their cron stops, if that decision still
    /// stands.
    pub fn logins_ended_at(&self) -> Option<Time> {
        let denial = match &self.stage {
            AccessStage::Left(end) => Some(end),
            _ => self.suspension.as_ref(),
        };
        denial.filter(|denial| denial.ends_logins).map(|denial| denial.at)
    }

    /// Returns whether the person's access is suspended or has ended.
    pub fn is_closed(&self, now: Time) -> bool {
        self.closes_at().is_some_and(|at| at <= now)
    }
}
