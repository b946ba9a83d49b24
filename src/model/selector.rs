//! Label selectors, and the requirements that node selectors share with them.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Labels;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, JsonSchema)]
pub enum SelectorOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "WireRequirement")]
pub struct Requirement {
    pub key: String,
    pub operator: SelectorOperator,
    /// Sorted, so that a long list can be searched.
    values: Vec<String>,
}

#[derive(Deserialize)]
struct WireRequirement {
    key: Option<String>,
    operator: SelectorOperator,
    #[serde(default)]
    values: Vec<String>,
}

impl TryFrom<WireRequirement> for Requirement {
    type Error = &'static str;

    fn try_from(wire: WireRequirement) -> Result<Self, Self::Error> {
        Ok(Self::new(wire.key.ok_or("missing field `key`")?, wire.operator, wire.values))
    }
}

impl Requirement {
    pub fn new(key: String, operator: SelectorOperator, mut values: Vec<String>) -> Self {
        values.sort_unstable();
        values.dedup();
        values.shrink_to_fit();
        Self { key, operator, values }
    }

    pub fn one(key: &str, operator: SelectorOperator, value: &str) -> Self {
        Self::new(key.to_owned(), operator, vec![value.to_owned()])
    }

    pub fn values(&self) -> &[String] {
        &self.values
    }

    /// Whether a label with this value meets the requirement. None stands for an absent label.
    pub fn allows(&self, value: Option<&str>) -> bool {
        let is_listed = || {
            value.is_some_and(|value| {
                self.values.binary_search_by(|listed| listed.as_str().cmp(value)).is_ok()
            })
        };
        let numbers = || match self.values.as_slice() {
            [bound] => Some((value?.parse::<i64>().ok()?, bound.parse::<i64>().ok()?)),
            _ => None,
        };
        match self.operator {
            SelectorOperator::In => is_listed(),
            SelectorOperator::NotIn => !is_listed(),
            SelectorOperator::Exists => value.is_some(),
            SelectorOperator::DoesNotExist => value.is_none(),
            SelectorOperator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            SelectorOperator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
        }
    }

    fn check_for_labels(&self) -> Result<(), String> {
        let Self { key, operator, values } = self;
        let fault = match operator {
            SelectorOperator::In | SelectorOperator::NotIn if values.is_empty() => "needs values",
            SelectorOperator::Exists | SelectorOperator::DoesNotExist if !values.is_empty() => {
                "takes no values"
            }
            SelectorOperator::Gt | SelectorOperator::Lt => "is valid in node selectors only",
            _ => return Ok(()),
        };
        Err(format!("the operator {operator:?} on `{key}` {fault}"))
    }
}

/// Requirements that must all hold. They are kept in a canonical order, so that equal selectors
/// compare equal.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "WireSelector")]
pub struct Selector(Vec<Requirement>);

impl Selector {
    pub fn new(labels: Labels, expressions: Vec<Requirement>) -> Result<Self, String> {
        expressions.iter().try_for_each(Requirement::check_for_labels)?;
        let equalities = labels.into_iter().map(|(key, value)| Requirement {
            key: key.into(),
            operator: SelectorOperator::In,
            values: vec![value],
        });
        Ok(equalities.chain(expressions).collect())
    }

    pub fn requirements(&self) -> &[Requirement] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn reads(&self, key: &str) -> bool {
        self.0.iter().any(|requirement| requirement.key == key)
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.allows(labels.value(&requirement.key)))
    }
}

