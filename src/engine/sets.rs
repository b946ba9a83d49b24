//! Judges a whole set of objects, so that each problem is reported once and on the object to fix.

use std::sync::Arc;

use foldhash::HashSet;

use super::{Engine, Finding};
use crate::inventory::{Inventory, View};
use crate::model::{Object, Phase, Workload};
use crate::policy::Level;
use crate::rules::Needs;

impl Engine<'_> {
    /// By object.
    pub fn judge_set(self, inventory: &Inventory) -> Vec<Finding> {
        self.judge_set_where(inventory, |_| true)
    }

    pub(super) fn judge_set_where(
        self,
        inventory: &Inventory,
        keep: impl Fn(&Finding) -> bool,
    ) -> Vec<Finding> {
        inventory
            .namespaces()
            .flat_map(|name| self.judge_namespace(inventory.view(name), &keep))
            .collect()
    }

    /// `keep` sees each finding with all of its related objects.
    pub fn judge_namespace(self, view: View, keep: impl Fn(&Finding) -> bool) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut reported = HashSet::default();
        for object in view.objects() {
            let workload = object.as_workload();
            if workload.is_some_and(|workload| {
                workload.phase == Phase::Finished || workload.meta.is_terminating
            }) {
                continue;
            }
            let found = match workload.and_then(|workload| speaker_for(view, workload)) {
                None => self.judge(view, object, Needs::WholeSet),
                Some(speaker) => {
                    let mut found = self.beyond(speaker, view, object);
                    found.retain(|finding| reported.insert((&speaker.meta.id, finding.rule)));
                    found
                }
            };
            findings.extend(found.into_iter().filter(&keep).map(Finding::trimmed));
        }
        findings
    }

    /// The findings on an object that its `speaker` does not show.
    fn beyond(self, speaker: &Arc<Workload>, view: View, object: &Object) -> Vec<Finding> {
        let is_pod = object.as_workload().is_some_and(|workload| workload.is_pod());
        let mut found = if !speaker.kind().has_template() {
            // The operator adds to what its resource says, and sets only the size as it is told.
            self.judge(view, object, Needs::WholeSet)
                .into_iter()
                .filter(|finding| !finding.problem.rests_on_size)
                .collect()
        } else if is_pod {
            // Something else may have given the pod a violation that the webhook would refuse.
            Self { floor: Level::Deny, ..self }.judge(view, object, Needs::Object)
        } else {
            Vec::new()
        };
        found.retain(|finding| !self.fires(view, &Object::Workload(speaker.clone()), finding.rule));
        found
    }
}

/// The workload whose findings stand for this one's: the last creator that has a whole template,
/// else the operator's resource.
fn speaker_for<'a>(view: View<'a>, workload: &'a Workload) -> Option<&'a Arc<Workload>> {
    let ancestors = view.ancestors(&workload.meta).map(|ancestor| view.template_source(ancestor));
    // A Rollout whose template was not found has nothing to say.
    ancestors
        .filter(|ancestor| ancestor.template_ref().is_none())
        .max_by_key(|ancestor| ancestor.kind().has_template())
}
