//! The state that all requests share.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use hyper::http::response::Parts;
use model::{Failure, JobRef, Kind, OrFail};
use protocol::LogStream;
use protocol::portal::{Credential, PortalStartup};
use tokio_rustls::TlsAcceptor;

/// The most attempts to sign in that one address may make within [`ATTEMPTS_WINDOW`].
const MAX_ATTEMPTS: u32 = 30;
const ATTEMPTS_WINDOW: Duration = Duration::from_secs(60);
const TICKET_LIFETIME: Duration = Duration::from_secs(60);
const MAX_TICKETS: usize = 1000;

/// The running portal's settings, and the little that it remembers between requests.
pub(crate) struct Portal {
    pub setup: PortalStartup,
    /// The address that the portal listens on.
    pub address: SocketAddr,
    /// This is set if the portal itself speaks TLS, and not a proxy in front of it.
    pub tls: Option<TlsAcceptor>,
    pub sign_in_limiter: SignInLimiter,
    pub download_tickets: DownloadTickets,
    pub recent_requests: RecentRequests,
    /// The personal ports for which the portal has opened a second port with TLS.
    pub ports_with_tls: Mutex<BTreeSet<u16>>,
}

/// Locks a mutex even if it is poisoned. Nothing that the portal does under a lock can be left half done.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Limits how often each address may try to sign in.
#[derive(Default)]
pub(crate) struct SignInLimiter(Mutex<HashMap<IpAddr, Attempts>>);

/// The attempts that one address has made in its current window.
struct Attempts {
    since: Instant,
    count: u32,
}

impl SignInLimiter {
    /// Counts an attempt from this address, and returns whether the attempt may go ahead.
    pub fn allow(&self, address: IpAddr) -> bool {
        let mut by_address = lock(&self.0);
        by_address.retain(|_, attempts| attempts.since.elapsed() < ATTEMPTS_WINDOW);
        let attempts = by_address.entry(address).or_insert(Attempts { since: Instant::now(), count: 0 });
        attempts.count = attempts.count.saturating_add(1);
        attempts.count <= MAX_ATTEMPTS
    }

    /// Takes an attempt that succeeded off the count, so that a whole class can sign in from one address.
    pub fn refund(&self, address: IpAddr) {
        if let Some(attempts) = lock(&self.0).get_mut(&address) {
            attempts.count = attempts.count.saturating_sub(1);
        }
    }
}

/// The downloads that are about to begin, by the secret in their address.
///
/// A browser cannot add the session's key to a download. So the page's script first trades the key for an
/// address that works once.
#[derive(Default)]
pub(crate) struct DownloadTickets(Mutex<HashMap<String, DownloadTicket>>);

/// The permission to download one thing as one visitor.
pub(crate) struct DownloadTicket {
    issued: Instant,
    pub credential: Credential,
    pub target: DownloadTarget,
}

/// The thing that a ticket downloads.
pub(crate) enum DownloadTarget {
    /// The file at this path is downloaded.
    File(String),
    /// One whole log of this job is downloaded.
    Log(JobRef, LogStream),
    /// The table of this array's tasks is downloaded.
    Table(model::JobId),
}

impl DownloadTickets {
    /// Stores a new ticket, and returns its secret.
    pub fn issue(&self, credential: Credential, target: DownloadTarget) -> Result<String, Failure> {
        let mut random = [0_u8; 32];
        getrandom::fill(&mut random).or_cannot(|| "get random numbers")?;
        let secret: String = random.iter().map(|byte| format!("{byte:02x}")).collect();
        let mut tickets = lock(&self.0);
        tickets.retain(|_, ticket| ticket.issued.elapsed() < TICKET_LIFETIME);
        if tickets.len() >= MAX_TICKETS {
            return Err(Failure::new(Kind::Busy, "too many downloads are waiting to start")
                .hint("wait a minute and try again"));
        }
        tickets.insert(secret.clone(), DownloadTicket { issued: Instant::now(), credential, target });
        Ok(secret)
    }

    /// Removes the ticket with this secret and returns it, unless it has expired.
    pub fn redeem(&self, secret: &str) -> Option<DownloadTicket> {
        lock(&self.0).remove(secret).filter(|ticket| ticket.issued.elapsed() < TICKET_LIFETIME)
    }
}

/// How long the answer to a request with an idempotency key is kept.
const ANSWER_LIFETIME: Duration = Duration::from_hours(1);
/// The most answers that are kept for one session or token.
const MAX_ANSWERS: usize = 50;

/// The latest requests that had a key, by the id of the session or token that sent them.
#[derive(Default)]
pub(crate) struct RecentRequests(Mutex<HashMap<u32, VecDeque<Arc<RecentRequest>>>>);

/// One request that had a key.
pub(crate) struct RecentRequest {
    key: String,
    /// A hash of the request's route and fields.
    pub fingerprint: u64,
    arrived: Instant,
    /// This is locked while the request is carried out, so a repeat waits for the answer.
    pub answer: Mutex<Option<Result<(Parts, Bytes), Failure>>>,
}

impl RecentRequests {
    /// Returns the earlier request with this key, or else a new one that has no answer yet.
    pub fn find_or_add(&self, credential_id: u32, key: &str, fingerprint: u64) -> Arc<RecentRequest> {
        let mut by_credential = lock(&self.0);
        by_credential.retain(|_, requests| {
            requests.retain(|request| request.arrived.elapsed() < ANSWER_LIFETIME);
            !requests.is_empty()
        });
        let requests = by_credential.entry(credential_id).or_default();
        if let Some(earlier) = requests.iter().find(|request| request.key == key) {
            return earlier.clone();
        }
        let new = Arc::new(RecentRequest {
            key: key.into(),
            fingerprint,
            arrived: Instant::now(),
            answer: Mutex::default(),
        });
        requests.push_front(new.clone());
        requests.truncate(MAX_ANSWERS);
        new
    }
}
