//! Keeping the mirror and each node's queue in step. A thread for each node waits for that queue to change.

use std::collections::HashMap;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bookings::{Calendar, Workload};
use context::Context;
use context::notices::Deduplication;
use engine::Refusals;
use linux::threads::{lock, spawn};
use model::{Failure, Job, JobId, Kind, Node, Notice, Outage, Span, Topic};
use node::fleet::Fleet;
use node::messages::NodeCall;
use node::queue_messages::{JobStatus, QueueCall, QueueSpec, QueueUpdate};
use protocol::{JobAction, MessageStream};
use scheduler::Ledger;
use store::{ChangeCursor, JobRecord, StoreError};

use crate::mirror::Mirror;

/// The pause before a node that could not be reached is tried again.
const RETRY_AFTER: Duration = Duration::from_millis(250);
/// How long a node may take for each message of an answer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// How often a node without running jobs is asked, if its queue doesn't change.
const IDLE_INTERVAL: Span = Span::minutes(1);
/// The most records in one transaction, so that other writers get their turn.
const RECORDS_PER_TRANSACTION: usize = 500;

/// What the engine and its threads share.
pub(crate) struct EngineState {
    pub context: Arc<Context>,
    pub calendar: Arc<Calendar>,
    pub fleet: Arc<Fleet>,
    pub mirror: Mutex<Mirror>,
    /// The nodes that a thread follows, by name.
    pub followed: Mutex<HashMap<String, Arc<FollowedNode>>>,
}

#[derive(Default)]
pub(crate) struct FollowedNode {
    /// The end of the last series of updates, or `None` if that series was not stored. It is held during an
    /// exchange.
    stored: Mutex<Option<ChangeCursor>>,
    /// The spec that the node was last sent.
    spec: Mutex<QueueSpec>,
    /// The stream on which the thread waits for a change. Shutting it down wakes the thread.
    waiting: Mutex<Option<UnixStream>>,
}

/// A node's whole answer to [`QueueCall::Sync`].
#[derive(Default)]
struct Updates {
    records: Vec<JobRecord>,
    unknown: Vec<JobId>,
    notices: Vec<(String, Notice)>,
    statuses: Vec<JobStatus>,
    cursor: ChangeCursor,
    version: u64,
}

impl EngineState {
    /// Starts a thread for each node outside the site's queue that has none.
    pub fn follow_nodes(self: &Arc<Self>) -> Result<(), Failure> {
        let site = &self.context.settings().site;
        let mut followed = lock(&self.followed);
        for node in site.other_nodes.iter().filter(|node| site.is_outside_queue(node)) {
            if !followed.contains_key(&node.name) {
                let (state, name) = (self.clone(), node.name.clone());
                spawn("node queue", move || state.follow(&name))?;
                followed.insert(node.name.clone(), Arc::default());
            }
        }
        Ok(())
    }

    /// Wakes the thread of each node that has jobs and an outdated spec. Any other node gets its spec before
    /// its next job.
    pub fn send_changed_specs(&self) {
        for (name, followed) in lock(&self.followed).clone() {
            if self.is_spec_outdated(&name, &followed)
                && let Some(stream) = lock(&followed.waiting).take()
            {
                let _ = stream.shutdown(Shutdown::Both);
            }
        }
    }

    /// Tells each node which jobs belong to erased people. A node that can't be reached is told when it is
    /// back.
    pub fn send_erasures(&self) {
        let all = lock(&self.followed).clone();
        for (name, followed) in all {
            lock(&followed.stored).take();
            let _ = self.exchange(&name);
        }
    }

    fn is_spec_outdated(&self, name: &str, followed: &FollowedNode) -> bool {
        let has_jobs = lock(&self.mirror).live_on(name).next().is_some();
        has_jobs && self.node(name).is_ok_and(|node| self.spec_for(&node) != *lock(&followed.spec))
    }

    /// Follows a node for as long as it is outside the site's queue.
    fn follow(&self, name: &str) {
        loop {
            let mut all = lock(&self.followed);
            let Some(followed) = all.get(name).filter(|_| self.node(name).is_ok()).cloned() else {
                all.remove(name);
                return;
            };
            drop(all);
            if self.exchange(name).and_then(|version| self.await_change(name, &followed, version)).is_err() {
                std::thread::sleep(RETRY_AFTER);
            }
        }
    }

    /// Waits until the node's queue has changed, the node needs a new spec, or its jobs' usage is due.
    fn await_change(&self, name: &str, followed: &FollowedNode, version: u64) -> Result<(), Failure> {
        let has_running_jobs = lock(&self.mirror).live_on(name).any(Job::is_running);
        let interval = if has_running_jobs { self.context.settings().guard.interval } else { IDLE_INTERVAL };
        let stream =
            self.fleet.open(name, &NodeCall::Queue(QueueCall::AwaitChange { version, at_most: interval }))?;
        *lock(&followed.waiting) = stream.try_clone().ok();
        if !self.is_spec_outdated(name, followed) {
            let _ = MessageStream::new(stream).receive::<()>();
        }
        lock(&followed.waiting).take();
        Ok(())
    }

