//! Findings as the lines that kubectl prints.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::response::Unreviewed;
use crate::engine::Finding;
use crate::model::ObjectId;
use crate::policy::{Level, RuleId};
use crate::text::{aside, clip, count, plain};

/// Once all webhooks' warnings pass 4,096 characters, the API server cuts each to this.
pub const WARNING_CHARS: usize = 256;
const MOST_WARNINGS: usize = 4096 / WARNING_CHARS;
pub const DENIAL_CHARS: usize = 1024;
const MOST_DENIALS: usize = 100;
const NAME_CHARS: usize = 88;

pub fn denial<'a>(findings: impl Iterator<Item = &'a Finding>, contact: Option<&str>) -> String {
    let findings = Vec::from_iter(findings);
    let line = |finding| FindingLine { finding, written: None, prefix: "" }.fit(DENIAL_CHARS);
    let mut lines = at_most(MOST_DENIALS, findings.iter().copied(), line);
    let rules = BTreeSet::from_iter(findings.iter().map(|finding| finding.rule));
    let commands = Vec::from_iter(rules.iter().map(|rule| format!("`drainable explain {rule}`")));
    lines.push(format!("For the reasons, run {}.", commands.join(", ")));
    lines.extend(
        contact.map(|text| format!("Contact: {}", clip(&plain(text.trim()), DENIAL_CHARS))),
    );
    lines.join("\n")
}

/// A finding at `deny` is one that a policy on trial would refuse.
pub fn warnings<'a>(
    findings: impl Iterator<Item = &'a Finding>,
    written: Option<&ObjectId>,
    unjudged: Option<Unreviewed>,
) -> Vec<String> {
    let line = |finding: &'a Finding| {
        let prefix = if finding.level == Level::Deny { "would be denied: " } else { "" };
        FindingLine { finding, written, prefix }.fit(WARNING_CHARS)
    };
    let unjudged = unjudged.map(|unjudged| match unjudged {
        Unreviewed::Budgets(budgets) => format!(
            "[{}] {} of these pods went unjudged: `drainable check --cluster` judges all",
            RuleId::PdbOverlap,
            count(budgets, "further budget")
        ),
        Unreviewed::UnreadableObject => {
            "[drainable] not judged: a field has a value that is not valid. `drainable check` names it".to_owned()
        }
    });
    let mut lines = at_most(MOST_WARNINGS - usize::from(unjudged.is_some()), findings, line);
    lines.extend(unjudged);
    lines
}

/// One finding of each rule comes before the second of any, so that a flood hides no rule.
fn at_most<'a>(
    most: usize,
    findings: impl Iterator<Item = &'a Finding>,
    line: impl Fn(&'a Finding) -> String,
) -> Vec<String> {
    let mut seen = HashMap::default();
    let mut ranked: Vec<_> = findings
        .map(|finding| (*seen.entry(finding.rule).and_modify(|n| *n += 1).or_insert(0), finding))
        .collect();
    ranked.sort_by_key(|&(rank, _)| rank);
    let (shown, rest) = ranked.split_at(if ranked.len() > most { most - 1 } else { ranked.len() });
    let summary = rest.first().map(|(_, first)| {
        format!("[{}] and {} more findings: `drainable check` shows them", first.rule, rest.len())
    });
    shown.iter().map(|(_, finding)| line(finding)).chain(summary).collect()
}

/// What a line leaves out in order to fit. Each step includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Omit {
    Nothing,
    WrittenObjectsName,
    AllButOneOtherObject,
    Path,
    AllButTheBestFix,
}

struct FindingLine<'a> {
    finding: &'a Finding,
    /// The object under review, whose name its author knows.
    written: Option<&'a ObjectId>,
    prefix: &'static str,
}

impl FindingLine<'_> {
    /// If leaving things out is not enough, the end of the message goes.
    fn fit(&self, limit: usize) -> String {
        let message = plain(&self.finding.problem.message);
        let room = |omit| {
            limit.saturating_sub(self.head(omit).chars().count() + self.tail(omit).chars().count())
        };
        let omit =
            [Omit::Nothing, Omit::WrittenObjectsName, Omit::AllButOneOtherObject, Omit::Path]
                .into_iter()
                .find(|&omit| room(omit) >= message.chars().count())
                .unwrap_or(Omit::AllButTheBestFix);
        clip(
            &format!("{}{}{}", self.head(omit), clip(&message, room(omit)), self.tail(omit)),
            limit,
        )
    }

    fn is_on_written_object(&self) -> bool {
        Some(self.finding.object.id()) == self.written
    }

    fn name(&self, id: &ObjectId, omit: Omit) -> Option<String> {
        let is_omitted = omit >= Omit::WrittenObjectsName && Some(id) == self.written;
        (!is_omitted).then(|| clip(&id.short(), NAME_CHARS))
    }

    /// The rule, the object and the path.
    fn head(&self, omit: Omit) -> String {
        let Finding { rule, object, problem, .. } = self.finding;
        let path_is_all_there_is = self.is_on_written_object() && problem.related.is_empty();
        let path = (omit < Omit::Path || path_is_all_there_is).then(|| problem.path.clone());
        let subject: Vec<String> = self.name(object.id(), omit).into_iter().chain(path).collect();
        let colon = if subject.is_empty() { "" } else { ": " };
        plain(&format!("[{rule}] {}{}{colon}", self.prefix, subject.join(" ")))
    }

    /// The other objects and the fix.
    fn tail(&self, omit: Omit) -> String {
        let Finding { problem, level, .. } = self.finding;
        let others = problem.related.iter().map(|other| other.id());
        let unmentioned = others.filter(|id| !problem.message.contains(&id.short()));
        // A finding on a neighbour has named that one other object already.
        let most = if omit < Omit::AllButOneOtherObject {
            usize::MAX
        } else {
            self.is_on_written_object().into()
        };
        let others = aside(unmentioned.filter_map(|id| self.name(id, omit)).take(most));
        let autoscaler = match (problem.cleared_by_autoscaler, level) {
            (None, _) => String::new(),
            (Some(minimum), Level::Deny) => {
                format!("; or first create an autoscaler with minReplicas {minimum}")
            }
            (Some(minimum), _) => {
                format!("; ignore this if an autoscaler with minReplicas {minimum} follows")
            }
        };
        let fix = match problem.fix.best() {
            Some(best) if omit == Omit::AllButTheBestFix => best.to_string(),
            _ => problem.fix.to_string(),
        };
        plain(&format!("{others}. Fix: {fix}{autoscaler}"))
    }
}
