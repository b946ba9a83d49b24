//! What was not judged, in a few lines.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::check::{Omission, Outcome};
use crate::manifest::Location;
use crate::repository::in_words;
use crate::text::{clip, count, listing};

const MOST_LINES: usize = 10;
const NAME_CHARS: usize = 60;

/// Omissions with one cause.
pub struct OmissionLine<'a> {
    pub text: String,
    /// Whether it gives exit status 2.
    pub fails: bool,
    /// Only if it is about one thing.
    pub location: Option<&'a Location>,
}

/// One for each omission.
pub fn each(outcome: &Outcome) -> Vec<OmissionLine<'_>> {
    outcome.omissions.iter().map(|omission| line(&[omission])).collect()
}

/// Failures come first, and then the largest groups.
pub fn by_cause(outcome: &Outcome) -> Vec<OmissionLine<'_>> {
    let mut groups: BTreeMap<_, Vec<&Omission>> = BTreeMap::new();
    for omission in &outcome.omissions {
        groups.entry((omission.fails(), &omission.reason)).or_default().push(omission);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse((group[0].fails(), group.len())));
    let shown = if groups.len() > MOST_LINES { MOST_LINES - 1 } else { groups.len() };
    let rest = groups.split_off(shown).concat();
    let more = rest.first().map(|first| OmissionLine {
        text: format!("not judged: {} for other causes; --notes lists them", counted(&rest)),
        fails: first.fails(),
        location: None,
    });
    groups.iter().map(|group| line(group)).chain(more).collect()
}

/// "chart web and 4 HelmReleases".
pub fn tally(outcome: &Outcome) -> String {
    counted(&Vec::from_iter(&outcome.omissions))
}

fn line<'a>(group: &[&'a Omission]) -> OmissionLine<'a> {
    let (first, subjects) = (group[0], BTreeSet::from_iter(group.iter().map(|it| &it.subject)));
    let names = subjects
        .iter()
        .map(|subject| clip(subject.rsplit(' ').next().unwrap_or(subject), NAME_CHARS));
    let what = match subjects.len() {
        1 => first.subject.clone(),
        _ => format!("{} ({})", counted(group), listing(BTreeSet::from_iter(names))),
    };
    let label = if first.fails() { "failed to render" } else { "not judged" };
    OmissionLine {
        text: format!("{label}: {what}: {}", first.reason),
        fails: first.fails(),
        location: first.location.as_ref().filter(|_| subjects.len() == 1),
    }
}

/// The kinds that have the most come first.
fn counted(omissions: &[&Omission]) -> String {
    let mut by_noun: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    for Omission { kind, object, subject, .. } in omissions.iter().copied() {
        let noun = if object.is_some() { kind.clone() } else { in_words(kind) };
        by_noun.entry(noun).or_default().insert(subject);
    }
    let mut kinds = Vec::from_iter(by_noun);
    kinds.sort_by_key(|(_, subjects)| Reverse(subjects.len()));
    let has_several = kinds.len() > 1;
    listing(kinds.iter().map(|(noun, subjects)| match subjects.first() {
        Some(&only) if subjects.len() == 1 && !has_several => only.to_owned(),
        _ => count(subjects.len(), noun),
    }))
}
