use std::collections::BTreeMap;

use super::{BudgetCase, Check, Needs, Problem, Problems, Rule};
use crate::inventory::Member;
use crate::model::{Budget, Coverage, Object, Selector};
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::PdbOverlap,
    summary: "Two budgets select the same pods.",
    why: "The eviction API refuses a pod that has two budgets with HTTP 500, however generous \
        both are, and kubectl gives up on the node.",
    bad: "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: app:1}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  maxUnavailable: 1
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: everything}
spec:
  selector: {matchLabels: {}}
  maxUnavailable: 50%
",
    good: "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: app:1}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  maxUnavailable: 1
",
    needs: Needs::Neighbours,
    check: Check::Budget(check),
};

/// Past this many, further budgets are not named: N budgets on N workloads would take cubic time.
const ENOUGH_OTHERS: usize = 100;

fn check(case: &BudgetCase) -> Problems {
    let mut shared = Vec::new();
    let mut others = BTreeMap::new();
    for member in case.population.members.iter().filter(|member| member.needs_eviction()) {
        let budgets = case.view.each_budget_matching(member.workload);
        let mut budgets = budgets
            .filter(|other| {
                other.meta.id != case.budget.meta.id && share_pods(case.budget, other, member)
            })
            .peekable();
        shared.extend(budgets.peek().map(|_| member.object()));
        if others.len() < ENOUGH_OTHERS {
            others.extend(budgets.map(|other| (&other.meta.id, other)));
        }
    }
    if others.is_empty() {
        return Problems::NONE;
    }
    let message = "a pod under two budgets cannot be evicted".to_owned();
    let fix = "delete one, or narrow the selectors";
    let others = others.into_values().cloned().map(Object::Budget);
    Problems::one(Problem::new("spec.selector", message, fix).related_to(others).related_to(shared))
}

fn share_pods(one: &Budget, other: &Budget, member: &Member) -> bool {
    let selectors = one.selector.iter().chain(&other.selector);
    if selectors.clone().all(|own| member.workload.coverage(own) == Coverage::All) {
        return true;
    }
    let both: Selector = selectors.flat_map(|selector| selector.requirements()).cloned().collect();
    member.workload.selected_pods(&both, member.size.replicas).is_some_and(|pods| pods > 0)
}
