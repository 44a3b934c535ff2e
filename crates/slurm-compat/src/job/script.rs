//! Reading a batch script: repairing the file so that it runs, and finding its directives.

use model::text::excerpt;
use model::{Failure, Kind, Program};
use textfile::encoding;

use super::words::is_invisible;

const DEFAULT_INTERPRETER: &str = "/bin/bash";

/// The scheduler that a directive is addressed to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DirectiveKind {
    Slurm,
    Pbs,
    Rota,
}

const PREFIXES: [(&str, DirectiveKind); 4] = [
    ("#SBATCH", DirectiveKind::Slurm),
    ("#SLURM ", DirectiveKind::Slurm),
    ("#PBS", DirectiveKind::Pbs),
    ("#ROTA", DirectiveKind::Rota),
];

/// A line of a script that gives options, such as `#SBATCH --time=1:00:00`.
#[derive(Debug)]
pub struct Directive {
    pub kind: DirectiveKind,
    /// The line's number, counted from 1 in the file as it was saved.
    pub line: usize,
    /// The whole line.
    pub whole: String,
    /// The text that follows the prefix, such as `#SBATCH`.
    pub text: String,
}

/// A batch script that is ready to run.
#[derive(Debug, Default)]
pub struct Script {
    body: Vec<u8>,
    /// Whether the script begins with a `#!` line.
    pub has_interpreter: bool,
    pub directives: Vec<Directive>,
    /// The faults that were repaired, for which Slurm would have refused the script.
    pub repairs: Vec<String>,
    /// A warning for each line that looks like a directive but has no effect, here as in Slurm.
    pub ignored: Vec<String>,
}

impl Script {
    /// Reads a script from the bytes of its file.
    pub fn parse(saved: &[u8]) -> Result<Self, Failure> {
        if saved.len() > Program::MAX_SCRIPT_BYTES {
            let message =
                format!("the script is larger than the limit of {} MB", Program::MAX_SCRIPT_BYTES >> 20);
            return Err(Failure::new(Kind::Input, message)
                .hint("move the data out of the script, into separate files"));
        }
        let file = encoding::normalize(saved).map_err(|failure| {
            let hint = failure.hint.clone().unwrap_or("to run a program, use --wrap or `rota run`".into());
            failure.at("This does not look like a batch script").hint(hint)
        })?;
        if file.bytes.trim_ascii().is_empty() {
            return Err(Failure::new(Kind::Input, "Batch script is empty!"));
        }
        let mut script =
            Self { repairs: file.changes.into_iter().map(String::from).collect(), ..Self::default() };
        let mut lines: Vec<&[u8]> = file.bytes.split(|&byte| byte == b'\n').collect();
        let blank_lines = lines.iter().take_while(|line| line.trim_ascii().is_empty()).count();
        let first = lines[blank_lines];
        let indent = &first[..first.len() - first.trim_ascii_start().len()];
        script.has_interpreter = first[indent.len()..].starts_with(b"#!");
        if script.has_interpreter && !indent.is_empty() {
            // The script was pasted from a page on which all of it was indented.
            for line in &mut lines {
                *line = line.strip_prefix(indent).unwrap_or(line);
            }
            script.repairs.push("an indented script".into());
        }
        if script.has_interpreter && blank_lines > 0 {
            script.repairs.push("blank lines before #!".into());
        }
        script.find_directives(&lines);
        script.body = lines[blank_lines..].join(&b'\n');
        Ok(script)
    }

    /// Returns the text that the job runs. A script with no `#!` line gets one that names `shell`, or else
    /// bash.
    pub fn body(&self, shell: Option<&str>) -> Vec<u8> {
        let line = format!("#!{}\n", shell.unwrap_or(DEFAULT_INTERPRETER));
        [if self.has_interpreter { b"" } else { line.as_bytes() }, &self.body].concat()
    }

    fn find_directives(&mut self, lines: &[&[u8]]) {
        let mut first_command = None;
        let mut here_document = None::<String>;
        for (number, line) in (1..).zip(lines.iter().map(|line| encoding::decode(line))) {
            let trimmed = line.trim_start_matches(|c: char| c.is_whitespace() || is_invisible(c));
            if let Some(end) = &here_document {
                if trimmed.trim_end() == end {
                    here_document = None;
                }
            } else if !trimmed.is_empty() && !trimmed.starts_with('#') {
                first_command.get_or_insert(number);
                // Whatever follows a second #! is another script, which this script writes.
                if trimmed.contains("#!/") {
                    return;
                }
                here_document = here_document_end(trimmed);
            } else if first_command.is_some() && trimmed.starts_with("#!") {
                return;
            } else if let Some(Prefixed { kind, text, is_exact }) = split_prefix(trimmed) {
                let reason = match first_command {
                    Some(command) => format!("it comes after the first command, in line {command}"),
                    None if !is_exact => "it must be in capital letters".into(),
                    None if trimmed.len() < line.len() => "it is indented".into(),
                    None => {
                        self.directives.push(Directive {
                            kind,
                            line: number,
                            whole: line.trim().into(),
                            text: text.into(),
                        });
                        continue;
                    }
                };
                self.ignored.push(format!(
                    "line {number}: '{}' is ignored, because {reason}",
                    excerpt(trimmed.trim_end())
                ));
            }
        }
    }
}

/// A line that looks like a directive.
struct Prefixed<'a> {
    kind: DirectiveKind,
    /// The text that follows the prefix.
    text: &'a str,
    /// Whether the prefix is written in capitals, as it must be.
    is_exact: bool,
}

fn split_prefix(line: &str) -> Option<Prefixed<'_>> {
    PREFIXES.iter().find_map(|(prefix, kind)| {
        let (start, text) =
            line.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix))?;
        // "#PBS_O_WORKDIR is...", "#ROTATE" and "#sbatch this file" are comments.
        let has_option = text.trim_start().starts_with(|c: char| c == '-' || !c.is_ascii());
        let is_prose = text.starts_with(|c: char| c.is_alphanumeric() || c == '_')
            || (!has_option && (start != *prefix || *kind != DirectiveKind::Slurm || prefix.ends_with(' ')));
        (!is_prose).then_some(Prefixed { kind: *kind, text, is_exact: start == *prefix })
    })
}

/// Returns the word that ends the here-document which `line` begins, if it begins one.
fn here_document_end(line: &str) -> Option<String> {
    let after = line.split_once("<<")?.1.trim_start_matches(['-', ' ', '\'', '"', '\\']);
    let word: String = after.chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    word.starts_with(|c: char| !c.is_numeric()).then_some(word)
}
