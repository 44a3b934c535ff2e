//! Carries bytes between a step's tasks and this process's own streams.
//!
//! Each direction has a thread, so that a slow reader at either end never delays a signal.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use model::text::size;
use model::{Failure, Kind};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::{Deserialize, Serialize};

use super::destination::{Destination, HungUp};
use crate::output;

const CHUNK: usize = 64 << 10;
/// How often writing is tried again while a disk is full.
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// How long writing is still tried after the step has ended.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// Names one output stream of one task.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Source {
    pub rank: u32,
    pub is_error: bool,
}

/// One output stream of one task.
pub(super) struct OutputStream {
    source: Source,
    /// The task's end of the stream, or `None` once that has closed.
    from: Option<File>,
    to: Destination,
    /// The text to put before each line. With a label, even an empty one, only whole lines are written, so
    /// that the lines of different tasks don't mix.
    label: Option<String>,
    unfinished: Vec<u8>,
}

impl OutputStream {
    pub fn new(source: Source, from: File, to: File, label: Option<String>) -> Self {
        Self { source, from: Some(from), to: Destination::new(to), label, unfinished: Vec::new() }
    }

    fn read(&mut self, observe: &impl Fn(Source, &[u8])) {
        let mut chunk = [0; CHUNK];
        // A terminal whose last process has gone answers with an error.
        match self.from.as_mut().map(|from| from.read(&mut chunk)) {
            Some(Ok(length @ 1..)) => {
                observe(self.source, &chunk[..length]);
                self.unfinished.extend_from_slice(&chunk[..length]);
            }
            _ => self.from = None,
        }
    }

    fn write(&mut self) -> Result<(), HungUp> {
        let bytes = match &self.label {
            Some(label) => output::take_lines(&mut self.unfinished, label, self.from.is_none()),
            None => std::mem::take(&mut self.unfinished),
        };
        self.to.write(&bytes)
    }
}

/// The thread that carries all output of a step.
pub(super) struct Output {
    /// The thread returns whether all output was written.
    thread: JoinHandle<bool>,
    /// Closing this pipe tells the thread that the step is over.
    running: PipeWriter,
}

impl Output {
    /// Starts the thread. `observe` sees each piece of output as it is read.
    pub fn start(
        mut flows: Vec<OutputStream>,
        program_name: &'static str,
        observe: impl Fn(Source, &[u8]) + Send + 'static,
    ) -> io::Result<Self> {
        let (over, running) = io::pipe()?;
        let carry = move || {
            carry_until_over(&mut flows, &over, program_name, &observe);
            flush_held_output(&mut flows, program_name)
        };
        Ok(Self { thread: thread::Builder::new().spawn(carry)?, running })
    }

    /// Waits until all output of the tasks has been written. If some could not be, it reports why and returns
    /// false.
    pub fn finish(self) -> bool {
        drop(self.running);
        self.thread.join().unwrap_or(false)
    }
}

/// Copies the tasks' output until the pipe `over` closes and nothing else is ready to be read.
fn carry_until_over(
    flows: &mut Vec<OutputStream>,
    over: &PipeReader,
    program_name: &str,
    observe: &impl Fn(Source, &[u8]),
) {
    let mut has_warned = false;
    loop {
        let sources = flows.iter().filter_map(|flow| flow.from.as_ref());
        let mut waits: Vec<_> = sources.map(|from| PollFd::new(from, PollFlags::IN)).collect();
        waits.push(PollFd::new(over, PollFlags::IN));
        let retry = flows.iter().any(|flow| flow.to.is_behind()).then_some(RETRY_INTERVAL);
        let _ = poll(&mut waits, retry.and_then(|retry| Timespec::try_from(retry).ok()).as_ref());
        let ready: Vec<bool> = waits.iter().map(|wait| !wait.revents().is_empty()).collect();
        // A process that escaped the step may hold a pipe open, and is not waited for.
        if ready.iter().position(|ready| *ready) == Some(ready.len() - 1) {
            return;
        }
        let mut ready = ready.into_iter();
        flows.retain_mut(|flow| {
            let is_readable = flow.from.is_some() && ready.next() == Some(true);
            if is_readable {
                flow.read(observe);
            }
            let needs_writing = is_readable || flow.to.is_behind();
            if needs_writing && flow.write().is_err() {
                hang_up();
                return false;
            }
            true
        });
        if !has_warned && let Some(error) = flows.iter().find_map(|flow| flow.to.error.as_ref()) {
            output::warn(program_name, [format!("{error}; the step keeps running")]);
            has_warned = true;
        }
    }
}

/// Writes the output that is still held, and returns whether all of the step's output has been written.
fn flush_held_output(flows: &mut Vec<OutputStream>, program_name: &str) -> bool {
    let began = Instant::now();
    for flow in flows.iter_mut() {
        flow.from = None;
    }
    loop {
        flows.retain_mut(|flow| flow.write().is_ok());
        if flows.iter().all(|flow| !flow.to.is_behind()) || began.elapsed() >= FLUSH_TIMEOUT {
            break;
        }
        thread::sleep(RETRY_INTERVAL);
    }
    let missing: usize = flows.iter().map(|flow| flow.to.missing()).sum();
    if missing > 0
        && let Some(error) = flows.iter().find_map(|flow| flow.to.error.as_ref())
    {
        let failure =
            Failure::new(Kind::System, format!("{error}; {} of output was lost", size(missing as u64)))
                .hint("free some space on that disk, or send the output somewhere else");
        output::failure(program_name, &failure);
    }
    missing == 0
}

/// Ends the step because nobody reads its output any more, as would happen to a local command.
fn hang_up() {
    let _ = signal_hook::low_level::raise(libc::SIGTERM);
}

/// The standard input of each task that reads one, with the task's rank.
pub(super) struct Inputs(Mutex<Vec<(u32, File)>>);

impl Inputs {
    /// Starts a thread that copies this process's input to the tasks until either side ends. Nothing waits
    /// for the thread.
    pub fn start(tasks: Vec<(u32, File)>) -> io::Result<Arc<Self>> {
        let mut input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let inputs = Arc::new(Self(Mutex::new(tasks)));
        let shared = inputs.clone();
        let carry = move || {
            let mut chunk = [0; CHUNK];
            while !inputs.tasks().is_empty() {
                await_input(&input);
                match input.read(&mut chunk) {
                    Ok(length @ 1..) => inputs.write(None, &chunk[..length]),
                    Err(error)
                        if matches!(error.kind(), io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock) => {
                    }
                    _ => inputs.tasks().clear(),
                }
            }
        };
        thread::Builder::new().spawn(carry)?;
        Ok(shared)
    }

    /// Writes to the task with this rank, or else to all. A task that has closed its input is dropped.
    pub fn write(&self, only: Option<u32>, bytes: &[u8]) {
        self.tasks().retain_mut(|(rank, task)| {
            only.is_some_and(|only| only != *rank) || task.write_all(bytes).is_ok()
        });
    }

    fn tasks(&self) -> MutexGuard<'_, Vec<(u32, File)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Waits until there is input and this process is in the foreground. Reading a terminal from the background
/// would stop this process, and with it the step's output.
pub(super) fn await_input(input: impl AsFd) {
    const RECHECK_INTERVAL: Duration = Duration::from_millis(200);
    loop {
        let _ = poll(&mut [PollFd::new(&input, PollFlags::IN)], None::<&Timespec>);
        if !rustix::termios::tcgetpgrp(&input)
            .is_ok_and(|foreground| foreground != rustix::process::getpgrp())
        {
            return;
        }
        thread::sleep(RECHECK_INTERVAL);
    }
}
