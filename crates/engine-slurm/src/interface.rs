//! The Slurm engine as the rest of the daemon sees it.

use std::collections::BTreeMap;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use access::Caller;
use bookings::Calendar;
use config::Settings;
use context::{Context, SettingsManager};
use engine::{
    Abilities, AccountMember, Engine, ExecInJob, ImportHistory, Listing, ManageAccounts, Refusals, Reserve,
    RunningJob, SubmitMode, SyncReason, Watcher, select,
};
use linux::threads::{lock, spawn};
use linux::user::{self, Identity};
use model::{
    Capabilities, ClusterStatus, Explanation, Failure, Job, JobId, JobRef, JobView, MachineStatus, Node,
    OrFail, Period, PolicyOverride, StopReason, Submission, Time, UnixUser,
};
use protocol::{ImportedJobs, JobAction, JobQuery, SubmitReceipt};
use scheduler::BookingCalendar;
use store::{Store, StoreError};

use crate::mirror::{Mirror, MirroredJob};
use crate::poll_timer::PollTimer;
use crate::poller::Poller;
use crate::reservation_records::ReservationRecords;
use crate::state::EngineState;
use crate::{commands, handover};

/// The shortest pause between two polls.
const MIN_POLL_PAUSE: Duration = Duration::from_millis(25);
/// The shortest pause for a daemon without root. It is a guest on someone else's cluster, and must ask little
/// of it.
const MIN_GUEST_POLL_PAUSE: Duration = Duration::from_millis(700);

/// The engine that submits jobs to Slurm, and mirrors Slurm's queue.
pub struct SlurmEngine(Arc<EngineState>);

impl SlurmEngine {
    /// Loads the engine's state from the store, without calling Slurm. Fails if Slurm's commands are missing,
    /// or if Rota's own queue still has running jobs.
    pub fn new(context: Arc<Context>, calendar: Arc<Calendar>, store: Store) -> Result<Self, Failure> {
        commands::find("squeue")?;
        handover::take_over_store(&store, context.now())?;
        let reservations = ReservationRecords::load(&store).map_err(StoreError::failure)?;
        Ok(Self(Arc::new(EngineState {
            context,
            rota_path: protocol::current_program()?,
            poll_timer: PollTimer::new(if user::is_root() { MIN_POLL_PAUSE } else { MIN_GUEST_POLL_PAUSE }),
            reservations: Mutex::new(reservations),
            mirror: Mutex::new(Mirror::load(store).map_err(StoreError::failure)?),
            calendar,
            health: Mutex::default(),
            settings_manager: OnceLock::new(),
            rules_read_at: Mutex::default(),
            reading_controller: Mutex::default(),
            reading_accounts: Mutex::default(),
            suggestions: Mutex::default(),
        })))
    }

    /// Starts the polling thread. If Slurm's nodes and rules have never been read, it first waits for one
    /// poll, because until then the site has no machines.
    pub fn start(&self, settings_manager: Arc<SettingsManager>) -> Result<(), Failure> {
        // The listings of a large cluster take tens of megabytes each.
        linux::service::keep_little_free_memory();
        self.0.settings_manager.get_or_init(|| settings_manager.clone());
        let mut poller = Poller::new(self.0.clone(), settings_manager)?;
        if self.0.context.settings().slurm().is_none_or(|layout| layout.access.is_empty()) {
            poller.run_round();
        }
        spawn("slurm", move || poller.run())
    }
}

