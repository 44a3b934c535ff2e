//! The first process of an app's job. It starts the app, publishes its address once it answers, and tells the
//! daemon whenever the app is busy.

use std::fs::{self, DirBuilder};
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{io, thread};

use cli_core::app::{Definition, Launch};
use cli_core::{PROGRAM_NAME, environment, output, splice};
use model::{Exit, Failure, JobId, Kind, OrFail, Software, Span};
use protocol::app::{AppAddress, AppFolder, OWN_NETWORK_VARIABLE, fetch};
use protocol::supervisor::{self, Message, SupervisorClient};
use protocol::{Client, Request};
use user_env::folders;
use user_env::kernel::Kernel;

use crate::served_command::Offer;

/// The port for an app that needs one. Any number would do, since the app has its own network namespace.
const PORT: u16 = 8000;
const PROBE_INTERVAL: Duration = Duration::from_millis(20);
const START_TIMEOUT: Duration = Duration::from_secs(600);
/// How long to wait for one HTTP response, and how long an app that listens may go on refusing its probe.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_POLL_INTERVAL: Span = Span::minutes(1);
/// The app counts as busy above this percentage of one core, whatever it reports itself.
const BUSY_PERCENT: u64 = 20;

/// Runs the app that `launch` describes in JSON, and returns the app's exit status.
pub fn host(launch: &str) -> Result<u8, Failure> {
    let Launch { definition: app, kernels, software, served } =
        serde_json::from_str(launch).or_cannot(|| "read the app's description")?;
    let job =
        environment::variable(slurm_compat::variables::JOB_ID).and_then(|id| id.parse().ok()).map(JobId);
    let job =
        job.ok_or_else(|| Failure::new(Kind::Input, "this command is internal; run `rota app` instead"))?;
    // This comes before any thread is started, since the kernel gives a user namespace only to a process with
    // a single thread.
    if served.is_none() && app.needs_port() && std::env::var_os(OWN_NETWORK_VARIABLE).is_none() {
        linux::network::isolate()?;
    }
    // Without a supervisor, as under Slurm, nobody has made a private temporary folder for the job.
    let has_supervisor = std::env::var_os(supervisor::SOCKET_VARIABLE).is_some();
    let scratch = if has_supervisor { None } else { Some(crate::slurm_job::Scratch::new(job)?) };
    let folder =
        AppFolder::in_tmp(scratch.as_ref().map_or_else(std::env::temp_dir, |scratch| scratch.path().into()));
    let action = || format!("prepare {}", folder.path().display());
    DirBuilder::new().mode(0o700).create(folder.path()).or_cannot(action)?;
    let mut address = AppAddress {
        prefix: AppAddress::prefix(job, &random_hex(8)?),
        page: app.page.clone(),
        probe: app.probe.clone(),
        token: random_hex(24)?,
        keeps_prefix: app.keeps_prefix,
        authorization: None,
        probe_takes_any_status: served.is_some(),
    };
    let mut child = match served {
        Some(served) => {
            let offer = Offer::new(served, &app.arguments, &address.prefix)?;
            let (child, mut server) = offer.start(&app.program, &app.arguments)?;
            forward_socket(&folder, move || server.connect())?;
            child
        }
        None => start_defined_app(&app, &kernels, software, &folder, &mut address)?,
    };

    // A command may take any time to load its model, and its owner sees its output meanwhile.
    let start_timeout = if served.is_some() { Span::LONGEST_JOB.into() } else { START_TIMEOUT };
    let hosted = HostedApp { app, folder: folder.clone(), address, job };
    let watched = hosted.clone();
    thread::Builder::new().spawn(move || watched.report_activity()).or_cannot(|| "monitor the app")?;
    if let Some(status) = hosted.await_answer(&mut child, start_timeout)? {
        if status.success() {
            output::message(
                PROGRAM_NAME,
                format_args!("{} exited before it served a web page", hosted.app.program),
            );
        }
        // An app that ends before it has answered has failed, even if its exit status is 0.
        return Ok(shell_status(status).max(1));
    }
    folder.publish(&hosted.address).or_cannot(action)?;
    child.wait().map(shell_status).or_cannot(|| "wait for the app")
}

