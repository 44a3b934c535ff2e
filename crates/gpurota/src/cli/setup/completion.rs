//! Completes command lines in a shell. The shell's script asks this program at each Tab, so that job ids, GPU
//! types, partitions and environments are offered as they are at that moment.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::process::Stdio;

use clap::{Arg, Args, Command, CommandFactory, ValueEnum};
use clap_complete::env::Shells;
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, Shell};
use cli_core::app::Catalogue;
use cli_core::remote::Host;
use cli_core::{PROGRAM_NAME, Status, output};
use model::text::{printable, shorten};
use model::{Failure, Kind, OrFail};
use protocol::{Client, JobQuery, JobScope};
use user_env::environments::EnvironmentKind;
use user_env::{modules, tools};
use views::words;

use crate::cli::{Cli, software};

/// The hidden verb with which a host lists the values of one kind.
pub const VALUES_VERB: &str = "completion-values";
/// The variable by which the shell's script asks for completions.
const VARIABLE: &str = "ROTA_COMPLETE";
/// How many of the user's ended jobs are offered.
const ENDED_JOBS: u32 = 20;
/// Zsh loads a file from its `fpath` at the first Tab, which must be answered too.
const ZSH_FIRST_TAB: &str = "if [[ $funcstack[1] = _rota ]]; then _clap_dynamic_completer_rota; fi\n";

/// The arguments of `rota completions`.
#[derive(Args)]
pub struct Completions {
    /// Your shell
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Status {
        let shells = Shells::builtins();
        let completer = shells.completer(&self.shell.to_string());
        let completer = completer.ok_or_else(|| {
            Failure::new(Kind::Unsupported, format!("Rota has no Tab completion for {}", self.shell))
        })?;
        let mut script = Vec::new();
        completer
            .write_registration(VARIABLE, PROGRAM_NAME, PROGRAM_NAME, PROGRAM_NAME, &mut script)
            .or_cannot(|| "write the script")?;
        if self.shell == Shell::Zsh {
            script.extend(ZSH_FIRST_TAB.bytes());
        }
        output::data(script);
        Ok(0)
    }
}

/// Prints the completions and exits, if a shell's script has started this process to ask for them.
pub fn answer_shell() {
    CompleteEnv::with_factory(command_with_values).var(VARIABLE).complete();
}

/// Returns the commands without the hidden ones, and with the values that each argument can have.
fn command_with_values() -> Command {
    fn add_values(command: Command) -> Command {
        let starts_an_app = command.get_name() == "start";
        let add = |argument: Arg| match Values::of(argument.get_id().as_str(), starts_an_app) {
            Some(values) => argument.add(ArgValueCandidates::new(move || values.candidates())),
            None => argument,
        };
        command.mut_args(add).mut_subcommands(add_values)
    }
    add_values(cli_help::without_hidden(Cli::command()))
}

/// The kinds of value that depend on the site or on the user.
#[derive(Clone, Copy, ValueEnum)]
enum Values {
    Jobs,
    OwnApps,
    Apps,
    Gpus,
    Partitions,
    Venvs,
    CondaEnvironments,
    Modules,
}

impl Values {
    /// Returns the kind of value that the argument with this id takes.
    fn of(argument: &str, starts_an_app: bool) -> Option<Self> {
        Some(match argument {
            "job" | "jobs" | "after" | "after_any" => Self::Jobs,
            "app" if starts_an_app => Self::Apps,
            "app" => Self::OwnApps,
            "gpus" => Self::Gpus,
            "partition" => Self::Partitions,
            "venv" => Self::Venvs,
            "conda" => Self::CondaEnvironments,
            "module" => Self::Modules,
            _ => return None,
        })
    }

    /// Returns the values from this machine, or from the user's default host. A failure gives none.
    fn candidates(self) -> Vec<CompletionCandidate> {
        let lines = match Host::chosen(None) {
            Ok(Some(host)) => self.ask(&host).unwrap_or_default(),
            _ => self.lines().unwrap_or_default(),
        };
        let candidate = |line: &String| match line.split_once('\t') {
            Some((value, help)) => CompletionCandidate::new(value).help(Some(help.to_owned().into())),
            None => CompletionCandidate::new(line),
        };
        lines.iter().map(candidate).collect()
    }

