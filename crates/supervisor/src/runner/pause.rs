//! Pausing the job, and letting it go on.
//!
//! A pause goes through the stages of [`Stage`] in their order, and skips the swaps unless GPU memory is to
//! be moved. Once begun, it needs no daemon: if none ends it, the supervisor does so when its time is up.

use std::time::{Duration, Instant};

use linux::gpus::swap::{self, NotSwapped};
use linux::machine;
use model::{CudaProcess, Memory, PauseFailure, PauseMethod, Period, Span, StopReason, Time};
use protocol::supervisor::{Command, Message, PauseOrder, Report};

use super::Supervisor;
use super::freeze::RaisedLimits;
use super::peers::PeerId;
use crate::poll::RECHECK_INTERVAL;
use crate::subprocess::Subprocess;

/// How long freezing may take. A process that waits for a hung disk or driver can't be frozen.
const FREEZE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long after a pause's end the supervisor ends it by itself, if no daemon is connected. It also looks
/// again this often while the GPUs are not clear.
const WAIT_WITHOUT_DAEMON: Duration = Duration::from_secs(5);
/// The same time for when a daemon is connected, which may be waiting for the GPUs to be clear.
const WAIT_WITH_DAEMON: Duration = Duration::from_mins(10);

/// The pauses of one job.
#[derive(Default)]
pub(super) struct Pauses {
    current: Option<CurrentPause>,
    /// The number of the next new pause.
    next_number: usize,
    /// The requests for steps that have come during the pause, and are carried out after it.
    pub deferred: Vec<(PeerId, Command)>,
}

/// The pause that is under way.
struct CurrentPause {
    order: PauseOrder,
    stage: Stage,
    began_at: Instant,
    /// The time at which the job's clock runs again, at the latest.
    until: Instant,
    /// The earliest time at which to look whether the GPUs are clear.
    check_gpus_at: Instant,
    /// Whether the job is to go on as soon as it can.
    is_wanted_back: bool,
    /// A stop for which the job must be able to save its work, and which so waits for the pause's end.
    stop_afterwards: Option<StopReason>,
    raised_limits: RaisedLimits,
    failure: Option<PauseFailure>,
}

/// Where a pause is. Each stage but `Still` is given up at its deadline.
enum Stage {
    SwappingOut { call: Subprocess, deadline: Instant },
    Freezing { deadline: Instant },
    Still,
    SwappingIn { call: Subprocess, deadline: Instant },
}

impl Pauses {
    pub fn is_under_way(&self) -> bool {
        self.current.is_some()
    }

    /// Returns the subprocess that is calling the driver, if there is one.
    pub fn driver_call(&self) -> Option<&Subprocess> {
        match &self.current.as_ref()?.stage {
            Stage::SwappingOut { call, .. } | Stage::SwappingIn { call, .. } => Some(call),
            Stage::Freezing { .. } | Stage::Still => None,
        }
    }
}

impl CurrentPause {
    fn swapped_process(&self) -> Option<CudaProcess> {
        self.order.pause.process
    }

    fn swap_deadline(&self) -> Instant {
        Instant::now() + Duration::from(self.order.swap_timeout)
    }

    /// Notes that the pause can't begin, so that whatever has been done of it is undone.
    fn give_up(&mut self, cause: impl Into<String>) {
        self.failure = Some(PauseFailure::NotPaused(cause.into()));
        self.is_wanted_back = true;
    }
}

impl Supervisor {
    /// Begins the pause, or makes it last longer if it is under way. An order for an earlier pause is
    /// ignored.
    pub(super) fn order_pause(&mut self, order: PauseOrder) {
        let until = Instant::now() + Duration::from(order.pause.period.until.since(machine::now()));
        if let Some(mut pause) = self.pauses.current.take_if(|pause| pause.order.number == order.number) {
            self.move_clock(pause.until, until);
            if matches!(pause.stage, Stage::Still) && pause.order.notice != order.notice {
                self.append_to_log(&order.notice);
            }
            pause.until = until;
            pause.order = order;
            self.pauses.current = Some(pause);
        } else if order.number >= self.pauses.next_number && !self.pauses.is_under_way() {
            self.pauses.next_number = order.number + 1;
            let number = order.number;
            if let Err(cause) = self.begin_pause(order, until) {
                self.report_resumed(
                    number,
                    Period::instant(machine::now()),
                    Some(PauseFailure::NotPaused(cause)),
                );
            }
        }
    }

    pub(super) fn order_resume(&mut self, number: usize) {
        if let Some(pause) = self.pauses.current.as_mut().filter(|pause| pause.order.number == number) {
            pause.is_wanted_back = true;
        }
    }

