//! Parsing Slurm's listings, in which any field may hold any text.

use model::text::excerpt;
use model::{Failure, Kind, Memory, Span, Time};

/// The variables that every Slurm command needs in its environment, so that its output can be parsed here.
pub const VARIABLES: [(&str, &str); 3] =
    [("SLURM_TIME_FORMAT", "%s"), ("SLURM_BITSTR_LEN", "0"), ("LC_ALL", "C")];

/// The text that ends each field of a listing. Slurm escapes nothing, so it must be a word that no job's
/// owner can foresee.
#[derive(Clone, Debug)]
pub struct Separator(String);

impl Separator {
    /// Makes a separator from a random number. It is most of a listing's text, so it is written in base 62.
    pub fn new(random: u64) -> Self {
        const DIGITS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
        let digit = |place: u32| char::from(DIGITS[(random / 62_u64.pow(place) % 62) as usize]);
        Self(std::iter::once('~').chain((0..11).map(digit)).collect())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the value of `--Format` that lists `fields` with this separator. Their width is zero, which
    /// cuts nothing off.
    pub fn format(&self, fields: &[&str]) -> String {
        model::text::join(fields.iter().map(|field| format!("{field}:0{}", self.0)), ",")
    }

    /// Splits the output of `command` into rows of `N` fields. Fails unless all rows are whole, because a job
    /// that is missing from a listing counts as ended.
    pub(crate) fn rows<'a, const N: usize>(
        &self,
        text: &'a str,
        command: &str,
    ) -> Result<Vec<[&'a str; N]>, Failure> {
        self.map_rows(text, command, |mut row: [&str; N]| {
            row[0] = row[0].trim();
            Ok(row)
        })
    }

    /// Does the same, and makes something of each row at once. A first field begins with the end of the line
    /// before.
    pub(crate) fn map_rows<'a, const N: usize, T>(
        &self,
        text: &'a str,
        command: &str,
        make: impl Fn([&'a str; N]) -> Result<T, Failure>,
    ) -> Result<Vec<T>, Failure> {
        let cut_short = || unreadable(command, text.trim().lines().last().unwrap_or_default());
        let mut fields = text.split(&self.0).peekable();
        let mut rows = Vec::new();
        loop {
            let first = fields.next().ok_or_else(cut_short)?;
            if fields.peek().is_none() {
                return if first.trim().is_empty() { Ok(rows) } else { Err(cut_short()) };
            }
            let mut row = [first; N];
            for field in &mut row[1..] {
                *field = fields.next().ok_or_else(cut_short)?;
            }
            rows.push(make(row)?);
        }
    }
}

pub(crate) fn unreadable(command: &str, text: &str) -> Failure {
    Failure::new(Kind::System, format!("cannot understand the output of {command}: '{}'", excerpt(text)))
        .hint("Rota needs Slurm 22.05 or later")
}

/// Returns the text, unless it is one of Slurm's words for a missing value.
pub(crate) fn present(text: &str) -> Option<&str> {
    (!["", "(null)", "N/A", "n/a", "None", "none", "None assigned", "Unknown"].contains(&text))
        .then_some(text)
}

/// Returns the value of `key` in one of `scontrol`'s lines, which have the form `Key=value Key=value`.
pub(crate) fn value_in<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    line.split(' ').find_map(|item| item.strip_prefix(key)?.strip_prefix('='))
}

/// Parses a time in Unix seconds. Zero means that there is no time.
pub(crate) fn time(text: &str) -> Option<Time> {
    text.parse::<u32>()
        .ok()
        .filter(|seconds| *seconds > 0)
        .map(|seconds| Time(0) + Span::seconds(seconds.into()))
}

