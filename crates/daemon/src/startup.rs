//! Starting and stopping the daemon.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bookings::{BookingService, Calendar};
use config::{ConfigSource, EngineName, Inventory, Settings, UserDirectory};
use context::{Clock, Context, SettingsManager, SystemClock, settings};
use engine::{Engine, Engines, SyncReason};
use engine_direct::DirectEngine;
use engine_local::{LocalEngine, Numbering};
use engine_node::NodeQueueEngine;
use engine_slurm::SlurmEngine;
use guard::{GpuSimulator, Guard, GuardParts};
use identity::portal::Credentials;
use launcher::{JobSimulator, LocalRuntime};
use linux::service::{allow_many_files, listen};
use linux::user::is_root;
use model::{ClusterStatus, Failure, Kind, OrFail, Time};
use node::fleet::Fleet;
use protocol::socket;
use provision::machine::Provisioner;
use sd_notify::NotifyState;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use store::{History, StateDir, Store, StoreError, start_forgetting_exports};

use crate::delivery::start_delivery_workers;
use crate::ports::Ports;
use crate::pruning::{self, Pruner};
use crate::requests::{DaemonPaths, Service, ServiceParts};

/// A daemon that is serving.
pub struct Daemon {
    service: Arc<Service>,
    state_folder: StateDir,
    socket: PathBuf,
    signals: Signals,
}

/// What a daemon uses in place of the machine's users, supervisors and GPU drivers when its site is the demo.
pub struct Simulation {
    pub users: Arc<dyn UserDirectory>,
    pub jobs: Arc<dyn JobSimulator>,
    pub gpus: Arc<dyn GpuSimulator>,
    pub socket: PathBuf,
}

impl Simulation {
    /// The key of the setting that marks a store as the demo's. It holds the time at which the demo began.
    pub const KEY: &str = "simulated since";
}

/// What the process must do once the daemon has stopped.
#[derive(PartialEq, Eq)]
pub enum AfterStop {
    Exit,
    Restart,
}

impl Daemon {
    /// Starts every part of the daemon, and begins to answer requests.
    pub fn start(
        source: ConfigSource,
        state: &Path,
        simulation: Option<Simulation>,
    ) -> Result<Self, Failure> {
        // The configuration is read before anything is created, so that a mistake in it leaves nothing
        // behind.
        let mut configured = match &simulation {
            Some(Simulation { users, .. }) => {
                Settings::load_with_users(&source, Inventory::default(), users.clone())?
            }
            None => Settings::load(&source, Inventory::default())?,
        };
        let signals = Signals::new([SIGHUP, SIGINT, SIGTERM]).or_cannot(|| "set up signal handlers")?;
        allow_many_files();
        let state = StateDir::open(state)?;
        let default_socket = if source.guest {
            socket::personal_socket()
        } else if is_root() {
            Some(socket::SYSTEM_SOCKET.into())
        } else {
            socket::user_socket()
        };
        let socket = match &simulation {
            Some(simulation) => simulation.socket.clone(),
            None => socket::from_environment()
                .or(default_socket)
                .unwrap_or_else(|| state.root().join("rota.sock")),
        };
        let store = state.open_store()?;
        if simulation.is_none() {
            refuse_simulated_store(&store, &state)?;
        }
        let listener = listen(&socket)?;
        pruning::prepare(&store, configured.retention);
        let last_inventory = settings::stored_inventory(&store).map_err(StoreError::failure)?;
        if last_inventory != configured.inventory && last_inventory != Inventory::default() {
            configured = configured.with_inventory(last_inventory)?;
        }
        let clock = Arc::new(SystemClock);
        let settings =
            settings::with_overrides(&configured, &store, clock.now()).map_err(StoreError::failure)?;
        store
            .charge_earlier_bookings(&settings.site, &settings.wall_clock(clock.now()))
            .map_err(StoreError::failure)?;
        let context = Arc::new(Context::new(settings, state.open_store()?, clock));
        let open_history = || History::open(&state.store()).map_err(StoreError::failure);
        let fleet = Arc::new(Fleet::new(context.shared_store().clone(), &configured.inventory.joined)?);
        let settings_manager = Arc::new(SettingsManager::new(source, configured, context.clone()));

        let Queue { engine: queue, calendar, runtime } =
            start_queue(&context, &settings_manager, store, &state, &socket, simulation.as_ref())?;
        let direct =
            DirectEngine::start(context.clone(), calendar.clone(), fleet.clone(), state.open_store()?)?;
        let node_queues =
            NodeQueueEngine::start(context.clone(), calendar.clone(), fleet.clone(), state.open_store()?)?;
        let engines = Engines { queue, direct: Arc::new(direct), node_queues: Arc::new(node_queues) };
        let bookings = Arc::new(BookingService::new(context.clone(), calendar, engines.clone()));
        settings_manager.on_change({
            let (engines, bookings) = (engines.clone(), bookings.clone());
            move || engines.sync(SyncReason::SettingsChanged).and_then(|()| bookings.refresh_groups())
        });

        let guard = Guard::start(GuardParts {
            context: context.clone(),
            engines: engines.clone(),
            bookings: bookings.clone(),
            runtime: runtime.clone(),
            settings_manager: settings_manager.clone(),
            fleet: fleet.clone(),
            history: open_history()?,
            gpu_simulator: simulation.map(|simulation| simulation.gpus),
        })?;
        crate::housekeeping::start(context.clone(), bookings.clone())?;
        accounting::start(
            context.clone(),
            settings_manager.clone(),
            bookings.clone(),
            engines.clone(),
            open_history()?,
        )?;
        crate::health::start_checks(context.clone(), bookings.clone())?;
        start_delivery_workers(&context)?;
        start_forgetting_exports(open_history()?, context.shared_store().clone())?;
        let relay_cgroup = runtime.map(|runtime| runtime.cgroups.supervisors.clone()).unwrap_or_default();
        let ports = Ports::start(context.clone(), relay_cgroup, &state, &socket)?;
        let credentials = Credentials::new(context.clone());
        let paths = DaemonPaths {
            jobs: state.jobs(),
            socket: socket.clone(),
            rota: state.commands().join("rota"),
            state: state.root().into(),
        };
        let service = Arc::new(Service::new(ServiceParts {
            engines,
            bookings,
            guard,
            fleet,
            ports,
            history: open_history()?,
            erasure_store: state.open_store()?,
            pruner: Pruner::start(context.clone(), state.open_store()?, open_history()?)?,
            settings_manager,
            context,
            credentials,
            provisioner: Provisioner::new(&state),
            paths,
        })?);
        service.listen_for_nodes()?;
        service.serve(listener)?;
        // Outside systemd there is nobody to tell.
        let _ = sd_notify::notify(&[NotifyState::Ready]);
        Ok(Self { service, state_folder: state, socket, signals })
    }

