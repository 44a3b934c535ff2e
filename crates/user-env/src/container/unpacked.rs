//! An image's files in a folder of the user's: a workspace, or the cached copy that `--container` runs.
//!
//! The files all belong to the user, so nothing inside needs root, and they count against the user's quota.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use model::text::excerpt;
use model::{Failure, Kind, OrFail};
use serde::{Deserialize, Serialize};

use super::image::{PodmanImage, podman};
use super::local_disk;
use crate::{folders, tools};

/// The file in which an unpacked image describes itself.
pub(super) const RECORD: &str = "image.json";

/// An image that has been unpacked into a folder.
#[derive(Serialize, Deserialize)]
pub struct UnpackedImage {
    #[serde(skip)]
    pub folder: PathBuf,
    pub image: String,
    /// Podman's id of the image.
    pub(super) id: String,
    /// The image's environment variables, each as `NAME=value`.
    pub(super) variables: Vec<String>,
}

/// Returns the folder for new workspaces.
fn workspaces() -> Result<PathBuf, Failure> {
    Ok(local_disk::own_folder()?
        .or_else(folders::data)
        .ok_or_else(folders::no_home_failure)?
        .join("workspaces"))
}

impl UnpackedImage {
    pub(super) fn open(folder: &Path) -> Result<Self, Failure> {
        let action = || format!("read {}", folder.join(RECORD).display());
        let record = fs::read(folder.join(RECORD)).or_cannot(action).map_err(|failure| {
            failure.hint("the workspace or image may have been removed, or may be on another machine's disk")
        })?;
        Ok(Self { folder: folder.into(), ..serde_json::from_slice(&record).or_cannot(action)? })
    }

    /// Returns the unpacked images in `parent`. Hidden folders are skipped, because they are still being made
    /// or removed.
    fn all_in(parent: &Path) -> Vec<Self> {
        let complete =
            folders::entries(parent).into_iter().filter(|folder| !folders::name_of(folder).starts_with('.'));
        complete.filter_map(|folder| Self::open(&folder).ok()).collect()
    }

    pub fn name(&self) -> String {
        folders::name_of(&self.folder)
    }

    pub(super) fn root(&self) -> PathBuf {
        self.folder.join("root")
    }

    pub fn workspaces() -> Result<Vec<Self>, Failure> {
        // Those from before the site had a local disk are still in the home.
        let mut parents = vec![workspaces()?];
        parents.extend(
            folders::data().map(|data| data.join("workspaces")).filter(|in_home| *in_home != parents[0]),
        );
        Ok(parents.iter().flat_map(|parent| Self::all_in(parent)).collect())
    }

    pub fn workspace(name: &str) -> Result<Self, Failure> {
        let all = Self::workspaces()?;
        let names: Vec<String> = all.iter().map(Self::name).collect();
        all.into_iter().find(|workspace| workspace.name() == name).ok_or_else(|| {
            folders::unknown_name_failure(
                "workspace",
                name,
                &names,
                "run `rota workspace create` to create a workspace",
            )
        })
    }

    /// Checks an image's name as the user typed it, and returns it in the form that Podman takes.
    pub fn image_name(typed: &str) -> Result<String, Failure> {
        let name = typed.strip_prefix("docker://").unwrap_or(typed);
        if name.starts_with(char::is_alphanumeric)
            && !name.ends_with(".sif")
            && !name.contains(char::is_control)
        {
            Ok(name.into())
        } else {
            Err(Failure::new(
                Kind::Input,
                format!("'{}' is not a valid name of a Docker (OCI) image", excerpt(typed)),
            )
            .hint(
                "give an image in a registry, such as docker.io/library/python:3.12, or an archive as \
                 oci-archive:FILE or docker-archive:FILE",
            ))
        }
    }

    pub fn create_workspace(name: &str, image: &str) -> Result<Self, Failure> {
        folders::check_name(name)?;
        let folder = workspaces()?.join(name);
        if folder.exists() || Self::workspace(name).is_ok() {
            return Err(Failure::new(Kind::Conflict, format!("you already have a workspace called {name}"))
                .hint(format!("run `rota workspace shell {name}` to open a shell in that workspace")));
        }
        super::podman::check()?;
        let workspace = PodmanImage::get(image, &workspaces()?)?.unpack(&folder)?;
        let home = folders::home()?;
        // The shell's prompt shows which workspace the user is in.
        if let Some(inside) = workspace.make_inside(&home) {
            let _ = fs::File::create_new(inside.join(".bashrc")).and_then(|mut file| {
                io::Write::write_all(&mut file, format!("PS1='({name}) \\w \\$ '\n").as_bytes())
            });
        }
        let _ = fs::create_dir_all(super::workspace_folder()?);
        Ok(workspace)
    }

    /// Returns the unpacked copy of an image, and fetches and unpacks it if there is none. If the user's
    /// Podman has the image, the copy is of its current version. Otherwise it is of the version that was
    /// first fetched.
    pub(super) fn cached(image: &str) -> Result<Self, Failure> {
        let parent = local_disk::own_folder()?
            .or_else(folders::cache)
            .ok_or_else(folders::no_home_failure)?
            .join("images");
        let id = PodmanImage::local_id(image)?;
        let is_this_image = |copy: &Self| id.as_ref().map_or(copy.image == image, |id| copy.id == *id);
        if let Some(copy) = Self::all_in(&parent).into_iter().find(is_this_image) {
            return Ok(copy);
        }
        let fetched = PodmanImage::get(image, &parent)?;
        let folder = parent.join(fetched.id.get(..16).unwrap_or(&fetched.id));
        // The image may already be unpacked under another name, or another command may finish unpacking it
        // first.
        Self::open(&folder)
            .or_else(|_| fetched.unpack(&folder))
            .or_else(|failure| Self::open(&folder).map_err(|_| failure))
    }

    /// Makes a folder at this absolute path inside the image, and returns its real path. Returns `None` if
    /// one of the image's links would lead elsewhere.
    pub(super) fn make_inside(&self, path: &Path) -> Option<PathBuf> {
        let mut inside = self.root();
        for part in path.iter().skip(1) {
            inside.push(part);
            let _ = fs::create_dir(&inside);
            inside.symlink_metadata().ok().filter(fs::Metadata::is_dir)?;
        }
        Some(inside)
    }

    /// Removes the folder. It is first renamed, so that a half-removed one is never used.
    pub fn remove(&self) -> Result<(), Failure> {
        let gone = self.folder.with_file_name(format!(".gone-{:08x}", fastrand::u32(..)));
        fs::rename(&self.folder, &gone).or_cannot(|| format!("remove {}", self.folder.display()))?;
        remove_folder(&gone)
    }
}

/// Removes a folder. Mount points in it can belong to the user's subordinate ids, and only `podman unshare`
/// can remove those.
pub(super) fn remove_folder(folder: &Path) -> Result<(), Failure> {
    let action = format!("remove {}", folder.display());
    fs::remove_dir_all(folder).or_else(|_| {
        tools::capture_output(
            podman(&["unshare", "rm", "-rf", "--one-file-system", "--"])?.arg(folder),
            &action,
        )
        .map(drop)
    })
}
