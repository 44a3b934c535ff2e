//! Reads a request's path, query string and JSON body into the request type of its route.
//!
//! A browser's form sends every value as text, and sends an empty text for an input that was left blank. So
//! all values are first gathered as text, and the type of each field then decides how its text is read. A
//! list or an object, which only a program sends, stays JSON.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::num::{IntErrorKind, ParseIntError};

use axum::extract::Query;
use hyper::Uri;
use model::text::{excerpt, suggest};
use model::{Failure, Kind};
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, Visitor};
use serde::forward_to_deserialize_any;
use serde_json::Value;

/// The one field that counts even if it is blank, since a file may hold only white space.
const FILE_CONTENT: &str = "content";

/// The fields of one request, before they are read into a request type.
#[derive(Hash)]
pub(crate) struct RawFields(BTreeMap<String, RawValue>);

#[derive(Hash)]
enum RawValue {
    Text(String),
    /// A list or an object.
    Json(Value),
}

impl RawFields {
    pub fn from_query(uri: &Uri) -> Result<Self, Failure> {
        match Query::<BTreeMap<String, String>>::try_from_uri(uri) {
            Ok(Query(fields)) => {
                Ok(Self(fields.into_iter().map(|(name, text)| (name, RawValue::Text(text))).collect()))
            }
            Err(_) => Err(Failure::new(Kind::Input, "the query string in the URL is not valid")),
        }
    }

    /// Adds the fields of a JSON object, which replace those of the same names. An empty body adds nothing.
    pub fn add_json(&mut self, body: &[u8]) -> Result<(), Failure> {
        if body.is_empty() {
            return Ok(());
        }
        let object: BTreeMap<String, Value> = serde_json::from_slice(body)
            .map_err(|error| Failure::new(Kind::Input, format!("the body is not a JSON object: {error}")))?;
        for (name, value) in object {
            let value = match value {
                Value::Null => RawValue::Text(String::new()),
                Value::String(text) => RawValue::Text(text),
                Value::Bool(_) | Value::Number(_) => RawValue::Text(value.to_string()),
                Value::Array(_) | Value::Object(_) => RawValue::Json(value),
            };
            self.0.insert(name, value);
        }
        Ok(())
    }

    /// Adds the parameters of the route's path, which replace any fields of the same names.
    pub fn add_path_parameters(&mut self, parameters: Vec<(String, String)>) {
        self.0.extend(parameters.into_iter().map(|(name, text)| (name, RawValue::Text(text))));
    }

    /// Refuses a field whose name is not among the `known` names, since that is probably a misspelling.
    pub fn check_names(&self, known: &[&str]) -> Result<(), Failure> {
        match self.0.keys().find(|name| !known.contains(&name.as_str())) {
            None => Ok(()),
            Some(name) => {
                Err(Failure::new(Kind::Input, format!("there is no field called {}", excerpt(name)))
                    .hint(suggest(name, known.iter().copied())))
            }
        }
    }

    /// Reads the fields into a request type. A blank field counts as absent.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        T::deserialize(FieldsDeserializer { remaining: self.0.iter(), current: None })
            .map_err(|error| Failure::new(Kind::Input, error.to_string()))
    }
}

/// Reads one field's text with its `FromStr`, for a field whose type depends on the rest of the request.
pub(crate) fn parse_field<T: std::str::FromStr<Err: Display>>(name: &str, text: &str) -> Result<T, Failure> {
    text.trim().parse().map_err(|error| Failure::new(Kind::Input, invalid_value(name, text, error)))
}

/// Reads a whole number, or says in plain words why the text is none.
pub(crate) fn whole_number<T: std::str::FromStr<Err = ParseIntError>>(text: &str) -> Result<T, &'static str> {
    text.trim().parse().map_err(|error: ParseIntError| match error.kind() {
        IntErrorKind::PosOverflow => "the number is too large",
        _ => "it must be a whole number",
    })
}

