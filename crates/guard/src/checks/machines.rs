//! Tells the administrators about problems of a whole machine: with its link, its driver or its clock.

use context::notices::Deduplication;
use model::{ClockStep, Notice, Span, Topic};
use store::StoreResult;

use crate::round::Round;

/// A machine is reported as unreachable after this time. A restart of its node takes less, and needs no
/// notice.
const REPORT_LOSS_AFTER: Span = Span::minutes(1);
const MIN_REPORTED_CLOCK_STEP: Span = Span::minutes(1);
const REPORT_DRIVER_EVERY: Span = Span::hours(6);

/// Sends the notices that are due. `step` is the step that this machine's clock has made since the last
/// round.
pub(crate) fn review(round: &Round, step: Option<ClockStep>) -> StoreResult<()> {
    let notify = |subject: String, body: &str, once| {
        let notice = Notice::new(round.now(), Topic::Health, [], subject, body.into());
        round.post(&notice.and_administrators(), once)
    };
    for (name, since) in round.parts.fleet.take_losses(round.now() - REPORT_LOSS_AFTER) {
        let body = format!(
            "`rota node` on that machine has not contacted the server since {}.\n\
             The machine still allows or blocks the use of GPUs from SSH sessions according to the bookings \
             that it knew at that time.",
            round.clock.format_time(since)
        );
        notify(format!("{name} is unreachable"), &body, None)?;
    }
    for problem in &round.driver_problems {
        let name = &problem.node.name;
        let once = Deduplication { key: format!("driver {name}"), within: REPORT_DRIVER_EVERY };
        notify(format!("{name}: {}", problem.description), problem.consequence, Some(once))?;
    }
    let Some(step) = step else { return Ok(()) };
    let direction = if step.0 > 0 { "forward" } else { "back" };
    let node = &round.settings.site.node.name;
    let subject = format!("The clock of {node} was set {direction} by {}", step.size().roughly());
    tracing::warn!("{subject}");
    if step.size() < MIN_REPORTED_CLOCK_STEP {
        return Ok(());
    }
    let body = "Running jobs keep the time that they had left.\nBookings and end dates follow the new time.";
    notify(subject, body, None)
}
