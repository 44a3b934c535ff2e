//! The types that every other crate shares. Nothing here does I/O or reads the clock.
//!
//! Each subject has a module, and uses only the subjects before it in this list: `text`, `failure`, `units`,
//! `time`, `ids`, `people`, `machine`, `job`, `booking`, `site`, `usage`, `status`. Callers name a type from
//! the root, as in `model::Job`.

mod booking;
mod failure;
mod ids;
mod job;
mod machine;
mod people;
mod site;
mod status;
pub mod text;
mod time;
mod units;
mod usage;

pub use booking::{
    Booking, BookingAlternatives, BookingRequest, BookingStatus, DisplacedBooking, Exemption,
    ExternalReservation, Holder, HouseRule, HouseRules, KeptGpus, Recurrence, SlurmReservation, WeeklyBlock,
};
pub use failure::{Failure, Kind, OrFail};
pub use ids::{BookingId, Gid, JobId, JobRef, StepId, TaskSet, Uid};
pub use job::{
    Allocation, ArrayMembership, ArrayRequest, ArrayShape, ArrayTasks, Backend, Constraint, Container,
    ContainerKind, CudaProcess, Dependencies, DependencyCondition, DependencyTerm, DependencyVerdict, Ending,
    Environment, Event, Exit, Export, ExpressAllocation, ExpressJob, GitState, GpuCountScope, GpuRequest,
    Hold, InheritedContext, Job, JobEdit, JobMode, JobSpec, LentByJob, Mail, MemoryRequest, Outcome,
    Parameter, Pause, PauseFailure, PauseMethod, PauseReadiness, PauseStage, Program, Purpose,
    ResolvedResources, ResourceRequest, Resume, Run, Software, SoftwareRules, State, Step, StepEnd,
    StopReason, Submission, Sweep, SweepAxis, TemplatePiece, TimeRequest, Usage, UsedEnvironment,
    VariableHashes, WarningSignal, Yielded,
};
pub use machine::{
    Core, Defect, DeviceNumber, Fault, Gpu, GpuAccess, GpuConnection, GpuHardware, GpuId, GpuRef,
    GpuRequirement, GpuShare, Node, NodeQueue, Outage, PciePath, ProblemScope, ReservationMode, StartProblem,
    Temperature, Throttle, Vendor,
};
pub use people::{
    AccessGrant, AccessStage, Affiliation, Delivery, Denial, Invitation, LoginPolicy, Notice, OidcIdentity,
    SshKey, Topic, UnixUser, UserRecord, UserRef,
};
pub use site::{
    Account, AppRules, AuditRecord, Balance, BudgetPeriod, ExpressRules, FairShareUsage, JobAssociation,
    Limit, LimitMetric, LimitScope, Partition, Policy, PolicyOverride, Priority, QueueOrder, QuotaReading,
    QuotaSource, Site, StorageAreaSpec, StorageRules, StorageUsage, backup_label,
};
pub use status::{
    ArrayPage, Capabilities, ClusterStatus, Drain, Enforcement, Eviction, Explanation, Finding, GpuProcess,
    GpuReading, GpuRight, GuardMode, GuardView, JobView, LimitBreach, LoginGpus, MachineStatus, NodeContact,
    OmittedMachines, PastDrain, Reason, Severity, Shortage, Stray, Suggestion, TaskCounts, TaskState,
};
pub use time::{ClockStep, Cycle, Period, Span, Time, WallClock};
pub use units::{Bytes, Memory};
pub use usage::{
    BookedTimes, Incident, IncidentKind, Profile, ProfilePoint, ResourceAdvice, ResourceCeiling, UsageKey,
    UsageSample, UsageTotals,
};

/// Tells serde to leave out a field that has its default value. Most of a job's fields do, and its record is
/// a third of the size without them.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
