//! Waits until an app answers at its owner's port, and gives the user its link.

use std::fs::File;
use std::io::{IsTerminal, Write};
use std::net::TcpStream;
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use clap::Args;
use cli_core::follow::{FollowEvent, Follower, retry_across_restart};
use cli_core::interactive::WaitError;
use cli_core::signals::Signals;
use cli_core::tail::Tail;
use cli_core::{PROGRAM_NAME, Status, environment, output, remote};
use model::{Exit, Failure, Job, JobId, JobView, Kind, OrFail};
use protocol::Client;
use protocol::app::{AppAddress, AppFolder, AppShare, fetch};
use user_env::folders;
use views::json::AppLink;

use super::watch;
use crate::cli::interactive::session;

/// How often to look for the app's address in its folder on this machine.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How often to ask the daemon for the address of an app on another machine.
const REMOTE_POLL_INTERVAL: Duration = Duration::from_millis(250);
const PROBE_TIMEOUT: Duration = Duration::from_secs(60);
/// How many lines of its log are shown when an app fails to start.
const LINES_OF_LOG: usize = 25;

/// The flags that say how an app's link is given.
#[derive(Args, Clone, Copy, Default)]
pub struct LinkFlags {
    /// Print the link and exit. The app keeps running
    #[arg(long, short = 'd')]
    pub detach: bool,
    /// Print the link and the job's id as JSON
    #[arg(long)]
    pub json: bool,
    /// Don't open a browser
    #[arg(long)]
    no_browser: bool,
}

/// Waits until the app in this job answers, and returns the user's link to it.
#[cfg(target_os = "linux")]
pub fn await_link(id: JobId) -> Result<AppLink, Failure> {
    let mut client = Client::connect()?;
    if let Some(share) = super::shared_with_me(&mut client, &id.to_string())? {
        return await_shared_link(&share);
    }
    let view = super::find(&mut client, Some(id.to_string()))?;
    let mut follower = Follower::new(client, id.into(), false, PROGRAM_NAME);
    match await_address(&mut follower, &mut Signals::catch(&[libc::SIGINT])?) {
        Ok(address) => probed_link(id, &view.job.spec.name, &address),
        Err(WaitError::Failed(failure)) => Err(failure),
        Err(WaitError::Interrupted(_)) => {
            Err(Failure::new(Kind::System, "interrupted while waiting for the app").hint(
                "the app was not stopped; run `rota app open` to wait for it again, or `rota app stop` to \
                 stop it",
            ))
        }
    }
}

/// Waits until an app that someone has shared with the user answers, and returns the user's own link to it.
pub(super) fn await_shared_link(share: &AppShare) -> Result<AppLink, Failure> {
    let mut has_told = false;
    loop {
        if let Some(address) = retry_across_restart(|client| client.app_address(share.job))? {
            return probed_link(share.job, &share.app, &address);
        }
        if !retry_across_restart(Client::app_shares)?.contains(share) {
            return Err(Failure::new(Kind::AlreadyEnded, format!("job {} has ended", share.job)));
        }
        if !std::mem::replace(&mut has_told, true) {
            output::message(PROGRAM_NAME, format_args!("waiting for {} to answer", share.app));
        }
        std::thread::sleep(REMOTE_POLL_INTERVAL);
    }
}

/// Prints the link of the user's app as soon as the app answers, while this thread goes on with other work.
pub fn show_link_when_ready(id: JobId) -> Result<(), Failure> {
    let show = move || -> Result<(), Failure> {
        let mut follower = Follower::new(Client::connect()?, id.into(), false, PROGRAM_NAME);
        let mut signals = Signals::catch(&[])?;
        let mut latest = None;
        while latest.as_ref().is_none_or(|view: &JobView| !view.launched && view.job.ending().is_none()) {
            if let FollowEvent::Changed(mut views) = follower.wait(&mut signals, None)? {
                latest = views.pop().or(latest);
            }
        }
        let Some(view) = latest.filter(|view| view.launched) else { return Ok(()) };
        match poll_address(view, &mut follower, &mut signals) {
            Ok((view, Some(address))) => LinkFlags::default().announce(&view.job, &address),
            Err(WaitError::Failed(failure)) if failure.kind != Kind::NotRunning => Err(failure),
            // The thread that shows the log says how the job has ended.
            _ => Ok(()),
        }
    };
    let report = move || output::warn(PROGRAM_NAME, show().err());
    std::thread::Builder::new().spawn(report).map(drop).or_cannot(|| "wait for the app")
}

