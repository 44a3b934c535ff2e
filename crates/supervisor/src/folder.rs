//! A running job's folder, which holds its socket, its script, and the journal of its reports.
//!
//! The daemon binds the socket and hands it over once the start is committed. The journal gets its final name
//! before any program of the job runs. So if the socket answers, the supervisor is alive. Otherwise the
//! journal shows how the job ended, or that its supervisor died. If there is no journal either, the job never
//! started.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, chown, fchown};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use model::{Failure, Job, JobId, OrFail, Uid};
use protocol::supervisor::Report;
use rustix::fs::{StatVfs, statvfs};
use serde::{Deserialize, Serialize};

use linux::cgroup::Cgroup;

/// The path of the folder of one attempt of a job. The folder need not exist.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobFolder(PathBuf);

const JOURNAL: &str = "journal";
pub(crate) const SCRIPT: &str = "script";
/// The subfolder on which the supervisor mounts a private tmpfs, to hold the mount points of the job's remote
/// stores.
pub(crate) const MOUNTS: &str = "mounts";
/// The bytes that a job's folder is expected to need in addition to its script.
const BYTES_BESIDES_SCRIPT: usize = 256 << 10;

/// What a job has outside its folder, and what must therefore be removed after it. This is the journal's
/// first line, and is written before the cgroup and the `TMPDIR` are made.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct CleanupRecord {
    #[serde(rename = "cgroup")]
    pub cgroup: Cgroup,
    #[serde(rename = "tmp")]
    pub tmp: PathBuf,
}

impl CleanupRecord {
    fn read(journal: &File) -> io::Result<Self> {
        let mut line = String::new();
        BufReader::new(journal).read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }
}

impl JobFolder {
    /// Returns the name of both the folder and the cgroup of the job's current attempt.
    pub(crate) fn name(job: &Job) -> String {
        Self::name_of(job.id, job.restarts)
    }

    fn name_of(job: JobId, restarts: u32) -> String {
        format!("{job}.{restarts}")
    }

    /// Returns the folder of a job's first attempt. That is enough for an app, which is never requeued.
    pub(crate) fn of_first(jobs: &Path, job: JobId) -> Self {
        Self(jobs.join(Self::name_of(job, 0)))
    }

    /// Returns the folder in `jobs` of the job's current attempt.
    pub fn of(jobs: &Path, job: &Job) -> Self {
        Self(jobs.join(Self::name(job)))
    }

    /// Returns the name of the job folder in `jobs` that the environment of the process, or of an ancestor,
    /// points to. A process can lie about that, so this is only for machines without cgroups.
    pub fn claimed_by(jobs: &Path, pid: i32) -> Option<String> {
        let socket =
            String::from_utf8(linux::processes::inherited(pid, protocol::supervisor::SOCKET_VARIABLE)?)
                .ok()?;
        Some(Path::new(&socket).strip_prefix(jobs).ok()?.iter().next()?.to_str()?.into())
    }

    /// Returns whether the disk of `jobs` has room for one more folder, with a script of `script` bytes.
    pub fn would_fit(jobs: &Path, script: usize) -> bool {
        let needed = script + BYTES_BESIDES_SCRIPT;
        let has_free_space = |disk: StatVfs| {
            disk.f_bavail.saturating_mul(disk.f_frsize) > needed as u64
                && (disk.f_favail > 10 || disk.f_files == 0)
        };
        if statvfs(jobs).is_ok_and(has_free_space) {
            return true;
        }
        // Root may also use the file system's reserve, and only a real write shows how much of that is left.
        let trial = jobs.join(".trial");
        let has_room = fs::write(&trial, vec![1; needed]).is_ok();
        let _ = fs::remove_file(trial);
        has_room
    }

