//! Reads the text files that hold the groups, the examples and the newcomers' words.

use clap::Command;

use crate::visible_subcommands;

/// The texts that are added to the help. In each, a line such as `== rota admin` starts the section of one
/// command. Text before the first section is a comment.
pub struct Guide {
    /// In a section, each example is a `# comment` line and then a command line.
    pub examples: &'static [&'static str],
    /// In a section, each line is `Heading: subcommand subcommand...`.
    pub groups: &'static str,
    /// In a section, each line is `subcommand: word word...`, with the words that people try instead.
    pub synonyms: &'static str,
}

/// A command line, and what it does.
pub struct Example {
    /// This starts with `#`, as in a shell.
    pub comment: &'static str,
    pub line: &'static str,
}

/// Subcommands that the help lists under one heading.
pub struct Group<'a> {
    pub heading: &'static str,
    pub commands: Vec<&'a Command>,
}

impl Guide {
    /// Returns the examples of the command with this path, such as `rota admin limit`.
    pub fn examples_of(&self, path: &str) -> Vec<Example> {
        let lines: Vec<_> = self.examples.iter().flat_map(|text| section(text, path)).collect();
        let example =
            |pair: &[_]| Example { comment: pair[0], line: pair.get(1).copied().unwrap_or_default() };
        lines.chunks(2).map(example).collect()
    }

    /// Returns the groups of the command's subcommands, or none if the subcommands are one plain list.
    /// Subcommands that this build lacks are skipped.
    pub fn groups_of<'a>(&self, command: &'a Command, path: &str) -> Vec<Group<'a>> {
        let find = |name| visible_subcommands(command).find(|subcommand| subcommand.get_name() == name);
        lists(self.groups, path)
            .map(|(heading, names)| Group { heading, commands: names.filter_map(find).collect() })
            .filter(|group| !group.commands.is_empty())
            .collect()
    }

    /// Returns the subcommands that someone who types `word` after `path` probably wants.
    pub(crate) fn meant_by(&self, path: &str, word: &str) -> Vec<&'static str> {
        let meant = |(name, mut words): (_, Words)| words.any(|known| known == word).then_some(name);
        lists(self.synonyms, path).filter_map(meant).collect()
    }

    /// Returns the path of every command that has a section in any of the texts.
    pub fn paths(&self) -> Vec<&'static str> {
        let texts = self.examples.iter().copied().chain([self.groups, self.synonyms]);
        texts.flat_map(str::lines).filter_map(|line| line.strip_prefix(SECTION_MARK)).collect()
    }
}

const SECTION_MARK: &str = "== ";

type Words = std::str::SplitWhitespace<'static>;

/// Returns the lines of one command's section, without the empty lines.
fn section(text: &'static str, path: &str) -> impl Iterator<Item = &'static str> {
    text.lines()
        .skip_while(move |line| line.strip_prefix(SECTION_MARK) != Some(path))
        .skip(1)
        .take_while(|line| !line.starts_with(SECTION_MARK))
        .filter(|line| !line.is_empty())
}

/// Returns the label and the words of each `label: word word...` line in one command's section.
fn lists(text: &'static str, path: &str) -> impl Iterator<Item = (&'static str, Words)> {
    section(text, path)
        .filter_map(|line| line.rsplit_once(':'))
        .map(|(label, words)| (label, words.split_whitespace()))
}
