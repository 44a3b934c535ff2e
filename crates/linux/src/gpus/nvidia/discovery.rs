//! Finding NVIDIA's cards and MIG slices.

use std::path::Path;

use model::{DeviceNumber, Failure, Finding, Gpu, GpuHardware, GpuId, Kind, Memory, OrFail, Vendor};
use nvml_wrapper::enum_wrappers::device::ComputeMode;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};
use nvml_wrapper_sys::bindings::NVML_DEVICE_MIG_ENABLE;

use super::{InstanceIds, has_display, instance_ids, load, memory_info, slices, sysfs_address, topology};
use crate::gpus::names::short_type;
use crate::gpus::{Discovery, NVIDIA_MAJOR, near_cores, pci_folder};
use crate::machine;
use crate::system_files::{field, read};

/// Returns NVIDIA's GPUs. A machine without NVIDIA's driver has none, and that is not a problem.
pub(in crate::gpus) fn discover() -> Discovery {
    let mut found = Discovery::default();
    match load().and_then(|nvml| Ok((nvml.device_count()?, nvml))) {
        Ok((count, nvml)) => add_cards(&mut found, &nvml, count),
        Err(NvmlError::LibloadingError(_)) if !Path::new("/proc/driver/nvidia").exists() => {}
        Err(error) => {
            let problem = Failure::new(Kind::System, format!("cannot start NVML: {error}"));
            found.problems.push(problem.hint(
                "check that nvidia-smi works, and then run `sudo systemctl reload rota` (`rota-node` on \
                 a node) to detect the GPUs again",
            ));
        }
    }
    found
}

fn add_cards(found: &mut Discovery, nvml: &Nvml, count: u32) {
    let mut cards = Vec::new();
    for index in 0..count {
        match nvml.device_by_index(index).or_cannot(|| "open the GPU") {
            Ok(card) => cards.push((index, card)),
            Err(problem) => found.problems.push(left_out(problem, index)),
        }
    }
    let whole: Vec<&Device> =
        cards.iter().map(|(_, card)| card).filter(|card| !is_in_mig_mode(card)).collect();
    // NVML lists the cards in the order of their PCI addresses. CUDA does the same, but skips the cards that
    // it cannot open.
    for (ordinal, (index, card)) in (0..).zip(&cards) {
        let gpus = describe(card, ordinal).and_then(|mut gpu| {
            if is_in_mig_mode(card) {
                return describe_slices(card, &gpu);
            }
            gpu.hardware.connections = topology::connections(card, &whole);
            Ok(vec![gpu])
        });
        let gpus = gpus.unwrap_or_else(|problem| {
            found.problems.push(left_out(problem, *index));
            Vec::new()
        });
        if card.compute_mode().is_ok_and(|mode| mode != ComputeMode::Default) {
            found.exclusive.extend(gpus.iter().filter_map(|gpu| gpu.uuid.clone()));
        }
        found.gpus.extend(gpus);
        found.memory_counted_twice = found.memory_counted_twice + numa_memory(card).unwrap_or_default();
    }
    found
        .findings
        .extend(nvml.sys_driver_version().map(|version| Finding::ok("driver", format!("NVIDIA {version}"))));
    if cards.iter().any(|(_, card)| card.is_in_persistent_mode().is_ok_and(|is_on| !is_on)) {
        found.findings.push(Finding::note(
            "driver",
            "persistence mode is off, so the GPUs take several seconds to wake up each time Rota starts",
            "run `sudo systemctl enable --now nvidia-persistenced`",
        ));
    }
}

fn left_out(problem: Failure, index: u32) -> Failure {
    problem.at(format_args!("Rota does not use NVIDIA GPU {index}"))
}

fn is_in_mig_mode(card: &Device) -> bool {
    card.mig_mode().is_ok_and(|mode| mode.current == NVML_DEVICE_MIG_ENABLE)
}

