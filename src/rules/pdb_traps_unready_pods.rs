use super::{Check, Problem, Problems, Rule};
use crate::fix::{Edit, Remedy};
use crate::model::Budget;
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::PdbTrapsUnreadyPods,
    summary: "A budget's `unhealthyPodEvictionPolicy` is not `AlwaysAllow`.",
    why: "By default an unready pod can be evicted only while its budget is otherwise met. A \
        crash-looping application then holds its nodes, though it serves nobody.",
    bad: "
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  maxUnavailable: 1
",
    good: "
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
",
    checks: &[Check::Budget { check, advise: None }],
};

fn check(budget: &Budget) -> Problems {
    if budget.always_allows_unready || budget.selector.is_none() {
        return Problems::NONE;
    }
    let path = "spec.unhealthyPodEvictionPolicy";
    let message = "pods that never become ready cannot be evicted, and hold their nodes".to_owned();
    Problems::one(Problem::new(
        path,
        message,
        Remedy::edit(&budget.meta, Edit::set(path, "AlwaysAllow")),
    ))
}
