//! Implements Slurm's `-M` option. For Rota, another cluster is another host that ssh can reach.

use std::ffi::OsString;

use model::{Failure, Kind, OrFail};
use slurm_compat::options::Command;

use super::Host;
use crate::{output, remote};

/// Runs this process's command on the named clusters, and returns the worst exit status. Returns `None` if
/// the command is only for this cluster, so that the caller runs it itself.
pub fn run_elsewhere(
    names: &[String],
    command: Option<Command>,
    reads_input: bool,
) -> Result<Option<u8>, Failure> {
    if names.is_empty()
        || names.iter().any(|name| name == "all" || Some(name.as_str()) == remote::called_as())
    {
        return Ok(None);
    }
    let mut hosts: Vec<(Host, bool)> = Vec::new();
    for name in names {
        let host: Host = name.parse()?;
        let is_here = host.is_here();
        hosts.push((host, is_here));
    }
    // A job goes to one of the clusters, this one by preference. A listing covers all of them.
    if command.is_none_or(|command| [Command::Sbatch, Command::Srun, Command::Salloc].contains(&command)) {
        hosts.sort_by_key(|(_, is_here)| !is_here);
        hosts.truncate(1);
    }
    if let [(_, true)] = hosts[..] {
        return Ok(None);
    }
    let arguments = own_arguments();
    let mut worst = 0;
    for (host, is_here) in &hosts {
        if hosts.len() > 1 {
            output::line(format_args!("CLUSTER: {host}"));
        }
        let unknown = || {
            Failure::new(Kind::Input, format!("No cluster '{host}' known"))
                .hint("Rota connects to another cluster with ssh, so check that ssh can log in to that name")
        };
        let status = match (is_here, remote::called_as()) {
            (true, _) => {
                let status = remote::command_as_host(&host.to_string())?.args(&arguments).status();
                status.or_cannot(|| "run the command")?.code().unwrap_or(1) as u8
            }
            (false, None) => {
                host.connect().map_err(|_| unknown())?;
                host.run(&arguments, reads_input)?
            }
            (false, Some(_)) => return Err(unknown()),
        };
        worst = worst.max(status);
    }
    Ok(Some(worst))
}

/// Returns this process's arguments as `rota` takes them. If it was started as `sbatch` or the like, that
/// name comes first.
fn own_arguments() -> Vec<OsString> {
    let name = |word: &OsString| crate::environment::file_name(word);
    let mut words = std::env::args_os();
    let command = words.next().map(|first| name(&first)).filter(|first| Command::named(first).is_some());
    command.map(Into::into).into_iter().chain(words).collect()
}
