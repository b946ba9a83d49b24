use foldhash::HashMap;

use super::{Check, Problems, Rule, Surroundings, WorkloadCase};
use crate::model::Node;
use crate::policy::RuleId;
use crate::scheduling::NodeRules;
use crate::text::count;

pub static RULE: Rule = Rule {
    id: RuleId::NoSpareNode,
    summary: "Selectors, affinity and taints leave a workload no node to move to. Needs Nodes.",
    why: "A replacement that fits nowhere stays Pending until the drained node returns, and \
        under a budget the drain may wait for it for ever. This rule ignores free room: \
        `drainable forecast` counts that too.",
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
      nodeSelector: {disk: ssd}
---
apiVersion: v1
kind: Node
metadata: {name: a, labels: {disk: ssd}}
---
apiVersion: v1
kind: Node
metadata: {name: b, labels: {disk: hdd}}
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
      nodeSelector: {disk: ssd}
---
apiVersion: v1
kind: Node
metadata: {name: a, labels: {disk: ssd}}
---
apiVersion: v1
kind: Node
metadata: {name: b, labels: {disk: ssd}}
",
    checks: &[Check::WorkloadInWholeSet(check)],
};

fn check(case: &WorkloadCase, &Surroundings { view, size, .. }: &Surroundings) -> Problems {
    let (workload, replicas) = (case.workload, size.replicas);
    if !case.is_replicated() || replicas == 0 || view.inventory.nodes().next().is_none() {
        return Problems::NONE;
    }
    let rules = NodeRules::of(&workload.spec);
    // Cordons pass, so that maintenance in progress raises no finding.
    let eligible = || {
        let nodes = view.inventory.nodes().map(AsRef::as_ref);
        nodes.filter(|node| rules.selects(node) && rules.tolerates(node))
    };
    let fix = "add a node that the pods can use, or loosen their selectors and affinity";
    if eligible().nth(1).is_none() {
        let nodes =
            eligible().next().map_or("no node".into(), |node| format!("only {}", node.name()));
        let message = format!("{nodes} matches its selectors and taints, so its pods cannot move");
        return Problems::one(case.problem("spec", message, fix));
    }
    let terms = workload.spec.affinity().anti.required.iter();
    let mut keys =
        terms.filter(|term| term.selects_own_replicas(workload)).map(|term| &term.topology_key);
    let Some(key) = keys.find(|key| strands_a_replica(eligible(), key, replicas)) else {
        return Problems::NONE;
    };
    let message = format!(
        "anti-affinity allows one pod for each {key}, and with {} none is spare",
        count(replicas, "replica")
    );
    let problem = case.problem("spec.affinity.podAntiAffinity", message, fix);
    Problems::one(problem.resting_on(&size))
}

/// Whether every domain is taken, and one of them has no second node for its replica to move to.
fn strands_a_replica<'a>(nodes: impl Iterator<Item = &'a Node>, key: &str, replicas: u32) -> bool {
    let mut sizes: HashMap<&str, usize> = HashMap::default();
    for node in nodes {
        // A node without the label is in no domain, and takes any number of pods.
        let Some(domain) = node.meta.labels.value(key) else { return false };
        *sizes.entry(domain).or_default() += 1;
        if sizes.len() > replicas as usize {
            return false;
        }
    }
    sizes.values().any(|&size| size == 1)
}
