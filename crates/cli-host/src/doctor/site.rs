//! Checks what the daemon reports about itself, its GPUs and its guard.

use cli_core::output;
use model::text::{count, join};
use model::{ClusterStatus, Enforcement, Finding, Gpu, GuardMode, NodeQueue, Uid, Vendor};

const NO_DRIVER: &str = "if this machine has GPUs, install their driver, check that nvidia-smi or rocm-smi \
    lists the GPUs, and run `sudo systemctl reload rota` to reload the daemon";

pub(super) fn findings(cluster: &ClusterStatus) -> Vec<Finding> {
    let here = views::machines::this_machine(cluster);
    let mut findings = vec![daemon(cluster)];
    findings.extend(cgroups(cluster, &here));
    findings.push(gpu_readings(&here));
    findings.extend(throttled(&here));
    findings.extend(guard(&here));
    findings.extend(desktops(&here));
    let problems = cluster.problems(|at| output::clock().format_briefly(at)).into_iter();
    findings.extend(
        problems.map(|(message, _)| Finding::problem("service", message, "run `rota status` for details")),
    );
    findings.extend(cluster.drain.as_ref().map(|drain| {
        Finding::note(
            "service",
            format!("the queue is drained, so no new job starts: {}", drain.reason),
            "run `rota admin resume` to let jobs start again",
        )
    }));
    findings
}

/// Checks that the daemon is of the same release as this command, and whom it serves.
fn daemon(ClusterStatus { version, daemon, .. }: &ClusterStatus) -> Finding {
    let own = env!("CARGO_PKG_VERSION");
    match *daemon {
        _ if version != own => Finding::problem(
            "daemon",
            format!("the daemon is Rota {version}, but this command is Rota {own}"),
            "run `sudo systemctl restart rota` to restart the daemon, or stop `rota serve` and start it \
             again",
        ),
        Uid::ROOT => Finding::ok("daemon", format!("Rota {version} is running for all users")),
        _ => Finding::note(
            "daemon",
            format!("Rota {version} is running only for you, and does not enforce limits on jobs"),
            "to share this machine with other users, run the daemon as root",
        ),
    }
}

/// Checks that jobs are confined. Returns `None` where Rota is not the one to confine them.
fn cgroups(cluster: &ClusterStatus, here: &ClusterStatus) -> Option<Finding> {
    let enforcement = &here.enforcement;
    let remedy = "boot with cgroup v2, and run the daemon as a systemd service; in a container, \
        make /sys/fs/cgroup writable";
    match (&enforcement.shortfall, &enforcement.mechanism) {
        _ if cluster.daemon != Uid::ROOT || !here.site.node.opens_bookings_to_logins() => None,
        // A server without a queue of its own reports what Slurm enforces.
        _ if cluster.here == cluster.site.node.name && cluster.site.node.queue != NodeQueue::Embedded => {
            Some(slurm_cgroups(enforcement))
        }
        (Some(shortfall), _) => Some(Finding::problem(
            "cgroups",
            format!("limits on jobs are not fully enforced: {shortfall}"),
            remedy,
        )),
        (None, mechanism) => Some(Finding::ok(
            "cgroups",
            format!("{} limits GPUs, memory, CPUs and processes", mechanism.as_ref()?),
        )),
    }
}

fn slurm_cgroups(enforcement: &Enforcement) -> Finding {
    if enforcement.gpus && enforcement.memory && enforcement.cpus {
        return Finding::ok("cgroups", "Slurm's cgroups limit GPUs, memory and CPUs");
    }
    let resources = [("GPUs", enforcement.gpus), ("memory", enforcement.memory), ("CPUs", enforcement.cpus)];
    let unlimited = resources.iter().filter(|(_, is_limited)| !is_limited).map(|(name, _)| name);
    // Rota works all the same. But a booking is worth little if other jobs can open its GPUs.
    let finding = if enforcement.gpus { Finding::note } else { Finding::problem };
    finding(
        "cgroups",
        format!("Slurm does not keep jobs to the {} that they asked for", join(unlimited, " and ")),
        "set TaskPlugin=task/cgroup in slurm.conf, and set ConstrainDevices, ConstrainRAMSpace and \
         ConstrainCores to yes in cgroup.conf",
    )
}

