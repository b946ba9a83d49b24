//! Running `drainable drain` on a scenario, and looking at what it leaves.

use std::process::Command;

use serde_json::{Value, json};

use crate::cluster::forecast::changes::WEB;
use crate::cluster::forecast::scenario::Scenario;
use crate::cluster::forecast::stage::Stage;
use crate::support::api::is_ready;
use crate::support::process::Daemon;
use crate::support::{HOLD, wait_for, wait_until};

pub struct Run(pub Daemon);

/// One replica on the first of three nodes. `Stage::hold_starts` holds its replacement.
pub fn sole_replica(spec: Value) -> Scenario {
    Scenario::of(3).deployment(WEB, &[0], spec).with_pod_annotations(json!({HOLD: ""}))
}

pub fn kept(scenario: Scenario) -> Scenario {
    scenario.budget(WEB, json!({"minAvailable": 1}))
}

pub fn annotated(value: &str) -> Value {
    json!({"metadata": {"annotations": {"drainable.io/hand-over": value}}})
}

pub fn is_released(pod: &Value) -> bool {
    pod["metadata"]["labels"]["drainable.io/released"] == "true"
}

impl Run {
    pub fn events(&self, kind: &str) -> Vec<Value> {
        let log = self.0.log();
        let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        events.filter(|event| event["event"] == kind).collect()
    }

    /// Returns once a pod is released and its replacement is being waited for.
    pub fn awaiting_replacement(mut self) -> Self {
        wait_until("a hand-over", || {
            let has_ended = self.0.status().is_some();
            let is_waiting = self.events("waiting").iter().any(|wait| wait["for"] == "replacement");
            assert!(is_waiting || !has_ended, "{}", self.0.log());
            is_waiting
        });
        self
    }

    #[track_caller]
    pub fn ends_with(mut self, status: i32) -> Self {
        assert_eq!(self.0.wait(), status, "{}", self.0.log());
        self
    }

    #[track_caller]
    pub fn stops(self, cause: &str) -> Self {
        let run = self.ends_with(1);
        let stop = run.events("stopped").pop().unwrap_or_default();
        assert!(stop["message"].to_string().contains(cause), "{}", run.0.log());
        run
    }

    pub fn plan(&self) -> Value {
        self.events("plan")[0]["forecast"]["nodes"][0].take()
    }
}

impl Stage<'_> {
    /// Drains the first node. Each of `flags` starts with a space.
    pub fn start_drain(&self, flags: &str) -> Run {
        let args = format!("drain {} --yes -o json{flags}", self.drained[0]);
        let log = self.plane.path().join(format!("{}-{}.log", self.name, fastrand::u32(..)));
        Run(Daemon::start(&mut self.plane.command("drainable", &args), &log))
    }

    pub fn drain_at_terminal(&self) -> Command {
        let mut script = self.plane.command("script", "--quiet --return /dev/null --command");
        script.arg(format!("{} drain {}", env!("CARGO_BIN_EXE_drainable"), self.drained[0]));
        script
    }

    pub fn kubectl(&self, args: &str) {
        self.plane
            .kubectl(&format!("-n {} {}", self.name, args.replace('@', self.name)))
            .succeeds();
    }

    pub fn hold_starts(&self, holds: bool) {
        self.kubectl(&format!("annotate namespace @ {HOLD}{}", if holds { "=" } else { "-" }));
    }

    pub fn node(&self) -> Value {
        self.plane.api.get(&format!("/api/v1/nodes/{}", self.drained[0]))
    }

    pub fn is_cordoned(&self) -> bool {
        self.node()["spec"]["unschedulable"] == true
    }

    pub fn released_pod(&self) -> Value {
        wait_for("a released pod", || self.pods().into_iter().find(is_released))
    }

    /// Waits until there are exactly this many pods, all ready, unmarked and with their usual
    /// controller. Returns those on the drained node.
    #[track_caller]
    pub fn settles_at(&self, count: usize) -> Vec<Value> {
        let is_ordinary = |pod: &Value| {
            let Value::Array(owners) = &pod["metadata"]["ownerReferences"] else { return false };
            let visible =
                json!([pod["metadata"]["labels"], pod["metadata"]["annotations"]]).to_string();
            is_ready(pod)
                && owners.len() == 1
                && owners[0]["kind"] != "Deployment"
                && !visible.contains("\"drainable.io/")
        };
        let mut pods = wait_for(&format!("{count} ordinary pods in {}", self.name), || {
            Some(self.pods()).filter(|pods| pods.len() == count && pods.iter().all(is_ordinary))
        });
        pods.retain(|pod| pod["spec"]["nodeName"] == self.drained[0]);
        pods
    }
}
