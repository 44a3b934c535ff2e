//! The daemon's side of its nodes: which nodes there are, what they last reported, and calls to them.

mod calls;
mod registry;

use std::collections::HashMap;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use guard::{EnforcementSpec, Observation};
use link::{Fingerprint, Key, Link};
use linux::guard::Process;
use linux::machine;
use linux::threads::lock;
use model::{ClusterStatus, Enforcement, Failure, GuardView, Kind, Node, NodeContact, OrFail, Span, Time};
use protocol::MessageStream;
use serde::de::DeserializeOwned;
use store::{Store, StoreError};

use self::calls::{receive_by, send_call};
use self::registry::{NodeRegistry, digest_of};
use crate::messages::{self, NodeCall, NodeDescription, NodeReport};

pub use self::calls::PendingCalls;
pub use self::registry::JoinToken;

/// The key of the setting that holds the [`NodeRegistry`].
const REGISTRY: &str = "nodes";
/// How long the daemon waits for the nodes to confirm a new spec. The answer to a booking waits for that too.
const SPEC_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_INVITATION_LIFETIME: Span = Span::days(30);
/// A node whose clock differs from the daemon's by more than this is shown with a warning.
const MAX_CLOCK_SKEW: Span = Span::seconds(5);

/// The site's nodes, as the daemon knows them.
pub struct Fleet {
    store: Arc<Mutex<Store>>,
    registry: Mutex<NodeRegistry>,
    /// The port on which the daemon listens for nodes, and the fingerprint of its key. It is unset until the
    /// daemon listens.
    endpoint: OnceLock<(u16, Fingerprint)>,
    /// The state of each node, by name.
    states: Mutex<HashMap<String, NodeState>>,
}

/// What the daemon knows about one node.
#[derive(Default)]
struct NodeState {
    /// The link to the node, or `None` while the node is cut off.
    link: Option<Arc<Link>>,
    /// When the link was lost. For a node that has not connected yet, it is when the daemon started.
    lost_at: Time,
    is_loss_reported: bool,
    inventory: Option<NodeDescription>,
    /// The latest observation, and when it arrived.
    observation: Option<(Time, Observation)>,
    guard: GuardView,
    enforcement: Option<Enforcement>,
    clock_skew: Span,
    /// The last spec that was sent to the node.
    spec: Option<EnforcementSpec>,
}

impl NodeState {
    fn has_link(&self, link: &Arc<Link>) -> bool {
        self.link.as_ref().is_some_and(|own| Arc::ptr_eq(own, link))
    }
}

impl Fleet {
    /// Loads the registry. The nodes in `joined` count as cut off until they connect.
    pub fn new(store: Arc<Mutex<Store>>, joined: &[Node]) -> Result<Self, Failure> {
        let registry = lock(&store).setting(REGISTRY).map_err(StoreError::failure)?.unwrap_or_default();
        let states = joined
            .iter()
            .map(|node| (node.name.clone(), NodeState { lost_at: machine::now(), ..NodeState::default() }));
        Ok(Self {
            store,
            registry: Mutex::new(registry),
            endpoint: OnceLock::new(),
            states: Mutex::new(states.collect()),
        })
    }

    /// Starts to listen for nodes, unless it listens already. `welcome` is called with the name, the key and
    /// the link of each node that is admitted.
    pub fn listen(
        self: &Arc<Self>,
        address: SocketAddr,
        welcome: impl Fn(String, Fingerprint, Link) + Send + Sync + 'static,
    ) -> Result<(), Failure> {
        if self.endpoint.get().is_some() {
            return Ok(());
        }
        let action = || format!("listen for nodes on {address}");
        if !linux::user::is_root() {
            return Err(Failure::new(
                Kind::Denied,
                "the Rota daemon must run as root before other machines (nodes) can join it",
            )
            .hint(
                "run the daemon as root; or, to use only this machine, remove the key `listen` under \
                 [cluster]",
            ));
        }
        let new = Key::generate().or_cannot(action)?;
        let secret = self.change_registry(|registry| {
            if registry.secret_key.is_empty() {
                registry.secret_key = new;
            }
            registry.secret_key.clone()
        })?;
        let key = Key::read(&secret).or_cannot(action)?;
        let listener = TcpListener::bind(address).or_cannot(action)?;
        let port = listener.local_addr().or_cannot(action)?.port();
        let admitting = self.clone();
        link::listen(listener, &key, move |key, secret| admitting.admit(key, secret), welcome)
            .or_cannot(action)?;
        self.endpoint.get_or_init(|| (port, key.fingerprint()));
        Ok(())
    }

    /// Returns the name of the node that connects with this key and secret, or why it is refused.
    fn admit(&self, key: Fingerprint, secret: &str) -> Result<String, String> {
        // The store is written only for a valid invitation, so that a stranger can't make the daemon write.
        let is_invited =
            lock(&self.registry).invitations.values().any(|(digest, _)| *digest == digest_of(secret));
        let admit = |registry: &mut NodeRegistry| registry.admit(key, secret, machine::now());
        let admitted = if is_invited {
            self.change_registry(admit).map_err(|failure| failure.message)?
        } else {
            admit(&mut lock(&self.registry))
        };
        Ok(admitted?)
    }

