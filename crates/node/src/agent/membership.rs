//! How a node joins a site, and what it stores about that.

use std::io::ErrorKind;

use link::Key;
use model::{Failure, OrFail};
use serde::{Deserialize, Serialize};
use store::{Store, StoreError};

use crate::fleet::JoinToken;

/// The key of the setting that holds the [`Membership`].
pub(super) const MEMBERSHIP: &str = "membership";

/// What a node needs in order to connect to its site's daemon.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Membership {
    /// The name by which the site knows this machine.
    #[serde(rename = "name")]
    pub name: String,
    #[serde(rename = "secret_key")]
    pub secret_key: Vec<u8>,
    /// The token with which the node joined. Its secret has been used up.
    #[serde(rename = "token")]
    pub token: JoinToken,
}

/// Joins the site that issued the token, and stores the membership. A node that has joined before keeps its
/// key. If it joined with this same token, nothing is done, so the command that joined can be run again
/// unchanged.
pub(super) fn join(
    token: JoinToken,
    known: Option<Membership>,
    store: &Store,
    state: &store::StateDir,
) -> Result<Membership, Failure> {
    let action = || format!("join the Rota server at {}", token.address);
    let old_place = known.as_ref().map(|known| (known.token.server, known.name.clone()));
    let secret_key = match known {
        Some(known) if known.token.secret == token.secret => return Ok(known),
        Some(known) => known.secret_key,
        None => Key::generate().or_cannot(action)?,
    };
    let key = Key::read(&secret_key).or_cannot(action)?;
    let joined = link::dial(&token.address, &key, token.server, &token.secret);
    let hint = if joined.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
        "run `rota cluster invite NAME` on the server to get a new token"
    } else {
        "check that no firewall blocks the connection, and that this machine can reach the `address` that is \
         set under [cluster] in the server's configuration"
    };
    let (_, name) = joined.or_cannot(action).map_err(|failure| failure.hint(hint))?;
    if old_place != Some((token.server, name.clone())) {
        super::queue::forget_old_site(store).map_err(StoreError::failure)?;
    }
    let membership = Membership { name, secret_key, token };
    store.save_setting(MEMBERSHIP, &membership).map_err(StoreError::failure)?;
    // The mark is there only if the node was retired.
    let _ = std::fs::remove_file(state.retired_mark());
    Ok(membership)
}