    pub fn socket(&self) -> PathBuf {
        self.file("socket")
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Returns the hidden path that a file has before it gets its final name.
    fn placeholder(&self, name: &str) -> PathBuf {
        self.file(&format!(".{name}"))
    }

    /// Opens a new file. Fails if the file exists.
    fn new_file(&self, name: &str) -> io::Result<File> {
        File::options().append(true).create_new(true).mode(0o600).open(self.file(name))
    }

    /// Makes the folder in place of any old one. Returns its socket, to which only
    /// `owner` and root can connect.
    pub(crate) fn create(&self, owner: Uid, cleanup_record: &CleanupRecord) -> Result<UnixListener, Failure> {
        let create = || -> io::Result<_> {
            self.remove();
            let listener = self.make()?;
            let journal =
                File::options().append(true).create(true).mode(0o600).open(self.placeholder(JOURNAL))?;
            JournalFile(journal).add(cleanup_record)?;
            chown(self.socket(), Some(owner.0), None)?;
            fs::set_permissions(&self.0, Permissions::from_mode(0o711))?;
            Ok(listener)
        };
        create().or_cannot(|| format!("create {}", self.0.display()))
    }

    fn make(&self) -> io::Result<UnixListener> {
        DirBuilder::new().mode(0o700).create(&self.0)?;
        let listener = protocol::socket::bind(&self.socket())?;
        fs::set_permissions(self.socket(), Permissions::from_mode(0o600))?;
        Ok(listener)
    }

    /// Removes the folder and the job's cgroup. This is safe for root: only the daemon's user can add to the
    /// folder, so no other user chose any path in it.
    pub fn remove(&self) {
        if let Some(cleanup_record) = self.cleanup_record() {
            // The job may have had no supervisor, or one that died after its last report but before it
            // removed the cgroup.
            cleanup_record.cgroup.remove();
            // Only a job that never started still has its `TMPDIR`, which is then empty.
            if self.placeholder(JOURNAL).exists() {
                let _ = fs::remove_dir(&cleanup_record.tmp);
            }
        }
        let _ = fs::remove_dir_all(&self.0);
    }

    /// Removes every folder in `jobs` except those of the `running` jobs, and those whose ids are
    /// `is_foreign`. A daemon that dies can leave some.
    pub fn remove_all_but(jobs: &Path, running: &[Job], is_foreign: impl Fn(JobId) -> bool) {
        for entry in fs::read_dir(jobs).into_iter().flatten().flatten() {
            let id =
                entry.file_name().to_str().and_then(|name| name.split('.').next()?.parse().ok()).map(JobId);
            let folder = Self(entry.path());
            if running.iter().all(|job| Self::of(jobs, job) != folder) && !id.is_some_and(&is_foreign) {
                folder.remove();
            }
        }
    }

    /// Writes a file in the folder that only `owner` can read and execute.
    pub(crate) fn write_private_file(&self, owner: Uid, name: &str, content: &[u8]) -> Result<(), Failure> {
        let path = self.file(name);
        let write = || {
            let mut file = self.new_file(name)?;
            file.write_all(content)?;
            file.set_permissions(Permissions::from_mode(0o500))?;
            fchown(&file, Some(owner.0), None)
        };
        write().or_cannot(|| format!("write {}", path.display()))
    }

    /// Gives the journal its final name, which marks the job as started. Does nothing if the journal has that
    /// name already, or if the folder has been removed.
    pub(crate) fn mark_started(&self) -> Result<(), Failure> {
        let path = self.file(JOURNAL);
        match fs::rename(self.placeholder(JOURNAL), &path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            renamed => renamed.or_cannot(|| format!("write {}", path.display())),
        }
    }

    /// Opens the journal. Trying the hidden name first finds the file even while another process renames it.
    fn open_journal(&self, options: &OpenOptions) -> io::Result<File> {
        options.open(self.placeholder(JOURNAL)).or_else(|_| options.open(self.file(JOURNAL)))
    }

    /// Marks the job whose `TMPDIR` is `tmp` as started, and opens its journal for appending. Returns `None`
    /// if the daemon has removed that journal. A job that could not start may by then have a new folder of
    /// the same name, with another `TMPDIR`.
    pub(crate) fn begin_journal(&self, tmp: &Path) -> io::Result<Option<JournalFile>> {
        let journal = match self.open_journal(File::options().read(true).append(true)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        if CleanupRecord::read(&journal)?.tmp != tmp {
            return Ok(None);
        }
        self.mark_started().map_err(|failure| io::Error::other(failure.message))?;
        Ok(Some(JournalFile(journal)))
    }

    pub(crate) fn cleanup_record(&self) -> Option<CleanupRecord> {
        CleanupRecord::read(&self.open_journal(File::options().read(true)).ok()?).ok()
    }

    /// Returns the reports in the journal, or `None` if the job never started. A line that a crash cut short
    /// is skipped.
    pub fn reports(&self) -> Option<Vec<Report>> {
        let journal = match fs::read(self.file(JOURNAL)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
            read => read.unwrap_or_default(),
        };
        let lines = journal.split(|&byte| byte == b'\n').skip(1);
        Some(lines.filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }
}

/// A journal that is open for appending. Each entry is one line of JSON.
pub(crate) struct JournalFile(File);

impl JournalFile {
    /// Ends a line that a failed write may have left incomplete.
    pub fn end_line(&mut self) -> io::Result<()> {
        self.0.write_all(b"\n")
    }

    pub fn add(&mut self, entry: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(entry)?;
        line.push(b'\n');
        self.0.write_all(&line)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.0.sync_all()
    }
}
