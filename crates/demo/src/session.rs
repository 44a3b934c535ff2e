//! One run of the demo, from its start until it has removed everything.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use access::Caller;
use config::{ConfigSource, Inventory, Settings};
use daemon::{Daemon, Simulation};
use linux::machine::now;
use model::{Failure, Gid, Kind, OrFail, Time};
use protocol::{JobAction, JobQuery};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use store::{StateDir, StoreError};

use crate::lab::{self, Lab};
use crate::people::People;
use crate::places::Places;
use crate::scenario::Scenario;
use crate::supervisor::Supervisors;
use crate::{arrivals, seed};

/// How long stopping waits for the visitor's jobs, beyond the time that they have before they are killed.
const STOP_TIMEOUT: Duration = Duration::from_secs(30);
const STOP_CHECK_EVERY: Duration = Duration::from_millis(20);

/// A demo whose configuration has been read, and which has not started.
pub struct Demo {
    pub settings: Settings,
    source: ConfigSource,
    scenario: Scenario,
    people: Arc<People>,
    places: Places,
    signals: Signals,
}

/// A demo whose daemon is serving.
pub struct RunningDemo {
    pub daemon: Daemon,
    lab: Arc<Lab>,
    places: Places,
    signals: Signals,
}

impl Demo {
    /// Reads `config`, or else the demo's own configuration. The demo's folder is inside `state` and is kept,
    /// or else is temporary.
    pub fn new(config: Option<PathBuf>, state: Option<&Path>) -> Result<Self, Failure> {
        // Signals are caught before anything is created, so that an early Ctrl-C leaves nothing behind.
        let signals = Signals::new([SIGHUP, SIGINT, SIGTERM]).or_cannot(|| "set up signal handlers")?;
        let scenario = Scenario::load()?;
        let visitor = linux::user::person(protocol::socket::own_uid(), Gid(nix::unistd::getegid().as_raw()))?;
        let people = Arc::new(People::new(&scenario, visitor));
        let places = Places::create(state)?;
        let file = config.clone().unwrap_or(places.folder.join("rota.toml"));
        if config.is_none() && !file.exists() {
            fs::write(&file, include_str!("rota.toml")).or_cannot(|| format!("write {}", file.display()))?;
        }
        let source = ConfigSource {
            file: Some(file),
            simulated_gpus: lab::simulated_gpus(&scenario),
            demo_folder: Some(places.files()),
            guest: false,
        };
        let settings = Settings::load_with_users(&source, Inventory::default(), people.clone())?;
        Ok(Self { settings, source, scenario, people, places, signals })
    }

    /// Gives a new lab its past, and starts the daemon.
    pub fn start(self) -> Result<RunningDemo, Failure> {
        let Self { settings, source, scenario, people, places, signals } = self;
        let had_store = store::check_store(&places.state())?;
        let state = StateDir::open(&places.state())?;
        let store = state.open_store()?;
        let first_start: Option<Time> = store.setting(Simulation::KEY).map_err(StoreError::failure)?;
        if had_store && first_start.is_none() {
            let message = format!(
                "{} contains a Rota database that was not created by the demo",
                state.root().display()
            );
            return Err(Failure::new(Kind::Input, message).hint("choose another folder with --state"));
        }
        let start = settings.wall_clock(first_start.unwrap_or_else(now));
        let lab = Arc::new(Lab { scenario, people: people.clone(), files: places.files(), start });
        if !had_store {
            seed::fill(&store, &lab, &settings)?;
        }
        drop((store, state));
        let simulation = Simulation {
            users: people,
            jobs: Arc::new(Supervisors(lab.clone())),
            gpus: lab.clone(),
            socket: places.socket.clone(),
        };
        let daemon = Daemon::start(source, &places.state(), Some(simulation))?;
        Ok(RunningDemo { daemon, lab, places, signals })
    }
}

impl RunningDemo {
    /// Returns the demo's folder, unless that is removed when the demo stops.
    pub fn kept_folder(&self) -> Option<&Path> {
        (!self.places.is_temporary).then_some(&self.places.folder)
    }

    /// Serves until SIGINT, SIGTERM or SIGHUP. A temporary demo then ends all jobs and removes its folder.
    /// The process must exit next.
    pub fn run(self) -> Result<(), Failure> {
        let Self { daemon, lab, places, mut signals } = self;
        let (sender, stop) = mpsc::channel();
        linux::threads::spawn("signals", move || {
            for signal in signals.forever() {
                let _ = sender.send(signal);
            }
        })?;
        while stop.recv_timeout(arrivals::SUBMIT_EVERY) == Err(RecvTimeoutError::Timeout) {
            if let Err(failure) = arrivals::submit_repeats(&lab, daemon.context(), daemon.engines()) {
                tracing::warn!("the simulated people cannot submit jobs: {failure}");
            }
        }
        let ended = if places.is_temporary { end_all_jobs(&daemon, &places) } else { Ok(()) };
        daemon.stop();
        ended
    }
}

/// Cancels every job, and waits until the supervisors of the real ones have cleaned up.
fn end_all_jobs(daemon: &Daemon, places: &Places) -> Result<(), Failure> {
    let settings = daemon.settings();
    let deadline = Instant::now() + Duration::from(settings.site.kill_wait) + STOP_TIMEOUT;
    let has_job_folders =
        || fs::read_dir(places.state().join("jobs")).is_ok_and(|mut folders| folders.next().is_some());
    while Instant::now() < deadline {
        let jobs = daemon.engines().jobs(&JobQuery::default())?;
        if jobs.is_empty() && !has_job_folders() {
            return Ok(());
        }
        let to_cancel = jobs.iter().filter(|view| view.job.run().is_none_or(|run| run.stopping.is_none()));
        let targets = to_cancel.map(|view| view.job.reference()).collect();
        daemon.engines().control(&Caller::daemon(&settings, now()), targets, &JobAction::Cancel)?;
        std::thread::sleep(STOP_CHECK_EVERY);
    }
    Err(Failure::new(Kind::System, "some of your jobs in the demo did not end")
        .hint("run `ps x` to find their processes"))
}
