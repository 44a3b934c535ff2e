//! Answering requests on the daemon's socket, with a thread for each connection.

mod admin;
mod bookings;
mod connection;
mod examination;
mod listing;
mod machines;
mod nodes;
mod people;
mod portal;
mod rations;
mod signin;
mod usage;
mod watch;

use std::collections::{BTreeSet, HashMap};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use api::socket::Peer;
use api::{Action, Reply, Wire};
use host::machine;
use model::{Cluster, Failure, JobId, Kind, Mode, Time, Uid};

pub(crate) use self::bookings::{members, unknown};
use self::connection::Connection;
use self::rations::Rations;
use crate::access::{Caller, Deed};

use crate::bridges::Bridges;
use crate::engine::Engine;
use crate::fleet::Fleet;
use crate::guard::Guard;
use crate::people::{Office, Registry};
use crate::portal::{Oidc, Passes, Portal};
use crate::ports::Ports;
use crate::provision::Provisioner;
use crate::steward::Steward;
use crate::store::{History, Store};
use crate::sync::{Hub, lock};

/// So that no one user can take all the daemon's threads.
const MOST_CONNECTIONS_EACH: usize = 1024;
const LAST_PLAIN_UID: Uid = Uid(65_535);
/// How long a client may leave a reply unread.
const WRITE_PATIENCE: Duration = Duration::from_secs(60);
/// How long after a restart a waiting interactive job may be without its client.
const TETHER_PATIENCE: Duration = Duration::from_secs(30);

/// How long after its last client a daemon that was started on demand is still needed.
const GUEST_STAYS: model::Span = model::Span::minutes(15);

pub(crate) struct Service {
    pub engine: Arc<dyn Engine>,
    pub hub: Arc<Hub>,
    pub guard: Arc<Guard>,
    fleet: Arc<Fleet>,
    bridges: Bridges,
    storage: Arc<crate::storage::Storage>,
    ports: Ports,
    history: History,
    steward: Arc<Steward>,
    pub portal: Arc<Portal>,
    passes: Passes,
    people: Arc<Registry>,
    oidc: Oidc,
    places: Places,
    started_at: Time,
    last_client: Mutex<Time>,
    setting_up: Mutex<()>,
    /// The daemon is to start anew once it has stopped.
    pub restarts: AtomicBool,
    connections: Mutex<HashMap<Sitter, usize>>,
    rations: Rations,
    /// Waiting interactive jobs from before a restart whose clients have yet to come back.
    untethered: Mutex<BTreeSet<JobId>>,
}

/// What a [`Service`] is made of.
pub(crate) struct Parts {
    pub engine: Arc<dyn Engine>,
    pub guard: Arc<Guard>,
    pub fleet: Arc<Fleet>,
    pub ports: Ports,
    pub history: History,
    pub steward: Arc<Steward>,
    pub hub: Arc<Hub>,
    pub passes: Passes,
    pub store: Arc<Mutex<Store>>,
    pub here: Provisioner,
    pub places: Places,
}

/// Where users' commands find the daemon and the program.
pub(crate) struct Places {
    pub socket: PathBuf,
    pub rota: PathBuf,
    pub state: PathBuf,
}

/// Who says who is asking.
enum Origin {
    Here(Peer),
    /// With whether they are an ordinary person.
    Node(String, (Peer, bool)),
}

/// Counts a connection for as long as it lives.
struct Seat(Arc<Service>, Sitter);

/// With the node that they came through, so that none can take another machine's seats.
type Sitter = (Uid, Option<String>);

impl Drop for Seat {
    fn drop(&mut self) {
        lock(&self.0.connections).entry(self.1.clone()).and_modify(|count| *count -= 1);
        *lock(&self.0.last_client) = machine::now();
    }
}

impl Service {
    pub fn new(
        Parts { engine, guard, fleet, ports, history, steward, hub, passes, store, here, places }: Parts,
    ) -> Result<Self, Failure> {
        let portal = Portal::start(hub.clone(), &places.socket);
        let waiting = engine
            .list(&api::Query::default())?
            .filter(|view| view.job.spec.mode == Mode::Interactive && view.job.is_pending());
        let untethered = Mutex::new(waiting.map(|view| view.job.id).collect());
        let office = Office {
            hub: hub.clone(),
            engine: engine.clone(),
            steward: steward.clone(),
            guard: guard.clone(),
            fleet: fleet.clone(),
            portal: portal.clone(),
            passes: passes.clone(),
            store,
            here,
        };
        Ok(Self {
            people: Registry::start(office)?,
            storage: crate::storage::Storage::start(hub.clone(), guard.clone(), engine.clone())?,
            bridges: Bridges::new(hub.clone(), engine.clone(), fleet.clone()),
            fleet,
            started_at: machine::now(),
            last_client: Mutex::new(machine::now()),
            setting_up: Mutex::default(),
            restarts: AtomicBool::new(false),
            engine,
            history,
            steward,
            hub,
            guard,
            ports,
            portal,
            passes,
            places,
            oidc: Oidc::default(),
            connections: Mutex::default(),
            rations: Rations::default(),
            untethered,
        })
    }

