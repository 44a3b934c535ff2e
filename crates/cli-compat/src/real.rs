//! Hands a command over to the site's real Slurm, if the site runs one.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use cli_core::real_slurm::find;
use model::{Failure, Kind, OrFail};
use protocol::Client;
use slurm_compat::options::Command;

/// Returns whether this machine has a configuration for Slurm.
fn is_configured() -> bool {
    let files = ["/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf"];
    std::env::var_os("SLURM_CONF").is_some() || files.iter().any(|file| Path::new(file).exists())
}

/// Asks the daemon whether Slurm runs its queue. The returned function waits for the answer.
pub(super) fn start_backend_query() -> impl FnOnce() -> Result<bool, Failure> {
    let answer = Client::connect().map(Client::ask_abilities);
    || Ok(answer?()?.has_own_commands)
}

/// Replaces this process with Slurm's own command if Slurm should answer, and otherwise returns. `asked` is
/// the daemon's answer to [`start_backend_query`], if it has been asked already.
pub(super) fn hand_over(
    command: Command,
    arguments: &[OsString],
    asked: Option<Result<bool, Failure>>,
) -> Result<(), Failure> {
    // A step of a job that has a supervisor needs no daemon, and must start even while the daemon is stuck.
    let is_a_step =
        command == Command::Srun && std::env::var_os(protocol::supervisor::SOCKET_VARIABLE).is_some();
    if is_a_step || asked == Some(Ok(false)) {
        return Ok(());
    }
    // Rota's forms of these commands know only one node, or lack the data that Slurm keeps.
    let needs_real_slurm = matches!(
        command,
        Command::Sinfo
            | Command::Scontrol
            | Command::Sstat
            | Command::Sprio
            | Command::Sattach
            | Command::Pbsnodes
            | Command::Pbsmon
    );
    // Rota's seff is preferred, since it reports on GPUs too.
    let real: Option<PathBuf> = if command == Command::Seff { None } else { find(command.name()) };
    if real.is_none() && !needs_real_slurm && asked.is_none() {
        return Ok(());
    }
    let is_slurms = match asked.unwrap_or_else(|| start_backend_query()()) {
        Ok(is_slurms) => is_slurms && (real.is_some() || needs_real_slurm),
        Err(_) if real.is_some() && is_configured() => true,
        // The daemon has timed out once, so don't wait for it a second time.
        Err(failure) if failure.kind == Kind::OutcomeUnknown => return Err(failure),
        Err(_) => false,
    };
    match real {
        _ if !is_slurms => Ok(()),
        Some(real) => Err(std::process::Command::new(&real).args(arguments).exec())
            .or_cannot(|| format!("run {}", real.display())),
        None => Err(Failure::new(
            Kind::Unsupported,
            format!(
                "Slurm runs the queue here, but Slurm's {} is not installed on this machine",
                command.name()
            ),
        )
        .hint("run `rota status` to see the GPUs and the queue")),
    }
}
