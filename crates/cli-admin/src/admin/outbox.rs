//! Implements `rota admin outbox`.

use std::time::Duration;

use cli_core::context::CliContext;
use cli_core::{PROGRAM_NAME, Status, output};
use model::{Delivery, Span};
use protocol::Request;
use views::json;

/// How long to wait for a test notice. It is longer than any one attempt at a delivery takes.
const TEST_TIMEOUT: Span = Span::seconds(90);

/// Lists the latest deliveries. With `test`, it sends a test notice and lists only the deliveries of that.
pub fn outbox(context: &mut CliContext, test: bool, json: bool) -> Status {
    let mut deliveries = context.client.deliveries()?;
    if test {
        context.client.execute(Request::TestNotices)?;
        output::message(PROGRAM_NAME, "sending a test notice");
        loop {
            deliveries = context.client.deliveries()?;
            deliveries.retain(|delivery| delivery.posted_at >= context.wall.now);
            if deliveries.iter().all(|delivery| delivery.tries > 0)
                || output::now() > context.wall.now + TEST_TIMEOUT
            {
                break;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }
    deliveries.reverse();
    let row = |delivery: &Delivery| {
        let what = [
            context.wall.format_time(delivery.posted_at),
            delivery.route.clone(),
            delivery.state().into(),
            delivery.subject.clone(),
        ];
        what.into_iter().chain(delivery.error.clone()).collect()
    };
    match json {
        true => output::json(&deliveries.iter().map(json::Delivery::from).collect::<Vec<_>>()),
        false if deliveries.is_empty() => output::message(
            PROGRAM_NAME,
            "no notices have been sent; see docs/administrators/notices.md to set up email and webhooks",
        ),
        false => output::data(output::table_with_heading(
            ["POSTED", "TO", "STATE", "SUBJECT", "ERROR"],
            deliveries.iter().map(row),
        )),
    }
    let has_failed =
        |delivery: &Delivery| delivery.sent_at.is_none() && !delivery.route.starts_with("terminal");
    Ok((test && deliveries.iter().any(has_failed)).into())
}
