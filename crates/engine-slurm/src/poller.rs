//! The thread that polls Slurm, so that one set of calls serves every request.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use context::SettingsManager;
use linux::threads::lock;
use linux::user;
use model::{Failure, Job, JobId, Kind, Period, Site, Span, Time};
use slurm_driver::settings::Settings as SlurmSettings;
use store::StoreError;

use crate::commands::JobFilter;
use crate::refresh::MAX_IDS_PER_SACCT;
use crate::state::EngineState;

/// How often Slurm's configuration is read. It seldom changes.
const SETTINGS_INTERVAL: Span = Span::minutes(1);
/// How often the store is told up to which time its history is complete.
const SAVE_INTERVAL: Span = Span::minutes(1);
/// How long the accounting is left alone after it has failed.
const ACCOUNTING_RETRY_AFTER: Span = Span::minutes(1);
/// The accounting lags by seconds, and is not waited for any longer than this.
const ACCOUNTING_TIMEOUT: Span = Span::minutes(2);
/// Where Slurm forgets ended jobs at once, the accounting is searched for missed jobs no more often than
/// this.
const MIN_HISTORY_GAP: Span = Span::seconds(15);
/// How far back jobs that Rota missed are fetched from the accounting.
const MAX_HISTORY: Span = Span::days(14);

/// The polling thread's own state.
pub(crate) struct Poller {
    engine: Arc<EngineState>,
    settings_manager: Arc<SettingsManager>,
    settings_read_at: Time,
    nodes_read_at: Time,
    /// No job that ended before this time is missing from the store.
    history_complete_until: Time,
    /// When `history_complete_until` was last stored.
    saved_at: Time,
    /// The accounting is not asked before this time.
    accounting_due_at: Time,
    /// Whether the accounts and limits have yet to be read since the configuration was.
    are_accounts_due: bool,
}

impl Poller {
    pub fn new(engine: Arc<EngineState>, settings_manager: Arc<SettingsManager>) -> Result<Self, Failure> {
        let polled_at = lock(&engine.mirror).store.slurm_polled_at().map_err(StoreError::failure)?;
        Ok(Self {
            engine,
            settings_manager,
            settings_read_at: Time(0),
            nodes_read_at: Time(0),
            history_complete_until: polled_at.unwrap_or_default(),
            saved_at: Time(0),
            accounting_due_at: Time(0),
            are_accounts_due: true,
        })
    }

    /// Polls for as long as the daemon runs.
    pub fn run(mut self) {
        loop {
            self.run_round();
            self.engine.poll_timer.wait_until_due(self.engine.context.settings().cluster.poll_every.into());
        }
    }

    /// Polls Slurm once, reconciles the calendar with the result, and reads the accounting if that is due.
    pub fn run_round(&mut self) {
        let engine = self.engine.clone();
        let has_answered = engine.poll_timer.time_poll(|| {
            let failure = catch_panic(|| self.poll()).err();
            let has_answered = failure.is_none();
            self.update_health(failure);
            has_answered
        });
        if !has_answered {
            self.settings_read_at = Time(0);
        }

        // Bookings on other machines go on, whatever Slurm does.
        let started = Instant::now();
        let reconciled = catch_panic(|| engine.reconcile_calendar(has_answered));
        // Time spent calling a controller that is gone is no load on it, and must not delay the next poll.
        if reconciled.is_ok() {
            engine.poll_timer.add_to_last_poll(started.elapsed());
        }
        let accounted = if has_answered { self.read_accounting_if_due() } else { Ok(()) };
        for failure in [reconciled, accounted].into_iter().filter_map(Result::err) {
            engine.log_failure(&failure);
        }
    }

    /// Records whether the last poll failed, and logs when Slurm stops or starts answering.
    fn update_health(&self, failure: Option<Failure>) {
        let mut health = lock(&self.engine.health);
        match (&failure, &health.stale) {
            (Some(failure), None) => tracing::warn!("cannot query Slurm, and will keep trying: {failure}"),
            (None, Some(_)) => tracing::info!("Slurm is responding again"),
            _ => {}
        }
        let since = health.stale.as_ref().map_or(self.engine.context.now(), |(_, since)| *since);
        health.stale = failure.map(|failure| {
            (
                format!("Rota can't query Slurm, so the jobs shown may be out of date ({})", failure.message),
                since,
            )
        });
    }

