//! Runs the rules, and gives what they find its level.

mod enforcement;
mod finding;
mod hand_overs;
mod overlay;
mod sets;
mod unjudged;

use std::cell::LazyCell;

pub use enforcement::AtAdmission;
pub use finding::Finding;
pub use unjudged::{Unjudged, unjudged};

use crate::budget::{OPERATOR_ADVICE, Population, Stance};
use crate::inventory::{Moment, View};
use crate::model::Object;
use crate::policy::{Level, Matches, Policy, RuleId, Subject};
use crate::rules::{
    self, Check, Needs, Problem, Problems, RULES, Rule, Surroundings, WorkloadCase,
};

const FIX_INJECTION: &str =
    "its template lacks this, so change the RuntimeClass or admission step that adds it";

#[derive(Clone, Copy)]
pub struct Engine<'a> {
    pub policy: &'a Policy,
    /// Findings below this level are dropped.
    pub floor: Level,
}

impl Engine<'_> {
    /// The findings on one object, of the checks that need no more than what is `known`.
    pub fn judge(self, view: View, object: &Object, known: Needs) -> Vec<Finding> {
        self.judge_by(RULES.iter().copied(), view, object, known)
    }

    pub fn judge_by(
        self,
        rules: impl Iterator<Item = &'static Rule>,
        view: View,
        object: &Object,
        known: Needs,
    ) -> Vec<Finding> {
        let subject = view.subject(object);
        let in_force = rules.filter(|rule| self.policy.highest_level(rule.id) >= self.floor);
        let problems = self.problems(view, object, &subject, in_force, known);
        let stance = LazyCell::new(|| {
            let (budget, operator) = (object.as_budget()?, self.policy.operator_of(&subject)?);
            Some(Population::of(budget, view, Moment::Lowest).stance_of(operator))
        });
        let findings = problems.into_iter().filter_map(|(rule, needs, mut problem)| {
            let ruling = match *stance {
                None | Some(Stance::CanAct) => self.policy.ruling(rule, &subject),
                Some(_) => self.policy.ruling_without_operator(rule, &subject),
            };
            let level = ruling.level.min(self.ceiling(view, rule, &problem, &subject));
            match &*stance {
                Some(Stance::CanAct) if rule.blocks_evictions() => {
                    problem.fix = OPERATOR_ADVICE.into()
                }
                Some(Stance::Stuck(obstacle)) if rule == RuleId::PdbTooTight => {
                    problem.message = format!("{}, and {}", problem.message, obstacle.cause);
                    (problem.fix, problem.cleared_by_autoscaler) = (obstacle.fix.clone(), None);
                }
                _ if level == Level::Deny && self.was_injected(view, object, rule) => {
                    problem.fix = FIX_INJECTION.into()
                }
                _ => problem.fix = problem.fix.or(self.opting_in(view, object, rule)),
            }
            let at_admission = match *stance {
                Some(Stance::Stuck(_)) if level == Level::Deny => AtAdmission::WarnsOperator,
                _ => AtAdmission::of(level, needs, self.policy),
            };
            let reason = ruling.reason.map(String::from);
            let finding = Finding {
                rule,
                level,
                needs,
                object: object.clone(),
                problem,
                reason,
                at_admission,
                unnamed_related: 0,
            };
            (level >= self.floor && !finding.is_silenced()).then_some(finding)
        });
        findings.collect()
    }

    /// Whether the rule finds anything on the object, at whatever level.
    pub fn fires(self, view: View, object: &Object, rule: RuleId) -> bool {
        let only = std::iter::once(rules::rule(rule));
        !self.problems(view, object, &view.subject(object), only, Needs::WholeSet).is_empty()
    }

    /// Whether the rule finds this very problem on the object.
    pub fn finds(self, view: View, object: &Object, rule: RuleId, problem: &Problem) -> bool {
        let only = std::iter::once(rules::rule(rule));
        let found = self.problems(view, object, &view.subject(object), only, Needs::WholeSet);
        found
            .iter()
            .any(|(.., other)| other.path == problem.path && other.message == problem.message)
    }

    fn problems(
        self,
        view: View,
        object: &Object,
        subject: &Subject,
        rules: impl Iterator<Item = &'static Rule>,
        known: Needs,
    ) -> Vec<(RuleId, Needs, Problem)> {
        let checks = rules.flat_map(|rule| rule.checks.iter().map(move |check| (rule.id, check)));
        let checks = checks.filter(|(_, check)| check.needs() <= known);
        let run = |run_one: &dyn Fn(&Check) -> Problems| {
            let found = checks.flat_map(|(rule, check)| {
                run_one(check).into_iter().map(move |problem| (rule, check.needs(), problem))
            });
            found.filter(|(rule, ..)| !self.is_mended_by_hand_overs(view, object, *rule)).collect()
        };
        match object {
            // The workload whose template it borrows is judged in its place.
            Object::Workload(workload) if workload.template_ref().is_some() => Vec::new(),
            Object::Workload(workload) => {
                let is_cluster_operator = self.policy.is_cluster_operator(subject) == Matches::Yes;
                let case = WorkloadCase {
                    workload,
                    is_movable: view.is_movable(workload),
                    is_cluster_operator,
                };
                let surroundings = Surroundings {
                    view,
                    size: view.size_of(workload, Moment::Lowest),
                    added_delay: self.policy.shutdown_delay_seconds(subject),
                };
                run(&|check| match check {
                    Check::Workload(check) => check(&case),
                    Check::SizedWorkload(check) => check(&case, &surroundings.size),
                    Check::WorkloadWithNeighbours(check) | Check::WorkloadInWholeSet(check) => {
                        check(&case, &surroundings)
                    }
                    _ => Problems::NONE,
                })
            }
            Object::Budget(budget) => {
                let population = LazyCell::new(|| Population::of(budget, view, Moment::Lowest));
                run(&|check| match check {
                    Check::Budget { check, advise: None } => check(budget),
                    Check::Budget { check, advise: Some(advise) } => check(budget)
                        .into_iter()
                        .map(|problem| Problem { fix: advise(&population), ..problem })
                        .collect(),
                    Check::BudgetWithNeighbours(check) | Check::BudgetInWholeSet(check) => {
                        check(&population)
                    }
                    _ => Problems::NONE,
                })
            }
            Object::Service(service) => run(&|check| match check {
                Check::Service(check) => check(service),
                _ => Problems::NONE,
            }),
            _ => Vec::new(),
        }
    }

    /// Whether a Pod has a violation that the template it was made from does not.
    fn was_injected(self, view: View, object: &Object, rule: RuleId) -> bool {
        view.template_holder(object.meta())
            .is_some_and(|holder| !self.fires(view, &Object::Workload(holder.clone()), rule))
    }

    /// Lowers the level when the finding rests on something that we could not look up.
    fn ceiling(self, view: View, rule: RuleId, problem: &Problem, subject: &Subject) -> Level {
        if problem.size_is_foreign || (problem.rests_on_size && !view.is_complete()) {
            return Level::Note;
        }
        // If it is a ClusterOperator after all, the other cordon rule's level holds.
        if rule == RuleId::ToleratesCordon
            && self.policy.is_cluster_operator(subject) == Matches::Undecided
        {
            let as_operator = self.policy.ruling(RuleId::OperatorToleratesCordon, subject);
            return as_operator.level.max(Level::Warn);
        }
        Level::Deny
    }
}
