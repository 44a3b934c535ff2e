//! A small machine that runs the scheduler's loop on jobs in memory, with a clock that the test sets.

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;

use gpurota_scheduler::{
    Alarms, BookingCalendar, BookingDraft, GpuObservation, Ledger, MakeRoom, PausableJob, Plan, Ranking,
    SchedulerState, Snapshot, Start, Submitter, Wait, admit, plan, settle,
};
use model::*;
use proptest::test_runner::{Config, RngSeed};

/// Monday 4 January 2027, 00:00 UTC.
pub const MONDAY: Time = Time(1_799_020_800_000);
pub const USERS: [&str; 4] = ["ada", "bob", "cyd", "dee"];

/// Returns settings with which a property test tries the same cases on every run.
pub fn fixed_seed() -> Config {
    Config { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() }
}

pub fn member(name: &str) -> UserRef {
    let place = USERS.iter().position(|user| *user == name).unwrap();
    UserRef { uid: Uid(1000 + place as u32), name: name.into() }
}

pub fn person(name: &str) -> Holder {
    Holder::Person(member(name), Vec::new())
}

/// Returns the period between two hours, counted from the start of [`MONDAY`].
pub fn hours(from: u64, until: u64) -> Period {
    Period { from: MONDAY + Span::hours(from), until: MONDAY + Span::hours(until) }
}

/// Returns a request to book these exact GPUs, or any one GPU if the list is empty.
pub fn draft(holder: Holder, gpus: &[u32], period: Period) -> BookingDraft {
    let any = (gpus.is_empty() && holder != Holder::Maintenance).then_some(GpuRequirement {
        count: 1,
        kinds: Vec::new(),
        min_memory: None,
    });
    let ids = gpus.iter().map(|index| GpuId(format!("GPU-{index}"))).collect();
    BookingDraft {
        created_by: holder.members().first().cloned().unwrap_or_default(),
        holder,
        account: None,
        period,
        request: BookingRequest { gpu_ids: ids, gpus: Vec::from_iter(any), ..BookingRequest::default() },
        name: None,
        note: String::new(),
        origin: None,
        repeats: None,
        preferred_node: None,
        wait: false,
        force: false,
    }
}

/// Returns a site whose machine has two sockets of four cores. Two a100 of 80G are on the first socket, and
/// two titanx of 12G on the second.
pub fn site() -> Site {
    let gpu = |index: u32| Gpu {
        node: None,
        id: GpuId(format!("GPU-{index}")),
        index,
        kind: if index < 2 { "a100" } else { "titanx" }.into(),
        model: String::new(),
        vendor: Vendor::Nvidia,
        memory: Some(Memory::gib(if index < 2 { 80 } else { 12 })),
        uuid: None,
        ordinal: index,
        devices: vec![],
        hardware: model::GpuHardware::default(),
        near_cores: (index / 2 * 4..index / 2 * 4 + 4).collect(),
        shards: 0,
    };
    let node = Node {
        name: "node1".into(),
        cpus: 8,
        cores: (0..8).map(|id| Core { id, socket: id / 4, physical: id }).collect(),
        memory: Memory::gib(64),
        gpus: (0..4).map(gpu).collect(),
        ..Node::default()
    };
    let partitions = vec![
        Partition { is_default: true, ..Partition::named("gpu") },
        Partition { default_gpus: 1, gpu_types: vec!["titanx".into()], ..Partition::named("study") },
        Partition { whole_machine: true, ..Partition::named("big") },
    ];
    Site {
        rules: HouseRules::default_for(&node),
        node,
        partitions,
        kill_wait: Span::seconds(30),
        ..Site::default()
    }
}

/// Gives the GPUs PCI addresses, and joins each two by the number of NVLinks and the PCIe path that `between`
/// returns.
pub fn connect(gpus: &mut [Gpu], between: impl Fn(u32, u32) -> (u8, PciePath)) {
    let address = |index: u32| format!("0000:{index:02x}:00.0");
    let count = gpus.len() as u32;
    for gpu in gpus {
        let connection = |other| {
            let (fast_links, path) = between(gpu.index, other);
            GpuConnection { to: address(other), fast_links, pcie: Some(path) }
        };
        gpu.hardware.connections = (0..count).filter(|other| *other != gpu.index).map(connection).collect();
        gpu.hardware.pci_address = Some(address(gpu.index));
    }
}

/// Returns a request for GPUs of these types, with a time limit in hours.
pub fn gpu_request(gpus: u32, kinds: &[&str], hours: u64) -> ResourceRequest {
    let kinds = kinds.iter().map(|kind| kind.to_string()).collect();
    let gpus = vec![GpuRequest { per: GpuCountScope::Job, count: gpus, kinds }];
    ResourceRequest { gpus, time: Some(TimeRequest::Limit(Span::hours(hours))), ..ResourceRequest::default() }
}

