//! Running `drainable drain` on a scenario, and looking at what it leaves.

use std::process::Command;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::cluster::forecast::changes::WEB;
use crate::cluster::forecast::scenario::Scenario;
use crate::cluster::forecast::stage::Stage;
use crate::support::api::{is_ready, pod_path};
use crate::support::control_plane::{ControlPlane, Options};
use crate::support::process::Daemon;
use crate::support::{HOLD, PATIENCE, wait_for, wait_until};

pub struct Run(pub Daemon);

/// One for all tests that run at the same time. Each has nodes and a namespace of its own there.
pub fn shared_plane() -> Arc<ControlPlane> {
    static RUNNING: Mutex<Weak<ControlPlane>> = Mutex::new(Weak::new());
    let mut running = RUNNING.lock();
    running.upgrade().unwrap_or_else(|| {
        let plane = Arc::new(ControlPlane::start(&Options {
            controllers: true,
            controller_accounts: true,
            // As on OpenShift. It binds only the tests that take an account with few rights.
            api_server_flags: &["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"],
            ..Options::default()
        }));
        *running = Arc::downgrade(&plane);
        plane
    })
}

/// Builds the scenario on the shared control plane, and removes it after `test`.
pub fn on_stage(name: &str, scenario: Scenario, test: impl FnOnce(&Stage)) {
    on_stage_of(&shared_plane(), name, scenario, test);
}

pub fn on_stage_of(
    plane: &ControlPlane,
    name: &str,
    scenario: Scenario,
    test: impl FnOnce(&Stage),
) {
    let stage = Stage::build(plane, name, &scenario);
    test(&stage);
    stage.clear();
}

/// `Stage::hold_starts` holds the replacements of the workload that was added last.
pub fn holdable(scenario: Scenario) -> Scenario {
    scenario.with_pod_annotations(json!({HOLD: ""}))
}

/// One replica on the first of three nodes. `Stage::hold_starts` holds its replacement.
pub fn sole_replica(spec: Value) -> Scenario {
    holdable(Scenario::of(3).deployment(WEB, &[0], spec))
}

pub fn kept(scenario: Scenario) -> Scenario {
    scenario.budget(WEB, json!({"minAvailable": 1}))
}

pub fn annotated(value: &str) -> Value {
    json!({"metadata": {"annotations": {"drainable.io/hand-over": value}}})
}

pub fn is_released(pod: &Value) -> bool {
    !pod["metadata"]["annotations"]["drainable.io/release"].is_null()
}

pub fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap()
}

pub fn uids(pods: &[Value]) -> Vec<&str> {
    pods.iter().map(uid).collect()
}

impl Run {
    pub fn events(&self, kind: &str) -> Vec<Value> {
        let log = self.0.log();
        let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        events.filter(|event| event["event"] == kind).collect()
    }

    /// Returns once a pod is released and its replacement is being waited for.
    pub fn awaiting_replacement(self) -> Self {
        self.waiting("replacement", "")
    }

    /// Returns once it has said that it waits for this, in these words.
    #[track_caller]
    pub fn waiting(mut self, reason: &str, words: &str) -> Self {
        let is_it =
            |wait: &Value| wait["for"] == reason && wait["message"].to_string().contains(words);
        wait_until(&format!("a wait for {reason}"), || {
            let has_ended = self.0.status().is_some();
            let is_waiting = self.events("waiting").iter().any(is_it);
            assert!(is_waiting || !has_ended, "{}", self.0.log());
            is_waiting
        });
        self
    }

    /// The names of the workloads, in the order of these events.
    pub fn workloads(&self, kind: &str) -> Vec<String> {
        let name = |event: &Value| {
            event["workload"].as_str().unwrap().rsplit('/').next().unwrap().to_owned()
        };
        self.events(kind).iter().map(name).collect()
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
        self.start(&format!("drain @-0 --yes -o json{flags}"))
    }

    /// `@` stands for the scenario's name.
    pub fn start(&self, args: &str) -> Run {
        self.start_command(&mut self.plane.command("drainable", &args.replace('@', self.name)))
    }

    pub fn start_command(&self, command: &mut Command) -> Run {
        let log = self.plane.path().join(format!("{}-{}.log", self.name, fastrand::u32(..)));
        Run(Daemon::start(command, &log))
    }

    pub fn drain_at_terminal(&self, flags: &str) -> Command {
        let mut script = self.plane.command("script", "--quiet --return /dev/null --command");
        let (program, node) = (env!("CARGO_BIN_EXE_drainable"), &self.drained[0]);
        // A shell that stayed would get the terminal's signals too, and end with a status of its own.
        script.arg(format!("exec '{program}' drain {node}{flags}"));
        script.env("SHELL", "/bin/sh").env("TERM", "xterm");
        script
    }

    /// As its kubelet would. A pod that has gone meanwhile is no error.
    pub fn set_ready(&self, pod: &Value, is_ready: bool) {
        let now = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string();
        let status = if is_ready { "True" } else { "False" };
        let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": now});
        let patch = json!({"metadata": {"uid": uid(pod)}, "status": {"conditions": [ready]}});
        let _ = self.plane.api.call("PATCH", &format!("{}/status", pod_path(pod)), &patch);
    }

    /// Waits for one.
    pub fn pod_off_the_node(&self, is_it: impl Fn(&Value) -> bool) -> Value {
        let is_elsewhere =
            |pod: &Value| pod["spec"]["nodeName"].as_str().is_some_and(|it| it != self.drained[0]);
        wait_for("a pod on another node", || {
            self.pods().into_iter().find(|pod| is_elsewhere(pod) && is_it(pod))
        })
    }

    /// The flag that makes a run act as an account with only these rights, besides `list` on all.
    pub fn account_with(&self, rights: &[(&str, &str)]) -> String {
        let rule = |(verb, resource): &(&str, &str)| json!({"apiGroups": ["*"], "resources": [resource], "verbs": [verb]});
        let rules = Vec::from_iter([("list", "*")].iter().chain(rights).map(rule));
        let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": self.name}, "rules": rules});
        self.plane.apply(self.name, &role).succeeds();
        self.kubectl("create serviceaccount @");
        self.kubectl("create clusterrolebinding @ --clusterrole=@ --serviceaccount=@:@");
        let user = format!("--as=system:serviceaccount:{0}:{0}", self.name);
        wait_until("the rights", || {
            self.plane.kubectl(&format!("auth can-i list nodes {user}")).status == 0
        });
        format!(
            " --kubeconfig={}",
            self.plane.service_account_kubeconfig(self.name, self.name).display()
        )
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
                && !visible.contains("pod-deletion-cost")
        };
        let started = std::time::Instant::now();
        let mut pods = wait_for("ordinary pods", || {
            let pods = self.pods();
            let odd = Vec::from_iter(pods.iter().filter(|pod| !is_ordinary(pod)));
            let is_settled = pods.len() == count && odd.is_empty();
            assert!(
                is_settled || started.elapsed() < PATIENCE * 9 / 10,
                "{} of {count}: {}",
                pods.len(),
                json!(odd)
            );
            is_settled.then_some(pods)
        });
        pods.retain(|pod| pod["spec"]["nodeName"] == self.drained[0]);
        pods
    }
}
