//! The files that configure Slurm for a site that Rota's own engine has run so far.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use model::text::join;
use model::{Gpu, JobId, Memory, Node, Partition, Site};
use slurm_compat::values::duration::format_limit;
use slurm_compat::values::hostlist::compress;

use crate::names::{FILTER_LICENCE, licence, tres};
use crate::sacctmgr::partition_qos;
use crate::worker::{ComputeNode, in_slurm_order};

/// The text in the first line of every file, by which Rota recognises its own.
const HEADING: &str = "Written by `rota cluster apply`, which replaces it.";
/// Slurm's own limit on the size of an array.
const MAX_ARRAY_SIZE: u32 = 4_000_001;

/// Everything that Slurm's configuration files are made from.
pub struct SlurmConfig<'a> {
    pub site: &'a Site,
    pub workers: Vec<ComputeNode>,
    /// The controller's host name, and its address as the other machines reach it.
    pub controller: (String, String),
    /// The cluster's name, which must not change once Slurm has run.
    pub name: String,
    /// The id of Slurm's first job, which must not change once Slurm has run.
    pub first_job: JobId,
    pub has_accounting: bool,
    /// Whether Slurm is to refuse users without an account, and hold the others to their limits.
    pub enforces_limits: bool,
    /// The folder that holds these files.
    pub folder: &'a str,
    /// The path of the file that lists the users who may not use all of the cluster.
    pub restrictions: String,
    /// Whether the machines have the unified cgroup hierarchy (cgroup v2).
    pub has_cgroup_v2: bool,
    pub has_systemd: bool,
}

/// The number of GPUs of one type.
#[derive(Default)]
struct GpuCount {
    total: usize,
    max_per_node: usize,
}

