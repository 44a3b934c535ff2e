//! Serves the metrics at the address that `[metrics]` gives.
//!
//! The daemon binds the port and makes each page. A child process without root reads the HTTP requests, and
//! can only ask for that page.

use std::net::{Shutdown, SocketAddr, TcpListener};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use context::{Context, Notify};
use identity::portal::start_http_server;
use linux::threads::{lock, spawn};
use model::{Failure, Finding, Kind, OrFail, Span, Time};
use protocol::{Client, MessageStream};

/// The pause before another try, after the port was in use or the process has ended.
const RETRY_AFTER: Span = Span::seconds(1);

/// Keeps the process that serves the metrics running, for as long as the settings ask for it.
pub struct MetricsServer {
    context: Arc<Context>,
    daemon_socket: PathBuf,
    state: Mutex<State>,
    wakeup: Notify,
}

enum State {
    Stopped,
    /// The process ends when `control` is shut down.
    Serving {
        address: SocketAddr,
        control: UnixStream,
    },
    Failed(Failure),
}

impl MetricsServer {
    /// Starts the thread that looks after the process. If the metrics can't be served, the daemon goes on.
    pub fn start(context: Arc<Context>, daemon_socket: &Path) -> Result<Arc<Self>, Failure> {
        let state = Mutex::new(State::Stopped);
        let wakeup = Notify::default();
        let server = Arc::new(Self { context, daemon_socket: daemon_socket.into(), state, wakeup });
        let in_thread = server.clone();
        spawn("metrics", move || in_thread.run())?;
        Ok(server)
    }

    /// Follows a change of the address in the settings.
    pub fn update(&self) {
        let mut state = lock(&self.state);
        if let State::Serving { address, control } = &*state
            && Some(*address) != self.context.settings().metrics_address
        {
            let _ = control.shutdown(Shutdown::Both);
            *state = State::Stopped;
        }
        self.wakeup.notify();
    }

    /// Says whether the metrics are served, if the settings ask for that.
    pub fn finding(&self) -> Option<Finding> {
        self.context.settings().metrics_address?;
        match &*lock(&self.state) {
            State::Stopped => None,
            State::Serving { address, .. } => {
                Some(Finding::ok("metrics", format!("available at http://{address}/metrics")))
            }
            State::Failed(failure) => {
                Some(Finding::from_failure("metrics", failure.clone(), "see the Rota daemon's log"))
            }
        }
    }

    fn run(&self) {
        let mut wakeups_seen = 0;
        loop {
            let mut next_try = Time::NEVER;
            if let Some(address) = self.context.settings().metrics_address
                && let Err(failure) = self.serve(address)
            {
                let mut state = lock(&self.state);
                if !matches!(&*state, State::Failed(earlier) if earlier.message == failure.message) {
                    tracing::error!("cannot serve the metrics: {failure}");
                }
                *state = State::Failed(failure);
                next_try = self.context.now() + RETRY_AFTER;
            }
            self.wakeup.wait(&mut wakeups_seen, next_try);
        }
    }

    /// Starts the process, and answers it until it ends. That is a failure unless [`Self::update`] ended it.
    fn serve(&self, address: SocketAddr) -> Result<(), Failure> {
        let action = || "start the process that serves the metrics";
        let listener = TcpListener::bind(address)
            .or_cannot(|| format!("listen on {address}"))
            .map_err(|failure| failure.hint("set `listen` under [metrics] to another address or port"))?;
        let (control, child_end) = UnixStream::pair().or_cannot(action)?;
        let mut wire = MessageStream::new(control.try_clone().or_cannot(action)?);
        let mut child =
            start_http_server(protocol::metrics::VERB, child_end, &self.daemon_socket).or_cannot(action)?;
        *lock(&self.state) = State::Serving { address, control };
        // The settings may have changed since `address` was read.
        if Some(address) != self.context.settings().metrics_address {
            self.update();
        }
        let mut sent = wire.send_with(&(), vec![listener.into()]);
        while sent.is_ok() && wire.receive::<()>().is_ok() {
            sent = wire.send(&self.page());
        }
        let _ = child.kill();
        let status = child.wait().or_cannot(action)?;
        match *lock(&self.state) {
            State::Stopped => Ok(()),
            _ => Err(Failure::new(
                Kind::System,
                format!(
                    "the process that serves the metrics ended ({status}), so Rota is restarting that \
                     process automatically"
                ),
            )),
        }
    }

    /// Makes the page with the daemon's own rights, so that its totals are complete. Whoever reaches the port
    /// reads it, so it names nobody where the site keeps people's usage private.
    fn page(&self) -> Result<String, Failure> {
        let with_names = !self.context.settings().privacy.usage;
        views::metrics::page(&mut Client::connect_to(&self.daemon_socket)?, self.context.now(), with_names)
    }
}
