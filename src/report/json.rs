//! `check -o json`. Its fields are a public interface.

use std::io::{self, Write};
use std::num::NonZeroUsize;

use serde::Serialize;

use super::Report;
use super::patches::{self, ObjectJson, PatchJson};
use crate::document::Position;
use crate::engine::AtAdmission;
use crate::policy::{Level, RuleId};
use crate::text::is_active;

#[derive(Serialize)]
struct ReportJson<'a> {
    version: u32,
    objects: usize,
    findings: Vec<FindingJson<'a>>,
    unjudged: Vec<UnjudgedJson<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<ErrorJson<'a>>,
}

#[derive(Serialize)]
struct FindingJson<'a> {
    rule: RuleId,
    level: Level,
    object: ObjectJson<'a>,
    path: &'a str,
    #[serde(flatten)]
    place: Place<'a>,
    message: &'a str,
    fix: String,
    patches: Vec<PatchJson<'a>>,
    related: Vec<ObjectJson<'a>>,
    #[serde(rename = "moreRelated", skip_serializing_if = "Option::is_none")]
    more_related: Option<NonZeroUsize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    #[serde(rename = "admissionLevel", skip_serializing_if = "Option::is_none")]
    admission_level: Option<Level>,
}

#[derive(Serialize)]
struct ErrorJson<'a> {
    #[serde(flatten)]
    place: Place<'a>,
    message: &'a str,
}

/// All null for an object from the cluster.
#[derive(Serialize)]
struct Place<'a> {
    file: Option<&'a str>,
    line: Option<usize>,
    column: Option<usize>,
}

#[derive(Serialize)]
struct UnjudgedJson<'a> {
    kind: String,
    /// Null where it is the whole kind.
    object: Option<ObjectJson<'a>>,
    reason: &'a str,
}

impl<'a> Place<'a> {
    fn new(file: Option<&'a str>, position: Option<Position>) -> Self {
        Self {
            file,
            line: position.map(|position| position.line),
            column: position.map(|position| position.column),
        }
    }
}

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let findings = report.entries.iter().map(|entry| {
        let (finding, location) = (entry.finding, entry.location.as_ref());
        FindingJson {
            rule: finding.rule,
            level: finding.level,
            object: finding.object.id().into(),
            path: &finding.problem.path,
            place: Place::new(
                location.map(|location| location.file),
                location.map(|location| location.position),
            ),
            message: &finding.problem.message,
            fix: finding.problem.fix.to_string(),
            patches: patches::as_json(&finding.problem.fix),
            more_related: NonZeroUsize::new(finding.unnamed_related),
            related: entry.related.iter().map(|&(id, _)| id.into()).collect(),
            reason: finding.reason.as_deref(),
            admission_level: finding.unenforced().map(AtAdmission::level),
        }
    });
    let errors = (report.errors.iter()).map(|error| ErrorJson {
        place: Place::new(Some(&error.file), error.position),
        message: &error.message,
    });
    let unjudged = report.unjudged.iter().map(|item| UnjudgedJson {
        kind: item.kind.to_string(),
        object: item.object.as_ref().map(Into::into),
        reason: &item.reason,
    });
    let objects = report.objects;
    write_value(
        out,
        &ReportJson {
            version: 1,
            objects,
            findings: findings.collect(),
            unjudged: unjudged.collect(),
            errors: errors.collect(),
        },
    )
}

/// Pretty JSON that reads back unchanged, and is inert in a terminal or a CI log.
pub(super) fn write_value(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    // These can occur only within strings, where an escape means the same.
    let text = serde_json::to_string_pretty(value)?.replace("##[", "##\\u005b");
    let mut rest = text.as_str();
    while let Some((at, c)) = rest.char_indices().find(|&(_, c)| c > '~' && is_active(c)) {
        write!(out, "{}\\u{:04x}", &rest[..at], u32::from(c))?;
        rest = &rest[at + c.len_utf8()..];
    }
    writeln!(out, "{rest}")
}
