use super::{Check, Problems, Rule, WorkloadCase};
use crate::model::{HOSTNAME_LABEL, NodeSelector};
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::PinnedToNode,
    summary: "A long-running template names one node: `nodeName`, a hostname selector or \
        affinity.",
    why: "Its pods have nowhere else to go. They stay Pending while that node is drained, and \
        for good once it is replaced. With `nodeName` they skip the scheduler and come straight \
        back to the cordoned node.",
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
      nodeSelector: {kubernetes.io/hostname: node-1}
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
      nodeSelector: {disk: ssd}
",
    checks: &[Check::Workload(check)],
};

fn check(case: &WorkloadCase) -> Problems {
    let spec = &case.workload.spec;
    if case.workload.is_pod() || !case.workload.is_long_running() {
        return Problems::NONE;
    }
    let by_selector = format!("spec.nodeSelector[\"{HOSTNAME_LABEL}\"]");
    let pins = [
        ("spec.nodeName", spec.node_name.as_deref()),
        (&by_selector, spec.node_selector.value(HOSTNAME_LABEL)),
        (
            "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution",
            spec.affinity().node.required.as_ref().and_then(NodeSelector::only_node),
        ),
    ];
    let problems = pins.into_iter().filter_map(|(field, node)| {
        let message = format!("the pods can run only on {}, so a drain cannot move them", node?);
        Some(case.problem(field, message, "select a label that several nodes carry instead"))
    });
    problems.collect()
}
