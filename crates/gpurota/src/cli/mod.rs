//! Defines Rota's own commands, and decides whether each runs here or on a host. The commands themselves are
//! in a folder for each subject.
//!
//! Doc comments on the variants and fields of clap's types are the help text, and
//! `docs/reference/commands.md`. A new command also needs examples and a group, in the folder `help/`.

pub mod account;
pub mod apps;
mod cluster;
mod help;
pub mod interactive;
pub mod jobs;
mod portal;
#[cfg(test)]
mod portal_coverage;
mod refusals;
mod remote;
mod setup;
pub mod software;
mod status;

use std::ffi::OsString;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use cli_admin::{admin, metrics, people, simulate};
use cli_core::Status;
use cli_core::remote::copy::Direction;
use cli_core::remote::{Host, called_as};

use self::account::{keys, motd, notices, support};
use self::interactive::{shell, ssh};
use self::jobs::{cancel, change, check, extend, logs, report, retry, run, show, wait, why, yield_job};
use self::refusals::Reporter;
use self::setup::{completion, guest, link, reference};
use self::software::{mount, workspace};
use self::status::top;

/// Share a lab's GPUs: run jobs, start notebooks, and book GPUs
#[derive(Parser)]
#[command(name = "rota", bin_name = "rota", version, after_help = help::LEARN_MORE)]
struct Cli {
    /// Log in to this host (a remote machine) with SSH, and run rota there [default: the environment variable
    /// ROTA_HOST if it is set, otherwise the host saved by `rota host`]
    #[arg(long, global = true, value_name = "NAME", display_order = 100)]
    host: Option<String>,
    #[arg(long = remote::FOR_TUNNEL, hide = true)]
    for_tunnel: bool,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
#[expect(clippy::large_enum_variant, reason = "there is only ever one")]
enum Verb {
    /// Run a command as a job, and show its output
    Run(run::Run),
    /// Start JupyterLab on a GPU, or reconnect to it
    Notebook(apps::Notebook),
    /// Open a shell on a GPU, or inside one of your jobs
    Shell(shell::Shell),
    /// Start and stop web apps, such as code-server and TensorBoard
    App(apps::App),
    /// Show which GPUs are free, and who uses the others
    Status(status::StatusArgs),
    /// Watch the GPUs, the queue and the bookings live
    Top(top::Top),
    /// List your jobs, with the reason why a job is waiting
    Jobs(jobs::list::Jobs),
    /// Show a job's details and result, or compare the tasks of a sweep
    Show(show::Show),
    /// Wait for jobs to end, and exit with their highest exit code
    Wait(wait::Wait),
    /// Show a job's output
    Logs(logs::Logs),
    /// Explain why a job is waiting, or why it ended
    Why(why::WhyArgs),
    /// Show what a job used, and what to request next time
    Report(report::ReportArgs),
    /// Show GPU hours, cost and energy, or who left GPUs idle
    Usage(cli_usage::UsageArgs),
    /// Show how many GPU hours are left in your budgets
    Budget(cli_usage::BudgetArgs),
    /// Show what each account was charged in a month
    Statement(cli_usage::StatementArgs),
    /// Cancel jobs
    Cancel(cancel::Cancel),
    /// Change the resources of a waiting job, or put the job on hold
    Change(change::Change),
    /// Give a job more time, if that does not delay anyone
    Extend(extend::Extend),
    /// Make a --resume job save a checkpoint and go back to the queue
    Yield(yield_job::Yield),
    /// Submit a job again after it has ended
    Retry(retry::Retry),
    /// Check a batch script without submitting it
    Check(check::Check),
    /// Book (reserve) a GPU, now or later
    Book(cli_bookings::Book),
    /// Show the booking calendar, or change a booking
    Bookings(cli_bookings::Bookings),
    /// Find modules, and find or create conda environments and venvs
    Software(software::SoftwareArgs),
    /// Manage workspaces: your own persistent containers
    Workspace(workspace::Workspace),
    /// Show your disk quotas and what fills them, or restore a file
    #[cfg(target_os = "linux")]
    Storage(cli_host::storage::Storage),
    /// Manage remote folders (SFTP) that jobs can mount
    Mount(mount::Mount),
    /// Get a link that signs you in to the web portal, or an API token
    Portal(portal::Portal),
    /// Show the latest notices that Rota sent you
    Notices(notices::Notices),
    /// List, add and remove your public SSH keys
    Keys(keys::Keys),
    /// Show announcements, and a summary of your jobs, bookings and access
    Motd(motd::MotdArgs),
    /// Send the administrators a help request with a job's details
    Support(support::Support),
    /// Ask for access, or manage other people's access
    People(people::People),
    /// Print SSH settings that connect VS Code, PyCharm or rsync to a job
    SshConfig(ssh::SshConfig),
    /// Show or save the host: the server that rota connects to through SSH
    Host(remote::SetHost),
    /// Copy this project from your computer to the host
    Push(remote::Copy),
    /// Copy this project from the host to your computer
    Pull(remote::Copy),
    /// Forward a local port to a port of the host
    Forward(remote::Forward),
    /// Manage accounts, limits, maintenance and backups
    #[command(subcommand)]
    Admin(admin::Admin),
    /// Replay past jobs to test another configuration
    Simulate(simulate::Simulate),
    /// Print or serve metrics for Prometheus
    Metrics(metrics::Metrics),
    #[cfg(target_os = "linux")]
    #[command(flatten)]
    Machine(cli_host::MachineVerb),
    /// List, add and remove machines, or set up Slurm on them
    Cluster(cluster::Cluster),
    /// Install commands such as sbatch and qsub, as symbolic links to rota
    Link(link::Link),
    /// Print the Tab completion script for your shell
    Completions(completion::Completions),
    #[command(hide = true, name = completion::VALUES_VERB)]
    CompletionValues(completion::PrintValues),
    #[command(hide = true)]
    ManPages(reference::ManPages),
    #[command(hide = true, name = ssh::PROXY_VERB)]
    SshProxy(ssh::SshProxy),
    #[command(hide = true, name = remote::HOLD_VERB)]
    HoldTunnel(remote::HoldTunnel),
}

/// Parses the command line, runs the command, and returns the status to exit with. `host` is the `--host`
/// that was typed before the command, which counts even if this release does not understand the rest.
pub fn main(arguments: &[OsString], host: Option<String>) -> u8 {
    completion::answer_shell();
    let command = Cli::command();
    if let Err(failure) = cli_core::slips::check_dashes(&command, arguments.get(1..).unwrap_or_default()) {
        return Reporter::for_words(arguments).usage_failure(&failure);
    }
    let parsed = command.try_get_matches_from(arguments).and_then(|matches| {
        cli_core::resources::warn_of_doubtful_time(&matches);
        Ok((Cli::from_arg_matches(&matches)?, Reporter::for_command(&matches)))
    });
    let error = match parsed {
        Ok((typed, reporter)) => {
            return typed.route(&arguments[1..]).unwrap_or_else(|failure| reporter.failure(&failure));
        }
        Err(error) => error,
    };
    let reporter = Reporter::for_words(arguments);
    match Host::chosen(host.clone()) {
        // The host may have a later release, with more commands.
        Ok(Some(there)) if host.is_some() || error.use_stderr() && arguments.len() > 1 => {
            there.exec_rota(&arguments[1..], true).unwrap_or_else(|failure| reporter.failure(&failure))
        }
        _ => reporter.usage_error(&help::complete(error, arguments)),
    }
}

impl Cli {
    /// Runs the command on the host that it is meant for, or here.
    fn route(self, arguments: &[OsString]) -> Status {
        let mut verb =
            if let Verb::Notebook(notebook) = self.verb { Verb::App(notebook.into()) } else { self.verb };
        let host =
            if verb.is_about_this_machine() && self.host.is_none() { None } else { Host::chosen(self.host)? };
        if host.is_none() && verb.needs_guest_daemon() {
            guest::start_if_needed()?;
        }
        let link_flags = if let Verb::App(app) = &mut verb { app.link_flags() } else { None };
        match (link_flags, &host) {
            (Some(link_flags), Some(host)) => return remote::app(host, arguments, *link_flags, false),
            (Some(link_flags), None) if self.for_tunnel => *link_flags = apps::LinkFlags::FOR_TUNNEL,
            _ => {}
        }
        match (verb, host) {
            (Verb::Host(host), _) => host.run(),
            (Verb::Push(push), host) => push.run(&remote::required_host(host)?, Direction::Push),
            (Verb::Pull(pull), host) => pull.run(&remote::required_host(host)?, Direction::Pull),
            (Verb::Forward(forward), host) => forward.run(&remote::required_host(host)?),
            (Verb::Run(run), host) if host.is_some() || run.push && called_as().is_none() => {
                run.run_on(&remote::required_host(host)?, arguments)
            }
            (Verb::Keys(keys), Some(host)) => keys.run_on(&host, arguments),
            (verb, Some(host)) => {
                let reads_input = verb.reads_input() || arguments.iter().any(|word| word == "-");
                host.exec_rota(arguments, reads_input)
            }
            (Verb::Run(run), None) => run.run(arguments, self.for_tunnel),
            (Verb::Show(show), None) => show.run(),
            (Verb::Wait(wait), None) => wait.run(),
            (Verb::Notebook(notebook), None) => apps::App::from(notebook).run(),
            (Verb::App(app), None) => app.run(),
            (Verb::Shell(shell), None) => shell.run(),
            (Verb::Status(status), None) => status.run(),
            (Verb::Jobs(jobs), None) => jobs.run(),
            (Verb::Logs(logs), None) => logs.run(),
            (Verb::Why(why), None) => why.run(),
            (Verb::Report(report), None) => report.run(),
            (Verb::Usage(usage), None) => usage.run(),
            (Verb::Budget(budget), None) => budget.run(),
            (Verb::Statement(statement), None) => statement.run(),
            (Verb::Metrics(metrics), None) => metrics.run(),
            (Verb::Simulate(simulate), None) => simulate.run(),
            (Verb::Cancel(cancel), None) => cancel.run(),
            (Verb::Change(change), None) => change.run(),
            (Verb::Extend(extend), None) => extend.run(),
            (Verb::Yield(command), None) => command.run(),
            (Verb::Retry(retry), None) => retry.run(),
            (Verb::Check(check), None) => check.run(),
            (Verb::Top(top), None) => top.run(),
            (Verb::Book(book), None) => book.run(),
            (Verb::Bookings(bookings), None) => bookings.run(),
            (Verb::Software(software), None) => software.run(),
            (Verb::Workspace(workspace), None) => workspace.run(),
            #[cfg(target_os = "linux")]
            (Verb::Storage(storage), None) => storage.run(),
            (Verb::Mount(mount), None) => mount.run(),
            (Verb::Portal(portal), None) => portal.run(),
            (Verb::Notices(notices), None) => notices.run(),
            (Verb::Keys(keys), None) => keys.run(),
            (Verb::Motd(motd), None) => motd.run(),
            (Verb::Support(support), None) => support.run(),
            (Verb::People(people), None) => people.run(),
            (Verb::SshConfig(config), None) => config.run(),
            (Verb::Admin(admin), None) => admin.run(),
            #[cfg(target_os = "linux")]
            (Verb::Machine(verb), None) => verb.run(),
            (Verb::Completions(completions), None) => completions.run(),
            (Verb::CompletionValues(values), None) => values.run(),
            (Verb::ManPages(pages), None) => pages.run(),
            (Verb::Cluster(cluster), None) => cluster.run(),
            (Verb::Link(link), None) => link.run(),
            (Verb::SshProxy(proxy), None) => proxy.run(),
            (Verb::HoldTunnel(holder), None) => holder.run(),
        }
    }
}

impl Verb {
    /// Returns whether the command reads standard input, which ssh must then pass on.
    fn reads_input(&self) -> bool {
        match self {
            Self::Shell(_) | Self::SshProxy(_) | Self::Software(_) | Self::Mount(_) | Self::Support(_) => {
                true
            }
            Self::Workspace(workspace) => workspace.reads_input(),
            Self::People(people) => people.may_ask(),
            _ => false,
        }
    }

    /// Returns whether the command is worth starting a guest's own daemon for, on someone else's cluster.
    fn needs_guest_daemon(&self) -> bool {
        match self {
            Self::SshProxy(_) => true,
            Self::Push(_)
            | Self::Pull(_)
            | Self::Forward(_)
            | Self::Check(_)
            | Self::CompletionValues(_)
            | Self::Software(_)
            | Self::Mount(_)
            | Self::Keys(_)
            | Self::Motd(_)
            | Self::People(_) => false,
            _ => !self.is_about_this_machine(),
        }
    }

    /// Returns whether the command stays on this machine even if the user has a default host.
    fn is_about_this_machine(&self) -> bool {
        match self {
            #[cfg(target_os = "linux")]
            Self::Machine(_) | Self::Admin(admin::Admin::LiftFence { .. } | admin::Admin::Backup(_)) => true,
            Self::Completions(_) | Self::ManPages(_) => true,
            Self::Simulate(simulate) => simulate.reads_a_file(),
            Self::Bookings(bookings) => bookings.is_for_this_shell(),
            Self::Motd(motd) => motd.is_for_a_login(),
            Self::Host(_) | Self::Link(_) | Self::SshProxy(_) | Self::HoldTunnel(_) => true,
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_flags_clash() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