pub fn resolve(request: &ResourceRequest) -> Result<ResolvedResources, Failure> {
    admit(&site(), &Submitter::with_any_groups("ada"), request).map(|admitted| admitted.resources)
}

/// The jobs, bookings and clock of the test machine. A job's id is its index in `jobs`.
pub struct Lab {
    pub site: Site,
    pub jobs: Vec<Job>,
    pub calendar: BookingCalendar,
    pub observation: GpuObservation,
    pub now: Time,
    pub waits: HashMap<JobId, Wait>,
    pub outages: Vec<Outage>,
    pub alarms: Alarms,
    ledger: Ledger,
    /// The decisions that the pass under way has applied so far.
    applied: Plan,
}

impl Lab {
    pub fn new() -> Self {
        let site = site();
        let observation = GpuObservation {
            observed_gpus: site.node.gpus.iter().map(|gpu| gpu.id.clone()).collect(),
            ..GpuObservation::default()
        };
        Self {
            site,
            jobs: Vec::new(),
            calendar: BookingCalendar::default(),
            observation,
            now: MONDAY,
            waits: HashMap::new(),
            outages: Vec::new(),
            alarms: Alarms::default(),
            ledger: Ledger::default(),
            applied: Plan::default(),
        }
    }

    /// Turns fair share off, for tests of what follows from the order of the queue.
    pub fn in_order_of_submission(mut self) -> Self {
        self.site.policy.order = QueueOrder::Submission;
        self
    }

    pub fn submit(&mut self, user: &str, request: ResourceRequest) -> JobId {
        let id = JobId(self.jobs.len() as u32);
        let UserRef { uid, name } = member(user);
        self.jobs.push(Job {
            id,
            owner: UnixUser { uid, name, ..UnixUser::default() },
            submitted_at: self.now,
            resources: admit(&self.site, &Submitter::with_any_groups(user), &request)
                .expect("the request is admitted")
                .resources,
            spec: JobSpec { request, ..JobSpec::default() }.into(),
            array: None,
            hold: None,
            state: State::Pending,
            restarts: 0,
            reclaims: 0,
            backend: model::Backend::Local,
            yielded: None,
        });
        id
    }

    pub fn job(&mut self, id: JobId) -> &mut Job {
        &mut self.jobs[id.0 as usize]
    }

    pub fn with_calendar<T>(&mut self, work: impl FnOnce(&mut BookingCalendar, &Snapshot) -> T) -> T {
        let mut calendar = std::mem::take(&mut self.calendar);
        let result = work(&mut calendar, &self.snapshot());
        self.calendar = calendar;
        result
    }

    pub fn book(&mut self, draft: BookingDraft) -> Result<Booking, Failure> {
        self.with_calendar(|calendar, snapshot| calendar.book(snapshot, draft))
    }

    fn charge(&mut self) {
        let wall = WallClock { now: self.now, zone: jiff::tz::TimeZone::UTC };
        self.ledger.advance(
            &self.site,
            &wall,
            self.jobs.iter().filter(|job| job.is_running()),
            self.calendar.all(),
        );
        let Ok(()) = self.ledger.begin_dated_budgets(&self.site, |_, _| Ok::<_, Infallible>(Span::ZERO));
    }

    /// Returns the plan for the present moment, without applying it.
    pub fn plan(&self) -> Plan {
        plan(&self.snapshot(), &self.calendar, &self.waits)
    }

    /// Runs the scheduler's loop, checks that nothing is given out twice, and returns what was decided.
    pub fn pass(&mut self) -> Plan {
        self.charge();
        let Ok(()) = settle(self);
        let plan = std::mem::take(&mut self.applied);

        let mut taken = vec![0; self.site.node.gpus.len()];
        let mut has_paused_job = BTreeSet::new();
        let mut cores = BTreeSet::new();
        let mut memory = Memory(0);
        for job in &self.jobs {
            assert!(!job.is_pending() || plan.waits.contains_key(&job.id), "whatever waits has a reason");
            let State::Running(Run { allocation, .. }) = &job.state else { continue };
            assert_eq!(allocation.gpus.len() as u32, job.resources.gpu_count());
            assert_eq!(allocation.cores.len() as u32, job.resources.cpus);
            let gpus = allocation.gpus.iter().map(|gpu| gpu.index as usize);
            let pause = job.pause().filter(|pause| pause.stops_clock());
            assert!(pause.is_none() || gpus.clone().all(|gpu| has_paused_job.insert(gpu)), "two paused jobs");
            if let Some(pause) = pause.filter(|pause| pause.stage == PauseStage::Begun) {
                memory = memory + pause.memory;
                continue;
            }
            for index in gpus {
                let whole = self.site.node.gpus[index].shards.max(1);
                taken[index] += allocation.shards.unwrap_or(whole);
                assert!(taken[index] <= whole, "a card has two occupants");
            }
            let shares_cpus = job.express().is_some_and(|express| express.shares_cpus);
            assert!(
                shares_cpus || allocation.cores.iter().all(|core| cores.insert(*core)),
                "a core has two occupants"
            );
            memory = memory + job.resources.memory.max(pause.map_or(Memory(0), |pause| pause.memory));
        }
        assert!(memory <= self.site.node.memory);
        plan
    }

