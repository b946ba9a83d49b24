//! One scenario on a control plane.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::scenario::{Scenario, node_name};
use crate::support::api::{collection, name, object_path, pod_path};
use crate::support::control_plane::ControlPlane;
use crate::support::foreign_webhook::ForeignWebhook;
use crate::support::{NEVER_READY, START_SECONDS};
use crate::support::{wait_for, wait_until};

/// How many nodes a roll goes through.
const ROLLED_NODES: usize = 3;

pub struct Stage<'a> {
    pub plane: &'a ControlPlane,
    pub name: &'a str,
    pub scenario: &'a Scenario,
    pub drained: Vec<String>,
    pub webhook: Mutex<Option<ForeignWebhook>>,
}

pub fn places(pods: &[Value]) -> Value {
    pods.iter().map(|pod| json!([name(pod), pod["spec"]["nodeName"]])).collect()
}

impl<'a> Stage<'a> {
    /// For a scenario that has been built already.
    pub fn new(plane: &'a ControlPlane, name: &'a str, scenario: &'a Scenario) -> Self {
        let count = if scenario.rolls { ROLLED_NODES } else { 1 + usize::from(scenario.together) };
        let drained = (0..count).map(|index| format!("{name}-{index}")).collect();
        Self { plane, name, scenario, drained, webhook: Mutex::default() }
    }

    pub fn build(plane: &'a ControlPlane, name: &'a str, scenario: &'a Scenario) -> Self {
        let stage = Self::new(plane, name, scenario);
        stage.start_pods();
        scenario.changes.iter().for_each(|change| stage.apply(change));
        for stored in scenario.budgets.iter().map(|budget| stage.create(budget)) {
            let path = object_path(name, &stored);
            wait_until("a budget's status", || {
                plane.api.get(&path)["status"]["conditions"].is_array()
            });
        }
        stage
    }

    pub fn named(&self, object: &Value) -> Value {
        serde_json::from_str(&object.to_string().replace('@', self.name)).unwrap()
    }

    fn namespace_of<'o>(&'o self, object: &'o Value) -> &'o str {
        object["metadata"]["namespace"].as_str().unwrap_or(self.name)
    }

    pub fn create(&self, object: &Value) -> Value {
        let object = self.named(object);
        self.plane.api.create(self.namespace_of(&object), &object)
    }

    pub fn namespaces(&self) -> BTreeSet<String> {
        let named = self
            .scenario
            .workloads
            .iter()
            .filter_map(|(workload, _)| workload["metadata"]["namespace"].as_str());
        named.chain(["@"]).map(|namespace| namespace.replace('@', self.name)).collect()
    }

    pub fn pods(&self) -> Vec<Value> {
        self.namespaces().iter().flat_map(|namespace| self.plane.api.pods(namespace)).collect()
    }

    /// Makes controllers try again now. One that has failed to create pods can back off for minutes.
    pub fn hurry_controllers(&self) {
        for namespace in self.namespaces() {
            for resource in ["replicasets", "statefulsets"] {
                let path = format!("/apis/apps/v1/namespaces/{namespace}/{resource}");
                for controller in self.plane.api.list(&path) {
                    self.plane.api.nudge(&format!("{path}/{}", name(&controller)));
                }
            }
        }
    }

    /// The pods are bound by hand before their nodes exist, so that the seed decides their places.
    fn start_pods(&self) {
        let (api, scenario) = (&self.plane.api, self.scenario);
        self.namespaces().iter().for_each(|namespace| self.plane.add_namespace(namespace));
        for stored in scenario.prerequisites.iter().map(|object| self.create(object)) {
            let path = object_path(self.name, &stored);
            wait_until("a claim to be bound", || {
                stored["kind"] != "PersistentVolumeClaim"
                    || api.get(&path)["status"]["phase"] == "Bound"
            });
        }
        for (workload, on) in &scenario.workloads {
            // Admission learns of a new PriorityClass a moment after it is stored.
            let object = self.named(workload);
            let path = collection(self.namespace_of(&object), &object);
            wait_until("a workload to be admitted", || api.call("POST", &path, &object).is_ok());
            if workload["kind"] != "DaemonSet" {
                self.bind(name(workload), on);
            }
        }
        self.plane
            .add_nodes(&scenario.nodes.iter().map(|node| self.named(node)).collect::<Vec<_>>());
        let count: usize = scenario.workloads.iter().map(|(_, on)| on.len()).sum();
        let is_running = |pod: &Value| pod["status"]["phase"] == "Running";
        wait_for("the pods to run", || {
            Some(self.pods()).filter(|all| all.len() == count && all.iter().all(is_running))
        });
    }

