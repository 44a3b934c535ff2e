//! Implements `rota node`, which runs this machine as a node of a site.

mod join;
mod slurm_hooks;

use std::path::PathBuf;

use ::node::agent::Agent;
use clap::{Args, Subcommand};
use cli_core::{PROGRAM_NAME, Status, environment, output};
use config::ConfigSource;
use model::text::count;
use model::{Failure, JobId, Kind};
use protocol::{Client, Request};

/// The arguments of `rota node`.
#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Node {
    /// Join a Rota server with a token from standard input, and then keep running as a node. To join and then
    /// exit, use the subcommand `rota node join` instead of this option
    #[arg(long)]
    join: bool,
    /// The configuration file. A node reads only these settings from it: all of [node]; `max_processes` under
    /// [queue]; `cgroup` under [guard]; and, under [health], the timeouts and the scripts that run before and
    /// after each job (`prolog` and `epilog`). All other settings come from the server [default:
    /// /etc/rota/rota.toml, if it exists]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The folder where the node stores its key and its copy of the bookings
    #[arg(long, value_name = "DIR", default_value = protocol::node::STATE_FOLDER)]
    state: PathBuf,
    #[command(subcommand)]
    verb: Option<Verb>,
}

/// The subcommands. Slurm runs the hidden ones.
#[derive(Subcommand)]
enum Verb {
    /// Add this machine to a Rota cluster, start the rota-node service, and exit. It is safe to run this
    /// command again
    Join(join::Join),
    #[command(hide = true)]
    Prolog { scratch: Option<String> },
    #[command(hide = true)]
    TaskProlog { scratch: Option<String> },
    #[command(hide = true)]
    Mail {
        #[arg(short = 's', allow_hyphen_values = true)]
        subject: String,
        #[arg(allow_hyphen_values = true)]
        to: String,
    },
}

impl Node {
    pub fn run(self) -> Status {
        match self.verb {
            Some(Verb::Join(join)) => return join.run(),
            Some(Verb::Prolog { scratch }) => return slurm_hooks::prolog(scratch.as_deref()),
            Some(Verb::TaskProlog { scratch }) => return slurm_hooks::task_prolog(scratch.as_deref()),
            Some(Verb::Mail { subject, to }) => {
                let job = environment::variable(slurm_compat::variables::JOB_ID)
                    .and_then(|id| id.parse().ok())
                    .map(JobId);
                let job = job.ok_or_else(|| {
                    Failure::new(
                        Kind::Input,
                        "Slurm runs this command automatically, and you do not need to run it yourself",
                    )
                })?;
                Client::connect()?.execute(Request::Mail { job, to, subject })?;
                return Ok(0);
            }
            None => {}
        }
        tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
        let agent = Agent::start(
            ConfigSource { file: self.config, ..ConfigSource::default() },
            &self.state,
            self.join.then(|| join::read_token(None)).transpose()?,
        )?;
        let settings = agent.settings();
        let node = &settings.site.node;
        output::warn(PROGRAM_NAME, &settings.warnings);
        for gpu in settings.left_out.iter() {
            output::message(PROGRAM_NAME, format_args!("not using {gpu}"));
        }
        let gpus = count(node.gpus.len(), "GPU");
        let cpus = count(node.cpus, "CPU");
        output::message(
            PROGRAM_NAME,
            format_args!(
                "this machine is the node {}, with {gpus}, {cpus} and {} of memory; its server is at {}",
                node.name,
                node.memory,
                agent.server()
            ),
        );
        agent.run();
        Ok(0)
    }
}
