//! What an unquoted scalar means in YAML 1.1, the version that kubectl reads.

use std::borrow::Cow;

use super::Value;

pub fn resolve(text: Cow<'_, str>) -> Value<'_> {
    match &*text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Value::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Value::Bool(false)
        }
        other => number(other).unwrap_or(Value::String(text)),
    }
}

pub fn number(text: &str) -> Option<Value<'static>> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.')) {
        return None;
    }
    let text = text.replace('_', "");
    if let Some(integer) = integer(&text) {
        return Some(Value::Int(integer));
    }
    let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
    // kubectl converts YAML to JSON, which turns 3.0 into 3.
    let is_whole = float.fract() == 0.0 && float.abs() < 2f64.powi(53);
    Some(if is_whole { Value::Int(float as i64) } else { Value::Float(float) })
}

fn integer(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };
    if digits.starts_with(['+', '-']) {
        return None;
    }
    let magnitude = i64::from_str_radix(digits, radix).ok()?;
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scalars_follow_yaml_1_1() {
        for (text, expected) in [
            ("yes", "Bool(true)"),
            ("Off", "Bool(false)"),
            ("oFF", "String(\"oFF\")"),
            ("0644", "Int(420)"),
            ("08", "Int(8)"),
            ("0x1F", "Int(31)"),
            ("-1_000", "Int(-1000)"),
            ("3.0", "Int(3)"),
            ("1e3", "Int(1000)"),
            ("0.5", "Float(0.5)"),
            ("80%", "String(\"80%\")"),
            ("1.2.3", "String(\"1.2.3\")"),
            ("-inf", "String(\"-inf\")"),
            ("~", "Null"),
        ] {
            assert_eq!(format!("{:?}", resolve(text.into())), expected);
        }
    }
}
