//! `rota node`, the agent on each further machine of a site. It reads the machine's GPUs, keeps its fence,
//! runs its jobs, and forwards its users' commands to the daemon.

mod calls;
mod connection;
mod description;
mod membership;
mod own_socket;
mod proxy;
mod queue;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use config::{ConfigSource, Settings};
use context::settings::{INVENTORY_KEY, stored_inventory};
use guard::{EnforcementSpec, FenceReconciler, installed_at};
use launcher::LocalRuntime;
use link::Link;
use linux::threads::{lock, spawn};
use model::{Failure, Kind, OrFail, Span, UnixUser};
use provision::machine::Provisioner;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use store::{StateDir, Store, StoreError};

use self::membership::{MEMBERSHIP, Membership, join};
use self::queue::NodeQueue;
use crate::fleet::JoinToken;

pub use self::description::describe_this_machine;

/// The key of the setting that holds the last spec that the daemon sent.
const LAST_SPEC: &str = "brief";

/// A running node.
pub struct Agent {
    state: Arc<AgentState>,
    signals: Signals,
}

/// What the threads of a node share.
struct AgentState {
    source: ConfigSource,
    membership: Membership,
    state_dir: StateDir,
    socket: PathBuf,
    store: Mutex<Store>,
    settings: Mutex<Arc<Settings>>,
    /// The machine's uptime when Rota first ran on it.
    installed_at: Span,
    fence: Mutex<FenceReconciler>,
    /// Where the supervisors run. It is prepared for the first job, so never on a machine whose jobs Slurm
    /// runs.
    runtime: OnceLock<Arc<LocalRuntime>>,
    queue: NodeQueue,
    /// The number of test jobs so far. The lock is held while one runs, since all of them have the same id.
    test_jobs_started: Mutex<u32>,
    /// The link to the daemon, or `None` while the node is cut off.
    link: Mutex<Option<Arc<Link>>>,
    /// Why the node is cut off, or `None` while it is in touch.
    link_problem: Mutex<Option<Failure>>,
    proxy: proxy::SocketProxy,
    provisioner: Provisioner,
    /// Whether the node has been retired. It then enforces nothing, whatever specs arrive.
    is_retired: AtomicBool,
}

/// The result of enforcing a spec.
struct Enforced {
    spec: EnforcementSpec,
    view: model::GuardView,
}

impl Agent {
    /// Starts the node. Given a token, it first joins the site that issued the token.
    pub fn start(source: ConfigSource, state: &Path, token: Option<JoinToken>) -> Result<Self, Failure> {
        check_before_joining(&source)?;
        let signals = Signals::new([SIGHUP, SIGINT, SIGTERM]).or_cannot(|| "set up signal handlers")?;
        linux::service::allow_many_files();
        let state = StateDir::open(state)?;
        let socket = protocol::socket::from_environment().unwrap_or(protocol::socket::SYSTEM_SOCKET.into());
        let listener = linux::service::listen(&socket)?;
        let store = Store::open(&state.store())?;
        let known: Option<Membership> = store.setting(MEMBERSHIP).map_err(StoreError::failure)?.flatten();
        let membership = match (token, known) {
            (Some(token), known) => join(token, known, &store, &state)?,
            (None, Some(known)) => known,
            (None, None) => {
                return Err(Failure::new(
                    Kind::Input,
                    "this machine has not joined a Rota server, or was removed from its cluster",
                )
                .hint(
                    "run `rota cluster invite NAME` on the server (NAME is this machine's name) to get a \
                     token, and then run `rota node join` here with that token",
                ));
            }
        };
        let spec: EnforcementSpec =
            store.setting(LAST_SPEC).map_err(StoreError::failure)?.unwrap_or_default();
        let settings = load_settings(&source, &membership.name, &store)?;
        let agent = Arc::new(AgentState {
            queue: NodeQueue::load(&state, &settings)?,
            test_jobs_started: Mutex::default(),
            link_problem: Mutex::new(Some(
                Failure::new(Kind::Unreachable, "the node has just started, and has not connected yet")
                    .hint("wait a moment, and try again"),
            )),
            settings: Mutex::new(settings),
            installed_at: installed_at(&store).map_err(StoreError::failure)?,
            fence: Mutex::new(FenceReconciler::new(&store, spec).map_err(StoreError::failure)?),
            store: Mutex::new(store),
            runtime: OnceLock::new(),
            link: Mutex::default(),
            proxy: proxy::SocketProxy::default(),
            provisioner: Provisioner::new(&state),
            is_retired: AtomicBool::new(false),
            source,
            membership,
            state_dir: state,
            socket,
        });
        agent.provisioner.set_scope(&agent.settings().guard.scope);
        if std::fs::read_dir(agent.state_dir.jobs()).is_ok_and(|mut jobs| jobs.next().is_some()) {
            agent.runtime()?;
        }
        agent.enforce(None);
        if agent.queue.has_live_jobs()? {
            agent.queue_engine()?;
        }
        agent.serve_own_socket(linux::service::listen(&protocol::node::socket_path())?)?;
        agent.start_proxy(listener)?;
        spawn("mounts", linux::disks::orphans::unmount_orphans_forever)?;
        let in_thread = agent.clone();
        spawn("caller", move || in_thread.keep_connected())?;
        let _ = sd_notify::notify(&[sd_notify::NotifyState::Ready]);
        Ok(Self { state: agent, signals })
    }

