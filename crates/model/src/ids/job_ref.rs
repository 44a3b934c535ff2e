//! References to jobs, tasks and steps, as people type them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::text::excerpt;
use crate::{Failure, JobId, Kind, StepId, TaskSet};

/// A reference to jobs as people type it: `7`, `7_3`, `7_[1-4]` or `7.batch`. An array's id alone means all
/// of its tasks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobRef {
    #[serde(rename = "id")]
    pub id: JobId,
    #[serde(rename = "tasks")]
    pub tasks: Option<TaskSet>,
    #[serde(rename = "step")]
    pub step: Option<StepId>,
}

impl From<JobId> for JobRef {
    fn from(id: JobId) -> Self {
        Self { id, tasks: None, step: None }
    }
}

impl fmt::Display for JobRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.id)?;
        match &self.tasks {
            Some(tasks) if tasks.len() == 1 => write!(f, "_{tasks}")?,
            Some(tasks) => write!(f, "_[{tasks}]")?,
            None => {}
        }
        if let Some(step) = self.step {
            write!(f, ".{step}")?;
        }
        Ok(())
    }
}

impl FromStr for JobRef {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        parse_job_ref(text.trim()).ok_or_else(|| {
            Failure::new(Kind::Input, format!("Invalid job id {}", excerpt(text)))
                .hint("write a job's number from `rota jobs`, such as 12, or 12_3 for one task of an array")
        })
    }
}

fn parse_job_ref(text: &str) -> Option<JobRef> {
    let (job, step) = match text.split_once('.') {
        Some((job, "batch")) => (job, Some(StepId::Batch)),
        Some((job, "interactive")) => (job, Some(StepId::Interactive)),
        Some((job, number)) => (job, Some(StepId::Number(number.parse().ok()?))),
        None => (text, None),
    };
    let (id, tasks) = match job.split_once('_') {
        Some((id, "*")) => (id, None),
        Some((id, tasks)) => {
            // squeue prints an array's throttle inside the brackets, and people paste that back.
            let tasks = tasks.trim_matches(['[', ']']).split('%').next()?;
            (id, Some(tasks.parse().ok()?))
        }
        None => (job, None),
    };
    Some(JobRef { id: JobId(id.parse().ok()?), tasks, step })
}
