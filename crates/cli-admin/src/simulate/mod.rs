//! Implements `rota simulate`, which replays a workload under one or more configurations and compares the
//! results.

mod sacct;
mod workload;

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Args;
use cli_core::{PROGRAM_NAME, Status, output};
use model::text::{count, printable};
use model::{
    Failure, Gpu, GpuId, HouseRules, Kind, Memory, Node, OrFail, Partition, Period, QueueOrder, Site, Span,
    Time, Vendor,
};
use protocol::Client;
use scheduler::{Score, SimulatedJob, Workload};
use views::json::{Simulation, SimulationScore, seconds};

use self::workload::EPOCH;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

/// The arguments of `rota simulate`.
#[derive(Args)]
pub struct Simulate {
    /// The jobs to replay: a CSV file with the columns job,submit_s,user,gpus,limit_s,run_s, or a file with
    /// the output of Slurm's `sacct -P`
    #[arg(required_unless_present = "history")]
    workload: Option<PathBuf>,
    /// Replay this lab's own recent jobs and bookings instead of a file. LENGTH is how far back to go, such
    /// as 7d (30d if you give no length)
    #[arg(long, value_name = "LENGTH", num_args = 0..=1, default_missing_value = "30d")]
    #[arg(conflicts_with = "workload")]
    history: Option<Span>,
    /// Simulate a machine with this many GPUs [default: this lab's GPUs]. If you also give a file of jobs,
    /// the simulation uses Rota's default policy instead of this lab's policy
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=Node::MAX_GPUS as i64))]
    gpus: Option<u32>,
    /// Also simulate with this configuration file. Repeat this option to compare several files
    #[arg(long, value_name = "FILE")]
    config: Vec<PathBuf>,
    /// Add a simulation in which long jobs are paused to let short jobs run (the express lane). N is the most
    /// GPUs that a paused job may have. The simulation assumes that Rota needs 30 seconds to pause a job
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=Node::MAX_GPUS as i64))]
    express: Option<u32>,
    /// Save the start time of each job in this CSV file. If several simulations run, the last one is saved.
    /// The columns are job and start_s (in seconds, from the same zero as the column submit_s in a file of
    /// jobs). With --express, a job has one row for each period in which it ran, with the extra columns end_s
    /// and cards (which GPUs the job used)
    #[arg(long, value_name = "FILE")]
    schedule: Option<PathBuf>,
    /// Also show the results for each user
    #[arg(long)]
    by_user: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The result of one simulation, or of what really happened.
struct Trial {
    name: String,
    gpu_count: usize,
    simulated_jobs: Vec<SimulatedJob>,
}

impl Simulate {
    pub fn reads_a_file(&self) -> bool {
        self.workload.is_some()
    }

    pub fn run(self) -> Status {
        let now = output::now();
        let mut sites = self.sites()?;
        let mut trials = Vec::new();
        let (mut workload, names, origin) = match &self.workload {
            Some(path) => {
                let mut in_order = sites[0].1.clone();
                in_order.policy.order = QueueOrder::Submission;
                sites.insert(0, ("in order of submission".into(), in_order));
                workload::from_file(path).map(|(workload, names)| (workload, names, EPOCH))?
            }
            None => {
                let mut client = Client::connect()?;
                let period = Period { from: now - self.history.unwrap_or_default(), until: now };
                let (workload, jobs) = workload::from_history(&mut client, period)?;
                trials.push(Trial {
                    name: "as it happened".into(),
                    gpu_count: client.cluster()?.site.node.gpus.len(),
                    simulated_jobs: jobs.iter().map(SimulatedJob::of).collect(),
                });
                (workload, jobs.iter().map(|job| job.label()).collect(), period.from)
            }
        };
        if workload.jobs.is_empty() {
            return Err(Failure::new(Kind::Input, "there are no jobs to replay").hint(
                "a file needs one line for each job, and --history includes only jobs that have ended",
            ));
        }
        workload.swappable_gpus = self.express.unwrap_or(0);
        trials.extend(sites.into_iter().map(|(name, site)| replay(name, &site, &workload, &names)));
        if let Some((path, last)) = self.schedule.as_ref().zip(trials.last()) {
            write_schedule(path, &names, &last.simulated_jobs, origin, self.express.is_some())?;
        }
        self.show(&workload, &trials);
        Ok(0)
    }

