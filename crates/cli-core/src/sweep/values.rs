//! Parses the value of `--param`, such as `lr=0.1,0.01` or `seed=1..3`.

use model::text::excerpt;
use model::{Failure, Kind, OrFail, SweepAxis};

/// A parameter's name and values. Its ranges are not written out yet, since they may be huge.
pub(super) struct ValueList {
    name: String,
    items: Vec<Item>,
}

enum Item {
    Value(String),
    /// Whole numbers, each with at least `width` digits.
    Range {
        first: i64,
        step: i64,
        count: u64,
        width: usize,
    },
}

impl ValueList {
    pub fn parse(text: &str) -> Result<Self, Failure> {
        Self::parse_parts(text).map_err(|failure| failure.at(format_args!("--param {}", excerpt(text))))
    }

    fn parse_parts(text: &str) -> Result<Self, Failure> {
        let Some((name, values)) = text.split_once('=') else {
            return Err(refusal(
                "the parameter has no values",
                "write the parameter like lr=0.1,0.01 or seed=1..3",
            ));
        };
        super::check_name(name)?;
        // The values are one row of CSV, so that a value in double quotes can hold a comma.
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).terminator(csv::Terminator::Any(0)).trim(csv::Trim::All);
        let row = builder.from_reader(values.as_bytes()).into_records().next().transpose();
        let row = row.or_cannot(|| "read the values")?.unwrap_or_default();
        if row.is_empty() || row.iter().any(str::is_empty) {
            return Err(refusal(
                "a value is empty",
                "remove any space after a comma, and any comma at the end",
            ));
        }
        Ok(Self { name: name.into(), items: row.iter().map(Item::parse).collect::<Result<_, _>>()? })
    }

    pub fn len(&self) -> u64 {
        let count = |item: &Item| if let Item::Range { count, .. } = item { *count } else { 1 };
        self.items.iter().map(count).fold(0, u64::saturating_add)
    }

    pub fn into_axis(self) -> SweepAxis {
        let values = self.items.into_iter().flat_map(|item| match item {
            Item::Value(value) => vec![value],
            Item::Range { first, step, count, width } => {
                let number = |index: u64| i128::from(first) + i128::from(step) * i128::from(index);
                (0..count).map(|index| format!("{:0width$}", number(index))).collect()
            }
        });
        SweepAxis { names: vec![self.name], rows: values.map(|value| vec![value]).collect() }
    }
}

impl Item {
    /// Parses a value, or a range as bash writes it: `FIRST..LAST` or `FIRST..LAST..STEP`.
    fn parse(text: &str) -> Result<Self, Failure> {
        let count_of = |characters: [char; 3]| text.matches(characters).count();
        if count_of(['[', '(', '{']) != count_of([']', ')', '}']) {
            let message = format!(
                "commas separate the values, so a value was split into pieces such as '{}'",
                excerpt(text)
            );
            return Err(refusal(
                &message,
                r#"if a value contains a comma, put it in double quotes: 'size="[1,2]","[3,4]"'"#,
            ));
        }
        let parts: Vec<&str> = text.split("..").collect();
        let is_number = |part: &&str| part.trim_start_matches(['.', '=']).parse::<f64>().is_ok();
        if parts.len() == 1 || !parts.iter().all(is_number) {
            return Ok(Self::Value(text.into()));
        }
        let numbers: Result<Vec<i64>, _> = parts.iter().map(|part| part.parse()).collect();
        let (first, last, step) = match numbers.as_deref() {
            Ok(&[first, last]) => (first, last, 1),
            Ok(&[first, last, step]) if step > 0 => (first, last, step),
            _ => {
                let message = format!("{} is not a valid range of whole numbers", excerpt(text));
                return Err(refusal(
                    &message,
                    "write a range like 1..3 or 0..100..10 (with a step of 10), or list the values with \
                     commas",
                ));
            }
        };
        let is_padded = parts[0].len() > 1 && parts[0].starts_with('0');
        Ok(Self::Range {
            first,
            step: if last < first { -step } else { step },
            count: (first.abs_diff(last) / step.unsigned_abs()).saturating_add(1),
            width: if is_padded { parts[0].len().min(20) } else { 0 },
        })
    }
}

fn refusal(message: &str, hint: &str) -> Failure {
    Failure::new(Kind::Input, message).hint(hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_stay_as_they_were_typed_and_ranges_include_both_ends() {
        for (text, expected) in [
            ("lr=0.10,1e-3", &["0.10", "1e-3"][..]),
            ("seed=1..3,7", &["1", "2", "3", "7"]),
            ("n=10..-10..10", &["10", "0", "-10"]),
            ("fold=08..10", &["08", "09", "10"]),
            ("path=../a, b c,x=y,1..b", &["../a", "b c", "x=y", "1..b"]),
            (r#"size="[1,2]",$(date)"#, &["[1,2]", "$(date)"]),
            ("text=two\nlines", &["two\nlines"]),
        ] {
            assert_eq!(ValueList::parse(text).unwrap().into_axis().rows.concat(), expected, "{text}");
        }
    }

    #[test]
    fn a_slip_is_refused_and_a_huge_range_is_only_counted() {
        for text in
            ["lr", "=1", "a b=1", "lr=", "lr=0.1,", "lr=0.1..0.5", "n=1...3", "n=1..5..0", "size=[1,2]"]
        {
            assert!(ValueList::parse(text).is_err(), "{text}");
        }
        let all = format!("n={}..{},1", i64::MIN, i64::MAX);
        assert_eq!(ValueList::parse(&all).unwrap().len(), u64::MAX);
    }
}
