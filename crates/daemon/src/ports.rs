//! Each person's permanent port for apps. The daemon holds the port so that nobody else can take it.
//!
//! When a connection arrives, a relay process that runs as the port's owner passes it on to the app.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use context::Context;
use linux::threads::{lock, spawn};
use linux::user::Identity;
use model::{Failure, Kind, OrFail, Uid, UnixUser};
use protocol::MessageStream;
use store::{StateDir, StoreError};
use supervisor::{Port, Worker};

/// The key in the store under which the assigned ports are kept.
const ASSIGNMENTS_KEY: &str = "ports";
/// Keeps a relay that can't start, or that its owner keeps killing, from making the daemon spin.
const RELAY_RESTART_DELAY: Duration = Duration::from_millis(200);

/// The ports that have been assigned to people.
pub struct Ports {
    context: Arc<Context>,
    relay_cgroup: linux::cgroup::Cgroup,
    /// The folder of the sockets on which each relay waits to hand its port to the next daemon.
    relays: PathBuf,
    /// The folder of the jobs, in which relays look for apps.
    jobs_folder: PathBuf,
    /// The daemon's socket, through which relays reach apps on other machines.
    daemon_socket: PathBuf,
    /// The users whose ports this daemon holds.
    held: Mutex<BTreeSet<Uid>>,
}

impl Ports {
    /// Takes back the ports that were assigned before the daemon started.
    pub fn start(
        context: Arc<Context>,
        relay_cgroup: linux::cgroup::Cgroup,
        state: &StateDir,
        socket: &Path,
    ) -> Result<Self, Failure> {
        let ports = Self {
            context,
            relay_cgroup,
            relays: state.relays(),
            jobs_folder: state.jobs(),
            daemon_socket: socket.into(),
            held: Mutex::default(),
        };
        for (owner, number) in ports.assignments()? {
            match ports.regain(&owner, number) {
                Some((port, relay)) => ports.hold(&mut lock(&ports.held), owner, port, relay)?,
                None => tracing::warn!(
                    "another program is using {}'s app port, {number}; their next app will get a new port",
                    owner.name
                ),
            }
        }
        Ok(ports)
    }

    /// Returns this person's port, and assigns one if they have none or have lost it.
    pub fn port_for(&self, owner: UnixUser) -> Result<u16, Failure> {
        let mut held = lock(&self.held);
        let mut assignments = self.assignments()?;
        let settings = self.context.settings();
        let previous = assignments
            .iter()
            .position(|(other, _)| other.uid == owner.uid)
            .map(|index| assignments.remove(index).1);
        if let Some(number) = previous
            && held.contains(&owner.uid)
        {
            return Ok(number);
        }
        let listen = settings.ports.listen;
        let first = settings.ports.first;
        let unused = (first..=u16::MAX).filter(|number| assignments.iter().all(|(_, other)| other != number));
        let regained = previous.and_then(|number| Some((number, self.regain(&owner, number)?)));
        let found = regained.or_else(|| {
            unused.into_iter().find_map(|number| Some((number, (Port::bind(listen, number).ok()?, None))))
        });
        let (number, (port, relay)) = found.ok_or_else(|| {
            Failure::new(
                Kind::System,
                format!("there is no free port for your app on {listen}, starting from port {first}"),
            )
            .hint(
                "ask an administrator to check the keys `listen` and `first_port` under [apps] in the \
                 configuration",
            )
        })?;
        assignments.push((owner.clone(), number));
        self.context.store().save_setting(ASSIGNMENTS_KEY, &assignments).map_err(StoreError::failure)?;
        self.hold(&mut held, owner, port, relay)?;
        Ok(number)
    }

    /// Returns the numbers of the ports that the daemon holds.
    pub fn held(&self) -> Result<Vec<u16>, Failure> {
        let held = lock(&self.held);
        Ok(self
            .assignments()?
            .into_iter()
            .filter(|(owner, _)| held.contains(&owner.uid))
            .map(|(_, number)| number)
            .collect())
    }

    /// Returns each assigned port with its owner, whether or not the daemon holds it.
    fn assignments(&self) -> Result<Vec<(UnixUser, u16)>, Failure> {
        Ok(self.context.store().setting(ASSIGNMENTS_KEY).map_err(StoreError::failure)?.unwrap_or_default())
    }

    /// Takes a port back from the relay that an earlier daemon left running, or else binds it. Returns the
    /// port with the connection to that relay, if there is one.
    fn regain(&self, owner: &UnixUser, number: u16) -> Option<(Port, Option<MessageStream>)> {
        let from_relay =
            Port::take_over(&self.relay_socket(owner), number).map(|(port, relay)| (port, Some(relay)));
        from_relay.or_else(|| Some((Port::bind(self.context.settings().ports.listen, number).ok()?, None)))
    }

    fn relay_socket(&self, owner: &UnixUser) -> PathBuf {
        self.relays.join(owner.uid.to_string())
    }

    /// Starts the thread that holds a port, and that starts a relay whenever a connection arrives and no
    /// relay is running.
    fn hold(
        &self,
        held: &mut BTreeSet<Uid>,
        owner: UnixUser,
        port: Port,
        relay: Option<MessageStream>,
    ) -> Result<(), Failure> {
        let uid = owner.uid;
        let relay_cgroup = self.relay_cgroup.clone();
        let socket = self.relay_socket(&owner);
        let jobs_folder = self.jobs_folder.clone();
        let daemon_socket = self.daemon_socket.clone();
        let run_relay = move |port: &Port| -> Result<(), Failure> {
            let _ = std::fs::remove_file(&socket);
            let handover =
                protocol::socket::bind(&socket).or_cannot(|| format!("listen on {}", socket.display()))?;
            let mut relay = Worker::start(&relay_cgroup)?;
            relay.start_relay(
                Identity::of(&owner)?,
                jobs_folder.clone(),
                daemon_socket.clone(),
                port,
                handover,
            )?;
            await_end(relay.wire());
            Ok(())
        };
        spawn("port", move || {
            if let Some(mut relay) = relay {
                await_end(&mut relay);
            }
            loop {
                port.wait_for_connection();
                if let Err(failure) = run_relay(&port) {
                    tracing::warn!("cannot forward the app port of uid {uid}: {failure}");
                    port.reject_connections();
                }
                std::thread::sleep(RELAY_RESTART_DELAY);
            }
        })?;
        held.insert(uid);
        Ok(())
    }
}

fn await_end(relay: &mut MessageStream) {
    while relay.receive::<()>().is_ok() {}
}
