//! The nodes' queues as the rest of the daemon sees them.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use access::{Caller, Permission};
use bookings::Calendar;
use context::Context;
use engine::{
    Abilities, Engine, Listing, Refusals, RunningJob, SubmitMode, Supervise, SyncReason, Watcher, select,
    submission,
};
use linux::threads::lock;
use model::{
    Backend, ClusterStatus, Explanation, Failure, Job, JobEdit, JobId, JobRef, JobView, Kind, Submission,
    UnixUser,
};
use node::fleet::Fleet;
use node::messages::NodeCall;
use node::queue_messages::QueueCall;
use protocol::{JobAction, JobQuery, SubmitReceipt};
use serde::de::DeserializeOwned;
use store::{Store, StoreError};
use supervisor::JobFolder;

use crate::follower::EngineState;
use crate::mirror::Mirror;
use crate::spec::MAX_TASKS;

/// The engine that passes batch jobs to the queue of the node on which their owner has a booking.
pub struct NodeQueueEngine(Arc<EngineState>);

impl NodeQueueEngine {
    /// Loads the mirror, and starts to follow the nodes.
    pub fn start(
        context: Arc<Context>,
        calendar: Arc<Calendar>,
        fleet: Arc<Fleet>,
        store: Store,
    ) -> Result<Self, Failure> {
        let mirror = Mutex::new(Mirror::load(store).map_err(StoreError::failure)?);
        let state = Arc::new(EngineState { context, calendar, fleet, mirror, followed: Mutex::default() });
        state.follow_nodes()?;
        Ok(Self(state))
    }

    /// Calls a node's queue, which first gets the present bookings. Afterwards the mirror shows what the call
    /// did.
    fn call<T: DeserializeOwned>(&self, node: &str, call: QueueCall) -> Result<T, Failure> {
        self.0.exchange(node)?;
        let answer = self.0.fleet.call(node, &NodeCall::Queue(call))?;
        // The call has worked. If the node is cut off just now, its thread brings the news later.
        let _ = self.0.exchange(node);
        Ok(answer)
    }

    /// Sets aside the ids for a submission's tasks, and stores its program. Returns the first id.
    fn register(&self, submission: &Submission) -> Result<JobId, Failure> {
        let tasks = submission.array.as_ref().map_or(1, |array| array.tasks.len());
        let reserve = |store: &Store| {
            let id = store.reserve_node_ids(tasks)?;
            id.iter().try_for_each(|id| store.save_program(*id, &submission.program))?;
            Ok(id)
        };
        lock(&self.0.mirror)
            .store
            .atomically(reserve)
            .map_err(StoreError::failure)?
            .ok_or_else(submission::no_ids_left)
    }
}

/// Returns a view that a node sent, as the daemon has the job.
fn mirrored(view: JobView) -> JobView {
    JobView { job: Job { backend: Backend::Node, ..view.job }, ..view }
}

fn node_of(job: &Job) -> &str {
    job.booked_node().unwrap_or_default()
}

