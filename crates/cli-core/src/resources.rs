//! Defines the resource flags of every command that makes a job.

use clap::{ArgMatches, Args};
use model::text::{count, excerpt, join};
use model::{
    Failure, GpuCountScope, GpuRequest, Kind, Memory, MemoryRequest, ResourceRequest, Span, TimeRequest,
};
use slurm_compat::values::duration::parse;
use slurm_compat::values::gres;

use crate::{PROGRAM_NAME, output, remote};

/// The resource flags, as they were typed.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Resources")]
pub struct Resources {
    /// The number of GPUs, with an optional type, such as "2" or "a100:2". "a100,h100:2" accepts either type
    #[arg(long, short = 'g', value_name = "[TYPE:]N", value_parser = gpus)]
    pub gpus: Option<Gpus>,
    /// Use only GPUs that have at least this much memory, such as 40G
    #[arg(long, alias = "gpu-mem", value_name = "SIZE", value_parser = memory)]
    pub gpu_memory: Option<Memory>,
    /// Share one GPU with other jobs, and use only this much of its memory, such as 10G
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    pub gpu_share: Option<Memory>,
    /// The number of CPUs, such as 8 [default: in proportion to the GPUs, or 1 without GPUs]
    #[arg(long, short = 'c', value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub cpus: Option<u32>,
    /// The amount of main memory (RAM), such as 32G [default: in proportion to the GPUs or CPUs]
    #[arg(long, alias = "memory", value_name = "SIZE", value_parser = memory)]
    pub mem: Option<Memory>,
    /// The job's time limit, such as 30m, 4h or 2d. A number without a unit means minutes [default: set by
    /// the partition (queue)]
    #[arg(long, short = 't', value_parser = time)]
    pub time: Option<Span>,
    #[arg(
        long,
        short = 'p',
        help = "The partition (queue) to submit the job to [default: this lab's default partition]"
    )]
    pub partition: Option<String>,
    #[arg(
        long,
        short = 'A',
        help = "The account (group) to charge for the job [default: your first account]"
    )]
    pub account: Option<String>,
    /// Use this QOS (quality of service), a type of job that has its own limits. The QOS called "spare"
    /// allows the job to borrow a GPU that someone has booked but is not using. The job goes back to the
    /// queue when that person takes the GPU back
    #[arg(long, short = 'q', value_name = "NAME")]
    pub qos: Option<String>,
    /// Run on the machine with this name. By default, Rota chooses the machine, and prefers one that you have
    /// booked
    #[arg(long, short = 'w', value_name = "NAME")]
    pub node: Option<String>,
    /// The number of machines. Works only if your lab runs Rota on top of Slurm. Each machine gets the
    /// resources that you request. Use srun to start your program on all the machines
    #[arg(long, short = 'N', value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub nodes: Option<u32>,
    /// Run only inside your booking with this name or id
    #[arg(long, alias = "booking", value_name = "NAME")]
    pub reservation: Option<String>,
}

/// The value of `--gpus`.
#[derive(Clone)]
pub struct Gpus(pub Vec<GpuRequest>);

/// Parses `--gpus`. A comma after a bare type offers a choice, and a comma after a count adds to the request.
pub fn gpus(text: &str) -> Result<Gpus, Failure> {
    let joined = text
        .split_inclusive(',')
        .map(|item| if item.contains(':') { item.into() } else { item.replace(',', "|") });
    let parsed = gres::parse_gpus(&joined.collect::<String>(), GpuCountScope::Job);
    Ok(Gpus(parsed.map_err(|_| invalid_gpus(text))?.value))
}

/// Says what is wrong with a value of `--gpus`, without Slurm's terms.
fn invalid_gpus(text: &str) -> Failure {
    let is_list = text.split([',', '-']).all(|number| number.trim().parse::<u32>().is_ok());
    let message = if is_list {
        "--gpus needs a count of GPUs, not a list of GPU numbers".into()
    } else {
        format!("'{}' is not a valid request for GPUs", excerpt(text))
    };
    Failure::new(Kind::Input, message).hint("write a count such as 2, or a type and a count such as a100:2")
}

/// Parses an amount of memory. A bare number means megabytes, as in Slurm, so a small one is refused: it was
/// almost surely meant as gigabytes.
pub fn memory(text: &str) -> Result<Memory, Failure> {
    const MAX_DOUBTFUL: u64 = 512;
    match text.trim().parse::<u64>() {
        Ok(number @ 1..=MAX_DOUBTFUL) => Err(Failure::new(Kind::Input, "the size needs a unit")
            .hint(format!("write {number}G for gigabytes, or {number}M for megabytes"))),
        _ => text.parse(),
    }
}

