use super::{Check, Problems, Rule, WorkloadCase};
use crate::fix::{Edit, Fix};
use crate::inventory::Size;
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
    checks: &[Check::SizedWorkload(check)],
};

fn check(case: &WorkloadCase, size: &Size) -> Problems {
    if !case.is_replicated() || !size.can_be_several() {
        return Problems::NONE;
    }
    let terms = case.workload.spec.affinity().pod.required.iter().enumerate();
    let binding = terms.filter(|(_, term)| {
        term.topology_key == HOSTNAME_LABEL && term.selects_own_replicas(case.workload)
    });
    let problems = binding.map(|(index, _)| {
        let required = "spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution";
        let message = "all replicas must share a node, so none can move first";
        let term = format!("{required}[{index}]");
        let by_zone = case.edit(Edit::set(case.path(&format!("{term}.topologyKey")), ZONE_LABEL));
        case.problem(&term, message.to_owned(), Fix::from("make it preferred").or([by_zone]))
            .resting_on(size)
    });
    problems.collect()
}
