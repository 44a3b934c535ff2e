//! The transient systemd units that jobs and their supervisors live in, and other calls to systemd.
//!
//! systemd ends whatever is in a service's cgroup when the service stops, and owns every cgroup that it has
//! not delegated. So jobs get one delegated unit and supervisors another. The main process of each is a
//! `sleep`.
//!
//! At a shutdown the daemon stops first, or it would start waiting jobs in place of those that are ending.
//! The supervisors stop next, and end their jobs. A job that systemd signalled itself would seem to have
//! failed, and would not resume.
//!
//! After an upgrade, needrestart restarts each service that has a process with a replaced program or library.
//! That would end every job, so the units refuse to be stopped or restarted by hand. They end with their
//! `sleep`.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use model::{Failure, Kind, OrFail};

const DROP_IN: &str = "50-rota.conf";
const REFUSE_RESTART: &str = "RefuseManualStop=yes";

/// The two units of one daemon.
#[derive(Debug)]
pub(super) struct Units {
    names: [String; 2],
    /// The id of the main process of the jobs' unit.
    pub jobs: u32,
    /// The id of the main process of the supervisors' unit.
    pub supervisors: u32,
}

impl Units {
    /// Starts the units of the daemon with this `instance` name, unless they are running.
    pub fn ensure(instance: &str) -> Result<Self, Failure> {
        let names = ["jobs", "supervisors"].map(|part| format!("rota-{part}-{instance}.service"));
        let jobs = ensure_unit(&names[0], &["Description=Rota's jobs"])?;
        let requires = format!("Requires={}", names[0]);
        let after = format!("After={}", names[0]);
        let supervisors = ensure_unit(&names[1], &["Description=Rota's supervisors", &requires, &after])?;
        Ok(Self { names, jobs, supervisors })
    }

    pub fn stop(&self) -> Result<(), Failure> {
        run(Command::new("systemctl").arg("kill").args(&self.names)).map(drop)
    }
}

/// Starts a unit unless it is running, and returns the id of its main process.
fn ensure_unit(unit: &str, own_properties: &[&str]) -> Result<u32, Failure> {
    if let Some(pid) = main_pid(unit)? {
        protect(unit)?;
        return Ok(pid);
    }
    let properties = [
        "Type=exec",
        REFUSE_RESTART,
        "Delegate=yes",
        "TasksMax=infinity",
        // The OOM killer must spare the `sleep`, because the unit would end with it.
        "OOMScoreAdjust=-1000",
        // At a shutdown, jobs get their signal while their network file systems are still mounted.
        "After=remote-fs.target network.target",
        "Before=rota.service rota-node.service",
    ];
    let mut start = Command::new("systemd-run");
    start.args(["--quiet", "--collect", "--unit", unit]);
    start.args(properties.iter().chain(own_properties).map(|property| format!("--property={property}")));
    run(start.args(["sleep", "infinity"]))?;
    main_pid(unit)?.ok_or_else(|| {
        Failure::new(Kind::System, format!("the systemd unit {unit} stopped right after it started"))
            .hint(format!("run `journalctl -u {unit}` to see why"))
    })
}

/// Adds [`REFUSE_RESTART`] to a running unit that lacks it. A unit that holds jobs outlives upgrades, so an
/// older release may have started it.
fn protect(unit: &str) -> Result<(), Failure> {
    if run(Command::new("systemctl").args(["show", "--property=RefuseManualStop", unit]))?.trim()
        == REFUSE_RESTART
    {
        return Ok(());
    }
    write_drop_in(&format!("/run/systemd/system/{unit}.d"), &format!("[Unit]\n{REFUSE_RESTART}\n"))?;
    reload()
}

/// Keeps logind from deleting a user's shared memory and semaphores when they log out. The setting lasts
/// until a reboot.
pub(crate) fn keep_ipc_at_logout() -> Result<(), Failure> {
    const FOLDER: &str = "/run/systemd/logind.conf.d";
    if !crate::machine::has_systemd() || Path::new(FOLDER).join(DROP_IN).exists() {
        return Ok(());
    }
    write_drop_in(
        FOLDER,
        "# Running jobs need their shared memory after a logout.\n[Login]\nRemoveIPC=no\n",
    )?;
    // On SIGHUP, logind reads its settings again. If it is not running, it reads them when it starts.
    let _ = run(Command::new("systemctl").args(["kill", "--signal=HUP", "systemd-logind.service"]));
    Ok(())
}

fn write_drop_in(folder: &str, text: &str) -> Result<(), Failure> {
    let path = Path::new(folder).join(DROP_IN);
    let written = fs::create_dir_all(folder).and_then(|()| fs::write(&path, text));
    written.or_cannot(|| format!("write {}", path.display()))
}

pub(crate) fn reload() -> Result<(), Failure> {
    run(Command::new("systemctl").arg("daemon-reload")).map(drop)
}

/// Returns the id of the unit's main process, or `None` if the unit is not running.
fn main_pid(unit: &str) -> Result<Option<u32>, Failure> {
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
        let errors = String::from_utf8_lossy(&output.stderr);
        return Err(Failure::new(Kind::System, format!("{program} failed: {}", errors.trim())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
