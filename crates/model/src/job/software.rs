//! The modules, environments and containers that a job runs in, and the site's rules for them.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::text::{excerpt, join};
use crate::{Environment, Failure, Kind};

/// The software that a job runs in.
///
/// Modules, conda and the venv are activated at submission, and reach the job through its variables. The
/// container and the mounts are entered by the job's first process.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Software {
    #[serde(rename = "modules")]
    pub modules: Vec<String>,
    #[serde(rename = "conda")]
    pub conda: Option<String>,
    #[serde(rename = "venv")]
    pub venv: Option<String>,
    #[serde(rename = "container")]
    pub container: Option<Box<Container>>,
    /// The remote stores to mount for the job.
    #[serde(rename = "mounts")]
    pub mounts: Vec<String>,
}

/// The kind of container that a job runs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ContainerKind {
    #[serde(rename = "workspace")]
    Workspace,
    /// An OCI image. The kind changes to `Sif` if the name turns out to be that of a file.
    #[serde(rename = "image")]
    Image,
    /// An Apptainer image file.
    #[serde(rename = "sif")]
    Sif,
}

/// The container that a job runs in. The user gives its kind and name, and the rest is found at submission.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Container {
    #[serde(rename = "kind")]
    pub kind: ContainerKind,
    #[serde(rename = "name")]
    pub name: String,
    /// The image that the container was made from.
    #[serde(rename = "image")]
    pub image: String,
    /// The folder in which the image is unpacked, or the image's file.
    #[serde(rename = "place")]
    pub path: String,
    /// The machine's folders that the container sees, under the same paths.
    #[serde(rename = "shares")]
    pub shared_folders: Vec<String>,
}

impl Container {
    /// Returns a container of which only the kind and the name are known so far.
    pub fn named(kind: ContainerKind, name: &str) -> Box<Self> {
        Box::new(Self {
            kind,
            name: name.into(),
            image: String::new(),
            path: String::new(),
            shared_folders: Vec::new(),
        })
    }
}

impl Software {
    /// The hidden command that enters a container and mounts. Its arguments are the `Software` as JSON, a
    /// script or an empty string, and the job's own arguments.
    pub const ENTER_VERB: &str = "enter-job";
    /// The variable that names the folder that a supervisor has made for mounts that only its job sees.
    pub const MOUNTS_VARIABLE: &str = "ROTA_MOUNTS";
    /// The variable that lists the devices of GPUs from the configuration, which a container could not find
    /// by their names.
    pub const DEVICES_VARIABLE: &str = "ROTA_DEVICES";

    /// Returns the first two arguments of the command that enters this software's container and mounts.
    pub fn wrapper_command(&self) -> [String; 2] {
        [Self::ENTER_VERB.into(), serde_json::json!(self).to_string()]
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Returns whether any module, conda environment or venv is chosen.
    pub fn has_environment(&self) -> bool {
        !self.modules.is_empty() || self.conda.is_some() || self.venv.is_some()
    }

    /// Returns whether the job must start through the command that enters containers and mounts.
    pub fn needs_wrapper(&self) -> bool {
        self.container.is_some() || !self.mounts.is_empty()
    }

    /// Returns the name of the workspace, if the container is one.
    pub fn workspace(&self) -> Option<&str> {
        self.container
            .as_ref()
            .filter(|container| container.kind == ContainerKind::Workspace)
            .map(|container| container.name.as_str())
    }

    /// Fills in from `defaults` whatever was not chosen and does not conflict with what was.
    pub fn fill_from(&mut self, defaults: Self) {
        if self.container.is_none() && !self.has_environment() {
            self.container = defaults.container;
        }
        if self.container.is_none() && self.conda.is_none() && self.venv.is_none() {
            self.conda = defaults.conda;
            self.venv = defaults.venv;
        }
        if self.container.is_none() && self.modules.is_empty() {
            self.modules = defaults.modules;
        }
        if self.mounts.is_empty() {
            self.mounts = defaults.mounts;
        }
    }

    /// Returns the flags that would choose this software again.
    pub fn flags(&self) -> Vec<String> {
        let list = |items: &[String]| (!items.is_empty()).then(|| items.join(","));
        let container = self.container.as_ref().map(|container| container.name.clone());
        let values = [
            ("module", list(&self.modules)),
            ("conda", self.conda.clone()),
            ("venv", self.venv.clone()),
            (if self.workspace().is_some() { "workspace" } else { "container" }, container),
            ("mount", list(&self.mounts)),
        ];
        values.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?))).collect()
    }
}

/// A venv or a conda environment that a job needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UsedEnvironment {
    #[serde(rename = "folder")]
    pub folder: String,
    /// Whether the environment has a Python. A conda environment may have none.
    #[serde(rename = "has_python")]
    pub has_python: bool,
    /// Whether the job's script activates the environment. It is then needed even though it is not on the
    /// `PATH` that the job starts with.
    #[serde(rename = "is_required_by_script", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_required_by_script: bool,
}

