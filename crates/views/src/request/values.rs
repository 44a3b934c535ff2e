//! The pieces that requests on many subjects share.

use std::borrow::Cow;
use std::fmt::Display;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The request of a route that has no fields.
#[derive(Deserialize, JsonSchema)]
pub struct NoFields {}

/// The request of a route whose only parameter is the id in its path.
#[derive(Deserialize, JsonSchema)]
pub struct ById {
    /// The id of the record.
    pub id: u32,
}

/// A value that is sent as people type it, such as `4h` or `32G`, and is read with its `FromStr`.
#[derive(Clone, Debug)]
pub struct Parsed<T> {
    /// The value that the text stands for.
    pub value: T,
    /// The text is kept for passing the request on, since printing a value may round it.
    text: String,
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let value = text.trim().parse().map_err(serde::de::Error::custom)?;
        Ok(Self { value, text })
    }
}

impl<T> Serialize for Parsed<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<T> JsonSchema for Parsed<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        String::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}
