//! The report that compares what one job asked for with what it used.

use model::text::{count, printable};
use model::{
    ClusterStatus, Failure, JobView, Memory, Outcome, Profile, ProfilePoint, ResourceAdvice, ResourceCeiling,
    Span, WallClock,
};
use protocol::Client;
use slurm_compat::log_lines;
use slurm_compat::states::JobState;
use slurm_compat::values::duration::format_padded;

use crate::words;

/// GPUs that are less busy than this count as idle. Below twice this much they count as starved of data.
const IDLE_PERCENT: f32 = 15.0;

/// A job, and the samples of what it used.
pub struct Report {
    pub view: JobView,
    pub profile: Profile,
    /// The memory of the job's smallest GPU, or of the job's share of a GPU.
    gpu_memory: Option<Memory>,
    /// The most that the job could ask for, which the advice must stay within.
    ceiling: ResourceCeiling,
}

/// One resource in a report, such as time, CPUs or memory.
pub struct Row {
    pub name: &'static str,
    /// The amount that the job was given, in words.
    pub asked: String,
    /// The amount that the job used, in words.
    pub used: String,
    /// The part of the given amount that the job used, from 0 to 1.
    pub part: Option<f32>,
    /// The same part at each point of the profile. A point that was not measured is `None`.
    pub series: Vec<Option<f32>>,
}

/// An amount that a job used, in words and as a number.
struct Measured {
    words: String,
    amount: f32,
}

impl Measured {
    fn peak(memory: Memory) -> Self {
        Self { words: format!("{memory} at peak"), amount: memory.0 as f32 }
    }
}

impl Report {
    /// Fetches the profile of a job from the daemon.
    pub fn fetch(
        client: &mut Client,
        view: JobView,
        cluster: &ClusterStatus,
        clock: &WallClock,
    ) -> Result<Self, Failure> {
        let gpus = view.job.gpus().iter().filter_map(|gpu| cluster.site.gpu(&gpu.id));
        let gpu_memory = gpus
            .filter_map(|gpu| view.job.shards().map_or(gpu.memory, |shards| gpu.memory_of_shards(shards)))
            .min();
        Ok(Self {
            profile: client.profile(view.job.id)?.unwrap_or_default(),
            ceiling: ResourceCeiling::of(&view.job, &cluster.site, clock.now),
            view,
            gpu_memory,
        })
    }

    /// Returns the CPU time that the job used. It is exact once the job has ended, and estimated until then.
    pub(crate) fn cpu_time(&self, clock: &WallClock) -> Option<Span> {
        let sampled = self
            .profile
            .overall
            .cpus
            .map(|cpus| Span((f64::from(cpus) * self.view.job.elapsed(clock.now).0 as f64) as u64));
        let ending = self.view.job.ending().filter(|ending| ending.exit.is_some());
        ending.and_then(|ending| ending.usage.cpu()).or(sampled)
    }

    /// Returns how many CPUs the job kept busy, on average.
    fn mean_cpus(&self, clock: &WallClock) -> Option<f32> {
        let elapsed = self.view.job.elapsed(clock.now);
        self.cpu_time(clock).map(|time| time.0 as f32 / elapsed.0.max(1) as f32)
    }

    /// Returns the most main memory that the job used at one time.
    pub(crate) fn peak_memory(&self) -> Option<Memory> {
        let ending = self.view.job.ending();
        // The kernel kills at the limit, however far below the limit the last sample was.
        if ending.is_some_and(|ending| ending.outcome == Outcome::OutOfMemory) {
            return Some(self.view.job.resources.memory);
        }
        ending
            .and_then(|ending| ending.usage.peak_bytes)
            .map(Memory::from_bytes)
            .max(self.profile.overall.memory_mib.map(|mib| Memory(mib as u64)))
    }

