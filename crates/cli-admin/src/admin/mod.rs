//! Implements `rota admin`.

mod guard;
mod outbox;
mod policy;
mod service;

use clap::Subcommand;
use cli_bookings::Maintenance;
use cli_core::context::CliContext;
use cli_core::{PROGRAM_NAME, Status, output};
use model::Span;
use protocol::portal::{PortalReply, PortalRequest};

/// The commands of `rota admin`.
#[derive(Subcommand)]
pub enum Admin {
    /// Plan a time when machines or GPUs are out of service
    Maintenance(Maintenance),
    /// Take GPUs out of service until you resume them. Running jobs can finish. If `mode` under [guard] in
    /// the configuration is `fence` or `evict`, Rota also stops SSH sessions from using these GPUs
    Suspend {
        /// The GPUs, such as 2 or node1:2
        #[arg(required = true, value_delimiter = ',', value_name = "GPU")]
        gpus: Vec<String>,
        /// The reason. Everyone can see it
        #[arg(long)]
        reason: String,
    },
    /// Put GPUs back into service, or end maintenance. If you name no GPU and no machine, this ends the
    /// current maintenance on every machine
    Resume {
        /// The GPUs, such as 2 or node1:2
        #[arg(value_delimiter = ',', value_name = "GPU")]
        gpus: Vec<String>,
        /// End the current maintenance only on these machines, such as node1,node2
        #[arg(long, value_name = "NAMES", value_delimiter = ',', conflicts_with = "gpus")]
        node: Vec<String>,
        /// Use this if you have removed the GPUs from the machine permanently. Rota forgets them, and
        /// renumbers the GPUs that had higher numbers
        #[arg(long, requires = "gpus")]
        forget: bool,
    },
    #[command(flatten)]
    Policy(policy::Policy),
    #[cfg(target_os = "linux")]
    #[command(flatten)]
    Backup(cli_host::backup::Backup),
    /// Import past jobs from Slurm's accounting. It is safe to run this again
    ImportHistory(crate::import_history::ImportHistory),
    /// Link a person's single sign-on (OpenID) identity to their Unix user (root only)
    Identity {
        /// The user name
        user: String,
        /// The person's id at the single sign-on provider (the OpenID claim `sub`). If the id is not linked
        /// to a user yet, the portal shows it to the person when they try to sign in
        subject: String,
    },
    /// List the processes on GPUs, and what stricter modes would do to them. The mode `fence` would limit
    /// which GPUs an SSH session can use. The mode `evict` would also end processes that use a GPU without
    /// permission
    #[command(alias = "preview")]
    Guard {
        #[arg(long, help = "Print JSON")]
        json: bool,
    },
    /// List stray processes: processes that ran outside a job, on a GPU that their user was not allowed to
    /// use
    Strays {
        /// Show only this user's stray processes. Every user can see their own
        #[arg(long, short = 'u')]
        user: Option<String>,
        /// How far back to look
        #[arg(long, default_value = "90d", value_name = "LENGTH")]
        since: Span,
        #[arg(long, help = "Print JSON")]
        json: bool,
    },
    /// Let SSH sessions use all GPUs again, with no CPU or memory limits. Works without the Rota daemon
    #[cfg(target_os = "linux")]
    LiftFence {
        /// The configuration file, which says which SSH sessions are restricted [default:
        /// /etc/rota/rota.toml]
        #[arg(long, value_name = "FILE")]
        config: Option<std::path::PathBuf>,
        /// The cgroup (Linux control group) that contains the restricted SSH sessions, as a folder under
        /// /sys/fs/cgroup. With systemd, this is usually /sys/fs/cgroup/user.slice. Use this option if the
        /// configuration file can't be read
        #[arg(long, value_name = "PATH", conflicts_with = "config")]
        cgroup: Option<std::path::PathBuf>,
    },
    /// Show whether the latest notices were delivered
    Outbox {
        /// Send a test notice by every configured method, and show the results
        #[arg(long)]
        test: bool,
        #[arg(long, help = "Print JSON")]
        json: bool,
    },
}

impl Admin {
    pub fn run(self) -> Status {
        match self {
            Self::Maintenance(maintenance) => maintenance.run(),
            Self::Suspend { gpus, reason } => service::suspend(&gpus, reason),
            Self::Resume { node, .. } if !node.is_empty() => service::end_maintenance_on(&node),
            Self::Resume { gpus, forget, .. } => service::resume(&gpus, forget),
            Self::Policy(policy) => policy.run(),
            #[cfg(target_os = "linux")]
            Self::Backup(backup) => backup.run(),
            Self::ImportHistory(import) => import.run(),
            Self::Identity { user, subject } => {
                let request = PortalRequest::Identify { user: user.clone(), subject };
                let message = match protocol::Client::connect()?.portal(request)? {
                    PortalReply::Unchanged => {
                        format!(
                            "this single sign-on identity already belongs to {user}, so nothing was changed"
                        )
                    }
                    _ => format!("this single sign-on identity now signs in as {user}"),
                };
                output::message(PROGRAM_NAME, message);
                Ok(0)
            }
            Self::Guard { json } => guard::processes(&CliContext::open()?, json),
            Self::Strays { user, since, json } => guard::strays(&mut CliContext::open()?, user, since, json),
            #[cfg(target_os = "linux")]
            Self::LiftFence { config, cgroup } => cli_host::lift_fence::lift_fence(config, cgroup),
            Self::Outbox { test, json } => outbox::outbox(&mut CliContext::open()?, test, json),
        }
    }
}
