//! What a drain leaves on pods and nodes, and what a later run makes of it.

use serde_json::{Value, json};

use super::run::{kept, on_stage, sole_replica};
use super::tap::{Fault, Tap};
use super::witness::Witness;
use crate::cluster::forecast::AT_ONCE;
use crate::cluster::forecast::scenario::Scenario;
use crate::cluster::forecast::stage::Stage;
use crate::support::api::{has_condition, name, pod_path};
use crate::support::{in_parallel, project_file, wait_until};

/// Three on the node: the cordon, the goals, and their removal. For each pod a claim and an eviction,
/// and for two of them a release.
const WRITES: usize = 11;

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_drain_that_is_killed_after_any_write_resumes_or_is_undone() {
    let scenario = kept(sole_replica(json!({})).starting_in(2))
        .deployment("cart", &[0], json!({}))
        .workload("StatefulSet", "db", "db", &[0, 1], json!({}))
        .starting_in(2)
        .budget("db", json!({"maxUnavailable": 1}));
    let cases: Vec<_> =
        (1..=WRITES).flat_map(|write| [(write, "resume"), (write, "undo")]).collect();
    in_parallel(&cases, AT_ONCE / 2, |&(write, then)| {
        let name = format!("{then}-{write}");
        on_stage(&name, scenario.clone(), |stage| {
            let tap = Tap::start(stage.plane, &name, Fault::FreezeAfter(write));
            let witness = Witness::start(&stage.plane.api, &name);
            let killed = stage.start_drain(&tap.flag());
            wait_until("the write", || tap.writes().len() == write);
            drop(killed);
            if then == "resume" {
                stage.start_drain("").ends_with(0);
                assert_eq!((stage.settles_at(4).len(), stage.is_cordoned()), (0, true), "{name}");
            }
            stage.start_drain(" --undo").ends_with(0);
            stage.settles_at(4);
            assert!(
                !stage.is_cordoned()
                    && stage.node()["metadata"]["annotations"]["drainable.io/drain"].is_null(),
                "{name}"
            );
            let fewest = witness.fewest_ready();
            assert!(
                fewest.len() == 3 && fewest.values().all(|&ready| ready > 0),
                "{name}: {fewest:?}"
            );
        });
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn only_the_node_and_its_pods_are_written_to() {
    on_stage("writes", sole_replica(json!({})), |stage| {
        let (tap, pod) = (Tap::start(stage.plane, "writes", Fault::None), stage.pods().remove(0));
        stage.start_drain(&tap.flag()).ends_with(0);
        let (node, pod) = ("PATCH /api/v1/nodes/writes-0", pod_path(&pod));
        let (patch, eviction) = (format!("PATCH {pod}"), format!("POST {pod}/eviction"));
        assert_eq!(tap.writes(), [node, node, &patch, &patch, &eviction, node]);
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_release_changes_no_label_but_the_hash_and_is_reported_if_left_behind() {
    on_stage("left-behind", sole_replica(json!({})), |stage| {
        let mut labels = stage.pods()[0]["metadata"]["labels"].take();
        stage.hold_starts(true);
        drop(stage.start_drain("").awaiting_replacement());
        let released = stage.released_pod();
        labels["pod-template-hash"] = "released".into();
        assert_eq!(released["metadata"]["labels"], labels);

        let run = |args| stage.plane.run("drainable", args, "");
        let check = run("check --cluster -n left-behind");
        assert!(check.status == 1 && check.stdout.contains("warn[released-pod]"), "{check:#?}");
        let forecast = run("forecast left-behind-1 -n left-behind");
        for output in [check.stdout, forecast.stdout] {
            assert!(output.contains(name(&released)) && output.contains("--undo"), "{output}");
        }
    });
}

/// Leaves the marks as 0.2.0 did when it was killed. Returns the pod as it was before.
pub fn mark_as_version_1(stage: &Stage) -> Value {
    stage.hold_starts(true);
    let before = stage.pods().remove(0);
    let stored = |file: &str| {
        let text =
            std::fs::read_to_string(project_file(&format!("tests/fixtures/marks-1/{file}.json")));
        let text = (text.unwrap().replace("marks", stage.name))
            .replace("HASH", before["metadata"]["labels"]["pod-template-hash"].as_str().unwrap())
            .replace("UID", before["metadata"]["ownerReferences"][0]["uid"].as_str().unwrap());
        serde_json::from_str::<Value>(&text).unwrap()
    };
    let node = format!("/api/v1/nodes/{}?fieldManager=drainable", stage.drained[0]);
    stage.plane.api.call("PATCH", &node, &stored("node")).unwrap();
    stage.plane.api.call("PATCH", &pod_path(&before), &stored("pod")).unwrap();
    wait_until("the replacement", || stage.pods().len() == 2);
    before
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn marks_of_version_1_are_undone() {
    on_stage("old-undone", sole_replica(json!({})), |stage| {
        let before = mark_as_version_1(stage);
        stage.start_drain(" --undo").ends_with(0);
        let after = stage.settles_at(1).remove(0);
        for field in ["uid", "labels", "annotations", "ownerReferences"] {
            assert_eq!(after["metadata"][field], before["metadata"][field]);
        }
        assert!(!stage.is_cordoned());
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn marks_of_version_1_are_resumed() {
    on_stage("old-resumed", sole_replica(json!({})), |stage| {
        let witness = Witness::start(&stage.plane.api, stage.name);
        mark_as_version_1(stage);
        let run = stage.start_drain("").awaiting_replacement();
        stage.hold_starts(false);
        assert_eq!(run.ends_with(0).events("resumed").len(), 1);
        assert_eq!((stage.settles_at(1).len(), witness.fewest_ready()["web"]), (0, 1));
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn undo_lifts_only_our_cordon() {
    on_stage("cordons", Scenario::of(1), |stage| {
        stage.start_drain("").ends_with(0);
        // The first drain's mark is still on the node.
        stage.kubectl("uncordon @-0");
        stage.kubectl("cordon @-0");
        for flags in ["", " --undo"] {
            stage.start_drain(flags).ends_with(0);
        }
        assert!(stage.is_cordoned());
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_damaged_mark_is_named_with_its_remedy() {
    on_stage("damaged", Scenario::of(1), |stage| {
        stage.kubectl("cordon @-0");
        for (mark, cause) in [("junk", "expected value"), (r#"{"version":2}"#, "its version is 2")]
        {
            stage.kubectl(&format!("annotate node @-0 --overwrite drainable.io/drain={mark}"));
            stage.start_drain(" --undo").stops(cause).stops("drainable.io/drain-`");
        }
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn colleagues_see_events_and_conditions() {
    on_stage("notices", sole_replica(json!({})), |stage| {
        let conditions = || {
            ["DrainInProgress", "Drained", "Ready"]
                .map(|kind| has_condition(&stage.node(), kind, "True"))
        };
        stage.hold_starts(true);
        let run = stage.start_drain("").awaiting_replacement();
        assert_eq!(conditions(), [true, false, true]);
        stage.hold_starts(false);
        run.ends_with(0);
        assert_eq!(conditions(), [false, true, true]);
        let of_node = stage.plane.kubectl("describe node notices-0").stdout;
        assert!(of_node.contains("drainable has drained the node"), "{of_node}");
        let of_pods = stage.plane.kubectl("get events -n notices").stdout;
        assert!(of_pods.contains("HandOverStarted") && of_pods.contains("Evicted"), "{of_pods}");
        stage.start_drain(" --undo").ends_with(0);
        assert_eq!(stage.node()["status"]["conditions"].as_array().unwrap().len(), 1);
    });
}
