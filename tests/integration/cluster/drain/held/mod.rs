//! Evictions that the hand-over webhook holds.

mod guards;
pub mod installed;
mod letting_go;
mod undoing;

use std::time::{Duration, SystemTime};

use installed::{BY_POLICY, Installed};
use serde_json::{Value, json};

use super::run::{Run, annotated, holdable, is_released, kept, on_stage_of, sole_replica};
use super::witness::Witness;
use crate::cluster::forecast::changes::WEB;
use crate::cluster::forecast::scenario::Scenario;
use crate::cluster::forecast::stage::Stage;
use crate::support::api::{is_ready, name, pod_path};
use crate::support::{in_parallel, wait_until};

#[derive(Debug, PartialEq)]
enum Answer {
    Evicted,
    Held,
    RefusedByBudget,
}

fn opted_in() -> Scenario {
    sole_replica(json!({})).patched(annotated("true"))
}

fn with_webhook(name: &str, scenario: Scenario, test: impl FnOnce(&Stage)) {
    on_stage_of(&Installed::shared().plane, name, scenario, test);
}

impl Stage<'_> {
    pub fn start_kubectl_drain(&self, node: &str) -> Run {
        self.start_command(&mut self.plane.command("kubectl", &format!("drain {node}")))
    }

    #[track_caller]
    fn evict(&self, pod: &Value) -> Answer {
        self.send_eviction(pod, "", json!({"apiVersion": "policy/v1"}))
    }

    #[track_caller]
    fn send_eviction(&self, pod: &Value, query: &str, mut eviction: Value) -> Answer {
        (eviction["kind"], eviction["metadata"]) = ("Eviction".into(), json!({"name": name(pod)}));
        let path = format!("{}/eviction{query}", pod_path(pod));
        match self.plane.api.call("POST", &path, &eviction) {
            Ok(_) => Answer::Evicted,
            Err((429, message)) if message.contains("is held until") => Answer::Held,
            Err((429, _)) => Answer::RefusedByBudget,
            Err(failure) => panic!("{failure:?}"),
        }
    }

    /// Cordons the first node, and returns its only pod once that is released.
    fn start_hand_over(&self) -> Value {
        let pod = self.pods().remove(0);
        self.hold_starts(true);
        self.kubectl("cordon @-0");
        assert_eq!(self.evict(&pod), Answer::Held);
        pod
    }

    fn backdate_hold(&self, pod: &Value, seconds: u64) {
        let since =
            humantime::format_rfc3339_seconds(SystemTime::now() - Duration::from_secs(seconds));
        let mark =
            json!({"metadata": {"annotations": {"drainable.io/held-since": since.to_string()}}});
        self.plane.api.call("PATCH", &pod_path(pod), &mark).unwrap();
    }

    #[track_caller]
    fn wait_for_event(&self, reason: &str, words: &str) {
        let is_it = |event: &Value| {
            event["reason"] == reason && event["message"].to_string().contains(words)
        };
        let path = format!("/api/v1/namespaces/{}/events", self.name);
        wait_until(reason, || self.plane.api.list(&path).iter().any(is_it));
    }
}

#[test]
#[ignore = "needs a control plane and helm: use tests/run"]
fn kubectl_drains_without_an_outage_as_the_forecast_says() {
    let installed = Installed::shared();
    let several =
        |on: &[usize]| Scenario::of(3).deployment(WEB, on, json!({})).patched(annotated("true"));
    // The name, the scenario, its hand-overs, and the fewest pods that may be ready.
    let cases = [
        ("sole", opted_in(), 1, 1),
        ("sole-kept", kept(opted_in()), 1, 1),
        ("sole-loosely-kept", opted_in().budget(WEB, json!({"maxUnavailable": 1})), 1, 1),
        (BY_POLICY, sole_replica(json!({})), 1, 1),
        ("bunched", several(&[0, 0, 0]), 0, 1),
        ("all-kept", several(&[0, 0, 1]).budget(WEB, json!({"minAvailable": 3})), 2, 3),
        ("spread", several(&[0, 1]), 0, 1),
    ];
    in_parallel(&cases, cases.len(), |(name, scenario, hand_overs, fewest)| {
        on_stage_of(&installed.plane, name, scenario.clone().starting_in(2), |stage| {
            let policy = installed.plane.path().join("policy.yaml");
            let question =
                format!("forecast {name}-0 --rehearse -o json --policy {}", policy.display());
            let forecast = stage.plane.run("drainable", &question, "").json()["nodes"][0].take();
            let witness = Witness::start(&stage.plane.api, name);
            stage.start_kubectl_drain(&stage.drained[0]).ends_with(0);
            assert_eq!(stage.settles_at(scenario.workloads[0].1.len()), [] as [Value; 0], "{name}");
            assert_eq!(witness.fewest_ready()[WEB], *fewest, "{name}");
            let history = witness.history();
            let released = history.iter().filter(|it| it.is_gone && is_released(&it.pod)).count();
            let planned = forecast["plan"].as_array().map_or(0, Vec::len);
            assert_eq!(planned, *hand_overs, "{name}");
            // A second pod can take the opening that the first one's replacement has made.
            assert!((planned.min(1)..=planned).contains(&released), "{name}: {released}");
            assert_eq!(forecast["verdict"], "clean", "{name}");
        });
    });
    assert_eq!(installed.metric("evictions_total", "failed"), 0.0);
    assert!(installed.metric("evictions_total", "held") > 0.0);
    assert!(installed.metric("pods_total", "released") >= 5.0);
}

