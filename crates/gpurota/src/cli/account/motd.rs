//! Implements `rota motd`, the message that a user sees at login.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use clap::Args;
use cli_core::{Status, output};
use model::{Failure, Kind, OrFail, Time};
use protocol::Client;
use protocol::people::Motd;
use views::json::LoginMessage;

/// How long a login waits for the daemon. Nobody notices a delay this short.
const LOGIN_TIMEOUT: Duration = Duration::from_millis(200);
const TIMEOUT: Duration = Duration::from_secs(2);

/// The arguments of `rota motd`.
#[derive(Args)]
pub struct MotdArgs {
    /// For the login script that Rota installs. The command then always exits with status 0. If Rota does not
    /// answer quickly, the command prints the announcements that Rota saved in FILE
    #[arg(long, value_name = "FILE")]
    login: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl MotdArgs {
    pub fn run(self) -> Status {
        let now = output::now();
        let timeout = if self.login.is_some() { LOGIN_TIMEOUT } else { TIMEOUT };
        let motd = match (fetch(timeout), &self.login) {
            (Err(_), Some(saved)) => {
                print(announcements(saved, now).into_iter().map(|text| ("News", text)));
                return Ok(0);
            }
            (motd, _) => motd?,
        };
        let wall = timespec::wall_clock(&motd.time_zone, now);
        if !self.json {
            print(views::people::motd(&motd, &wall));
            return Ok(0);
        }
        output::json(&LoginMessage::new(&motd, &wall));
        Ok(0)
    }

    pub fn is_for_a_login(&self) -> bool {
        self.login.is_some()
    }
}

/// Asks the daemon for the message. It uses a thread, since even connecting waits for ever if the daemon is
/// stopped and its backlog is full.
fn fetch(timeout: Duration) -> Result<Motd, Failure> {
    let (sender, receiver) = mpsc::channel();
    let query_daemon = move || drop(sender.send(Client::connect().and_then(|mut client| client.motd())));
    std::thread::Builder::new().spawn(query_daemon).or_cannot(|| "start a thread")?;
    let no_answer =
        || Failure::new(Kind::Unreachable, "the Rota daemon does not answer").hint("tell an administrator");
    receiver.recv_timeout(timeout).unwrap_or_else(|_| Err(no_answer()))
}

/// Returns the announcements that are still valid, from the file that the daemon has saved for logins.
fn announcements(saved: &Path, now: Time) -> Vec<String> {
    let all: Vec<(String, Time)> =
        std::fs::read(saved).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
    all.into_iter().filter(|(_, until)| now < *until).map(|(text, _)| text).collect()
}

fn print(lines: impl IntoIterator<Item = (&'static str, String)>) {
    let row = |(name, line): (&str, String)| vec![format!("{name}:"), line];
    output::data(output::table(&Vec::from_iter(lines.into_iter().map(row))));
}
