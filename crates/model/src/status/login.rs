//! Which of a machine's GPUs a person can use from a login, outside any job.

use std::collections::BTreeSet;

use crate::{ClusterStatus, Gpu, GpuAccess, Uid, Vendor};

/// The GPUs of one machine, as one person's logins find them.
pub struct LoginGpus<'a> {
    /// The GPUs that the person's programs should use.
    pub usable: Vec<&'a Gpu>,
    /// Whether the usable GPUs are the person's by a booking. Otherwise they are only unbooked and idle.
    pub are_booked: bool,
    /// The GPUs that the fence lets the person open.
    pub open: Vec<&'a Gpu>,
    /// The GPUs that the fence denies to the person.
    pub closed: Vec<&'a Gpu>,
    /// Whether a GPU closes whenever someone's job starts on it, which renumbers the GPUs after it.
    pub has_unstable_numbers: bool,
}

impl<'a> LoginGpus<'a> {
    /// Works out what `user` finds on the machine that `cluster` is about.
    pub fn of(user: Uid, cluster: &'a ClusterStatus) -> Self {
        let node = &cluster.site.node;
        let guard = &cluster.guard;
        let is_in_service = |gpu: &&Gpu| !cluster.outages.iter().any(|outage| outage.suspends(&gpu.id));
        let is_booked = |gpu: &&Gpu| {
            node.opens_bookings_to_logins()
                && cluster.booking(gpu).is_some_and(|booking| booking.holder.includes(user))
        };
        let is_free = |gpu: &&Gpu| {
            guard.open_unbooked && cluster.booking(gpu).is_none() && cluster.occupant(gpu).is_none()
        };
        let is_fenced = guard.fenced && !guard.exempt.contains(&user) && user >= guard.first_person;
        let can_open = |gpu: &&Gpu| {
            let is_unfenced =
                !is_fenced || gpu.devices.is_empty() || guard.open_for_desktop.contains(&gpu.index);
            is_unfenced || is_in_service(gpu) && (is_booked(gpu) || is_free(gpu))
        };
        let booked: Vec<&Gpu> = node.gpus.iter().filter(is_booked).collect();
        let (open, closed) = node.gpus.iter().partition(can_open);
        let are_booked = !booked.is_empty();
        let mut usable = if are_booked { booked } else { node.gpus.iter().filter(is_free).collect() };
        usable.retain(is_in_service);
        Self { are_booked, usable, open, closed, has_unstable_numbers: is_fenced && guard.open_unbooked }
    }

    /// Returns the usable GPUs, with the numbers that CUDA or ROCm gives them in a login.
    pub fn access(&self) -> GpuAccess {
        let mut all = self.open.iter().chain(&self.closed);
        GpuAccess {
            gpus: self.usable.iter().map(|gpu| self.with_runtime_ordinal(gpu)).collect(),
            confined: false,
            rocm: all.any(|gpu| matches!(gpu.vendor, Vendor::Amd | Vendor::Unknown)),
        }
    }

    /// Returns the GPU with the number that CUDA or ROCm gives it. A runtime skips the GPUs that it can't
    /// open, but counts those that Rota doesn't manage, such as the display's.
    fn with_runtime_ordinal(&self, gpu: &Gpu) -> Gpu {
        let has_same_runtime = |other: &Gpu| (other.vendor == Vendor::Amd) == (gpu.vendor == Vendor::Amd);
        let earlier = |gpus: &[&Gpu]| -> BTreeSet<u32> {
            let counted = gpus.iter().filter(|other| has_same_runtime(other));
            counted.map(|other| other.ordinal).filter(|ordinal| *ordinal < gpu.ordinal).collect()
        };
        // The MIG slices of a card share its number, and the card is open while any of them is.
        let skipped = earlier(&self.closed).difference(&earlier(&self.open)).count() as u32;
        Gpu { ordinal: gpu.ordinal - skipped, ..gpu.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{GpuHardware, GpuId};

    fn gpu(ordinal: u32) -> Gpu {
        Gpu {
            id: GpuId(format!("gpu-{ordinal}")),
            node: None,
            index: ordinal - 1,
            kind: "a100".into(),
            model: String::new(),
            vendor: Vendor::Nvidia,
            memory: None,
            uuid: None,
            ordinal,
            devices: Vec::new(),
            near_cores: Vec::new(),
            shards: 0,
            hardware: GpuHardware::default(),
        }
    }

    #[test]
    fn a_login_counts_a_display_card_and_skips_closed_ones() {
        // The card with the number 0 is the display's, and is not among Rota's.
        let gpus = [1, 2, 3, 4].map(gpu);
        let login = LoginGpus {
            usable: vec![&gpus[1], &gpus[2]],
            are_booked: true,
            open: vec![&gpus[1], &gpus[2]],
            closed: vec![&gpus[0], &gpus[3]],
            has_unstable_numbers: false,
        };
        let ordinals: Vec<u32> = login.access().gpus.iter().map(|gpu| gpu.ordinal).collect();
        assert_eq!(ordinals, [1, 2]);
    }
}
