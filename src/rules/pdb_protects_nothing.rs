use super::{Check, Problem, Problems, Rule};
use crate::budget::{Census, Diagnosis, Member, Population};
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::PdbProtectsNothing,
    summary: "A budget lets all of two or more replicas be evicted at once.",
    why: "`minAvailable: 0`, `maxUnavailable: 100%`, and a `maxUnavailable` as large as the \
        workload all require no pod to stay up. The budget looks like protection, and a drain \
        takes every replica as if there were none. A single replica is left to `single-replica`, \
        since no budget can protect it without blocking.",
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
  maxUnavailable: 2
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

fn check(population: &Population) -> Problems {
    let Census { limit, pods: Some(pods @ 2..), scale, .. } = population.census() else {
        return Problems::NONE;
    };
    let lasting = || {
        population.members.iter().filter(|member| member.needs_eviction() && !member.is_transient())
    };
    if population.diagnose() != Diagnosis::Allowed
        || limit.desired_healthy(scale) > 0
        || lasting().next().is_none()
    {
        return Problems::NONE;
    }
    let message = format!("{limit} lets all {pods} replicas be evicted at once");
    let problem = Problem::new(limit.path(), message, population.working_limit())
        .related_to(lasting().map(Member::object));
    Problems::one(
        lasting()
            .filter_map(|member| member.size)
            .fold(problem, |problem, size| problem.resting_on(&size)),
    )
}
