//! The state of the whole site at one moment, as the daemon reports it to clients.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use crate::{
    Booking, Fault, Gpu, GuardView, Holder, Job, JobView, Memory, Node, Outage, Site, Time, Uid, UnixUser,
};

/// Which of a job's limits the kernel really enforces.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Enforcement {
    /// The mechanism, such as "cgroup v2", or `None` without cgroups.
    #[serde(rename = "means")]
    pub mechanism: Option<String>,
    #[serde(rename = "gpus")]
    pub gpus: bool,
    #[serde(rename = "memory")]
    pub memory: bool,
    #[serde(rename = "cpus")]
    pub cpus: bool,
    #[serde(rename = "processes")]
    pub processes: bool,
    /// Why something is not enforced, and how to get it.
    #[serde(rename = "shortfall")]
    pub shortfall: Option<String>,
}

/// An administrator's order that no new job may start.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drain {
    #[serde(rename = "reason")]
    pub reason: String,
    #[serde(rename = "by")]
    pub by: UnixUser,
    #[serde(rename = "at")]
    pub at: Time,
}

/// A drain that has ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PastDrain {
    #[serde(rename = "drain")]
    pub drain: Drain,
    #[serde(rename = "until")]
    pub until: Time,
}

/// How the site's queue behaves, where that differs from Rota's own. Callers test these fields, and never the
/// scheduler's name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Capabilities {
    /// The name and version of the scheduler, if that is not Rota. It is only for showing to people.
    #[serde(rename = "scheduler")]
    pub scheduler_name: Option<String>,
    /// The scheduler has its own `sbatch` and other commands, so jobs can arrive and change without Rota.
    pub has_own_commands: bool,
    /// The scheduler keeps the accounts, shares and limits, so a change to them can't end or be withdrawn.
    pub keeps_own_policy: bool,
    /// The accounts, shares and limits can't be changed through Rota.
    pub no_policy_changes: bool,
    /// The scheduler launches jobs itself, so they have no supervisor of Rota's.
    pub launches_jobs_itself: bool,
    /// The scheduler picks a job's GPUs only when the job starts, so no GPUs can be shown for a waiting job.
    pub picks_gpus_at_start: bool,
    /// A job may run on another machine than the one on which it was submitted.
    pub spans_machines: bool,
    /// Why nothing in the queue can be booked, if nothing can.
    pub no_bookings: Option<String>,
    /// It doesn't know of other people's, so a card without a job may well be in use.
    pub only_own_jobs: bool,
    /// The caller is shown no usage but their own.
    #[serde(default)]
    pub only_own_usage: bool,
    /// The records of jobs and bookings that ended before this time have been deleted.
    #[serde(default)]
    pub records_since: Option<Time>,
}

impl Capabilities {
    /// Says why a job that once was there can't be found, if the site deletes or hides any.
    pub fn why_a_job_may_be_missing(&self, clock: &crate::WallClock) -> Option<String> {
        let deleted = self.records_since.map(|since| {
            format!("the records of jobs that ended by {} have been deleted", clock.format_end(since))
        });
        deleted
            .or(self.only_own_usage.then(|| "other people's jobs may be hidden here after they end".into()))
    }
}

/// The state of the daemon's connection to another machine's `rota node`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeContact {
    #[default]
    Up,
    /// The connection has been lost since this time.
    Lost(Time),
    /// The machine runs no `rota node`.
    None,
}

/// The state of one machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MachineStatus {
    pub contact: NodeContact,
    /// Why the queue starts nothing on this machine, and since when.
    pub closed: Option<(String, Time)>,
    pub guard: GuardView,
    pub enforcement: Enforcement,
}

/// The totals of the machines that the status of a large site leaves out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OmittedMachines {
    pub names: Vec<String>,
    pub gpus: usize,
    pub free_gpus: usize,
    /// The number of jobs that run only on these machines.
    pub running: usize,
    pub cpus: u32,
    pub cpus_in_use: u32,
    pub memory: Memory,
    pub memory_in_use: Memory,
}

