//! Follows a job or an array as it changes, even across restarts of the daemon.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use model::{Ending, Failure, JobId, JobRef, JobView};
use protocol::{Client, JobAction, JobUpdates, Request};

use crate::output;
use crate::signals::{Signals, Wakeup};

const RECONNECT_AFTER: Duration = Duration::from_millis(200);
/// How long to keep trying to reach the daemon. A supervisor waits for its client just as long.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// A subscription to the changes of one job or array. It reconnects when the daemon restarts.
pub struct Follower {
    target: JobRef,
    /// Whether the daemon cancels the job if this process dies.
    tethered: bool,
    program_name: &'static str,
    /// The open subscription, or `None` while the daemon is away.
    updates: Option<JobUpdates>,
    /// Whether the user has been told that the daemon is away, since it last answered.
    has_reported_outage: bool,
    live: BTreeSet<JobId>,
    ended: BTreeMap<JobId, Ending>,
}

/// The result of [`Follower::wait`].
pub enum FollowEvent {
    /// These records have changed. The list is empty if the time ran out first.
    Changed(Vec<JobView>),
    /// This process has caught a signal.
    Signal(i32),
}

impl Follower {
    pub fn new(client: Client, target: JobRef, tethered: bool, program_name: &'static str) -> Self {
        Self { updates: client.watch(target.id).ok(), tethered, ..Self::disconnected(target, program_name) }
    }

    /// Makes a follower that has no connection yet. It waits for the daemon if none is running.
    pub fn disconnected(target: JobRef, program_name: &'static str) -> Self {
        Self {
            updates: None,
            target,
            tethered: false,
            program_name,
            has_reported_outage: false,
            live: BTreeSet::new(),
            ended: BTreeMap::new(),
        }
    }

    /// Waits for a change, a signal or the timeout. While the daemon is away, this returns early after each
    /// attempt to reconnect.
    pub fn wait(&mut self, signals: &mut Signals, timeout: Option<Duration>) -> Result<FollowEvent, Failure> {
        let timeout = if self.updates.is_some() { timeout } else { Some(RECONNECT_AFTER) };
        let mut changed =
            match (signals.wait(self.updates.as_ref().map(AsFd::as_fd), timeout), &mut self.updates) {
                (Wakeup::Signal(signal), _) => return Ok(FollowEvent::Signal(signal)),
                (Wakeup::Readable, Some(updates)) => match updates.read() {
                    // A node accepts the subscription while its server is away, and then says so.
                    Err(failure) if failure.is_unanswered() => {
                        self.note_outage();
                        Vec::new()
                    }
                    changed => {
                        self.has_reported_outage = false;
                        changed?
                    }
                },
                (_, Some(_)) => Vec::new(),
                (_, None) => {
                    self.updates = self.reconnect().ok();
                    Vec::new()
                }
            };
        for view in &changed {
            self.live.remove(&view.job.id);
            self.ended.remove(&view.job.id);
            if !view.job.is_named_by(&self.target) {
                continue;
            }
            if let Some(ending) = view.job.ending() {
                self.ended.insert(view.job.id, Ending { run: None, ..ending.clone() });
            } else {
                self.live.insert(view.job.id);
            }
        }
        changed.retain(|view| view.job.is_named_by(&self.target));
        Ok(FollowEvent::Changed(changed))
    }

    /// Drops the subscription, and says once that the daemon is away.
    fn note_outage(&mut self) {
        self.updates = None;
        if !std::mem::replace(&mut self.has_reported_outage, true) {
            output::message(
                self.program_name,
                format_args!(
                    "lost the connection to the Rota daemon; waiting for the daemon to come back (job {} is \
                     not affected)",
                    self.target
                ),
            );
        }
    }

    fn reconnect(&self) -> Result<JobUpdates, Failure> {
        let mut client = Client::connect()?;
        if self.tethered {
            client.execute(Request::Tether(self.target.id))?;
        }
        client.watch(self.target.id)
    }

    /// Returns the worst exit status of the records, or `None` until all of them have ended.
    pub fn status(&self) -> Option<u8> {
        if self.live.is_empty() { self.ended.values().map(Ending::exit_status).max() } else { None }
    }

    pub fn cancel(&self) -> Result<(), Failure> {
        Client::connect()?.control(vec![self.target.clone()], JobAction::Cancel).map(drop)
    }

    /// Returns the path of the socket on which a running job's supervisor listens.
    pub fn locate(&self, job: JobId) -> Result<PathBuf, Failure> {
        retry_across_restart(|client| client.supervisor_socket(job))
    }

    /// Closes the subscription without cancelling the job, even if the job was tethered to it.
    pub fn untether(self) {
        if let Some(updates) = self.updates {
            updates.untether();
        }
    }

    /// Waits until every record has ended, and returns their endings.
    pub fn wait_for_end(mut self) -> Result<Vec<Ending>, Failure> {
        let mut signals = Signals::catch(&[])?;
        while self.status().is_none() {
            self.wait(&mut signals, None)?;
        }
        Ok(self.ended.into_values().collect())
    }
}

/// Sends a request, and repeats it while the daemon is restarting. The request must be safe to repeat.
pub fn retry_across_restart<T>(request: impl Fn(&mut Client) -> Result<T, Failure>) -> Result<T, Failure> {
    let began = Instant::now();
    loop {
        match Client::connect().and_then(|mut client| request(&mut client)) {
            Err(failure) if failure.is_unanswered() && began.elapsed() < RECONNECT_TIMEOUT => {
                std::thread::sleep(RECONNECT_AFTER)
            }
            answer => return answer,
        }
    }
}
