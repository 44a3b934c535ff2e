//! Implements `rota run`.

#[cfg(target_os = "linux")]
pub mod api;
mod booking;
mod dry_run;
mod prepare;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::num::NonZeroU16;

use clap::{ArgGroup, Args};
use cli_core::job_flags::JobFlags;
use cli_core::pipeline::PipelineFlags;
use cli_core::remote::Host;
use cli_core::remote::copy::{Direction, copy};
use cli_core::signals::Signals;
use cli_core::sweep::SweepFlags;
use cli_core::tail::Tail;
use cli_core::{PROGRAM_NAME, Status, input, output, slips};
use model::{ArrayRequest, Bytes, Job, JobView, State, WarningSignal};
use protocol::Client;
use slurm_compat::values::{self, signal};
use views::words;

use self::booking::NewBooking;
use self::prepare::JobInput;
use crate::cli::apps::{self, LinkFlags};
use crate::cli::remote;

/// The arguments of `rota run`.
#[derive(Args)]
#[command(group = ArgGroup::new("returns").multiple(true))]
pub struct Run {
    /// Submit the job, print its id, and exit without waiting
    #[arg(long, short = 'd', group = "returns")]
    detach: bool,
    /// Show what the job would get and when it would start, but do not submit it
    #[arg(long, group = "returns")]
    dry_run: bool,
    /// With --detach or --dry-run, print JSON
    #[arg(long, requires = "returns")]
    json: bool,
    /// Name the job [default: the command's name]
    #[arg(long, short = 'J')]
    name: Option<String>,
    /// Run a job array: the command runs once for each index, such as "0-9" or "1,5,9". Each run is called a
    /// task. "0-99%4" runs four tasks at a time. A task finds its index in the environment variable
    /// SLURM_ARRAY_TASK_ID
    #[arg(long, short = 'a', value_name = "INDICES", value_parser = values::parse_array)]
    array: Option<ArrayRequest>,
    /// The maximum number of tasks that run at the same time, in a sweep (--param) or a job array (--array)
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_running: Option<u32>,
    /// Pass standard input to the job. This is automatic if your command has a single dash as an argument, as
    /// in `python -`
    #[arg(long)]
    stdin: bool,
    /// Run a web program, and print a private link to it. The program must listen on a port that Rota
    /// chooses: write {port} in your command, or read the environment variable PORT. If the program always
    /// uses the same port, give its number, as in
    /// --serve=8080
    #[arg(long, value_name = "PORT", require_equals = true)]
    #[arg(conflicts_with_all = ["array", "param", "params", "commands", "resume"])]
    serve: Option<Option<NonZeroU16>>,
    /// Restart the job when it reaches its time limit. Shortly before the limit, Rota sends a signal (see
    /// --signal), and your program must save a checkpoint and exit. The job then goes back to the queue and
    /// starts again, at most N times (10 if you give no number). Your program must load the checkpoint itself
    #[arg(long, value_name = "N", require_equals = true)]
    resume: Option<Option<u32>>,
    /// Warn your program with this signal, this many seconds before the time limit [default with --resume:
    /// USR1@120]
    #[arg(long, value_name = "SIG[@SECONDS]", value_parser = signal::parse_warning)]
    signal: Option<WarningSignal>,
    /// Never pause this job. Some labs pause long jobs, so that short jobs can use their GPUs
    #[arg(long)]
    no_pause: bool,
    /// Run from a copy of your code, so that later edits do not affect the job
    #[arg(long)]
    snapshot: bool,
    /// Book (reserve) GPUs for the job if necessary. Some machines run a job only on GPUs that you have
    /// booked
    #[arg(long, conflicts_with = "dry_run")]
    book: bool,
    /// With --host, first copy the project to the host, as `rota push` does
    #[arg(long)]
    pub push: bool,
    /// Write the output to this file. %j is replaced by the job's id, and %a by a task's index
    #[arg(long, short = 'o', value_name = "FILE")]
    output: Option<String>,
    /// The command and its arguments. A script can also set options, in lines such as `#SBATCH
    /// --time=1:00:00` or `#ROTA --gpus 2`. Without --detach, rota exits with the job's exit status
    #[arg(required_unless_present = "commands", trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    sweep: SweepFlags,
    #[command(flatten)]
    pipeline: PipelineFlags,
    #[command(flatten)]
    job_flags: JobFlags,
}

