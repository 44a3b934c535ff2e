//! Sweeps: arrays whose tasks differ by named parameters, such as a learning rate.

use serde::{Deserialize, Serialize};

use crate::text::{count, size};
use crate::{Bytes, Failure, Kind, TaskSet};

/// The settings of a sweep. Its tasks are all the combinations of one row from each axis. They are numbered
/// from 0, and the last axis changes fastest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sweep {
    #[serde(rename = "axes")]
    pub axes: Vec<SweepAxis>,
    /// The names of the job's variables whose values have placeholders.
    #[serde(rename = "variables")]
    pub variables: Vec<String>,
}

/// Parameters that change together. One `--param` gives an axis with one name, and a table gives several.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SweepAxis {
    #[serde(rename = "names")]
    pub names: Vec<String>,
    /// Each row has one value for each name.
    #[serde(rename = "rows")]
    pub rows: Vec<Vec<String>>,
}

/// The value that one parameter has in one task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub value: String,
}

/// One piece of an argument that may have placeholders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TemplatePiece<'a> {
    Text(&'a [u8]),
    /// The placeholder of the parameter at this position in [`Sweep::names`].
    Placeholder(usize),
}

impl Sweep {
    pub const MAX_PARAMETERS: usize = 100;
    /// The most that all the names and values may take together.
    pub const MAX_BYTES: usize = 2 << 20;

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.axes.iter().flat_map(|axis| &axis.names).map(String::as_str)
    }

    /// Returns the number of tasks, or `u64::MAX` if there are more.
    pub fn task_count(&self) -> u64 {
        row_product(&self.axes)
    }

    /// Returns each axis with the number of consecutive tasks that share one of its rows.
    pub fn axes_with_strides(&self) -> impl Iterator<Item = (&SweepAxis, u64)> {
        let stride = |position: usize| row_product(&self.axes[position + 1..]);
        self.axes.iter().enumerate().map(move |(position, axis)| (axis, stride(position)))
    }

    /// Returns the values of one task, in the order of [`Self::names`].
    pub fn values(&self, task: u32) -> Vec<&str> {
        let rows = self.axes_with_strides().filter_map(|(axis, stride)| {
            let row = u64::from(task).checked_div(stride)?.checked_rem(axis.rows.len() as u64)?;
            axis.rows.get(row as usize)
        });
        rows.flatten().map(String::as_str).collect()
    }

    /// Returns all the values that the parameter at this position takes.
    pub fn column(&self, position: usize) -> impl Iterator<Item = &str> {
        let mut columns =
            self.axes.iter().flat_map(|axis| (0..axis.names.len()).map(move |column| (axis, column)));
        let found = columns.nth(position).into_iter();
        found.flat_map(|(axis, column)| {
            axis.rows.iter().filter_map(move |row| Some(row.get(column)?.as_str()))
        })
    }

    /// Splits a text at its placeholders. Braces that name no parameter are plain text, and so is the
    /// shell's `${name}`.
    pub fn split<'a>(&self, template: &'a [u8]) -> Vec<TemplatePiece<'a>> {
        let mut pieces = Vec::new();
        let mut text_start = 0;
        for brace in (0..template.len()).filter(|at| template[*at] == b'{') {
            let is_here = |(_, name): &(usize, &str)| {
                template[brace + 1..].strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b"}"))
            };
            if brace >= text_start
                && !template[..brace].ends_with(b"$")
                && let Some((position, name)) = self.names().enumerate().find(is_here)
            {
                pieces.push(TemplatePiece::Text(&template[text_start..brace]));
                pieces.push(TemplatePiece::Placeholder(position));
                text_start = brace + name.len() + 2;
            }
        }
        pieces.push(TemplatePiece::Text(&template[text_start..]));
        pieces
    }

    /// Replaces the placeholders in a text with one task's `values`.
    pub fn fill(&self, template: &Bytes, values: &[&str]) -> Bytes {
        let pieces = self.split(&template.0).into_iter().map(|piece| match piece {
            TemplatePiece::Text(text) => text,
            TemplatePiece::Placeholder(position) => values.get(position).unwrap_or(&"").as_bytes(),
        });
        Bytes(pieces.flatten().copied().collect())
    }

    /// Returns the most bytes by which filling these texts can make them grow.
    pub fn max_growth<'a>(&self, templates: impl Iterator<Item = &'a Bytes>) -> usize {
        let longest_value = |position| self.column(position).map(str::len).max().unwrap_or(0);
        let longest: Vec<usize> = (0..self.names().count()).map(longest_value).collect();
        let growth = templates.flat_map(|template| self.split(&template.0)).map(|piece| match piece {
            TemplatePiece::Text(_) => 0,
            TemplatePiece::Placeholder(position) => longest[position],
        });
        growth.fold(0, usize::saturating_add)
    }

    /// Returns whether a parameter can have this name.
    pub fn is_valid_name(name: &str) -> bool {
        const MAX_NAME_BYTES: usize = 64;
        name.len() <= MAX_NAME_BYTES
            && name.starts_with(|first: char| first.is_alphabetic() || first == '_')
            && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
    }

    /// Refuses a sweep that is too large or is malformed.
    pub fn check(&self) -> Result<(), Failure> {
        let refuse = |message: String| Err(Failure::new(Kind::Input, message));
        let values = || self.axes.iter().flat_map(|axis| axis.rows.iter().flatten());
        let is_rectangular = |axis: &SweepAxis| {
            !axis.names.is_empty() && axis.rows.iter().all(|row| row.len() == axis.names.len())
        };
        if self.names().count() > Self::MAX_PARAMETERS {
            refuse(format!("a sweep can have at most {}", count(Self::MAX_PARAMETERS, "parameter")))
        } else if values().map(|value| value.len() + 1).sum::<usize>() > Self::MAX_BYTES {
            refuse(format!(
                "the sweep's values are larger than the limit of {}",
                size(Self::MAX_BYTES as u64)
            ))
        } else if !(1..=TaskSet::MAX_TASKS.into()).contains(&self.task_count()) {
            refuse(format!("a sweep must have from 1 to {} combinations of values", TaskSet::MAX_TASKS))
        } else if values().any(|value| value.contains('\0')) {
            refuse(
                "a value in the sweep contains a NUL character, which is not allowed in an argument".into(),
            )
        } else if !(self.axes.iter().all(is_rectangular) && self.names().all(Self::is_valid_name)) {
            refuse("the sweep's parameter names are not valid, or don't match its values".into())
        } else {
            Ok(())
        }
    }
}

