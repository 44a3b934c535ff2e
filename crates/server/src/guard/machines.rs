//! Telling the administrators what is amiss with a whole machine: its link, its driver, its clock.

use model::{ClockStep, Notice, Span, Topic};

use super::Round;
use crate::notices::Once;
use crate::store::Stored;

/// A restart is over sooner than this, and needs no telling.
const TELL_OF_LOSS_AFTER: Span = Span::minutes(1);
const TELL_OF_STEP_FROM: Span = Span::minutes(1);
const TELL_OF_DRIVER_EVERY: Span = Span::hours(6);
pub(super) const DRIVER_HANGS: &str = "NVIDIA's driver does not answer, so nothing is known of its cards";

/// `step` is this machine's clock's, since the last round.
pub(super) fn review(round: &Round, step: Option<ClockStep>) -> Stored<()> {
    let tell = |subject: String, body: &str, once| {
        let notice = Notice::new(round.wall.now, Topic::Health, [], subject, body.into());
        round.post(&notice.and_administrators(), once)
    };
    for (name, since) in round.guard.fleet.take_losses(round.wall.now - TELL_OF_LOSS_AFTER) {
        let body = format!(
            "Its `rota node` has not been heard from since {}.\nIts fence goes on by the bookings that it knew then.",
            round.wall.say(since)
        );
        tell(format!("{name} is unreachable"), &body, None)?;
    }
    for node in &round.hanging {
        let once = Once { key: format!("driver {}", node.name), within: TELL_OF_DRIVER_EVERY };
        let body =
            "Jobs still start, and nobody is evicted.\nIf nvidia-smi hangs too, the machine needs a reboot.";
        tell(format!("{}: {DRIVER_HANGS}", node.name), body, Some(once))?;
    }
    let Some(step) = step else { return Ok(()) };
    let way = if step.0 > 0 { "forward" } else { "back" };
    let node = &round.settings.site.node.name;
    let subject = format!("The clock of {node} was set {way} by {}", step.size().roughly());
    tracing::warn!("{subject}");
    if step.size() < TELL_OF_STEP_FROM {
        return Ok(());
    }
    let body = "Running jobs keep the time that they had left.\nBookings and end dates go by the new time.";
    tell(subject, body, None)
}
