use super::{Check, Problems, Rule, WorkloadCase};
use crate::model::VolumeSource;
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::StatefulEmptyDir,
    summary: "A StatefulSet's only storage is an emptyDir.",
    why: "An emptyDir is deleted with its pod, so every drain wipes a replica's data. An upgrade \
        does that to each replica in turn. Directories in memory do not count, since nobody \
        expects those to last.",
    bad: "
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: app:1}]
      volumes: [{name: data, emptyDir: {}}]
",
    good: "
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: app:1}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
",
    checks: &[Check::Workload(check)],
};

fn check(case: &WorkloadCase) -> Problems {
    let spec = &case.workload.spec;
    let has_no_claims =
        case.workload.stateful.as_ref().is_some_and(|stateful| stateful.claim_templates.is_empty());
    if !has_no_claims || spec.has_lasting_storage {
        return Problems::NONE;
    }
    let on_disk = spec
        .volumes
        .iter()
        .find(|volume| matches!(volume.source, VolumeSource::EmptyDir { is_memory: false, .. }));
    let problem = on_disk.map(|volume| {
        let message = "its only storage is an emptyDir, which every eviction wipes".to_owned();
        case.problem(
            &format!("spec.volumes[{}]", volume.index),
            message,
            "keep the data on a volumeClaimTemplate",
        )
    });
    problem.into_iter().collect()
}