/// Parses a size such as `500M` or `1.50G`, and returns it in bytes. A bare number counts units of `unit`
/// bytes.
pub(crate) fn bytes(text: &str, unit: u64) -> Option<u64> {
    let number = text.trim_end_matches(['K', 'M', 'G', 'T', 'P']);
    let suffix = &text[number.len()..];
    let power = if suffix.is_empty() { None } else { "KMGTP".find(suffix) };
    Some((number.parse::<f64>().ok()? * power.map_or(unit, |power| 1 << (10 * (power + 1))) as f64) as u64)
}

/// A list of trackable resources (TRES), such as `cpu=2,mem=1G,node=1,gres/gpu=1,gres/gpu:a100=1`.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Tres<'a> {
    pub cpus: u32,
    pub memory: Memory,
    pub nodes: u32,
    /// The number of GPUs, which Slurm lists only if the site's accounting tracks it.
    pub gpus: u32,
    /// The number of GPUs of each type that the site's accounting tracks.
    pub kinds: Vec<(&'a str, u32)>,
}

impl<'a> Tres<'a> {
    pub fn read(text: &'a str) -> Self {
        let mut tres = Self::default();
        for (name, value) in text.split(',').filter_map(|item| item.split_once('=')) {
            let count = value.parse().unwrap_or(0);
            match name {
                "cpu" => tres.cpus = count,
                "mem" => tres.memory = Memory::from_bytes(bytes(value, 1 << 20).unwrap_or(0)),
                "node" => tres.nodes = count,
                "gres/gpu" => tres.gpus = count,
                _ => tres.kinds.extend(name.strip_prefix("gres/gpu:").map(|kind| (kind, count))),
            }
        }
        tres
    }
}

/// One item of a list of generic resources that stands for GPUs.
#[derive(Debug, PartialEq)]
pub(crate) struct GpuItem<'a> {
    pub kind: Option<&'a str>,
    pub count: u32,
    /// The text in brackets after the item, such as `IDX:0-1`.
    pub remark: &'a str,
}

/// Returns the GPUs in a list such as `gres:gpu:a100:2,gpu:1(S:0-1),shard:4`.
pub(crate) fn gpus(text: &str) -> impl Iterator<Item = GpuItem<'_>> {
    let mut depth = 0;
    let between_items = move |c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    };
    text.split(between_items).filter_map(|item| {
        let (item, remark) =
            item.split_once('(').map_or((item, ""), |(item, remark)| (item, remark.trim_end_matches(')')));
        let mut parts = item.trim_start_matches("gres:").trim_start_matches("gres/").split([':', '=']);
        parts.next().filter(|name| *name == "gpu")?;
        let (kind, count) = match (parts.next(), parts.next_back()) {
            (kind, Some(count)) => (kind.filter(|kind| *kind != "(null)"), count.parse().ok()?),
            (Some(only), None) => only.parse().map_or((Some(only), 1), |count| (None, count)),
            (None, None) => (None, 1),
        };
        Some(GpuItem { kind, count, remark })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_that_was_cut_short_is_no_listing() {
        let separator = Separator::new(7);
        let whole = "1@a|b\n2@\n3@@\n".replace('@', separator.as_str());
        assert_eq!(separator.rows(&whole, "squeue"), Ok(vec![["1", "a|b\n2"], ["3", ""]]));
        assert_eq!(separator.rows::<2>("", "squeue"), Ok(vec![]));
        assert!(separator.rows::<2>(&whole[..whole.len() - 4], "squeue").is_err());
    }

    #[test]
    fn gpus_are_read_in_every_spelling() {
        let read: Vec<_> =
            gpus("gres:gpu:a100:2,gres/gpu=3,gpu:1g.5gb,shard:8,gpu:v100:2(IDX:0,3),gpu").collect();
        let expected = [
            (Some("a100"), 2, ""),
            (None, 3, ""),
            (Some("1g.5gb"), 1, ""),
            (Some("v100"), 2, "IDX:0,3"),
            (None, 1, ""),
        ];
        assert_eq!(read, expected.map(|(kind, count, remark)| GpuItem { kind, count, remark }));
    }
}
