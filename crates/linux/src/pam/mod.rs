//! Asking PAM whether the machine's own account rules let a user in.
//!
//! A PAM module can hang, crash or leak, so the daemon never loads one. It starts a child for each question,
//! and the child loads the library.

mod library;
mod stack;

use std::ffi::OsStr;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use model::text::excerpt;
use model::{Failure, Kind};

use self::stack::Stack;
use crate::program::Program;
use crate::sshd;
use crate::user::TtlCache;

/// The hidden verb that runs [`run_child`].
pub const VERB: &str = "check-account";
/// The child's exit status when the rules refuse the user.
const REFUSED: u8 = 77;
const TIMEOUT: Duration = Duration::from_secs(10);
/// How long an answer is cached. An open page of the portal asks every two seconds.
const CACHE_TTL: Duration = Duration::from_secs(10);

/// Checks that the machine's account rules let the user in. Fails with [`Kind::NoAccess`] if they refuse the
/// user, and with [`Kind::Busy`] if there is no answer.
pub fn check_account(user: &str) -> Result<(), Failure> {
    // Callers who come while the child runs wait for the same answer.
    type Answer = Arc<OnceLock<Result<(), Failure>>>;
    static ANSWERS: TtlCache<String, Answer> = TtlCache::new(CACHE_TTL);
    ANSWERS.get(&user.to_owned(), || Ok(Answer::default()))?.get_or_init(|| check_uncached(user)).clone()
}

fn check_uncached(user: &str) -> Result<(), Failure> {
    match is_let_in(user) {
        Ok(true) => Ok(()),
        Ok(false) => {
            let hint = "the Unix user may have expired or be disabled, or the user directory may be down; \
                ask an administrator";
            Err(Failure::new(
                Kind::NoAccess,
                format!("this machine's login rules (PAM) refuse the user {user}"),
            )
            .hint(hint))
        }
        Err(failure) => {
            let message = format!("cannot check right now whether {user} may log in: {}", failure.message);
            Err(Failure::new(Kind::Busy, message)
                .hint("try again later, and tell an administrator if the problem continues"))
        }
    }
}

fn is_let_in(user: &str) -> Result<bool, Failure> {
    // A machine without PAM, such as a small container, has no rules to honour.
    let Some(stack) = Stack::of_this_machine()? else { return Ok(true) };
    // Many sites keep a part of sshd's rules outside PAM.
    Ok(ask_child(&stack, user)? && (stack.service != "sshd" || sshd::lists_admit(user)?))
}

fn ask_child(stack: &Stack, user: &str) -> Result<bool, Failure> {
    let mut arguments = vec![OsStr::new(VERB), OsStr::new(stack.service), OsStr::new(user)];
    arguments.extend(stack.folder().map(Path::as_os_str));
    let output = Program::new("/proc/self/exe".as_ref(), arguments).output(None, b"", TIMEOUT)?;
    let why = match (output.status, output.stderr.lines().last()) {
        (Some(0), _) => return Ok(true),
        (Some(REFUSED), _) => return Ok(false),
        (Some(_), Some(line)) => excerpt(line.trim_start_matches("rota: error: ")).into_owned(),
        (Some(_), None) => "a PAM module crashed".into(),
        (None, _) => format!("PAM did not answer within {} seconds", TIMEOUT.as_secs()),
    };
    Err(Failure::new(Kind::System, why))
}

/// Asks PAM about the user, in the child process. Returns the status to exit with.
pub fn run_child(service: &str, user: &str, folder: Option<&Path>) -> Result<u8, Failure> {
    Ok(if library::is_account_valid(service, folder, user)? { 0 } else { REFUSED })
}
