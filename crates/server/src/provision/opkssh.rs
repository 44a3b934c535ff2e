//! opkssh's list of providers, and of who is who. Rota has a part of each, and leaves the site's lines alone.

use std::fs;
use std::path::Path;

use api::people::Opkssh;
use host::user;
use model::{Failure, Kind, OrFail};

use super::{Roster, Work};
use crate::system;

/// sshd runs opkssh as this user, whose group alone may read the files.
pub(super) const USER: &str = "opksshuser";
const PROVIDERS: &str = "/etc/opk/providers";
const IDENTITIES: &str = "/etc/opk/auth_id";
const BEGIN: &str = "# Rota keeps the lines from here\n";
const END: &str = "# Rota keeps the lines up to here\n";

/// Whether every release of opkssh reads it as one word that means itself. After `oidc:` comes a whole group.
pub(crate) fn is_opkssh_word(word: &str) -> bool {
    let is_plain = word.chars().all(|c| c.is_ascii_graphic() && !"#\"'\\,*".contains(c));
    is_plain && !word.is_empty() && !word.starts_with("oidc:") && !word.starts_with("oidc-")
}

pub(super) fn ensure(roster: &Roster, is_wanted: bool, work: &mut Work) -> Result<(), Failure> {
    let Some((Opkssh { issuer, client_id, expiry }, subjects)) = roster.opkssh.as_ref().filter(|_| is_wanted)
    else {
        return [IDENTITIES, PROVIDERS].into_iter().try_for_each(|file| ensure_part(file, None, work));
    };
    if user::uid_named(USER).is_none() {
        let arguments =
            ["--system", "--user-group", "--home-dir", "/nonexistent", "--shell", "/usr/sbin/nologin", USER];
        work.step(format!("make the user {USER}"), || system::run("useradd", &arguments, ""))?;
    }
    ensure_part(PROVIDERS, Some(format!("{issuer} {client_id} {expiry}\n")), work)?;
    let old = fs::read_to_string(IDENTITIES).unwrap_or_default();
    let subjects = subjects.iter().filter(|(member, subject)| {
        let was_listed = old.contains(&format!("\n{} {subject} ", member.name));
        roster.is_here(member, was_listed.then_some(IDENTITIES.as_ref()), work)
    });
    let (fit, unfit): (Vec<_>, Vec<_>) =
        subjects.partition(|(member, subject)| is_opkssh_word(&member.name) && is_opkssh_word(subject));
    let lines = fit.iter().map(|(member, subject)| format!("{} {subject} {issuer}\n", member.name));
    ensure_part(IDENTITIES, Some(lines.collect()), work)?;
    unfit.first().map_or(Ok(()), |(member, _)| {
        let message =
            format!("opkssh would misread {}'s id at the provider, so they are left out", member.name);
        Err(Failure::new(Kind::Unsupported, message).hint("they can log in with a key"))
    })
}

fn ensure_part(file: &str, lines: Option<String>, work: &mut Work) -> Result<(), Failure> {
    let old = match fs::read_to_string(file) {
        Ok(old) if lines.is_some() || old.contains(BEGIN) => old,
        Err(error) if lines.is_some() && Path::new(file).exists() => {
            return Err(error).or_cannot(|| format!("read {file}"));
        }
        Err(_) if lines.is_some() => String::new(),
        _ => return Ok(()),
    };
    let (before, rest) = old.split_once(BEGIN).unwrap_or((&old, ""));
    let after = rest.split_once(END).map_or("", |(_, after)| after);
    let gap = if before.is_empty() || before.ends_with('\n') { "" } else { "\n" };
    let part = lines.map(|lines| format!("{BEGIN}{lines}{END}")).unwrap_or_default();
    let new = format!("{before}{gap}{part}{after}");
    work.system_file(file.as_ref(), Some(&new), (0o640, user::gid_named(USER))).map(drop)
}
