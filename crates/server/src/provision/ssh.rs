//! Having sshd read Rota's keys, ask its gate, and show its message. What the site had set stays.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use api::people::{GATE_VERB, REFUSED};
use host::{machine, program};
use model::{Failure, Kind, OrFail};
use rustix::process::{Pid, Signal, kill_process};

use super::{Provisioner, Work, opkssh};
use crate::sync::lock;
use crate::system::{self, PAM};

pub(super) const GATE_FILE: &str = "gate";
pub(super) const KEYS_FOLDER: &str = "keys";
pub(super) const ANNOUNCEMENTS_FILE: &str = "announcements";
/// Of two settings sshd takes the first, so this is read before most others.
const DROP_IN: &str = "/etc/ssh/sshd_config.d/10-rota.conf";
const MAIN_FILE: &str = "/etc/ssh/sshd_config";
const PROFILE: &str = "/etc/profile.d/rota-motd.sh";
const HEADING: &str = "# From `rota people setup`. Its --undo takes this away.\n";
const OURS: &str = "# rota people";
const READABLE: (u32, Option<model::Gid>) = (0o644, None);

pub(super) fn ensure(
    own: &Provisioner,
    is_wanted: bool,
    has_opkssh: bool,
    work: &mut Work,
) -> Result<(), Failure> {
    if program::find("sshd").is_none() {
        return Ok(());
    }
    if !is_wanted {
        ensure_pam(None, work)?;
        work.system_file(PROFILE.as_ref(), None, READABLE)?;
        return ensure_drop_in(None, work);
    }
    check_places(own)?;
    let (rota, folder) = (own.rota.display(), own.folder.display());
    // Any other status lets the login pass, so removing Rota locks nobody out.
    let gate = format!(
        "account requisite pam_exec.so quiet stdout /bin/sh -c \
         [{rota} {GATE_VERB} {folder}/{GATE_FILE} 2>/dev/null; test $? != {REFUSED}] {OURS}\n"
    );
    ensure_pam(Some(gate), work)?;
    let profile = format!(
        "{HEADING}case $- in *i*) [ ! -x {rota} ] || {rota} motd --login {folder}/{ANNOUNCEMENTS_FILE} ;; esac\n"
    );
    work.system_file(PROFILE.as_ref(), Some(&profile), READABLE)?;
    let keys = format!("{folder}/{KEYS_FOLDER}/%u");
    ensure_drop_in(Some(drop_in(&keys, has_opkssh)?), work)?;
    if work.applies { check_effect(&keys, has_opkssh) } else { Ok(()) }
}

/// PAM runs the program as root, and sshd ignores keys below a folder that others can write in.
fn check_places(Provisioner { rota, folder, .. }: &Provisioner) -> Result<(), Failure> {
    let is_closed =
        |path: &Path| path.metadata().is_ok_and(|found| found.uid() == 0 && found.mode() & 0o022 == 0);
    if !system::is_plain_path(folder) || !folder.ancestors().all(is_closed) {
        let message = format!("sshd would not trust {}", folder.display());
        let hint =
            "keep the state where only root can write, with no space in its path, such as /var/lib/rota";
        return Err(Failure::new(Kind::Unsupported, message).hint(hint));
    }
    system::is_roots(rota).then_some(()).ok_or_else(|| {
        Failure::new(Kind::Unsupported, "PAM can't run this rota, since others than root can change it")
            .hint("install it in /usr/local/bin")
    })
}

/// The line comes first, since a `sufficient` one before it would skip it.
fn ensure_pam(line: Option<String>, work: &mut Work) -> Result<(), Failure> {
    let _turn = lock(&system::PAM_TURN);
    let old = match fs::read_to_string(PAM) {
        Err(_) if line.is_none() => return Ok(()),
        read => read.or_cannot(|| format!("read {PAM}"))?,
    };
    let others = old.split_inclusive('\n').filter(|other| !other.trim_end().ends_with(OURS));
    let new: String = line.as_deref().into_iter().chain(others).collect();
    if work.applies && new != old {
        system::keep_original(PAM.as_ref());
    }
    work.system_file(PAM.as_ref(), Some(&new), READABLE).map(drop)
}

/// What sshd would go by, by each setting's name in small letters.
fn effective() -> Result<HashMap<String, String>, Failure> {
    // Where a socket starts sshd, this is missing between logins, and sshd then checks nothing.
    let _ = crate::state::make_folders("/run/sshd".as_ref());
    let text = system::output("sshd", &["-T"], "")?;
    Ok(text
        .lines()
        .filter_map(|line| line.split_once(' '))
        .map(|(name, value)| (name.into(), value.into()))
        .collect())
}

