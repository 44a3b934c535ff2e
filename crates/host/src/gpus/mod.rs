//! Finding the machine's GPUs.

mod amd;
pub(crate) mod meter;
mod names;
mod nvidia;

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use model::{DeviceNumber, Failure, Gpu, GpuId, Kind, Memory, Vendor};

pub(crate) const NVIDIA_MAJOR: u32 = 195;
/// A driver without persistence mode takes some seconds to wake each card; a wedged one never does.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub struct Discovery {
    pub gpus: Vec<Gpu>,
    /// Cards that are there but can't be used, and why.
    pub problems: Vec<Failure>,
}

/// Looks for NVIDIA's cards, then AMD's. `root` is where `/proc` and `/sys` are found.
pub fn discover(root: &Path) -> Discovery {
    let (sender, receiver) = mpsc::channel();
    let nvidia_root = root.to_owned();
    thread::spawn(move || sender.send(nvidia::discover(&nvidia_root)));
    let mut found = receiver.recv_timeout(PATIENCE).unwrap_or_else(|_| {
        let problem = Failure::new(Kind::System, "NVIDIA's driver did not answer within a minute");
        Discovery { gpus: Vec::new(), problems: vec![problem.hint("see whether nvidia-smi hangs too")] }
    });
    found.gpus.extend(amd::discover(root));
    for (index, gpu) in (0..).zip(&mut found.gpus) {
        gpu.index = index;
    }
    found
}

/// Cards for trying Rota on a machine that has none.
pub fn simulated(first_index: u32) -> Vec<Gpu> {
    let cards = [("a100", 80), ("a100", 80), ("titanx", 12), ("titanx", 12)];
    let card = |(ordinal, (kind, gib))| Gpu {
        node: None,
        id: GpuId(format!("simulated-{ordinal}")),
        index: first_index + ordinal,
        kind: format!("{}{kind}", Gpu::SIMULATED),
        model: "Simulated GPU".into(),
        vendor: Vendor::Simulated,
        memory: Some(Memory::gib(gib)),
        // No runtime knows this name, so a job on a simulated card can't land on a real one.
        uuid: Some(format!("simulated-{ordinal}")),
        ordinal,
        devices: Vec::new(),
        hardware: model::Hardware::default(),
        near_cores: Vec::new(),
        shards: 0,
    };
    (0..).zip(cards).map(card).collect()
}

/// The number of the character device at `path`. NVIDIA makes its nodes on first use, so for one
/// that is missing the name decides.
pub fn device_number(path: &Path) -> Option<DeviceNumber> {
    match fs::metadata(path) {
        Ok(node) if node.file_type().is_char_device() => {
            Some(DeviceNumber { major: libc::major(node.rdev()), minor: libc::minor(node.rdev()) })
        }
        Ok(_) => None,
        Err(_) => Some(DeviceNumber { major: NVIDIA_MAJOR, minor: nvidia_minor(path)? }),
    }
}

/// Where a device is found under `/dev`.
pub fn device_path(device: DeviceNumber) -> Option<PathBuf> {
    let entries = ["/dev", "/dev/dri", "/dev/nvidia-caps"]
        .into_iter()
        .filter_map(|folder| std::fs::read_dir(folder).ok())
        .flatten();
    let mut paths = entries
        .flatten()
        .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
        .map(|entry| entry.path());
    let unmade = (device.major == NVIDIA_MAJOR).then(|| format!("/dev/nvidia{}", device.minor).into());
    paths.find(|path| device_number(path) == Some(device)).or(unmade)
}

/// The `N` of a path that ends in `nvidiaN`.
pub fn nvidia_minor(path: &Path) -> Option<u32> {
    path.file_name()?.to_str()?.strip_prefix("nvidia")?.parse().ok()
}

/// Every GPU device that a job may open only if it is one of its own: those of `gpus`, and those of
/// cards that are installed but not scheduled.
pub fn guarded_devices(gpus: &[Gpu]) -> Vec<DeviceNumber> {
    let nodes = fs::read_dir("/dev").into_iter().flatten().flatten().map(|entry| entry.path());
    let nvidia = nodes.filter(|path| nvidia_minor(path).is_some()).filter_map(|path| device_number(&path));
    let amd = amd::discover(Path::new("/"));
    let mut devices: Vec<_> =
        gpus.iter().chain(&amd).flat_map(|gpu| gpu.devices.clone()).chain(nvidia).collect();
    devices.sort();
    devices.dedup();
    devices
}

/// The cores on the NUMA node of the PCI device in `folder`.
fn near_cores(folder: &Path) -> Vec<u32> {
    crate::machine::read(folder.join("local_cpulist"))
        .map(|list| crate::machine::cpu_list(&list))
        .unwrap_or_default()
}
