//! What level each rule has for an object, and what its pods are given.

mod emptied;
mod file;
mod matching;
mod operator_states;
mod rule_id;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use file::{Operator, Profile, Trusted};
use file::{Override, ParsedFile, PolicyFile, TolerationSettings};
pub use matching::{Match, Matches, Parent, Subject};
pub use operator_states::{OperatorEffect, StateRow, Switch};
pub use rule_id::{Level, RuleId};
use strum::IntoEnumIterator;

use crate::document::{self, Cursor, decode_text};
use crate::model::toleration::DEFAULT_SECONDS;
use crate::model::{Declaration, Kind, Kinds};

#[derive(Debug, Default)]
pub struct Policy {
    levels: BTreeMap<RuleId, Level>,
    /// By rule: the highest level that it has for any object.
    highest_levels: Vec<Level>,
    pub cluster_operators: Vec<Match>,
    pub refuse_existing_workloads: bool,
    pub kinds: Kinds,
    pub enforce: bool,
    pub deny_across_objects: bool,
    hand_over: bool,
    pub hand_over_installed: Option<bool>,
    shutdown_delay_seconds: u16,
    pub contact: Option<String>,
    pub exclude: Vec<String>,
    pub base_tolerations: Tolerations,
    pub operator_states: Vec<StateRow>,
    /// In a user's policy, how many of those come from its profile.
    built_in_states: Option<usize>,
    pub trusted: Trusted,
    overrides: Vec<Override>,
    /// What loaded, and is probably not what its author meant.
    pub warnings: Vec<PolicyError>,
}

pub enum PolicySource {
    Profile(Profile),
    File(PathBuf),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tolerations {
    pub not_ready_seconds: u32,
    pub unreachable_seconds: u32,
    pub templates: bool,
}

/// A rule's level for one object.
#[derive(Debug, Clone, Copy)]
pub struct Ruling<'a> {
    pub level: Level,
    /// The `reason` of the override that set it.
    pub reason: Option<&'a str>,
}

#[derive(Debug, thiserror::Error)]
#[error("{file}:{line}:{column}: {cause}")]
pub struct PolicyError {
    file: String,
    line: usize,
    column: usize,
    cause: String,
}

impl Policy {
    /// Reads a user's file, called `name` in errors, and lays it over the profile that it extends.
    pub fn parse(name: &str, bytes: Vec<u8>) -> Result<Self, PolicyError> {
        let text = decode_text(bytes).map_err(|error| {
            PolicyError::new(name, "", &document::Error::at(0, error.to_string()))
        })?;
        let place = |error: document::Error| PolicyError::new(name, &text, &error);
        let parsed = ParsedFile::parse(&text).map_err(place)?;
        let profile = Self::profile(parsed.file.extends.unwrap_or(Profile::Default))?;
        parsed.check_kind_names(profile.kinds).map_err(place)?;
        let warnings = parsed.warnings.into_iter().map(place).collect();
        let built_in_states = Some(profile.operator_states.len());
        Ok(Self { warnings, built_in_states, ..profile.overlaid(parsed.file) })
    }

    pub fn profile(profile: Profile) -> Result<Self, PolicyError> {
        let place = |error| PolicyError::new("built-in policy", profile.text(), &error);
        let file = ParsedFile::parse(profile.text()).map_err(place)?.file;
        Ok(file.extends.map(Self::profile).transpose()?.unwrap_or_default().overlaid(file))
    }

    pub fn is_users_state(&self, row: usize) -> bool {
        self.built_in_states.is_some_and(|count| row >= count)
    }

    fn overlaid(mut self, file: PolicyFile) -> Self {
        self.levels.extend(file.rules.unwrap_or_default());
        self.overrides.extend(file.overrides.unwrap_or_default());
        let mut declarations: Vec<Declaration> =
            self.kinds.all().filter_map(Kind::declaration).cloned().collect();
        for new in file.workloads.unwrap_or_default() {
            declarations.retain(|old| (&old.group, &old.kind) != (&new.group, &new.kind));
            declarations.push(new);
        }
        self.operator_states.extend(file.operator_states.unwrap_or_default());
        self.trusted.extend(file.trusted.unwrap_or_default());
        // An object is read in one way, and a workload matters more.
        let mut states = operator_states::kinds_of(&self.operator_states);
        states.retain(|state| {
            declarations.iter().all(|it| (&it.group, &it.kind) != (&state.group, &state.kind))
        });
        let highest_level = |rule| {
            let overridden =
                self.overrides.iter().filter_map(|entry| entry.rules.get(&rule).copied());
            overridden.fold(self.base_level(rule), Level::max)
        };
        Self {
            highest_levels: RuleId::iter().map(highest_level).collect(),
            cluster_operators: file.cluster_operators.unwrap_or(self.cluster_operators),
            refuse_existing_workloads: (file.refuse_existing_workloads)
                .unwrap_or(self.refuse_existing_workloads),
            kinds: Kinds::declare(&declarations, &states),
            enforce: file.enforce.unwrap_or(self.enforce),
            deny_across_objects: file.deny_across_objects.unwrap_or(self.deny_across_objects),
            hand_over: file.hand_over.unwrap_or(self.hand_over),
            hand_over_installed: file.hand_over_installed.or(self.hand_over_installed),
            shutdown_delay_seconds: (file.shutdown_delay_seconds)
                .unwrap_or(self.shutdown_delay_seconds),
            contact: file.contact.or(self.contact),
            exclude: file.exclude.unwrap_or_default(),
            base_tolerations: self.base_tolerations.overlaid(file.tolerations.unwrap_or_default()),
            ..self
        }
    }

