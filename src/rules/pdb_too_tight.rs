use super::{Check, Problem, Problems, Rule, Surroundings, WorkloadCase};
use crate::budget::{Census, Diagnosis, OperatorObstacle, Population};
use crate::inventory::Moment;
use crate::model::{Amount, Limit};
use crate::policy::RuleId;
use crate::text::count;

pub static RULE: Rule = Rule {
    id: RuleId::PdbTooTight,
    summary: "A budget allows no eviction at the summed lowest size of the workloads that it \
        selects.",
    why: "`minAvailable: 2` is fine until the workload runs 2 replicas, and percentages round \
        up: 80% of 4 is 4. The lowest size is the autoscaler's minimum if there is one, because \
        upgrades happen at quiet times. `maxUnavailable: 1` holds at every size. \
        A budget that the hand-over webhook gets past has no finding.",
    bad: "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 4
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
  minAvailable: 80%
",
    good: "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 4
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
    checks: &[
        Check::BudgetWithNeighbours(check),
        Check::WorkloadWithNeighbours(check_operators_budget),
    ],
};

fn check(population: &Population) -> Problems {
    let Census { limit, pods: Some(pods), scale, .. } = population.census() else {
        return Problems::NONE;
    };
    // A limit that allows nothing at any size has a rule of its own.
    if population.diagnose() != Diagnosis::TooTight
        || limit.allows_nothing()
        || !population.needs_eviction()
    {
        return Problems::NONE;
    }

    let desired = limit.desired_healthy(scale);
    let replicas = count(pods, "replica");
    let cause = match limit {
        Limit::MinAvailable(share @ Amount::Percent(_)) if pods == scale => {
            format!("{share} of {replicas} rounds up to {desired}")
        }
        Limit::MinAvailable(Amount::Pods(_)) => format!("{desired} of {replicas} must stay up"),
        _ => format!("{limit} counts all {scale} replicas but the selector only {pods} of them"),
    };
    let members = || population.members.iter().filter(|member| member.selected != Some(0));
    let at_minimum =
        members().any(|member| member.size.is_some_and(|size| size.autoscaler.is_some()));
    let when = if at_minimum { " at the autoscaler's minimum" } else { "" };
    let message = format!("{cause}{when}, so no pod can be evicted");

    let mut problem = Problem::new(limit.path(), message, population.loosening());
    for member in members() {
        problem = problem.related_to([member.object()]);
        if let Some(size) = &member.size {
            problem = problem.resting_on(size);
        }
    }
    // Running pods, or the budget's status, show what size an unknown owner has chosen.
    problem.size_is_foreign &=
        population.budget.observed.is_none() && members().all(|member| member.pods.is_empty());
    let growth = population.growth().filter(|(member, _)| {
        member.size.is_some_and(|size| size.autoscaler.is_none())
            && member.sample.kind().has_template()
    });
    problem.cleared_by_autoscaler = growth.map(|(_, replicas)| replicas);
    Problems::one(problem)
}

/// For a budget that is not among the objects, because the workload's operator makes it.
fn check_operators_budget(
    case: &WorkloadCase,
    &Surroundings { view, size, .. }: &Surroundings,
) -> Problems {
    let workload = case.workload;
    // Where its pod is running, the budgets among the objects tell. It may have been lifted.
    let is_running = || workload.meta.is_stored && !view.pods_of(workload).is_empty();
    if !workload.has_own_budget() || size.replicas != 1 || is_running() {
        return Problems::NONE;
    }
    let is_judged_itself = view.each_budget_matching(workload).any(|budget| {
        let is_its_own = view.owners(&budget.meta).next().and_then(|owner| owner.id()).as_ref()
            == Some(&workload.meta.id);
        is_its_own && Population::of(budget, view, Moment::Lowest).diagnose() == Diagnosis::TooTight
    });
    if is_judged_itself {
        return Problems::NONE;
    }
    let OperatorObstacle { cause, fix } =
        OperatorObstacle::single_instance(workload.kind(), (&workload.meta).into());
    let message = format!("its only pod cannot be evicted: a budget keeps it, and {cause}");
    Problems::one(Problem::new(workload.size_path(), message, fix).resting_on(&size))
}
