//! Running one command in an unpacked image, through a Podman that shares no state with the user's own.

use std::ffi::OsString;
use std::fs;
use std::io::{IsTerminal, stderr, stdin, stdout};
use std::path::{Path, PathBuf};
use std::process::Command;

use model::{ContainerKind, Failure, GpuAccess, Kind, OrFail};
use nix::unistd::{Gid, Uid, User};

use super::root::{self, StartLock};
use super::{ContainerCommand, ContainerRun, UnpackedImage, gpus, inherited_variables};
use crate::{folders, tools};

const PID_FILE: &str = "pid";
pub(super) const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The private Podman's settings. With cgroupfs and no D-Bus, it cannot ask systemd for a cgroup outside the
/// job's.
const SETTINGS: &str = "[containers]\nkeyring = false\npids_limit = 0\n\
    [engine]\ncgroup_manager = \"cgroupfs\"\nevents_logger = \"none\"\nlock_type = \"file\"\n";

pub(super) fn own_name() -> String {
    User::from_uid(Uid::current()).ok().flatten().map_or(Uid::current().to_string(), |user| user.name)
}

/// Returns the path of Podman, after checking its version, its helper programs and the user's subordinate
/// ids.
pub(super) fn check() -> Result<PathBuf, Failure> {
    if Uid::current().is_root() {
        return Err(Failure::new(
            Kind::Unsupported,
            "root cannot run workspaces or container images with Rota",
        )
        .hint("run this command as your own user, without sudo"));
    }
    let podman = tools::require("podman", "podman")?;
    if let Some((major, minor)) = version(&podman).filter(|version| *version < (4, 1)) {
        return Err(tools::missing(
            &format!("Podman 4.1 or later (the installed version is {major}.{minor})"),
            "podman, version 4.1 or later",
        ));
    }
    tools::require("newuidmap", "uidmap").and(runtime())?;
    let name = own_name();
    let uid = Uid::current().to_string();
    let listed = fs::read_to_string("/etc/subuid")
        .unwrap_or_default()
        .lines()
        .any(|line| line.split_once(':').is_some_and(|(user, _)| user == name || user == uid));
    let nsswitch = fs::read_to_string("/etc/nsswitch.conf").unwrap_or_default();
    let has_other_source = nsswitch.lines().any(|line| line.starts_with("subid:"));
    if listed || has_other_source {
        return Ok(podman);
    }
    let message =
        format!("the user {name} has no subordinate ids (in /etc/subuid), which rootless Podman requires");
    let hint = format!(
        "ask an administrator to run `usermod --add-subuids FIRST-LAST --add-subgids FIRST-LAST {name}`, \
         where FIRST-LAST is an unused range of ids such as 200000-265535"
    );
    Err(Failure::new(Kind::Unsupported, message).hint(hint))
}

/// Returns the OCI runtime to use. Only crun keeps the user's supplementary groups, but it refuses a machine
/// that has cgroups of both versions.
pub(super) fn runtime() -> Result<PathBuf, Failure> {
    if Path::new("/sys/fs/cgroup/cgroup.controllers").exists() {
        tools::require("crun", "crun").or_else(|missing| tools::find("runc").ok_or(missing))
    } else {
        tools::require("runc", "runc")
    }
}

/// Returns the pid of the container's first process, once Podman has started it.
pub fn main_process(scratch: &Path) -> Option<i32> {
    fs::read_to_string(scratch.join(PID_FILE)).ok()?.trim().parse().ok()
}