    pub fn socket(&self) -> &Path {
        &self.socket
    }

    /// Returns the portal's address, or the reason why there is no portal.
    pub fn portal_url(&self) -> Result<String, Failure> {
        self.service.portal.url()
    }

    /// Returns a function that says whether the daemon is still needed: it has or lately had a client, or its
    /// user has a job that may need it.
    pub fn is_needed(&self) -> impl Fn() -> bool + Send + 'static {
        let service = self.service.clone();
        move || service.is_needed()
    }

    pub fn state_folder(&self) -> &Path {
        self.state_folder.root()
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.service.context.settings()
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.service.context
    }

    pub fn engines(&self) -> &Engines {
        &self.service.engines
    }

    pub fn cluster(&self) -> Result<ClusterStatus, Failure> {
        self.service.cluster()
    }

    /// Returns the things that look wrong but don't stop the daemon.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.settings().warnings.clone();
        if is_root()
            && let Some(folder) = self.state_folder.closed_ancestor()
        {
            warnings.push(format!(
                "other users have no permission to enter the folder {}, so their job scripts won't start \
                 (choose another folder with --state)",
                folder.display()
            ));
        }
        warnings
    }

    /// Serves until SIGTERM or SIGINT, and reloads on SIGHUP. The process must then exit or restart, as the
    /// result says.
    pub fn run(mut self) -> AfterStop {
        for _ in self.signals.forever().take_while(|signal| *signal == SIGHUP) {
            if let Err(failure) = self.service.reload() {
                tracing::error!(
                    "cannot reload the configuration, so the old configuration is still in use: {failure}"
                );
            }
        }
        self.stop()
    }

    /// Stops serving, and leaves jobs running. The process must then exit or restart, as the result says.
    pub fn stop(self) -> AfterStop {
        let after_stop = if self.service.must_restart.load(Ordering::SeqCst) {
            AfterStop::Restart
        } else {
            AfterStop::Exit
        };
        if after_stop == AfterStop::Exit {
            let _ = sd_notify::notify(&[NotifyState::Stopping]);
        }
        let _ = fs::remove_file(&self.socket);
        if let Err(error) = self.service.guard.save_samples() {
            tracing::warn!("{}", error.failure().message);
        }
        self.service.engines.shut_down();
        tracing::info!("the daemon stopped; running jobs keep running");
        after_stop
    }
}

/// Fails for the store of a demo, whose jobs must never really run.
fn refuse_simulated_store(store: &Store, state: &StateDir) -> Result<(), Failure> {
    if store.setting::<Time>(Simulation::KEY).map_err(StoreError::failure)?.is_none() {
        return Ok(());
    }
    let message = format!(
        "{} contains the simulated people and jobs of a demo, so a real site can't use this folder",
        state.root().display()
    );
    Err(Failure::new(Kind::Input, message).hint("choose another folder with --state"))
}

/// The site's queue, once it has started.
struct Queue {
    engine: Arc<dyn Engine>,
    calendar: Arc<Calendar>,
    /// Where the queue's supervisors run, if they are Rota's own.
    runtime: Option<Arc<LocalRuntime>>,
}

/// Starts the engine that the configuration names. This is the only place that chooses between engines.
fn start_queue(
    context: &Arc<Context>,
    settings_manager: &Arc<SettingsManager>,
    store: Store,
    state: &StateDir,
    socket: &Path,
    simulation: Option<&Simulation>,
) -> Result<Queue, Failure> {
    match context.settings().engine {
        EngineName::Embedded => {
            engine_slurm::release_store(&store, context.now())?;
            let calendar = Arc::new(Calendar::load(context.clone(), state.open_store()?)?);
            let runtime = Arc::new(match simulation {
                Some(simulation) => LocalRuntime::with_simulator(state, socket, simulation.jobs.clone()),
                None => LocalRuntime::prepare(&store, state, socket).map_err(StoreError::failure)?,
            });
            let engine = LocalEngine::start(
                context.clone(),
                calendar.clone(),
                store,
                runtime.clone(),
                Numbering::Own,
            )?;
            Ok(Queue { engine: Arc::new(engine), calendar, runtime: Some(runtime) })
        }
        EngineName::Slurm => {
            let calendar = Arc::new(Calendar::load(context.clone(), state.open_store()?)?);
            let engine = SlurmEngine::new(context.clone(), calendar.clone(), store)?;
            engine.start(settings_manager.clone())?;
            Ok(Queue { engine: Arc::new(engine), calendar, runtime: None })
        }
    }
}
