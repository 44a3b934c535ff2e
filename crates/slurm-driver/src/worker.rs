//! One machine and its GPUs, as Slurm's configuration describes them.

use std::collections::BTreeSet;

use model::text::join;
use model::{Gpu, Node, Vendor};

/// A machine that runs jobs.
pub struct ComputeNode {
    pub node: Node,
    /// The number of sockets, of cores per socket and of threads per core, as the machine's slurmd finds
    /// them.
    pub shape: [u32; 3],
    /// The device files of each GPU.
    pub files: Vec<Vec<String>>,
}

/// Returns a node's GPUs in the order in which Slurm numbers them, which is that of their devices.
pub fn in_slurm_order(node: &Node) -> Vec<&Gpu> {
    let mut gpus: Vec<&Gpu> = node.gpus.iter().collect();
    gpus.sort_by_key(|gpu| &gpu.devices);
    gpus
}

impl ComputeNode {
    /// Returns whether the number of CPUs in Rota's configuration is the machine's real number.
    pub(crate) fn has_real_cpu_count(&self) -> bool {
        self.node.cpus == self.shape.iter().product::<u32>()
    }

    /// Returns the machine's lines for `gres.conf`. Each GPU has a line of its own, because a reservation of
    /// one GPU of a range would withhold them all.
    pub(crate) fn gres_lines(&self) -> String {
        let line = |gpu: &Gpu| {
            let files = self.files.get(gpu.index as usize).map(Vec::as_slice).unwrap_or_default();
            let flags = match gpu.vendor {
                Vendor::Nvidia => Some("nvidia_gpu_env".into()),
                Vendor::Amd => Some("amd_gpu_env".into()),
                Vendor::Unknown | Vendor::Simulated => None,
            };
            let settings = [
                (if files.len() > 1 { "MultipleFiles" } else { "File" }, Some(files.join(","))),
                ("Cores", self.near_cores(gpu)),
                ("Links", (self.has_fast_links() && self.can_have_links()).then(|| self.links(gpu))),
                ("Flags", flags),
            ];
            let settings = settings.into_iter().filter_map(|(key, value)| Some(format!("{key}={}", value?)));
            format!("NodeName={} Name=gpu Type={} {}\n", self.node.name, gpu.kind, join(settings, " "))
        };
        in_slurm_order(&self.node).into_iter().map(line).collect()
    }

    /// Returns the cores of the GPU's socket. Slurm counts cores socket by socket, whatever the kernel calls
    /// them, and its later releases refuse a list that is only a part of a socket.
    fn near_cores(&self, gpu: &Gpu) -> Option<String> {
        let cores = &self.node.cores;
        let sockets: BTreeSet<u32> = cores.iter().map(|core| core.socket).collect();
        let is_near =
            |socket: u32| cores.iter().any(|core| core.socket == socket && gpu.near_cores.contains(&core.id));
        let cores_per_socket = self.shape[1];
        let range = |(position, socket): (u32, &u32)| {
            is_near(*socket).then(|| {
                format!(
                    "{}-{}",
                    position * cores_per_socket,
                    ((position + 1) * cores_per_socket).saturating_sub(1)
                )
            })
        };
        let ranges: Vec<String> = (0..).zip(&sockets).filter_map(range).collect();
        (self.has_real_cpu_count() && (1..sockets.len()).contains(&ranges.len())).then(|| ranges.join(","))
    }

    fn has_fast_links(&self) -> bool {
        self.node
            .gpus
            .iter()
            .flat_map(|gpu| &gpu.hardware.connections)
            .any(|connection| connection.fast_links > 0)
    }

    /// Returns whether Slurm accepts `Links` here, which it does only for GPUs that have one device each.
    fn can_have_links(&self) -> bool {
        self.files.iter().all(|files| files.len() == 1)
    }

    /// Lists the number of NVLinks to each GPU, with -1 in the GPU's own position. Slurm numbers the GPUs by
    /// that position.
    fn links(&self, gpu: &Gpu) -> String {
        let to = |other: &Gpu| match gpu.hardware.connection_to(&other.hardware) {
            _ if other.index == gpu.index => -1,
            Some(connection) => i32::from(connection.fast_links),
            None => 0,
        };
        join(in_slurm_order(&self.node).into_iter().map(to), ",")
    }

