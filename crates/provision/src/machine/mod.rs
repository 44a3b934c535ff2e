//! Makes one machine agree with the user registry: its users, homes, SSH keys and sshd.
//!
//! Every step checks before it acts, so a run can be repeated, and completes an earlier run that was cut
//! short. These files are in the state's `people/` folder, and they work while the daemon is down:
//!
//! - `gate` has the login policy, for PAM.
//! - `keys/USER` has a person's keys, for sshd.
//! - `announcements` is for the login message.
//! - `queue` says who may not use all of Slurm, for its submit filter.
//! - `suspended/USER` records that a person's cron is stopped here, and when their logins were ended.

mod folder_owners;
mod opkssh;
mod ssh;
mod subordinates;
mod suspension;
mod users;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use config::UserTemplate;
use linux::guard::GuardScope;
use linux::threads::lock;
use linux::user;
use model::text::printable;
use model::{Failure, Gid, Kind, LoginPolicy, OrFail, SshKey, Time, Uid, UserRef};
use protocol::people::{Opkssh, ProvisioningStep};
use serde::{Deserialize, Serialize};
use store::StateDir;

use crate::system;

pub use self::folder_owners::{owners_of_entries, parents_of_user_folders};
pub use self::subordinates::SUBORDINATE_ID_COUNT;
pub use self::users::{LocalNames, UserSpec};

/// The file that tells Slurm's submit filter who is restricted.
pub const SLURM_RESTRICTIONS_FILE: &str = "queue";

/// The users, keys and login rules that every machine is to have.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MachineSpec {
    #[serde(rename = "gate")]
    pub login_policy: LoginPolicy,
    /// The people who have a grant and are not shut out.
    pub users: Vec<UserSpec>,
    /// The home folder, shell and groups of the users that Rota makes.
    #[serde(rename = "mould")]
    pub user_template: UserTemplate,
    /// The pattern of people's scratch folders.
    pub scratch: Option<String>,
    pub keys: Vec<(UserRef, SshKey)>,
    /// The users whose access has ended, or is suspended.
    #[serde(rename = "closed")]
    pub shut_out: BTreeSet<Uid>,
    /// The shut-out users whose logins are to end and whose cron is to stop, each with the time of that
    /// decision.
    #[serde(default)]
    pub suspended: Vec<(UserRef, Time)>,
    /// The settings for opkssh, and each person's subject at the provider.
    pub opkssh: Option<(Opkssh, Vec<(UserRef, String)>)>,
    /// Whether sshd follows Rota's rules. With `None`, root has never said, and sshd's files are left alone.
    #[serde(rename = "ssh")]
    pub manages_sshd: Option<bool>,
    /// Each announcement, with the time at which it ends.
    pub announcements: Vec<(String, Time)>,
    /// The content of [`SLURM_RESTRICTIONS_FILE`].
    #[serde(rename = "queue")]
    pub slurm_restrictions: String,
}

/// How much one run of the [`Provisioner`] does.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ProvisionMode {
    /// Changes nothing, and reports the steps that a run would take.
    DryRun,
    /// Skips the users that an earlier run found complete, so that a home on a hung server holds up no other
    /// work.
    #[serde(rename = "Usual")]
    Incremental,
    /// Checks every user again.
    #[serde(rename = "Thorough")]
    Full,
}

/// What one run has done on one machine, and what has failed.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub steps: Vec<ProvisioningStep>,
    pub problems: Vec<String>,
    /// The users that could not be made, or whose homes could not.
    pub unready: Vec<String>,
}

/// Makes the machine that it runs on agree with a [`MachineSpec`].
pub struct Provisioner {
    /// The `people/` folder of the state.
    folder: PathBuf,
    /// The path by which PAM and the login message run Rota.
    rota: PathBuf,
    /// The users that an earlier run found complete. The lock is held for the whole of a run.
    complete_users: Mutex<BTreeSet<UserRef>>,
    login_policy_lock: Mutex<()>,
    /// The part of the machine in which processes may be ended. Until it is set, none are ended.
    scope: Mutex<Option<GuardScope>>,
}

