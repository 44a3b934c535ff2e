//! The changes that administrators make.

use model::LimitMetric;
use schemars::JsonSchema;
use serde::Deserialize;

/// A request to take GPUs out of service.
#[derive(Deserialize, JsonSchema)]
pub struct SuspendGpus {
    /// The GPUs by their numbers, such as `0,1`.
    pub gpu: String,
    /// The reason, which everyone sees.
    pub reason: String,
}

/// A request to put GPUs or the whole machine back in service.
#[derive(Deserialize, JsonSchema)]
pub struct ResumeGpus {
    /// The GPUs by their numbers, such as `0,1`. The default is the whole machine.
    pub gpu: Option<String>,
}

/// A request for a maintenance window.
#[derive(Deserialize, JsonSchema)]
pub struct ScheduleMaintenance {
    /// The time at which the window starts. The default is now.
    pub from: Option<String>,
    /// The time at which the window ends, such as `+2h`.
    pub until: String,
    /// The GPUs by their numbers, such as `0,1`. The default is the whole machine.
    pub gpu: Option<String>,
    /// The machine that the maintenance is for.
    pub node: Option<String>,
    /// The reason, for the audit log.
    pub reason: Option<String>,
    /// Set this to true to shorten conflicting bookings. Running jobs are not stopped.
    #[serde(default)]
    pub force: bool,
}

/// A request to set a limit, or to add an exception to a limit.
#[derive(Deserialize, JsonSchema)]
pub struct SetLimit {
    /// What the limit applies to.
    pub of: LimitSubject,
    /// The name of the user, account, partition or QOS. With `each_user`, a name makes the limit apply to
    /// only this user.
    pub name: Option<String>,
    /// The limit is on `gpus`, `running` jobs, `queued` jobs, `gpu_hours`, or one job's `time`.
    #[schemars(with = "String")]
    pub on: LimitMetric,
    /// The maximum that is allowed: a number, a length of time, or `unlimited`.
    pub most: String,
    /// The first day of a budget, which limits an account's total GPU hours from this day to `until`.
    pub from: Option<String>,
    /// The time at which the limit ends. A limit with `until` and without `from` is an exception.
    pub until: Option<String>,
    /// The reason, for the audit log.
    pub reason: Option<String>,
}

/// The things that a limit can apply to.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LimitSubject {
    EachUser,
    User,
    Account,
    Partition,
    Qos,
}

/// A request to show a message to everyone.
#[derive(Deserialize, JsonSchema)]
pub struct Announce {
    /// The text of the message.
    pub text: String,
    /// The time until which the message is shown. The default is a week from now.
    pub until: Option<String>,
}

/// A request to undo a change that is in the audit log.
#[derive(Deserialize, JsonSchema)]
pub struct Undo {
    /// The id of the change's entry in the audit log.
    pub id: u32,
    /// The reason, for the audit log.
    pub reason: Option<String>,
}