/// Starts an app as its definition says, and adds the header that it requires to its address.
fn start_defined_app(
    app: &Definition,
    kernels: &[Kernel],
    mut software: Software,
    folder: &AppFolder,
    address: &mut AppAddress,
) -> Result<Child, Failure> {
    let secret = random_hex(24)?;
    let path = folder.path();
    let socket = folder.socket();
    let placeholders = [
        ("{socket}", socket.display().to_string()),
        ("{port}", PORT.to_string()),
        ("{folder}", path.display().to_string()),
        ("{prefix}", address.prefix.clone()),
        ("{secret}", secret),
    ];
    let fill = |text: &String| {
        placeholders.iter().fold(text.clone(), |text, (placeholder, value)| text.replace(placeholder, value))
    };

    if let Some(container) = &mut software.container {
        container.shared_folders.push(path.display().to_string());
    }
    let mut command = Command::new(&app.program);
    if software.needs_wrapper() {
        command = Command::new(protocol::current_program()?);
        command.args(software.wrapper_command()).args(["", &app.program]);
    }
    command
        .args(app.arguments.iter().map(fill))
        .envs(app.environment.iter().map(|(name, value)| (name, fill(value))));
    if !app.on_full_home.is_empty() && folders::home().is_ok_and(|home| !folders::has_room(&home)) {
        output::warn(
            PROGRAM_NAME,
            ["your home folder is full, so this app's settings and history will not be saved"],
        );
        command.envs(app.on_full_home.iter().map(|(name, value)| (name, fill(value))));
    }
    let mut files: Vec<_> = app.files.iter().map(|(name, text)| (path.join(name), fill(text))).collect();
    if app.kernel {
        files.extend(kernels.iter().flat_map(Kernel::files).map(|(name, text)| (path.join(name), text)));
        // The user's own kernels are on the path too, in case Jupyter's data folder has to be elsewhere.
        let others = environment::variable("JUPYTER_PATH")
            .into_iter()
            .chain(Kernel::data_folder().map(|own| own.display().to_string()));
        command.env(
            "JUPYTER_PATH",
            model::text::join([path.display().to_string()].into_iter().chain(others), ":"),
        );
    }
    let action = || format!("prepare {}", path.display());
    for (file, text) in files {
        if let Some(parent) = file.parent() {
            fs::create_dir_all(parent).or_cannot(action)?;
        }
        fs::write(&file, text).or_cannot(action)?;
    }
    if app.needs_port() {
        forward_socket(folder, || TcpStream::connect((Ipv4Addr::LOCALHOST, PORT)))?;
    }
    address.authorization = app.authorization.as_ref().map(fill);
    command.spawn().or_cannot(|| format!("run {}", app.program))
}

/// Returns this many random bytes in hexadecimal.
fn random_hex(bytes: usize) -> Result<String, Failure> {
    let mut random_hex = vec![0; bytes];
    getrandom::fill(&mut random_hex).or_cannot(|| "create a token")?;
    Ok(random_hex.iter().map(|byte| format!("{byte:02x}")).collect())
}

/// Returns a process's exit status as a shell reports it: the exit code, or 128 plus the signal's number.
pub fn shell_status(status: ExitStatus) -> u8 {
    let exit = match status.signal() {
        Some(signal) => Exit::Signal(signal as u8),
        None => Exit::Code(status.code().unwrap_or(1) as u8),
    };
    exit.status()
}

