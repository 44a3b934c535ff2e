//! Implements `rota people`, which manages who has access.

mod flags;
mod outcome;
mod personal_data;

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use cli_core::context::CliContext;
use cli_core::{PROGRAM_NAME, Status, input, output};
use model::text::count;
use model::{Affiliation, Failure, Kind};
use protocol::Client;
use protocol::people::{Application, Decision, EnrolmentBatch, Newcomer, PeopleRequest, Role};

use self::flags::{ChangeFlags, RoleName, Targets, TermFlags};

/// The arguments of `rota people`.
#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct People {
    #[command(subcommand)]
    verb: Option<Verb>,
    /// Also list people who have left, or whose request was declined
    #[arg(long, short = 'a')]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Subcommand)]
enum Verb {
    /// Show a person's access settings, or your own
    Show {
        /// The person's user name or email address [default: you]
        who: Option<String>,
        #[arg(long, help = "Print JSON")]
        json: bool,
    },
    /// Ask for access for yourself
    Ask {
        /// What you are: employee, student or guest
        #[arg(long = "as", value_name = "KIND")]
        affiliation: Affiliation,
        #[arg(long, short = 'A', help = "The account (group) to charge for your jobs")]
        account: Option<String>,
        /// Your sponsor (your supervisor, or the person who invited you), by user name or email address
        #[arg(long, alias = "supervisor", value_name = "WHO")]
        sponsor: Option<String>,
        #[arg(long, help = "Your full name")]
        name: Option<String>,
        #[arg(long, help = "Your email address, if Rota does not know it yet")]
        email: Option<String>,
        #[arg(long, help = "What you need access for")]
        purpose: Option<String>,
    },
    /// Invite people by email. Each person gets a link where they choose a user name
    Invite {
        /// The email addresses of the people to invite
        #[arg(required = true, value_name = "ADDRESS")]
        addresses: Vec<String>,
        #[command(flatten)]
        terms: TermFlags,
        #[command(flatten)]
        flags: ChangeFlags,
    },
    /// Send an invitation again, with a new link. The old link stops working
    Reinvite(Targets),
    /// Give a user access, and create the Unix user if it does not exist
    Add {
        /// The user name, such as ada
        user: String,
        #[arg(long, help = "The person's full name")]
        name: Option<String>,
        #[arg(long, help = "The person's email address, for the welcome email")]
        email: Option<String>,
        #[command(flatten)]
        terms: TermFlags,
        #[command(flatten)]
        flags: ChangeFlags,
    },
    /// Give access to the students of a course, from a CSV file with their names and their email addresses or
    /// user names
    Import {
        /// The CSV file, or - for standard input
        file: PathBuf,
        #[command(flatten)]
        terms: TermFlags,
        /// Skip the lines that have problems, and import the other lines
        #[arg(long)]
        skip_problems: bool,
        #[arg(long, short = 'y', help = "Do not ask for confirmation")]
        yes: bool,
        #[command(flatten)]
        flags: ChangeFlags,
    },
    /// Confirm a request for access, as the person's sponsor (supervisor)
    Confirm(Targets),
    /// Approve a request for access. You can change the requested access settings with the options
    Approve {
        #[command(flatten)]
        targets: Targets,
        #[command(flatten)]
        terms: TermFlags,
    },
    /// Decline a request for access
    Decline {
        #[command(flatten)]
        targets: Targets,
        #[arg(long, help = "The reason, which the person will see")]
        reason: String,
    },
    /// Extend a person's access by the usual length of time. If you name nobody, this command sends a request
    /// to extend your own access
    Renew {
        /// The people, each given by user name or email address [default: you]
        who: Vec<String>,
        /// When the access ends, such as 2027-06-30 or +90d [default: this lab's usual length for this kind
        /// of person]
        #[arg(long, value_name = "TIME", requires = "who")]
        until: Option<String>,
        #[command(flatten)]
        flags: ChangeFlags,
    },
    /// Change a person's end date, account, sponsor, machines or partitions
    Change {
        #[command(flatten)]
        targets: Targets,
        #[command(flatten)]
        terms: TermFlags,
    },
    /// Suspend a person, so that they can't use SSH or the portal, or submit jobs. Rota also ends their SSH
    /// sessions, stops their cron jobs and cancels their bookings. No files are deleted
    Suspend {
        #[command(flatten)]
        targets: Targets,
        #[arg(long, help = "The reason, which the person will see")]
        reason: String,
        /// Also cancel the person's batch jobs (jobs other than notebooks and shells). By default, running
        /// jobs finish and waiting jobs are put on hold
        #[arg(long)]
        cancel_jobs: bool,
        #[arg(long, short = 'y', help = "Do not ask for confirmation")]
        yes: bool,
    },
    /// Cancel all jobs of a person who is suspended or removed
    CancelJobs(Targets),
    /// End a person's suspension, and start their cron jobs again
    Restore(Targets),
    /// Remove the access of a person who has left, or cancel an invitation. This ends the person's SSH
    /// sessions, stops their cron jobs, and removes their SSH keys and tokens. No files are deleted. Running
    /// batch jobs continue until you run `rota people cancel-jobs`
    Remove {
        #[command(flatten)]
        targets: Targets,
        #[arg(
            long,
            help = "The reason, which the person will see",
            default_value = "",
            hide_default_value = true
        )]
        reason: String,
        #[arg(long, short = 'y', help = "Do not ask for confirmation")]
        yes: bool,
    },
    /// Print all data that Rota stores about a person, or about you, as JSON
    Export(personal_data::Export),
    /// Erase all personal data that Rota stores about a person who has left. Their GPU usage is kept under a
    /// made-up name, such as erased-1
    Erase(personal_data::Erase),
    /// Make a person the manager of an account, or an administrator
    Role {
        /// The person's user name or email address
        who: String,
        /// The role to give, such as manager or administrator
        role: RoleName,
        #[arg(
            required_if_eq("role", "manager"),
            help = "The account (group) to manage (required for the role manager)"
        )]
        account: Option<String>,
        /// Remove the role instead of giving it
        #[arg(long)]
        remove: bool,
    },
    /// Create any missing Unix users, home folders, SSH key files and accounts (groups that are charged for
    /// jobs) on every machine
    Provision(ChangeFlags),
    /// Configure the SSH server (sshd) on every machine (root only). sshd will then use the SSH keys stored
    /// in Rota, refuse people who have no access, and show `rota motd` at login
    Setup {
        /// Undo the changes that this command made
        #[arg(long)]
        undo: bool,
        #[arg(long, short = 'y', help = "Do not ask for confirmation")]
        yes: bool,
        #[command(flatten)]
        flags: ChangeFlags,
    },
}

