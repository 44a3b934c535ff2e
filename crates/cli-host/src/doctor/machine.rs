//! Checks what can be seen of the machine without a daemon.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use config::{ConfigSource, Settings};
use model::text::{count, join};
use model::{ClusterStatus, Failure, Finding, GuardMode, Kind, Severity};

/// The groups whose members can start a container with any device, as root.
const ROOT_GROUPS: [&str; 3] = ["docker", "lxd", "incus-admin"];
const DOCKER_SOCKET: &str = "/run/docker.sock";

/// Reports that the daemon does not answer. It also reads the configuration as a daemon would, since an error
/// there may be the cause.
pub(super) fn without_a_daemon(failure: &Failure) -> Vec<Finding> {
    let remedy = match failure.kind {
        Kind::OutcomeUnknown => {
            "run `journalctl -u rota` to look for the cause, or `sudo systemctl restart rota`; a restart \
             does not stop any job"
        }
        _ if let Some(advice) = protocol::node::advice_if_retired() => advice,
        _ if Path::new(protocol::node::STATE_FOLDER).exists() => {
            "this machine was set up as a node: run `sudo systemctl start rota-node` to start the node, or \
             `journalctl -u rota-node` to see why it stopped"
        }
        _ => {
            "run `sudo systemctl start rota` or `rota serve` to start the Rota daemon, or `journalctl -u \
             rota` to see why it stopped"
        }
    };
    let mut findings = vec![Finding::problem("daemon", &failure.message, remedy)];
    match Settings::load(&ConfigSource::default(), Default::default()) {
        Err(failure) => {
            findings.push(Finding::from_failure("configuration", failure, "fix the configuration file"))
        }
        Ok(Settings { site, warnings, .. }) => {
            findings.push(Finding::ok(
                "driver",
                format!("the daemon would find {} on this machine", count(site.node.gpus.len(), "GPU")),
            ));
            findings.extend(warnings.iter().map(|message| {
                Finding::problem("configuration", message, "fix this problem, and run `rota doctor` again")
            }));
        }
    }
    findings
}

/// Checks that a time service keeps the clock right.
pub(super) fn clock() -> Finding {
    match linux::clock::is_synchronised() {
        Some(true) => Finding::ok("clock", "the clock is synchronised by a time service"),
        _ => Finding::note(
            "clock",
            "the clock is not synchronised by a time service, and bookings depend on the correct time",
            "run `sudo timedatectl set-ntp true`, or install chrony",
        ),
    }
}

/// Finds ordinary users who can become root through Docker or the like, and so are neither fenced nor
/// confined.
pub(super) fn ways_to_root(cluster: Option<&ClusterStatus>) -> Vec<Finding> {
    let is_fenced = cluster.is_some_and(|cluster| cluster.guard_of(&cluster.here).mode >= GuardMode::Fence);
    let severity = if is_fenced { Severity::Problem } else { Severity::Note };
    let administrators = cluster.into_iter().flat_map(|cluster| &cluster.administrators);
    let administrators = Vec::from_iter(administrators.flat_map(|name| match name.strip_prefix('@') {
        Some(group) => {
            Vec::from_iter(linux::user::members(group).into_iter().flatten().map(|member| member.name))
        }
        None => vec![name.clone()],
    }));
    let check_group = |group: &str| {
        let mut members = linux::user::members(group)?;
        members
            .retain(|member| !linux::user::is_system(member.uid) && !administrators.contains(&member.name));
        let first = &members.first()?.name;
        let names = join(members.iter().map(|member| &member.name), ", ");
        let message = format!(
            "members of the group {group} can become root, and so bypass GPU access control and job limits: \
             {names}"
        );
        let remedy = format!(
            "run `sudo gpasswd --delete {first} {group}`, and the same for the other members; `rota \
             workspace` runs containers without this group"
        );
        Some(Finding { severity, ..Finding::problem("groups", message, remedy) })
    };
    let mut findings = Vec::from_iter(ROOT_GROUPS.into_iter().filter_map(check_group));
    if Path::new(DOCKER_SOCKET).metadata().is_ok_and(|socket| socket.mode() & 0o002 != 0) {
        let message = format!("every user can write to {DOCKER_SOCKET}, so every user can become root");
        findings.push(Finding::problem("groups", message, format!("run `sudo chmod o-rw {DOCKER_SOCKET}`")));
    }
    if findings.is_empty() {
        findings.push(Finding::ok("groups", "no ordinary user can become root through Docker, LXD or Incus"));
    }
    findings
}
