//! Keeps a node connected to the daemon, and sends its reports.

use std::convert::Infallible;
use std::io::ErrorKind;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use guard::{GpuMonitor, HardwareChanges};
use link::Key;
use linux::gpus::Sensor;
use linux::machine;
use linux::threads::{lock, spawn};
use model::{Failure, Kind, OrFail, Span};
use protocol::MessageStream;

use super::{AgentState, Enforced, Membership, describe_this_machine, load_settings};
use crate::messages::{NodeDescription, NodeReport, PROTOCOL_VERSION, StreamHeader};

const FIRST_RETRY_DELAY: Duration = Duration::from_millis(250);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(4);
/// How long a node waits for the answer to its hello.
const HELLO_TIMEOUT: Duration = Duration::from_secs(30);
const MIN_REPORT_INTERVAL: Span = Span(100);

impl AgentState {
    /// Closes the link to the daemon. [`Self::keep_connected`] then connects again.
    pub(super) fn disconnect(&self) {
        if let Some(link) = lock(&self.link).take() {
            link.close();
        }
    }

    /// Opens a stream to the daemon, and sends its first message.
    pub(super) fn open(&self, opening: &StreamHeader) -> std::io::Result<UnixStream> {
        let mut wire = MessageStream::new(lock(&self.link).as_ref().ok_or(ErrorKind::NotConnected)?.open()?);
        wire.send(opening)?;
        Ok(wire.into_stream())
    }

    /// Connects to the daemon and reports to it, and starts over whenever that fails. It never returns.
    pub(super) fn keep_connected(self: Arc<Self>) {
        let mut sensor = Sensor::new(|| ());
        let mut changes = HardwareChanges::default();
        let mut delay = FIRST_RETRY_DELAY;
        loop {
            let failure = match self.connect() {
                Ok((stream, description)) => {
                    tracing::info!("connected to the Rota daemon at {}", self.membership.token.address);
                    delay = FIRST_RETRY_DELAY;
                    *lock(&self.link_problem) = None;
                    changes.note_discovery();
                    let wire = MessageStream::new(stream);
                    let Err(failure) = self.send_reports(wire, &description, &mut sensor, &mut changes);
                    failure
                }
                Err(failure) => failure,
            };
            self.disconnect();
            let is_new_problem = lock(&self.link_problem).replace(failure.clone()).as_ref() != Some(&failure);
            if is_new_problem && !self.is_retired.load(std::sync::atomic::Ordering::SeqCst) {
                tracing::warn!(
                    "{failure}; jobs and GPU access on this node still follow the last bookings that it \
                     received"
                );
            }
            self.enforce(None);
            // The delay is partly random, so that a site's nodes don't all connect at once.
            std::thread::sleep(delay.mul_f64(0.5 + fastrand::f64()));
            delay = (delay * 2).min(MAX_RETRY_DELAY);
        }
    }

    /// Connects to the daemon, starts to answer its calls, and introduces this machine. Returns the stream on
    /// which reports are sent, and the description that the daemon was given.
    fn connect(self: &Arc<Self>) -> Result<(UnixStream, NodeDescription), Failure> {
        let Membership { secret_key, token, .. } = &self.membership;
        let action = || format!("connect to the Rota daemon at {}", token.address);
        let key = Key::read(secret_key).or_cannot(action)?;
        let (link, _) = link::dial(&token.address, &key, token.server, "").or_cannot(action)?;
        let link = Arc::new(link);
        let description = self.discover();
        *lock(&self.link) = Some(link.clone());
        let agent = self.clone();
        spawn("calls", move || agent.answer_all(&link))?;
        let hello = serde_json::value::to_raw_value(&description).or_cannot(action)?;
        let stream = self.open(&StreamHeader::Hello(PROTOCOL_VERSION, hello)).or_cannot(action)?;
        stream.set_read_timeout(Some(HELLO_TIMEOUT)).or_cannot(action)?;
        let answer: Result<(), Failure> = MessageStream::receive_unbuffered(&stream).or_cannot(action)?;
        answer?;
        Ok((stream, description))
    }

    /// Reads the configuration and finds the GPUs again, and describes the machine as it is now.
    fn discover(&self) -> NodeDescription {
        // Loading the settings opens the driver, which must stay closed during maintenance.
        if !self.enforce(None).spec.releases_driver {
            self.reload_settings();
        }
        describe_this_machine(&self.settings(), self.state_dir.jobs())
    }

    fn reload_settings(&self) {
        let loaded = load_settings(&self.source, &self.membership.name, &lock(&self.store));
        match loaded {
            Ok(settings) => {
                self.provisioner.set_scope(&settings.guard.scope);
                *lock(&self.settings) = settings.clone();
                if let Err(failure) = self.queue.follow_settings(&settings) {
                    tracing::warn!("{failure}");
                }
            }
            Err(failure) => tracing::error!(
                "cannot reload the configuration, so the old configuration is still in use: {failure}"
            ),
        }
    }

    /// Sends a report at every interval, until the link fails or the machine no longer fits its description.
    fn send_reports(
        &self,
        mut wire: MessageStream,
        described: &NodeDescription,
        sensor: &mut Sensor,
        changes: &mut HardwareChanges,
    ) -> Result<Infallible, Failure> {
        let action = || "stay connected to the Rota daemon";
        loop {
            let Enforced { spec, view } = self.enforce(None);
            let settings = self.settings();
            let monitor = GpuMonitor {
                scope: &settings.guard.scope,
                runtime: self.runtime.get().map(Arc::as_ref),
                installed_at: self.installed_at,
            };
            let observation = monitor.observe(sensor, &settings.site.node.gpus, &spec);
            let may_have_changed = changes.needs_discovery(&settings, &spec, &observation);
            let enforcement = self.runtime.get().map(|runtime| runtime.cgroups.enforcement.clone());
            wire.stream().set_read_timeout(Some(spec.link_timeout())).or_cannot(action)?;
            wire.send(&NodeReport { at: machine::now(), observation, guard: view, enforcement })
                .or_cannot(action)?;
            wire.receive::<()>().or_cannot(action)?;
            if may_have_changed {
                // A new link would cut off the machine's shells and notebooks, so it is made only if needed.
                let found = self.discover();
                if (&found.node, &found.files) != (&described.node, &described.files) {
                    let message = "the GPUs have changed, so this node is reconnecting to the server \
                        automatically to report them";
                    return Err(Failure::new(Kind::Busy, message));
                }
                tracing::info!("detected the GPUs again, and found no change");
            }
            // The daemon sends nothing unasked, so this read is a pause that ends early if the link closes.
            let pause = spec.interval.max(MIN_REPORT_INTERVAL);
            wire.stream().set_read_timeout(Some(pause.into())).or_cannot(action)?;
            if let Err(error) = wire.fill()
                && error.kind() != ErrorKind::WouldBlock
            {
                return Err(error).or_cannot(action);
            }
        }
    }
}
