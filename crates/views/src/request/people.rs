//! Asking for access, deciding on it, and SSH keys.

use model::Affiliation;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Parsed;

/// A request for access, or the acceptance of an invitation.
#[derive(Deserialize, JsonSchema)]
pub struct ApplyForAccess {
    /// The ticket that came from signing in, or from an invitation.
    pub ticket: String,
    /// Your full name.
    pub name: Option<String>,
    /// Your email address, unless it is already known.
    pub email: Option<String>,
    /// The user name that you want.
    pub user: Option<String>,
    /// Your affiliation is `employee`, `student` or `guest`.
    pub affiliation: Option<Parsed<Affiliation>>,
    /// The account that you want to join.
    pub account: Option<String>,
    /// Your sponsor (your supervisor, or the person who invited you), by user name or email address.
    pub sponsor: Option<String>,
    /// The reason why you need access.
    pub purpose: Option<String>,
    /// Your public SSH key.
    pub key: Option<String>,
}

/// A request for the people whose access you manage.
#[derive(Deserialize, JsonSchema)]
pub struct ListPeople {
    /// List only the people with this text in their name, their email address or an account.
    pub q: Option<String>,
    /// Administrators set this to true to list the users who have never asked for access too.
    #[serde(default)]
    pub everyone: bool,
}

/// A person's access settings.
#[derive(Deserialize, JsonSchema)]
pub struct AccessTerms {
    /// The affiliation is `employee`, `student` or `guest`.
    pub affiliation: Option<String>,
    /// The account that the person belongs to.
    pub account: Option<String>,
    /// The person's sponsor (their supervisor, or the person who invited them), by user name or email
    /// address.
    pub sponsor: Option<String>,
    /// The end of the access is a date such as `2027-06-30`, or `never`.
    pub until: Option<String>,
    /// The only machines that the person may use, or `all`.
    pub machines: Option<String>,
    /// The only partitions that the person may use, or `all`.
    pub partitions: Option<String>,
}

/// A request to invite someone, or to give a user access.
#[derive(Deserialize, JsonSchema)]
pub struct AddPerson {
    /// The person's email address.
    pub email: Option<String>,
    /// The person's user name. Without it, the person is invited to choose a user name.
    pub user: Option<String>,
    /// The person's full name.
    pub name: Option<String>,
    /// Set this to true to make the request fail if the person already has access or an invitation. Without
    /// `user`, the request always fails for someone who has access.
    #[serde(default)]
    pub only_new: bool,
    #[serde(flatten)]
    pub terms: AccessTerms,
    /// Set this to true to see what would be done, without doing it.
    #[serde(default, rename = "dry-run")]
    pub dry_run: bool,
}

/// A decision on someone's access.
#[derive(Deserialize, JsonSchema)]
pub struct DecideOnAccess {
    /// The person, by user name or email address.
    pub who: String,
    /// The decision. With `appoint` and `dismiss`, the role is manager of `account`. Without an account, the
    /// role is administrator.
    pub decision: AccessDecision,
    /// The reason, which the person will see. It is required with `decline` and `suspend`.
    pub reason: Option<String>,
    /// With `suspend`, set this to true to cancel the person's jobs too.
    #[serde(default, rename = "cancel-jobs")]
    pub cancel_jobs: bool,
    #[serde(flatten)]
    pub terms: AccessTerms,
    /// Set this to true to see what would be done, without doing it.
    #[serde(default, rename = "dry-run")]
    pub dry_run: bool,
}

/// The decisions that can be made on someone's access.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AccessDecision {
    Confirm,
    Approve,
    Decline,
    Renew,
    Change,
    Suspend,
    CancelJobs,
    Restore,
    Reinvite,
    Remove,
    Appoint,
    Dismiss,
}

/// A request to give access to everyone on a course list.
#[derive(Deserialize, JsonSchema)]
pub struct ImportCourse {
    /// The course list as a CSV file, encoded in base64. It is required, except for a preview.
    pub file: Option<String>,
    /// Set this to true to import the other lines if some lines cannot be imported.
    #[serde(default, rename = "skip-problems")]
    pub skip_problems: bool,
    #[serde(flatten)]
    pub terms: AccessTerms,
}

/// A request to add public SSH keys.
#[derive(Deserialize, JsonSchema)]
pub struct AddKeys {
    /// One or more public keys, in OpenSSH or PuTTY format.
    pub key: String,
}

/// A request to remove a public SSH key.
#[derive(Deserialize, JsonSchema)]
pub struct RemoveKey {
    /// The key's fingerprint, or the start of the fingerprint.
    pub fingerprint: String,
}
