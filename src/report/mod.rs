//! Output formats, one file each. Everything that came from the input goes through `text::plain`.

pub mod drain;
pub mod forecast;
pub mod github;
pub mod json;
mod omissions;
mod patches;
pub mod policy_summary;
pub mod rule_docs;
pub mod sarif;
pub mod text;

pub use patches::Kubectl;

use crate::check::{CLUSTER, LocatedFinding, Outcome};
use crate::engine::Finding;
use crate::manifest::Location;
use crate::policy::Level;
use crate::repository::PLAIN_FILES;
use crate::text::{count, listing, listing_of, plain};

/// The closing line of `check`.
fn summary(outcome: &Outcome) -> String {
    let at = |level| outcome.findings.iter().filter(|found| found.finding.level == level).count();
    let counts =
        [(at(Level::Deny), "denial"), (at(Level::Warn), "warning"), (at(Level::Note), "note")];
    let found: Vec<_> =
        counts.into_iter().filter(|&(n, _)| n > 0).map(|(n, noun)| count(n, noun)).collect();
    let judged = format!(
        "{} and {}",
        count(outcome.workloads, "workload"),
        count(outcome.budgets, "budget")
    );
    let of_sets = if outcome.sets.len() > 1 {
        format!(" of {} sets", outcome.sets.len())
    } else {
        String::new()
    };
    let new = if outcome.in_baseline > 0 { "new " } else { "" };
    let verdict = if !found.is_empty() {
        format!("{} in {judged}{of_sets}", found.join(", "))
    } else if outcome.workloads + outcome.budgets == 0 {
        "No workload or budget was judged".to_owned()
    } else {
        format!("No {new}denials or warnings in {judged}{of_sets}")
    };
    let unless_zero = |n: usize, noun, rest| (n > 0).then(|| format!("{} {rest}", count(n, noun)));
    let clauses = [
        Some(verdict),
        unless_zero(outcome.in_baseline, "finding", "in the baseline"),
        unless_zero(outcome.hidden_notes, "note", "hidden (--notes shows them)"),
        unless_zero(outcome.errors.len(), "error", "in the input"),
        (!outcome.omissions.is_empty())
            .then(|| format!("not judged: {}", omissions::tally(outcome))),
    ];
    plain(&(clauses.into_iter().flatten().collect::<Vec<_>>().join("; ") + "."))
}

/// What else the reader should know of this run.
fn remarks(outcome: &Outcome) -> impl Iterator<Item = String> {
    let policy = outcome.found_policy.iter().map(|file| format!("policy: {file}"));
    let entries = outcome.unneeded_entries.iter().map(ToString::to_string);
    let sets = outcome.unneeded_sets.iter().map(|set| format!("unrendered set {set}"));
    let unneeded = Some(listing(entries.chain(sets))).filter(|names| !names.is_empty());
    policy.chain(unneeded.map(|names| {
        format!("no longer needed in the baseline: {names}; --write-baseline renews it")
    }))
}

/// None where the input is one set of plain files, or the cluster.
fn set_names(found: &LocatedFinding, outcome: &Outcome) -> Option<String> {
    let is_obvious =
        outcome.sets.len() <= 1 && found.sets().all(|set| [PLAIN_FILES, CLUSTER].contains(&set));
    let mut sets: Vec<&str> = found.sets().collect();
    sets.dedup();
    (!is_obvious).then(|| listing(sets))
}

/// The whole finding as one paragraph, for formats that have a single message.
fn paragraph(found: &LocatedFinding, outcome: &Outcome) -> String {
    let Finding { object, problem, unnamed_related, .. } = &found.finding;
    let at_admission =
        found.finding.unenforced().map(|effect| format!(". The webhook {}", effect.describe()));
    let own_file = found.location.as_ref().map(|location| &location.file);
    let related = found.related().map(|(id, location)| match location {
        Some(Location { file, position, .. }) if Some(file) != own_file => {
            format!("{id} at {file}:{}", position.line)
        }
        _ => id.to_string(),
    });
    let related = listing_of(related, *unnamed_related);
    let related = if related.is_empty() { related } else { format!(" ({related})") };
    let sets = set_names(found, outcome).map(|names| format!(". Set: {names}"));
    format!(
        "{} {}: {}{related}. Fix: {}{}{}",
        object.id(),
        problem.path,
        problem.message,
        problem.fix,
        at_admission.unwrap_or_default(),
        sets.unwrap_or_default()
    )
}
