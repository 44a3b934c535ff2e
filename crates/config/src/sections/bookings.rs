//! The section `[bookings]`: the house rules.

use model::{Failure, HouseRules, KeptGpus, Node, WeeklyBlock, text};
use serde::Deserialize;
use toml::Spanned;

use crate::document::Document;
use crate::names::NameResolver;
use crate::values::{Size, TimeLimit, TimeSpan};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct BookingsConfig {
    enabled: Option<bool>,
    blocks: Vec<Spanned<String>>,
    gpus_per_person: Option<u32>,
    cpus_per_person: Option<u32>,
    memory_per_person: Option<Size>,
    consecutive: Option<bool>,
    longest: Option<TimeLimit>,
    ahead: Option<TimeLimit>,
    total: Option<TimeLimit>,
    same_day_exempt: bool,
    kept: Vec<KeptConfig>,
    protect_after: Option<TimeSpan>,
    lend_after: Option<TimeLimit>,
    grace: Option<TimeSpan>,
    release_after: Option<TimeLimit>,
    pub warn_before: Option<TimeSpan>,
    pub organisers: Vec<Spanned<String>>,
}

/// GPUs that only certain people may book.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KeptConfig {
    /// The machine, if it is not the daemon's own.
    node: Option<Spanned<String>>,
    /// The GPUs' numbers. If a machine is named, leaving them out means all of its GPUs.
    gpus: Option<Vec<Spanned<u32>>>,
    #[serde(rename = "for")]
    holders: Spanned<Vec<Spanned<String>>>,
}

impl BookingsConfig {
    /// Returns whether the site has set any of the rules that share the calendar out among people.
    pub fn has_house_rules(&self) -> bool {
        !self.blocks.is_empty()
            || self.gpus_per_person.is_some()
            || self.consecutive.is_some()
            || self.longest.is_some()
            || self.total.is_some()
    }

    /// Returns each machine that `kept` names, with a description of its entry.
    pub fn named_machines(&self) -> impl Iterator<Item = (&Spanned<String>, String)> {
        self.kept.iter().filter_map(|given| {
            let gpus = match &given.gpus {
                Some(numbers) => text::gpus(&Vec::from_iter(numbers.iter().map(|number| *number.get_ref()))),
                None => "the GPUs".into(),
            };
            let people = text::join(given.holders.get_ref().iter().map(|name| name.get_ref()), ", ");
            Some((given.node.as_ref()?, format!("only {people} may book {gpus}")))
        })
    }

    /// Returns why people can't book, or `None` if they can. On a Slurm that Rota did not set up, a booking
    /// may close a whole node, so there bookings are off until the site enables them.
    pub fn reason_disabled(&self, is_foreign_slurm: bool) -> Option<String> {
        let is_on = self.enabled.unwrap_or(!is_foreign_slurm);
        let why = "bookings are turned off here; an administrator can set enabled = true under [bookings], \
            and reload Rota";
        (!is_on).then(|| why.into())
    }
}

