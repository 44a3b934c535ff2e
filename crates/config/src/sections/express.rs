//! The section `[express]`, which lets short jobs pause long ones.

use std::num::NonZeroU32;

use model::ExpressRules;
use serde::Deserialize;

use crate::values::TimeSpan;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ExpressConfig {
    enabled: bool,
    max_time: Option<TimeSpan>,
    gpu_hours_per_day: Option<NonZeroU32>,
    swap: bool,
    swap_timeout: Option<TimeSpan>,
}

impl ExpressConfig {
    pub fn rules(&self, is_slurm: bool, warnings: &mut Vec<String>) -> ExpressRules {
        if self.enabled && is_slurm {
            warnings.push(
                "the express lane (pausing long jobs for short jobs) does not work with Slurm, so [express] \
                 has no effect"
                    .into(),
            );
        }
        let usual = ExpressRules::default();
        let is_enabled = self.enabled && !is_slurm;
        ExpressRules {
            is_enabled,
            max_time: self.max_time.map_or(usual.max_time, |length| length.0),
            gpu_hours_per_day: self.gpu_hours_per_day.map_or(usual.gpu_hours_per_day, NonZeroU32::get),
            allows_swap: self.swap && is_enabled,
            swap_timeout: self.swap_timeout.map_or(usual.swap_timeout, |length| length.0),
        }
    }
}
