//! Checks for homes that other users can enter. Code, results and the logs that users name there are
//! protected only by the umask.

use std::os::unix::fs::MetadataExt;
use std::sync::mpsc;
use std::time::Duration;

use linux::user::{self, Identity};
use model::text::{count, join};
use model::{Finding, UserRef};

const SUBJECT: &str = "homes";
/// How long to wait for the user directory and the file servers, which may hang.
const TIMEOUT: Duration = Duration::from_secs(4);
const MAX_NAMED: usize = 10;

/// Checks everyone's home if root runs this, and otherwise the user's own.
pub(super) fn finding() -> Finding {
    let (answer, answers) = mpsc::channel();
    let _ = std::thread::Builder::new().spawn(move || answer.send(open_homes()));
    match answers.recv_timeout(TIMEOUT) {
        Ok(open) => describe(&open),
        Err(_) => Finding::note(
            SUBJECT,
            "home folders were not checked, because the user directory or the file server is slow to answer",
            "check that `getent passwd` and `ls -ld ~` finish quickly",
        ),
    }
}

fn describe(open: &[Identity]) -> Finding {
    let Some(first) = open.first() else {
        let whose = if user::is_root() {
            "the home folder of any user that `getent passwd` lists"
        } else {
            "your home folder"
        };
        return Finding::ok(SUBJECT, format!("other users can't enter {whose}"));
    };
    let names = open.iter().take(MAX_NAMED).map(|owner| owner.name.clone());
    let more = (open.len() > MAX_NAMED).then(|| format!("and {} more", open.len() - MAX_NAMED));
    let message = format!(
        "other users can read files in {}: {}",
        count(open.len(), "home folder"),
        join(names.chain(more), ", ")
    );
    let rest = if user::is_root() {
        " and the same for the other folders; for new users, set HOME_MODE 0700 in /etc/login.defs"
    } else {
        ""
    };
    Finding::note(SUBJECT, message, format!("run `chmod o-rwx {}`{rest}", first.home.display()))
}

/// Returns the users whose homes others can read or enter.
fn open_homes() -> Vec<Identity> {
    let names = if user::is_root() {
        listed_users()
    } else {
        let UserRef { name, .. } = user::member(protocol::socket::own_uid());
        vec![name]
    };
    let people = names.iter().filter_map(|name| user::able_to_log_in(name));
    // Whoever can enter a folder can read the files in it whose names they know.
    let is_open = |owner: &Identity| owner.home.metadata().is_ok_and(|home| home.mode() & 0o005 != 0);
    people.filter_map(|person| Identity::of(&person).ok()).filter(is_open).collect()
}

/// Returns the names that `getent passwd` lists. A user directory may list none of its users.
fn listed_users() -> Vec<String> {
    let listing =
        user_env::tools::capture_output(std::process::Command::new("getent").arg("passwd"), "list the users");
    listing.unwrap_or_default().lines().filter_map(|line| Some(line.split_once(':')?.0.to_owned())).collect()
}
