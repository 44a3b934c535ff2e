//! Sending by SMTP.

use std::time::Duration;

use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Certificate, Tls, TlsParameters};
use lettre::transport::smtp::{Error, SmtpTransport};
use lettre::{Address, Transport};
use model::text::{join, printable};

use super::{Message, Undelivered};
use crate::config::{MailSettings, Security};

const PATIENCE: Duration = Duration::from_secs(20);
/// The reply to a wrong password, which an administrator can put right.
const BAD_LOGIN: &str = "535";

pub(super) fn send(
    settings: &MailSettings,
    authorities: Option<&str>,
    site: &str,
    to: &str,
    message: &Message,
) -> Result<(), Undelivered> {
    let to: Address = to.parse().map_err(|_| Undelivered::ForGood("that is not an e-mail address".into()))?;
    let mail = lettre::Message::builder()
        .from(settings.from.clone())
        .to(to.into())
        .subject(format!("[{site}] {}", printable(&message.subject)))
        .message_id(Some(format!("<rota.{}@{}>", message.id, settings.from.email.domain())))
        // Keeps out-of-office replies from coming back.
        .raw_header(HeaderValue::new(
            HeaderName::new_from_ascii_str("Auto-Submitted"),
            "auto-generated".into(),
        ))
        .header(ContentType::TEXT_PLAIN)
        .body(join(message.body.lines().map(printable), "\n") + "\n")
        .map_err(|error| Undelivered::ForGood(error.to_string()))?;
    transport(settings, authorities).and_then(|transport| transport.send(&mail)).map(drop).map_err(|error| {
        let is_final =
            error.is_permanent() && error.status().is_none_or(|code| code.to_string() != BAD_LOGIN);
        let words = format!("{}:{}: {error}", settings.server, settings.port);
        if is_final { Undelivered::ForGood(words) } else { Undelivered::ForNow(words) }
    })
}

/// Connects and logs in, and sends nothing.
pub(crate) fn try_mail_server(settings: &MailSettings, authorities: Option<&str>) -> Result<(), String> {
    let place = format!("{}:{}", settings.server, settings.port);
    match transport(settings, authorities).and_then(|transport| transport.test_connection()) {
        Ok(true) => Ok(()),
        Ok(false) => Err(format!("{place} hung up")),
        Err(error) => Err(format!("{place}: {error}")),
    }
}

fn transport(settings: &MailSettings, authorities: Option<&str>) -> Result<SmtpTransport, Error> {
    let tls = || {
        let mut parameters = TlsParameters::builder(settings.server.clone());
        if let Some(pem) = authorities {
            parameters = parameters.add_root_certificate(Certificate::from_pem(pem.as_bytes())?);
        }
        parameters.build_rustls()
    };
    let builder =
        SmtpTransport::builder_dangerous(&settings.server).port(settings.port).timeout(Some(PATIENCE));
    let mut builder = builder.tls(match settings.security {
        Security::Starttls => Tls::Required(tls()?),
        Security::Tls => Tls::Wrapper(tls()?),
        Security::None => Tls::None,
    });
    if let Some((user, password)) = &settings.login {
        builder = builder.credentials(Credentials::new(user.clone(), password.0.clone()));
    }
    Ok(builder.build())
}