    /// Sends the node its spec, and brings the mirror up to date. Returns the version of the node's queue.
    pub fn exchange(&self, name: &str) -> Result<u64, Failure> {
        let node = self.node(name)?;
        let followed = lock(&self.followed).get(name).cloned().unwrap_or_default();
        let mut stored = lock(&followed.stored);
        let spec = self.spec_for(&node);
        lock(&followed.spec).clone_from(&spec);
        let recheck = stored.is_none().then(|| lock(&self.mirror).live_on(name).map(|job| job.id).collect());
        let erased = match *stored {
            None => self.context.store().erased_node_submissions().map_err(StoreError::failure)?,
            Some(_) => Vec::new(),
        };
        let call = QueueCall::Sync { spec: spec.into(), stored: stored.take(), recheck, erased };
        let mut updates =
            receive_updates(self.fleet.open(name, &NodeCall::Queue(call))?).map_err(|error| {
                Failure::new(Kind::Unreachable, format!("{name} did not report its jobs"))
                    .hint("ask an administrator to check the log of `rota node` on that machine")
                    .caused_by(error)
            })?;
        let (cursor, version) = (updates.cursor, updates.version);
        self.cancel_written_off(name, &mut updates.records)?;
        self.store_updates(&node, updates)?;
        *stored = Some(cursor);
        Ok(version)
    }

    /// Has the node cancel the waiting jobs that were recorded as lost, and takes them out of `records`.
    fn cancel_written_off(&self, name: &str, records: &mut Vec<JobRecord>) -> Result<(), Failure> {
        let mut kept = Vec::new();
        for record in std::mem::take(records) {
            let job = &record.job;
            if !lock(&self.mirror).is_written_off(name, job).map_err(StoreError::failure)? {
                kept.push(record);
                continue;
            }
            let call = QueueCall::Control {
                caller: job.owner.clone(),
                is_administrator: false,
                targets: vec![job.reference()],
                action: JobAction::Cancel,
            };
            self.fleet.call::<Refusals>(name, &NodeCall::Queue(call))?;
        }
        *records = kept;
        Ok(())
    }

    fn store_updates(&self, node: &Node, updates: Updates) -> Result<(), Failure> {
        let Updates { mut records, mut unknown, notices, statuses, .. } = updates;
        let settings = self.context.settings();
        let now = self.context.now();
        // A node may run jobs only for ordinary users.
        records.retain(|record| !settings.users.is_system(record.job.owner.uid));
        // An array's own id is its lowest. That record comes last, so no watcher takes an unfinished array
        // for ended.
        records.sort_by_key(|record| std::cmp::Reverse(record.job.id));
        for records in records.chunks(RECORDS_PER_TRANSACTION) {
            let outages =
                lock(&self.mirror).save(node, records, &settings, now).map_err(StoreError::failure)?;
            self.add_outages(outages)?;
            self.context.guard_wakeup.notify();
        }

        let mut mirror = lock(&self.mirror);
        unknown.retain(|id| mirror.live.get(id).is_some_and(|job| job.booked_node() == Some(&node.name)));
        let cause = format!("{} no longer has a record of the job", node.name);
        mirror.end_lost(&unknown, &cause, &settings, now).map_err(StoreError::failure)?;
        mirror.set_statuses(&node.name, statuses, now);
        drop(mirror);

        for (key, notice) in notices {
            // Only a job's own mail can go to an address that its owner chose.
            let is_about_job = match notice.topic {
                Topic::Jobs => true,
                Topic::Limits | Topic::Health => notice.addresses.is_empty(),
                _ => false,
            };
            if is_about_job {
                let once = Deduplication::forever(format!("{} {} {key}", node.name, notice.at.0));
                self.context
                    .post(&Notice { at: notice.at.min(now), ..notice }, once)
                    .map_err(StoreError::failure)?;
            }
        }
        Ok(())
    }

    fn add_outages(&self, outages: Vec<Outage>) -> Result<(), Failure> {
        if outages.is_empty() {
            return Ok(());
        }
        let calendar_lock = self.calendar.lock_outages();
        let mut state = self.calendar.current();
        state.outages_mut().extend(outages);
        let (settings, ledger) = (self.context.settings(), Ledger::default());
        calendar_lock.commit(
            &mut state,
            &Workload::without_jobs(&settings, self.context.now(), &ledger),
            None,
        )
    }

    /// Returns the node of this name, if it is outside the site's queue.
    fn node(&self, name: &str) -> Result<Node, Failure> {
        let node = self.context.settings().site.node_outside_queue(&[name.into()]).cloned();
        node.ok_or_else(|| {
            Failure::new(
                Kind::NodeName,
                format!("{name} is not one of the machines that run jobs inside bookings"),
            )
            .hint("run `rota status` to list the machines")
        })
    }

    fn spec_for(&self, node: &Node) -> QueueSpec {
        crate::spec::for_node(
            node,
            &self.context.settings().site,
            &self.calendar.current(),
            self.context.now(),
        )
    }
}

fn receive_updates(stream: UnixStream) -> std::io::Result<Updates> {
    stream.set_read_timeout(Some(ANSWER_TIMEOUT))?;
    let mut wire = MessageStream::new(stream);
    let mut updates = Updates::default();
    loop {
        match wire.receive()? {
            QueueUpdate::Job(record) => updates.records.push(*record),
            QueueUpdate::Unknown(id) => updates.unknown.push(id),
            QueueUpdate::Notice(key, notice) => updates.notices.push((key, notice)),
            QueueUpdate::Status(status) => updates.statuses.push(status),
            QueueUpdate::End { cursor, version } => return Ok(Updates { cursor, version, ..updates }),
        }
    }
}
