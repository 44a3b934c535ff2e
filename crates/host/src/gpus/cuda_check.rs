//! Finding out whether CUDA starts. NVML works without it, so only this shows a fabric manager that is not ready,
//! a missing `nvidia-uvm` or a broken `libcuda`. As root it also makes the device nodes that containers need.

use std::time::{Duration, Instant};

use model::{DeviceNumber, Gpu};

use super::driver_process::{Alert, DriverProcess, NoAnswer, Task};
use super::nvidia_devices;

const CHECK_EVERY: Duration = Duration::from_secs(300);
/// The shortest time from the end of one check to the next, as while it fails.
const RETRY_AFTER: Duration = Duration::from_secs(3);

/// Why CUDA does not start, if it doesn't.
type Verdict = Result<(), String>;

/// Starts CUDA once, in a child process, on all the cards that this process may open.
pub fn start_cuda() -> Verdict {
    verdict(DriverProcess::start(&Task::StartCuda(None), &[]).and_then(DriverProcess::only_answer))
}

fn verdict(answer: Result<Verdict, NoAnswer>) -> Verdict {
    answer.unwrap_or_else(|why| Err(format!("the driver {why}")))
}

/// Repeats the check in the background.
#[derive(Default)]
pub(super) struct CudaCheck {
    running: Option<DriverProcess<Verdict>>,
    /// The last try failed, and the next is made with all other cards hidden, as they are from a job.
    /// A broken card that is not scheduled can make CUDA fail for a process that is able to open it.
    tries_alone: bool,
    last: Option<(Verdict, Instant)>,
    is_suspect: bool,
}

impl CudaCheck {
    /// Makes the next check come soon.
    pub fn suspect(&mut self) {
        self.is_suspect = true;
    }

    pub fn has_verdict(&self) -> bool {
        self.last.is_some()
    }

    pub fn error(&self) -> Option<String> {
        self.last.as_ref()?.0.clone().err()
    }

    /// Starts a check on `card` if one is due, and takes the verdict of one that has ended. It never opens the `broken` devices.
    /// It waits until `deadline` only for the first verdict. `alert` is called when a later one has come.
    pub fn advance(&mut self, card: &Gpu, broken: &[DeviceNumber], deadline: Instant, alert: &Alert) {
        if self.running.is_none() && self.is_due() {
            self.is_suspect = false;
            self.start(card, broken, alert);
        }
        while let Some(process) = &self.running {
            let deadline = if self.has_verdict() { Instant::now() } else { deadline };
            match process.receive(deadline.min(process.waking_deadline())) {
                Err(NoAnswer::NotYet) if Instant::now() < process.waking_deadline() => return,
                Ok(Err(_)) if !self.tries_alone => {
                    let others = nvidia_devices().filter(|device| !card.devices.contains(device));
                    self.tries_alone = true;
                    self.start(card, &others.collect::<Vec<_>>(), alert);
                }
                answer => self.conclude(answer),
            }
        }
    }

    fn start(&mut self, card: &Gpu, hidden: &[DeviceNumber], alert: &Alert) {
        match DriverProcess::start_with_alert(&Task::StartCuda(card.uuid.clone()), hidden, alert.clone()) {
            Ok(process) => self.running = Some(process),
            Err(why) => self.conclude(Err(why)),
        }
    }

    fn conclude(&mut self, answer: Result<Verdict, NoAnswer>) {
        (self.running, self.tries_alone) = (None, false);
        self.last = Some((verdict(answer), Instant::now()));
    }

    fn is_due(&self) -> bool {
        self.last.as_ref().is_none_or(|(verdict, at)| {
            at.elapsed() >= if verdict.is_err() || self.is_suspect { RETRY_AFTER } else { CHECK_EVERY }
        })
    }
}
