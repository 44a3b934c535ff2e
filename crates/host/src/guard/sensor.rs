//! How busy each card is, and which processes are on it.
//!
//! NVML says so for the cards that it knows. For any other, whoever has its device open is on it.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::time::Duration;

use model::{DeviceNumber, Gpu, GpuId, Memory, Vendor};
use rustix::fs::{AtFlags, CWD, FileType, StatxFlags, statx};
use serde::{Deserialize, Serialize};

use crate::gpus::{NVIDIA_MAJOR, meter::Meter};
use crate::machine::{field, read};
use crate::processes;

/// A driver that takes longer than this has hung, and its cards read as unknown.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Work {
    Compute,
    Graphics,
    Both,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Use {
    pub pid: i32,
    pub memory: Option<Memory>,
    pub work: Work,
}

/// What is `None` is unknown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sample {
    pub percent: Option<u32>,
    pub memory: Option<Memory>,
    pub uses: Option<Vec<Use>>,
    pub watts: Option<u32>,
    /// Whether its driver has it.
    pub is_there: Option<bool>,
    /// The errors that it has reported since the last reading.
    pub xids: Vec<u64>,
}

/// Leaves out the cards that NVML doesn't know.
pub(crate) type Samples = BTreeMap<GpuId, Sample>;

/// How NVIDIA's driver stands, as far as is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Driver {
    #[default]
    Unknown,
    Sound,
    /// Its kernel module and its library are of different versions.
    Mismatched,
    /// Rota doesn't have it open.
    Released,
}

type Answer = (Driver, Samples);

/// NVML has a thread of its own, since a call into a wedged driver never returns.
#[derive(Default)]
pub struct Sensor {
    thread: Option<(Sender<Vec<Gpu>>, Receiver<Answer>)>,
    /// Its last question has had no answer.
    pub is_overdue: bool,
    pub driver: Driver,
}

impl Sensor {
    /// One for each of `gpus`. With `let_go` it closes NVML, so that the driver can be unloaded.
    pub fn read(&mut self, gpus: &[Gpu], let_go: bool) -> Vec<Sample> {
        let is_nvidias = |gpu: &&Gpu| {
            !let_go
                && (gpu.vendor == Vendor::Nvidia
                    || gpu.devices.first().is_some_and(|device| device.major == NVIDIA_MAJOR))
        };
        let cards: Vec<Gpu> = gpus.iter().filter(is_nvidias).cloned().collect();
        let unknown = || cards.iter().map(|gpu| (gpu.id.clone(), Sample::default())).collect();
        let mut samples;
        (self.driver, samples) = match cards.is_empty() && self.thread.is_none() {
            true => (Driver::Released, Samples::new()),
            false => self.ask_nvml(&cards).unwrap_or_else(|| (Driver::Unknown, unknown())),
        };

        let others: Vec<&Gpu> = gpus.iter().filter(|gpu| !samples.contains_key(&gpu.id)).collect();
        for (gpu, mut uses) in others.iter().zip(openers(&others)) {
            // ROCm opens every card that it may, but keeps memory only on those that it uses.
            uses.retain(|found| found.memory.is_none_or(|memory| memory > Memory(1)));
            let folder = gpu.devices.first().map(|DeviceNumber { major, minor }| {
                PathBuf::from(format!("/sys/dev/char/{major}:{minor}/device"))
            });
            let number = |name: &str| read(folder.as_ref()?.join(name))?.parse::<u64>().ok();
            let monitors = folder
                .iter()
                .filter_map(|folder| fs::read_dir(folder.join("hwmon")).ok())
                .flatten()
                .flatten();
            let power = |monitor: fs::DirEntry| {
                ["power1_average", "power1_input"]
                    .iter()
                    .find_map(|name| read(monitor.path().join(name))?.parse::<u64>().ok())
            };
            let microwatts = monitors.filter_map(power).next();
            let (percent, memory) = (number("gpu_busy_percent"), number("mem_info_vram_used"));
            let sample = Sample {
                percent: percent.map(|percent| percent as u32),
                memory: memory.map(Memory::from_bytes),
                uses: Some(uses),
                watts: microwatts.map(|power| (power / 1_000_000) as u32),
                is_there: match gpu.vendor {
                    Vendor::Amd => Some(folder.is_some_and(|folder| folder.exists())),
                    _ => (!let_go).then_some(false),
                },
                xids: Vec::new(),
            };
            samples.insert(gpu.id.clone(), sample);
        }
        gpus.iter().map(|gpu| samples.remove(&gpu.id).unwrap_or_default()).collect()
    }

    fn ask_nvml(&mut self, cards: &[Gpu]) -> Option<Answer> {
        if self.thread.is_none() {
            let ((ask, questions), (answer, answers)) = (channel::<Vec<Gpu>>(), channel());
            let serve = move || {
                let mut meter = Meter::default();
                questions.iter().try_for_each(|cards| answer.send(meter.read(&cards)))
            };
            std::thread::Builder::new().name("nvml".into()).spawn(serve).ok()?;
            self.thread = Some((ask, answers));
        }
        let (ask, answers) = self.thread.as_ref()?;
        if self.is_overdue {
            match answers.try_recv() {
                // An answer that comes late is stale, but shows that the driver is back.
                Ok(_) => {}
                Err(TryRecvError::Empty) => return None,
                // The thread has died, and the next round starts another.
                Err(TryRecvError::Disconnected) => {
                    (self.thread, self.is_overdue) = (None, false);
                    return None;
                }
            }
        }
        ask.send(cards.into()).ok()?;
        let answer = answers.recv_timeout(PATIENCE).ok();
        self.is_overdue = answer.is_none();
        answer
    }
}

/// For each card, the processes that have it open. The fence can't take that from them.
pub fn openers(gpus: &[&Gpu]) -> Vec<Vec<Use>> {
    let mut found = vec![Vec::<Use>::new(); gpus.len()];
    if gpus.iter().all(|gpu| gpu.devices.is_empty()) {
        return found;
    }
    for pid in processes::all_pids().filter(|pid| *pid != std::process::id() as i32) {
        for entry in fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten() {
            // Without syncing, so that a file on a dead mount can't stall this.
            let Ok(file) = statx(CWD, entry.path(), AtFlags::STATX_DONT_SYNC, StatxFlags::TYPE) else {
                continue;
            };
            if FileType::from_raw_mode(file.stx_mode.into()) != FileType::CharacterDevice {
                continue;
            }
            let device = DeviceNumber { major: file.stx_rdev_major, minor: file.stx_rdev_minor };
            // A MIG slice shares its first device with its siblings, so its last is what tells.
            let is_its = |gpu: &Gpu| {
                if gpu.devices.len() > 2 {
                    gpu.devices.last() == Some(&device)
                } else {
                    gpu.devices.contains(&device)
                }
            };
            for (_, uses) in gpus.iter().zip(&mut found).filter(|(gpu, _)| is_its(gpu)) {
                let details =
                    read(format!("/proc/{pid}/fdinfo/{}", entry.file_name().display())).unwrap_or_default();
                let memory = field(&details, "drm-memory-vram:").map(|kibibytes| Memory(kibibytes / 1024));
                match uses.last_mut().filter(|last| last.pid == pid) {
                    Some(last) => last.memory = last.memory.max(memory),
                    None => uses.push(Use { pid, memory, work: Work::Compute }),
                }
            }
        }
    }
    found
}
