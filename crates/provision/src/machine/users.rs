//! Makes Unix users and their homes. It never deletes anything, and never changes a user that Rota did not
//! make.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, lchown};
use std::path::{Path, PathBuf};

use config::UserTemplate;
use linux::program::Program;
use linux::user::{self, Identity};
use model::{Failure, Gid, Kind, OrFail, UnixUser, UserRef};
use serde::{Deserialize, Serialize};

use super::{MachineSpec, Run, subordinates};
use crate::system;

const SKELETON: &str = "/etc/skel";

/// A user that every machine is to have.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct UserSpec {
    pub member: UserRef,
    pub full_name: String,
    /// Whether Rota makes this user. Otherwise the user comes from a directory, or existed before.
    pub is_made: bool,
    /// The first id of the user's range of subordinate ids.
    pub subordinates: Option<u32>,
}

/// The names and ids of a machine's own users and groups.
#[derive(Default, Serialize, Deserialize)]
pub struct LocalNames {
    pub names: BTreeSet<String>,
    pub ids: BTreeSet<u32>,
}

impl LocalNames {
    /// Reads `/etc/passwd` and `/etc/group`.
    pub fn read() -> Self {
        let text =
            ["/etc/passwd", "/etc/group"].map(|file| fs::read_to_string(file).unwrap_or_default()).join("\n");
        let field = |index| text.lines().filter_map(move |line| line.split(':').nth(index));
        Self {
            names: field(0).map(String::from).collect(),
            ids: field(2).filter_map(|id| id.parse().ok()).collect(),
        }
    }
}

fn conflict<T>(message: String) -> Result<T, Failure> {
    Err(Failure::new(Kind::Conflict, message).hint(
        "change the name or the id of the existing user or group, and then run `rota people provision`",
    ))
}

impl UserSpec {
    /// Makes the user, their home, their subordinate ids and their scratch folder, as far as those are
    /// missing.
    pub(super) fn ensure(&self, spec: &MachineSpec, run: &mut Run) {
        let UserRef { name, uid } = &self.member;
        let needed = self.ensure_user(&spec.user_template, run).and_then(|person| {
            self.ensure_home(&person, &spec.user_template, run)?;
            Ok(person)
        });
        let person = match needed {
            Ok(person) => person,
            Err(failure) => {
                run.report.unready.push(name.clone());
                return run.record_problem(Err(failure));
            }
        };
        if let Some(first) = self.subordinates {
            for file in ["/etc/subuid", "/etc/subgid"] {
                let result = subordinates::ensure(file.as_ref(), &self.member, first, spec, run);
                run.record_problem(result);
            }
        }
        if let Some(pattern) = &spec.scratch {
            let path = PathBuf::from(pattern.replace("{user}", name));
            let make = || linux::disks::make_scratch(pattern, name, *uid, person.gid).map(drop);
            let made =
                if path.exists() { Ok(()) } else { run.step(format!("create {}", path.display()), make) };
            run.record_problem(made);
        }
    }

    /// Makes the user if necessary, and returns them. A dry run returns the user as they would be.
    fn ensure_user(&self, template: &UserTemplate, run: &mut Run) -> Result<UnixUser, Failure> {
        let UserRef { name, uid } = &self.member;
        match (user::uid_named(name), user::name_of(*uid)) {
            _ if user::is_system(*uid) => {
                return conflict(format!("{name}'s uid, {uid}, is in the range for system users"));
            }
            (Some(found), _) if found != *uid => {
                return conflict(format!("{name} has uid {found} on that machine, not {uid}"));
            }
            (None, Some(other)) => {
                return conflict(format!("{name}'s uid, {uid}, belongs to {other} on that machine"));
            }
            (None, None) if self.is_made => self.make_user(template, run)?,
            _ => {}
        }
        let person = match user::able_to_log_in(name) {
            Some(person) => person,
            None if self.is_made && !run.applies => {
                UnixUser { uid: *uid, name: name.clone(), gid: Gid(uid.0), group: name.clone() }
            }
            None => {
                return Err(Failure::new(
                    Kind::System,
                    format!("the user {name} does not exist on this machine, or can't log in"),
                )
                .hint(
                    "Rota did not create this user, so add the user to each machine in the same way as \
                         on the server",
                ));
            }
        };
        let present_groups = user::group_names(&self.member);
        for group in template.groups.iter().filter(|group| self.is_made && !present_groups.contains(group)) {
            let join = || system::run("usermod", &["--append", "--groups", group, name], "");
            run.step(format!("add {name} to the group {group}"), join)?;
        }
        Ok(person)
    }

