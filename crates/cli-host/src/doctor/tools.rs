//! Checks for the site's programs that Rota drives. The queue itself needs none of them.

use std::path::Path;

use linux::distribution::Distribution;
use model::{ClusterStatus, Finding, Vendor};
use user_env::tools::{find, own_environment};

/// A program or file that some feature needs.
struct Tool {
    name: &'static str,
    is_installed: bool,
    needed_for: &'static str,
    remedy: String,
}

/// The name of each program on `PATH`, Debian's packages for it, and what it is needed for.
const PROGRAMS: [(&str, &str, &str); 8] = [
    ("sshd", "openssh-server", "SSH logins, and SSH into a job"),
    ("rsync", "rsync", "`rota push` and `rota pull`"),
    ("python3", "python3 python3-venv", "notebooks and venvs"),
    ("podman", "podman crun", "workspaces and --container"),
    ("newuidmap", "uidmap", "workspaces and --container"),
    ("apptainer", "apptainer", "SIF container images"),
    ("sshfs", "sshfs", "--mount"),
    ("quota", "quota", "reading quotas on ext4, XFS and NFS"),
];

/// Returns one finding that lists the installed tools, and a note for each missing one.
pub(super) fn findings(cluster: Option<&ClusterStatus>) -> Vec<Finding> {
    let (installed, missing): (Vec<Tool>, Vec<Tool>) =
        tools(cluster).into_iter().partition(|tool| tool.is_installed);
    let mut findings = Vec::new();
    if !installed.is_empty() {
        findings.push(Finding::ok("tools", model::text::join(installed.iter().map(|tool| tool.name), ", ")));
    }
    for Tool { name, needed_for, remedy, .. } in missing {
        findings.push(Finding::note(
            "tools",
            format!("{name} is missing, and is needed for {needed_for}"),
            remedy,
        ));
    }
    findings
}

fn tools(cluster: Option<&ClusterStatus>) -> Vec<Tool> {
    let environment = own_environment();
    let distribution = Distribution::of_this_machine();
    let install = |packages: &str| distribution.install_advice(&Vec::from_iter(packages.split(' ')));
    let mut tools = Vec::new();
    for (name, packages, needed_for) in PROGRAMS {
        tools.push(Tool { name, is_installed: find(name).is_some(), needed_for, remedy: install(packages) });
    }
    tools.push(Tool {
        name: "Lmod",
        is_installed: user_env::modules::is_installed(&environment),
        needed_for: "--module",
        remedy: install("lmod"),
    });
    tools.push(Tool {
        name: "conda",
        is_installed: user_env::conda::Conda::find(&environment).is_some(),
        needed_for: "--conda",
        remedy: "run `rota software create`, which offers to download micromamba".into(),
    });
    if cluster.is_some_and(|cluster| cluster.site.node.gpus.iter().any(|gpu| gpu.vendor == Vendor::Nvidia)) {
        let is_installed =
            ["/etc/cdi", "/var/run/cdi"].iter().any(|folder| Path::new(folder).join("nvidia.yaml").exists());
        let remedy = "install nvidia-container-toolkit, \
            and run `sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`";
        tools.push(Tool {
            name: "nvidia.yaml",
            is_installed,
            needed_for: "NVIDIA's libraries in containers",
            remedy: remedy.into(),
        });
    }
    tools
}
