use super::{Check, Problems, Rule, Surroundings, WorkloadCase};
use crate::model::Object;
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::MissingReadinessProbe,
    summary: "A budget counts a workload's pods as healthy the moment they start.",
    why: "A budget allows the next eviction as soon as the replacement is Ready. Without a \
        readiness probe, startup probe or readiness gate, that is before it can serve.",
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
      containers:
        - name: app
          image: app:1
          readinessProbe: {httpGet: {path: /ready, port: 8080}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  maxUnavailable: 1
",
    checks: &[Check::WorkloadWithNeighbours(check)],
};

fn check(case: &WorkloadCase, &Surroundings { view, size, .. }: &Surroundings) -> Problems {
    if !case.is_movable || size.replicas == 0 || case.workload.spec.delays_readiness {
        return Problems::NONE;
    }
    let Some(budget) = view.each_budget_matching(case.workload).next() else {
        return Problems::NONE;
    };
    let message = format!(
        "{} counts a new pod as healthy before it can serve, and lets the next one go",
        budget.meta.id.short()
    );
    let problem =
        case.problem("spec.containers[0].readinessProbe", message, "add a readinessProbe");
    Problems::one(problem.related_to([Object::Budget(budget.clone())]))
}
