//! Finding the keys of a configuration that have no effect where it is read: on a node, or with Slurm as the
//! engine.

use std::ops::Range;

use slurm_driver::settings::Settings as SlurmSettings;
use toml::de::{DeTable, DeValue};
use toml_edit::{DocumentMut, Item};

use crate::document::Document;

/// The keys that a node reads from its own file. `*` stands for any one key.
const READ_BY_NODES: [&str; 7] = [
    "node.*",
    "guard.cgroup",
    "health.prolog",
    "health.epilog",
    "health.start_within",
    "health.unkillable_after",
    "queue.max_processes",
];

const USE_SACCTMGR: &str = "Slurm stores this setting; set it with `rota admin` or sacctmgr";
const USE_SLURM_CONF: &str = "Slurm controls this setting; set it in slurm.conf";
const NOT_IN_SLURM: &str = "Slurm has no such feature";

/// The keys that do nothing on any Slurm, each with the reason.
const IGNORED_BY_SLURM: [(&str, &str); 16] = [
    ("limits", USE_SACCTMGR),
    ("accounts.*.shares", USE_SACCTMGR),
    ("priority.shares", USE_SACCTMGR),
    ("priority.order", USE_SLURM_CONF),
    ("priority.gpu_weights", USE_SLURM_CONF),
    ("health.prolog", USE_SLURM_CONF),
    ("health.epilog", USE_SLURM_CONF),
    ("node.shards", NOT_IN_SLURM),
    ("queue.enabled", USE_SLURM_CONF),
    ("queue.max_processes", USE_SLURM_CONF),
    ("queue.interactive_gpus", NOT_IN_SLURM),
    ("queue.interactive_time", NOT_IN_SLURM),
    ("express", NOT_IN_SLURM),
    ("bookings.lend_after", NOT_IN_SLURM),
    ("bookings.grace", NOT_IN_SLURM),
    ("bookings.protect_after", NOT_IN_SLURM),
];

/// The keys from which `rota cluster apply` writes Slurm's files. On a Slurm that someone else set up, they
/// do nothing.
const WRITTEN_TO_SLURM: [&str; 6] = [
    "partitions",
    "priority.half_life",
    "queue.default_time",
    "queue.default_memory_per_cpu",
    "queue.kill_wait",
    "queue.max_array_size",
];

/// A key that has no effect.
#[derive(Clone, Debug)]
pub(crate) struct IgnoredKey {
    /// The names of the key's tables, and then its own.
    pub path: Vec<String>,
    /// A message that says where the key is, and why it has no effect.
    pub message: String,
}

/// Returns the keys that only the daemon's own file can set.
pub(crate) fn on_a_node(document: &Document) -> Vec<IgnoredKey> {
    find(document, |path| {
        let leads_to_a_read_key = READ_BY_NODES.iter().any(|pattern| agrees_with(path, pattern));
        (!leads_to_a_read_key).then_some("on a node; set it in the server's configuration".into())
    })
}

/// Returns the keys that have no effect on this Slurm.
pub(crate) fn on_slurm(document: &Document, slurm: &SlurmSettings) -> Vec<IgnoredKey> {
    let mut ignored = ignored_by_any_slurm(slurm.has_accounting);
    // Only `rota cluster apply` installs the submit filter.
    if !slurm.has_filter() {
        ignored.extend(WRITTEN_TO_SLURM.map(|pattern| (pattern, USE_SLURM_CONF)));
    }
    find_for_slurm(document, &ignored)
}

/// Returns the document's text with Slurm as the engine and without the keys that Slurm ignores, and the
/// names of those keys. Everything else stays as it was typed.
pub(crate) fn rewrite_for_slurm(document: &Document, has_accounting: bool) -> (String, Vec<String>) {
    let mut edited: DocumentMut = document.text().parse().unwrap_or_default();
    let mut removed = Vec::new();
    for IgnoredKey { path, .. } in find_for_slurm(document, &ignored_by_any_slurm(has_accounting)) {
        let Some((key, parents)) = path.split_last() else { continue };
        let parent = parents.iter().try_fold(edited.as_item_mut(), |table, name| table.get_mut(name));
        if let Some(table) = parent.and_then(Item::as_table_like_mut) {
            table.remove(key);
            removed.push(path.join("."));
        }
    }
    edited["engine"] = toml_edit::value("slurm");
    (edited.to_string(), removed)
}

/// Without slurmdbd, Slurm has no accounts. The configuration's then still say who may book for whom.
fn ignored_by_any_slurm(has_accounting: bool) -> Vec<(&'static str, &'static str)> {
    IGNORED_BY_SLURM.into_iter().chain(has_accounting.then_some(("accounts.*.users", USE_SACCTMGR))).collect()
}

fn find_for_slurm(document: &Document, ignored: &[(&str, &str)]) -> Vec<IgnoredKey> {
    find(document, |path| {
        let is_this_key =
            |pattern: &str| pattern.split('.').count() == path.len() && agrees_with(path, pattern);
        let (_, why) = ignored.iter().find(|(pattern, _)| is_this_key(pattern))?;
        Some(format!("when Slurm runs the queue: {why}"))
    })
}

/// Returns whether the path and the pattern are the same, as far as the shorter of them goes.
fn agrees_with(path: &[String], pattern: &str) -> bool {
    path.iter().zip(pattern.split('.')).all(|(key, wanted)| wanted == "*" || key == wanted)
}

/// Returns the outermost keys for which `why_ignored` has a reason, in the order of the file.
fn find(document: &Document, why_ignored: impl Fn(&[String]) -> Option<String>) -> Vec<IgnoredKey> {
    let Ok(root) = DeTable::parse(document.text()) else { return Vec::new() };
    let mut found: Vec<(Range<usize>, Vec<String>, String)> = Vec::new();
    let mut tables = vec![(Vec::new(), root.get_ref())];
    while let Some((parents, table)) = tables.pop() {
        for (key, value) in table {
            let path = [&parents[..], &[key.get_ref().to_string()]].concat();
            match (why_ignored(&path), value.get_ref()) {
                (Some(why), _) => found.push((key.span(), path, why)),
                (None, DeValue::Table(inner)) => tables.push((path, inner)),
                (None, _) => {}
            }
        }
    }
    found.sort_by_key(|(span, ..)| span.start);
    let describe = |(span, path, why): (_, Vec<String>, _)| IgnoredKey {
        message: format!("{}: {} has no effect {why}", document.location(&span), path.join(".")),
        path,
    };
    found.into_iter().map(describe).collect()
}
