//! The cluster is not as the plan had it.

use serde_json::{Value, json};

use super::run::{Run, kept, sole_replica};
use super::witness::Witness;
use crate::cluster::forecast::changes::{Change, WEB};
use crate::cluster::forecast::scenario::{HOST, Scenario, cpu, node_term, pod_term, required};
use crate::cluster::forecast::stage::Stage;
use crate::cluster::forecast::traps::{Setting, dead_node};
use crate::support::api::{is_ready, name as name_of, pod_path};
use crate::support::control_plane::ControlPlane;
use crate::support::foreign_webhook::HOOK;
use crate::support::objects::{merged, object, tolerating_cordon};
use crate::support::process::Daemon;
use crate::support::{HOLD, wait_until};

pub fn a_replacement_that_never_starts_ends_any_wait(plane: &ControlPlane, name: &str) {
    let scenario = Scenario::of(2).workload("StatefulSet", WEB, WEB, &[0, 0], json!({}));
    let scenario = kept(scenario.with_pod_annotations(json!({HOLD: ""})));
    let stage = Stage::build(plane, name, &scenario);
    stage.hold_starts(true);
    stage.start_drain(" --ready-timeout=3s").stops("gave up on StatefulSet");
    // The next run does not wait for it again.
    stage.start_drain("").stops("would not finish");
}

pub fn consent_and_readiness_are_read_again_before_each_step(plane: &ControlPlane, name: &str) {
    let scenario =
        Scenario::of(2).deployment(WEB, &[0, 0], json!({})).with_pod_annotations(json!({HOLD: ""}));
    let scenario = scenario.budget(WEB, json!({"minAvailable": 2}));
    let stage = Stage::build(plane, name, &scenario);
    stage.hold_starts(true);
    let run = stage.start_drain("").awaiting_replacement();
    stage.kubectl("annotate deployment web drainable.io/hand-over=false");
    stage.hold_starts(false);
    wait_until("the second pod to be left alone", || run.events("left-alone").len() == 1);
    assert_eq!(run.events("released").len(), 1);

    // Without the budget it could go, were it not the last ready pod.
    let witness = Witness::start(&plane.api, name);
    let replacement =
        stage.pods().into_iter().find(|pod| pod["spec"]["nodeName"] != stage.drained[0]).unwrap();
    let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    plane.api.call("PATCH", &format!("{}/status", pod_path(&replacement)), &unready).unwrap();
    let waits_so_far = run.events("waiting").len();
    let has_noticed =
        || run.events("waiting")[waits_so_far..].iter().any(|wait| wait["for"] == "replacement");
    wait_until("the drain to notice", has_noticed);
    stage.kubectl("delete poddisruptionbudgets --all");
    let waits_so_far = run.events("waiting").len();
    wait_until("a reminder", || run.events("waiting").len() > waits_so_far);
    assert_eq!(witness.fewest_ready()[WEB], 1);
}

pub fn a_plan_that_changes_at_the_prompt_needs_a_new_yes(plane: &ControlPlane, name: &str) {
    let scenario = sole_replica(json!({}));
    let stage = Stage::build(plane, name, &scenario);
    let mut drain =
        Daemon::start(&mut stage.drain_at_terminal(), &plane.path().join(format!("{name}.log")));
    let questions = |drain: &Daemon| drain.log().matches("[y/N]").count();
    wait_until("the question", || questions(&drain) == 1);
    assert!(!drain.log().contains("1 disruptive"), "{}", drain.log());
    stage.kubectl("annotate deployment web drainable.io/hand-over=false");
    drain.type_line("y");
    wait_until("a second question", || questions(&drain) == 2);
    drain.type_line("n");
    assert!(
        drain.wait() == 1 && drain.log().contains("1 disruptive") && !stage.is_cordoned(),
        "{}",
        drain.log()
    );
}

pub fn a_return_that_was_not_forecast_is_a_failure(plane: &ControlPlane, name: &str) {
    let second_node =
        json!({"matchExpressions": [{"key": "index", "operator": "In", "values": ["1"]}]});
    let preferred = json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": second_node}]});
    let spec = merged(
        merged(cpu(1), tolerating_cordon()),
        json!({"affinity": {"nodeAffinity": preferred}}),
    );
    let scenario = Scenario::of(2)
        .room(1, json!({"cpu": "2"}))
        .deployment(WEB, &[0, 0], spec)
        .with_pod_annotations(json!({HOLD: ""}));
    let scenario = scenario.budget(WEB, json!({"maxUnavailable": 1}));
    let stage = Stage::build(plane, name, &scenario);
    stage.hold_starts(true);
    let run = stage.start_drain("").awaiting_replacement();
    wait_until("the first replacement's node", || {
        stage.pods().iter().any(|pod| pod["spec"]["nodeName"] == format!("{name}-1"))
    });
    let filler = json!({"nodeName": format!("{name}-1"), "containers": [{"name": "app", "image": "app", "resources": {"requests": {"cpu": 1}}}]});
    plane.api.create(name, &object("v1", "Pod", "filler", filler));
    stage.hold_starts(false);
    assert_eq!(run.ends_with(1).events("returned").len(), 1);
}

pub fn a_refused_release_is_found_before_the_cordon(plane: &ControlPlane, name: &str) {
    const API: &str = "admissionregistration.k8s.io/v1";
    let constraints = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "@"}},
        "resourceRules": [{"operations": ["UPDATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
    });
    let policy = json!({"matchConstraints": constraints, "validations": [{"expression": "false", "message": "pods are frozen"}]});
    let binding = json!({"policyName": "@", "validationActions": ["Deny"]});
    let scenario = kept(sole_replica(json!({})))
        .then(Change::Create(object(API, "ValidatingAdmissionPolicy", "@", policy)))
        .then(Change::Create(object(API, "ValidatingAdmissionPolicyBinding", "@", binding)));
    let stage = Stage::build(plane, name, &scenario);
    let path = format!("{}?dryRun=All", pod_path(&stage.pods()[0]));
    wait_until("the policy", || {
        plane.api.call("PATCH", &path, &json!({"metadata": {"labels": {"a": "b"}}})).is_err()
    });
    stage.start_drain("").stops("pods are frozen");
    assert!(!stage.is_cordoned());
}

