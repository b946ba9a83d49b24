use std::sync::Arc;

use super::{Check, Problems, Rule, WorkloadCase};
use crate::fix::Remedy;
use crate::model::Workload;
use crate::model::toleration::CORDON;
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::ToleratesCordon,
    summary: "A movable pod that is no ClusterOperator's tolerates the cordon taint.",
    why: "The replacement of an evicted pod may land on the node that is being drained, which is \
        also the emptiest. kubectl then reports success with the pod still there, and a drainer \
        that lists again evicts it for ever. Tolerate each taint that the pod needs by its key.",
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
        - {operator: Exists, effect: NoSchedule}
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
        - {key: dedicated, value: web, effect: NoSchedule}
",
    checks: &[Check::Workload(check)],
};

fn check(case: &WorkloadCase) -> Problems {
    if case.is_cluster_operator {
        return Problems::NONE;
    }
    cordon_tolerations(case, "the pod")
}

pub(super) fn cordon_tolerations(case: &WorkloadCase, pod: &str) -> Problems {
    if !case.is_movable {
        return Problems::NONE;
    }
    let entries = case.workload.spec.tolerations.iter().enumerate();
    let problems = entries.filter(|(_, entry)| entry.tolerates_cordon()).map(|(index, entry)| {
        let (cause, fix) = if entry.key.is_empty() {
            (
                "a toleration without a key covers",
                "name the key of each taint that the pod needs".into(),
            )
        } else {
            ("this tolerates", case.remove_toleration(index, "this toleration"))
        };
        let message = format!("{cause} {CORDON}, so {pod} can return to a draining node");
        case.problem(&format!("spec.tolerations[{index}]"), message, fix)
    });
    problems.collect()
}

/// For the forecast. None unless removing one toleration is all that it takes.
pub fn stop_tolerating_cordon(workload: &Arc<Workload>) -> Option<Remedy> {
    let mut entries =
        workload.spec.tolerations.iter().enumerate().filter(|(_, entry)| entry.tolerates_cordon());
    let (index, _) =
        entries.next().filter(|(_, entry)| !entry.key.is_empty() && entries.next().is_none())?;
    let case = WorkloadCase { workload, is_movable: true, is_cluster_operator: false };
    Some(case.remove_toleration(index, "its toleration of the cordon"))
}
