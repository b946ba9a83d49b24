use super::{Check, Problem, Problems, Rule, WorkloadCase};
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::BarePod,
    summary: "A long-running Pod has no controller to bring it back.",
    why: "Plain `kubectl drain` refuses a node with such a pod. Upgrade controllers evict it, \
        and it is gone for good.",
    bad: "
apiVersion: v1
kind: Pod
metadata: {name: web}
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
",
    checks: &[Check::Workload(check)],
};

fn check(case: &WorkloadCase) -> Problems {
    let pod = case.workload;
    let is_replaced = pod.meta.controller().is_some() || pod.meta.is_released();
    if !pod.is_pod() || !pod.is_long_running() || is_replaced {
        return Problems::NONE;
    }
    Problems::one(Problem::new(
        "metadata.ownerReferences",
        "nothing recreates this Pod after a drain evicts it".to_owned(),
        "run it from a Deployment or a StatefulSet",
    ))
}