    /// Applies a change to the registry. The change takes effect only if it can be stored.
    fn change_registry<T>(&self, change: impl FnOnce(&mut NodeRegistry) -> T) -> Result<T, Failure> {
        let mut registry = lock(&self.registry);
        let mut changed = registry.clone();
        let done = change(&mut changed);
        lock(&self.store).save_setting(REGISTRY, &changed).map_err(StoreError::failure)?;
        *registry = changed;
        Ok(done)
    }

    /// Makes the token with which a machine can join under this name. `host` is the address at which nodes
    /// reach this machine.
    pub fn invite(&self, name: &str, host: &str, lifetime: Span) -> Result<JoinToken, Failure> {
        let &(port, server) = self.endpoint.get().ok_or_else(|| {
            Failure::new(Kind::Unsupported, "the Rota daemon does not listen for nodes").hint(
                "add listen = \"0.0.0.0:8741\" under [cluster] in the configuration, and run \
                 `sudo systemctl reload rota`",
            )
        })?;
        if lifetime > MAX_INVITATION_LIFETIME {
            let message =
                format!("a token for joining the cluster can be valid for at most {MAX_INVITATION_LIFETIME}");
            return Err(Failure::new(Kind::Input, message).hint("give a shorter time with --for"));
        }
        let secret: String = linux::random::secret()?.chars().take(32).collect();
        self.change_registry(|registry| {
            registry.invitations.insert(name.into(), (digest_of(&secret), machine::now() + lifetime))
        })?;
        Ok(JoinToken {
            address: if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") },
            server,
            secret,
        })
    }

    /// Revokes a node's key and invitation, and closes its link. Returns whether it had a key or an
    /// invitation.
    pub fn revoke(&self, name: &str) -> Result<bool, Failure> {
        let was_known = self.change_registry(|registry| {
            let was_invited = registry.invitations.remove(name).is_some();
            let was_member = registry.members.remove(name).is_some();
            was_invited || was_member
        })?;
        if let Some(link) = lock(&self.states).get(name).and_then(|state| state.link.as_ref()) {
            link.close();
        }
        Ok(was_known)
    }

    /// Drops the state of a node that has left the site.
    pub fn forget(&self, name: &str) {
        lock(&self.states).remove(name);
    }

    /// Records a node's new link, and closes any earlier one. Returns `false`, and records nothing, if the
    /// node's key has been revoked since it was admitted.
    pub fn register_link(
        &self,
        name: &str,
        key: Fingerprint,
        link: &Arc<Link>,
        inventory: NodeDescription,
    ) -> bool {
        let registry = lock(&self.registry);
        let state =
            NodeState { link: Some(link.clone()), inventory: Some(inventory), ..NodeState::default() };
        let is_member = registry.members.get(name) == Some(&key);
        if is_member
            && let Some(earlier) = lock(&self.states).insert(name.into(), state).and_then(|old| old.link)
        {
            earlier.close();
        }
        is_member
    }

    /// Returns whether `link` is open, and is the node's current link.
    pub fn is_linked(&self, name: &str, link: &Arc<Link>) -> bool {
        link.is_open() && lock(&self.states).get(name).is_some_and(|state| state.has_link(link))
    }

    /// Closes a link. If it was the node's current link, the node counts as cut off.
    pub fn close_link(&self, name: &str, link: &Arc<Link>) {
        link.close();
        if let Some(state) = lock(&self.states).get_mut(name)
            && state.has_link(link)
        {
            tracing::warn!("{name} is unreachable");
            state.link = None;
            state.lost_at = machine::now();
            state.observation = None;
        }
    }

    /// Records a node's report, for the guard's next round.
    pub fn record_report(&self, name: &str, report: NodeReport) {
        let NodeReport { at, mut observation, guard, enforcement } = report;
        let now = machine::now();
        let mut states = lock(&self.states);
        let Some(state) = states.get_mut(name) else { return };
        // An XID error is reported only once, and the guard may not have made a round since the last report.
        if let Some((_, earlier)) = state.observation.take() {
            for ((sample, _), (earlier_sample, _)) in observation.gpus.iter_mut().zip(earlier.gpus) {
                sample.xids.extend(earlier_sample.xids);
            }
        }
        observation.driver = messages::sanitize_driver(observation.driver);
        state.observation = Some((now, observation));
        state.guard = messages::sanitize_guard_view(guard);
        state.enforcement = enforcement.map(messages::sanitize_enforcement);
        state.clock_skew = now.since(at).max(at.since(now));
    }