/// Returns the link to an app, after checking that the app can be reached through the user's port.
fn probed_link(job: JobId, name: &str, address: &AppAddress) -> Result<AppLink, Failure> {
    let (host, port) = retry_across_restart(Client::port)?;
    let probe = || {
        let stream = TcpStream::connect(format!("{host}:{port}"))?;
        stream.set_read_timeout(Some(PROBE_TIMEOUT))?;
        fetch(
            stream,
            &format!("{}{}", address.prefix, address.probe),
            Some(&format!("token {}", address.token)),
        )
    };
    address
        .check_probe(probe())
        .or_cannot(|| format!("reach the app in job {job} through your port {port}"))?;
    Ok(AppLink { job: job.0, app: name.into(), url: address.link(&host, port), host, port })
}

impl LinkFlags {
    /// The flags with which a host answers another machine's `rota`, which opens the tunnel.
    pub const FOR_TUNNEL: Self = Self { detach: true, json: true, no_browser: true };

    /// Waits for the app and shows its link. Unless `--detach` was typed, it then watches the app. `is_new`
    /// says that this command queued the job, so that Ctrl-C cancels it while it is still pending.
    pub fn give_link(self, client: Client, JobView { job, .. }: &JobView, is_new: bool) -> Status {
        let mut signals = Signals::catch(&[libc::SIGINT])?;
        let mut follower = Follower::new(client, job.id.into(), false, PROGRAM_NAME);
        let address = match await_address(&mut follower, &mut signals) {
            Ok(address) => address,
            Err(WaitError::Failed(failure)) => return Err(failure),
            Err(WaitError::Interrupted(signal))
                if is_new
                    && session::named_job(&mut Client::connect()?, &job.id.into())?.job.is_pending() =>
            {
                super::stop(&mut Client::connect()?, job.id)?;
                return Ok(Exit::Signal(signal as u8).status());
            }
            Err(WaitError::Interrupted(_)) => return watch::leave(job.id, &mut signals),
        };
        self.announce(job, &address)?;
        if self.detach { Ok(0) } else { watch::in_terminal(job.id, follower, &mut signals) }
    }

    /// Shows the link of one of the user's own apps, and over SSH how to reach it.
    fn announce(self, job: &Job, address: &AppAddress) -> Result<(), Failure> {
        let link = probed_link(job.id, &job.spec.name, address)?;
        self.show(&link)?;
        let AppLink { host, port, .. } = link;
        if host == "127.0.0.1"
            && environment::variable("SSH_CONNECTION").is_some()
            && remote::called_as().is_none()
        {
            let cluster = Client::connect()?.cluster()?;
            let destination = format!("{}@{}", job.owner.name, cluster.site.node_named(&cluster.here).host);
            output::message(
                PROGRAM_NAME,
                format_args!(
                    "to open the app on your own computer, run this there: rota --host {destination} app \
                     open {}\n      or: ssh -N -L {port}:{host}:{port} {destination}",
                    job.id
                ),
            );
        }
        Ok(())
    }

    /// Prints the link, and opens it in a browser unless the flags forbid that.
    pub fn show(self, link: &AppLink) -> Result<(), Failure> {
        self.show_with(link, &format!("{} is ready; run `rota app stop {}` to stop it", link.app, link.job))
    }

