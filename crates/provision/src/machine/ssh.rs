//! Sets sshd up to read Rota's keys, to check its login policy, and to show its login message. The site's own
//! settings stay in force.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use linux::threads::lock;
use linux::{machine, program, sshd, trust};
use model::{Failure, Kind, OrFail};
use protocol::people::{LOGIN_CHECK_VERB, LOGIN_REFUSED_STATUS};
use rustix::process::{Pid, Signal, kill_process};

use super::{Provisioner, READABLE, Run, opkssh};
use crate::system::{self, PAM};

pub(super) const LOGIN_POLICY_FILE: &str = "gate";
pub(super) const KEYS_FOLDER: &str = "keys";
pub(super) const ANNOUNCEMENTS_FILE: &str = "announcements";
/// Rota's part of sshd's configuration. The first value of a setting wins in sshd, so the name makes this
/// file come before most others.
const DROP_IN: &str = "/etc/ssh/sshd_config.d/10-rota.conf";
const PROFILE: &str = "/etc/profile.d/rota-motd.sh";
const HEADING: &str = "# From `rota people setup`. Its --undo takes this away.\n";
/// The comment that marks Rota's line in the PAM file.
const PAM_MARKER: &str = "# rota people";

/// Sets sshd up, or if that is not wanted, undoes the set-up. It does nothing on a machine without sshd.
pub(super) fn ensure(
    provisioner: &Provisioner,
    is_wanted: bool,
    has_opkssh: bool,
    run: &mut Run,
) -> Result<(), Failure> {
    if program::find("sshd").is_none() {
        return Ok(());
    }
    if !is_wanted {
        ensure_pam(None, run)?;
        run.system_file(PROFILE.as_ref(), None, READABLE)?;
        return ensure_drop_in(None, |_| Ok(()), run);
    }
    check_paths_are_trusted(provisioner)?;
    let rota = provisioner.rota.display();
    let folder = provisioner.folder.display();
    let keys = format!("{folder}/{KEYS_FOLDER}/%u");
    let before = effective()?;
    check_understood(&before, has_opkssh)?;
    // This file comes first, so that nothing else has been changed if it has to be taken back.
    let check = |after: &SshdSettings| check_change(&before, after, &keys);
    ensure_drop_in(Some(drop_in(&before, &keys, has_opkssh)), check, run)?;
    // Any other exit status lets the login pass, so removing Rota locks nobody out.
    let pam_line = format!(
        "account requisite pam_exec.so quiet stdout /bin/sh -c \
         [{rota} {LOGIN_CHECK_VERB} {folder}/{LOGIN_POLICY_FILE} 2>/dev/null; \
         test $? != {LOGIN_REFUSED_STATUS}] {PAM_MARKER}\n"
    );
    ensure_pam(Some(pam_line), run)?;
    let profile = format!(
        "{HEADING}case $- in *i*) [ ! -x {rota} ] || \
         {rota} motd --login {folder}/{ANNOUNCEMENTS_FILE} ;; esac\n"
    );
    run.system_file(PROFILE.as_ref(), Some(&profile), READABLE)?;
    if run.applies { check_effect(&keys, has_opkssh) } else { Ok(()) }
}

/// Fails unless only root can change the program and the folder. PAM runs the program as root, and sshd
/// ignores keys below a folder that others can write in.
fn check_paths_are_trusted(Provisioner { rota, folder, .. }: &Provisioner) -> Result<(), Failure> {
    // In a dry run the folder may not have been made yet.
    let present = folder.ancestors().find(|path| path.exists());
    if !linux::files::is_plain_path(folder) || !present.is_some_and(trust::only_root_can_write_below) {
        let message = format!(
            "sshd would not trust the folder {}, so Rota can't store SSH keys there",
            folder.display()
        );
        let hint = "the keys are stored with Rota's database, so keep the database in a folder where only \
            root can write, with no space in its path, such as /var/lib/rota; the option --state chooses the \
            folder";
        return Err(Failure::new(Kind::Unsupported, message).hint(hint));
    }
    if !trust::only_root_can_change(rota) {
        return Err(Failure::new(
            Kind::Unsupported,
            "PAM can't run this rota program safely at login, because users other than root can change the \
             program's file",
        )
        .hint("install rota in /usr/local/bin"));
    }
    Ok(())
}

/// Puts Rota's line into sshd's PAM file, or with `None` takes it out. The line comes first, because a
/// `sufficient` line before it would skip it.
fn ensure_pam(line: Option<String>, run: &mut Run) -> Result<(), Failure> {
    let _guard = lock(&system::PAM_LOCK);
    let old = match fs::read_to_string(PAM) {
        Err(_) if line.is_none() => return Ok(()),
        read => read.or_cannot(|| format!("read {PAM}"))?,
    };
    let others = old.split_inclusive('\n').filter(|other| !other.trim_end().ends_with(PAM_MARKER));
    let new: String = line.as_deref().into_iter().chain(others).collect();
    if run.applies && new != old {
        linux::files::keep_original(PAM.as_ref());
    }
    run.system_file(PAM.as_ref(), Some(&new), READABLE).map(drop)
}

