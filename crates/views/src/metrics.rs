//! The state of the site as metrics for Prometheus.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use model::{ClusterStatus, Cycle, Failure, Gpu, GuardMode, JobView, NodeContact, Time, UsageTotals};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use protocol::metrics::Upkeep;
use protocol::{Client, JobQuery};

use crate::machines::{self, Load};

/// The media type of the text that [`page`] returns.
pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;

/// Builds labels, and replaces each unusual character in their values, so that nothing needs escaping.
fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs
        .map(|(name, value)| {
            (name, value.replace(|c: char| !c.is_alphanumeric() && !"_-.+@".contains(c), "_"))
        })
        .into()
}

/// The metrics that have been gathered so far. Each name gets the prefix `rota_`.
#[derive(Default)]
struct Page(Registry);

impl Page {
    /// Adds a gauge with labels. Values that have the same labels are added up.
    fn gauge(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for (labels, value) in values {
            family.get_or_create(&labels).inc_by(value);
        }
        self.0.register(format!("rota_{name}"), help, family);
    }

    /// Adds a gauge that has one value and no labels.
    fn single(&mut self, name: &str, help: &str, value: f64) {
        let gauge = Gauge::<f64, AtomicU64>::default();
        gauge.set(value);
        self.0.register(format!("rota_{name}"), help, gauge);
    }

    /// Adds a counter with labels. Values that have the same labels are added up.
    fn counter(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Counter<f64, AtomicU64>>::default();
        for (labels, value) in values {
            family.get_or_create(&labels).inc_by(value);
        }
        self.0.register(format!("rota_{name}"), help, family);
    }
}

/// Asks the daemon for the state of the site, and returns it in the OpenMetrics format.
///
/// A value that is not known is left out. Without `with_names`, usage has no user and no account.
pub fn page(client: &mut Client, now: Time, with_names: bool) -> Result<String, Failure> {
    let cluster = client.cluster()?;
    let jobs = client.jobs(JobQuery::default())?;
    let machines = cluster.per_node();
    let mut page = Page::default();
    add_gpus(&mut page, &machines);
    add_machines(&mut page, &cluster, &Load::of(&machines));
    add_queue(&mut page, &cluster, &jobs, now);
    add_fences(&mut page, &cluster);
    add_upkeep(&mut page, &client.upkeep()?, now);
    add_usage(&mut page, client, &cluster, now, with_names)?;

    let mut text = String::new();
    // Writing to memory cannot fail.
    let _ = prometheus_client::encoding::text::encode(&mut text, &page.0);
    Ok(text)
}

fn add_gpus(page: &mut Page, machines: &[ClusterStatus]) {
    let mut per_gpu = |name, help, read: &dyn Fn(&ClusterStatus, &Gpu) -> Option<f64>| {
        let values = machines::gpus(machines).filter_map(|(machine, gpu)| {
            let node = &machine.site.node.name;
            let labels = labels([("node", node), ("gpu", &gpu.index.to_string()), ("type", &gpu.kind)]);
            Some((labels, read(machine, gpu)?))
        });
        page.gauge(name, help, values);
    };
    let flag = |is_set: bool| Some(f64::from(is_set));
    per_gpu("gpu_allocated", "Whether a job is allocated the GPU", &|machine, gpu| {
        flag(machine.occupant(gpu).is_some())
    });
    per_gpu("gpu_booked", "Whether the GPU is booked", &|machine, gpu| flag(machine.booking(gpu).is_some()));
    per_gpu("gpu_in_service", "Whether the GPU has no known fault", &|machine, gpu| {
        flag(machine.outage(gpu).is_none())
    });
    per_gpu("gpu_busy_ratio", "How busy the GPU is", &|machine, gpu| {
        Some(f64::from(machine.guard.reading(&gpu.id)?.percent?) / 100.0)
    });
    per_gpu("gpu_memory_bytes", "The GPU's total memory", &|_, gpu| Some(gpu.memory?.bytes() as f64));
    per_gpu("gpu_memory_used_bytes", "The GPU's memory in use", &|machine, gpu| {
        Some(machine.guard.reading(&gpu.id)?.memory?.bytes() as f64)
    });
    per_gpu("gpu_power_watts", "The GPU's power draw", &|machine, gpu| {
        Some(machine.guard.reading(&gpu.id)?.watts?.into())
    });
    per_gpu("gpu_temperature_celsius", "The GPU's temperature", &|machine, gpu| {
        Some(machine.guard.reading(&gpu.id)?.temperature?.celsius.into())
    });
    per_gpu("gpu_throttled", "Whether heat or the power supply slows the GPU down", &|machine, gpu| {
        let reading = machine.guard.reading(&gpu.id)?;
        reading.temperature.and(flag(reading.throttle.is_some()))
    });
    per_gpu(
        "gpu_strays",
        "Processes outside any job whose user is not allowed to use the GPU",
        &|machine, gpu| {
            let processes = machine.guard.reading(&gpu.id)?.processes.as_ref()?;
            Some(processes.iter().filter(|process| process.right == model::GpuRight::Stray).count() as f64)
        },
    );
}