impl People {
    pub fn run(self) -> Status {
        let mut context = CliContext::open()?;
        match self.verb {
            Some(verb) => verb.run(context),
            None => outcome::list(context.client.list_people()?, self.all, self.json, &context.wall),
        }
    }

    /// Returns whether the command may ask a question, so that ssh must pass standard input on.
    pub fn may_ask(&self) -> bool {
        matches!(
            self.verb,
            Some(
                Verb::Import { .. }
                    | Verb::Setup { .. }
                    | Verb::Suspend { .. }
                    | Verb::Remove { .. }
                    | Verb::Erase(_)
            )
        )
    }
}

impl Verb {
    fn run(self, CliContext { mut client, wall, .. }: CliContext) -> Status {
        let batch = |people, terms, flags: &ChangeFlags| EnrolmentBatch {
            people,
            terms,
            dry_run: flags.dry_run,
            ..EnrolmentBatch::default()
        };
        let (targets, decision) = match self {
            Self::Show { who, json } => return outcome::show(client.list_people()?, who, json, &wall),
            Self::Ask { affiliation, account, sponsor, name, email, purpose } => {
                let who = Newcomer {
                    user: String::new(),
                    name: name.unwrap_or_default(),
                    email: email.unwrap_or_default(),
                };
                let purpose = purpose.unwrap_or_default();
                let application = Application { who, affiliation, account, sponsor, purpose, key: None };
                return execute(
                    &mut client,
                    PeopleRequest::Apply(None, application),
                    &ChangeFlags::default(),
                );
            }
            Self::Invite { addresses, terms, flags } => {
                let people =
                    addresses.into_iter().map(|email| Newcomer { email, ..Newcomer::default() }).collect();
                let batch =
                    EnrolmentBatch { only_newcomers: true, ..batch(people, terms.read(&wall)?, &flags) };
                return execute(&mut client, PeopleRequest::Enrol(batch), &flags);
            }
            Self::Add { user, name, email, terms, flags } => {
                let person =
                    Newcomer { user, name: name.unwrap_or_default(), email: email.unwrap_or_default() };
                let batch = batch(vec![person], terms.read(&wall)?, &flags);
                return execute(&mut client, PeopleRequest::Enrol(batch), &flags);
            }
            Self::Import { file, terms, skip_problems, yes, flags } => {
                return import(&mut client, &file, terms.read(&wall)?, skip_problems, yes, &flags);
            }
            Self::Export(export) => return export.run(&mut client),
            Self::Erase(erase) => return erase.run(&mut client),
            Self::Provision(flags) => {
                return execute(
                    &mut client,
                    PeopleRequest::Provision { ssh: None, dry_run: flags.dry_run },
                    &flags,
                );
            }
            Self::Setup { undo, yes, flags } => {
                let request = |dry_run| PeopleRequest::Provision { ssh: Some(!undo), dry_run };
                if flags.dry_run || !yes {
                    let status =
                        execute(&mut client, request(true), &ChangeFlags { dry_run: true, ..flags })?;
                    if flags.dry_run {
                        return Ok(status);
                    }
                }
                output::confirm(yes, "Make these changes?")?;
                return execute(&mut client, request(false), &flags);
            }
            Self::Renew { who, flags, .. } if who.is_empty() && flags.dry_run => {
                return Err(Failure::new(
                    Kind::Input,
                    "--dry-run needs the name of the person whose access you want to renew",
                )
                .hint("add the person's name; or, to ask for more time for yourself, remove --dry-run"));
            }
            Self::Renew { who, flags, .. } if who.is_empty() => {
                return execute(&mut client, PeopleRequest::AskForMoreTime, &flags);
            }
            Self::Renew { who, until, flags } => (
                Targets { who, flags },
                Decision::Renew(until.map(|until| views::people::parse_end(&until, &wall)).transpose()?),
            ),
            Self::Confirm(targets) => (targets, Decision::Confirm),
            Self::Approve { targets, terms } => (targets, Decision::Approve(terms.read(&wall)?)),
            Self::Decline { targets, reason } => (targets, Decision::Decline(reason)),
            Self::Change { targets, terms } => (targets, Decision::Change(terms.read(&wall)?)),
            Self::Suspend { targets, reason, cancel_jobs, yes } => {
                warn_of_ending_logins("suspending", &targets.flags, yes)?;
                (targets, Decision::Suspend { why: reason, cancels_jobs: cancel_jobs })
            }
            Self::CancelJobs(targets) => (targets, Decision::CancelJobs),
            Self::Reinvite(targets) => (targets, Decision::Reinvite),
            Self::Restore(targets) => (targets, Decision::Restore),
            Self::Remove { targets, reason, yes } => {
                warn_of_ending_logins("removing", &targets.flags, yes)?;
                (targets, Decision::Remove(reason))
            }
            Self::Role { who, role, account, remove } => {
                let role = match role {
                    RoleName::Manager => Role::Manager(account.unwrap_or_default()),
                    RoleName::Administrator => Role::Administrator,
                };
                let targets = Targets { who: vec![who], flags: ChangeFlags::default() };
                (targets, if remove { Decision::Dismiss(role) } else { Decision::Appoint(role) })
            }
        };
        let Targets { who, flags } = targets;
        let mut worst_status = 0;
        for who in who {
            let request = PeopleRequest::Decide { who, decision: decision.clone(), dry_run: flags.dry_run };
            let status = execute(&mut client, request, &flags).unwrap_or_else(|failure| {
                output::failure(PROGRAM_NAME, &failure);
                if flags.json {
                    output::json(&views::json::ErrorResponse { error: failure.into() });
                }
                1
            });
            worst_status = worst_status.max(status);
        }
        Ok(worst_status)
    }
}

