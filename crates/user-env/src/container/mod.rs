//! Running a command in a container: a workspace or an image with rootless Podman, or a SIF file with
//! Apptainer.
//!
//! An image is unpacked into a plain folder of the user's. Each command then gets a container of its own on
//! that folder, from a Podman whose state is in the job's `TMPDIR`. So several jobs can share a workspace
//! with different GPUs, there is no lasting container to enter from outside a job, and killing a job leaves
//! nothing broken in the user's own Podman.

mod gpus;
mod image;
mod local_disk;
mod podman;
mod root;
mod unpacked;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use model::{Container, ContainerKind, Failure, GpuAccess, Kind, OrFail, SoftwareRules};

pub use self::image::CONTAINERFILE;
pub use self::podman::main_process;
pub use self::root::StartLock;
pub use self::unpacked::UnpackedImage;
use crate::{folders, tools};

/// These folders are never shared, because the machine's would hide the container's own.
const SYSTEM_FOLDERS: [&str; 11] =
    ["/bin", "/boot", "/dev", "/etc", "/lib", "/lib64", "/proc", "/run", "/sbin", "/sys", "/usr"];

/// Returns the only folder of the user's home that a workspace always sees.
pub fn workspace_folder() -> Result<PathBuf, Failure> {
    Ok(folders::home()?.join("workspace"))
}

/// Fills in the container's kind, image and path from its name, and checks that the site allows the image. An
/// image that is not unpacked yet is fetched and unpacked.
pub(crate) fn find(container: &mut Container, rules: &SoftwareRules) -> Result<(), Failure> {
    let path = folders::expanded(&container.name);
    let is_a_path = container.name.ends_with(".sif") || container.name.starts_with(['/', '.', '~']);
    if container.kind == ContainerKind::Workspace {
        let workspace = UnpackedImage::workspace(&container.name)?;
        container.image = workspace.image;
        container.path = workspace.folder.display().to_string();
    } else if (is_a_path && !container.name.contains(':')) || path.is_file() {
        let real = path.canonicalize().map_err(|_| {
            let beside = folders::entries(&std::path::absolute(path.with_file_name(".")).unwrap_or_default());
            let images: Vec<String> = beside
                .iter()
                .map(|file| path.with_file_name(folders::name_of(file)).display().to_string())
                .filter(|name| name.ends_with(".sif"))
                .collect();
            folders::unknown_name_failure(
                "image",
                &container.name,
                &images,
                "run `apptainer pull` to download an image",
            )
        })?;
        let real = real.display().to_string();
        container.kind = ContainerKind::Sif;
        container.name.clone_from(&real);
        container.image.clone_from(&real);
        container.path = real;
    } else {
        container.image = UnpackedImage::image_name(&container.name)?;
        rules.check_image(&container.image)?;
        container.name.clone_from(&container.image);
        container.path = UnpackedImage::cached(&container.image)?.folder.display().to_string();
    }
    container.shared_folders.clone_from(&rules.shared_folders);
    rules.check_image(&container.image)
}

/// Returns the program that runs this container, after checking that it can be used.
pub(crate) fn engine(container: &Container) -> Result<PathBuf, Failure> {
    match container.kind {
        ContainerKind::Sif => tools::require("apptainer", "apptainer")
            .or_else(|missing| tools::find("singularity").ok_or(missing)),
        _ => podman::check(),
    }
}

/// The settings for running one command in a container.
pub struct ContainerRun<'a> {
    pub container: &'a Container,
    /// A private folder for the container's state, which the caller removes afterwards.
    pub scratch: &'a Path,
    /// More folders that the container must see.
    pub shares: Vec<PathBuf>,
    /// The project folder that holds the working folder.
    pub project: &'a Path,
    /// Environment variables to set inside the container.
    pub variables: Vec<(String, PathBuf)>,
}

/// A command that is ready to start a container.
pub struct ContainerCommand {
    pub command: Command,
    /// A lock that must be taken before the command runs, and kept until [`main_process`] finds the process.
    pub lock: Option<StartLock>,
}

