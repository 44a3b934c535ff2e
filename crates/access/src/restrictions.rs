//! Keeps jobs and bookings on the machines and partitions that a person's grant covers.

use config::Settings;
use model::text::excerpt;
use model::{AccessStage, Booking, Failure, Holder, Kind, NodeQueue, ResourceRequest, Time, Uid, UserRecord};

use crate::admission::has_access;

/// Returns the user's record if they have a grant. Only a grant can restrict someone.
fn granted_record(settings: &Settings, uid: Uid) -> Option<&UserRecord> {
    settings.people.record_of(uid).filter(|person| person.stage == AccessStage::Granted)
}

/// Fails if the user has a grant that does not cover the machine.
pub(crate) fn check_machine(settings: &Settings, uid: Uid, machine: &str) -> Result<(), Failure> {
    let policy = &settings.people.login_policy;
    match policy.grants.iter().find(|grant| grant.user.uid == uid) {
        Some(grant) if granted_record(settings, uid).is_some() => policy.check_machine(grant, machine),
        _ => Ok(()),
    }
}

/// Fails if the user may not move a waiting job to these partitions. An empty list means the default
/// partition.
pub fn check_partition_change(settings: &Settings, uid: Uid, partitions: &[String]) -> Result<(), Failure> {
    if !partitions.is_empty() {
        return check_partitions(settings, uid, partitions);
    }
    let defaults = settings.site.partitions.iter().filter(|partition| partition.is_default);
    check_partitions(settings, uid, &Vec::from_iter(defaults.map(|partition| partition.name.clone())))
}

fn check_partitions(settings: &Settings, uid: Uid, requested: &[String]) -> Result<(), Failure> {
    let Some(person) = granted_record(settings, uid) else { return Ok(()) };
    let allowed = &person.partitions;
    if !allowed.is_empty()
        && let Some(forbidden) = requested.iter().find(|name| !allowed.contains(name))
    {
        let message = format!(
            "you are allowed to use partition {}, but not partition {}",
            allowed.join(" and "),
            excerpt(forbidden)
        );
        return Err(Failure::new(Kind::NotAllowed, message).hint(format!(
            "a partition is a named set of machines; for access to partition {}, ask {}",
            excerpt(forbidden),
            settings.people.login_policy.contact
        )));
    }
    Ok(())
}

/// Refuses a job that names a partition or a machine that its owner may not use. For any other job, it
/// changes the request so that the job can't end up there.
pub fn restrict_job(settings: &Settings, owner: Uid, request: &mut ResourceRequest) -> Result<(), Failure> {
    let Some(person) = granted_record(settings, owner) else { return Ok(()) };
    let site = &settings.site;
    check_partitions(settings, owner, &request.partitions)?;
    let is_default = |name: &String| site.partition(name).is_some_and(|partition| partition.is_default);
    if request.partitions.is_empty() && !person.partitions.iter().any(is_default) {
        request.partitions.extend(person.partitions.first().cloned());
    }
    let mut nodes = Vec::from_iter(request.nodes.iter().filter_map(|name| site.find_node(name).ok()));
    if nodes.is_empty() && site.node.queue == NodeQueue::Embedded {
        nodes.push(&site.node);
    }
    for node in nodes {
        check_machine(settings, owner, &node.name)?;
    }
    request.excluded_nodes.extend(forbidden_nodes(settings, person));
    Ok(())
}

/// Returns the names of the Slurm nodes that the person may not use.
pub fn forbidden_nodes(settings: &Settings, person: &UserRecord) -> Vec<String> {
    if person.machines.is_empty() {
        return Vec::new();
    }
    let slurm_nodes = settings.site.nodes().filter(|node| node.is_slurm_node());
    slurm_nodes.map(|node| node.name.clone()).filter(|name| !person.machines.contains(name)).collect()
}

/// Returns the machines on which the holder may book. An empty list means all machines.
pub fn allowed_machines<'a>(settings: &'a Settings, holder: &Holder) -> &'a [String] {
    match holder.person().and_then(|user| granted_record(settings, user.uid)) {
        Some(person) => &person.machines,
        None => &[],
    }
}

/// Fails if the booking is for a person who has no access, or no access to the booked machine.
pub fn check_booking(settings: &Settings, booking: &Booking, now: Time) -> Result<(), Failure> {
    let Some(holder) = booking.holder.person() else { return Ok(()) };
    if !has_access(settings, holder.uid, now) {
        let message = format!(
            "{} has no access to this lab's machines, so nothing can be booked for this user",
            holder.name
        );
        return Err(
            Failure::new(Kind::NoAccess, message).hint("ask an administrator to give this user access")
        );
    }
    check_machine(settings, holder.uid, &settings.site.node_named(&booking.node).name)
}
