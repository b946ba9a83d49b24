//! The findings that the hand-over webhook makes untrue.

use std::sync::Arc;

use super::Engine;
use crate::budget::Population;
use crate::evacuation::{Consent, check_consent, check_sharing};
use crate::fix::Remedy;
use crate::inventory::{Moment, View};
use crate::model::{Annotations, Kind, Object, TEMPLATE_HASH_LABEL, Workload};
use crate::policy::RuleId;
use crate::scheduling::NodeRules;

impl Engine<'_> {
    pub(super) fn is_mended_by_hand_overs(self, view: View, object: &Object, rule: RuleId) -> bool {
        self.hand_over_consent(view, object, rule) == Some(Consent::OptedIn)
    }

    /// The advice to opt in, where that is all that is missing.
    pub(super) fn opting_in(self, view: View, object: &Object, rule: RuleId) -> Option<Remedy> {
        let advice = || format!("annotate the Deployment {}: \"true\"", Annotations::HAND_OVER);
        self.hand_over_consent(view, object, rule).map(|_| advice().into())
    }

    /// None where hand-overs cannot mend the rule's finding.
    fn hand_over_consent(self, view: View, object: &Object, rule: RuleId) -> Option<Consent> {
        match (rule, object) {
            (RuleId::SingleReplica, Object::Workload(workload)) => self.consent_of(view, workload),
            (RuleId::PdbTooTight, Object::Budget(budget)) => {
                let population = Population::of(budget, view, Moment::Lowest);
                let census = population.census();
                // A hand-over adds one pod.
                census.pods.filter(|&pods| pods >= census.limit.desired_healthy(census.scale))?;
                let members = population.members.iter().filter(|it| it.selected != Some(0));
                members.map(|member| self.consent_of(view, member.sample)).min()?
            }
            _ => None,
        }
    }

    /// As far as the workload and its namespace's objects tell.
    fn consent_of<'a>(self, view: View<'a>, workload: &'a Arc<Workload>) -> Option<Consent> {
        let Self { policy, .. } = self;
        let is_installed = policy.hand_over_installed.unwrap_or_else(|| {
            policy.opts_in_to_hand_overs(&view.subject_of(&workload.meta, workload.pod_labels()))
        });
        let is_selected_by_hash = |pod: &Arc<Workload>| {
            let services = view.services_selecting(pod.pod_labels());
            let of_budgets = view.each_budget_matching(pod).filter_map(|it| it.selector.clone());
            let mut selectors = services.iter().filter_map(|it| it.selector()).chain(of_budgets);
            selectors.any(|selector| selector.reads(TEMPLATE_HASH_LABEL))
        };
        let applies = is_installed
            && workload.kind() == Kind::DEPLOYMENT
            && check_sharing(view.inventory, workload).is_ok()
            && view.each_budget_matching(workload).nth(1).is_none()
            && !view.pods_of(workload).into_iter().chain([workload]).any(is_selected_by_hash)
            && workload.spec.node_name.is_none()
            && workload.spec.only_node().is_none()
            && !NodeRules::of(&workload.spec).tolerates_cordon();
        check_consent(view, policy, workload, workload).ok().filter(|_| applies)
    }
}
