//! The daemon's copy of the jobs in the nodes' queues. A node is believed only about its own jobs.

use std::collections::{BTreeMap, HashMap};

use config::Settings;
use engine::Watchers;
use model::{Backend, Ending, Event, Job, JobId, JobView, Node, Outage, Outcome, Reason, Span, Time};
use node::queue_messages::JobStatus;
use store::{JobIdRange, JobRecord, Store, StoreResult};

/// How far a node's clock may be ahead before its records are refused.
const MAX_CLOCK_LEAD: Span = Span::days(1);

pub(crate) struct Mirror {
    pub store: Store,
    /// The jobs that wait or run.
    pub live: BTreeMap<JobId, Job>,
    /// What each node last said of its live jobs, by the node's name.
    statuses: HashMap<String, HashMap<JobId, JobStatus>>,
    pub watchers: Watchers,
}

impl Mirror {
    pub fn load(store: Store) -> StoreResult<Self> {
        let jobs =
            store.live_jobs(JobIdRange::Direct)?.into_iter().filter(|job| job.backend == Backend::Node);
        let live = jobs.map(|job| (job.id, job)).collect();
        Ok(Self { store, live, statuses: HashMap::new(), watchers: Watchers::default() })
    }

    pub fn live_on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Job> {
        self.live.values().filter(move |job| job.booked_node() == Some(node))
    }

    /// Returns what the job's node last said about the job's present attempt.
    pub fn status(&self, job: &Job) -> Option<&JobStatus> {
        self.statuses.get(job.booked_node()?)?.get(&job.id).filter(|status| status.attempt == job.restarts)
    }

    pub fn view(&self, job: &Job, now: Time) -> JobView {
        let status = self.status(job);
        let waiting = status.filter(|_| job.is_pending());
        let reason = job.blocker(now).or(waiting.and_then(|status| status.reason.clone()));
        JobView {
            reason: job.is_pending().then(|| reason.unwrap_or(Reason::Priority(None))),
            expected_start: waiting.and_then(|status| status.expected_start),
            position: waiting.and_then(|status| status.position),
            launched: job.is_running() && status.is_some_and(|status| status.is_launched),
            ..JobView::of(job.clone())
        }
    }

    /// Replaces the statuses of a node's jobs, and tells the watchers of those that look different.
    pub fn set_statuses(&mut self, node: &str, statuses: Vec<JobStatus>, now: Time) {
        let new: HashMap<JobId, JobStatus> = statuses.into_iter().map(|status| (status.id, status)).collect();
        let old = self.statuses.insert(node.into(), new).unwrap_or_default();
        let looks = |status: &JobStatus| (status.attempt, status.is_launched, status.reason.clone());
        let changed: Vec<&Job> = self
            .live_on(node)
            .filter(|job| self.status(job).map(looks) != old.get(&job.id).map(looks))
            .collect();
        self.watchers.notify(changed.into_iter(), |job| self.view(job, now));
    }

    /// Stores a node's records in one transaction, and then shows them to watchers. Returns the outages that
    /// the faults of newly ended attempts call for.
    pub fn save(
        &mut self,
        node: &Node,
        records: &[JobRecord],
        settings: &Settings,
        now: Time,
    ) -> StoreResult<Vec<Outage>> {
        let mut outages = Vec::new();
        let saved = self.store.atomically(|store| {
            let mut writer = Writer { store, settings, now, outages: &mut outages };
            let mut saved = Vec::new();
            for record in records {
                saved.extend(writer.save(node, record)?);
            }
            Ok(saved)
        })?;
        self.publish(saved, now);
        Ok(outages)
    }

    /// Returns whether the job waits on its node although it has been recorded as lost, as when that node was
    /// retired while it was cut off. Its owner may have submitted the work again since.
    pub fn is_written_off(&self, node: &str, job: &Job) -> StoreResult<bool> {
        if !job.is_pending() || self.live.contains_key(&job.id) {
            return Ok(false);
        }
        Ok(self.store.job(job.id)?.is_some_and(|known| {
            let is_lost = known.ending().is_some_and(|ending| ending.outcome == Outcome::NodeFailed);
            is_lost && known.restarts == job.restarts && known.booked_node() == Some(node)
        }))
    }

