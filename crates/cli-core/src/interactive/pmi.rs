//! Serves the Process Management Interface (PMI), through which the ranks of an MPI program find each other.
//!
//! Each task has a socket. The ranks publish their addresses as keys and values, meet at a barrier, and then
//! read each other's. As under Slurm's `pmi2`, a task may speak version 1 or version 2.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Barrier, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use model::{Environment, JobId, Step};
use protocol::supervisor::TaskSpec;

/// The longest request that is read.
const MAX_REQUEST_BYTES: u64 = 64 << 10;
/// In version 2, each message begins with its length, in this many characters.
const LENGTH_BYTES: usize = 6;

/// The keys and values of one request. The key `cmd` names its kind.
type Request = HashMap<String, String>;

/// The server of one step.
pub(super) struct PmiServer {
    name: String,
    size: u32,
    barrier: Barrier,
    shared: Mutex<Shared>,
    /// Signalled when a task has set an attribute of the node.
    attribute_set: Condvar,
}

#[derive(Default)]
struct Shared {
    values: HashMap<String, String>,
    node_attributes: HashMap<String, String>,
    /// The ranks that have begun to use PMI, and have not finished.
    active: BTreeSet<u32>,
}

fn step_name(job: JobId, step: &Step) -> String {
    format!("{job}.{}", step.id)
}