/// The settings that sshd would use, by their names in lower case.
type SshdSettings = HashMap<String, String>;

fn effective() -> Result<SshdSettings, Failure> {
    Ok(sshd::settings(&[])?.into_iter().collect())
}

/// Fails if Rota can't be sure of sshd's settings, or if sshd does not use PAM. Rota's file repeats the
/// site's settings, so a setting that was misread would be switched off.
fn check_understood(effective: &SshdSettings, has_opkssh: bool) -> Result<(), Failure> {
    let refuse = |message: String, hint: &str| {
        Err(Failure::new(Kind::Unsupported, format!("{message}, so Rota does not change sshd's files"))
            .hint(hint))
    };
    let needed = ["AuthorizedKeysFile"].into_iter().chain(has_opkssh.then_some("AuthorizedKeysCommand"));
    for name in needed {
        if !effective.contains_key(&name.to_lowercase()) {
            return refuse(
                format!("`sshd -T` does not show {name}"),
                "this version of OpenSSH may need a newer version of Rota",
            );
        }
    }
    // `sshd -T` leaves the quotes out, so a path with a space in it looks like two paths.
    let has_space = |configured: String| {
        configured.contains("\\ ")
            || configured.split(['"', '\'']).skip(1).step_by(2).any(|quoted| quoted.contains(' '))
    };
    if site_setting("AuthorizedKeysFile").is_some_and(has_space) {
        return refuse("a path in AuthorizedKeysFile contains a space".into(), "use a path without spaces");
    }
    if effective.get("usepam").is_none_or(|value| value != "yes") {
        let message = "sshd doesn't use PAM, and would let suspended people log in with their own keys";
        return refuse(message.into(), "set UsePAM yes in sshd_config");
    }
    Ok(())
}

/// Fails unless sshd now reads Rota's keys, and still reads all the keys that it read before.
fn check_change(before: &SshdSettings, after: &SshdSettings, keys: &str) -> Result<(), Failure> {
    let files = key_files(after);
    if !files.contains(&keys) {
        return Err(keys_are_unread());
    }
    let site_command = before
        .get("authorizedkeyscommand")
        .filter(|configured| *configured != "none" && !configured.contains("opkssh"));
    let keeps_command =
        site_command.is_none_or(|configured| after.get("authorizedkeyscommand") == Some(configured));
    if keeps_command && key_files(before).iter().all(|file| files.contains(file)) {
        return Ok(());
    }
    Err(Failure::new(
        Kind::Unsupported,
        "Rota's settings would make sshd ignore some of the keys that it reads now, so some people could not \
         log in",
    )
    .hint(
        "to find which keys, run `sshd -T`, and look for a value of AuthorizedKeysFile or \
         AuthorizedKeysCommand that is missing from the output of `rota people setup --dry-run`",
    ))
}

fn keys_are_unread() -> Failure {
    Failure::new(Kind::Unsupported, "the SSH server (sshd) doesn't read the SSH keys that Rota stores")
        .hint(format!("as root, put `Include {DROP_IN}` at the top of /etc/ssh/sshd_config"))
}

fn key_files(effective: &SshdSettings) -> Vec<&str> {
    let files = effective.get("authorizedkeysfile").into_iter().flat_map(|files| files.split_whitespace());
    files.filter(|file| *file != "none").collect()
}

/// Returns the content of Rota's part of sshd's configuration.
fn drop_in(effective: &SshdSettings, keys: &str, has_opkssh: bool) -> String {
    let runs_our_opkssh = fs::read_to_string(DROP_IN).is_ok_and(|old| old.contains(opkssh::USER));
    let files = key_files(effective).into_iter().filter(|file| *file != keys);
    let mut text = format!("{HEADING}AuthorizedKeysFile {}\n", model::text::join(files.chain([keys]), " "));
    // sshd can have only one `AuthorizedKeysCommand`, and the site's own command stays.
    let is_free =
        runs_our_opkssh || effective.get("authorizedkeyscommand").is_some_and(|command| command == "none");
    if has_opkssh
        && is_free
        && let Some(program) = program::find("opkssh")
    {
        let program = program.display();
        let user = opkssh::USER;
        text +=
            &format!("AuthorizedKeysCommand {program} verify %u %k %t\nAuthorizedKeysCommandUser {user}\n");
    }
    text
}

