//! What `check` found, and what it could not look at.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::BaselineEntry;
use super::baseline::Makeup;
use crate::document::Position;
use crate::engine::{Finding, Unjudged};
use crate::manifest::{InputError, Location};
use crate::model::{Object, ObjectId, ObjectName};
use crate::policy::Level;
use crate::repository::{Gap, Severity};

#[derive(Default)]
pub struct Outcome {
    /// Of any kind.
    pub objects: usize,
    /// A Deployment with its ReplicaSets and Pods counts once.
    pub workloads: usize,
    pub budgets: usize,
    /// The names of the sets that were judged in full.
    pub sets: BTreeSet<String>,
    pub findings: Vec<LocatedFinding>,
    /// Whether more than one selection of objects was judged.
    pub(super) may_repeat_findings: bool,
    pub hidden_notes: usize,
    pub omissions: Vec<Omission>,
    /// Input that could not be read.
    pub errors: Vec<InputError>,
    /// Input that was read, and is probably not as it was meant.
    pub warnings: Vec<InputError>,
    /// How many findings the baseline covers.
    pub in_baseline: usize,
    pub unneeded_entries: Vec<BaselineEntry>,
    /// Whether the baseline accepts a set that was not rendered.
    pub has_accepted_set: bool,
    /// The sets that the baseline accepts as unrendered, and that no longer are.
    pub unneeded_sets: Vec<String>,
    /// The policy file, if it was found and not named.
    pub found_policy: Option<String>,
}

pub struct LocatedFinding {
    pub finding: Finding,
    /// At least one. The first is the finding's own.
    pub occurrences: Vec<Occurrence>,
    pub location: Option<Location>,
    /// The file that defines its object, unless that is part of a chart or a kustomization.
    pub(super) plain_file: Option<String>,
    /// What its set is made of. None for plain files and a cluster.
    pub(super) makeup: Option<Arc<Makeup>>,
    /// Of the first few related objects.
    pub related_locations: Vec<Option<Location>>,
}

/// A set that has a finding. Each overlay can give the object its own namespace and name.
#[derive(PartialEq)]
pub struct Occurrence {
    pub set: String,
    pub object: ObjectId,
}

/// An object, a whole kind or a whole set that was not judged.
pub struct Omission {
    /// Of the object or objects. For a set, it is `Chart`, `Kustomization`, or its deployer's.
    pub kind: String,
    pub object: Option<ObjectName>,
    /// "HelmRelease shop/web", "nodes" or "chart charts/web".
    pub subject: String,
    pub severity: Severity,
    pub reason: String,
    pub sets: Vec<String>,
    pub location: Option<Location>,
}

impl LocatedFinding {
    pub(super) fn new(finding: Finding, set: &str) -> Self {
        let occurrences =
            vec![Occurrence { set: set.to_owned(), object: finding.object.id().clone() }];
        Self {
            finding,
            occurrences,
            location: None,
            plain_file: None,
            makeup: None,
            related_locations: Vec::new(),
        }
    }

    pub fn sets(&self) -> impl Iterator<Item = &str> {
        self.occurrences.iter().map(|occurrence| occurrence.set.as_str())
    }

    pub fn related(&self) -> impl Iterator<Item = (&ObjectId, Option<&Location>)> {
        let location = |index| self.related_locations.get(index).and_then(Option::as_ref);
        self.finding
            .problem
            .related
            .iter()
            .enumerate()
            .map(move |(index, object)| (object.id(), location(index)))
    }

    /// Its own location, or else that of a related object.
    pub fn nearest_location(&self) -> Option<&Location> {
        self.location.iter().chain(self.related_locations.iter().flatten()).next()
    }
}

impl Omission {
    pub(super) fn new(unjudged: Unjudged, set: &str) -> Self {
        Self {
            kind: unjudged.kind.to_string(),
            object: unjudged.object.as_ref().map(Into::into),
            subject: unjudged.subject(),
            severity: Severity::Part,
            reason: unjudged.reason,
            sets: vec![set.to_owned()],
            location: None,
        }
    }

    pub(super) fn of_object(name: ObjectName, reason: &str, set: &str) -> Self {
        Self {
            kind: name.kind.clone(),
            subject: name.to_string(),
            object: Some(name),
            severity: Severity::Part,
            reason: reason.to_owned(),
            sets: vec![set.to_owned()],
            location: None,
        }
    }