impl SlurmConfig<'_> {
    /// Returns whether `text` is that of a file which Rota wrote.
    pub fn is_written_by_rota(text: &str) -> bool {
        text.lines().next().is_some_and(|line| line.contains(HEADING))
    }

    /// Returns the text of `slurm.conf`.
    pub fn slurm_conf(&self) -> String {
        let Self { site, controller: (host, address), first_job, folder, .. } = self;
        let kinds = self.gpu_counts();
        let policy = &site.policy;
        let licences: String =
            kinds.iter().map(|(kind, count)| format!(",{}:{}", licence(kind), count.total)).collect();
        let mut text = format!(
            "# {HEADING} Lines of your own go in local.conf.\n\
             ClusterName={name}\n\
             SlurmctldHost={host}({address})\n\
             SlurmUser=slurm\n\
             AuthType=auth/munge\n\
             StateSaveLocation=/var/lib/slurm/slurmctld\n\
             SlurmdSpoolDir=/var/lib/slurm/slurmd\n\
             SlurmctldPidFile=/run/slurmctld.pid\n\
             SlurmdPidFile=/run/slurmd.pid\n\
             SlurmctldLogFile=/var/log/slurm/slurmctld.log\n\
             SlurmdLogFile=/var/log/slurm/slurmd.log\n\
             FirstJobId={first_job}\n\
             MaxArraySize={arrays}\n\
             MaxJobCount={jobs}\n\
             KillWait={kill_wait}\n\
             MpiDefault=none\n\
             ReturnToService=2\n\
             EnforcePartLimits=ALL\n\
             LaunchParameters=use_interactive_step\n\
             MailProg={folder}/rota-mail\n\n\
             # A lab's queue is short, so Slurm can look at it often.\n\
             SchedulerParameters=batch_sched_delay=0,sched_min_interval=200000,sched_interval=5,\
             bf_interval=5\n\n\
             # Jobs get cores, memory and GPUs, and are held to them.\n\
             SelectType=select/cons_tres\n\
             SelectTypeParameters=CR_CPU_Memory\n\
             DefMemPerCPU={memory}\n\
             GresTypes=gpu\n\
             ProctrackType=proctrack/cgroup\n\
             TaskPlugin=task/cgroup\n\
             JobAcctGatherType=jobacct_gather/cgroup\n\n\
             # A login may lock too little memory for RDMA and for NCCL over InfiniBand.\n\
             PropagateResourceLimitsExcept=MEMLOCK\n\n\
             # SSH enters jobs, and the fence leaves them alone.\n\
             PrologFlags=Contain\n\
             Prolog={folder}/rota-prolog\n\n\
             # Scripts get module, conda, $SCRATCH, and the variables that CUDA, MPS and HIP need.\n\
             TaskProlog={folder}/rota-task-prolog\n\n\
             # Bookings.\n\
             JobSubmitPlugins=lua\n\
             Licenses={FILTER_LICENCE}:10000{licences}\n",
            name = self.name,
            arrays = site.max_array_size.min(MAX_ARRAY_SIZE),
            jobs = site.max_array_size.min(MAX_ARRAY_SIZE) + 10_000,
            kill_wait = site.kill_wait.whole_seconds().clamp(1, u16::MAX as u64 - 2),
            memory = self.memory_per_cpu().0,
        );
        if self.has_accounting {
            let tracked = join(
                ["gres/gpu".into()]
                    .into_iter()
                    .chain(kinds.keys().filter(|kind| **kind != Gpu::UNTYPED).map(|kind| tres(kind))),
                ",",
            );
            let _ = write!(
                text,
                "\nAccountingStorageType=accounting_storage/slurmdbd\n\
                 AccountingStorageHost={address}\n\
                 AccountingStorageTRES={tracked}\n\
                 PriorityType=priority/multifactor\n\
                 PriorityWeightFairshare=10000\n\
                 PriorityWeightAge=1000\n\
                 PriorityDecayHalfLife={}\n",
                format_limit(policy.half_life)
            );
            if self.enforces_limits {
                // Without `safe`, Slurm starts a job that lacks the GPU hours, and kills it when they run
                // out.
                text += "AccountingStorageEnforce=associations,limits,qos,safe\n";
            }
        }
        if !self.workers.iter().all(ComputeNode::has_real_cpu_count) {
            text += "\n# Some counts of CPUs are those that Rota was given, and not those that are there.\n\
                     SlurmdParameters=config_overrides\n";
        }
        text.push('\n');
        text.extend(self.workers.iter().map(node_line));
        text.extend(site.partitions.iter().map(|partition| self.partition_line(partition)));
        text + &format!("\nInclude {folder}/local.conf\n")
    }

    fn partition_line(&self, partition: &Partition) -> String {
        let is_suited = |node: &&Node| {
            partition.gpu_types.is_empty()
                || node.gpus.iter().any(|gpu| partition.gpu_types.iter().any(|kind| gpu.is_kind(kind)))
        };
        let nodes: Vec<String> = self
            .workers
            .iter()
            .map(|worker| &worker.node)
            .filter(is_suited)
            .map(|node| node.name.clone())
            .collect();
        let (accounts, groups) = self.allowed_accounts_and_groups(partition);

        format!(
            "PartitionName={} Nodes={} Default={} DefaultTime={} MaxTime={}{}{}{}\n",
            partition.name,
            compress(&nodes),
            if partition.is_default { "YES" } else { "NO" },
            format_limit(partition.default_time),
            partition.max_time.map_or("UNLIMITED".into(), format_limit),
            list_setting("AllowAccounts", accounts),
            list_setting("AllowGroups", groups),
            list_setting("QOS", self.has_accounting.then(|| partition_qos(&partition.name))),
        )
    }

    /// Returns the accounts and the Unix groups that may use a partition. Slurm can't name a user here, so a
    /// user stands for the group of the same name.
    fn allowed_accounts_and_groups<'a>(&self, partition: &'a Partition) -> (Vec<&'a str>, Vec<&'a str>) {
        let is_account = |name: &&str| {
            self.site.accounts.iter().any(|account| name.strip_prefix('@') == Some(&account.name))
        };
        let (accounts, groups): (Vec<&str>, Vec<&str>) =
            partition.allowed.iter().map(String::as_str).partition(is_account);
        let bare = |names: Vec<&'a str>| names.into_iter().map(|name| name.trim_start_matches('@')).collect();
        (bare(accounts), bare(groups))
    }

    /// Returns the default memory per CPU. Unless the site sets it, it is small enough that no node runs out
    /// of memory before it runs out of CPUs.
    fn memory_per_cpu(&self) -> Memory {
        let smallest = self
            .workers
            .iter()
            .map(|ComputeNode { node, .. }| Memory(node.memory.0 / u64::from(node.cpus.max(1))))
            .min();
        self.site.default_memory_per_cpu.or(smallest).unwrap_or_default()
    }

    /// Counts the GPUs of each type.
    fn gpu_counts(&self) -> BTreeMap<&str, GpuCount> {
        let mut counts = BTreeMap::<&str, GpuCount>::new();
        for ComputeNode { node, .. } in &self.workers {
            for kind in node.gpu_kinds() {
                let on_node = node.gpus.iter().filter(|gpu| gpu.kind == kind).count();
                let count = counts.entry(kind).or_default();
                count.total += on_node;
                count.max_per_node = count.max_per_node.max(on_node);
            }
        }
        counts
    }

    /// Returns the text of `gres.conf`.
    pub fn gres_conf(&self) -> String {
        format!("# {HEADING}\n{}", join(self.workers.iter().map(ComputeNode::gres_lines), ""))
    }

    /// Returns the text of `cgroup.conf`.
    pub fn cgroup_conf(&self) -> String {
        let has_cores = self.workers.iter().all(|worker| worker.node.cpus <= worker.shape.iter().product());
        format!(
            "# {HEADING}\n\
             CgroupPlugin=autodetect\n\
             ConstrainDevices=yes\n\
             ConstrainRAMSpace=yes\n\
             ConstrainSwapSpace=yes\n\
             ConstrainCores={}\n{}",
            if has_cores { "yes" } else { "no" },
            if self.has_cgroup_v2 && !self.has_systemd { "IgnoreSystemd=yes\n" } else { "" },
        )
    }

    /// Returns the text of `job_submit.lua`, the submit filter.
    pub fn job_submit_lua(&self) -> String {
        let entry = |(kind, count): (&str, GpuCount)| {
            format!(
                "  {{ kind = \"{}\", licence = \"{}\", count = {}, most_on_a_node = {} }},\n",
                kind.to_lowercase(),
                licence(kind),
                count.total,
                count.max_per_node
            )
        };
        format!(
            "-- {HEADING}\nlocal RESTRICTIONS = [==[{}]==]\nlocal LEAST_CPUS = {}\nlocal CARDS = {{\n{}}}\n\
             \n{}",
            self.restrictions,
            self.workers.iter().map(|worker| worker.node.cpus).min().unwrap_or(1),
            join(self.gpu_counts().into_iter().map(entry), ""),
            include_str!("job_submit.lua")
        )
    }

    /// Returns the text of `slurmdbd.conf`.
    pub fn slurmdbd_conf(&self, password: &str) -> String {
        format!(
            "# {HEADING}\n\
             AuthType=auth/munge\n\
             DbdHost={}\n\
             SlurmUser=slurm\n\
             # The command line with which a job was submitted may have secrets.\n\
             PrivateData=jobs\n\
             PidFile=/run/slurmdbd.pid\n\
             LogFile=/var/log/slurm/slurmdbd.log\n\
             StorageType=accounting_storage/mysql\n\
             StorageHost=localhost\n\
             StorageLoc=slurm_acct_db\n\
             StorageUser=slurm\n\
             StoragePass={password}\n",
            self.controller.0
        )
    }

    /// Describes each feature that the site has now, and that these files don't carry over.
    pub fn lost_features(&self) -> Vec<String> {
        let site = self.site;
        let mut losses = Vec::new();
        for partition in &site.partitions {
            let (accounts, groups) = self.allowed_accounts_and_groups(partition);
            let lost = [
                (partition.preempts, "its jobs will not preempt other jobs"),
                (partition.default_gpus > 0, "jobs get no GPU unless they ask for a GPU"),
                (partition.whole_machine, "jobs get a whole machine only with --exclusive"),
                (
                    !partition.gpus.is_empty() || !partition.gpu_types.is_empty(),
                    "it will contain whole machines, and so all of their GPUs",
                ),
                (
                    partition.allowed.iter().any(|name| !name.starts_with('@')),
                    "a user gets access through the Unix group of the same name",
                ),
                (
                    !accounts.is_empty() && !self.has_accounting,
                    "without slurmdbd, anyone can use one of its accounts",
                ),
                (
                    !accounts.is_empty() && !groups.is_empty(),
                    "people must be in one of its accounts and in one of its groups",
                ),
            ];
            losses.extend(
                lost.into_iter()
                    .filter(|(is_lost, _)| *is_lost)
                    .map(|(_, what)| format!("partition {}: {what}", partition.name)),
            );
        }
        losses.extend(self.workers.iter().flat_map(ComputeNode::losses));
        let lost = [
            (site.any_partition, "a script that names an unknown partition is refused"),
            (!site.policy.limits.is_empty() && !self.has_accounting, "without slurmdbd, no limits apply"),
            (site.express.is_enabled, "short jobs can't pause long jobs (there is no express lane)"),
            (site.only_in_bookings, "jobs can run outside bookings"),
            (self.has_accounting, "sacct shows people only their own jobs"),
            (!site.policy.interactive_gpus.is_empty(), "no GPU is reserved for interactive jobs"),
            (
                self.workers.iter().flat_map(|worker| &worker.node.gpus).any(|gpu| gpu.shards > 0),
                "GPUs are no longer shared in shards",
            ),
            (true, "squeue and scontrol show everyone the arguments that are typed after Slurm's own sbatch"),
            (
                !self.has_accounting,
                "without slurmdbd and MariaDB, jobs start in order of submission and have no accounts",
            ),
        ];
        losses
            .into_iter()
            .chain(lost.into_iter().filter(|(is_lost, _)| *is_lost).map(|(_, what)| what.into()))
            .collect()
    }
}

fn node_line(worker: &ComputeNode) -> String {
    let node = &worker.node;
    let [sockets, cores, threads] =
        if worker.has_real_cpu_count() { worker.shape } else { [1, node.cpus, 1] };
    let gpus = in_slurm_order(node);
    let gres =
        gpus.chunk_by(|a, b| a.kind == b.kind).map(|gpus| format!("gpu:{}:{}", gpus[0].kind, gpus.len()));
    let features = node.features.iter().map(String::as_str).chain(node.gpu_kinds());
    format!(
        "NodeName={} NodeHostname={} CPUs={} Sockets={sockets} CoresPerSocket={cores} \
         ThreadsPerCore={threads} RealMemory={}{}{}\n",
        node.name,
        node.host.split('.').next().unwrap_or_default(),
        node.cpus,
        node.memory.0,
        list_setting("Gres", gres),
        list_setting("Features", features)
    )
}

/// Formats ` KEY=A,B`, or nothing if the list is empty.
fn list_setting(key: &str, items: impl IntoIterator<Item = impl Display>) -> String {
    let list = join(items, ",");
    if list.is_empty() { list } else { format!(" {key}={list}") }
}
