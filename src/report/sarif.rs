//! SARIF 2.1.0, for code scanning.

use std::io::{self, Write};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{LocatedFinding, Report};
use crate::document::Position;
use crate::manifest::Location;
use crate::model::ObjectId;
use crate::policy::Level;
use crate::rules::RULES;
use crate::text::plain;

const NOT_IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let rules = RULES.map(|rule| {
        json!({
            "id": rule.id,
            "shortDescription": {"text": rule.summary},
            "fullDescription": {"text": rule.why},
            "help": {"text": format!("{} Run `drainable explain {}` for examples.", rule.why, rule.id)},
        })
    });
    let notifications = report.errors.iter().map(|error| {
        let place = json!({"physicalLocation": physical(&error.file, error.position)});
        json!({"level": "error", "message": message(&error.message), "locations": [place]})
    });
    let notifications = notifications.chain(
        report
            .unjudged
            .iter()
            .map(|item| json!({"level": "warning", "message": message(&item.to_string())})),
    );
    let run = json!({
        "tool": {"driver": {"name": "drainable", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "invocations": [{
            "executionSuccessful": report.errors.is_empty(),
            "toolExecutionNotifications": Value::from_iter(notifications),
        }],
        "results": Value::from_iter(report.entries.iter().map(result)),
    });
    let schema = "https://json.schemastore.org/sarif-2.1.0.json";
    super::json::write_value(out, &json!({"$schema": schema, "version": "2.1.0", "runs": [run]}))
}

fn result(entry: &LocatedFinding) -> Value {
    let finding = entry.finding;
    let related = entry.related.iter().enumerate().filter(|(_, (_, place))| place.is_some());
    let related = related.map(|(index, (id, place))| {
        let mut location = location(id, place.as_ref());
        location["id"] = index.into();
        location
    });
    json!({
        "ruleId": finding.rule,
        "ruleIndex": finding.rule as usize,
        "level": match finding.level {
            Level::Deny => "error",
            Level::Warn => "warning",
            Level::Note | Level::Off => "note",
        },
        "message": message(&entry.paragraph()),
        "locations": [location(finding.object.id(), entry.location.as_ref())],
        "relatedLocations": Value::from_iter(related),
    })
}

/// SARIF reads `[text](target)` as a link and `{0}` as a placeholder.
fn message(text: &str) -> Value {
    json!({"text": plain(text).replace("](", "\\](").replace('{', "{{").replace('}', "}}")})
}

fn location(id: &ObjectId, place: Option<&Location>) -> Value {
    let name = plain(&id.to_string());
    let mut location =
        json!({"logicalLocations": [{"fullyQualifiedName": name, "kind": "resource"}]});
    if let Some(place) = place {
        location["physicalLocation"] = physical(place.file, Some(place.position));
    }
    location
}

fn physical(file: &str, position: Option<Position>) -> Value {
    let scheme = if file.starts_with('/') { "file://" } else { "" };
    let uri = format!("{scheme}{}", utf8_percent_encode(file, NOT_IN_PATHS));
    let mut physical = json!({"artifactLocation": {"uri": uri}});
    if let Some(Position { line, column }) = position {
        physical["region"] = json!({"startLine": line, "startColumn": column});
    }
    physical
}
