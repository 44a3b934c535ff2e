//! Capping the CPUs and memory of logins, since the login machine is also the compute machine.

use std::fs;
use std::path::Path;

use model::{Failure, Kind, Memory, OrFail};

use super::GuardScope;
use crate::cgroup::systemd;

/// A drop-in in this folder applies to each user's slice. An empty file of the same name in [`ROOT`] masks it
/// for root.
const EACH_USER: &str = "/run/systemd/system/user-.slice.d";
const ROOT: &str = "/run/systemd/system/user-0.slice.d";
const FILE: &str = "50-rota.conf";
/// The period of `cpu.max`, in microseconds.
const PERIOD: u32 = 100_000;

/// The most CPUs and memory that logins may use. `None` means no cap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Caps {
    #[serde(rename = "cpus")]
    pub cpus: Option<u32>,
    #[serde(rename = "memory")]
    pub memory: Option<Memory>,
}

impl Caps {
    /// Applies the caps to all of each user's logins together. If the scope is one cgroup, they apply to that
    /// cgroup as a whole. The default value removes the caps.
    pub fn apply(self, scope: &GuardScope) -> Result<(), Failure> {
        match scope.subtree() {
            Some(dir) if self == Self::default() && !dir.exists() => Ok(()),
            Some(dir) => self.write(dir),
            None if crate::machine::has_systemd() => self.write_drop_ins(),
            None if self == Self::default() => Ok(()),
            None => Err(Failure::new(
                Kind::Unsupported,
                "cannot limit the CPUs and memory of SSH sessions: without systemd, the sessions don't have \
                 their own cgroups",
            )
            .hint(
                "in the [guard] section of the configuration, set the key `cgroup` to the path of the cgroup \
                 that contains the SSH sessions; to find the path, run `cat /proc/self/cgroup` in an SSH \
                 session",
            )),
        }
    }

    /// Writes the caps to the files of one v2 cgroup.
    fn write(self, dir: &Path) -> Result<(), Failure> {
        let cpus = self.cpus.map(|cpus| format!("{} {PERIOD}", u64::from(cpus) * u64::from(PERIOD)));
        for (file, value) in
            [("cpu.max", cpus), ("memory.max", self.memory.map(|memory| memory.bytes().to_string()))]
        {
            let path = dir.join(file);
            if path.exists() {
                fs::write(&path, value.as_deref().unwrap_or("max"))
                    .or_cannot(|| format!("write {}", path.display()))?;
            } else if value.is_some() {
                let message = format!(
                    "the cgroup {} has no file {file}, so Rota can't set this limit for SSH sessions",
                    dir.display()
                );
                return Err(Failure::new(Kind::Unsupported, message).hint(format!(
                    "to turn on CPU and memory limits (which need cgroup v2), run `echo '+cpu \
                        +memory' | sudo tee {}`",
                    dir.with_file_name("cgroup.subtree_control").display()
                )));
            }
        }
        Ok(())
    }

    /// Writes or removes the drop-ins for users' slices, and reloads systemd if they changed.
    fn write_drop_ins(self) -> Result<(), Failure> {
        let settings = [
            self.cpus.map(|cpus| format!("CPUQuota={}%\n", u64::from(cpus) * 100)),
            self.memory.map(|memory| format!("MemoryMax={}\n", memory.bytes())),
        ];
        let settings: String = settings.into_iter().flatten().collect();
        let text = (!settings.is_empty())
            .then(|| format!("# Written by Rota, from [guard] in its configuration.\n[Slice]\n{settings}"));
        if fs::read_to_string(Path::new(EACH_USER).join(FILE)).ok() == text {
            return Ok(());
        }
        for (folder, text) in [(ROOT, text.as_ref().map(|_| "")), (EACH_USER, text.as_deref())] {
            let path = Path::new(folder).join(FILE);
            let done = match text {
                Some(text) => fs::create_dir_all(folder).and_then(|()| fs::write(&path, text)),
                None => remove_with_empty_folder(&path, folder),
            };
            done.or_cannot(|| format!("change {}", path.display()))?;
        }
        systemd::reload()
    }
}

fn remove_with_empty_folder(file: &Path, folder: &str) -> std::io::Result<()> {
    fs::remove_file(file)?;
    let _ = fs::remove_dir(folder);
    Ok(())
}
