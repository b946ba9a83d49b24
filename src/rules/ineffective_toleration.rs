use super::{Check, Problems, Rule, WorkloadCase};
use crate::fix::Remedy;
use crate::model::toleration::{DEFAULT_SECONDS, NOT_READY, UNREACHABLE};
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::IneffectiveToleration,
    summary: "A toleration uses a retired key, or suppresses the 300 s default without matching \
        the real taint.",
    why: "No node carries the retired keys, so such an entry does nothing. An entry with the \
        right key but a value is worse: the API server takes it as cover and leaves out its \
        default, the real taint has no value, and the pod is evicted the moment its node misses \
        a heartbeat, whatever its budget says.",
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
      tolerations:
        - key: node.alpha.kubernetes.io/unreachable
          operator: Exists
          effect: NoExecute
          tolerationSeconds: 120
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
      tolerations:
        - key: node.kubernetes.io/unreachable
          operator: Exists
          effect: NoExecute
          tolerationSeconds: 120
",
    checks: &[Check::Workload(check)],
};

fn check(case: &WorkloadCase) -> Problems {
    let entries = &case.workload.spec.tolerations;
    // The DaemonSet controller adds matching entries of its own.
    let is_uncovered = |key: &&str| {
        !case.workload.meta.belongs_to_node()
            && !entries.iter().any(|entry| entry.delays_eviction(key))
    };
    let uncovered: Vec<&str> = [NOT_READY, UNREACHABLE].into_iter().filter(is_uncovered).collect();
    let problems = (0..entries.len()).filter_map(|index| {
        let (message, fix) =
            retired_key(case, index).or_else(|| false_cover(case, index, &uncovered))?;
        Some(case.problem(&format!("spec.tolerations[{index}]"), message, fix))
    });
    problems.collect()
}

fn retired_key(case: &WorkloadCase, index: usize) -> Option<(String, Remedy)> {
    let entry = &case.workload.spec.tolerations[index];
    let key = entry.key.as_str();
    let successor = match key.strip_prefix("node.alpha.kubernetes.io/") {
        Some("notReady" | "not-ready") => Some(NOT_READY),
        Some("unreachable") => Some(UNREACHABLE),
        Some(_) => None,
        None => match key.strip_prefix("node.kubernetes.io/").unwrap_or(key) {
            "memoryPressure" => Some("node.kubernetes.io/memory-pressure"),
            "diskPressure" => Some("node.kubernetes.io/disk-pressure"),
            _ => return None,
        },
    };
    let fix = match successor {
        // Without seconds the new key would be tolerated for ever. The API server adds a better entry.
        Some(NOT_READY | UNREACHABLE) if entry.seconds.is_none() => {
            case.remove_toleration(index, "this toleration")
        }
        Some(key) if !entry.value.is_empty() => case.set_in_toleration(
            index,
            &[("key", key.into()), ("operator", "Exists".into()), ("value", "".into())],
        ),
        Some(key) => case.set_in_toleration(index, &[("key", key.into())]),
        None => case.remove_toleration(index, "this toleration"),
    };
    Some((format!("no node is tainted with {key} any more, so this does nothing"), fix))
}

fn false_cover(case: &WorkloadCase, index: usize, uncovered: &[&str]) -> Option<(String, Remedy)> {
    let entry = &case.workload.spec.tolerations[index];
    let key = uncovered.iter().find(|key| entry.suppresses_default(key))?;
    let message = format!(
        "this suppresses the {DEFAULT_SECONDS} s default for {key} but does not match it, \
         so the pod is evicted at once"
    );
    let fix = match entry.seconds {
        Some(_) => {
            case.set_in_toleration(index, &[("operator", "Exists".into()), ("value", "".into())])
        }
        None => case.remove_toleration(index, "this toleration"),
    };
    Some((message, fix))
}