    /// Ends live jobs that their node will never report again.
    pub fn end_lost(
        &mut self,
        ids: &[JobId],
        cause: &str,
        settings: &Settings,
        now: Time,
    ) -> StoreResult<()> {
        let mut lost: Vec<Job> = ids.iter().filter_map(|id| self.live.get(id)).cloned().collect();
        if lost.is_empty() {
            return Ok(());
        }
        self.store.atomically(|store| {
            for job in &mut lost {
                let ended_at = now.min(job.ends_at().unwrap_or(now));
                let ending = Ending::new(ended_at, Outcome::NodeFailed).with_cause(cause);
                store.apply_event(job, Event::Ended(ending), now)?;
                store.roll_up(job, &settings.site.node, &settings.wall_clock(now))?;
            }
            Ok(())
        })?;
        self.publish(lost, now);
        Ok(())
    }

    fn publish(&mut self, jobs: Vec<Job>, now: Time) {
        for job in &jobs {
            match job.ending() {
                Some(_) => self.live.remove(&job.id),
                None => self.live.insert(job.id, job.clone()),
            };
        }
        self.watchers.notify(jobs.iter(), |job| self.view(job, now));
    }
}

/// Writes records inside one transaction of the store.
struct Writer<'a> {
    store: &'a Store,
    settings: &'a Settings,
    now: Time,
    outages: &'a mut Vec<Outage>,
}

impl Writer<'_> {
    /// Stores what is new in the record. Returns the job if it has changed.
    fn save(&mut self, node: &Node, record: &JobRecord) -> StoreResult<Option<Job>> {
        let mirrored = |job: &Job| Job { backend: Backend::Node, ..job.clone() };
        let job = mirrored(&record.job);
        let attempts: Vec<Job> = record.attempts.iter().map(mirrored).collect();
        let is_same_job = |attempt: &Job| attempt.id == job.id && attempt.owner.uid == job.owner.uid;
        let mut current = self.store.job(job.id)?;
        if !(self.belongs_to(node, &job, current.as_ref())?
            && attempts
                .iter()
                .chain([&job])
                .all(|attempt| is_same_job(attempt) && self.is_plausible(node, attempt)))
        {
            tracing::warn!("{} reported job {}, which can't be a job of that node", node.name, job.id);
            return Ok(None);
        }
        for (attempt, step) in &record.steps {
            self.store.save_step(job.id, *attempt, step)?;
        }
        if current.as_ref() == Some(&job) {
            return Ok(None);
        }
        let first_new = current.as_ref().map_or(0, |current| current.restarts);
        for attempt in
            attempts.into_iter().filter(|attempt| (first_new..job.restarts).contains(&attempt.restarts))
        {
            let mut ended = self.replace(current.take(), attempt)?;
            self.store.apply_event(&mut ended, Event::Requeued, self.now)?;
            current = Some(ended);
        }
        self.replace(current, job).map(Some)
    }

    /// Makes `new` the job's record. Each attempt that has ended is added to the usage totals exactly once.
    fn replace(&mut self, old: Option<Job>, new: Job) -> StoreResult<Job> {
        let is_counted =
            old.as_ref().is_some_and(|old| old.ending().is_some() && old.restarts == new.restarts);
        let mut job = new.clone();
        let event = if old.is_some() { Event::Mirrored(new.into()) } else { Event::Created(new.into()) };
        self.store.apply_event(&mut job, event, self.now)?;
        if !is_counted && let Some(ending) = job.ending() {
            self.store.roll_up(&job, &self.settings.site.node, &self.settings.wall_clock(self.now))?;
            if let Some(fault) = &ending.fault {
                let outage = |gpu| Outage { gpu: Some(gpu), fault: fault.clone(), since: ending.at };
                self.outages.extend(job.gpus().iter().cloned().map(outage));
            }
        }
        Ok(job)
    }

    /// Returns whether the node may speak for this job: the daemon has given out its id, and neither that id
    /// nor its array's belongs to another machine or user.
    fn belongs_to(&self, node: &Node, job: &Job, current: Option<&Job>) -> StoreResult<bool> {
        let given_out = JobId::FIRST_UNQUEUED..=self.store.last_id(JobIdRange::Direct)?;
        let is_same_submission = |known: &Job| {
            known.backend == Backend::Node
                && known.booked_node() == Some(&node.name)
                && known.owner.uid == job.owner.uid
        };
        let array = self.store.job(job.submission_id())?;
        Ok([job.id, job.submission_id()].iter().all(|id| given_out.contains(id))
            && self.store.array_with_id(job.id)?.is_none_or(|array| array == job.submission_id())
            && current.into_iter().chain(&array).all(is_same_submission))
    }

    /// Returns whether an attempt names only the node and its GPUs, and has times that can be true.
    fn is_plausible(&self, node: &Node, attempt: &Job) -> bool {
        let end = attempt.ending().map_or(self.now, |ending| ending.at);
        attempt.booked_node() == Some(&node.name)
            && attempt.nodes().all(|name| name == node.name)
            && attempt
                .gpus()
                .iter()
                .all(|gpu| gpu.id.0.strip_prefix(&node.name).is_some_and(|rest| rest.starts_with(':')))
            && end <= self.now + MAX_CLOCK_LEAD
            && attempt.started_at().is_none_or(|start| end.since(start) <= Span::LONGEST_JOB + MAX_CLOCK_LEAD)
    }
}

