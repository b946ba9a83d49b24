use super::{Check, Needs, Problem, Problems, Rule, WorkloadCase};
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
    needs: Needs::Object,
    check: Check::Workload(check),
};

fn check(case: &WorkloadCase) -> Problems {
    if !case.is_movable {
        return Problems::NONE;
    }
    let (workload, inventory) = (case.workload, case.view.inventory);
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

    let volumes = workload.spec.volumes.iter().filter_map(|volume| {
        let path =
            || workload.pod_path(&format!("spec.volumes[{}]", volume.index)).unwrap_or_default();
        match &volume.source {
            VolumeSource::HostData(directory) => Some(Problem::new(
                path(),
                format!("what the pod writes to {directory} stays behind when it moves"),
                "use a PersistentVolumeClaim or an emptyDir, or mount it with readOnly: true",
            )),
            VolumeSource::Claim(name) => local_claim(path(), &claim_id(name)),
            VolumeSource::EmptyDir => None,
        }
    });
    let templates =
        workload.stateful.iter().flat_map(|own| &own.claim_templates).enumerate().filter_map(
            |(index, template)| {
                let prefix = format!("{template}-{}-", id.name);
                let is_ordinal =
                    |claim: &&Object| claim.id().name[prefix.len()..].parse::<u32>().is_ok();
                let mut claims = inventory.with_prefix(claim_id(&prefix)).filter(is_ordinal);
                claims.find_map(|own| {
                    local_claim(format!("spec.volumeClaimTemplates[{index}]"), own.id())
                })
            },
        );
    volumes.chain(templates).collect()
}
