//! Runs the rules, and gives what they find its level.

mod overlay;

use foldhash::HashSet;

use crate::inventory::{Inventory, View};
use crate::model::{Object, ObjectId, Phase};
use crate::policy::{Answer, Level, Policy, RuleId, Subject};
use crate::rules::{self, AtAdmission, BudgetCase, Check, Problem, RULES, Rule, WorkloadCase};

const FIX_INJECTION: &str =
    "its template lacks this, so change the RuntimeClass or admission step that adds it";

#[derive(Debug, Clone)]
pub struct Finding {
    pub rule: RuleId,
    pub level: Level,
    pub object: Object,
    pub problem: Problem,
    /// Why the policy gives it another level than the rule's own.
    pub reason: Option<String>,
    /// Set on a denial that the webhook would not enforce.
    pub unenforced: Option<AtAdmission>,
}

impl Finding {
    /// Its own object, then the related ones.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        std::iter::once(&self.object).chain(&self.problem.related)
    }

    pub fn involves(&self, id: &ObjectId) -> bool {
        self.objects().any(|object| object.id() == id)
    }

    /// Any object that takes part can silence it, so that every write gets the same answer.
    pub fn is_silenced(&self) -> bool {
        let annotations = self.objects().flat_map(|object| {
            let of_pods = object.as_workload().map(|workload| workload.pod_annotations());
            of_pods.into_iter().chain([&object.meta().annotations])
        });
        let mut ignored = annotations.flat_map(|own| own.ignored_rules());
        self.level < Level::Deny && ignored.any(|name| name == self.rule.as_str())
    }
}

#[derive(Clone, Copy)]
pub struct Engine<'a> {
    pub policy: &'a Policy,
    /// Findings below this level are dropped.
    pub floor: Level,
}

impl Engine<'_> {
    /// The findings on every object of a set, by object.
    pub fn judge_set(self, inventory: &Inventory) -> Vec<Finding> {
        inventory.namespaces().flat_map(|name| self.judge_namespace(inventory.view(name))).collect()
    }

    pub fn judge_namespace(self, view: View) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut reported = HashSet::default();
        for object in view.objects() {
            let Some(workload) = object.as_workload() else {
                findings.extend(self.judge(view, object, |_| true));
                continue;
            };
            if workload.phase == Phase::Finished || workload.meta.is_terminating {
                continue;
            }
            let Some(root) = view.ancestors(&workload.meta).last() else {
                findings.extend(self.judge(view, object, |_| true));
                continue;
            };
            if workload.is_pod() {
                // Its workload speaks for it, unless something else gave the pod a violation
                // that the webhook would refuse.
                let denials =
                    Self { floor: Level::Deny, ..self }.judge(view, object, is_one_object);
                let root = Object::Workload(root.clone());
                findings.extend(denials.into_iter().filter(|finding| {
                    !self.fires(view, &root, finding.rule)
                        && reported.insert((root.id().clone(), finding.rule))
                }));
            }
        }
        findings
    }

    /// The findings of the `chosen` rules on one object.
    pub fn judge(
        self,
        view: View,
        object: &Object,
        chosen: impl Fn(&Rule) -> bool,
    ) -> Vec<Finding> {
        let subject = view.subject(object);
        let rules = RULES.iter().copied().filter(|rule| chosen(rule));
        let in_force = rules.filter(|rule| self.policy.highest_level(rule.id) >= self.floor);
        let problems = self.problems(view, object, &subject, in_force);
        let findings = problems.into_iter().filter_map(|(rule, problem)| {
            let ruling = self.policy.ruling(rule, &subject);
            let level = ruling.level.min(self.ceiling(view, rule, &problem, &subject));
            let reason = ruling.reason.map(String::from);
            let unenforced = Some(rules::rule(rule).at_admission(level, self.policy))
                .filter(|effect| level == Level::Deny && *effect != AtAdmission::Denies);
            let mut finding =
                Finding { rule, level, object: object.clone(), problem, reason, unenforced };
            if level == Level::Deny && self.was_injected(view, object, rule) {
                finding.problem.fix = FIX_INJECTION.to_owned();
            }
            (level >= self.floor && !finding.is_silenced()).then_some(finding)
        });
        findings.collect()
    }

    /// Whether the rule finds anything on the object, at whatever level.
    pub fn fires(self, view: View, object: &Object, rule: RuleId) -> bool {
        let only = std::iter::once(rules::rule(rule));
        !self.problems(view, object, &view.subject(object), only).is_empty()
    }

    fn problems(
        self,
        view: View,
        object: &Object,
        subject: &Subject,
        rules: impl Iterator<Item = &'static Rule>,
    ) -> Vec<(RuleId, Problem)> {
        let workload_case = object.as_workload().map(|workload| WorkloadCase {
            workload,
            view,
            size: view.size_of(workload),
            is_movable: view.is_movable(workload),
            is_cluster_operator: self.policy.is_cluster_operator(subject) == Answer::Yes,
        });
        let budget_case = match object {
            Object::Budget(budget) => {
                Some(BudgetCase { budget, view, population: view.population(budget) })
            }
            _ => None,
        };
        let run = |rule: &Rule| match (&rule.check, object) {
            (Check::Workload(check), _) => workload_case.as_ref().map(check),
            (Check::Budget(check), _) => budget_case.as_ref().map(check),
            (Check::Service(check), Object::Service(service)) => Some(check(service)),
            (Check::Service(_), _) => None,
        };
        let tagged =
            |rule: &'static Rule| run(rule).into_iter().flatten().map(|own| (rule.id, own));
        rules.flat_map(tagged).collect()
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
        // If it is an operator after all, the other cordon rule's level holds.
        if rule == RuleId::ToleratesCordon
            && self.policy.is_cluster_operator(subject) == Answer::Undecided
        {
            let as_operator = self.policy.ruling(RuleId::OperatorToleratesCordon, subject);
            return as_operator.level.max(Level::Warn);
        }
        Level::Deny
    }
}

pub fn is_one_object(rule: &Rule) -> bool {
    rule.needs == rules::Needs::Object
}
