//! `monitor --hand-over`, with the chart's permissions.

use serde_json::{Value, json};

use super::run::{annotated, is_released, kept, sole_replica};
use super::witness::Witness;
use crate::cluster::forecast::AT_ONCE;
use crate::cluster::forecast::changes::WEB;
use crate::cluster::forecast::scenario::Scenario;
use crate::cluster::forecast::stage::Stage;
use crate::cluster::monitor::{Monitor, grant_as_in_chart};
use crate::support::api::is_ready;
use crate::support::control_plane::{ControlPlane, Options};
use crate::support::process::Daemon;
use crate::support::{http, in_parallel, wait_until};

fn opted_in() -> Scenario {
    kept(sole_replica(json!({})).patched(annotated("true")))
}

fn start_monitor(plane: &ControlPlane, flags: &str) -> Monitor {
    let kubeconfig = grant_as_in_chart(plane, "monitor.enabled=true,monitor.handOver=true");
    Monitor::start(plane, &format!("--hand-over --kubeconfig={}{flags}", kubeconfig.display()))
}

impl Stage<'_> {
    /// Returns once the budget has refused an eviction.
    fn stuck_kubectl_drain(&self) -> Daemon {
        let mut command = self.plane.command("kubectl", &format!("drain {}", self.drained[0]));
        let kubectl =
            Daemon::start(&mut command, &self.plane.path().join(format!("{}.log", self.name)));
        wait_until("kubectl to be refused", || kubectl.log().contains("disruption budget"));
        kubectl
    }

    fn wait_for_event(&self, reason: &str, words: &str) {
        let is_it = |event: &Value| {
            event["reason"] == reason && event["message"].to_string().contains(words)
        };
        let path = format!("/api/v1/namespaces/{}/events", self.name);
        wait_until(reason, || self.plane.api.list(&path).iter().any(is_it));
    }

    fn wait_for_ready_pods(&self, count: usize) {
        wait_until("the replacement", || {
            self.pods().iter().filter(|pod| is_ready(pod)).count() == count
        });
    }
}

#[test]
#[ignore = "needs a control plane and helm: use tests/run"]
fn a_stuck_kubectl_drain_finishes_once_the_monitor_runs() {
    let plane = crate::cluster::forecast::control_plane();
    let (scenario, unasked) = (opted_in(), kept(sole_replica(json!({}))));
    let recreated = opted_in().patched(json!({"spec": {"strategy": {"type": "Recreate"}}}));
    let [stuck, unasked, recreated] =
        [("stuck", &scenario), ("unasked", &unasked), ("recreated", &recreated)]
            .map(|(name, scenario)| Stage::build(&plane, name, scenario));
    let witness = Witness::start(&plane.api, "stuck");
    let [mut finishing, mut waiting] = [&stuck, &unasked].map(Stage::stuck_kubectl_drain);
    recreated.kubectl("cordon @-0");

    let monitor = start_monitor(&plane, "");
    assert_eq!(finishing.wait(), 0);
    assert_eq!((stuck.settles_at(1).len(), witness.fewest_ready()[WEB]), (0, 1));
    stuck.wait_for_event("HandOverStarted", "");
    recreated.wait_for_event("HandOverRefused", "Recreate");
    assert!(![unasked.pods(), recreated.pods()].concat().iter().any(is_released));
    let metrics = http::get(monitor.admin, "/metrics").unwrap().body;
    for line in
        ["pods_total{outcome=\"released\"} 1", "pods_total{outcome=\"left-alone\"} 1", "failing 0"]
    {
        assert!(metrics.contains(&format!("drainable_hand_over_{line}\n")), "{line} in {metrics}");
    }
    unasked.kubectl("annotate namespace @ drainable.io/hand-over=true");
    assert_eq!(waiting.wait(), 0);

    type Ending = fn(&Stage);
    let endings: [(&str, Ending); 3] = [
        ("later-drain", |stage| {
            stage.kubectl("drain @-0");
            assert_eq!(stage.settles_at(1).len(), 0);
        }),
        ("back-in-service", |stage| {
            stage.kubectl("taint node @-0 karpenter.sh/disrupted-");
            stage.wait_for_event("HandOverUndone", "back in service");
            stage.settles_at(1);
        }),
        ("new-version", |stage| {
            stage.kubectl("set image deployment/web app=app:2");
            assert_eq!(stage.settles_at(1).len(), 0);
        }),
    ];
    in_parallel(&endings, AT_ONCE, |(name, end)| {
        let stage = Stage::build(&plane, name, &scenario);
        let witness = Witness::start(&plane.api, name);
        stage.kubectl("taint node @-0 karpenter.sh/disrupted:NoSchedule");
        stage.wait_for_ready_pods(2);
        end(&stage);
        assert_eq!(witness.fewest_ready()[WEB], 1, "{name}");
    });
}

/// As on OpenShift.
#[test]
#[ignore = "needs a control plane and helm: use tests/run"]
fn the_monitor_works_where_it_may_not_change_a_pods_owners() {
    let plane = ControlPlane::start(&Options {
        controllers: true,
        api_server_flags: &["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"],
        ..Options::default()
    });
    let scenario = opted_in();
    let stage = Stage::build(&plane, "enforced", &scenario);
    stage.hold_starts(true);
    let mut kubectl = stage.stuck_kubectl_drain();
    let _monitor = start_monitor(&plane, " --ready-timeout=5s");
    wait_until("the ReplicaSet to let go", || {
        stage.released_pod()["metadata"]["ownerReferences"].is_null()
    });
    stage.wait_for_event("HandOverUndone", "did not get ready in time");
    stage.hold_starts(false);
    assert_eq!(kubectl.wait(), 0);
    assert_eq!(stage.settles_at(1).len(), 0);
}
