//! The records of the jobs that have ended, are running or are waiting when the demo starts.

use model::{
    Allocation, ArrayMembership, ArrayShape, ArrayTasks, DependencyCondition, DependencyTerm, Event, Failure,
    Gpu, Job, JobId, Outcome, Program, Run, Site, Span, Submission, TaskSet, Time,
};
use scheduler::Submitter;

use super::past::PastUse;
use crate::jobs::ending;
use crate::lab::{Lab, numbered_gpus};
use crate::scenario::Work;

/// How long the sweep's running task has run when the demo starts.
const TASK_AGE: Span = Span::seconds(140);

#[derive(Clone)]
pub struct SeededJob<'a> {
    pub job: Job,
    pub program: Program,
    pub work: &'a Work,
}

/// Returns the jobs, numbered in the order of their submission.
pub fn all<'a>(lab: &'a Lab, site: &Site, past: &[PastUse<'a>]) -> Result<Vec<SeededJob<'a>>, Failure> {
    let (scenario, now) = (&lab.scenario, lab.start.now);
    let mut jobs = Vec::new();
    for used in past.iter().filter(|used| !used.work.booked) {
        if let Some(mut seeded) = submit(lab, site, used.work, used.period.from - used.waited)? {
            start(&mut seeded.job, site, &used.gpus, used.period.from);
            end(&mut seeded.job, used.period.until, used.outcome);
            jobs.push(seeded);
        }
    }
    for running in &scenario.running {
        let at = now - running.since.0;
        if let Some(mut seeded) = submit(lab, site, scenario.work(&running.work)?, at)? {
            start(&mut seeded.job, site, &numbered_gpus(&site.node, &running.gpus)?, at);
            jobs.push(seeded);
        }
    }
    for waiting in &scenario.waiting {
        jobs.extend(submit(lab, site, scenario.work(&waiting.work)?, now - waiting.since.0)?);
    }
    jobs.extend(sweep(lab, site)?);
    number(&mut jobs);
    add_dependencies(lab, &mut jobs);
    Ok(jobs)
}

/// Returns a waiting job without an id, or `None` if the visitor's own configuration refuses such a job.
fn submit<'a>(lab: &Lab, site: &Site, work: &'a Work, at: Time) -> Result<Option<SeededJob<'a>>, Failure> {
    let owner = lab.people.playing(&work.user)?;
    let Submission { spec, program, .. } = lab.submission(work, &site.node);
    let admitted = scheduler::admit(site, &Submitter::with_any_groups(&owner.name), &spec.request).ok();
    let job = admitted.map(|admitted| Job::new(JobId(0), owner.clone(), at, spec, admitted.resources));
    Ok(job.map(|job| SeededJob { job, program, work }))
}

fn start(job: &mut Job, site: &Site, gpus: &[&Gpu], at: Time) {
    let gpus = gpus.iter().map(|gpu| (*gpu).into()).collect();
    let allocation = Allocation { node: site.node.name.clone(), gpus, ..Allocation::default() };
    job.apply(Event::Started(Run::new(at, allocation, linux::machine::boot_id()), job.resources.time_limit));
}

fn end(job: &mut Job, at: Time, outcome: Outcome) {
    job.apply(Event::Ended(ending(job, at, outcome)));
}

/// Returns the sweep's records: first the one for all waiting tasks, and then one for each task that started.
fn sweep<'a>(lab: &'a Lab, site: &Site) -> Result<Vec<SeededJob<'a>>, Failure> {
    let plan = &lab.scenario.sweep;
    let Some(template) = submit(lab, site, lab.scenario.work(&plan.work)?, lab.start.now)? else {
        return Ok(Vec::new());
    };
    let gpus = numbered_gpus(&site.node, &[plan.gpu])?;
    let task_count = plan.sweep().task_count() as u32;
    let shape = ArrayShape::of(&TaskSet::from_iter(0..task_count));
    let record = |tasks| {
        let mut seeded = template.clone();
        seeded.job.array = Some(ArrayMembership { id: JobId(0), tasks, throttle: None, shape });
        seeded
    };
    let mut records = Vec::new();
    let mut started_at = lab.start.now - TASK_AGE;
    for task in (0..=plan.finished).rev() {
        let mut seeded = record(ArrayTasks::One(task));
        if task < plan.finished {
            let (length, outcome) = lab.natural_end(&seeded.job);
            started_at = started_at - length;
            start(&mut seeded.job, site, &gpus, started_at);
            end(&mut seeded.job, started_at + length, outcome);
        } else {
            start(&mut seeded.job, site, &gpus, started_at);
        }
        records.push(seeded);
    }
    records.push(record(ArrayTasks::Folded(TaskSet::from_iter(plan.finished + 1..task_count))));
    records.reverse();
    records.iter_mut().for_each(|seeded| seeded.job.submitted_at = started_at);
    Ok(records)
}

/// Gives the jobs their ids. The sweep gets the id of its first record.
fn number(jobs: &mut [SeededJob]) {
    jobs.sort_by_key(|seeded| seeded.job.submitted_at);
    let mut sweep_id = None;
    for (id, SeededJob { job, .. }) in (1..).map(JobId).zip(jobs) {
        job.id = id;
        if let Some(array) = &mut job.array {
            array.id = *sweep_id.get_or_insert(id);
        }
    }
}

fn add_dependencies(lab: &Lab, jobs: &mut [SeededJob]) {
    for waiting in &lab.scenario.waiting {
        let Some(after) = &waiting.after else { continue };
        let first = jobs.iter().find(|seeded| seeded.job.is_running() && seeded.work.name == *after);
        let condition = first.map(|seeded| DependencyCondition::Succeeded(seeded.job.id.into()));
        let second =
            jobs.iter_mut().find(|seeded| seeded.job.is_pending() && seeded.work.name == waiting.work);
        if let Some(seeded) = second {
            seeded.job.spec_mut().dependencies.terms = DependencyTerm::all_open(condition);
        }
    }
}