pub fn scarce_room_goes_where_the_plan_put_it(plane: &ControlPlane, name: &str) {
    let scenario = Scenario::of(2).room(1, json!({"cpu": "1"})).deployment("cart", &[0], cpu(1));
    let scenario = kept(scenario.deployment(WEB, &[0], cpu(1)));
    let stage = Stage::build(plane, name, &scenario);
    let run = stage.start_drain("").ends_with(0);
    let ready = Vec::from_iter(stage.pods().into_iter().filter(is_ready));
    assert!(ready.len() == 1 && name_of(&ready[0]).starts_with(WEB), "{}", run.0.log());
    assert_eq!(run.events("stranded")[0]["workload"], format!("Deployment {name}/cart"));
}

/// Of the two `cart` pods, the plan finds room for one.
pub fn only_the_pods_without_room_go_last(plane: &ControlPlane, name: &str) {
    let scenario = Scenario::of(3)
        .deployment("cart", &[0, 0, 2], required("podAntiAffinity", pod_term("cart", HOST)))
        .deployment(WEB, &[0, 2], json!({}))
        .with_pod_annotations(json!({HOLD: ""}));
    let stage = Stage::build(plane, name, &scenario);
    stage.hold_starts(true);
    let run = stage.start_drain("");
    let awaits_web = |wait: &Value| wait["for"] == "replacement" && workload_of(wait) == WEB;
    wait_until("the wait for web", || run.events("waiting").iter().any(awaits_web));
    let carts_evicted = |run: &Run| evicted(run).iter().filter(|name| *name == "cart").count();
    assert_eq!(carts_evicted(&run), 1, "{}", run.0.log());
    stage.hold_starts(false);
    assert_eq!(carts_evicted(&run.ends_with(0)), 2);
}

/// The `cart` pod of the drained node finds room. The other one loses its own to `web`.
pub fn a_pod_that_is_preempted_for_good_is_not_waited_for(plane: &ControlPlane, name: &str) {
    let choosy = required("nodeAffinity", node_term("index", "NotIn", &["2"]));
    let important = merged(merged(cpu(2), choosy), json!({"priorityClassName": "@-high"}));
    let scenario = Scenario::of(3)
        .priority("high", 100, "PreemptLowerPriority")
        .room(1, json!({"cpu": "2"}))
        .room(2, json!({"cpu": "2"}))
        .deployment("cart", &[0, 1], cpu(2))
        .deployment(WEB, &[0], important);
    let stage = Stage::build(plane, name, &scenario);
    let run = stage.start_drain(" --ready-timeout=20s").ends_with(0);
    assert_eq!(run.events("stranded")[0]["workload"], format!("Deployment {name}/cart"));
}

pub fn a_replacement_on_a_dead_node_is_not_waited_for(plane: &ControlPlane, name: &str) {
    let scenario = dead_node(Setting { scenario: Scenario::of(3), on: vec![0], bites: true });
    let stage = Stage::build(plane, name, &scenario);
    let run = stage.start_drain(" --ready-timeout=10s").ends_with(0);
    assert_eq!(run.events("stranded")[0]["workload"], format!("Deployment {name}/{WEB}"));
}

/// Its pod cannot start elsewhere, and its going would end all evictions.
pub fn a_webhook_stays_up_until_the_others_have_moved(plane: &ControlPlane, name: &str) {
    let pinned = json!({"nodeSelector": {"index": "0"}});
    // Nothing but the webhook would keep it from going together with another stranded workload.
    let scenario = Scenario::of(2)
        .workload("StatefulSet", WEB, WEB, &[0, 0, 0], cpu(1))
        .with_pod_annotations(json!({HOLD: ""}))
        .budget(WEB, json!({"maxUnavailable": 1}))
        .room(1, json!({"cpu": "2"}))
        .deployment(HOOK, &[0], pinned)
        .then(Change::RegisterWebhook(("CREATE", "pods/eviction"), json!({})));
    let stage = Stage::build(plane, name, &scenario);
    stage.hold_starts(true);
    let run = stage.start_drain("");
    wait_until("the budget to refuse an eviction", || {
        run.events("waiting").iter().any(|wait| wait["message"].to_string().contains("budget"))
    });
    assert_eq!(evicted(&run), [WEB], "{}", run.0.log());
    stage.hold_starts(false);
    assert_eq!(evicted(&run.ends_with(0)), [WEB, WEB, WEB, HOOK]);
}

fn evicted(run: &Run) -> Vec<String> {
    run.events("evicted").iter().map(workload_of).collect()
}

fn workload_of(event: &Value) -> String {
    event["workload"].as_str().unwrap().rsplit('/').next().unwrap().to_owned()
}

pub fn a_damaged_mark_is_named_with_its_remedy(plane: &ControlPlane, name: &str) {
    let scenario = Scenario::of(1);
    let stage = Stage::build(plane, name, &scenario);
    stage.kubectl("cordon @-0");
    for (mark, cause) in [("junk", "expected value"), (r#"{"version":2}"#, "its version is 2")] {
        stage.kubectl(&format!("annotate node @-0 --overwrite drainable.io/drain={mark}"));
        stage.start_drain(" --undo").stops(cause).stops("drainable.io/drain-`");
    }
}
