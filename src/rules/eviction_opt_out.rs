use super::{Check, Problems, Rule, WorkloadCase};
use crate::fix::Edit;
use crate::model::Annotations;
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::EvictionOptOut,
    summary: "An annotation tells a node autoscaler never to move the pod.",
    why: "`cluster-autoscaler.kubernetes.io/safe-to-evict` set to false, and \
        `karpenter.sh/do-not-disrupt`, keep an autoscaler from retiring or replacing the node. \
        They do nothing against a drain, which only a budget slows.",
    bad: r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
      annotations: {karpenter.sh/do-not-disrupt: "true"}
    spec:
      containers: [{name: app, image: app:1}]
"#,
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
    checks: &[Check::Workload(check)],
};

fn check(case: &WorkloadCase) -> Problems {
    let annotations = case.workload.pod_annotations();
    // The cluster autoscaler passes a DaemonSet's pod before it reads the annotation.
    let is_unsafe_to_evict = annotations.get(Annotations::SAFE_TO_EVICT) == Some("false")
        && !case.workload.meta.belongs_to_node();
    let holds = [
        (Annotations::SAFE_TO_EVICT, "the cluster autoscaler", is_unsafe_to_evict),
        (Annotations::DO_NOT_DISRUPT, "Karpenter", annotations.opt_out_of_karpenter()),
    ];
    let problems = holds.into_iter().filter(|(.., is_set)| *is_set).map(|(key, autoscaler, _)| {
        let field = Annotations::path(key);
        let removal =
            case.edit(Edit::Remove { path: case.path(&field), description: "the annotation" });
        let fix = removal.costing("leaves the pods' protection to a budget");
        case.problem(&field, format!("this keeps {autoscaler} from retiring the pod's node"), fix)
    });
    problems.collect()
}
