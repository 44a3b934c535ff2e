//! NVIDIA's cards and MIG slices, through NVML, which is loaded at run time.

use std::ffi::OsStr;
use std::path::Path;

use model::{DeviceNumber, Failure, Gpu, GpuId, Kind, Memory, OrFail, Vendor};

use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper::{Device, Nvml};

use super::names::short_type;
use super::{Discovery, NVIDIA_MAJOR, near_cores};

use crate::machine::{field, read};

pub(super) fn load() -> Result<Nvml, NvmlError> {
    Nvml::builder().lib_path(OsStr::new("libnvidia-ml.so.1")).init()
}

pub(super) fn discover(root: &Path) -> Discovery {
    let mut found = Discovery::default();
    let nvml = match load() {
        Ok(nvml) => nvml,
        Err(NvmlError::LibloadingError(_)) if !root.join("proc/driver/nvidia").exists() => return found,
        Err(error) => {
            let problem = Failure::new(Kind::System, format!("cannot start NVML: {error}"));
            found.problems.push(problem.hint("see whether nvidia-smi works, then send SIGHUP to look again"));
            return found;
        }
    };
    let count = nvml.device_count().or_cannot(|| "count NVIDIA's cards");
    for ordinal in 0..count.map_err(|problem| found.problems.push(problem)).unwrap_or(0) {
        match card(&nvml, ordinal, root) {
            Ok(gpus) => found.gpus.extend(gpus),
            Err(problem) => found.problems.push(problem.at(format_args!("NVIDIA GPU {ordinal} is left out"))),
        }
    }
    found
}

/// The card, or its slices if it is in MIG mode.
fn card(nvml: &Nvml, ordinal: u32, root: &Path) -> Result<Vec<Gpu>, Failure> {
    let device = nvml.device_by_index(ordinal).or_cannot(|| "open it")?;
    let model = device.name().or_cannot(|| "read its name")?;
    let minor = device.minor_number().or_cannot(|| "read its device number")?;
    let uuid = device.uuid().or_cannot(|| "read its UUID")?;
    let address = device.pci_info().ok().and_then(|pci| sysfs_address(&pci.bus_id));
    let whole = Gpu {
        node: None,
        id: GpuId(uuid.clone()),
        index: 0,
        kind: short_type(&model),
        model,
        vendor: Vendor::Nvidia,
        memory: memory(&device),
        uuid: Some(uuid),
        ordinal,
        devices: vec![DeviceNumber { major: NVIDIA_MAJOR, minor }],
        shards: 0,
        hardware: model::Hardware::default(),
        near_cores: address
            .map(|address| near_cores(&root.join("sys/bus/pci/devices").join(address)))
            .unwrap_or_default(),
    };
    if !device.mig_mode().is_ok_and(|mode| mode.current == 1) {
        return Ok(vec![whole]);
    }
    let places = 0..device.mig_device_count().or_cannot(|| "count its MIG slices")?;
    let handles = places.filter_map(|place| device.mig_device_by_index(place).ok());
    let slices: Vec<Gpu> =
        handles.map(|handle| slice(nvml, &handle, &whole, root)).collect::<Result<_, _>>()?;
    if slices.is_empty() {
        return Err(Failure::new(Kind::System, "it is in MIG mode but has no slices")
            .hint("make some with `nvidia-smi mig`, then send SIGHUP to look again"));
    }
    Ok(slices)
}

fn slice(nvml: &Nvml, handle: &Device, parent: &Gpu, root: &Path) -> Result<Gpu, Failure> {
    let uuid = handle.uuid().or_cannot(|| "read a MIG slice's UUID")?;
    let memory = memory(handle);
    // The name reads like "NVIDIA A100-SXM4-40GB MIG 1g.5gb".
    let profile = handle.name().ok().and_then(|name| Some(name.split_once("MIG ")?.1.trim().to_lowercase()));
    let profile = profile.unwrap_or_else(|| format!("mig.{}gb", memory.unwrap_or_default().0.div_ceil(1024)));
    let (instance, compute) = instance_ids(nvml, handle).or_cannot(|| "read a MIG slice's instance ids")?;
    let capabilities = capabilities(root, parent.devices[0].minor, instance, compute).ok_or_else(|| {
        Failure::new(Kind::System, "the driver lists no capability devices for its MIG slices")
            .hint("check /proc/driver/nvidia-caps/mig-minors")
    })?;
    Ok(Gpu {
        node: None,
        id: GpuId(uuid.clone()),
        kind: format!("{}_{profile}", parent.kind),
        model: format!("{} MIG {profile}", parent.model),
        memory,
        uuid: Some(uuid),
        devices: [&parent.devices[..], &capabilities].concat(),
        ..parent.clone()
    })
}

fn memory(device: &Device) -> Option<Memory> {
    Some(Memory::from_bytes(device.memory_info().ok()?.total))
}

/// The GPU instance and compute instance, which the wrapper has no safe call for.
fn instance_ids(nvml: &Nvml, slice: &Device) -> Result<(u32, u32), NvmlError> {
    let gpu_instance = nvml_sym(nvml.lib().nvmlDeviceGetGpuInstanceId.as_ref())?;
    let compute_instance = nvml_sym(nvml.lib().nvmlDeviceGetComputeInstanceId.as_ref())?;
    let mut ids = (0, 0);
    // SAFETY: the handle lives as long as `slice`, and each call writes one unsigned int.
    unsafe {
        nvml_try(gpu_instance(slice.handle(), &mut ids.0))?;
        nvml_try(compute_instance(slice.handle(), &mut ids.1))?;
    }
    Ok(ids)
}

/// The two `/dev/nvidia-caps` nodes that open a slice.
fn capabilities(root: &Path, minor: u32, instance: u32, compute: u32) -> Option<[DeviceNumber; 2]> {
    let devices = read(root.join("proc/devices"))?;
    let major = devices.lines().find_map(|line| line.trim().strip_suffix(" nvidia-caps")?.parse().ok())?;
    let minors = read(root.join("proc/driver/nvidia-caps/mig-minors"))?;
    let node = |name: String| Some(DeviceNumber { major, minor: field(&minors, &name)? as u32 });
    Some([
        node(format!("gpu{minor}/gi{instance}/access"))?,
        node(format!("gpu{minor}/gi{instance}/ci{compute}/access"))?,
    ])
}

/// NVML writes "00000000:3B:00.0" for what sysfs calls "0000:3b:00.0".
fn sysfs_address(bus_id: &str) -> Option<String> {
    let (domain, rest) = bus_id.split_once(':')?;
    Some(format!("{:04x}:{}", u32::from_str_radix(domain, 16).ok()?, rest.to_lowercase()))
}
