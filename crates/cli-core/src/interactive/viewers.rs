//! Lets `sattach` follow a running step. The step's `srun` carries its streams, so that is where viewers
//! connect.

use std::collections::{HashMap, VecDeque};
use std::io::{self, Read, Write};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use model::{Bytes, Failure, Job, Kind, OrFail, Step, Uid};
use protocol::{MessageStream, socket};
use serde::{Deserialize, Serialize};

use super::streams::{Inputs, Source, await_input};
use crate::output;

/// How much of the latest output a new viewer is shown.
const MAX_RECENT_BYTES: usize = 64 << 10;
/// A viewer that is this many pieces of output behind is dropped, so that it never holds the step up.
const MAX_BACKLOG: usize = 1024;
/// How long a viewer may take to accept a piece of output, and all viewers to take the rest at the end.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

/// A message from `srun` to a viewer.
#[derive(Clone, Serialize, Deserialize)]
enum Update {
    Output(Source, Bytes),
    /// The step has ended with this status.
    Ended(u8),
}

/// A viewer's input, for one task or for all.
#[derive(Serialize, Deserialize)]
struct Input(Option<u32>, Bytes);

/// Returns the address at which a step's `srun` listens. It names no file, so nothing is left behind.
#[cfg(target_os = "linux")]
fn address(job: &Job, step: &Step) -> io::Result<SocketAddr> {
    use std::os::linux::net::SocketAddrExt;
    SocketAddr::from_abstract_name(format!("rota/step/{}.{}/{}", job.id, step.id, step.started_at.0))
}

#[cfg(not(target_os = "linux"))]
fn address(_: &Job, _: &Step) -> io::Result<SocketAddr> {
    Err(io::ErrorKind::Unsupported.into())
}

/// The viewers of one step.
#[derive(Default)]
pub(super) struct Viewers(Mutex<State>);

#[derive(Default)]
struct State {
    recent: VecDeque<(Source, Bytes)>,
    recent_bytes: usize,
    /// For each viewer, the way to the thread that writes to it, and a channel that closes when that ends.
    viewers: Vec<(SyncSender<Update>, Receiver<()>)>,
}

impl Viewers {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a thread that accepts the job's owner and root as viewers.
    pub fn listen(self: &Arc<Self>, job: &Job, step: &Step, inputs: Arc<Inputs>) -> io::Result<()> {
        let listener = UnixListener::bind_addr(&address(job, step)?)?;
        let allowed = [job.owner.uid, Uid::ROOT];
        let viewers = self.clone();
        let accept = move || {
            for stream in listener.incoming().map_while(Result::ok) {
                if socket::peer(&stream).is_ok_and(|peer| allowed.contains(&peer.uid)) {
                    // The viewer reports a connection that is closed.
                    let _ = viewers.add(stream, inputs.clone());
                }
            }
        };
        thread::Builder::new().spawn(accept).map(drop)
    }

    fn add(&self, stream: UnixStream, inputs: Arc<Inputs>) -> io::Result<()> {
        stream.set_write_timeout(Some(WRITE_TIMEOUT))?;
        let mut from_viewer = MessageStream::new(stream.try_clone()?);
        thread::Builder::new().spawn(move || {
            while let Ok(Input(rank, bytes)) = from_viewer.receive() {
                inputs.write(rank, &bytes.0);
            }
        })?;
        let mut state = self.state();
        let recent =
            Vec::from_iter(state.recent.iter().map(|(source, bytes)| Update::Output(*source, bytes.clone())));
        let (sender, updates) = mpsc::sync_channel(MAX_BACKLOG);
        let (writing, writer_ended) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            let mut to_viewer = MessageStream::new(stream);
            let _ = recent.into_iter().chain(updates).try_for_each(|update| to_viewer.send(&update));
            let _ = to_viewer.stream().shutdown(std::net::Shutdown::Both);
            drop(writing);
        })?;
        state.viewers.push((sender, writer_ended));
        Ok(())
    }

    /// Passes a piece of a task's output on to the viewers.
    pub fn show(&self, source: Source, bytes: &[u8]) {
        let mut state = self.state();
        while state.recent_bytes + bytes.len() > MAX_RECENT_BYTES
            && let Some((_, oldest)) = state.recent.pop_front()
        {
            state.recent_bytes -= oldest.0.len();
        }
        state.recent_bytes += bytes.len();
        state.recent.push_back((source, Bytes(bytes.into())));
        state
            .viewers
            .retain(|(viewer, _)| viewer.try_send(Update::Output(source, Bytes(bytes.into()))).is_ok());
    }

    /// Tells the viewers that the step has ended, and gives them a little time to take the rest of its
    /// output.
    pub fn finish(&self, status: u8) {
        let deadline = Instant::now() + WRITE_TIMEOUT;
        let viewers = std::mem::take(&mut self.state().viewers);
        for (viewer, _) in &viewers {
            let _ = viewer.try_send(Update::Ended(status));
        }
        for writer_ended in Vec::from_iter(viewers.into_iter().map(|(_, writer_ended)| writer_ended)) {
            let _ = writer_ended.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        }
    }
}

