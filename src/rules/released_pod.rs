use super::{Check, Problem, Problems, Rule, Surroundings, WorkloadCase};
use crate::policy::RuleId;
use crate::text::shell_word;

pub static RULE: Rule = Rule {
    id: RuleId::ReleasedPod,
    summary: "A hand-over has released a Pod from its ReplicaSet, and has not finished.",
    why: "That is normal during a drain. A pod that was left behind goes on serving, and no \
        rollout or scaling ever reaches it.",
    bad: "
apiVersion: v1
kind: Pod
metadata:
  name: web-6d4f-b5n8q
  labels: {app: web, pod-template-hash: released}
  ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, controller: true}]
spec:
  nodeName: node-1
  containers: [{name: app, image: app:1}]
",
    good: "
apiVersion: v1
kind: Pod
metadata:
  name: web-6d4f-b5n8q
  labels: {app: web, pod-template-hash: 6d4f}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-6d4f, controller: true}]
spec:
  nodeName: node-1
  containers: [{name: app, image: app:1}]
",
    // The webhook sees each release as it is made, and has to keep quiet then.
    checks: &[Check::WorkloadInWholeSet(check)],
};

fn check(case: &WorkloadCase, _: &Surroundings) -> Problems {
    let pod = case.workload;
    if !pod.meta.is_released() {
        return Problems::NONE;
    }
    let node = shell_word(pod.spec.node_name.as_deref().unwrap_or("NODE"));
    Problems::one(Problem::new(
        "metadata.labels",
        "a hand-over has released this Pod, so no rollout or scaling reaches it".to_owned(),
        format!(
            "unless a drain is running, finish with `drainable drain {node}`, or go back with \
            `drainable drain --undo {node}`"
        ),
    ))
}
