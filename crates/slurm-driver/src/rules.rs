//! Deciding whether Slurm would let someone's jobs use what they want to book.
//!
//! Slurm itself checks nothing when root makes a reservation. A booking is allowed if there is a partition on
//! its node, an account and a quality of service (QOS) with which the holder could run one job of its size.

use model::text::count;
use model::{Booking, Failure, Holder, Job, Kind, Node, Span, Uid, UserRef};
use scheduler::ExternalRules;

use crate::associations::{Accounts, Association, GPUS, JobLimits, Qos, TresLimits};
use crate::layout::SlurmLayout;
use crate::names::tres;
use crate::partitions::PartitionAccess;

/// One way in which a user can submit a job.
struct Route<'a> {
    partition: &'a PartitionAccess,
    /// The user's association, if Slurm enforces its limits.
    association: Option<&'a Association>,
    /// The partition's own QOS and then the job's. The first that has a limit overrides the association's.
    qos: Vec<&'a Qos>,
}

impl Route<'_> {
    /// Returns the limits on one job, in the order in which Slurm looks for each of them.
    fn job_limits(&self) -> impl Iterator<Item = &JobLimits> {
        let of_qos = self.qos.iter().map(|qos| &qos.each_job);
        of_qos.chain(self.association.map(|association| &association.each_job))
    }
}

impl ExternalRules for SlurmLayout {
    fn check(&self, booking: &Booking, node: &Node, others: &[&Booking]) -> Result<(), Failure> {
        if self.access.is_empty() || (self.settings.enforces("associations") && self.accounts.is_none()) {
            return Err(Failure::new(Kind::Busy, "Rota has not been able to read Slurm's rules yet")
                .hint("try again in a minute"));
        }
        let mut nearest = None;
        // A group may book what any of its members could use.
        for member in booking.holder.members() {
            if member.uid == Uid::ROOT {
                return Ok(());
            }
            for route in self.routes(member, &booking.holder, node) {
                match self.check_limits(&route, booking, others) {
                    Ok(()) => return Ok(()),
                    Err(failure) => nearest = nearest.or(Some(failure)),
                }
            }
        }
        Err(nearest.unwrap_or_else(|| self.no_access(&booking.holder, node)))
    }
}

impl SlurmLayout {
    /// Returns the longest time that the job's account and QOS allow, if Slurm enforces one.
    pub fn max_time_of(&self, job: &Job) -> Option<Span> {
        let accounts = self.enforced_limits()?;
        let resources = &job.resources;
        let partition = self.access.iter().find(|partition| partition.name == resources.partition)?;
        let association = associations_in(accounts, &job.owner.name, partition)
            .find(|association| association.account == resources.account);
        let qos = qos_in(accounts, partition, resources.qos());
        Route { partition, association, qos }.job_limits().find_map(|limits| limits.time)
    }

    fn enforced_limits(&self) -> Option<&Accounts> {
        self.accounts.as_deref().filter(|_| self.settings.enforces("limits"))
    }

    /// Returns the partitions through which the node can be booked. A partition of a lower tier only gets
    /// what the others leave, and a booking through it would shut the node's owners out.
    fn leading_partitions<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a PartitionAccess> {
        let open =
            self.access.iter().filter(|access| access.takes_jobs && node.is_in_partition(&access.name));
        let top_tier = open.clone().map(|access| access.tier).max();
        open.filter(move |access| Some(access.tier) == top_tier)
    }

    /// Returns every way in which the user can submit a job to the node.
    fn routes<'a>(&'a self, user: &UserRef, holder: &Holder, node: &'a Node) -> Vec<Route<'a>> {
        let mut routes = Vec::new();
        for partition in self.leading_partitions(node) {
            let names_its_users =
                !partition.groups.allowed.is_empty() || !partition.accounts.allowed.is_empty();
            if (partition.is_hidden && !names_its_users)
                || !partition.groups.passes(|group| self.is_in_group(user, holder, group))
            {
                continue;
            }
            if !self.settings.enforces("associations") && partition.accounts.allowed.is_empty() {
                routes.push(Route { partition, association: None, qos: Vec::new() });
                continue;
            }
            let Some(accounts) = self.accounts.as_deref() else { continue };
            for association in associations_in(accounts, &user.name, partition) {
                let depth = if self.settings.lets_subaccounts_in() { usize::MAX } else { 1 };
                let is_in = |name: &str| {
                    accounts.lineage(&association.account).take(depth).any(|above| above.account == name)
                };
                if !partition.accounts.passes(is_in) {
                    continue;
                }
                for name in association.qos.iter().filter(|name| partition.qos.passes(|qos| qos == *name)) {
                    routes.push(match self.enforced_limits() {
                        Some(_) => Route {
                            partition,
                            association: Some(association),
                            qos: qos_in(accounts, partition, name),
                        },
                        None => Route { partition, association: None, qos: Vec::new() },
                    });
                }
            }
        }
        routes
    }

    /// Returns whether the user is in the Unix group. A directory may not list the users whose primary group
    /// it is, so the names that a person's booking comes with count too. Those also have the person's
    /// accounts.
    fn is_in_group(&self, user: &UserRef, holder: &Holder, group: &str) -> bool {
        if self.groups.get(group).is_some_and(|members| members.contains(&user.name)) {
            return true;
        }
        let Holder::Person(_, names) = holder else { return false };
        let mut associations = self.accounts.iter().flat_map(|accounts| accounts.of_user(&user.name));
        let is_also_account = associations.any(|association| association.account == group);
        names.iter().filter(|name| *name == group).count() > usize::from(is_also_account)
    }

