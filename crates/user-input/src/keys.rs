//! Parsing public SSH keys, however they were pasted. Only the key itself is kept, and it is written out
//! afresh.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use model::text::{excerpt, join};
use model::{Failure, Kind, SshKey};
use ssh_key::public::KeyData;
use ssh_key::{HashAlg, PublicKey};

/// The maximum size of a text with keys, in bytes.
pub const MAX_BYTES: usize = 64 << 10;
const MIN_RSA_BITS: u32 = 2048;
/// The maximum length of a key in base64. OpenSSH's largest key, of 16,384 bits, is shorter.
const MAX_BASE64_LENGTH: usize = 3000;
const NEW_KEY_HINT: &str =
    "create a new key with `ssh-keygen -t ed25519`, and use the file that ends in .pub";
/// Texts that occur in private keys. The last is the start of an OpenSSH private key whose first line was
/// left out.
const PRIVATE_MARKS: [&str; 4] =
    ["PRIVATE KEY", "PuTTY-User-Key-File", "Private-Lines:", "b3BlbnNzaC1rZXktdjE"];

fn refuse<T>(message: impl Into<String>, hint: &str) -> Result<T, Failure> {
    Err(Failure::new(Kind::Input, message).hint(hint))
}

/// Fails if the text holds a private key. The failure quotes none of the text, so that the key can't end up
/// in a log.
pub fn refuse_private(text: &str) -> Result<(), Failure> {
    if PRIVATE_MARKS.iter().any(|mark| text.contains(mark)) {
        refuse(
            "THAT IS A PRIVATE KEY. Never show it to anyone. Nothing was stored",
            "use the public key instead: the file that ends in .pub, or the box at the top in PuTTYgen\n\
             if the private key has left your computer, create a new key pair and stop using this key",
        )
    } else {
        Ok(())
    }
}

/// Returns every key in the text. If one of them is refused, all are.
pub fn parse(text: &str) -> Result<Vec<SshKey>, Failure> {
    refuse_private(text)?;
    if text.len() > MAX_BYTES {
        return refuse(
            format!("the text is larger than the limit of {} kB", MAX_BYTES >> 10),
            "give only the public key",
        );
    }
    if text.contains("BEGIN PUBLIC KEY") || text.contains("BEGIN RSA PUBLIC KEY") {
        return refuse(
            "the key is in OpenSSL's format, not in OpenSSH's format",
            "to convert the key, run `ssh-keygen -i -m PKCS8 -f FILE`",
        );
    }
    let mut reader = Reader::new(text);
    let mut keys = Vec::<SshKey>::new();
    while let Some(key) = reader.next_key()? {
        if keys.iter().all(|other| other.data != key.data) {
            keys.push(key);
        }
    }
    if keys.is_empty() {
        return refuse(
            "no public SSH key was found in the text",
            "a public key looks like `ssh-ed25519 AAAAC3Nz...`, and is in a file such as \
             ~/.ssh/id_ed25519.pub",
        );
    }
    Ok(keys)
}

struct Reader {
    /// The words that are still to be read, each after the number of its line. They are in reverse order.
    words: Vec<(usize, String)>,
    /// The comment from the header of a key that PuTTY exported.
    comment: Option<String>,
}

impl Reader {
    fn new(text: &str) -> Self {
        // Mail programs add quote marks, chats add formatting, and web pages add invisible characters.
        let text = text.replace("\r\n", "\n").replace("\\\n", "").replace('\r', "\n");
        let text = text.replace(['\u{feff}', '\u{200b}', '\u{ad}'], "").replace('`', " ");
        let lines = text.lines().map(|line| line.trim_start_matches(['>', ' ', '\t']).trim_end());
        let lines =
            lines.map(|line| line.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(line));
        let words = (1..).zip(lines).filter(|(_, line)| !line.starts_with('#'));
        let words =
            words.flat_map(|(number, line)| line.split_whitespace().map(move |word| (number, word.into())));
        Self { words: words.collect::<Vec<_>>().into_iter().rev().collect(), comment: None }
    }

    fn next_key(&mut self) -> Result<Option<SshKey>, Failure> {
        while let Some((line, word)) = self.words.pop() {
            let is_before_data = self.words.last().is_some_and(|(_, next)| starts_key_data(next));
            if word == "Comment:" {
                self.comment = Some(self.rest_of_line(line).trim_matches('"').into());
            } else if is_option(&word) {
                return refuse(
                    format!("line {line} has options before the key: {}", excerpt(&word)),
                    "give the key without options; to use options, add the key to your own \
                     ~/.ssh/authorized_keys instead",
                );
            } else if starts_key_data(&word) {
                return self
                    .key(word, line)
                    .map(Some)
                    .map_err(|failure| failure.at(format_args!("line {line}")));
            } else if is_key_type(&word) && !is_before_data {
                return refuse(
                    format!("line {line}: the key after {} is missing", excerpt(&word)),
                    "copy the whole key again",
                );
            }
        }
        Ok(None)
    }

