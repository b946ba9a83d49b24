//! Findings that a team has accepted for now. The file's format is a public interface.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use anyhow::{Context, anyhow, ensure};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::{LocatedFinding, Outcome};
use crate::manifest::{display_name, read_text, real, repository_root};
use crate::model::ObjectName;
use crate::policy::Level;
use crate::repository::{
    DEPLOYS, Exclusions, PLAIN_FILES, Record, Renaming, Severity, name_from_working_directory,
};

const VERSION: u64 = 2;

#[derive(Default, Deserialize)]
pub struct Baseline {
    #[serde(rename = "findings")]
    entries: BTreeSet<BaselineEntry>,
    /// The sets that may fail to render.
    #[serde(default)]
    unrendered: BTreeSet<String>,
    /// Where in the Git repository it was written, since sets are named from there.
    directory: Option<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BaselineEntry {
    set: String,
    /// Not a `RuleId`, so that a later release's rules do no harm.
    rule: String,
    object: ObjectName,
    /// Only for plain files, whose set's name depends on which other files are checked with them.
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    /// Whether it was only a note. It then covers no graver finding.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    note: bool,
    /// Whether it is from version 1, which knew no deployers and no values files. It then covers each
    /// set that is made from its directory or file, under the name that the object has there.
    #[serde(default, rename = "anyValues", skip_serializing_if = "std::ops::Not::not")]
    any_values: bool,
}

/// What a set is made of, by which an entry from version 1 finds it.
pub struct Makeup {
    /// Real paths.
    directories: Vec<PathBuf>,
    files: HashSet<PathBuf>,
    renamings: Vec<Renaming>,
}

impl Makeup {
    pub fn of(record: &Record) -> Self {
        let (directories, files) = (record.directories.clone(), record.reads.clone());
        Self { directories, files, renamings: record.renamings.clone() }
    }

    /// A kustomization or a chart that is still a set of its own keeps its entries to itself.
    fn is_from(&self, entry: &BaselineEntry, sets: &BTreeSet<String>) -> bool {
        let directory = real(Path::new(&entry.set));
        let includes = || self.files.iter().any(|file| file.parent() == Some(&directory));
        match &entry.file {
            Some(file) => self.files.contains(&real(Path::new(file))),
            None => {
                self.directories.contains(&directory) || (!sets.contains(&entry.set) && includes())
            }
        }
    }
}

/// What a run was asked to look at.
pub struct RunScope<'a> {
    pub paths: &'a [PathBuf],
    pub exclusions: &'a Exclusions,
}

impl fmt::Display for BaselineEntry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} on {} in {}", self.rule, self.object, self.file.as_ref().unwrap_or(&self.set))
    }
}

impl BaselineEntry {
    fn of(found: &LocatedFinding) -> Self {
        Self {
            set: found.occurrences[0].set.clone(),
            rule: found.finding.rule.as_str().to_owned(),
            object: found.finding.object.id().into(),
            file: found.plain_file.clone(),
            note: found.finding.level <= Level::Note,
            any_values: false,
        }
    }

    /// `other` has the same rule and object.
    fn is_in_set_of(&self, other: &Self, scope: &RunScope) -> bool {
        let encloses =
            |outer: &str, inner: &str| outer == PLAIN_FILES || Path::new(inner).starts_with(outer);
        match (&self.file, &other.file) {
            (Some(file), Some(other_file)) if file == other_file => {
                encloses(&self.set, &other.set) || encloses(&other.set, &self.set)
            }
            // The object may have moved within its set.
            (Some(file), _) => self.set == other.set && scope.covers(file),
            (None, _) => self.set == other.set,
        }
    }

    /// Whether the run would have found it, if it were still there.
    fn was_looked_for(&self, outcome: &Outcome, scope: &RunScope) -> bool {
        match &self.file {
            Some(file) => scope.covers(file) && outcome.errors.is_empty(),
            None => was_looked_at(&self.set, outcome, scope),
        }
    }
}

/// Whether the set was judged, or is gone. One that is not rendered hides all that it deploys.
fn was_looked_at(set: &str, outcome: &Outcome, scope: &RunScope) -> bool {
    let hides_it = |other: &String| {
        set.strip_prefix(other).is_some_and(|rest| rest.is_empty() || rest.starts_with(DEPLOYS))
    };
    let mut omitted =
        outcome.omissions.iter().filter(|omission| omission.severity > Severity::Part);
    let is_in_scope =
        outcome.sets.contains(set) || scope.covers(set.split(DEPLOYS).next().unwrap_or(set));
    is_in_scope
        && outcome.errors.is_empty()
        && !omitted.any(|omission| omission.sets.iter().any(hides_it))
}

/// None without Git.
fn place_in_repository() -> Option<String> {
    let here = real(Path::new("."));
    Some(display_name(here.strip_prefix(repository_root(&here)?).ok()?))
}

/// Remote sets count too where there is nothing else, since that fails the run.
fn broken_sets(outcome: &Outcome) -> impl Iterator<Item = &String> {
    let lowest =
        if outcome.workloads + outcome.budgets == 0 { Severity::Set } else { Severity::Broken };
    let broken = outcome.omissions.iter().filter(move |omission| omission.severity >= lowest);
    broken.flat_map(|omission| &omission.sets)
}

impl RunScope<'_> {
    /// `name` is a path from the working directory, or a set's name in parentheses.
    fn covers(&self, name: &str) -> bool {
        let path = Path::new(name);
        self.paths.iter().any(|root| {
            let root = PathBuf::from(name_from_working_directory(root));
            let is_under = if root == Path::new(".") {
                path.is_relative() && !path.starts_with("..") && !name.starts_with('(')
            } else {
                path.starts_with(&root)
            };
            is_under && !self.exclusions.hides(&root, path)
        })
    }
}