impl Run {
    /// Runs the command here. `arguments` is the whole command line, and `is_for_tunnel` says that another
    /// machine's `rota` waits for the link of a served command.
    pub fn run(self, arguments: &[OsString], is_for_tunnel: bool) -> Status {
        let words: Vec<Bytes> = arguments.iter().cloned().map(Bytes::from).collect();
        let (before, command) = words.split_at(words.len().saturating_sub(self.command.len()));
        let before = &before[usize::from(is_for_tunnel)..];
        slips::check_late_flags(before, command)?;
        self.mention_unread_input();
        let Self { detach, dry_run, json, book, .. } = self;
        let input = if self.gives_input() { JobInput::Standard } else { JobInput::None };
        let mut client = Client::connect()?;
        let prepared = self.prepare(&mut client, before, None)?;
        if dry_run {
            dry_run::print(&dry_run::ask(&mut client, prepared)?, json);
            return Ok(0);
        }
        output::warn(PROGRAM_NAME, &prepared.options.warnings.warnings);
        let booking = if book { NewBooking::make(&mut client, &prepared.submission)? } else { None };
        let mut ready = prepared.make_ready(&mut client, input)?;
        ready.booking = booking;
        let mut tail = Tail::default();
        tail.earlier_bytes = ready.earlier_log_bytes();
        if detach {
            return Ok(announce(&ready.submit(&mut client)?, json));
        }
        if is_for_tunnel {
            let view = ready.submit(&mut client)?;
            describe(&view);
            return LinkFlags::FOR_TUNNEL.give_link(client, &view, true);
        }
        // Signals are caught before there is a job, so that no Ctrl-C can leave it running.
        let signals = Signals::catch(&[libc::SIGINT, libc::SIGTERM])?;
        let view = ready.submit(&mut client)?;
        describe(&view);
        if view.job.is_app() {
            apps::show_link_when_ready(view.job.id)?;
        }
        tail.follow(client, view.job.submission_id().into(), signals)
    }

    /// Runs the command on a host.
    pub fn run_on(self, host: &Host, arguments: &[OsString]) -> Status {
        self.mention_unread_input();
        if self.push {
            copy(host, Direction::Push, &[], false)?;
        }
        if self.serve.is_some() && !self.detach && !self.dry_run {
            return remote::app(host, arguments, LinkFlags::default(), self.gives_input());
        }
        host.exec_rota(arguments, self.gives_input() || self.sweep.reads_input())
    }

    /// Returns whether the job gets this command's standard input. A `-` at a terminal more likely stands for
    /// the program's output.
    fn gives_input(&self) -> bool {
        self.stdin || self.command.iter().any(|word| word == "-") && !std::io::stdin().is_terminal()
    }

    /// Tells the user if something is piped to this command that the job won't get. It stays unread, since it
    /// may be the rest of a `while read` loop.
    fn mention_unread_input(&self) {
        if !self.gives_input() && !self.sweep.reads_input() && input::is_piped() {
            output::message(
                PROGRAM_NAME,
                "the job does not get the piped input; add --stdin to pass the input to the job",
            );
        }
    }
}

/// Tells the user which resources the job gets.
pub fn describe(view: &JobView) {
    let job = &view.job;
    let place = job.booked_node().map(|node| format!(" on {node}")).unwrap_or_default();
    let message = match &job.array {
        // Its tasks may get different types of GPU, so those of the first one say nothing.
        Some(array) => {
            let request = words::resources(&Job { state: State::Pending, ..job.clone() });
            format!("each task of array {} gets {request}{place}", array.id)
        }
        None => {
            let run = job.run();
            let shortened = run
                .and_then(|run| run.full_limit)
                .map(|full| format!(" (shortened from {full}, to fit the bookings)"));
            let loan = run.filter(|run| run.allocation.borrowed).map(|_| ", borrowed from a booking".into());
            format!(
                "job {} gets {}{}{place}",
                job.id,
                words::resources(job),
                shortened.or(loan).unwrap_or_default()
            )
        }
    };
    output::message(PROGRAM_NAME, message);
    let request = &job.spec.request;
    let has_chosen = !request.gpus.is_empty() || request.cpus_per_task.is_some();
    if job.spec.from_flags && job.resources.gpu_count() == 0 && !has_chosen && std::io::stderr().is_terminal()
    {
        output::message(PROGRAM_NAME, "if the job needs a GPU, add --gpus 1");
    }
}

/// Tells the user what a detached job gets, when it starts and how to follow it. Then it prints the job's id,
/// and returns 0.
pub fn announce(view: &JobView, json: bool) -> u8 {
    let job = &view.job;
    let id = job.submission_id();
    describe(view);
    if job.is_pending() {
        output::message(PROGRAM_NAME, words::sentence(view, &output::clock()));
        if let Some(advice) = words::advice_on_waiting(view) {
            output::message(PROGRAM_NAME, advice);
        }
    }
    let next = match &job.array {
        Some(_) => {
            format!("run `rota show {id}` to see its tasks, or `rota logs -f {id}` to follow their output")
        }
        None if job.is_app() => format!("run `rota app open {id}` to get its link"),
        None => format!("run `rota logs -f {id}` to follow its output"),
    };
    output::message(PROGRAM_NAME, next);
    if json {
        output::json(&views::json::Queued::from(view))
    } else {
        output::line(id)
    }
    0
}