    /// Has a paused job stop once it runs again. Returns `false` if the job is not paused.
    pub(super) fn stop_after_pause(&mut self, stop: StopReason) -> bool {
        let Some(pause) = &mut self.pauses.current else { return false };
        pause.stop_afterwards = Some(stop);
        pause.is_wanted_back |= stop == StopReason::Shutdown || pause.order.pause.for_job.is_none();
        true
    }

    /// Takes the first step of a new pause. The error says why the job can't be paused.
    fn begin_pause(&mut self, order: PauseOrder, until: Instant) -> Result<(), String> {
        if self.is_ending() || self.pending_stop.is_some() {
            return Err("the job is already ending".into());
        }
        if order.pause.method == PauseMethod::Save {
            self.save_to_make_room(&order.notice)?;
            self.reports.push(Report::Paused { number: order.number, memory: Memory(0) });
            return Ok(());
        }
        let now = Instant::now();
        let mut pause = CurrentPause {
            order,
            stage: Stage::Freezing { deadline: now + FREEZE_TIMEOUT },
            began_at: now,
            until,
            check_gpus_at: now,
            is_wanted_back: false,
            stop_afterwards: None,
            raised_limits: RaisedLimits::default(),
            failure: None,
        };
        if let Some(CudaProcess { pid, gpu_memory }) = pause.swapped_process() {
            if !self.processes().contains(&pid) {
                return Err("the job's process on the GPU has ended".into());
            }
            pause.raised_limits = self.raise_memory_limits(gpu_memory).map_err(|failure| failure.message)?;
            let call = Subprocess::start(|| swap::swap_out(pid)).map_err(|error| error.to_string())?;
            pause.stage = Stage::SwappingOut { call, deadline: pause.swap_deadline() };
        }
        self.move_clock(now, until);
        self.pauses.current = Some(pause);
        Ok(())
    }

    /// Moves every deadline of the job and of its steps by the time from `old` to `new`. A pause moves them
    /// by all of its length at first, and at its end moves them back by what it has not used.
    fn move_clock(&mut self, old: Instant, new: Instant) {
        let deadlines = self.steps.iter_mut().filter_map(|step| step.deadline.as_mut());
        for at in deadlines.chain([&mut self.started_at]) {
            *at = *at + new.saturating_duration_since(old) - old.saturating_duration_since(new);
        }
    }

    /// Returns the next time at which [`Self::advance_pause`] has something to do.
    pub(super) fn pause_due(&self) -> Option<Instant> {
        let pause = self.pauses.current.as_ref()?;
        Some(match pause.stage {
            Stage::Still => self.overdue_at(pause).max(pause.check_gpus_at),
            _ => Instant::now() + RECHECK_INTERVAL,
        })
    }

    /// Returns the time from which the supervisor ends the pause by itself.
    fn overdue_at(&self, pause: &CurrentPause) -> Instant {
        let has_daemon = self.peers.all.values().any(|peer| peer.gets_reports);
        match pause.order.pause.method {
            PauseMethod::Suspend => pause.until,
            _ if has_daemon => pause.until + WAIT_WITH_DAEMON,
            _ => pause.until + WAIT_WITHOUT_DAEMON,
        }
    }

    /// Takes the pause to its next stage, if that is due.
    pub(super) fn advance_pause(&mut self) {
        let Some(mut pause) = self.pauses.current.take() else { return };
        if self.is_ending() {
            return self.abandon_pause(pause);
        }
        let now = Instant::now();
        match &mut pause.stage {
            Stage::SwappingOut { call, deadline } => match result_of(call, *deadline) {
                None => {}
                Some(Ok(Ok(()))) => pause.stage = Stage::Freezing { deadline: now + FREEZE_TIMEOUT },
                Some(Ok(Err(NotSwapped { cause, needs_swap_in: false }))) => {
                    pause.give_up(cause);
                    return self.end_pause(pause);
                }
                Some(Ok(Err(NotSwapped { cause, .. })) | Err(cause)) => {
                    pause.give_up(cause);
                    pause.stage = Stage::Still;
                }
            },
            Stage::Freezing { .. } if self.freeze() => {
                pause.stage = Stage::Still;
                self.announce_pause(&pause);
            }
            Stage::Freezing { deadline } if *deadline <= now => {
                pause.give_up("one of the job's processes could not be frozen");
                pause.stage = Stage::Still;
            }
            Stage::Freezing { .. } | Stage::Still => {}
            Stage::SwappingIn { call, deadline } => {
                if let Some(result) = result_of::<Result<(), String>>(call, *deadline) {
                    pause.failure = result.flatten().err().map(PauseFailure::NotRestored).or(pause.failure);
                    return self.end_pause(pause);
                }
            }
        }
        if matches!(pause.stage, Stage::Still)
            && (pause.is_wanted_back || self.is_overdue_and_clear(&mut pause))
        {
            self.thaw();
            let Some(CudaProcess { pid, .. }) = pause.swapped_process() else { return self.end_pause(pause) };
            match Subprocess::start(|| swap::swap_in(pid)) {
                Ok(call) => pause.stage = Stage::SwappingIn { call, deadline: pause.swap_deadline() },
                // The machine can't start a process just now, so this is tried again.
                Err(_) => pause.stage = Stage::Freezing { deadline: now + FREEZE_TIMEOUT },
            }
        }
        self.pauses.current = Some(pause);
    }

