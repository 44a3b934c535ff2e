//! Reading Slurm's queue from the output of `squeue`.

use std::hash::{DefaultHasher, Hash, Hasher};

use model::{
    Allocation, ArrayMembership, ArrayShape, ArrayTasks, Dependencies, DependencyVerdict, Ending, Exit,
    Failure, Gid, GpuRequirement, Hold, Job, JobId, JobMode, JobSpec, Outcome, Reason, ResolvedResources,
    Run, Span, State, StopReason, TaskSet, Time, Uid, UnixUser,
};
use slurm_compat::values::{dependency, duration, hostlist};

use crate::submit::SubmissionTag;
use crate::table::{Separator, Tres, gpus, present, time, unreadable};

/// The arguments for `squeue`. Without `--states=all`, a job that ends would just vanish.
pub const ARGUMENTS: [&str; 3] = ["--all", "--noheader", "--states=all"];
/// The variable through which `squeue` is given [`FIELDS`]. Unlike an argument, it is hidden from other
/// users.
pub const FORMAT_VARIABLE: &str = "SQUEUE_FORMAT2";
/// The fields that `squeue` is asked for.
pub const FIELDS: [&str; 40] = [
    "JobID",
    "Reason",
    "PriorityLong",
    "StartTime",
    "EndTime",
    "Licenses",
    "ReqNodes",
    "Feature",
    "State",
    "ArrayJobID",
    "ArrayTaskID",
    "UserID",
    "UserName",
    "GroupID",
    "GroupName",
    "Account",
    "Partition",
    "QOS",
    "SubmitTime",
    "TimeLimit",
    "NumTasks",
    "tres-alloc",
    "tres-per-node",
    "tres-per-job",
    "tres-per-task",
    "NodeList",
    "BatchHost",
    "BatchFlag",
    "RestartCnt",
    "exit_code",
    "Reservation",
    "Dependency",
    "Nice",
    "Requeue",
    "WorkDir",
    "STDOUT",
    "STDERR",
    "Command",
    "Comment",
    "Name",
];
/// The position of the job's state in [`FIELDS`]. The fields before it can change while the job's record
/// stays the same.
const STATE: usize = 8;

/// One job as `squeue` listed it.
pub struct Row<'a> {
    pub id: JobId,
    /// The whole listing.
    listing: &'a str,
    /// Where each field ends in the listing. This takes a quarter of the memory that slices would, and a long
    /// queue has many rows.
    ends: [u32; FIELDS.len()],
    separator_length: u32,
}

/// Splits the output of `squeue` into rows.
pub fn parse_rows<'a>(listing: &'a str, separator: &Separator) -> Result<Vec<Row<'a>>, Failure> {
    u32::try_from(listing.len()).map_err(|_| unreadable("squeue", "more than 4 GB"))?;
    let end_of = |field: &str| (field.as_ptr().addr() - listing.as_ptr().addr() + field.len()) as u32;
    let row = |fields: [&'a str; _]| {
        let id = JobId(fields[0].trim().parse().map_err(|_| unreadable("squeue", fields[0]))?);
        Ok(Row { id, listing, ends: fields.map(end_of), separator_length: separator.as_str().len() as u32 })
    };
    separator.map_rows(listing, "squeue", row)
}