/// Parses a length of time. Slurm's forms are accepted too, in which a bare number means minutes.
pub fn time(text: &str) -> Result<Span, Failure> {
    match parse(text) {
        Some(length) => Ok(length),
        None => text.parse(),
    }
}

/// Warns if the command line has a `--time` that was probably meant as hours. With `--host`, the warning
/// comes from the machine where the command was typed.
pub fn warn_of_doubtful_time(matches: &ArgMatches) {
    let typed = std::iter::successors(Some(matches), |level| Some(level.subcommand()?.1))
        .filter(|level| matches!(level.try_get_one::<Span>("time"), Ok(Some(_))))
        .find_map(|level| level.get_raw("time")?.next()?.to_str());
    if remote::called_as().is_none() {
        output::warn(PROGRAM_NAME, typed.and_then(doubtful_time));
    }
}

/// Returns a warning for Slurm's forms `M` and `M:S`, which look like hours and minutes.
fn doubtful_time(typed: &str) -> Option<String> {
    const MAX_LIKELY_HOURS: u32 = 72;
    let (first, second): (u32, u32) = match typed.split_once(':') {
        Some((first, second)) => (first.parse().ok()?, second.parse().ok()?),
        None => (typed.parse::<u32>().ok().filter(|number| *number <= MAX_LIKELY_HOURS)?, 0),
    };
    let parts = |units: [&'static str; 2]| [first, second].into_iter().zip(units).filter(|part| part.0 > 0);
    let in_words = |units| join(parts(units).map(|(number, unit)| count(number, unit)), " and ");
    let with_units: String = parts(["h", "m"]).map(|(number, unit)| format!("{number}{unit}")).collect();
    (first > 0 || second > 0).then(|| {
        format!(
            "--time {typed} means {}; for {}, write --time {with_units}",
            in_words(["minute", "second"]),
            in_words(["hour", "minute"])
        )
    })
}

impl Resources {
    /// Returns the flags in a form that could be typed again.
    pub fn flags(&self) -> Vec<String> {
        fn flag(name: &str, value: Option<impl std::fmt::Display>) -> Option<String> {
            value.map(|value| format!("--{name}={value}").replace(' ', ""))
        }
        let gpus =
            self.gpus.as_ref().and_then(|Gpus(requests)| gres::format_counts(requests, GpuCountScope::Job));
        let flags = [
            flag("gpus", gpus.map(|gpus| gpus.replace('|', ","))),
            flag("gpu-memory", self.gpu_memory),
            flag("gpu-share", self.gpu_share),
            flag("cpus", self.cpus),
            flag("mem", self.mem),
            flag("time", self.time),
            flag("partition", self.partition.as_ref()),
            flag("account", self.account.as_ref()),
            flag("qos", self.qos.as_ref()),
            flag("node", self.node.as_ref()),
            flag("nodes", self.nodes),
            flag("reservation", self.reservation.as_ref()),
        ];
        flags.into_iter().flatten().collect()
    }

    /// Overrides those parts of `request` for which a flag was given.
    pub fn apply(self, request: &mut ResourceRequest) {
        if let Some(Gpus(gpus)) = self.gpus {
            request.gpus = gpus;
            request.gpu_share = None;
        }
        if self.gpu_share.is_some() {
            request.gpus.retain(|gpus| gpus.per != GpuCountScope::Shard);
        }
        if let Some(cpus) = self.cpus {
            request.cpus_per_task = Some(cpus);
            request.cpus_per_gpu = None;
            request.min_cpus = None;
        }
        if let Some(partition) = self.partition {
            request.partitions = slurm_compat::values::split_list(&partition);
        }
        if let Some(node) = self.node {
            request.nodes = vec![node];
        }
        request.min_nodes = self.nodes.or(request.min_nodes);
        request.gpu_memory = self.gpu_memory.or(request.gpu_memory);
        request.gpu_share = self.gpu_share.or(request.gpu_share);
        request.memory = self.mem.map(MemoryRequest::Total).or(request.memory);
        request.time = self.time.map(TimeRequest::Limit).or(request.time);
        request.qos = self.qos.map(|name| name.to_lowercase()).or(request.qos.take());
        request.reservation = self.reservation.or(request.reservation.take());
        request.account = self.account.or(request.account.take());
    }
}
