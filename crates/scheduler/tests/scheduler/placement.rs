//! Tests which GPUs a job or a booking gets: by type, by size, and by how they are connected.

use gpurota_scheduler::{BookingDraft, Submitter, admit, explain};
use model::*;
use proptest::prelude::*;

use crate::lab::{Lab, connect, draft, fixed_seed, gpu_request, hours, person};

/// Returns a lab with these GPUs. Each entry has a count, a type, and the memory in GiB.
pub fn lab_with(gpus: &[(u32, &str, u64)]) -> Lab {
    let mut lab = Lab::new().in_order_of_submission();
    let node = &mut lab.site.node;
    let model = crate::lab::site().node.gpus.remove(0);
    let each = gpus.iter().flat_map(|&(count, kind, gib)| (0..count).map(move |_| (kind, gib)));
    let gpu = |(index, (kind, gib)): (u32, (&str, u64))| Gpu {
        id: GpuId(format!("GPU-{index}")),
        index,
        kind: kind.into(),
        memory: Some(Memory::gib(gib)),
        near_cores: Vec::new(),
        ..model.clone()
    };
    node.gpus = (0..).zip(each).map(gpu).collect();
    node.cpus = 128;
    node.cores = (0..128).map(|id| Core { id, socket: 0, physical: id }).collect();
    lab.site.rules = HouseRules::default_for(&lab.site.node);
    lab
}

/// Returns the links between two GPUs in a machine where NVLink bridges join GPUs 0 and 2, 1 and 3, 4 and 6,
/// and so on. Neighbours share a PCIe switch, and each four share a socket.
fn bridged(a: u32, b: u32) -> (u8, PciePath) {
    let path = if a / 2 == b / 2 {
        PciePath::OneSwitch
    } else if a / 4 == b / 4 {
        PciePath::NumaNode
    } else {
        PciePath::System
    };
    (if a ^ b == 2 { 12 } else { 0 }, path)
}

fn bridged_lab(gpus: u32) -> Lab {
    let mut lab = lab_with(&[(gpus, "a100", 80)]);
    connect(&mut lab.site.node.gpus, bridged);
    lab
}

/// Turns these GPUs into slices, with `each` of them on one physical card.
fn slice(gpus: &mut [Gpu], vendor: Vendor, each: u32) {
    for gpu in gpus {
        gpu.vendor = vendor;
        let pci_address = Some(format!("0000:{:02x}:00.0", gpu.index / each));
        gpu.hardware = GpuHardware { is_slice: true, pci_address, ..GpuHardware::default() };
    }
}

/// Submits a job, and returns the GPUs that it starts on. The list is empty if the job waits.
fn start(lab: &mut Lab, request: ResourceRequest) -> Vec<u32> {
    let id = lab.submit("ada", request);
    lab.pass();
    lab.gpus_of(id)
}

/// Puts a long job of bob's on each of these GPUs.
fn occupy(lab: &mut Lab, gpus: impl IntoIterator<Item = u32>) {
    for index in gpus {
        let gpu = GpuRef::from(&lab.site.node.gpus[index as usize]);
        let id = lab.submit("bob", gpu_request(1, &[], 9));
        let allocation = Allocation { gpus: vec![gpu], cores: vec![index], ..Allocation::default() };
        let run = Run {
            started_at: lab.now,
            allocation,
            boot_id: String::new(),
            stopping: None,
            full_limit: None,
            pauses: Vec::new(),
        };
        lab.job(id).apply(Event::Started(run, Span::hours(9)));
    }
}

/// Explains why the last job waits.
pub fn why(lab: &mut Lab) -> Explanation {
    let job = lab.jobs.last().unwrap().clone();
    let waits = lab.waits.clone();
    lab.with_calendar(|calendar, snapshot| {
        explain(snapshot, calendar, &waits, &job, &Submitter::with_any_groups("ada"))
    })
}

#[test]
fn nvlink_counts_first_and_then_pcie() {
    assert_eq!(start(&mut bridged_lab(8), gpu_request(2, &[], 1)), [0, 2]);
    let mut lab = bridged_lab(8);
    occupy(&mut lab, [1, 2, 3, 6, 7]);
    assert_eq!(start(&mut lab, gpu_request(2, &[], 1)), [4, 5]);
    let mut lab = bridged_lab(8);
    occupy(&mut lab, [1]);
    assert_eq!(start(&mut lab, gpu_request(4, &[], 1)), [4, 5, 6, 7]);
}

#[test]
fn small_jobs_and_shares_leave_pairs_whole() {
    let mut lab = bridged_lab(4);
    assert_eq!(
        [1, 1, 2].map(|count| start(&mut lab, gpu_request(count, &[], 1))),
        [vec![0], vec![2], vec![1, 3]]
    );
    let mut lab = bridged_lab(4);
    for gpu in &mut lab.site.node.gpus {
        gpu.shards = 4;
    }
    occupy(&mut lab, [1]);
    assert_eq!(
        start(&mut lab, ResourceRequest { gpu_share: Some(Memory::gib(10)), ..gpu_request(1, &[], 1) }),
        [3]
    );
}

