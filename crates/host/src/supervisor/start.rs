//! From an order to a running job.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, lchown, symlink};
use std::path::PathBuf;
use std::time::Instant;

use api::supervisor::{Description, Report, StepAsk, StepOrder, StepRole, Stream, Streams};
use model::{Area, Bytes, Ceiling, Environment, Exit, Failure, Fault, Kind, OrFail, Software, Span, StepId};
use serde::{Deserialize, Serialize};

use super::folder::SCRIPT;
use super::{JobFolder, Supervisor};
use crate::script::Script;
use crate::user::Identity;

/// Everything that a supervisor needs. It only ever passes between processes of one binary.
#[derive(Debug, Serialize, Deserialize)]
pub struct Order {
    pub description: Description,
    pub owner: Identity,
    pub folder: JobFolder,
    pub kill_wait: Span,
    /// The folder with Rota's `srun` and the rest.
    pub commands: PathBuf,
    pub setup: Setup,
    pub upkeep: Upkeep,
}

/// What the site has done around each job.
#[derive(Debug, Serialize, Deserialize)]
pub struct Upkeep {
    pub prolog: Option<Script>,
    pub epilog: Option<Script>,
    /// All that those two are told.
    pub variables: Environment,
    /// How long the batch script may take to get at its folder, its log and its program.
    pub start_within: Span,
    /// How long after SIGKILL a process counts as unkillable.
    pub unkillable_after: Span,
    /// For the advice at the end of its log.
    pub ceiling: Ceiling,
}

impl Upkeep {
    pub(super) fn run(&self, script: &Option<Script>, context: &str) -> Result<(), String> {
        let mut variables = self.variables.clone();
        variables.insert("SLURM_SCRIPT_CONTEXT".into(), context.into());
        script.as_ref().map_or(Ok(()), |script| script.run(&variables).map_err(|failed| failed.words()))
    }
}

/// The part of an order that is used once, and not kept for the job's lifetime.
#[derive(Debug, Serialize, Deserialize)]
pub struct Setup {
    /// To be left in the job's folder, by name.
    pub files: Vec<(String, String)>,
    /// The pattern of people's scratch folders.
    pub scratch: Option<String>,
    pub batch: Option<Batch>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Batch {
    /// The words of the `#!` line, if the berth has a script. That is run before the task's arguments.
    pub interpreter: Option<Vec<Bytes>>,
    pub step: StepOrder,
}

impl Supervisor {
    pub(super) fn set_up(&mut self, Setup { files, scratch, batch }: Setup) -> Result<(), Failure> {
        self.journal = Some(self.folder.begin_journal()?);
        let (uid, gid) = (self.owner.uid, self.owner.gid);
        // The name is new, and in a sticky folder nobody can swap it before it changes hands.
        let made = DirBuilder::new().mode(0o700).create(&self.tmp);
        self.open_tmp = made.is_ok().then(|| File::open(&self.tmp).ok()).flatten();
        made.and_then(|()| lchown(&self.tmp, Some(uid.0), Some(gid.0)))
            .or_cannot(|| format!("make {}", self.tmp.display()))?;
        self.description.variables.insert("TMPDIR".into(), self.tmp.clone().into_os_string().into());
        // Without one the job runs all the same, and `rota storage` says why there is none.
        let scratch = scratch
            .and_then(|pattern| crate::disks::make_scratch(&pattern, &self.owner.name, (uid, gid)).ok());
        self.description
            .variables
            .extend(scratch.map(|path| (Area::SCRATCH_VARIABLE.into(), path.into_os_string().into())));
        if !self.description.job.spec.software.mounts.is_empty() && crate::user::is_root() {
            self.make_room_for_mounts().or_cannot(|| "make a private place for the job's mounts")?;
        }
        if self.description.job.is_app() {
            let link = self.folder.file(api::app::TMP_LINK);
            symlink(&self.tmp, &link).or_cannot(|| format!("make {}", link.display()))?;
        }
        for (name, content) in files {
            self.folder.give(uid, &name, content.as_bytes())?;
        }
        if let Err(words) = self.upkeep.run(&self.upkeep.prolog, "prolog_slurmd") {
            self.fault = Some(Fault::Prolog(self.description.job.id, words.clone()));
            return Err(Failure::new(Kind::System, format!("the site's prolog failed: {words}")));
        }
        // The wait for its client begins only now.
        self.unowned_until = self.unowned_until.map(|until| until + self.began.elapsed());
        match batch {
            Some(batch) => self.start_batch(batch),
            None => {
                self.reports.push(Report::Launched);
                Ok(())
            }
        }
    }

    /// Only the job sees what is mounted there, and that goes with its last process. It is not in `TMPDIR`,
    /// which scripts like to empty.
    fn make_room_for_mounts(&mut self) -> std::io::Result<()> {
        use nix::mount::{MsFlags, mount};
        let (room, options) = (
            self.folder.file("mounts"),
            format!("size=1m,mode=700,uid={},gid={}", self.owner.uid, self.owner.gid),
        );
        DirBuilder::new().mode(0o700).create(&room)?;
        nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNS)?;
        mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_SLAVE, None::<&str>)?;
        mount(
            Some("rota"),
            &room,
            Some("tmpfs"),
            MsFlags::MS_NOSUID | MsFlags::MS_NODEV,
            Some(options.as_str()),
        )?;
        self.description.variables.insert(Software::MOUNTS_VARIABLE.into(), room.into_os_string().into());
        Ok(())
    }

    fn start_batch(&mut self, Batch { interpreter, mut step }: Batch) -> Result<(), Failure> {
        step.process.environment.extend(self.description.variables.clone());
        for task in &mut step.tasks {
            if let Streams::Separate(
                [_, Stream::File { path, .. }, Stream::Merged] | [_, _, Stream::File { path, .. }],
            ) = &task.streams
            {
                self.log = Some(path.clone());
            }
            let (spec, rota) = (&self.description.job.spec, self.commands.join("rota"));
            let path = interpreter.as_ref().map(|_| Bytes::from(self.folder.file(SCRIPT).into_os_string()));
            let first: Vec<Bytes> = match (spec.entrance(), &interpreter) {
                (Some(entrance), _) => [rota.into_os_string().into()]
                    .into_iter()
                    .chain(entrance.map(Bytes::from))
                    .chain([path.unwrap_or_default()])
                    .collect(),
                (None, Some(words)) => words.iter().cloned().chain(path).collect(),
                (None, None) => Vec::new(),
            };
            task.arguments.splice(..0, first);
        }
        let ask = StepAsk {
            role: StepRole::Numbered,
            name: StepId::Batch.to_string(),
            tasks: 1,
            cpus: self.description.job.demand.cpus,
            gpus: None,
            memory: None,
            time_limit: None,
            overlap: true,
        };
        let gpus = self.description.gpus.cards.iter().map(|gpu| gpu.index).collect();
        self.open_step(StepId::Batch, ask, gpus, None);
        self.start_by = Instant::now().checked_add(self.upkeep.start_within.into());
        self.launch(None, step)
    }

    /// Its cards are not kept for a file system that may never answer.
    pub(super) fn give_up_starting(&mut self) {
        let (folder, within) = (&self.description.job.spec.work_dir, self.upkeep.start_within);
        let log = self.log.take().map(|log| format!(" or of {log}")).unwrap_or_default();
        self.could_not_start(format!("the file system of {folder}{log} did not answer within {within}"));
        self.conclude(Some(Exit::Code(1)));
    }
}