    /// Reads Slurm's jobs, and before them its configuration and its nodes if those are due.
    fn poll(&mut self) -> Result<(), Failure> {
        let now = self.engine.context.now();
        let settings = self.engine.context.settings();
        let was_clock_set_back = now < self.nodes_read_at;
        if was_clock_set_back {
            self.settings_read_at = Time(0);
            self.nodes_read_at = Time(0);
            self.accounting_due_at = Time(0);
        }
        let is_reconfigured = std::mem::take(&mut lock(&self.engine.health).is_reconfigured);
        let are_settings_fresh = !is_reconfigured && now < self.settings_read_at + SETTINGS_INTERVAL;
        match &settings.inventory.slurm {
            Some(layout) if are_settings_fresh => {
                if now >= self.nodes_read_at + settings.cluster.poll_every {
                    self.read_nodes(layout.settings.clone(), now)?;
                }
            }
            _ => {
                let slurm_settings = self.engine.commands().settings()?;
                self.read_nodes(slurm_settings, now)?;
                self.engine.read_partitions()?;
                self.settings_read_at = now;
                self.are_accounts_due = true;
            }
        }
        self.engine.refresh(JobFilter::All)?;
        Ok(())
    }

    /// Reads Slurm's nodes and partitions, and makes them a part of the site's settings.
    fn read_nodes(&mut self, slurm_settings: SlurmSettings, now: Time) -> Result<(), Failure> {
        let listing = self.engine.commands().nodes(&slurm_settings)?;

        let mut health = lock(&self.engine.health);
        let mut closed = BTreeMap::new();
        for (name, (reason, listed_since)) in &listing.closed {
            let known_since = health.closed.get(name).map(|(_, since)| *since);
            closed.insert(name.clone(), (reason.clone(), listed_since.or(known_since).unwrap_or(now)));
        }
        health.closed = closed;
        drop(health);

        self.settings_manager.update_inventory(|inventory| {
            let layout = inventory.slurm.get_or_insert_default();
            layout.settings = slurm_settings;
            layout.nodes = listing.nodes;
            layout.partitions = listing.partitions;
        })?;
        self.engine.read_reservations()?;
        self.nodes_read_at = now;
        Ok(())
    }

    /// Reads the accounting, unless it is being left alone. After each reading, it is left alone for four
    /// times as long as the reading took.
    fn read_accounting_if_due(&mut self) -> Result<(), Failure> {
        let started_at = self.engine.context.now();
        if started_at < self.accounting_due_at {
            return Ok(());
        }
        let result = catch_panic(|| self.read_accounting());
        let now = self.engine.context.now();
        let pause = if result.is_ok() { Span(now.since(started_at).0 * 4) } else { ACCOUNTING_RETRY_AFTER };
        self.accounting_due_at = now + pause;
        result
    }

    /// Fetches the accounts if they are due, what ended jobs used, and the jobs that came and went while Rota
    /// was not polling.
    fn read_accounting(&mut self) -> Result<(), Failure> {
        let engine = &self.engine;
        if std::mem::take(&mut self.are_accounts_due)
            && let Err(failure) = engine.read_accounts()
        {
            engine.log_failure(&failure);
        }
        let now = engine.context.now();
        let settings = engine.context.settings();
        let mut mirror = lock(&engine.mirror);
        mirror.awaiting_usage.retain(|_, ended| engine.has_accounting() && now < *ended + ACCOUNTING_TIMEOUT);
        let ids: Vec<JobId> = mirror.awaiting_usage.keys().copied().take(MAX_IDS_PER_SACCT).collect();
        drop(mirror);
        let apply = |ended: Vec<Job>| {
            let mut mirror = lock(&engine.mirror);
            mirror.apply_accounting(ended, &[], &settings, engine.context.now()).map_err(StoreError::failure)
        };
        if !ids.is_empty() {
            apply(engine.commands().ended_jobs(&ids)?)?;
        }

        // `squeue` lists an ended job for this long, so a short gap between polls has missed nothing.
        let min_job_age = settings
            .inventory
            .slurm
            .as_ref()
            .map_or(Site::RECENT_JOB_RETENTION, |layout| layout.settings.min_job_age);
        if now.since(self.history_complete_until) < Span(min_job_age.0 / 2) || !engine.has_accounting() {
            self.history_complete_until = now;
        }
        while now.since(self.history_complete_until) > MIN_HISTORY_GAP {
            let from = (self.history_complete_until - ACCOUNTING_TIMEOUT).max(now - MAX_HISTORY);
            // The jobs of a whole cluster are fetched one day at a time.
            let until = if user::is_root() { now.min(from + Span::days(1)) } else { now };
            apply(engine.commands().ended_jobs_in(Period { from, until })?)?;
            self.history_complete_until = until;
        }
        if now.since(self.saved_at) >= SAVE_INTERVAL {
            let mirror = lock(&engine.mirror);
            mirror
                .store
                .save_slurm_polled_at(Some(self.history_complete_until))
                .map_err(StoreError::failure)?;
            self.saved_at = now;
        }
        Ok(())
    }
}

/// Runs `work`, and turns a panic into a failure, because a bug must not end the polling.
fn catch_panic(work: impl FnOnce() -> Result<(), Failure>) -> Result<(), Failure> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(Failure::new(Kind::System, "the Rota daemon had an internal error")
            .hint("please report this bug, with the details from the daemon's log"))
    })
}
