//! A user's modules, environments, workspaces and remote stores.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The modules and environments that a user's jobs can run in.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SoftwareList {
    /// The names of the modules that can be loaded.
    pub modules: Vec<String>,
    /// The conda environments and venvs that were found.
    pub environments: Vec<Environment>,
}

/// A conda environment or a venv.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Environment {
    /// The kind is `conda` or `venv`.
    pub kind: String,
    /// The environment's name.
    pub name: String,
    /// The folder that the environment is in.
    pub path: String,
    /// This is true if the user owns the environment, and so can remove it.
    pub yours: bool,
    /// This is false while the environment is being created, and if creating it was interrupted.
    pub ready: bool,
    /// The environment's packages whose names match the search. The list is empty without a search.
    pub packages: Vec<String>,
}

/// An attempt to create an environment or a workspace, which is still running or has failed.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Attempt {
    /// The name of the environment or the workspace.
    pub name: String,
    /// The reason why the attempt failed. It is null while the attempt is still running.
    pub error: Option<String>,
}

/// An environment that has just been created.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewEnvironment {
    /// The kind is `conda` or `venv`.
    pub kind: String,
    /// The environment's name.
    pub name: String,
    /// The folder that the environment is in.
    pub path: String,
    /// The name of the environment's Jupyter kernel, if it has one.
    pub kernel: Option<String>,
}

/// A user's own persistent container.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Workspace {
    /// The workspace's name.
    pub name: String,
    /// The state is `running`, `waiting` or `stopped`.
    pub state: String,
    /// The ids of the waiting and running jobs that use the workspace.
    pub jobs: Vec<u32>,
    /// The image that the workspace was created from.
    pub image: String,
    /// The folder that contains the workspace's files.
    pub path: String,
}

/// A remote folder that a user's jobs can mount.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Mount {
    /// The name to give to `--mount`.
    pub name: String,
    /// The remote folder's address, in the form `USER@HOST:FOLDER`.
    pub address: String,
    /// The remote folder's SSH port, if it differs from the default of `ssh`.
    pub port: Option<u16>,
    /// The path of the private key, if it differs from the default of `ssh`.
    pub key: Option<String>,
    /// This is true if jobs cannot change the files in the remote folder.
    pub read_only: bool,
    /// The name of the environment variable that tells a job where the remote folder is mounted.
    pub variable: String,
}
