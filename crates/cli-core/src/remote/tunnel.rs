//! Forwards a port of this machine to a port of a host.
//!
//! This process holds the port, and not ssh, so that nobody can take it while the connection is down.

use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use model::{Failure, OrFail};

use super::{Host, RemoteCall, SSH_FAILED, Task};
use crate::signals::{Signals, Wakeup};
use crate::{output, splice};

const MIN_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(15);
/// How long to keep reconnecting. A laptop may sleep overnight, but a forgotten tunnel should not try for
/// ever.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

/// Listens on the preferred port if it is free, so that links and bookmarks stay valid, and else on any port.
pub fn listen(preferred: u16) -> Result<TcpListener, Failure> {
    let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    bind(preferred).or_else(|_| bind(0)).or_cannot(|| "listen on a local port")
}

/// Forwards each connection to `target`, as seen from the host, for as long as this process lives. With
/// `warns`, the first refused connection is reported.
pub fn open(host: &Host, listener: TcpListener, target: String, warns: bool) -> Result<(), Failure> {
    let host = host.clone();
    let has_warned = Arc::new(AtomicBool::new(!warns));
    let carry = move |stream: TcpStream| -> io::Result<()> {
        // This ssh must not ask for a password. Only `keep_alive` does that.
        let mut ssh = Command::new("ssh");
        let began = Instant::now();
        ssh.arg("-oBatchMode=yes").args(super::options()).args(["-W", &target, "--", &host.0]);
        let mut child = ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let warning = format!(
            "cannot connect to {target} on {host}: no program is listening there, or the host's SSH server \
             does not allow port forwarding"
        );
        let has_warned = has_warned.clone();
        thread::Builder::new().spawn(move || {
            let has_failed = child.wait().is_ok_and(|status| status.code() == Some(SSH_FAILED.into()));
            if has_failed && began.elapsed() < MIN_BACKOFF && !has_warned.swap(true, Ordering::Relaxed) {
                output::warn("rota", [warning]);
            }
        })?;
        stream.set_nodelay(true)?;
        splice::one_way(stream.try_clone()?, input)?;
        splice::one_way(output, stream)
    };
    let accept = move || {
        for _ in listener.incoming().filter_map(|stream| stream.and_then(&carry).err()) {
            thread::sleep(MIN_BACKOFF);
        }
    };
    thread::Builder::new().spawn(accept).map(drop).or_cannot(|| "start port forwarding")
}

/// Keeps a connection open, and makes it again whenever it drops. On the host it runs `rota` with these
/// arguments, or only waits if there are none.
///
/// Returns the command's exit status, or `None` after a signal. `signals` must catch SIGCHLD.
pub fn keep_alive(
    host: &Host,
    arguments: Option<&[OsString]>,
    signals: &mut Signals,
) -> Result<Option<u8>, Failure> {
    let mut backoff = MIN_BACKOFF;
    let mut was_up = Instant::now();
    loop {
        let ssh = match arguments {
            Some(arguments) => host.rota(arguments, false),
            None => host.call(RemoteCall::new(host, Vec::new(), Task::Wait), false),
        };
        let began = Instant::now();
        let status = match ssh {
            Ok(ssh) => run_until_signal(ssh, signals)?,
            Err(_) => Some(SSH_FAILED),
        };
        let Some(status) = status else { return Ok(None) };
        if began.elapsed() > MAX_BACKOFF {
            backoff = MIN_BACKOFF;
            was_up = Instant::now();
        }
        if status != SSH_FAILED || was_up.elapsed() > RECONNECT_TIMEOUT {
            return Ok(Some(status));
        }
        if backoff == MIN_BACKOFF {
            output::message("rota", format_args!("lost the connection to {host}; reconnecting"));
        }
        let until = Instant::now() + backoff;
        while let Some(left) = until.checked_duration_since(Instant::now()) {
            if is_interrupted(signals.wait(None, Some(left))) {
                return Ok(None);
            }
        }
        backoff = (backoff * 2).min(MAX_BACKOFF);
    }
}

/// Runs ssh and returns its exit status. After a signal, it kills ssh and returns `None`.
fn run_until_signal(mut ssh: Command, signals: &mut Signals) -> Result<Option<u8>, Failure> {
    let mut child = ssh.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().or_cannot(|| "run ssh")?;
    loop {
        if is_interrupted(signals.wait(None, Some(MAX_BACKOFF))) {
            let _ = child.kill().and_then(|()| child.wait());
            return Ok(None);
        }
        if let Some(status) = child.try_wait().or_cannot(|| "wait for ssh")? {
            return Ok(Some(status.code().map_or(SSH_FAILED, |code| code as u8)));
        }
    }
}

fn is_interrupted(woken: Wakeup) -> bool {
    matches!(woken, Wakeup::Signal(signal) if signal != libc::SIGCHLD)
}
