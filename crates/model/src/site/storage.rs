//! The places where people keep files, and how full they are.

use serde::{Deserialize, Serialize};

use crate::Span;
use crate::text::size;

/// The site's storage areas, and when their users are warned.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StorageRules {
    #[serde(rename = "areas")]
    pub areas: Vec<StorageAreaSpec>,
    #[serde(rename = "warn_at_percent")]
    pub warn_at_percent: u8,
    #[serde(rename = "check_every")]
    pub check_every: Span,
}

/// A place where people keep files, such as home or scratch. Its settings may contain `{home}`, `{user}` and
/// `{group}`, and the quota command also `{path}`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StorageAreaSpec {
    #[serde(rename = "name")]
    pub name: String,
    #[serde(rename = "path")]
    pub path: String,
    /// Whether the area is backed up, or `None` if the configuration does not say.
    #[serde(rename = "backed_up")]
    pub backed_up: Option<bool>,
    /// A command that prints the user's usage and limit.
    #[serde(rename = "quota_command")]
    pub quota_command: Vec<String>,
    /// Where `path` is found in each snapshot, as a pattern with one `*`.
    #[serde(rename = "snapshots")]
    pub snapshots: Option<String>,
    /// Whether Rota assumes this area because the configuration does not name it.
    #[serde(rename = "is_assumed")]
    pub is_assumed: bool,
}

impl StorageAreaSpec {
    pub const HOME: &str = "home";
    pub const SCRATCH: &str = "scratch";
    pub const SCRATCH_VARIABLE: &str = "SCRATCH";
}

/// Returns "yes", "no" or "not known", for whether an area is backed up.
pub fn backup_label(backed_up: Option<bool>) -> &'static str {
    match backed_up {
        Some(true) => "yes",
        Some(false) => "no",
        None => "not known",
    }
}

impl StorageRules {
    /// Returns the pattern for each user's scratch folder.
    pub fn scratch(&self) -> Option<&str> {
        self.areas.iter().find(|area| area.name == StorageAreaSpec::SCRATCH).map(|area| area.path.as_str())
    }
}

/// Where the usage figures of an area come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QuotaSource {
    Quota,
    Btrfs,
    Zfs,
    Command,
    /// The area has no quota, so the figures are those of the whole file system.
    FileSystem,
}

/// The bytes and files in use in an area, and their limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QuotaReading {
    pub source: QuotaSource,
    pub used_bytes: u64,
    pub limit_bytes: Option<u64>,
    pub files: Option<u64>,
    pub limit_files: Option<u64>,
}

/// One person's usage of one area.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StorageUsage {
    pub area: String,
    pub path: String,
    pub backed_up: Option<bool>,
    pub level: Option<QuotaReading>,
    /// Why the usage could not be read.
    pub problem: Option<String>,
}

fn percent(part: Option<u64>, whole: Option<u64>) -> Option<u64> {
    (u128::from(part?) * 100).checked_div(whole?.into()).map(|percent| percent as u64)
}

impl QuotaReading {
    /// Returns the percentage in use of whichever limit is nearer.
    pub fn percent(&self) -> Option<u64> {
        percent(Some(self.used_bytes), self.limit_bytes).max(percent(self.files, self.limit_files))
    }

    /// Describes the usage as "18G of 20G", or by the number of files if those are nearer to their limit.
    pub fn describe(&self) -> String {
        if let (Some(files), Some(limit)) = (self.files, self.limit_files)
            && self.percent() > percent(Some(self.used_bytes), self.limit_bytes)
        {
            return format!("{files} of {limit} files");
        }
        match self.limit_bytes {
            Some(limit) => format!("{} of {}", size(self.used_bytes), size(limit)),
            None => size(self.used_bytes),
        }
    }
}

impl StorageUsage {
    /// Returns whether the figures are those of all users together.
    pub fn is_shared(&self) -> bool {
        self.level.is_some_and(|level| level.source == QuotaSource::FileSystem)
    }

    /// Returns a warning such as "home is 95% full (19G of 20G)", if the area is nearly full.
    pub fn warning(&self, rules: &StorageRules) -> Option<String> {
        let level = self.level?;
        let percent = level.percent().filter(|percent| *percent >= rules.warn_at_percent.into())?;
        let whose = if self.is_shared() { " on the whole disk" } else { "" };
        Some(format!("{} is {percent}% full ({}{whose})", self.area, level.describe()))
    }
}
