//! A small cluster with pods on chosen nodes. Node 0 is the one that is drained.
//!
//! Scenarios share a control plane, so each has its own nodes, namespaces and topology labels:
//! `@` in any string stands for the scenario's name.

use serde_json::{Value, json};

use super::changes::Change;
use crate::support::objects::{self, merged, object};
use crate::support::{NEVER_READY, START_SECONDS};

pub const HOST: &str = "host.@/name";
pub const DRIVER: &str = "example.com";
pub const ZONE: &str = "zone.@/name";

#[derive(Debug, Clone, Default)]
pub struct Scenario {
    pub nodes: Vec<Value>,
    /// Each workload, with the nodes that its pods start on.
    pub workloads: Vec<(Value, Vec<usize>)>,
    /// Created before the workloads.
    pub prerequisites: Vec<Value>,
    pub budgets: Vec<Value>,
    pub changes: Vec<Change>,
    /// Drain the first nodes one after another, each returning empty.
    pub rolls: bool,
    /// Add a copy of the drained node first. In a roll it takes that node's place.
    pub surges: bool,
    /// Drain node 1 at the same time.
    pub together: bool,
    /// Drain without `--force` and `--delete-emptydir-data`.
    pub is_careful: bool,
    /// Whether to compare the pods' destinations. Set it only if the scores decide them without a
    /// tie.
    pub compares_destinations: bool,
}

pub fn node_name(index: usize) -> String {
    format!("@-{index}")
}

pub fn app(name: &str) -> Value {
    json!({"matchLabels": {"app": name}})
}

pub fn requests(resources: Value) -> Value {
    json!({"containers": [{"name": "app", "image": "app:1", "resources": {"limits": resources}}]})
}

pub fn cpu(cores: usize) -> Value {
    requests(json!({"cpu": cores}))
}

/// `kind` is `nodeAffinity`, `podAffinity` or `podAntiAffinity`.
pub fn required(kind: &str, term: Value) -> Value {
    let terms =
        if kind == "nodeAffinity" { json!({"nodeSelectorTerms": [term]}) } else { json!([term]) };
    json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": terms}}})
}

pub fn preferred(kind: &str, terms: &[(u32, Value)]) -> Value {
    let field = if kind == "nodeAffinity" { "preference" } else { "podAffinityTerm" };
    let terms: Vec<_> =
        terms.iter().map(|(weight, term)| json!({"weight": weight, field: term})).collect();
    json!({"affinity": {kind: {"preferredDuringSchedulingIgnoredDuringExecution": terms}}})
}

pub fn node_term(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
}

pub fn pod_term(name: &str, topology: &str) -> Value {
    json!({"labelSelector": app(name), "topologyKey": topology})
}

pub fn spread(name: &str, topology: &str, extra: Value) -> Value {
    let constraint = merged(
        pod_term(name, topology),
        json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}),
    );
    json!({"topologySpreadConstraints": [merged(constraint, extra)]})
}

impl Scenario {
    /// One node of 4 cores in each of the zones listed.
    pub fn in_zones(zones: &[usize]) -> Self {
        let node = |(index, zone): (usize, &usize)| {
            let labels = json!({"pool": "@", HOST: node_name(index), ZONE: zone.to_string(), "index": index.to_string()});
            merged(objects::node(&node_name(index)), json!({"metadata": {"labels": labels}}))
        };
        Self { nodes: zones.iter().enumerate().map(node).collect(), ..Self::default() }
    }

    pub fn of(nodes: usize) -> Self {
        Self::in_zones(&(0..nodes).collect::<Vec<_>>())
    }

    pub fn node(mut self, index: usize, patch: Value) -> Self {
        json_patch::merge(&mut self.nodes[index], &patch);
        self
    }

    pub fn room(self, index: usize, resources: Value) -> Self {
        self.node(index, json!({"status": {"allocatable": resources, "capacity": resources}}))
    }

    pub fn taint(self, index: usize, effect: &str) -> Self {
        self.node(
            index,
            json!({"spec": {"taints": [{"key": "dedicated", "value": "db", "effect": effect}]}}),
        )
    }

    pub fn deployment(self, name: &str, on: &[usize], spec: Value) -> Self {
        self.workload("Deployment", name, name, on, spec)
    }

    pub fn workload(
        mut self,
        kind: &str,
        name: &str,
        app: &str,
        on: &[usize],
        spec: Value,
    ) -> Self {
        let spec = merged(json!({"nodeSelector": {"pool": "@"}}), spec);
        self.workloads.push((
            objects::workload(kind, name, on.len(), json!({"app": app}), spec),
            on.to_vec(),
        ));
        self
    }

    /// Changes the workload added last.
    pub fn patched(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.workloads.last_mut().unwrap().0, &patch);
        self
    }

    pub fn never_ready(self) -> Self {
        self.with_pod_annotations(json!({NEVER_READY: "true"}))
    }

    pub fn starting_in(self, seconds: u64) -> Self {
        self.with_pod_annotations(json!({START_SECONDS: seconds.to_string()}))
    }

    pub fn with_pod_annotations(self, annotations: Value) -> Self {
        self.patched(json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}))
    }

    pub fn budget(mut self, app: &str, limit: Value) -> Self {
        self.budgets.push(objects::budget(&format!("budget-{}", self.budgets.len()), app, limit));
        self
    }

    pub fn needs(mut self, object: Value) -> Self {
        self.prerequisites.push(object);
        self
    }

    /// A PriorityClass called `@-<name>`.
    pub fn priority(self, name: &str, value: i32, policy: &str) -> Self {
        let metadata = json!({"name": format!("@-{name}")});
        self.needs(json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": metadata, "value": value, "preemptionPolicy": policy}))
    }

    pub fn then(mut self, change: Change) -> Self {
        self.changes.push(change);
        self
    }

    /// A claim called `name`, bound to a volume that only `zone` reaches.
    pub fn claim(self, name: &str, zone: usize) -> Self {
        let affinity = json!({"required": {"nodeSelectorTerms": [node_term(ZONE, "In", &[&zone.to_string()])]}});
        self.volume(name, "ReadWriteMany", json!({"spec": {"nodeAffinity": affinity}}))
    }

    /// A claim called `name`, bound to a volume into which `extra` is merged.
    pub fn volume(self, name: &str, mode: &str, extra: Value) -> Self {
        let (size, volume) = (json!({"storage": "1Gi"}), format!("@-{name}"));
        let spec = json!({"capacity": size, "accessModes": [mode], "csi": {"driver": DRIVER, "volumeHandle": volume}});
        let claim =
            json!({"accessModes": [mode], "resources": {"requests": size}, "volumeName": volume});
        self.needs(merged(object("v1", "PersistentVolume", &volume, spec), extra)).needs(object(
            "v1",
            "PersistentVolumeClaim",
            name,
            claim,
        ))
    }
}

pub fn mounting(claim: &str) -> Value {
    json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]})
}
