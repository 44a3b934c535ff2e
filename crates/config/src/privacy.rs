//! What the site hides from ordinary users, by `private_usage` and by Slurm's `PrivateData` setting.

use model::Job;
use slurm_driver::SlurmLayout;
use slurm_driver::settings::Settings as SlurmSettings;

/// Which kinds of information about other people are hidden. Administrators and root see everything.
#[derive(Clone, Copy, Debug, Default)]
pub struct Privacy {
    pub jobs: bool,
    pub usage: bool,
    /// Whether the jobs and the bookings that have ended are hidden, since anyone could add them up.
    pub past: bool,
    pub bookings: bool,
    /// Whether the state of the machines is hidden.
    pub machines: bool,
}

impl Privacy {
    pub(crate) fn new(slurm: Option<&SlurmLayout>, has_private_usage: bool) -> Self {
        let of_slurm = slurm.map(|layout| Self::from_slurm(&layout.settings)).unwrap_or_default();
        let past = has_private_usage || slurm.is_some_and(has_private_accounting);
        Self { usage: of_slurm.usage || past, past, ..of_slurm }
    }

    fn from_slurm(slurm: &SlurmSettings) -> Self {
        // Other people's jobs would show the state of the nodes, and their usage would show their jobs and
        // bookings.
        let jobs = slurm.has_private_jobs || slurm.has_private_nodes;
        Self {
            jobs,
            usage: slurm.has_private_usage || slurm.has_private_reservations || jobs,
            past: false,
            bookings: slurm.has_private_reservations,
            machines: slurm.has_private_nodes,
        }
    }

    /// Returns the name for a job in a message that any user may read.
    pub fn name_job(&self, job: &Job) -> String {
        if self.jobs { "another job".into() } else { format!("{}'s job {}", job.owner.name, job.label()) }
    }
}

/// Returns whether slurmdbd hides other people's past jobs or usage. Until it has been asked, it may.
fn has_private_accounting(layout: &SlurmLayout) -> bool {
    // Where Rota has set Slurm up, `jobs` is there only to hide command lines, which Rota hides in any case.
    let is_foreign = !layout.settings.has_filter();
    let Some(accounts) = &layout.accounts else { return is_foreign && layout.settings.has_accounting };
    accounts.private_data.iter().any(|what| what == "usage" || (what == "jobs" && is_foreign))
}