    /// The level outside any override.
    pub fn base_level(&self, rule: RuleId) -> Level {
        self.levels.get(&rule).copied().unwrap_or(Level::Off)
    }

    /// The overrides that set the rule's level, in order, with the level that each sets.
    pub fn exceptions(&self, rule: RuleId) -> impl Iterator<Item = (Level, &Match)> {
        self.overrides
            .iter()
            .filter_map(move |entry| Some((*entry.rules.get(&rule)?, &entry.r#match)))
    }

    /// The highest level that the rule has for any object.
    pub fn highest_level(&self, rule: RuleId) -> Level {
        self.highest_levels[rule as usize]
    }

    pub fn operator_of(&self, subject: &Subject) -> Option<Operator> {
        let mut entries = self.overrides.iter().rev().filter(|entry| entry.operator.is_some());
        entries.find(|entry| entry.r#match.test(subject) == Matches::Yes)?.operator
    }

    pub fn opts_in_to_hand_overs(&self, deployment: &Subject) -> bool {
        let mut latest_first = self.overrides.iter().rev();
        let overridden = latest_first.find_map(|entry| match entry.r#match.test(deployment) {
            Matches::Yes => entry.hand_over,
            // Nothing is opted in on a guess.
            Matches::Undecided => entry.hand_over.filter(|opts_in| !opts_in),
            Matches::No => None,
        });
        overridden.unwrap_or(self.hand_over)
    }

    /// How many of a workload's `size` pods must be ready for it to serve, by one of them.
    pub fn pods_needed(&self, pod: &Subject, size: u32) -> u32 {
        let needs_majority = self.overrides.iter().rev().find_map(|entry| {
            let needs_it = entry.needs_majority?;
            let answer = entry.r#match.test(pod);
            // A guess errs on the safe side.
            (answer == Matches::Yes || (answer == Matches::Undecided && needs_it))
                .then_some(needs_it)
        });
        match pod.meta.pod_group() {
            Some(group) => group.size.max(1),
            None if needs_majority == Some(true) => size / 2 + 1,
            None => 1,
        }
    }

    pub fn shutdown_delay_seconds(&self, pods: &Subject) -> u16 {
        let mut latest_first = self.overrides.iter().rev();
        let overridden = latest_first.find_map(|entry| {
            entry.shutdown_delay_seconds.filter(|_| entry.r#match.test(pods) == Matches::Yes)
        });
        overridden.unwrap_or(self.shutdown_delay_seconds)
    }

    pub fn ruling(&self, rule: RuleId, subject: &Subject) -> Ruling<'_> {
        self.ruling_by(self.overrides.iter(), rule, subject)
    }

    /// For a budget whose operator cannot open it.
    pub fn ruling_without_operator(&self, rule: RuleId, subject: &Subject) -> Ruling<'_> {
        self.ruling_by(
            self.overrides.iter().filter(|entry| entry.operator.is_none()),
            rule,
            subject,
        )
    }

    fn ruling_by<'p>(
        &self,
        overrides: impl Iterator<Item = &'p Override>,
        rule: RuleId,
        subject: &Subject,
    ) -> Ruling<'p> {
        let mut ruling = Ruling { level: self.base_level(rule), reason: None };
        for entry in overrides {
            let Some(&level) = entry.rules.get(&rule) else { continue };
            match entry.r#match.test(subject) {
                Matches::Yes => ruling = Ruling { level, reason: entry.reason.as_deref() },
                // Nothing is refused on a guess.
                Matches::Undecided if level < Level::Deny => {
                    ruling.level = ruling.level.min(Level::Warn);
                }
                Matches::Undecided | Matches::No => {}
            }
        }
        ruling
    }

    pub fn is_cluster_operator(&self, subject: &Subject) -> Matches {
        self.cluster_operators.iter().map(|entry| entry.test(subject)).max().unwrap_or(Matches::No)
    }

    pub fn tolerations(&self, subject: &Subject) -> Tolerations {
        let entries = self
            .overrides
            .iter()
            .filter(|entry| entry.tolerations != TolerationSettings::default());
        entries
            .filter(|entry| entry.r#match.test(subject) == Matches::Yes)
            .fold(self.base_tolerations, |settings, entry| settings.overlaid(entry.tolerations))
    }

    /// The overrides that change tolerations, with the settings that each gives by itself.
    pub fn toleration_exceptions(&self) -> impl Iterator<Item = (Tolerations, &Match)> {
        let entries = self
            .overrides
            .iter()
            .filter(|entry| entry.tolerations != TolerationSettings::default());
        entries.map(|entry| (self.base_tolerations.overlaid(entry.tolerations), &entry.r#match))
    }

    pub fn reads_namespace_labels(&self) -> bool {
        let overridden = self.overrides.iter().map(|entry| &entry.r#match);
        overridden.chain(&self.cluster_operators).any(Match::reads_namespace_labels)
    }
}

impl PolicyError {
    fn new(file: &str, text: &str, error: &document::Error) -> Self {
        let document::Position { line, column } = Cursor::new(text).seek(error.offset());
        Self { file: file.to_owned(), line, column, cause: error.to_string() }
    }
}

impl Default for Tolerations {
    fn default() -> Self {
        Self {
            not_ready_seconds: DEFAULT_SECONDS,
            unreachable_seconds: DEFAULT_SECONDS,
            templates: false,
        }
    }
}

impl Tolerations {
    fn overlaid(self, settings: TolerationSettings) -> Self {
        Self {
            not_ready_seconds: settings.not_ready_seconds.unwrap_or(self.not_ready_seconds),
            unreachable_seconds: settings.unreachable_seconds.unwrap_or(self.unreachable_seconds),
            templates: settings.templates.unwrap_or(self.templates),
        }
    }
}
