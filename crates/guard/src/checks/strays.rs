//! Reports strays and stores the evidence. In the mode `evict`, it also ends them.
//!
//! A stray is a process that works on a GPU with neither a job nor a booking that gives it the right to.

use std::collections::BTreeMap;

use config::EvictWhen;
use context::notices::Deduplication;
use model::{ClockStep, Gpu, GpuProcess, GpuRight, GuardMode, Notice, Span, Stray, Time, Topic};
use store::StoreResult;

use crate::round::{IdentifiedProcess, Round};

/// How often the stored evidence is updated while a stray stays on its GPU.
const SAVE_EVERY: Span = Span::minutes(1);
/// The shortest time between two reports about one person on one GPU, however many processes they start.
const REPORT_EVERY: Span = Span::hours(6);

/// One stray on one GPU.
struct TrackedStray {
    evidence: Stray,
    /// When the evidence was last stored. It is zero before the first time.
    saved_at: Time,
    /// When the process will be asked to end. It is set once the owner has been warned.
    evict_at: Option<Time>,
    /// When the process will be killed. It is set once the process has been asked to end.
    kill_at: Option<Time>,
}

/// The strays of the last round, by the key under which their evidence is stored.
#[derive(Default)]
pub(crate) struct Strays(BTreeMap<String, TrackedStray>);

impl Strays {
    /// Moves the deadlines along with a step of the clock.
    pub fn follow_clock(&mut self, step: ClockStep) {
        for tracked in self.0.values_mut() {
            tracked.evict_at = tracked.evict_at.map(|at| step.adjust(at));
            tracked.kill_at = tracked.kill_at.map(|at| step.adjust(at));
        }
    }

    /// Deals with every stray, even if the store fails for some, and writes their eviction times into the
    /// round.
    pub fn review(&mut self, round: &mut Round) -> StoreResult<()> {
        // The GPUs are taken out of the round, so that they can be changed while the rest of it is read.
        let mut gpus = std::mem::take(&mut round.gpus);
        let mut gone = std::mem::take(&mut self.0);
        let mut outcome = Ok(());
        for watched in &mut gpus {
            let gpu = watched.gpu;
            let processes = watched.processes.iter_mut().flatten();
            for stray in processes.filter(|process| process.details.right == GpuRight::Stray) {
                let process = &stray.process;
                let key =
                    format!("{} {} {} {}", linux::machine::boot_id(), process.pid, process.started.0, gpu.id);
                let mut tracked =
                    gone.remove(&key).unwrap_or_else(|| TrackedStray::new(round, &key, gpu, &stray.details));
                outcome = outcome.and(tracked.review(round, &key, gpu, stray));
                stray.details.evict_at = tracked.evict_at;
                for deadline in [tracked.evict_at, tracked.kill_at].into_iter().flatten() {
                    round.wake_at(deadline);
                }
                self.0.insert(key, tracked);
            }
        }
        round.gpus = gpus;
        for (key, tracked) in &gone {
            round.store().save_stray(key, &tracked.evidence)?;
        }
        outcome
    }
}

impl TrackedStray {
    /// Begins to track a stray. If the store has evidence from before a restart, that evidence is continued.
    fn new(round: &Round, key: &str, gpu: &Gpu, details: &GpuProcess) -> Self {
        let stored = round.store().stray(key).ok().flatten();
        let evidence = stored.unwrap_or_else(|| Stray {
            process: details.clone(),
            node: gpu.node.as_ref().unwrap_or(&round.settings.site.node.name).clone(),
            gpu: gpu.index,
            displaced: None,
            first_seen: round.now(),
            last_seen: round.now(),
            evicted: false,
        });
        Self { evidence, saved_at: Time(0), evict_at: None, kill_at: None }
    }

    /// Reports the stray if there is something new to say, ends it if that is due, and updates the evidence.
    fn review(&mut self, round: &Round, key: &str, gpu: &Gpu, stray: &IdentifiedProcess) -> StoreResult<()> {
        let settings = &round.settings.guard;
        let now = round.now();
        let was_evicted = self.evidence.evicted;
        let displaced = describe_displaced(round, gpu);
        let should_evict = settings.mode_on(gpu.node.as_deref().unwrap_or_default()) == GuardMode::Evict
            && !stray.details.only_watched
            && (settings.evict_when == EvictWhen::Always || round.occupancy.booking_on(gpu, now).is_some());
        let evict_at =
            should_evict.then(|| self.evict_at.unwrap_or((now + settings.evict_after).ceil(Span::SECOND)));
        let has_changed = self.saved_at == Time(0)
            || should_evict != self.evict_at.is_some()
            || (displaced.is_some() && displaced != self.evidence.displaced);
        if has_changed {
            self.warn(round, gpu, &stray.details, displaced.as_deref(), evict_at)?;
        }
        // The deadline is set only after the warning, so that no process is ended whose warning was not
        // stored.
        self.evict_at = evict_at;
        self.end_if_due(round, gpu, stray)?;

        let evidence = &mut self.evidence;
        evidence.process.gpu_memory = evidence.process.gpu_memory.max(stray.details.gpu_memory);
        evidence.last_seen = now;
        if displaced.is_some() {
            evidence.displaced = displaced;
        }
        if has_changed || evidence.evicted != was_evicted || now >= self.saved_at + SAVE_EVERY {
            round.store().save_stray(key, evidence)?;
            self.saved_at = now;
        }
        Ok(())
    }