impl FromIterator<Requirement> for Selector {
    fn from_iter<I: IntoIterator<Item = Requirement>>(requirements: I) -> Self {
        let mut requirements: Vec<_> = requirements.into_iter().collect();
        requirements.sort();
        requirements.dedup();
        requirements.shrink_to_fit();
        Self(requirements)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireSelector {
    match_labels: Option<Labels>,
    match_expressions: Option<Vec<Requirement>>,
    #[serde(flatten)]
    unknown: BTreeMap<String, IgnoredAny>,
}

impl TryFrom<WireSelector> for Selector {
    type Error = String;

    fn try_from(wire: WireSelector) -> Result<Self, String> {
        match (wire.match_labels, wire.match_expressions, wire.unknown.keys().next()) {
            // Skipping the key would leave an empty selector, which selects everything.
            (None, None, Some(key)) => {
                Err(format!("unknown key `{key}`; labels go under matchLabels"))
            }
            (labels, expressions, _) => {
                Self::new(labels.unwrap_or_default(), expressions.unwrap_or_default())
            }
        }
    }
}

/// kubectl's syntax: `a=b,c!=d,e in (f,g),h,!i`.
impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut in_set = false;
        let parts = text.split(|c| {
            in_set = (in_set || c == '(') && c != ')';
            c == ',' && !in_set
        });
        let parse = |part: &str| {
            parse_requirement(part.trim()).ok_or_else(|| {
                format!("`{part}` is none of key=value, key!=value, key in (a,b), key or !key")
            })
        };
        parts.map(parse).collect()
    }
}

fn parse_requirement(text: &str) -> Option<Requirement> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    let (negated, text) = text.strip_prefix('!').map_or((false, text), |rest| (true, rest.trim()));
    let (key, rest) = text.split_at(text.find(|c| !is_word(c)).unwrap_or(text.len()));
    let rest = rest.trim();
    let set = |word| rest.strip_prefix(word)?.trim().strip_prefix('(')?.strip_suffix(')');
    let (operator, values) = match (negated, rest) {
        (true, "") => (SelectorOperator::DoesNotExist, None),
        (false, "") => (SelectorOperator::Exists, None),
        (true, _) => return None,
        (false, _) => [
            (SelectorOperator::NotIn, rest.strip_prefix("!=").or_else(|| set("notin"))),
            (
                SelectorOperator::In,
                rest.strip_prefix("==").or(rest.strip_prefix('=')).or_else(|| set("in")),
            ),
            (SelectorOperator::Gt, rest.strip_prefix('>')),
            (SelectorOperator::Lt, rest.strip_prefix('<')),
        ]
        .into_iter()
        .find(|(_, values)| values.is_some())?,
    };
    let values: Vec<String> =
        values.iter().flat_map(|list| list.split(',')).map(|value| value.trim().into()).collect();
    let is_valid = !key.is_empty() && values.iter().all(|value| value.chars().all(is_word));
    is_valid.then(|| Requirement::new(key.to_owned(), operator, values))
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("{}");
        }
        let parts = self.0.iter().map(|Requirement { key, operator, values }| {
            let list = values.join(",");
            match operator {
                SelectorOperator::In if values.len() == 1 => format!("{key}={list}"),
                SelectorOperator::In => format!("{key} in ({list})"),
                SelectorOperator::NotIn => format!("{key} notin ({list})"),
                SelectorOperator::Exists => key.clone(),
                SelectorOperator::DoesNotExist => format!("!{key}"),
                SelectorOperator::Gt => format!("{key}>{list}"),
                SelectorOperator::Lt => format!("{key}<{list}"),
            }
        });
        f.write_str(&parts.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_as_kubernetes_does() {
        let labels = serde_json::from_str(r#"{"app": "web", "gen": "10"}"#).unwrap();
        for (selector, expected) in [
            ("app=web", true),
            ("app == web, gen", true),
            ("app!=web", false),
            ("absent!=web", true),
            ("app in (db, web),!absent", true),
            ("app notin (db,web)", false),
            ("absent in (web)", false),
            ("gen>9,gen<11", true),
            ("gen>10", false),
            ("app>1", false),
        ] {
            let parsed: Selector = selector.parse().unwrap();
            assert_eq!(parsed.matches(&labels), expected, "{selector}");
            assert_eq!(parsed.to_string().parse(), Ok(parsed));
        }
    }

    #[test]
    fn refuses_malformed_selectors() {
        for text in ["", "=a", "a in b", "a=b=c", "!a=b", "a in (b", "a b"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
