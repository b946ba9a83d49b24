use super::tolerates_cordon::cordon_tolerations;
use super::{Check, Problems, Rule, WorkloadCase};
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::OperatorToleratesCordon,
    summary: "A ClusterOperator's movable pod tolerates the cordon taint, in any spelling.",
    why: "A cluster upgrade drains the nodes that the operators themselves run on. A pod that \
        tolerates `node.kubernetes.io/unschedulable:NoSchedule` can be scheduled straight back \
        onto the cordoned node, so the drain loops, or the operator dies with the reboot. The \
        usual cause is a toleration without a key. The policy's `clusterOperators` says which \
        workloads count.",
    bad: "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: openshift-web}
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
metadata: {name: web, namespace: openshift-web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: app:1}]
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
",
    checks: &[Check::Workload(check)],
};

fn check(case: &WorkloadCase) -> Problems {
    if !case.is_cluster_operator {
        return Problems::NONE;
    }
    cordon_tolerations(case, "a ClusterOperator's pod")
}
