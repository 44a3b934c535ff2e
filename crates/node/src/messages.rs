//! The messages between the daemon and a node. Their link carries many streams, and each stream begins with
//! one message that says what it is for.

use std::path::{Path, PathBuf};

use guard::{EnforcementSpec, Observation};
use linux::gpus::{DriverState, NvmlState};
use linux::guard::Process;
use model::text::{is_plain_name, printable};
use model::{Enforcement, Failure, GuardView, Job, Kind, Node, Program, Time, UnixUser};
use provision::machine::{MachineSpec, ProvisionMode};
use provision::slurm::SlurmSetup;
use serde::{Deserialize, Serialize};
use supervisor::JobFolder;

use crate::queue_messages::QueueCall;

/// The version of these messages. Raise it when a change would make either side misread the other.
pub const PROTOCOL_VERSION: u32 = 2;

/// The most characters that are kept of a text that comes from a node.
const MAX_TEXT_LENGTH: usize = 400;
/// The most shortfalls that are kept of those that a node reports.
const MAX_SHORTFALLS: usize = 8;

/// The first message on a stream that a node opens.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StreamHeader {
    /// Introduces the node, with its protocol version and its `NodeDescription`. The description stays
    /// unparsed until the version has been checked. The daemon answers with a result. The node then sends its
    /// reports on this stream, and the daemon answers each with `()`.
    Hello(u32, Box<serde_json::value::RawValue>),
    /// The rest of the stream is a connection that this user has made to the node's socket.
    #[serde(rename = "vouch")]
    Client(UnixUser),
    /// The rest of the stream is a connection that was made to this forwarded port on the node.
    Port(u16),
}

/// A machine's description of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeDescription {
    pub node: Node,
    /// The number of sockets, of cores in each socket, and of threads in each core.
    pub shape: [u32; 3],
    /// The paths of each GPU's device files.
    pub files: Vec<Vec<String>>,
    /// The kernel's boot id.
    pub boot: String,
    pub booted_at: Option<Time>,
    /// The folder that holds the folders of the machine's jobs.
    pub jobs: PathBuf,
}

/// What a node sends the daemon at every interval.
#[derive(Serialize, Deserialize)]
pub struct NodeReport {
    /// The time of the report by the node's own clock, which its fence follows too.
    pub at: Time,
    #[serde(rename = "look")]
    pub observation: Observation,
    pub guard: GuardView,
    /// How the node confines jobs that run outside a queue. It is `None` until the node has had such a job.
    pub enforcement: Option<Enforcement>,
}

/// The first message on a stream that the daemon opens.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeCall {
    /// Gives the node a new spec to enforce. The node answers with a `GuardView`, once its fence agrees.
    #[serde(rename = "brief")]
    Enforce(EnforcementSpec),
    /// Asks a process to end. With `kill`, it kills the process.
    #[serde(rename = "end")]
    EndProcess { process: Process, kill: bool },
    /// Starts a job. The node answers with a result.
    Launch(Box<(Job, Program, model::InheritedContext)>),
    /// The rest of the stream is a connection to the job's supervisor. If the supervisor is gone, the node
    /// sends the reports from its journal instead.
    Follow(Box<Job>),
    /// Removes the job's folder, since the job's end is in the store.
    Forget(Box<Job>),
    /// The rest of the stream is the input and output of the command at the end of the tunnel to this job's
    /// app.
    #[serde(rename = "bridge")]
    AppTunnel(Box<Job>),
    /// A call to the node's own queue.
    Queue(QueueCall),
    /// Opens this file as this user. The node answers with a result, and then serves the file on the stream.
    ReadFile(UnixUser, String),
    /// Looks at this folder, or else at the user's home, as this user. The node answers with a result.
    IdentifyFolder(UnixUser, Option<PathBuf>),
    /// Forwards this port of the node's loopback address to the same port on the daemon's machine. The node
    /// answers with a result.
    Port(u16),
    /// Sets up Slurm on the node if the flag is `true`. The node answers with what changed, or without the
    /// flag, with what would change.
    SetUp(Box<SlurmSetup>, bool),
    /// Makes the node's users agree with the spec. The node answers with a report of what that took, or would
    /// take.
    Provision(Box<MachineSpec>, ProvisionMode),
    /// Updates who may log in, ahead of a `Provision` that has to wait for its turn.
    #[serde(rename = "gate")]
    LoginPolicy(Box<model::LoginPolicy>),
    /// Asks for the names of the node's own users and groups.
    Names,
    /// Asks for the uids and gids that own the entries of these folders.
    FolderOwners(Vec<PathBuf>),
    /// Makes the node lift its fence, forget the daemon, and exit.
    Retire,
}

