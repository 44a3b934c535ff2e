//! Finds the GPUs that have processes outside jobs on them, so that the scheduler starts no job there. This
//! works even while the driver lists no processes.

use std::collections::{BTreeSet, HashMap};

use model::{Gpu, GpuId, Memory};
use scheduler::{GpuObservation, OutsideProcess};

use crate::round::{IdentifiedProcess, Round};

/// The memory of a process outside jobs is rounded down to a multiple of this many MiB, so that small changes
/// don't wake the scheduler.
const MEMORY_STEP: u64 = 256;

/// The processes outside jobs that were on each GPU when it was last read.
#[derive(Default)]
pub(crate) struct Occupants(HashMap<GpuId, Vec<IdentifiedProcess>>);

impl Occupants {
    /// Returns what the scheduler must know about the processes outside jobs.
    pub fn observe(&mut self, round: &Round) -> GpuObservation {
        let mut observation = GpuObservation::default();
        let mut occupants = Vec::new();
        let mut unread = Vec::new();
        for watched in &round.gpus {
            let gpu = watched.gpu;
            if watched.processes.is_some() {
                observation.observed_gpus.insert(gpu.id.clone());
                self.0.insert(gpu.id.clone(), watched.outside_processes().cloned().collect());
                occupants.extend(watched.outside_processes().map(|occupant| (gpu, occupant.clone())));
            } else if gpu.node.is_none() {
                unread.push(gpu);
            }
        }
        occupants.extend(self.presumed(round, &unread));

        let mut counted_pids = BTreeSet::new();
        for (gpu, IdentifiedProcess { process, details }) in occupants {
            // Memory is counted only on the queue's machine, and only once for a process on several GPUs.
            let memory = if gpu.node.is_none() && counted_pids.insert(process.pid) {
                let through_gpu = gpu.hardware.system_memory_for(details.gpu_memory.unwrap_or_default());
                Memory((process.memory + through_gpu).0 / MEMORY_STEP * MEMORY_STEP)
            } else {
                Memory(0)
            };
            observation.outside_processes.push(OutsideProcess::new(gpu.id.clone(), process.owner, memory));
        }
        observation
    }

    /// Returns the processes that may be on GPUs that could not be read: the earlier occupants that are still
    /// alive, and any other process that has such a GPU open. That is enough evidence to keep jobs away, but
    /// not to report or evict anyone.
    fn presumed<'a>(&mut self, round: &Round, unread: &[&'a Gpu]) -> Vec<(&'a Gpu, IdentifiedProcess)> {
        let mut presumed = Vec::new();
        for (gpu, openers) in unread.iter().zip(linux::gpus::openers(unread)) {
            let earlier = self.0.entry(gpu.id.clone()).or_default();
            earlier.retain(|occupant| occupant.process.is_alive());
            let openers = round.gpu_monitor.find_processes(&openers, &Default::default());
            let is_new_occupant = |opener: &IdentifiedProcess| {
                opener.details.right.occupies()
                    && earlier.iter().all(|known| known.process.pid != opener.process.pid)
            };
            let newcomers = round.identify(gpu, openers).into_iter().filter(is_new_occupant);
            presumed.extend(earlier.iter().cloned().chain(newcomers).map(|occupant| (*gpu, occupant)));
        }
        presumed
    }
}
