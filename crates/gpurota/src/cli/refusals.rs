//! Reports why a command failed or was refused: in words, with `--json` as JSON too, and by its exit status.

use std::ffi::OsString;

use clap::ArgMatches;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use cli_core::job_flags::flag_failure;
use cli_core::{PROGRAM_NAME, output, slips};
use model::Failure;

/// The commands that exit with the status of a job. Their own failures need a status that jobs don't use.
const VERBS_WITH_JOBS_STATUS: [&str; 2] = ["run", "wait"];
/// The status with which those commands fail, as `docker run`, `env` and `timeout` do.
const OWN_FAILURE: u8 = 125;
const FAILURE: u8 = 1;
const USAGE_ERROR: u8 = 2;
/// The commands for which people type the options of sbatch and srun.
const VERBS_THAT_SUBMIT: [&str; 3] = ["run", "shell", "notebook"];

/// How one command line wants its failures reported.
pub struct Reporter {
    verb: String,
    wants_json: bool,
}

impl Reporter {
    pub fn for_command(matches: &ArgMatches) -> Self {
        let mut levels = std::iter::successors(Some(matches), |level| Some(level.subcommand()?.1));
        Self {
            verb: matches.subcommand_name().unwrap_or_default().into(),
            wants_json: levels.any(|level| matches!(level.try_get_one("json"), Ok(Some(true)))),
        }
    }

    /// Judges by the words of a command line that could not be parsed.
    pub fn for_words(arguments: &[OsString]) -> Self {
        let own: Vec<&str> =
            arguments.iter().filter_map(|word| word.to_str()).take_while(|word| *word != "--").collect();
        let verb = own.windows(2).find(|pair| pair[0] != "--host" && !pair[1].starts_with('-'));
        Self { verb: verb.map_or("", |pair| pair[1]).into(), wants_json: own.contains(&"--json") }
    }

    /// Reports a command's failure, and returns the status to exit with.
    pub fn failure(&self, failure: &Failure) -> u8 {
        output::failure(PROGRAM_NAME, failure);
        self.finish(failure, FAILURE)
    }

    /// Reports what is wrong with a command line, and returns the status to exit with. It exits at once if
    /// the user has asked for help.
    pub fn usage_error(&self, error: &clap::Error) -> u8 {
        if !error.use_stderr() {
            error.exit();
        }
        if let Some(failure) = self.slurm_option(error) {
            return self.usage_failure(&failure);
        }
        let _ = error.print();
        let text = error.to_string();
        let tip = text.lines().find_map(|line| line.trim().strip_prefix("tip: "));
        let failure = flag_failure(error)
            .hint(tip.unwrap_or("run the command with --help to see its options and examples"));
        self.finish(&failure, USAGE_ERROR)
    }

    /// Reports a slip in a command line, and returns the status to exit with.
    pub fn usage_failure(&self, failure: &Failure) -> u8 {
        output::failure(PROGRAM_NAME, failure);
        self.finish(failure, USAGE_ERROR)
    }

    fn slurm_option(&self, error: &clap::Error) -> Option<Failure> {
        let ContextValue::String(option) = error.get(ContextKind::InvalidArg)? else { return None };
        let applies =
            error.kind() == ErrorKind::UnknownArgument && VERBS_THAT_SUBMIT.contains(&self.verb.as_str());
        slips::slurm_option(option).filter(|_| applies)
    }

    fn finish(&self, failure: &Failure, usual_status: u8) -> u8 {
        if self.wants_json {
            output::json_failure(failure);
        }
        if VERBS_WITH_JOBS_STATUS.contains(&self.verb.as_str()) { OWN_FAILURE } else { usual_status }
    }
}
