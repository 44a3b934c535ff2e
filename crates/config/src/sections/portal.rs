//! The section `[portal]`: where the portal listens, the address at which people reach it, and its OIDC
//! provider.

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::path::PathBuf;

use model::{Failure, Memory};
use protocol::portal::PortalStartup;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::Deserialize;
use toml::Spanned;
use ureq::http::Uri;

use crate::document::Document;
use crate::values::{Secret, Size};

const DEFAULT_PORT: u16 = 8740;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PortalConfig {
    enabled: Option<bool>,
    listen: Option<Spanned<SocketAddr>>,
    url: Option<Spanned<String>>,
    certificate: Option<Spanned<PathBuf>>,
    key: Option<Spanned<PathBuf>>,
    apps_domain: Option<Spanned<String>>,
    largest_upload: Option<Size>,
    oidc: Option<OidcConfig>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OidcConfig {
    name: Option<String>,
    issuer: Spanned<String>,
    client_id: String,
    secret_file: Option<Spanned<PathBuf>>,
}

/// How the portal is run.
#[derive(Clone, Debug, PartialEq)]
pub struct PortalSettings {
    /// The address at which the portal listens, or `None` if the portal is switched off.
    pub listen: Option<SocketAddr>,
    /// Whether any free port will do if the port in `listen` is taken.
    pub may_move: bool,
    pub setup: PortalStartup,
    pub oidc: Option<OidcSettings>,
}

/// The OpenID Connect provider through which people sign in.
#[derive(Clone, Debug, PartialEq)]
pub struct OidcSettings {
    pub name: String,
    pub issuer: String,
    pub client_id: String,
    pub secret: Option<Secret>,
}

fn parse_url(given: &Spanned<String>, document: &Document) -> Result<Uri, Failure> {
    let uri = given
        .get_ref()
        .trim()
        .parse::<Uri>()
        .ok()
        .filter(|uri| matches!(uri.scheme_str(), Some("https" | "http")) && uri.host().is_some());
    uri.ok_or_else(|| {
        document.refuse(
            given.span(),
            "this is not a web address",
            "write an address such as https://gpu.example.org",
        )
    })
}

fn is_loopback(uri: &Uri) -> bool {
    uri.host().is_some_and(|host| ["localhost", "127.0.0.1", "[::1]"].contains(&host))
}

/// Returns the URL as browsers write it in the header `Origin`: in lower case, and without a default port.
fn origin(url: &Uri) -> String {
    let scheme = url.scheme_str().unwrap_or_default();
    let host = url.host().unwrap_or_default();
    let default_port = if scheme == "https" { 443 } else { 80 };
    let origin = match url.port_u16() {
        Some(port) if port != default_port => format!("{scheme}://{host}:{port}"),
        _ => format!("{scheme}://{host}"),
    };
    origin.to_lowercase()
}

impl PortalConfig {
    pub fn settings(
        &self,
        document: &Document,
        warnings: &mut Vec<String>,
    ) -> Result<PortalSettings, Failure> {
        let tls = self.tls(document)?;
        let url = self.url.as_ref().map(|given| parse_url(given, document)).transpose()?;
        let is_secure = url.as_ref().is_some_and(|url| url.scheme_str() == Some("https"));
        if let Some((given, url)) = self.url.as_ref().zip(url.as_ref()) {
            if url.path() != "/" {
                return Err(document.refuse(
                    given.span(),
                    "the portal's url can't contain a path",
                    "give the portal its own host name or its own port",
                ));
            }
            if !is_secure && !is_loopback(url) {
                let location = document.location(&given.span());
                warnings.push(format!(
                    "{location}: without https, anyone who can read the network traffic can take over a \
                     user's session"
                ));
            }
        }
        if let Some(span) = self.key_that_needs_url(url.is_some(), is_secure) {
            return Err(document.refuse(
                span,
                "this key needs the key `url`, which is the address at which people open the portal",
                "add url = \"https://NAME\"",
            ));
        }
        let listen = match (&self.listen, &url) {
            (Some(listen), _) => *listen.get_ref(),
            (None, Some(url)) if tls.is_some() => {
                (Ipv4Addr::UNSPECIFIED, url.port_u16().unwrap_or(443)).into()
            }
            (None, _) => (Ipv4Addr::LOCALHOST, DEFAULT_PORT).into(),
        };
        Ok(PortalSettings {
            listen: self.enabled.unwrap_or(true).then_some(listen),
            may_move: self.listen.is_none() && url.is_none(),
            setup: PortalStartup {
                url: url.as_ref().map(origin),
                apps_domain: self
                    .apps_domain
                    .as_ref()
                    .map(|domain| domain.get_ref().trim_start_matches(['*', '.']).to_lowercase()),
                tls,
                is_demo: false,
                max_upload: self.largest_upload.map_or(Memory::gib(10), |size| size.0),
            },
            oidc: self.oidc.as_ref().map(|oidc| oidc.settings(document)).transpose()?,
        })
    }

    /// Returns the position of the first key that can't work without `url`, or without an https `url`.
    fn key_that_needs_url(&self, has_url: bool, is_secure: bool) -> Option<Range<usize>> {
        match (&self.certificate, &self.apps_domain, &self.listen) {
            (Some(certificate), _, _) if !is_secure => Some(certificate.span()),
            (_, Some(domain), _) if !has_url => Some(domain.span()),
            (_, _, Some(listen)) if !has_url && !listen.get_ref().ip().is_loopback() => Some(listen.span()),
            _ => None,
        }
    }

    /// Reads the certificate chain and the private key, and checks that they belong together.
    fn tls(&self, document: &Document) -> Result<Option<(String, String)>, Failure> {
        let (certificate, key) = match (&self.certificate, &self.key) {
            (Some(certificate), Some(key)) => (certificate, key),
            (Some(one), None) | (None, Some(one)) => {
                return Err(document.refuse(
                    one.span(),
                    "certificate and key must be set together",
                    "set both, or set neither if the portal is behind a reverse proxy",
                ));
            }
            (None, None) => return Ok(None),
        };
        let chain = document.read_file(certificate)?;
        let secret = document.read_file(key)?;
        let certificates = CertificateDer::pem_slice_iter(chain.as_bytes()).flatten().collect();
        let is_pair = PrivateKeyDer::from_pem_slice(secret.as_bytes()).is_ok_and(|key| {
            rustls::sign::CertifiedKey::from_der(certificates, key, &tls_provider()).is_ok()
        });
        if !is_pair {
            return Err(document.refuse(
                key.span(),
                "this private key does not match the certificate",
                "both files must be in PEM format, the key must have no password, and the server's \
                 certificate must come first in its file",
            ));
        }
        Ok(Some((chain, secret)))
    }
}

impl OidcConfig {
    fn settings(&self, document: &Document) -> Result<OidcSettings, Failure> {
        let issuer = parse_url(&self.issuer, document)?;
        if issuer.scheme_str() != Some("https") && !is_loopback(&issuer) {
            return Err(document.refuse(
                self.issuer.span(),
                "without https, anyone who can change the network traffic could sign in as any user",
                "use the provider's https address",
            ));
        }
        let secret = self.secret_file.as_ref().map(|path| document.read_file(path)).transpose()?;
        Ok(OidcSettings {
            name: self.name.clone().unwrap_or(issuer.host().unwrap_or_default().into()),
            issuer: self.issuer.get_ref().trim().into(),
            client_id: self.client_id.clone(),
            secret: secret.map(|secret| Secret(secret.trim().into())),
        })
    }
}

/// Returns the cryptography library that Rota uses for TLS.
#[expect(deprecated, reason = "the other provider, aws-lc, is a large C library to build")]
pub fn tls_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