    /// Joins the site that issued the token, and starts nothing. Returns the machine's name in that site.
    pub fn join_only(source: &ConfigSource, state: &Path, token: JoinToken) -> Result<String, Failure> {
        check_before_joining(source)?;
        let state = StateDir::open(state)?;
        let store = Store::open(&state.store())?;
        let known = store.setting(MEMBERSHIP).map_err(StoreError::failure)?.flatten();
        Ok(join(token, known, &store, &state)?.name)
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.state.settings()
    }

    /// Returns the daemon's address.
    pub fn server(&self) -> &str {
        &self.state.membership.token.address
    }

    /// Runs until SIGTERM or SIGINT, which leave the fence up and the jobs running. SIGHUP makes the node
    /// reconnect, and so read its configuration and discover its hardware again.
    pub fn run(mut self) {
        for _ in self.signals.forever().take_while(|signal| *signal == SIGHUP) {
            self.state.disconnect();
        }
        let _ = std::fs::remove_file(&self.state.socket);
        let _ = std::fs::remove_file(protocol::node::socket_path());
        self.state.queue.shut_down();
        if let Some(Err(failure)) = self.state.runtime.get().map(|runtime| runtime.cgroups.release_if_idle())
        {
            tracing::warn!("{failure}");
        }
    }
}

/// Finds what would keep the node from running, before a token is used up.
fn check_before_joining(source: &ConfigSource) -> Result<(), Failure> {
    if !linux::user::is_root() {
        return Err(Failure::new(Kind::Denied, "only root can run a node").hint("run the command with sudo"));
    }
    Settings::load(source, Default::default()).map(drop)
}

/// Loads the configuration and discovers the hardware. The GPUs get the ids by which the daemon knows them.
fn load_settings(source: &ConfigSource, name: &str, store: &Store) -> Result<Arc<Settings>, Failure> {
    let mut settings =
        Settings::load(source, stored_inventory(store).map_err(StoreError::failure)?)?.without_slurm()?;
    store.save_setting(INVENTORY_KEY, &settings.inventory).map_err(StoreError::failure)?;
    settings.warnings.extend(settings.keys_ignored_on_a_node());
    settings.site.node = model::Node { name: name.into(), ..settings.site.node }.into_remote();
    Ok(settings.into())
}

impl AgentState {
    fn settings(&self) -> Arc<Settings> {
        lock(&self.settings).clone()
    }

    /// Returns the runtime for jobs, and prepares it the first time.
    fn runtime(&self) -> Result<&Arc<LocalRuntime>, Failure> {
        let store = lock(&self.store);
        if let Some(runtime) = self.runtime.get() {
            return Ok(runtime);
        }
        let runtime =
            LocalRuntime::prepare(&store, &self.state_dir, &self.socket).map_err(StoreError::failure)?;
        if let Err(failure) = runtime.cgroups.exempt_from_fence() {
            tracing::warn!("{failure}");
        }
        Ok(self.runtime.get_or_init(|| runtime.into()))
    }

    /// Makes the machine agree with a new spec, which it also stores, or else with the last spec.
    fn enforce(&self, new_spec: Option<EnforcementSpec>) -> Enforced {
        let mut fence = lock(&self.fence);
        let settings = self.settings();
        let new_spec =
            if self.is_retired.load(Ordering::SeqCst) { Some(EnforcementSpec::default()) } else { new_spec };
        if let Some(spec) = new_spec {
            if let Err(error) = lock(&self.store).save_setting(LAST_SPEC, &spec) {
                tracing::warn!("{}", error.failure().message);
            }
            // The GPUs may have changed during maintenance. Connecting again discovers them.
            if fence.spec.releases_driver && !spec.releases_driver {
                self.disconnect();
            }
            fence.spec = spec;
        }
        fence.reconcile(&settings, self.runtime.get().map(Arc::as_ref), &self.store);
        Enforced { spec: fence.spec.clone(), view: fence.view(&settings) }
    }
}

/// Fails unless the owner can log in here and has the same uid here. A node starts nothing as root or as a
/// service, nor with a uid that belongs to someone else on this machine.
fn check_owner(owner: &UnixUser) -> Result<(), Failure> {
    if linux::user::able_to_log_in(&owner.name).is_some_and(|here| here.uid == owner.uid) {
        Ok(())
    } else {
        Err(Failure::new(
            Kind::Denied,
            format!(
                "the job's machine has no user {} with uid {}, or that user is not allowed to log in there",
                owner.name, owner.uid
            ),
        )
        .hint(
            "ask an administrator to create the user there: all machines need the same users, with the same \
             uids",
        ))
    }
}
