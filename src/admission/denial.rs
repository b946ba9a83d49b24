//! Which findings at `deny` refuse a write. The others become warnings.

use super::Knowledge;
use super::write::Write;
use crate::budget::Population;
use crate::engine::{AtAdmission, Finding};
use crate::inventory::Moment;
use crate::model::{Kind, Object};
use crate::policy::RuleId;
use crate::rules::Needs;

impl Write<'_> {
    pub fn can_deny(&self, finding: &Finding) -> bool {
        if self.only_resizes
            || self.object.meta().is_terminating
            // What the old version had is not known, so this may be a repair.
            || matches!(self.old, Some(Object::Unreadable(_)))
            || finding.at_admission == AtAdmission::WarnsOperator
        {
            return false;
        }
        if finding.needs == Needs::Object {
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
            || self.may_miss_pods(finding))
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
            || (finding.rule.blocks_evictions() && RuleId::BLOCKING.into_iter().any(stood_before))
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
                .map(|owner| Object::Workload(self.stored.template_source(owner).clone()))
                .any(|owner| self.engine.fires(self.stored, &owner, rule))
    }

    /// No Pods are cached, so a budget may select more than the workloads known here.
    fn may_miss_pods(&self, finding: &Finding) -> bool {
        let budget = finding.object.as_budget().filter(|_| finding.rule == RuleId::PdbTooTight);
        budget.is_some_and(|budget| {
            Population::of(budget, self.stored, Moment::Lowest).has_unseen_pods()
        })
    }
}
