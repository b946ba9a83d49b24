use super::{BudgetCase, Check, Needs, Problem, Rule};
use crate::cluster::Member;
use crate::model::{Budget, Object, Selector};
use crate::policy::RuleId;
use crate::text::listing;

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

fn check(case: &BudgetCase) -> Vec<Problem> {
    let mut shared = Vec::new();
    let mut others = Vec::new();
    for member in case.population.members.iter().filter(|member| member.needs_eviction()) {
        let mut budgets = case.view.budgets_matching(member.workload);
        budgets.retain(|other| {
            other.meta.id != case.budget.meta.id && share_pods(case.budget, other, member)
        });
        shared.extend((!budgets.is_empty()).then(|| member.object()));
        others.extend(budgets);
    }
    if others.is_empty() {
        return vec![];
    }
    others.sort_by(|a, b| a.meta.id.cmp(&b.meta.id));
    others.dedup_by(|a, b| a.meta.id == b.meta.id);
    let names = listing(others.iter().map(|other| other.meta.id.shown_name()));
    let message =
        format!("shares pods with {names}, and a pod under two budgets cannot be evicted");
    let fix = "delete one of the budgets, or narrow their selectors so that each pod has one";
    let others = others.into_iter().cloned().map(Object::Budget);
    vec![Problem::new("spec.selector", message, fix).related_to(others).related_to(shared)]
}

fn share_pods(one: &Budget, other: &Budget, member: &Member) -> bool {
    let selectors = one.selector.iter().chain(&other.selector);
    let both: Selector = selectors.flat_map(|selector| selector.requirements()).cloned().collect();
    member.workload.selected_pods(&both, member.size.replicas).is_some_and(|pods| pods > 0)
}