#[cfg(test)]
mod tests {
    use model::{Allocation, GpuRef, JobSpec, Period, ResolvedResources, Run};
    use testkit::TestSite;

    use super::*;

    const HOUR: Span = Span::hours(1);

    fn node(site: &TestSite, name: &str) -> Node {
        Node { name: name.into(), ..site.context.settings().site.node.clone() }.into_remote()
    }

    /// Returns a job as its node has it after two attempts of an hour each.
    fn resumed_job(site: &TestSite, id: JobId, node: &Node) -> JobRecord {
        let mut spec = JobSpec::default();
        spec.request.nodes = vec![node.name.clone()];
        let resources = ResolvedResources { time_limit: HOUR, ..ResolvedResources::default() };
        let mut job = Job::new(id, site.person("ada"), TestSite::START - HOUR - HOUR, spec, resources);
        let run_from = |job: &mut Job, started_at, outcome| {
            let allocation = Allocation {
                node: node.name.clone(),
                gpus: vec![GpuRef::from(&node.gpus[0])],
                ..Allocation::default()
            };
            let run = Run {
                started_at,
                allocation,
                boot_id: String::new(),
                stopping: None,
                full_limit: None,
                pauses: Vec::new(),
            };
            job.apply(Event::Started(run, HOUR));
            job.apply(Event::Ended(Ending::new(started_at + HOUR, outcome)));
        };
        run_from(&mut job, TestSite::START - HOUR - HOUR, Outcome::Requeued);
        let attempts = vec![job.clone()];
        job.apply(Event::Requeued);
        run_from(&mut job, TestSite::START - HOUR, Outcome::Completed);
        JobRecord { job, attempts, steps: Vec::new() }
    }

    fn save(site: &TestSite, mirror: &mut Mirror, node: &Node, record: JobRecord) {
        mirror.save(node, &[record], &site.context.settings(), TestSite::START).unwrap();
    }

    #[test]
    fn each_attempt_is_counted_once_however_often_it_is_reported() {
        let site = TestSite::new("");
        let peak = node(&site, "peak");
        let mut mirror = Mirror::load(site.open_store()).unwrap();
        let id = mirror.store.reserve_node_ids(1).unwrap().unwrap();
        for _ in 0..2 {
            save(&site, &mut mirror, &peak, resumed_job(&site, id, &peak));
        }
        let days = Period { from: TestSite::START - Span::days(2), until: TestSite::START + Span::days(2) };
        let totals = site.history().usage_totals(false, days).unwrap();
        assert_eq!(Span(totals.iter().map(|(_, totals)| totals.allocated).sum()), HOUR + HOUR);
        assert_eq!(site.history().attempts(id).unwrap().len(), 1);
        assert_eq!(mirror.store.job(id).unwrap().unwrap().backend, Backend::Node);
    }

    #[test]
    fn a_node_can_report_neither_another_machines_job_nor_an_id_that_was_not_given_out() {
        let site = TestSite::new("");
        let [peak, zenith] = ["peak", "zenith"].map(|name| node(&site, name));
        let mut mirror = Mirror::load(site.open_store()).unwrap();
        let id = mirror.store.reserve_node_ids(1).unwrap().unwrap();
        save(&site, &mut mirror, &peak, resumed_job(&site, id, &peak));
        let stored = mirror.store.job(id).unwrap();

        save(&site, &mut mirror, &zenith, resumed_job(&site, id, &zenith));
        assert_eq!(mirror.store.job(id).unwrap(), stored);
        for other in [JobId(7), JobId(id.0 + 1)] {
            save(&site, &mut mirror, &zenith, resumed_job(&site, other, &zenith));
            assert_eq!(mirror.store.job(other).unwrap(), None);
        }
        let next = mirror.store.reserve_node_ids(1).unwrap().unwrap();
        save(&site, &mut mirror, &zenith, resumed_job(&site, next, &peak));
        assert_eq!(mirror.store.job(next).unwrap(), None);
    }
}
