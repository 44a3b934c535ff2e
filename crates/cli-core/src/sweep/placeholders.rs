//! Checks that each parameter of a sweep has a placeholder, and each placeholder a parameter.

use std::collections::BTreeSet;

use model::text::{excerpt, nearest};
use model::{Bytes, Export, Failure, Kind, Sweep, TemplatePiece};

use crate::environment::file_name;

/// The programs whose own languages have arguments such as `{print}`.
const PROGRAMS_WITH_BRACES: [&str; 5] = ["awk", "gawk", "mawk", "jq", "yq"];
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "ksh"];

/// Checks the command and the variables of a sweep, and notes which of the variables have placeholders.
pub fn check_placeholders(sweep: &mut Sweep, command: &[Bytes], export: &Export) -> Result<(), Failure> {
    check_program_is_not_a_value(command)?;
    let with_placeholders = export.set.iter().filter(|(_, value)| !positions(sweep, value).is_empty());
    sweep.variables = with_placeholders.map(|(name, _)| name.clone()).collect();

    let has_own_braces = |word: &Bytes| PROGRAMS_WITH_BRACES.contains(&file_name(word.as_os_str()).as_str());
    let plain_words = command.iter().take_while(|word| !has_own_braces(word)).chain(export.set.values());
    let mut lone_names = plain_words.filter_map(lone_placeholder);
    if let Some(unknown) = lone_names.find(|name| sweep.names().all(|known| known != *name)) {
        let hint = match nearest(unknown, sweep.names()) {
            Some(known) => format!("did you mean {{{known}}}?"),
            None => format!("add --param {unknown}=VALUES"),
        };
        return Err(Failure::new(
            Kind::Input,
            format!("the placeholder {{{unknown}}} does not match any parameter"),
        )
        .hint(hint));
    }
    let used: BTreeSet<usize> =
        command.iter().chain(export.set.values()).flat_map(|word| positions(sweep, word)).collect();
    if let Some((_, unused)) = sweep.names().enumerate().find(|(position, _)| !used.contains(position)) {
        let message =
            format!("the parameter {unused} is not used in the command, so its values would have no effect");
        return Err(
            Failure::new(Kind::Input, message).hint(format!("put {{{unused}}} in the command, or in --env"))
        );
    }
    check_shell_text(sweep, command)
}

/// Refuses a command that begins with a number. That is what `--param lr=0.1 0.01 -- python ...` leads to.
fn check_program_is_not_a_value(command: &[Bytes]) -> Result<(), Failure> {
    let Some(program) = command.first().map(Bytes::lossy) else { return Ok(()) };
    if program.trim_matches(',').parse::<f64>().is_ok_and(f64::is_finite) {
        let message =
            format!("the command begins with the number {}, which is not a program", excerpt(&program));
        return Err(Failure::new(Kind::Input, message)
            .hint("separate a parameter's values with commas and no spaces, as in --param lr=0.1,0.01"));
    }
    Ok(())
}

/// Refuses a command that has `--lr {lr}` or `lr={lr}`, in a job that is no sweep. Other braces are left
/// alone, since many programs have their own.
pub fn check_plain_command(command: &[Bytes]) -> Result<(), Failure> {
    for pair in command.windows(2) {
        let Some(name) = lone_placeholder(&pair[1]) else { continue };
        let [previous, word] = [&pair[0], &pair[1]].map(Bytes::lossy);
        let option = word.split_once('=').map(|(option, _)| option).or(previous.strip_prefix('-'));
        if option
            .is_some_and(|option| option.trim_start_matches('-').replace('-', "_") == name.replace('-', "_"))
        {
            let message = format!("the placeholder {{{name}}} does not match any parameter");
            return Err(Failure::new(Kind::Input, message).hint(format!("add --param {name}=VALUES")));
        }
    }
    Ok(())
}

/// Refuses a placeholder in the value of a flag in which it would not be filled.
pub fn refuse_placeholder_in(flag: &str, value: Option<&str>, sweep: &Sweep) -> Result<(), Failure> {
    if value.is_none_or(|value| positions(sweep, &value.into()).is_empty()) {
        return Ok(());
    }
    Err(Failure::new(Kind::Input, format!("placeholders are not allowed in {flag}")).hint(
        "remove the placeholder, such as {lr}, from the option. In --output, write %a for the task's number \
         instead; run `rota show` to see each task's number and parameters",
    ))
}

