//! Findings as the lines that kubectl prints.

use foldhash::HashMap;

use crate::engine::Finding;
use crate::model::ObjectId;
use crate::text::{clip, listing, plain};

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

/// To fit `limit`, it gives up the name of the `written` object first, then the end of the
/// message, and the fix last.
fn line(finding: &Finding, written: Option<&ObjectId>, limit: usize) -> String {
    let Finding { rule, object, problem, .. } = finding;
    let or_autoscaler = (problem.cleared_by_autoscaler)
        .map(|minimum| format!("; an autoscaler with minimum {minimum} clears it"))
        .unwrap_or_default();
    let frame = |unnamed: Option<&ObjectId>| {
        let name = |id: &ObjectId| (Some(id) != unnamed).then(|| clip(&id.short(), 72));
        let subject = name(object.id()).map(|name| name + " ").unwrap_or_default();
        let others = (problem.related.iter().map(|other| other.id()))
            .filter(|id| !problem.message.contains(&id.short()));
        let others = match listing(others.filter_map(name)) {
            none if none.is_empty() => none,
            names => format!(" ({})", clip(&names, limit / 3)),
        };
        let tail = format!("{others}. Fix: {}{or_autoscaler}", problem.fix);
        (plain(&format!("[{rule}] {subject}{}: ", problem.path)), plain(&tail))
    };
    let message = plain(&problem.message);
    let room = |(head, tail): &(String, String)| {
        limit.saturating_sub(head.chars().count() + tail.chars().count())
    };
    let full = frame(None);
    let parts = if room(&full) >= message.chars().count() { full } else { frame(written) };
    clip(&format!("{}{}{}", parts.0, clip(&message, room(&parts)), parts.1), limit)
}
