//! Administrators' requests about the site's machines: inviting, revoking, retiring, and setting Slurm up.

use config::EngineName;
use engine::SyncReason;
use linux::threads::lock;
use model::text::{PLAIN_NAME_HINT, count, excerpt, is_plain_name, join};
use model::{Drain, Failure, Holder, Job, JobId, Kind, UnixUser, UserRef};
use node::messages::NodeCall;
use protocol::machines::{MachinesReply, MachinesRequest, SetupPlan};
use protocol::{JobQuery, Reply};

use crate::requests::connection::{Connection, RequestError};
use crate::slurm_setup::SetupPlanner;

/// How many jobs a refusal names.
const MAX_NAMED_JOBS: usize = 5;

impl Connection<'_> {
    /// Carries out a request about machines, and adds what it changed to the audit log.
    pub fn machines(&mut self, request: MachinesRequest) -> Result<MachinesReply, RequestError> {
        let by = self.caller.person()?;
        let service = self.service;
        let settings = self.service.context.settings();
        let audit = |what: String| service.context.audit(&by.name, what, "");
        Ok(match request {
            _ if settings.is_demo() => {
                let message =
                    "the demo has only one simulated machine, and cannot add machines or set up Slurm";
                return Err(Failure::new(Kind::Unsupported, message)
                    .hint("run `rota serve` without --demo")
                    .into());
            }
            MachinesRequest::Invite(name, _) if !is_plain_name(&name) => {
                return Err(Failure::new(
                    Kind::Input,
                    format!("'{}' is not a valid machine name", excerpt(&name)),
                )
                .hint(PLAIN_NAME_HINT)
                .into());
            }
            MachinesRequest::Invite(name, _)
            | MachinesRequest::Revoke(name)
            | MachinesRequest::Retire(name)
                if settings.site.node.has_name(&name) =>
            {
                return Err(Failure::new(
                    Kind::Input,
                    format!(
                        "{name} is the server, where the Rota daemon runs, so it can't be invited, revoked \
                         or retired"
                    ),
                )
                .hint("give the name of another machine")
                .into());
            }
            MachinesRequest::Invite(name, lifetime) => {
                let token = service.fleet.invite(&name, &settings.cluster.address, lifetime)?;
                audit(format!("invited {name}"));
                MachinesReply::Token(token.to_string())
            }
            MachinesRequest::Revoke(name) if service.fleet.revoke(&name)? => {
                audit(format!("revoked {name}"));
                MachinesReply::Done(Vec::from_iter(key_warning(&name, &settings)))
            }
            MachinesRequest::Revoke(name) => {
                if !self.was_logged("revoked ", &name)? && !self.was_logged("retired ", &name)? {
                    settings.site.find_node(&name)?;
                }
                MachinesReply::Unchanged(format!("{name} has no key to revoke"))
            }
            MachinesRequest::Retire(name) if self.is_retired(&name)? => {
                MachinesReply::Unchanged(format!("{name} is already retired"))
            }
            MachinesRequest::Retire(name) => MachinesReply::Done(self.retire(&name, &by)?),
            MachinesRequest::Plan => MachinesReply::Plan(self.set_up_slurm(&by, false)?),
            MachinesRequest::Apply => {
                self.set_up_slurm(&by, true)?;
                MachinesReply::Done(Vec::new())
            }
        })
    }

    /// Returns whether the audit log has this action on the machine. That tells a repeat from a typing error.
    fn was_logged(&self, action: &str, name: &str) -> Result<bool, RequestError> {
        Ok(self.service.context.store().logged_actions(action)?.iter().any(|logged| logged == name))
    }

    fn is_retired(&self, name: &str) -> Result<bool, RequestError> {
        Ok(self.service.context.settings().site.find_node(name).is_err()
            && self.was_logged("retired ", name)?)
    }

    /// Removes a machine from the site, and moves its bookings elsewhere. Returns the lines to show to the
    /// administrator.
    fn retire(&self, name: &str, by: &UnixUser) -> Result<Vec<String>, Failure> {
        let service = self.service;
        let settings = self.service.context.settings();
        let node = settings.site.find_node(name)?;
        let name = &node.name;
        let mut lines = Vec::new();
        let is_there = |job: &Job| job.booked_node() == Some(name) || job.nodes().any(|other| other == name);
        let listed = service.engines.list(&JobQuery::default())?.filter(|view| is_there(&view.job));
        let jobs =
            Vec::from_iter(listed.map(|view| format!("{}'s job {}", view.job.owner.name, view.job.label())));
        if !jobs.is_empty() && node.has_supervised_jobs() && service.fleet.description(name).is_ok() {
            let named = join(jobs.iter().take(MAX_NAMED_JOBS), ", ");
            let more = if jobs.len() > MAX_NAMED_JOBS { ", and more" } else { "" };
            return Err(Failure::new(
                Kind::Busy,
                format!("{name} has {} running or waiting: {named}{more}", count(jobs.len(), "job")),
            )
            .hint("wait for the jobs to end, or cancel them with `rota cancel`"));
        }
        service.engines.sync(SyncReason::NodeRetired(node))?;
        let mut remaining_site = settings.site.clone();
        remaining_site.other_nodes.retain(|other| other.name != *name);
        // The bookings move first, so that no booking is ever on a machine that the site doesn't have.
        service.bookings.change_bookings(Some(&UserRef::from(by)), |calendar, snapshot| {
            calendar.retire_node(&scheduler::Snapshot { site: &remaining_site, ..snapshot.clone() }, name);
            let describe_change = |change: &scheduler::CalendarChange| match &change.booking {
                booking if booking.holder == Holder::Maintenance => {
                    format!("the maintenance on {name} (booking {}) is cancelled", booking.id)
                }
                booking if booking.is_over(snapshot.now()) => format!(
                    "{}'s booking {} is cancelled, because no other machine has the same resources free",
                    booking.holder, booking.id
                ),
                booking => format!(
                    "{}'s booking {} is now {}",
                    booking.holder,
                    booking.id,
                    booking.describe(&snapshot.clock)
                ),
            };
            lines.extend(calendar.changes().iter().map(describe_change));
            Ok(())
        })?;
        if settings.inventory.joined.iter().any(|joined| joined.name == *name) {
            lines.push(match service.fleet.call::<()>(name, &NodeCall::Retire) {
                Ok(_) => format!("Rota no longer blocks SSH sessions on {name} from using its GPUs"),
                Err(_) => format!(
                    "{name} could not be reached or could not clean up, so SSH sessions there may still be \
                     blocked from using its GPUs: on that machine, stop `rota node` and run `rota admin \
                     lift-fence`"
                ),
            });
        }
        service.fleet.revoke(name)?;
        service.fleet.forget(name);
        service.settings_manager.update_inventory(|inventory| {
            inventory.joined.retain(|joined| joined.name != *name);
            if node.is_slurm_node() {
                inventory.retired.push(name.clone());
            }
        })?;
        service.bookings.change_outages(|outages| {
            outages.retain(|outage| !node.gpus.iter().any(|gpu| outage.affects(&gpu.id)))
        })?;
        service.guard.update_fence();
        service.context.audit(&by.name, format!("retired {name}"), "");
        if node.is_slurm_node() {
            lines.push(format!(
                "Slurm starts no more jobs on {name}; remove it from slurm.conf, for example by running \
                 `rota cluster apply`"
            ));
        }
        let pending = service.context.settings().pending_settings().unwrap_or_default();
        if pending.iter().any(|setting| node.has_name(&setting.machine)) {
            lines.push(format!(
                "`kept` or `modes` in the configuration still names {name}; remove that entry, unless the \
                 machine will join again"
            ));
        }
        lines.extend(key_warning(name, &settings));
        Ok(lines)
    }

    /// Works out how to set Slurm up on the site's machines. With `applies`, it also carries out that plan.
    fn set_up_slurm(&mut self, by: &UnixUser, applies: bool) -> Result<SetupPlan, Failure> {
        let service = self.service;
        let _lock = lock(&service.slurm_setup_lock);
        // The configuration is rewritten from the loaded settings, so an edit that has not been loaded would
        // be lost.
        service.reload()?;
        let engine = service.context.settings().engine;
        let settings = service.settings_manager.without_slurm()?;
        let changes_engine = engine != EngineName::Slurm;
        let previous_drain = service.cluster()?.drain;
        if applies && changes_engine {
            self.set_drain(Some(Drain {
                reason: "the site is moving to Slurm".into(),
                by: by.clone(),
                at: service.context.now(),
            }))?;
        }
        let wire = &mut self.wire;
        let mut carry_out = || {
            let jobs = service.engines.jobs(&JobQuery::default())?;
            let next_job = JobId(service.history.last_id().map_err(store::StoreError::failure)?.0 + 1);
            let setup = SetupPlanner::new(
                &settings,
                engine,
                &service.fleet,
                next_job,
                service.machines.local.folder(),
            )?;
            let mut plan = setup.plan();
            let is_compute_node = |name: &str| setup.compute_nodes.iter().any(|other| other == name);
            let blocking_jobs = jobs
                .iter()
                .filter(|view| match view.job.booked_node() {
                    Some(node) => is_compute_node(node),
                    None => changes_engine || !view.job.nodes().all(is_compute_node),
                })
                .count();
            if blocking_jobs > 0 {
                plan.obstacles.push(format!("{} must end first", count(blocking_jobs, "job")));
            }
            if !applies {
                return Ok((plan, false));
            }
            if let Some(obstacle) = plan.obstacles.first() {
                return Err(Failure::new(Kind::Busy, obstacle.clone()));
            }
            // The work goes on even if the client has gone.
            let must_restart =
                setup.apply(|line| drop(wire.send(&Reply::Machines(MachinesReply::Progress(line)))))?;
            Ok((plan, must_restart))
        };
        let result = carry_out();
        if result.is_err() && applies && changes_engine {
            let _ = self.set_drain(previous_drain);
        }
        let (plan, must_restart) = result?;
        if applies {
            if changes_engine || plan.changes.iter().any(|(_, changes)| !changes.is_empty()) {
                service.context.audit(&by.name, "set up Slurm".into(), "");
            } else {
                let line = "Slurm's files are up to date, so nothing was changed".into();
                let _ = self.wire.send(&Reply::Machines(MachinesReply::Progress(line)));
            }
            service.engines.sync(SyncReason::SchedulerReconfigured)?;
        }
        self.must_restart = must_restart;
        Ok(plan)
    }
}

/// Warns that a removed machine may still hold munge's key, if the site runs Slurm.
fn key_warning(name: &str, settings: &config::Settings) -> Option<String> {
    if settings.engine != EngineName::Slurm {
        return None;
    }
    Some(format!(
        "if {name} still has the munge key, root on that machine can still do anything in Slurm; see \
         docs/administrators/cluster.md for how to replace the key"
    ))
}
