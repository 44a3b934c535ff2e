//! Administrators' requests that change the settings in force.

use context::repeats::is_same_time;
use engine::SyncReason;
use model::{Failure, Kind, Period, PolicyOverride};
use protocol::Reply;

use crate::requests::connection::{Connection, RequestError};

impl Connection<'_> {
    /// Reads the configuration again.
    pub fn reload(&self) -> Result<Reply, RequestError> {
        let by = self.caller.person()?;
        let before = self.service.context.settings();
        self.service.reload()?;
        if self.service.context.settings().has_same_text(&before) {
            return Ok(Reply::Unchanged);
        }
        self.service.context.audit(&by.name, "reloaded the configuration".into(), "");
        Ok(Reply::Done)
    }

    /// Stores an administrator's change to limits, shares or accounts, or an announcement.
    pub fn override_policy(&self, change: PolicyOverride, reason: &str) -> Result<Reply, RequestError> {
        let by = self.caller.person()?;
        if self.repeats_announcement(&change)? {
            return Ok(Reply::AuditLog(Vec::new()));
        }
        let manager = &self.service.settings_manager;
        let entry = match self.service.engines.queue.abilities().manage_accounts {
            Some(scheduler) if !matches!(change, PolicyOverride::Announce(..)) => {
                self.service.engines.queue.sync(SyncReason::BeforeCheckingRules)?;
                manager.change_external_policy(&by.name, change, reason, |change| {
                    scheduler.change_policy(change)
                })?
            }
            _ => manager.add_override(&by.name, change, reason)?,
        };
        Ok(Reply::AuditLog(Vec::from_iter(entry)))
    }

    /// Returns whether the change is an announcement that still stands, with the same text and the same end.
    fn repeats_announcement(&self, change: &PolicyOverride) -> Result<bool, RequestError> {
        let PolicyOverride::Announce(text, until) = change else { return Ok(false) };
        let now = self.service.context.now();
        let standing = self.service.context.store().policy_overrides()?;
        Ok(standing.iter().any(|entry| match &entry.policy_override {
            Some(PolicyOverride::Announce(earlier_text, earlier_end)) => {
                earlier_text == text
                    && now < *earlier_end
                    && is_same_time(*until, now, *earlier_end, entry.at)
            }
            _ => false,
        }))
    }

    /// Adds the jobs of a period from the scheduler's own records to the history.
    pub fn import_history(&self, period: Period) -> Result<Reply, RequestError> {
        let Some(scheduler) = self.service.engines.queue.abilities().import_history else {
            return Err(Failure::new(
                Kind::Unsupported,
                "a job history can be imported only from Slurm, and this site does not use Slurm",
            )
            .hint("there is nothing to import, because Rota runs the queue and records the jobs itself")
            .into());
        };
        // A job whose record has been pruned would count twice.
        if self.service.pruner.records_since().is_some_and(|since| period.from < since) {
            return Err(Failure::new(
                Kind::Conflict,
                "Rota has already deleted the records of the jobs in that period and keeps only usage \
                 totals, so imported jobs could be counted twice",
            )
            .hint("import a period that starts later")
            .into());
        }
        Ok(Reply::Imported(scheduler.import(period)?))
    }

    /// Withdraws the change that has this id in the audit log.
    pub fn undo_override(&self, id: u32, reason: &str) -> Result<Reply, RequestError> {
        let by = self.caller.person()?;
        let entry = self.service.settings_manager.withdraw_override(&by.name, id, reason)?;
        Ok(Reply::AuditLog(Vec::from_iter(entry)))
    }
}
