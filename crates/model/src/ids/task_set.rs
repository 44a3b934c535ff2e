//! Sets of array indices, kept as ranges so that a large array costs no more than a small one.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::text::{excerpt, join};
use crate::{Failure, Kind};

/// A stride with at most this many indices is written as a list, unless its step is 1.
const MAX_SPELLED_OUT: u64 = 10;

/// The indices `first`, `first + step` and so on, up to and including `last`.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Stride {
    first: u32,
    last: u32,
    step: u32,
}

impl Stride {
    fn len(self) -> u64 {
        u64::from((self.last - self.first) / self.step) + 1
    }

    fn iter(self) -> impl Iterator<Item = u32> {
        (self.first..=self.last).step_by(self.step as usize)
    }
}

/// A set of array indices, written like `0-6`, `1,5,9` or `0-100:10`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TaskSet {
    /// The strides in ascending order. No two of them overlap.
    strides: Vec<Stride>,
}

impl TaskSet {
    /// The highest value that `max_array_size` may have, and the most indices that are ever expanded.
    pub const MAX_TASKS: u32 = 4_000_000;

    pub fn one(index: u32) -> Self {
        Self::from_iter([index])
    }

    pub fn is_empty(&self) -> bool {
        self.strides.is_empty()
    }

    pub fn len(&self) -> u32 {
        self.strides.iter().map(|stride| stride.len()).sum::<u64>().try_into().unwrap_or(u32::MAX)
    }

    pub fn first(&self) -> Option<u32> {
        self.strides.first().map(|stride| stride.first)
    }

    pub fn last(&self) -> Option<u32> {
        self.strides.last().map(|stride| stride.last)
    }

    /// Returns the distance between indices if it is the same throughout, and otherwise 1.
    pub fn step(&self) -> u32 {
        match self.strides[..] {
            [only] if only.len() > 1 => only.step,
            _ => 1,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.strides.iter().flat_map(|stride| stride.iter())
    }

    /// Returns the indices from `start` on, without going through those before it.
    pub fn iter_from(&self, start: u32) -> impl Iterator<Item = u32> + '_ {
        let strides = &self.strides[self.strides.partition_point(|stride| stride.last < start)..];
        strides.iter().flat_map(move |stride| {
            let skipped = start.saturating_sub(stride.first).div_ceil(stride.step);
            Stride { first: stride.first + skipped * stride.step, ..*stride }.iter()
        })
    }

    pub fn contains(&self, index: u32) -> bool {
        let stride = self.strides.get(self.strides.partition_point(|stride| stride.last < index));
        stride
            .is_some_and(|stride| index >= stride.first && (index - stride.first).is_multiple_of(stride.step))
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let (small, large) = if self.len() <= other.len() { (self, other) } else { (other, self) };
        small.iter().filter(|&index| large.contains(index)).collect()
    }

    pub fn remove(&mut self, other: &Self) {
        // Tasks start in order, so taking the first is the case that has to be quick.
        match &mut self.strides[..] {
            [head, ..] if head.len() > 1 && other.len() == 1 && other.contains(head.first) => {
                head.first += head.step;
            }
            _ => *self = self.iter().filter(|&index| !other.contains(index)).collect(),
        }
    }
}

impl PartialEq for TaskSet {
    fn eq(&self, other: &Self) -> bool {
        // Comparing the strides comes first, because one stride can stand for billions of indices.
        self.strides == other.strides || (self.len() == other.len() && self.iter().eq(other.iter()))
    }
}

impl Eq for TaskSet {}

impl FromIterator<u32> for TaskSet {
    fn from_iter<I: IntoIterator<Item = u32>>(indices: I) -> Self {
        let mut indices: Vec<u32> = indices.into_iter().collect();
        indices.sort_unstable();
        indices.dedup();
        if let [first, second, .., last] = indices[..]
            && indices.windows(2).all(|pair| pair[1] - pair[0] == second - first)
        {
            return Self { strides: vec![Stride { first, last, step: second - first }] };
        }
        let runs = indices.chunk_by(|a, b| a + 1 == *b);
        Self {
            strides: runs.map(|run| Stride { first: run[0], last: run[run.len() - 1], step: 1 }).collect(),
        }
    }
}

impl fmt::Display for TaskSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.strides.iter().map(|stride @ &Stride { first, last, step }| match stride.len() {
            1 => first.to_string(),
            _ if step == 1 => format!("{first}-{last}"),
            ..=MAX_SPELLED_OUT => join(stride.iter(), ","),
            _ => format!("{first}-{last}:{step}"),
        });
        f.write_str(&join(parts, ","))
    }
}

impl FromStr for TaskSet {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let strides = parse_strides(text)?;
        Ok(if strides.len() == 1 {
            Self { strides }
        } else {
            strides.into_iter().flat_map(Stride::iter).collect()
        })
    }
}

fn parse_strides(text: &str) -> Result<Vec<Stride>, Failure> {
    let refuse = |why: &str| Failure::new(Kind::Array, format!("'{}' {why}", excerpt(text)));
    let strides = text.split(',').map(parse_stride).collect::<Result<Vec<_>, _>>().map_err(|why| {
        refuse(why)
            .hint("write indices like '0-9' or '1,5,9' or '0-100:10', and add %4 to run four tasks at a time")
    })?;
    if strides.len() > 1 && strides.iter().map(|stride| stride.len()).sum::<u64>() > TaskSet::MAX_TASKS.into()
    {
        return Err(refuse(&format!(
            "has more than {} tasks, which is the highest possible max_array_size",
            TaskSet::MAX_TASKS
        )));
    }
    Ok(strides)
}

fn parse_stride(text: &str) -> Result<Stride, &'static str> {
    let number = |text: &str| match text.trim() {
        digits if digits.is_empty() || !digits.bytes().all(|b| b.is_ascii_digit()) => {
            Err("is not a list of array indices")
        }
        // An index that overflows is also past max_array_size, and that refusal names the limit.
        digits => Ok(digits.parse().unwrap_or(u32::MAX)),
    };
    let (range, step) = text.split_once(':').unwrap_or((text, "1"));
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let first = number(first)?;
    let last = number(last)?;
    let step = number(step)?;
    match (last.checked_sub(first), step) {
        (None, _) => Err("has a range that ends before it starts"),
        (_, 0) => Err("has a step of zero"),
        (Some(width), _) => Ok(Stride { first, last: last - width % step, step }),
    }
}

impl TryFrom<String> for TaskSet {
    type Error = Failure;

    /// Accepts only what [`fmt::Display`] writes. Other text would need expanding, and a few bytes of it
    /// could stand for megabytes.
    fn try_from(text: String) -> Result<Self, Failure> {
        let tasks = Self { strides: parse_strides(&text)? };
        if !tasks.strides.windows(2).all(|pair| pair[0].last < pair[1].first) {
            return Err(Failure::new(
                Kind::Array,
                format!("the array indices '{}' are not in ascending order", excerpt(&text)),
            )
            .hint("write each index once, from the lowest to the highest, such as 1,3,5-9"));
        }
        // A short stride is written as a list, so collecting the indices restores it.
        if u64::from(tasks.len()) <= MAX_SPELLED_OUT { Ok(tasks.iter().collect()) } else { Ok(tasks) }
    }
}

impl From<TaskSet> for String {
    fn from(tasks: TaskSet) -> Self {
        tasks.to_string()
    }
}
