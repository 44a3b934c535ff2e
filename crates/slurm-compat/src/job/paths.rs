//! Expanding `~` and `$VARIABLE` in options. No shell ever reads a directive, so Slurm treats them as plain
//! text.

use model::text::excerpt;

use super::{OptionContext, SubmitWarnings};
use crate::options::{GivenOption, Source};
use crate::pattern;

/// The variables that exist only once the job runs, each with the file name pattern that means the same.
const PATTERNS: [(&str, &str); 10] = [
    ("SLURM_JOB_ID", "%j"),
    ("SLURM_JOBID", "%j"),
    ("SLURM_JOB_NAME", "%x"),
    ("SLURM_ARRAY_JOB_ID", "%A"),
    ("SLURM_ARRAY_TASK_ID", "%a"),
    ("SLURMD_NODENAME", "%N"),
    ("PBS_JOBID", "%j"),
    ("PBS_JOBNAME", "%x"),
    ("PBS_ARRAYID", "%a"),
    ("PBS_ARRAY_INDEX", "%a"),
];

/// Returns the option's value. In a path, the variables that have one clear meaning are filled in. Other
/// variables earn a warning.
pub(super) fn resolve(
    given: &GivenOption,
    source: Source,
    context: &OptionContext,
    warnings: &mut SubmitWarnings,
) -> Option<String> {
    let written = given.value.as_deref()?;
    let key = given.option.key();
    let is_log = ["output", "error", "input", "o", "e"].contains(&key);
    let is_path = is_log || ["chdir", "d", "w"].contains(&key);
    let value_of = |name: &str| match name {
        "HOME" | "USER" if is_log => (context.variable)(name).map(|value| pattern::literal(&value)),
        "HOME" | "USER" if is_path => (context.variable)(name),
        "PWD" | "SLURM_SUBMIT_DIR" | "PBS_O_WORKDIR" if key == "chdir" || key == "d" => Some(".".into()),
        _ if is_log => {
            PATTERNS.into_iter().find(|(variable, _)| *variable == name).map(|(_, code)| code.into())
        }
        _ => None,
    };
    let (mut expanded, mut rest) = match (written.strip_prefix('~'), value_of("HOME")) {
        (Some(rest), Some(home)) if rest.is_empty() || rest.starts_with('/') => (home, rest),
        _ => (String::new(), written),
    };
    // In a wrapped command and in a comment, a dollar sign may well be meant as it is.
    let expands_variables = source == Source::Directive && !["wrap", "comment"].contains(&key);
    while expands_variables && let Some((before, after)) = rest.split_once('$') {
        let (name, length) = variable_name(after);
        let spelled = &rest[before.len()..before.len() + 1 + length];
        let value = value_of(name);
        if value.is_none() && (!name.is_empty() || after.starts_with('(')) {
            let flag = given.option.flag();
            let shown = excerpt(if name.is_empty() { written } else { spelled });
            warnings.warnings.push(format!(
                "{shown} in {flag} is not expanded, because no shell reads a script's #SBATCH or #PBS lines; \
                 give {flag} on the command line instead"
            ));
        }
        expanded.extend([before, value.as_deref().unwrap_or(spelled)]);
        rest = &after[length..];
    }
    expanded.push_str(rest);
    if expanded != written {
        warnings.add_correction(written, &expanded);
    }
    Some(expanded)
}

/// Returns the name at the start of `NAME...` or `{NAME}...`, and the number of bytes that it takes up, with
/// any braces.
fn variable_name(text: &str) -> (&str, usize) {
    let length =
        |text: &str| text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
    match text.strip_prefix('{').map(|inner| inner.split_at(length(inner))) {
        Some((name, after)) if after.starts_with('}') => (name, name.len() + 2),
        Some(_) => ("", 0),
        None => (&text[..length(text)], length(text)),
    }
}