    /// Returns a row for each resource. Only a job that had GPUs gets rows for them.
    pub fn rows(&self, clock: &WallClock) -> Vec<Row> {
        let job = &self.view.job;
        let resources = &job.resources;
        let elapsed = job.elapsed(clock.now);
        let time = Measured { words: elapsed.roughly().to_string(), amount: elapsed.0 as f32 };
        let cpus = self
            .mean_cpus(clock)
            .map(|cpus| Measured { words: format!("{cpus:.1} on average"), amount: cpus });
        let memory = self.peak_memory().map(Measured::peak);
        let time_limit = resources.time_limit;
        let mut rows = vec![
            self.row("Time", time_limit.to_string(), Some(time), Some(time_limit.0 as f32), |_| None),
            self.row("CPUs", resources.cpus.to_string(), cpus, Some(resources.cpus as f32), |point| {
                point.cpus
            }),
            self.row(
                "Memory",
                resources.memory.to_string(),
                memory,
                Some(resources.memory.0 as f32),
                |point| point.memory_mib,
            ),
        ];
        if !job.gpus().is_empty() {
            rows.extend(self.gpu_rows());
        }
        rows
    }

    fn gpu_rows(&self) -> [Row; 3] {
        let overall = self.profile.overall;
        let gpus = words::gpus_briefly(&self.view.job);
        let busy = overall
            .gpu_percent
            .map(|percent| Measured { words: format!("{percent:.0}% busy"), amount: percent });
        let busy_row = self.row("GPUs", gpus, busy, Some(100.0), |point| point.gpu_percent);

        let memory = overall.gpu_memory_mib.map(|mib| Measured::peak(Memory(mib as u64)));
        let max_memory = self.gpu_memory.map(|memory| memory.0 as f32);
        let memory_row =
            self.row("GPU memory", words::or_unknown(self.gpu_memory), memory, max_memory, |point| {
                point.gpu_memory_mib
            });

        let energy = self.profile.joules.zip(overall.watts).map(|(joules, watts)| Measured {
            words: format!("{}, at {watts:.0} W", energy(joules)),
            amount: watts,
        });
        // A job is given no amount of power, so the chart is scaled to the highest sample.
        let max_watts = self.profile.points.iter().filter_map(|point| point.watts).reduce(f32::max);
        let energy_row = self.row("GPU energy", "-".into(), energy, max_watts, |point| point.watts);
        [busy_row, memory_row, Row { part: None, ..energy_row }]
    }

    /// Builds the row of one resource. `max` is the amount that counts as all of the resource, and `sample`
    /// reads the resource from one point of the profile.
    fn row(
        &self,
        name: &'static str,
        asked: String,
        used: Option<Measured>,
        max: Option<f32>,
        sample: fn(&ProfilePoint) -> Option<f32>,
    ) -> Row {
        Row {
            name,
            asked,
            part: used.as_ref().zip(max).map(|(used, max)| used.amount / max),
            used: used.map_or("not measured".into(), |used| used.words),
            series: self.profile.points.iter().map(|point| Some(sample(point)? / max?)).collect(),
        }
    }

    /// Returns the options of sbatch that would suit the job better next time.
    pub fn directives(&self) -> Vec<String> {
        log_lines::advised_options(&self.view.job, self.advice())
    }

    /// Returns the resources that would suit the job better next time.
    pub fn advice(&self) -> ResourceAdvice {
        ResourceAdvice::after(&self.view.job, Some(&self.profile), self.ceiling)
    }

    /// Returns the advice that no directive can express, in whole sentences.
    pub fn remarks(&self, clock: &WallClock) -> Vec<String> {
        let mut remarks = self.observations(clock);
        if self.directives().is_empty() {
            remarks.extend(log_lines::remedy(&self.view.job, self.ceiling));
        }
        remarks
    }