impl<'a> Row<'a> {
    /// Returns the field at this position, which is not that of the id.
    fn field(&self, at: usize) -> &'a str {
        &self.listing[(self.ends[at - 1] + self.separator_length) as usize..self.ends[at] as usize]
    }

    fn text(&self, name: &str) -> &'a str {
        FIELDS.iter().skip(1).position(|field| *field == name).map_or("", |at| self.field(at + 1))
    }

    fn number<T: std::str::FromStr + Default>(&self, name: &str) -> T {
        self.text(name).parse().unwrap_or_default()
    }

    /// Returns a hash that changes whenever the result of [`Self::job`] does.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for at in STATE..FIELDS.len() {
            self.field(at).hash(&mut hasher);
        }
        self.hold().map(|hold| hold == Hold::Owner).hash(&mut hasher);
        hasher.finish()
    }

    pub fn is_pending(&self) -> bool {
        ["PENDING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"]
            .contains(&self.field(STATE))
    }

    fn hold(&self) -> Option<Hold> {
        let by = if self.text("Reason") == "JobHeldAdmin" { Hold::Administrator } else { Hold::Owner };
        (self.is_pending() && self.priority() == 0).then_some(by)
    }

    pub fn priority(&self) -> u32 {
        self.number("PriorityLong")
    }

    pub fn expected_start(&self) -> Option<Time> {
        if self.is_pending() { time(self.text("StartTime")) } else { None }
    }

    /// Returns the reason why the job waits, if it does.
    pub fn reason(&self) -> Option<Reason> {
        if !self.is_pending() {
            return None;
        }
        Some(match self.hold() {
            Some(hold) => Reason::Held(hold),
            None => crate::reasons::explain(self.text("Reason"), self.expected_start()),
        })
    }

    pub fn licences(&self) -> &'a str {
        present(self.text("Licenses")).unwrap_or_default()
    }

    /// Returns whether processes can be started in the job: its nodes have booted, and it is not ending.
    pub fn is_launched(&self) -> bool {
        self.field(STATE) == "RUNNING" && self.text("Reason") != "Prolog"
    }

    pub fn several_partitions(&self) -> Option<&'a str> {
        Some(self.text("Partition")).filter(|list| list.contains(','))
    }

    pub fn has_reservation(&self) -> bool {
        present(self.text("Reservation")).is_some()
    }

    pub fn required_nodes(&self) -> Option<&'a str> {
        present(self.text("ReqNodes"))
    }

    /// Returns whether the job waits and could run on any one node that has enough free resources. Excluded
    /// nodes are not considered, because this listing doesn't show them.
    pub fn fits_one_node(&self) -> bool {
        self.is_pending()
            && Tres::read(self.text("tres-alloc")).nodes <= 1
            && present(self.text("Feature")).is_none()
    }

    /// Returns whether the job's GPUs are counted for the whole job or for each task, and not for each node.
    pub fn counts_gpus_otherwise(&self) -> bool {
        ["tres-per-job", "tres-per-task"].into_iter().any(|name| gpus(self.text(name)).next().is_some())
    }

    /// Returns the mark of a job that Rota submitted.
    pub fn tag(&self) -> Option<SubmissionTag> {
        SubmissionTag::split(self.text("Comment")).0
    }

    /// Returns the job's record. It does not say which GPUs the job has, because only `scontrol` knows that.
    pub fn job(&self) -> Job {
        let tres = Tres::read(self.text("tres-alloc"));
        let (mark, comment) = SubmissionTag::split(self.text("Comment"));
        let optional_text = |name| present(self.text(name)).map(String::from);
        let tasks = Some(self.number::<u32>("NumTasks"))
            .filter(|tasks| (1..u32::MAX - 1).contains(tasks))
            .unwrap_or(1);
        let is_batch = self.text("BatchFlag") != "0";
        let mut spec = JobSpec {
            name: self.text("Name").into(),
            mode: mark
                .map_or(if is_batch { JobMode::Batch } else { JobMode::Allocation }, SubmissionTag::mode),
            purpose: mark.and_then(|mark| mark.purpose),
            nice: self.number("Nice"),
            dependencies: present(self.text("Dependency")).and_then(dependencies).unwrap_or_default(),
            requeue: (self.text("Requeue") == "0").then_some(false),
            work_dir: self.text("WorkDir").into(),
            stdout: optional_text("STDOUT"),
            stderr: optional_text("STDERR").filter(|path| path != self.text("STDOUT")),
            comment: present(comment).map(String::from),
            command: optional_text("Command"),
            submit_dir: self.text("WorkDir").into(),
            ..JobSpec::default()
        };
        spec.request.reservation = optional_text("Reservation");
        spec.request.min_nodes = (tres.nodes > 1).then_some(tres.nodes);
        let resources = ResolvedResources {
            partition: self.text("Partition").split(',').next().unwrap_or_default().into(),
            account: optional_text("Account").unwrap_or(model::Account::FALLBACK.into()),
            qos: optional_text("QOS").filter(|name| name != ResolvedResources::DEFAULT_QOS),
            tasks,
            cpus: tres.cpus,
            memory: tres.memory,
            gpus: self.gpu_needs(&tres, tasks),
            time_limit: duration::parse(self.text("TimeLimit"))
                .unwrap_or(Span::LONGEST_JOB)
                .min(Span::LONGEST_JOB),
            ..ResolvedResources::default()
        };
        let owner = UnixUser {
            uid: Uid(self.number("UserID")),
            name: self.text("UserName").into(),
            gid: Gid(self.number("GroupID")),
            group: self.text("GroupName").into(),
        };
        Job {
            array: array(JobId(self.number("ArrayJobID")), self.text("ArrayTaskID")),
            hold: self.hold(),
            state: self.state(),
            restarts: self.number("RestartCnt"),
            backend: model::Backend::Slurm,
            ..Job::new(self.id, owner, time(self.text("SubmitTime")).unwrap_or_default(), spec, resources)
        }
    }

    /// Returns the GPUs that the job needs, by type.
    fn gpu_needs(&self, tres: &Tres, tasks: u32) -> Vec<GpuRequirement> {
        let requested = |(name, times): (&str, u32)| {
            let each = gpus(self.text(name)).map(|item| need(item.kind, item.count.saturating_mul(times)));
            Some(each.filter(|need| need.count > 0).collect::<Vec<_>>())
                .filter(|gpu_needs| !gpu_needs.is_empty())
        };
        let multipliers =
            [("tres-per-job", 1), ("tres-per-node", tres.nodes.max(1)), ("tres-per-task", tasks)];
        let requested = multipliers.into_iter().find_map(requested).unwrap_or_default();
        // With --exclusive, a job gets more GPUs than it asked for.
        let has_more = tres.gpus > requested.iter().fold(0, |sum, need| need.count.saturating_add(sum));
        if has_more || (!self.is_pending() && !tres.kinds.is_empty()) {
            gpu_needs_in(tres)
        } else {
            requested
        }
    }

    fn state(&self) -> State {
        let word = self.field(STATE);
        let exit = exit(self.text("exit_code"));
        let run = run(time(self.text("StartTime")), self.text("NodeList"), self.text("BatchHost")).map(
            |mut run| {
                run.allocation.reservation = present(self.text("Reservation")).map(String::from);
                run
            },
        );
        match (ending(word, time(self.text("EndTime")), exit, &run), run) {
            // Slurm keeps a record of some jobs that it refuses.
            (Some(ending), None) if word == "FAILED" && !["", "None"].contains(&self.text("Reason")) => {
                let reason = model::text::printable(self.text("Reason"));
                State::Ended(ending.with_cause(format!("Slurm refused to run the job ({reason})")))
            }
            (Some(ending), _) => State::Ended(ending),
            (_, Some(run)) if !self.is_pending() => {
                State::Running(Run { stopping: (word == "COMPLETING").then_some(StopReason::Ending), ..run })
            }
            _ => State::Pending,
        }
    }
}