#[test]
fn a_booking_chooses_like_a_job() {
    let book = |lab: &mut Lab, user, count| {
        let request = BookingRequest {
            gpus: vec![GpuRequirement { count, kinds: Vec::new(), min_memory: None }],
            ..BookingRequest::default()
        };
        let booking = lab.book(BookingDraft { request, ..draft(person(user), &[], hours(0, 2)) })?;
        Ok::<_, Failure>(Vec::from_iter(booking.gpus.iter().map(|gpu| gpu.index)))
    };
    let mut lab = bridged_lab(4);
    assert_eq!(
        [("ada", 1), ("bob", 2)].map(|(user, count)| book(&mut lab, user, count).unwrap()),
        [vec![0], vec![1, 3]]
    );
    let mut lab = Lab::new();
    occupy(&mut lab, [0, 2]);
    assert!(book(&mut lab, "ada", 2).unwrap_err().message.contains("the free GPUs are of different types"));
}

#[test]
fn a_job_waits_for_one_type_and_is_told_how_to_take_a_mix() {
    let mut lab = Lab::new();
    occupy(&mut lab, [0, 2]);
    assert_eq!(start(&mut lab, gpu_request(2, &[], 1)), [0; 0]);
    assert_eq!(lab.waits[&JobId(2)].reason.to_string(), "it needs 2 GPUs of one type, and only 1 is free");
    let Explanation { lines, suggestion } = why(&mut lab);
    assert_eq!(
        lines.last().unwrap(),
        "GPUs 1 and 3 look free, but the job needs 2 GPUs of one type, and only 1 is free."
    );
    let Some(Suggestion { edit: JobEdit::Gpus(gpus), is_now: true, .. }) = suggestion else {
        panic!("{suggestion:?}")
    };
    lab.end(JobId(2));
    assert_eq!(start(&mut lab, ResourceRequest { gpus, ..gpu_request(0, &[], 1) }), [1, 3]);
}

#[test]
fn a_mix_is_taken_where_no_type_has_enough_or_one_is_booked() {
    assert_eq!(start(&mut Lab::new(), gpu_request(3, &[], 1)), [0, 2, 3]);
    let mut lab = Lab::new();
    lab.book(draft(person("ada"), &[1, 2], hours(0, 4))).unwrap();
    assert_eq!(start(&mut lab, gpu_request(2, &[], 1)), [1, 2]);
    let mut lab = lab_with(&[(2, "a100", 80), (1, "titanx", 12)]);
    lab.site.policy.interactive_gpus = vec![0];
    assert_eq!(start(&mut lab, gpu_request(2, &[], 9)), [1, 2]);
}

#[test]
fn mig_slices_go_to_one_gpu_or_by_type() {
    let mig = || {
        let mut lab = lab_with(&[(3, "a100_2g.20gb", 20), (2, "a100", 80)]);
        slice(&mut lab.site.node.gpus[..3], Vendor::Nvidia, 3);
        lab
    };
    let mut lab = mig();
    assert_eq!(
        [2, 1, 2].map(|count| start(&mut lab, gpu_request(count, &[], 1))),
        [vec![3, 4], vec![0], vec![]]
    );
    assert!(
        why(&mut lab)
            .lines
            .last()
            .unwrap()
            .ends_with("a job gets several MIG slices only if it asks for their type.")
    );
    assert_eq!(start(&mut lab, gpu_request(2, &["a100_2g.20gb"], 1)), [1, 2]);
    assert_eq!(
        start(&mut mig(), ResourceRequest { exclusive: true, ..ResourceRequest::default() }),
        [0, 1, 2, 3, 4]
    );

    let mut only_slices = mig().site;
    only_slices.node.gpus.truncate(3);
    let refusal =
        admit(&only_slices, &Submitter::with_any_groups("ada"), &gpu_request(2, &[], 1)).unwrap_err();
    assert!(refusal.message.contains("node1 has 0 whole GPUs; its other GPUs are MIG slices"), "{refusal}");
    assert!(refusal.hint.unwrap().ends_with("a100_2g.20gb"));
}

#[test]
fn amds_partitions_fill_one_card_before_the_next() {
    let mut lab = lab_with(&[(64, "mi300x", 24)]);
    slice(&mut lab.site.node.gpus, Vendor::Amd, 8);
    let started = [5, 8, 3, 16].map(|count| start(&mut lab, gpu_request(count, &[], 1)));
    assert_eq!(started, [0..5, 8..16, 5..8, 16..32].map(Vec::from_iter));
}

