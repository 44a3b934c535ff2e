//! Implements `rota storage`, which shows a user's quotas and what fills them.

mod code_snapshots;
pub mod restore;

use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::{Args, Subcommand};
use cli_core::output::{self, Progress};
use cli_core::{PROGRAM_NAME, Status};
use model::text::{count, size};
use model::{Failure, OrFail, Span, StorageAreaSpec, StorageRules, StorageUsage};
use protocol::{Client, Request};
use user_env::storage::{self, DiskUsage, DiskUsageEntry, UserArea};
use views::json;

/// The arguments of `rota storage`.
#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Storage {
    /// Show what uses the most space in this storage area or folder [default: your home folder, and any area
    /// that is nearly full]
    #[arg(value_name = "AREA|FOLDER")]
    target: Option<String>,
    /// Show only the quotas, which is faster
    #[arg(long, conflicts_with = "target")]
    brief: bool,
    /// Stop counting files after this time, such as 20s [default: no timeout]
    #[arg(long, value_name = "TIME")]
    within: Option<Span>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(Subcommand)]
enum Verb {
    /// List the old versions of a file or folder in the file system's snapshots, or restore a version
    Restore(restore::Restore),
    /// List or remove the copies of your code that `rota run --snapshot` created
    Snapshots(code_snapshots::Snapshots),
}

/// Prints how full each storage area is, as JSON. The daemon runs this as each user.
pub fn print_usage(areas: &str) -> Status {
    let areas: Vec<StorageAreaSpec> =
        serde_json::from_str(areas).or_cannot(|| "read the list of storage areas")?;
    output::json(&storage::places(&areas).iter().map(UserArea::usage).collect::<Vec<_>>());
    Ok(0)
}

/// Returns the user's quotas. With a `target`, the contents of that area or folder are counted for up to
/// `within`.
pub fn report(target: Option<String>, within: Span) -> Result<json::Storage, Failure> {
    Storage { brief: target.is_none(), target, within: Some(within), json: true, verb: None }.record()
}

/// Returns the site's rules for storage, and how full each of the user's areas is.
fn read_quotas() -> Result<(StorageRules, Vec<StorageUsage>), Failure> {
    let mut client = Client::connect()?;
    let rules = client.outline()?.site.storage;
    let places = storage::places(&rules.areas);
    output::warn(PROGRAM_NAME, client.execute(Request::Scratch).err());
    Ok((rules, places.iter().map(UserArea::usage).collect()))
}

impl Storage {
    pub fn run(self) -> Status {
        match self.verb {
            Some(Verb::Restore(restore)) => restore.run()?,
            Some(Verb::Snapshots(snapshots)) => snapshots.run()?,
            None if self.json => output::json(&self.record()?),
            None => self.print()?,
        }
        Ok(0)
    }

    /// Prints the table of quotas, and then each folder as soon as it has been counted.
    fn print(&self) -> Result<(), Failure> {
        let (rules, fills) = read_quotas()?;
        let folders = self.folders(&fills, &rules)?;
        output::data(output::table_with_heading(
            ["AREA", "FOLDER", "USED", "FULL", "BACKED UP"],
            fills.iter().map(row),
        ));
        output::warn(
            PROGRAM_NAME,
            fills.iter().filter_map(|fill| {
                fill.warning(&rules).or(Some(format!("{}: {}", fill.area, fill.problem.as_ref()?)))
            }),
        );
        let began = Instant::now();
        for folder in folders {
            show(&self.count(&folder, began)?);
        }
        Ok(())
    }

    /// Returns the quotas and the folders' contents in their JSON form.
    fn record(&self) -> Result<json::Storage, Failure> {
        let (rules, fills) = read_quotas()?;
        let began = Instant::now();
        let mut contents = Vec::new();
        for folder in self.folders(&fills, &rules)? {
            contents.push(contents_record(self.count(&folder, began)?));
        }
        Ok(json::Storage {
            areas: fills.iter().map(|fill| json::Quota::new(fill, &rules)).collect(),
            contents,
        })
    }

