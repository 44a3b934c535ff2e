//! Finds the ids that own home and scratch folders. A deleted user's folder still has that user's ids, and a
//! new user who got one of them could read the folder.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use model::Span;

const READ_TIMEOUT: Span = Span::seconds(2);

/// Returns the folders that contain people's own folders. `scratch` is the pattern of the scratch folders.
pub fn parents_of_user_folders(homes: &Path, scratch: Option<&str>) -> Vec<PathBuf> {
    let scratch_parent = scratch.and_then(|pattern| pattern.split_once("{user}")?.0.rsplit_once('/'));
    let scratch_parent = scratch_parent.map(|(parent, _)| PathBuf::from(format!("{parent}/")));
    [homes.to_path_buf()].into_iter().chain(scratch_parent).collect()
}

/// Returns the uids and gids of the entries of these folders, without following links or descending. It skips
/// a folder that is unreadable or hangs.
pub fn owners_of_entries(folders: &[PathBuf]) -> BTreeSet<u32> {
    let owners = |folder: PathBuf| {
        let read = move || {
            let entries = fs::read_dir(folder).into_iter().flatten().map_while(Result::ok);
            let found = entries.filter_map(|entry| entry.metadata().ok());
            Ok(Vec::from_iter(found.flat_map(|entry| [entry.uid(), entry.gid()])))
        };
        linux::threads::within(READ_TIMEOUT, "read a folder", read).unwrap_or_default()
    };
    folders.iter().cloned().flat_map(owners).collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{MetadataExt, symlink};

    use super::{owners_of_entries, parents_of_user_folders};

    #[test]
    fn the_owners_of_home_and_scratch_folders_are_found_without_following_links() {
        let scratch = tempfile::tempdir().unwrap();
        let link = scratch.path().join("dora");
        symlink("/", &link).unwrap();
        let link = link.symlink_metadata().unwrap();

        let pattern = format!("{}/{{user}}/work", scratch.path().display());
        let folders = parents_of_user_folders("/nonexistent/homes".as_ref(), Some(&pattern));
        assert_eq!(owners_of_entries(&folders), [link.uid(), link.gid()].into());
    }
}
