use super::{Check, Problem, Problems, Rule};
use crate::budget::Population;
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::PdbSelectsNothing,
    summary: "No known workload matches a budget's selector.",
    why: "A budget with a mistyped or stale selector protects nothing, and nobody notices until \
        a drain takes every replica at once. Pods that an operator creates are not in the \
        manifests, so this is only a note.",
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
  selector: {matchLabels: {app: wbe}}
  maxUnavailable: 1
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
    checks: &[Check::BudgetInWholeSet(check)],
};

fn check(&Population { budget, view, .. }: &Population) -> Problems {
    let message = match &budget.selector {
        Some(_) if budget.observed.is_some() => return Problems::NONE,
        Some(selector) if view.each_workload_matching(selector).next().is_some() => {
            return Problems::NONE;
        }
        Some(selector) => format!("no known workload has pods that match {selector}"),
        None => "an absent selector, or an empty one in policy/v1beta1, selects no pod".to_owned(),
    };
    let fix = "select the labels of the workload's pod template, or delete the budget";
    Problems::one(Problem::new("spec.selector", format!("{message}, so nothing is protected"), fix))
}