    /// Counts what is in a folder, and stops once the time that `--within` allows has passed since `began`.
    fn count(&self, folder: &Path, began: Instant) -> Result<DiskUsage, Failure> {
        let mut progress = Progress::new(PROGRAM_NAME);
        DiskUsage::of(folder, |so_far| {
            progress.update(|| {
                format!("counting {}: {} in {}", so_far.path, size(so_far.bytes), count(so_far.files, "file"))
            });
            self.within.is_none_or(|within| began.elapsed() < within.into())
        })
    }

    /// Returns the folders whose contents are to be counted.
    fn folders(&self, fills: &[StorageUsage], rules: &StorageRules) -> Result<Vec<PathBuf>, Failure> {
        let is_selected = |fill: &&StorageUsage| match &self.target {
            Some(target) => fill.area == *target,
            None => {
                !self.brief
                    && PathBuf::from(&fill.path).is_dir()
                    && (fill.area == StorageAreaSpec::HOME || fill.warning(rules).is_some())
            }
        };
        let areas: Vec<PathBuf> =
            fills.iter().filter(is_selected).map(|fill| fill.path.clone().into()).collect();
        let Some(target) = &self.target else { return Ok(areas) };
        if !areas.is_empty() {
            return Ok(areas);
        }
        let folder = user_env::folders::expanded(target);
        if folder.is_dir() {
            return Ok(vec![folder]);
        }
        let names: Vec<String> = fills.iter().map(|fill| fill.area.clone()).collect();
        Err(user_env::folders::unknown_name_failure(
            "storage area or folder",
            target,
            &names,
            "run `rota storage` to list the storage areas",
        ))
    }
}

fn contents_record(disk_usage: DiskUsage) -> json::FolderContents {
    let item = |part: DiskUsageEntry| json::LargeItem {
        is_folder: std::path::Path::new(&part.path).is_dir(),
        can_clear: part.can_be_cleared,
        path: part.path,
        bytes: part.bytes,
        what: part.what.map(String::from),
        command: part.command,
    };
    json::FolderContents {
        path: disk_usage.path,
        bytes: disk_usage.bytes,
        files: disk_usage.files,
        is_cut: disk_usage.is_cut,
        unreadable_folders: disk_usage.unreadable_folders,
        largest: disk_usage.largest.into_iter().map(item).collect(),
        caches: disk_usage.caches.into_iter().map(item).collect(),
    }
}

fn row(fill: &StorageUsage) -> Vec<String> {
    let used = fill
        .level
        .map_or("?".into(), |level| level.describe() + if fill.is_shared() { " (whole disk)" } else { "" });
    let percent =
        fill.level.and_then(|level| level.percent()).map_or("-".into(), |percent| format!("{percent}%"));
    vec![fill.area.clone(), fill.path.clone(), used, percent, model::backup_label(fill.backed_up).into()]
}

/// Prints the largest parts of a folder, and the caches in it.
fn show(disk_usage: &DiskUsage) {
    let qualifier = if disk_usage.is_cut { "at least " } else { "" };
    output::line(format_args!(
        "\n{} contains {qualifier}{} in {}",
        model::text::printable(&disk_usage.path),
        size(disk_usage.bytes),
        count(disk_usage.files, "file")
    ));
    let row = |part: &DiskUsageEntry| {
        vec![
            format!("{:>7}", size(part.bytes)),
            part.what.map_or_else(|| output::abbreviate_home(part.path.as_ref()), String::from),
            part.command.clone().unwrap_or_default(),
        ]
    };
    output::data(output::table(&disk_usage.largest.iter().map(row).collect::<Vec<_>>()));
    if !disk_usage.caches.is_empty() {
        output::data(format!(
            "\nCaches, and the command to clear each cache\n{}",
            output::table(&disk_usage.caches.iter().map(row).collect::<Vec<_>>())
        ));
    }
    output::warn(
        PROGRAM_NAME,
        (disk_usage.unreadable_folders > 0)
            .then(|| format!("{} could not be read", count(disk_usage.unreadable_folders, "folder"))),
    );
}
