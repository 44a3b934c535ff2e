//! Implements `rota serve`, which runs the daemon in the foreground.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::Args;
use cli_core::{PROGRAM_NAME, Status, output};
use config::{ConfigSource, PendingSetting, Settings};
use daemon::{AfterStop, Daemon};
use model::text::{count, join};
use model::{Failure, Gpu, Kind, OrFail, Partition, Uid, Vendor};
use protocol::node::NodeStatus;
use protocol::{Client, Request};

use crate::shell_words::{find_on_path, is_on_path, quoted};

/// The arguments of `rota serve`.
#[derive(Args)]
pub struct Serve {
    /// Read this configuration file [default: /etc/rota/rota.toml for root, ~/.config/rota/rota.toml for
    /// other users, if the file exists]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Store the jobs, bookings and other records in this folder [default: /var/lib/rota for root,
    /// ~/.local/state/rota for other users]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Start a demo: a lab with simulated GPUs, people and jobs. Without --state, the demo removes all of its
    /// files when it stops
    #[arg(long, conflicts_with = "guest")]
    demo: bool,
    /// Check the configuration, show the settings, and exit
    #[arg(long)]
    check: bool,
    /// Make the running daemon read its configuration again, and exit. This fails if the file has a mistake
    #[arg(long, conflicts_with_all = ["config", "state", "demo", "check", "guest"])]
    reload: bool,
    /// Run a personal daemon on a Slurm cluster that someone else manages, and exit when it is not needed
    #[arg(long, hide = true)]
    guest: bool,
}

impl Serve {
    pub fn run(self) -> Status {
        if self.reload {
            Client::connect()?.execute(Request::Reload)?;
            output::message(PROGRAM_NAME, "the Rota daemon has reloaded its configuration");
            return Ok(0);
        }
        let source = ConfigSource { file: self.config, guest: self.guest, ..ConfigSource::default() };
        if self.check
            && !self.demo
            && source.file.is_none()
            && let Ok(node) = protocol::node::status()
        {
            return check_on_node(&node, &source);
        }
        if self.check {
            return check(match self.demo {
                true => demo::Demo::new(source.file, None)?.settings,
                false => engine_slurm::load_settings(&source)?,
            });
        }
        if self.demo {
            return crate::demo::run(source.file, self.state.as_deref());
        }
        tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
        let state = match self.state {
            Some(state) => state,
            None => store::default_state()?,
        };
        let daemon = Daemon::start(source, &state, None)?;
        let cluster = daemon.cluster()?;
        let settings = daemon.settings();

        let mut rows = summary_rows(&settings);
        rows.push(row(
            "Configuration",
            settings.file.as_ref().map_or("no file, so Rota uses the default settings".into(), |file| {
                file.display().to_string()
            }),
        ));
        rows.push(row("State", daemon.state_folder().display()));
        rows.push(row("Socket", daemon.socket().display()));
        rows.push(row(
            "Portal",
            daemon.portal_url().map_or_else(
                |failure| failure.message,
                |url| format!("{url} (run `rota portal` to sign in)"),
            ),
        ));
        let audience = if cluster.daemon == Uid::ROOT { "all users" } else { "you only" };
        output::to_stderr(format!(
            "Rota {} is running for {audience}.\n\n{}\n{}\n",
            cluster.version,
            output::table(&rows),
            views::status::describe_enforcement(&cluster.split(|node| node.name == cluster.here)).join("\n")
        ));
        output::warn(PROGRAM_NAME, daemon.warnings());
        output::warn(PROGRAM_NAME, settings.keys_ignored_by_slurm());
        let nodes_with_queue = cluster.site.nodes().filter(|node| node.queue != model::NodeQueue::None);
        let gpus: Vec<Gpu> = nodes_with_queue.flat_map(|node| node.gpus.clone()).collect();
        output::to_stderr(format!(
            "\nTry this in another terminal:\n\n    {}\n\n",
            first_command(&gpus, daemon.socket())
        ));
        if self.guest {
            let is_needed = daemon.is_needed();
            let exit_when_idle = move || {
                while is_needed() {
                    std::thread::sleep(std::time::Duration::from_secs(30));
                }
                signal_hook::low_level::raise(libc::SIGTERM)
            };
            std::thread::Builder::new()
                .spawn(exit_when_idle)
                .or_cannot(|| "start the thread that stops an idle daemon")?;
        }
        match daemon.run() {
            AfterStop::Exit => Ok(0),
            AfterStop::Restart => {
                Err(Command::new(protocol::current_program()?).args(env::args_os().skip(1)).exec())
                    .or_cannot(|| "restart the daemon")
            }
        }
    }
}