/// Builds the Podman command that runs `words` in `folder`, with the `shares` mounted.
pub(super) fn run(
    container_run: &ContainerRun,
    engine: &Path,
    shares: &[PathBuf],
    folder: &Path,
    words: &[OsString],
) -> Result<ContainerCommand, Failure> {
    let container = container_run.container;
    let unpacked = match container.kind {
        // The job may have been submitted on another machine, whose disk has the unpacked image.
        ContainerKind::Image if !Path::new(&container.path).exists() => {
            UnpackedImage::cached(&container.image)?
        }
        _ => UnpackedImage::open(container.path.as_ref())?,
    };
    let scratch = container_run.scratch;
    let home = folders::home()?;
    let is_workspace = container_run.container.kind == ContainerKind::Workspace;
    let runtime = runtime()?;
    let storage = format!(
        "[storage]\ndriver = \"vfs\"\ngraphroot = {}\nrunroot = {}\n",
        serde_json::json!(scratch.join("s")),
        serde_json::json!(scratch.join("r"))
    );
    let written = fs::write(scratch.join("podman.conf"), SETTINGS)
        .and_then(|()| fs::write(scratch.join("storage.conf"), storage));
    written
        .and_then(|()| fs::create_dir(scratch.join("tmp")))
        .or_cannot(|| format!("write in {}", scratch.display()))?;

    let variables = inherited_variables();
    let devices = gpus::podman_devices(engine)?;
    let layer = if is_workspace {
        None
    } else {
        root::add_layer(private_podman(engine, &runtime, scratch), &unpacked, scratch)
    };
    let mut podman = private_podman(engine, &runtime, scratch);
    podman.args(["run", "--pidfile"]).arg(scratch.join(PID_FILE));
    // The container differs from any other job only in its files. It shares the other namespaces, so the
    // job's signals reach it directly.
    podman.args([
        "--network=host",
        "--pid=host",
        "--uts=host",
        "--cgroupns=host",
        "--ulimit=host",
        "--sig-proxy=false",
        "--security-opt=label=disable",
    ]);
    podman.args(["--userns=keep-id", "--cap-drop=all", "--security-opt=no-new-privileges"]);
    podman.args(runtime.ends_with("crun").then_some("--group-add=keep-groups"));
    podman.arg(format!(
        "--passwd-entry={}:x:{}:{}::{}:/bin/sh",
        own_name(),
        Uid::current(),
        Gid::current(),
        home.display()
    ));
    podman.arg(format!(
        "--umask={:04o}",
        protocol::inherited_process_settings(&model::Export::default(), None).umask
    ));
    // A supervisor gives its job a /dev/shm of its own, which the job's steps and shells share. Elsewhere the
    // container gets one. What that holds is charged to the job, whose limit is the one that counts.
    // Podman's --ipc=host would fail on a machine that has no /dev/mqueue.
    let is_supervised = std::env::var_os(protocol::supervisor::SOCKET_VARIABLE).is_some();
    podman.arg(if is_supervised { "--volume=/dev/shm:/dev/shm" } else { "--shm-size=4096g" });
    podman.arg("--tmpfs=/run").args((!is_workspace).then_some("--read-only"));
    podman.args(stream_flags()).args(devices.iter().map(|device| format!("--device={device}")));

    if !shares.iter().any(|share| share == Path::new("/tmp")) {
        podman.arg(format!("--volume={}:/tmp", scratch.join("tmp").display()));
    }
    for share in shares {
        if layer.is_none() && !share.starts_with("/tmp") {
            // If Podman made the mount point, it would belong to the container's root.
            unpacked.make_inside(share);
        }
        podman.arg(format!("--volume={0}:{0}", share.display()));
    }
    // The variables are passed by name only, so that no value shows in a command line.
    podman.args(
        variables
            .keys()
            .filter(|name| !["HOME", "PATH", "PWD"].contains(&name.as_str()))
            .map(|name| format!("--env={name}")),
    );
    // The image may not set the variables that choose GPUs. Only the job knows which GPUs are its own, and
    // how they are numbered.
    let chooses_gpus =
        |name: &str| name.ends_with("_VISIBLE_DEVICES") || GpuAccess::VARIABLES.contains(&name);
    let of_image =
        || unpacked.variables.iter().filter(|variable| !variable.split('=').next().is_some_and(chooses_gpus));
    let path = of_image().find_map(|variable| variable.strip_prefix("PATH=")).unwrap_or(DEFAULT_PATH);
    let own = if is_workspace { format!("{}/.local/bin:", home.display()) } else { String::new() };
    let fixed = [("HOME", home.display().to_string()), ("PATH", format!("{own}{path}"))]
        .map(|(name, value)| format!("{name}={value}"));
    let own_python_path = of_image().find_map(|variable| variable.strip_prefix("PYTHONPATH="));
    let given = container_run.variables.iter().map(|(name, value)| match own_python_path {
        Some(rest) if name == "PYTHONPATH" => format!("{name}={}:{rest}", value.display()),
        _ => format!("{name}={}", value.display()),
    });
    podman.args(of_image().cloned().chain(fixed).chain(given).map(|variable| format!("--env={variable}")));

    podman.arg("--workdir").arg(folder).arg("--rootfs").arg(layer.clone().unwrap_or_else(|| unpacked.root()));
    // If the image has a shell, the command goes through it, because a shell says plainly when a program is
    // missing.
    if unpacked.root().join("bin/sh").symlink_metadata().is_ok() {
        podman.args(["/bin/sh", "-c", "exec \"$@\"", "rota"]);
    }
    podman.args(words);
    let turn = if layer.is_none() { Some(StartLock::at(&unpacked)?) } else { None };
    Ok(ContainerCommand { command: podman, lock: turn })
}

/// Returns a Podman command that keeps all of its state in `scratch`, which [`run`] has prepared.
fn private_podman(engine: &Path, runtime: &Path, scratch: &Path) -> Command {
    let mut podman = tools::command(engine, &inherited_variables());
    podman
        .envs([("HOME", scratch), ("XDG_RUNTIME_DIR", scratch)])
        .env("USER", own_name())
        .env("DBUS_SESSION_BUS_ADDRESS", "unix:path=/nonexistent");
    podman
        .env("CONTAINERS_CONF", scratch.join("podman.conf"))
        .env("CONTAINERS_STORAGE_CONF", scratch.join("storage.conf"));
    podman.arg("--runtime").arg(runtime).arg("--log-level=error");
    podman
}

/// Returns Podman's flags for the standard streams. Where possible the container writes straight to the log,
/// so that it can still print after Podman has been told to end.
fn stream_flags() -> &'static [&'static str] {
    match [stdin().is_terminal(), stdout().is_terminal(), stderr().is_terminal()] {
        [true, true, _] => &["--log-driver=none", "--interactive", "--tty", "--detach-keys="],
        [false, false, false] => &["--log-driver=passthrough"],
        _ => &["--log-driver=none", "--interactive"],
    }
}

/// Returns Podman's major and minor version.
pub(super) fn version(engine: &Path) -> Option<(u32, u32)> {
    let output = tools::capture_output(Command::new(engine).arg("--version"), "").ok()?;
    let mut numbers = output.split_whitespace().last()?.split('.').map(str::parse);
    numbers.next()?.ok().zip(numbers.next()?.ok())
}