/// Returns the positions of the parameters whose placeholders the word has.
fn positions(sweep: &Sweep, word: &Bytes) -> Vec<usize> {
    let pieces = sweep.split(&word.0).into_iter();
    pieces
        .filter_map(
            |piece| if let TemplatePiece::Placeholder(position) = piece { Some(position) } else { None },
        )
        .collect()
}

/// Returns the name in a word such as `{lr}` or `--lr={lr}`. Braces among other text may be the program's.
fn lone_placeholder(word: &Bytes) -> Option<&str> {
    let text = str::from_utf8(&word.0).ok()?;
    let value =
        text.split_once('=').filter(|(option, _)| !option.contains(' ')).map_or(text, |(_, value)| value);
    value.strip_prefix('{')?.strip_suffix('}').filter(|name| Sweep::is_valid_name(name))
}

/// Refuses to put a value into the text after `bash -c`, if the shell would read it as more than one word.
fn check_shell_text(sweep: &Sweep, command: &[Bytes]) -> Result<(), Failure> {
    let is_plain = |value: &str| value.chars().all(|c| c.is_alphanumeric() || "_-+=/.,:@%".contains(c));
    let is_shell = |word: &Bytes| SHELLS.contains(&file_name(word.as_os_str()).as_str());
    let is_option = |word: &&Bytes| word.0.starts_with(b"-");
    let mut after_shell = command.iter().skip_while(|word| !is_shell(word)).skip(1);
    let has_text = after_shell
        .clone()
        .take_while(is_option)
        .any(|option| !option.0.starts_with(b"--") && option.0.contains(&b'c'));
    let Some(text) = after_shell.find(|word| !is_option(word)).filter(|_| has_text) else { return Ok(()) };
    for position in positions(sweep, text).into_iter().collect::<BTreeSet<_>>() {
        if let Some(value) = sweep.column(position).find(|value| !is_plain(value)) {
            let name = sweep.names().nth(position).unwrap_or_default();
            let message = format!(
                "the value '{}' of {name} contains characters that the shell would interpret as part of the \
                 command",
                excerpt(value)
            );
            let hint = format!(
                "pass the value as an argument instead: write \"$1\" in place of {{{name}}}, and add `bash \
                 {{{name}}}` after the closing quote (this second \"bash\" only fills $0, so that the value \
                 becomes $1), as in: bash -c 'train \"$1\"' bash {{{name}}}"
            );
            return Err(Failure::new(Kind::Input, message).hint(hint));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use model::SweepAxis;

    use super::*;

    fn check(value: &str, command: &[&str]) -> Result<(), String> {
        let axis = SweepAxis { names: vec!["lr".into()], rows: vec![vec![value.into()]] };
        let mut sweep = Sweep { axes: vec![axis], variables: Vec::new() };
        let command: Vec<Bytes> = command.iter().map(|word| Bytes::from(*word)).collect();
        check_placeholders(&mut sweep, &command, &Export::default()).map_err(|failure| failure.message)
    }

    #[test]
    fn a_placeholder_and_a_parameter_each_need_the_other() {
        assert!(check("1", &["train"]).unwrap_err().contains("lr is not used"));
        assert!(
            check("1", &["train", "{lr}", "--seed={seed}"]).unwrap_err().contains("{seed} does not match")
        );
        assert_eq!(check("1", &["train", "{lr}", "{}", "{epoch}.pt", "{\"a\": 1}", "x = {y}"]), Ok(()));
        assert_eq!(check("1", &["awk", "-v", "lr={lr}", "{print}"]), Ok(()));
    }

    #[test]
    fn a_value_never_becomes_shell_text() {
        assert_eq!(check("1e-3", &["bash", "-c", "train {lr} | tee log"]), Ok(()));
        assert!(check("1; rm x", &["uv", "run", "/bin/sh", "-ec", "train {lr}"]).is_err());
        assert_eq!(check("1; rm x", &["bash", "-c", "train \"$1\"", "bash", "{lr}"]), Ok(()));
        assert_eq!(check("1; rm x", &["bash", "train.sh", "-c", "{lr}"]), Ok(()));
    }

    #[test]
    fn without_a_sweep_only_a_placeholder_named_after_its_option_is_refused() {
        let check = |words: [&str; 2]| check_plain_command(&words.map(Bytes::from)).is_ok();
        assert!(!check(["--lr", "{lr}"]) && !check(["train", "--batch-size={batch_size}"]));
        assert!(check(["--format", "{name}"]) && check(["awk", "{print}"]));
    }
}