impl UsedEnvironment {
    /// Returns a path that exists for as long as the environment can be used.
    pub fn marker_path(&self) -> PathBuf {
        Path::new(&self.folder).join(if self.has_python { "bin/python" } else { "conda-meta" })
    }

    /// Returns whether the environment's `bin` folder is on the `PATH` in `variables`.
    pub fn is_on_path(&self, variables: &Environment) -> bool {
        let programs = Path::new(&self.folder).join("bin");
        variables
            .get("PATH")
            .is_some_and(|path| std::env::split_paths(path.as_os_str()).any(|folder| folder == programs))
    }

    /// Fails if the environment has been removed. `exists` tells whether a path exists.
    pub fn check(&self, exists: impl Fn(&Path) -> bool) -> Result<(), Failure> {
        if exists(&self.marker_path()) { Ok(()) } else { Err(self.removed_failure()) }
    }

    /// Returns the failure of a job that cannot start because this environment has been removed.
    pub fn removed_failure(&self) -> Failure {
        let message = format!(
            "the job's environment {} has been removed; create the environment again, and then run `rota \
             retry`",
            self.folder
        );
        Failure::new(Kind::NotFound, message)
    }
}

/// The site's settings for environments and containers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SoftwareRules {
    /// The folders that hold shared conda environments and venvs.
    #[serde(rename = "environments")]
    pub environments: Vec<String>,
    /// Where to get micromamba, if not from its makers.
    #[serde(rename = "micromamba")]
    pub micromamba: Option<String>,
    /// The image for workspaces that name none.
    #[serde(rename = "image")]
    pub image: Option<String>,
    /// The images that jobs may use, as patterns with `*`. `None` allows any image.
    #[serde(rename = "allowed_images")]
    pub allowed_images: Option<Vec<String>>,
    #[serde(rename = "requires_container")]
    pub requires_container: bool,
    /// The folders that every container sees.
    #[serde(rename = "shares")]
    pub shared_folders: Vec<String>,
    /// The folder on each machine's own disk in which users keep workspaces and images, instead of in their
    /// homes.
    #[serde(rename = "local_disk", default)]
    pub local_disk: Option<String>,
}

impl SoftwareRules {
    /// The image for which Rota itself has the recipe.
    pub const BUILT_IN_IMAGE: &str = "pyenv";

    pub fn default_image(&self) -> &str {
        self.image.as_deref().unwrap_or(Self::BUILT_IN_IMAGE)
    }

    /// Fails unless the site allows the image. A name with `..` in it matches no pattern.
    pub fn check_image(&self, image: &str) -> Result<(), Failure> {
        let Some(allowed) = &self.allowed_images else { return Ok(()) };
        let allows = |pattern: &String| !image.contains("..") && crate::text::matches_pattern(pattern, image);
        if image == self.default_image() || allowed.iter().any(allows) {
            return Ok(());
        }
        let choices = [self.default_image()].into_iter().chain(allowed.iter().map(String::as_str));
        Err(Failure::new(Kind::HouseRule, format!("the image {} is not allowed here", excerpt(image)))
            .hint(format!("the allowed images are {}", join(choices, ", "))))
    }

    /// Fails if the software has an image that the site does not allow, or lacks a container that the site
    /// requires.
    pub fn check(&self, software: &Software) -> Result<(), Failure> {
        match &software.container {
            Some(container) => self.check_image(&container.image),
            None if self.requires_container => {
                let hint = "create a workspace with `rota workspace create`\n\
                    then add --workspace NAME to your command, or #ROTA --workspace NAME to your script";
                Err(Failure::new(
                    Kind::HouseRule,
                    "every job here must run in a workspace (your own container)",
                )
                .hint(hint))
            }
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_projects_defaults_never_clash_with_what_was_typed() {
        let filled = |typed: Software, defaults: &Software| {
            let mut software = typed;
            software.fill_from(defaults.clone());
            software.flags().join(" ")
        };
        let venv =
            Software { modules: vec!["cuda".into()], venv: Some(".venv".into()), ..Software::default() };
        let workspace = Software {
            container: Some(Container::named(ContainerKind::Workspace, "w")),
            ..Software::default()
        };
        let conda = Software { conda: Some("torch".into()), ..Software::default() };
        assert_eq!(filled(Software::default(), &venv), "--module=cuda --venv=.venv");
        assert_eq!(filled(conda.clone(), &venv), "--module=cuda --conda=torch");
        assert_eq!(filled(conda, &workspace), "--conda=torch");
        assert_eq!(filled(workspace, &venv), "--workspace=w");
    }

    #[test]
    fn a_pattern_lets_no_path_out_of_its_folder() {
        let rules = SoftwareRules {
            allowed_images: Some(vec!["oci-archive:/srv/*".into()]),
            ..SoftwareRules::default()
        };
        let allowed = ["pyenv", "oci-archive:/srv/a.tar", "oci-archive:/srv/../tmp/a.tar", "debian"]
            .map(|image| rules.check_image(image).is_ok());
        assert_eq!(allowed, [true, true, false, false]);
    }
}
