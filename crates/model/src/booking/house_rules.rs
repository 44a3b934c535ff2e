//! The house rules for bookings, and the sentences in which refusals quote them.

use serde::{Deserialize, Serialize};

use crate::text::{count, gpus};
use crate::{Gpu, Memory, Node, Period, Span, Time, WallClock};

/// A part of every week, within which bookings are made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WeeklyBlock {
    /// A name such as "Monday to Wednesday".
    #[serde(rename = "name")]
    pub name: String,
    /// The start, in minutes on the wall clock since Monday began.
    #[serde(rename = "from")]
    pub from: u32,
    /// The end, counted like the start. It may lie in the next week.
    #[serde(rename = "until")]
    pub until: u32,
}

impl WeeklyBlock {
    /// The number of minutes in a week.
    pub const WEEK: u32 = 7 * 24 * 60;
}

/// GPUs of one machine that only some people may book.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeptGpus {
    /// The machine, or `None` for the daemon's own.
    #[serde(rename = "node", default)]
    pub node: Option<String>,
    #[serde(rename = "gpus")]
    pub gpus: Vec<u32>,
    /// The users who may book the GPUs, and groups or accounts after `@`.
    #[serde(rename = "holders")]
    pub holders: Vec<String>,
    /// Whether the machine's CPUs and memory are restricted too.
    #[serde(rename = "whole_machine", default)]
    pub is_whole_machine: bool,
}

impl KeptGpus {
    pub fn has(&self, gpu: &Gpu) -> bool {
        gpu.node == self.node && self.gpus.contains(&gpu.index)
    }
}

/// The site's rules for bookings and loans.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HouseRules {
    /// The blocks of the week, in order. If there are any, each booking must lie within one.
    #[serde(rename = "blocks")]
    pub blocks: Vec<WeeklyBlock>,
    /// The most GPUs that one person may hold at a time. The next two fields limit CPUs and memory likewise.
    #[serde(rename = "gpus_each")]
    pub gpus_per_person: u32,
    #[serde(rename = "cpus_each")]
    pub cpus_per_person: u32,
    #[serde(rename = "memory_each")]
    pub memory_per_person: Memory,
    /// Whether one person may book two slots in a row.
    #[serde(rename = "consecutive")]
    pub allows_consecutive: bool,
    #[serde(rename = "longest")]
    pub max_length: Option<Span>,
    /// How far ahead a booking may be made.
    #[serde(rename = "ahead")]
    pub max_ahead: Option<Span>,
    /// The most GPU time that one person may have booked for the future.
    #[serde(rename = "total")]
    pub max_gpu_time: Option<Span>,
    /// Whether a booking that begins and ends today is exempt from the limits above.
    #[serde(rename = "same_day_exempt")]
    pub same_day_exempt: bool,
    #[serde(rename = "kept")]
    pub kept: Vec<KeptGpus>,
    /// Once the job that has waited longest has waited this long, new bookings cannot delay it.
    #[serde(rename = "protect_after")]
    pub protect_after: Span,
    /// How long a booked GPU must be idle before it is lent, or `None` if GPUs are never lent.
    #[serde(rename = "lend_after")]
    pub lend_after: Option<Span>,
    /// How long a borrower has to leave.
    #[serde(rename = "grace")]
    pub grace: Span,
    /// How long a booking waits for its holder to show up before it is released.
    #[serde(rename = "release_after")]
    pub release_after: Option<Span>,
}

/// One house rule, for listing it or quoting it in a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HouseRule<'a> {
    Blocks,
    Gpus,
    CpusAndMemory,
    NotConsecutive,
    MaxLength(Span),
    MaxAhead(Span),
    MaxGpuTime(Span),
    Kept(&'a KeptGpus),
    SameDay,
}

impl HouseRules {
    /// Without blocks, one person's bookings are consecutive if less than this time lies between them.
    pub const MIN_GAP: Span = Span::hours(1);
    /// The length of a booking that is given no end and lies in no block.
    const DEFAULT_LENGTH: Span = Span::hours(4);

    /// Returns the default rules. They are loose enough for a lab that configures nothing, yet give no way to
    /// jump the queue.
    pub fn default_for(node: &Node) -> Self {
        // Where only whole nodes can be booked, a limit of half a node would allow nothing.
        let is_whole = node.reservation_mode() == Some(crate::ReservationMode::WholeNode);
        let gpus_each = node.gpus.len() as u32 / if is_whole { 1 } else { 2 };
        Self {
            allows_consecutive: true,
            max_length: Some(Span::days(7)),
            max_ahead: Some(Span::days(120)),
            max_gpu_time: Some(Span::days(14)),
            protect_after: Span::hours(12),
            lend_after: Some(Span::hours(1)),
            grace: Span::minutes(2),
            ..Self::default()
        }
        .with_gpus_per_person(gpus_each.max(1), node)
    }

