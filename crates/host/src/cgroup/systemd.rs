//! Transient units for jobs and their supervisors to live in.
//!
//! systemd ends whatever is in a service's cgroup when the service stops, and owns every cgroup
//! that it has not delegated. So jobs get one delegated unit and supervisors another, each kept up by a `sleep`.
//!
//! At a shutdown the daemon stops first, or it would start waiting jobs in place of those that are ending. Supervisors
//! are next, and end their jobs. A job that systemd signalled itself would seem to have failed, and would not resume.

use std::path::Path;
use std::process::{Command, Stdio};

use model::{Failure, Kind, OrFail};

pub(crate) fn is_running() -> bool {
    Path::new("/run/systemd/system").is_dir()
}

#[derive(Debug)]
pub(super) struct Units {
    name: String,
    /// The ids of the processes that keep them up.
    pub jobs: u32,
    pub supervisors: u32,
}

impl Units {
    /// Starts those of the daemon with this `instance` name, unless they are there.
    pub fn ensure(instance: &str) -> Result<Self, Failure> {
        let name = format!("rota-jobs-{instance}.service");
        let jobs = ensure_unit(&name, &["Description=Rota's jobs"])?;
        let supervisors = ensure_unit(
            &format!("rota-supervisors-{instance}.service"),
            &["Description=Rota's supervisors", &format!("Requires={name}"), &format!("After={name}")],
        )?;
        Ok(Self { name, jobs, supervisors })
    }

    /// The supervisors' goes with the jobs'.
    pub fn stop(&self) -> Result<(), Failure> {
        run(Command::new("systemctl").args(["stop", "--no-block", &self.name])).map(drop)
    }
}

/// Returns its keeper.
fn ensure_unit(unit: &str, own_properties: &[&str]) -> Result<u32, Failure> {
    if let Some(keeper) = keeper(unit)? {
        return Ok(keeper);
    }
    let properties = [
        "Type=exec",
        "Delegate=yes",
        "TasksMax=infinity",
        // The unit would end with its keeper.
        "OOMScoreAdjust=-1000",
        // At a shutdown, jobs get their signal while their files are still there.
        "After=remote-fs.target network.target",
        "Before=rota.service rota-node.service",
    ];
    let mut start = Command::new("systemd-run");
    start.args(["--quiet", "--collect", "--unit", unit]);
    start.args(properties.iter().chain(own_properties).map(|property| format!("--property={property}")));
    run(start.args(["sleep", "infinity"]))?;
    keeper(unit)?.ok_or_else(|| Failure::new(Kind::System, format!("the unit {unit} ended at once")))
}

pub(crate) fn reload() -> Result<(), Failure> {
    run(Command::new("systemctl").arg("daemon-reload")).map(drop)
}

fn keeper(unit: &str) -> Result<Option<u32>, Failure> {
    let pid = run(Command::new("systemctl").args(["show", "--property=MainPID", "--value", unit]))?;
    Ok(pid.trim().parse().ok().filter(|pid| *pid != 0))
}

fn run(command: &mut Command) -> Result<String, Failure> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command
        .env_remove("NOTIFY_SOCKET")
        .stdin(Stdio::null())
        .output()
        .or_cannot(|| format!("run {program}"))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(Failure::new(Kind::System, format!("{program} failed: {}", said.trim())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
