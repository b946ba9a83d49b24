use super::{Check, Problem, Problems, Rule, Surroundings, WorkloadCase};
use crate::inventory::STATE_ADVICE;
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::SingleReplica,
    summary: "A movable workload's lowest size is 1.",
    why: "An eviction stops the pod first and replaces it afterwards, so a single replica is \
        down during every drain of its node. A budget cannot help: it either allows the outage \
        or blocks the drain. A Deployment that the hand-over webhook will move has no finding.",
    bad: "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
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
",
    checks: &[Check::WorkloadWithNeighbours(check)],
};

fn check(case: &WorkloadCase, Surroundings { size, .. }: &Surroundings) -> Problems {
    if !case.is_replicated() || size.replicas != 1 || !size.set_by.kind().has_replicas() {
        return Problems::NONE;
    }
    let fix = size.raise_to(2, false).unwrap_or_else(|| STATE_ADVICE.into());
    let message = "with 1 replica it is down whenever its node is drained".to_owned();
    let mut problem = Problem::new(case.workload.size_path(), message, fix).resting_on(size);
    problem.cleared_by_autoscaler =
        (size.autoscaler.is_none() && case.workload.kind().has_template()).then_some(2);
    Problems::one(problem)
}
