//! The findings that a write takes part in or causes.

use super::response::Unreviewed;
use super::{Decision, Knowledge};
use crate::budget::{Member, Population};
use crate::engine::{Engine, Finding};
use crate::inventory::{Moment, View};
use crate::model::{Kind, Object};
use crate::policy::{Level, RuleId};
use crate::rules::{self, Needs};

/// Each budget is judged with all of its workloads, so many of both would take quadratic time.
const MOST_BUDGETS: usize = 16;

pub struct Write<'a> {
    pub object: &'a Object,
    pub old: Option<&'a Object>,
    /// Whether it is a write to `/scale` or to an autoscaler.
    pub only_resizes: bool,
    pub stored: View<'a>,
    pub knowledge: Knowledge<'a>,
    pub engine: Engine<'a>,
}

impl<'a> Write<'a> {
    pub fn decision(&self) -> Decision {
        let is_budget = |object: &Object| matches!(object, Object::Budget(_));
        let (mut neighbours, workloads): (Vec<_>, Vec<_>) =
            self.neighbours().into_iter().partition(is_budget);
        let unjudged_budgets = neighbours.len().saturating_sub(MOST_BUDGETS);
        neighbours.truncate(MOST_BUDGETS);
        neighbours.extend(workloads);

        let mut decision = Decision {
            object: Some(self.object.id().clone()),
            is_trial: !self.engine.policy.enforce,
            unjudged: (unjudged_budgets > 0).then_some(Unreviewed::Budgets(unjudged_budgets)),
            ..Decision::default()
        };
        for mut finding in self.findings(&neighbours) {
            if self.is_old_advice(&finding) {
                continue;
            } else if finding.level == Level::Deny && !self.can_deny(&finding) {
                finding.level = Level::Warn;
            } else if finding.level == Level::Deny && self.is_replacement_pod(finding.rule) {
                decision.exempted.push(finding.rule);
                finding.level = Level::Warn;
            }
            if !finding.is_silenced() {
                decision.findings.push(finding);
            }
        }
        decision.contact =
            self.engine.policy.contact.as_ref().filter(|_| decision.has_denials()).cloned();
        decision
    }

    fn after(&self) -> View<'a> {
        self.stored.with(self.object)
    }

    /// Whether rules that need a second object run. Warnings on a controller's pods would reach
    /// the controller and not a person.
    fn reads_neighbours(&self) -> bool {
        matches!(self.knowledge, Knowledge::Current(_))
            && self.object.meta().creator_kind().is_none()
    }

    fn findings(&self, neighbours: &[Object]) -> Vec<Finding> {
        let (engine, view) = (self.engine, self.after());
        if !self.reads_neighbours() {
            let is_controllers_pod = self.object.meta().creator_kind().is_some();
            let floor = if is_controllers_pod { Level::Deny } else { engine.floor };
            return Engine { floor, ..engine }.judge(view, self.object, Needs::Object);
        }
        let mut findings = engine.judge(view, self.object, Needs::Neighbours);
        for neighbour in neighbours {
            // No Pods are cached, so a budget's count of them would be wrong.
            let found = if self.object.id().kind == Kind::POD {
                engine.judge_by(
                    [rules::rule(RuleId::PdbOverlap)].into_iter(),
                    view,
                    neighbour,
                    Needs::Neighbours,
                )
            } else {
                engine.judge(view, neighbour, Needs::Neighbours)
            };
            for finding in found {
                // Each of two overlapping budgets reports the other.
                let is_mirrored = finding.rule == RuleId::PdbOverlap
                    && (findings.iter()).any(|earlier| {
                        earlier.rule == finding.rule && earlier.involves(neighbour.id())
                    });
                if !is_mirrored {
                    findings.push(finding);
                }
            }
        }
        findings.retain(|finding| self.takes_part_in(finding));
        findings
    }

    /// The objects whose findings the write can change, by joining them or by leaving them.
    fn neighbours(&self) -> Vec<Object> {
        if !self.reads_neighbours() {
            return Vec::new();
        }
        let view = self.after();
        let budgets = |workload| view.each_budget_matching(workload).cloned().map(Object::Budget);
        let mut neighbours = Vec::new();
        for version in self.old.into_iter().chain([self.object]) {
            if let Some(target) = version.referenced_workload().and_then(|id| view.workload(&id)) {
                let target = view.template_source(target);
                neighbours.extend(budgets(target).chain([Object::Workload(target.clone())]));
            }
            match version {
                Object::Workload(workload) => neighbours.extend(budgets(workload)),
                Object::Budget(budget) => neighbours.extend(
                    Population::of(budget, view, Moment::Lowest).members.iter().map(Member::object),
                ),
                _ => {}
            }
        }
        neighbours.sort_by(|a, b| a.id().cmp(b.id()));
        neighbours.dedup_by(|a, b| a.id() == b.id());
        neighbours
    }

    fn takes_part_in(&self, finding: &Finding) -> bool {
        let is_affected = !self.only_resizes || finding.problem.rests_on_size;
        (is_affected && finding.involves(self.object.id()))
            || !self.stood_before(&finding.object, finding.rule)
    }

    /// Whether it is a warning whose cause this update has not touched.
    fn is_old_advice(&self, Finding { object, rule, level, problem, .. }: &Finding) -> bool {
        *level == Level::Warn
            && self.old.is_some()
            && self
                .before(object)
                .is_some_and(|(view, it)| self.engine.finds(view, it, *rule, problem))
    }

    /// Whether the rule found something on the object before this write.
    pub fn stood_before(&self, object: &Object, rule: RuleId) -> bool {
        self.before(object).is_some_and(|(view, object)| self.engine.fires(view, object, rule))
    }

    /// The cluster and the object as they were. None if this write creates the object.
    fn before<'o>(&'o self, object: &'o Object) -> Option<(View<'o>, &'o Object)> {
        let view = self.old.map_or(self.stored, |old| self.stored.with(old));
        Some((view, if object.id() == self.object.id() { self.old? } else { object }))
    }
}
