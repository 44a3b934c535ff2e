//! Keeps opkssh's lists of providers and of identities. Rota has a marked part in each file, and leaves the
//! site's own lines alone.

use std::fs;
use std::io::ErrorKind;

use linux::user;
use model::{Failure, Kind, OrFail};
use protocol::people::Opkssh;

use super::{FileMode, MachineSpec, Run};
use crate::system;

/// The user that sshd runs opkssh as. Only this user's group may read the files.
pub(super) const USER: &str = "opksshuser";
const PROVIDERS: &str = "/etc/opk/providers";
const IDENTITIES: &str = "/etc/opk/auth_id";
const BEGIN: &str = "# Rota keeps the lines from here\n";
const END: &str = "# Rota keeps the lines up to here\n";

/// Writes Rota's parts of both files, or removes them if opkssh is not wanted.
pub(super) fn ensure(spec: &MachineSpec, is_wanted: bool, run: &mut Run) -> Result<(), Failure> {
    let Some((Opkssh { issuer, client_id, expiry, .. }, subjects)) = &spec.opkssh else {
        return remove_parts(run);
    };
    if !is_wanted {
        return remove_parts(run);
    }
    if user::uid_named(USER).is_none() {
        let arguments =
            ["--system", "--user-group", "--home-dir", "/nonexistent", "--shell", "/usr/sbin/nologin", USER];
        run.step(format!("create the user {USER}"), || system::run("useradd", &arguments, ""))?;
    }
    // With two lines for one issuer, opkssh refuses every login on the machine.
    let (before, after) = text_around_part(PROVIDERS)?;
    match client_of(issuer, &format!("{before}\n{after}")) {
        None => ensure_part(PROVIDERS, Some(format!("{issuer} {client_id} {expiry}\n")), run)?,
        Some(site_client) if site_client == *client_id => ensure_part(PROVIDERS, None, run)?,
        Some(site_client) => {
            remove_parts(run)?;
            let message = format!(
                "{PROVIDERS} already lists the OpenID provider {issuer}, with a different client id \
                 ({site_client}), and opkssh allows only one line for each provider"
            );
            let hint = "remove that line from the file, or set `client_id` under [people.opkssh] to the \
                client id in that line";
            return Err(Failure::new(Kind::Conflict, message).hint(hint));
        }
    }
    let old = fs::read_to_string(IDENTITIES).unwrap_or_default();
    let subjects = subjects.iter().filter(|(member, subject)| {
        let was_listed = old.contains(&format!("\n{} {subject} ", member.name));
        spec.is_same_user_here(member, was_listed.then_some(IDENTITIES.as_ref()), run)
    });
    let (readable, unreadable): (Vec<_>, Vec<_>) = subjects.partition(|(member, subject)| {
        config::is_opkssh_word(&member.name) && config::is_opkssh_word(subject)
    });
    let lines = readable.iter().map(|(member, subject)| format!("{} {subject} {issuer}\n", member.name));
    ensure_part(IDENTITIES, Some(lines.collect()), run)?;
    let Some((member, _)) = unreadable.first() else { return Ok(()) };
    let message = format!(
        "{} can't log in over SSH with single sign-on: their user name or their OpenID id contains a \
         character that opkssh can't read, such as a space, a quote or a comma",
        member.name
    );
    Err(Failure::new(Kind::Unsupported, message).hint("the user can log in with an SSH key instead"))
}

fn remove_parts(run: &mut Run) -> Result<(), Failure> {
    ensure_part(IDENTITIES, None, run)?;
    ensure_part(PROVIDERS, None, run)
}

/// Returns the client id that these lines of the providers' file give for the issuer.
fn client_of(issuer: &str, lines: &str) -> Option<String> {
    lines.lines().find_map(|line| {
        let mut words = line.split('#').next()?.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
        (words.next()? == issuer).then(|| words.next().unwrap_or_default().into())
    })
}

/// Returns the text before Rota's part of the file, and the text after it.
fn text_around_part(file: &str) -> Result<(String, String), Failure> {
    let text = match fs::read_to_string(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        read => read.or_cannot(|| format!("read {file}"))?,
    };
    let Some((before, rest)) = text.split_once(BEGIN) else { return Ok((text, String::new())) };
    let (_, after) = rest.split_once(END).ok_or_else(|| {
        Failure::new(Kind::Input, format!("the line that marks the end of Rota's lines in {file} is missing"))
            .hint(format!("add the line `{}` after Rota's lines", END.trim_end()))
    })?;
    Ok((before.into(), after.into()))
}

/// Replaces Rota's part of the file with these lines, or with `None` removes the part.
fn ensure_part(file: &str, lines: Option<String>, run: &mut Run) -> Result<(), Failure> {
    if lines.is_none() && !fs::read_to_string(file).is_ok_and(|old| old.contains(BEGIN)) {
        return Ok(());
    }
    let (before, after) = text_around_part(file)?;
    let gap = if before.is_empty() || before.ends_with('\n') { "" } else { "\n" };
    let part = lines.map(|lines| format!("{BEGIN}{lines}{END}")).unwrap_or_default();
    let new = format!("{before}{gap}{part}{after}");
    run.system_file(file.as_ref(), Some(&new), FileMode { mode: 0o640, group: user::gid_named(USER) })
        .map(drop)
}
