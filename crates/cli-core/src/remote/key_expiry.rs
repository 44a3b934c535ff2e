//! Finds out whether an SSH login failed because a short-lived key has expired.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use model::Failure;
use textfile::shell::quote;
use user_input::certificate::{Expiry, expiry};

use super::Host;
use crate::output;

impl Host {
    /// Adds an explanation to the failure, if one of the keys that ssh offers to this host has expired.
    pub(super) fn explain_expired_key(&self, failure: Failure) -> Failure {
        let now = output::now();
        let lapsed = |key: PathBuf| {
            let read_expiry =
                |suffix| expiry(&std::fs::read_to_string(format!("{}{suffix}", key.display())).ok()?, now);
            Some((read_expiry("-cert.pub").or_else(|| read_expiry(".pub")).or_else(|| read_expiry(""))?, key))
        };
        let (reason, hint) = match self.keys().into_iter().find_map(lapsed) {
            None => return failure,
            Some((Expiry::Certificate(end), key)) => (
                format!(
                    "the certificate of {} expired {} ago",
                    output::abbreviate_home(&key),
                    now.since(end).roughly()
                ),
                "get a new certificate for this key".into(),
            ),
            Some((Expiry::Opkssh { made, issuer, client_id }, key)) => {
                let is_usual = key.ends_with(".ssh/id_ecdsa") || key.ends_with(".ssh/id_ed25519");
                let key_option =
                    if is_usual { String::new() } else { format!(" -i {}", quote(&key.to_string_lossy())) };
                (
                    format!(
                        "your opkssh key was created {} ago, and has probably expired",
                        now.since(made).roughly()
                    ),
                    format!(
                        "to renew the key, run: opkssh login {}{key_option}",
                        quote(&format!("--provider={issuer},{client_id}"))
                    ),
                )
            }
        };
        Failure::new(failure.kind, format!("{}: {reason}", failure.message)).hint(hint)
    }

    /// Returns the key and certificate files that ssh would offer to this host.
    fn keys(&self) -> Vec<PathBuf> {
        let settings = Command::new("ssh").args(["-G", "--", &self.0]).stdin(Stdio::null()).output();
        let settings =
            settings.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
        let path = |line: &str| {
            let path = line.strip_prefix("identityfile ").or(line.strip_prefix("certificatefile "))?;
            path.strip_prefix("~/").map_or(Some(path.into()), |below| Some(std::env::home_dir()?.join(below)))
        };
        settings.lines().filter_map(path).collect()
    }
}
