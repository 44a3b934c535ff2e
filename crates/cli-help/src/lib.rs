//! Adds what clap's help lacks: commands in groups, examples, and tips that name only visible commands.
//!
//! The text comes from a [`Guide`]. Nothing here runs unless help or an error is shown, so other commands
//! start no slower.

mod guide;
mod layout;
mod man;
mod markdown;
mod tips;
mod visible;

pub use guide::{Example, Group, Guide};
pub use visible::{visible_subcommands, without_hidden};
