//! Findings as the lines that kubectl prints.

use foldhash::HashMap;

use crate::engine::Finding;
use crate::model::ObjectId;
use crate::text::{aside, clip, plain};

/// Once all webhooks' warnings pass 4,096 characters, the API server cuts each to this.
const WARNING_CHARS: usize = 256;
const MOST_WARNINGS: usize = 4096 / WARNING_CHARS;
const DENIAL_CHARS: usize = 1024;
const MOST_DENIALS: usize = 100;

pub fn denial<'a>(findings: impl Iterator<Item = &'a Finding>) -> String {
    at_most(MOST_DENIALS, findings, |finding| line(finding, None, DENIAL_CHARS)).join("\n")
}

pub fn warnings<'a>(
    findings: impl Iterator<Item = &'a Finding>,
    written: Option<&ObjectId>,
) -> Vec<String> {
    at_most(MOST_WARNINGS, findings, |finding| line(finding, written, WARNING_CHARS))
}

/// One finding of each rule comes before the second of any, so that a flood hides no rule.
fn at_most<'a>(
    most: usize,
    findings: impl Iterator<Item = &'a Finding>,
    line: impl Fn(&Finding) -> String,
) -> Vec<String> {
    let mut seen = HashMap::default();
    let mut ranked: Vec<_> = findings
        .map(|finding| (*seen.entry(finding.rule).and_modify(|n| *n += 1).or_insert(0), finding))
        .collect();
    ranked.sort_by_key(|&(rank, _)| rank);
    let (shown, rest) = ranked.split_at(if ranked.len() > most { most - 1 } else { ranked.len() });
    let summary = rest.first().map(|(_, first)| {
        format!("[{}] and {} more findings: `drainable check` shows all", first.rule, rest.len())
    });
    shown.iter().map(|(_, finding)| line(finding)).chain(summary).collect()
}

/// To fit `limit`, it first gives up the name of the `written` object, then all related objects but
/// one, then the path, then the end of the message.
fn line(finding: &Finding, written: Option<&ObjectId>, limit: usize) -> String {
    let Finding { rule, object, problem, .. } = finding;
    let or_autoscaler = (problem.cleared_by_autoscaler)
        .map(|minimum| format!("; an autoscaler with minimum {minimum} clears it"))
        .unwrap_or_default();
    let is_written = Some(object.id()) == written;
    let frame = |brevity: u8| {
        let name =
            |id: &ObjectId| (brevity < 1 || Some(id) != written).then(|| clip(&id.short(), 88));
        let path =
            (brevity < 3 || is_written && problem.related.is_empty()).then(|| problem.path.clone());
        let subject: Vec<String> = name(object.id()).into_iter().chain(path).collect();
        let subject = if subject.is_empty() { String::new() } else { subject.join(" ") + ": " };
        let others = problem.related.iter().map(|other| other.id());
        let others = others.filter(|id| !problem.message.contains(&id.short())).filter_map(name);
        let others = aside(others.take(if brevity < 2 { usize::MAX } else { is_written.into() }));
        (
            plain(&format!("[{rule}] {subject}")),
            plain(&format!("{others}. Fix: {}{or_autoscaler}", problem.fix)),
        )
    };
    let message = plain(&problem.message);
    let room = |(head, tail): &(String, String)| {
        limit.saturating_sub(head.chars().count() + tail.chars().count())
    };
    let fits = |parts: &(String, String)| room(parts) >= message.chars().count();
    let parts = (0..3).map(frame).find(fits).unwrap_or_else(|| frame(3));
    clip(&format!("{}{}{}", parts.0, clip(&message, room(&parts)), parts.1), limit)
}
