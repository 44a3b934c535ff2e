//! Reads the flags of a sweep, and checks them against the placeholders in its command.

mod files;
mod placeholders;
mod values;

use clap::Args;
use model::text::join;
use model::{Bytes, Failure, Kind, Sweep};

pub use self::placeholders::{check_placeholders, check_plain_command, refuse_placeholder_in};
use crate::input::Source;

/// The parameter that holds each line of `--commands`.
const COMMAND_PARAMETER: &str = "command";

/// The flags that make a job a sweep.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Sweeps")]
pub struct SweepFlags {
    /// Run a sweep: one task for each value, such as lr=0.1,0.01 or seed=1..3. The value replaces {NAME} in
    /// the command. Repeat this option to run every combination (a grid search)
    #[arg(long, value_name = "NAME=VALUES", conflicts_with = "array")]
    param: Vec<String>,
    /// Run one task for each row of this CSV file. The first row contains the parameter names
    #[arg(long, value_name = "FILE", conflicts_with = "array")]
    pub params: Option<Source>,
    /// Run each line of this file as one task, in bash. Use this instead of giving a command
    #[arg(long, value_name = "FILE", conflicts_with_all = ["param", "params", "array", "command"])]
    pub commands: Option<Source>,
}

impl SweepFlags {
    /// Returns whether one of the files is standard input.
    pub fn reads_input(&self) -> bool {
        self.params.iter().chain(&self.commands).any(Source::is_standard_input)
    }

    /// Returns the command of a sweep whose tasks are lines for a shell.
    pub fn command_for_lines() -> Vec<Bytes> {
        vec!["bash".into(), "-c".into(), format!("{{{COMMAND_PARAMETER}}}").into()]
    }

    /// Reads the sweep, if the flags ask for one. It may have up to `max_tasks` settings.
    pub fn read(&self, max_tasks: u32) -> Result<Option<Sweep>, Failure> {
        let mut axes = Vec::new();
        axes.extend(self.commands.as_ref().map(files::commands).transpose()?);
        axes.extend(self.params.as_ref().map(files::table).transpose()?);
        let lists = self.param.iter().map(|text| values::ValueList::parse(text));
        let lists = lists.collect::<Result<Vec<_>, _>>()?;
        if axes.is_empty() && lists.is_empty() {
            return Ok(None);
        }
        // The ranges are counted before any of them is written out.
        let sizes: Vec<u64> = axes
            .iter()
            .map(|axis| axis.rows.len() as u64)
            .chain(lists.iter().map(|list| list.len()))
            .collect();
        check_size(&sizes, max_tasks)?;
        axes.extend(lists.into_iter().map(values::ValueList::into_axis));

        let sweep = Sweep { axes, variables: Vec::new() };
        sweep.check()?;
        let names: Vec<&str> = sweep.names().collect();
        if let Some(twice) = (0..names.len()).find(|at| names[..*at].contains(&names[*at])) {
            let message = format!("the parameter {} is given twice", names[twice]);
            return Err(Failure::new(Kind::Input, message)
                .hint("put all the parameter's values in one list, separated by commas"));
        }
        Ok(Some(sweep))
    }
}

/// Refuses a grid whose axes have these sizes, if it has more than `max_tasks` settings.
fn check_size(sizes: &[u64], max_tasks: u32) -> Result<(), Failure> {
    let total = sizes.iter().try_fold(1_u64, |total, size| total.checked_mul(*size));
    if total.is_some_and(|total| total <= max_tasks.into()) {
        return Ok(());
    }
    let product = total.filter(|_| sizes.len() > 1).map(|total| format!(" = {total}")).unwrap_or_default();
    let message =
        format!("the sweep has {}{product} tasks, but the limit is {max_tasks}", join(sizes, " x "));
    Err(Failure::new(Kind::Array, message)
        .hint("use fewer values, or move one parameter into a loop inside your program"))
}

/// Refuses a name that no placeholder could have.
fn check_name(name: &str) -> Result<(), Failure> {
    if Sweep::is_valid_name(name) {
        return Ok(());
    }
    Err(Failure::new(Kind::Input, format!("'{}' is not a valid parameter name", model::text::excerpt(name)))
        .hint("start the name with a letter, and use only letters, digits, _, - and ."))
}
