//! Implements `rota cluster`, which lists, adds and retires the site's machines, and sets Slurm up on them.

mod check;

use std::time::{Duration, Instant};

use clap::{Args, Subcommand};
use cli_core::{PROGRAM_NAME, Status, output};
use model::text::printable;
use model::{Failure, Kind};
use protocol::Client;
use protocol::machines::{MachinesReply, MachinesRequest, SetupPlan};
use views::json::{FileChange, Machine};

use crate::cli::status;

const RESTART_TIMEOUT: Duration = Duration::from_secs(90);

/// The arguments of `rota cluster`.
#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Cluster {
    #[command(subcommand)]
    verb: Option<Verb>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Subcommand)]
enum Verb {
    /// Print a one-time token that lets a machine join (root only)
    Invite {
        /// The machine's name in Rota. Its host name is usually the best choice
        name: String,
        /// How long the token is valid
        #[arg(long = "for", value_name = "LENGTH", default_value = "1h")]
        lifetime: model::Span,
    },
    /// Stop a machine from connecting to the server. The booking calendar still lists the machine; to remove
    /// it, run `rota cluster retire`
    Revoke {
        /// The machine's name
        name: String,
    },
    /// Remove a machine from the cluster, and move its bookings to other machines where possible
    Retire {
        /// The machine's name
        name: String,
    },
    /// Show what setting up Slurm would change on each machine (root only)
    Plan {
        #[arg(long, help = "Print JSON")]
        json: bool,
    },
    /// Set up Slurm on the machines that have joined, use it to run jobs, and test it (root only)
    Apply {
        /// Do not ask for confirmation
        #[arg(long, short = 'y')]
        yes: bool,
    },
    /// Run a test job on each Slurm node
    Check,
}

/// Sends a request about the machines, and shows the daemon's progress messages.
fn request(request: MachinesRequest) -> Result<MachinesReply, Failure> {
    Client::connect()?.machines(request, |line| output::message(PROGRAM_NAME, line))
}

fn unexpected_reply() -> Failure {
    Failure::new(Kind::System, "the Rota daemon sent an unexpected reply").hint(
        "run `rota doctor` to check that this command and the daemon have the same version; if they do, this \
         is a bug in Rota",
    )
}

fn plan() -> Result<SetupPlan, Failure> {
    if let MachinesReply::Plan(plan) = request(MachinesRequest::Plan)? {
        Ok(plan)
    } else {
        Err(unexpected_reply())
    }
}

/// Sends a request that changes something, and reports `done` and the daemon's remarks.
fn change_machines(change_machines: MachinesRequest, done: String) -> Status {
    let lines = match request(change_machines)? {
        MachinesReply::Done(remarks) => [vec![done], remarks].concat(),
        MachinesReply::Unchanged(state) => vec![format!("{state}, so nothing was changed")],
        _ => return Err(unexpected_reply()),
    };
    for line in lines {
        output::message(PROGRAM_NAME, line);
    }
    Ok(0)
}

impl Cluster {
    pub fn run(self) -> Status {
        match self.verb {
            None => list(self.json),
            Some(Verb::Invite { name, lifetime }) => {
                let MachinesReply::Token(token) = request(MachinesRequest::Invite(name.clone(), lifetime))?
                else {
                    return Err(unexpected_reply());
                };
                output::message(
                    PROGRAM_NAME,
                    format_args!(
                        "within {lifetime}, run `sudo rota node join` on {name}, and paste this token"
                    ),
                );
                output::line(token);
                Ok(0)
            }
            Some(Verb::Revoke { name }) => change_machines(
                MachinesRequest::Revoke(name.clone()),
                format!("{name} can no longer connect"),
            ),
            Some(Verb::Retire { name }) => change_machines(
                MachinesRequest::Retire(name.clone()),
                format!("{name} was removed from the cluster"),
            ),
            Some(Verb::Plan { json }) => plan().map(|plan| show(&plan, json)),
            Some(Verb::Apply { yes }) => apply(yes),
            Some(Verb::Check) => check::all(),
        }
    }
}

fn list(json: bool) -> Status {
    let cluster = Client::connect()?.cluster()?;
    let all = cluster.split(|_| true);
    if json {
        output::json(&all.iter().map(Machine::new).collect::<Vec<_>>())
    } else {
        output::data(status::machine_table(&all))
    }
    if all.len() == 1 && !json {
        output::message(
            PROGRAM_NAME,
            "run `rota cluster invite NAME` to add a machine; see docs/administrators/cluster.md for the \
             steps",
        );
    }
    Ok(0)
}

/// Prints the plan for setting Slurm up. Returns 1 if something is in its way, and else 0.
fn show(SetupPlan { changes, steps, losses, obstacles }: &SetupPlan, json: bool) -> u8 {
    let all = || changes.iter().flat_map(|(node, changes)| changes.iter().map(move |change| (node, change)));
    if json {
        let files: Vec<_> = all()
            .map(|(node, change)| FileChange {
                node: node.clone(),
                path: change.path.clone(),
                diff: change.lines.clone(),
            })
            .collect();
        output::json(&views::json::SetupPlan {
            files,
            steps: steps.clone(),
            differences: losses.clone(),
            obstacles: obstacles.clone(),
        });
        return (!obstacles.is_empty()).into();
    }
    let mut shown = Vec::new();
    for (_, change) in all() {
        if !shown.contains(&change) {
            let nodes: Vec<String> =
                all().filter(|(_, other)| *other == change).map(|(node, _)| node.clone()).collect();
            output::line(format_args!(
                "--- {} on {}",
                printable(&change.path),
                slurm_compat::values::hostlist::compress(&nodes)
            ));
            let diff = change.lines.as_deref().unwrap_or("(a secret, which is not shown)");
            for line in diff.lines() {
                output::line(printable(&line.replace('\t', " ")));
            }
            output::line("");
            shown.push(change);
        }
    }
    for (heading, lines) in [
        ("Then", steps),
        ("What will be different afterwards", losses),
        ("Fix these problems first", obstacles),
    ] {
        if !lines.is_empty() {
            output::line(format_args!("{heading}:"));
        }
        for line in lines.iter() {
            output::line(format_args!("  - {}", printable(line)));
        }
    }
    (!obstacles.is_empty()).into()
}

/// Shows the plan, asks, sets Slurm up, waits for the daemon's restart, and runs the test jobs.
fn apply(yes: bool) -> Status {
    if show(&plan()?, false) != 0 {
        return Err(Failure::new(Kind::Busy, "nothing was changed")
            .hint("fix the problems above, and run this command again"));
    }
    output::confirm(yes, "Apply these changes?")?;
    if let Err(mut failure) = request(MachinesRequest::Apply) {
        let earlier = failure.hint.take().map(|hint| hint + "\n").unwrap_or_default();
        failure.hint = Some(earlier + "it is safe to run this command again");
        return Err(failure);
    }
    let deadline = Instant::now() + RESTART_TIMEOUT;
    while !Client::connect()
        .and_then(|mut client| client.abilities())
        .is_ok_and(|abilities| abilities.spans_machines)
    {
        if Instant::now() > deadline {
            return Err(Failure::new(
                Kind::Unreachable,
                "the Rota daemon has not restarted with the new configuration, which uses Slurm to run jobs",
            )
            .hint(
                "run `journalctl -u rota` to read the daemon's log, and `sudo systemctl restart rota` to \
                 start the daemon again",
            ));
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    check::all()
}