/// Returns the value of a field that this request cannot do without, though other requests of its type can.
pub(crate) fn require<T>(name: &'static str, value: Option<T>) -> Result<T, Failure> {
    value.ok_or_else(|| Failure::new(Kind::Input, <FieldError as de::Error>::missing_field(name).to_string()))
}

fn invalid_value(name: &str, text: &str, reason: impl Display) -> String {
    format!("{name} can't be '{}': {reason}", excerpt(text))
}

/// The reason why a field cannot be read.
#[derive(Debug)]
enum FieldError {
    /// The value is not one of these words.
    NotOneOf(&'static [&'static str]),
    /// This message says what is wrong.
    Other(String),
}

impl Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotOneOf(words) => write!(f, "should be one of {}", words.join(", ")),
            Self::Other(message) => f.write_str(message),
        }
    }
}

impl std::error::Error for FieldError {}

impl de::Error for FieldError {
    fn custom<T: Display>(message: T) -> Self {
        Self::Other(message.to_string())
    }

    fn invalid_value(_: de::Unexpected, _: &dyn de::Expected) -> Self {
        Self::Other("the value is out of range".into())
    }

    fn missing_field(name: &'static str) -> Self {
        Self::Other(format!("{name} is missing"))
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self::NotOneOf(expected)
    }
}

/// Presents all the fields that are not blank to serde as a map, and puts a field's name into its errors.
struct FieldsDeserializer<'a> {
    remaining: std::collections::btree_map::Iter<'a, String, RawValue>,
    /// The field whose value serde will ask for next.
    current: Option<(&'a String, &'a RawValue)>,
}

impl<'de> Deserializer<'de> for FieldsDeserializer<'_> {
    type Error = FieldError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        visitor.visit_map(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl<'de> MapAccess<'de> for FieldsDeserializer<'_> {
    type Error = FieldError;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, FieldError> {
        let is_blank = |value: &RawValue| matches!(value, RawValue::Text(text) if text.trim().is_empty());
        self.current = self.remaining.find(|(name, value)| *name == FILE_CONTENT || !is_blank(value));
        self.current.map(|(name, _)| seed.deserialize(StrDeserializer::new(name))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, FieldError> {
        let (name, text) = match self.current.take().expect("serde asks for a key before its value") {
            (name, RawValue::Text(text)) => (name, text),
            (name, RawValue::Json(value)) => {
                let refusal = |reason| FieldError::Other(invalid_value(name, &value.to_string(), reason));
                return seed.deserialize(value.clone()).map_err(refusal);
            }
        };
        seed.deserialize(TextDeserializer(text)).map_err(|error| {
            FieldError::Other(match error {
                FieldError::NotOneOf(_) => format!("{name} {error}"),
                FieldError::Other(reason) => invalid_value(name, text, reason),
            })
        })
    }
}

/// Reads the text of one field as the type that serde asks for.
///
/// Serde does not say the type of a field inside `#[serde(flatten)]`, so such a field must be read from text.
struct TextDeserializer<'a>(&'a str);

impl TextDeserializer<'_> {
    fn number<T: std::str::FromStr<Err = ParseIntError>>(&self) -> Result<T, FieldError> {
        whole_number(self.0).map_err(de::Error::custom)
    }
}

