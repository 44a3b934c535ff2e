//! A user's files, quotas and snapshots.

use model::JobRef;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Parsed;

/// A request for the listing of a folder.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListFolder {
    /// The folder's path is absolute, or relative to your home folder. The default is your home folder.
    pub path: Option<String>,
    /// List only the entry with this name, if it exists.
    pub name: Option<String>,
}

/// A request to delete a file, or a folder and everything in it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RemoveFile {
    /// The path is absolute, or relative to your home folder. For a symbolic link, only the link is deleted.
    pub path: String,
}

/// A request to move or rename a file or a folder. An existing file or folder is never replaced.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct MoveFile {
    /// The path is absolute, or relative to your home folder.
    pub path: String,
    /// The destination folder. A relative path starts from the folder that contains `path`, which is also the
    /// default.
    pub folder: Option<String>,
    /// The new name. By default, the name does not change.
    pub name: Option<String>,
}

/// A request for a file as text, to be shown or edited.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ReadText {
    /// The file's path is absolute, or relative to your home folder.
    pub path: String,
}

/// A request to save a text file.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct WriteText {
    /// The file's path is absolute, or relative to your home folder.
    pub path: String,
    /// The whole text.
    pub content: Option<String>,
    /// The version that was read. Nothing is saved if the file has changed since. Without a version, the file
    /// must not exist yet.
    pub version: Option<String>,
}

/// A request to clear one of the caches that `GET /api/v1/storage` has found.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ClearCache {
    /// The cache's path.
    pub path: String,
}

/// A request to create a folder.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct MakeFolder {
    /// The path of the parent folder. The default is your home folder.
    pub path: Option<String>,
    /// The new folder's name.
    pub name: String,
}

/// A request for the content of a file.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ReadFile {
    /// The file's path is absolute, or relative to your home folder.
    pub path: String,
}

/// A request to save the request's body as a file.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Upload {
    /// The file's path is absolute, or relative to your home folder.
    pub path: String,
    /// Set this to true to replace an existing file.
    #[serde(default)]
    pub replace: bool,
}

/// A request for a link that downloads a file or a job's whole log.
#[derive(Deserialize, JsonSchema)]
pub struct PrepareDownload {
    /// The file's path is absolute, or relative to your home folder.
    pub path: Option<String>,
    /// The job whose log is downloaded instead of a file.
    pub job: Option<Parsed<JobRef>>,
    /// Set this to true to get the job's error log, if that is a separate file.
    #[serde(default)]
    pub errors: bool,
    /// Set this to true to get the table of an array's tasks as a CSV file, instead of a log.
    #[serde(default)]
    pub table: bool,
}

/// A request for a user's quotas.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ShowStorage {
    /// Also count the contents of this area or folder, for up to 15 seconds.
    pub area: Option<String>,
}

/// A request for the versions of a path in the snapshots.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListVersions {
    /// The path is absolute, or relative to your home folder.
    pub path: String,
}

/// A request to restore a version from a snapshot.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RestoreVersion {
    /// The path is absolute, or relative to your home folder.
    pub path: String,
    /// The version's number, or the name of a snapshot.
    pub from: String,
    /// The path to restore the version to, instead of its original path.
    pub to: Option<String>,
    /// Set this to true to overwrite existing files.
    #[serde(default)]
    pub overwrite: bool,
}