#[test]
#[ignore = "needs a control plane and helm: use tests/run"]
fn any_taint_counts_as_leaving_and_v1beta1_works() {
    with_webhook("tainted", opted_in(), |stage| {
        let (pod, old_api) = (stage.pods().remove(0), json!({"apiVersion": "policy/v1beta1"}));
        stage.hold_starts(true);
        stage.kubectl("taint node @-0 example.com/upgrade:NoSchedule");
        assert_eq!(stage.send_eviction(&pod, "", old_api.clone()), Answer::Held);
        stage.wait_for_event("HandOverStarted", "");
        stage.hold_starts(false);
        stage.pod_off_the_node(is_ready);
        assert_eq!(stage.send_eviction(&pod, "", old_api), Answer::Evicted);
    });
}

#[test]
#[ignore = "needs a control plane and helm: use tests/run"]
fn a_dry_run_changes_nothing() {
    with_webhook("dry", opted_in(), |stage| {
        stage.kubectl("cordon @-0");
        let before = stage.pods();
        let plain = json!({"apiVersion": "policy/v1"});
        assert_eq!(stage.send_eviction(&before[0], "?dryRun=All", plain), Answer::Evicted);
        stage.kubectl("drain @-0 --dry-run=server");
        assert_eq!(stage.pods(), before);
    });
}

#[test]
#[ignore = "needs a control plane and helm: use tests/run"]
fn a_budget_that_refuses_anyway_gives_the_answer() {
    with_webhook("budget-answers", kept(opted_in()), |stage| {
        stage.hold_starts(true);
        stage.kubectl("cordon @-0");
        assert_eq!(stage.evict(&stage.pods()[0]), Answer::RefusedByBudget);
        // The time that a budget takes is not the webhook's.
        assert!(!stage.released_pod().to_string().contains("held-since"));
    });
}

#[test]
#[ignore = "needs a control plane and helm: use tests/run"]
fn a_hand_over_gets_its_full_time_whatever_was_waited_for_before() {
    for (name, seconds) in [("stuck-sibling", 200), ("earlier-drain", 700)] {
        with_webhook(name, opted_in(), |stage| {
            let pod = stage.pods().remove(0);
            stage.hold_starts(true);
            stage.kubectl("cordon @-0");
            stage.kubectl("rollout restart deployment/web");
            stage.pod_off_the_node(|_| true);
            assert_eq!(stage.evict(&pod), Answer::Held);
            assert!(!stage.pods().iter().any(is_released));
            stage.backdate_hold(&pod, seconds);
            assert_eq!([stage.evict(&pod), stage.evict(&pod)], [Answer::Held, Answer::Held]);
            stage.released_pod();
        });
    }
}

#[test]
#[ignore = "needs a control plane and helm: use tests/run"]
fn two_evictions_at_once_never_take_the_last_two_pods() {
    let installed = Installed::shared();
    let cases = Vec::from_iter((0..8).map(|index| (format!("at-once-{index}"), [0, index % 2])));
    in_parallel(&cases, 4, |(name, on)| {
        let scenario =
            holdable(Scenario::of(3).deployment(WEB, on, json!({}))).patched(annotated("true"));
        on_stage_of(&installed.plane, name, scenario, |stage| {
            stage.hold_starts(true);
            let cordon = json!({"spec": {"unschedulable": true}});
            let answers = in_parallel(&stage.pods(), 2, |pod| {
                let node = format!("/api/v1/nodes/{}", pod["spec"]["nodeName"].as_str().unwrap());
                stage.plane.api.call("PATCH", &node, &cordon).unwrap();
                stage.evict(pod)
            });
            assert!(answers.contains(&Answer::Held), "{name}");
        });
    });
    for replica in installed.replicas.lock().iter() {
        assert!(replica.metric("hand_over_evictions_total", &[]) > 0.0);
    }
}

#[test]
#[ignore = "needs a control plane and helm: use tests/run"]
fn drainable_drain_works_beside_it_and_keeps_its_own_counsel() {
    with_webhook("beside", opted_in(), |stage| {
        let witness = Witness::start(&stage.plane.api, stage.name);
        stage.start_hand_over();
        let (kubectl, ours) = (stage.start_kubectl_drain("beside-0"), stage.start_drain(""));
        stage.hold_starts(false);
        kubectl.ends_with(0);
        ours.ends_with(0);
        assert_eq!((stage.settles_at(1).len(), witness.fewest_ready()[WEB]), (0, 1));
    });
    let pair = Scenario::of(3).deployment(WEB, &[0, 1], json!({})).patched(annotated("true"));
    with_webhook("own-counsel", pair, |stage| {
        let witness = Witness::start(&stage.plane.api, stage.name);
        stage.start("drain @-0 @-1 --yes").ends_with(0);
        assert!(!witness.history().iter().any(|it| is_released(&it.pod)));
    });
}