/// Returns the house rules, with defaults that suit the site's machines.
pub(crate) fn rules(
    config: &BookingsConfig,
    node: &Node,
    others: &[Node],
    accounts: &[model::Account],
    names: &NameResolver,
    warnings: &mut Vec<String>,
) -> Result<HouseRules, Failure> {
    // Each machine suggests defaults, and the highest of them apply.
    let nodes = || others.iter().chain([node]);
    let gpus_each = config
        .gpus_per_person
        .or(nodes().map(|node| HouseRules::default_for(node).gpus_per_person).max())
        .unwrap_or(1);
    let defaults = nodes()
        .map(|node| HouseRules::default_for(node).with_gpus_per_person(gpus_each, node))
        .fold(HouseRules::default(), |highest, defaults| HouseRules {
            cpus_per_person: highest.cpus_per_person.max(defaults.cpus_per_person),
            memory_per_person: highest.memory_per_person.max(defaults.memory_per_person),
            ..defaults
        });
    let limit = |given: Option<TimeLimit>, defaults| given.map_or(defaults, |limit| limit.0);
    Ok(HouseRules {
        blocks: blocks(&config.blocks, names.document)?,
        gpus_per_person: defaults.gpus_per_person,
        cpus_per_person: config.cpus_per_person.unwrap_or(defaults.cpus_per_person),
        memory_per_person: config.memory_per_person.map_or(defaults.memory_per_person, |size| size.0),
        allows_consecutive: config.consecutive.unwrap_or(defaults.allows_consecutive),
        max_length: limit(config.longest, defaults.max_length),
        max_ahead: limit(config.ahead, defaults.max_ahead),
        max_gpu_time: limit(config.total, defaults.max_gpu_time),
        same_day_exempt: config.same_day_exempt,
        kept: config
            .kept
            .iter()
            .filter_map(|given| kept_gpus(given, node, others, accounts, names, warnings).transpose())
            .collect::<Result<_, _>>()?,
        protect_after: config.protect_after.map_or(defaults.protect_after, |length| length.0),
        lend_after: limit(config.lend_after, defaults.lend_after),
        grace: config.grace.map_or(defaults.grace, |length| length.0),
        release_after: limit(config.release_after, defaults.release_after),
    })
}

/// Parses the weekly blocks, and sorts them by their start. It fails if two blocks overlap.
fn blocks(given: &[Spanned<String>], document: &Document) -> Result<Vec<WeeklyBlock>, Failure> {
    let mut all: Vec<WeeklyBlock> = Vec::new();
    for text in given {
        let refuse = |failure: Failure| {
            document.refuse(text.span(), failure.message, failure.hint.unwrap_or_default())
        };
        for block in timespec::parse_blocks(text.get_ref()).map_err(refuse)? {
            let starts_in = |a: &WeeklyBlock, b: &WeeklyBlock| {
                (a.from + WeeklyBlock::WEEK - b.from) % WeeklyBlock::WEEK < b.until - b.from
            };
            if let Some(other) = all.iter().find(|other| starts_in(other, &block) || starts_in(&block, other))
            {
                let problem = format!("the blocks {} and {} overlap", other.name, block.name);
                return Err(document.refuse(
                    text.span(),
                    problem,
                    "a block includes the whole of its last day, so start the next block on the day after",
                ));
            }
            all.push(block);
        }
    }
    all.sort_by_key(|block| block.from);
    Ok(all)
}

/// Returns `None` for an entry about a machine that has not joined yet.
fn kept_gpus(
    given: &KeptConfig,
    own: &Node,
    others: &[Node],
    accounts: &[model::Account],
    names: &NameResolver,
    warnings: &mut Vec<String>,
) -> Result<Option<KeptGpus>, Failure> {
    let document = names.document;
    if given.holders.get_ref().is_empty() {
        return Err(document.refuse(
            given.holders.span(),
            "these GPUs are restricted, but the list of who may book them is empty",
            "list user names, or group names that start with @",
        ));
    }
    let holders = names.holders(given.holders.get_ref(), accounts);
    let node = match &given.node {
        Some(name) => super::node::named_machine(name, own, others, document, warnings),
        None => Some(own),
    };
    let Some(node) = node else { return Ok(None) };
    let gpus = match (&given.gpus, &given.node) {
        (Some(numbers), _) => super::node::gpu_indexes(numbers, node, document, warnings),
        (None, Some(_)) => node.gpus.iter().map(|gpu| gpu.index).collect(),
        (None, None) => {
            return Err(document.refuse(
                given.holders.span(),
                "this entry does not say which GPUs are restricted",
                "add the key `gpus`, the key `node`, or both",
            ));
        }
    };
    Ok(Some(KeptGpus {
        node: (node.name != own.name).then(|| node.name.clone()),
        gpus,
        holders,
        is_whole_machine: given.gpus.is_none(),
    }))
}
