//! Importing the jobs that Slurm's accounting has from before Rota's time.

use linux::threads::lock;
use model::{Failure, Kind, Period};
use protocol::ImportedJobs;
use store::StoreError;

use crate::state::EngineState;

/// How many jobs one transaction stores. Requests and polls wait while it lasts.
const JOBS_PER_TRANSACTION: usize = 500;

impl EngineState {
    pub(crate) fn import_history(&self, period: Period) -> Result<ImportedJobs, Failure> {
        let settings = self.context.settings();
        let Some(layout) = settings.slurm().filter(|layout| layout.settings.has_accounting) else {
            return Err(Failure::new(Kind::Unsupported, "Slurm here stores no job history")
                .hint("Slurm needs slurmdbd to store job history"));
        };
        let mut jobs = self.commands().ended_jobs_in(period)?;
        let mut imported = ImportedJobs {
            found: jobs.len() as u64,
            added: 0,
            has_gpu_counts: layout.settings.tracks_gpus(),
        };
        while !jobs.is_empty() {
            let batch = jobs.split_off(jobs.len().saturating_sub(JOBS_PER_TRANSACTION));
            let added = lock(&self.mirror).import(batch, &settings, self.context.now());
            imported.added += added.map_err(StoreError::failure)?;
        }
        Ok(imported)
    }
}
