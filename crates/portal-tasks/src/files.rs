//! The tasks that list, make, read, write, move and delete the user's files.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use model::{Failure, Kind, OrFail};
use views::json::{Done, Folder, FolderEntry};
use views::request::{ListFolder, MakeFolder, MoveFile, ReadFile, RemoveFile};
use views::task::WriteFile;

/// The most entries of one folder that are listed.
const MAX_ENTRIES: usize = 5000;

/// Reads a path as a user typed it. The process runs in the home, so `~` is the current folder.
pub(crate) fn resolve(path: &str) -> PathBuf {
    let path = Path::new(path);
    path.strip_prefix("~").map_or(path.into(), |rest| Path::new(".").join(rest))
}

/// Turns an error into a failure that says "cannot `verb` `path`", and whose kind gives the right HTTP
/// status.
pub(crate) fn explain<T>(outcome: io::Result<T>, verb: &str, path: &Path) -> Result<T, Failure> {
    outcome.or_cannot(|| format!("{verb} {}", path.display())).map_err(|failure| {
        let kind = match failure.io_kind() {
            Some(io::ErrorKind::NotFound) => Kind::NotFound,
            Some(io::ErrorKind::PermissionDenied) => Kind::Denied,
            _ => Kind::Input,
        };
        Failure { kind, ..failure }
    })
}

pub fn list_folder(request: ListFolder) -> Result<Folder, Failure> {
    let path = resolve(request.path.as_deref().unwrap_or("."));
    explain(read_folder(&path, request.name.as_deref()), "list", &path)
}

fn read_folder(path: &Path, only: Option<&str>) -> io::Result<Folder> {
    let is_wanted = |entry: &fs::DirEntry| only.is_none_or(|name| entry.file_name() == name);
    let mut entries = Vec::new();
    for entry in fs::read_dir(path)?.flatten().filter(is_wanted).take(MAX_ENTRIES + 1) {
        let target = fs::metadata(entry.path()).ok();
        entries.push(FolderEntry {
            name: entry.file_name().to_string_lossy().into(),
            is_folder: target.as_ref().is_some_and(fs::Metadata::is_dir),
            is_link: entry.file_type().is_ok_and(|kind| kind.is_symlink()),
            bytes: target.as_ref().filter(|target| target.is_file()).map(fs::Metadata::len),
            modified_unix_seconds: target.map(|target| target.mtime()),
        });
    }
    let is_cut = entries.len() > MAX_ENTRIES;
    entries.sort_by_cached_key(|entry| (!entry.is_folder, entry.name.to_lowercase()));
    entries.truncate(MAX_ENTRIES);
    Ok(Folder { path: fs::canonicalize(path)?.to_string_lossy().into(), entries, is_cut })
}

pub fn make_folder(request: MakeFolder) -> Result<Done, Failure> {
    let path = resolve(&format!("{}/{}", request.path.as_deref().unwrap_or("."), request.name));
    explain(fs::create_dir(&path), "create", &path)?;
    Ok(Done {})
}

/// Returns the real path of a folder's entry, without following the entry itself if it is a link. It refuses
/// the home and the folders that lead to it.
fn entry_path(typed: &str) -> io::Result<PathBuf> {
    let path = std::path::absolute(resolve(typed))?;
    let (folder, name) = path
        .parent()
        .zip(path.file_name())
        .ok_or_else(|| io::Error::other("the path must end with the name of a file or folder"))?;
    let folder = folder.canonicalize()?;
    let entry = folder.join(real_name(&folder, name));
    entry.symlink_metadata()?;
    let home = std::env::home_dir().unwrap_or_default();
    if home.starts_with(&entry) || home.canonicalize().is_ok_and(|real| real.starts_with(&entry)) {
        return Err(io::Error::other("it is your home folder, or contains your home folder"));
    }
    Ok(entry)
}

/// Returns the name of the one entry that a listing shows as `listed`. A listing replaces what is not UTF-8.
fn real_name(folder: &Path, listed: &OsStr) -> OsString {
    if !listed.to_string_lossy().contains(char::REPLACEMENT_CHARACTER) {
        return listed.into();
    }
    let names = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
    match &Vec::from_iter(names.filter(|name| *name.to_string_lossy() == *listed))[..] {
        [only] => only.clone(),
        _ => listed.into(),
    }
}

pub fn remove_file(request: RemoveFile) -> Result<Done, Failure> {
    let remove = |path: PathBuf| {
        if path.symlink_metadata()?.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
    };
    explain(entry_path(&request.path).and_then(remove), "delete", Path::new(&request.path))?;
    Ok(Done {})
}

pub fn move_file(request: MoveFile) -> Result<Done, Failure> {
    let from = explain(entry_path(&request.path), "move", Path::new(&request.path))?;
    let mut to = from.clone();
    if let Some(folder) = &request.folder {
        let folder = if folder.starts_with('~') { resolve(folder) } else { from.with_file_name(folder) };
        to = explain(folder.join(".").canonicalize(), "open the folder", &folder)?;
        to.extend(from.file_name());
    }
    if let Some(name) = &request.name {
        if name.contains('/') || [".", ".."].contains(&name.as_str()) {
            return Err(Failure::new(
                Kind::Input,
                "a name can't contain a slash, and can't be only one or two dots",
            ));
        }
        to.set_file_name(name);
    }
    if to != from {
        if to.symlink_metadata().is_ok() {
            return Err(Failure::new(Kind::Conflict, format!("{} already exists", to.display()))
                .hint("choose another name, or first delete the existing file or folder"));
        }
        explain(move_without_replacing(&from, &to), "move", &from)?;
    }
    Ok(Done {})
}