/// Warns that the action ends the user's logins, and asks whether to go on. It asks only on a terminal, so
/// that no script fails to shut someone out.
fn warn_of_ending_logins(action: &str, flags: &ChangeFlags, yes: bool) -> Result<(), Failure> {
    if flags.dry_run {
        return Ok(());
    }
    output::message(
        PROGRAM_NAME,
        format_args!("{action} a user ends their SSH sessions on every machine, and stops their cron jobs"),
    );
    output::confirm(yes || !std::io::stdin().is_terminal(), "Continue?")
}

/// Sends a request, and shows the daemon's progress meanwhile.
fn send(client: &mut Client, request: PeopleRequest) -> Result<protocol::people::ChangeOutcome, Failure> {
    let mut progress = output::Progress::new(PROGRAM_NAME);
    client.change_people(request, |line| progress.update(|| line))
}

/// Sends a request, prints its outcome, and returns the status to exit with.
fn execute(client: &mut Client, request: PeopleRequest, flags: &ChangeFlags) -> Status {
    let is_about_machines = matches!(request, PeopleRequest::Provision { .. });
    Ok(outcome::print(&send(client, request)?, flags, is_about_machines || flags.dry_run))
}

/// Enrols the students in a course list. Unless `yes` is set, it shows a dry run first and asks.
fn import(
    client: &mut Client,
    file: &std::path::Path,
    mut terms: protocol::people::AccessTerms,
    skips_problems: bool,
    yes: bool,
    flags: &ChangeFlags,
) -> Status {
    let course =
        input::read(file, user_input::course::MAX_BYTES).and_then(|saved| user_input::course::parse(&saved));
    let course = course.map_err(|failure| failure.at(file.display()))?;
    for note in course.notes.iter() {
        output::message(PROGRAM_NAME, note);
    }
    terms.affiliation.get_or_insert(Affiliation::Student);
    let mut attempt = |dry_run| {
        let batch =
            EnrolmentBatch { terms: terms.clone(), skips_problems, dry_run, ..EnrolmentBatch::default() };
        let mut outcome = send(client, PeopleRequest::Enrol(course.request(batch)))?;
        course.complete(&mut outcome);
        let status = outcome::print(&outcome, flags, false);
        match outcome.lines.iter().filter(|line| line.is_err()).count() {
            refused if refused > 0 && !skips_problems => Err(Failure::new(
                Kind::Input,
                format!("nobody was imported, because of problems in {}", count(refused, "line")),
            )
            .hint("fix the file, or add --skip-problems to import the other lines")),
            _ => Ok(status),
        }
    };
    if flags.dry_run || !yes {
        let status = attempt(true)?;
        if flags.dry_run {
            return Ok(status);
        }
    }
    output::confirm(yes, "Import these people?")?;
    attempt(false)
}