    /// Does the same as [`Self::show`], with this message before the link.
    pub(super) fn show_with(self, link: &AppLink, message: &str) -> Result<(), Failure> {
        if self.json {
            output::json(link);
        } else {
            output::message(PROGRAM_NAME, message);
            output::line(&link.url);
        }
        if !(self.no_browser || self.json) {
            output::warn(PROGRAM_NAME, open_browser(link).err());
        }
        Ok(())
    }
}

/// Waits until the app has published its address. If its job ends first, this shows the end of the log and
/// fails.
fn await_address(follower: &mut Follower, signals: &mut Signals) -> Result<AppAddress, WaitError> {
    let view = session::await_launch(follower, signals)?;
    let (view, address) = poll_address(view, follower, signals)?;
    if let Some(address) = address {
        return Ok(address);
    }
    let mut tail = Tail::default();
    tail.lines = Some(LINES_OF_LOG);
    tail.to_stderr = true;
    tail.show(std::slice::from_ref(&view));
    let message = format!("{} ended before it was ready", view.job.spec.name);
    Err(Failure::new(Kind::System, message)
        .hint(format!("run `rota logs {}` to see its full output", view.job.id))
        .into())
}

/// Waits until an app that has been launched publishes its address, or its job ends. Returns the job's latest
/// record too.
fn poll_address(
    mut view: JobView,
    follower: &mut Follower,
    signals: &mut Signals,
) -> Result<(JobView, Option<AppAddress>), WaitError> {
    let id = view.job.id;
    // Under Slurm there is no supervisor whose folder could be read, so the daemon is asked.
    let folder = match follower.locate(id) {
        Err(failure) if failure.kind == Kind::Unsupported => None,
        supervisor => Some(AppFolder::beside(&supervisor?)),
    };
    let address = || match &folder {
        Some(folder) => Ok(folder.address()),
        None => retry_across_restart(|client| client.app_address(id)),
    };
    if view.job.is_running() && address()?.is_none() {
        output::message(PROGRAM_NAME, format_args!("starting {}", view.job.spec.name));
    }
    while view.job.ending().is_none() {
        if let Some(address) = address()? {
            return Ok((view, Some(address)));
        }
        match follower
            .wait(signals, Some(if folder.is_some() { POLL_INTERVAL } else { REMOTE_POLL_INTERVAL }))?
        {
            FollowEvent::Signal(signal) => return Err(WaitError::Interrupted(signal)),
            FollowEvent::Changed(mut views) => view = views.pop().unwrap_or(view),
        }
    }
    Ok((view, None))
}

/// Opens the link in a browser, if there is one. The link has a token and anyone can read a command line, so
/// the browser gets a private file that redirects to it.
fn open_browser(link: &AppLink) -> Result<(), Failure> {
    let is_set = |name| environment::variable(name).is_some_and(|value| !value.is_empty());
    let has_screen = (cfg!(target_os = "macos") || is_set("DISPLAY") || is_set("WAYLAND_DISPLAY"))
        && !is_set("SSH_CONNECTION");
    let default_opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let opener = environment::variable("BROWSER")
        .and_then(|list| Some(list.split(':').next()?.to_owned()))
        .filter(|name| !name.is_empty());
    let Some(opener) =
        opener.or((has_screen && std::io::stdout().is_terminal()).then(|| default_opener.into()))
    else {
        return Ok(());
    };
    let folder = match folders::private("links") {
        Ok(own) if folders::has_room(&own) => own,
        _ => folders::make_unique(&std::env::temp_dir(), "rota-link-")?,
    };
    let page = folder.join(format!("{}.html", link.port));
    let url = link.url.replace('&', "&amp;").replace('"', "%22").replace('<', "%3C");
    let open = || {
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&page)?;
        writeln!(
            file,
            "<!doctype html><meta http-equiv=\"refresh\" content=\"0;url={url}\"><a href=\"{url}\">Open</a>"
        )?;
        Command::new(&opener)
            .arg(&page)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
    };
    open().map(drop).or_cannot(|| format!("open a browser with {opener}"))
}
