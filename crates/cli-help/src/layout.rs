//! Lays out the text of `-h` and `--help`.

use clap::Command;

use crate::{Group, Guide};

impl Guide {
    /// Returns the command with groups and examples in its help, and in the help of every subcommand.
    pub fn add_to(&self, command: Command) -> Command {
        let path = command.get_name().to_owned();
        self.add_below(command, &path)
    }

    fn add_below(&self, mut command: Command, path: &str) -> Command {
        let groups = self.groups_of(&command, path);
        if !groups.is_empty() {
            let template = grouped_template(&command, &groups);
            command = command.help_template(template);
        }
        let examples = self.example_text(path, "  ");
        if !examples.is_empty() {
            let header = *command.get_styles().get_header();
            let note = command.get_after_help().map(|note| format!("\n{note}")).unwrap_or_default();
            command = command.after_help(format!("{header}Examples:{header:#}\n{examples}{note}"));
        }
        command.mut_subcommands(|subcommand| {
            let path = format!("{path} {}", subcommand.get_name());
            self.add_below(subcommand, &path)
        })
    }

    /// Returns each example of a command below its comment, with an empty line between examples.
    pub(crate) fn example_text(&self, path: &str, indent: &str) -> String {
        let examples = self.examples_of(path).into_iter();
        let texts =
            examples.map(|example| format!("{indent}{}\n{indent}{}\n", example.comment, example.line));
        texts.collect::<Vec<_>>().join("\n")
    }
}

/// Returns a template for clap in which the groups replace the list of subcommands.
fn grouped_template(command: &Command, groups: &[Group]) -> String {
    let (header, literal) = (command.get_styles().get_header(), command.get_styles().get_literal());
    let names = groups.iter().flat_map(|group| &group.commands).map(|subcommand| subcommand.get_name());
    let width = names.map(str::len).max().unwrap_or_default();
    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for group in groups {
        template += &format!("\n{header}{}:{header:#}\n", group.heading);
        for subcommand in &group.commands {
            let about = subcommand.get_about().map(ToString::to_string).unwrap_or_default();
            template += &format!("  {literal}{:width$}{literal:#}  {about}\n", subcommand.get_name());
        }
    }
    template + &format!("\n{header}Options:{header:#}\n{{options}}{{after-help}}")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The client-only build lacks some of the commands that the groups name.
    #[test]
    fn commands_that_a_build_lacks_are_skipped_with_their_empty_groups() {
        let groups = "== tool\nWork: run storage\nAdministration: serve\n";
        let guide = Guide { examples: &["== tool serve\n# Start\ntool serve\n"], groups, synonyms: "" };
        let tool = Command::new("tool").subcommand(Command::new("run").about("Run a job"));
        let help = guide.add_to(tool).render_help().to_string();
        assert!(help.contains("\nWork:\n  run  Run a job\n\nOptions:\n"), "{help}");
    }
}
