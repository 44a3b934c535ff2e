//! Takes faulty GPUs out of service and puts them back, as the readings demand. It also pauses the queue
//! while the driver is unusable or the machine is in maintenance.

use std::collections::BTreeSet;

use bookings::{FaultFinding, replace_outages};
use context::notices::Deduplication;
use linux::gpus::{DriverState, NvmlState};
use linux::machine;
use model::{Failure, Fault, GpuId, Notice, Outage, Temperature, Topic};
use store::StoreError;

use crate::round::{Round, WatchedGpu};

/// A GPU that was too hot comes back into service when it is more than this many degrees below its limit.
const COOLING_MARGIN: u32 = 15;

/// The faults that have been found, and what is needed to find more.
#[derive(Default)]
pub(crate) struct Faults {
    /// The GPUs that their driver has reported at some time. A GPU that the driver never knew, such as one
    /// that is only listed in the configuration, does not count as vanished.
    seen: BTreeSet<GpuId>,
    /// The fatal XID errors that are not in the store yet. They are kept because the driver reports each only
    /// once.
    xids: Vec<FaultFinding>,
    /// The ongoing conditions that this round has found.
    found: Vec<FaultFinding>,
}

/// Returns whether every round finds this fault again for as long as it lasts. Such a fault is over when a
/// round doesn't find it.
fn is_ongoing_condition(fault: &Fault) -> bool {
    matches!(
        fault,
        Fault::Vanished
            | Fault::Defect(_)
            | Fault::TooHot(_)
            | Fault::DriverMismatch
            | Fault::CudaFails(_)
            | Fault::Maintenance
    )
}

impl Faults {
    /// Takes out of service whatever this round shows to be faulty. `driver` is this machine's driver.
    pub fn record_new(&mut self, round: &Round, driver: &DriverState) -> Result<(), Failure> {
        self.found = machine_faults(round, driver).into_iter().map(|fault| (None, fault)).collect();
        let fatal_xids = &round.settings.health.fatal_xids;
        for watched in &round.gpus {
            let faults = self.gpu_faults(round, watched);
            self.found.extend(faults.into_iter().map(|fault| (Some(watched.gpu.into()), fault)));
            let fatal = watched.sample.xids.iter().find(|xid| fatal_xids.contains(&xid.number));
            self.xids.extend(fatal.map(|xid| (Some(watched.gpu.into()), Fault::Xid(xid.number))));
        }
        change_outages(round, |outages| {
            // An XID from before a reboot must not hide a new one.
            outages.retain(|outage| self.xids.is_empty() || still_applies(round, outage));
            replace_outages(outages, |_| false, &[&self.found[..], &self.xids].concat(), round.now())
        })?;
        self.xids.clear();
        Ok(())
    }

    /// Puts back into service whatever is no longer faulty. It must follow [`Self::record_new`] in each
    /// round.
    pub fn clear_resolved(&self, round: &Round, driver: &DriverState) -> Result<(), Failure> {
        change_outages(round, |outages| {
            replace_outages(outages, is_ongoing_condition, &self.found, round.now());
            outages.retain(|outage| still_applies(round, outage));
        })?;
        announce_release(round, driver)
    }

    /// Returns the ongoing conditions of one GPU. A GPU that can't be read keeps the conditions that it had.
    fn gpu_faults(&mut self, round: &Round, watched: &WatchedGpu) -> Vec<Fault> {
        let WatchedGpu { gpu, sample, .. } = watched;
        let outages = round.occupancy.outages.iter().filter(|outage| outage.affects(&gpu.id));
        let before: Vec<Fault> =
            outages.map(|outage| outage.fault.clone()).filter(is_ongoing_condition).collect();
        let inventory = &round.settings.inventory;
        match sample.is_present {
            None => before,
            Some(true) if !inventory.missing.contains(&gpu.id) => {
                self.seen.insert(gpu.id.clone());
                let was_too_hot = before.iter().any(|fault| matches!(fault, Fault::TooHot(_)));
                let margin = if was_too_hot { COOLING_MARGIN } else { 0 };
                let reached = |Temperature { celsius, limit }| {
                    limit.filter(|limit| celsius.saturating_add(margin) >= *limit)
                };
                let too_hot = sample.temperature.and_then(reached).map(Fault::TooHot);
                let cuda_fails = sample.cuda_error.clone().map(Fault::CudaFails);
                [sample.defect.map(Fault::Defect), too_hot, cuda_fails].into_iter().flatten().collect()
            }
            Some(_) => {
                let is_known = self.seen.contains(&gpu.id)
                    || before.contains(&Fault::Vanished)
                    || (gpu.node.is_some() && gpu.hardware.pci_address.is_some())
                    || inventory.gpus.iter().any(|known| known.id == gpu.id);
                if is_known { vec![Fault::Vanished] } else { Vec::new() }
            }
        }
    }
}