    /// Returns the sites to simulate, with their names: the baseline first, and then each `--config`.
    fn sites(&self) -> Result<Vec<(String, Site)>, Failure> {
        let tried = self.config.iter().map(|path| Ok((path.display().to_string(), configured_site(path)?)));
        let mut sites = tried.collect::<Result<Vec<_>, Failure>>()?;
        let own = || {
            let cluster = Client::connect()?.cluster()?;
            if cluster.abilities.keeps_own_policy {
                let hint = format!(
                    "to simulate Slurm's jobs with Rota's own scheduler instead, save the jobs in a file and \
                     then simulate that file:\n{}\nrota simulate jobs.txt --gpus N",
                    sacct::RECIPE
                );
                return Err(Failure::new(
                    Kind::Unsupported,
                    "Slurm runs this lab's queue, and Rota can't simulate Slurm",
                )
                .hint(hint));
            }
            Ok(("this site's policy".to_owned(), cluster.site))
        };
        let usual = |node: Node| {
            let partitions = vec![Partition { is_default: true, ..Partition::named("gpu") }];
            let site = Site {
                rules: HouseRules::default_for(&node),
                node,
                partitions,
                any_partition: true,
                kill_wait: Site::DEFAULT_KILL_WAIT,
                time_zone: "UTC".into(),
                ..Site::default()
            };
            ("the default policy".to_owned(), site)
        };
        let base = match (self.reads_a_file(), self.gpus, sites.first()) {
            (true, Some(_), _) => usual(Node { name: "the machine".into(), ..Node::default() }),
            (true, None, Some((_, first))) => own().unwrap_or_else(|_| usual(first.node.clone())),
            (true, None, None) => own()
                .map_err(|failure| failure.hint("or use --gpus N to give the number of GPUs to simulate"))?,
            (false, ..) => own()?,
        };
        sites.insert(0, base);
        if let Some(gpus) = self.gpus {
            for (_, site) in &mut sites {
                resize(&mut site.node, gpus, self.reads_a_file());
            }
        }
        if self.express.is_some()
            && let Some((name, last)) = sites.last_mut()
        {
            let mut with_lane = last.clone();
            with_lane.express.is_enabled = true;
            last.express.is_enabled = false;
            let name = format!("{name}, with the express lane");
            sites.push((name, with_lane));
        }
        Ok(sites)
    }

    /// Prints the figures of each trial, as a table or as JSON.
    fn show(&self, workload: &Workload, trials: &[Trial]) {
        let mut users = BTreeMap::<&str, Vec<usize>>::new();
        for (index, job) in workload.jobs.iter().enumerate() {
            users.entry(&job.owner.name).or_default().push(index);
        }
        let score = |trial: &Trial, indices: &[usize]| {
            Score::of(indices.iter().map(|index| (&workload.jobs[*index], &trial.simulated_jobs[*index])))
        };
        let everyone = Vec::from_iter(0..workload.jobs.len());
        let busy = |trial: &Trial, score: &Score| {
            score.gpu_time.0 as f64 / (score.period.length().0 as f64 * trial.gpu_count as f64).max(1.0)
        };
        if self.json {
            let of_trial = |trial: &Trial| {
                let all = score(trial, &everyone);
                let by_user = users
                    .iter()
                    .map(|(user, indices)| (user.to_string(), score_record(&score(trial, indices))));
                Simulation {
                    name: trial.name.clone(),
                    gpus: trial.gpu_count,
                    allocated_share: busy(trial, &all),
                    all: score_record(&all),
                    users: by_user.collect(),
                }
            };
            return output::json(&Vec::from_iter(trials.iter().map(of_trial)));
        }
        let row = |name: String, trial: &Trial, indices: &[usize]| {
            let score = score(trial, indices);
            let waits = [score.mean_wait, score.median_wait, score.longest_wait]
                .map(|wait| wait.roughly().to_string());
            let figures = [
                format!("{:.1}", score.mean_slowdown),
                format!("{:.1}", views::usage::hours(score.gpu_time.0)),
                format!("{:.0}%", busy(trial, &score) * 100.0),
                score.never_ran.to_string(),
            ];
            [name].into_iter().chain(waits).chain(figures).collect()
        };
        let mut rows: Vec<Vec<String>> = Vec::new();
        for trial in trials {
            rows.push(row(trial.name.clone(), trial, &everyone));
            if self.by_user {
                rows.extend(users.iter().map(|(user, indices)| row(format!("  {user}"), trial, indices)));
            }
        }
        output::line(format_args!(
            "{} of {}\n",
            count(workload.jobs.len(), "job"),
            count(users.len(), "user")
        ));
        output::data(output::table_with_heading(
            ["", "MEAN WAIT", "MEDIAN", "LONGEST", "SLOWDOWN", "GPU HOURS", "ALLOCATED", "NEVER RAN"],
            rows,
        ));
    }
}

#[cfg(target_os = "linux")]
use cli_host::serve::configured_site;

