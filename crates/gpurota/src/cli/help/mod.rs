//! Connects the help's texts in the folder `help/` to the commands.

#[cfg(test)]
mod tests;

use std::ffi::OsString;

use clap::CommandFactory;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use cli_help::Guide;

use super::Cli;

pub const GUIDE: Guide = Guide {
    examples: &[
        include_str!("../../../help/examples/access.txt"),
        include_str!("../../../help/examples/admin.txt"),
        include_str!("../../../help/examples/bookings.txt"),
        include_str!("../../../help/examples/jobs.txt"),
        include_str!("../../../help/examples/laptop.txt"),
        include_str!("../../../help/examples/machines.txt"),
        include_str!("../../../help/examples/people.txt"),
        include_str!("../../../help/examples/software.txt"),
    ],
    groups: include_str!("../../../help/groups.txt"),
    synonyms: include_str!("../../../help/synonyms.txt"),
};

/// The end of `rota --help`.
pub const LEARN_MORE: &str = include_str!("../../../help/learn-more.txt");

/// Returns what to show for clap's `error`: the help with its groups and examples, or the mistake with better
/// tips. Adding these only now keeps the start of every other command fast.
pub fn complete(mut error: clap::Error, arguments: &[OsString]) -> clap::Error {
    if matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand) {
        return GUIDE.add_to(Cli::command()).try_get_matches_from(arguments).err().unwrap_or(error);
    }
    GUIDE.correct_tips(&mut error, Cli::command(), arguments);
    if let [_, command, word, ..] = arguments
        && command == "notebook"
        && let Some(verb @ ("stop" | "list" | "open" | "share")) = word.to_str()
    {
        let tip = format!("a notebook is an app, so try 'rota app {verb}'");
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}
