//! Rota's forms of Slurm's and Torque's commands. The crate `slurm-compat` parses their options and formats
//! their listings; this crate talks to the daemon.

mod batch;
mod dry_run;
mod listings;
mod real;
mod run;
mod sattach;
mod scancel;
mod scontrol;
mod torque;

use std::ffi::OsString;

use cli_core::remote::{Host, clusters};
use cli_core::{environment, output};
use model::text::excerpt;
use model::{Bytes, Failure, Kind};
use protocol::Client;
use slurm_compat::options::{Command, ParsedArgs, Source, help, parse_args};
use slurm_compat::values::amount::Units;
use slurm_compat::{CommandError, slurm_message};
use slurm_listings::ListingContext;

/// One of Slurm's or Torque's commands, as it was typed.
pub struct Invocation {
    pub command: Command,
    pub scanned: ParsedArgs,
    /// The operands exactly as they came, for commands that run a program. They need not be UTF-8.
    pub operands: Vec<OsString>,
}

/// The result of a command: the status to exit with, or the failure to report.
type Status = Result<u8, CommandError>;

/// Runs a command here, on another host, or with the site's real Slurm, and returns the status to exit with.
pub fn main(command: Command, arguments: &[OsString], host: Option<String>) -> u8 {
    // Scripts call sbatch in loops. So the daemon is asked first and answers while the arguments are parsed,
    // and its answer saves searching `PATH`.
    let is_slurms = (command == Command::Sbatch).then(real::start_backend_query);
    let host = Host::chosen(host);
    let call = Invocation::read(command, arguments);
    // Help must not wait for a daemon that hangs.
    let needs_daemon = call.as_ref().is_ok_and(|call| call.help_or_version().is_none());
    let is_slurms = if needs_daemon { is_slurms } else { None };
    // The real Slurm gets the arguments even if they could not be parsed, since it has options that Rota
    // lacks.
    if matches!(host, Ok(None))
        && let Err(failure) = real::hand_over(command, arguments, is_slurms.map(|answer| answer()))
    {
        output::failure(command.name(), &failure);
        return 1;
    }
    let route = |call: Invocation| {
        let clusters = call.scanned.list("clusters");
        if let Some(host) = host?
            && clusters.iter().all(|name| name == "all")
        {
            return Ok(host.exec_rota(&[&[command.name().into()], arguments].concat(), call.reads_input())?);
        }
        match clusters::run_elsewhere(&clusters, Some(command), call.reads_input())? {
            Some(status) => Ok(status),
            None => dispatch(call),
        }
    };
    call.and_then(route).unwrap_or_else(|CommandError { failure, status }| {
        report_failure(command, "", &failure);
        status
    })
}

fn dispatch(call: Invocation) -> Status {
    if let Some(text) = call.help_or_version() {
        output::data(text);
        return Ok(0);
    }
    // A job that requeues or cancels itself is signalled before the answer arrives, and must see success.
    let is_in_a_job = std::env::var_os(protocol::supervisor::SOCKET_VARIABLE).is_some();
    if is_in_a_job
        && matches!(call.command, Command::Scontrol | Command::Scancel)
        && !call.operands.is_empty()
    {
        let _ = nix::sys::signal::SigSet::from(nix::sys::signal::SIGTERM).thread_block();
    }
    match call.command {
        Command::Sbatch | Command::Rota => batch::sbatch(&call),
        Command::Qsub => batch::qsub(&call),
        Command::Srun => run::srun(&call),
        Command::Salloc => run::salloc(&call),
        Command::Scancel => scancel::scancel(&call.with_variables()),
        Command::Scontrol => scontrol::scontrol(&call),
        Command::Squeue => listings::squeue(&call.with_variables()),
        Command::Sinfo => listings::sinfo(&call.with_variables()),
        Command::Sacct => listings::sacct(&call.with_variables()),
        Command::Sprio => listings::sprio(&call.with_variables()),
        Command::Sstat => listings::sstat(&call),
        Command::Sshare => listings::sshare(&call),
        Command::Sacctmgr => listings::sacctmgr(&call),
        Command::Sreport => listings::sreport(&call.with_variables()),
        Command::Sattach => sattach::sattach(&call),
        Command::Seff => listings::seff(&call),
        Command::Qstat => torque::qstat(&call),
        Command::Qdel => torque::qdel(&call),
        Command::Pbsnodes | Command::Pbsmon => torque::node(&call),
    }
}

