//! The thread that retries the lookup of users whose jobs wait because a lookup failed.
//!
//! A user directory that is down often gives the same answer as for a deleted user. Only waiting tells the
//! two cases apart.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use linux::threads::lock;
use model::{Ending, Event, Failure, JobId, Kind, Outcome, Span, Time, Uid, UnixUser};
use store::StoreResult;

use crate::state::EngineState;
use crate::threads::Shared;

const LOOKUP_INTERVAL: Duration = Duration::from_secs(2);
/// How long a user must be unknown to count as deleted. It is longer than an outage that begins on a Friday
/// evening.
const GONE_AFTER: Span = Span::days(3);

/// What to do with a user's waiting jobs after a lookup.
#[derive(Debug, PartialEq)]
enum LookupOutcome {
    KeepWaiting,
    /// The user is known again, or the user id belongs to someone else. Each job finds out which when it
    /// starts.
    TryJobs,
    /// The user counts as deleted, so the jobs fail.
    Gone,
}

/// The time since which each user has been unknown without a break.
#[derive(Default)]
struct UnknownUsers(BTreeMap<Uid, Instant>);

impl UnknownUsers {
    /// Records the result of one lookup, and returns what to do with the user's jobs.
    fn record_lookup(&mut self, uid: Uid, failure: Option<Kind>, now: Instant) -> LookupOutcome {
        let since = self.0.remove(&uid).unwrap_or(now);
        match failure {
            None | Some(Kind::Denied) => LookupOutcome::TryJobs,
            Some(Kind::NotFound) if now - since >= GONE_AFTER.into() => LookupOutcome::Gone,
            Some(Kind::NotFound) => {
                self.0.insert(uid, since);
                LookupOutcome::KeepWaiting
            }
            Some(_) => LookupOutcome::KeepWaiting,
        }
    }
}

impl Shared {
    /// Looks up the affected users again and again, and sleeps while there are none. It never returns.
    pub(crate) fn run_lookups(self: Arc<Self>) {
        let mut unknown_users = UnknownUsers::default();
        let mut seen = 0;
        loop {
            let owners: Vec<UnixUser> = lock(&self.state).backoff.owners().cloned().collect();
            unknown_users.0.retain(|uid, _| owners.iter().any(|owner| owner.uid == *uid));
            if owners.is_empty() {
                self.lookup_failed.wait(&mut seen, Time::NEVER);
                continue;
            }
            std::thread::sleep(LOOKUP_INTERVAL);
            for owner in owners {
                let failure = launcher::look_up_identity(&owner).err().map(|failure: Failure| failure.kind);
                let outcome = unknown_users.record_lookup(owner.uid, failure, Instant::now());
                if outcome != LookupOutcome::KeepWaiting || lock(&self.state).queue.count_of(owner.uid) == 0 {
                    // A failed transaction has logged its cause, and the next round tries again.
                    let _ =
                        self.transact(|state| state.stop_waiting_for(&owner, outcome == LookupOutcome::Gone));
                }
            }
        }
    }
}

impl EngineState {
    /// Stops holding back the owner's jobs. If the owner has been deleted, their waiting jobs fail.
    fn stop_waiting_for(&mut self, owner: &UnixUser, is_gone: bool) -> StoreResult<()> {
        self.backoff.forget_owner(owner);
        if !is_gone {
            return Ok(());
        }
        let waiting = self.queue.all().filter(|job| job.is_pending() && job.owner.uid == owner.uid);
        let ending = Ending::new(self.now, Outcome::Failed).with_cause(format!(
            "it could not start: {} has been missing from this machine's users for {GONE_AFTER}",
            owner.name
        ));
        for id in waiting.map(|job| job.id).collect::<Vec<JobId>>() {
            self.record(id, Event::Ended(ending.clone()))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_user_who_is_unknown_for_days_on_end_is_gone() {
        let mut unknown_users = UnknownUsers::default();
        let began = Instant::now();
        for (day, failure, expected) in [
            (0, Some(Kind::NotFound), LookupOutcome::KeepWaiting),
            (2, Some(Kind::NotFound), LookupOutcome::KeepWaiting),
            (3, Some(Kind::System), LookupOutcome::KeepWaiting),
            (4, Some(Kind::NotFound), LookupOutcome::KeepWaiting),
            (5, None, LookupOutcome::TryJobs),
            (8, Some(Kind::NotFound), LookupOutcome::KeepWaiting),
            (11, Some(Kind::NotFound), LookupOutcome::Gone),
        ] {
            let now = began + Duration::from(Span::days(day));
            assert_eq!(unknown_users.record_lookup(Uid(1), failure, now), expected, "day {day}");
        }
    }
}
