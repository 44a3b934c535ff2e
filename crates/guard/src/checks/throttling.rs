//! Reports GPUs that stay slowed down. Their results are still correct, so they stay in service.

use std::collections::HashMap;

use context::notices::Deduplication;
use model::{GpuId, GpuRef, Notice, Span, Time, Topic, UserRef};
use store::StoreResult;

use crate::round::Round;

/// A GPU is reported when it has been slowed down for this many intervals in a row. By default that is a
/// minute.
const MIN_READINGS: u64 = 12;
const REPORT_EVERY: Span = Span::days(7);

/// The time since which each GPU has been slowed down, or `None` once that has been reported.
#[derive(Default)]
pub(crate) struct Throttling(HashMap<GpuId, Option<Time>>);

impl Throttling {
    pub fn review(&mut self, round: &Round) -> StoreResult<()> {
        let now = round.now();
        let mut before = std::mem::take(&mut self.0);
        let has_lasted =
            |since: &mut Time| now.since(*since).0 >= round.settings.guard.interval.0 * MIN_READINGS;
        for watched in &round.gpus {
            let Some(throttle) = watched.sample.throttle else { continue };
            let since = before.remove(&watched.gpu.id).unwrap_or(Some(now));
            if self.0.entry(watched.gpu.id.clone()).or_insert(since).take_if(has_lasted).is_none() {
                continue;
            }
            let subject = format!("GPU {} is slowed down by {throttle}", GpuRef::from(watched.gpu).name());
            let temperature = watched
                .sample
                .temperature
                .map(|reading| format!(" The GPU's temperature is {} °C.", reading.celsius));
            let body = format!(
                "Jobs on this GPU run more slowly than they should.{}\nAn administrator should {}.",
                temperature.unwrap_or_default(),
                throttle.remedy()
            );
            let owners = round.occupancy.jobs_on(watched.gpu).map(|job| UserRef::from(&job.owner));
            let once = Deduplication {
                key: format!("throttled {} {throttle:?}", watched.gpu.id),
                within: REPORT_EVERY,
            };
            round.post(
                &Notice::new(now, Topic::Health, owners, subject, body).and_administrators(),
                Some(once),
            )?;
        }
        Ok(())
    }
}
