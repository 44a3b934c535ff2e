//! The sections of the configuration file. Each module has the types that a section is parsed into, and turns
//! them into settings.
//!
//! The names of the fields in the types called `...Config` are the keys of the file.

pub(crate) mod apps;
pub(crate) mod bookings;
pub(crate) mod cluster;
mod express;
mod gpus;
pub(crate) mod guard;
pub(crate) mod health;
pub(crate) mod history;
mod metrics;
pub(crate) mod node;
pub(crate) mod notices;
pub(crate) mod partitions;
pub(crate) mod people;
pub(crate) mod policy;
pub(crate) mod portal;
pub(crate) mod prices;
pub(crate) mod storage;

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use crate::values::{Size, TimeSpan};

/// The whole file, as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub name: Option<Spanned<String>>,
    pub engine: cluster::EngineName,
    pub cluster: cluster::ClusterConfig,
    pub time_zone: Option<Spanned<String>>,
    pub administrators: Vec<Spanned<String>>,
    pub node: node::NodeConfig,
    pub queue: QueueConfig,
    pub partitions: Vec<partitions::PartitionConfig>,
    pub accounts: BTreeMap<Spanned<String>, AccountConfig>,
    pub people: people::PeopleConfig,
    pub priority: policy::PriorityConfig,
    pub express: express::ExpressConfig,
    pub limits: policy::LimitsConfig,
    pub prices: prices::PricesConfig,
    pub health: health::HealthConfig,
    pub history: history::HistoryConfig,
    pub metrics: metrics::MetricsConfig,
    pub bookings: bookings::BookingsConfig,
    pub apps: apps::AppsConfig,
    pub software: storage::SoftwareConfig,
    pub storage: storage::StorageConfig,
    pub portal: portal::PortalConfig,
    pub guard: guard::GuardConfig,
    pub notices: notices::NoticesConfig,
}

/// The section `[queue]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct QueueConfig {
    pub enabled: Option<bool>,
    pub default_time: Option<TimeSpan>,
    pub default_memory_per_cpu: Option<Size>,
    pub kill_wait: Option<TimeSpan>,
    pub max_array_size: Option<Spanned<u32>>,
    pub max_processes: Option<Spanned<u32>>,
    pub interactive_gpus: Vec<Spanned<u32>>,
    pub interactive_time: Option<TimeSpan>,
}

/// One entry of `[accounts]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AccountConfig {
    #[serde(default)]
    pub users: Vec<String>,
    #[serde(default)]
    pub managers: Vec<Spanned<String>>,
    pub shares: Option<std::num::NonZeroU32>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mistakes::quoted;

    #[test]
    fn the_packages_file_has_an_example_of_every_key() {
        let packaged = include_str!("../../../../packaging/rota.toml");
        assert!(packaged.lines().all(|line| line.is_empty() || line.starts_with('#')));
        let examples = packaged.lines().filter_map(|line| line.strip_prefix('#'));
        let lines = Vec::from_iter(examples.filter(|line| line.starts_with(|c: char| c != ' ')));
        let parse = |lines: &[&str]| toml::from_str::<Config>(&lines.join("\n")).map(drop);
        parse(&lines).unwrap();

        let is_heading = |line: &str| line.starts_with('[');
        for start in (0..lines.len()).filter(|&at| at == 0 || is_heading(lines[at - 1])) {
            // The error for an unknown key lists all the keys that the table accepts.
            let refusal = parse(&[&lines[..start], &["nonsense = 1"], &lines[start..]].concat()).unwrap_err();
            let own = lines[start..].iter().take_while(|line| !is_heading(line));
            let headings = lines.iter().filter(|line| is_heading(line));
            let shown = Vec::from_iter(
                own.filter_map(|line| line.split(' ').next())
                    .chain(headings.flat_map(|line| line.split(['[', ']', '.']))),
            );
            let missing = Vec::from_iter(quoted(refusal.message()).filter(|key| !shown.contains(key)));
            assert_eq!(missing, ["nonsense"], "before {}", lines[start]);
        }
    }
}