impl Engine for NodeQueueEngine {
    fn abilities(&self) -> Abilities<'_> {
        Abilities { supervise: Some(self), ..Abilities::default() }
    }

    fn submit(
        &self,
        owner: UnixUser,
        mut submission: Submission,
        mode: SubmitMode,
    ) -> Result<SubmitReceipt, Failure> {
        submission::check(&submission)?;
        let settings = self.0.context.settings();
        let request = &mut submission.spec.request;
        let Some(node) = settings.site.node_outside_queue(&request.nodes) else {
            return Err(Failure::new(
                Kind::NodeName,
                "the job must ask for exactly one machine, which must be a machine where all jobs need a \
                 booking",
            )
            .hint("run `rota status` to list the machines, and choose one with --node"));
        };
        request.nodes = vec![node.name.clone()];
        // Partitions divide the site's queue, and a script may name one for its runs there.
        request.partitions.clear();
        if submission.array.as_ref().is_some_and(|array| array.tasks.len() > MAX_TASKS) {
            let message = format!("an array on {} can have at most {MAX_TASKS} tasks", node.name);
            return Err(Failure::new(Kind::Array, message)
                .hint("use fewer tasks, and let each task do more of the work"));
        }
        let submit_as = |id| {
            let call = QueueCall::Submit { id, owner: owner.clone(), submission: submission.clone().into() };
            let SubmitReceipt { view, notes } = self.call(&node.name, call)?;
            Ok(SubmitReceipt { view: mirrored(view), notes })
        };
        // A submission that would be refused must not use up ids.
        let trial = submit_as(None)?;
        match mode {
            SubmitMode::DryRun => Ok(trial),
            SubmitMode::Queue => submit_as(Some(self.register(&submission)?)),
        }
    }

    fn list(&self, query: &JobQuery) -> Result<Listing, Failure> {
        let mut targets = HashMap::<JobId, Vec<&JobRef>>::new();
        for target in &query.jobs {
            targets.entry(target.id).or_default().push(target);
        }
        let is_named = |job: &&Job| {
            let candidates = [job.id, job.submission_id()].into_iter().filter_map(|id| targets.get(&id));
            targets.is_empty() || candidates.flatten().any(|target| job.is_named_by(target))
        };
        let mirror = lock(&self.0.mirror);
        let selected = select(mirror.live.values().filter(is_named), query, |job| {
            (job, mirror.status(job).and_then(|status| status.position))
        });
        let now = self.0.context.now();
        let views: Vec<JobView> = selected.into_iter().map(|job| mirror.view(job, now)).collect();
        Ok(Box::new(views.into_iter()))
    }

    fn can_requeue_ended(&self, id: JobId) -> bool {
        lock(&self.0.mirror)
            .store
            .job(id)
            .is_ok_and(|job| job.is_some_and(|job| job.backend == Backend::Node))
    }

    fn control(
        &self,
        caller: &Caller,
        targets: Vec<JobRef>,
        action: &JobAction,
    ) -> Result<Refusals, Failure> {
        if let JobAction::Edit(edits) = action
            && edits.iter().any(|edit| matches!(edit, JobEdit::NodeList(_)))
        {
            let refusal = Failure::new(
                Kind::Unsupported,
                "this job was submitted to a booked node, and can't be moved to another machine",
            )
            .hint("cancel the job, and submit it again");
            return Ok(targets.into_iter().map(|target| (target, refusal.clone())).collect());
        }
        let mut refusals = Refusals::new();
        let mut by_node = BTreeMap::<String, Vec<JobRef>>::new();
        for target in targets {
            let job = lock(&self.0.mirror).store.job(target.id).map_err(StoreError::failure)?;
            let job = job.ok_or_else(|| Failure::new(Kind::NoSuchJob, format!("there is no job {target}")));
            match job.and_then(|job| caller.check(Permission::Control(&job, action)).map(|()| job)) {
                Ok(job) => by_node.entry(node_of(&job).into()).or_default().push(target),
                Err(failure) => refusals.push((target, failure)),
            }
        }
        for (node, targets) in by_node {
            let call = QueueCall::Control {
                caller: caller.person()?,
                is_administrator: caller.is_administrator,
                targets: targets.clone(),
                action: action.clone(),
            };
            match self.call::<Refusals>(&node, call) {
                Ok(refused) => refusals.extend(refused),
                Err(failure) => refusals.extend(targets.into_iter().map(|target| (target, failure.clone()))),
            }
        }
        Ok(refusals)
    }

    fn cancel_idle(&self, job: JobId) -> Result<(), Failure> {
        let node = lock(&self.0.mirror).live.get(&job).map(|job| node_of(job).to_owned());
        node.map_or(Ok(()), |node| self.call(&node, QueueCall::CancelIdle(job)))
    }

    fn watch(&self, job: JobId, watcher: Weak<dyn Watcher>) {
        lock(&self.0.mirror).watchers.add(job, watcher);
    }

    fn explain(&self, job: &Job) -> Result<(JobView, Explanation), Failure> {
        let mut explanation = Explanation::default();
        if job.is_pending() {
            match self.call::<(JobView, Explanation)>(node_of(job), QueueCall::Explain(job.id)) {
                Ok((_, found)) => explanation = found,
                Err(failure) => {
                    explanation.lines.push(format!("This may be out of date: {}.", failure.message))
                }
            }
        }
        let mirror = lock(&self.0.mirror);
        Ok((mirror.view(mirror.live.get(&job.id).unwrap_or(job), self.0.context.now()), explanation))
    }

    fn running_jobs(&self) -> Vec<RunningJob> {
        let mirror = lock(&self.0.mirror);
        let with_usage = |job: &Job| RunningJob {
            job: job.clone(),
            usage: mirror.status(job).and_then(|status| status.usage),
            readiness: None,
        };
        mirror.live.values().filter(|job| job.is_running()).map(with_usage).collect()
    }

    fn describe(&self, cluster: &mut ClusterStatus) {
        let mirror = lock(&self.0.mirror);
        for job in mirror.live.values() {
            if job.is_running() {
                cluster.running.push(mirror.view(job, self.0.context.now()));
            } else {
                cluster.waiting += u64::from(job.count());
            }
        }
    }

    fn sync(&self, reason: SyncReason) -> Result<(), Failure> {
        match reason {
            SyncReason::NodeRetired(node) => {
                let mut mirror = lock(&self.0.mirror);
                let ids: Vec<JobId> = mirror.live_on(&node.name).map(|job| job.id).collect();
                let (settings, now) = (self.0.context.settings(), self.0.context.now());
                mirror
                    .end_lost(&ids, "its machine was retired", &settings, now)
                    .map_err(StoreError::failure)?;
            }
            SyncReason::SettingsChanged => {
                self.0.follow_nodes()?;
                self.0.send_changed_specs();
            }
            // The site's queue changes the calendar too, and the guard makes a round after each such change.
            SyncReason::CalendarChanged | SyncReason::GpusObserved => self.0.send_changed_specs(),
            SyncReason::ErasureStored => self.0.send_erasures(),
            SyncReason::BeforeReading
            | SyncReason::BeforeCheckingRules
            | SyncReason::PersonErased { .. }
            | SyncReason::SchedulerReconfigured => {}
        }
        Ok(())
    }

    fn shut_down(&self) {
        // A node repeats whatever the mirror has not stored.
    }
}

impl Supervise for NodeQueueEngine {
    fn supervisor_socket(&self, job: &Job) -> Option<PathBuf> {
        Some(JobFolder::of(&self.0.fleet.description(node_of(job)).ok()?.jobs, job).socket())
    }
}