    /// Asks a host for its values, but only if that needs no login, which a Tab must never ask for.
    fn ask(self, host: &Host) -> Option<Vec<String>> {
        let kind = self.to_possible_value().filter(|_| host.is_connected())?;
        let arguments: [OsString; 2] = [VALUES_VERB.into(), kind.get_name().into()];
        let answer = host.rota(&arguments, false).ok()?.stdin(Stdio::null()).output().ok()?;
        Some(String::from_utf8_lossy(&answer.stdout).lines().map(String::from).collect())
    }

    /// Returns one line for each value. A description follows the value after a tab.
    fn lines(self) -> Result<Vec<String>, Failure> {
        let site = || Ok::<_, Failure>(Client::connect()?.cluster()?.site);
        let environments = |kind: EnvironmentKind| {
            let found = kind.all(&tools::own_environment(), &software::rules())?;
            Ok(found.into_iter().map(|environment| printable(&environment.name).into()).collect())
        };
        match self {
            Self::Jobs => own_jobs(JobScope::Latest(ENDED_JOBS), |_| true),
            Self::OwnApps => own_jobs(JobScope::Queue, model::Job::is_app),
            Self::Apps => Ok(Catalogue::of(&site()?.apps).names().into_iter().map(String::from).collect()),
            Self::Gpus => {
                let types: BTreeSet<String> = site()?.gpus().map(|gpu| format!("{}:1", gpu.kind)).collect();
                Ok(["1".into()].into_iter().chain(types).collect())
            }
            Self::Partitions => Ok(site()?.partitions.into_iter().map(|partition| partition.name).collect()),
            Self::Venvs => environments(EnvironmentKind::Venv),
            Self::CondaEnvironments => environments(EnvironmentKind::Conda),
            Self::Modules => modules::available(&tools::own_environment()),
        }
    }
}

/// Returns the id of each of the user's submissions in the scope, the latest first, with its name and state.
fn own_jobs(scope: JobScope, is_wanted: fn(&model::Job) -> bool) -> Result<Vec<String>, Failure> {
    const MAX_JOBS: u32 = 100;
    let users = vec![protocol::socket::own_uid()];
    let query = JobQuery { scope, users, max_count: Some(MAX_JOBS), ..JobQuery::default() };
    let mut jobs: Vec<_> =
        Client::connect()?.jobs(query)?.into_iter().map(|view| view.job).filter(is_wanted).collect();
    jobs.sort_by_key(|job| (std::cmp::Reverse(job.submission_id()), job.ending().is_some()));
    jobs.dedup_by_key(|job| job.submission_id());
    let line = |job: &model::Job| {
        format!("{}\t{}, {}", job.submission_id(), printable(&shorten(&job.spec.name, 40)), words::state(job))
    };
    Ok(jobs.iter().map(line).collect())
}

/// The arguments of the hidden verb that lists the values of one kind.
#[derive(Args)]
pub struct PrintValues {
    kind: Values,
}

impl PrintValues {
    pub fn run(self) -> Status {
        for line in self.kind.lines()? {
            output::line(line);
        }
        Ok(0)
    }
}

#[cfg(test)]
mod tests {
    fn offered(line: &str) -> Vec<String> {
        let words: Vec<_> = line.split(' ').map(Into::into).collect();
        let last = words.len() - 1;
        let found = clap_complete::engine::complete(&mut super::command_with_values(), words, last, None);
        found.unwrap().iter().map(|candidate| candidate.get_value().display().to_string()).collect()
    }

    #[test]
    fn nothing_hidden_is_offered() {
        assert_eq!(offered("rota app op"), ["open"]);
        assert_eq!(offered("rota serve --dem"), ["--demo"]);
        for line in ["rota man-", "rota --for-", "rota app wat", "rota node pro", "rota serve --gue"] {
            assert_eq!(offered(line), [""; 0], "{line}");
        }
    }
}
