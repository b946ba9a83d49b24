use super::{Check, Problem, Problems, Rule};
use crate::fix::{Edit, Remedy};
use crate::model::{Amount, Budget, Limit};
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
    checks: &[Check::Budget {
        check,
        advise: Some(|population| population.working_limit().into()),
    }],
};

fn check(budget: &Budget) -> Problems {
    let limit = budget.limit;
    // Without a selector it has no pod to hold.
    if !limit.allows_nothing() || budget.selector.is_none() {
        return Problems::NONE;
    }
    let cause = match limit {
        Limit::Neither => format!("a budget with {limit}"),
        _ => limit.to_string(),
    };
    let message = format!("{cause} lets no pod be evicted, so a drain that meets one hangs");
    let fix = Remedy::edit(
        &budget.meta,
        Edit::Limit { from: limit, to: Limit::MaxUnavailable(Amount::Pods(1)) },
    );
    Problems::one(Problem::new(limit.path(), message, fix))
}
