//! Finding the machine's GPUs, and reading their state.
//!
//! A call into NVIDIA's libraries can hang, crash, or keep a GPU open. So the daemon loads none of them, and
//! each task that needs one runs in a [process of its own](driver_process).
//!
//! Here a GPU is what Rota schedules: a whole card, a MIG slice or an AMD partition. A card is the physical
//! board.

mod amd;
mod cuda_check;
pub mod driver_process;
mod names;
mod nvidia;
mod openers;
mod reader;
mod sample;
mod selection;
mod sensor;
pub mod swap;

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use model::{DeviceNumber, Failure, Finding, Gpu, GpuHardware, GpuId, Kind, Memory, Vendor};
use serde::{Deserialize, Serialize};

pub use self::cuda_check::start_cuda;
use self::driver_process::{DriverProcess, Task};
pub use self::openers::openers;
pub use self::sample::{ProcessUsage, Sample, WorkKind, Xid};
pub use self::selection::{LeftOut, select_for_scheduling};
pub use self::sensor::{DriverState, NvmlState, Sensor, Watchlist};

/// The major number of `/dev/nvidiaN`.
pub(crate) const NVIDIA_MAJOR: u32 = 195;

/// What a search for the machine's GPUs found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Discovery {
    /// Every GPU that could compute, whether or not it is meant for that. They have no index yet.
    pub gpus: Vec<Gpu>,
    /// The reasons why GPUs that are installed cannot be used.
    pub problems: Vec<Failure>,
    /// What `rota doctor` says about the driver and its settings.
    pub findings: Vec<Finding>,
    /// The UUIDs of the GPUs whose compute mode admits only one process.
    pub exclusive: Vec<String>,
    /// The GPU memory that the kernel also counts as the machine's memory, as on a GH200.
    pub memory_counted_twice: Memory,
}

/// Looks for NVIDIA's GPUs, and then for AMD's.
pub fn discover() -> Discovery {
    let answer =
        DriverProcess::<Discovery>::start(&Task::Discover, &[]).and_then(|process| process.only_answer());
    let mut found = answer.unwrap_or_else(|why| {
        let problem = Failure::new(Kind::System, format!("cannot detect NVIDIA GPUs: the driver {why}"))
            .hint(
                "check that nvidia-smi works, and then run `sudo systemctl reload rota` (`rota-node` on \
                 a node) to detect the GPUs again",
            );
        Discovery { problems: vec![problem], ..Discovery::default() }
    });
    found.gpus.extend(amd::discover(Path::new("/")));
    found
}

/// Returns four simulated GPUs, for trying Rota on a machine that has none.
pub fn simulated(first_index: u32) -> Vec<Gpu> {
    let models = [("a100", 80), ("a100", 80), ("titanx", 12), ("titanx", 12)];
    let gpu = |(ordinal, (kind, gib))| Gpu {
        node: None,
        id: GpuId(format!("simulated-{ordinal}")),
        index: first_index + ordinal,
        kind: format!("{}{kind}", Gpu::SIMULATED),
        model: "Simulated GPU".into(),
        vendor: Vendor::Simulated,
        memory: Some(Memory::gib(gib)),
        // No runtime knows this UUID, so a job on a simulated GPU cannot end up on a real one.
        uuid: Some(format!("simulated-{ordinal}")),
        ordinal,
        devices: Vec::new(),
        hardware: GpuHardware::default(),
        near_cores: Vec::new(),
        shards: 0,
    };
    (0..).zip(models).map(gpu).collect()
}

/// Returns the number of the character device at `path`. NVIDIA makes its device nodes on first use, so for a
/// missing `nvidiaN` the number is taken from the name.
pub fn device_number(path: &Path) -> Option<DeviceNumber> {
    match fs::metadata(path) {
        Ok(node) if node.file_type().is_char_device() => {
            Some(DeviceNumber { major: libc::major(node.rdev()), minor: libc::minor(node.rdev()) })
        }
        Ok(_) => None,
        Err(_) => Some(DeviceNumber { major: NVIDIA_MAJOR, minor: nvidia_minor(path)? }),
    }
}

/// Returns the path of a device under `/dev`. For one of NVIDIA's GPUs, the node need not exist yet.
pub fn device_path(device: DeviceNumber) -> Option<PathBuf> {
    let entries = ["/dev", "/dev/dri", "/dev/nvidia-caps"]
        .into_iter()
        .filter_map(|folder| std::fs::read_dir(folder).ok())
        .flatten();
    let mut paths = entries
        .flatten()
        .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
        .map(|entry| entry.path());
    let future_path = (device.major == NVIDIA_MAJOR).then(|| format!("/dev/nvidia{}", device.minor).into());
    paths.find(|path| device_number(path) == Some(device)).or(future_path)
}

/// Returns the `N` of a path that ends in `nvidiaN`.
pub fn nvidia_minor(path: &Path) -> Option<u32> {
    path.file_name()?.to_str()?.strip_prefix("nvidia")?.parse().ok()
}

/// Returns the device that a program must open to compute on this GPU, and that no other GPU has.
pub fn own_device(gpu: &Gpu) -> Option<DeviceNumber> {
    // A MIG slice shares its first device with the other slices. An AMD card's later devices are for
    // displays.
    let is_mig = gpu.vendor == Vendor::Nvidia && gpu.hardware.is_slice;
    if is_mig { gpu.devices.last() } else { gpu.devices.first() }.copied()
}

/// Returns every GPU device that a job may open only if the GPU was given to it. That covers the GPUs that
/// are scheduled, and those that are only installed.
pub fn guarded_devices(scheduled: &[Gpu], found: &Discovery) -> Vec<DeviceNumber> {
    let mut devices: Vec<_> = scheduled
        .iter()
        .chain(&found.gpus)
        .flat_map(|gpu| gpu.devices.clone())
        .chain(nvidia_devices())
        .collect();
    devices.sort();
    devices.dedup();
    devices
}

/// Returns the devices of all NVIDIA cards that have a node in `/dev`.
fn nvidia_devices() -> impl Iterator<Item = DeviceNumber> {
    numbered(Path::new("/dev"), "nvidia").into_iter().filter_map(|(_, path)| device_number(&path))
}

/// Returns the sysfs folder of the device at a PCI address. `root` is the folder that holds `sys`.
fn pci_folder(root: &Path, address: &str) -> PathBuf {
    root.join("sys/bus/pci/devices").join(address)
}

/// Returns the cores on the NUMA node of the PCI device in `folder`.
fn near_cores(folder: &Path) -> Vec<u32> {
    crate::system_files::read(folder.join("local_cpulist"))
        .map(|list| crate::system_files::cpu_list(&list))
        .unwrap_or_default()
}

/// Returns the entries of `folder` whose names are `prefix` and a number, each with its number and in that
/// order.
fn numbered(folder: &Path, prefix: &str) -> Vec<(u32, PathBuf)> {
    let with_number = |entry: fs::DirEntry| {
        Some((entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok()?, entry.path()))
    };
    let mut entries: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().filter_map(with_number).collect();
    entries.sort();
    entries
}