/// Moves with `mv`, which also copies between file systems, and deletes the original only after that.
fn move_without_replacing(from: &Path, to: &Path) -> io::Result<()> {
    let output = Command::new("mv").args(["-n", "-T", "--"]).args([from, to]).output()?;
    if output.status.success() && from.symlink_metadata().is_err() {
        return Ok(());
    }
    let message = String::from_utf8_lossy(&output.stderr);
    Err(io::Error::other(
        message.lines().next().and_then(|line| line.rsplit(": ").next()).unwrap_or("it was not moved"),
    ))
}

/// Opens a file for a download. Anything but a plain file is refused, since a pipe or a device might never
/// end.
pub fn open_file(request: &ReadFile) -> Result<File, Failure> {
    let path = resolve(&request.path);
    let open = || {
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(&path)?;
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
    };
    explain(open(), "read", &path)
}

/// Saves the rest of the standard input as a file.
pub fn write_file(task: WriteFile) -> Result<Done, Failure> {
    let path = resolve(&task.upload.path);
    let outcome = if !task.upload.replace && path.symlink_metadata().is_ok() {
        Err(io::Error::other("it already exists"))
    } else {
        replace(&path, io::stdin(), task.size)
    };
    explain(outcome, "write", &path)?;
    Ok(Done {})
}

/// Writes `size` bytes of `content` to a new file beside `path`, and renames that file only once it is whole.
/// So a failure leaves whatever was at `path`.
fn replace(path: &Path, content: impl Read, size: u64) -> io::Result<()> {
    let partial = path.with_file_name(format!(".rota-upload-{:016x}", fastrand::u64(..)));
    let mut file = File::options().read(true).write(true).create_new(true).open(&partial)?;
    let fill_and_rename = || {
        // The file that is replaced may have been private.
        if let Ok(old) = fs::metadata(path) {
            file.set_permissions(old.permissions())?;
        }
        if io::copy(&mut content.take(size), &mut file)? < size {
            return Err(io::Error::other("the upload was interrupted"));
        }
        file.sync_all()?;
        if can_take_over(&file, path) {
            return fs::rename(&partial, path);
        }
        file.rewind()?;
        let mut old = File::create(path)?;
        io::copy(&mut file, &mut old)?;
        old.sync_all().and_then(|()| fs::remove_file(&partial))
    };
    let outcome = fill_and_rename();
    if outcome.is_err() {
        let _ = fs::remove_file(&partial);
    }
    outcome
}

/// Gives a new file the owner and the group of the file at `path`. Returns `false` if it can't take that
/// file's place, because that would lock its owner out or split its hard links. That file must then be
/// overwritten.
fn can_take_over(new: &File, path: &Path) -> bool {
    let Some(old) = path.symlink_metadata().ok().filter(fs::Metadata::is_file) else { return true };
    old.nlink() == 1 && std::os::unix::fs::fchown(new, Some(old.uid()), Some(old.gid())).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn move_to(path: &Path, folder: Option<&Path>, name: Option<&str>) -> Result<Done, Failure> {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        move_file(MoveFile { path: text(path), folder: folder.map(text), name: name.map(String::from) })
    }

    #[test]
    fn moving_never_replaces_a_file() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().join(name);
        fs::create_dir(at("folder")).unwrap();
        for name in ["a", "b", "folder/a"] {
            fs::write(at(name), name).unwrap();
        }
        assert_eq!(move_to(&at("a"), None, Some("b")).err().unwrap().kind, Kind::Conflict);
        assert_eq!(move_to(&at("a"), Some(&at("folder")), None).err().unwrap().kind, Kind::Conflict);
        assert!(move_to(&at("a"), Some(&at("b")), None).is_err());
        assert!(move_to(&at("a"), None, Some("../a")).is_err());
        assert!(move_to(&at("folder"), Some(&at("folder")), None).is_err());
        move_to(&at("a"), Some(&at("folder")), Some("-c")).unwrap();
        let contents = ["b", "folder/a", "folder/-c"].map(|name| fs::read_to_string(at(name)).unwrap());
        assert_eq!(contents, ["b", "folder/a", "a"]);
    }

    #[test]
    fn a_name_that_is_not_utf_8_can_be_mended_and_a_folder_is_found_beside_the_file() {
        use std::os::unix::ffi::OsStrExt;
        let root = tempfile::tempdir().unwrap();
        let file = root.path().join(OsStr::from_bytes(b"caf\xe9"));
        fs::write(&file, "").unwrap();
        fs::create_dir(root.path().join("data ")).unwrap();
        move_to(&file, Some(Path::new("data ")), Some("café")).unwrap();
        assert!(root.path().join("data /café").exists());
    }

    #[test]
    fn deleting_a_link_leaves_what_it_points_at() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().join(name);
        fs::create_dir(at("data")).unwrap();
        fs::write(at("data/kept"), "").unwrap();
        for typed in ["link", "link/", "link/."] {
            std::os::unix::fs::symlink(at("data"), at("link")).unwrap();
            remove_file(RemoveFile { path: at(typed).to_string_lossy().into() }).unwrap();
            assert!(at("data/kept").exists() && !at("link").exists(), "{typed}");
        }
    }

    #[test]
    fn the_home_and_what_holds_it_are_refused() {
        let home = std::env::home_dir().unwrap().to_string_lossy().into_owned();
        for typed in [&home, &format!("{home}/"), &format!("{home}/."), &format!("{home}/.."), "/"] {
            assert!(entry_path(typed).is_err(), "{typed}");
        }
    }
}
