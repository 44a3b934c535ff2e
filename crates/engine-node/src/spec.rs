//! Works out what a node's queue must know of the site.

use bookings::CalendarState;
use model::{Booking, Node, Outage, Partition, Policy, QueueOrder, Site, Time};
use node::queue_messages::{BusyGpu, QueueSpec};

/// The partition that listings show for a job in a node's queue.
const PARTITION: &str = "booking";
/// The most tasks of one array on a node. Each takes an id when the array is submitted, even if it never
/// runs.
pub(crate) const MAX_TASKS: u32 = 10_000;

/// Returns the spec for a node. The house rules have limited its bookings already, so its jobs have no other
/// limits, and start in the order in which they came.
pub(crate) fn for_node(node: &Node, site: &Site, calendar: &CalendarState, now: Time) -> QueueSpec {
    let default_partition = site.partitions.iter().find(|partition| partition.is_default);
    let default_time = default_partition.map_or(Partition::DEFAULT_TIME, |partition| partition.default_time);
    let is_here = |booking: &&Booking| booking.node == node.name && !booking.is_over(now);
    let affects_node = |outage: &&Outage| outage.gpu.as_ref().is_some_and(|gpu| node.gpu(&gpu.id).is_some());
    let processes = calendar.observation().into_iter().flat_map(|seen| &seen.outside_processes);
    let busy_gpus = processes
        .filter(|process| !process.is_in_node_queue && node.gpu(&process.gpu).is_some())
        .map(|process| BusyGpu {
            gpu: process.gpu.clone(),
            user: process.owner.clone(),
            shards: process.shards,
        });
    QueueSpec {
        site: Site {
            name: site.name.clone(),
            partitions: vec![Partition { is_default: true, default_time, ..Partition::named(PARTITION) }],
            only_in_bookings: true,
            accounts: site.accounts.clone(),
            default_memory_per_cpu: site.default_memory_per_cpu,
            kill_wait: site.kill_wait,
            max_array_size: site.max_array_size,
            time_zone: site.time_zone.clone(),
            storage: site.storage.clone(),
            policy: Policy { order: QueueOrder::Submission, ..Policy::default() },
            ..Site::default()
        },
        bookings: calendar.bookings().confirmed().filter(is_here).cloned().collect(),
        outages: calendar.outages().iter().filter(affects_node).cloned().collect(),
        busy_gpus: busy_gpus.collect(),
    }
}