/// Parses an exit status: `CODE:SIGNAL`, or in older releases of squeue the number that `wait` returned.
pub(crate) fn exit(text: &str) -> Exit {
    let number = |text: &str| text.parse::<u32>().unwrap_or(0);
    let (code, signal) = match text.split_once(':') {
        Some((code, signal)) => (number(code), number(signal)),
        None => (number(text) >> 8, number(text) & 0x7f),
    };
    if signal == 0 { Exit::Code(code as u8) } else { Exit::Signal(signal as u8) }
}

/// Parses dependencies such as `afterok:7(failed),afterany:8(unfulfilled)`.
fn dependencies(text: &str) -> Option<Dependencies> {
    let mut all = dependency::parse(&text.replace("singleton(unfulfilled)", "singleton")).ok()?;
    let failed =
        all.terms.iter_mut().zip(text.split([',', '?'])).filter(|(_, item)| item.ends_with("(failed)"));
    for (term, _) in failed {
        term.verdict = DependencyVerdict::Never;
    }
    Some(all)
}

fn need(kind: Option<&str>, count: u32) -> GpuRequirement {
    GpuRequirement { count, kinds: Vec::from_iter(kind.map(String::from)), min_memory: None }
}

/// Returns the GPUs among a job's trackable resources, by type.
pub(crate) fn gpu_needs_in(tres: &Tres) -> Vec<GpuRequirement> {
    let rest = tres.kinds.iter().fold(tres.gpus, |rest, (_, count)| rest.saturating_sub(*count));
    let all = tres.kinds.iter().map(|(kind, count)| need(Some(kind), *count)).chain([need(None, rest)]);
    all.filter(|need| need.count > 0).collect()
}

