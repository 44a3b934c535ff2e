//! Answers the requests that arrive on the daemon's socket or through a node.
//!
//! `acceptor` accepts a connection, `connection` reads its requests, and `dispatch` authorizes each request
//! and passes it to a function in `handlers`. [`Service`] holds what all connections share.

mod acceptor;
mod connection;
mod dispatch;
mod handlers;
mod node_links;
mod rate_limit;

use std::collections::{BTreeSet, HashMap};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use access::Caller;
use bookings::BookingService;
use context::{Context, SettingsManager};
use engine::Engines;
use guard::Guard;
use identity::people::{RegistryParts, UserRegistry};
use identity::portal::{Credentials, OidcFlows, PortalProcess};
use linux::machine;
use linux::threads::{lock, spawn};
use model::{Capabilities, ClusterStatus, Failure, JobId, JobMode, Site, Span, Time};
use node::fleet::Fleet;
use protocol::socket::Peer;
use protocol::{JobAction, JobQuery};
use provision::machine::Provisioner;
use store::{History, Store};

use self::acceptor::{Acceptor, ConnectionOwner};
use self::rate_limit::RateLimiter;
use crate::app_shares::AppShares;
use crate::app_tunnels::AppTunnels;
use crate::metrics::MetricsServer;
use crate::ports::Ports;
use crate::provisioning::SiteMachines;
use crate::pruning::Pruner;
use crate::storage::StorageMonitor;

/// How long after a restart a waiting interactive job may be without its client.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// How long after its last client a daemon that was started on demand is still needed.
const IDLE_TIMEOUT: Span = Span::minutes(15);

/// The parts of the daemon that requests use, and the state that all connections share.
pub struct Service {
    pub engines: Engines,
    pub bookings: Arc<BookingService>,
    pub context: Arc<Context>,
    pub guard: Arc<Guard>,
    fleet: Arc<Fleet>,
    app_shares: AppShares,
    app_tunnels: AppTunnels,
    storage: Arc<StorageMonitor>,
    ports: Ports,
    history: History,
    /// The connection with which people are erased. Its lock makes erasures take turns.
    erasure_store: Mutex<Store>,
    pruner: Arc<Pruner>,
    settings_manager: Arc<SettingsManager>,
    pub portal: Arc<PortalProcess>,
    metrics: Arc<MetricsServer>,
    credentials: Credentials,
    registry: Arc<UserRegistry>,
    machines: Arc<SiteMachines>,
    oidc: OidcFlows,
    paths: DaemonPaths,
    started_at: Time,
    /// When a connection last closed.
    last_client_at: Mutex<Time>,
    /// Held while Slurm is being set up, so that only one request does so at a time.
    slurm_setup_lock: Mutex<()>,
    /// Whether the daemon must restart once it has stopped.
    pub must_restart: AtomicBool,
    /// How many connections each user has open.
    connections: Mutex<HashMap<ConnectionOwner, usize>>,
    rate_limiter: RateLimiter,
    /// The waiting interactive jobs from before a restart whose clients have not come back yet.
    jobs_without_client: Mutex<BTreeSet<JobId>>,
}

/// The running parts that a [`Service`] is built from.
pub struct ServiceParts {
    pub engines: Engines,
    pub bookings: Arc<BookingService>,
    pub guard: Arc<Guard>,
    pub fleet: Arc<Fleet>,
    pub ports: Ports,
    pub history: History,
    pub erasure_store: Store,
    pub pruner: Arc<Pruner>,
    pub settings_manager: Arc<SettingsManager>,
    pub context: Arc<Context>,
    pub credentials: Credentials,
    pub provisioner: Provisioner,
    pub paths: DaemonPaths,
}

/// The paths of the daemon's socket, of the `rota` program that users' commands run, and of the state folder.
pub struct DaemonPaths {
    pub socket: PathBuf,
    pub rota: PathBuf,
    pub state: PathBuf,
    /// The folder that has a folder for each job that is supervised here.
    pub jobs: PathBuf,
}

