//! serde over the tree. A null reads as an absent field, as it does in Kubernetes, and errors
//! carry the field's path and place.

use std::fmt::Display;

use serde::de::{
    self, DeserializeSeed, Deserializer, Expected, IntoDeserializer, MapAccess, SeqAccess,
    Unexpected, Visitor,
};

use super::tree::Entry;
use super::{Error, Tree, Value};
use crate::text::{clip, nearest};

impl de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self { message: message.to_string(), path: String::new(), offset: None }
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        let expected = match expected.to_string().as_str() {
            "i32" | "i64" => "a whole number".to_owned(),
            "u16" | "u32" => "a whole number, 0 or more".to_owned(),
            "a sequence" => "a list".to_owned(),
            name if name.starts_with("struct ") => "a map".to_owned(),
            other => other.to_owned(),
        };
        let advice = match found {
            Unexpected::Bool(_) | Unexpected::Signed(_) | Unexpected::Float(_)
                if expected == "a string" =>
            {
                "; put it in quotes"
            }
            _ => "",
        };
        let found = match found {
            Unexpected::Seq => "a list".to_owned(),
            Unexpected::Map => "a map".to_owned(),
            Unexpected::Unit => "null".to_owned(),
            other => clip(&other.to_string(), 80),
        };
        Self::custom(format!("expected {expected}, found {found}{advice}"))
    }

    fn invalid_value(found: Unexpected, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(name: &str, known: &'static [&'static str]) -> Self {
        unknown("name", name, known)
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        unknown("key", name, known)
    }
}

fn unknown(what: &str, name: &str, known: &[&str]) -> Error {
    let closest = nearest(name, known.iter().copied()).unwrap_or_default();
    let choices = match known.len() {
        2..=4 => format!(" (one of {})", known.join(", ")),
        _ => String::new(),
    };
    let name = clip(name, 80);
    de::Error::custom(format!("unknown {what} `{name}`; did you mean `{closest}`?{choices}"))
}

impl Error {
    fn placed(mut self, offset: usize) -> Self {
        self.offset.get_or_insert(offset);
        self
    }

    fn under(mut self, step: &str) -> Self {
        let dot = if self.path.is_empty() || self.path.starts_with('[') { "" } else { "." };
        self.path = format!("{step}{dot}{}", self.path);
        self
    }
}

impl Tree<'_> {
    fn unexpected(&self, expected: &dyn Expected) -> Error {
        let found = match &self.value {
            Value::Null => Unexpected::Unit,
            Value::Bool(value) => Unexpected::Bool(*value),
            Value::Int(value) => Unexpected::Signed(*value),
            Value::Float(value) => Unexpected::Float(*value),
            Value::String(text) => Unexpected::Str(text),
            Value::List(_) => Unexpected::Seq,
            Value::Map(_) => Unexpected::Map,
        };
        <Error as de::Error>::invalid_type(found, expected).placed(self.span.start)
    }
}

impl<'de> Deserializer<'de> for &'de Tree<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Int(value) => visitor.visit_i64(*value),
            Value::Float(value) => visitor.visit_f64(*value),
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::List(items) => visitor.visit_seq(Items(items.iter().enumerate())),
            Value::Map(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Null => visitor.visit_borrowed_str(""),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_struct("", &[], visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let entries = match &self.value {
            Value::Null => &[][..],
            Value::Map(entries) => entries,
            _ => return Err(self.unexpected(&visitor)),
        };
        let entries = Entries { rest: entries.iter(), current: None, fields };
        visitor.visit_map(entries).map_err(|error| error.placed(self.span.start))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let name = match &self.value {
            Value::String(text) => text,
            // YAML 1.1 reads a bare `off` as false.
            Value::Bool(false) if variants.contains(&"off") => "off",
            _ => return Err(self.unexpected(&format!("one of {}", variants.join(", ")).as_str())),
        };
        visitor.visit_enum(name.into_deserializer())
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit unit_struct seq tuple
        tuple_struct identifier
    }
}

struct Items<'de, 'a>(std::iter::Enumerate<std::slice::Iter<'de, Tree<'a>>>);

impl<'de> SeqAccess<'de> for Items<'de, '_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some((index, item)) = self.0.next() else { return Ok(None) };
        let place = |error: Error| error.placed(item.span.start).under(&format!("[{index}]"));
        seed.deserialize(item).map(Some).map_err(place)
    }
}

struct Entries<'de, 'a> {
    rest: std::slice::Iter<'de, Entry<'a>>,
    current: Option<&'de Entry<'a>>,
    fields: &'static [&'static str],
}

impl<'de> MapAccess<'de> for Entries<'de, '_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.current = self.rest.find(|entry| {
            !(matches!(entry.node.value, Value::Null) && self.fields.contains(&&*entry.key))
        });
        let Some(entry) = self.current else { return Ok(None) };
        let key = de::value::BorrowedStrDeserializer::new(&entry.key);
        seed.deserialize(key).map(Some).map_err(|error: Error| error.placed(entry.key_span.start))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let entry = self.current.ok_or_else(|| Error::at(0, "a value without a key"))?;
        let place = |error: Error| error.placed(entry.node.span.start).under(&entry.key);
        seed.deserialize(&entry.node).map_err(place)
    }
}
