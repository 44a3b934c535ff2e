//! One client's connection. It reads the requests in order, authorizes each, and sends back any failure.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use access::Caller;
use config::Settings;
use model::text::excerpt;
use model::{Failure, JobId, Kind, UserRef};
use protocol::portal::CredentialRecord;
use protocol::{Envelope, MessageStream, PROTOCOL_VERSION, Reply, Request};
use store::StoreError;

use super::Service;
use super::handlers::ProgramCache;
use super::rate_limit::{MAX_SMALL_REQUEST_BYTES, Permit};

/// The state of one client's connection. The handlers of requests are its methods.
pub(super) struct Connection<'a> {
    pub service: &'a Arc<Service>,
    pub caller: Caller,
    /// The settings that `caller` was worked out from.
    caller_settings: Weak<Settings>,
    /// The node that the connection came through, if it did not come to the daemon's own socket.
    pub via_node: Option<String>,
    pub wire: MessageStream,
    /// The API token that the caller signed in with, if they used one.
    pub token: Option<CredentialRecord>,
    /// Whether the engines have been brought up to date for this connection.
    has_caught_up: bool,
    /// Whether the daemon must restart once the current request is answered.
    pub must_restart: bool,
    /// The interactive job to cancel if the client goes away.
    pub interactive_job: Option<JobId>,
    pub programs: ProgramCache,
    /// The permit of the current request, if the request is large or costly.
    permit: Option<Permit>,
}

/// Why a request got no ordinary reply.
pub(super) enum RequestError {
    /// The request failed, and the client is told why.
    Failed(Failure),
    /// The client can no longer be reached.
    Disconnected,
}

impl From<Failure> for RequestError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<StoreError> for RequestError {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.failure())
    }
}

impl From<io::Error> for RequestError {
    fn from(_: io::Error) -> Self {
        Self::Disconnected
    }
}

/// An envelope whose request has not been parsed. The protocol version is checked first, so that a client of
/// another release is told why it isn't understood.
type RawEnvelope = Envelope<Box<serde_json::value::RawValue>>;

impl<'a> Connection<'a> {
    pub fn new(
        service: &'a Arc<Service>,
        caller: Caller,
        caller_settings: Weak<Settings>,
        via_node: Option<String>,
        wire: MessageStream,
    ) -> Self {
        Self {
            service,
            caller,
            caller_settings,
            via_node,
            wire,
            token: None,
            has_caught_up: false,
            must_restart: false,
            interactive_job: None,
            programs: ProgramCache::default(),
            permit: None,
        }
    }

    /// Answers requests until the client goes away, and then cancels the client's interactive job.
    pub fn run(mut self) {
        loop {
            let result = match self.receive() {
                Ok((envelope, size)) => self.answer(&envelope, size),
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    let _ = self.wire.send(&Reply::Failed(unreadable(&error)));
                    break;
                }
                Err(_) => break,
            };
            self.permit = None;
            if self.must_restart {
                self.service.must_restart.store(true, Ordering::SeqCst);
                let _ = signal_hook::low_level::raise(signal_hook::consts::SIGTERM);
            }
            let is_connected = match result {
                Ok(()) => true,
                Err(RequestError::Failed(failure)) => self.wire.send(&Reply::Failed(failure)).is_ok(),
                Err(RequestError::Disconnected) => false,
            };
            if !is_connected {
                break;
            }
        }
        self.permit = None;
        self.set_interactive_job(None);
    }

    /// Reads the next request, and returns it with its size in bytes.
    fn receive(&mut self) -> io::Result<(RawEnvelope, usize)> {
        let size = self.wire.next_size()?;
        if size > MAX_SMALL_REQUEST_BYTES {
            self.permit = Some(self.service.rate_limiter.acquire(self.caller.uid));
        }
        Ok((self.wire.receive()?, size))
    }

    /// Takes the steps that all requests share, and then passes the request to its handler.
    fn answer(&mut self, envelope: &RawEnvelope, size: usize) -> Result<(), RequestError> {
        let request = parse_request(envelope)?;
        if request.is_costly() && self.permit.is_none() {
            self.permit = Some(self.service.rate_limiter.acquire(self.caller.uid));
        }
        self.refresh_caller();
        let context = &self.service.context;
        access::authorize(
            &self.caller,
            &request,
            self.via_node.as_deref(),
            &context.settings(),
            context.now(),
        )?;
        // A command must see what the command before it did, even if that was one of Slurm's own. The
        // portal's pages may lag.
        if request.is_about_jobs() && !self.caller.is_through_portal() && !self.has_caught_up {
            self.has_caught_up = true;
            self.service.engines.catch_up();
        }
        self.dispatch(request, size)
    }

    /// Works out the caller's roles again if the settings have changed.
    fn refresh_caller(&mut self) {
        let settings = self.service.context.settings();
        if self.caller_settings.as_ptr() != Arc::as_ptr(&settings) {
            self.caller = self.caller.refreshed(&settings, self.service.context.now());
            self.caller_settings = Arc::downgrade(&settings);
        }
    }

    /// Sends a request's last reply. The permit is given up first, since a client may be slow to read.
    pub fn send_reply(&mut self, reply: &Reply) -> Result<(), RequestError> {
        self.permit = None;
        Ok(self.wire.send(reply)?)
    }

    /// Replies with a file descriptor. Fails for a client on another machine.
    pub fn send_descriptor(&mut self, descriptor: OwnedFd) -> Result<(), RequestError> {
        if self.via_node.is_some() {
            let local = &self.service.context.settings().site.node;
            let message = format!("this works only on the server, {}", local.name);
            return Err(Failure::new(Kind::Unsupported, message).into());
        }
        Ok(self.wire.send_with(&Reply::Done, vec![descriptor])?)
    }

    /// Returns the caller's name and uid.
    pub fn user(&self) -> Result<UserRef, Failure> {
        Ok(UserRef::from(&self.caller.person()?))
    }
}

fn parse_request(envelope: &RawEnvelope) -> Result<Request, Failure> {
    if envelope.protocol != PROTOCOL_VERSION {
        let message = format!(
            "this command uses protocol version {}, but the Rota daemon uses version {PROTOCOL_VERSION}",
            envelope.protocol
        );
        return Err(Failure::new(Kind::Unsupported, message).hint(
            "if Rota was upgraded, the daemon must be restarted: an administrator can run \
             `sudo systemctl restart rota`",
        ));
    }
    serde_json::from_str(envelope.request.get()).map_err(|error| unreadable(&error))
}

fn unreadable(error: &dyn std::error::Error) -> Failure {
    Failure::new(
        Kind::Input,
        format!("the Rota daemon cannot read the request: {}", excerpt(&error.to_string())),
    )
    .hint(
        "check that this command and the daemon are the same version of Rota; if they are, please report \
        this bug",
    )
}
