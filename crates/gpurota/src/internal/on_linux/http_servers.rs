//! The processes that serve HTTP for the daemon: the portal and the metrics.
//!
//! The daemon starts each with a socket as its standard input, and the process ends when that socket closes.

use std::net::TcpListener;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, mpsc};

use cli_core::Status;
use linux::threads::{lock, spawn};
use linux::user::{self, Identity};
use model::{Failure, Gid, Kind, OrFail, Uid};
use protocol::MessageStream;

const HEAR: &str = "get a message from the Rota daemon (only the daemon may start this command)";

pub fn serve_portal() -> Status {
    let mut daemon = daemon_socket()?;
    let setup = daemon.receive().or_cannot(|| HEAR)?;
    let listener = TcpListener::from(daemon.take_descriptor().or_cannot(|| HEAR)?);
    give_up_root("the portal", c"rota-portal")?;
    spawn("daemon", move || {
        let _ = daemon.receive::<()>();
        std::process::exit(0)
    })?;
    ::portal::serve(setup, listener).map(|never| match never {}).or_cannot(|| "serve the portal")
}

pub fn serve_metrics() -> Status {
    let (mut answers, requests) = (daemon_socket()?, daemon_socket()?);
    answers.receive::<()>().or_cannot(|| HEAR)?;
    let listener = TcpListener::from(answers.take_descriptor().or_cannot(|| HEAR)?);
    give_up_root("the metrics", c"rota-metrics")?;
    let (sender, pages) = mpsc::channel();
    spawn("daemon", move || {
        while answers.receive().is_ok_and(|page| sender.send(page).is_ok()) {}
        std::process::exit(0)
    })?;
    let daemon = Mutex::new((requests, pages));
    let ask = move || {
        let (requests, pages) = &mut *lock(&daemon);
        requests.send(&()).and_then(|()| pages.recv().map_err(std::io::Error::other)).or_cannot(|| HEAR)?
    };
    cli_admin::metrics::serve(listener, Arc::new(ask)).map(|()| 0).or_cannot(|| "serve the metrics")
}

fn daemon_socket() -> Result<MessageStream, Failure> {
    let input = std::io::stdin().as_fd().try_clone_to_owned().or_cannot(|| HEAR)?;
    Ok(MessageStream::accepting_descriptors(input.into()))
}

/// Makes the process run as an id that nobody has, before it reads anything from the network.
fn give_up_root(server: &str, process_name: &std::ffi::CStr) -> Result<(), Failure> {
    if user::is_root() {
        let id = user::unused_id().ok_or_else(|| {
            Failure::new(
                Kind::System,
                format!("cannot find an unused user id for {server}, which must not run as root"),
            )
            .hint(
                "run `getent passwd` to check that this machine can look up users (for example in LDAP); \
                 Rota tries again automatically",
            )
        })?;
        let name = format!("the user for {server}");
        Identity {
            uid: Uid(id),
            gid: Gid(id),
            groups: Vec::new(),
            name,
            home: "/".into(),
            shell: "/".into(),
        }
        .switch_to()?;
    }
    let _ = (nix::sys::prctl::set_name(process_name), nix::sys::prctl::set_no_new_privs());
    // The portal's memory holds the TLS key, and visitors' secrets as they pass.
    nix::sys::prctl::set_dumpable(false).or_cannot(|| format!("hide the memory of {server}"))
}
