//! Tests the groups, the examples and the tips against the real commands.

use clap::{Command, Parser};
use cli_help::visible_subcommands;

use super::*;

/// Returns every visible command at any depth, with its path.
fn all_below(command: &Command, path: &str) -> Vec<(String, Command)> {
    let below = |below: &Command| all_below(below, &format!("{path} {}", below.get_name()));
    [(path.into(), command.clone())].into_iter().chain(visible_subcommands(command).flat_map(below)).collect()
}

fn all_commands() -> Vec<(String, Command)> {
    all_below(&Cli::command(), "rota")
}

/// Returns what Rota shows for a command line that asks for help or has a mistake.
fn shown(line: &str) -> String {
    let arguments: Vec<OsString> = line.split(' ').map(OsString::from).collect();
    complete(Cli::try_parse_from(&arguments).err().expect(line), &arguments).to_string()
}

/// Returns the words of each `rota` command in a line for a shell, also inside `$(...)` and `<(...)`.
fn rota_commands(line: &str) -> Vec<Vec<String>> {
    let inner = line.split_once('(').map_or(line, |(_, rest)| rest.split_once(')').expect(line).0);
    let words = shlex::split(inner).expect(line);
    let parts = words.split(|word| ["sudo", "&&", "|", "<", ">", ">>"].contains(&word.as_str()));
    parts.filter(|part| part.first().is_some_and(|word| word == "rota")).map(<[_]>::to_vec).collect()
}

/// Parses a command line, and returns the path of the command that it runs, followed by a space.
fn reached_path(words: &[String]) -> String {
    Cli::try_parse_from(words).unwrap_or_else(|error| panic!("{words:?}: {error}"));
    let matches = Cli::command().get_matches_from(words);
    let levels = std::iter::successors(matches.subcommand(), |(_, below)| below.subcommand());
    levels.fold("rota ".into(), |path, (name, _)| path + name + " ")
}

#[test]
fn every_command_has_examples_that_reach_it() {
    for (path, _) in all_commands() {
        let examples = GUIDE.examples_of(&path);
        assert!((1..=4).contains(&examples.len()), "give `{path}` 1 to 4 examples in help/examples/");
        let helps = [format!("{path} -h"), format!("{path} --help"), path.replacen("rota", "rota help", 1)];
        let helps = helps.map(|line| shown(&line));
        for cli_help::Example { comment, line } in examples {
            assert!(comment.starts_with("# "), "{path}: {comment} is not a comment");
            let reached: Vec<String> = rota_commands(line).iter().map(|words| reached_path(words)).collect();
            let is_here = |reached: &String| reached.starts_with(&format!("{path} "));
            assert!(!reached.is_empty() && reached.iter().all(is_here), "{path}: {line} runs {reached:?}");
            for help in &helps {
                let section = help.split_once("\nExamples:\n").expect(help).1;
                assert!(section.contains(&format!("  {comment}\n  {line}\n")), "{help}");
            }
        }
    }
    assert!(shown("rota software create -h").contains("--module, --conda or --venv"));
}

#[test]
#[cfg(target_os = "linux")]
fn every_section_is_for_a_command() {
    let commands = all_commands();
    for path in GUIDE.paths() {
        assert!(commands.iter().any(|(known, _)| known == path), "there is no command `{path}`");
    }
}

#[test]
fn every_command_is_in_exactly_one_group() {
    let mut grouped = all_commands();
    grouped.retain(|(path, command)| !GUIDE.groups_of(command, path).is_empty());
    assert_eq!(Vec::from_iter(grouped.iter().map(|(path, _)| path)), ["rota", "rota people", "rota admin"]);
    for (path, command) in grouped {
        let help = shown(&format!("{path} --help"));
        for name in visible_subcommands(&command).map(Command::get_name) {
            let rows = help.split("\nOptions:").next().unwrap().matches(&format!("\n  {name} ")).count();
            assert_eq!(rows, 1, "put `{path} {name}` in one group in help/groups.txt");
        }
    }
}

#[test]
fn no_tip_names_anything_hidden() {
    for (line, hidden) in [
        ("rota man-page", "man-pages"),
        ("rota ssh-prox", "ssh-proxy"),
        ("rota completion", "completion-values"),
        ("rota app watc", "'watch'"),
        ("rota node prolo", "prolog"),
        ("rota --for-tunel jobs", "--for-tunnel"),
        ("rota serve --gues", "--guest"),
        ("rota --gues serve", "--guest"),
    ] {
        assert!(!shown(line).contains(hidden), "{}", shown(line));
    }
}

#[test]
fn a_mistake_gets_a_useful_tip_and_the_usage() {
    for (line, tip) in [
        ("rota completion", "'completions'"),
        ("rota admin shares ada 10 --untill fri", "a similar argument exists: '--until'"),
        ("rota run --memry 4G true", "a similar argument exists: '--mem'"),
        ("rota --follow logs", "'logs --follow' exists"),
        ("rota notebook --xyz", "after '--'"),
        ("rota admin shares ada 10 --xyz", "rota admin shares"),
        ("rota show -x", "rota show"),
        ("rota queue", "try 'rota jobs'"),
        ("rota --host=run kill 12", "try 'rota cancel'"),
        ("rota workspace rm main", "try 'rota workspace remove'"),
    ] {
        let text = shown(line);
        assert!(text.contains(tip) && text.contains("Usage:") && !text.contains("as a value"), "{text}");
    }
}