fn drop_in(keys: &str, has_opkssh: bool) -> Result<String, Failure> {
    let (effective, is_ours) =
        (effective()?, fs::read_to_string(DROP_IN).is_ok_and(|old| old.contains(opkssh::USER)));
    let value = |name: &str| effective.get(name).map_or("none", String::as_str);
    let files = value("authorizedkeysfile").split(' ').filter(|file| !["none", keys].contains(file));
    let mut text = format!("{HEADING}AuthorizedKeysFile {}\n", model::text::join(files.chain([keys]), " "));
    // There can be only one such command, and the site's own stays.
    let is_free = is_ours || value("authorizedkeyscommand") == "none";
    if let Some(program) = program::find("opkssh").filter(|_| has_opkssh && is_free) {
        let (program, user) = (program.display(), opkssh::USER);
        text +=
            &format!("AuthorizedKeysCommand {program} verify %u %k %t\nAuthorizedKeysCommandUser {user}\n");
    }
    Ok(text)
}

fn ensure_drop_in(content: Option<String>, work: &mut Work) -> Result<(), Failure> {
    let (path, old) = (Path::new(DROP_IN), fs::read_to_string(DROP_IN).ok());
    let is_change = work.system_file(path, content.as_deref(), READABLE)?;
    if is_change
        && work.applies
        && let Err(refusal) = effective()
    {
        return work.file(path, old.as_deref(), READABLE).and(Err(refusal));
    }
    // A run that was cut short may have written the file and no more, so it is the mark that counts.
    let mark = Path::new("/run/rota-sshd-has-read");
    let is_unread =
        is_change || fs::read_to_string(mark).is_ok_and(|read| read != content.clone().unwrap_or_default());
    if is_unread || (content.is_some() && !mark.exists()) {
        work.step("have sshd read its configuration".into(), || {
            reload().and_then(|()| fs::write(mark, content.unwrap_or_default()).or_cannot(|| "write in /run"))
        })?;
    }
    Ok(())
}

/// Logins go on. An sshd that isn't running reads its files when it starts.
fn reload() -> Result<(), Failure> {
    if machine::has_systemd() {
        let is_active = |unit: &&str| system::run("systemctl", &["is-active", unit], "").is_ok();
        let unit = ["ssh.service", "sshd.service"].into_iter().find(is_active);
        return unit.map_or(Ok(()), |unit| system::run("systemctl", &["reload", unit], ""));
    }
    let pid = effective()?.get("pidfile").and_then(|file| fs::read_to_string(file).ok()?.trim().parse().ok());
    let is_sshd =
        |pid: &i32| fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "sshd\n");
    let pid = pid.filter(is_sshd).and_then(Pid::from_raw);
    pid.map_or(Ok(()), |pid| kill_process(pid, Signal::HUP).or_cannot(|| "signal sshd"))
}

/// The site's own value of a setting, for all users. It may have changed since Rota's file copied it.
fn sites_own(name: &str) -> Option<String> {
    let drop_ins = fs::read_dir(Path::new(DROP_IN).parent()?).into_iter().flatten().flatten();
    let is_sites = |path: &PathBuf| path.extension().is_some_and(|end| end == "conf") && path != DROP_IN;
    let drop_ins = BTreeSet::from_iter(drop_ins.map(|entry| entry.path()).filter(is_sites));
    drop_ins.into_iter().chain([MAIN_FILE.into()]).find_map(|file| {
        let text = fs::read_to_string(file).ok()?;
        let settings = text.lines().filter_map(|line| line.trim().split_once([' ', '\t', '=']));
        let mut for_all = settings.take_while(|(key, _)| !key.eq_ignore_ascii_case("match"));
        let (_, value) = for_all.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(model::text::join(value.split('#').next()?.split_whitespace(), " "))
    })
}

fn check_effect(keys: &str, has_opkssh: bool) -> Result<(), Failure> {
    let effective = effective()?;
    let has = |name: &str, part: &str| effective.get(name).is_some_and(|value| value.contains(part));
    let is_hidden = |name: &&str| {
        let in_force =
            effective.get(&name.to_lowercase()).map_or("", |value| value.trim_end_matches(keys).trim());
        // sshd shows quotes and tildes otherwise than they were written.
        let own = sites_own(name).filter(|own| !own.contains(['"', '~']));
        own.is_some_and(|own| {
            own != in_force && (own != "none" || (name.ends_with("File") && !in_force.is_empty()))
        })
    };
    let (message, hint) = if !has("usepam", "yes") {
        ("sshd doesn't use PAM, so suspended people's own keys still let them in", "set UsePAM yes".into())
    } else if !has("authorizedkeysfile", keys) {
        ("sshd doesn't read Rota's keys", format!("put `Include {DROP_IN}` at the top of sshd_config"))
    } else if let Some(name) = ["AuthorizedKeysFile", "AuthorizedKeysCommand"].into_iter().find(is_hidden) {
        let hint = format!(
            "Rota's file hides its {name}; run `rota people setup --undo`, and then `rota people setup`"
        );
        ("sshd's configuration has changed since Rota was set up", hint)
    } else if has_opkssh && program::find("opkssh").is_none() {
        ("opkssh is not installed", "install it, and run `rota people provision`".into())
    } else if has_opkssh && !has("authorizedkeyscommand", "opkssh") {
        ("sshd has another AuthorizedKeysCommand than opkssh", "it can have only one".into())
    } else {
        return Ok(());
    };
    Err(Failure::new(Kind::Unsupported, message).hint(hint))
}