    /// Describes what Rota's own engine considers when it chooses GPUs on this machine, and Slurm won't.
    pub(crate) fn losses(&self) -> Vec<String> {
        let gpus = &self.node.gpus;
        let paths: BTreeSet<_> =
            gpus.iter().flat_map(|gpu| &gpu.hardware.connections).map(|connection| connection.pcie).collect();
        let core_sets: BTreeSet<_> =
            gpus.iter().map(|gpu| &gpu.near_cores).filter(|cores| !cores.is_empty()).collect();
        let listed_core_sets: BTreeSet<_> = gpus.iter().map(|gpu| self.near_cores(gpu)).collect();
        let lost = [
            (
                self.node.gpu_kinds().len() > 1,
                "a job that asks for no specific GPU type can get GPUs of several types, and the smallest \
                 GPUs are not used first",
            ),
            (
                gpus.iter().any(Gpu::is_mig_slice),
                "a job that asks for no specific GPU type can get several MIG slices",
            ),
            (
                self.has_fast_links() && !self.can_have_links(),
                "GPUs are chosen without considering the links between them",
            ),
            (paths.len() > 1, "GPUs are chosen by CPU socket, and not by PCIe switch"),
            (
                core_sets.len() > listed_core_sets.len() && !self.node.cores.is_empty(),
                "a job's cores may be on a different NUMA node from its GPUs",
            ),
        ];
        lost.into_iter()
            .filter(|(is_lost, _)| *is_lost)
            .map(|(_, what)| format!("on {}, {what}", self.node.name))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use model::{Core, DeviceNumber, GpuConnection, GpuHardware, GpuId};

    use super::*;

    /// Returns a machine with two sockets of two cores with two threads, whose kernel gives even numbers to
    /// the first socket. GPUs 0 and 1 have NVLinks and are on the first socket. The device numbers are not in
    /// the order of the bus.
    fn worker() -> ComputeNode {
        let gpu = |(index, minor): (u32, u32)| {
            let to = |other: u32| GpuConnection {
                to: other.to_string(),
                fast_links: if index + other == 1 { 12 } else { 0 },
                pcie: None,
            };
            Gpu {
                id: GpuId(index.to_string()),
                node: None,
                index,
                kind: "a100".into(),
                model: "A100".into(),
                vendor: Vendor::Nvidia,
                memory: None,
                uuid: None,
                ordinal: index,
                devices: vec![DeviceNumber { major: 195, minor }],
                near_cores: (0..8).filter(|id| id % 2 == index / 2).collect(),
                shards: 0,
                hardware: GpuHardware {
                    pci_address: Some(index.to_string()),
                    connections: (0..3).filter(|other| *other != index).map(to).collect(),
                    ..GpuHardware::default()
                },
            }
        };
        let minors = [2, 0, 1];
        let node = Node {
            name: "node1".into(),
            cpus: 8,
            cores: (0..8).map(|id| Core { id, socket: id % 2, physical: id / 2 % 2 }).collect(),
            gpus: (0..).zip(minors).map(gpu).collect(),
            ..Node::default()
        };
        ComputeNode {
            node,
            shape: [2, 2, 2],
            files: minors.map(|minor| vec![format!("/dev/nvidia{minor}")]).into(),
        }
    }

    #[test]
    fn cores_and_links_are_in_slurms_own_numbers() {
        assert_eq!(
            worker().gres_lines(),
            "NodeName=node1 Name=gpu Type=a100 File=/dev/nvidia0 Cores=0-1 Links=-1,0,12 \
             Flags=nvidia_gpu_env\n\
             NodeName=node1 Name=gpu Type=a100 File=/dev/nvidia1 Cores=2-3 Links=0,-1,0 \
             Flags=nvidia_gpu_env\n\
             NodeName=node1 Name=gpu Type=a100 File=/dev/nvidia2 Cores=0-1 Links=12,0,-1 \
             Flags=nvidia_gpu_env\n"
        );
        assert_eq!(worker().losses(), [""; 0]);
    }

    #[test]
    fn what_slurm_cannot_be_told_is_left_out_and_named_as_a_loss() {
        let mut worker = worker();
        worker.node.cpus = 6;
        worker.files[0].push("/dev/dri/card0".into());
        assert!(!worker.gres_lines().contains("Cores") && !worker.gres_lines().contains("Links"));
        assert_eq!(
            worker.losses(),
            [
                "on node1, GPUs are chosen without considering the links between them",
                "on node1, a job's cores may be on a different NUMA node from its GPUs"
            ]
        );
    }
}
