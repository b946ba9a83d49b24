//! Refuses a body whose decoded form would dwarf it: three bytes of `{},` make a whole toleration.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::limits::KEPT_VALUES;
use super::reply::Refusal;

/// Fields that real objects fill with many values, and of which the model keeps none.
const SKIPPED: [&str; 4] = ["env", "args", "envFrom", "f:containers"];

pub fn check(body: &[u8]) -> Result<(), Refusal> {
    // Each value takes at least two bytes, so ordinary reviews need no second look.
    if body.len() < 2 * KEPT_VALUES {
        return Ok(());
    }
    let mut values = 0;
    // A syntax error is left for the decoder to report.
    let _ = Counter(&mut values).deserialize(&mut serde_json::Deserializer::from_slice(body));
    if values > KEPT_VALUES { Err(Refusal::TooManyValues) } else { Ok(()) }
}

struct Counter<'a>(&'a mut usize);

impl<'de> DeserializeSeed<'de> for Counter<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        *self.0 += 1;
        if *self.0 > KEPT_VALUES {
            Err(Error::custom("too many"))
        } else {
            from.deserialize_any(self)
        }
    }
}

impl<'de> Visitor<'de> for Counter<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if SKIPPED.contains(&key.as_str()) {
                map.next_value::<IgnoredAny>()?;
            } else {
                map.next_value_seed(Counter(self.0))?;
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(Counter(self.0))?.is_some() {}
        Ok(())
    }

    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }
}
