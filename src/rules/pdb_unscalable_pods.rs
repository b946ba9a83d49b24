use super::{Check, Problem, Problems, Rule};
use crate::budget::{Diagnosis, Member, Population};
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::PdbUnscalablePods,
    summary: "A percentage or `maxUnavailable` budget selects pods whose controller has no \
        `/scale`, such as a Job's or a DaemonSet's, or only ownerless ones.",
    why: "For such a budget Kubernetes adds up the replicas of the pods' controllers. One pod \
        whose controller has no replica count fails the whole budget, and ownerless pods add \
        nothing to it. Either way it allows no eviction, also of the ordinary pods that it was \
        written for. The usual cause is a Job that shares its application's labels.",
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
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec:
  template:
    metadata: {labels: {app: web}}
    spec:
      restartPolicy: Never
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
      containers: [{name: app, image: app:1}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec:
  template:
    metadata: {labels: {app: web-migrate}}
    spec:
      restartPolicy: Never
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
    let budget = population.budget;
    let has_pods = population.needs_eviction()
        || (population.members.is_empty() && population.has_failed_to_sync());
    if population.diagnose() != Diagnosis::Unscalable || !has_pods {
        return Problems::NONE;
    }
    let victims =
        population.members.iter().filter(|member| member.needs_eviction() && !member.fails(budget));
    let related = population.culprits().chain(victims).map(Member::object);
    let message = format!("{}, so no pod can be evicted", population.why_unscalable());
    Problems::one(
        Problem::new(budget.limit.path(), message, population.without_scale()).related_to(related),
    )
}
