//! The page that gets a newcomer started, which is made from the site's present configuration.

use askama::Template;
use model::text::{count, join};
use model::{ClusterStatus, Gpu, Partition, Site, Span, StorageAreaSpec};
use protocol::portal::PortalStartup;
use slurm_compat::values::duration::format_limit;
use views::machines::Load;
use views::request::NoFields;
use views::{bookings, policy, status, words};

use super::{Layout, PageResult, render};
use crate::context::RequestContext;
use crate::security::split_port;

/// The most GPUs of one type that are listed by number. More than that are only counted.
const MAX_NAMED: usize = 8;

#[derive(Template)]
#[template(path = "guide.html")]
struct GuidePage<'a> {
    layout: Layout,
    cluster: &'a ClusterStatus,
    /// The sentence that says how many GPUs and CPUs, and how much memory, the site has.
    totals: String,
    /// The destination for `ssh`, such as `ada@gpu.example.org`.
    login: String,
    /// The rows of the table of GPU types.
    gpu_types: Vec<[String; 5]>,
    /// The rows of the table of partitions.
    partitions: Vec<[String; 5]>,
    /// The rows of the table of storage areas.
    areas: Vec<[String; 3]>,
    examples: Examples,
    rules: Vec<String>,
    /// This is true if jobs on some machine need a booking.
    has_booked_machines: bool,
    policy: Vec<String>,
    enforcement: Vec<String>,
}

/// The examples on the page, which this site accepts as they are.
struct Examples {
    run: String,
    script: String,
    book: String,
}

impl Examples {
    fn new(site: &Site) -> Self {
        let partition = site.partitions.iter().find(|partition| partition.is_default);
        let gpu = partition.and_then(|partition| site.gpus_in(partition).next());
        let max_time = partition.and_then(|partition| partition.max_time);
        let time = max_time.map_or(Span::hours(1), |max| max.min(Span::hours(1)));
        let cpus = gpu.map_or(1, |gpu| {
            site.node_named(gpu.node.as_deref().unwrap_or_default()).share_for_gpus(1).0.max(1)
        });
        let gres = gpu.map(|gpu| format!("#SBATCH --gres=gpu:{}:1\n", gpu.kind)).unwrap_or_default();
        let run_flag = if gpu.is_some() { "--gpus 1" } else { "--cpus 1" };
        let book_flag = if site.gpus().next().is_none() { " --cpus 1" } else { "" };
        Self {
            run: format!("rota run {run_flag} --time {time} -- python train.py"),
            script: format!(
                "#!/bin/bash\n#SBATCH --job-name=train\n{gres}#SBATCH --cpus-per-task={cpus}\n\
                 #SBATCH --time={}\n\npython train.py",
                format_limit(time)
            ),
            book: format!("rota book{book_flag} tomorrow 9:00"),
        }
    }
}

fn gpu_type_row(site: &Site, kind: &str) -> [String; 5] {
    let gpus: Vec<&Gpu> = site.gpus().filter(|gpu| gpu.kind == kind).collect();
    let numbers = if gpus.len() > MAX_NAMED {
        count(gpus.len(), "GPU")
    } else {
        join(gpus.iter().map(|gpu| site.gpu_label(gpu)), ", ")
    };
    [
        kind.into(),
        gpus[0].model.clone(),
        words::or_unknown(gpus[0].memory),
        numbers,
        format!("--gpus {kind}:1"),
    ]
}

fn area_row(area: &StorageAreaSpec) -> [String; 3] {
    let path = area.path.replace("{home}", "~").replace("{user}", "$USER").replace("{group}", "GROUP");
    [area.name.clone(), path, model::backup_label(area.backed_up).into()]
}

fn partition_row(site: &Site, partition: &Partition) -> [String; 5] {
    [
        format!("{}{}", partition.name, if partition.is_default { " (default)" } else { "" }),
        count(site.gpus_in(partition).count(), "GPU"),
        partition.default_time.to_string(),
        partition.max_time.map_or("no limit".into(), |max| max.to_string()),
        if partition.allowed.is_empty() { "everyone".into() } else { partition.allowed.join(", ") },
    ]
}

fn totals(site: &Site, machines: &[ClusterStatus]) -> String {
    let load = Load::of(machines);
    let subject = match machines {
        [only] => format!("{} has", only.site.node.name),
        _ => format!("The {} here have", count(machines.len(), "machine")),
    };
    let gpus = count(site.gpus().count(), "GPU");
    format!("{subject} {gpus}, {} and {} of memory", count(load.cpus, "CPU"), load.memory)
}

/// Returns the portal's published host name, if no proxy stands in front of the portal. That name then leads
/// to this machine, and people's own computers know it.
fn published_host(setup: &PortalStartup) -> Option<&str> {
    setup.tls.as_ref()?;
    split_port(setup.url.as_deref()?).0.strip_prefix("https://")
}

pub(crate) fn page(context: &mut RequestContext, _: NoFields) -> PageResult {
    let snapshot = context.snapshot()?;
    let visitor = context.visitor()?;
    let cluster = &snapshot.cluster;
    let site = &cluster.site;
    let machines = cluster.per_node();
    render(GuidePage {
        layout: Layout::new(context, &snapshot, "Guide")?,
        cluster,
        totals: totals(site, &machines),
        login: format!(
            "{}@{}",
            visitor.name,
            published_host(&context.portal.setup).unwrap_or(&site.node.host)
        ),
        gpu_types: site.gpu_kinds().into_iter().map(|kind| gpu_type_row(site, kind)).collect(),
        partitions: site.partitions.iter().map(|partition| partition_row(site, partition)).collect(),
        areas: site.storage.areas.iter().map(area_row).collect(),
        examples: Examples::new(site),
        rules: bookings::rules(site),
        has_booked_machines: site.nodes().any(|node| site.needs_booking(node)),
        policy: policy::sentences(site, &snapshot.wall),
        enforcement: status::describe_enforcement(&machines),
    })
}
