//! Delivers stored notices to terminals, by mail and to webhooks.

mod mail;
mod oauth;
mod webhook;
mod worker;

use config::Settings;

pub use self::mail::check_mail_server;
pub use self::worker::start_delivery_workers;

/// Sends a mail at once, without the outbox. This is for a message that must be neither stored nor delayed.
pub fn mail_now(settings: &Settings, to: &str, subject: String, body: String) {
    let message = Message { id: fastrand::u64(..).to_string(), subject, body };
    let notices = &settings.notices;
    let Some(server) = &notices.mail else { return };
    let sent = mail::send(server, notices.authorities.as_deref(), &settings.site.name, to, &message);
    if let Err(DeliveryError::Temporary(error) | DeliveryError::Permanent(error)) = sent {
        tracing::warn!("cannot send email to {to}: {error}");
    }
}

/// One notice, or a digest of several.
struct Message {
    /// The id is the same on every attempt, so that a mail that arrives twice is recognised as one.
    id: String,
    subject: String,
    body: String,
}

/// Why a message was not delivered.
enum DeliveryError {
    /// A later attempt may succeed.
    Temporary(String),
    /// No later attempt can succeed.
    Permanent(String),
}