/// Applies `edit` to the outages. It first tries `edit` on a copy, so that the engine is locked only if
/// something changes.
fn change_outages(round: &Round, mut edit: impl FnMut(&mut Vec<Outage>)) -> Result<(), Failure> {
    let mut changed = round.occupancy.outages.clone();
    edit(&mut changed);
    if changed == round.occupancy.outages { Ok(()) } else { round.parts.bookings.change_outages(edit) }
}

/// Returns the faults that pause this machine's queue. A pause lasts until the driver has shown that jobs can
/// run again.
fn machine_faults(round: &Round, driver: &DriverState) -> Vec<Fault> {
    let pauses = round.occupancy.outages.iter().filter(|outage| outage.gpu.is_none());
    let before = pauses.map(|outage| outage.fault.clone()).filter(is_ongoing_condition);
    let mut faults: Vec<Fault> = match driver.nvml {
        NvmlState::Starting => before.collect(),
        NvmlState::Mismatched => vec![Fault::DriverMismatch],
        // Rota can't pause Slurm, so there the administrators are only told.
        _ if round.settings.site.node.queue != model::NodeQueue::Embedded => Vec::new(),
        _ => Vec::from_iter(driver.cuda_error.clone().map(Fault::CudaFails)),
    };
    if round.occupancy.is_in_maintenance(&round.settings.site, round.now())
        && !faults.contains(&Fault::Maintenance)
    {
        faults.push(Fault::Maintenance);
    }
    faults
}

/// Returns whether an outage remains in force. It ends when its GPU is no longer part of the site, when a
/// reboot has cleared its fault, or when the processes that could not be killed have gone.
fn still_applies(round: &Round, outage: &Outage) -> bool {
    let parts = round.parts;
    let node = outage.gpu.as_ref().and_then(|gpu| gpu.node.as_deref());
    let has_rebooted = || {
        let booted_at = node.map_or_else(machine::booted_at, |node| parts.fleet.booted_at(node));
        booted_at.is_some_and(|at| at > outage.since)
    };
    match &outage.fault {
        _ if outage.gpu.as_ref().is_some_and(|gpu| round.settings.site.gpu(&gpu.id).is_none()) => false,
        Fault::Xid(_) => !has_rebooted(),
        // This machine's GPUs are all read after the daemon starts. Another machine's GPU is read again only
        // once it is back in service.
        Fault::Defect(_) if node.is_some() => !has_rebooted(),
        Fault::Unkillable(job, left) => left
            .iter()
            .any(|pid| parts.runtime.as_deref().and_then(|runtime| runtime.job_of(*pid)) == Some(*job)),
        _ => true,
    }
}

/// Tells the administrators that maintenance can begin, once no job runs here and Rota has closed the driver.
fn announce_release(round: &Round, driver: &DriverState) -> Result<(), Failure> {
    let now = round.now();
    let node = &round.settings.site.node.name;
    let window = round.occupancy.maintenance(&round.settings.site, &round.settings.site.node, now);
    let is_empty = || {
        round
            .occupancy
            .running
            .iter()
            .flat_map(model::Job::nodes)
            .all(|name| round.settings.site.node_named(name).name != *node)
    };
    let Some(window) = window else {
        return Ok(());
    };
    if driver.nvml != NvmlState::Unused || !is_empty() {
        return Ok(());
    }
    let body = format!(
        "No job is running, and Rota has stopped using the GPU driver.\n\
         Rota will detect the GPUs again at {}, or when you run `rota admin resume`.",
        round.clock.format_time(window.period.until)
    );
    let notice = Notice::new(now, Topic::Health, [], format!("{node} is ready for maintenance"), body)
        .and_administrators();
    round
        .post(&notice, Deduplication::forever(format!("released {}", window.id)))
        .map_err(StoreError::failure)
}