/// One run. It takes each step, or in a dry run only reports it.
struct Run<'a> {
    machine: &'a str,
    applies: bool,
    report: Report,
    progress: &'a mut dyn FnMut(String),
}

/// The permission bits of a file that root owns, and the file's group if that is not root's.
#[derive(Clone, Copy)]
struct FileMode {
    mode: u32,
    group: Option<Gid>,
}

const READABLE: FileMode = FileMode { mode: 0o644, group: None };

impl Run<'_> {
    /// Reports a step, and unless this is a dry run, takes it first.
    fn step(
        &mut self,
        description: String,
        action: impl FnOnce() -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        if self.applies {
            (self.progress)(description.clone());
            action()?;
        }
        self.report.steps.push(ProvisioningStep {
            machine: self.machine.into(),
            what: description,
            lines: None,
        });
        Ok(())
    }

    /// Gives the file this content, or with `None` removes the file. Returns whether that is a change.
    fn file(
        &mut self,
        path: &Path,
        content: Option<&str>,
        FileMode { mode, group }: FileMode,
    ) -> Result<bool, Failure> {
        if fs::read_to_string(path).ok().as_deref() == content {
            return Ok(false);
        }
        let description =
            format!("{} {}", if content.is_some() { "write" } else { "remove" }, path.display());
        let change_file = || match content {
            Some(content) => linux::files::replace(
                path,
                content.as_bytes(),
                mode,
                linux::files::FileOwner { user: None, group },
            ),
            None => fs::remove_file(path),
        };
        self.step(description.clone(), || change_file().or_cannot(|| description))?;
        Ok(true)
    }

    /// Does the same as [`Self::file`] for a file that is not Rota's own, and adds the difference to the
    /// report.
    fn system_file(&mut self, path: &Path, content: Option<&str>, mode: FileMode) -> Result<bool, Failure> {
        let old = fs::read_to_string(path).unwrap_or_default();
        let is_change = self.file(path, content, mode)?;
        if is_change && let Some(step) = self.report.steps.last_mut() {
            step.lines = Some(system::diff(&old, content.unwrap_or_default()));
        }
        Ok(is_change)
    }

    /// Adds a failure to the report's problems, unless it is there already.
    fn record_problem(&mut self, outcome: Result<(), Failure>) {
        let Err(failure) = outcome else { return };
        let problem = failure.at(self.machine).to_string();
        if !self.report.problems.contains(&problem) {
            self.report.problems.push(problem);
        }
    }
}

impl Provisioner {
    pub fn new(state: &StateDir) -> Self {
        let rota = state.commands().join("rota");
        Self {
            folder: state.people(),
            rota,
            complete_users: Mutex::default(),
            login_policy_lock: Mutex::default(),
            scope: Mutex::default(),
        }
    }

    /// Sets the part of the machine in which a suspension may end processes. It must be the guard's scope.
    pub fn set_scope(&self, scope: &GuardScope) {
        *lock(&self.scope) = Some(scope.clone());
    }

    /// Returns the folder with the files that sshd and Slurm's submit filter read.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Returns whether this machine's sshd checks logins against this provisioner's login policy.
    pub fn is_used_by_sshd(&self) -> bool {
        fs::read_to_string(system::PAM).is_ok_and(|text| text.contains(&*self.folder.to_string_lossy()))
    }

    /// Writes the login policy for PAM. It waits for no run, so that a suspension takes effect at once.
    /// `latest_policy` is called with the lock held, so that an older policy never replaces a newer one.
    pub fn write_login_policy(
        &self,
        machine: &str,
        latest_policy: impl FnOnce() -> LoginPolicy,
    ) -> Result<(), Failure> {
        let _guard = lock(&self.login_policy_lock);
        let path = self.folder.join(ssh::LOGIN_POLICY_FILE);
        let action = || format!("write {}", path.display());
        let content = serde_json::to_vec(&(machine, latest_policy())).or_cannot(action)?;
        if fs::read(&path).is_ok_and(|old| old == content) {
            Ok(())
        } else {
            linux::files::replace(&path, &content, 0o600, linux::files::FileOwner::default())
                .or_cannot(action)
        }
    }