    /// Parses the key whose base64 begins with `data`. Wrapped lines are joined until they make a whole key.
    fn key(&mut self, mut data: String, mut line: usize) -> Result<SshKey, Failure> {
        let key = loop {
            let bytes = STANDARD_NO_PAD.decode(data.trim_end_matches('=')).unwrap_or_default();
            if bytes.windows(9).take(48).any(|part| part == b"-cert-v01") {
                return refuse(
                    "this is an SSH certificate, and you do not need to add certificates",
                    "give a plain public key",
                );
            }
            match (PublicKey::from_bytes(&bytes), self.words.last()) {
                (Ok(key), _) => break key,
                (Err(_), Some((number, more))) if data.len() < MAX_BASE64_LENGTH => {
                    line = *number;
                    data.push_str(more);
                    self.words.pop();
                }
                _ => return refuse("the key is damaged or incomplete", "copy the whole key again"),
            }
        };
        check_strength(key.key_data())?;
        // The padding may have been wrapped onto a line of its own.
        while let Some((number, _)) = self.words.pop_if(|(_, word)| word.bytes().all(|byte| byte == b'=')) {
            line = number;
        }
        let rest = self.rest_of_line(line);
        let comment =
            self.comment.take().unwrap_or(if rest.contains("END SSH2") { String::new() } else { rest });
        Ok(SshKey {
            kind: key.algorithm().to_string(),
            data: STANDARD.encode(key.to_bytes().or_else(|_| refuse("the key is damaged", NEW_KEY_HINT))?),
            comment: crate::names::one_line(&comment, 100),
            fingerprint: key.fingerprint(HashAlg::Sha256).to_string(),
        })
    }

    /// Takes the rest of a line, up to the next key. Several keys can share a line, because a form's field
    /// makes one line of all that is pasted into it.
    fn rest_of_line(&mut self, line: usize) -> String {
        let is_comment = |(number, word): &mut (usize, String)| {
            *number == line && !starts_key_data(word) && !is_key_type(word)
        };
        join(std::iter::from_fn(|| self.words.pop_if(is_comment).map(|(_, word)| word)), " ")
    }
}

fn starts_key_data(word: &str) -> bool {
    word.starts_with("AAAA")
}

fn is_key_type(word: &str) -> bool {
    ["ssh-rsa", "ssh-dss", "ssh-ed25519", "ecdsa-sha2-", "sk-ssh-", "sk-ecdsa-"]
        .iter()
        .any(|kind| word.starts_with(kind))
}

fn is_option(word: &str) -> bool {
    const FLAGS: [&str; 8] = [
        "restrict",
        "cert-authority",
        "verify-required",
        "pty",
        "user-rc",
        "agent-forwarding",
        "port-forwarding",
        "x11-forwarding",
    ];
    let first = word.split(',').next().unwrap_or_default().to_lowercase();
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_lowercase() || c == '-');
    first.split_once('=').is_some_and(|(name, _)| is_name(name))
        || first.starts_with("no-")
        || FLAGS.contains(&&*first)
}

/// Fails if the key is too weak, or of a kind that not every sshd accepts.
fn check_strength(key: &KeyData) -> Result<(), Failure> {
    match key {
        KeyData::Rsa(rsa) if rsa.key_size() < MIN_RSA_BITS => refuse(
            format!(
                "an RSA key of {} bits is too weak; at least {MIN_RSA_BITS} bits are required",
                rsa.key_size()
            ),
            NEW_KEY_HINT,
        ),
        KeyData::Rsa(rsa) if matches!(rsa.e().as_ref(), [] | [0..=2]) => {
            refuse("this RSA key is not safe, because anyone could forge its signature", NEW_KEY_HINT)
        }
        KeyData::Dsa(_) => refuse("DSA keys are too weak", NEW_KEY_HINT),
        KeyData::Rsa(_) | KeyData::Ed25519(_) | KeyData::Ecdsa(_) => Ok(()),
        KeyData::SkEd25519(_) | KeyData::SkEcdsaSha2NistP256(_) => Ok(()),
        _ => refuse(
            "this type of key is not allowed, because some SSH servers do not support it",
            NEW_KEY_HINT,
        ),
    }
}