    /// Tells the scheduler what has been measured of a job's present attempt.
    pub fn measure(&mut self, id: JobId, measured: PausableJob) {
        let attempt = self.job(id).restarts;
        self.observation.pausable_jobs.insert((id, attempt), measured);
    }

    fn change_pause(&mut self, id: JobId, change: impl FnOnce(&mut Pause)) {
        let mut pause = self.job(id).pause().cloned().expect("the job has a pause");
        change(&mut pause);
        self.job(id).apply(Event::PauseChanged(pause));
    }

    /// Does what the supervisor of a job does when its pause has been requested or is to end. A job that is
    /// to save its work does so at once, and is requeued.
    pub fn advance_pause(&mut self, id: JobId) {
        self.charge();
        let now = self.now;
        let Pause { method, stage, .. } = *self.job(id).pause().expect("the job has a pause");
        if stage == PauseStage::Ending {
            return self.change_pause(id, |pause| {
                pause.stage = PauseStage::Over;
                pause.period.until = now;
            });
        }
        self.change_pause(id, |pause| pause.stage = PauseStage::Begun);
        let attempt = self.job(id).restarts;
        self.observation.pausable_jobs.entry((id, attempt)).and_modify(|measured| measured.was_frozen = true);
        if method == PauseMethod::Save {
            self.job(id).apply(Event::Stopping(StopReason::Requeue));
            self.end(id);
            self.job(id).apply(Event::Requeued);
        }
    }

    pub fn pass_at(&mut self, now: Time) -> Plan {
        self.now = now;
        self.pass()
    }

    pub fn end(&mut self, id: JobId) {
        self.charge();
        let ending = Ending::new(self.now, Outcome::Completed);
        self.job(id).apply(Event::Ended(ending));
        self.ledger.note_end(&self.site, &self.jobs[id.0 as usize]);
    }

    pub fn gpus_of(&self, id: JobId) -> Vec<u32> {
        self.jobs[id.0 as usize].gpus().iter().map(|gpu| gpu.index).collect()
    }
}

impl SchedulerState for Lab {
    type Error = Infallible;

    fn snapshot(&self) -> Snapshot<'_> {
        Snapshot {
            allowed_machines: &[],
            external_rules: None,
            site: &self.site,
            node: &self.site.node,
            running_elsewhere: Vec::new(),
            clock: WallClock { now: self.now, zone: jiff::tz::TimeZone::UTC },
            running: self.jobs.iter().filter(|job| job.is_running()).collect(),
            queue: self.jobs.iter().filter(|job| job.is_pending()).collect(),
            observation: &self.observation,
            ledger: &self.ledger,
            outages: &self.outages,
            can_swap: self.site.express.allows_swap,
        }
    }

    fn calendar(&self) -> &BookingCalendar {
        &self.calendar
    }

    fn ledger_mut(&mut self) -> &mut Ledger {
        &mut self.ledger
    }

    fn last_waits(&self) -> &HashMap<JobId, Wait> {
        &self.waits
    }

    fn may_have_freed_gpus(&self) -> bool {
        true
    }

    fn update_calendar(
        &mut self,
        update: impl FnOnce(&mut BookingCalendar, &Snapshot),
    ) -> Result<(), Infallible> {
        self.with_calendar(update);
        Ok(())
    }

    fn make_room(&mut self, job: JobId, how: MakeRoom) -> Result<(), Infallible> {
        if matches!(how, MakeRoom::Leave { .. }) {
            self.applied.reclaims.push(job);
        }
        let event = how.into_event(self.job(job));
        self.job(job).apply(event);
        Ok(())
    }

    fn resume_job(&mut self, job: JobId) -> Result<(), Infallible> {
        self.change_pause(job, |pause| pause.stage = PauseStage::Ending);
        Ok(())
    }

    fn shorten_job(&mut self, job: JobId, time_limit: Span) -> Result<(), Infallible> {
        self.applied.shortened.push((job, time_limit));
        self.job(job).apply(Event::Shortened(time_limit));
        Ok(())
    }

    fn start_job(&mut self, start: Start) -> Result<(), Infallible> {
        let event = start.clone().into_event(self.now, String::new());
        self.job(start.job).apply(event);
        self.applied.starts.push(start);
        Ok(())
    }

    fn keep_waits(&mut self, waits: HashMap<JobId, Wait>, ranking: Ranking) -> Result<(), Infallible> {
        self.applied.waits = waits.clone();
        self.applied.ranking = ranking;
        self.waits = waits;
        Ok(())
    }

    fn set_alarms(&mut self, alarms: Alarms) {
        self.alarms = alarms;
    }
}
