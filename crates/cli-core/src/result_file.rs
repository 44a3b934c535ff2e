//! The file to which a job may write its result, as a JSON object.

use std::fmt;
use std::path::Path;

use model::text::size;
use model::{Failure, Job, JobSpec, Kind, OrFail};
use protocol::JobFile;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::job_files;

const MAX_BYTES: u64 = 64 << 10;
const MAX_DEPTH: usize = 16;

/// The fields of a result, in the order of its file.
pub type JobResult = Vec<(String, Value)>;

/// Gives the job a new result file in `folder`, which must be private.
pub fn assign(spec: &mut JobSpec, folder: &Path) {
    let stem = folder.join(format!("result-{:016x}", fastrand::u64(..)));
    spec.result_stem = Some(stem.display().to_string());
}

/// Reads the result of one of the user's own jobs. Returns `None` if the job has written none.
pub fn read(job: &Job) -> Result<Option<JobResult>, Failure> {
    let is_own = job.owner.uid == protocol::socket::own_uid();
    let Some(path) = job.result_path().filter(|_| is_own && (job.run().is_some() || job.restarts > 0)) else {
        return Ok(None);
    };
    let mut file = match job_files::open(job, JobFile::Result) {
        Err(failure) if failure.kind == Kind::NotFound => return Ok(None),
        opened => opened?,
    };
    let bytes = file.read_range(0, MAX_BYTES as usize + 1).or_cannot(|| format!("read {path}"))?;
    parse(&bytes).map(Some).map_err(|failure| failure.at(&path))
}

/// Parses a result. It is read as JSON5, because Python writes a loss that has diverged as `NaN`, which
/// plain JSON does not have.
fn parse(bytes: &[u8]) -> Result<JobResult, Failure> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Failure::new(
            Kind::Input,
            format!("the file is larger than the limit of {}", size(MAX_BYTES)),
        )
        .hint("write only a few values to $ROTA_RESULT, and save large data in another file"));
    }
    let text = textfile::encoding::read_text(bytes)?;
    json5::from_str::<Fields>(&text).map(|fields| fields.0).map_err(|error| {
        Failure::new(Kind::Input, format!("the file must contain exactly one JSON object: {error}"))
            .hint("write the result like {\"loss\": 0.25}")
    })
}

struct Fields(JobResult);

impl<'de> de::Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct FieldsVisitor;
        impl<'de> Visitor<'de> for FieldsVisitor {
            type Value = Fields;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<Fields, M::Error> {
                ValueReader { depth: 0 }.fields(map).map(Fields)
            }
        }
        deserializer.deserialize_map(FieldsVisitor)
    }
}

/// Reads any value. A number that JSON can't hold becomes its name as text, such as "NaN".
#[derive(Clone, Copy)]
struct ValueReader {
    depth: usize,
}

impl ValueReader {
    fn inner<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == MAX_DEPTH {
            return Err(E::custom(format_args!("the JSON is nested more than {MAX_DEPTH} levels deep")));
        }
        Ok(Self { depth: self.depth + 1 })
    }

    fn fields<'de, M: MapAccess<'de>>(self, mut map: M) -> Result<JobResult, M::Error> {
        let mut fields = Vec::new();
        while let Some(name) = map.next_key::<String>()? {
            fields.push((name, map.next_value_seed(self.inner()?)?));
        }
        Ok(fields)
    }
}

impl<'de> DeserializeSeed<'de> for ValueReader {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ValueReader {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(if number.is_finite() { number.into() } else { number.to_string().into() })
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut items: S) -> Result<Value, S::Error> {
        let inner = self.inner()?;
        std::iter::from_fn(|| items.next_element_seed(inner).transpose()).collect()
    }

    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<Value, M::Error> {
        Ok(Value::Object(self.fields(map)?.into_iter().collect()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_result_keeps_its_order_and_what_python_writes_for_a_diverged_loss() {
        let result =
            parse(br#"{"loss": NaN, "best": -Infinity, "acc": 0.5, "val": {"top": [1, null]}}"#).unwrap();
        let expected = [
            ("loss", json!("NaN")),
            ("best", json!("-inf")),
            ("acc", json!(0.5)),
            ("val", json!({"top": [1, null]})),
        ];
        assert_eq!(result, expected.map(|(name, value)| (name.to_owned(), value)));
    }

    #[test]
    fn anything_but_one_small_object_is_refused() {
        let deep = format!("{{\"a\": {}", "[".repeat(60_000));
        for text in ["", "0.5", "[1]", "{\"a\": 1}\n{\"a\": 2}", "{\"a\": 1", &deep, &" ".repeat(70_000)] {
            assert!(parse(text.as_bytes()).is_err(), "{}", model::text::excerpt(text));
        }
    }
}
