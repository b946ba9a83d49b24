use super::{Check, Problem, Problems, Rule, Surroundings, WorkloadCase};
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::MissingPdb,
    summary: "A movable workload of two or more replicas has no budget.",
    why: "Without a budget, a drain does not wait for a replacement to be ready before it takes \
        the next replica, so an upgrade can take all of them down at once.",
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
    checks: &[Check::WorkloadInWholeSet(check)],
};

fn check(case: &WorkloadCase, &Surroundings { view, size, .. }: &Surroundings) -> Problems {
    let replicas = size.replicas;
    if !case.is_replicated()
        || replicas < 2
        || case.workload.has_own_budget()
        || view.has_budget(case.workload)
    {
        return Problems::NONE;
    }
    let message = format!("no budget stops drains from taking all {replicas} replicas at once");
    let fix = "add a PodDisruptionBudget with maxUnavailable: 1 that selects only these pods";
    Problems::one(Problem::new(case.workload.size_path(), message, fix).resting_on(&size))
}
