//! People's access, their SSH keys, and the login message.

use model::{Time, UserRecord, WallClock};
use protocol::people::{ChangeOutcome, Keyring, Motd};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Error, StorageArea, Timestamp};
use crate::people;

/// A person, and the access that the person has or asks for.
#[derive(Serialize, JsonSchema)]
pub struct Person {
    /// The person's user name. It is null until an invited person has chosen a user name.
    pub user: Option<String>,
    /// The person's Unix id, after the Unix user has been created.
    pub uid: Option<u32>,
    /// The person's full name.
    pub name: Option<String>,
    /// The person's email address.
    pub email: Option<String>,
    /// The state is `invited`, `unconfirmed`, `unapproved`, `declined`, `preparing`, `active`, `expired`,
    /// `suspended` or `left`. A Unix user who was never given access through Rota has the state `user`.
    pub state: &'static str,
    /// A text that says why the person is in this state, or what the person is waiting for.
    pub detail: Option<String>,
    /// The affiliation is `employee`, `student` or `guest`.
    pub affiliation: Option<&'static str>,
    /// The accounts that the person belongs to.
    pub accounts: Vec<String>,
    /// The person's sponsor: their supervisor, or the person who invited them.
    pub sponsor: Option<String>,
    /// The only machines that the person may use. An empty list allows all.
    pub machines: Vec<String>,
    /// The only partitions that the person may use. An empty list allows all.
    pub partitions: Vec<String>,
    /// The time at which the access ends.
    pub until: Option<Timestamp>,
    /// The purpose that the person gave when asking for access.
    pub purpose: Option<String>,
    /// This is true if the person was appointed as an administrator.
    pub administrator: bool,
    /// The accounts that the person manages.
    pub manages: Vec<String>,
}

impl Person {
    pub fn new(person: &UserRecord, now: Time) -> Self {
        let unless_empty = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        Self {
            user: unless_empty(&person.user),
            uid: person.uid.map(|uid| uid.0),
            name: unless_empty(&person.name),
            email: unless_empty(&person.email),
            state: people::state(person, now),
            detail: unless_empty(&people::detail(person)),
            affiliation: people::affiliation(person),
            accounts: person.accounts.clone(),
            sponsor: person.sponsor.clone(),
            machines: person.machines.clone(),
            partitions: person.partitions.clone(),
            until: people::end(person).and_then(Timestamp::new),
            purpose: unless_empty(&person.purpose),
            administrator: person.is_administrator,
            manages: person.manages.clone(),
        }
    }
}

/// The result of a request or a decision about people's access.
#[derive(Serialize, JsonSchema)]
pub struct AccessOutcome {
    /// This is false after a dry run, or if nothing was done because of a problem.
    pub done: bool,
    /// The number of people who were added or changed, or who would be.
    pub changed: usize,
    /// There is a line for each person, which says what was done or would be done.
    pub lines: Vec<String>,
    /// There is a line for each person who was refused, which says why.
    pub refused: Vec<String>,
    /// The changes that were made on the machines, or that would be made.
    pub steps: Vec<ProvisioningStep>,
    /// The problems that occurred on the machines. Rota tries the failed changes again.
    pub problems: Vec<String>,
}

impl From<&ChangeOutcome> for AccessOutcome {
    fn from(outcome: &ChangeOutcome) -> Self {
        let steps = outcome.steps.iter().map(|step| ProvisioningStep {
            machine: step.machine.clone(),
            what: step.what.clone(),
            lines: step.lines.clone(),
        });
        Self {
            done: outcome.is_done,
            changed: outcome.changed,
            lines: outcome.lines.iter().flatten().cloned().collect(),
            refused: people::refusals(outcome),
            steps: steps.collect(),
            problems: outcome.problems.clone(),
        }
    }
}

/// One change to the users or files of one machine.
#[derive(Serialize, JsonSchema)]
pub struct ProvisioningStep {
    /// The machine that is changed.
    pub machine: String,
    /// A text that says what is changed.
    pub what: String,
    /// The change as `diff -u` shows it, if the file does not belong to Rota.
    pub lines: Option<String>,
}

/// The result of importing a course list.
#[derive(Serialize, JsonSchema)]
pub struct CourseOutcome {
    #[serde(flatten)]
    pub outcome: AccessOutcome,
    /// A text that says how many people were imported, and how many were not.
    pub message: String,
}

/// What would happen if a course list were imported.
#[derive(Serialize, JsonSchema)]
pub struct CoursePreview {
    /// The summary has a line for each person in the list. It is empty if no file was sent.
    pub summary: String,
    /// The reason why nobody would be imported. The field is left out if no file was sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Option<Error>>,
}

/// A public SSH key with which a user can log in.
#[derive(Serialize, JsonSchema)]
pub struct SshKey {
    /// The key's fingerprint, as `ssh-keygen -l` shows it.
    pub fingerprint: String,
    /// The key's type, such as `ssh-ed25519`.
    pub r#type: String,
    /// The comment that came with the key.
    pub comment: String,
    /// The whole key, as a line of `authorized_keys`.
    pub key: String,
    /// The time at which the key was added.
    pub added: Timestamp,
}

impl SshKey {
    /// Returns all the keys of one user.
    pub fn all(keyring: &Keyring) -> Vec<Self> {
        let keys = keyring.keys.iter().map(|(key, added)| Self {
            fingerprint: key.fingerprint.clone(),
            r#type: key.kind.clone(),
            comment: key.comment.clone(),
            key: key.to_string(),
            added: Timestamp::of_event(*added),
        });
        keys.collect()
    }
}

/// The information that a user sees after logging in.
#[derive(Serialize, JsonSchema)]
pub struct LoginMessage {
    /// The site's name.
    pub site: String,
    /// The administrators' current announcements.
    pub announcements: Vec<String>,
    /// The site's current faults, in plain words.
    pub troubles: Vec<String>,
    /// The user's bookings, the coming maintenance and Slurm's own reservations, in plain words.
    pub bookings: Vec<String>,
    /// The number of the user's jobs that are running.
    pub running: u32,
    /// The number of the user's jobs that are waiting.
    pub waiting: u32,
    /// The budgets that apply to the user.
    pub budgets: Vec<super::Budget>,
    /// The user's usage of each storage area.
    pub storage: Vec<StorageArea>,
    /// The user's own access.
    pub access: Option<Person>,
    /// The reason why the user has no access.
    pub refusal: Option<Error>,
    /// The number of people who are waiting for a decision from the user.
    pub requests: usize,
}

impl LoginMessage {
    pub fn new(motd: &Motd, wall: &WallClock) -> Self {
        Self {
            site: motd.site.clone(),
            announcements: motd.announcements.clone(),
            troubles: motd.problems.clone(),
            bookings: motd
                .bookings
                .iter()
                .map(|booking| booking.describe(wall))
                .chain(motd.slurm_maintenance.iter().chain(&motd.slurm_reservations).cloned())
                .collect(),
            running: motd.running,
            waiting: motd.waiting,
            budgets: motd.budgets.iter().map(super::Budget::from).collect(),
            storage: motd.fills.iter().map(StorageArea::from).collect(),
            access: motd.access.person.as_ref().map(|person| Person::new(person, wall.now)),
            refusal: motd.access.refusal.clone().map(Error::from),
            requests: motd.awaiting,
        }
    }
}
