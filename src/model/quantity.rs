//! Resource quantities, in thousandths so that `100m` is a whole number.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, Unexpected, Visitor};

use super::labels::Pairs;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(pub i64);

pub type Resources = Pairs<Quantity>;

impl Resources {
    pub fn thousandths(&self, name: &str) -> i64 {
        self.get(name).map_or(0, |quantity| quantity.0)
    }

    /// Where both have an amount, that of `other` counts.
    pub fn overlaid_with(&self, other: &Self) -> Self {
        self.iter().chain(other.iter()).map(|(name, &amount)| (name, amount)).collect()
    }

    /// Where both have an amount, the larger counts.
    pub fn at_least(&self, other: &Self) -> Self {
        let larger = |name| Quantity(self.thousandths(name).max(other.thousandths(name)));
        self.iter().chain(other.iter()).map(|(name, _)| (name, larger(name))).collect()
    }
}

impl Quantity {
    /// Rounds up, as Kubernetes does. It uses integers, because 0.07 * 1000 is not 70 in floating
    /// point.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let text = text.strip_prefix('+').unwrap_or(text);
        let number_end = text.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, suffix) = text.split_at(number_end.unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let mut digits = whole.chars().chain(fraction.chars()).peekable();
        digits.peek()?;
        let digits = digits
            .try_fold(0u128, |sum, c| sum.checked_mul(10)?.checked_add(c.to_digit(10)?.into()))?;
        let position = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);
        let (binary, decimal) = if let Some(at) = position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
            (10 * (at + 1), 0)
        } else if let Some(at) = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
            (0, 3 * at as i64 - 9)
        } else {
            (0, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into())
        };
        let exponent = decimal + 3 - fraction.len() as i64;
        let power = 10u128.saturating_pow(exponent.unsigned_abs().try_into().ok()?);
        let value = digits.saturating_mul(1 << binary);
        let value = if exponent < 0 { value.div_ceil(power) } else { value.saturating_mul(power) };
        // Capped at 288 terabytes, so that sums over a node cannot overflow.
        Some(Self(value.min(1 << 58) as i64))
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl Visitor<'_> for Quantity {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a quantity such as 500m or 2Gi")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self, E> {
        Self::parse(text).ok_or_else(|| E::invalid_value(Unexpected::Str(text), &self))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Self, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Self, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Self, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_unit<E: Error>(self) -> Result<Self, E> {
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_every_notation() {
        for (text, expected) in [
            ("100m", Some(100)),
            ("0.07", Some(70)),
            (".5", Some(500)),
            ("2", Some(2_000)),
            ("1n", Some(1)),
            ("1.5Ki", Some(1_536_000)),
            ("1G", Some(1_000_000_000_000)),
            ("12e3", Some(12_000_000)),
            ("8Ei", Some(1 << 58)),
            ("1e999999", Some(1 << 58)),
            ("1GB", None),
            ("1.2.3", None),
            ("-1", None),
            ("", None),
        ] {
            assert_eq!(Quantity::parse(text), expected.map(Quantity), "{text}");
        }
    }
}
