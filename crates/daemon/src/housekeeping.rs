//! Small periodic tasks: looking up the members of groups again, dropping old notices, and thinning old
//! samples.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bookings::BookingService;
use context::Context;
use linux::threads::spawn;
use model::{Failure, Span};
use store::StoreError;

const INTERVAL: Span = Span::minutes(5);
const NOTICE_RETENTION: Span = Span::days(90);

/// Runs the tasks once, so that groups are up to date before the first request, and then starts the thread
/// that repeats them.
pub(crate) fn start(context: Arc<Context>, bookings: Arc<BookingService>) -> Result<(), Failure> {
    run(&context, &bookings);
    spawn("housekeeping", move || {
        loop {
            std::thread::sleep(INTERVAL.into());
            // A bug in one of these tasks is no reason to stop the daemon.
            let _ = catch_unwind(AssertUnwindSafe(|| run(&context, &bookings)));
        }
    })
}

fn run(context: &Context, bookings: &BookingService) {
    if let Err(failure) = bookings.refresh_groups().and_then(|()| prune_store(context)) {
        tracing::warn!("the regular cleanup failed: {}", failure.message);
    }
}

/// Drops old notices and idempotency keys, and the detail of old samples.
fn prune_store(context: &Context) -> Result<(), Failure> {
    let clock = context.settings().wall_clock(context.now());
    let pruned = context.store().atomically(|store| {
        store.forget_notices(clock.now - NOTICE_RETENTION)?;
        store.forget_request_keys(clock.now - protocol::portal::REQUEST_KEY_LIFETIME)?;
        store.thin_samples(&clock)
    });
    pruned.map_err(StoreError::failure)
}