    fn bind(&self, workload: &str, on: &[usize]) {
        // One at a time, since a StatefulSet may create the next only when this one is ready.
        for (bound, &node) in on.iter().enumerate() {
            let pod = &wait_for("a workload's next pod", || {
                let replicas = self
                    .pods()
                    .into_iter()
                    .filter(|pod| pod["metadata"]["labels"]["workload"] == workload);
                let (waiting, placed): (Vec<_>, Vec<_>) =
                    replicas.partition(|pod| pod["spec"]["nodeName"].is_null());
                if placed.len() > bound { Some(None) } else { waiting.into_iter().next().map(Some) }
            });
            let Some(pod) = pod else { continue };
            if pod["spec"]["schedulingGates"].is_array() {
                let lifted = json!({"spec": {"schedulingGates": null}});
                self.plane.api.call("PATCH", &pod_path(pod), &lifted).unwrap();
            }
            let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name(pod)}, "target": {"name": node_name(node)}});
            self.plane
                .api
                .call("POST", &format!("{}/binding", pod_path(pod)), &self.named(&binding))
                .unwrap();
            self.start_at_once(pod);
            // Once its node exists, the pod could have to wait for a volume.
            wait_until("the pod to start", || {
                self.plane.api.get(&pod_path(pod))["status"]["phase"] == "Running"
            });
        }
    }

    /// As if it had taken its time. Kubernetes deletes a pod whose node is missing for long.
    fn start_at_once(&self, pod: &Value) {
        let annotations = &pod["metadata"]["annotations"];
        let Some(seconds) =
            annotations[START_SECONDS].as_str().filter(|_| annotations[NEVER_READY].is_null())
        else {
            return;
        };
        let now = SystemTime::now();
        let since = |kind, time| json!({"type": kind, "status": "True", "lastTransitionTime": humantime::format_rfc3339_seconds(time).to_string()});
        let scheduled = now - Duration::from_secs(seconds.parse().unwrap());
        let conditions = [since("Ready", now), since("PodScheduled", scheduled)];
        let status = json!({"status": {"phase": "Running", "conditions": conditions}});
        self.plane.api.call("PATCH", &format!("{}/status", pod_path(pod)), &status).unwrap();
    }

    pub fn destinations<'v>(&self, nodes: impl Iterator<Item = &'v Value>) -> BTreeSet<String> {
        let indexes = nodes.filter_map(|node| Some(node.as_str()?.rsplit_once('-')?.1.to_owned()));
        indexes.filter(|_| self.scenario.compares_destinations).collect()
    }

    /// Deletes the scenario, to keep the control plane small. Pods are deleted with their owners
    /// and nodes.
    pub fn clear(&self) {
        let api = &self.plane.api;
        for (workload, _) in &self.scenario.workloads {
            let object = self.named(workload);
            let path = object_path(self.namespace_of(&object), &object);
            let _ =
                api.call("DELETE", &format!("{path}?propagationPolicy=Background"), &Value::Null);
        }
        for path in [
            format!("/api/v1/nodes?labelSelector=pool%3D{}", self.name),
            format!(
                "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/{}",
                self.name
            ),
            format!("/apis/policy/v1/namespaces/{}/poddisruptionbudgets", self.name),
        ] {
            let _ = api.call("DELETE", &path, &Value::Null);
        }
    }
}