impl<'de> Deserializer<'de> for TextDeserializer<'_> {
    type Error = FieldError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        visitor.visit_str(self.0)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        visitor.visit_some(self)
    }

    /// A ticked checkbox sends `on`. Any text but the three that mean true counts as false.
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        visitor.visit_bool(matches!(self.0, "true" | "on" | "1"))
    }

    fn deserialize_u16<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        visitor.visit_u16(self.number()?)
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        visitor.visit_u32(self.number()?)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        visitor.visit_u64(self.number()?)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, FieldError> {
        visitor.visit_enum(StrDeserializer::new(self.0))
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct seq tuple
        tuple_struct map struct identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use model::Memory;
    use views::request::{AddMount, Book, ExtendJob, ListJobs, SetLimit, StartApp, StateFilter};

    use super::*;

    fn fields(query: &str, body: &str) -> Result<RawFields, Failure> {
        let mut fields = RawFields::from_query(&format!("/?{query}").parse().unwrap())?;
        fields.add_json(body.as_bytes())?;
        Ok(fields)
    }

    fn read<T: DeserializeOwned>(query: &str, body: &str) -> T {
        fields(query, body).unwrap().parse().unwrap()
    }

    fn refusal<T: DeserializeOwned>(body: &str) -> String {
        let failure = fields("", body).and_then(|fields| fields.parse::<T>()).err().unwrap();
        assert_eq!(failure.kind, Kind::Input);
        failure.message
    }

    #[test]
    fn a_form_a_program_and_a_query_string_give_the_same_request() {
        for (query, body) in [
            ("", r#"{"gpus": " 2 ", "mem": "64G", "wait": "on", "note": "7", "cpus": ""}"#),
            ("", r#"{"gpus": 2, "mem": 65536, "wait": true, "note": 7, "cpus": null}"#),
            ("gpus=2&mem=64G&wait=1&note=7&cpus=+", ""),
        ] {
            let request: Book = read(query, body);
            assert_eq!(request.gpus, Some(2));
            assert_eq!(request.mem.unwrap().value, Memory::gib(64));
            assert!(request.wait);
            assert_eq!(request.note.as_deref(), Some("7"));
            assert_eq!(request.cpus, None);
        }
    }

    #[test]
    fn the_path_overrides_the_body_and_the_body_overrides_the_query() {
        let mut fields = fields("by=1h&job=1", r#"{"by": "2h", "job": 2}"#).unwrap();
        fields.add_path_parameters(vec![("job".into(), "12_3".into())]);
        let request: ExtendJob = fields.parse().unwrap();
        assert_eq!(request.job.value.to_string(), "12_3");
        assert_eq!(request.by.value, model::Span::hours(2));
    }

    #[test]
    fn flags_are_false_unless_they_are_set() {
        for query in ["", "mine=", "mine=false", "mine=0"] {
            assert!(!read::<ListJobs>(query, "").mine, "{query}");
        }
        assert!(read::<AddMount>("name=a&address=b:&read-only=on", "").read_only);
        assert!(read::<ListJobs>("state=failed", "").state == Some(StateFilter::Failed));
    }

    #[test]
    fn a_request_is_passed_on_to_a_task_without_rounding() {
        let body = r#"{"app": "jupyterlab", "cpus": "4", "mem": "16500M", "conda": "base", "venv": ""}"#;
        let sent = serde_json::to_string(&read::<StartApp>("", body)).unwrap();
        let request: StartApp = serde_json::from_str(&sent).unwrap();
        assert_eq!(request.cpus.unwrap().get(), 4);
        assert_eq!(request.mem.unwrap().value, Memory(16_500));
        assert_eq!(request.software.conda.as_deref(), Some("base"));
        assert_eq!(request.software.venv, None);
    }

    #[test]
    fn a_refusal_names_the_field() {
        assert_eq!(refusal::<AddMount>(r#"{"name": "a", "address": " "}"#), "address is missing");
        assert_eq!(refusal::<Book>(r#"{"gpus": "two"}"#), "gpus can't be 'two': it must be a whole number");
        assert!(refusal::<Book>(r#"{"mem": "lots"}"#).starts_with("mem can't be 'lots': "));
        assert!(refusal::<Book>(r#"{"gpu": [0, 1]}"#).starts_with("gpu can't be '[0,1]': "));
        assert!(refusal::<Book>("[]").starts_with("the body is not a JSON object: "));
        assert_eq!(
            refusal::<SetLimit>(r#"{"of": "user", "on": "disks", "most": 1}"#),
            "on should be one of gpus, running, queued, gpu_hours, time"
        );
    }

    #[test]
    fn a_misspelt_field_is_refused_with_a_suggestion() {
        let fields = fields("", r#"{"comands": "true"}"#).unwrap();
        let failure = fields.check_names(&["commands", "name"]).unwrap_err();
        assert_eq!(failure.message, "there is no field called comands");
        assert!(failure.hint.unwrap().contains("did you mean commands"));
    }
}
