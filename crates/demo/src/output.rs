//! The log and the result of a simulated job.

use std::fs::{self, File};
use std::io::{self, Write};

use model::{Job, Outcome, Span};
use slurm_compat::pattern;

use crate::jobs::chance;
use crate::lab::Lab;

/// The time between two lines of a log.
const LINE_EVERY: Span = Span::seconds(10);
const STEPS_PER_LINE: u64 = 20;
/// The most lines that are written for a time in which the demo did not run.
const MAX_EARLIER_LINES: u64 = 25;

/// The log of a simulated training run.
pub struct Log<'a> {
    job: &'a Job,
    file: File,
    last_line: u64,
}

impl<'a> Log<'a> {
    /// Starts the log of the job's present attempt, in place of any earlier log.
    pub fn create(job: &'a Job) -> io::Result<Self> {
        let mut file = File::create(pattern::log_path(job, false))?;
        writeln!(file, "This job is simulated by Rota's demo. No program really runs.")?;
        Ok(Self { job, file, last_line: 0 })
    }

    /// Writes the lines that are due once the job has run for `elapsed`.
    pub fn advance(&mut self, elapsed: Span) -> io::Result<()> {
        let due = elapsed.0 / LINE_EVERY.0;
        let first = self.last_line.max(due.saturating_sub(MAX_EARLIER_LINES)) + 1;
        self.last_line = self.last_line.max(due);
        let text: String = (first..=due).map(|number| self.line(number)).collect();
        self.file.write_all(text.as_bytes())
    }

    fn line(&self, number: u64) -> String {
        let noise = chance(u64::from(self.job.id.0) << 32 | number);
        let loss = 0.2 + 2.5 / (number as f64).powf(0.4) + 0.03 * noise;
        format!("step {}  loss {loss:.4}  {:.0} samples/s\n", number * STEPS_PER_LINE, 880.0 + 60.0 * noise)
    }

    /// Writes the last lines, and the result if the job is a task of the sweep.
    pub fn finish(mut self, lab: &Lab, elapsed: Span, outcome: Outcome) -> io::Result<()> {
        self.advance(elapsed)?;
        let last_line = match outcome {
            Outcome::Completed => "done",
            Outcome::Failed => "ValueError: the loss is NaN",
            _ => "Terminated",
        };
        writeln!(self.file, "{last_line}")?;
        let accuracy = self.job.task().and_then(|task| lab.scenario.sweep.accuracy(task));
        match (outcome, self.job.result_path(), accuracy) {
            (Outcome::Completed, Some(path), Some(accuracy)) => {
                let loss = 3.0 * (1.0 - accuracy);
                fs::write(path, format!("{{\"accuracy\": {accuracy:.3}, \"loss\": {loss:.3}}}\n"))
            }
            _ => Ok(()),
        }
    }
}
