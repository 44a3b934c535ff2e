//! Implements `rota node join`, which a person, Ansible or cloud-init runs to add this machine to a site.

use std::io::{IsTerminal, stdin};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ::node::agent::Agent;
use ::node::fleet::JoinToken;
use clap::Args;
use cli_core::{PROGRAM_NAME, Status, output};
use config::ConfigSource;
use model::{Failure, Kind, OrFail};
use protocol::node::NodeStatus;
use provision::system;

const SERVICE: &str = "rota-node.service";
const MAX_TOKEN_BYTES: usize = 4096;
/// How long the node may take to reach the daemon, once its service has started.
const CONTACT_TIMEOUT: Duration = Duration::from_secs(60);

/// The arguments of `rota node join`.
#[derive(Args)]
pub struct Join {
    /// The file that contains the token from `rota cluster invite` [default: read the token from standard
    /// input]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The folder where the node stores its key. Use the same folder as for `rota node`
    #[arg(long, value_name = "DIR", default_value = protocol::node::STATE_FOLDER)]
    state: PathBuf,
}

impl Join {
    pub fn run(self) -> Status {
        let token = read_token(self.token_file.as_deref())?;
        let has_service = linux::machine::has_systemd() && systemctl(&["cat", SERVICE]).is_ok();
        match protocol::node::status() {
            Ok(node) if node.server_key != token.server => {
                let message = format!(
                    "this machine is already the node {} of another Rota cluster, whose server is at {}",
                    node.name, node.server
                );
                let hint = format!(
                    "first run `rota cluster retire {}` on that server, to remove this machine from the \
                     other cluster",
                    node.name
                );
                return Err(Failure::new(Kind::Conflict, message).hint(hint));
            }
            Ok(NodeStatus { name, server, problem: None, .. }) => {
                output::message(
                    PROGRAM_NAME,
                    format_args!("this machine is already the node {name} of the server at {server}"),
                );
                output::line("unchanged");
                return Ok(0);
            }
            // Its key may have been revoked, and the running node holds the folder in which a new one is
            // kept.
            Ok(_) if has_service => systemctl(&["stop", SERVICE])?,
            _ => {}
        }

        let name = Agent::join_only(&ConfigSource::default(), &self.state, token).inspect_err(|_| {
            // A node that was only cut off must not stay stopped.
            if has_service && systemctl(&["is-enabled", "--quiet", SERVICE]).is_ok() {
                let _ = systemctl(&["start", SERVICE]);
            }
        })?;
        let host = linux::machine::host_name();
        if !name.split('.').next().is_some_and(|short| short.eq_ignore_ascii_case(&host)) {
            let warning = format!(
                "the token is for {name}, but this machine's host name is {host}; if you used the wrong \
                 token, run `rota cluster retire {name}` on the server, and join again with a token for \
                 {host}"
            );
            output::warn(PROGRAM_NAME, [warning]);
        }
        if has_service {
            // The package starts a queue of this machine's own, which the node replaces.
            systemctl(&["disable", "--now", "rota.service"])?;
            systemctl(&["enable", "--now", SERVICE])?;
            await_contact()?;
            output::message(
                PROGRAM_NAME,
                format_args!("this machine has joined as the node {name}, and is connected to the server"),
            );
        } else {
            let message = format!(
                "this machine has joined as the node {name}; the service {SERVICE} is not installed, so run \
                 `rota node` to start the node"
            );
            output::message(PROGRAM_NAME, message);
        }
        output::line("joined");
        Ok(0)
    }
}

fn systemctl(arguments: &[&str]) -> Result<(), Failure> {
    system::run("systemctl", arguments, "")
}

/// Waits until the node on this machine has reached the daemon.
fn await_contact() -> Result<(), Failure> {
    let deadline = Instant::now() + CONTACT_TIMEOUT;
    loop {
        match protocol::node::status().and_then(|node| node.problem.map_or(Ok(()), Err)) {
            Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(100)),
            result => {
                return result.map_err(|failure| {
                    failure.at("the node is running, but is not connected to the server")
                });
            }
        }
    }
}

/// Reads the token from a file, or else from standard input. No other user can see it in either.
pub(super) fn read_token(file: Option<&Path>) -> Result<JoinToken, Failure> {
    if file.is_none() && stdin().is_terminal() {
        output::to_stderr("Paste the token: ");
        let mut line = String::new();
        stdin().read_line(&mut line).or_cannot(|| "read the token")?;
        return line.parse();
    }
    let saved = cli_core::input::read(file.unwrap_or("-".as_ref()), MAX_TOKEN_BYTES)?;
    textfile::encoding::read_text(&saved)?.parse()
}