impl Engine for SlurmEngine {
    fn abilities(&self) -> Abilities<'_> {
        let name = match &self.0.context.settings().inventory.slurm {
            Some(layout) => format!("Slurm {}", layout.settings.version),
            None => "Slurm".into(),
        };
        let is_guest = !user::is_root();
        Abilities {
            capabilities: Capabilities {
                scheduler_name: Some(name),
                has_own_commands: true,
                no_policy_changes: (!self.0.has_accounting()
                    || !self.0.context.settings().cluster.changes_accounts),
                keeps_own_policy: true,
                launches_jobs_itself: true,
                picks_gpus_at_start: true,
                spans_machines: true,
                no_bookings: is_guest.then(|| "only this cluster's administrators can make bookings".into()),
                only_own_jobs: is_guest,
                ..Capabilities::default()
            },
            reserve: Some(self),
            manage_accounts: Some(self),
            import_history: Some(self),
            exec_in_job: Some(self),
            ..Abilities::default()
        }
    }

    fn submit(
        &self,
        owner: UnixUser,
        submission: Submission,
        mode: SubmitMode,
    ) -> Result<SubmitReceipt, Failure> {
        match mode {
            SubmitMode::Queue => self.0.submit(&owner, submission),
            SubmitMode::DryRun => self.0.dry_run(owner, submission),
        }
    }

    fn list(&self, query: &JobQuery) -> Result<Listing, Failure> {
        let mirror = lock(&self.0.mirror);
        let selected: Vec<&MirroredJob> = if query.jobs.is_empty() {
            mirror.first_in_queue(&query.users, query.max_count.map_or(usize::MAX, |max| max as usize))
        } else {
            // Two targets may name the same job, which is listed once.
            let named = query.jobs.iter().flat_map(|target| mirror.named_by(target));
            let entries = BTreeMap::from_iter(named.map(|entry| (entry.job.id, entry))).into_values();
            select(entries, query, |entry| (&entry.job, entry.position))
        };
        let views: Vec<JobView> = selected.into_iter().map(MirroredJob::view).collect();
        Ok(Box::new(views.into_iter()))
    }

    fn control(
        &self,
        caller: &Caller,
        targets: Vec<JobRef>,
        action: &JobAction,
    ) -> Result<Refusals, Failure> {
        let mut refusals = Refusals::new();
        for target in &targets {
            if let Err(failure) = self.0.control(caller, target, action) {
                refusals.push((target.clone(), failure));
            }
        }
        if refusals.len() < targets.len() {
            self.0.refresh_after_change(&targets);
        }
        Ok(refusals)
    }

    fn cancel_idle(&self, job: JobId) -> Result<(), Failure> {
        let mut mirror = lock(&self.0.mirror);
        mirror
            .record_stop_reason(job, StopReason::Idle, self.0.context.now())
            .map_err(StoreError::failure)?;
        // A task is named by its array and index. The array's own id would cancel all of its tasks.
        let target = mirror.live.get(&job).map(|entry| entry.job.reference().to_string());
        drop(mirror);
        if let Some(target) = target {
            self.0.commands().change_job(None, "scancel", &[target])?;
        }
        self.0.poll_timer.note_activity();
        Ok(())
    }

    fn watch(&self, job: JobId, watcher: Weak<dyn Watcher>) {
        lock(&self.0.mirror).watchers.add(job, watcher);
    }

    fn explain(&self, job: &Job) -> Result<(JobView, Explanation), Failure> {
        Ok(self.0.explain(job))
    }

    fn running_jobs(&self) -> Vec<RunningJob> {
        self.0.running_jobs()
    }

    fn describe(&self, cluster: &mut ClusterStatus) {
        let settings = self.0.context.settings();
        let mirror = lock(&self.0.mirror);
        let health = lock(&self.0.health);
        let now = self.0.context.now();
        let closed =
            |node: &Node| health.closed.get(&node.name).cloned().or_else(|| reserved(&settings, node, now));
        for node in &cluster.site.other_nodes {
            cluster.machines.insert(
                node.name.clone(),
                MachineStatus { closed: closed(node), ..MachineStatus::default() },
            );
        }
        cluster.closed = closed(&settings.site.node);
        cluster.stale = health.stale.clone();
        if let Some(layout) = &settings.inventory.slurm {
            cluster.enforcement = layout.settings.enforcement.clone();
        }
        let is_whole = cluster.site.other_nodes.len() == settings.site.other_nodes.len();
        let is_shown = |name: &str| name == cluster.site.node.name || cluster.machines.contains_key(name);
        let shown = mirror.running_entries().filter(|entry| is_whole || entry.job.nodes().any(is_shown));
        cluster.running.extend(shown.map(MirroredJob::view));
        cluster.waiting += mirror.waiting_count();
    }

    fn visit_running(&self, visit: &mut dyn FnMut(&Job)) {
        lock(&self.0.mirror).running().for_each(visit);
    }

    fn closed_machines(&self) -> Vec<String> {
        lock(&self.0.health).closed.keys().cloned().collect()
    }

    fn sync(&self, reason: SyncReason) -> Result<(), Failure> {
        match reason {
            SyncReason::BeforeReading => self.0.poll_timer.catch_up(),
            SyncReason::BeforeCheckingRules => self.0.refresh_rules(),
            SyncReason::SchedulerReconfigured => {
                lock(&self.0.health).is_reconfigured = true;
                self.0.poll_timer.catch_up();
            }
            SyncReason::NodeRetired(node) if node.is_slurm_node() => {
                let drain = ["update", &format!("NodeName={}", node.name), "State=drain", "Reason=retired"];
                self.0.commands().scontrol(&drain.map(String::from))?;
            }
            // Each poll reads the settings and the calendar anew.
            SyncReason::NodeRetired(_)
            | SyncReason::PersonErased { .. }
            | SyncReason::ErasureStored
            | SyncReason::SettingsChanged
            | SyncReason::CalendarChanged
            | SyncReason::GpusObserved => {}
        }
        Ok(())
    }

    fn shut_down(&self) {
        // The lock stays taken, so that no other thread begins a transaction before the process exits.
        std::mem::forget(lock(&self.0.mirror));
    }
}

/// Returns why ordinary jobs don't start on the node, and since when, if one of Slurm's own reservations has
/// it.
fn reserved(settings: &Settings, node: &Node, now: Time) -> Option<(String, Time)> {
    let reservation = settings.site.active_reservation(&node.name, now)?;
    let until = settings.wall_clock(now).format_time(reservation.period.until);
    Some((format!("is in {} until {until}", reservation.title()), reservation.period.from))
}

impl Reserve for SlurmEngine {
    fn reserve(&self, bookings: &mut BookingCalendar) -> Result<(), Failure> {
        self.0.reserve(bookings)
    }
}

impl ManageAccounts for SlurmEngine {
    fn update_users(
        &self,
        members: &[AccountMember],
        shut_out: &[&str],
        dry_run: bool,
    ) -> Vec<Result<String, Failure>> {
        self.0.update_users(members, shut_out, dry_run).unwrap_or_else(|failure| vec![Err(failure)])
    }

    fn change_policy(&self, change: &PolicyOverride) -> Result<(), Failure> {
        self.0.change_policy(change)
    }
}

impl ImportHistory for SlurmEngine {
    fn import(&self, period: Period) -> Result<ImportedJobs, Failure> {
        self.0.import_history(period)
    }
}

impl ExecInJob for SlurmEngine {
    fn exec(&self, job: &Job, arguments: &[String]) -> Result<UnixStream, Failure> {
        let mut srun_arguments = Vec::from_iter(slurm_driver::submit::step_options(job, "rota"));
        srun_arguments.extend(["--unbuffered".into(), self.0.rota_path.display().to_string()]);
        srun_arguments.extend_from_slice(arguments);
        let (ours, theirs) = UnixStream::pair().or_cannot(|| "create a socket")?;
        commands::user_command("srun", &srun_arguments)?
            .spawn_on_stream(Identity::of(&job.owner)?, theirs)?;
        Ok(ours)
    }
}