    pub fn cluster(&self) -> Result<Cluster, Failure> {
        let settings = self.hub.settings();
        let mut cluster = Cluster {
            site: settings.site.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            abilities: self.engine.abilities(),
            here: settings.site.node.name.clone(),
            administrators: settings.administrators.names.clone(),
            daemon: api::socket::own_uid(),
            started_at: self.started_at,
            booted_at: machine::booted_at(),
            load: machine::load(),
            free_memory: machine::available_memory(),
            system: machine::system(),
            ..self.engine.cluster()?
        };
        self.guard.describe(&mut cluster);
        Ok(cluster)
    }

    pub fn reload(self: &Arc<Self>) -> Result<(), Failure> {
        self.steward.reload()?;
        self.guard.update_fence();
        self.portal.update();
        self.listen_for_nodes()
    }

    pub fn serve(self: Arc<Self>, listener: &UnixListener) {
        if !lock(&self.untethered).is_empty() {
            let service = self.clone();
            thread::spawn(move || service.cancel_abandoned());
        }
        loop {
            if let Err(error) = listener
                .accept()
                .and_then(|(stream, _)| Ok((Origin::Here(api::socket::peer(&stream)?), stream)))
                .and_then(|(origin, stream)| self.admit(stream, origin))
            {
                tracing::warn!("cannot accept a connection: {error}");
                // Out of descriptors or threads, trying again at once would only spin.
                thread::sleep(Duration::from_millis(100));
            }
        }
    }

    fn admit(self: &Arc<Self>, stream: UnixStream, origin: Origin) -> std::io::Result<()> {
        let (Origin::Here(peer) | Origin::Node(_, (peer, _))) = origin;
        stream.set_write_timeout(Some(WRITE_PATIENCE))?;
        let mut wire = Wire::new(stream);
        // Someone's containers have thousands of ids, which are all theirs.
        let owner = (peer.uid > LAST_PLAIN_UID).then(|| host::user::Subordinates::read().owner(peer.uid));
        let sitter = (
            owner.flatten().unwrap_or(peer.uid),
            if let Origin::Node(name, _) = &origin { Some(name.clone()) } else { None },
        );
        let open =
            *lock(&self.connections).entry(sitter.clone()).and_modify(|count| *count += 1).or_insert(1);
        let seat = Seat(self.clone(), sitter);
        if open > MOST_CONNECTIONS_EACH {
            let message =
                format!("you have {MOST_CONNECTIONS_EACH} connections to the daemon, which is the limit");
            let _ = wire.send(&Reply::Failed(
                Failure::new(Kind::Unreachable, message).hint("wait for some of your commands to end"),
            ));
            return Ok(());
        }
        let serve = move || {
            let service = &seat.0;
            let settings = Arc::downgrade(&service.hub.settings());
            let (caller, machine) = match origin {
                Origin::Here(_) => (service.caller(peer), None),
                Origin::Node(name, (_, is_a_person)) => {
                    (service.caller(peer).vouched_for(is_a_person), Some(name))
                }
            };
            match caller.check(Deed::Connect) {
                Ok(()) => Connection::new(service, (caller, settings), machine, wire).run(),
                Err(denial) => drop(wire.send(&Reply::Failed(denial))),
            }
            drop(seat);
        };
        thread::Builder::new().name("client".into()).spawn(serve).map(drop)
    }

    pub fn is_needed(&self) -> bool {
        let (now, clients) = (machine::now(), lock(&self.connections).values().any(|count| *count > 0));
        let jobs = self.engine.jobs(&api::Query::default()).unwrap_or_default();
        clients
            || jobs.iter().any(|view| view.job.spec.purpose.is_some())
            || now.since(*lock(&self.last_client)) < GUEST_STAYS
    }

    fn caller(&self, peer: Peer) -> Caller {
        Caller::new(peer, &self.hub.settings())
    }

    fn cancel_abandoned(&self) {
        thread::sleep(TETHER_PATIENCE);
        let abandoned = std::mem::take(&mut *lock(&self.untethered));
        let daemon = self.caller(Peer { uid: api::socket::own_uid(), gid: model::Gid(0), pid: 0 });
        if let Err(failure) =
            self.engine.control(&daemon, abandoned.into_iter().map(Into::into).collect(), &Action::Cancel)
        {
            tracing::warn!("cannot cancel abandoned interactive jobs: {failure}");
        }
    }
}