/// Fails, since the code that reads a configuration is built only for Linux.
#[cfg(not(target_os = "linux"))]
fn configured_site(path: &Path) -> Result<Site, Failure> {
    Err(Failure::new(
        Kind::Unsupported,
        format!(
            "Rota needs Linux to read the configuration file {}, because the version of Rota for other \
             systems contains only the client",
            path.display()
        ),
    )
    .hint("run this command on the server"))
}

/// Gives the node this many GPUs. Added GPUs are like its last one, and bring their share of CPUs and memory.
/// With `ample`, the node gets so many CPUs and so much memory that they limit nothing.
fn resize(node: &mut Node, gpus: u32, ample: bool) {
    let plain = Gpu {
        node: None,
        id: GpuId(String::new()),
        index: 0,
        kind: "gpu".into(),
        model: String::new(),
        vendor: Vendor::Simulated,
        memory: None,
        uuid: None,
        ordinal: 0,
        devices: Vec::new(),
        hardware: model::GpuHardware::default(),
        near_cores: Vec::new(),
        shards: 0,
    };
    let old_count = node.gpus.len().max(1) as u64;
    let last = node.gpus.last().cloned().unwrap_or(plain);
    if ample {
        node.cpus = u16::MAX.into();
        node.memory = Memory::gib(1024);
    } else {
        let shares = old_count.max(gpus.into());
        node.cpus = (u64::from(node.cpus) * shares / old_count) as u32;
        node.memory = Memory(node.memory.0 * shares / old_count);
    }
    node.cores.clear();
    node.gpus.truncate(gpus as usize);
    node.gpus.extend((node.gpus.len() as u32..gpus).map(|index| Gpu {
        id: GpuId(format!("added-{index}")),
        index,
        shards: 0,
        ..last.clone()
    }));
}

/// Simulates the workload on one site. It shows its progress, and warns of jobs that never ran.
fn replay(name: String, site: &Site, workload: &Workload, names: &[String]) -> Trial {
    let mut shown_at = Instant::now();
    let interval = if std::io::stderr().is_terminal() { PROGRESS_INTERVAL } else { PROGRESS_INTERVAL * 5 };
    let simulated_jobs =
        scheduler::simulate(site, &timespec::wall_clock(&site.time_zone, EPOCH), workload, |ended| {
            if shown_at.elapsed() >= interval {
                output::message(
                    PROGRAM_NAME,
                    format_args!("{name}: {ended} of {} jobs have ended", names.len()),
                );
                shown_at = Instant::now();
            }
        });
    let mut left = names.iter().zip(&simulated_jobs).filter(|(_, simulated)| simulated.stretches.is_empty());
    if let Some((job, simulated)) = left.next() {
        let why = simulated.refusal.as_ref().map_or("the job could never start", |refusal| &refusal.message);
        output::warn(
            PROGRAM_NAME,
            [format!(
                "{name}: {} never ran; the first is job {}: {why}",
                count(1 + left.count(), "job"),
                printable(job)
            )],
        );
    }
    Trial { name, gpu_count: site.node.gpus.len(), simulated_jobs }
}

/// Writes each job's start as CSV, or with `has_pauses` each of its stretches. Names are written as they were
/// read, so that programs can match them.
fn write_schedule(
    path: &Path,
    names: &[String],
    simulated_jobs: &[SimulatedJob],
    origin: Time,
    has_pauses: bool,
) -> Result<(), Failure> {
    let columns = if has_pauses { 4 } else { 2 };
    let write = || -> csv::Result<()> {
        let mut writer = csv::Writer::from_path(path)?;
        writer.write_record(&["job", "start_s", "end_s", "cards"][..columns])?;
        for (name, simulated) in names.iter().zip(simulated_jobs) {
            for stretch in &simulated.stretches {
                let [start, end] =
                    [stretch.from, stretch.until].map(|at| seconds(at.since(origin)).to_string());
                let cards = model::text::join(&simulated.gpus, " ");
                writer.write_record(&[name, &start, &end, &cards][..columns])?;
            }
        }
        Ok(writer.flush()?)
    };
    write().or_cannot(|| format!("write {}", path.display()))
}

fn score_record(score: &Score) -> SimulationScore {
    SimulationScore {
        jobs: score.jobs,
        never_ran: score.never_ran,
        mean_slowdown: score.mean_slowdown,
        mean_wait_seconds: seconds(score.mean_wait),
        median_wait_seconds: seconds(score.median_wait),
        longest_wait_seconds: seconds(score.longest_wait),
        gpu_hours: seconds(score.gpu_time) / 3600.0,
        lost_gpu_hours: seconds(score.lost) / 3600.0,
    }
}
