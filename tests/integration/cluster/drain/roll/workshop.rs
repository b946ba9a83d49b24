//! Stands in for the work on a simulated node, and looks at what a roll leaves.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::cluster::drain::run::Run;
use crate::cluster::forecast::stage::Stage;
use crate::support::api::name;
use crate::support::wait_until;

/// It records the node as it finds it, waits while it is held, and gives the node a new boot id.
const REBOOT: &str = r#"
    cd "$(dirname "$0")"
    kubectl get node "$1" -o json > "$1.json"
    echo "$1" >> begun
    while [ -e hold ]; do sleep 0.1; done
    echo "rebooting $1"
    sleep "${2:-0}"
    kubectl patch node "$1" --subresource=status --type=merge -p "{\"status\": {\"nodeInfo\": {\"bootID\": \"$$\"}}}"
    echo "$1" >> rebooted
    exit "${3:-0}"
"#;

pub struct Workshop(PathBuf);

impl Workshop {
    pub fn of(stage: &Stage) -> Self {
        let folder = stage.plane.path().join(format!("workshop-{}", stage.name));
        std::fs::create_dir(&folder).unwrap();
        std::fs::write(folder.join("reboot"), REBOOT).unwrap();
        Self(folder)
    }

    /// The flags that end a roll's arguments. Two further words are its seconds and its exit status.
    pub fn reboot(&self) -> String {
        format!(" --until rebooted -- sh {}/reboot {{node}}", self.0.display())
    }

    /// The command that runs this script, with the node as `$1`.
    pub fn script(&self, text: &str) -> String {
        std::fs::write(self.0.join("script"), text).unwrap();
        format!(" -- sh -e {}/script {{node}}", self.0.display())
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn hold(&self, holds: bool) {
        let path = self.file("hold");
        if holds { std::fs::write(path, "") } else { std::fs::remove_file(path) }.unwrap();
    }

    /// The indexes of the nodes in `begun` or `rebooted`, in order.
    pub fn nodes_in(&self, list: &str) -> Vec<usize> {
        let text = std::fs::read_to_string(self.file(list)).unwrap_or_default();
        text.lines().map(index_of).collect()
    }

    pub fn await_begun(&self, nodes: usize) {
        wait_until("the command to begin", || self.nodes_in("begun").len() >= nodes);
    }

    /// As the command found it.
    pub fn node(&self, name: &str) -> Value {
        serde_json::from_slice(&std::fs::read(self.file(&format!("{name}.json"))).unwrap()).unwrap()
    }
}

fn index_of(node: &str) -> usize {
    node.rsplit('-').next().unwrap().parse().unwrap()
}

impl Stage<'_> {
    /// Rolls all its nodes. Each of `flags` starts with a space.
    pub fn start_roll(&self, flags: &str) -> Run {
        // Other scenarios may have load balancers.
        self.start(&format!("roll -l pool=@ --yes -o json --balancer-delay=0s{flags}"))
    }

    pub fn set_node_ready(&self, node: usize, status: &str) {
        let patch = json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
        let path = format!("/api/v1/nodes/{}-{node}/status", self.name);
        self.plane.api.call("PATCH", &path, &patch).unwrap();
    }

    pub fn nodes(&self) -> Vec<Value> {
        self.plane.api.list(&format!("/api/v1/nodes?labelSelector=pool%3D{}", self.name))
    }

    /// "0 cordon", "1 taint" and so on, for all that a roll can leave on a node.
    pub fn leftovers(&self) -> Vec<String> {
        let of_node = |node: &Value| {
            let has = |part: &Value, text: &str| part.to_string().contains(text);
            let found = [
                ("cordon", node["spec"]["unschedulable"] == true),
                ("label", has(&node["metadata"]["labels"], "exclude-from-external")),
                ("mark", has(&node["metadata"]["annotations"], "drainable.io/")),
                ("taint", has(&node["spec"]["taints"], "drainable.io/")),
            ];
            let found = found.into_iter().filter(|&(_, is_there)| is_there);
            Vec::from_iter(found.map(|(what, _)| format!("{} {what}", index_of(name(node)))))
        };
        self.nodes().iter().flat_map(of_node).collect()
    }
}

impl Run {
    pub fn summary(&self) -> Value {
        self.events("summary").pop().unwrap_or_else(|| panic!("no summary: {}", self.0.log()))
    }

    /// Each time that a node's turn began, the indexes of all that were then out.
    pub fn nodes_out(&self) -> Vec<Vec<usize>> {
        let (mut out, mut moments) = (Vec::new(), Vec::new());
        for event in
            self.0.log().lines().filter_map(|line| serde_json::from_str::<Value>(line).ok())
        {
            let node = || index_of(event["node"].as_str().unwrap());
            if event["event"] == "started" {
                out.push(node());
                out.sort_unstable();
                moments.push(out.clone());
            } else if event["event"] == "done" {
                out.retain(|&other| other != node());
            }
        }
        moments
    }

    pub fn await_event(&self, kind: &str) {
        wait_until(kind, || !self.events(kind).is_empty());
    }
}
