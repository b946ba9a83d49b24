use super::{BudgetCase, Check, Needs, Problem, Problems, Rule};
use crate::model::Limit;
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::PdbAllowsNoDisruption,
    summary: "A budget has `minAvailable: 100%`, `maxUnavailable` 0 or 0%, or neither field.",
    why: "No number of replicas satisfies such a budget with a pod to spare. Every eviction is \
        refused, and the drain of any node that holds one of its pods waits for ever.",
    bad: "
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  minAvailable: 100%
",
    good: "
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  maxUnavailable: 1
",
    needs: Needs::Object,
    check: Check::Budget(check),
};

fn check(case: &BudgetCase) -> Problems {
    let limit = case.budget.limit;
    // Without a selector it has no pod to hold.
    if !limit.allows_nothing() || case.budget.selector.is_none() {
        return Problems::NONE;
    }
    let (cause, instead) = match limit {
        Limit::Neither => (format!("a budget with {limit}"), ""),
        _ => (limit.to_string(), " instead"),
    };
    let message = format!("{cause} lets no pod be evicted, so a drain that meets one hangs");
    Problems::one(Problem::new(
        limit.path(),
        message,
        format!("set {}{instead}", case.working_limit()),
    ))
}
