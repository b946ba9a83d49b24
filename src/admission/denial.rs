//! Which findings at `deny` refuse a write. The others become warnings.

use super::Knowledge;
use super::write::Write;
use crate::engine::{Finding, is_one_object};
use crate::inventory::View;
use crate::model::{Amount, Kind, Limit, Object};
use crate::policy::RuleId;
use crate::rules;

/// The rules that say that a budget lets no pod go.
const BLOCKING_BUDGET_RULES: [RuleId; 4] = [
    RuleId::PdbAllowsNoDisruption,
    RuleId::PdbTooTight,
    RuleId::PdbOverlap,
    RuleId::PdbUnscalablePods,
];

impl Write<'_> {
    pub fn can_deny(&self, finding: &Finding) -> bool {
        if self.only_resizes || self.object.meta().is_terminating {
            return false;
        }
        if is_one_object(rules::rule(finding.rule)) {
            self.introduces(finding)
        } else {
            self.engine.policy.deny_across_objects && self.causes(finding)
        }
    }

    /// For a rule that needs one object.
    fn introduces(&self, finding: &Finding) -> bool {
        let selects_other_pods = matches!(
            (self.object, self.old),
            (Object::Budget(new), Some(Object::Budget(old))) if new.selector != old.selector
        );
        finding.object.id() == self.object.id()
            && (selects_other_pods || !self.stood_before(&finding.object, finding.rule))
    }

    /// For a rule that needs a second object.
    fn causes(&self, finding: &Finding) -> bool {
        let meta = self.object.meta();
        let is_controllers_pod = meta.id.kind == Kind::POD && meta.controller().is_some();
        // A workload that leaves a budget or goes to 0 is as good as deleted.
        let has_left = !finding.involves(&meta.id);
        !(is_controllers_pod
            || has_left
            || self.adds_replicas()
            || self.may_be_repair(finding)
            || may_miss_pods(finding, self.stored))
    }

    /// Refusing to wake a workload from 0 would keep it down.
    fn adds_replicas(&self) -> bool {
        let versions = self.object.as_workload().zip(self.old.and_then(Object::as_workload));
        versions.is_some_and(|(new, old)| {
            new.replicas > old.replicas && new.pod_labels() == old.pod_labels()
        })
    }

    /// A budget that blocked already may take several writes to mend, and break another rule on
    /// the way.
    fn may_be_repair(&self, finding: &Finding) -> bool {
        let stood_before = |rule| self.stood_before(&finding.object, rule);
        stood_before(finding.rule)
            || (BLOCKING_BUDGET_RULES.contains(&finding.rule)
                && BLOCKING_BUDGET_RULES.into_iter().any(stood_before))
    }

    /// Whether this is a Pod whose refusal could take down a workload that is already stored.
    pub fn is_replacement_pod(&self, rule: RuleId) -> bool {
        let meta = self.object.meta();
        if matches!(self.knowledge, Knowledge::NotWatching)
            || self.engine.policy.refuse_existing_workloads
            || meta.id.kind != Kind::POD
            || meta.is_stored
            || meta.controller().is_none()
        {
            return false;
        }
        // The cache may be behind, or hold no controllers of that kind. And a repaired StatefulSet
        // can still make pods from its old template, which the cache does not hold.
        let template_is_unknown = self.stored.template_holder(meta).is_none();
        template_is_unknown
            || (self.stored.ancestors(meta))
                .any(|owner| self.engine.fires(self.stored, &Object::Workload(owner.clone()), rule))
    }
}

/// No Pods are cached, so a budget may select more than the workloads known here. Neither a refusal
/// nor an alert may rest on that. The budget's own status tells, when compared with what is `stored`.
pub fn may_miss_pods(finding: &Finding, stored: View) -> bool {
    let Object::Budget(budget) = &finding.object else { return false };
    match (finding.rule, budget.limit) {
        (RuleId::PdbSelectsNothing, _) => true,
        (RuleId::PdbTooTight, Limit::MinAvailable(Amount::Pods(_))) => {
            let members = stored.population(budget).members;
            let known: u64 = members.iter().map(|member| u64::from(member.workload.replicas)).sum();
            budget.observed_healthy_pods > known
        }
        _ => false,
    }
}
