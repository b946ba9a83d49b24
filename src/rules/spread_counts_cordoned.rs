use super::{Check, Problems, Rule, WorkloadCase};
use crate::fix::{Edit, Remedy};
use crate::inventory::Size;
use crate::model::Workload;
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::SpreadCountsCordoned,
    summary: "A hard topology spread constraint lacks `nodeTaintsPolicy: Honor`.",
    why: "By default a cordoned node still counts as a domain. Once it is empty, the scheduler \
        wants the next pod there, and refuses every node that already has one. The replacement \
        stays Pending, and under a budget the drain waits for it. For zones this happens when \
        the drained node is the last in its zone.",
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
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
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
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
          nodeTaintsPolicy: Honor
",
    checks: &[Check::SizedWorkload(check)],
};

fn check(case: &WorkloadCase, size: &Size) -> Problems {
    if !case.is_replicated() || !size.can_be_several() {
        return Problems::NONE;
    }
    let constraints = case.workload.spec.spread.iter().enumerate();
    let counting = constraints
        .filter(|(_, constraint)| constraint.is_required() && !constraint.honors_taints());
    let problems = counting.map(|(index, _)| {
        let field = format!("spec.topologySpreadConstraints[{index}]");
        let message = "this counts cordoned nodes, so a replacement may fit nowhere during a drain";
        case.problem(&field, message.to_owned(), honor_taints(case.workload, index))
            .resting_on(size)
    });
    problems.collect()
}

pub fn honor_taints(workload: &Workload, constraint: usize) -> Remedy {
    match workload
        .pod_path(&format!("spec.topologySpreadConstraints[{constraint}].nodeTaintsPolicy"))
    {
        Some(path) => Remedy::edit(&workload.meta, Edit::set(path, "Honor")),
        None => "set nodeTaintsPolicy: Honor".into(),
    }
}
