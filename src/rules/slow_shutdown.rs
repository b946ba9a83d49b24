use super::{Check, Problems, Rule, WorkloadCase};
use crate::fix::Edit;
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::SlowShutdown,
    summary: "A pod's grace period is over 600 s.",
    why: "A drain waits for each pod to stop. Managed upgrades give a node a limited time, and \
        then fail or kill what is left.",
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
      terminationGracePeriodSeconds: 3600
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
      terminationGracePeriodSeconds: 600
",
    checks: &[Check::Workload(check)],
};

const LONGEST_SECONDS: i64 = 600;

fn check(case: &WorkloadCase) -> Problems {
    let grace = case.workload.spec.grace_seconds;
    if grace <= LONGEST_SECONDS || case.workload.meta.belongs_to_node() {
        return Problems::NONE;
    }
    let field = "spec.terminationGracePeriodSeconds";
    let fix = case
        .edit(Edit::set(case.path(field), LONGEST_SECONDS))
        .costing("kills a pod that takes longer");
    Problems::one(case.problem(field, format!("each pod can hold up a drain for {grace} s"), fix))
}
