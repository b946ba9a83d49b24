//! Findings that a team has accepted for now. The file's format is a public interface.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use anyhow::{Context, anyhow, ensure};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::{LocatedFinding, Outcome};
use crate::manifest::read_text;
use crate::model::ObjectName;
use crate::policy::Level;
use crate::repository::{Exclusions, PLAIN_FILES, name_from_working_directory};

const VERSION: u64 = 1;

#[derive(Default, Deserialize)]
pub struct Baseline {
    #[serde(rename = "findings")]
    entries: BTreeSet<BaselineEntry>,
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
}

/// What a run was asked to look at.
pub struct Scope<'a> {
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
        }
    }

    /// `other` has the same rule and object.
    fn is_in_set_of(&self, other: &Self, scope: &Scope) -> bool {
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
    fn was_looked_for(&self, outcome: &Outcome, scope: &Scope) -> bool {
        let is_omitted = outcome
            .omissions
            .iter()
            .any(|omission| omission.is_whole_set && omission.sets[0] == self.set);
        let is_in_scope = match &self.file {
            Some(file) => scope.covers(file),
            None => outcome.sets.contains(&self.set) || scope.covers(&self.set),
        };
        is_in_scope && !is_omitted && outcome.errors.is_empty()
    }
}

impl Scope<'_> {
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
            let mut steps_below_root =
                path.ancestors().take_while(|step| *step != root && *step != Path::new(""));
            is_under && !steps_below_root.any(|step| self.exclusions.matches(&root, step))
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
                version == VERSION,
                "it has version {version}, and this release reads {VERSION}"
            );
            Ok(serde_json::from_str(&text)?)
        };
        let baseline = read_text(path).map_err(|cause| anyhow!(cause)).and_then(parse);
        baseline.with_context(|| format!("cannot use the baseline {}", path.display()))
    }

    /// Records the outcome's findings in the file. Its entries for what was not judged stay.
    pub fn update(path: &Path, outcome: &Outcome, scope: &Scope) -> anyhow::Result<Self> {
        ensure!(
            outcome.errors.is_empty(),
            "the baseline was not written, because the input has errors"
        );
        let has_content = path.metadata().is_ok_and(|metadata| metadata.len() > 0);
        let mut baseline = if has_content { Self::read(path)? } else { Self::default() };
        baseline.entries.retain(|entry| !entry.was_looked_for(outcome, scope));
        baseline.entries.extend(outcome.findings.iter().map(BaselineEntry::of));
        baseline.write(path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(baseline)
    }

    /// One entry on each line, in order, so that a change is easy to review and to merge.
    fn write(&self, path: &Path) -> anyhow::Result<()> {
        let line = |entry| serde_json::to_string(entry).map(|json| format!("\n  {json}"));
        let lines: Vec<String> = self.entries.iter().map(line).collect::<Result<_, _>>()?;
        let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        ensure!(target.is_file() || !target.exists(), "it is not a file");
        let mut draft = tempfile::Builder::new()
            .make_in(target.parent().unwrap_or(&target), |draft| fs::File::create_new(draft))?;
        writeln!(draft, "{{\"version\": {VERSION}, \"findings\": [{}\n]}}", lines.join(","))?;
        draft.persist(&target)?;
        Ok(())
    }

    /// Takes its findings out of the outcome, and tells the outcome which entries found no use.
    pub fn apply(&self, outcome: &mut Outcome, scope: &Scope, lowest_shown: Level) {
        let mut by_subject: HashMap<_, Vec<&BaselineEntry>> = HashMap::default();
        for entry in &self.entries {
            by_subject.entry((entry.rule.clone(), entry.object.clone())).or_default().push(entry);
        }
        let mut needed = HashSet::default();
        let is_covered = |found: &mut LocatedFinding| {
            let now = BaselineEntry::of(found);
            let candidates =
                by_subject.get(&(now.rule.clone(), now.object.clone())).into_iter().flatten();
            let entries = candidates.copied().filter(|entry| entry.is_in_set_of(&now, scope));
            needed.extend(entries.clone());
            entries.into_iter().any(|entry| now.note || !entry.note)
        };
        let covered = outcome.findings.extract_if(.., is_covered);
        outcome.in_baseline = covered.filter(|found| found.finding.level >= lowest_shown).count();
        let is_unneeded = |entry: &&BaselineEntry| {
            !needed.contains(entry) && entry.was_looked_for(outcome, scope)
        };
        outcome.unneeded_entries = self.entries.iter().filter(is_unneeded).cloned().collect();
    }
}
