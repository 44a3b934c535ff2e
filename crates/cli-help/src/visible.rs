//! Leaves out the commands and options that are hidden from users.

use clap::builder::Resettable;
use clap::{Arg, Command, Id};

pub fn visible_subcommands(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set())
}

pub(crate) fn visible_arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|argument| !argument.is_hide_set())
}

/// Returns the command without hidden subcommands and options, at any depth. Use the result only to complete
/// command lines, because it lacks some of the rules about which options go together.
pub fn without_hidden(command: Command) -> Command {
    let hides_something =
        command.get_subcommands().any(Command::is_hide_set) || command.get_arguments().any(Arg::is_hide_set);
    if !hides_something {
        return command.mut_subcommands(without_hidden);
    }
    // Clap cannot remove anything from a command, so the visible parts are copied to a new command.
    let without_rules = |argument: &Arg| {
        argument.clone().conflicts_with(Resettable::<Id>::Reset).requires(Resettable::<Id>::Reset)
    };
    let name: &'static str = command.get_name().to_owned().leak();
    Command::new(name)
        .about(command.get_about().cloned().unwrap_or_default())
        .args(visible_arguments(&command).map(without_rules))
        .subcommands(visible_subcommands(&command).cloned().map(without_hidden))
}