impl Baseline {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let parse = |text: String| {
            ensure!(!text.trim().is_empty(), "the file is empty");
            let Versioned { version } = serde_json::from_str(&text)?;
            ensure!(
                (1..=VERSION).contains(&version),
                "it has version {version}, and this release reads up to {VERSION}"
            );
            let baseline: Self = serde_json::from_str(&text)?;
            if let Some((then, now)) = baseline.directory.as_ref().zip(place_in_repository()) {
                ensure!(
                    *then == now,
                    "its sets are named from the repository's directory `{then}`; run it there"
                );
            }
            let migrated = |entry: BaselineEntry| BaselineEntry {
                any_values: entry.any_values || version == 1,
                ..entry
            };
            Ok(Self { entries: baseline.entries.into_iter().map(migrated).collect(), ..baseline })
        };
        let baseline = read_text(path).map_err(|cause| anyhow!(cause)).and_then(parse);
        baseline.with_context(|| format!("cannot use the baseline {}", path.display()))
    }

    /// Records the outcome's findings in the file. Its entries for what was not judged stay.
    pub fn update(path: &Path, outcome: &Outcome, scope: &RunScope) -> anyhow::Result<Self> {
        ensure!(
            outcome.errors.is_empty(),
            "the baseline was not written, because the input has errors"
        );
        ensure!(
            outcome.omissions.iter().all(|omission| omission.severity != Severity::Unfinished),
            "the baseline was not written, because rendering could not be finished"
        );
        let has_content = path.metadata().is_ok_and(|metadata| metadata.len() > 0);
        let mut baseline = if has_content { Self::read(path)? } else { Self::default() };
        baseline.entries.retain(|entry| !entry.was_looked_for(outcome, scope));
        baseline.entries.extend(outcome.findings.iter().map(BaselineEntry::of));
        baseline.unrendered.retain(|set| !was_looked_at(set, outcome, scope));
        baseline.unrendered.extend(broken_sets(outcome).cloned());
        baseline.write(path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(baseline)
    }

    /// One entry on each line, in order, so that a change is easy to review and to merge.
    fn write(&self, path: &Path) -> anyhow::Result<()> {
        fn lines(items: &BTreeSet<impl Serialize>) -> serde_json::Result<String> {
            let line = |item| serde_json::to_string(item).map(|json| format!("\n  {json}"));
            Ok(items.iter().map(line).collect::<Result<Vec<_>, _>>()?.join(","))
        }
        let (findings, unrendered) = (lines(&self.entries)?, lines(&self.unrendered)?);
        let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        ensure!(target.is_file() || !target.exists(), "it is not a file");
        let mut draft = tempfile::Builder::new()
            .make_in(target.parent().unwrap_or(&target), |draft| fs::File::create_new(draft))?;
        write!(
            draft,
            "{{\"version\": {VERSION}, \"directory\": {}, ",
            serde_json::json!(place_in_repository())
        )?;
        writeln!(draft, "\"findings\": [{findings}\n], \"unrendered\": [{unrendered}\n]}}")?;
        draft.persist(&target)?;
        Ok(())
    }

    /// Takes its findings out of the outcome, and tells the outcome which entries found no use.
    pub fn apply(&self, outcome: &mut Outcome, scope: &RunScope, lowest_shown: Level) {
        let mut by_subject: HashMap<_, Vec<&BaselineEntry>> = HashMap::default();
        for entry in &self.entries {
            by_subject
                .entry((entry.rule.clone(), entry.object.name.clone()))
                .or_default()
                .push(entry);
        }
        let (mut needed, sets) = (HashSet::default(), &outcome.sets);
        let is_covered = |found: &mut LocatedFinding| {
            let (now, makeup) = (BaselineEntry::of(found), found.makeup.as_deref());
            let renamings = makeup.iter().flat_map(|makeup| &makeup.renamings);
            let names = renamings.filter_map(|renaming| renaming.undo(&now.object.name));
            let subjects =
                names.chain([now.object.name.clone()]).map(|name| (now.rule.clone(), name));
            let covers = |entry: &&BaselineEntry| match makeup {
                Some(makeup) if entry.any_values && entry.set != now.set => {
                    entry.object.kind == now.object.kind && makeup.is_from(entry, sets)
                }
                _ => entry.object == now.object && entry.is_in_set_of(&now, scope),
            };
            let candidates = subjects.filter_map(|subject| by_subject.get(&subject)).flatten();
            let entries: Vec<_> = candidates.copied().filter(covers).collect();
            needed.extend(entries.iter().copied());
            entries.iter().any(|entry| now.note || !entry.note)
        };
        let covered = outcome.findings.extract_if(.., is_covered);
        outcome.in_baseline = covered.filter(|found| found.finding.level >= lowest_shown).count();
        let is_unneeded = |entry: &&BaselineEntry| {
            !needed.contains(entry) && entry.was_looked_for(outcome, scope)
        };
        outcome.unneeded_entries = self.entries.iter().filter(is_unneeded).cloned().collect();
        let renders = |set: &&String| was_looked_at(set, outcome, scope);
        outcome.unneeded_sets = self.unrendered.iter().filter(renders).cloned().collect();
        let unrendered = outcome.omissions.iter_mut().filter(|omission| {
            matches!(omission.severity, Severity::Set | Severity::Broken)
                && self.unrendered.contains(&omission.sets[0])
        });
        for omission in unrendered {
            (omission.severity, outcome.has_accepted_set) = (Severity::Set, true);
        }
    }
}
