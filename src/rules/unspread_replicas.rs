use super::{Check, Needs, Problems, Rule, WorkloadCase};
use crate::model::HOSTNAME_LABEL;
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::UnspreadReplicas,
    summary: "Two or more replicas have neither anti-affinity to each other nor a spread \
        constraint.",
    why: "The scheduler's default spreading is a weak preference, and nothing moves pods apart \
        again after an upgrade has packed them onto the first nodes to return.",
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
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: web}}
",
    needs: Needs::Object,
    check: Check::Workload(check),
};

fn check(case: &WorkloadCase) -> Problems {
    let (workload, replicas) = (case.workload, case.size.replicas);
    if !case.is_replicated() || replicas < 2 || !workload.spec.spread.is_empty() {
        return Problems::NONE;
    }
    let anti = &workload.spec.affinity().anti;
    let mut terms = anti.required.iter().chain(anti.preferred.iter().map(|own| &own.term));
    if terms.any(|term| term.selects_own_replicas(workload)) {
        return Problems::NONE;
    }
    let message = format!("nothing keeps the {replicas} replicas from sharing one node");
    let fix = format!(
        "add a topology spread constraint with maxSkew: 1, topologyKey: {HOSTNAME_LABEL} and \
         whenUnsatisfiable: ScheduleAnyway"
    );
    Problems::one(
        case.problem("spec.topologySpreadConstraints", message, fix).resting_on(&case.size),
    )
}
