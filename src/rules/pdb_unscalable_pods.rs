use super::{BudgetCase, Check, Needs, Problem, Problems, Rule};
use crate::inventory::Member;
use crate::model::Coverage;
use crate::policy::RuleId;
use crate::text::listing;

pub static RULE: Rule = Rule {
    id: RuleId::PdbUnscalablePods,
    summary: "A percentage or `maxUnavailable` budget selects Job or DaemonSet pods, or only \
        ownerless ones.",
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
    needs: Needs::Neighbours,
    check: Check::Budget(check),
};

fn check(case: &BudgetCase) -> Problems {
    let (limit, population) = (case.budget.limit, &case.population);
    let Some(selector) = &case.budget.selector else { return Problems::NONE };
    if !limit.needs_scale() || limit.allows_nothing() || !population.needs_eviction() {
        return Problems::NONE;
    }
    // A finished Job counts: its pods stay, and fail the budget, until it is deleted.
    let is_culprit = |member: &&Member| {
        member.is_unscalable() && member.workload.coverage(selector) == Coverage::All
    };
    let (culprits, others): (Vec<_>, Vec<_>) = population.members.iter().partition(is_culprit);
    let victims: Vec<_> = others.into_iter().filter(|member| member.needs_eviction()).collect();
    let names = listing(culprits.iter().map(|member| member.workload.meta.id.short()));
    let use_integer = format!("set {} instead", case.working_limit());
    let (cause, fix) = if !culprits.is_empty() {
        let relabel = "give those pods labels that the selector does not match, or ";
        let relabel = if victims.is_empty() { "" } else { relabel };
        (format!("{names} has none"), format!("{relabel}{use_integer}"))
    } else if population.scale() == 0 && population.pods().is_some() {
        ("ownerless pods have none".to_owned(), use_integer)
    } else {
        return Problems::NONE;
    };
    let message = format!("{limit} needs a replica count and {cause}, so no pod can be evicted");
    let related = culprits.into_iter().chain(victims).map(Member::object);
    Problems::one(Problem::new(limit.path(), message, fix).related_to(related))
}
