//! The section `[guard]`: the fence, the monitoring of GPUs, and the caps on logins.

use std::collections::BTreeMap;
use std::path::PathBuf;

use linux::guard::GuardScope;
use linux::guard::caps::Caps;
use model::{Failure, GuardMode, Site, Span, UserRef};
use serde::Deserialize;
use toml::Spanned;

use crate::document::Document;
use crate::names::NameResolver;
use crate::values::{Size, TimeLimit, TimeSpan};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GuardConfig {
    mode: GuardMode,
    modes: BTreeMap<Spanned<String>, GuardMode>,
    cgroup: Option<Spanned<PathBuf>>,
    open_unbooked: Option<bool>,
    fence_displays: bool,
    exempt_users: Vec<Spanned<String>>,
    harmless: Vec<String>,
    interval: Option<TimeSpan>,
    evict_after: Option<TimeSpan>,
    evict_when: EvictWhen,
    idle_after: Option<TimeLimit>,
    idle_below: Option<Spanned<u32>>,
    end_idle_after: Option<TimeLimit>,
    login_cpus: Option<std::num::NonZeroU32>,
    login_memory: Option<Size>,
}

/// Which strays are ended in the mode `evict`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EvictWhen {
    #[default]
    Always,
    /// Only strays on a GPU that someone else has booked.
    Handover,
}

/// How GPUs are watched, and how strictly their use is enforced.
#[derive(Clone, Debug)]
pub struct GuardSettings {
    /// The mode on the daemon's own machine.
    pub mode: GuardMode,
    /// The mode on each of the other machines, by name.
    other_modes: BTreeMap<String, GuardMode>,
    /// The cgroup that the guard covers.
    pub scope: GuardScope,
    /// Whether anyone may use a GPU that has neither a booking nor a job.
    pub open_unbooked: bool,
    /// Whether a GPU with a monitor is fenced like any other, so that no desktop can start on it without a
    /// booking.
    pub fence_displays: bool,
    /// The users whom the fence lets through, and whose processes are never ended.
    pub exempt: Vec<UserRef>,
    /// Programs that never count as using a GPU, besides the well-known ones.
    pub harmless: Vec<String>,
    /// The time between two rounds.
    pub interval: Span,
    /// The time from the warning about a stray to its eviction.
    pub evict_after: Span,
    pub evict_when: EvictWhen,
    /// The window over which a job's use of its GPUs is averaged, or `None` if idle jobs are ignored.
    pub idle_after: Option<Span>,
    /// The percentage below which a GPU counts as idle.
    pub idle_below: u32,
    /// The time from the warning about an idle job to its end, or `None` if idle jobs are never ended.
    pub end_idle_after: Option<Span>,
    pub caps: Caps,
}

impl GuardSettings {
    /// Returns the mode on the machine of this name.
    pub fn mode_on(&self, machine: &str) -> GuardMode {
        self.other_modes.get(machine).copied().unwrap_or(self.mode)
    }
}

impl GuardConfig {
    pub fn has_caps(&self) -> bool {
        self.login_cpus.is_some() || self.login_memory.is_some()
    }

    /// Returns each machine that `modes` names, with a description of its entry.
    pub fn named_machines(&self) -> impl Iterator<Item = (&Spanned<String>, String)> {
        self.modes.iter().map(|(name, mode)| (name, format!("`modes` under [guard] sets it to {mode}")))
    }

    pub fn scope(&self, document: &Document) -> Result<GuardScope, Failure> {
        let Some(given) = &self.cgroup else { return Ok(GuardScope::default()) };
        GuardScope::of(&document.resolve(given.get_ref())).ok_or_else(|| {
            let problem = format!("{} is not a cgroup v2 folder", given.get_ref().display());
            document.refuse(
                given.span(),
                problem,
                "create the cgroup first, or remove this key to apply [guard] to the whole machine",
            )
        })
    }

    pub fn settings(
        &self,
        site: &Site,
        names: &NameResolver,
        warnings: &mut Vec<String>,
    ) -> Result<GuardSettings, Failure> {
        let document = names.document;
        if let Some(given) = self.idle_below.as_ref().filter(|given| !(1..=100).contains(given.get_ref())) {
            return Err(document.refuse(
                given.span(),
                "the value must be a percentage, from 1 to 100",
                "remove the key to use the default, 5",
            ));
        }
        if let Some(group) = self.exempt_users.iter().find(|name| name.get_ref().starts_with('@')) {
            return Err(document.refuse(
                group.span(),
                "a group can't be exempt",
                "list the group's users by name",
            ));
        }
        let exempt = names.people(&self.exempt_users).members;
        // Nobody is evicted while an exempt user can't be looked up, since the process may be theirs.
        let strictest =
            if exempt.len() < self.exempt_users.len() { GuardMode::Fence } else { GuardMode::Evict };
        let mut own_modes = BTreeMap::new();
        for (name, mode) in &self.modes {
            let node = super::node::named_machine(name, &site.node, &site.other_nodes, document, warnings);
            own_modes.extend(node.map(|node| (&node.name, *mode)));
        }
        let mode_on = |name: &String| own_modes.get(name).copied().unwrap_or(self.mode).min(strictest);
        Ok(GuardSettings {
            mode: mode_on(&site.node.name),
            other_modes: site
                .other_nodes
                .iter()
                .map(|node| (node.name.clone(), mode_on(&node.name)))
                .collect(),
            scope: self.scope(document)?,
            // Someone who runs a queue only for themselves should not be a stray on their own machine.
            open_unbooked: self.open_unbooked.unwrap_or(!names.users.is_daemon_root()),
            fence_displays: self.fence_displays,
            exempt,
            harmless: self.harmless.clone(),
            interval: self.interval.map_or(Span::seconds(5), |length| length.0.max(Span(100))),
            evict_after: self.evict_after.map_or(Span::minutes(10), |length| length.0),
            evict_when: self.evict_when,
            idle_after: self.idle_after.map_or(Some(Span::hours(1)), |limit| limit.0),
            idle_below: self.idle_below.as_ref().map_or(5, |given| *given.get_ref()),
            end_idle_after: self.end_idle_after.and_then(|limit| limit.0),
            caps: Caps {
                cpus: self.login_cpus.map(Into::into),
                memory: self.login_memory.map(|size| size.0),
            },
        })
    }
}
