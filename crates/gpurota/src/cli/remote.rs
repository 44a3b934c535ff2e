//! Implements the commands that do part of their work on the user's own computer when there is a `--host`:
//! `rota host`, `push`, `pull`, `forward`, and the tunnel to an app.

use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{fs, io};

use clap::Args;
use cli_core::remote::copy::{Direction, copy};
use cli_core::remote::{self, Host, SSH_FAILED, tunnel};
use cli_core::signals::Signals;
use cli_core::{PROGRAM_NAME, Status, output};
use model::{Failure, JobId, Kind, OrFail};
use user_env::folders;

use crate::cli::apps::{LinkFlags, WATCH_VERB, confirm_stop};

/// The hidden flag that makes the server print an app's link as JSON and return, whatever else was typed.
pub const FOR_TUNNEL: &str = "for-tunnel";
/// The hidden verb that keeps a tunnel open in the background.
pub const HOLD_VERB: &str = "hold-tunnel";

/// Returns the host, or fails for a command that makes no sense without one.
pub fn required_host(host: Option<Host>) -> Result<Host, Failure> {
    host.ok_or_else(|| {
        Failure::new(Kind::Input, "this command is for your own computer, and needs a host to connect to")
            .hint("add --host NAME, or run `rota host NAME` to save a host")
    })
}

/// The arguments of `rota host`.
#[derive(Args)]
pub struct SetHost {
    /// The host to save, written as for ssh, such as ada@gpu.example.org
    name: Option<Host>,
    /// Forget the saved host, so that commands run on this machine again
    #[arg(long, conflicts_with = "name")]
    forget: bool,
}

impl SetHost {
    pub fn run(self) -> Status {
        let file = Host::file().ok_or_else(folders::no_home_failure)?;
        let action = || format!("change {}", file.display());
        if let Some(host) = self.name {
            if let Some(folder) = file.parent() {
                fs::create_dir_all(folder).or_cannot(action)?;
            }
            fs::write(&file, format!("{host}\n")).or_cannot(action)?;
        } else if self.forget && Host::saved().is_some() {
            fs::remove_file(&file).or_cannot(action)?;
        }
        match Host::chosen(None)? {
            None => output::message(PROGRAM_NAME, "no host is set, so commands run on this machine"),
            Some(host) => {
                output::line(host);
                if std::env::var_os(remote::VARIABLE).is_some() {
                    output::message(
                        PROGRAM_NAME,
                        format_args!("this host comes from the environment variable {}", remote::VARIABLE),
                    );
                }
            }
        }
        Ok(0)
    }
}

/// The arguments of `rota push` and `rota pull`.
#[derive(Args)]
pub struct Copy {
    /// The files and folders to copy, even if git ignores them [default: all files that git does not ignore]
    paths: Vec<PathBuf>,
    /// Overwrite files even if they are newer at the destination
    #[arg(long)]
    force: bool,
}

impl Copy {
    pub fn run(self, host: &Host, direction: Direction) -> Status {
        copy(host, direction, &self.paths, self.force)?;
        Ok(0)
    }
}

/// The arguments of `rota forward`.
#[derive(Args)]
pub struct Forward {
    /// The port on the host. The program that listens there can be inside or outside a job
    port: std::num::NonZeroU16,
    /// The port on your computer [default: the same number, if it is free]
    #[arg(long, short = 'l', value_name = "PORT")]
    local: Option<u16>,
}

impl Forward {
    pub fn run(self, host: &Host) -> Status {
        let listener = match self.local {
            Some(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port))
                .or_cannot(|| format!("listen on port {port}"))?,
            None => tunnel::listen(self.port.get())?,
        };
        host.connect()?;
        let here = listener.local_addr().or_cannot(|| "listen")?;
        tunnel::open(host, listener, format!("localhost:{}", self.port), true)?;
        output::message(
            PROGRAM_NAME,
            format_args!("forwarding this address to port {} of {host}; press Ctrl-C to stop:", self.port),
        );
        output::line(format_args!("http://{here}/"));
        Ok(tunnel::keep_alive(host, None, &mut Signals::catch(&[libc::SIGINT, libc::SIGCHLD])?)?.unwrap_or(0))
    }
}

/// Asks the host to start or find an app, opens a tunnel to it, and gives a link through that tunnel.
pub fn app(host: &Host, arguments: &[OsString], link_flags: LinkFlags, passes_input: bool) -> Status {
    let mut signals = Signals::catch(&[libc::SIGINT, libc::SIGCHLD])?;
    let arguments = [&[format!("--{FOR_TUNNEL}").into()], arguments].concat();
    let response = host
        .rota(&arguments, false)?
        .stdin(if passes_input { Stdio::inherit() } else { Stdio::null() })
        .stderr(Stdio::inherit())
        .output()
        .or_cannot(|| "run ssh")?;
    if !response.status.success() {
        let status = response.status.code().map_or(SSH_FAILED, |code| code as u8);
        if status == SSH_FAILED {
            output::message(
                PROGRAM_NAME,
                "if a job was submitted, it is still in the queue; run this command again to reconnect, or \
                 run `rota app stop` to stop the job",
            )
        }
        return Ok(status);
    }
    // The shell's start-up files on the host may have printed something before the JSON.
    let start = response.stdout.windows(3).rposition(|bytes| bytes == b"{\n ").unwrap_or(0);
    let link: views::json::AppLink = serde_json::from_slice(&response.stdout[start..])
        .or_cannot(|| format!("understand the reply from {host}"))?;
    let listener = tunnel::listen(link.port)?;
    let target = format!("{}:{}", link.host, link.port);
    let job = JobId(link.job);
    let link = link.through(listener.local_addr().or_cannot(|| "listen")?.port());
    if link_flags.detach {
        let mut background = Command::new(protocol::current_program()?);
        background
            .args([HOLD_VERB, &host.to_string(), &target, &job.to_string()])
            .stdin(OwnedFd::from(listener));
        background
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .or_cannot(|| "keep the SSH tunnel open")?;
        link_flags.show(&link)?;
        return Ok(0);
    }
    tunnel::open(host, listener, target, false)?;
    link_flags.show(&link)?;
    match tunnel::keep_alive(host, Some(&app_verb(WATCH_VERB, job)), &mut signals)? {
        Some(status) => Ok(status),
        None if confirm_stop(job, &mut signals) => host.run(&app_verb("stop", job), false),
        None => Ok(0),
    }
}

fn app_verb(verb: &str, job: JobId) -> [OsString; 3] {
    ["app".into(), verb.into(), job.to_string().into()]
}

/// Holds the port on its standard input in the background, until the job ends.
#[derive(Args)]
pub struct HoldTunnel {
    destination: Host,
    target: String,
    job: u32,
}

impl HoldTunnel {
    pub fn run(self) -> Status {
        // In a session of its own, this process outlives the terminal's window, and ssh cannot prompt there.
        let _ = rustix::process::setsid();
        let listener = io::stdin().as_fd().try_clone_to_owned().or_cannot(|| "use the forwarded port")?;
        let mut signals = Signals::catch(&[libc::SIGCHLD])?;
        tunnel::open(&self.destination, listener.into(), self.target, false)?;
        Ok(tunnel::keep_alive(&self.destination, Some(&app_verb(WATCH_VERB, JobId(self.job))), &mut signals)?
            .unwrap_or(0))
    }
}