/// Writes or removes Rota's part of the configuration, and has sshd reload. A change that sshd refuses, or
/// that fails `check`, is taken back before the reload.
fn ensure_drop_in(
    content: Option<String>,
    check: impl FnOnce(&SshdSettings) -> Result<(), Failure>,
    run: &mut Run,
) -> Result<(), Failure> {
    let path = Path::new(DROP_IN);
    let old = fs::read_to_string(DROP_IN).ok();
    let is_change = run.system_file(path, content.as_deref(), READABLE)?;
    if is_change
        && run.applies
        && let Err(refusal) = effective().and_then(|after| check(&after))
    {
        run.file(path, old.as_deref(), READABLE)?;
        return Err(refusal.at(format_args!("Rota undid its change to {DROP_IN}")));
    }
    // A run that was cut short may have written the file without the reload. So a mark records what sshd has
    // read.
    let mark = Path::new("/run/rota-sshd-has-read");
    let is_unread =
        is_change || fs::read_to_string(mark).is_ok_and(|read| read != content.clone().unwrap_or_default());
    if is_unread || (content.is_some() && !mark.exists()) {
        run.step("reload sshd's configuration".into(), || {
            reload().and_then(|()| fs::write(mark, content.unwrap_or_default()).or_cannot(|| "write in /run"))
        })?;
    }
    Ok(())
}

/// Has sshd read its configuration again, which ends no login. An sshd that is not running reads it when it
/// starts.
fn reload() -> Result<(), Failure> {
    if machine::has_systemd() {
        let is_active = |unit: &&str| system::run("systemctl", &["is-active", unit], "").is_ok();
        return match ["ssh.service", "sshd.service"].into_iter().find(is_active) {
            Some(unit) => system::run("systemctl", &["reload", unit], ""),
            None => Ok(()),
        };
    }
    let pid = effective()?.get("pidfile").and_then(|file| fs::read_to_string(file).ok()?.trim().parse().ok());
    let is_sshd =
        |pid: &i32| fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "sshd\n");
    match pid.filter(is_sshd).and_then(Pid::from_raw) {
        Some(pid) => kill_process(pid, Signal::HUP).or_cannot(|| "signal sshd"),
        None => Ok(()),
    }
}

/// Returns the value that the site's own files give a setting for all users. It may have changed since Rota's
/// file copied it.
fn site_setting(name: &str) -> Option<String> {
    sshd::files().into_iter().filter(|file| file != DROP_IN).find_map(|file| {
        let text = fs::read_to_string(file).ok()?;
        let settings = text.lines().filter_map(|line| line.trim().split_once([' ', '\t', '=']));
        let mut for_all = settings.take_while(|(key, _)| !key.eq_ignore_ascii_case("match"));
        let (_, value) = for_all.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(model::text::join(value.split('#').next()?.split_whitespace(), " "))
    })
}

/// Fails if, after the set-up, sshd does not use Rota's keys or opkssh, or Rota's file hides a setting that
/// the site has changed.
fn check_effect(keys: &str, has_opkssh: bool) -> Result<(), Failure> {
    let effective = effective()?;
    let has = |name: &str, part: &str| effective.get(name).is_some_and(|value| value.contains(part));
    let is_hidden = |name: &&str| {
        let in_force =
            effective.get(&name.to_lowercase()).map_or("", |value| value.trim_end_matches(keys).trim());
        // `sshd -T` does not show quotes and tildes as they were written, so such values can't be compared.
        let configured = site_setting(name).filter(|configured| !configured.contains(['"', '~']));
        configured.is_some_and(|configured| {
            configured != in_force
                && (configured != "none" || (name.ends_with("File") && !in_force.is_empty()))
        })
    };
    let (message, hint) = if !has("authorizedkeysfile", keys) {
        return Err(keys_are_unread());
    } else if let Some(name) = ["AuthorizedKeysFile", "AuthorizedKeysCommand"].into_iter().find(is_hidden) {
        let hint = format!(
            "the file that Rota added to sshd's configuration overrides your {name} setting; to copy your \
             setting into that file, run `rota people setup --undo`, and then `rota people setup`"
        );
        ("sshd's configuration has changed since Rota was set up", hint)
    } else if has_opkssh && program::find("opkssh").is_none() {
        ("opkssh is not installed", "install opkssh, and run `rota people provision`".into())
    } else if has_opkssh && !has("authorizedkeyscommand", "opkssh") {
        (
            "sshd already has an AuthorizedKeysCommand that is not opkssh",
            "sshd can have only one AuthorizedKeysCommand, so remove either that command from sshd's \
             configuration or [people.opkssh] from Rota's configuration"
                .into(),
        )
    } else {
        return Ok(());
    };
    Err(Failure::new(Kind::Unsupported, message).hint(hint))
}
