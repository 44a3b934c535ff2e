//! Implements `rota keys`, which manages a user's public SSH keys.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use clap::{Args, Subcommand};
use cli_core::context::CliContext;
use cli_core::remote::Host;
use cli_core::{PROGRAM_NAME, Status, input, output};
use model::{Failure, Kind, OrFail};
use protocol::people::KeyChange;
use textfile::encoding;

/// The arguments of `rota keys`.
#[derive(Args)]
pub struct Keys {
    #[command(subcommand)]
    verb: Option<Verb>,
    /// Manage this user's keys (root only)
    #[arg(long, short = 'u', global = true)]
    user: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Verb {
    /// Add public keys, in OpenSSH or PuTTY format
    Add {
        /// A file such as ~/.ssh/id_ed25519.pub, or the key itself [default: paste the key]
        file: Vec<PathBuf>,
    },
    /// Remove a key
    Remove {
        /// The key's comment, or the start of its fingerprint
        key: String,
    },
    /// Print the lines for ~/.ssh/config on your own computer
    Config,
    /// Show how to use opkssh, a tool that gives you a temporary SSH key after you sign in with single
    /// sign-on
    Opkssh,
}

impl Keys {
    pub fn run(self) -> Status {
        let change = match &self.verb {
            Some(Verb::Add { file }) => KeyChange::Add(read(file)?),
            Some(Verb::Remove { key }) => KeyChange::Remove(key.clone()),
            _ => KeyChange::None,
        };
        let CliContext { mut client, cluster, wall } = CliContext::open_outline()?;
        let keyring = client.keys(self.user, change)?;
        match self.verb {
            Some(Verb::Config) => output::data(&keyring.ssh_config),
            Some(Verb::Opkssh) => {
                let opkssh = keyring.opkssh.ok_or_else(|| {
                    Failure::new(
                        Kind::Unsupported,
                        "this lab doesn't use opkssh (a tool for SSH login with single sign-on)",
                    )
                    .hint("run `rota keys add` to add an SSH key instead")
                })?;
                output::message(
                    PROGRAM_NAME,
                    format_args!("on your own computer, run: {}", opkssh.command()),
                );
                output::message(
                    PROGRAM_NAME,
                    "or, if your opkssh reads ~/.opk/config.yml, save the following text in that file and \
                     run `opkssh login`:",
                );
                output::data(views::people::opkssh_config(&opkssh, &cluster.site.name));
            }
            verb => {
                for note in keyring.notes.iter() {
                    output::message(PROGRAM_NAME, note);
                }
                let row = |(key, added): &(model::SshKey, _)| {
                    vec![
                        key.fingerprint.clone(),
                        key.kind.clone(),
                        wall.format_time(*added),
                        key.comment.clone(),
                    ]
                };
                match (self.json, verb, keyring.keys.is_empty()) {
                    (true, ..) => output::json(&views::json::SshKey::all(&keyring)),
                    (_, Some(_), _) => {}
                    (_, _, true) => output::message(
                        PROGRAM_NAME,
                        "there is no SSH key; run `rota keys add FILE` to add one",
                    ),
                    _ => output::data(output::table_with_heading(
                        ["FINGERPRINT", "TYPE", "ADDED", "COMMENT"],
                        keyring.keys.iter().map(row),
                    )),
                }
            }
        }
        Ok(0)
    }

    /// Runs the command on a host. A key's file is on this machine, so it is read here and sent as input.
    pub fn run_on(self, host: &Host, arguments: &[std::ffi::OsString]) -> Status {
        let Some(Verb::Add { file }) = &self.verb else { return host.exec_rota(arguments, false) };
        let keys = read(file)?;
        let user = self.user.map(|user| format!("--user={user}"));
        let words = ["keys", "add", "-"]
            .map(String::from)
            .into_iter()
            .chain(user)
            .chain(self.json.then(|| "--json".into()));
        let mut ssh = host.rota(&Vec::from_iter(words.map(Into::into)), false)?;
        let mut ssh = ssh.stdin(Stdio::piped()).spawn().or_cannot(|| "run ssh")?;
        if let Some(mut input) = ssh.stdin.take() {
            // If ssh has ended, its exit status says so.
            let _ = input.write_all(keys.as_bytes());
        }
        Ok(ssh.wait().or_cannot(|| "run ssh")?.code().unwrap_or(1) as u8)
    }
}

/// Reads public keys from files, from standard input, or from the command line itself. They are checked here
/// as well as in the daemon, so that a private key never leaves this process.
fn read(files: &[PathBuf]) -> Result<String, Failure> {
    let typed = model::text::join(files.iter().map(|word| word.display()), " ");
    let is_typed =
        (typed.contains("AAAA") || typed.contains("PRIVATE KEY")) && !files.iter().all(|file| file.exists());
    let of_file = |path: &Path| {
        if path == "-" && io::stdin().is_terminal() {
            output::message(PROGRAM_NAME, "paste your public key, then press Enter and Ctrl-D");
        }
        let text =
            input::read(path, user_input::keys::MAX_BYTES).and_then(|saved| encoding::read_text(&saved));
        let keys = text.and_then(|text| user_input::keys::parse(&text));
        keys.map_err(|failure| if path == "-" { failure } else { failure.at(path.display()) })
    };
    let keys = match files {
        _ if is_typed => user_input::keys::parse(&typed)?,
        [] => of_file("-".as_ref())?,
        _ => files.iter().map(|file| of_file(file)).collect::<Result<Vec<_>, _>>()?.concat(),
    };
    Ok(model::text::join(keys, "\n"))
}
