//! The visitor's profile page, with the SSH keys and the credentials for the portal.

use askama::Template;
use model::{Span, WallClock};
use protocol::people::{KeyChange, Keyring};
use protocol::portal::{CredentialKind, CredentialRecord};
use views::request::NoFields;

use super::{Layout, PageResult, render};
use crate::context::RequestContext;

/// A credential that lasts longer than this is shown as one that never expires.
const AS_GOOD_AS_NEVER: Span = Span::days(1000);

#[derive(Template)]
#[template(path = "account.html")]
struct AccountPage {
    layout: Layout,
    /// The name of the site's OpenID provider.
    provider: Option<String>,
    /// The portal's origin, for the example that uses a token.
    origin: String,
}

pub(crate) fn page(context: &mut RequestContext, _: NoFields) -> PageResult {
    let snapshot = context.outline()?;
    let provider = context.client()?.portal_settings()?.provider;
    let origin = context.source.origin.clone();
    render(AccountPage { layout: Layout::new(context, &snapshot, "Profile")?, provider, origin })
}

#[derive(Template)]
#[template(path = "private/passes.html")]
struct CredentialsPart {
    rows: Vec<CredentialRow>,
}

struct CredentialRow {
    id: u32,
    kind: &'static str,
    label: String,
    made: String,
    expires: String,
    /// This is true of the credential that this very request was made with.
    is_in_use: bool,
}

pub(crate) fn credentials_part(context: &mut RequestContext, _: NoFields) -> PageResult {
    let wall = context.outline()?.wall;
    let visitor = context.visitor()?;
    let row = |credential: CredentialRecord| CredentialRow {
        id: credential.id,
        kind: match credential.kind {
            CredentialKind::Link => "Unused sign-in link",
            CredentialKind::Session => "Browser session",
            CredentialKind::Token => "Token",
            CredentialKind::Feed => "Calendar link",
            CredentialKind::Identity => "Linked login",
        },
        label: credential.label,
        made: wall.format_time(credential.made),
        expires: if credential.expires > wall.now + AS_GOOD_AS_NEVER {
            "never".into()
        } else {
            wall.format_time(credential.expires)
        },
        is_in_use: credential.id == visitor.credential_id,
    };
    render(CredentialsPart { rows: context.client()?.credentials()?.into_iter().rev().map(row).collect() })
}

#[derive(Template)]
#[template(path = "private/keys.html")]
struct KeysPart {
    keyring: Keyring,
    wall: WallClock,
}

pub(crate) fn keys_part(context: &mut RequestContext, _: NoFields) -> PageResult {
    let wall = context.outline()?.wall;
    render(KeysPart { keyring: context.client()?.keys(None, KeyChange::None)?, wall })
}
