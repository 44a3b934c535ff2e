//! The headers that security depends on: `Host`, `Origin`, the credential, and those added to each response.

use std::net::IpAddr;

use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use protocol::portal::{COOKIE, Credential, PortalStartup};

/// The header in which the pages' script sends a session's key. The script keeps the key in local storage,
/// where only the portal's own origin can read it.
const KEY_HEADER: &str = "x-rota-key";
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];
const COOKIE_LIFETIME_SECONDS: u32 = 30 * 86_400;

/// The place that a request is addressed to, according to its `Host` header.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Destination {
    /// The request is for the portal, which the browser sees at this origin.
    Portal(String),
    /// The request is for the apps behind this personal port.
    App(u16),
}

/// The facts about where a request to the portal came from.
#[derive(Clone)]
pub(crate) struct RequestSource {
    /// The portal's origin, as the visitor's browser sees it.
    pub origin: String,
    /// The visitor's IP address.
    pub address: IpAddr,
}

/// Returns a header's value, unless the header is absent, repeated or not text.
fn single_header(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    let mut values = headers.get_all(name).into_iter();
    let first = values.next()?;
    if values.next().is_some() { None } else { first.to_str().ok() }
}

/// Splits a host or an origin into the part before its port, and the port if it has one.
pub(crate) fn split_port(address: &str) -> (&str, Option<u16>) {
    address
        .rsplit_once(':')
        .and_then(|(name, port)| Some((name, Some(port.parse().ok()?))))
        .unwrap_or((address, None))
}

/// Returns whether an origin names the browser's own machine.
pub(crate) fn is_loopback(origin: &str) -> bool {
    origin.split_once("://").is_some_and(|(_, host)| LOOPBACK.contains(&split_port(host).0))
}

/// Works out where a request is addressed to.
///
/// Returns `None` for a host name that is not the portal's, as in a DNS rebinding attack. On loopback any
/// port is accepted, because a tunnel may use another port than the portal does.
pub(crate) fn destination(setup: &PortalStartup, headers: &HeaderMap) -> Option<Destination> {
    let host = single_header(headers, header::HOST)?.to_ascii_lowercase();
    let (name, _) = split_port(&host);
    if let Some(url) = &setup.url
        && let Some((_, published_host)) = url.split_once("://")
        && published_host == host.trim_end_matches(":443")
    {
        return Some(Destination::Portal(url.clone()));
    }
    if LOOPBACK.contains(&name) {
        let scheme = if setup.tls.is_some() { "https" } else { "http" };
        return Some(Destination::Portal(format!("{scheme}://{host}")));
    }
    let (port, domain) = name.strip_prefix('p')?.split_once('.')?;
    let is_apps_domain = domain == "localhost" || setup.apps_domain.as_deref() == Some(domain);
    if is_apps_domain { port.parse().ok().map(Destination::App) } else { None }
}

/// Returns the visitor's IP address. Behind the site's proxy, that is the address which the proxy saw.
pub(crate) fn visitor_address(setup: &PortalStartup, headers: &HeaderMap, peer: IpAddr) -> IpAddr {
    let is_behind_proxy = peer.is_loopback() && setup.url.is_some() && setup.tls.is_none();
    if !is_behind_proxy {
        return peer;
    }
    // Only the last address was written by the site's proxy. The visitor may have made up the others.
    let last_header = headers.get_all("x-forwarded-for").into_iter().next_back();
    last_header.and_then(|list| list.to_str().ok()?.rsplit(',').next()?.trim().parse().ok()).unwrap_or(peer)
}

/// Returns whether a request is safe from cross-site request forgery.
///
/// A browser sends `Origin` with every request that changes something. A program that has a token sends none.
pub(crate) fn is_same_origin(headers: &HeaderMap, origin: &str, is_change: bool) -> bool {
    if headers.contains_key(header::ORIGIN) {
        single_header(headers, header::ORIGIN) == Some(origin)
    } else {
        !is_change || headers.contains_key(header::AUTHORIZATION)
    }
}

/// Returns the session cookie's name. It has the port in it, so that two portals behind tunnels do not sign
/// each other out.
fn cookie_name(origin: &str) -> String {
    format!("{COOKIE}-{}", split_port(origin).1.unwrap_or(0))
}

/// Returns the `Set-Cookie` header that sets the session cookie to `value`, or with `None` deletes the
/// cookie.
pub(crate) fn set_cookie(origin: &str, value: Option<&str>) -> String {
    let secure = if origin.starts_with("https") { "; Secure" } else { "" };
    let seconds = if value.is_some() { COOKIE_LIFETIME_SECONDS } else { 0 };
    format!(
        "{}={}; Path=/; HttpOnly; SameSite=Lax; Max-Age={seconds}{secure}",
        cookie_name(origin),
        value.unwrap_or_default()
    )
}

/// Returns the bearer token that a request carries, or else its session cookie with the session's key.
pub(crate) fn credential(headers: &HeaderMap, origin: &str) -> Option<Credential> {
    if let Some(authorization) = single_header(headers, header::AUTHORIZATION)
        && let Some((scheme, token)) = authorization.split_once(' ')
        && scheme.eq_ignore_ascii_case("bearer")
    {
        return Some(Credential::Token(token.trim().into()));
    }
    let prefix = cookie_name(origin) + "=";
    let cookie = headers.get_all(header::COOKIE).into_iter().find_map(|line| {
        let line = String::from_utf8_lossy(line.as_bytes());
        line.split(';').find_map(|cookie| cookie.trim().strip_prefix(&prefix).map(String::from))
    })?;
    Some(Credential::Session { cookie, key: single_header(headers, KEY_HEADER).map(String::from) })
}

/// Adds the headers that keep a page from loading anything from another host and from running inline scripts,
/// and that keep other sites from framing or embedding the response.
pub(crate) fn add_security_headers(headers: &mut HeaderMap) {
    const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; \
        img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; \
        frame-ancestors 'none'";
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
    ] {
        headers.insert(HeaderName::from_static(name), HeaderValue::from_static(value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_names_are_answered() {
        let setup = PortalStartup {
            is_demo: false,
            url: Some("https://gpu.example.org".into()),
            apps_domain: Some("apps.example.org".into()),
            tls: None,
            max_upload: model::Memory(1),
        };
        let portal = |origin: &str| Some(Destination::Portal(origin.into()));
        for (host, expected) in [
            ("GPU.example.org:443", portal("https://gpu.example.org")),
            ("localhost:9000", portal("http://localhost:9000")),
            ("[::1]:8740", portal("http://[::1]:8740")),
            ("p21000.apps.example.org", Some(Destination::App(21_000))),
            ("p21000.localhost:8740", Some(Destination::App(21_000))),
            ("gpu.example.org:31000", None),
            ("localhost.example.com", None),
            ("localhost:80@example.com", None),
            ("p21000.apps.example.org.example.com", None),
        ] {
            assert_eq!(
                destination(&setup, &HeaderMap::from_iter([(header::HOST, host.parse().unwrap())])),
                expected,
                "{host}"
            );
        }
    }
}
