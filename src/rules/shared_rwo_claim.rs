use super::{Check, Problems, Rule, Surroundings, WorkloadCase};
use crate::model::{Kind, Object, ObjectId, VolumeSource};
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::SharedRwoClaim,
    summary: "Two or more replicas share a ReadWriteOnce or ReadWriteOncePod claim.",
    why: "Such a volume attaches to one node at a time, so all replicas run on that node. A \
        replacement cannot start elsewhere until the last of them has gone. Under a budget the \
        drain waits for ever, and without one they all go down together.",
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
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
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
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 1Gi}}
",
    checks: &[Check::WorkloadInWholeSet(check)],
};

fn check(case: &WorkloadCase, Surroundings { view, size, .. }: &Surroundings) -> Problems {
    if !case.is_replicated() || !size.can_be_several() {
        return Problems::NONE;
    }
    let problems = case.workload.spec.volumes.iter().filter_map(|volume| {
        let VolumeSource::Claim(name) = &volume.source else { return None };
        let id = ObjectId::new(Kind::CLAIM, &case.workload.meta.id.namespace, name);
        let object @ Object::Claim(claim) = view.inventory.get(&id)? else { return None };
        let mode = claim.single_node_mode()?;
        let message = format!(
            "the replicas share the {mode} claim {name}, so none can move while another stays"
        );
        let fix = "use a ReadWriteMany claim, or a StatefulSet with a claim for each pod";
        let problem = case.problem(&format!("spec.volumes[{}]", volume.index), message, fix);
        Some(problem.related_to([object.clone()]).resting_on(size))
    });
    problems.collect()
}