/// Describes a whole card. `ordinal` is its position in CUDA's order.
fn describe(card: &Device, ordinal: u32) -> Result<Gpu, Failure> {
    let model = card.name().or_cannot(|| "read its name")?;
    let uuid = card.uuid().or_cannot(|| "read its UUID")?;
    let devices = match card.minor_number() {
        Err(NvmlError::NotSupported) if machine::is_wsl() => Vec::new(),
        minor => {
            vec![DeviceNumber { major: NVIDIA_MAJOR, minor: minor.or_cannot(|| "read its device number")? }]
        }
    };
    let memory = memory_info(card);
    let uses_system_memory = matches!(memory, Err(NvmlError::NotSupported)) && !is_in_mig_mode(card);
    let pci_address = card.pci_info().ok().and_then(|pci| sysfs_address(&pci.bus_id));
    let folder = pci_address.as_ref().map(|address| pci_folder(Path::new("/"), address));
    Ok(Gpu {
        node: None,
        id: GpuId(uuid.clone()),
        index: 0,
        kind: short_type(&model),
        model,
        vendor: Vendor::Nvidia,
        memory: if uses_system_memory { machine::total_memory() } else { memory.ok().map(|info| info.total) },
        uuid: Some(uuid),
        ordinal,
        devices,
        near_cores: folder.map(|folder| near_cores(&folder)).unwrap_or_default(),
        shards: 0,
        hardware: GpuHardware {
            pci_address,
            has_display: has_display(card),
            uses_system_memory,
            ..GpuHardware::default()
        },
    })
}

fn describe_slices(card: &Device, parent: &Gpu) -> Result<Vec<Gpu>, Failure> {
    let slices = slices(card);
    if slices.is_empty() {
        return Err(Failure::new(
            Kind::System,
            "the GPU is in MIG mode, but has no slices (the smaller GPUs into which MIG divides a physical \
             GPU)",
        )
        .hint(
            "create slices with `nvidia-smi mig`, and then run `sudo systemctl reload rota` (`rota-node` on \
             a node) to detect the GPUs again",
        ));
    }
    slices.iter().map(|slice| describe_slice(slice, parent)).collect()
}

fn describe_slice(slice: &Device, parent: &Gpu) -> Result<Gpu, Failure> {
    let uuid = slice.uuid().or_cannot(|| "read a MIG slice's UUID")?;
    let memory = memory_info(slice).ok().map(|info| info.total);
    // The name reads like "NVIDIA A100-SXM4-40GB MIG 1g.5gb".
    let profile = slice.name().ok().and_then(|name| Some(name.split_once("MIG ")?.1.trim().to_lowercase()));
    let profile = profile.unwrap_or_else(|| format!("mig.{}gb", memory.unwrap_or_default().0.div_ceil(1024)));
    let instances = instance_ids(slice).or_cannot(|| "read a MIG slice's instance ids")?;
    let capabilities = parent.devices.first().and_then(|device| capabilities(device.minor, instances));
    let capabilities = capabilities.ok_or_else(|| {
        Failure::new(
            Kind::System,
            "the driver does not list the device files (in /dev/nvidia-caps) that a job needs to \
             use this GPU's MIG slices",
        )
        .hint(
            "check that /proc/driver/nvidia-caps/mig-minors exists and has lines for this GPU; \
             if not, reinstall the NVIDIA driver or turn MIG off",
        )
    })?;
    Ok(Gpu {
        id: GpuId(uuid.clone()),
        kind: format!("{}_{profile}", parent.kind),
        model: format!("{} MIG {profile}", parent.model),
        memory,
        uuid: Some(uuid),
        devices: [&parent.devices[..], &capabilities].concat(),
        hardware: GpuHardware { is_slice: true, ..parent.hardware.clone() },
        ..parent.clone()
    })
}

/// Returns the two devices in `/dev/nvidia-caps` that give access to a slice of the card with this minor
/// number.
fn capabilities(
    minor: u32,
    InstanceIds { gpu: instance, compute }: InstanceIds,
) -> Option<[DeviceNumber; 2]> {
    let devices = read("/proc/devices")?;
    let major = devices.lines().find_map(|line| line.trim().strip_suffix(" nvidia-caps")?.parse().ok())?;
    let minors = read("/proc/driver/nvidia-caps/mig-minors")?;
    let node = |name: String| Some(DeviceNumber { major, minor: field(&minors, &name)? as u32 });
    Some([
        node(format!("gpu{minor}/gi{instance}/access"))?,
        node(format!("gpu{minor}/gi{instance}/ci{compute}/access"))?,
    ])
}

/// Returns the size of the card's memory if the kernel also has it as a NUMA node without CPUs, as on a Grace
/// Hopper or Grace Blackwell.
fn numa_memory(card: &Device) -> Option<Memory> {
    let node = format!("/sys/devices/system/node/node{}", card.numa_node_id().ok()?);
    read(format!("{node}/cpulist")).filter(String::is_empty)?;
    // The line reads like "Node 1 MemTotal: 99614720 kB".
    let lines = read(format!("{node}/meminfo"))?;
    Some(Memory(field(&lines[lines.find("MemTotal:")?..], "MemTotal:")? / 1024))
}