impl Service {
    /// Starts the portal, the user registry and the storage monitor. [`Self::serve`] starts answering
    /// requests.
    pub fn new(parts: ServiceParts) -> Result<Self, Failure> {
        let ServiceParts {
            engines,
            bookings,
            guard,
            fleet,
            ports,
            history,
            erasure_store,
            pruner,
            settings_manager,
            context,
            credentials,
            provisioner,
            paths,
        } = parts;
        let portal = PortalProcess::start(context.clone(), &paths.socket);
        let waiting = engines
            .list(&JobQuery::default())?
            .filter(|view| view.job.spec.mode == JobMode::Interactive && view.job.is_pending());
        let jobs_without_client = Mutex::new(waiting.map(|view| view.job.id).collect());
        let machines =
            Arc::new(SiteMachines { context: context.clone(), fleet: fleet.clone(), local: provisioner });
        let fence_guard = guard.clone();
        let portal_process = portal.clone();
        let registry_parts = RegistryParts {
            context: context.clone(),
            settings_manager: settings_manager.clone(),
            engines: engines.clone(),
            bookings: bookings.clone(),
            credentials: credentials.clone(),
            machines: machines.clone(),
            update_fence: Box::new(move || {
                fence_guard.update_fence();
            }),
            portal_url: Box::new(move || portal_process.url()),
        };
        Ok(Self {
            registry: UserRegistry::start(registry_parts)?,
            machines,
            metrics: MetricsServer::start(context.clone(), &paths.socket)?,
            storage: StorageMonitor::start(context.clone(), bookings.clone())?,
            app_shares: AppShares::load(context.clone())?,
            app_tunnels: AppTunnels::new(paths.jobs.clone(), engines.clone(), fleet.clone()),
            fleet,
            started_at: context.now(),
            last_client_at: Mutex::new(context.now()),
            slurm_setup_lock: Mutex::default(),
            must_restart: AtomicBool::new(false),
            engines,
            bookings,
            history,
            erasure_store: Mutex::new(erasure_store),
            pruner,
            settings_manager,
            context,
            guard,
            ports,
            portal,
            credentials,
            paths,
            oidc: OidcFlows::default(),
            connections: Mutex::default(),
            rate_limiter: RateLimiter::default(),
            jobs_without_client,
        })
    }

    /// Returns what the engines can do, less what the configuration has switched off.
    pub fn capabilities(&self) -> Capabilities {
        let capabilities = self.engines.capabilities();
        Capabilities {
            no_bookings: capabilities.no_bookings.or(self.context.settings().why_no_bookings.clone()),
            records_since: self.pruner.records_since(),
            ..capabilities
        }
    }

    /// Returns the state of the whole site, before anything is hidden from a caller.
    pub fn cluster(&self) -> Result<ClusterStatus, Failure> {
        self.status_of(self.context.settings().site.clone())
    }

    /// Returns the state of the machines in `site`, which may be only some of the site's.
    fn status_of(&self, site: Site) -> Result<ClusterStatus, Failure> {
        let settings = self.context.settings();
        let mut cluster = ClusterStatus {
            site,
            version: env!("CARGO_PKG_VERSION").into(),
            abilities: self.capabilities(),
            here: settings.site.node.name.clone(),
            administrators: settings.administrators.names.clone(),
            daemon: protocol::socket::own_uid(),
            started_at: self.started_at,
            booted_at: machine::booted_at(),
            load: machine::load(),
            free_memory: machine::available_memory(),
            system: machine::system(),
            demo_folder: settings.demo_folder.clone(),
            ..ClusterStatus::default()
        };
        self.engines.describe(&mut cluster);
        self.bookings.describe(&mut cluster);
        self.guard.describe(&mut cluster);
        Ok(cluster)
    }

    /// Reads the configuration again, and puts it in force.
    pub fn reload(self: &Arc<Self>) -> Result<(), Failure> {
        self.settings_manager.reload()?;
        self.guard.update_fence();
        self.portal.update();
        self.metrics.update();
        self.listen_for_nodes()?;
        tracing::info!("reloaded the configuration");
        Ok(())
    }

    /// Starts the threads that answer on `listener`.
    pub fn serve(self: &Arc<Self>, listener: UnixListener) -> Result<(), Failure> {
        if !lock(&self.jobs_without_client).is_empty() {
            let service = self.clone();
            spawn("abandoned jobs", move || service.cancel_abandoned())?;
        }
        Acceptor::start(self.clone(), listener)
    }

    /// Returns whether a daemon that was started on demand must keep running.
    pub fn is_needed(&self) -> bool {
        let now = self.context.now();
        let has_clients = lock(&self.connections).values().any(|count| *count > 0);
        let jobs = self.engines.jobs(&JobQuery::default()).unwrap_or_default();
        has_clients
            || jobs.iter().any(|view| view.job.spec.purpose.is_some())
            || now.since(*lock(&self.last_client_at)) < IDLE_TIMEOUT
    }

    fn caller(&self, peer: Peer) -> Caller {
        Caller::new(peer, &self.context.settings(), self.context.now())
    }

    /// Gives the clients of waiting interactive jobs time to reconnect, and then cancels the jobs that have
    /// none.
    fn cancel_abandoned(&self) {
        thread::sleep(RECONNECT_TIMEOUT);
        let abandoned = std::mem::take(&mut *lock(&self.jobs_without_client));
        let daemon = Caller::daemon(&self.context.settings(), self.context.now());
        let jobs = abandoned.into_iter().map(Into::into).collect();
        if let Err(failure) = self.engines.control(&daemon, jobs, &JobAction::Cancel) {
            tracing::warn!("cannot cancel the interactive jobs whose commands have disconnected: {failure}");
        }
    }
}