/// The state of the whole site.
///
/// The fields `contact`, `closed`, `guard` and `enforcement` describe the daemon's own machine. The other
/// machines are in `machines`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterStatus {
    pub site: Site,
    pub version: String,
    pub abilities: Capabilities,
    /// The name of the machine from which the client asked.
    pub here: String,
    pub machines: BTreeMap<String, MachineStatus>,
    pub contact: NodeContact,
    pub closed: Option<(String, Time)>,
    /// Why the jobs are shown as they were at an earlier time, and that time.
    pub stale: Option<(String, Time)>,
    pub enforcement: Enforcement,
    pub administrators: Vec<String>,
    /// The user that the daemon runs as.
    pub daemon: Uid,
    pub drain: Option<Drain>,
    pub outages: Vec<Outage>,
    pub running: Vec<JobView>,
    /// The number of waiting jobs.
    pub waiting: u64,
    /// The bookings that are under way.
    pub bookings: Vec<Booking>,
    pub guard: GuardView,
    pub started_at: Time,
    pub booted_at: Option<Time>,
    pub load: Option<f64>,
    pub free_memory: Option<Memory>,
    pub system: String,
    /// The machines that are in neither `site` nor `machines`, if the client asked only for an overview.
    #[serde(default)]
    pub omitted: OmittedMachines,
    /// The folder that the demo removes when it stops, if the site is the demo.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub demo_folder: Option<std::path::PathBuf>,
}

impl ClusterStatus {
    /// Returns whether the daemon has lost its connection to the machine with this name.
    pub fn is_unreachable(&self, node: &str) -> bool {
        self.machines.get(node).is_some_and(|machine| matches!(machine.contact, NodeContact::Lost(_)))
    }

    /// Returns a status for each wanted machine, with only the jobs and bookings that are on it, and without
    /// the site's settings.
    pub fn split(&self, wanted: impl Fn(&Node) -> bool) -> Vec<Self> {
        let mut running = HashMap::<&str, Vec<&JobView>>::new();
        for view in &self.running {
            for name in view.job.nodes() {
                let name = if self.machines.contains_key(name) { name } else { &self.site.node.name };
                running.entry(name).or_default().push(view);
            }
        }
        let site = Site { name: self.site.name.clone(), kill_wait: self.site.kill_wait, ..Site::default() };
        let status_of = |node: &Node| {
            let remote = self.machines.get(&node.name);
            let is_on = |name: &String| {
                if remote.is_some() { *name == node.name } else { !self.machines.contains_key(name) }
            };
            let has_outage = |outage: &&Outage| {
                outage.gpu.as_ref().map_or(remote.is_none(), |gpu| node.gpu(&gpu.id).is_some())
            };
            let own = || MachineStatus {
                contact: self.contact,
                closed: self.closed.clone(),
                guard: self.guard.clone(),
                enforcement: self.enforcement.clone(),
            };
            let MachineStatus { contact, closed, guard, enforcement } = remote.cloned().unwrap_or_else(own);
            Self {
                site: Site { node: node.clone(), ..site.clone() },
                abilities: self.abilities.clone(),
                contact,
                closed,
                guard,
                enforcement,
                drain: if remote.is_none() { self.drain.clone() } else { None },
                outages: self.outages.iter().filter(has_outage).cloned().collect(),
                running: running.get(node.name.as_str()).into_iter().flatten().copied().cloned().collect(),
                bookings: self.bookings.iter().filter(|booking| is_on(&booking.node)).cloned().collect(),
                ..Self::default()
            }
        };
        [&self.site.node]
            .into_iter()
            .chain(&self.site.other_nodes)
            .filter(|node| wanted(node))
            .map(status_of)
            .collect()
    }

    /// Returns a status for each machine of [`Site::nodes`].
    pub fn per_node(&self) -> Vec<Self> {
        self.split(|node| !self.site.has_many_nodes() || !node.is_gateway())
    }

    pub fn guard_of(&self, node: &str) -> &GuardView {
        self.machines.get(node).map_or(&self.guard, |machine| &machine.guard)
    }

    pub fn enforcement_of(&self, node: &str) -> &Enforcement {
        self.machines.get(node).map_or(&self.enforcement, |machine| &machine.enforcement)
    }

    /// Returns the announcements that have not ended.
    pub fn announcements(&self, now: Time) -> impl Iterator<Item = &str> {
        self.site.announcements.iter().filter(move |(_, until)| now < *until).map(|(text, _)| text.as_str())
    }