fn add_machines(page: &mut Page, cluster: &ClusterStatus, load: &Load) {
    page.single("cpus", "CPUs available to jobs", load.cpus.into());
    page.single("cpus_allocated", "CPUs allocated to jobs", load.cpus_in_use.into());
    page.single("memory_bytes", "Memory available to jobs", load.memory.bytes() as f64);
    page.single("memory_allocated_bytes", "Memory allocated to jobs", load.memory_in_use.bytes() as f64);
    page.single(
        "queue_paused",
        "Whether the queue is paused, so that no job can start",
        u8::from(cluster.is_paused()).into(),
    );
    if cluster.site.has_many_nodes() {
        let nodes = cluster.machines.iter().filter(|(_, machine)| machine.contact != NodeContact::None);
        let up = nodes.map(|(name, machine)| {
            (labels([("node", name)]), u8::from(machine.contact == NodeContact::Up).into())
        });
        page.gauge("node_reachable", "Whether the machine's `rota node` is connected", up);
    }
}

fn add_queue(page: &mut Page, cluster: &ClusterStatus, views: &[JobView], now: Time) {
    // Every partition has both states, even while it has no job in them.
    let zeros = cluster.site.partitions.iter().flat_map(|partition| {
        ["running", "waiting"].map(|state| (labels([("state", state), ("partition", &partition.name)]), 0.0))
    });
    let jobs = views.iter().map(|view| {
        let state = if view.job.is_running() { "running" } else { "waiting" };
        (labels([("state", state), ("partition", &view.job.resources.partition)]), view.job.count().into())
    });
    page.gauge("jobs", "Jobs in the queue", zeros.chain(jobs));
    let waiting = views.iter().filter(|view| view.job.is_pending()).filter_map(|view| view.job.eligible_at());
    page.single(
        "longest_wait_seconds",
        "How long the oldest waiting job has waited",
        waiting.min().map_or(0, |at| now.since(at).whole_seconds()) as f64,
    );
}

/// Adds the state of the fence on the daemon's machine, and on each node that is in touch.
fn add_fences(page: &mut Page, cluster: &ClusterStatus) {
    let nodes = cluster.machines.iter().filter(|(_, machine)| machine.contact == NodeContact::Up);
    let mut guards = BTreeMap::from_iter(nodes.map(|(name, machine)| (name, &machine.guard)));
    guards.insert(&cluster.site.node.name, &cluster.guard);
    let values = |read: fn(&model::GuardView) -> f64| {
        guards.iter().map(move |(name, guard)| (labels([("node", name)]), read(guard)))
    };
    let is_wanted = values(|guard| (guard.mode >= GuardMode::Fence).into());
    page.gauge(
        "fence_wanted",
        "Whether the configuration turns on the fence, which blocks SSH sessions from using GPUs",
        is_wanted,
    );
    page.gauge("fence_up", "Whether the fence is active", values(|guard| guard.fenced.into()));
    let lifts = values(|guard| guard.fence_lifts.into());
    page.counter("fence_lifts", "How many times the fence was found to be missing", lifts);
}

fn add_upkeep(page: &mut Page, upkeep: &Upkeep, now: Time) {
    page.single(
        "last_backup_timestamp_seconds",
        "When the last backup was made, or 0 if there is none",
        upkeep.last_backup.unwrap_or(Time(0)).since(Time(0)).whole_seconds() as f64,
    );
    let backlogs = || upkeep.outbox.iter().map(|backlog| (labels([("channel", &backlog.channel)]), backlog));
    let counts = backlogs().map(|(labels, backlog)| (labels, backlog.waiting.into()));
    page.gauge("outbox_waiting", "Notices that are waiting to be sent", counts);
    let waits = backlogs()
        .map(|(labels, backlog)| (labels, now.since(backlog.oldest.unwrap_or(now)).whole_seconds() as f64));
    page.gauge("outbox_longest_wait_seconds", "How long the oldest unsent notice has waited", waits);
}

/// Adds each user's totals since midnight.
fn add_usage(
    page: &mut Page,
    client: &mut Client,
    cluster: &ClusterStatus,
    now: Time,
    with_names: bool,
) -> Result<(), Failure> {
    let today = timespec::wall_clock(&cluster.site.time_zone, now).cycle(Cycle::Day, now);
    let mut people = BTreeMap::<Labels, UsageTotals>::new();
    for (key, totals) in client.usage_totals(vec![today], Default::default())?.into_iter().flatten() {
        let names = [("user", &*key.user), ("account", cluster.site.charged_account(&key.account))];
        people.entry(if with_names { labels(names) } else { Labels::new() }).or_default().add(&totals);
    }
    let mut seconds = |name, help: &str, value: fn(&UsageTotals) -> Option<u64>| {
        page.counter(
            name,
            &format!("{help}, since midnight"),
            people
                .iter()
                .filter_map(|(labels, totals)| Some((labels.clone(), value(totals)? as f64 / 1000.0))),
        );
    };
    seconds("gpu_booked_seconds", "GPU time booked", |totals| Some(totals.booked));
    seconds("gpu_allocated_seconds", "GPU time allocated to jobs", |totals| Some(totals.allocated));
    seconds("gpu_used_seconds", "GPU time actually used", |totals| totals.used);
    seconds("waited_seconds", "Total waiting time of the jobs that started", |totals| Some(totals.waited.0));
    page.counter(
        "jobs_started",
        "Jobs that started, since midnight",
        people.iter().map(|(labels, totals)| (labels.clone(), totals.jobs as f64)),
    );
    Ok(())
}