/// Returns a job's place in array `id`, given indices such as `3` or `4-20:2%1`.
pub(crate) fn array(id: JobId, tasks: &str) -> Option<ArrayMembership> {
    let (indices, throttle) = tasks.split_once('%').unwrap_or((tasks, ""));
    let set: TaskSet = present(indices)?.parse().ok()?;
    let shape = ArrayShape::of(&set);
    let throttle = throttle.parse().ok();
    Some(ArrayMembership {
        id,
        tasks: indices.parse().map_or(ArrayTasks::Folded(set), ArrayTasks::One),
        throttle,
        shape,
    })
}

/// Returns where and since when a job runs, or `None` if it has not started.
pub(crate) fn run(started_at: Option<Time>, nodes: &str, batch_host: &str) -> Option<Run> {
    let mut other_nodes = present(nodes).and_then(|list| hostlist::expand(list).ok()).unwrap_or_default();
    // While a job completes, Slurm lists only the nodes that the job has not left yet.
    let node = present(batch_host).map(String::from).or(other_nodes.first().cloned())?;
    other_nodes.retain(|name| *name != node);
    let allocation = Allocation { node, other_nodes, ..Allocation::default() };
    Some(Run {
        started_at: started_at?,
        allocation,
        boot_id: String::new(),
        stopping: None,
        full_limit: None,
        pauses: Vec::new(),
    })
}

/// Returns how a job ended, or `None` if `state` is that of a job that has not ended.
pub(crate) fn ending(state: &str, at: Option<Time>, exit: Exit, run: &Option<Run>) -> Option<Ending> {
    let (word, by) = state.split_once(" by ").unwrap_or((state, ""));
    let outcome = match word {
        "COMPLETED" => Outcome::Completed,
        "FAILED" => Outcome::Failed,
        "CANCELLED" | "PREEMPTED" | "REVOKED" => Outcome::Cancelled { by: by.parse().ok().map(Uid) },
        "TIMEOUT" => Outcome::TimedOut,
        "OUT_OF_MEMORY" => Outcome::OutOfMemory,
        "NODE_FAIL" | "BOOT_FAIL" => Outcome::NodeFailed,
        "DEADLINE" => Outcome::MissedDeadline,
        _ => return None,
    };
    let cause = match word {
        "PREEMPTED" => Some("another job preempted it"),
        "NODE_FAIL" => Some("one of its nodes failed"),
        "BOOT_FAIL" => Some("one of its nodes did not boot"),
        _ => None,
    };
    let at = at.or(run.as_ref().map(|run| run.started_at)).unwrap_or_default();
    Some(Ending {
        exit: run.as_ref().map(|_| exit),
        run: run.clone(),
        cause: cause.map(String::from),
        ..Ending::new(at, outcome)
    })
}
