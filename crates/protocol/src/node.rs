//! What `rota node` answers by itself, on a socket beside the one that it forwards to the daemon. It works
//! while the node is cut off.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use model::{Failure, Job, Node, OrFail, Submission};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{HealthReport, MessageStream, socket};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

/// A request to the node on this machine. Each is answered with a `Result`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeRequest {
    /// Asks for the [`NodeStatus`].
    Status,
    /// Asks for the [`NodeHealth`].
    Health,
    /// Runs a test job of root's, which needs no booking, and is answered with the job once it has ended.
    RunTestJob(Box<Submission>),
}

/// Which site a node belongs to, and whether it can reach that site's daemon.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeStatus {
    pub name: String,
    /// The daemon's host and port.
    pub server: String,
    /// The fingerprint of the daemon's key.
    pub server_key: Vec<u8>,
    /// Why the node is cut off, or `None` if it is in touch.
    pub problem: Option<Failure>,
}

/// The result of a node's check of its own machine.
#[derive(Debug, Serialize, Deserialize)]
pub struct NodeHealth {
    pub node: Node,
    pub report: HealthReport,
}

/// Returns the path of the node's own socket.
pub fn socket_path() -> PathBuf {
    socket::from_environment().unwrap_or(socket::SYSTEM_SOCKET.into()).with_extension("node")
}

/// Returns the status of the node on this machine. Fails if none runs here.
pub fn status() -> Result<NodeStatus, Failure> {
    call(&NodeRequest::Status, ANSWER_TIMEOUT)
}

pub fn health() -> Result<NodeHealth, Failure> {
    call(&NodeRequest::Health, ANSWER_TIMEOUT)
}

pub fn run_test_job(submission: Submission, timeout: Duration) -> Result<Job, Failure> {
    call(&NodeRequest::RunTestJob(submission.into()), timeout)
}

/// Returns the name by which the site knows this machine, if it is a node. The node is asked only once.
pub fn own_name() -> Option<&'static str> {
    static NAME: OnceLock<Option<String>> = OnceLock::new();
    NAME.get_or_init(|| status().ok().map(|status| status.name)).as_deref()
}

fn call<T: DeserializeOwned>(request: &NodeRequest, timeout: Duration) -> Result<T, Failure> {
    let ask = || {
        let mut wire = MessageStream::new(socket::connect_with_timeout(&socket_path(), timeout)?);
        wire.send(request)?;
        wire.receive::<Result<T, Failure>>()
    };
    ask().or_cannot(|| "contact `rota node` on this machine")?
}

/// The default state folder of `rota node`.
pub const STATE_FOLDER: &str = "/var/lib/rota/node";
/// The name of a file in that folder. It exists from the node's retirement until the node joins again.
pub const RETIRED_MARK: &str = "retired";

/// Returns what to do on this machine, if it is a node that was retired.
pub fn advice_if_retired() -> Option<&'static str> {
    std::path::Path::new(STATE_FOLDER).join(RETIRED_MARK).exists().then_some(
        "this machine was retired, so Rota no longer runs here: use one of the lab's other machines\n\
         an administrator can run `sudo rota node join` with a new token to add the machine again, or `sudo \
         systemctl disable rota-node && sudo systemctl enable --now rota` to use the machine on its own",
    )
}
