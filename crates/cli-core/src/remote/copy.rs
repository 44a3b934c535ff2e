//! Finds a project's folder on a host, and copies between the two machines with rsync.

use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use model::{Bytes, Failure, Kind, OrFail};
use user_env::folders;

use super::{Host, RemoteCall, Task};
use crate::{output, project};

/// The direction of a copy: to the host, or back from it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Push,
    Pull,
}

/// Returns the places where the current folder may be on a host: where a push puts it, or the same path on a
/// shared file system.
pub(super) fn counterparts() -> Vec<Bytes> {
    let here = std::env::current_dir().unwrap_or_default();
    [remote_path(&here), here].into_iter().map(|path| path.into_os_string().into()).collect()
}

/// Returns where a push puts `folder`, relative to the host's home. It is the same path as here, and a
/// project outside the home goes by its name.
fn remote_path(folder: &Path) -> PathBuf {
    let home = std::env::home_dir()
        .and_then(|home| home.canonicalize().ok())
        .filter(|home| folder.starts_with(home));
    let base = home.as_deref().or(project::root(folder).parent());
    base.and_then(|base| folder.strip_prefix(base).ok()).map(Into::into).unwrap_or_default()
}

/// Lists the project's files, relative to its root, each ended by a NUL.
pub(super) fn code(root: &Path) -> Result<Vec<u8>, Failure> {
    let mut list = Vec::new();
    for entry in project::walk(root, |_| true) {
        let entry = entry.or_cannot(|| "list the project's files")?;
        // A folder with only a `.gitkeep` is often a link to a data disk at the other end, which rsync may
        // not write through.
        let is_placeholder = entry.file_name() == ".gitkeep";
        if entry.file_type().is_some_and(|kind| !kind.is_dir()) && !is_placeholder {
            add(&mut list, entry.path().strip_prefix(root).unwrap_or(entry.path()));
        }
    }
    // Git keeps the files that it tracks, even if its rules would ignore them.
    let mut git = Command::new("git");
    git.current_dir(root).args(["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]);
    if root.join(".git").exists()
        && let Ok(tracked) = git.output()
    {
        for name in tracked.stdout.split(|byte| *byte == 0) {
            let name = Path::new(OsStr::from_bytes(name));
            if root.join(name).is_file() && !name.ends_with(".gitkeep") {
                add(&mut list, name);
            }
        }
    }
    Ok(list)
}

/// Returns the options with which the receiving rsync keeps the last version of each file that it replaces.
pub(super) fn backup_options(project: &Path) -> Result<[OsString; 2], Failure> {
    let mut folder = OsString::from("--backup-dir=");
    folder.push(folders::private("replaced")?.join(project.file_name().unwrap_or_default()));
    Ok(["--backup".into(), folder])
}

/// Adds a path to a file list. It begins with `./`, since rsync would take a name that begins with `#` for a
/// comment.
fn add(list: &mut Vec<u8>, path: &Path) {
    list.extend(b"./".iter().chain(path.as_os_str().as_encoded_bytes()).chain(b"\0"));
}

/// Copies the named paths whole, or else the project's code. Nothing is deleted, and without `force` no file
/// is replaced by an older one.
pub fn copy(host: &Host, direction: Direction, paths: &[PathBuf], force: bool) -> Result<(), Failure> {
    let here = PathBuf::from(crate::environment::current_dir()?);
    let root = project::root(&here);
    let there = remote_path(root);
    if paths.is_empty() && there.as_os_str().is_empty() {
        return Err(Failure::new(
            Kind::Input,
            format!("you are not in a project's folder, so this would copy all of {}", root.display()),
        )
        .hint("go to your project's folder, or name the files to copy"));
    }
    let call = |task| RemoteCall::new(host, vec![there.clone().into_os_string().into()], task);
    let list = match (paths, direction) {
        ([], Direction::Push) => code(root)?,
        ([], Direction::Pull) => {
            let listed = host
                .call(call(Task::ListCode), false)?
                .stdin(Stdio::null())
                .stderr(Stdio::inherit())
                .output()
                .or_cannot(|| "run ssh")?;
            if !listed.status.success() {
                return Err(copy_failure(host));
            }
            listed.stdout
        }
        _ => list_named_paths(paths, &here, root)?,
    };

    if list.is_empty() {
        output::warn(
            "rota",
            ["there is nothing to copy: the project is empty, or git ignores all its files"],
        );
    }
    host.connect()?;
    let mut rsync = Command::new("rsync");
    let remote = format!("{host}:.");
    rsync
        .current_dir(root)
        .args(["-rlptz", "--keep-dirlinks", "--files-from=-", "--from0"])
        .args((!force).then_some("--update"))
        .args(progress_options());
    rsync.arg(format!("--rsh=ssh {}", super::options().join(" ")));
    rsync.arg(format!(
        "--rsync-path={}",
        call(Task::Rsync { receives: direction == Direction::Push }).command_line()?
    ));
    if direction == Direction::Pull {
        rsync.args(backup_options(root)?);
    }
    rsync.args(if direction == Direction::Push { [".", &remote] } else { [&remote, "."] });
    let way = if direction == Direction::Push { "to" } else { "from" };
    let there = Path::new("~").join(&there);
    output::message("rota", format_args!("copying {way} {host}:{}", there.display()));
    let spawned = rsync.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let mut child = spawned
        .or_cannot(|| "run rsync")
        .map_err(|failure| failure.hint("install rsync on your computer and on the host"))?;
    let input = child.stdin.take();
    // If rsync has stopped reading, its exit status says why.
    std::thread::spawn(move || input.map(|mut input| input.write_all(&list)));
    let newer = child.stdout.take().map(show_progress).unwrap_or_default();
    if !child.wait().or_cannot(|| "run rsync")?.success() {
        return Err(copy_failure(host));
    }
    if newer.is_empty() {
        return Ok(());
    }
    let (place, other, own) = if direction == Direction::Push {
        (format!("on {host}"), "pull", "push")
    } else {
        ("here".into(), "push", "pull")
    };
    let message = format!(
        "these files were not copied, because the versions {place} are newer: {}",
        model::text::excerpt(&newer.join(", "))
    );
    Err(Failure::new(Kind::Input, message).hint(format!(
        "to have the newer files on both machines, run `rota {other}`; to replace the \
         newer files with the older ones, run `rota {own} --force`"
    )))
}

/// Lists the paths that the user has named, relative to the project's root. Fails if one is outside the
/// project.
fn list_named_paths(paths: &[PathBuf], here: &Path, root: &Path) -> Result<Vec<u8>, Failure> {
    let mut list = Vec::new();
    for path in paths {
        let absolute = slurm_compat::pattern::absolute(&here.to_string_lossy(), &path.to_string_lossy());
        match Path::new(&absolute).strip_prefix(root) {
            Ok(relative) if relative.iter().all(|part| part != "..") => add(&mut list, relative),
            _ => {
                let message =
                    format!("{} is outside the project's folder, {}", path.display(), root.display());
                return Err(Failure::new(Kind::Input, message).hint(format!(
                    "go to the folder that contains {}, and run the command there",
                    path.display()
                )));
            }
        }
    }
    Ok(list)
}

/// Shows rsync's output, and returns the files that it skipped because they are newer at the destination.
fn show_progress(mut rsync_output: impl Read) -> Vec<String> {
    let mut chunk = [0; 4096];
    let mut unfinished = Vec::new();
    let mut newer = Vec::new();
    while let Ok(length @ 1..) = rsync_output.read(&mut chunk) {
        output::to_stderr(&chunk[..length]);
        unfinished.extend(&chunk[..length]);
        let lines = output::take_lines(&mut unfinished, "", false);
        newer.extend(
            String::from_utf8_lossy(&lines)
                .split(['\n', '\r'])
                .filter_map(|line| Some(line.strip_suffix(" is newer")?.to_owned())),
        );
    }
    newer
}

fn copy_failure(host: &Host) -> Failure {
    Failure::new(Kind::System, format!("not all files were copied to or from {host}; see the error above"))
}

/// Returns the options with which rsync shows its progress. The rsync of macOS has no `--info`.
fn progress_options() -> &'static [&'static str] {
    let has_info =
        Command::new("rsync").arg("--info=help").output().is_ok_and(|asked| asked.status.success());
    match (has_info, io::stderr().is_terminal()) {
        (true, true) => &["--info=progress2,skip", "--human-readable"],
        (true, false) => &["--info=name,skip"],
        (false, _) => &["--progress"],
    }
}