    /// Returns the number of CPUs that jobs have on `site.node`.
    pub fn cpus_in_use(&self) -> u32 {
        let at_work = self.running_here().filter(|job| !job.is_paused());
        // A short job may share the CPUs of others.
        at_work.map(|job| job.share_of_each_node().0).sum::<u32>().min(self.site.node.cpus)
    }

    /// Returns the memory that jobs have on `site.node`.
    pub fn memory_in_use(&self) -> Memory {
        let taken = |job: &Job| match job.pause().filter(|pause| pause.stops_clock()) {
            Some(pause) => pause.memory,
            None => job.share_of_each_node().1,
        };
        Memory(self.running_here().map(|job| taken(job).0).sum())
    }

    fn running_here(&self) -> impl Iterator<Item = &Job> {
        let jobs = self.running.iter().map(|view| &view.job);
        jobs.filter(|job| job.nodes().any(|name| !self.machines.contains_key(name)))
    }

    /// Returns the booking that now holds the GPU.
    pub fn booking(&self, gpu: &Gpu) -> Option<&Booking> {
        self.bookings.iter().find(|booking| booking.has_gpu(&gpu.id))
    }

    /// Returns the outage that keeps the GPU out of service.
    pub fn outage(&self, gpu: &Gpu) -> Option<&Outage> {
        self.outages.iter().find(|outage| outage.affects(&gpu.id))
    }

    /// Returns whether something other than maintenance keeps all new jobs from starting.
    pub fn is_paused(&self) -> bool {
        self.drain.is_some()
            || self.closed.is_some()
            || self.outages.iter().any(|outage| outage.gpu.is_none() && outage.fault != Fault::Maintenance)
    }

    /// Describes maintenance under way, outages, and machines that are closed or unreachable. Each
    /// description comes with the time at which the problem began.
    pub fn problems(&self, format_time: impl Fn(Time) -> String) -> Vec<(String, Time)> {
        let mut problems = Vec::new();
        for window in self.bookings.iter().filter(|booking| booking.holder == Holder::Maintenance) {
            let what = match (window.is_full_maintenance(), self.site.has_many_nodes()) {
                (true, false) => "the machine".into(),
                (true, true) => window.node.clone(),
                (false, false) => window.describe_resources(),
                (false, true) => format!("{} on {}", window.describe_resources(), window.node),
            };
            let why = if window.note.is_empty() { String::new() } else { format!(" ({})", window.note) };
            let until = format_time(window.period.until);
            problems.push((format!("maintenance of {what}{why}, until {until}"), window.period.from));
        }
        let has_full_maintenance = self.bookings.iter().any(Booking::is_full_maintenance);
        for outage in &self.outages {
            let is_listed_above = outage.fault == Fault::Maintenance && has_full_maintenance;
            if !is_listed_above {
                problems.push((outage.to_string(), outage.since));
            }
        }
        problems.extend(self.stale.clone());
        if let Some((why, since)) = &self.closed {
            problems.push((format!("{} {why}", self.site.node.name), *since));
        }
        for (name, machine) in &self.machines {
            if let Some((why, since)) = &machine.closed {
                problems.push((format!("{name} {why}"), *since));
            }
        }
        for (name, machine) in &self.machines {
            if let NodeContact::Lost(since) = machine.contact {
                problems.push((format!("{name} is unreachable"), since));
            }
        }
        problems
    }

    /// Returns the jobs that run on the GPU. There are several if they share it, or if one is paused.
    pub fn jobs_on(&self, gpu: &Gpu) -> impl Iterator<Item = &Job> {
        self.running.iter().map(|view| &view.job).filter(|job| job.has_gpu(&gpu.id))
    }

    /// Returns the job that may stay on the GPU longest. A paused job comes after any that is at work.
    pub fn occupant(&self, gpu: &Gpu) -> Option<&Job> {
        self.jobs_on(gpu).max_by_key(|job| (!job.is_paused(), job.ends_at()))
    }

    pub fn shards_in_use(&self, gpu: &Gpu) -> u32 {
        self.jobs_on(gpu).filter_map(Job::shards).map(u32::from).sum()
    }
}
