//! The workers that empty the outbox. Each channel has its own thread, so that a mail server that hangs
//! delays only mail.

use std::sync::Arc;

use config::Settings;
use context::Context;
use context::notices::{self, Deduplication, MAIL, TERMINAL, WEBHOOK};
use linux::threads::spawn;
use model::text::{count, printable};
use model::{Failure, Notice, Span, Time, Topic, Uid};
use store::{PendingDelivery, Route, Store, StoreResult};

use super::{DeliveryError, Message, mail, webhook};

/// How many messages a lane sends one by one within `BURST_WINDOW`. After that, it sends only digests. A lane
/// is a group of deliveries that share this limit.
const BURST: usize = 10;
const BURST_WINDOW: Span = Span::hours(1);
const DIGEST_INTERVAL: Span = Span::minutes(10);
const MAX_DIGEST_LINES: usize = 50;

const FIRST_RETRY_DELAY: Span = Span::seconds(2);
const MAX_RETRY_DELAY: Span = Span::minutes(30);
/// How long a webhook is retried. Mail is retried for as long as its notice is kept.
const GIVE_UP_AFTER: Span = Span::days(3);
/// The administrators are told, once a day, of mail that has waited this long.
const REPORT_AFTER: Span = Span::minutes(10);

/// Starts one thread for each channel.
pub fn start_delivery_workers(context: &Arc<Context>) -> Result<(), Failure> {
    for channel in [TERMINAL, MAIL, WEBHOOK] {
        let context = context.clone();
        spawn(channel, move || {
            let mut wakeups_seen = 0;
            loop {
                let next = deliver_next(channel, &context).unwrap_or_else(|error| {
                    tracing::warn!("cannot send notices right now: {}", error.failure().message);
                    context.now() + DIGEST_INTERVAL
                });
                context.delivery_wakeup.wait(&mut wakeups_seen, next);
            }
        })?;
    }
    Ok(())
}

/// Sends the channel's next message, if one is due. Returns the time at which to call this again.
fn deliver_next(channel: &'static str, context: &Context) -> StoreResult<Time> {
    let settings = &*context.settings();
    let store = context.store();
    let Some((route, due)) = store.next_route(channel)? else { return Ok(Time::NEVER) };
    let now = context.now();
    // Nothing is postponed for more than an hour, so a later time means that the clock was set back.
    if now < due && due <= now + Span::hours(1) {
        return Ok(due);
    }
    let mut deliveries = store.pending_deliveries(&route)?;
    let (sent, last_sent) = store.sent(&route.lane, now - BURST_WINDOW)?;
    if sent >= BURST && (last_sent..last_sent + DIGEST_INTERVAL).contains(&now) {
        store.postpone(&route, last_sent + DIGEST_INTERVAL)?;
        return Ok(now);
    }
    // Sending may be slow, and other threads need the store meanwhile.
    drop(store);
    if sent + deliveries.len() <= BURST {
        deliveries.truncate(1);
    }
    let outcome = send(&route, &build_message(&deliveries, settings, now), settings);
    context.store().atomically(|store| {
        if let Err(error) = &outcome {
            return record_failure(store, context, &route, &deliveries, error);
        }
        for (index, delivery) in deliveries.iter().enumerate() {
            // A digest counts only once against the rate limit.
            store.mark_sent(delivery, context.now(), index == 0)?;
        }
        Ok(())
    })?;
    Ok(context.now())
}

/// Records that these deliveries failed. Unless the failure is permanent, the route is tried again after a
/// delay that doubles each time.
fn record_failure(
    store: &Store,
    context: &Context,
    route: &Route,
    deliveries: &[PendingDelivery],
    error: &DeliveryError,
) -> StoreResult<()> {
    let now = context.now();
    let channel = route.channel;
    let is_permanent = matches!(error, DeliveryError::Permanent(_));
    let (DeliveryError::Temporary(error) | DeliveryError::Permanent(error)) = error;
    if channel != TERMINAL {
        tracing::warn!("cannot send a notice by {channel} to {}: {error}", printable(&route.target));
    }
    for delivery in deliveries {
        let is_too_old = channel != MAIL && now > delivery.notice.at + GIVE_UP_AFTER;
        store.mark_failed(delivery, error, is_permanent || is_too_old)?;
    }
    if is_permanent {
        return Ok(());
    }
    if channel == MAIL && deliveries.iter().any(|delivery| now > delivery.notice.at + REPORT_AFTER) {
        report_held_up_mail(store, &context.settings(), error, now)?;
        context.delivery_wakeup.notify();
    }
    let tries = deliveries.iter().map(|delivery| delivery.tries).max().unwrap_or(0);
    let delay = Span(FIRST_RETRY_DELAY.0 << tries.min(20)).min(MAX_RETRY_DELAY);
    store.postpone(route, now + delay)
}

/// Tells the administrators that mail is held up. The notice reaches their terminals, the portal and the
/// webhooks, even though its own mail waits.
fn report_held_up_mail(store: &Store, settings: &Settings, error: &str, now: Time) -> StoreResult<()> {
    let body =
        format!("{error}\nRota keeps trying. Run `rota admin outbox` to list the messages that are waiting.");
    let notice =
        Notice::new(now, Topic::Health, [], "Rota can't send email".into(), body).and_administrators();
    notices::post(
        store,
        settings,
        &notice,
        Some(Deduplication { key: "mail is held up".into(), within: Span::days(1) }),
    )
}

/// Builds the message for these deliveries: the notice itself if there is one, and a digest if there are
/// several.
fn build_message(deliveries: &[PendingDelivery], settings: &Settings, now: Time) -> Message {
    let id = deliveries
        .last()
        .map_or(String::new(), |last| format!("{}.{}.{}", last.notice.at.0, last.id, deliveries.len()));
    if let [only] = deliveries {
        return Message { id, subject: only.notice.subject.clone(), body: only.notice.body.clone() };
    }
    let clock = settings.wall_clock(now);
    let latest = &deliveries[deliveries.len().saturating_sub(MAX_DIGEST_LINES)..];
    let mut lines: Vec<String> = latest
        .iter()
        .map(|delivery| format!("{}: {}", clock.format_time(delivery.notice.at), delivery.notice.subject))
        .collect();
    lines.push("Run `rota notices` to read your notices in full.".into());
    Message { id, subject: count(deliveries.len(), "notice"), body: lines.join("\n") }
}

fn send(route: &Route, message: &Message, settings: &Settings) -> Result<(), DeliveryError> {
    let notices = &settings.notices;
    let site = &settings.site.name;
    let not_configured =
        || DeliveryError::Permanent("this destination is no longer in the configuration".into());
    match route.channel {
        MAIL => mail::send(
            notices.mail.as_ref().ok_or_else(not_configured)?,
            notices.authorities.as_deref(),
            site,
            &route.target,
            message,
        ),
        WEBHOOK => {
            let hook =
                notices.webhooks.iter().find(|hook| hook.name == route.target).ok_or_else(not_configured)?;
            webhook::send(hook, notices.authorities.as_deref(), site, message)
        }
        _ => {
            // A terminal's target has the form "name (uid)".
            let uid = route
                .target
                .rsplit_once('(')
                .and_then(|(_, uid)| uid.trim_end_matches(')').parse().ok())
                .map(Uid);
            let text = format!("rota: {}\n{}", printable(&message.subject), message.body);
            match linux::terminals::write_to_user(uid.ok_or_else(not_configured)?, &text) {
                0 => Err(DeliveryError::Permanent("the user has no open terminal".into())),
                _ => Ok(()),
            }
        }
    }
}
