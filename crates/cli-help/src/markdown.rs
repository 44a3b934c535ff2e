//! Writes the manual's reference of all commands.

use clap::Command;
use model::text::join;

use crate::visible::visible_arguments;
use crate::{Group, Guide, visible_subcommands};

impl Guide {
    /// Returns the reference in Markdown, in the same groups as the help.
    pub fn reference(&self, root: &Command) -> String {
        let name = root.get_name();
        let mut page = String::from("\n## Overview\n\n| Task | Commands |\n| --- | --- |\n");
        for Group { heading, commands } in self.groups_of(root, name) {
            let links = commands.iter().map(|verb| format!("[`{0}`](#{name}-{0})", verb.get_name()));
            page += &format!("| {heading} | {} |\n", join(links, ", "));
        }
        let mut shared = Vec::new();
        section(self, root, name, &mut page, &mut shared);
        page += "\n## Options that several commands have\n";
        for (heading, rows) in shared {
            page += &format!(
                "\n### {heading}\n\n| Argument or option | Meaning |\n| --- | --- |\n{}",
                rows.concat()
            );
        }
        page
    }
}

/// Returns the table row of an argument or an option.
fn row(argument: &clap::Arg) -> String {
    let names = argument.get_value_names().map(|names| join(names, " "));
    let value = if argument.get_action().takes_values() { names } else { None };
    let flags = [
        argument.get_short().map(|short| format!("-{short},")),
        argument.get_long().map(|long| format!("--{long}")),
    ];
    let help = argument.get_help().map(ToString::to_string).unwrap_or_default();
    let default = if value.is_some() { argument.get_default_values().first() } else { None };
    let default = default.filter(|value| !value.is_empty());
    let default = default.map(|value| format!(" [default: {}]", value.display())).unwrap_or_default();
    let form = match value {
        Some(value) if argument.is_require_equals_set() => {
            format!("{}[={value}]", join(flags.into_iter().flatten(), " "))
        }
        value => join(flags.into_iter().flatten().chain(value), " "),
    };
    format!("| `{}` | {}{default} |\n", form.replace('|', "\\|"), help.replace('|', "\\|"))
}

/// Adds the section of a command and those of its subcommands. `shared` gathers the rows under each
/// heading that several commands have. Subcommands come in the order of their groups.
fn section(
    guide: &Guide,
    command: &Command,
    name: &str,
    page: &mut String,
    shared: &mut Vec<(String, Vec<String>)>,
) {
    let mut own = Vec::new();
    let mut headings = Vec::new();
    for argument in visible_arguments(command) {
        let Some(heading) = argument.get_help_heading() else {
            own.push(argument);
            continue;
        };
        let row = row(argument);
        match shared.iter_mut().find(|(known, _)| known == heading) {
            Some((_, rows)) if rows.contains(&row) => {}
            Some((_, rows)) => rows.push(row),
            None => shared.push((heading.into(), vec![row])),
        }
        headings.push(format!("[{heading}](#{})", heading.to_lowercase().replace(' ', "-")));
    }
    headings.dedup();
    let also =
        if headings.is_empty() { String::new() } else { format!(" More options: {}.", headings.join(", ")) };
    *page += &format!("\n### `{name}`\n\n{}.{also}\n", command.get_about().cloned().unwrap_or_default());
    if !own.is_empty() {
        *page += &format!(
            "\n| Argument or option | Meaning |\n| --- | --- |\n{}",
            join(own.into_iter().map(row), "")
        );
    }
    *page += &format!("\n```sh\n{}```\n", guide.example_text(name, ""));
    let mut groups = guide.groups_of(command, name);
    if groups.is_empty() {
        groups.push(Group { heading: "", commands: visible_subcommands(command).collect() });
    }
    for Group { heading, commands } in groups {
        if !name.contains(' ') {
            *page += &format!("\n## {heading}\n");
        }
        for verb in commands {
            section(guide, verb, &format!("{name} {}", verb.get_name()), page, shared);
        }
    }
}
