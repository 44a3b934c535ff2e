//! Splitting words into options and operands, as GNU `getopt_long` does.

use model::text::{excerpt, join, nearest};
use model::{Failure, Kind};

use super::{Command, OptionSpec, Support, ValueKind, typos};
use crate::CommandError;

/// The place that words come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    CommandLine,
    /// A directive in a script. It has no operands, so a loose word there can be joined to the option before
    /// it.
    Directive,
}

/// One option as the user gave it.
#[derive(Clone, Debug)]
pub struct GivenOption {
    pub option: &'static OptionSpec,
    pub value: Option<String>,
}

impl GivenOption {
    /// Returns the value, which is empty if there is none.
    pub fn text(&self) -> &str {
        self.value.as_deref().unwrap_or_default()
    }
}

/// The options and operands of a command line or a directive.
#[derive(Debug, Default)]
pub struct ParsedArgs {
    pub options: Vec<GivenOption>,
    /// The words that are not options. For a command that runs a program, these are the last words,
    /// unchanged.
    pub operands: Vec<String>,
    /// Each typing mistake that was corrected: first as it was written, and then as it was read.
    pub corrections: Vec<(String, String)>,
}

impl ParsedArgs {
    /// Returns the options of `command` that environment variables set, each after its variable's name.
    pub fn from_variables(
        command: Command,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Vec<(String, GivenOption)> {
        let given = |option: &'static OptionSpec| {
            let name = option.variable_for(command)?;
            let value = variable(&name)?;
            let value = match (option.takes(), value.to_ascii_lowercase().as_str()) {
                (ValueKind::Nothing, "0" | "no" | "false") | (ValueKind::Value, "") => return None,
                (ValueKind::Nothing, _) | (ValueKind::MaybeValue, "") => None,
                _ => Some(value),
            };
            Some((name, GivenOption { option, value }))
        };
        command.options().filter_map(given).collect()
    }

    /// Returns whether the option was given. `key` is its long name, or else its letter.
    pub fn has(&self, key: &str) -> bool {
        self.last(key).is_some()
    }

    /// Returns the last use of the option.
    pub fn last(&self, key: &str) -> Option<&GivenOption> {
        self.options.iter().rfind(|given| given.option.key() == key)
    }

    /// Returns the value of the last use of the option.
    pub fn value(&self, key: &str) -> Option<&str> {
        self.last(key)?.value.as_deref()
    }

    /// Returns the items of the option's comma-separated value.
    pub fn list(&self, key: &str) -> Vec<String> {
        crate::values::split_list(self.value(key).unwrap_or_default())
    }
}

/// Splits `words` into the options and operands of `command`, and corrects typing mistakes that have one
/// clear meaning.
pub fn parse_args(command: Command, words: &[String], source: Source) -> Result<ParsedArgs, CommandError> {
    let mut scanned = ParsedArgs::default();
    let mut rest = words;
    while let Some((word, after)) = rest.split_first() {
        if word == "--" {
            scanned.operands.extend_from_slice(after);
            break;
        }
        let mut read = typos::correct_option(command, word);
        let is_operand = read.len() < 2 || !read.starts_with('-');
        if is_operand && command.runs_something() {
            scanned.operands.extend_from_slice(rest);
            break;
        }
        let written = rest;
        rest = after;
        if is_operand {
            scanned.operands.push(word.clone());
            continue;
        }
        let mut is_corrected = read != *word;
        let mut given = options_in(command, &read).map_err(|failure| command_error(command, failure))?;
        if let Some(last) = given.last_mut() {
            let is_attached = last.value.is_some();
            if last.option.takes() == ValueKind::Value && !is_attached {
                let value = rest
                    .split_off_first()
                    .ok_or_else(|| command_error(command, missing_value(last.option)))?;
                last.value = Some(value.clone());
            }
            let follows_letter = is_attached && !read.starts_with("--");
            if let Some(value) = &mut last.value {
                if command.runs_something() {
                    is_corrected |= typos::correct_value(value, &mut rest, follows_letter, source);
                }
                let separator = if last.option.long().is_some() { "=" } else { " " };
                read = format!("{}{separator}{value}", last.option.flag());
            }
        }
        if is_corrected {
            scanned.corrections.push((written[..written.len() - rest.len()].join(" "), read));
        }
        for given in given {
            given.option.check_supported()?;
            scanned.options.push(given);
        }
    }
    Ok(scanned)
}

