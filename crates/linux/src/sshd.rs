//! Reading the configuration of the machine's sshd.

use std::ffi::CString;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;

use model::text::excerpt;
use model::{Failure, Kind};

use crate::program::{self, Program};
use crate::user;

const MAIN_FILE: &str = "/etc/ssh/sshd_config";
const DROP_INS: &str = "/etc/ssh/sshd_config.d";
const TIMEOUT: Duration = Duration::from_secs(20);
const USER_LISTS: [&str; 4] = ["allowusers", "denyusers", "allowgroups", "denygroups"];

/// Runs `sshd -T` with these further arguments, and returns each setting's name in lower case with its value.
pub fn settings(arguments: &[&str]) -> Result<Vec<(String, String)>, Failure> {
    let sshd = program::find("sshd").ok_or_else(|| {
        Failure::new(Kind::System, "sshd is not installed on this machine")
            .hint("install the package openssh-server")
    })?;
    // Where sshd is socket-activated, this folder is missing between logins, and `sshd -T` refuses to run
    // without it.
    let _ = DirBuilder::new().mode(0o755).create("/run/sshd");
    let output = Program::new(&sshd, ["-T"].iter().chain(arguments)).output(None, b"", TIMEOUT)?;
    if output.status != Some(0) {
        let reason = excerpt(output.stderr.lines().next().unwrap_or("it did not finish").trim());
        return Err(Failure::new(Kind::System, format!("`sshd -T` failed: {reason}"))
            .hint("run `sudo sshd -t` to check sshd's configuration"));
    }
    // OpenSSH prints the names in lower case up to 10.3, and in mixed case from 10.4.
    let settings = output.stdout.lines().filter_map(|line| line.trim().split_once(' '));
    Ok(settings.map(|(name, value)| (name.to_lowercase(), value.trim().into())).collect())
}

/// Returns sshd's usual configuration files, in the order in which it reads them on Debian.
pub fn files() -> Vec<PathBuf> {
    let drop_ins = fs::read_dir(DROP_INS).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files = Vec::from_iter(drop_ins.filter(|path| path.extension().is_some_and(|end| end == "conf")));
    files.sort();
    files.push(MAIN_FILE.into());
    files
}

/// Returns whether `AllowUsers`, `DenyUsers`, `AllowGroups` and `DenyGroups` let the user in from at least
/// one host.
pub(crate) fn lists_admit(name: &str) -> Result<bool, Failure> {
    // sshd is asked only if a file has such a list. One that was installed but never set up cannot answer.
    let has_list = |text: String| {
        let mut keywords = text.lines().filter_map(|line| line.trim().split([' ', '\t', '=']).next());
        keywords.any(|keyword| USER_LISTS.contains(&keyword.to_lowercase().as_str()))
    };
    if program::find("sshd").is_none()
        || !files().iter().any(|file| fs::read_to_string(file).is_ok_and(has_list))
    {
        return Ok(true);
    }
    let settings = settings(&["-C", &format!("user={name},host=localhost,addr=127.0.0.1")])?;
    let groups = user::canonical_user(name).map(|member| user::group_names(&member)).unwrap_or_default();
    Ok(admits(&settings, name, &groups))
}

/// Applies the four lists to a user. A pattern for users may end in `@HOST`. A user who is allowed from some
/// hosts is let in, and so is a user who is denied only from some.
fn admits(settings: &[(String, String)], user: &str, groups: &[String]) -> bool {
    let [allowed_users, denied_users, allowed_groups, denied_groups] = USER_LISTS.map(|list| {
        Vec::from_iter(settings.iter().filter(|(name, _)| name == list).map(|(_, pattern)| pattern.as_str()))
    });
    let allows_user = |pattern: &&str| {
        matches(pattern, user) || pattern.rsplit_once('@').is_some_and(|(who, _)| matches(who, user))
    };
    let denies_user = |pattern: &&str| matches(pattern.strip_suffix("@*").unwrap_or(pattern), user);
    let has_group = |pattern: &&str| groups.iter().any(|group| matches(pattern, group));

    let is_denied = denied_users.iter().any(denies_user) || denied_groups.iter().any(has_group);
    !is_denied
        && (allowed_users.is_empty() || allowed_users.iter().any(allows_user))
        && (allowed_groups.is_empty() || allowed_groups.iter().any(has_group))
}

/// Returns whether the name matches a pattern that has `*` and `?` as wildcards.
fn matches(pattern: &str, name: &str) -> bool {
    let (Ok(pattern), Ok(name)) = (CString::new(pattern), CString::new(name)) else { return false };
    // SAFETY: both strings end with a NUL, and outlive the call.
    unsafe { libc::fnmatch(pattern.as_ptr(), name.as_ptr(), libc::FNM_NOESCAPE) == 0 }
}

#[cfg(test)]
mod tests {
    use super::admits;

    #[test]
    fn a_user_must_pass_every_list() {
        for (lines, expected) in [
            (&[][..], true),
            (&[("allowusers", "bob"), ("allowusers", "a?a@10.*")], true),
            (&[("allowusers", "bob")], false),
            (&[("allowusers", "ada"), ("allowgroups", "admins")], false),
            (&[("allowgroups", "domain *")], true),
            (&[("allowusers", "ada"), ("denygroups", "domain users")], false),
            (&[("denyusers", "ada@*")], false),
            (&[("denyusers", "ada@10.*")], true),
        ] {
            let settings =
                Vec::from_iter(lines.iter().map(|(name, value)| (name.to_string(), value.to_string())));
            assert_eq!(admits(&settings, "ada", &["domain users".into()]), expected, "{lines:?}");
        }
    }
}