    /// Returns the names of the nodes that have joined, and are not connected now.
    pub fn unreachable_nodes(&self) -> Vec<String> {
        lock(&self.states)
            .iter()
            .filter(|(_, state)| state.link.is_none())
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Returns a node's description of itself. It fails if the node is cut off.
    pub fn description(&self, name: &str) -> Result<NodeDescription, Failure> {
        lock(&self.states)
            .get(name)
            .and_then(|state| state.link.as_ref().and(state.inventory.clone()))
            .ok_or_else(|| unreachable(name))
    }

    /// Sends a call to a node, and returns the stream on which the node answers.
    pub fn open(&self, node: &str, call: &NodeCall) -> Result<UnixStream, Failure> {
        let link = lock(&self.states).get(node).and_then(|state| state.link.clone());
        link.and_then(|link| send_call(&link, call).ok()).ok_or_else(|| unreachable(node))
    }

    /// Sends a call to each of these nodes, without waiting for their answers.
    pub fn call_all(&self, nodes: Vec<String>, call: &NodeCall) -> PendingCalls {
        let mut calls = PendingCalls::default();
        for node in nodes {
            let stream = self.open(&node, call).ok();
            calls.add(node, stream);
        }
        calls
    }

    /// Sends a call that the node answers with a result, and waits for that result for as long as the link
    /// lasts.
    pub fn call<T: DeserializeOwned>(&self, node: &str, call: &NodeCall) -> Result<T, Failure> {
        let lost = |_| {
            Failure::new(
                Kind::OutcomeUnknown,
                format!("the connection to {node} was lost before it answered"),
            )
            .hint("the request may have worked, so check its result before you repeat it")
        };
        MessageStream::new(self.open(node, call)?)
            .receive::<Result<T, Failure>>()
            .map_err(lost)?
            .map_err(|failure| failure.at(node))
    }

    /// Sends a node its spec, if the node is connected and the spec has changed. Returns the stream for the
    /// answer.
    fn send_spec(&self, node: &Node, spec_for: &dyn Fn(&Node) -> EnforcementSpec) -> Option<UnixStream> {
        let mut states = lock(&self.states);
        let state = states.get_mut(&node.name)?;
        let link = state.link.clone()?;
        let spec = spec_for(node);
        if state.spec.as_ref() == Some(&spec) {
            return None;
        }
        state.spec = Some(spec.clone());
        drop(states);
        let sent = send_call(&link, &NodeCall::Enforce(spec));
        if sent.is_err() {
            // The node then connects again, and gets the spec on its new link.
            link.close();
        }
        sent.ok()
    }
}

impl guard::RemoteMachines for Fleet {
    fn take_observations(&self) -> HashMap<String, Option<(Time, Observation)>> {
        let mut observations = HashMap::new();
        for (name, state) in lock(&self.states).iter_mut() {
            observations.insert(name.clone(), state.observation.clone());
            if let Some((_, kept)) = &mut state.observation {
                for (sample, _) in &mut kept.gpus {
                    sample.xids.clear();
                }
            }
        }
        observations
    }

    fn send_specs(&self, nodes: &[Node], spec_for: &dyn Fn(&Node) -> EnforcementSpec) {
        let sent: Vec<(&Node, UnixStream)> =
            nodes.iter().filter_map(|node| Some((node, self.send_spec(node, spec_for)?))).collect();
        let deadline = Instant::now() + SPEC_TIMEOUT;
        for (node, stream) in sent {
            if let Some(view) = receive_by(stream, deadline)
                && let Some(state) = lock(&self.states).get_mut(&node.name)
            {
                state.guard = messages::sanitize_guard_view(view);
            }
        }
    }

    fn end_process(&self, node: &str, process: &Process, kill: bool) {
        // If this call is lost, the process is still there in a later round, and is killed then.
        let _ = self.open(node, &NodeCall::EndProcess { process: process.clone(), kill });
    }

    fn take_losses(&self, before: Time) -> Vec<(String, Time)> {
        let mut losses = Vec::new();
        for (name, state) in lock(&self.states).iter_mut() {
            if state.link.is_none() && state.lost_at < before && !state.is_loss_reported {
                state.is_loss_reported = true;
                losses.push((name.clone(), state.lost_at));
            }
        }
        losses
    }

    fn booted_at(&self, name: &str) -> Option<Time> {
        self.description(name).ok()?.booted_at
    }

    fn describe(&self, cluster: &mut ClusterStatus) {
        let states = lock(&self.states);
        for node in &cluster.site.other_nodes {
            let machine = cluster.machines.entry(node.name.clone()).or_default();
            if !node.has_supervised_jobs() {
                machine.enforcement.clone_from(&cluster.enforcement);
            }
            let Some(state) = states.get(&node.name) else {
                machine.contact = NodeContact::None;
                continue;
            };
            machine.contact =
                if state.link.is_some() { NodeContact::Up } else { NodeContact::Lost(state.lost_at) };
            machine.guard.clone_from(&state.guard);
            if state.clock_skew > MAX_CLOCK_SKEW {
                let skew = state.clock_skew.roughly();
                machine.guard.shortfalls.push(format!(
                    "this machine's clock is wrong by {skew}, so it allows and blocks the use of booked GPUs \
                     at the wrong times"
                ));
            }
            if node.has_supervised_jobs()
                && let Some(enforcement) = &state.enforcement
            {
                machine.enforcement.clone_from(enforcement);
            }
        }
    }
}

fn unreachable(node: &str) -> Failure {
    Failure::new(Kind::Unreachable, format!("{node} is unreachable"))
        .hint("ask an administrator to run `systemctl status rota-node` on that machine")
}