    fn make_user(&self, template: &UserTemplate, run: &mut Run) -> Result<(), Failure> {
        let UserRef { name, uid } = &self.member;
        let id = self.member.uid.to_string();
        user_input::names::check_user(name)?;
        match (user::gid_named(name), user::group_name(Gid(uid.0))) {
            (Some(found), _) if found.0 != uid.0 => {
                return conflict(format!("the group {name} has gid {found} on that machine"));
            }
            (None, Some(other)) => {
                return conflict(format!(
                    "{name}'s gid, {uid}, belongs to the group {other} on that machine"
                ));
            }
            (None, None) => run.step(format!("create the group {name}"), || {
                system::run("groupadd", &["--gid", &id, name], "")
            })?,
            (Some(_), _) => {}
        }
        // These characters would end the comment field, or begin another field within it.
        let comment = user_input::names::full_name(&self.full_name.replace([':', ',', '='], " "));
        let home = template.homes.join(name).to_string_lossy().into_owned();
        let shell = template.shell.to_string_lossy();
        let options = [
            ["--uid", &id],
            ["--gid", &id],
            ["--comment", &comment],
            ["--shell", &shell],
            ["--home-dir", &home],
            ["--no-create-home", "--no-log-init"],
            // No password matches this, but it doesn't count as locked, which would refuse keys too.
            ["--password", "*"],
            // Otherwise each machine would choose subordinate ids of its own.
            ["--key", "SUB_UID_COUNT=0"],
            ["--key", "SUB_GID_COUNT=0"],
        ];
        let arguments = Vec::from_iter(options.into_iter().flatten().chain([name.as_str()]));
        run.step(format!("create the user {name}, with uid {uid}"), || system::run("useradd", &arguments, ""))
    }

    /// Makes the home if it is missing. For a user that Rota did not make, a failure to make it is only
    /// reported.
    fn ensure_home(&self, person: &UnixUser, template: &UserTemplate, run: &mut Run) -> Result<(), Failure> {
        let identity = Identity::of(person);
        let home =
            identity.as_ref().map_or(template.homes.join(&person.name), |identity| identity.home.clone());
        match home.symlink_metadata() {
            Ok(found) if self.is_made && found.is_dir() && found.uid() != person.uid.0 => Err(Failure::new(
                Kind::Conflict,
                format!("the folder {} does not belong to {}", home.display(), person.name),
            )
            .hint("move that folder away, and then run `rota people provision`")),
            Ok(_) => Ok(()),
            Err(_) if template.leaves_homes => Ok(()),
            Err(_) => match run.step(format!("create {}", home.display()), || make_home(identity?)) {
                // A directory's homes are often on a server that refuses root, or are made at the first
                // login.
                Err(failure) if !self.is_made => {
                    let hint = "if something else creates the home folders here, set make_homes = false \
                        under [people]";
                    run.record_problem(Err(failure.hint(hint)));
                    Ok(())
                }
                made => made,
            },
        }
    }
}

/// Makes a home from the skeleton. The owner fills it under another name, so that a home which exists is
/// complete.
fn make_home(owner: Identity) -> Result<(), Failure> {
    let home = owner.home.clone();
    let new = PathBuf::from(format!("{}.rota-new", owner.home.display()));
    let parent = home.parent().unwrap_or(Path::new("/"));
    let action = || format!("create {}", home.display());
    // The parent can be missing, as `/home/DOMAIN` is before the first user of that domain.
    if !parent.exists() && parent.parent().is_some_and(user::is_safe_for_private_folders) {
        linux::files::make_folders(parent).or_cannot(action)?;
    }
    if !user::is_safe_for_private_folders(parent) {
        let message = format!(
            "cannot {}: {} is missing, or users other than root can change it",
            action(),
            parent.display()
        );
        return Err(Failure::new(Kind::System, message).hint("create that folder as root, with mode 755"));
    }
    let is_usable = || {
        new.symlink_metadata().is_ok_and(|found| found.is_dir() && [0, owner.uid.0].contains(&found.uid()))
    };
    match DirBuilder::new().mode(0o700).create(&new) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && is_usable() => {}
        made => made.or_cannot(action)?,
    }
    let fill = || {
        lchown(&new, Some(owner.uid.0), Some(owner.gid.0)).or_cannot(action)?;
        let copy = Program::new("/bin/cp".as_ref(), ["-RT".as_ref(), SKELETON.as_ref(), new.as_os_str()]);
        match copy.output(Some(owner.clone()), b"", system::TIMEOUT)? {
            copied if copied.status != Some(0) && Path::new(SKELETON).is_dir() => Err(Failure::new(
                Kind::System,
                format!(
                    "cannot {}: {}",
                    action(),
                    copied.stderr.lines().next().unwrap_or("cp did not finish")
                ),
            )),
            _ => fs::rename(&new, &home).or_cannot(action),
        }
    };
    // Where homes are shared, another machine may have made this home first.
    let filled = fill();
    if filled.is_err() {
        let _ = fs::remove_dir(&new);
    }
    filled.or_else(|failure| if home.is_dir() { Ok(()) } else { Err(failure) })
}
