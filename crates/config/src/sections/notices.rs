//! The section `[notices]`: terminals, the mail server and webhooks.

use std::collections::BTreeMap;
use std::path::PathBuf;

use lettre::message::Mailbox;
use model::{Failure, Topic};
use serde::Deserialize;
use toml::Spanned;

use crate::document::Document;
use crate::names::NameResolver;
use crate::user_directory::UserDirectory;
use crate::values::Secret;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NoticesConfig {
    terminal: Option<bool>,
    mail: Option<MailConfig>,
    webhooks: Vec<Spanned<WebhookConfig>>,
    addresses: BTreeMap<String, Spanned<String>>,
    ca_file: Option<Spanned<PathBuf>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MailConfig {
    server: Spanned<String>,
    port: Option<u16>,
    #[serde(default)]
    security: MailSecurity,
    user: Option<Spanned<String>>,
    password_file: Option<Spanned<PathBuf>>,
    oauth: Option<OauthConfig>,
    from: Spanned<String>,
    domain: Option<String>,
    #[serde(default)]
    administrators: Vec<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OauthConfig {
    token_url: Spanned<String>,
    client_id: String,
    secret_file: Spanned<PathBuf>,
    scope: Option<String>,
    refresh_token_file: Option<Spanned<PathBuf>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WebhookConfig {
    format: WebhookFormat,
    url: Option<String>,
    url_file: Option<Spanned<PathBuf>>,
    topics: Option<Vec<Topic>>,
}

/// How the connection to the mail server is encrypted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MailSecurity {
    #[default]
    Starttls,
    Tls,
    None,
}

/// The chat service whose message format a webhook expects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WebhookFormat {
    Slack,
    Teams,
    Mattermost,
}

/// How notices are delivered.
#[derive(Clone, Debug)]
pub struct NoticeSettings {
    /// Whether notices are written to people's terminals.
    pub terminal: bool,
    pub mail: Option<MailSettings>,
    pub webhooks: Vec<Webhook>,
    /// People's e-mail addresses, by user name.
    pub addresses: BTreeMap<String, String>,
    /// Certificates to trust besides the system's, as PEM.
    pub authorities: Option<String>,
}

/// How e-mail is sent.
#[derive(Clone, Debug)]
pub struct MailSettings {
    pub server: String,
    pub port: u16,
    pub security: MailSecurity,
    /// The user name for the mail server, and how Rota logs in as that user.
    pub login: Option<(String, MailLogin)>,
    pub from: Mailbox,
    /// The mail domain of people who have no address of their own. Their address is their user name at this
    /// domain.
    pub domain: Option<String>,
    /// The addresses that get the administrators' notices.
    pub administrators: Vec<String>,
}

/// How Rota logs in to the mail server.
#[derive(Clone, Debug)]
pub enum MailLogin {
    Password(Secret),
    Oauth(MailOauth),
}

/// How Rota gets an OAuth access token for the mail server.
#[derive(Clone, Debug, PartialEq)]
pub struct MailOauth {
    pub token_url: String,
    pub client_id: String,
    pub client_secret: Secret,
    pub scope: Option<String>,
    /// The token with which the mailbox's owner has let Rota send. Without one, the client itself must have
    /// that right.
    pub refresh_token: Option<Secret>,
}

/// A chat channel that gets the notices on some topics.
#[derive(Clone, Debug)]
pub struct Webhook {
    /// The webhook's host and its position in the list. The rest of its URL is a password, and is never
    /// shown.
    pub name: String,
    pub format: WebhookFormat,
    pub url: Secret,
    pub topics: Vec<Topic>,
}

impl NoticeSettings {
    pub fn address(&self, user: &str) -> Option<String> {
        self.addresses.get(user).cloned().or_else(|| self.default_address(user))
    }

    /// Returns the address of someone who has none of their own. A user name that contains `@` is used whole,
    /// because its first part alone may be another person's name in the mail domain.
    pub fn default_address(&self, user: &str) -> Option<String> {
        let domain = self.mail.as_ref()?.domain.as_ref()?;
        Some(if user.contains('@') { user.into() } else { format!("{user}@{domain}") })
    }

    /// Returns the user name that an address stands for. There may be no such user.
    pub fn user_with<'a>(&'a self, address: &'a str, users: &dyn UserDirectory) -> &'a str {
        let listed = self.addresses.iter().find(|(_, own)| own.eq_ignore_ascii_case(address));
        match (listed, address.split_once('@')) {
            (Some((user, _)), _) => user,
            (None, Some((first_part, _))) if users.uid_named(address).is_none() => first_part,
            _ => address,
        }
    }
}

impl NoticesConfig {
    pub fn settings(&self, names: &NameResolver) -> Result<NoticeSettings, Failure> {
        let document = names.document;
        let address = |(user, given): (&String, _)| {
            Ok((names.possible_user(user), mailbox(given, document)?.email.to_string()))
        };
        let authorities = self.ca_file.as_ref().map(|path| match document.read_file(path)? {
            text if text.contains("BEGIN CERTIFICATE") => Ok(text),
            _ => Err(document.refuse(
                path.span(),
                "this file contains no certificate",
                "the certificate must be in PEM format",
            )),
        });
        Ok(NoticeSettings {
            terminal: self.terminal.unwrap_or(true),
            mail: self.mail.as_ref().map(|given| mail(given, document)).transpose()?,
            webhooks: (1..)
                .zip(&self.webhooks)
                .map(|(position, given)| webhook(given, position, document))
                .collect::<Result<_, _>>()?,
            addresses: self.addresses.iter().map(address).collect::<Result<_, Failure>>()?,
            authorities: authorities.transpose()?,
        })
    }
}

fn mailbox(given: &Spanned<String>, document: &Document) -> Result<Mailbox, Failure> {
    let refuse = |_| {
        document.refuse(
            given.span(),
            format!("{:?} is not an email address", given.get_ref()),
            "write an address such as rota@example.org",
        )
    };
    given.get_ref().trim().parse().map_err(refuse)
}

fn mail(given: &MailConfig, document: &Document) -> Result<MailSettings, Failure> {
    let server = given.server.get_ref();
    if server.contains(['/', ' ']) || server.matches(':').count() == 1 {
        return Err(document.refuse(
            given.server.span(),
            "the value must be only a host name",
            "set the port with the key `port`",
        ));
    }
    Ok(MailSettings {
        server: server.clone(),
        port: given.port.unwrap_or(match given.security {
            MailSecurity::Starttls => 587,
            MailSecurity::Tls => 465,
            MailSecurity::None => 25,
        }),
        security: given.security,
        login: login(given, document)?,
        from: mailbox(&given.from, document)?,
        domain: given.domain.as_ref().map(|domain| domain.trim_start_matches('@').into()),
        administrators: given
            .administrators
            .iter()
            .map(|given| Ok(mailbox(given, document)?.email.to_string()))
            .collect::<Result<_, Failure>>()?,
    })
}

fn login(given: &MailConfig, document: &Document) -> Result<Option<(String, MailLogin)>, Failure> {
    let (user, login) = match (&given.user, &given.password_file, &given.oauth) {
        (None, None, None) => return Ok(None),
        (Some(user), ..) if given.security == MailSecurity::None => {
            return Err(document.refuse(
                user.span(),
                "the password would be sent unencrypted",
                "set `security` to starttls or tls",
            ));
        }
        (Some(user), Some(path), None) => {
            (user, MailLogin::Password(Secret(document.read_file(path)?.trim_end_matches('\n').into())))
        }
        (Some(user), None, Some(given)) => (user, MailLogin::Oauth(oauth(given, document)?)),
        _ => {
            return Err(document.refuse(
                given.server.span(),
                "to log in to the mail server, Rota needs the key `user`, and either `password_file` or \
                 [notices.mail.oauth]",
                "set `user` and one of the other two, or remove all three",
            ));
        }
    };
    Ok(Some((user.get_ref().clone(), login)))
}

fn oauth(given: &OauthConfig, document: &Document) -> Result<MailOauth, Failure> {
    let token_url = given.token_url.get_ref();
    if !token_url.parse::<ureq::http::Uri>().is_ok_and(|uri| uri.scheme_str() == Some("https")) {
        return Err(document.refuse(
            given.token_url.span(),
            "token_url must start with https://, because Rota sends the client secret to it",
            "give the token endpoint of your email provider",
        ));
    }
    let secret = |path| document.read_file(path).map(|text| Secret(text.trim().into()));
    Ok(MailOauth {
        token_url: token_url.clone(),
        client_id: given.client_id.clone(),
        client_secret: secret(&given.secret_file)?,
        scope: given.scope.clone(),
        refresh_token: given.refresh_token_file.as_ref().map(secret).transpose()?,
    })
}

fn webhook(given: &Spanned<WebhookConfig>, position: u32, document: &Document) -> Result<Webhook, Failure> {
    // `Document::refuse` is not used, because it would quote a line that may hold the secret URL.
    let refuse = |problem: &str| {
        Failure::new(model::Kind::Input, format!("{}: {problem}", document.location(&given.span())))
    };
    let config = given.get_ref();
    let url = match (&config.url, &config.url_file) {
        (Some(url), None) => url.trim().to_owned(),
        (None, Some(path)) => document.read_file(path)?.trim().to_owned(),
        _ => return Err(refuse("a webhook needs either url or url_file")),
    };
    let parsed =
        url.parse::<ureq::http::Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("https" | "http")));
    let host = parsed
        .as_ref()
        .and_then(|uri| uri.host())
        .ok_or_else(|| refuse("the webhook's address must start with https:// or http://"))?;
    let topics = config.topics.clone().unwrap_or(vec![
        Topic::Announcements,
        Topic::Maintenance,
        Topic::Health,
        Topic::Strays,
    ]);
    Ok(Webhook {
        name: format!("{host} #{position}"),
        format: config.format,
        url: Secret(url.clone()),
        topics,
    })
}