    fn no_access(&self, holder: &Holder, node: &Node) -> Failure {
        let has_account = |member: &UserRef| {
            self.accounts.iter().any(|accounts| accounts.of_user(&member.name).next().is_some())
        };
        let partitions =
            Vec::from_iter(self.leading_partitions(node).map(|partition| partition.name.as_str()));
        let reason = if self.settings.enforces("associations") && !holder.members().iter().any(has_account) {
            format!("{holder} is not in any Slurm account")
        } else if partitions.is_empty() {
            format!("{} is not in any partition that accepts jobs", node.name)
        } else {
            format!(
                "{} belongs to partition {}, which {holder} is not allowed to use",
                node.name,
                partitions.join(" and ")
            )
        };
        Failure::new(Kind::HouseRule, reason).hint("choose another machine, or ask Slurm's administrators")
    }

    /// Fails if a job of the booking's length and size would break a limit on this route.
    fn check_limits(&self, route: &Route, booking: &Booking, others: &[&Booking]) -> Result<(), Failure> {
        let holder = &booking.holder;
        let refuse = |message: String| Err(Failure::new(Kind::HouseRule, message));
        let length = Span::minutes(booking.period.length().minutes_rounded_up());
        let partition = self.partitions.iter().find(|partition| partition.name == route.partition.name);
        if let Some(max) = partition.and_then(|partition| partition.max_time).filter(|max| length > *max) {
            let name = &route.partition.name;
            return refuse(format!(
                "the booking lasts {length}, but Slurm's partition {name} allows at most {max}"
            ));
        }
        if let Some(max) = route.job_limits().find_map(|limits| limits.time).filter(|max| length > *max) {
            return refuse(format!("the booking lasts {length}, but Slurm limits {holder}'s jobs to {max}"));
        }

        let (Some(association), Some(accounts)) = (route.association, self.accounts.as_deref()) else {
            return Ok(());
        };
        let groups = Vec::from_iter(
            [association].into_iter().chain(accounts.lineage(&association.account)).map(|each| &each.group),
        );
        let mut totals = groups
            .iter()
            .copied()
            .chain([&association.each_user])
            .chain(route.qos.iter().map(|qos| &qos.each_user));
        if totals.any(|limits| limits.running == Some(0) || limits.queued == Some(0)) {
            return refuse(format!("Slurm does not allow {holder}'s jobs to run"));
        }
        for (resource, amount) in resources_of(booking) {
            let limit_in = |limits: &TresLimits| limits.get(&resource).copied();
            let per_job = route.job_limits().find_map(|limits| limit_in(&limits.resources));
            let per_user = route.qos.iter().find_map(|qos| limit_in(&qos.each_user.resources));
            let shared = route.qos.iter().find_map(|qos| limit_in(&qos.shared));
            let in_all = groups
                .iter()
                .filter_map(|group| limit_in(&group.resources))
                .chain(per_user)
                .chain(shared)
                .min();
            let held = amount + most_held_at_once(booking, others, &resource);
            for (max, wanted) in [(per_job, amount), (in_all, held)] {
                if let Some(max) = max.filter(|max| wanted > *max) {
                    let wanted = count(wanted, &noun(&resource));
                    return refuse(format!(
                        "{holder}'s bookings would have {wanted}, but Slurm allows at most {max}"
                    ));
                }
            }
        }
        Ok(())
    }
}

/// Returns the user's associations that can be used in the partition.
fn associations_in<'a>(
    accounts: &'a Accounts,
    user: &str,
    partition: &'a PartitionAccess,
) -> impl Iterator<Item = &'a Association> + use<'a> {
    accounts.of_user(user).filter(|own| own.partition.is_empty() || own.partition == partition.name)
}

fn qos_in<'a>(accounts: &'a Accounts, partition: &PartitionAccess, name: &str) -> Vec<&'a Qos> {
    partition.own_qos.as_deref().into_iter().chain([name]).filter_map(|name| accounts.qos.get(name)).collect()
}

/// Returns how much of each trackable resource the booking holds. The types of its GPUs are known only once
/// it has them.
fn resources_of(booking: &Booking) -> TresLimits {
    let mut resources = TresLimits::new();
    for gpu in &booking.gpus {
        *resources.entry(tres(&gpu.kind)).or_default() += 1;
    }
    resources.insert(GPUS.into(), booking.gpu_count().into());
    resources.insert("cpu".into(), booking.cpus.into());
    resources
}

/// Returns the most of a resource that `others` hold together at any time during the booking.
fn most_held_at_once(booking: &Booking, others: &[&Booking], resource: &str) -> u64 {
    let held_at = |time| {
        let active = others.iter().filter(|other| other.period.contains(time));
        active.filter_map(|other| resources_of(other).get(resource).copied()).sum()
    };
    others.iter().map(|other| held_at(other.period.from.max(booking.period.from))).max().unwrap_or(0)
}

fn noun(resource: &str) -> String {
    match resource.strip_prefix(GPUS) {
        Some("") => "GPU".into(),
        Some(kind) => format!("{} GPU", kind.trim_start_matches(':')),
        None => "CPU".into(),
    }
}
