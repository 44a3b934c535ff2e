//! Sends mail by SMTP.

use std::time::Duration;

use config::{MailLogin, MailSecurity, MailSettings};
use lettre::Address;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS, Mechanism};
use lettre::transport::smtp::client::{Certificate, SmtpConnection, TlsParameters};
use lettre::transport::smtp::commands::{Auth, Data, Mail, Rcpt};
use lettre::transport::smtp::extension::{ClientId, Extension, MailBodyParameter, MailParameter};
use model::text::{join, printable};

use super::{DeliveryError, Message, oauth};

const TIMEOUT: Duration = Duration::from_secs(20);

/// Sends one message. `authorities` holds further certificates to trust, as PEM.
pub(super) fn send(
    settings: &MailSettings,
    authorities: Option<&str>,
    site: &str,
    to: &str,
    message: &Message,
) -> Result<(), DeliveryError> {
    let to: Address = to
        .parse()
        .map_err(|_| DeliveryError::Permanent("the recipient is not a valid email address".into()))?;
    let mail = lettre::Message::builder()
        .from(settings.from.clone())
        .to(to.clone().into())
        .subject(format!("[{site}] {}", printable(&message.subject)))
        .message_id(Some(format!("<rota.{}@{}>", message.id, settings.from.email.domain())))
        // Keeps out-of-office replies from coming back.
        .raw_header(HeaderValue::new(
            HeaderName::new_from_ascii_str("Auto-Submitted"),
            "auto-generated".into(),
        ))
        .header(ContentType::TEXT_PLAIN)
        .body(join(message.body.lines().map(printable), "\n") + "\n")
        .map_err(|error| DeliveryError::Permanent(error.to_string()))?;
    let temporary = |error: Error| DeliveryError::Temporary(describe(settings, &error));

    // The commands are sent one by one, since only the answer to RCPT can be about the recipient alone.
    let mut server = log_in(settings, authorities).map_err(DeliveryError::Temporary)?;
    let content = mail.formatted();
    let mut parameters = Vec::new();
    let addresses = format!("{to} {}", settings.from.email);
    if !addresses.is_ascii() && server.server_info().supports_feature(Extension::SmtpUtfEight) {
        parameters.push(MailParameter::SmtpUtfEight);
    }
    if !content.is_ascii() && server.server_info().supports_feature(Extension::EightBitMime) {
        parameters.push(MailParameter::Body(MailBodyParameter::EightBitMime));
    }
    let refused = |error: Error, answers_rcpt| {
        if error.is_permanent() && is_about_the_recipient(&error.to_string(), answers_rcpt) {
            DeliveryError::Permanent(describe(settings, &error))
        } else {
            temporary(error)
        }
    };
    let deliver = |server: &mut SmtpConnection| {
        server.command(Mail::new(Some(settings.from.email.clone()), parameters)).map_err(temporary)?;
        server.command(Rcpt::new(to, Vec::new())).map_err(|error| refused(error, true))?;
        server.command(Data).and_then(|_| server.message(&content)).map_err(|error| refused(error, false))
    };
    let delivered = deliver(&mut server).map(drop);
    server.abort();
    delivered
}

/// Returns whether a permanent refusal says that the recipient's address or mailbox is at fault. Any other
/// refusal, such as of the login, the sender or relaying, or for a daily limit, can be fixed or will pass.
fn is_about_the_recipient(reply: &str, answers_rcpt: bool) -> bool {
    // RFC 3463: 5.1.x is about an address, of which 7 and 8 are the sender's, and 5.2.1 is a disabled
    // mailbox.
    match reply.split_whitespace().find_map(enhanced_status) {
        Some((1, 7 | 8)) => false,
        // Some servers say 5.1.0 of a sender that they refuse.
        Some((1, 0)) => answers_rcpt && !reply.to_lowercase().contains("sender"),
        Some((1, _) | (2, 1)) => true,
        Some(_) => false,
        None => {
            let reply = reply.to_lowercase();
            let is_about_us = ["relay", "sender", "auth"].iter().any(|word| reply.contains(word));
            answers_rcpt && !is_about_us
        }
    }
}