    /// Sets the GPUs that one person may hold. It also allows those GPUs' share of the CPUs and memory, or
    /// half of the node's if that is more.
    pub fn with_gpus_per_person(self, gpus_each: u32, node: &Node) -> Self {
        let (cpus, memory) = node.share_for_gpus(if node.gpus.is_empty() { 0 } else { gpus_each });
        let cpus_each = cpus.max(node.cpus.div_ceil(2));
        Self {
            gpus_per_person: gpus_each,
            cpus_per_person: cpus_each,
            memory_per_person: memory.max(Memory(node.memory.0.div_ceil(2))),
            ..self
        }
    }

    /// Returns the rules that these settings turn on, in the order in which they are listed for people.
    pub fn in_force(&self) -> Vec<HouseRule<'_>> {
        let rules = [
            (!self.blocks.is_empty()).then_some(HouseRule::Blocks),
            Some(HouseRule::Gpus),
            Some(HouseRule::CpusAndMemory),
            (!self.allows_consecutive).then_some(HouseRule::NotConsecutive),
            self.max_length.map(HouseRule::MaxLength),
            self.max_ahead.map(HouseRule::MaxAhead),
            self.max_gpu_time.map(HouseRule::MaxGpuTime),
            self.same_day_exempt.then_some(HouseRule::SameDay),
        ];
        rules.into_iter().flatten().chain(self.kept.iter().map(HouseRule::Kept)).collect()
    }

    /// Returns how long a booking can last under these rules, if they limit that.
    pub fn longest_booking(&self) -> Option<Span> {
        let longest_block =
            self.blocks.iter().map(|block| Span::minutes((block.until - block.from).into())).max();
        longest_block.into_iter().chain(self.max_length).min()
    }

    /// Returns the sentence that states the rule.
    pub fn describe(&self, rule: HouseRule) -> String {
        match rule {
            HouseRule::Blocks => {
                let mut names: Vec<&str> = Vec::new();
                for block in &self.blocks {
                    if !names.contains(&block.name.as_str()) {
                        names.push(&block.name);
                    }
                }
                format!("A booking must fit inside one of these time blocks: {}", names.join(", "))
            }
            HouseRule::Gpus => format!(
                "Each person can book at most {} at the same time",
                count(self.gpus_per_person, "GPU")
            ),
            HouseRule::CpusAndMemory => {
                format!(
                    "Each person can book at most {} and {} of memory at the same time",
                    count(self.cpus_per_person, "CPU"),
                    self.memory_per_person
                )
            }
            HouseRule::NotConsecutive if self.blocks.is_empty() => {
                format!("You can't have two bookings in a row: leave at least {} between them", Self::MIN_GAP)
            }
            HouseRule::NotConsecutive => "You can't book two time blocks in a row".into(),
            HouseRule::MaxLength(span) => format!("A booking can last at most {span}"),
            HouseRule::MaxAhead(span) => format!("You can book at most {span} in advance"),
            HouseRule::MaxGpuTime(span) => {
                format!("Each person can have at most {span} of GPU time booked in advance")
            }
            HouseRule::SameDay => {
                "The rules above don't apply to a booking that starts and ends today".into()
            }
            HouseRule::Kept(kept) if kept.is_whole_machine => {
                let machine = kept.node.as_deref().unwrap_or("The server");
                format!("{machine} can be booked only by {}", kept.holders.join(", "))
            }
            HouseRule::Kept(kept) => {
                let place = kept.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
                format!("{}{place} can be booked only by {}", gpus(&kept.gpus), kept.holders.join(", "))
            }
        }
    }

    /// Returns the entries that keep this GPU for certain people.
    pub fn restrictions_on(&self, gpu: &Gpu) -> impl Iterator<Item = &KeptGpus> {
        self.kept.iter().filter(|kept| kept.has(gpu))
    }

    /// Returns every block in order, starting with the week before that of `time`. The iterator is endless
    /// unless there are no blocks.
    pub fn blocks_from<'a>(&'a self, time: Time, wall: &'a WallClock) -> impl Iterator<Item = Period> + 'a {
        let date = wall.civil(time).date();
        let monday = -i64::from(date.weekday().to_monday_zero_offset());
        let at = move |week: i64, minutes: u32| {
            let offset = jiff::SignedDuration::from_mins((monday + 7 * week) * 24 * 60 + i64::from(minutes));
            date.at(0, 0, 0, 0).checked_add(offset).map_or(Time::NEVER, |civil| wall.at(civil))
        };
        let weeks = (-1..).take_while(|_| !self.blocks.is_empty());
        let blocks = weeks.flat_map(move |week| {
            self.blocks
                .iter()
                .map(move |block| Period { from: at(week, block.from), until: at(week, block.until) })
        });
        blocks.take_while(|block| block.from < Time::NEVER)
    }

    /// Returns the block that contains `time`.
    pub fn block_at(&self, time: Time, wall: &WallClock) -> Option<Period> {
        self.blocks_from(time, wall).take_while(|block| block.from <= time).find(|block| block.contains(time))
    }

    /// Returns the end for a booking that starts at `from` and is given no end.
    pub fn default_end(&self, from: Time, wall: &WallClock) -> Time {
        let end = self.block_at(from, wall).map_or(from + Self::DEFAULT_LENGTH, |block| block.until);
        self.max_length.map_or(end, |longest| end.min(from + longest))
    }
}
