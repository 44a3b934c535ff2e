//! Watches a running app, to tell the user about its warnings and its end.

use std::io;
use std::time::{Duration, Instant};

use cli_core::follow::{FollowEvent, Follower};
use cli_core::signals::{Signals, Wakeup};
use cli_core::{PROGRAM_NAME, Status, output};
use model::{JobId, OrFail, Outcome, Time, Topic};
use protocol::Client;
use views::words;

/// The hidden verb of `rota app` that a tunnel runs on the server. The tunnel lasts as long as it runs.
pub const WATCH_VERB: &str = "watch";
const NOTICE_POLL_INTERVAL: Duration = Duration::from_secs(5);
/// How soon a second Ctrl-C must follow the first to stop the app.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(3);

/// Watches the app until it ends or the user presses Ctrl-C.
pub fn in_terminal(job: JobId, follower: Follower, signals: &mut Signals) -> Status {
    let advice =
        "this command now waits, to show warnings about the app; press Ctrl-C once to get your shell back";
    output::message(PROGRAM_NAME, advice);
    match watch(job, follower, signals)? {
        Some(status) => Ok(status),
        None => leave(job, signals),
    }
}

/// Watches the app until it ends or the SSH connection closes.
pub fn for_tunnel(job: JobId) -> Status {
    // Without a terminal, the end of the input is the only sign that the connection has gone.
    let exit_at_end_of_input = || io::copy(&mut io::stdin(), &mut io::sink()).map(|_| std::process::exit(0));
    std::thread::Builder::new().spawn(exit_at_end_of_input).or_cannot(|| "watch the connection")?;
    Ok(watch(job, Follower::disconnected(job.into(), PROGRAM_NAME), &mut Signals::catch(&[])?)?.unwrap_or(0))
}

/// Returns the status to exit with once the app has ended, or `None` after a signal.
fn watch(job: JobId, mut follower: Follower, signals: &mut Signals) -> Result<Option<u8>, model::Failure> {
    let mut since = output::now();
    loop {
        let FollowEvent::Changed(views) = follower.wait(signals, Some(NOTICE_POLL_INTERVAL))? else {
            return Ok(None);
        };
        since = show_new_notices(job, since);
        if let Some((view, ending)) = views.last().and_then(|view| Some((view, view.job.ending()?))) {
            output::message(PROGRAM_NAME, words::sentence(view, &output::clock()));
            return Ok(Some(
                matches!(ending.outcome, Outcome::Failed | Outcome::OutOfMemory | Outcome::NodeFailed).into(),
            ));
        }
    }
}

/// Shows the notices about the job's limits and idleness that are newer than `since`. Returns the time of the
/// latest.
fn show_new_notices(job: JobId, since: Time) -> Time {
    let mut notices = Client::connect().and_then(|mut client| client.notices(10)).unwrap_or_default();
    notices.retain(|notice| {
        notice.at > since
            && [Topic::Limits, Topic::Idle].contains(&notice.topic)
            && notice.subject.contains(&format!("job {job}"))
    });
    for notice in notices.iter().rev() {
        output::message(PROGRAM_NAME, format_args!("{}\n{}", notice.subject, notice.body));
    }
    notices.first().map_or(since, |latest| latest.at)
}

/// Handles a Ctrl-C: the app keeps running, unless a second one follows.
pub fn leave(job: JobId, signals: &mut Signals) -> Status {
    if confirm_stop(job, signals) { super::stop(&mut Client::connect()?, job) } else { Ok(0) }
}

/// Waits briefly for a second Ctrl-C, and returns whether it came. A single slip must not cost anyone their
/// kernels.
pub fn confirm_stop(job: JobId, signals: &mut Signals) -> bool {
    output::message(PROGRAM_NAME, format_args!("job {job} keeps running; press Ctrl-C again now to stop it"));
    let deadline = Instant::now() + CONFIRM_TIMEOUT;
    while let Some(left) = deadline.checked_duration_since(Instant::now()) {
        if signals.wait(None, Some(left)) == Wakeup::Signal(libc::SIGINT) {
            return true;
        }
    }
    false
}
