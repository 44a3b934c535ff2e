//! Administrators' requests that drain the machine, or take GPUs out of service and put them back.

use context::audit::reason;
use model::text::{self, excerpt, join};
use model::{BookingId, Drain, Failure, Fault, GpuId, GpuRef, Holder, Kind, Outage, UserRef};
use protocol::Reply;

use crate::requests::connection::Connection;

/// All that draining and resuming can change. A request that leaves it as it was is not logged.
#[derive(PartialEq)]
struct ServiceState {
    gpus: Vec<GpuId>,
    /// The maintenance windows that are under way.
    maintenance: Vec<BookingId>,
    drain_reason: Option<String>,
    outages: Vec<Outage>,
}

impl Connection<'_> {
    /// Stops jobs from starting. With `None`, it lets them start again.
    pub fn set_drain(&self, drain: Option<Drain>) -> Result<(), Failure> {
        match self.service.engines.queue.abilities().plan_queue {
            Some(queue) => queue.set_drain(drain),
            None if drain.is_none() => Ok(()),
            None => Err(Failure::new(
                Kind::Unsupported,
                "Slurm runs the queue here, so this command can't stop new jobs from starting on a machine",
            )
            .hint(
                "run `rota admin maintenance` to schedule maintenance, or run Slurm's `scontrol update \
                NodeName=NAME State=DRAIN Reason=TEXT`",
            )),
        }
    }

    /// Drains the node for this reason. With `None`, it resumes the node.
    pub fn drain(&self, why: Option<String>) -> Result<Reply, Failure> {
        let by = self.caller.person()?;
        let drain = why.as_deref().map(|why| Drain {
            reason: reason(why),
            by: by.clone(),
            at: self.service.context.now(),
        });
        let before = self.service_state()?;
        if drain.is_some() && before.drain_reason == why.as_deref().map(reason) {
            return Ok(Reply::Unchanged);
        }
        self.set_drain(drain)?;
        if why.is_none() {
            // As in Slurm, resuming the node clears whatever reason it had.
            let bookings = &self.service.bookings;
            let outages = bookings.occupancy().outages;
            let gpus = Vec::from_iter(outages.into_iter().filter_map(|outage| Some(outage.gpu?.id)));
            let clear =
                || bookings.change_outages(|outages| outages.retain(|outage| outage.fault.clears_itself()));
            if gpus.is_empty() {
                clear()?;
            } else {
                self.service.guard.after_reading(&gpus, clear)?;
            }
        }
        if self.service_state()? == before {
            return Ok(Reply::Unchanged);
        }
        let what = if why.is_some() { "drained the node" } else { "resumed the node" };
        self.service.context.audit(&by.name, what.into(), &why.unwrap_or_default());
        Ok(Reply::Done)
    }

    /// Takes GPUs out of service until an administrator resumes them.
    pub fn suspend(&self, ids: &[GpuId], why: &str) -> Result<Reply, Failure> {
        let by = self.caller.person()?;
        let mut gpus = self.find_gpus(ids)?;
        let site = &self.service.context.settings().site;
        if gpus.iter().any(|gpu| {
            !site.node_named(gpu.node.as_deref().unwrap_or_default()).can_take_gpu_out_of_service()
        }) {
            return Err(Failure::new(
                Kind::Unsupported,
                "Slurm can't take a single GPU out of service, only a whole machine",
            )
            .hint("run `rota admin maintenance --node NAME`, or drain the machine with Slurm's scontrol"));
        }
        let fault = Fault::Administrator(format!("{}: {}", by.name, reason(why)));
        self.service.bookings.change_outages(|outages| {
            gpus.retain(|gpu| !outages.iter().any(|outage| outage.fault == fault && outage.affects(&gpu.id)));
            outages.retain(|outage| !gpus.iter().any(|gpu| outage.suspends(&gpu.id)));
            outages.extend(gpus.iter().map(|gpu| Outage {
                gpu: Some(gpu.clone()),
                fault: fault.clone(),
                since: self.service.context.now(),
            }));
        })?;
        if gpus.is_empty() {
            return Ok(Reply::Unchanged);
        }
        self.service.guard.update_fence();
        self.service.context.audit(&by.name, format!("took {} out of service", describe_gpus(&gpus)), why);
        Ok(Reply::Done)
    }

    /// Puts these GPUs back into service, or the whole machine if `ids` is empty, and ends their maintenance.
    /// A GPU's own fault is cleared only if the GPU is named, and a fault that is still present stays. With
    /// `forget`, the named GPUs that are missing are dropped from the inventory.
    pub fn resume(&self, ids: &[GpuId], forget: bool) -> Result<Reply, Failure> {
        let by = self.caller.person()?;
        let gpus = self.find_gpus(ids)?;
        let bookings = &self.service.bookings;
        let settings = self.service.context.settings();
        let fleet = &self.service.fleet;
        let connected: Vec<_> =
            settings.site.other_nodes.iter().filter(|node| fleet.description(&node.name).is_ok()).collect();
        let before = self.service_state()?;
        let is_selected = |id: &GpuId| ids.is_empty() || ids.contains(id);
        bookings.change_bookings(Some(&UserRef::from(&by)), |calendar, snapshot| {
            let windows = calendar
                .confirmed()
                .filter(|booking| booking.holder == Holder::Maintenance && booking.is_active(snapshot.now()));
            let selected = windows.filter(|window| {
                ids.is_empty()
                    || (!window.is_full_maintenance() && window.gpus.iter().all(|gpu| is_selected(&gpu.id)))
            });
            for id in selected.map(|window| window.id).collect::<Vec<_>>() {
                let _ = calendar.release(id, snapshot.now());
            }
            Ok(())
        })?;
        if ids.is_empty() {
            self.set_drain(None)?;
        }
        self.service.settings_manager.rediscover_gpus(if forget { ids } else { &[] })?;
        let is_cleared = |outage: &Outage| match &outage.gpu {
            // Another machine reports a defect again if the defect lasts, and no job of Rota's starts there
            // meanwhile.
            Some(gpu) if gpu.node.is_some() && matches!(outage.fault, Fault::Defect(_)) => {
                ids.contains(&gpu.id)
            }
            _ if outage.fault.clears_itself() => false,
            Some(gpu) => ids.contains(&gpu.id),
            None => ids.is_empty(),
        };
        self.service.guard.after_reading(ids, || {
            bookings.change_outages(|outages| outages.retain(|outage| !is_cleared(outage)))
        })?;
        // After maintenance, a node connects again and reports the GPUs that it has found.
        linux::threads::eventually(|| connected.iter().all(|node| fleet.description(&node.name).is_ok()));
        if self.service_state()? == before {
            return Ok(Reply::Unchanged);
        }
        let what = if ids.is_empty() { "the machine".into() } else { describe_gpus(&gpus) };
        self.service.context.audit(
            &by.name,
            format!("{} {what}", if forget { "forgot" } else { "resumed" }),
            "",
        );
        Ok(Reply::Done)
    }

    fn service_state(&self) -> Result<ServiceState, Failure> {
        let cluster = self.service.cluster()?;
        let windows = cluster.bookings.iter().filter(|booking| booking.holder == Holder::Maintenance);
        Ok(ServiceState {
            gpus: cluster.site.gpus().map(|gpu| gpu.id.clone()).collect(),
            maintenance: windows.map(|window| window.id).collect(),
            drain_reason: cluster.drain.map(|drain| drain.reason),
            outages: self.service.bookings.occupancy().outages,
        })
    }

    /// Looks up these GPUs, and fails if one is unknown.
    fn find_gpus(&self, ids: &[GpuId]) -> Result<Vec<GpuRef>, Failure> {
        let site = &self.service.context.settings().site;
        let unknown = |id: &GpuId| {
            Failure::new(Kind::Resources, format!("there is no GPU {}", excerpt(&id.0)))
                .hint("run `rota status` to see the GPUs")
        };
        ids.iter().map(|id| site.gpu(id).map(GpuRef::from).ok_or_else(|| unknown(id))).collect()
    }
}

/// Names GPUs for the audit log: by index if they are all on this machine, and otherwise with their machines.
fn describe_gpus(gpus: &[GpuRef]) -> String {
    if gpus.iter().all(|gpu| gpu.node.is_none()) {
        text::gpus(&gpus.iter().map(|gpu| gpu.index).collect::<Vec<_>>())
    } else {
        join(gpus.iter().map(GpuRef::name), ", ")
    }
}