/// Forwards the private socket in the app's folder to the app's TCP port, which `connect` reaches.
fn forward_socket(
    folder: &AppFolder,
    mut connect: impl FnMut() -> io::Result<TcpStream> + Send + 'static,
) -> Result<(), Failure> {
    let listener =
        protocol::socket::bind(&folder.socket()).or_cannot(|| "listen for connections to the app")?;
    let carry = move || {
        for outside in listener.incoming().flatten() {
            let _ = connect().and_then(|inside| {
                inside.set_nodelay(true)?;
                splice::one_way(outside.try_clone()?, inside.try_clone()?)?;
                splice::one_way(inside, outside)
            });
        }
    };
    thread::Builder::new().spawn(carry).map(drop).or_cannot(|| "listen for connections to the app")
}

/// An app that this process has started.
#[derive(Clone)]
struct HostedApp {
    app: Definition,
    folder: AppFolder,
    address: AppAddress,
    job: JobId,
}

impl HostedApp {
    fn fetch(&self, page: &str) -> io::Result<String> {
        let stream = self.folder.connect()?;
        stream.set_read_timeout(Some(RESPONSE_TIMEOUT))?;
        fetch(stream, &self.address.inner_path(page), self.address.authorization.as_deref())
    }

    /// Waits until the app answers its probe. Returns the app's exit status if it ends first.
    fn await_answer(&self, child: &mut Child, timeout: Duration) -> Result<Option<ExitStatus>, Failure> {
        let mut deadline = Instant::now() + timeout;
        loop {
            let probed = self.address.check_probe(self.fetch(&self.address.probe));
            match (child.try_wait().or_cannot(|| "wait for the app")?, probed) {
                (status @ Some(_), _) | (status, Ok(_)) => return Ok(status),
                (_, Err(error)) if Instant::now() > deadline => {
                    let failure = Failure::new(
                        Kind::System,
                        format!("{} is running, but does not serve its web pages: {error}", self.app.program),
                    );
                    return Err(failure.hint(
                        "check the program's own configuration, which may override the settings in the app's \
                         definition",
                    ));
                }
                (_, Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
                    deadline = deadline.min(Instant::now() + RESPONSE_TIMEOUT)
                }
                _ => {}
            }
            thread::sleep(PROBE_INTERVAL);
        }
    }

    /// Tells the daemon whenever the app is busy, so that it is not stopped as idle. This never returns. An
    /// app whose state cannot be measured counts as busy.
    fn report_activity(&self) {
        let mut page = None;
        let mut cpu = None;
        let mut pause = Span::ZERO;
        loop {
            let daemon =
                Client::connect().and_then(|mut client| Ok((client.outline()?.site.apps.idle_after, client)));
            let Ok((Some(idle_after), mut client)) = daemon else {
                thread::sleep(daemon.map_or(Span::seconds(5), |_| MAX_POLL_INTERVAL).into());
                continue;
            };
            let last_page = std::mem::replace(
                &mut page,
                self.app.activity.as_ref().and_then(|page| self.fetch(page).ok()),
            );
            let last_cpu = std::mem::replace(&mut cpu, cpu_time());
            let says_busy = |page: &String| self.app.busy.as_ref().is_some_and(|word| page.contains(word));
            let uses_cpu =
                cpu.zip(last_cpu).is_none_or(|(now, then)| (now - then).0 * 100 > pause.0 * BUSY_PERCENT);
            if page != last_page || page.as_ref().is_none_or(says_busy) || uses_cpu {
                let _ = client.execute(Request::AppActive(self.job));
            }
            drop(client);
            pause = Span(idle_after.0 / 4).min(MAX_POLL_INTERVAL);
            thread::sleep(pause.into());
        }
    }
}

/// Returns the CPU time of the steps that are running in this job.
fn cpu_time() -> Option<Span> {
    let Some(supervisor) = std::env::var_os(supervisor::SOCKET_VARIABLE) else {
        return Some(linux::process_tree::cpu_time());
    };
    let mut attachment = SupervisorClient::open(supervisor.as_ref()).ok()?;
    attachment.send(&supervisor::Command::Measure).ok()?;
    let Message::Measured(steps) = attachment.receive().ok()? else { return None };
    Some(steps.iter().fold(Span::ZERO, |sum, (step, _)| sum + step.usage.user_cpu + step.usage.system_cpu))
}
