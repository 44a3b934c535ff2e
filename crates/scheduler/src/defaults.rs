//! Chooses what a user gets when they leave something out: the machine, GPUs and time limit of an interactive
//! job, the resources of a booking, and the end of maintenance that waits for running jobs.

use model::{
    Booking, BookingRequest, ClusterStatus, GpuCountScope, GpuId, GpuRequest, GpuRequirement, Holder, Job,
    Memory, Node, Partition, ResourceRequest, Site, Span, Time, TimeRequest, Uid,
};

/// The shortest gap in which an interactive job starts if its user named no time limit. They would rather
/// have this much now than the partition's whole default later.
const MIN_USEFUL_TIME: Span = Span::hours(1);

/// Fills in what `user` did not ask for in the request of a notebook, a shell or an SSH job.
///
/// With `wants_gpu`, the job gets one GPU. If the user's group has booked shared GPUs, as a class does, it
/// gets one member's part of them instead, and ends with the booking.
pub fn apply_interactive_defaults(
    request: &mut ResourceRequest,
    wants_gpu: bool,
    user: Uid,
    cluster: &ClusterStatus,
    now: Time,
) {
    let site = &cluster.site;
    request.cpu_share = true;
    if let Some(node) = node_outside_queue(request, wants_gpu, user, cluster) {
        request.nodes = vec![node.name.clone()];
        let holds_gpu =
            bookings_of(user, cluster).any(|booking| booking.node == node.name && !booking.gpus.is_empty());
        if wants_gpu && holds_gpu && request.gpus.is_empty() && request.gpu_share.is_none() {
            request.gpus.push(match group_share(user, node, cluster) {
                Some(share) => any_type(GpuCountScope::Shard, share.shards),
                None => any_type(GpuCountScope::Job, 1),
            });
        }
        return;
    }

    let partition = site.partitions.iter().find(|partition| match request.partitions.first() {
        Some(name) => *name == partition.name,
        None => partition.is_default,
    });
    request.time_min = match partition {
        Some(partition) if request.time.is_none() => Some(partition.default_time.min(MIN_USEFUL_TIME)),
        _ => None,
    };
    let has_gpus = match partition {
        Some(partition) => site.gpus_in(partition).next().is_some(),
        None => site.gpus().next().is_some(),
    };
    if !wants_gpu || !has_gpus || !request.gpus.is_empty() || request.gpu_share.is_some() {
        return;
    }
    let Some(share) = group_share(user, &site.node, cluster) else {
        request.gpus.push(any_type(GpuCountScope::Job, 1));
        return;
    };
    request.gpus.push(any_type(GpuCountScope::Shard, share.shards));
    if let Some(partition) = partition
        && request.time.is_none()
    {
        request.time = Some(TimeRequest::Limit(lesson_time_limit(share.until.since(now), site, partition)));
        request.time_min = Some(Span::SECOND);
    }
}

/// Returns the resources of a booking before its flags are applied: one GPU of any type, unless the user has
/// asked for CPUs or memory, or the machine has no GPU.
pub fn default_booking_resources(node: &Node, cpus: Option<u32>, memory: Option<Memory>) -> BookingRequest {
    let mut resources = BookingRequest::default();
    if cpus.is_none() && memory.is_none() && !node.gpus.is_empty() {
        resources.gpus.push(GpuRequirement { count: 1, kinds: Vec::new(), min_memory: None });
    }
    resources
}

/// Returns the time by which the running jobs on these GPUs will have reached their limits. Without GPUs, it
/// looks at all jobs on the node. Returns `None` if there is no such job.
pub fn last_job_end(cluster: &ClusterStatus, node: &str, gpus: &[GpuId]) -> Option<Time> {
    let is_affected = |job: &&Job| {
        if gpus.is_empty() {
            job.nodes().any(|name| cluster.site.node_named(name).name == node)
        } else {
            gpus.iter().any(|gpu| job.has_gpu(gpu))
        }
    };
    cluster.running.iter().map(|view| &view.job).filter(is_affected).filter_map(Job::ends_at).max()
}

/// Returns the end of maintenance that needs `length` after the last running job has been stopped.
pub fn drained_maintenance_end(site: &Site, last_job_end: Time, length: Span) -> Time {
    (last_job_end + site.kill_wait + length).ceil(Span::SECOND)
}

fn any_type(per: GpuCountScope, count: u32) -> GpuRequest {
    GpuRequest { per, count, kinds: Vec::new() }
}

/// Returns the user's bookings that are under way.
fn bookings_of(user: Uid, cluster: &ClusterStatus) -> impl Iterator<Item = &Booking> {
    cluster.bookings.iter().filter(move |booking| booking.holder.includes(user))
}