/// What a viewer shows, and where its input goes. `None` stands for every task.
pub struct ViewOptions {
    pub input_to: Option<u32>,
    pub output_of: Option<u32>,
    pub errors_of: Option<u32>,
    pub has_labels: bool,
}

/// Shows a step's output and passes it this process's input, until the step ends. Returns the step's status.
pub fn attach(job: &Job, step: &Step, options: ViewOptions) -> Result<u8, Failure> {
    let name = format!("step {}.{}", job.label(), step.id);
    if ![job.owner.uid, Uid::ROOT].contains(&socket::own_uid()) {
        return Err(Failure::new(Kind::Denied, format!("{name} belongs to {}", job.owner.name)));
    }
    let connect = || {
        let stream = UnixStream::connect_addr(&address(job, step)?)?;
        // Anyone can listen at such an address.
        if socket::peer(&stream)?.uid != job.owner.uid {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let to_step = MessageStream::new(stream.try_clone()?);
        thread::Builder::new().spawn(move || send_input(to_step, options.input_to))?;
        Ok::<_, io::Error>(MessageStream::new(stream))
    };
    let mut updates = connect().or_cannot(|| format!("connect to the srun process of {name}"))?;
    let mut unfinished = HashMap::<Source, Vec<u8>>::new();
    let print = |source: Source, bytes: &mut Vec<u8>, is_last: bool| {
        let width = step.tasks.saturating_sub(1).to_string().len();
        let lines = match options.has_labels {
            true => output::take_lines(bytes, &format!("{:>width$}: ", source.rank), is_last),
            false => std::mem::take(bytes),
        };
        if source.is_error { drop(io::stderr().write_all(&lines)) } else { output::data(lines) }
    };
    loop {
        match updates.receive() {
            Ok(Update::Output(source, bytes)) => {
                let only = if source.is_error { options.errors_of } else { options.output_of };
                if only.is_none_or(|rank| rank == source.rank) {
                    let line = unfinished.entry(source).or_default();
                    line.extend(bytes.0);
                    print(source, line, false);
                }
            }
            Ok(Update::Ended(status)) => {
                unfinished.iter_mut().for_each(|(source, line)| print(*source, line, true));
                return Ok(status);
            }
            Err(_) => {
                let message = format!(
                    "sattach lost the output of {name}: either the output came too fast, or the srun command \
                     that showed it was closed"
                );
                return Err(Failure::new(Kind::System, message)
                    .hint("the job was not stopped; run sattach again, or read the job's log"));
            }
        }
    }
}

fn send_input(mut to_step: MessageStream, rank: Option<u32>) -> io::Result<()> {
    // Reading as much as standard input buffers leaves nothing unseen in its buffer.
    let mut chunk = [0; 8192];
    loop {
        await_input(io::stdin());
        match io::stdin().read(&mut chunk)? {
            0 => return Ok(()),
            length => to_step.send(&Input(rank, Bytes(chunk[..length].into())))?,
        }
    }
}
