//! The text of `--help` and the manual's list of options, both made from the option tables.

use std::fmt::Write;

use model::text::join;

use super::examples::examples;
use super::{Command, OptionSpec, PROGRAMS, Program, Support};
use crate::{SLURM_VERSION, update};

/// Returns the text of `--version`. Tools read its second word as Slurm's version.
pub fn version() -> String {
    format!("slurm {SLURM_VERSION} (rota {})", env!("CARGO_PKG_VERSION"))
}

/// Returns the command's options with this level of support. For `#ROTA` lines it leaves out those of sbatch.
fn options_with(command: Command, support: Support) -> impl Iterator<Item = &'static OptionSpec> {
    let is_own = move |option: &&OptionSpec| {
        command != Command::Rota || option.commands == super::command_bits(&[Command::Rota])
    };
    command.options().filter(is_own).filter(move |option| option.support == support)
}

fn flags(command: Command, support: Support) -> Vec<String> {
    options_with(command, support).map(OptionSpec::flag).collect()
}

/// Returns the text of the command's `--help`.
pub fn help(command: Command) -> String {
    let Program { name, operands, purpose, .. } = PROGRAMS[(command as usize).min(PROGRAMS.len() - 1)];
    let mut text = format!("{}\n{purpose}\n\n", format!("Usage: {name} [OPTION...] {operands}").trim_end());
    let row = |text: &mut String, left: &str, right: &str| {
        let _ = writeln!(text, "  {left:<31} {right}");
    };
    for option in options_with(command, Support::Supported) {
        let indent = if option.short().is_some() { "" } else { "    " };
        row(&mut text, &format!("{indent}{}", option.form), option.help);
    }
    if command == Command::Sbatch {
        text.push_str("\nOptions for #ROTA lines in a script (Slurm ignores these lines):\n");
        for option in options_with(Command::Rota, Support::Supported) {
            row(&mut text, option.form, option.help);
        }
    }
    if command == Command::Scontrol {
        text.push_str("\nVerbs:\n");
        for (form, help) in update::VERBS {
            row(&mut text, form, help);
        }
    }
    for (heading, support) in [
        ("Accepted, but with no effect on one machine", Support::Ignored),
        ("Not supported", Support::Refused),
    ] {
        let flags = flags(command, support);
        if !flags.is_empty() {
            let _ = writeln!(
                text,
                "\n{heading}:\n{}",
                join(flags.chunks(5).map(|row| format!("  {}", row.join(" "))), "\n")
            );
        }
    }
    text + "\nExamples:\n" + &example_lines(command, "  ")
}

/// Returns each example below its comment, with an empty line between examples.
fn example_lines(command: Command, indent: &str) -> String {
    let lines = |(comment, line): &(&str, &str)| format!("{indent}# {comment}\n{indent}{line}\n");
    join(examples(command).iter().map(lines), "\n")
}

/// Returns the reference of every option of every command, in Markdown.
pub fn reference() -> String {
    let cell = |text: &str| text.replace('|', "\\|");
    let mut text = String::new();
    for command in Command::programs().chain([Command::Rota]) {
        let purpose = PROGRAMS
            .get(command as usize)
            .map_or("Lines in a script. These lines also accept every option of sbatch.", |program| {
                program.purpose
            });
        let _ = writeln!(
            text,
            "\n## `{}`\n\n{purpose}\n\n| Supported | Meaning | Variable |\n| --- | --- | --- |",
            command.name()
        );
        for option in options_with(command, Support::Supported) {
            let variable = option.variable_for(command).map(|name| format!("`{name}` ")).unwrap_or_default();
            let _ = writeln!(text, "| `{}` | {} | {variable}|", cell(option.form), cell(option.help));
        }
        if command == Command::Scontrol {
            text.push_str("\n| Verb | Meaning |\n| --- | --- |\n");
            text.extend(
                update::VERBS.iter().map(|(form, help)| format!("| `{}` | {} |\n", cell(form), cell(help))),
            );
            let _ = writeln!(text, "\n`update JobId=` accepts {}.", update::job_keys());
        }
        let ignored = flags(command, Support::Ignored);
        if !ignored.is_empty() {
            let _ =
                writeln!(text, "\nAccepted, but with no effect on one machine: `{}`.", ignored.join("`, `"));
        }
        let refused = join(
            options_with(command, Support::Refused)
                .map(|option| format!("| `{}` | {} |", option.flag(), option.help)),
            "\n",
        );
        if !refused.is_empty() {
            let _ = writeln!(text, "\n| Not supported | Why, or what to do |\n| --- | --- |\n{refused}");
        }
    }
    text
}
