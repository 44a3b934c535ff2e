//! Finding a change that would start a waiting job sooner, by asking Slurm with `sbatch --test-only`.

use std::time::{Duration, Instant};

use config::Settings;
use linux::threads::lock;
use model::{GpuCountScope, GpuRequest, Job, JobEdit, Node, Site, Span, Suggestion, Time, TimeRequest};
use slurm_driver::submit;

use crate::state::{EngineState, RecentSuggestion};
use crate::translate::with_cpu_share;

/// The time limits that people would write, in minutes.
const COMMON_TIME_LIMITS: [u64; 12] = [10_080, 4320, 2880, 1440, 720, 480, 240, 120, 60, 30, 15, 5];
/// A change that does not start the job now must bring its start forward by at least this much.
const MIN_GAIN: Span = Span::minutes(15);
/// Slurm's "now" may be this much later than the moment at which it was asked.
const NOW_TOLERANCE: Span = Span::seconds(5);
const MAX_OTHER_PARTITIONS: usize = 3;
const MAX_OTHER_NODES: usize = 3;
/// How long an answer is used again. Each trial makes the controller plan, and a job's page asks often.
const REUSE_FOR: Duration = Duration::from_secs(30);

impl EngineState {
    /// Returns the least drastic change with which Slurm expects the job to start sooner. The job must be one
    /// that fits on one node. `required_nodes` are the nodes that it names, in Slurm's notation.
    pub(crate) fn suggest(&self, job: &Job, required_nodes: Option<&str>) -> Option<Suggestion> {
        // The lock stays taken, so that only one job is tried at a time.
        let mut recent = lock(&self.suggestions);
        recent.retain(|_, known| known.found_at.elapsed() < REUSE_FOR);
        if let Some(known) = recent.get(&job.id).filter(|known| known.resources == job.resources) {
            return known.suggestion.clone();
        }
        let suggestion = self.try_changes(job, required_nodes);
        let resources = job.resources.clone();
        recent.insert(
            job.id,
            RecentSuggestion { found_at: Instant::now(), resources, suggestion: suggestion.clone() },
        );
        suggestion
    }

    fn try_changes(&self, job: &Job, required_nodes: Option<&str>) -> Option<Suggestion> {
        let settings = self.context.settings();
        let now = self.context.now();
        let soon = now + NOW_TOLERANCE;
        let own_delay = delay_behind(job, &settings.site);
        let forecast = |edit: Option<&JobEdit>| -> Option<Time> {
            let edits = with_cpu_share(job, edit.map_or(&[], std::slice::from_ref), &settings.site);
            let options = submit::trial_options(job, required_nodes, &edits);
            let answer = self.commands().run(Some(&job.owner), "sbatch", &options).ok()?.stderr;
            let start = submit::parse_forecast(&answer).0?;
            // A forecast that is too early to include the delay is for a trial that Slurm ranks above the
            // job.
            let has_delay =
                !matches!(edit, Some(JobEdit::Partitions(_))) && start + NOW_TOLERANCE >= now + own_delay;
            Some(if has_delay { start - own_delay } else { start })
        };
        // If a job just like it could start now, then its size is not what holds it back.
        // Slurm gives no forecast at all for a job that would overlap a reservation on every node.
        let unchanged = forecast(None);
        if unchanged.is_some_and(|start| start <= soon) {
            return None;
        }
        let try_edit = |edit: JobEdit| {
            if let JobEdit::Gpus(gpus) = &edit {
                self.check_gpu_change(job, gpus, true).ok()?;
            }
            let start = forecast(Some(&edit))?;
            let is_sooner = unchanged.is_some_and(|unchanged| start + MIN_GAIN <= unchanged);
            (start <= soon || is_sooner).then_some(Suggestion { edit, start, is_now: start <= soon })
        };

        // The shorter a job is, the sooner it starts, so the longest limit that helps is found by bisection.
        let asked = job.resources.time_limit;
        let mut limits = Vec::from(COMMON_TIME_LIMITS.map(Span::minutes));
        limits.retain(|limit| *limit < asked && limit.0 * 24 >= asked.0);
        let mut shorter = None;
        let mut untried = &limits[..];
        while let Some(limit) = untried.get(untried.len() / 2) {
            let (longer, rest) = untried.split_at(untried.len() / 2);
            let found = try_edit(JobEdit::TimeLimit(TimeRequest::Limit(*limit)));
            untried = if found.is_some() { longer } else { &rest[1..] };
            shorter = found.or(shorter);
        }
        let mut later = None;
        for suggestion in shorter
            .into_iter()
            .chain(other_changes(job, required_nodes, &settings).into_iter().filter_map(try_edit))
        {
            if suggestion.is_now {
                return Some(suggestion);
            }
            later = later.or(Some(suggestion));
        }
        later
    }
}

/// Returns how much later Slurm says that a trial starts, because the job itself waits in the same partition.
/// Slurm adds the job's time limit, times the share of the partition's nodes or CPUs that the job needs.
fn delay_behind(job: &Job, site: &Site) -> Span {
    let resources = &job.resources;
    let nodes = Vec::from_iter(site.nodes().filter(|node| node.is_in_partition(&resources.partition)));
    let all_cpus: u64 = nodes.iter().map(|node| u64::from(node.cpus)).sum();
    let by_nodes = resources.time_limit.0 / (nodes.len() as u64).max(1);
    let by_cpus = resources.time_limit.0.saturating_mul(resources.cpus.into()) / all_cpus.max(1);
    Span(by_nodes.max(by_cpus))
}

/// Returns the changes other than a shorter time that are worth trying, the least drastic first.
fn other_changes(job: &Job, required_nodes: Option<&str>, settings: &Settings) -> Vec<JobEdit> {
    let Some(layout) = settings.slurm() else { return Vec::new() };
    let resources = &job.resources;
    let partitions =
        layout.access.iter().filter(|other| other.name != resources.partition && !other.is_hidden);
    let has_enough_time = |name: &&String| {
        settings
            .site
            .partition(name)
            .is_some_and(|other| other.max_time.is_none_or(|max| resources.time_limit <= max))
    };
    let mut edits: Vec<JobEdit> = partitions
        .map(|other| &other.name)
        .filter(has_enough_time)
        .take(MAX_OTHER_PARTITIONS)
        .map(|name| JobEdit::Partitions(vec![name.clone()]))
        .collect();
    if let Some(required) = required_nodes {
        let is_other = |node: &&Node| node.name != required && node.is_in_partition(&resources.partition);
        let others = settings.site.nodes().filter(|node| node.is_slurm_node()).filter(is_other);
        edits.extend(others.take(MAX_OTHER_NODES).map(|node| JobEdit::NodeList(vec![node.name.clone()])));
    }
    let cpus_per_task = resources.cpus / resources.tasks.max(1);
    edits.extend((cpus_per_task > 1).then_some(JobEdit::CpusPerTask(cpus_per_task / 2)));
    if let [need] = &resources.gpus[..]
        && need.count > 1
    {
        let fewer = GpuRequest { per: GpuCountScope::Node, count: need.count / 2, kinds: need.kinds.clone() };
        edits.push(JobEdit::Gpus(vec![fewer]));
    }
    edits
}
