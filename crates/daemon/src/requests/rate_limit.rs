//! Limits each user's share of the daemon, so that a flood of requests from one user leaves room for the
//! others.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use linux::threads::lock;
use model::{Failure, Kind, Uid};

/// How many of one user's costly requests are worked on at once. The others wait.
const MAX_PERMITS_PER_USER: usize = 4;
/// A request that is larger than this number of bytes needs a permit before it is read.
pub(super) const MAX_SMALL_REQUEST_BYTES: usize = 64 << 10;
/// How many bytes one user may submit in a day. Scripts and environments all go to the store.
const MAX_BYTES_PER_DAY: f64 = (1 << 30) as f64;
const DAY: Duration = Duration::from_secs(24 * 3600);

/// The limits of every user who has made a costly request.
#[derive(Default)]
pub(super) struct RateLimiter(Mutex<HashMap<Uid, Arc<UserUsage>>>);

/// How much of the limits one user is using.
#[derive(Default)]
struct UserUsage {
    permits: Mutex<usize>,
    permit_released: Condvar,
    /// The submitted bytes that counted against the limit at the last submission, and the time of that
    /// submission.
    submitted: Mutex<Option<(f64, Instant)>>,
}

/// Permission to work on one costly request. Dropping the permit lets the user's next request go ahead.
pub(super) struct Permit(Arc<UserUsage>);

impl Drop for Permit {
    fn drop(&mut self) {
        *lock(&self.0.permits) -= 1;
        self.0.permit_released.notify_one();
    }
}

impl RateLimiter {
    fn usage_of(&self, uid: Uid) -> Arc<UserUsage> {
        lock(&self.0).entry(uid).or_default().clone()
    }

    /// Waits until the user has fewer costly requests under way than the limit.
    pub fn acquire(&self, uid: Uid) -> Permit {
        let usage = self.usage_of(uid);
        let free = usage
            .permit_released
            .wait_while(lock(&usage.permits), |permits| *permits >= MAX_PERMITS_PER_USER);
        *free.unwrap_or_else(PoisonError::into_inner) += 1;
        Permit(usage)
    }

    /// Counts a submission against the user's daily limit, or refuses it. The allowance comes back evenly
    /// over a day.
    pub fn count_submission(&self, uid: Uid, bytes: usize, now: Instant) -> Result<(), Failure> {
        let usage = self.usage_of(uid);
        let mut submitted = lock(&usage.submitted);
        let still_counted =
            |(bytes, at): (f64, Instant)| bytes - MAX_BYTES_PER_DAY * (now - at).div_duration_f64(DAY);
        let total = submitted.map_or(0.0, still_counted).max(0.0) + bytes as f64;
        if total > MAX_BYTES_PER_DAY {
            let message = "your job submissions have reached the limit of 1 GB per day, which counts the \
                size of their scripts and environment variables";
            return Err(Failure::new(Kind::Limit, message).hint(
                "try again later, or submit many similar jobs as one job array (--array), which is \
                    stored only once",
            ));
        }
        *submitted = Some((total, now));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_days_bytes_are_one_users_own_and_come_back() {
        let rate_limiter = RateLimiter::default();
        let now = Instant::now();
        let [ada, bob] = [Uid(1), Uid(2)];
        assert_eq!(
            (0..2000).filter(|_| rate_limiter.count_submission(ada, 1 << 20, now).is_ok()).count(),
            1024
        );
        assert!(rate_limiter.count_submission(bob, 1 << 20, now).is_ok());
        assert_eq!(
            (0..2000).filter(|_| rate_limiter.count_submission(ada, 1 << 20, now + DAY / 2).is_ok()).count(),
            512
        );
    }
}
