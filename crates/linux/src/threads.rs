//! Starting threads, taking locks and waiting, in the ways that a long-running service needs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::channel;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use model::{Failure, Kind, OrFail, Span};

/// How long a daemon that was just killed may take to release its lock file and its socket.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(2);

/// The status with which the process exits when it has lost a thread that it needs.
const EXIT_AFTER_PANIC: i32 = 70;

/// Locks the mutex, even if it is poisoned.
///
/// A lock is poisoned only by a panic that the daemon survives: one in a transaction, which is undone, or one
/// that ends a single request. Refusing the lock to all other threads would spread that fault.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts a thread that the daemon can't do without. If it panics, the process exits: a daemon that systemd
/// starts again adopts every job, while one that ran on would only seem healthy.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Failure> {
    let thread = name.to_owned();
    spawn_for_request(name, move || {
        if catch_unwind(AssertUnwindSafe(work)).is_err() {
            tracing::error!(
                "the thread for {thread} failed because of a bug, so the daemon stops; running jobs keep \
                 running"
            );
            std::process::exit(EXIT_AFTER_PANIC);
        }
    })
}

/// Starts a thread that serves one client. If it panics, only that client loses its answer.
pub fn spawn_for_request(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Failure> {
    std::thread::Builder::new()
        .name(name.into())
        .spawn(work)
        .map(drop)
        .or_cannot(|| format!("start the thread for {name}"))
}

/// Runs work that can hang, such as a lookup or a call on a network file system. After `timeout` it fails,
/// and leaves the work to end by itself.
pub fn within<T: Send + 'static>(
    timeout: Span,
    action: &str,
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let (sender, answer) = channel();
    spawn_for_request("slow work", move || drop(sender.send(work())))?;
    answer.recv_timeout(timeout.into()).unwrap_or_else(|_| {
        Err(Failure::new(Kind::System, format!("cannot {action}: timed out after {timeout}")))
    })
}

/// Returns whether `condition` becomes true within two seconds. It is checked every few milliseconds.
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + HANDOVER_TIMEOUT;
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_hangs_is_given_up() {
        let (_never_sent, blocked) = channel::<()>();
        let failure = within(Span(10), "look", move || Ok(blocked.recv())).unwrap_err();
        assert!(failure.message.starts_with("cannot look: timed out"), "{failure}");
    }

    /// The test runs itself again, since the thread takes its whole process down.
    #[test]
    fn a_needed_thread_that_panics_ends_the_process() {
        const IN_CHILD: &str = "ROTA_TEST_PANICS";
        if std::env::var_os(IN_CHILD).is_some() {
            spawn("alarms", || panic!("on purpose")).unwrap();
            std::thread::sleep(std::time::Duration::from_secs(60));
            return;
        }
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        let output = child.arg("a_needed_thread_that_panics").env(IN_CHILD, "1").output().unwrap();
        assert_eq!(output.status.code(), Some(EXIT_AFTER_PANIC));
    }
}