/// Returns the machine for the job, if that is a node outside the site's queue.
///
/// The machine is the one that the request names. Otherwise it is one that the user has booked, by preference
/// the one that they are on. Otherwise, if the job needs a GPU and the queue has none, it is any machine with
/// a GPU.
fn node_outside_queue<'a>(
    request: &ResourceRequest,
    wants_gpu: bool,
    user: Uid,
    cluster: &'a ClusterStatus,
) -> Option<&'a Node> {
    let site = &cluster.site;
    let has_no_queue = |node: &&Node| site.is_outside_queue(node);
    if request.nodes.len() == 1 {
        return site.node_outside_queue(&request.nodes);
    }
    let suits_request = |booking: &&Booking| {
        request.partitions.is_empty() && request.reservation.iter().all(|name| booking.is_named_by(name))
    };
    let booked =
        bookings_of(user, cluster).filter(suits_request).map(|booking| site.node_named(&booking.node));
    if let Some(node) = booked.min_by_key(|node| (node.name != cluster.here, has_no_queue(node))) {
        return Some(node).filter(has_no_queue);
    }
    let needs_gpu = wants_gpu || !request.gpus.is_empty();
    let queue_has_gpus = site.nodes().any(|node| !has_no_queue(&node) && !node.gpus.is_empty());
    if !needs_gpu || queue_has_gpus {
        return None;
    }
    site.nodes().filter(|node| !node.gpus.is_empty()).min_by_key(|node| node.name != cluster.here)
}

/// One member's part of the shared GPUs that a group has booked.
struct GroupShare {
    shards: u32,
    /// The end of the booking.
    until: Time,
}

/// Returns the most shards that each member of the user's group can have at once. Returns `None` if the user
/// has booked a GPU alone, if the group's GPUs are not shared, or if there is a whole GPU for each member.
fn group_share(user: Uid, node: &Node, cluster: &ClusterStatus) -> Option<GroupShare> {
    let with_gpus = bookings_of(user, cluster).filter(|booking| !booking.gpus.is_empty());
    let booking = with_gpus.max_by_key(|booking| booking.holder.person().is_some())?;
    let Holder::Group(_, members) = &booking.holder else { return None };
    let gpus = booking.gpus.iter().filter_map(|gpu| node.gpu(&gpu.id));
    let shards_per_gpu: Vec<u32> = gpus.map(|gpu| u32::from(gpu.shards)).collect();
    let max_shards = *shards_per_gpu.iter().max()?;
    if max_shards == 0 || members.len() <= booking.gpus.len() {
        return None;
    }
    let seats = |each: u32| shards_per_gpu.iter().map(|shards| shards / each).sum::<u32>();
    let shards = (1..=max_shards).rev().find(|each| seats(*each) >= members.len() as u32).unwrap_or(1);
    Some(GroupShare { shards, until: booking.period.until })
}

/// Returns a time limit, in whole minutes, with which a job that a class forgets to stop ends with the
/// lesson.
fn lesson_time_limit(time_left: Span, site: &Site, partition: &Partition) -> Span {
    let minute = Span::minutes(1);
    let limit = (time_left - site.kill_wait).max(minute).min(partition.default_time);
    Span::minutes(limit.0 / minute.0).max(Span::SECOND)
}

#[cfg(test)]
mod tests {
    use model::{BookingId, BookingStatus, Gpu, GpuRef, NodeQueue, Period, UserRef, Vendor};

    use super::*;

    const NOW: Time = Time(1_800_000_000_000);
    const USER: Uid = Uid(1000);

    /// Returns a machine with one GPU.
    fn node(name: &str, queue: NodeQueue, shards: u8) -> Node {
        let gpu = Gpu {
            id: GpuId(format!("{name}-0")),
            node: None,
            index: 0,
            kind: "a100".into(),
            model: String::new(),
            vendor: Vendor::Simulated,
            memory: None,
            uuid: None,
            ordinal: 0,
            devices: Vec::new(),
            hardware: Default::default(),
            near_cores: Vec::new(),
            shards,
        };
        Node { name: name.into(), queue, gpus: vec![gpu], ..Node::default() }
    }

    /// Returns a site whose queue has one GPU of eight shards, with a second machine that has no queue.
    fn lab() -> ClusterStatus {
        let site = Site {
            node: node("main", NodeQueue::Embedded, 8),
            other_nodes: vec![node("desk", NodeQueue::None, 0)],
            partitions: vec![Partition { is_default: true, ..Partition::named("gpu") }],
            kill_wait: Span::seconds(30),
            ..Site::default()
        };
        ClusterStatus { site, here: "main".into(), ..ClusterStatus::default() }
    }

