//! Implements `rota storage restore`, which copies files back from the file system's snapshots.

use std::path::{Path, PathBuf};

use clap::Args;
use cli_core::PROGRAM_NAME;
use cli_core::output::{self, Progress};
use model::text::{count, join, size};
use model::{Failure, Kind};
use protocol::Client;
use user_env::folders;
use user_env::storage::{self, History, UserArea, Version};
use views::json::{self, Timestamp};

const MAX_NAMED: usize = 10;

/// The arguments of `rota storage restore`.
#[derive(Args)]
pub struct Restore {
    /// The file or folder to restore. It can be a deleted file or folder
    path: PathBuf,
    /// Restore this version: its number in the list, such as 2, or the name of a snapshot [default: only list
    /// the versions]
    #[arg(long, value_name = "VERSION")]
    from: Option<String>,
    /// Restore to this path [default: the original path]
    #[arg(long, value_name = "PATH", requires = "from")]
    to: Option<PathBuf>,
    /// Replace your current files with the restored versions
    #[arg(long, requires = "from")]
    overwrite: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn expanded(path: &Path) -> PathBuf {
    path.to_str().map_or(path.into(), folders::expanded)
}

impl Restore {
    pub fn run(self) -> Result<(), Failure> {
        match &self.from {
            Some(version) => {
                let restored = restore(&self.path, version, self.to.as_deref(), self.overwrite)?;
                if self.json {
                    output::json(&restored);
                }
            }
            None if self.json => output::json(&list_versions(&self.path)?),
            None => print_versions(&read_history(&self.path)?),
        }
        Ok(())
    }
}

/// Looks for a path in the snapshots, and fails if none of them has it.
fn read_history(path: &Path) -> Result<History, Failure> {
    let places = storage::places(&Client::connect()?.outline()?.site.storage.areas);
    let history = History::of(&expanded(path), &places)?;
    if history.versions.is_empty() { Err(not_found(&history, &places)) } else { Ok(history) }
}

/// Returns the versions of a path in their JSON form.
pub fn list_versions(path: &Path) -> Result<json::FileHistory, Failure> {
    let history = read_history(path)?;
    let versions = (1..).zip(&history.versions).map(|(number, version)| json::FileVersion {
        number,
        snapshots: version.snapshots.clone(),
        modified: Timestamp::new(version.modified),
        bytes: version.bytes,
        is_folder: version.is_folder,
        is_current: version.is_current,
    });
    Ok(json::FileHistory {
        path: history.path.to_string_lossy().into(),
        exists: history.path.symlink_metadata().is_ok(),
        versions: versions.collect(),
        deleted: history.deleted.iter().map(|name| name.to_string_lossy().into()).collect(),
    })
}

fn print_versions(history: &History) {
    let numbered = || (1..).zip(&history.versions);
    let deleted: Vec<_> = history.deleted.iter().map(|name| name.to_string_lossy()).collect();
    let clock = output::clock();
    let row = |(number, version): (u32, &Version)| {
        let more =
            (version.snapshots.len() > 1).then(|| format!(" and {} more", version.snapshots.len() - 1));
        let changed = clock.strftime("%a %Y-%m-%d %H:%M:%S", version.modified);
        vec![
            number.to_string(),
            changed,
            version.bytes.map_or("?".into(), size),
            version.snapshots[0].clone() + &more.unwrap_or_default(),
            if version.is_current { "same as now" } else { "" }.into(),
        ]
    };
    output::data(output::table_with_heading(
        ["VERSION", "CHANGED", "SIZE", "SNAPSHOT", ""],
        numbered().map(row),
    ));
    if !deleted.is_empty() {
        output::data(format!(
            "\nDeleted from this folder, but still in a snapshot\n{}",
            output::table(
                &deleted.iter().map(|name| vec![String::new(), name.to_string()]).collect::<Vec<_>>()
            )
        ));
    }
    if let Some((number, _)) = numbered().find(|(_, version)| !version.is_current) {
        output::message(PROGRAM_NAME, format_args!("to restore version {number}, add --from {number}"));
    }
}

/// Copies the version of `path` that `version` names back to `path`, or else to `to`.
pub fn restore(
    path: &Path,
    version: &str,
    to: Option<&Path>,
    overwrite: bool,
) -> Result<json::Restored, Failure> {
    let history = read_history(path)?;
    let version = find_version(&history, version)?;
    let path = history.path.as_path();
    let to = match to.map(expanded) {
        Some(folder) if folder.is_dir() && !version.is_folder => {
            folder.join(path.file_name().unwrap_or_default())
        }
        to => to.unwrap_or(path.into()),
    };
    let mut progress = Progress::new(PROGRAM_NAME);
    let mut restored = storage::restore(&version.path, &to, overwrite, |so_far| {
        progress.update(|| format!("restored {} in {}", size(so_far.bytes), count(so_far.files, "file")))
    });
    drop(progress);
    if restored.files > 0 || restored.kept.is_empty() && restored.failures.is_empty() {
        output::message(
            PROGRAM_NAME,
            format_args!(
                "restored {} from {} to {}",
                count(restored.files, "file"),
                version.snapshots[0],
                to.display()
            ),
        );
    }
    let last = restored.failures.pop();
    for failure in restored.failures.iter().take(MAX_NAMED) {
        output::failure(PROGRAM_NAME, failure);
    }
    if let Some(last) = last {
        return Err(last);
    }
    if !restored.kept.is_empty() {
        let named = join(restored.kept.iter().take(MAX_NAMED).map(|path| path.display()), ", ");
        let hint = if overwrite {
            "--overwrite never replaces a file with a folder, or a folder with a file"
        } else {
            "add --overwrite to replace existing files"
        };
        let message = if restored.kept.len() == 1 {
            format!("{named} already exists and is different, so it was not replaced")
        } else {
            let files = count(restored.kept.len(), "file");
            format!("{files} already exist and are different, so they were not replaced: {named}")
        };
        let failure = Failure::new(Kind::Conflict, message);
        return Err(failure.hint(format!("add --to PATH to restore to another place; {hint}")));
    }
    Ok(json::Restored { path: to.to_string_lossy().into(), files: restored.files, bytes: restored.bytes })
}

/// Finds the version that `--from` names. A number in the list comes before a snapshot's name. Since
/// snapper's names are numbers too, `@` marks a name.
fn find_version<'a>(history: &'a History, typed: &str) -> Result<&'a Version, Failure> {
    let by_number = || history.versions.get(typed.parse::<usize>().ok()?.checked_sub(1)?);
    let by_name = || {
        history.versions.iter().find(|version| {
            version.snapshots.iter().any(|name| name == typed || typed.strip_prefix('@') == Some(name))
        })
    };
    by_number().or_else(by_name).ok_or_else(|| {
        Failure::new(
            Kind::NotFound,
            format!("{} has no version {}", history.path.display(), model::text::excerpt(typed)),
        )
        .hint("run the command without --from to list the versions")
    })
}

/// Returns the error for a path that is in no snapshot, with a similar name if one was deleted beside it.
fn not_found(history: &History, places: &[UserArea]) -> Failure {
    if history.snapshots == 0 {
        return Failure::new(
            Kind::NotFound,
            format!(
                "the file system keeps no snapshots (automatic copies of old versions) of {}",
                history.path.display()
            ),
        )
        .hint("ask an administrator whether there is a backup");
    }
    let beside = history
        .path
        .parent()
        .and_then(|folder| History::of(folder, places).ok())
        .map(|folder| folder.deleted)
        .unwrap_or_default();
    let best = model::text::nearest(
        &folders::name_of(&history.path),
        beside.iter().filter_map(|name| name.to_str()),
    );
    Failure::new(
        Kind::NotFound,
        format!("{} was not found in the {}", history.path.display(), count(history.snapshots, "snapshot")),
    )
    .hint(best.map_or(
        "run the command on the parent folder, to list the files that were deleted there".into(),
        |best| format!("did you mean {best}?"),
    ))
}
