//! The words that every other crate speaks: ids, resources, jobs, bookings, events and reasons.
//!
//! Nothing here does I/O or reads the clock.

mod booking;
mod bytes;
mod cluster;
mod dependency;
mod event;
mod failure;
mod finding;
mod gate;
mod gpu;
mod guard;
mod hardware;
mod health;
mod ids;
mod incident;
mod job;
mod memory;
mod node;
mod notice;
mod people;
mod policy;
mod profile;
mod reason;
mod rules;
mod site;
mod software;
mod spec;
mod step;
mod storage;
mod tasks;
pub mod text;
mod time;
mod wall;

pub use booking::{Booking, Exemption, Guarantee, Holder, Means, Member, Standing, Wish};
pub use bytes::Bytes;
pub use cluster::{Abilities, Cluster, Contact, Drain, Enforcement, Machine};
pub use dependency::{Condition, Dependencies, Term, Verdict};
pub use event::{Edit, Event};
pub use failure::{Failure, Kind, OrFail};
pub use finding::{Finding, Grade};
pub use gate::{Gate, Passport};
pub use gpu::{DeviceNumber, Gpu, GpuAccess, GpuId, Share, Vendor};
pub use guard::{GpuProcess, GuardMode, GuardView, Reading, Right, Stray};
pub use hardware::{Connection, Hardware, PciePath};
pub use health::{Affected, Defect, Fault, Outage, StartProblem, Temperature, Throttle};
pub use ids::{BookingId, Gid, JobId, JobRef, Person, StepId, Uid};
pub use incident::{Incident, IncidentKind};
pub use job::{
    Allocation, Array, ArrayShape, ArrayTasks, Card, Demand, Ending, Exit, GpuNeed, Hold, Job, JobView,
    Outcome, Run, State, Stop, Usage,
};
pub use memory::Memory;
pub use node::{Core, Node, Queue};
pub use notice::{Delivery, Notice, Topic};
pub use people::{Affiliation, Enrolment, Invitation, Objection, OutsideIdentity, SshKey, Stage};
pub use policy::{Cycle, Limit, LogEntry, Measure, Order, Payer, Policy, Priority, Ruling, Subject, Use};
pub use profile::{Advice, Ceiling, Gauge, Point, Profile, Tally, TallyKey};
pub use reason::{Breach, Explanation, Reason, Shortage, Suggestion};
pub use rules::{Block, Kept, Rule, Rules};
pub use site::{Account, AppRules, Partition, Site};
pub use software::{Container, ContainerKind, Software, SoftwareRules, UsedEnvironment};
pub use spec::{
    ArrayAsk, Ask, Constraint, Environment, Export, GpuAsk, Mail, MemoryAsk, Mode, Per, Process, Program,
    Purpose, Resume, Spec, Submission, TimeAsk, VariableHashes, Warning,
};
pub use step::{Step, StepEnd};
pub use storage::{Area, Fill, Level, Meter, StorageRules, backup_words};
pub use tasks::TaskSet;
pub use time::{ClockStep, Span, Time};
pub use wall::{Period, WallClock};

/// Most of a job's fields are as they are by default, and leaving those out makes its record a third the size.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