impl OptionSpec {
    /// Fails, with the reason as a hint, if the option is refused.
    pub fn check_supported(&self) -> Result<(), Failure> {
        match self.support {
            Support::Refused => {
                Err(Failure::new(Kind::Unsupported, format!("{} is not supported", self.flag()))
                    .hint(self.help))
            }
            Support::Supported | Support::Ignored => Ok(()),
        }
    }
}

/// Adds the command's exit status to a failure, and a pointer to its help if there is no other hint.
fn command_error(command: Command, failure: Failure) -> CommandError {
    let see_help =
        format!("try \"{} --help\"", if command == Command::Rota { "sbatch" } else { command.name() });
    let failure = Failure { hint: failure.hint.or(Some(see_help)), ..failure };
    if command.runs_something() { CommandError::malformed(failure) } else { failure.into() }
}

fn missing_value(option: &OptionSpec) -> Failure {
    Failure::new(Kind::Input, format!("option '{}' requires an argument", option.flag()))
        .hint(format!("write {}", option.form))
}

/// Parses one word, which is a long option or a cluster of short options.
fn options_in(command: Command, word: &str) -> Result<Vec<GivenOption>, Failure> {
    let input = |message| Failure::new(Kind::Input, message);
    if let Some(long) = word.strip_prefix("--") {
        let (name, value) =
            long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value.into())));
        let option = find_long(command, name)
            .map_err(|candidates| unknown_option(command, word, name, &candidates))?;
        if option.takes() == ValueKind::Nothing && value.is_some() {
            return Err(input(format!("option '{}' doesn't allow an argument", option.flag())));
        }
        return Ok(vec![GivenOption { option, value }]);
    }
    let mut given = Vec::new();
    for (at, letter) in word.char_indices().skip(1) {
        let option = command.options().find(|option| option.short() == Some(letter));
        let option = option.ok_or_else(|| input(format!("invalid option -- '{letter}'")))?;
        let attached = &word[at + letter.len_utf8()..];
        let value = (option.takes() != ValueKind::Nothing && !attached.is_empty()).then(|| attached.into());
        given.push(GivenOption { option, value });
        if option.takes() != ValueKind::Nothing {
            break;
        }
    }
    Ok(given)
}

/// Finds the option with exactly this long name, or else the only option whose name begins with it. Otherwise
/// the error lists all options whose names begin with it.
pub(super) fn find_long(
    command: Command,
    name: &str,
) -> Result<&'static OptionSpec, Vec<&'static OptionSpec>> {
    let begins = |option: &&OptionSpec| option.long_names().any(|long| long.starts_with(name));
    let candidates: Vec<&OptionSpec> = command.options().filter(begins).collect();
    match (candidates.iter().find(|option| option.long_names().any(|long| long == name)), &candidates[..]) {
        (Some(option), _) | (None, [option]) => Ok(option),
        _ => Err(candidates),
    }
}

fn unknown_option(command: Command, word: &str, name: &str, candidates: &[&OptionSpec]) -> Failure {
    let word = excerpt(word);
    if !candidates.is_empty() {
        let choices = join(candidates.iter().map(|option| option.flag()), ", ");
        return Failure::new(Kind::Input, format!("option '{word}' is ambiguous"))
            .hint(format!("it could mean {choices}"));
    }
    let hint = if command == Command::Sbatch && find_long(Command::Rota, name).is_ok() {
        Some("this is an option of Rota, not of Slurm: put it on a #ROTA line, or use `rota run`".into())
    } else {
        nearest(name, command.options().flat_map(OptionSpec::long_names))
            .map(|best| format!("did you mean --{best}?"))
    };
    Failure { hint, ..Failure::new(Kind::Input, format!("unrecognized option '{word}'")) }
}
