//! Builds a scenario, forecasts it, and then really drains it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::scenario::{Scenario, node_name};
use crate::support::api::{collection, has_condition, name, object_path, pod_path};
use crate::support::control_plane::ControlPlane;
use crate::support::process::Daemon;
use crate::support::{wait_for, wait_until};

/// A drain counts as settled when nothing has changed for this long. kubectl retries after 5 s.
const SILENCE: Duration = Duration::from_secs(7);
/// How long to wait before accepting that the drain differs from the forecast. The scheduler backs
/// off for up to 10 s, and Jobs for 10 s more.
const LONG_SILENCE: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq)]
pub struct Ending {
    pub finishes: bool,
    leaves_pending: bool,
    returns_pod: bool,
    preempts: bool,
    /// The indexes of the nodes that got replacements. Empty unless the scenario compares them.
    destinations: BTreeSet<String>,
}

impl Ending {
    pub fn summary(&self) -> String {
        let flags = [
            (self.leaves_pending, " pending"),
            (self.returns_pod, " returned"),
            (self.preempts, " preempted"),
        ];
        let flags: String =
            flags.into_iter().filter_map(|(is_set, word)| is_set.then_some(word)).collect();
        let destinations: String =
            self.destinations.iter().map(|node| format!(" on {node}")).collect();
        format!("{}{flags}{destinations}", if self.finishes { "finishes" } else { "hangs" })
    }
}

#[derive(Debug)]
pub struct Trial {
    pub forecast: Ending,
    pub real: Ending,
    pub dry_run_finishes: Option<bool>,
    /// What was forecast and what was seen, pod by pod. Read only in the report of a miss.
    _details: String,
}

struct Stage<'a> {
    plane: &'a ControlPlane,
    name: &'a str,
    scenario: &'a Scenario,
    drained: Vec<String>,
}

impl Trial {
    pub fn agrees(&self) -> bool {
        self.forecast == self.real
    }

    pub fn run(plane: &ControlPlane, name: &str, scenario: &Scenario, with_dry_run: bool) -> Self {
        let drained =
            (0..=usize::from(scenario.together)).map(|index| format!("{name}-{index}")).collect();
        let stage = Stage { plane, name, scenario, drained };
        let before = stage.build();
        let (forecast, nodes) = stage.forecast();
        let dry_run_finishes = with_dry_run.then(|| {
            stage
                .drain("--dry-run=server --timeout=4s")
                .iter_mut()
                .all(|kubectl| kubectl.wait() == 0)
        });
        let real = stage.watch(stage.drain("--timeout=300s"), &before, &forecast);
        let _details =
            format!("{nodes} before {} after {}", places(&before), places(&stage.pods()))
                .replace('"', "'");
        stage.clear();
        Self { forecast, real, dry_run_finishes, _details }
    }
}

fn places(pods: &[Value]) -> Value {
    pods.iter().map(|pod| json!([name(pod), pod["spec"]["nodeName"]])).collect()
}