    /// Returns a booking of a machine's GPU for the next two hours.
    fn booking(holder: Holder, node: &str) -> Booking {
        Booking {
            account: "default".into(),
            id: BookingId(1),
            series: None,
            name: None,
            note: String::new(),
            holder,
            created_by: UserRef::default(),
            created_at: NOW,
            origin: None,
            period: Period { from: NOW, until: NOW + Span::hours(2) },
            request: BookingRequest::default(),
            node: node.into(),
            gpus: vec![GpuRef { id: GpuId(format!("{node}-0")), node: None, index: 0, kind: "a100".into() }],
            cpus: 1,
            memory: Memory::gib(1),
            status: BookingStatus::Confirmed,
            slurm_reservation: None,
            exemption: None,
            claimed_at: NOW,
            used: false,
            revision: 0,
            earlier_gpus: Vec::new(),
            displaced: Vec::new(),
        }
    }

    fn person() -> Holder {
        Holder::Person(UserRef { uid: USER, name: "ada".into() }, Vec::new())
    }

    fn class(size: u32) -> Holder {
        let members = (0..size).map(|number| UserRef { uid: Uid(USER.0 + number), name: number.to_string() });
        Holder::Group("class".into(), members.collect())
    }

    fn with_defaults(mut request: ResourceRequest, cluster: &ClusterStatus) -> ResourceRequest {
        apply_interactive_defaults(&mut request, true, USER, cluster, NOW);
        request
    }

    #[test]
    fn an_interactive_job_gets_one_gpu_and_accepts_a_gap_of_an_hour() {
        let request = with_defaults(ResourceRequest::default(), &lab());
        assert_eq!(request.gpus, [any_type(GpuCountScope::Job, 1)]);
        assert_eq!(request.time_min, Some(Span::hours(1)));
        assert!(request.time.is_none() && request.nodes.is_empty() && request.cpu_share);
    }

    #[test]
    fn what_the_user_asked_for_is_kept() {
        let mut cluster = lab();
        cluster.bookings.push(booking(class(3), "main"));
        let time = Some(TimeRequest::Limit(Span::hours(5)));
        let typed = ResourceRequest {
            gpus: vec![any_type(GpuCountScope::Job, 2)],
            time,
            cpu_share: true,
            ..ResourceRequest::default()
        };
        assert_eq!(with_defaults(typed.clone(), &cluster), typed);
    }

    #[test]
    fn an_app_that_needs_no_gpu_gets_none() {
        let mut request = ResourceRequest::default();
        apply_interactive_defaults(&mut request, false, USER, &lab(), NOW);
        assert_eq!(request.gpus, []);
    }

    #[test]
    fn a_class_shares_its_gpu_until_the_lesson_ends() {
        for (members, shards) in [(2, 4), (3, 2), (8, 1), (20, 1)] {
            let mut cluster = lab();
            cluster.bookings.push(booking(class(members), "main"));
            let request = with_defaults(ResourceRequest::default(), &cluster);
            assert_eq!(request.gpus, [any_type(GpuCountScope::Shard, shards)], "{members} members");
            assert_eq!(request.time, Some(TimeRequest::Limit(Span::minutes(119))));
        }
    }

    #[test]
    fn a_booking_of_ones_own_comes_before_the_class() {
        let mut cluster = lab();
        cluster.bookings = vec![booking(person(), "main"), booking(class(3), "main")];
        assert_eq!(
            with_defaults(ResourceRequest::default(), &cluster).gpus,
            [any_type(GpuCountScope::Job, 1)]
        );
    }

    #[test]
    fn the_job_goes_to_a_booked_machine_without_a_queue() {
        let mut cluster = lab();
        cluster.bookings.push(booking(person(), "desk"));
        let request = with_defaults(ResourceRequest::default(), &cluster);
        assert_eq!(request.nodes, ["desk"]);
        assert_eq!(request.gpus, [any_type(GpuCountScope::Job, 1)]);

        let in_partition = ResourceRequest { partitions: vec!["gpu".into()], ..ResourceRequest::default() };
        assert!(with_defaults(in_partition, &cluster).nodes.is_empty());
    }

    #[test]
    fn the_job_goes_to_a_machine_with_a_gpu_if_the_queue_has_none() {
        let mut cluster = lab();
        cluster.site.node.gpus.clear();
        assert_eq!(with_defaults(ResourceRequest::default(), &cluster).nodes, ["desk"]);
    }

    #[test]
    fn a_booking_is_of_one_gpu_unless_it_asks_for_cpus() {
        let node = lab().site.node;
        assert_eq!(default_booking_resources(&node, None, None).gpu_count(), 1);
        assert_eq!(default_booking_resources(&node, Some(4), None).gpu_count(), 0);
        assert_eq!(default_booking_resources(&Node::default(), None, None).gpu_count(), 0);
    }

    #[test]
    fn drained_maintenance_leaves_time_to_stop_the_last_job() {
        let end = drained_maintenance_end(&lab().site, NOW, Span::hours(1));
        assert_eq!(end, NOW + Span::hours(1) + Span::seconds(30));
    }
}