    /// Makes the machine agree with everything in the spec except the login policy.
    pub fn run(
        &self,
        spec: &MachineSpec,
        machine: &str,
        mode: ProvisionMode,
        progress: &mut dyn FnMut(String),
    ) -> Report {
        let mut complete_users = lock(&self.complete_users);
        let mut run =
            Run { machine, applies: mode != ProvisionMode::DryRun, report: Report::default(), progress };
        // Writing these two files is routine, so their steps are left out of the report.
        for (name, text) in [
            (ssh::ANNOUNCEMENTS_FILE, serde_json::to_string(&spec.announcements).unwrap_or_default()),
            (SLURM_RESTRICTIONS_FILE, spec.slurm_restrictions.clone()),
        ] {
            let written = run.file(&self.folder.join(name), Some(&text), READABLE);
            run.record_problem(written.map(drop));
        }
        run.report.steps.clear();
        suspension::ensure(self, spec, &mut run);
        for user_spec in &spec.users {
            if mode == ProvisionMode::Incremental && complete_users.contains(&user_spec.member) {
                continue;
            }
            let problems = run.report.problems.len();
            user_spec.ensure(spec, &mut run);
            if run.applies && run.report.problems.len() == problems {
                complete_users.insert(user_spec.member.clone());
            }
        }
        let keys = self.write_keys(spec, &mut run);
        run.record_problem(keys);
        if let Some(is_wanted) = spec.manages_sshd {
            let opkssh = opkssh::ensure(spec, is_wanted, &mut run);
            run.record_problem(opkssh);
            let sshd = ssh::ensure(self, is_wanted, spec.opkssh.is_some(), &mut run);
            run.record_problem(sshd);
        }
        run.report
    }

    /// Writes a file with each person's keys, and removes the files of people who have none.
    fn write_keys(&self, spec: &MachineSpec, run: &mut Run) -> Result<(), Failure> {
        let folder = self.folder.join(ssh::KEYS_FOLDER);
        let present = fs::read_dir(&folder).into_iter().flatten().flatten();
        let mut files: BTreeMap<String, Option<String>> =
            present.filter_map(|entry| Some((entry.file_name().into_string().ok()?, None))).collect();
        for (member, key) in &spec.keys {
            let listed_in = files.contains_key(&member.name).then(|| folder.join(&member.name));
            if !spec.is_same_user_here(member, listed_in.as_deref(), run) {
                continue;
            }
            let text = files.entry(member.name.clone()).or_default().get_or_insert_default();
            // sshd must accept the key, or PAM could not tell the person why they are refused. But if PAM is
            // not set up, the key must open nothing.
            let options =
                if spec.shut_out.contains(&member.uid) { "restrict,command=\"false\" " } else { "" };
            text.extend([options, &printable(&key.to_string()), "\n"]);
        }
        for (name, text) in files {
            run.file(&folder.join(name), text.as_deref(), READABLE)?;
        }
        Ok(())
    }
}

impl MachineSpec {
    /// Returns whether this machine's user of that name is the same person. That is never true of root or a
    /// service.
    ///
    /// A person who is already in the file `listed_in` and can't be looked up counts as present, because an
    /// outage of the user directory must not cost anyone their way in.
    fn is_same_user_here(&self, member: &UserRef, listed_in: Option<&Path>, run: &mut Run) -> bool {
        if let Some(file) = listed_in
            && user::uid_named(&member.name).is_none()
        {
            let hint = format!("if this user has left permanently, delete their entry in {}", file.display());
            run.record_problem(Err(Failure::new(
                Kind::NotFound,
                format!("there is no user {}", member.name),
            )
            .hint(hint)));
            return true;
        }
        let is_to_be_made = || !run.applies && self.users.iter().any(|user_spec| user_spec.member == *member);
        let is_same = user::able_to_log_in(&member.name).is_some_and(|here| UserRef::from(&here) == *member);
        !member.name.contains('/') && (is_same || is_to_be_made())
    }
}
