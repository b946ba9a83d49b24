use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Check, Problem, Problems, Rule};
use crate::budget::{Member, OVERLAP_ADVICE, Population};
use crate::model::{Budget, Coverage, Object, Selector, Workload};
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
    checks: &[Check::BudgetWithNeighbours(check)],
};

/// Past this many, further budgets are not named: N budgets on N workloads would take cubic time.
const ENOUGH_OTHERS: usize = 100;

fn check(population: &Population) -> Problems {
    let mut shared = Vec::new();
    let mut others = BTreeMap::new();
    for member in population.members.iter().filter(|member| member.needs_eviction()) {
        let mut budgets = other_budgets(population, member).peekable();
        shared.extend(budgets.peek().map(|_| member.object()));
        if others.len() < ENOUGH_OTHERS {
            others.extend(budgets.take(ENOUGH_OTHERS).map(|other| (&other.meta.id, other)));
        }
    }
    if others.is_empty() {
        return check_operators_budget(population);
    }
    let message = "a pod under two budgets cannot be evicted".to_owned();
    let others = others.into_values().cloned().map(Object::Budget);
    Problems::one(
        Problem::new("spec.selector", message, OVERLAP_ADVICE)
            .related_to(others)
            .related_to(shared),
    )
}

/// For a budget that is not among the objects, because a workload's operator makes it.
fn check_operators_budget(population: &Population) -> Problems {
    let is_operators = population.budget.meta.controller().is_some();
    let mut members = population.members.iter().filter(|_| !is_operators);
    let guarded = members.find(|member| {
        member.sample.has_own_budget() && member.is_wholly_selected() && member.pods.is_empty()
    });
    let Some(member) = guarded else { return Problems::NONE };
    let message = format!(
        "the operator of {} makes a budget too, and a pod under two cannot be evicted",
        member.owner.short()
    );
    Problems::one(
        Problem::new("spec.selector", message, "delete this budget").related_to([member.object()]),
    )
}

/// By the member's template, and by the labels that its running pods have.
fn other_budgets<'a>(
    population: &Population<'a>,
    member: &Member<'a>,
) -> impl Iterator<Item = &'a Arc<Budget>> {
    let (budget, view) = (population.budget, population.view);
    let size = member.size.filter(|_| member.is_told_by_template(view, budget));
    let by_template = size.into_iter().flat_map(move |size| {
        let budgets = view
            .each_budget_matching(member.sample)
            .filter(move |other| member.is_told_by_template(view, other));
        budgets.filter(move |other| share_pods(budget, other, member.sample, size.replicas))
    });
    let by_pods = member.pods.iter().filter(|pod| pod.is_active_pod()).flat_map(move |pod| {
        view.each_budget_matching(pod).filter(move |other| {
            budget
                .selector
                .iter()
                .chain(&other.selector)
                .all(|selector| member.is_up_to_date(pod, selector))
        })
    });
    by_template.chain(by_pods).filter(|other| other.meta.id != budget.meta.id)
}

fn share_pods(one: &Budget, other: &Budget, workload: &Workload, replicas: u32) -> bool {
    let selectors = one.selector.iter().chain(&other.selector);
    if selectors.clone().all(|selector| workload.coverage(selector) == Coverage::All) {
        return true;
    }
    let both: Selector = selectors.flat_map(|selector| selector.requirements()).cloned().collect();
    workload.selected_pods(&both, replicas).is_some_and(|pods| pods > 0)
}
