//! Output formats, one file each. Everything that came from the input goes through `text::plain`.

pub mod descheduler;
pub mod forecast_json;
pub mod forecast_text;
pub mod github;
pub mod json;
mod patches;
pub mod policy_summary;
pub mod rule_docs;
pub mod sarif;
pub mod text;

pub use patches::Kubectl;

use crate::engine::{Finding, Unjudged};
use crate::manifest::{InputError, Location, Manifests};
use crate::model::ObjectId;
use crate::policy::Level;
use crate::text::{count, listing, listing_of, plain};

/// How many related objects of a finding are shown with their source.
const LOCATED_RELATED: usize = 3;

/// The result of `check`.
pub struct Report<'a> {
    pub objects: usize,
    /// By file and line, then by object and rule.
    pub entries: Vec<LocatedFinding<'a>>,
    pub hidden_notes: usize,
    pub errors: &'a [InputError],
    pub unjudged: &'a [Unjudged],
    pub kubectl: Kubectl,
}

pub struct LocatedFinding<'a> {
    pub finding: &'a Finding,
    pub location: Option<Location<'a>>,
    pub related: Vec<(&'a ObjectId, Option<Location<'a>>)>,
}

impl<'a> Report<'a> {
    pub fn new(
        findings: &'a [Finding],
        unjudged: &'a [Unjudged],
        manifests: &'a Manifests,
        objects: usize,
        lowest: Level,
        kubectl: Kubectl,
    ) -> Self {
        let shown: Vec<&Finding> =
            findings.iter().filter(|finding| finding.level >= lowest).collect();
        let related =
            |finding: &'a Finding| finding.problem.related.iter().map(|object| object.id());
        let fields = shown.iter().flat_map(|&finding| {
            let names = related(finding).take(LOCATED_RELATED).map(|id| (id, "metadata.name"));
            std::iter::once((finding.object.id(), finding.problem.path.as_str())).chain(names)
        });
        let mut locations = manifests.locate(&fields.collect::<Vec<_>>()).into_iter();
        let entries = shown.iter().map(|&finding| LocatedFinding {
            finding,
            location: locations.next().flatten(),
            related: (related(finding).enumerate())
                .map(|(index, id)| {
                    (id, (index < LOCATED_RELATED).then(|| locations.next()?).flatten())
                })
                .collect(),
        });
        let mut entries: Vec<LocatedFinding> = entries.collect();
        entries.sort_by_key(|LocatedFinding { finding, location, .. }| {
            (
                location.as_ref().map(|location| (location.file, location.position)),
                finding.object.id(),
                finding.rule,
            )
        });
        Self {
            objects,
            hidden_notes: findings.len() - shown.len(),
            entries,
            errors: &manifests.errors,
            unjudged,
            kubectl,
        }
    }

    pub fn summary(&self) -> String {
        let at = |level| self.entries.iter().filter(|entry| entry.finding.level == level).count();
        let counts =
            [(at(Level::Deny), "denial"), (at(Level::Warn), "warning"), (at(Level::Note), "note")];
        let found: Vec<_> =
            counts.into_iter().filter(|&(n, _)| n > 0).map(|(n, noun)| count(n, noun)).collect();
        let found =
            if found.is_empty() { "No denials or warnings".to_owned() } else { found.join(", ") };
        let mut summary = format!("{found} in {}", count(self.objects, "object"));
        if self.hidden_notes > 0 {
            summary +=
                &format!("; {} hidden (--notes shows them)", count(self.hidden_notes, "note"));
        }
        if !self.errors.is_empty() {
            summary += &format!("; {} in the input", count(self.errors.len(), "error"));
        }
        if !self.unjudged.is_empty() {
            summary += &plain(&format!(
                "; not judged: {}",
                listing(self.unjudged.iter().map(Unjudged::subject))
            ));
        }
        summary + "."
    }
}

impl LocatedFinding<'_> {
    /// The whole finding as one paragraph, for formats that have a single message.
    fn paragraph(&self) -> String {
        let Finding { object, problem, unnamed_related, .. } = self.finding;
        let at_admission = self
            .finding
            .unenforced()
            .map(|effect| format!(". The webhook {}", effect.describe()))
            .unwrap_or_default();
        let related = listing_of(self.related.iter().map(|(id, _)| id), *unnamed_related);
        let related = if related.is_empty() { related } else { format!(" ({related})") };
        format!(
            "{} {}: {}{related}. Fix: {}{at_admission}",
            object.id(),
            problem.path,
            problem.message,
            problem.fix
        )
    }
}