/// Checks that the driver finds GPUs, and has readings of them.
fn gpu_readings(here: &ClusterStatus) -> Finding {
    let real = Vec::from_iter(here.site.node.gpus.iter().filter(|gpu| gpu.vendor != Vendor::Simulated));
    let is_unread = |gpu: &&&Gpu| {
        here.outage(gpu).is_none()
            && here.guard.reading(&gpu.id).is_none_or(|reading| reading.percent.is_none())
    };
    let unread = Vec::from_iter(real.iter().filter(is_unread).map(|gpu| gpu.index));
    let mut kinds = Vec::from_iter(real.iter().map(|gpu| &gpu.kind));
    kinds.dedup();
    let found = format!("{} ({})", count(real.len(), "GPU"), join(kinds, ", "));
    match (real.is_empty(), unread.is_empty()) {
        (true, _) => Finding::note("driver", "this machine has no GPU that Rota can see", NO_DRIVER),
        (_, true) => Finding::ok("driver", format!("{found}; Rota can read their utilisation")),
        _ => Finding::note(
            "driver",
            format!("{found}; Rota cannot read the utilisation of {}", model::text::gpus(&unread)),
            "check whether nvidia-smi or rocm-smi shows the utilisation; AMD GPU partitions and the MIG \
             slices of an A100 never report it",
        ),
    }
}

fn throttled(here: &ClusterStatus) -> impl Iterator<Item = Finding> {
    here.site.node.gpus.iter().filter_map(|gpu| {
        let throttle = here.guard.reading(&gpu.id)?.throttle?;
        Some(Finding::note(
            "driver",
            format!("GPU {} is slowed down by {throttle}", gpu.index),
            throttle.remedy(),
        ))
    })
}

/// Says how the fence treats each GPU that has a monitor.
fn desktops(ClusterStatus { guard, site, .. }: &ClusterStatus) -> impl Iterator<Item = Finding> {
    let with_monitors =
        site.node.gpus.iter().filter(|gpu| gpu.hardware.has_display && guard.mode >= GuardMode::Fence);
    with_monitors.map(|Gpu { index, .. }| {
        if guard.open_for_desktop.contains(index) {
            Finding::note(
                "guard",
                format!(
                    "GPU {index} has a monitor, so Rota does not block SSH sessions from it; Rota only \
                     watches this GPU for processes that are not allowed"
                ),
                "if nobody needs a desktop on this GPU, set fence_displays = true under [guard]",
            )
        } else {
            Finding::note(
                "guard",
                format!(
                    "GPU {index} has a monitor, but only a person who has booked this GPU can start a \
                     desktop on it"
                ),
                "remove fence_displays from [guard], or add the person who uses the monitor to exempt_users",
            )
        }
    })
}

/// Checks that the guard enforces what it is configured to.
fn guard(ClusterStatus { guard, site, .. }: &ClusterStatus) -> Vec<Finding> {
    let remedy = "run `rota status` to see what is enforced, and read the daemon's log for the cause";
    match &guard.shortfalls[..] {
        [_, ..] => {
            guard.shortfalls.iter().map(|message| Finding::problem("guard", message, remedy)).collect()
        }
        [] if site.node.gpus.is_empty() => Vec::new(),
        [] if guard.mode == GuardMode::Watch => vec![Finding::note(
            "guard",
            "users can open any GPU from an SSH session; Rota only watches these sessions",
            "to block this, run `rota admin guard` to see who would be affected, and then set mode = \
             \"fence\" under [guard]",
        )],
        [] => vec![Finding::ok(
            "guard",
            "the fence is on: from an SSH session, users can open only the GPUs that they have booked",
        )],
    }
}
