//! Pulling or building an image with the user's own Podman, and unpacking it into a folder.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use model::text::excerpt;
use model::{Failure, Kind, OrFail, SoftwareRules};

use super::unpacked::{RECORD, UnpackedImage, remove_folder};
use crate::{folders, tools};

/// The Containerfile of the image that Rota builds itself.
pub const CONTAINERFILE: &str = include_str!("../../images/pyenv.Containerfile");
const OWN_TAG: &str = "localhost/rota-pyenv";

/// Returns a command for the user's own Podman.
pub(super) fn podman(arguments: &[&str]) -> Result<Command, Failure> {
    let mut podman = Command::new(tools::require("podman", "podman")?);
    if let Some(folder) = super::local_disk::own_folder()? {
        podman.arg("--root").arg(folder.join("podman"));
    }
    podman.args(arguments);
    Ok(podman)
}

/// An image in the user's own Podman.
pub(super) struct PodmanImage {
    image: String,
    pub id: String,
    /// Whether it was fetched only to be unpacked. It is then removed on drop, to spare the user's quota.
    is_temporary: bool,
}

impl PodmanImage {
    /// Returns the image's id, if the user's Podman has it.
    pub fn local_id(image: &str) -> Result<Option<String>, Failure> {
        let name = if image == SoftwareRules::BUILT_IN_IMAGE { OWN_TAG } else { image };
        Ok(tools::capture_output(&mut podman(&["image", "inspect", "--format={{.Id}}", name])?, "")
            .ok()
            .map(|id| id.trim().into()))
    }

    /// Finds, pulls or builds an image that is to be unpacked in `parent`.
    pub fn get(image: &str, parent: &Path) -> Result<Self, Failure> {
        if folders::is_on_network(parent) {
            let failure = Failure::new(
                Kind::Unsupported,
                format!(
                    "Podman can't run containers from the folder {}, which is on a network file system",
                    parent.display()
                ),
            );
            return Err(failure.hint(
                "ask an administrator to set `local_disk` in the [software] section of the configuration, or \
                 use an Apptainer image (a SIF file)",
            ));
        }
        if let Some(id) = Self::local_id(image)? {
            return Ok(Self { image: image.into(), id, is_temporary: false });
        }
        let before = tools::capture_output(&mut podman(&["images", "--quiet", "--no-trunc"])?, "use Podman")?;
        let id = if image == SoftwareRules::BUILT_IN_IMAGE { Self::build()? } else { Self::pull(image)? };
        Ok(Self { image: image.into(), is_temporary: !before.contains(&id), id })
    }

    fn pull(image: &str) -> Result<String, Failure> {
        tools::progress(format_args!("downloading {image}"));
        let pulled = podman(&["pull", image])?
            .stdin(Stdio::null())
            .stderr(Stdio::inherit())
            .output()
            .or_cannot(|| "run podman")?;
        if pulled.status.success()
            && let Some(id) = String::from_utf8_lossy(&pulled.stdout).lines().last()
        {
            return Ok(id.into());
        }
        let local = tools::capture_output(&mut podman(&["images", "--format={{.Repository}}"])?, "")
            .unwrap_or_default();
        let hint = match model::text::nearest(image, local.lines()) {
            Some(best) => format!("did you mean {best}?"),
            None => {
                "give the image's full name, with its registry and tag, such as docker.io/library/python:3.12"
                    .into()
            }
        };
        let message = format!("cannot download the image {}; see the error above", excerpt(image));
        Err(Failure::new(Kind::NotFound, message).hint(hint))
    }

