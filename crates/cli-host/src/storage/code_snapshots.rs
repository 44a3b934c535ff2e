//! Implements `rota storage snapshots`, which lists and removes the copies that `--snapshot` has made.

use std::path::Path;

use clap::{Args, Subcommand};
use cli_core::PROGRAM_NAME;
use cli_core::output::{self, Progress};
use cli_core::snapshot::inventory::{self, SnapshotContents, StoredSnapshot};
use model::text::{count, join, size};
use model::{Failure, JobId, JobView, Kind, Span};
use protocol::{Client, JobQuery};
use user_env::folders;
use views::json::{self, Timestamp};

/// The arguments of `rota storage snapshots`.
#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Snapshots {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(Subcommand)]
enum Verb {
    /// Remove copies of your code that `rota run --snapshot` created, including the files that jobs wrote in
    /// them. A copy that a waiting or running job uses is kept. Backups are not affected
    Remove {
        /// The names of the snapshots, as `rota storage snapshots` shows them
        #[arg(required_unless_present = "older_than")]
        names: Vec<String>,
        /// Remove all snapshots that are older than this, such as 30d
        #[arg(long, value_name = "LENGTH", conflicts_with = "names")]
        older_than: Option<Span>,
        /// Do not ask for confirmation
        #[arg(long, short = 'y')]
        yes: bool,
    },
}

/// A snapshot, with what it holds and the jobs in the queue that run from it.
struct Surveyed {
    snapshot: StoredSnapshot,
    contents: SnapshotContents,
    jobs: Vec<JobId>,
}

impl Snapshots {
    pub fn run(self) -> Result<(), Failure> {
        let mut all = inventory::list()?;
        let Some(Verb::Remove { names, older_than, yes }) = self.verb else {
            list(survey(all)?, self.json);
            return Ok(());
        };
        let names: Vec<String> = names.iter().map(|name| folders::name_of(name.as_ref())).collect();
        let known: Vec<String> = all.iter().map(|snapshot| snapshot.name.clone()).collect();
        if let Some(unknown) = names.iter().find(|name| !known.contains(name)) {
            let hint = "run `rota storage snapshots` to list your snapshots";
            return Err(folders::unknown_name_failure("snapshot", unknown, &known, hint));
        }
        let now = output::now();
        all.retain(|snapshot| {
            older_than.map_or(names.contains(&snapshot.name), |age| snapshot.made_at + age <= now)
        });
        remove(survey(all)?, older_than.is_some(), yes)
    }
}

fn survey(snapshots: Vec<StoredSnapshot>) -> Result<Vec<Surveyed>, Failure> {
    let queue = Client::connect()?.jobs(JobQuery::default())?;
    let total = snapshots.len();
    let mut progress = Progress::new(PROGRAM_NAME);
    let survey_one = |(done, snapshot): (usize, StoredSnapshot)| {
        progress.update(|| format!("checked {done} of {total} snapshots"));
        let uses_it = |view: &&JobView| Path::new(&view.job.spec.work_dir).starts_with(&snapshot.folder);
        let mut jobs: Vec<JobId> =
            queue.iter().filter(uses_it).map(|view| view.job.submission_id()).collect();
        jobs.sort();
        jobs.dedup();
        Surveyed { contents: snapshot.contents(), jobs, snapshot }
    };
    Ok(snapshots.into_iter().enumerate().map(survey_one).collect())
}

fn list(all: Vec<Surveyed>, as_json: bool) {
    if as_json {
        let record = |Surveyed { snapshot, contents, jobs }| json::CodeSnapshot {
            name: snapshot.name,
            path: snapshot.folder.display().to_string(),
            project: snapshot.project.map(|project| project.display().to_string()),
            made: Timestamp::of_event(snapshot.made_at),
            bytes: contents.bytes,
            new_files: contents.new_files,
            jobs: jobs.iter().map(|job: &JobId| job.0).collect(),
        };
        return output::json(&all.into_iter().map(record).collect::<Vec<_>>());
    }
    if all.is_empty() {
        return output::message(
            PROGRAM_NAME,
            "you have no snapshots; to create a snapshot, start a job with `rota run --snapshot`",
        );
    }
    let clock = output::clock();
    let row = |Surveyed { snapshot, contents, jobs }| {
        vec![
            snapshot.name,
            snapshot.project.as_deref().map_or("?".into(), output::abbreviate_home),
            clock.format_time(snapshot.made_at),
            size(contents.bytes),
            contents.new_files.to_string(),
            join(jobs, ", "),
        ]
    };
    let heading = ["SNAPSHOT", "PROJECT", "CREATED", "SIZE", "NEW FILES", "USED BY"];
    output::data(output::table_with_heading(heading, all.into_iter().map(row)));
}

/// Removes the snapshots. One that a job uses is left out if `skips_used` is set, and else is refused.
fn remove(chosen: Vec<Surveyed>, skips_used: bool, is_confirmed: bool) -> Result<(), Failure> {
    let (used, unused): (Vec<_>, Vec<_>) = chosen.into_iter().partition(|each| !each.jobs.is_empty());
    for Surveyed { snapshot, jobs, .. } in used {
        let message =
            format!("cannot remove the snapshot {}, because job {} is using it", snapshot.name, jobs[0]);
        if !skips_used {
            return Err(Failure::new(Kind::Busy, message).hint("wait for the job to end, or cancel the job"));
        }
        output::message(PROGRAM_NAME, message);
    }
    let snapshots = count(unused.len(), "snapshot");
    if !unused.is_empty() {
        let new_files = count(unused.iter().map(|each| each.contents.new_files).sum::<u64>(), "file");
        output::confirm(
            is_confirmed,
            &format!("Remove {snapshots}, including {new_files} that jobs wrote there?"),
        )?;
    }
    let mut progress = Progress::new(PROGRAM_NAME);
    for each in &unused {
        progress.update(|| format!("removing {}", each.snapshot.name));
        each.snapshot.remove()?;
    }
    drop(progress);
    let freed = size(unused.iter().map(|each| each.contents.bytes).sum());
    output::message(PROGRAM_NAME, format_args!("removed {snapshots}, and freed {freed}"));
    Ok(())
}