    fn is_overdue_and_clear(&mut self, pause: &mut CurrentPause) -> bool {
        if Instant::now() < self.overdue_at(pause).max(pause.check_gpus_at) {
            return false;
        }
        pause.check_gpus_at = Instant::now() + WAIT_WITHOUT_DAEMON;
        self.are_gpus_clear()
    }

    /// Tells the daemon and the job's owner that the job stands still.
    fn announce_pause(&mut self, pause: &CurrentPause) {
        let resident = Memory::from_bytes(self.resident_bytes());
        // The driver's copy of the GPU memory may be of a kind that the cgroup doesn't count as resident.
        let memory =
            if pause.swapped_process().is_some() { resident.max(pause.order.pause.memory) } else { resident };
        self.reports.push(Report::Paused { number: pause.order.number, memory });
        self.tell_owner(pause.order.notice.clone());
    }

    fn tell_owner(&mut self, line: String) {
        self.append_to_log(&line);
        self.peers.queue_for_owner(&Message::Notice(line));
    }

    /// Starts the job's clock again, reports the pause's end, and does what has waited for it.
    fn end_pause(&mut self, pause: CurrentPause) {
        let now = Instant::now();
        let stopped_until = now.min(pause.until);
        self.move_clock(pause.until, stopped_until);
        let as_time = |at: Instant| -> Time { machine::now() - Span::from(now - at) };
        let period = Period { from: as_time(pause.began_at), until: as_time(stopped_until) };
        match &pause.failure {
            None => self.tell_owner(format!(
                "rota: the job continues, after a pause of {}",
                period.length().roughly()
            )),
            Some(PauseFailure::NotPaused(_)) => {}
            Some(PauseFailure::NotRestored(cause)) => {
                self.tell_owner(format!(
                    "rota: the job is being ended, because its GPU memory could not be restored: {cause}"
                ));
                // With any gentler signal, the program might begin to overwrite its last good checkpoint.
                self.end_job(None);
            }
        }
        if !self.is_ending() {
            pause.raised_limits.lower();
        }
        self.report_resumed(pause.order.number, period, pause.failure);
        if let Some(stop) = pause.stop_afterwards {
            self.stop_after_saving(stop);
        }
        self.handle_deferred_commands();
    }

    /// Lets a paused job end. A job without its GPU memory is killed at once, since it can save nothing.
    fn abandon_pause(&mut self, mut pause: CurrentPause) {
        if let Stage::SwappingOut { call, .. } | Stage::SwappingIn { call, .. } = &mut pause.stage {
            call.wait_or_kill(Duration::ZERO);
        }
        if pause.swapped_process().is_some() {
            self.kill_at = Some(Instant::now());
            self.cgroup.kill();
        }
        self.thaw();
        self.handle_deferred_commands();
    }

    fn report_resumed(&mut self, number: usize, period: Period, failure: Option<PauseFailure>) {
        self.reports.push(Report::Resumed { number, period, failure });
    }

    fn handle_deferred_commands(&mut self) {
        for (peer, command) in std::mem::take(&mut self.pauses.deferred) {
            self.carry_out(peer, command);
        }
    }
}

/// Returns what a call to the driver has returned, or `None` while it may still run. The outer error says
/// that the call crashed or hung.
fn result_of<T: serde::de::DeserializeOwned>(
    call: &mut Subprocess,
    deadline: Instant,
) -> Option<Result<T, String>> {
    if call.wait(Duration::ZERO) {
        return Some(call.result().ok_or_else(|| "the driver crashed the process that called it".into()));
    }
    (deadline <= Instant::now()).then(|| {
        call.kill();
        Err("the driver did not respond in time".into())
    })
}