#[test]
fn a_tiny_gpu_goes_only_to_a_job_that_names_it_or_needs_it() {
    let lab = || lab_with(&[(1, "t400", 4), (1, "titanx", 12), (1, "h200", 141)]);
    let mut busy = lab();
    assert_eq!(
        [1, 1, 1].map(|count| start(&mut busy, gpu_request(count, &[], 1))),
        [vec![1], vec![2], vec![]]
    );
    assert!(
        why(&mut busy)
            .lines
            .last()
            .unwrap()
            .ends_with("GPUs of type t400 are so small that a job gets them only if it asks for that type.")
    );
    assert_eq!(start(&mut busy, gpu_request(1, &["t400"], 1)), [0]);
    assert_eq!(
        start(&mut lab(), ResourceRequest { gpu_memory: Some(Memory::gib(2)), ..gpu_request(1, &[], 1) }),
        [0]
    );
    assert_eq!(start(&mut lab(), gpu_request(3, &[], 1)), [0, 1, 2]);
}

/// Returns the number of NVLinks among the GPUs, and then how near they are on the PCIe bus.
fn quality(gpus: &[u32]) -> (u32, u32) {
    let pairs = gpus.iter().flat_map(|a| gpus.iter().filter(move |b| *b < a).map(|b| bridged(*a, *b)));
    pairs.fold((0, 0), |(links, nearness), (more, path)| {
        (links + u32::from(more), nearness + PciePath::System as u32 - path as u32)
    })
}

/// Returns the indices of the bits that are set in `mask`.
fn members(mask: u32) -> Vec<u32> {
    (0..32).filter(|gpu| mask & (1 << gpu) != 0).collect()
}

proptest! {
    #![proptest_config(fixed_seed())]

    #[test]
    fn no_free_set_of_eight_gpus_is_connected_better(busy in 0..256_u32, count in 1..7_u32) {
        let mut lab = bridged_lab(8);
        occupy(&mut lab, members(busy));
        let sets = (0..256_u32).filter(|set| set & busy == 0 && set.count_ones() == count);
        let best = sets.map(|set| quality(&members(set))).max();
        let got = start(&mut lab, gpu_request(count, &[], 1));
        prop_assert_eq!(best, (!got.is_empty()).then(|| quality(&got)));
    }

    #[test]
    fn among_many_gpus_a_job_gets_as_many_whole_pairs_as_it_can(
        busy in proptest::collection::btree_set(0..16_u32, 0..6),
        count in 1..11_u32,
    ) {
        let mut lab = bridged_lab(16);
        occupy(&mut lab, busy.iter().copied());
        let is_in_free_pair = |index: &u32| !busy.contains(index) && !busy.contains(&(index ^ 2));
        let whole_pairs = (0..16).filter(is_in_free_pair).count() as u32 / 2;
        let got = start(&mut lab, gpu_request(count, &[], 1));
        prop_assert_eq!(quality(&got).0, 12 * whole_pairs.min(count / 2));
        if count == 1 && 16 - busy.len() as u32 > 2 * whole_pairs {
            prop_assert!(busy.contains(&(got[0] ^ 2)), "it split a pair");
        }
    }

    #[test]
    fn a_job_gets_one_type_if_any_has_enough_and_without_topology_the_smallest(
        counts in [0..4_u32, 0..4_u32, 1..4_u32],
        busy in 0..512_u32,
        count in 1..5_u32,
        is_connected: bool,
    ) {
        let mut lab = lab_with(&[(counts[0], "a100", 80), (counts[1], "titanx", 12), (counts[2], "l40", 48)]);
        let gpus = lab.site.node.gpus.clone();
        let count = count.min(gpus.len() as u32);
        if is_connected {
            connect(&mut lab.site.node.gpus, bridged);
        }
        let busy = members(busy % (1 << gpus.len()));
        occupy(&mut lab, busy.iter().copied());
        let free = |kind: &str| {
            let of_type = gpus.iter().filter(|gpu| gpu.kind == kind).map(|gpu| gpu.index);
            Vec::from_iter(of_type.filter(|index| !busy.contains(index)))
        };
        let by_size = ["titanx", "l40", "a100"].map(free);
        let smallest = by_size.into_iter().find(|indices| indices.len() >= count as usize);
        let got = start(&mut lab, gpu_request(count, &[], 1));
        if counts.iter().all(|of_type| *of_type < count) {
            prop_assert_eq!(got.is_empty(), gpus.len() - busy.len() < count as usize);
        } else if is_connected {
            prop_assert_eq!(got.is_empty(), smallest.is_none());
            prop_assert!(got.iter().all(|index| gpus[*index as usize].kind == gpus[got[0] as usize].kind));
        } else {
            prop_assert_eq!(got, smallest.map_or(Vec::new(), |indices| indices[..count as usize].to_vec()));
        }
    }
}
