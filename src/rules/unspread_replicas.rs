use serde_json::json;

use super::{Check, Problems, Rule, WorkloadCase};
use crate::fix::{Edit, Remedy};
use crate::inventory::Size;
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
    checks: &[Check::SizedWorkload(check)],
};

fn check(case: &WorkloadCase, size: &Size) -> Problems {
    let (workload, replicas) = (case.workload, size.replicas);
    // Where the kind does not show its pods' affinity, its operator may well set one.
    let shows_affinity = workload.pod_path("spec.affinity").is_some();
    if !case.is_replicated() || !shows_affinity || replicas < 2 || !workload.spec.spread.is_empty()
    {
        return Problems::NONE;
    }
    let anti = &workload.spec.affinity().anti;
    let mut terms =
        anti.required.iter().chain(anti.preferred.iter().map(|weighted| &weighted.term));
    if terms.any(|term| term.selects_own_replicas(workload)) {
        return Problems::NONE;
    }
    let message = format!("nothing keeps the {replicas} replicas from sharing one node");
    Problems::one(
        case.problem("spec.topologySpreadConstraints", message, soft_spread(case)).resting_on(size),
    )
}

fn soft_spread(case: &WorkloadCase) -> Remedy {
    let description = format!(
        "a topology spread constraint with maxSkew: 1, topologyKey: {HOSTNAME_LABEL} and \
         whenUnsatisfiable: ScheduleAnyway"
    );
    let labels = case.workload.pod_labels();
    let Some(path) =
        case.workload.pod_path("spec.topologySpreadConstraints").filter(|_| !labels.is_empty())
    else {
        return format!("add {description}").into();
    };
    let labels: serde_json::Map<_, _> =
        labels.iter().map(|(key, value)| (key.to_owned(), json!(value))).collect();
    let value = json!([{
        "maxSkew": 1, "topologyKey": HOSTNAME_LABEL, "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": labels},
    }]);
    case.edit(Edit::Add { path, value, description })
}
