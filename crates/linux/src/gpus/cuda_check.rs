//! Finding out whether CUDA starts.
//!
//! NVML works without CUDA, so only this check shows a fabric manager that is not ready, a missing
//! `nvidia-uvm` or a broken `libcuda`. As root, starting CUDA also makes the device nodes that containers
//! need.

use std::time::{Duration, Instant};

use model::{DeviceNumber, Gpu};

use super::driver_process::{Alert, DriverProcess, NoAnswer, Task};
use super::nvidia_devices;

const CHECK_EVERY: Duration = Duration::from_secs(300);
/// The shortest time from the end of one check to the next. It applies while CUDA fails everywhere or is
/// under suspicion.
const RETRY_AFTER: Duration = Duration::from_secs(3);
/// The time between checks while CUDA fails only on some cards. Jobs then run on the others, and a check
/// should seldom disturb them.
const RETRY_CARDS_AFTER: Duration = Duration::from_secs(60);

/// The result of starting CUDA once. An error says why it did not start.
type Verdict = Result<(), String>;
/// The result of a whole check. It is an error if CUDA starts on no card. Otherwise it lists the cards on
/// which CUDA does not start, each with the reason.
type Failures = Result<Vec<(Gpu, String)>, String>;

/// Starts CUDA once, in a child process, on all the cards that this process may open.
pub fn start_cuda() -> Verdict {
    verdict(DriverProcess::start(&Task::StartCuda(None), &[]).and_then(DriverProcess::only_answer))
}

fn verdict(answer: Result<Verdict, NoAnswer>) -> Verdict {
    answer.unwrap_or_else(|why| Err(describe(&why)))
}

fn describe(why: &NoAnswer) -> String {
    format!("the GPU driver {why}")
}

/// Repeats the check in the background.
///
/// It first tries all cards together. One broken card can make that fail, so it then tries each card with all
/// the others hidden, as they are hidden from a job.
#[derive(Default)]
pub(super) struct CudaCheck {
    running: Option<Check>,
    last: Option<Outcome>,
    is_suspect: bool,
}

/// A check that is under way.
struct Check {
    process: DriverProcess<Verdict>,
    /// The card that is being tried, or `None` while all are tried together.
    card: Option<Gpu>,
    untried: Vec<Gpu>,
    failures: Vec<(Gpu, String)>,
    has_one_worked: bool,
}

struct Outcome {
    failures: Failures,
    at: Instant,
}

impl CudaCheck {
    /// Makes the next check come soon.
    pub fn suspect(&mut self) {
        self.is_suspect = true;
    }

    /// Returns whether any check has finished.
    pub fn has_verdict(&self) -> bool {
        self.last.is_some()
    }

    /// Returns why CUDA starts on no card, if that is so.
    pub fn error(&self) -> Option<String> {
        self.last.as_ref()?.failures.as_ref().err().cloned()
    }

    /// Returns why CUDA does not start on this GPU's card, if it does start on others.
    pub fn error_on(&self, gpu: &Gpu) -> Option<String> {
        let failures = self.last.as_ref()?.failures.as_ref().ok()?;
        failures.iter().find(|(card, _)| is_same_card(card, gpu)).map(|(_, why)| why.clone())
    }

    /// Starts a check on `gpus` if one is due, and takes the result of a check that has ended. The check of
    /// all cards together cannot open the `hidden` devices.
    ///
    /// Only the first check is waited for, until `deadline`. For later ones, `alert` is called when a result
    /// has come.
    pub fn advance(&mut self, gpus: &[Gpu], hidden: &[DeviceNumber], deadline: Instant, alert: &Alert) {
        if self.running.is_none() && self.is_due() {
            self.is_suspect = false;
            let mut untried = gpus.to_vec();
            untried.dedup_by(|one, other| is_same_card(one, other));
            match start(&untried, hidden, alert) {
                Ok(process) => {
                    let failures = Vec::new();
                    self.running =
                        Some(Check { process, card: None, untried, failures, has_one_worked: false });
                }
                Err(why) => self.finish(Err(describe(&why))),
            }
        }
        let deadline = if self.has_verdict() { Instant::now() } else { deadline };
        while let Some(check) = &mut self.running {
            let latest = check.process.waking_deadline();
            let answer = check.process.receive(deadline.min(latest));
            if matches!(answer, Err(NoAnswer::NotYet)) && Instant::now() < latest {
                return;
            }
            if let Some(failures) = check.take_answer(answer, alert) {
                self.finish(failures);
            }
        }
    }

    fn finish(&mut self, failures: Failures) {
        self.running = None;
        self.last = Some(Outcome { failures, at: Instant::now() });
    }

    fn is_due(&self) -> bool {
        let Some(Outcome { failures, at }) = &self.last else { return true };
        let pause = match failures {
            Err(_) => RETRY_AFTER,
            Ok(_) if self.is_suspect => RETRY_AFTER,
            Ok(failing) if !failing.is_empty() => RETRY_CARDS_AFTER,
            Ok(_) => CHECK_EVERY,
        };
        at.elapsed() >= pause
    }
}

impl Check {
    /// Takes the answer of the current process, and starts the next process. Returns the result of the check
    /// if no more are needed.
    fn take_answer(&mut self, answer: Result<Verdict, NoAnswer>, alert: &Alert) -> Option<Failures> {
        let has_hung = matches!(answer, Err(NoAnswer::NotYet));
        match (self.card.take(), verdict(answer)) {
            (None, Ok(())) => return Some(Ok(Vec::new())),
            // Each further process would hang too, and for as long.
            (None, Err(why)) if has_hung => return Some(Err(why)),
            (None, Err(_)) => {}
            (Some(_), Ok(())) if self.has_one_worked => {}
            (Some(_), Ok(())) => {
                // The earlier failures may have had a common cause that has just ended, such as a late fabric
                // manager.
                self.untried.extend(self.failures.drain(..).map(|(card, _)| card));
                self.has_one_worked = true;
            }
            (Some(card), Err(why)) => self.failures.push((card, why)),
        }
        let Some(card) = self.untried.pop() else {
            let mut failures = std::mem::take(&mut self.failures);
            return Some(if self.has_one_worked {
                Ok(failures)
            } else {
                Err(failures.pop().map(|(_, why)| why).unwrap_or_default())
            });
        };
        let others: Vec<_> = nvidia_devices().filter(|device| !card.devices.contains(device)).collect();
        match start(std::slice::from_ref(&card), &others, alert) {
            Ok(process) => {
                self.process = process;
                self.card = Some(card);
            }
            Err(why) => return Some(Err(describe(&why))),
        }
        None
    }
}

fn start(gpus: &[Gpu], hidden: &[DeviceNumber], alert: &Alert) -> Result<DriverProcess<Verdict>, NoAnswer> {
    let uuids = model::text::join(gpus.iter().filter_map(|gpu| gpu.uuid.as_ref()), ",");
    DriverProcess::start_with_alert(&Task::StartCuda(Some(uuids)), hidden, alert.clone())
}

/// Returns whether two GPUs are the same, or are slices of one card. Trying one MIG slice is enough for its
/// whole card.
fn is_same_card(one: &Gpu, other: &Gpu) -> bool {
    one.id == other.id || one.hardware.is_same_card(&other.hardware)
}
