use super::{Check, Needs, Problem, Problems, Rule, WorkloadCase};
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::SingleReplica,
    summary: "A movable workload's lowest size is 1.",
    why: "An eviction stops the pod first and replaces it afterwards, so a single replica is \
        down during every drain of its node. A budget cannot help: it either allows the outage \
        or blocks the drain.",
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
    needs: Needs::Neighbours,
    check: Check::Workload(check),
};

fn check(case: &WorkloadCase) -> Problems {
    if !case.is_replicated() || case.size.replicas != 1 {
        return Problems::NONE;
    }
    let fix = match case.size.autoscaler {
        Some(autoscaler) => {
            format!("in {}, {}", autoscaler.meta.id.short(), autoscaler.raising_to(2))
        }
        None => "run at least 2 replicas".to_owned(),
    };
    let message = "with 1 replica it is down whenever its node is drained".to_owned();
    let mut problem = Problem::new("spec.replicas", message, fix).resting_on(&case.size);
    problem.cleared_by_autoscaler = case.size.autoscaler.is_none().then_some(2);
    Problems::one(problem)
}
