//! SARIF 2.1.0, for code scanning.

use std::cmp::Reverse;
use std::io::{self, Write};

use aws_lc_rs::digest::{SHA256, digest};
use foldhash::HashMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{omissions, paragraph, remarks};
use crate::check::{LocatedFinding, Outcome};
use crate::document::Position;
use crate::manifest::{InputError, Location, STDIN_NAME};
use crate::model::{ObjectId, ObjectName};
use crate::policy::Level;
use crate::repository::name_from_working_directory;
use crate::rules::RULES;
use crate::text::{count, plain};

const NOT_IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
/// GitHub rejects a file that has more.
const MOST_RESULTS: usize = 25_000;

pub fn write(out: &mut dyn Write, outcome: &Outcome) -> io::Result<()> {
    let rules = RULES.map(|rule| {
        json!({
            "id": rule.id,
            "shortDescription": {"text": rule.summary},
            "fullDescription": {"text": rule.why},
            "help": {"text": format!("{} Run `drainable explain {}` for examples.", rule.why, rule.id)},
        })
    });
    let run = json!({
        "tool": {"driver": {"name": "drainable", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "invocations": [{
            // GitHub drops all results of a run that was not. Errors are among the notifications.
            "executionSuccessful": true,
            "toolExecutionNotifications": notifications(outcome),
        }],
        "results": results(outcome),
    });
    let schema = "https://json.schemastore.org/sarif-2.1.0.json";
    super::json::write_value(out, &json!({"$schema": schema, "version": "2.1.0", "runs": [run]}))
}

fn notifications(outcome: &Outcome) -> Vec<Value> {
    let notification = |level, text: &str, place: Option<Value>| {
        let locations = Value::from_iter(place.map(|place| json!({"physicalLocation": place})));
        json!({"level": level, "message": message(text), "locations": locations})
    };
    let of_input = |level, problem: &InputError| {
        notification(level, &problem.message, Some(physical(&problem.file, problem.position)))
    };
    let omissions = omissions::by_cause(outcome).into_iter().map(|omission| {
        let level = if omission.fails { "error" } else { "warning" };
        notification(level, &omission.text, omission.location.map(physical_of))
    });
    let left_out = outcome.findings.len().saturating_sub(MOST_RESULTS);
    let too_many =
        format!("{} left out, since GitHub takes only {MOST_RESULTS}", count(left_out, "finding"));
    (outcome.errors.iter().map(|error| of_input("error", error)))
        .chain(outcome.warnings.iter().map(|warning| of_input("warning", warning)))
        .chain(omissions)
        .chain((left_out > 0).then(|| notification("warning", &too_many, None)))
        .chain(remarks(outcome).map(|remark| notification("note", &remark, None)))
        .collect()
}

fn results(outcome: &Outcome) -> Vec<Value> {
    let mut findings: Vec<&LocatedFinding> = outcome.findings.iter().collect();
    if findings.len() > MOST_RESULTS {
        findings.sort_by_key(|found| Reverse(found.finding.level));
        findings.truncate(MOST_RESULTS);
    }
    let mut earlier: HashMap<String, usize> = HashMap::default();
    let with_fingerprint = |found| {
        let hash = identity_hash(found);
        let number = *earlier.entry(hash.clone()).and_modify(|seen| *seen += 1).or_insert(1);
        result(found, outcome, &format!("{hash}:{number}"))
    };
    findings.into_iter().map(with_fingerprint).collect()
}

/// It has no line, message or number of replicas in it, so that an alert outlives edits.
fn identity_hash(found: &LocatedFinding) -> String {
    let (finding, set) = (&found.finding, &found.occurrences[0].set);
    let identity = json!([set, finding.rule, ObjectName::from(finding.object.id()).to_string()]);
    let hash = digest(&SHA256, identity.to_string().as_bytes());
    hash.as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn result(found: &LocatedFinding, outcome: &Outcome, fingerprint: &str) -> Value {
    let (finding, id) = (&found.finding, found.finding.object.id());
    let related = found.related().enumerate().filter_map(|(index, (id, place))| {
        let mut location = location(id, physical_of(place?));
        location["id"] = index.into();
        Some(location)
    });
    let places = || found.location.iter().chain(found.related_locations.iter().flatten());
    let place = places().find(|place| place.file != STDIN_NAME).or(places().next());
    // GitHub rejects the whole file if one result has no physical location.
    let stand_in = || {
        let file = format!("cluster/{}/{}", id.kind.qualified_resource(), id.qualified_name());
        physical(&file, Some(Position::START))
    };
    // GitHub reads only its own key. It computes that where there is a file, and warns of any other value.
    let has_file = place.is_some_and(|place| place.file != STDIN_NAME);
    let fingerprint_key = if has_file { "drainable/v1" } else { "primaryLocationLineHash" };
    json!({
        "ruleId": finding.rule,
        "ruleIndex": finding.rule as usize,
        "level": match finding.level {
            Level::Deny => "error",
            Level::Warn => "warning",
            Level::Note | Level::Off => "note",
        },
        "message": message(&paragraph(found, outcome)),
        "locations": [location(id, place.map_or_else(stand_in, physical_of))],
        "relatedLocations": Value::from_iter(related),
        "partialFingerprints": {fingerprint_key: fingerprint},
    })
}

/// SARIF reads `[text](target)` as a link and `{0}` as a placeholder.
fn message(text: &str) -> Value {
    json!({"text": plain(text).replace("](", "\\](").replace('{', "{{").replace('}', "}}")})
}

fn location(id: &ObjectId, physical: Value) -> Value {
    let logical = json!({"fullyQualifiedName": plain(&id.to_string()), "kind": "resource"});
    json!({"logicalLocations": [logical], "physicalLocation": physical})
}

fn physical_of(location: &Location) -> Value {
    physical(&location.file, Some(location.position))
}

fn physical(file: &str, position: Option<Position>) -> Value {
    let file = &name_from_working_directory(if file == STDIN_NAME { "stdin" } else { file });
    let scheme = if file.starts_with('/') { "file://" } else { "" };
    let uri = format!("{scheme}{}", utf8_percent_encode(file, NOT_IN_PATHS));
    let mut physical = json!({"artifactLocation": {"uri": uri}});
    if let Some(Position { line, column }) = position {
        physical["region"] = json!({"startLine": line, "startColumn": column});
    }
    physical
}
