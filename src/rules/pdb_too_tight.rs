use super::{BudgetCase, Check, Needs, Problem, Problems, Rule};
use crate::inventory::Member;
use crate::model::{Amount, Limit};
use crate::policy::RuleId;
use crate::text::count;

pub static RULE: Rule = Rule {
    id: RuleId::PdbTooTight,
    summary: "A budget allows no eviction at the summed lowest size of the workloads that it \
        selects.",
    why: "`minAvailable: 2` is fine until the workload runs 2 replicas, and percentages round \
        up: 80% of 4 is 4. The lowest size is the autoscaler's minimum if there is one, because \
        upgrades happen at quiet times. `maxUnavailable: 1` holds at every size.",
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
    needs: Needs::Neighbours,
    check: Check::Budget(check),
};

fn check(case: &BudgetCase) -> Problems {
    let (limit, population) = (case.budget.limit, &case.population);
    let Some(pods) = population.pods() else { return Problems::NONE };
    let scale = population.scale();
    let is_other_rules = limit.allows_nothing()
        || (limit.needs_scale()
            && (scale == 0 || population.members.iter().any(Member::is_unscalable)));
    if is_other_rules || !population.needs_eviction() || limit.disruptions_allowed(pods, scale) > 0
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
    let members: Vec<_> = population.members.iter().filter(|own| own.selected != Some(0)).collect();
    let at_minimum = members.iter().any(|member| member.size.autoscaler.is_some());
    let when = if at_minimum { " at the autoscaler's minimum" } else { "" };
    let message = format!("{cause}{when}, so no pod can be evicted");

    let needed = limit.replicas_needed().filter(|_| pods == scale);
    let growth = needed.and_then(|needed| growth(&members, needed));
    let fix = format!("set {} instead{}", case.working_limit(), growth.unwrap_or_default());
    let mut problem = Problem::new(limit.path(), message, fix);
    for member in &members {
        problem = problem.related_to([member.object()]).resting_on(&member.size);
    }
    let unscaled = members
        .iter()
        .find(|member| member.size.autoscaler.is_none() && member.workload.kind().has_replicas());
    problem.cleared_by_autoscaler = needed
        .zip(unscaled)
        .map(|(needed, member)| needed.saturating_sub(pods) + u64::from(member.size.replicas));
    Problems::one(problem)
}

/// The other way out: more replicas.
fn growth(members: &[&Member], needed: u64) -> Option<String> {
    let [only] = members else {
        return Some(format!(", or run at least {needed} replicas in all"));
    };
    let Some(autoscaler) = only.size.autoscaler else {
        let is_scalable = only.workload.kind().has_replicas();
        return is_scalable.then(|| format!(", or run at least {needed} replicas"));
    };
    Some(format!(", or {}", autoscaler.raising_to(needed)))
}
