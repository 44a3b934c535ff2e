//! Amounts of a node's CPUs, memory and GPUs.

use model::{Booking, Holder, Memory, Node};

use crate::gpu_set::GpuSet;

/// A number of shards for each GPU that can be shared.
type Shards = [u8; Node::MAX_SHARED_GPUS];

/// An amount of resources that is either free or taken.
///
/// In a free amount, `gpus` are the GPUs that are wholly free. In a taken amount, they are all the GPUs that
/// it touches, and a whole GPU comes with all its shards. One subtraction therefore serves both for jobs that
/// share a GPU and for jobs that do not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Resources {
    pub cpus: u32,
    pub memory: Memory,
    pub gpus: GpuSet,
    shards: Shards,
}

impl Resources {
    /// Returns an amount with `shards` shards of each of the GPUs, or with the whole GPUs if that is `None`.
    pub fn new(node: &Node, cpus: u32, memory: Memory, gpus: GpuSet, shards: Option<u8>) -> Self {
        let shards_at = |index: usize| match node.gpus.get(index) {
            Some(gpu) if gpus.contains(gpu.index) => shards.unwrap_or(gpu.shards),
            _ => 0,
        };
        Self { cpus, memory, gpus, shards: std::array::from_fn(shards_at) }
    }

    /// Returns an amount of main memory alone.
    pub fn memory(memory: Memory) -> Self {
        Self { memory, ..Self::default() }
    }

    /// Returns a number of CPUs alone.
    pub fn cpus(cpus: u32) -> Self {
        Self { cpus, ..Self::default() }
    }

    /// Returns the CPUs that the booking's jobs may use beyond those that it holds. On a machine with fewer
    /// CPUs than GPUs, jobs of different bookings share the CPUs, so that each booked GPU can run a job.
    pub fn shared_with(node: &Node, booking: &Booking) -> Self {
        let is_short = (node.cpus as usize) < node.gpus.len() && booking.holder != Holder::Maintenance;
        Self::cpus(if is_short { (booking.gpus.len() as u32).saturating_sub(booking.cpus) } else { 0 })
    }

    /// Returns everything that the node has.
    pub fn all(node: &Node) -> Self {
        Self::new(node, node.cpus, node.memory, GpuSet::of(node, |_| true), None)
    }

    /// Returns what the booking holds.
    pub fn booked(node: &Node, booking: &Booking) -> Self {
        Self::new(node, booking.cpus, booking.memory, GpuSet::of(node, |gpu| booking.has_gpu(&gpu.id)), None)
    }

    pub fn shards(&self, index: u32) -> u8 {
        self.shards.get(index as usize).copied().unwrap_or(0)
    }

    pub fn with(self, more: Self) -> Self {
        Self {
            cpus: self.cpus.saturating_add(more.cpus),
            memory: self.memory + more.memory,
            gpus: self.gpus | more.gpus,
            shards: combine_shards(self.shards, more.shards, u8::saturating_add),
        }
    }

    pub fn without(self, taken: Self) -> Self {
        Self {
            cpus: self.cpus.saturating_sub(taken.cpus),
            memory: self.memory - taken.memory,
            gpus: self.gpus - taken.gpus,
            shards: combine_shards(self.shards, taken.shards, u8::saturating_sub),
        }
    }

    /// Removes every GPU that is not in `gpus`, together with its shards.
    pub fn only(mut self, gpus: GpuSet) -> Self {
        if self.shards != Shards::default() {
            self.shards =
                std::array::from_fn(|index| if gpus.contains(index as u32) { self.shards[index] } else { 0 });
        }
        Self { gpus: self.gpus & gpus, ..self }
    }

    /// Splits the amount into its GPUs, and its CPUs and memory.
    pub fn split(self) -> (Self, Self) {
        let Self { cpus, memory, .. } = self;
        (Self { cpus: 0, memory: Memory(0), ..self }, Self { cpus, memory, ..Self::default() })
    }

    /// Returns whether `wanted` can be taken out of this free amount.
    pub fn covers(self, wanted: Self) -> bool {
        let missing = wanted.without(self);
        let shared =
            (0..).zip(wanted.shards).filter(|(_, shards)| *shards > 0).map(|(index, _)| index).collect();
        Self { gpus: missing.gpus - shared, ..missing } == Self::default()
    }

    /// Returns what is in both amounts.
    pub fn common(self, other: Self) -> Self {
        self.without(self.without(other))
    }
}

/// Combines the counts GPU by GPU. It skips the work if `other` is empty, because most sites share no GPU.
fn combine_shards(own: Shards, other: Shards, combine: impl Fn(u8, u8) -> u8) -> Shards {
    if other == Shards::default() {
        own
    } else {
        std::array::from_fn(|index| combine(own[index], other[index]))
    }
}
