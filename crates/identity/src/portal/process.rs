//! Runs the portal as a child process of the daemon, and starts it again when it dies or its settings change.

use std::net::{Shutdown, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use config::PortalSettings;
use context::Context;
use linux::threads::{lock, spawn};
use model::{Failure, Kind, OrFail};
use protocol::MessageStream;

/// The pause before a restart, so that a portal that can't start does not keep the daemon busy.
const RESTART_DELAY: Duration = Duration::from_secs(1);
const BIND_RETRIES: usize = 10;
const BIND_RETRY_DELAY: Duration = Duration::from_millis(10);
/// How many of the next higher ports a portal that may move tries, before it takes any free port.
const NEARBY_PORTS: u16 = 19;

struct Running {
    settings: PortalSettings,
    listener: Arc<TcpListener>,
    /// The socket that is the process's standard input. The process ends when it closes.
    control: UnixStream,
}

/// The portal's process, or the reason why there is none.
pub struct PortalProcess {
    context: Arc<Context>,
    daemon_socket: PathBuf,
    running: Mutex<Result<Running, Failure>>,
}

fn switched_off() -> Failure {
    Failure::new(Kind::Unsupported, "the portal is turned off").hint(
        "to turn it on, an administrator can remove enabled = false under [portal] in the configuration",
    )
}

impl PortalProcess {
    /// Starts the portal. If it can't start, the daemon goes on without it, and [`Self::url`] says why.
    pub fn start(context: Arc<Context>, daemon_socket: &Path) -> Arc<Self> {
        let running = Mutex::new(Err(switched_off()));
        let portal = Arc::new(Self { context, daemon_socket: daemon_socket.into(), running });
        portal.update();
        portal
    }

    /// Returns the portal's address, without a slash at its end.
    pub fn url(&self) -> Result<String, Failure> {
        let running = lock(&self.running);
        let Running { settings, listener, .. } = running.as_ref().map_err(Failure::clone)?;
        match &settings.setup.url {
            Some(url) => Ok(url.clone()),
            None => Ok(format!("http://{}", listener.local_addr().or_cannot(|| "find the portal's port")?)),
        }
    }

    /// Restarts the portal if it is not running or its settings have changed, for example by a new
    /// certificate.
    pub fn update(self: &Arc<Self>) {
        let mut running = lock(&self.running);
        if !running.as_ref().is_ok_and(|running| running.settings == self.context.settings().portal) {
            self.restart(&mut running);
        }
    }

    /// Ends the old process, and starts a new one if the portal is switched on. The listening socket is kept
    /// if its address stays the same.
    fn restart(self: &Arc<Self>, running: &mut Result<Running, Failure>) {
        let settings = self.context.settings().portal.clone();
        let mut kept_listener = None;
        if let Ok(old) = std::mem::replace(running, Err(switched_off())) {
            let _ = old.control.shutdown(Shutdown::Both);
            if old.settings.listen == settings.listen {
                kept_listener = Some(old.listener);
            }
        }
        let Some(address) = settings.listen else { return };
        let listener = match kept_listener {
            Some(listener) => Ok(listener),
            None => bind(address, settings.may_move),
        };
        *running = listener.and_then(|listener| self.launch(settings, listener));
        if let Err(failure) = running {
            tracing::error!("the portal is not running: {failure}");
        }
    }

    /// Starts the process, and sends it its settings and the listening socket.
    fn launch(
        self: &Arc<Self>,
        settings: PortalSettings,
        listener: Arc<TcpListener>,
    ) -> Result<Running, Failure> {
        let action = || "start the portal";
        let (control, child_end) = UnixStream::pair().or_cannot(action)?;
        let child =
            start_http_server(protocol::portal::VERB, child_end, &self.daemon_socket).or_cannot(action)?;
        let descriptor = listener.try_clone().or_cannot(action)?.into();
        let sent = control
            .try_clone()
            .and_then(|socket| MessageStream::new(socket).send_with(&settings.setup, vec![descriptor]));
        // The child must be waited for even if its settings could not be sent.
        let portal = self.clone();
        let watched = control.try_clone().or_cannot(action)?;
        spawn("portal", move || portal.restart_after_exit(child, &watched))?;
        sent.or_cannot(action)?;
        Ok(Running { settings, listener, control })
    }

    /// Waits for the child to end, and then starts another, unless the child had already been replaced or
    /// stopped.
    fn restart_after_exit(self: Arc<Self>, mut child: Child, control: &UnixStream) {
        let status = child.wait();
        std::thread::sleep(RESTART_DELAY);
        let mut running = lock(&self.running);
        let inode = |socket: &UnixStream| rustix::fs::fstat(socket).ok().map(|found| found.st_ino);
        if running.as_ref().is_ok_and(|running| inode(&running.control) == inode(control)) {
            let status = status.map_or("lost".into(), |status| status.to_string());
            tracing::warn!("the portal's process ended ({status}), so Rota starts it again");
            self.restart(&mut running);
        }
    }
}

/// Starts this program in the hidden role `verb`, with `control` as its standard input and none of the
/// daemon's environment.
pub fn start_http_server(verb: &str, control: UnixStream, daemon_socket: &Path) -> std::io::Result<Child> {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("rota").arg(verb).current_dir("/").process_group(0);
    command
        .env_clear()
        .env(protocol::socket::SOCKET_VARIABLE, daemon_socket)
        .envs(std::env::var_os("TZ").map(|zone| ("TZ", zone)));
    command.stdin(OwnedFd::from(control)).stdout(Stdio::null()).spawn()
}

/// Listens at the address. If its port is in use and the portal `may_move`, it listens on another port.
fn bind(address: SocketAddr, may_move: bool) -> Result<Arc<TcpListener>, Failure> {
    let mut bound = TcpListener::bind(address);
    // The portal of the previous daemon frees the port within moments. That is worth waiting for, because
    // browsers keep each session's key for one port only.
    for _ in 0..BIND_RETRIES {
        if bound.is_err() {
            std::thread::sleep(BIND_RETRY_DELAY);
            bound = TcpListener::bind(address);
        }
    }
    if may_move {
        let nearby = (1..=NEARBY_PORTS).map(|offset| address.port().saturating_add(offset));
        for port in nearby.chain([0]) {
            bound = bound.or_else(|_| TcpListener::bind((address.ip(), port)));
        }
    }
    bound
        .map(Arc::new)
        .or_cannot(|| format!("listen on {address}"))
        .map_err(|failure| failure.hint("set `listen` under [portal] to another address or port"))
}
