//! Starts a daemon of the user's own on someone else's Slurm cluster, when a command needs one.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use cli_core::{PROGRAM_NAME, environment, output};
use model::{Failure, Kind, OrFail, Uid};
use protocol::{Client, socket};

const START_TIMEOUT: Duration = Duration::from_secs(120);

/// Starts the guest daemon and waits until it answers. Does nothing where a daemon runs, where the site
/// should have one, or where there is no Slurm.
pub fn start_if_needed() -> Result<(), Failure> {
    let site_has_daemon = socket::from_environment().is_some()
        || Path::new(socket::SYSTEM_SOCKET).parent().is_some_and(Path::exists);
    if site_has_daemon
        || socket::own_uid() == Uid::ROOT
        || environment::is_in_a_job()
        || Client::connect().is_ok()
        || !is_slurm_set_up()
    {
        return Ok(());
    }
    let state = socket::personal_state().ok_or_else(user_env::folders::no_home_failure)?;
    let log = state.join("log");
    let action = || format!("start a personal daemon in {}", state.display());
    DirBuilder::new().recursive(true).mode(0o700).create(&state).or_cannot(action)?;
    // The lock makes commands that run at the same time start only one daemon.
    let start_lock = File::create(state.join("starting")).or_cannot(action)?;
    let _ = start_lock.lock();
    if Client::connect().is_ok() {
        return Ok(());
    }
    output::message(
        PROGRAM_NAME,
        "starting your personal Rota daemon, which sends your jobs to this cluster's Slurm; it exits when \
         you no longer use it",
    );
    let mut serve = Command::new(protocol::current_program()?);
    serve.arg0("rota").args(["serve", "--guest", "--state"]).arg(&state).current_dir("/");
    serve.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log).or_cannot(action)?);
    // SAFETY: `setsid` may be called between fork and exec.
    let mut daemon = unsafe { serve.pre_exec(|| rustix::process::setsid().map(drop).map_err(Into::into)) }
        .spawn()
        .or_cannot(action)?;
    let deadline = Instant::now() + START_TIMEOUT;
    while Client::connect().and_then(|mut client| client.abilities()).is_err() {
        if daemon.try_wait().or_cannot(action)?.is_some() || Instant::now() > deadline {
            let log_text = std::fs::read_to_string(&log).unwrap_or_default();
            let why = log_text
                .lines()
                .find_map(|line| line.strip_prefix("rota: error: "))
                .unwrap_or("the daemon does not answer");
            return Err(Failure::new(Kind::System, format!("cannot {}: {why}", action()))
                .hint(format!("see the daemon's log in {}", log.display())));
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

/// Returns whether Slurm's commands are installed, and have a configuration. Without one they fail even to
/// print their version.
fn is_slurm_set_up() -> bool {
    let answers =
        |squeue| Command::new(squeue).arg("--version").output().is_ok_and(|output| output.status.success());
    cli_core::real_slurm::find("squeue").is_some_and(answers)
}
