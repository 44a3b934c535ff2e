//! Finding the earlier versions of a path in the file system's snapshots.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use model::{Failure, Kind, OrFail, Time};
use rustix::fs::Access;

use super::UserArea;
use crate::folders::entries;

/// The folders that hold snapshots: for ZFS; for btrbk, snapper and GPFS; for NetApp and Isilon; and for
/// Ceph.
const SNAPSHOT_FOLDERS: [&str; 4] = [".zfs/snapshot", ".snapshots", ".snapshot", ".snap"];
/// The inode number of the root of every Btrfs subvolume.
pub(super) const BTRFS_FIRST_FREE_OBJECTID: u64 = 256;
/// A folder with more entries than this is not compared with its other versions.
const MAX_COMPARED: usize = 5000;

/// The versions of one path in all snapshots.
pub struct History {
    /// The absolute path. Only its last part can be a link.
    pub path: PathBuf,
    /// How many snapshots could have held the path.
    pub snapshots: usize,
    /// The versions that differ from each other, newest first.
    pub versions: Vec<Version>,
    /// For a folder, the names that it has in some snapshot but no longer has.
    pub deleted: BTreeSet<OsString>,
}

/// One version of a file or folder.
pub struct Version {
    /// The names of the snapshots that have this version, newest first.
    pub snapshots: Vec<String>,
    /// Where the version is, in the newest of those snapshots.
    pub path: PathBuf,
    pub is_folder: bool,
    /// Whether it is the same as what the path holds today.
    pub is_current: bool,
    /// The last modification. For a folder, that of anything in it.
    pub modified: Time,
    /// The size, including a folder's contents. It is `None` for a folder with too many entries.
    pub bytes: Option<u64>,
    /// A hash of the names, sizes, times and modes, by which equal versions are recognised.
    fingerprint: Option<u64>,
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

impl History {
    /// Finds the versions of a path as the user typed it. It looks where the areas' settings say, and
    /// otherwise in the usual snapshot folders above the path.
    pub fn of(typed: &Path, places: &[UserArea]) -> Result<Self, Failure> {
        let path = own_path(typed)?;
        let mut copies: Vec<(String, PathBuf)> =
            places.iter().flat_map(|place| configured(place, &path)).collect();
        if copies.is_empty() {
            copies = path.ancestors().flat_map(|above| snapshots_in(above, &path)).collect();
        }
        // A link in a snapshot would lead to today's files, or to someone else's.
        let is_direct = |copy: &Path| {
            copy.parent().is_some_and(|parent| parent.canonicalize().is_ok_and(|real| real == parent))
        };
        let mut found: Vec<Version> = copies
            .iter()
            .filter(|(_, copy)| is_direct(copy))
            .filter_map(|(name, copy)| Version::of(name, copy))
            .collect();
        // No file system says when a snapshot was made. They are named for their time or by a rising number,
        // so their names break ties.
        found.sort_by_key(|version| {
            std::cmp::Reverse((version.modified, version.snapshots[0].len(), version.snapshots[0].clone()))
        });
        let current = Version::of("", &path).and_then(|now| now.fingerprint);
        let mut versions: Vec<Version> = Vec::new();
        for mut version in found {
            match versions
                .iter_mut()
                .find(|other| other.fingerprint.is_some() && other.fingerprint == version.fingerprint)
            {
                Some(same) => same.snapshots.append(&mut version.snapshots),
                None => versions.push(Version {
                    is_current: current.is_some() && version.fingerprint == current,
                    ..version
                }),
            }
        }
        let names =
            versions.iter().filter(|version| version.is_folder).flat_map(|version| entries(&version.path));
        let deleted = names
            .filter_map(|old| Some(old.file_name()?.to_owned()))
            .filter(|name| path.is_dir() && path.join(name).symlink_metadata().is_err())
            .collect();
        Ok(Self { path, snapshots: copies.len(), versions, deleted })
    }
}

/// Resolves a path, and refuses it unless the user may change it today. Snapshots keep permissions that have
/// since been tightened, so read access to a snapshot is not enough.
fn own_path(typed: &Path) -> Result<PathBuf, Failure> {
    let action = || format!("find {}", typed.display());
    let whole = std::path::absolute(typed).or_cannot(action)?;
    let denied = || {
        Failure::new(Kind::Denied, format!("{} is not one of your files", typed.display()))
            .hint("you can list and restore earlier versions only of your own files")
    };
    let folder = whole.ancestors().find(|above| above.is_dir()).ok_or_else(denied)?;
    let rest = whole.strip_prefix(folder).unwrap_or(&whole);
    let path: PathBuf = folder.canonicalize().or_cannot(action)?.join(rest).components().collect();
    let is_own =
        |path: &Path| path.symlink_metadata().is_ok_and(|found| found.uid() == protocol::socket::own_uid().0);
    let may_change = is_own(&folder.join(".")) || rustix::fs::access(folder, Access::WRITE_OK).is_ok();
    let passes_a_link =
        rest.iter().count() > 1 && rest.iter().next().is_some_and(|first| folder.join(first).is_symlink());
    (may_change && !passes_a_link && !rest.components().any(|part| part == Component::ParentDir))
        .then_some(path)
        .ok_or_else(denied)
}

/// Returns the name of each snapshot that the area's settings describe, with where `path` would be in it.
fn configured(place: &UserArea, path: &Path) -> Vec<(String, PathBuf)> {
    let copies = || {
        let pattern = Path::new(place.area.snapshots.as_ref()?);
        let rest = path.strip_prefix(place.path.canonicalize().ok()?).ok()?;
        let starred = pattern.ancestors().find(|above| name_of(above).contains('*'))?;
        let below = pattern.strip_prefix(starred).ok()?;
        let parent = starred.parent()?.canonicalize().ok()?;
        let snapshots = entries(&parent)
            .into_iter()
            .filter(|snapshot| model::text::matches_pattern(&name_of(starred), &name_of(snapshot)));
        Some(
            snapshots
                .map(|snapshot| (name_of(&snapshot), snapshot.join(below).join(rest).components().collect()))
                .collect(),
        )
    };
    copies().unwrap_or_default()
}

/// Returns the name of each snapshot that is kept in the folder `above`, with where `path` would be in it.
fn snapshots_in(above: &Path, path: &Path) -> Vec<(String, PathBuf)> {
    let copy = |snapshot: PathBuf| {
        let name = name_of(&snapshot);
        // btrbk names each snapshot after its subvolume, which is this folder or a folder in it.
        let subvolume = name
            .rsplit_once('.')
            .filter(|(_, time)| time.len() >= 8 && time.as_bytes()[..8].iter().all(u8::is_ascii_digit));
        let of = match subvolume.map(|(subvolume, _)| subvolume) {
            Some(subvolume) if above.ends_with(subvolume) && !above.join(subvolume).is_dir() => above.into(),
            Some(subvolume)
                if snapshot.metadata().is_ok_and(|found| found.ino() == BTRFS_FIRST_FREE_OBJECTID) =>
            {
                above.join(subvolume)
            }
            _ => above.into(),
        };
        let root = if snapshot.join("info.xml").exists() { snapshot.join("snapshot") } else { snapshot };
        Some((name, root.join(path.strip_prefix(of).ok()?).components().collect()))
    };
    // On some machines, each home has its own folder of snapshots, in the `.snapshots` beside the homes.
    let own = path
        .strip_prefix(above)
        .ok()
        .and_then(|rest| rest.iter().next())
        .map(|next| above.join(".snapshots").join(next));
    let own =
        own.filter(|own| entries(own).first().is_some_and(|first| first.file_stem() == own.file_name()));
    let parents = own.map_or(SNAPSHOT_FOLDERS.map(|parent| above.join(parent)).into(), |own| vec![own]);
    parents
        .iter()
        .filter_map(|parent| parent.canonicalize().ok())
        .flat_map(|parent| entries(&parent))
        .filter_map(copy)
        .collect()
}

impl Version {
    fn of(snapshot: &str, path: &Path) -> Option<Self> {
        let modified = |found: &Metadata| {
            Time(found.mtime().saturating_mul(1000).saturating_add(found.mtime_nsec() / 1_000_000))
        };
        let found = path.symlink_metadata().ok()?;
        let mut pending = vec![path.to_owned()];
        let mut seen = 0;
        let mut bytes = 0;
        let mut latest = modified(&found);
        let mut hasher = DefaultHasher::new();
        while seen <= MAX_COMPARED
            && let Some(next) = pending.pop()
        {
            let Ok(found) = next.symlink_metadata() else { continue };
            seen += 1;
            latest = latest.max(modified(&found));
            next.strip_prefix(path).ok().hash(&mut hasher);
            if found.is_dir() {
                pending.extend(entries(&next))
            } else {
                (found.len(), found.mtime(), found.mtime_nsec(), found.mode()).hash(&mut hasher);
                bytes += found.len();
            }
        }
        let is_whole = seen <= MAX_COMPARED;
        Some(Self {
            snapshots: vec![snapshot.into()],
            path: path.into(),
            is_folder: found.is_dir(),
            is_current: false,
            modified: latest,
            bytes: is_whole.then_some(bytes),
            fingerprint: is_whole.then(|| hasher.finish()),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn zfs_and_snapper_are_found_and_a_link_in_a_snapshot_is_not_followed() {
        let home = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            fs::create_dir_all(home.path().join(path).parent().unwrap()).unwrap();
            fs::write(home.path().join(path), text).unwrap();
        };
        write(".zfs/snapshot/monday/paper/a.tex", "1");
        write(".snapshots/7/info.xml", "");
        write(".snapshots/7/snapshot/paper/a.tex", "22");
        write("elsewhere/a.tex", "333");
        write(".zfs/snapshot/tuesday/other", "");
        std::os::unix::fs::symlink(
            home.path().join("elsewhere"),
            home.path().join(".zfs/snapshot/tuesday/paper"),
        )
        .unwrap();
        let history = History::of(&home.path().join("paper/a.tex"), &[]).unwrap();
        let found: BTreeSet<_> =
            history.versions.iter().map(|version| (&version.snapshots[0][..], version.bytes)).collect();
        assert_eq!(found, [("7", Some(2)), ("monday", Some(1))].into());
        assert_eq!(History::of(home.path(), &[]).unwrap().deleted, ["other".into(), "paper".into()].into());
    }
}
