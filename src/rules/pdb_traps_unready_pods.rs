use super::{BudgetCase, Check, Needs, Problem, Problems, Rule};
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
    needs: Needs::Object,
    check: Check::Budget(check),
};

fn check(case: &BudgetCase) -> Problems {
    if case.budget.always_allows_unready || case.budget.selector.is_none() {
        return Problems::NONE;
    }
    Problems::one(Problem::new(
        "spec.unhealthyPodEvictionPolicy",
        "pods that never become ready cannot be evicted, and hold their nodes".to_owned(),
        "set unhealthyPodEvictionPolicy: AlwaysAllow",
    ))
}
