//! `check -o json`. Its fields are a public interface.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::num::NonZeroUsize;

use serde::Serialize;

use super::patches::{self, PatchJson};
use crate::check::{BaselineEntry, LocatedFinding, Occurrence, Outcome};
use crate::document::Position;
use crate::engine::AtAdmission;
use crate::manifest::{InputError, Location};
use crate::model::ObjectName;
use crate::policy::{Level, RuleId};
use crate::text::is_active;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ReportJson<'a> {
    version: u32,
    objects: usize,
    workloads: usize,
    budgets: usize,
    sets: &'a BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    policy: Option<&'a str>,
    findings: Vec<FindingJson<'a>>,
    unjudged: Vec<UnjudgedJson<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<ErrorJson<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<ErrorJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    in_baseline: Option<NonZeroUsize>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    unneeded_in_baseline: &'a [BaselineEntry],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    unneeded_unrendered: &'a [String],
}

#[derive(Serialize)]
struct FindingJson<'a> {
    rule: RuleId,
    level: Level,
    object: ObjectName,
    path: &'a str,
    #[serde(flatten)]
    place: PlaceJson<'a>,
    set: &'a str,
    #[serde(rename = "alsoIn", skip_serializing_if = "Vec::is_empty")]
    also_in: Vec<OccurrenceJson<'a>>,
    message: &'a str,
    fix: String,
    patches: Vec<PatchJson<'a>>,
    related: Vec<ObjectName>,
    #[serde(rename = "moreRelated", skip_serializing_if = "Option::is_none")]
    more_related: Option<NonZeroUsize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    #[serde(rename = "admissionLevel", skip_serializing_if = "Option::is_none")]
    admission_level: Option<Level>,
}

#[derive(Serialize)]
struct OccurrenceJson<'a> {
    set: &'a str,
    object: ObjectName,
}

#[derive(Serialize)]
struct ErrorJson<'a> {
    #[serde(flatten)]
    place: PlaceJson<'a>,
    message: &'a str,
}

/// All null for an object from the cluster.
#[derive(Serialize)]
struct PlaceJson<'a> {
    file: Option<&'a str>,
    line: Option<usize>,
    column: Option<usize>,
}

#[derive(Serialize)]
struct UnjudgedJson<'a> {
    kind: &'a str,
    /// Null where it is a whole kind or a whole set.
    object: Option<&'a ObjectName>,
    subject: &'a str,
    reason: &'a str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    fails: bool,
    sets: &'a [String],
    #[serde(flatten)]
    place: PlaceJson<'a>,
}

impl<'a> PlaceJson<'a> {
    fn new(file: Option<&'a str>, position: Option<Position>) -> Self {
        Self {
            file,
            line: position.map(|position| position.line),
            column: position.map(|position| position.column),
        }
    }

    fn of(location: Option<&'a Location>) -> Self {
        Self::new(
            location.map(|location| &*location.file),
            location.map(|location| location.position),
        )
    }
}

pub fn write(out: &mut dyn Write, outcome: &Outcome) -> io::Result<()> {
    let unjudged = outcome.omissions.iter().map(|omission| UnjudgedJson {
        kind: &omission.kind,
        object: omission.object.as_ref(),
        subject: &omission.subject,
        reason: &omission.reason,
        fails: omission.fails(),
        sets: &omission.sets,
        place: PlaceJson::of(omission.location.as_ref()),
    });
    let report = ReportJson {
        version: 1,
        objects: outcome.objects,
        workloads: outcome.workloads,
        budgets: outcome.budgets,
        sets: &outcome.sets,
        policy: outcome.found_policy.as_deref(),
        findings: outcome.findings.iter().map(finding).collect(),
        unjudged: unjudged.collect(),
        errors: outcome.errors.iter().map(input_problem).collect(),
        warnings: outcome.warnings.iter().map(input_problem).collect(),
        in_baseline: NonZeroUsize::new(outcome.in_baseline),
        unneeded_in_baseline: &outcome.unneeded_entries,
        unneeded_unrendered: &outcome.unneeded_sets,
    };
    write_value(out, &report)
}

fn finding(found: &LocatedFinding) -> FindingJson<'_> {
    let LocatedFinding { finding, occurrences, location, .. } = found;
    let also_in = occurrences[1..]
        .iter()
        .map(|Occurrence { set, object }| OccurrenceJson { set, object: object.into() });
    FindingJson {
        rule: finding.rule,
        level: finding.level,
        object: finding.object.id().into(),
        path: &finding.problem.path,
        place: PlaceJson::of(location.as_ref()),
        set: &occurrences[0].set,
        also_in: also_in.collect(),
        message: &finding.problem.message,
        fix: finding.problem.fix.to_string(),
        patches: patches::as_json(&finding.problem.fix),
        more_related: NonZeroUsize::new(finding.unnamed_related),
        related: found.related().map(|(id, _)| id.into()).collect(),
        reason: finding.reason.as_deref(),
        admission_level: finding.unenforced().map(AtAdmission::level),
    }
}

fn input_problem(problem: &InputError) -> ErrorJson<'_> {
    ErrorJson {
        place: PlaceJson::new(Some(&problem.file), problem.position),
        message: &problem.message,
    }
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