    /// Returns those of the remarks that name no flag.
    pub fn observations(&self, clock: &WallClock) -> Vec<String> {
        let job = &self.view.job;
        let mut remarks = crate::words::past_pauses(job, clock);
        if let Some(percent) = self.profile.overall.gpu_percent
            && self.profile.sampled >= ResourceAdvice::MIN_MEANINGFUL_RUN
        {
            let is_cpu_bound =
                self.mean_cpus(clock).is_some_and(|cpus| cpus >= job.resources.cpus as f32 * 0.9);
            if percent < IDLE_PERCENT * 2.0 && is_cpu_bound {
                remarks.push(
                    "The job's CPUs were fully busy while its GPUs were mostly idle. More CPUs for data \
                     loading may make the job faster."
                        .into(),
                );
            } else if percent < IDLE_PERCENT {
                remarks.push(
                    "The job's GPUs were nearly idle. Check that the program uses the GPUs, or ask for fewer \
                     GPUs or for a share of one GPU."
                        .into(),
                );
            }
        }
        if job.ending().is_some_and(|ending| ending.outcome == Outcome::OutOfMemory) {
            remarks.push(
                "The memory limit includes shared memory and files in /dev/shm, which data loader workers \
                 use."
                    .into(),
            );
        }
        remarks
    }

    /// Returns the summary that Slurm's `seff` gives, with the same labels.
    pub fn seff(&self, cluster: &ClusterStatus, clock: &WallClock) -> String {
        let job = &self.view.job;
        let elapsed = job.elapsed(clock.now);
        let state = JobState::of(job).name;
        let exit =
            job.ending().and_then(|ending| ending.exit).map(|exit| format!(" (exit code {})", exit.status()));
        let mut lines = vec![format!("Job ID: {}", job.id)];
        if job.array.is_some() {
            lines.push(format!("Array Job ID: {}", job.label()));
        }
        lines.extend([
            format!("Cluster: {}", cluster.site.name),
            format!("User/Group: {}/{}", job.owner.name, job.owner.group),
            format!("State: {state}{}", exit.unwrap_or_default()),
            format!("Nodes: {}", job.nodes().count().max(1)),
            format!("Cores per node: {}", job.share_of_each_node().0),
        ]);
        let size = |memory: Memory| {
            if memory.0 < 1024 {
                format!("{}.00 MB", memory.0)
            } else {
                format!("{:.2} GB", memory.0 as f64 / 1024.0)
            }
        };
        let percent = |used: u64, given: u64| format!("{:.2}%", used as f64 * 100.0 / given.max(1) as f64);
        let core_time = Span(elapsed.0 * u64::from(job.resources.cpus));
        let memory = job.resources.memory;
        if let Some(used) = self.cpu_time(clock) {
            lines.push(format!("CPU Utilized: {}", format_padded(used)));
            lines.push(format!(
                "CPU Efficiency: {} of {} core-walltime",
                percent(used.0, core_time.0),
                format_padded(core_time)
            ));
        }
        if job.run().is_some() {
            lines.push(format!("Job Wall-clock time: {}", format_padded(elapsed)));
        }
        if let Some(peak) = self.peak_memory() {
            lines.push(format!("Memory Utilized: {}", size(peak)));
            lines.push(format!("Memory Efficiency: {} of {}", percent(peak.0, memory.0), size(memory)));
        }
        let overall = self.profile.overall;
        if let Some(busy) = overall.gpu_percent {
            lines.push(format!("GPU Efficiency: {busy:.2}% of {}", count(job.gpus().len(), "GPU")));
        }
        if let Some(mib) = overall.gpu_memory_mib {
            lines.push(format!("GPU Memory Utilized: {}", size(Memory(mib as u64))));
        }
        if let Some(joules) = self.profile.joules {
            lines.push(format!("GPU Energy: {}", energy(joules)));
        }
        let directives = self.directives();
        if !directives.is_empty() {
            lines.push(format!("Next time: {}", directives.join(" ")));
        }
        lines.iter().map(|line| format!("{}\n", printable(line))).collect()
    }
}

/// Writes an amount of energy in Wh or kWh.
fn energy(joules: f64) -> String {
    match joules / 3600.0 {
        watt_hours @ ..1000.0 => format!("{watt_hours:.1} Wh"),
        watt_hours => format!("{:.1} kWh", watt_hours / 1000.0),
    }
}
