//! Reaches the Python of a job that replaces `PYTHONPATH` or runs `python -I`, in an environment that has no
//! layer, such as a conda environment.
//!
//! Such a Python reads nothing but its own environment's files. So Rota adds one `.pth` file there, which
//! does nothing unless a variable names a snapshot's start-up code.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use model::{Failure, OrFail, Submission};
use user_env::environments::site_packages;

use super::{Places, venv};

/// The variable that names the start-up code. `python -I` ignores only variables that begin with `PYTHON`.
pub(super) const VARIABLE: &str = "ROTA_SNAPSHOT_START";
/// Python reads `.pth` files in the order of their names, and this file must follow the project's own.
const FILE_NAME: &str = "zz-rota-snapshot.pth";

/// Adds the hook to those of the job's environments through which it could import or install the project.
/// `submission` already points at the copy. `active_venv` is the venv that the user had activated.
pub(super) fn install(
    submission: &Submission,
    places: Places,
    active_venv: Option<&Path>,
) -> Result<(), Failure> {
    let content = format!(
        "# Rota added this, so that a job with --snapshot imports its own copy of the code.\n\
         import os; (lambda file: os.path.isfile(file) and exec(open(file).read(), {{}}))\
         (os.environ.get('{VARIABLE}', ''))\n"
    );
    let environments = exposed_environments(submission, places, active_venv);
    for folder in environments.iter().flat_map(|prefix| site_packages(prefix)) {
        let file = folder.join(FILE_NAME);
        let is_users_own = folder.metadata().is_ok_and(|found| found.uid() == protocol::socket::own_uid().0);
        let is_writable = rustix::fs::access(&folder, rustix::fs::Access::WRITE_OK).is_ok();
        if is_users_own && is_writable && fs::read_to_string(&file).ok().as_ref() != Some(&content) {
            fs::write(&file, &content).or_cannot(|| format!("write {}", file.display()))?;
        }
    }
    Ok(())
}

fn exposed_environments(submission: &Submission, places: Places, active_venv: Option<&Path>) -> Vec<PathBuf> {
    let project = places.project;
    let has_layer = |prefix: &Path| {
        prefix.starts_with(places.copy)
            || active_venv == Some(prefix) && venv::could_be_repointed(prefix, project)
    };
    let mut prefixes = super::environments_of(submission);
    prefixes.retain(|prefix| {
        let is_conda = prefix.join("conda-meta").is_dir();
        !has_layer(prefix) && (venv::has_installed(prefix, project) || is_conda && venv::is_package(project))
    });
    prefixes
}