    /// Sends the notice that says where the stray is, what it displaces, and what happens next.
    fn warn(
        &self,
        round: &Round,
        gpu: &Gpu,
        details: &GpuProcess,
        displaced: Option<&str>,
        evict_at: Option<Time>,
    ) -> StoreResult<()> {
        // The stray's owner reads the notice too, and the site may hide from them who has the GPU.
        let privacy = &round.settings.privacy;
        let is_booked = round.occupancy.booking_on(gpu, round.now()).is_some();
        let conflict = match displaced {
            None => "which is not booked".into(),
            Some(_) if is_booked && privacy.bookings => "which is booked".into(),
            Some(_) if !is_booked && privacy.jobs => "which is allocated to another job".into(),
            Some(displaced) => format!("which is needed for {displaced}"),
        };
        let next_step = match (evict_at, displaced) {
            (Some(at), Some(_)) => format!("Rota will end the process at {}.", round.clock.format_time(at)),
            (Some(at), None) => format!(
                "Rota will end the process at {}, unless its owner books the GPU by running `rota bookings \
                 adopt`.",
                round.clock.format_time(at)
            ),
            (None, Some(_)) => "The owner of the process should stop it.".into(),
            (None, None) => {
                "The owner of the process should stop it, or book the GPU by running `rota bookings adopt`."
                    .into()
            }
        };
        let location = self.location(gpu);
        let subject = format!("{} is using {location} without a booking", details.owner.name);
        let body = format!("{} is using {location}, {conflict}.\n{next_step}", details.describe());
        let once = Deduplication {
            key: format!("stray {} {} {displaced:?} {evict_at:?}", details.owner.uid, gpu.id),
            within: REPORT_EVERY,
        };
        round.post(&notice(round, gpu, details, subject, body), Some(once))
    }

    /// Asks the process to end once its warning has run out, and kills it if it is still there some time
    /// later.
    fn end_if_due(&mut self, round: &Round, gpu: &Gpu, stray: &IdentifiedProcess) -> StoreResult<()> {
        let now = round.now();
        match (self.evict_at, self.kill_at) {
            (Some(_), Some(kill_at)) if kill_at <= now => round.end_process(gpu, &stray.process, true),
            (Some(evict_at), None) if evict_at <= now => {
                let description = stray.details.describe();
                let location = self.location(gpu);
                tracing::info!(
                    "ending the stray process on {location}: {}",
                    model::text::printable(&description)
                );
                round.end_process(gpu, &stray.process, false);
                self.kill_at = Some(now + round.settings.site.kill_wait);
                self.evidence.evicted = true;
                let subject = format!("Rota ended {}'s process on {location}", stray.details.owner.name);
                let body = format!(
                    "{description} was not allowed to use this GPU. After a warning, Rota sent it a signal \
                     to end."
                );
                round.post(&notice(round, gpu, &stray.details, subject, body), None)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn location(&self, gpu: &Gpu) -> String {
        format!("GPU {} on {}", gpu.index, self.evidence.node)
    }
}

/// Names the booking that has the GPU, or else the job that has it.
fn describe_displaced(round: &Round, gpu: &Gpu) -> Option<String> {
    match round.occupancy.booking_on(gpu, round.now()) {
        Some(booking) => Some(format!("{}'s booking {}", booking.holder, booking.id)),
        None => round.occupancy.job_on(gpu).map(|job| format!("{}'s job {}", job.owner.name, job.label())),
    }
}

/// Makes a notice for the stray's owner, the person whom the stray displaces, and the administrators.
fn notice(round: &Round, gpu: &Gpu, details: &GpuProcess, subject: String, body: String) -> Notice {
    let displaced_person = match round.occupancy.booking_on(gpu, round.now()) {
        Some(booking) => Some(booking.holder.person().unwrap_or(&booking.created_by).clone()),
        None => round.occupancy.job_on(gpu).map(|job| (&job.owner).into()),
    };
    let recipients = [details.owner.clone()].into_iter().chain(displaced_person);
    Notice::new(round.now(), Topic::Strays, recipients, subject, body).and_administrators()
}
