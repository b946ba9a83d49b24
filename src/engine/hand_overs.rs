//! The findings that the hand-over webhook makes untrue.

use super::Engine;
use crate::budget::{Member, Population};
use crate::evacuation::{Consent, check_consent, check_sharing};
use crate::inventory::{Moment, View};
use crate::model::{Kind, Object, Workload};
use crate::policy::RuleId;
use crate::scheduling::NodeRules;

impl Engine<'_> {
    pub(super) fn is_mended_by_hand_overs(self, view: View, object: &Object, rule: RuleId) -> bool {
        match (rule, object) {
            (RuleId::SingleReplica, Object::Workload(workload)) => {
                self.is_handed_over(view, workload)
            }
            (RuleId::PdbTooTight, Object::Budget(budget)) => {
                let population = Population::of(budget, view, Moment::Lowest);
                let census = population.census();
                let is_handed_over = |member: &Member| {
                    member.selected == Some(0) || self.is_handed_over(view, member.sample)
                };
                // A hand-over adds one pod.
                census.pods.is_some_and(|pods| pods >= census.limit.desired_healthy(census.scale))
                    && !population.members.is_empty()
                    && population.members.iter().all(is_handed_over)
            }
            _ => false,
        }
    }

    /// As far as the workload and its namespace's objects tell.
    fn is_handed_over(self, view: View, workload: &Workload) -> bool {
        let Self { policy, .. } = self;
        let is_installed = policy.hand_over_installed.unwrap_or_else(|| {
            policy.opts_in_to_hand_overs(&view.subject_of(&workload.meta, workload.pod_labels()))
        });
        is_installed
            && workload.kind() == Kind::DEPLOYMENT
            && check_consent(view, policy, workload, workload) == Ok(Consent::OptedIn)
            && check_sharing(view.inventory, workload).is_ok()
            && view.each_budget_matching(workload).nth(1).is_none()
            && workload.spec.node_name.is_none()
            && workload.spec.only_node().is_none()
            && !NodeRules::of(&workload.spec).tolerates_cordon()
    }
}
