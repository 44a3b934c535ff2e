//! A user's environments, workspaces and remote stores.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A request for the available modules and environments.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListSoftware {
    /// List only the modules and environments with this text in their name, or in the name of a package.
    pub q: Option<String>,
}

/// A request to create a conda environment or a venv.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CreateEnvironment {
    /// The new environment's name.
    pub name: String,
    /// The path of an `environment.yml` or a `requirements.txt` that says what to install.
    pub from: Option<String>,
    /// The version of Python for a conda environment, such as `3.12`.
    pub python: Option<String>,
    /// The modules that the new environment is based on.
    pub module: Option<String>,
    /// The conda environment that the new venv is based on.
    pub conda: Option<String>,
    /// The venv that the new venv is based on, by its name or its folder.
    pub venv: Option<String>,
    /// Set this to true to install micromamba if conda is needed but is not installed.
    #[serde(default)]
    pub yes: bool,
}

/// A request to remove an environment.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RemoveEnvironment {
    /// The environment's name or folder.
    pub name: String,
}

/// A request to dismiss the error of an environment or a workspace that could not be created.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DismissAttempt {
    /// The name of the environment or the workspace.
    pub name: String,
}

/// A request to create a workspace.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CreateWorkspace {
    /// The workspace's name. The default is `main`.
    pub name: Option<String>,
    /// The OCI image to create the workspace from. The default is the site's default image.
    pub image: Option<String>,
}

/// A request to stop the shells and apps in a workspace.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct StopWorkspace {
    /// The workspace's name.
    pub name: String,
}

/// A request to delete a workspace.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RemoveWorkspace {
    /// The workspace's name.
    pub name: String,
}

/// A request to add a remote folder under a name.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AddMount {
    /// The name that jobs use to mount the remote folder.
    pub name: String,
    /// The remote folder's address, in the form `USER@HOST:FOLDER`.
    pub address: String,
    /// The remote folder's SSH port. By default, `ssh` chooses the port.
    pub port: Option<u16>,
    /// The path of a private key that has no passphrase.
    pub key: Option<String>,
    /// Set this to true to prevent jobs from changing the files in the remote folder.
    #[serde(default, rename = "read-only")]
    pub read_only: bool,
}

/// A request to remove a remote folder from your list. Its files are not changed.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RemoveMount {
    /// The remote folder's name.
    pub name: String,
}
