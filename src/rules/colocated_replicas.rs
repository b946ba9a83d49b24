use super::{Check, Needs, Problems, Rule, WorkloadCase};
use crate::model::{HOSTNAME_LABEL, ZONE_LABEL};
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::ColocatedReplicas,
    summary: "Required pod affinity to itself puts every replica on one node.",
    why: "Each replacement must join the replicas that are still on the cordoned node, and \
        cannot. With a budget the drain waits for ever; without one, all replicas go down \
        together. Often `podAntiAffinity` was meant.",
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
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: {matchLabels: {app: web}}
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
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: topology.kubernetes.io/zone
              labelSelector: {matchLabels: {app: web}}
",
    needs: Needs::Object,
    check: Check::Workload(check),
};

fn check(case: &WorkloadCase) -> Problems {
    if !case.is_replicated() || !case.size.can_be_several() {
        return Problems::NONE;
    }
    let terms = case.workload.spec.affinity().pod.required.iter().enumerate();
    let binding = terms.filter(|(_, term)| {
        term.topology_key == HOSTNAME_LABEL && term.selects_own_replicas(case.workload)
    });
    let problems = binding.map(|(index, _)| {
        let required = "spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution";
        let message = "all replicas must share a node, so none can move first";
        let fix = format!("make it preferred, or use topologyKey: {ZONE_LABEL}");
        case.problem(&format!("{required}[{index}]"), message.to_owned(), fix)
            .resting_on(&case.size)
    });
    problems.collect()
}