/// Reports a failure. The first line is `lead` and Slurm's own phrase, which tools expect. The real cause
/// follows.
fn report_failure(command: Command, lead: &str, failure: &Failure) {
    match slurm_message(failure.kind) {
        Some(phrase) => {
            output::message(command.name(), format_args!("error: {lead}{phrase}"));
            output::failure(command.name(), failure);
        }
        None => output::failure(
            command.name(),
            &Failure { message: format!("{lead}{}", failure.message), ..failure.clone() },
        ),
    }
}

impl Invocation {
    fn read(command: Command, arguments: &[OsString]) -> Result<Self, CommandError> {
        let words: Vec<String> = arguments.iter().map(|word| word.to_string_lossy().into()).collect();
        let scanned = parse_args(command, &words, Source::CommandLine)?;
        let (options, operands) = arguments.split_at(arguments.len() - scanned.operands.len());
        if let Some(word) = options.iter().find(|word| word.to_str().is_none()) {
            let message = format!("the option '{}' is not valid UTF-8", excerpt(&word.to_string_lossy()));
            return Err(Failure::new(Kind::Input, message).hint("put this text in a script instead").into());
        }
        Ok(Self { command, scanned, operands: operands.to_vec() })
    }

    /// Returns the help or the version, if the command asks for one of them.
    fn help_or_version(&self) -> Option<String> {
        let wants_help = self.scanned.has("help") || self.scanned.has("usage");
        let help = wants_help.then(|| help::help(self.command));
        help.or_else(|| self.scanned.has("version").then(|| format!("{}\n", help::version())))
    }

    /// Adds the options that variables set, unless the command line has its own.
    fn with_variables(mut self) -> Self {
        let is_format = |key: &str| ["format", "Format", "long", "brief"].contains(&key);
        let typed = |key: &str| {
            self.scanned
                .options
                .iter()
                .any(|given| given.option.key() == key || (is_format(key) && is_format(given.option.key())))
        };
        let mut given: Vec<_> = ParsedArgs::from_variables(self.command, environment::variable)
            .into_iter()
            .map(|(_, given)| given)
            .collect();
        given.retain(|given| !typed(given.option.key()));
        self.scanned.options.splice(..0, given);
        self
    }

    /// Returns whether the command reads standard input, which ssh must then pass on.
    fn reads_input(&self) -> bool {
        let has_none = self.operands.first().is_none_or(|first| first == "-");
        match self.command {
            Command::Srun | Command::Salloc | Command::Sattach => true,
            Command::Sbatch | Command::Qsub | Command::Scontrol => has_none && !self.scanned.has("wrap"),
            _ => false,
        }
    }

    fn program_name(&self) -> &'static str {
        self.command.name()
    }

    fn command_line(&self) -> Vec<Bytes> {
        self.operands.iter().cloned().map(Bytes::from).collect()
    }

    fn connect(&self) -> Result<Client, Failure> {
        Client::connect()
    }

    /// Returns what a listing needs to format its rows: the cluster, the time format and the units.
    fn context(&self, client: &mut Client) -> Result<ListingContext, Failure> {
        let unit = |letter| {
            Units::named(letter).ok_or_else(|| {
                Failure::new(Kind::Input, "Invalid unit type").hint("choose from K, M, G, T, P")
            })
        };
        let usual = if self.scanned.has("noconvert") { Units::Unconverted } else { Units::Fitting };
        let units = match self.scanned.value("units") {
            Some(letter) => unit(letter)?,
            None => usual,
        };
        Ok(ListingContext {
            cluster: client.cluster()?,
            time_format: output::time_format().with_format(environment::variable("SLURM_TIME_FORMAT")),
            units,
        })
    }

    fn refuse_operands(&self) -> Result<(), Failure> {
        match self.scanned.operands.first() {
            Some(word) => Err(Failure::new(Kind::Input, format!("Unrecognized option: {}", excerpt(word)))
                .hint(format!("try \"{} --help\"", self.program_name()))),
            None => Ok(()),
        }
    }

    /// Reports each job that an action failed on, and returns the status to exit with.
    fn report(&self, failures: &[(model::JobRef, Failure)], lead: impl Fn(&model::JobRef) -> String) -> u8 {
        for (job, failure) in failures.iter() {
            report_failure(self.command, &lead(job), failure);
        }
        u8::from(!failures.is_empty())
    }
}