impl Stage<'_> {
    fn named(&self, object: &Value) -> Value {
        serde_json::from_str(&object.to_string().replace('@', self.name)).unwrap()
    }

    fn namespace_of<'o>(&'o self, object: &'o Value) -> &'o str {
        object["metadata"]["namespace"].as_str().unwrap_or(self.name)
    }

    fn create(&self, object: &Value) -> Value {
        let object = self.named(object);
        self.plane.api.create(self.namespace_of(&object), &object)
    }

    fn namespaces(&self) -> BTreeSet<String> {
        let named = self
            .scenario
            .workloads
            .iter()
            .filter_map(|(workload, _)| workload["metadata"]["namespace"].as_str());
        named.chain(["@"]).map(|namespace| namespace.replace('@', self.name)).collect()
    }

    fn pods(&self) -> Vec<Value> {
        self.namespaces().iter().flat_map(|namespace| self.plane.api.pods(namespace)).collect()
    }

    /// The pods are bound by hand before their nodes exist, so that the seed decides their places.
    fn build(&self) -> Vec<Value> {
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
        let pods = wait_for("the pods to run", || {
            Some(self.pods()).filter(|all| all.len() == count && all.iter().all(is_running))
        });
        for stored in scenario.budgets.iter().map(|budget| self.create(budget)) {
            let path = object_path(self.name, &stored);
            wait_until("a budget's status", || api.get(&path)["status"]["conditions"].is_array());
        }
        pods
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
            let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name(pod)}, "target": {"name": node_name(node)}});
            self.plane
                .api
                .call("POST", &format!("{}/binding", pod_path(pod)), &self.named(&binding))
                .unwrap();
        }
    }

    fn forecast(&self) -> (Ending, Value) {
        let drainer = if self.scenario.is_careful { "kubectl" } else { "force" };
        let args =
            format!("forecast {} --together --drainer {drainer} -o json", self.drained.join(" "));
        let nodes = self.plane.run("drainable", &args, "").json()["nodes"].take();
        let all = |field: &'static str| {
            nodes.as_array().unwrap().iter().flat_map(move |node| node[field].as_array().unwrap())
        };
        let has = |code: &str| all("reasons").any(|reason| reason["code"] == code);
        let ending = Ending {
            finishes: nodes[0]["verdict"] != "blocked",
            leaves_pending: all("moves").any(|pod_move| pod_move["to"].is_null()),
            returns_pod: has("returns-to-node"),
            preempts: has("preempted"),
            destinations: self.destinations(all("moves").map(|pod_move| &pod_move["to"])),
        };
        (ending, nodes)
    }

    fn destinations<'v>(&self, nodes: impl Iterator<Item = &'v Value>) -> BTreeSet<String> {
        let indexes = nodes.filter_map(|node| Some(node.as_str()?.rsplit_once('-')?.1.to_owned()));
        indexes.filter(|_| self.scenario.compares_destinations).collect()
    }

    /// One kubectl for each node, since a single one would take them in turn.
    fn drain(&self, flags: &str) -> Vec<Daemon> {
        if self.scenario.together && !flags.contains("dry-run") {
            self.plane.kubectl(&format!("cordon {}", self.drained.join(" "))).succeeds();
        }
        let force = if self.scenario.is_careful { "" } else { " --force --delete-emptydir-data" };
        let start = |node: &String| {
            let mut command = self
                .plane
                .command("kubectl", &format!("drain {node} --ignore-daemonsets {flags}{force}"));
            Daemon::start(&mut command, &self.plane.path().join(format!("drain-{node}.log")))
        };
        self.drained.iter().map(start).collect()
    }

    fn watch(&self, mut drains: Vec<Daemon>, before: &[Value], forecast: &Ending) -> Ending {
        let is_new = |pod: &&Value| {
            before.iter().all(|old| old["metadata"]["uid"] != pod["metadata"]["uid"])
        };
        let is_drained =
            |pod: &Value| self.drained.iter().any(|node| pod["spec"]["nodeName"] == **node);
        let is_pending = |pod: &Value| {
            pod["spec"]["nodeName"].is_null() && has_condition(pod, "PodScheduled", "False")
        };
        let owned_by = |kinds: &[&str], pods: &[Value]| {
            pods.iter()
                .filter(|pod| {
                    kinds.iter().any(|&kind| pod["metadata"]["ownerReferences"][0]["kind"] == kind)
                })
                .count()
        };
        let is_short =
            |kinds: &[&str], pods: &[Value]| owned_by(kinds, pods) != owned_by(kinds, before);
        let (mut last, mut changed) = (Value::Null, Instant::now());
        wait_for("the drain to come to rest", || {
            let statuses: Vec<_> = drains.iter_mut().map(Daemon::status).collect();
            let pods = self.pods();
            // Compare only where the pods are. The scheduler's message in a pod's status also
            // counts other scenarios' nodes.
            if places(&pods) != last {
                (last, changed) = (places(&pods), Instant::now());
            }
            let is_at_rest = |pod: &Value| {
                pod["metadata"]["deletionTimestamp"].is_null()
                    && (pod["status"]["phase"] == "Running" || is_pending(pod))
            };
            if is_short(&["ReplicaSet", "Job"], &pods) || !pods.iter().all(is_at_rest) {
                return None;
            }
            let has_stayed = |old: &Value| {
                pods.iter().any(|pod| old["metadata"]["uid"] == pod["metadata"]["uid"])
            };
            let ending = Ending {
                finishes: statuses.iter().all(|status| *status == Some(0)),
                // A StatefulSet may not create the replacement at all.
                leaves_pending: pods.iter().any(is_pending) || is_short(&["StatefulSet"], &pods),
                returns_pod: pods.iter().filter(is_new).any(is_drained),
                preempts: before.iter().any(|old| !is_drained(old) && !has_stayed(old)),
                destinations: self
                    .destinations(pods.iter().filter(is_new).map(|pod| &pod["spec"]["nodeName"])),
            };
            let is_final = statuses.iter().all(Option::is_some) && !ending.leaves_pending;
            let silence = if ending == *forecast { SILENCE } else { LONG_SILENCE };
            (is_final || changed.elapsed() > silence).then_some(ending)
        })
    }

    /// Deletes the scenario, to keep the control plane small. Pods are deleted with their owners
    /// and nodes.
    fn clear(&self) {
        let api = &self.plane.api;
        for (workload, _) in &self.scenario.workloads {
            let object = self.named(workload);
            let path = object_path(self.namespace_of(&object), &object);
            let _ =
                api.call("DELETE", &format!("{path}?propagationPolicy=Background"), &Value::Null);
        }
        for index in 0..self.scenario.nodes.len() {
            api.call("DELETE", &format!("/api/v1/nodes/{}-{index}", self.name), &Value::Null)
                .unwrap();
        }
    }
}
