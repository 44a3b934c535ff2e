//! Corrects the tips that clap prints after an unknown command or option.

use std::ffi::OsString;

use clap::builder::StyledStr;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Command, Error};

use crate::visible::visible_arguments;
use crate::{Guide, visible_subcommands};

const PROGRAM_OPTIONS_TIP: &str = "options for your own program go at the end, after '--'";

impl Guide {
    /// Improves the tips in the error that `root` gave for `arguments`. No tip then names anything hidden, or
    /// advises passing an unknown option as a value.
    pub fn correct_tips(&self, error: &mut Error, root: Command, arguments: &[OsString]) {
        if !matches!(error.kind(), ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand) {
            return;
        }
        let (command, path) = reached_command(root, arguments);
        let typed = error.get(ContextKind::InvalidSubcommand).or(error.get(ContextKind::InvalidArg));
        let typed = typed.map(ToString::to_string).unwrap_or_default();
        let mut tips = self.synonym_tips(&command, &path, &typed);

        if let Some(ContextValue::Strings(mut names)) = error.remove(ContextKind::SuggestedSubcommand) {
            names.retain(|name| visible_subcommand(&command, name).is_some());
            if tips.is_empty() && !names.is_empty() {
                error.insert(ContextKind::SuggestedSubcommand, ContextValue::Strings(names));
            }
        }
        let similar = error.remove(ContextKind::SuggestedArg);
        match similar.and_then(|option| visible_option(&command, &option.to_string())) {
            Some(option) => drop(error.insert(ContextKind::SuggestedArg, ContextValue::String(option))),
            None if typed.starts_with('-') && runs_a_program(&command) => {
                tips.push(PROGRAM_OPTIONS_TIP.into())
            }
            None => {}
        }
        if let Some(ContextValue::StyledStrs(others)) = error.remove(ContextKind::Suggested) {
            tips.extend(others.into_iter().filter(|tip| is_useful(&command, &tip.to_string())));
        }
        if !tips.is_empty() {
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(tips));
        }
    }

    fn synonym_tips(&self, command: &Command, path: &str, typed: &str) -> Vec<StyledStr> {
        let tip = |name| {
            let about = visible_subcommand(command, name)?.get_about()?;
            Some(format!("try '{path} {name}': {about}").into())
        };
        self.meant_by(path, typed).into_iter().filter_map(tip).collect()
    }
}

/// Returns the subcommand in which parsing stopped, and its path.
fn reached_command(root: Command, arguments: &[OsString]) -> (Command, String) {
    let mut root = root.ignore_errors(true);
    root.build();
    let matches = root.clone().try_get_matches_from(arguments).unwrap_or_default();
    let (mut command, mut level, mut path) = (&root, &matches, root.get_name().to_owned());
    while let Some((name, below)) = level.subcommand()
        && let Some(subcommand) = command.find_subcommand(name)
    {
        (command, level, path) = (subcommand, below, format!("{path} {name}"));
    }
    (command.clone(), path)
}

fn visible_subcommand<'a>(command: &'a Command, name: &str) -> Option<&'a Command> {
    visible_subcommands(command).find(|subcommand| subcommand.get_name() == name)
}

/// Returns the name under which the help lists `option`, which may be an alias. A hidden option has none.
fn visible_option(command: &Command, option: &str) -> Option<String> {
    let name = option.strip_prefix("--")?;
    let found = visible_arguments(command).find(|argument| {
        argument.get_long() == Some(name) || argument.get_all_aliases().unwrap_or_default().contains(&name)
    })?;
    Some(format!("--{}", found.get_long()?))
}

/// Returns whether the command's last arguments are for another program.
fn runs_a_program(command: &Command) -> bool {
    command.get_positionals().any(|argument| argument.is_last_set() || argument.is_trailing_var_arg_set())
}

/// Judges one of clap's other tips, which it gives only as text.
fn is_useful(command: &Command, tip: &str) -> bool {
    let option_of_subcommand = tip.strip_prefix('\'').and_then(|rest| rest.strip_suffix("' exists"));
    match option_of_subcommand.and_then(|words| words.split_once(' ')) {
        Some((name, option)) => {
            visible_subcommand(command, name).and_then(|below| visible_option(below, option)).is_some()
        }
        None => !tip.starts_with("to pass "),
    }
}
