//! A user's quotas, folders, and the earlier versions of files.

use model::{QuotaReading, QuotaSource, StorageRules, StorageUsage};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Timestamp;

/// A user's quotas, and the files that use the space.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Storage {
    /// The user's usage of each storage area.
    pub areas: Vec<Quota>,
    /// The contents of each folder that was counted.
    pub contents: Vec<FolderContents>,
}

/// One user's folder in a storage area.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct StorageArea {
    /// The area's name, such as `home`.
    pub area: String,
    /// The user's folder in the area.
    pub path: String,
    /// This is true if the area is backed up, and null if the configuration does not say.
    pub backed_up: Option<bool>,
    /// The amount that is used, and the amount that is allowed.
    pub level: Option<StorageLevel>,
    /// The reason why `level` is not known.
    pub problem: Option<String>,
}

impl From<&StorageUsage> for StorageArea {
    fn from(fill: &StorageUsage) -> Self {
        Self {
            area: fill.area.clone(),
            path: fill.path.clone(),
            backed_up: fill.backed_up,
            level: fill.level.map(|level| StorageLevel {
                source: level.source,
                used_bytes: level.used_bytes,
                limit_bytes: level.limit_bytes,
                files: level.files,
                limit_files: level.limit_files,
            }),
            problem: fill.problem.clone(),
        }
    }
}

/// One user's folder in a storage area, and how much of the quota is used.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Quota {
    #[serde(flatten)]
    pub storage: StorageArea,
    /// The percentage that is used of the limit on space or the limit on files. The higher percentage is
    /// given.
    pub percent: Option<u64>,
    /// The warning that is given when the area is nearly full.
    pub warning: Option<String>,
}

impl Quota {
    pub fn new(fill: &StorageUsage, rules: &StorageRules) -> Self {
        let percent = fill.level.and_then(|level| level.percent());
        Self { storage: fill.into(), percent, warning: fill.warning(rules) }
    }
}

/// The usage and the limits of a storage area.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct StorageLevel {
    /// The numbers come from `quota`, `btrfs`, `zfs` or the site's `command`. With `file_system` there is no
    /// quota, and the numbers are for the whole disk.
    #[schemars(with = "String")]
    pub source: QuotaSource,
    /// The space that is used, in bytes.
    pub used_bytes: u64,
    /// The space that is allowed, in bytes.
    pub limit_bytes: Option<u64>,
    /// The number of files.
    pub files: Option<u64>,
    /// The number of files that are allowed.
    pub limit_files: Option<u64>,
}

impl StorageLevel {
    /// Returns words such as "18G of 20G", and says so if the figures are for all users together.
    pub fn describe(&self) -> String {
        let Self { source, used_bytes, limit_bytes, files, limit_files } = *self;
        let amount = QuotaReading { source, used_bytes, limit_bytes, files, limit_files }.describe();
        if source == QuotaSource::FileSystem { format!("{amount} (whole disk)") } else { amount }
    }
}

/// The size and contents of a folder, including its subfolders.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct FolderContents {
    /// The folder that was counted.
    pub path: String,
    /// The size of everything in the folder, in bytes.
    pub bytes: u64,
    /// The number of files in the folder.
    pub files: u64,
    /// This is true if the counting was stopped early, so that the real numbers may be higher.
    pub is_cut: bool,
    /// The number of folders that could not be read.
    pub unreadable_folders: u64,
    /// The largest files and folders.
    pub largest: Vec<LargeItem>,
    /// The caches that were found, which can be cleared.
    pub caches: Vec<LargeItem>,
}

/// A large file or folder.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct LargeItem {
    /// The path of the file or folder.
    pub path: String,
    /// The size, in bytes.
    pub bytes: u64,
    /// This is true if it is a folder.
    pub is_folder: bool,
    /// This is true if it is a cache that the portal can clear.
    pub can_clear: bool,
    /// A text that says which program's cache the folder is.
    pub what: Option<String>,
    /// The command that clears the cache.
    pub command: Option<String>,
}

/// The versions of a file or folder in the file system's snapshots.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct FileHistory {
    /// The path of the file or folder.
    pub path: String,
    /// This is true if the path still exists outside the snapshots.
    pub exists: bool,
    /// The versions that differ from each other.
    pub versions: Vec<FileVersion>,
    /// The names of the files and folders that are in a snapshot of this folder, but have since been deleted.
    pub deleted: Vec<String>,
}

/// One version of a file or folder.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct FileVersion {
    /// The number to give to `--from`, counted from 1.
    pub number: u32,
    /// The names of the snapshots that contain this version, with the latest first.
    pub snapshots: Vec<String>,
    /// The time at which this version was last changed.
    pub modified: Option<Timestamp>,
    /// The size, in bytes. It is null for a folder that is too large to count.
    pub bytes: Option<u64>,
    /// This is true if the version is a folder.
    pub is_folder: bool,
    /// This is true if the current file or folder is the same as this version.
    pub is_current: bool,
}

/// The result of restoring a version from a snapshot.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Restored {
    /// The path that the version was copied to.
    pub path: String,
    /// The number of files that were copied.
    pub files: u64,
    /// The size of the files that were copied, in bytes.
    pub bytes: u64,
}

/// The listing of a folder.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Folder {
    /// The folder's absolute path.
    pub path: String,
    /// The entries, sorted by name, with folders first.
    pub entries: Vec<FolderEntry>,
    /// This is true if the folder has more entries than are listed.
    pub is_cut: bool,
}

/// One file or folder in a listing.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct FolderEntry {
    /// The entry's name.
    pub name: String,
    /// This is true if the entry is a folder, or a link to a folder.
    pub is_folder: bool,
    /// This is true if the entry is a symbolic link.
    pub is_link: bool,
    /// The size, in bytes. It is set only for a regular file that can be accessed.
    pub bytes: Option<u64>,
    /// The time of the last change, in seconds since the Unix epoch.
    pub modified_unix_seconds: Option<i64>,
}

/// A file as text.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct FileText {
    /// The text, or its first mebibyte. It is null if the file is not text.
    pub text: Option<String>,
    /// The value to send back when saving. It is null if the file can't be edited.
    pub version: Option<String>,
    /// A text that says why the file can't be edited.
    pub note: Option<String>,
}

/// A text file that has been saved.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SavedText {
    /// The value to send when saving the file again.
    pub version: String,
}

/// A link that downloads a file without any other credential.
#[derive(Serialize, JsonSchema)]
pub struct DownloadLink {
    /// The URL to open. It works once, and expires after one minute.
    pub url: String,
}