    pub(super) fn of_gap(gap: &Gap, set: &str) -> Self {
        Self {
            kind: gap.kind.clone(),
            object: gap.object.clone(),
            subject: gap.subject.clone(),
            severity: gap.severity,
            reason: gap.reason.clone(),
            sets: vec![set.to_owned()],
            location: Some(gap.at.location()),
        }
    }

    /// Whether it gives exit status 2.
    pub fn fails(&self) -> bool {
        self.severity >= Severity::Broken
    }
}

impl fmt::Display for Omission {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "not judged: {}: {}", self.subject, self.reason)
    }
}

impl Outcome {
    /// Empty but for the numbers of workloads and budgets.
    pub(super) fn counting<'a, I: Iterator<Item = &'a Object>>(objects: impl Fn() -> I) -> Self {
        let workloads = || objects().filter_map(Object::as_workload).map(|workload| &workload.meta);
        let ids: HashSet<&ObjectId> = workloads().map(|meta| &meta.id).collect();
        Self {
            workloads: workloads()
                .filter(|meta| meta.creator().is_none_or(|creator| !ids.contains(&creator)))
                .count(),
            budgets: objects().filter_map(Object::as_budget).count(),
            ..Self::default()
        }
    }

    /// Whether it had nothing that a rule looks at.
    pub fn is_empty(&self) -> bool {
        self.workloads + self.budgets + self.findings.len() == 0
    }

    pub(super) fn plus(mut self, other: Self) -> Self {
        self.objects += other.objects;
        self.workloads += other.workloads;
        self.budgets += other.budgets;
        self.may_repeat_findings |= other.may_repeat_findings;
        self.sets.extend(other.sets);
        self.findings.extend(other.findings);
        self.omissions.extend(other.omissions);
        self.errors.extend(other.errors);
        self.warnings.extend(other.warnings);
        self
    }

    /// Keeps one of all that several sets share, hides the low findings, and orders the others by
    /// file and line.
    pub fn condense(&mut self, lowest_shown: Level) {
        if self.may_repeat_findings {
            merge_findings(&mut self.findings);
        }
        self.hidden_notes =
            self.findings.extract_if(.., |found| found.finding.level < lowest_shown).count();
        self.findings.sort_by_cached_key(|LocatedFinding { finding, location, .. }| {
            (place(location), finding.object.id().clone(), finding.rule)
        });
        merge_equal(
            &mut self.omissions,
            |omission| {
                let Omission { location, subject, reason, severity, .. } = omission;
                (place(location), subject.clone(), reason.clone(), *severity)
            },
            |kept, repeat| add_new(&mut kept.sets, repeat.sets),
        );
        merge_equal(&mut self.errors, Clone::clone, |_, _| {});
        merge_equal(&mut self.warnings, Clone::clone, |_, _| {});
    }
}

fn place(location: &Option<Location>) -> Option<(String, Position)> {
    location.as_ref().map(|location| (location.file.clone(), location.position))
}

/// Findings are the same if they say the same of the same line. But one line can make several objects
/// of one set, and so each set's nth such finding is merged only with the others' nth.
fn merge_findings(findings: &mut Vec<LocatedFinding>) {
    let mut objects_at: HashMap<_, Vec<ObjectId>> = HashMap::default();
    let key = |LocatedFinding { finding, occurrences, location, .. }: &LocatedFinding| {
        let (id, problem) = (finding.object.id(), &finding.problem);
        let is_at_line = location.as_ref().is_some_and(|location| location.excerpt.is_some());
        let statement = (
            place(location),
            (!is_at_line).then(|| id.clone()),
            (id.kind, finding.rule, finding.level),
            (problem.path.clone(), problem.message.clone()),
        );
        let objects =
            objects_at.entry((statement.clone(), occurrences[0].set.clone())).or_default();
        add_new(objects, [id.clone()]);
        (statement, objects.iter().position(|object| object == id))
    };
    merge_equal(findings, key, |kept, repeat| add_new(&mut kept.occurrences, repeat.occurrences));
}

/// Keeps the first item of each key, and merges the later ones into it.
fn merge_equal<T, K: Eq + Hash>(
    items: &mut Vec<T>,
    mut key: impl FnMut(&T) -> K,
    merge: impl Fn(&mut T, T),
) {
    let mut indexes = HashMap::default();
    for item in std::mem::take(items) {
        match indexes.entry(key(&item)) {
            Entry::Occupied(first) => merge(&mut items[*first.get()], item),
            Entry::Vacant(entry) => {
                entry.insert(items.len());
                items.push(item);
            }
        }
    }
}

fn add_new<T: PartialEq>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}