    fn build() -> Result<String, Failure> {
        tools::progress("building the pyenv image, which takes a few minutes");
        let folder = folders::make_unique(&std::env::temp_dir(), "rota-image-")?;
        let action = "build the pyenv image";
        let runtime = super::podman::runtime()?.display().to_string();
        let mut build =
            podman(&["--runtime", &runtime, "build", "--layers=false", "--network=host", "--tag", OWN_TAG])?;
        let built = fs::write(folder.join("Containerfile"), CONTAINERFILE)
            .or_cannot(|| action)
            .and_then(|()| tools::run_with_progress(build.arg(&folder), action));
        let _ = fs::remove_dir_all(folder);
        built.map_err(|failure| {
            failure.hint(
                "ask an administrator to build the image once for everyone, or choose another image with \
                 --image",
            )
        })?;
        Self::local_id(SoftwareRules::BUILT_IN_IMAGE)?
            .ok_or_else(|| tools::failed(action, b"Podman does not list the image after the build"))
    }

    /// Unpacks the image into `folder`, which appears complete or not at all.
    pub fn unpack(&self, folder: &Path) -> Result<UnpackedImage, Failure> {
        let action = format!("unpack {} into {}", self.image, folder.display());
        tools::progress(format_args!("unpacking {}", self.image));
        let variables = tools::capture_output(
            &mut podman(&["image", "inspect", "--format={{json .Config.Env}}", &self.id])?,
            &action,
        )?;
        let variables =
            serde_json::from_str::<Option<_>>(&variables).or_cannot(|| &action)?.unwrap_or_default();
        let new = UnpackedImage {
            folder: folders::make_unique(&folder.with_file_name(""), ".new-")?,
            image: self.image.clone(),
            id: self.id.clone(),
            variables,
        };
        let fill = || {
            self.export(&new.root(), &action)?;
            for point in ["/dev", "/proc", "/run", "/sys", "/tmp"] {
                new.make_inside(point.as_ref());
            }
            let record = serde_json::to_vec(&new).or_cannot(|| &action)?;
            fs::write(new.folder.join(RECORD), record)
                .and_then(|()| fs::rename(&new.folder, folder))
                .or_cannot(|| &action)
        };
        fill().inspect_err(|_| drop(remove_folder(&new.folder))).and_then(|()| UnpackedImage::open(folder))
    }

    /// Copies the image's files into the new folder `root`, through a container that is never started.
    fn export(&self, root: &Path, action: &str) -> Result<(), Failure> {
        let container = tools::capture_output(
            &mut podman(&["create", "--network=none", "--entrypoint=/none", &self.id])?,
            action,
        )?;
        let copy = || {
            fs::create_dir(root).or_cannot(|| action)?;
            let mut export = podman(&["export", container.trim()])?
                .stdin(Stdio::null())
                .stdout(Stdio::piped())
                .spawn()
                .or_cannot(|| action)?;
            let mut tar = Command::new(tools::require("tar", "tar")?);
            tar.args([
                "--extract",
                "--no-same-owner",
                "--no-same-permissions",
                "--delay-directory-restore",
                "--anchored",
                "--exclude=dev/*",
                "--directory",
            ])
            .arg(root);
            let unpacked = tar
                .stdin(export.stdout.take().map_or(Stdio::null(), Stdio::from))
                .output()
                .or_cannot(|| action)?;
            // `tar` holds the pipe's reading end. If it stayed open, an export that tar gave up on would
            // never end.
            drop(tar);
            if export.wait().or_cannot(|| action)?.success() && unpacked.status.success() {
                tools::capture_output(Command::new("chmod").args(["-R", "u+rwX"]).arg(root), action).map(drop)
            } else {
                Err(tools::failed(action, &unpacked.stderr)
                    .hint("run `rota storage` to check that you have enough free space"))
            }
        };
        let copied = copy();
        let _ = tools::capture_output(&mut podman(&["rm", "--volumes", container.trim()])?, action);
        copied
    }
}

impl Drop for PodmanImage {
    fn drop(&mut self) {
        if self.is_temporary
            && let Ok(mut remove) = podman(&["rmi", &self.id])
        {
            let _ = tools::capture_output(&mut remove, "");
        }
    }
}