/// Returns the arguments of the `rota` command that runs beside an app, as the far end of the tunnel to it.
/// `jobs_folder` has the folders of the jobs that are supervised on the app's machine.
pub fn tunnel_arguments(job: &Job, jobs_folder: &Path) -> Vec<String> {
    let mut arguments = vec![protocol::app::tunnel_end::VERB.into(), job.id.to_string()];
    if job.backend.has_supervisor() {
        arguments.push(JobFolder::of(jobs_folder, job).socket().display().to_string());
    }
    arguments
}

impl NodeDescription {
    /// Checks a description that came from the node called `name`, and returns it in the form that the daemon
    /// uses. A node may describe only its own machine, and the names in it end up in Slurm's configuration.
    pub fn validate(mut self, name: &str) -> Result<Self, Failure> {
        let Node { host, features, gpus, .. } = &self.node;
        let is_valid = gpus.len() <= Node::MAX_GPUS
            && gpus.len() == self.files.len()
            && (0..).zip(gpus).all(|(index, gpu)| gpu.index == index && is_plain_name(&gpu.kind))
            && host.split('.').chain(features.iter().map(String::as_str)).all(is_plain_name)
            && !host.starts_with('-')
            && self.shape.iter().all(|count| (1..=1024).contains(count))
            && self.files.iter().flatten().all(|path| linux::files::is_plain_path(path.as_ref()));
        if !is_valid {
            return Err(Failure::new(
                Kind::Input,
                "the node's host name, or the name of one of its features, GPUs or devices, is not valid",
            )
            .hint(model::text::PLAIN_NAME_HINT));
        }
        for gpu in &mut self.node.gpus {
            gpu.model = printable(&gpu.model).into();
            if gpu.index as usize >= Node::MAX_SHARED_GPUS {
                gpu.shards = 0;
            }
            gpu.hardware.pci_address = gpu.hardware.pci_address.take().map(sanitize);
        }
        self.node = Node { name: name.into(), cores: Vec::new(), queue: model::NodeQueue::None, ..self.node }
            .into_remote();
        Ok(self)
    }
}

/// Makes a text from a node printable and short, because it is shown on everyone's terminal.
fn sanitize(text: String) -> String {
    printable(&text).chars().take(MAX_TEXT_LENGTH).collect()
}

pub(crate) fn sanitize_guard_view(guard: GuardView) -> GuardView {
    let shortfalls = guard.shortfalls.into_iter().take(MAX_SHORTFALLS).map(sanitize).collect();
    GuardView {
        scope: guard.scope.map(sanitize),
        caps: guard.caps.map(sanitize),
        shortfalls,
        readings: Vec::new(),
        ..guard
    }
}

pub(crate) fn sanitize_enforcement(enforcement: Enforcement) -> Enforcement {
    Enforcement {
        mechanism: enforcement.mechanism.map(sanitize),
        shortfall: enforcement.shortfall.map(sanitize),
        ..enforcement
    }
}

pub(crate) fn sanitize_driver(driver: DriverState) -> DriverState {
    let nvml = match driver.nvml {
        NvmlState::Failing(why) => NvmlState::Failing(sanitize(why)),
        state => state,
    };
    DriverState { nvml, cuda_error: driver.cuda_error.map(sanitize) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_can_neither_pass_for_another_nor_write_slurms_configuration() {
        let node = Node {
            name: "node1".into(),
            host: "gpu2.lab".into(),
            gpus: linux::gpus::simulated(0),
            ..Node::default()
        };
        let files = vec![vec!["/dev/nvidia0".into()]; node.gpus.len()];
        let honest = NodeDescription {
            node,
            shape: [1; 3],
            files,
            boot: String::new(),
            booted_at: None,
            jobs: PathBuf::new(),
        };
        let known = honest.clone().validate("node2").unwrap().node;
        assert_eq!((&*known.name, &*known.gpus[1].id.0), ("node2", "node2:1"));
        let forgeries: [fn(&mut NodeDescription); 3] = [
            |inventory| inventory.node.host += "\nProlog=/tmp/x",
            |inventory| inventory.node.gpus[0].kind += "\" }",
            |inventory| inventory.files[0][0] += " Count=9",
        ];
        for forge in forgeries {
            let mut forged = honest.clone();
            forge(&mut forged);
            assert!(forged.validate("node2").is_err());
        }
    }
}
