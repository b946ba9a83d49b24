use super::{Check, Problems, Rule, WorkloadCase};
use crate::model::Effect;
use crate::model::toleration::{DEFAULT_SECONDS, NOT_READY, UNREACHABLE};
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::UnboundedToleration,
    summary: "A movable pod would stay on a not-ready or unreachable node for ever.",
    why: "Kubernetes moves pods off a failed node when their `tolerationSeconds` run out. The \
        first entry that matches the taint decides, and one without seconds never runs out, so \
        the replica is not replaced until someone deletes it or the node.",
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
      tolerations:
        - key: node.kubernetes.io/unreachable
          operator: Exists
          effect: NoExecute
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
      tolerations:
        - key: node.kubernetes.io/unreachable
          operator: Exists
          effect: NoExecute
          tolerationSeconds: 300
",
    checks: &[Check::Workload(check)],
};

fn check(case: &WorkloadCase) -> Problems {
    if !case.is_movable {
        return Problems::NONE;
    }
    let entries = &case.workload.spec.tolerations;
    let unbounded = |key| {
        let first = entries.iter().enumerate().find(|(_, entry)| entry.delays_eviction(key));
        first.filter(|(_, entry)| entry.seconds.is_none()).map(|(index, _)| index)
    };
    let stays = match (unbounded(NOT_READY), unbounded(UNREACHABLE)) {
        (Some(first), Some(second)) if first == second => {
            [Some((first, "a not-ready or unreachable")), None]
        }
        (not_ready, unreachable) => {
            [not_ready.zip(Some("a not-ready")), unreachable.zip(Some("an unreachable"))]
        }
    };
    let problems = stays.into_iter().flatten().map(|(index, state)| {
        let entry = &entries[index];
        let seconds = ("tolerationSeconds", DEFAULT_SECONDS.into());
        let fix = if entry.effect == Effect::NoExecute {
            case.set_in_toleration(index, &[seconds])
        } else if entry.key.is_empty() {
            "name the key of each taint that the pod needs".into()
        } else {
            case.set_in_toleration(index, &[("effect", "NoExecute".into()), seconds])
        };
        let message = format!("the pod stays on {state} node for ever, and is not replaced");
        case.problem(&format!("spec.tolerations[{index}]"), message, fix)
    });
    problems.collect()
}
