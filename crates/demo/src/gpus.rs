//! Stands in for the GPU driver: it makes up each GPU's readings, and the processes on it.

use std::f64::consts::TAU;

use engine::RunningJob;
use guard::{GpuSimulator, Observation, ObservedProcess};
use linux::gpus::{ProcessUsage, Sample, WorkKind};
use linux::guard::Process;
use model::{Gpu, Job, JobId, Memory, Span, Temperature, Time};

use crate::jobs::chance;
use crate::lab::{Lab, gpu_id};
use crate::scenario::Work;

/// The id of the first simulated process. It is above the kernel's highest, so no real process has it.
const FIRST_PID: i32 = 4_200_000;
/// The part of its full power that an idle GPU draws.
const IDLE_POWER: f64 = 0.12;

/// Returns how busy the work keeps a GPU at this moment, in percent. It swings around the work's average.
pub fn busy_percent(work: &Work, gpu: &Gpu, at: Time) -> u32 {
    let seconds = at.unix_seconds();
    let wave = (TAU * (seconds as f64 / 47.0 + chance(gpu.ordinal.into()))).sin();
    let noise = 2.0 * chance(seconds.unsigned_abs() << 8 | u64::from(gpu.ordinal)) - 1.0;
    let room = f64::from(work.busy.min(100 - work.busy.min(100)).clamp(4, 14));
    (f64::from(work.busy) + room * (wave + noise) / 2.0).round().clamp(0.0, 100.0) as u32
}

pub fn used_memory(work: &Work, gpu: &Gpu) -> Memory {
    Memory(gpu.memory.unwrap_or_default().0 * u64::from(work.memory) / 100)
}

impl Lab {
    /// Returns the power that the GPU draws while it is this busy.
    pub fn watts(&self, gpu: &Gpu, percent: u32) -> f64 {
        let model = self.scenario.gpus.iter().find(|model| gpu.is_kind(&model.kind));
        let load = IDLE_POWER + (1.0 - IDLE_POWER) * f64::from(percent) / 100.0;
        model.map_or(0.0, |model| f64::from(model.watts) * load)
    }

    /// Returns the work that runs on the GPU from an SSH login: in a booking, or as the stray process.
    fn login_work(&self, gpu: &Gpu, now: Time) -> Option<&Work> {
        let scenario = &self.scenario;
        let is_this = |number: &usize| gpu_id(*number) == gpu.id;
        let mut bookings = scenario.bookings.iter().filter(|booking| booking.gpus.iter().any(is_this));
        let name = match bookings.find(|booking| booking.period(&self.start).contains(now)) {
            Some(booking) => booking.work.as_ref()?,
            None if is_this(&scenario.stray.gpu) => &scenario.stray.work,
            None => return None,
        };
        scenario.work(name).ok()
    }

    fn process(&self, work: &Work, job: Option<JobId>, gpu: &Gpu, now: Time) -> Option<ObservedProcess> {
        let pid = FIRST_PID + job.map_or(gpu.ordinal, |job| 100 + job.0) as i32;
        let process = Process {
            pid,
            started: Span::ZERO,
            owner: self.people.playing(&work.user).ok()?.into(),
            is_privileged: false,
            program: "python".into(),
            command: work.command.clone(),
            container: None,
            memory: Memory::gib(1),
        };
        let used = ProcessUsage {
            pid,
            memory: Some(used_memory(work, gpu)),
            work: WorkKind::Compute,
            percent: Some(busy_percent(work, gpu, now)),
        };
        Some(ObservedProcess { process, used, job, is_preexisting: false })
    }

    fn read(&self, gpu: &Gpu, running: &[RunningJob], now: Time) -> (Sample, Option<Vec<ObservedProcess>>) {
        let job: Option<&Job> = running.iter().map(|running| &running.job).find(|job| job.has_gpu(&gpu.id));
        let work = match job {
            Some(job) => self.work_of(job),
            None => self.login_work(gpu, now),
        };
        let process = work.and_then(|work| self.process(work, job.map(|job| job.id), gpu, now));
        let used = process.as_ref().map(|process| process.used);
        let percent = used.and_then(|used| used.percent).unwrap_or(0);
        let sample = Sample {
            is_present: Some(true),
            percent: Some(percent),
            memory: Some(used.and_then(|used| used.memory).unwrap_or_default()),
            watts: Some(self.watts(gpu, percent) as u32),
            temperature: Some(Temperature { celsius: 31 + percent * 2 / 5, limit: None }),
            ..Sample::default()
        };
        (sample, Some(Vec::from_iter(process)))
    }
}

impl GpuSimulator for Lab {
    fn observe(&self, gpus: &[Gpu], running: &[RunningJob], now: Time) -> Observation {
        Observation {
            gpus: gpus.iter().map(|gpu| self.read(gpu, running, now)).collect(),
            ..Observation::default()
        }
    }
}
