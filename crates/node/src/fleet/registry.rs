//! Which machines belong to the site, and how a machine joins.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use link::Fingerprint;
use model::{Failure, Kind, Time};
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

const TOKEN_PREFIX: &str = "rota1_";

/// The keys of the site's nodes, and the open invitations. It is stored as one setting.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct NodeRegistry {
    /// The daemon's own key. It is empty until the daemon first listens for nodes.
    #[serde(rename = "secret_key")]
    pub secret_key: Vec<u8>,
    /// The fingerprint of each node's key, by the node's name.
    #[serde(rename = "members")]
    pub members: BTreeMap<String, Fingerprint>,
    /// The digest of each invitation's secret and the time at which it expires, by the name of the invited
    /// node.
    #[serde(rename = "invitations")]
    pub invitations: BTreeMap<String, (Vec<u8>, Time)>,
}

pub(super) fn digest_of(secret: &str) -> Vec<u8> {
    digest(&SHA256, secret.as_bytes()).as_ref().into()
}

impl NodeRegistry {
    /// Returns the name of the node that has this key, or why it is refused. If `secret` matches an
    /// invitation, the invitation is used up, and the key replaces any earlier key of that node.
    pub fn admit(&mut self, key: Fingerprint, secret: &str, now: Time) -> Result<String, &'static str> {
        self.invitations.retain(|_, (_, until)| now < *until);
        let offered = digest_of(secret);
        if let Some((name, _)) = self.invitations.extract_if(.., |_, (digest, _)| *digest == offered).next() {
            self.members.retain(|_, known| *known != key);
            self.members.insert(name, key);
        }
        self.name_of(key).ok_or(if secret.is_empty() {
            "this machine's key was revoked, so the server no longer accepts this machine"
        } else {
            "the token has already been used, or has expired"
        })
    }

    pub fn name_of(&self, key: Fingerprint) -> Option<String> {
        self.members.iter().find(|(_, known)| **known == key).map(|(name, _)| name.clone())
    }
}

/// Everything that a machine needs to join a site.
#[derive(Clone, Serialize, Deserialize)]
pub struct JoinToken {
    /// The daemon's host and port.
    #[serde(rename = "address")]
    pub address: String,
    /// The fingerprint of the daemon's key, by which the node recognises the daemon.
    #[serde(rename = "server")]
    pub server: Fingerprint,
    /// The invitation's secret, which works once.
    #[serde(rename = "secret")]
    pub secret: String,
}

impl fmt::Display for JoinToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{} {}", self.secret, self.address);
        write!(f, "{TOKEN_PREFIX}{}", BASE64.encode([&self.server[..], text.as_bytes()].concat()))
    }
}

impl FromStr for JoinToken {
    type Err = Failure;

    /// Parses a token. It ignores any line breaks and spaces that the token gained when it was copied.
    fn from_str(text: &str) -> Result<Self, Failure> {
        let read = || {
            let text: String = text.chars().filter(|c| !c.is_whitespace() && *c != '\u{feff}').collect();
            let bytes = BASE64.decode(text.strip_prefix(TOKEN_PREFIX)?).ok()?;
            let (server, rest) = bytes.split_first_chunk()?;
            let (secret, address) = str::from_utf8(rest).ok()?.split_once(' ')?;
            Some(Self { address: address.into(), server: *server, secret: secret.into() })
        };
        read().ok_or_else(|| {
            Failure::new(Kind::Input, "the token is incomplete or not valid")
                .hint("copy the whole token that `rota cluster invite NAME` printed")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_invitation_works_once_and_only_in_time() {
        let mut registry = NodeRegistry::default();
        registry.invitations.extend([
            ("node2".into(), (digest_of("two"), Time(10))),
            ("node3".into(), (digest_of("three"), Time(10))),
        ]);
        assert!(registry.admit([1; 32], "", Time(0)).is_err());
        assert_eq!(registry.admit([1; 32], "two", Time(9)), Ok("node2".into()));
        assert!(registry.admit([2; 32], "two", Time(9)).is_err());
        assert!(registry.admit([2; 32], "three", Time(10)).is_err());
        assert_eq!(registry.admit([1; 32], "", Time(99)), Ok("node2".into()));
    }
}
