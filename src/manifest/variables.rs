//! `${NAME}` and `${NAME:=default}`, which Flux and envsubst fill in before a manifest is applied.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use serde::de::DeserializeSeed;

use crate::document::{CopyAllowance, Error, Tree, Value};
use crate::model::{Object, ObjectType};

/// The label or annotation with which an object keeps its text.
const OPT_OUT: &str = "kustomize.toolkit.fluxcd.io/substitute";
/// Each costs another decoding of the object.
const MOST_TYPED_FIELDS: usize = 200;

#[derive(Clone)]
pub struct Variables {
    /// None for a value that is encrypted, which still beats a default.
    pub values: HashMap<String, Option<String>>,
    pub allowance: CopyAllowance,
}

/// Whether the text still has a variable in it.
pub fn has_variable(text: &str) -> bool {
    text.contains("${")
}

impl Variables {
    /// Fills in each string of the object, and calls `changed` with it. A variable without a value
    /// stays as it is written.
    pub fn fill(&self, object: &mut Tree, mut changed: impl FnMut(&mut Tree)) {
        let opts_out = |key| {
            object.descend(["metadata", key, OPT_OUT]).and_then(Tree::as_str) == Some("disabled")
        };
        if opts_out("labels") || opts_out("annotations") {
            return;
        }
        object.for_each_string(&mut |string| {
            if let Some(text) = string.as_str().filter(|text| has_variable(text)) {
                string.value = Value::String(self.fill_text(text).into());
                changed(string);
            }
        });
    }

    fn fill_text(&self, mut rest: &str) -> String {
        let mut filled = String::new();
        while let Some((before, inside)) = rest.split_once("${")
            && let Some(length) = length_to_closing_brace(inside)
        {
            let (expression, after) = (&inside[..length], &inside[length + 1..]);
            let escaped = before.strip_suffix('$');
            let value = self.value_of(expression).filter(|_| escaped.is_none());
            filled += escaped.unwrap_or(before);
            match value.filter(|value| self.allowance.take_text(value.len())) {
                Some(value) => filled += &value,
                None => filled.extend(["${", expression, "}"]),
            }
            rest = after;
        }
        filled + rest
    }

    /// None also for the forms that cut or replace parts of a value.
    fn value_of(&self, expression: &str) -> Option<Cow<'_, str>> {
        let operation = expression.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
        let name = &expression[..expression.len() - operation.len()];
        let default = [":=", ":-", "=", "-"].iter().find_map(|sign| operation.strip_prefix(sign));
        match (self.values.get(name).map(Option::as_deref), default) {
            (None | Some(Some("")), Some(default)) => Some(self.fill_text(default).into()),
            (Some(Some(value)), Some(_)) => Some(value.into()),
            (Some(Some(value)), None) if operation.is_empty() => Some(value.into()),
            _ => None,
        }
    }

    /// Also returns the paths of the fields that were left out, because their value is not known.
    ///
    /// A filled-in text is a string wherever a string will do, and else what YAML makes of it.
    pub(super) fn decode(
        &self,
        object_type: ObjectType,
        object: &Tree,
    ) -> Result<(Object, Vec<String>), Error> {
        let (mut object, mut untyped) = (object.clone(), HashSet::default());
        self.fill(&mut object, |string| untyped.extend([string.span.start]));
        let mut unknown = Vec::new();
        for _ in 0..MOST_TYPED_FIELDS {
            let error = match object_type.deserialize(&object) {
                Ok(decoded) => return Ok((decoded, unknown)),
                Err(error) if untyped.remove(&error.offset()) => error,
                Err(error) => return Err(error),
            };
            object.for_each_string(&mut |string| match string.as_str() {
                _ if string.span.start != error.offset() => {}
                Some(text) if !has_variable(text) => string.value = Value::of_scalar(text),
                _ => {
                    unknown.push(error.path().to_owned());
                    string.value = Value::Null;
                }
            });
        }
        let message = format!("more than {MOST_TYPED_FIELDS} of its numbers are variables");
        Err(Error::at(object.span.start, message))
    }
}

/// A default may have a variable of its own. None if they nest more than a few deep.
fn length_to_closing_brace(inside: &str) -> Option<usize> {
    const DEEPEST: usize = 8;
    let mut depth = 0;
    for (index, brace) in inside.match_indices(['{', '}']) {
        match brace {
            "}" if depth == 0 => return Some(index),
            "}" => depth -= 1,
            _ if depth == DEEPEST => break,
            _ => depth += 1,
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_filled_in_as_flux_does_and_the_unknown_stays() {
        let values = [("A", Some("1")), ("EMPTY", Some("")), ("SECRET", None)]
            .map(|(name, value)| (name.to_owned(), value.map(String::from)));
        let variables =
            Variables { values: values.into_iter().collect(), allowance: CopyAllowance::default() };
        for (text, filled) in [
            ("${A}-${A:=2}", "1-1"),
            ("${B:=2} ${B:-3} ${B=4} ${B-5} ${EMPTY:=6}.${EMPTY}", "2 3 4 5 6."),
            ("${B:=${A}}", "1"),
            ("${B:=${C}} ${B}", "${C} ${B}"),
            ("${SECRET:=2} ${A:0:1}", "${SECRET:=2} ${A:0:1}"),
            ("$${A} $A ${A", "${A} $A ${A"),
        ] {
            assert_eq!(variables.fill_text(text), filled);
        }
    }
}
