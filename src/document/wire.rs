//! JSON from the API server, decoded without a tree.
//!
//! This adds two things to serde_json. First, a null reads as an absent field, as it does in files
//! and in Kubernetes. Second, the memory that one object may decode into is limited, because the
//! three bytes `{},` decode into a whole toleration. Skipped fields do not count towards the limit.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{
    DeserializeSeed, Deserializer, Error, IntoDeserializer, MapAccess, SeqAccess, Visitor,
};

/// The API server takes objects of 3 MiB. The densest valid JSON, a list of empty strings, grows
/// eight times when it is decoded.
const DECODED_BYTES: usize = 32 << 20;
const TOO_MANY_VALUES: &str = "the object holds more values than an API server would store";

/// Wraps the `DeserializeSeed` of one object.
pub struct Wire<S>(pub S);

/// The seed for a type that implements `Deserialize`.
pub fn typed<T>() -> Wire<PhantomData<T>> {
    Wire(PhantomData)
}

pub fn has_too_many_values(error: &impl fmt::Display) -> bool {
    error.to_string().starts_with(TOO_MANY_VALUES)
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Wire<S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<S::Value, D::Error> {
        Tracked { inner: self.0, bytes_left: &Cell::new(DECODED_BYTES) }.deserialize(from)
    }
}

/// Wraps each of serde's parts, so that null handling and the memory limit apply at every depth.
struct Tracked<'a, T> {
    inner: T,
    bytes_left: &'a Cell<usize>,
}

impl<'a, T> Tracked<'a, T> {
    fn track<U>(&self, inner: U) -> Tracked<'a, U> {
        Tracked { inner, bytes_left: self.bytes_left }
    }

    /// Counts one more list item or map entry against the memory limit.
    fn charge<E: Error>(&self, bytes: usize) -> Result<(), E> {
        let left = self.bytes_left.get().checked_sub(bytes);
        self.bytes_left.set(left.ok_or_else(|| E::custom(TOO_MANY_VALUES))?);
        Ok(())
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Tracked<'_, S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<S::Value, D::Error> {
        from.deserialize_option(NullOrValue(self))
    }
}

struct NullOrValue<'a, S>(Tracked<'a, S>);

impl<'de, S: DeserializeSeed<'de>> Visitor<'de> for NullOrValue<'_, S> {
    type Value = S::Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_none<E: Error>(self) -> Result<S::Value, E> {
        self.0.inner.deserialize(Null(PhantomData))
    }

    fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<S::Value, D::Error> {
        let from = self.0.track(from);
        self.0.inner.deserialize(from)
    }
}

macro_rules! forward_scalars {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
            self.inner.$method(visitor)
        }
    )*};
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Tracked<'_, D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        let visitor = self.track(visitor);
        self.inner.deserialize_any(visitor)
    }

    /// A null never gets here.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        let visitor = self.track(visitor);
        self.inner.deserialize_seq(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        let visitor = self.track(visitor);
        self.inner.deserialize_map(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.inner.deserialize_enum(name, variants, visitor)
    }

    /// This is how a `RawValue` asks for its text.
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.inner.deserialize_newtype_struct(name, visitor)
    }

    forward_scalars! {
        deserialize_bool deserialize_i32 deserialize_i64 deserialize_u32 deserialize_u64
        deserialize_str deserialize_string deserialize_ignored_any
    }

    serde::forward_to_deserialize_any! {
        i8 i16 u8 u16 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier
    }
}

macro_rules! forward_visits {
    ($($method:ident($value:ty))*) => {$(
        fn $method<E: Error>(self, value: $value) -> Result<V::Value, E> {
            self.inner.$method(value)
        }
    )*};
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Tracked<'_, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.inner.expecting(f)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<V::Value, A::Error> {
        let items = self.track(items);
        self.inner.visit_seq(items)
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<V::Value, A::Error> {
        let entries = self.track(entries);
        self.inner.visit_map(entries)
    }

    forward_visits! {
        visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64)
        visit_str(&str) visit_borrowed_str(&'de str)
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Tracked<'_, A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let item = self.inner.next_element_seed(self.track(seed))?;
        self.charge(item.as_ref().map_or(0, size_of_val))?;
        Ok(item)
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Tracked<'_, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        // A map stores its key and a value of about the same size. A struct's key takes only one
        // byte.
        let key = self.inner.next_key_seed(seed)?;
        self.charge(2 * key.as_ref().map_or(0, size_of_val))?;
        Ok(key)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.next_value_seed(self.track(seed))
    }
}

/// Deserializes each type as its empty value. The model uses that value for an absent field.
struct Null<E>(PhantomData<E>);

macro_rules! empty_values {
    ($($method:ident => $visit:ident($($value:expr)?))*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, E> {
            visitor.$visit($($value)?)
        }
    )*};
}

impl<'de, E: Error> Deserializer<'de> for Null<E> {
    type Error = E;

    empty_values! {
        deserialize_any => visit_unit()
        deserialize_option => visit_none()
        deserialize_bool => visit_bool(false)
        deserialize_i32 => visit_i32(0)
        deserialize_i64 => visit_i64(0)
        deserialize_u32 => visit_u32(0)
        deserialize_u64 => visit_u64(0)
        deserialize_str => visit_borrowed_str("")
        deserialize_string => visit_borrowed_str("")
        deserialize_seq => visit_seq(SeqDeserializer::new(std::iter::empty::<()>()))
        deserialize_map => visit_map(MapDeserializer::new(std::iter::empty::<((), ())>()))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, E> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, E> {
        visitor.visit_enum("".into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        i8 i16 u8 u16 f32 f64 char bytes byte_buf unit unit_struct newtype_struct tuple
        tuple_struct identifier ignored_any
    }
}
