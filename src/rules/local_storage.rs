use super::{Check, Problem, Problems, Rule, Surroundings, WorkloadCase};
use crate::model::{Kind, Object, ObjectId, VolumeSource};
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::LocalStorage,
    summary: "A movable pod keeps data on its node: a writable hostPath, or a claim bound to a \
        local volume.",
    why: "Drains do not look at hostPath volumes: the pod moves and its data stays behind. A \
        local volume does the opposite and keeps the pod Pending until its node returns. \
        Sockets, devices, read-only mounts and paths under /dev, /proc, /sys and /run do not \
        count.",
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
      containers:
        - name: app
          image: app:1
          volumeMounts: [{name: data, mountPath: /data}]
      volumes:
        - {name: data, hostPath: {path: /srv/web}}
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
      containers:
        - name: app
          image: app:1
          volumeMounts: [{name: data, mountPath: /data}]
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: web}}
",
    checks: &[Check::Workload(check_host_paths), Check::WorkloadInWholeSet(check_claims)],
};

fn check_host_paths(case: &WorkloadCase) -> Problems {
    let volumes = case.workload.spec.volumes.iter().filter(|_| case.is_movable);
    let problems = volumes.filter_map(|volume| {
        let VolumeSource::HostData(directory) = &volume.source else { return None };
        Some(case.problem(
            &format!("spec.volumes[{}]", volume.index),
            format!("what the pod writes to {directory} stays behind when it moves"),
            "use a PersistentVolumeClaim or an emptyDir, or mount it with readOnly: true",
        ))
    });
    problems.collect()
}

fn check_claims(case: &WorkloadCase, Surroundings { view, .. }: &Surroundings) -> Problems {
    if !case.is_movable {
        return Problems::NONE;
    }
    let (workload, inventory) = (case.workload, view.inventory);
    let id = &workload.meta.id;
    let claim_id = |name: &str| ObjectId::new(Kind::CLAIM, &id.namespace, name);
    let local_claim = |path: String, claim: &ObjectId| {
        let volume = inventory.bound_volume(claim).filter(|volume| volume.is_local())?;
        let message = format!(
            "claim {} is bound to a volume on one node, so the pod cannot take its data along",
            claim.name
        );
        let problem = Problem::new(path, message, "use storage that several nodes can reach");
        Some(problem.related_to([Object::Volume(volume.clone())]))
    };

    let named = workload.spec.volumes.iter().filter_map(|volume| {
        let VolumeSource::Claim(name) = &volume.source else { return None };
        local_claim(case.path(&format!("spec.volumes[{}]", volume.index)), &claim_id(name))
    });
    let templates = workload.stateful.iter().flat_map(|stateful| &stateful.claim_templates);
    let from_templates = templates.enumerate().filter_map(|(index, template)| {
        let prefix = format!("{template}-{}-", id.name);
        let is_ordinal = |claim: &&Object| claim.id().name[prefix.len()..].parse::<u32>().is_ok();
        let mut claims = inventory.with_prefix(claim_id(&prefix)).filter(is_ordinal);
        claims.find_map(|claim| {
            local_claim(format!("spec.volumeClaimTemplates[{index}]"), claim.id())
        })
    });
    named.chain(from_templates).collect()
}
