//! What is really enforced on the site's machines, in plain words.

use model::text::join;
use model::{ClusterStatus, Enforcement, Gpu, GuardMode, NodeQueue};

use crate::machines;

/// Says which limits the kernel holds jobs to, and which it does not.
fn confinement(enforcement: &Enforcement) -> String {
    let Enforcement { mechanism, gpus, memory, cpus, processes, shortfall } = enforcement;
    let limits = [("GPUs", *gpus), ("memory", *memory), ("CPUs", *cpus), ("processes", *processes)];
    let names = |wanted: bool| {
        let list =
            join(limits.iter().filter(|(_, is_enforced)| *is_enforced == wanted).map(|(name, _)| name), ", ");
        match list.rsplit_once(", ") {
            Some((others, last)) => format!("{others} and {last}"),
            None => list,
        }
    };
    let enforced = names(true);
    let missing = names(false);
    let why = shortfall.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
    match mechanism {
        Some(mechanism) if missing.is_empty() => {
            format!("Each job is limited to its own {enforced}, enforced by the kernel ({mechanism}){why}.")
        }
        Some(mechanism) if !enforced.is_empty() => {
            format!(
                "Each job is limited to its own {enforced}, enforced by the kernel ({mechanism}). NOT \
                 enforced: {missing}{why}."
            )
        }
        _ => format!(
            "Jobs are NOT confined{why}. Rota tells each job which GPUs to use and enforces its time limit, \
             but a job can use any GPU and any amount of memory."
        ),
    }
}

/// Says what the guard on one machine really does about processes outside jobs.
pub fn describe_guard(machine: &ClusterStatus) -> String {
    let ClusterStatus { guard, site, contact, .. } = machine;
    if *contact == model::NodeContact::None {
        return "`rota node` is not running (\"unwatched\"), so the GPUs are not monitored or protected."
            .into();
    }
    let logins = "SSH sessions";
    let unbooked = if guard.open_unbooked { ", and GPUs that are free" } else { "" };
    let mut sentences = vec![if !guard.fenced {
        format!("{logins} are monitored, but can use any GPU.")
    } else if !site.node.opens_bookings_to_logins() {
        let except = if guard.open_unbooked { ", except GPUs that are free" } else { "" };
        format!("{logins} can't use GPUs outside a job{except}.")
    } else {
        format!("{logins} can use only the GPUs that their user has booked{unbooked}.")
    }];
    if guard.fenced && !guard.open_for_desktop.is_empty() {
        sentences.push(format!(
            "SSH sessions can still use {}, which the desktop needs.",
            model::text::gpus(&guard.open_for_desktop)
        ));
    }
    if guard.mode == GuardMode::Evict {
        sentences.push(
            "A stray process (a process outside any job, on a GPU that its user is not allowed to use) gets \
             a warning, and is then ended."
                .into(),
        );
    }
    if let Some(caps) = &guard.caps {
        sentences.push(format!("{logins} are limited to {caps}."));
    }
    if let Some(scope) = &guard.scope {
        sentences.push(format!("This applies only to the processes in the cgroup {scope}."));
    }
    sentences.extend(guard.shortfalls.iter().map(|shortfall| format!("NOT as configured: {shortfall}.")));
    let hides_processes = |gpu: &&Gpu| {
        machine.outage(gpu).is_none()
            && guard.reading(&gpu.id).is_none_or(|reading| reading.processes.is_none())
    };
    let unseen: Vec<u32> = site.node.gpus.iter().filter(hides_processes).map(|gpu| gpu.index).collect();
    if matches!(contact, model::NodeContact::Lost(_)) {
        sentences.push("The machine is unreachable, so it follows the bookings that it knew before.".into());
    } else if !unseen.is_empty() {
        sentences
            .push(format!("The driver does not report which processes use {}.", model::text::gpus(&unseen)));
    }
    sentences.join(" ")
}

/// Says how jobs are confined and what the guard does, on all of these machines.
pub fn describe_enforcement(machines: &[ClusterStatus]) -> Vec<String> {
    // A machine without a queue reports how it confines jobs only after it has run a job.
    let of_jobs = |machine: &ClusterStatus| {
        let node = &machine.site.node;
        if machine.enforcement != Enforcement::default() || node.queue != NodeQueue::None {
            confinement(&machine.enforcement)
        } else if machine.contact == model::NodeContact::Up && !node.gpus.is_empty() {
            "The limits on jobs are not known until the first job has run.".into()
        } else {
            String::new()
        }
    };
    [machines::describe_grouped(machines, of_jobs), machines::describe_grouped(machines, describe_guard)]
        .concat()
}

#[cfg(test)]
mod tests {
    use model::{GpuId, NodeContact, Vendor};

    use super::*;

    fn machine(name: &str, contact: NodeContact) -> ClusterStatus {
        let mut machine = ClusterStatus { contact, ..ClusterStatus::default() };
        machine.site.node.name = name.into();
        machine.site.node.queue = NodeQueue::None;
        machine.site.node.gpus = vec![Gpu {
            id: GpuId(format!("{name}:0")),
            index: 0,
            kind: "a100".into(),
            node: None,
            model: String::new(),
            vendor: Vendor::Nvidia,
            memory: None,
            uuid: None,
            ordinal: 0,
            devices: Vec::new(),
            near_cores: Vec::new(),
            shards: 0,
            hardware: Default::default(),
        }];
        machine
    }

    #[test]
    fn a_machine_about_which_little_is_known_says_why() {
        let machines = [machine("node2", NodeContact::None), machine("node3", NodeContact::Up)];
        let text = describe_enforcement(&machines).join("\n");
        assert!(text.contains("On the machine node3: The limits on jobs are not known until"), "{text}");
        assert!(text.contains("On the machine node2: `rota node` is not running (\"unwatched\")"), "{text}");
    }
}