/// Checks the few settings that a node reads from its own file.
fn check_on_node(NodeStatus { name, server, .. }: &NodeStatus, source: &ConfigSource) -> Status {
    let settings = Settings::load(source, Default::default())?;
    output::warn(PROGRAM_NAME, settings.warnings.iter().chain(&settings.keys_ignored_on_a_node()));
    let message = format!(
        "the file has no mistake. This machine is the node {name}, which takes most settings from its \
         server; to see them, run this command on the server, {server}"
    );
    output::message(PROGRAM_NAME, message);
    Ok(0)
}

/// Implements `--check`: fails for a mistake, and otherwise shows the settings.
fn check(mut settings: Settings) -> Status {
    settings.check_names(None)?;
    let ignored = settings.keys_ignored_by_slurm();
    if !ignored.is_empty() {
        return Err(Failure::new(Kind::Input, ignored.join("\n"))
            .hint("remove these keys from the configuration file"));
    }
    let mut warnings = Vec::new();
    // Only the running daemon knows which machines have joined.
    if !settings.pending_settings()?.is_empty() {
        match Client::connect().and_then(|mut client| client.cluster()) {
            Ok(cluster) => {
                let mut inventory = settings.inventory.clone();
                inventory.joined.clone_from(&cluster.site.other_nodes);
                settings = settings.with_inventory(inventory)?;
            }
            Err(_) => warnings.push(
                "the Rota daemon does not answer, so this check assumes that no machine has joined"
                    .to_string(),
            ),
        }
    }
    warnings.extend(settings.warnings.iter().cloned());
    let mut rows = summary_rows(&settings);
    for PendingSetting { machine, description, warning } in settings.pending_settings()? {
        rows.push(row("Not joined", format_args!("{machine}: {description}, after this machine joins")));
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
    output::warn(PROGRAM_NAME, warnings);
    output::data(output::table(&rows));
    Ok(0)
}

fn row(name: &str, value: impl ToString) -> Vec<String> {
    vec![name.into(), value.to_string()]
}

/// Returns the rows of the table that shows how the configuration was read.
fn summary_rows(settings: &Settings) -> Vec<Vec<String>> {
    let site = &settings.site;
    let node = &settings.site.node;
    let shared =
        if node.cores.is_empty() { " (more than this machine has, so jobs share cores)" } else { "" };
    let gpu = |gpu: &Gpu| {
        let memory = gpu.memory.map(|memory| memory.to_string());
        let model = (gpu.model != gpu.kind).then(|| gpu.model.clone());
        let shards = (gpu.shards > 0).then(|| format!("divided into {}", count(gpu.shards, "shard")));
        let display = gpu.hardware.has_display.then(|| "connected to a monitor".into());
        let facts = [Some(gpu.kind.clone()), memory, model, shards, display];
        row(&format!("GPU {}", gpu.index), join(facts.into_iter().flatten(), ", "))
    };
    let partition = |partition: &Partition| {
        let facts = [
            partition.is_default.then(|| "the default partition".into()),
            Some(format!("time limit {} by default", partition.default_time)),
            partition.max_time.map(|max| match site.rules.longest_booking() == Some(max) {
                true => format!("time limit at most {max} (as long as the longest booking allowed)"),
                false => format!("time limit at most {max}"),
            }),
            (partition.default_gpus > 0)
                .then(|| format!("{} by default", count(partition.default_gpus, "GPU"))),
            partition.whole_machine.then(|| "the whole machine by default".into()),
            (!partition.gpu_types.is_empty()).then(|| format!("only {}", partition.gpu_types.join(" and "))),
        ];
        row("Partition", format_args!("{}: {}", partition.name, join(facts.into_iter().flatten(), ", ")))
    };
    let memory = site
        .default_memory_per_cpu
        .map_or("memory in proportion to their CPUs".into(), |each| format!("{each} of memory for each CPU"));
    let mut rows = vec![
        row("Cluster", &site.name),
        row(
            "Node",
            format_args!("{}: {}{shared}, {} for jobs", node.name, count(node.cpus, "CPU"), node.memory),
        ),
    ];
    rows.extend(node.gpus.iter().map(gpu));
    rows.extend(settings.left_out.iter().map(|gpu| row("Left out", gpu)));
    if let Some(layout) = settings.slurm() {
        rows.push(row("Engine", format_args!("Slurm {}", layout.settings.version)));
    }
    rows.extend(site.has_many_nodes().then(|| {
        row("Other machines", format_args!("{} (run `rota cluster` to list them)", site.other_nodes.len()))
    }));
    rows.extend(settings.cluster.listen.map(|address| row("Address for nodes", address)));
    rows.extend(
        site.gpus()
            .next()
            .is_none()
            .then(|| row("GPUs", "none found (run `rota serve --demo` to try Rota with simulated GPUs)")),
    );
    rows.extend(site.only_in_bookings.then(|| row("Queue", "turned off, so jobs run only inside bookings")));
    rows.extend(site.partitions.iter().map(partition));
    rows.push(row(
        "Jobs",
        format_args!(
            "{memory} by default, {} from SIGTERM to SIGKILL, arrays of up to {} tasks",
            site.kill_wait, site.max_array_size
        ),
    ));
    rows.extend(
        site.accounts
            .iter()
            .map(|account| row("Account", format_args!("{}: {}", account.name, account.users.join(", ")))),
    );
    rows.extend(
        (!settings.administrators.names.is_empty())
            .then(|| row("Administrators", settings.administrators.names.join(", "))),
    );
    let guard = &settings.guard;
    let notices = &settings.notices;
    rows.push(row("Time zone", &site.time_zone));
    match settings.why_no_bookings {
        Some(_) => {
            rows.push(row("Bookings", "turned off (to turn them on, set enabled = true under [bookings])"))
        }
        None => rows.extend(views::bookings::rules(site).into_iter().map(|rule| row("Booking rule", rule))),
    }
    rows.extend(site.policy.limits.iter().map(|limit| row("Limit", limit)));
    let scope = guard.scope.subtree().map_or("the whole machine".into(), |dir| dir.display().to_string());
    rows.push(row("Guard", format_args!("{}, on {scope}", guard.mode)));
    let other_modes = site.other_nodes.iter().map(|node| (&node.name, guard.mode_on(&node.name)));
    rows.extend(
        other_modes
            .filter(|(_, mode)| *mode != guard.mode)
            .map(|(name, mode)| row("Guard", format_args!("{mode}, on {name}"))),
    );
    let mail = notices.mail.as_ref().map(|mail| format!("email through {}:{}", mail.server, mail.port));
    let ways = notices.terminal.then(|| "terminals".into()).into_iter().chain(mail);
    rows.push(row(
        "Notices",
        join(
            ["`rota notices`".into()]
                .into_iter()
                .chain(ways)
                .chain(notices.webhooks.iter().map(|hook| hook.name.clone())),
            ", ",
        ),
    ));
    rows
}

/// Returns a first command for the user to try. It is spelled out so that it works in a new terminal, which
/// has neither this one's variables nor its folder.
fn first_command(gpus: &[Gpu], socket: &Path) -> String {
    let binary = env::current_exe().unwrap_or("rota".into());
    let program = if is_on_path() { "rota".into() } else { quoted(&binary) };
    let prefix = protocol::socket::from_environment()
        .map(|_| format!("{}={} ", protocol::socket::SOCKET_VARIABLE, quoted(socket)));
    let job = match gpus {
        [] => "-- echo hello from a job",
        _ if gpus.iter().all(|gpu| gpu.vendor == Vendor::Nvidia) && find_on_path("nvidia-smi").is_some() => {
            "--gpus 1 -- nvidia-smi -L"
        }
        _ => "--gpus 1 -- printenv CUDA_VISIBLE_DEVICES",
    };
    format!("{}{program} run {job}", prefix.unwrap_or_default())
}

/// Returns the site that a configuration file describes, without looking at this machine's hardware.
pub fn configured_site(path: &std::path::Path) -> Result<model::Site, model::Failure> {
    let source = ConfigSource { file: Some(path.into()), ..ConfigSource::default() };
    Ok(Settings::load(&source, Default::default())?.site)
}
