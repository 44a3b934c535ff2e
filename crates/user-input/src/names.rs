//! Checking people's names, e-mail addresses and user names, which end up in `/etc/passwd`, in mail headers
//! and on terminals.

use model::text::{excerpt, join, printable};
use model::{Failure, Kind};

const MAX_NAME_LENGTH: usize = 100;
const MAX_USER_LENGTH: usize = 32;

/// The user names that a package, a mail server or an old `sudoers` file may give a meaning to.
const RESERVED: &str = "abuse adm admin administrator admins all apache backup daemon default docker ftp git \
    grafana guest hostmaster lxd mail munge mysql nginx nobody none ollama operator opksshuser postgres \
    postmaster prometheus redis root rota security slurm sshd staff sudo support system ubuntu user users \
    webmaster wheel www www-data";

/// Returns the text with single spaces, without control characters, and cut to `max_chars` characters.
pub fn one_line(text: &str, max_chars: usize) -> String {
    printable(&join(text.split_whitespace(), " ")).chars().take(max_chars).collect()
}

/// Returns a person's name as one line of limited length.
pub fn full_name(text: &str) -> String {
    one_line(text, MAX_NAME_LENGTH)
}

/// Returns whether the text has the form of a new user's name, whether or not that name is free.
pub fn is_well_formed_user(name: &str) -> bool {
    let is_plain = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "_-".contains(c));
    is_plain && name.starts_with(char::is_alphabetic) && (2..=MAX_USER_LENGTH).contains(&name.len())
}

/// Fails unless a new user can be given this name.
pub fn check_user(name: &str) -> Result<(), Failure> {
    if !is_well_formed_user(name) {
        return Err(Failure::new(Kind::Input, format!("{:?} is not a valid user name", excerpt(name))).hint(
            format!(
                "use 2 to {MAX_USER_LENGTH} lowercase letters, digits, dashes and underscores, and start \
                 with a letter"
            ),
        ));
    }
    if RESERVED.split_whitespace().any(|reserved| reserved == name) || name.starts_with("systemd-") {
        Err(name_taken(name))
    } else {
        Ok(())
    }
}

/// Returns the failure for a user name that is in use. It is the same whatever uses the name, so that a
/// stranger learns no more than necessary.
pub fn name_taken(name: &str) -> Failure {
    Failure::new(Kind::Conflict, format!("the user name {name} is taken")).hint("choose another user name")
}

/// Suggests a user name that [`check_user`] may accept, given a name at the identity provider or an e-mail
/// address.
pub fn suggest_user(text: &str) -> String {
    let first = text.split('@').next().unwrap_or_default().to_lowercase();
    let kept = first.chars().filter(|c| c.is_ascii_alphanumeric() || "_-".contains(*c));
    kept.skip_while(|c| !c.is_alphabetic()).take(MAX_USER_LENGTH).collect()
}

/// Returns the bare e-mail address in lower case. It may be written as `Name <address>`, or as a `mailto:`
/// link.
pub fn parse_email(text: &str) -> Result<String, Failure> {
    let inner =
        text.trim().strip_suffix('>').and_then(|rest| rest.rsplit_once('<')).map_or(text, |(_, inner)| inner);
    let address = inner.trim().to_lowercase();
    let address = address.strip_prefix("mailto:").unwrap_or(&address);
    let is_dotted = |part: &str, others: &str| {
        let is_word = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c));
        part.split('.').all(|word| !word.is_empty() && is_word(word))
    };
    let is_valid = |(local, domain): (&str, &str)| {
        is_dotted(local, "_-+'=") && is_dotted(domain, "-") && domain.contains('.') && !local.starts_with('-')
    };
    if address.len() <= 254 && address.split_once('@').is_some_and(is_valid) {
        Ok(address.into())
    } else {
        Err(Failure::new(Kind::Input, format!("{:?} is not a valid email address", excerpt(text.trim())))
            .hint("write an address like ada@example.org"))
    }
}
