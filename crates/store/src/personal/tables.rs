//! What an export and an erasure do with each table. A test fails for a table that is not listed here.

use serde_json::Value;

use super::records::Eraser;
use crate::error::StoreResult;

/// Returns what a record becomes, or `None` if it is deleted.
pub(super) type Rewrite = fn(&Eraser, Value) -> StoreResult<Option<Value>>;

/// How a table is cleared of a person.
pub(super) enum Erasing {
    /// The function decides for each record that may name the person.
    ByRecord(Rewrite),
    /// The rows go or change together with those of the job that they belong to.
    WithTheirOwner,
    /// `erase.rs` has a step for it.
    OwnStep,
    /// It holds only numbers and the ids of jobs.
    NothingPersonal,
}

pub(super) struct Table {
    pub name: &'static str,
    /// The column that holds a JSON record, or an empty text.
    pub column: &'static str,
    /// What one row is called in messages.
    pub noun: &'static str,
    /// The part of an export that has the person's rows, if any does.
    pub export: Option<&'static str>,
    pub erasing: Erasing,
}

const fn table(
    name: &'static str,
    column: &'static str,
    noun: &'static str,
    export: Option<&'static str>,
    erasing: Erasing,
) -> Table {
    Table { name, column, noun, export, erasing }
}

use Erasing::{ByRecord, NothingPersonal, OwnStep, WithTheirOwner};

/// Every table of the store, in the order in which they are exported and erased.
pub(super) static TABLES: [Table; 22] = [
    table("jobs", "record", "job", Some("jobs"), ByRecord(Eraser::job)),
    table("attempts", "record", "earlier attempt", Some("earlier_attempts"), ByRecord(Eraser::job)),
    table("steps", "record", "step", Some("steps"), WithTheirOwner),
    table("programs", "program", "script", Some("scripts"), WithTheirOwner),
    table("processes", "process", "environment", Some("environments"), WithTheirOwner),
    table("profiles", "", "profile", Some("profiles"), NothingPersonal),
    table("retries", "", "retry", None, NothingPersonal),
    table("ended_tasks", "", "count", None, NothingPersonal),
    // The daemon writes no events, and those of earlier releases only repeat the records of jobs.
    table("events", "event", "event", None, OwnStep),
    table("intents", "record", "submission", Some("submissions_to_slurm"), ByRecord(Eraser::intent)),
    table("tallies", "key", "usage total", Some("usage"), OwnStep),
    table("bookings", "record", "booking", Some("bookings"), ByRecord(Eraser::booking)),
    table("strays", "record", "stray process record", Some("strays"), ByRecord(Eraser::stray)),
    table("notices", "record", "notice", Some("notices"), ByRecord(Eraser::notice)),
    table("recipients", "", "recipient", None, OwnStep),
    table("outbox", "", "message", Some("deliveries"), OwnStep),
    table("log", "record", "audit record", Some("audit_log"), ByRecord(Eraser::audit_entry)),
    table("keys", "record", "SSH key", Some("ssh_keys"), ByRecord(Eraser::credential)),
    table("passes", "record", "credential", Some("credentials"), ByRecord(Eraser::credential)),
    // These are random words, which expire by themselves.
    table("request_keys", "", "request key", None, OwnStep),
    table("settings", "value", "stored setting", Some("other"), OwnStep),
    // The person's own record goes last. An erasure that is cut short needs their name and address again.
    table("people", "record", "access record", Some("access"), ByRecord(Eraser::user_record)),
];