impl ContainerRun<'_> {
    /// Builds the command that runs `words` in the container.
    pub fn prepare(&self, words: &[OsString]) -> Result<ContainerCommand, Failure> {
        let engine = engine(self.container)?;
        let (shares, folder) = self.folders()?;
        if self.container.kind != ContainerKind::Sif {
            return podman::run(self, &engine, &shares, &folder, words);
        }
        let mut apptainer = tools::command(&engine, &inherited_variables());
        // Only a variable with this prefix overrides the image's own.
        let prefix = if engine.ends_with("singularity") { "SINGULARITYENV_" } else { "APPTAINERENV_" };
        for name in GpuAccess::VARIABLES {
            apptainer.envs(std::env::var_os(name).map(|value| (format!("{prefix}{name}"), value)));
        }
        apptainer.envs(self.variables.iter().cloned()).args(["--quiet", "exec", "--pwd"]).arg(folder);
        apptainer.args(gpus::apptainer_flag());
        for share in &shares {
            apptainer.arg("--bind").arg(share);
        }
        apptainer.arg(&self.container.path).args(words);
        Ok(ContainerCommand { command: apptainer, lock: None })
    }

    /// Returns the folders that the container sees, and its working folder.
    fn folders(&self) -> Result<(Vec<PathBuf>, PathBuf), Failure> {
        let home = folders::home()?;
        let here = std::env::current_dir().or_cannot(|| "find the current folder")?;
        let is_workspace = self.container.kind == ContainerKind::Workspace;
        let own = if is_workspace { workspace_folder()? } else { home.clone() };
        std::fs::create_dir_all(&own).or_cannot(|| format!("create {}", own.display()))?;
        let real_home = home.canonicalize().unwrap_or(home.clone());
        let hides_home =
            |folder: &Path| is_workspace && (home.starts_with(folder) || real_home.starts_with(folder));
        let can_share = |folder: &&Path| {
            folder.parent().is_some()
                && !hides_home(folder)
                && !SYSTEM_FOLDERS.iter().any(|system| folder.starts_with(system))
        };
        let shared_project = [self.project, &here].into_iter().find(can_share);
        if shared_project.is_none() && std::env::var_os(slurm_compat::variables::JOB_ID).is_some() {
            tools::progress(format_args!(
                "the container cannot see the folder {}, so the command runs in {} instead",
                here.display(),
                own.display()
            ));
        }
        let mut shares: Vec<PathBuf> = self
            .container
            .shared_folders
            .iter()
            .map(PathBuf::from)
            .chain(self.shares.iter().cloned())
            .collect();
        shares
            .extend([own.clone(), std::env::temp_dir()].into_iter().chain(shared_project.map(PathBuf::from)));
        shares.extend(
            std::env::var_os(model::StorageAreaSpec::SCRATCH_VARIABLE)
                .map(PathBuf::from)
                .filter(|scratch| can_share(&scratch.as_path())),
        );
        let result = std::env::var_os(model::JobSpec::RESULT_VARIABLE).map(PathBuf::from);
        shares.extend(result.as_deref().and_then(Path::parent).map(PathBuf::from));
        shares.retain(|share| share.is_dir());
        shares.sort();
        shares.dedup_by(|inner, outer| inner.starts_with(outer) && !inner.is_symlink());
        match shares.iter().find(|share| share.to_string_lossy().contains([':', ','])) {
            Some(unusable) => Err(Failure::new(
                Kind::Input,
                format!("cannot share the folder {} with a container", unusable.display()),
            )
            .hint("rename the folder, so that its path contains no colon or comma")),
            None => Ok((shares, if shared_project.is_some() { here } else { own })),
        }
    }
}

/// Returns this process's variables, except those that point at the machine's own software or that steer
/// Podman.
fn inherited_variables() -> model::Environment {
    const PREFIXES: [&str; 17] = [
        "_",
        "BASH_",
        "CONDA_",
        "CONTAINER",
        "DBUS_",
        "LD_",
        "LISTEN_",
        "LMOD_",
        "MAMBA_",
        "MODULE",
        "PYENV_",
        "PYTHONHOME",
        "PYTHONPATH",
        "SSH_A",
        "STORAGE_",
        "VIRTUAL_ENV",
        "XDG_",
    ];
    const NAMES: [&str; 9] = [
        "CPATH",
        "CUDA_HOME",
        "ENV",
        "LIBRARY_PATH",
        "LOADEDMODULES",
        "MANPATH",
        "NOTIFY_SOCKET",
        "PKG_CONFIG_PATH",
        "SHELL",
    ];
    let mut environment = tools::own_environment();
    let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    environment.retain(|name, _| {
        is_plain(name)
            && !NAMES.contains(&name.as_str())
            && !PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    });
    environment
}
