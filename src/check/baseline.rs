//! Findings that a team has accepted for now. The file's format is a public interface.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use anyhow::{Context, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::{LocatedFinding, Outcome};
use crate::manifest::{display_name, read_text};
use crate::model::ObjectName;
use crate::policy::Level;
use crate::repository::from_working_directory;

const VERSION: u64 = 1;

/// Each entry with whether it was only a note.
#[derive(Default)]
pub struct Baseline(BTreeMap<BaselineEntry, bool>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct BaselineEntry {
    pub set: String,
    /// Not a `RuleId`, so that a later release's rules do no harm.
    pub rule: String,
    pub object: ObjectName,
}

#[derive(Deserialize)]
struct BaselineFile {
    findings: Vec<StoredEntry>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredEntry {
    set: String,
    rule: String,
    object: ObjectName,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    note: bool,
}

impl fmt::Display for BaselineEntry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} on {} in {}", self.rule, self.object, self.set)
    }
}

impl BaselineEntry {
    fn of(found: &LocatedFinding) -> Self {
        let (set, finding) = (found.occurrences[0].set.clone(), &found.finding);
        Self { set, rule: finding.rule.as_str().to_owned(), object: finding.object.id().into() }
    }
}

impl Baseline {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let parse = |text: String| {
            #[derive(Deserialize)]
            struct Versioned {
                version: u64,
            }
            let Versioned { version } = serde_json::from_str(&text)?;
            ensure!(
                version == VERSION,
                "it has version {version}, and this release reads {VERSION}"
            );
            let BaselineFile { findings } = serde_json::from_str(&text)?;
            let entry = |StoredEntry { set, rule, object, note }| {
                (BaselineEntry { set, rule, object }, note)
            };
            Ok(Self(findings.into_iter().map(entry).collect()))
        };
        let baseline = read_text(path).map_err(|cause| anyhow!(cause)).and_then(parse);
        baseline.with_context(|| format!("cannot use the baseline {}", path.display()))
    }

    /// Records the outcome's findings in the file. Its entries for sets that were not judged stay.
    pub fn update(path: &Path, outcome: &Outcome, paths: &[PathBuf]) -> anyhow::Result<Self> {
        ensure!(
            outcome.errors.is_empty(),
            "the baseline was not written, because the input has errors"
        );
        let has_content = path.metadata().is_ok_and(|metadata| metadata.len() > 0);
        let mut baseline = if has_content { Self::read(path)? } else { Self::default() };
        baseline.0.retain(|entry, _| !outcome.speaks_for(&entry.set, paths));
        for found in &outcome.findings {
            *baseline.0.entry(BaselineEntry::of(found)).or_insert(true) &=
                found.finding.level <= Level::Note;
        }
        baseline.write(path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(baseline)
    }

    /// One entry on each line, in order, so that a change is easy to review and to merge.
    fn write(&self, path: &Path) -> anyhow::Result<()> {
        let line = |(entry, &note): (&BaselineEntry, &bool)| {
            let BaselineEntry { set, rule, object } = entry.clone();
            serde_json::to_string(&StoredEntry { set, rule, object, note })
                .map(|json| format!("\n  {json}"))
        };
        let lines: Vec<String> = self.0.iter().map(line).collect::<Result<_, _>>()?;
        let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        ensure!(target.is_file() || !target.exists(), "it is not a file");
        let mut draft = tempfile::Builder::new()
            .make_in(target.parent().unwrap_or(&target), |draft| fs::File::create_new(draft))?;
        writeln!(draft, "{{\"version\": {VERSION}, \"findings\": [{}\n]}}", lines.join(","))?;
        draft.persist(&target)?;
        Ok(())
    }

    /// Takes its findings out of the outcome. An entry for a note does not cover a graver finding.
    pub fn apply(&self, outcome: &mut Outcome, paths: &[PathBuf], lowest_shown: Level) {
        let present: BTreeSet<BaselineEntry> =
            outcome.findings.iter().map(BaselineEntry::of).collect();
        let unneeded = self
            .0
            .keys()
            .filter(|entry| !present.contains(entry) && outcome.speaks_for(&entry.set, paths));
        outcome.unneeded_entries = unneeded.cloned().collect();
        let is_covered = |found: &mut LocatedFinding| {
            let was_note = self.0.get(&BaselineEntry::of(found));
            was_note.is_some_and(|&was_note| !was_note || found.finding.level <= Level::Note)
        };
        let covered = outcome.findings.extract_if(.., is_covered);
        outcome.in_baseline = covered.filter(|found| found.finding.level >= lowest_shown).count();
    }
}

impl Outcome {
    /// Whether it has all findings of the set. That holds too for a set that is gone from `paths`.
    fn speaks_for(&self, set: &str, paths: &[PathBuf]) -> bool {
        let is_under = |path: &PathBuf| match display_name(&from_working_directory(path)).as_str() {
            "." => Path::new(set).is_relative() && !set.starts_with('(') && !set.starts_with(".."),
            directory => Path::new(set).starts_with(directory),
        };
        let is_omitted =
            self.omissions.iter().any(|omission| omission.is_whole_set && omission.sets[0] == set);
        self.errors.is_empty()
            && !is_omitted
            && (self.sets.contains(set) || paths.iter().any(is_under))
    }
}