/// Returns the subject and the detail of an enhanced status code such as `5.1.1`.
fn enhanced_status(word: &str) -> Option<(u16, u16)> {
    let (subject, detail) = word.strip_prefix("5.")?.split_once('.')?;
    Some((subject.parse().ok()?, detail.parse().ok()?))
}

/// Checks that the mail server accepts a connection and the login. It sends no mail.
pub fn check_mail_server(settings: &MailSettings, authorities: Option<&str>) -> Result<(), String> {
    let address = format!("{}:{}", settings.server, settings.port);
    let mut server = log_in(settings, authorities)?;
    let is_connected = server.test_connected();
    server.abort();
    if is_connected { Ok(()) } else { Err(format!("the mail server {address} closed the connection")) }
}

fn describe(settings: &MailSettings, error: &Error) -> String {
    format!("{}:{}: {error}", settings.server, settings.port)
}

/// Connects to the mail server, and logs in if the settings have a login.
fn log_in(settings: &MailSettings, authorities: Option<&str>) -> Result<SmtpConnection, String> {
    let mut server = connect(settings, authorities).map_err(|error| describe(settings, &error))?;
    let outcome = match &settings.login {
        None => Ok(()),
        Some((user, MailLogin::Password(password))) => {
            server.auth(DEFAULT_MECHANISMS, &Credentials::new(user.clone(), password.0.clone())).map(drop)
        }
        Some((user, MailLogin::Oauth(provider))) => {
            let token = oauth::access_token(provider, authorities)?;
            send_token(&mut server, Credentials::new(user.clone(), token))
                .inspect_err(|_| oauth::forget_token())
        }
    };
    outcome.map(|()| server).map_err(|error| describe(settings, &error))
}

/// Logs in with XOAUTH2.
fn send_token(server: &mut SmtpConnection, credentials: Credentials) -> Result<(), Error> {
    // Google answers a bad token with a challenge, and gives its refusal only after an empty response.
    if server.command(Auth::new(Mechanism::Xoauth2, credentials, None)?)?.has_code(334) {
        server.command("\r\n")?;
    }
    Ok(())
}

fn connect(settings: &MailSettings, authorities: Option<&str>) -> Result<SmtpConnection, Error> {
    let tls = || {
        let mut parameters = TlsParameters::builder(settings.server.clone());
        if let Some(pem) = authorities {
            parameters = parameters.add_root_certificate(Certificate::from_pem(pem.as_bytes())?);
        }
        parameters.build_rustls()
    };
    let address = (settings.server.as_str(), settings.port);
    let own_name = ClientId::default();
    let wrapper = if settings.security == MailSecurity::Tls { Some(tls()?) } else { None };
    let mut server = SmtpConnection::connect(address, Some(TIMEOUT), &own_name, wrapper.as_ref(), None)?;
    if settings.security == MailSecurity::Starttls {
        server.starttls(&tls()?, &own_name)?;
    }
    Ok(server)
}

#[cfg(test)]
mod tests {
    use super::is_about_the_recipient;

    #[test]
    fn only_a_refusal_of_the_recipient_is_final() {
        for (reply, answers_rcpt, expected) in [
            ("5.1.1 <x@example.org>: Recipient address rejected: User unknown", true, true),
            ("5.1.10 RESOLVER.ADR.RecipientNotFound", false, true),
            ("5.2.1 The account is disabled", true, true),
            ("Unrouteable address", true, true),
            ("5.1.8 <rota@example.org>: Sender address rejected: Domain not found", true, false),
            ("5.1.0 <rota@example.org>: Sender address rejected: User unknown", true, false),
            ("5.7.1 <x@example.org>: Relay access denied", true, false),
            ("relay not permitted", true, false),
            ("5.4.5 Daily user sending limit exceeded", false, false),
            ("5.2.2 Mailbox full", true, false),
            ("Message rejected", false, false),
        ] {
            assert_eq!(is_about_the_recipient(reply, answers_rcpt), expected, "{reply}");
        }
    }
}