fn row_product(axes: &[SweepAxis]) -> u64 {
    axes.iter().map(|axis| axis.rows.len() as u64).fold(1, u64::saturating_mul)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn axis(names: &[&str], rows: &[&[&str]]) -> SweepAxis {
        let owned = |words: &[&str]| words.iter().map(|word| word.to_string()).collect();
        SweepAxis { names: owned(names), rows: rows.iter().map(|row| owned(row)).collect() }
    }

    fn sweep() -> Sweep {
        let table = axis(&["lr", "model"], &[&["0.1", "a b"], &["0.01", "{seed}"]]);
        Sweep { axes: vec![table, axis(&["seed"], &[&["1"], &["2"], &["3"]])], variables: Vec::new() }
    }

    #[test]
    fn the_last_axis_changes_fastest() {
        assert_eq!(sweep().task_count(), 6);
        assert_eq!(sweep().values(2), ["0.1", "a b", "3"]);
        assert_eq!(sweep().values(3), ["0.01", "{seed}", "1"]);
    }

    #[test]
    fn only_braces_that_name_a_parameter_are_filled_and_only_once() {
        let sweep = sweep();
        let fill = |template: &str| sweep.fill(&template.into(), &sweep.values(4)).lossy().into_owned();
        assert_eq!(fill("runs/{lr}-{seed}/{model}"), "runs/0.01-2/{seed}");
        assert_eq!(fill(r#"{"lr": {lr}}"#), r#"{"lr": 0.01}"#);
        for untouched in ["{}", "{print $1}", "${lr}", "{epoch}", "{lr", "{lr:.2f}", ""] {
            assert_eq!(fill(untouched), untouched);
        }
    }

    #[test]
    fn a_malformed_sweep_is_refused_and_never_panics() {
        for axes in
            [vec![axis(&["a"], &[])], vec![axis(&["a", "b"], &[&["1"]])], vec![axis(&["{"], &[&["1"]])]]
        {
            let sweep = Sweep { axes, variables: Vec::new() };
            assert!(sweep.check().is_err());
            sweep.fill(&"{a}{b}{{}".into(), &sweep.values(7));
        }
    }
}