/// Returns the variables with which a task's MPI library finds its socket.
pub(super) fn variables(job: JobId, step: &Step, rank: u32) -> Environment {
    let all = [
        ("PMI_FD", TaskSpec::PMI_DESCRIPTOR.to_string()),
        ("PMI_JOBID", step_name(job, step)),
        ("PMI_RANK", rank.to_string()),
        ("PMI_SIZE", step.tasks.to_string()),
    ];
    all.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

impl PmiServer {
    pub fn new(job: JobId, step: &Step) -> Arc<Self> {
        let mut shared = Shared::default();
        // All ranks are on one node.
        shared.values.insert("PMI_process_mapping".into(), format!("(vector,(0,1,{}))", step.tasks));
        Arc::new(Self {
            name: step_name(job, step),
            size: step.tasks,
            barrier: Barrier::new(step.tasks as usize),
            shared: Mutex::new(shared),
            attribute_set: Condvar::new(),
        })
    }

    /// Starts a thread that answers one task until it closes its socket. Nothing waits for the thread.
    pub fn serve(self: &Arc<Self>, rank: u32, socket: UnixStream) -> io::Result<()> {
        let server = self.clone();
        thread::Builder::new().spawn(move || server.answer_task(rank, &socket)).map(drop)
    }

    /// Returns whether the rank is in the middle of its MPI program. If it ends there, the other ranks would
    /// wait for it for ever.
    pub fn is_active(&self, rank: u32) -> bool {
        self.shared().active.contains(&rank)
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Answers requests until the task aborts or leaves.
    fn answer_task(&self, rank: u32, mut socket: &UnixStream) -> io::Result<()> {
        let mut reader = BufReader::new(socket);
        // Both versions begin with a line of version 1.
        loop {
            let request = read_line(&mut reader)?;
            if field(&request, "cmd") == "init" && field(&request, "pmi_version") == "2" {
                self.shared().active.insert(rank);
                socket.write_all(b"cmd=response_to_init rc=0 pmi_version=2 pmi_subversion=0\n")?;
                break;
            }
            let Some(answer) = self.answer_version_1(rank, &request) else { return Ok(()) };
            socket.write_all(format!("cmd={answer}\n").as_bytes())?;
        }
        loop {
            let request = read_frame(&mut reader)?;
            let Some(answer) = self.answer_version_2(rank, &request) else { return Ok(()) };
            let thread = request.get("thrid").map(|id| format!("thrid={id};")).unwrap_or_default();
            let message = format!("cmd={}-response;{thread}{answer}", field(&request, "cmd"));
            socket.write_all(format!("{:<LENGTH_BYTES$}{message}", message.len()).as_bytes())?;
        }
    }

    /// Returns the answer, or `None` if the connection is to be closed.
    fn answer_version_1(&self, rank: u32, request: &Request) -> Option<String> {
        Some(match field(request, "cmd") {
            "init" => {
                self.shared().active.insert(rank);
                "response_to_init rc=0 pmi_version=1 pmi_subversion=1".into()
            }
            "get_maxes" => "maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024".into(),
            "get_appnum" => "appnum rc=0 appnum=0".into(),
            "get_universe_size" => format!("universe_size rc=0 size={}", self.size),
            "get_my_kvsname" => format!("my_kvsname rc=0 kvsname={}", self.name),
            "put" => {
                self.put(request);
                "put_result rc=0".into()
            }
            "get" => match self.shared().values.get(field(request, "key")) {
                Some(value) => format!("get_result rc=0 value={value}"),
                None => "get_result rc=1".into(),
            },
            "barrier_in" => {
                self.barrier.wait();
                "barrier_out rc=0".into()
            }
            "finalize" => {
                self.shared().active.remove(&rank);
                "finalize_ack rc=0".into()
            }
            // An abort needs no answer. Starting more processes and publishing names are not offered.
            _ => return None,
        })
    }

    /// Returns the answer's fields after its name, or `None` if the connection is to be closed.
    fn answer_version_2(&self, rank: u32, request: &Request) -> Option<String> {
        let key = field(request, "key");
        let found = |value: Option<&String>| match value {
            Some(value) => format!("found=TRUE;value={};", value.replace(';', ";;")),
            None => "found=FALSE;".into(),
        };
        let fields = match field(request, "cmd") {
            "fullinit" => format!(
                "pmi-version=2;pmi-subversion=0;rank={rank};size={};appnum=0;\
                 debugged=FALSE;pmiverbose=FALSE;",
                self.size
            ),
            "job-getid" => format!("jobid={};", self.name),
            "kvs-put" => {
                self.put(request);
                String::new()
            }
            "kvs-fence" => {
                self.barrier.wait();
                String::new()
            }
            "info-getjobattr" if key == "universeSize" => found(Some(&self.size.to_string())),
            "kvs-get" | "info-getjobattr" => found(self.shared().values.get(key)),
            "info-putnodeattr" => {
                self.shared().node_attributes.insert(key.into(), field(request, "value").into());
                self.attribute_set.notify_all();
                String::new()
            }
            "info-getnodeattr" => {
                let waits = field(request, "wait").eq_ignore_ascii_case("true");
                let is_awaited = |shared: &mut Shared| waits && !shared.node_attributes.contains_key(key);
                found(self.attribute_set.wait_while(self.shared(), is_awaited).ok()?.node_attributes.get(key))
            }
            "finalize" => {
                self.shared().active.remove(&rank);
                String::new()
            }
            "abort" => return None,
            _ => return Some("rc=1;errmsg=srun does not support this request;".into()),
        };
        Some(format!("rc=0;{fields}"))
    }

    fn put(&self, request: &Request) {
        self.shared().values.insert(field(request, "key").into(), field(request, "value").into());
    }
}

fn field<'a>(request: &'a Request, key: &str) -> &'a str {
    request.get(key).map_or("", String::as_str)
}

fn parse_fields<'a>(fields: impl Iterator<Item = &'a str>) -> impl Iterator<Item = (&'a str, &'a str)> {
    fields.filter_map(|field| field.split_once('='))
}

/// Reads a request of version 1: a line of `key=value` words.
fn read_line(reader: &mut impl BufRead) -> io::Result<Request> {
    let mut line = String::new();
    reader.take(MAX_REQUEST_BYTES).read_line(&mut line)?;
    Ok(parse_fields(line.split_whitespace()).map(|(key, value)| (key.into(), value.into())).collect())
}

/// Reads a request of version 2: its length, and then `key=value;` fields in which `;;` stands for a
/// semicolon.
fn read_frame(reader: &mut impl Read) -> io::Result<Request> {
    let mut length = [0; LENGTH_BYTES];
    reader.read_exact(&mut length)?;
    let length: u64 = String::from_utf8_lossy(&length).trim().parse().map_err(io::Error::other)?;
    let mut text = String::new();
    reader.take(length).read_to_string(&mut text)?;
    // The messages are C strings, so a NUL can stand in for the escaped semicolons.
    let text = text.replace(";;", "\0");
    Ok(parse_fields(text.split(';')).map(|(key, value)| (key.into(), value.replace('\0', ";"))).collect())
}
