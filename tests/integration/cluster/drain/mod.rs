//! `drainable drain` and `monitor --hand-over` on a real control plane.

mod assistant;
mod comparison;
mod left_alone;
mod run;
mod surprises;
mod tap;
mod upsets;
mod witness;

use run::{annotated, kept, sole_replica};
use serde_json::{Value, json};
use tap::Tap;
use witness::Witness;

use super::forecast::changes::{Change, WEB};
use super::forecast::scenario::{HOST, Scenario, mounting, pod_term, required};
use super::forecast::stage::Stage;
use super::forecast::{AT_ONCE, control_plane};
use crate::support::control_plane::ControlPlane;
use crate::support::objects::{autoscaler, merged, tolerating_cordon};
use crate::support::{in_parallel, wait_until};

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn pods_move_without_an_outage_and_no_spec_changes() {
    let plane = control_plane();
    let sole = || sole_replica(json!({})).starting_in(2);
    let several = |on: &[usize]| Scenario::of(3).deployment(WEB, on, json!({})).starting_in(2);
    let capped = merged(autoscaler(WEB, WEB, 1), json!({"spec": {"maxReplicas": 1}}));
    let opted_in = Change::PatchNamespace(annotated("true"));
    let apart = required("podAntiAffinity", pod_term(WEB, HOST));
    // The name, the scenario, its hand-overs, and the fewest pods that may be ready.
    let cases = [
        ("no-budget", sole(), 1, 1),
        ("min-1", kept(sole()), 1, 1),
        ("autoscaled", kept(sole()).needs(capped), 1, 1),
        ("80-percent", several(&[0, 0, 1, 2]).budget(WEB, json!({"minAvailable": "80%"})), 2, 4),
        (
            "asked",
            sole().patched(annotated("true")).budget(WEB, json!({"maxUnavailable": 0})),
            1,
            1,
        ),
        (
            "namespace-asked",
            sole().then(opted_in).budget(WEB, json!({"minAvailable": "100%"})),
            1,
            1,
        ),
        ("anti-affinity", kept(sole_replica(apart)), 1, 1),
        (
            "shared-volume",
            kept(sole_replica(mounting(WEB))).volume(WEB, "ReadWriteMany", json!({})),
            1,
            1,
        ),
        ("bunched", several(&[0, 0, 0]), 0, 1),
        ("ordinary", several(&[0, 0, 1]).budget(WEB, json!({"maxUnavailable": 1})), 0, 2),
    ];
    in_parallel(&cases, AT_ONCE, |(name, scenario, hand_overs, fewest)| {
        let stage = Stage::build(&plane, name, scenario);
        let deployment = format!("/apis/apps/v1/namespaces/{name}/deployments/{WEB}");
        let generation = || plane.api.get(&deployment)["metadata"]["generation"].take();
        let (before, witness) = (generation(), Witness::start(&plane.api, name));
        let run = stage.start_drain("").ends_with(0);
        let planned = run.plan()["plan"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|step| step["action"] == "hand-over")
            .count();
        assert_eq!([planned, run.events("released").len()], [*hand_overs; 2], "{}", run.0.log());
        // The command itself has waited, so this holds at once.
        let replicas = scenario.workloads[0].1.len();
        let serving = stage.pods().into_iter().filter(crate::support::api::is_ready);
        assert_eq!(
            (serving.count(), &run.plan()["verdict"]),
            (replicas, &json!("clean")),
            "{name}"
        );
        assert_eq!(stage.settles_at(replicas), [] as [Value; 0], "{name}");
        assert!(witness.fewest_ready()[WEB] >= *fewest, "{name}");
        assert_eq!((generation(), stage.is_cordoned()), (before, true), "{name}");
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_drain_that_is_killed_after_any_write_resumes_or_is_undone() {
    let plane = control_plane();
    let scenario = kept(sole_replica(json!({})).starting_in(2))
        .deployment("cart", &[0], json!({}))
        .workload("StatefulSet", "db", "db", &[0, 1], json!({}))
        .starting_in(2)
        .budget("db", json!({"maxUnavailable": 1}));
    let through = |tap: &Tap| format!(" --kubeconfig={}", tap.kubeconfig.display());

    let (stage, tap) =
        (Stage::build(&plane, "whole", &scenario), Tap::start(&plane, "whole", usize::MAX));
    stage.start_drain(&through(&tap)).ends_with(0);
    let count = |start: &str, end: &str| {
        tap.writes().iter().filter(|write| write.starts_with(start) && write.ends_with(end)).count()
    };
    let counts = [
        count("PATCH /api/v1/nodes/", ""),
        count("PATCH /api/v1/namespaces/whole/pods/", ""),
        count("POST", "/eviction"),
    ];
    assert_eq!((counts, tap.writes().len()), ([2, 2, 3], 7), "{:?}", tap.writes());

    let cases: Vec<_> = (1..=7).flat_map(|write| [(write, "resume"), (write, "undo")]).collect();
    in_parallel(&cases, AT_ONCE, |&(write, then)| {
        let name = format!("{then}-{write}");
        let (stage, tap) =
            (Stage::build(&plane, &name, &scenario), Tap::start(&plane, &name, write));
        let witness = Witness::start(&plane.api, &name);
        let killed = stage.start_drain(&through(&tap));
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
                && stage.node()["metadata"]["annotations"]["drainable.io/drain"].is_null()
        );
        let fewest = witness.fewest_ready();
        assert!(
            ["web", "cart", "db"].iter().all(|workload| fewest[*workload] > 0),
            "{name}: {fewest:?}"
        );
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn the_command_asks_plans_and_keeps_to_its_plan() {
    let plane = control_plane();
    type Check = fn(&ControlPlane, &str);
    let checks: [(&str, Check); 16] = [
        ("flags", flags_mean_what_they_mean_to_kubectl),
        ("turns", later_nodes_count_the_earlier_ones),
        ("terminal", only_a_yes_at_the_terminal_drains),
        ("cordons", undo_lifts_only_our_cordon),
        ("marks", marks_of_version_1_are_undone),
        ("never-starts", surprises::a_replacement_that_never_starts_ends_any_wait),
        ("consent", surprises::consent_and_readiness_are_read_again_before_each_step),
        ("asks-again", surprises::a_plan_that_changes_at_the_prompt_needs_a_new_yes),
        ("returns", surprises::a_return_that_was_not_forecast_is_a_failure),
        ("frozen", surprises::a_refused_release_is_found_before_the_cordon),
        ("scarce", surprises::scarce_room_goes_where_the_plan_put_it),
        ("part-stranded", surprises::only_the_pods_without_room_go_last),
        ("preempted", surprises::a_pod_that_is_preempted_for_good_is_not_waited_for),
        ("dead-node", surprises::a_replacement_on_a_dead_node_is_not_waited_for),
        ("webhook-last", surprises::a_webhook_stays_up_until_the_others_have_moved),
        ("damaged", surprises::a_damaged_mark_is_named_with_its_remedy),
    ];
    in_parallel(&checks, AT_ONCE, |(name, check)| check(&plane, name));
}

fn flags_mean_what_they_mean_to_kubectl(plane: &ControlPlane, name: &str) {
    let scenario = Scenario::of(2)
        .deployment(WEB, &[0], json!({"volumes": [{"name": "cache", "emptyDir": {}}]}))
        .workload("Pod", "bare", "bare", &[0], json!({}))
        .workload("DaemonSet", "agent", "agent", &[0, 1], json!({}));
    let stage = Stage::build(plane, name, &scenario);
    for (flag, code) in [(" --force", "empty-dir"), (" --delete-emptydir-data", "ownerless-pod")] {
        let run = stage.start_drain(flag).stops("nothing was changed");
        assert_eq!((&run.plan()["reasons"][0]["code"], stage.is_cordoned()), (&json!(code), false));
    }
    stage.start_drain(" --force --delete-emptydir-data --ignore-daemonsets").ends_with(0);
    assert_eq!(stage.settles_at(3)[0]["metadata"]["labels"]["workload"], "agent");
}

fn later_nodes_count_the_earlier_ones(plane: &ControlPlane, name: &str) {
    let scenario = kept(Scenario::of(2).deployment(WEB, &[0], json!({})));
    let stage = Stage::build(plane, name, &scenario);
    let both = |flag| plane.run("drainable", &format!("drain -l pool={name} {flag}"), "");
    let dry = both("--dry-run");
    assert!(
        dry.status == 1
            && dry.stdout.contains("1 blocked, 0 disruptive, 1 clean")
            && !stage.is_cordoned(),
        "{dry:#?}"
    );
    let real = both("--yes");
    let has_line = |start: &str, part: &str| {
        real.stdout.lines().any(|line| line.starts_with(start) && line.contains(part))
    };
    assert!(
        real.status == 1
            && has_line("drained", "turns-0")
            && has_line("stopped", "turns-1: the drain would not"),
        "{real:#?}"
    );
    assert_eq!(stage.settles_at(1).len(), 0);
    plane.run("drainable", "drain turns-7 --yes", "").could_not_run("there is no node `turns-7`");
}

fn only_a_yes_at_the_terminal_drains(plane: &ControlPlane, name: &str) {
    let scenario = Scenario::of(1).deployment(WEB, &[0], tolerating_cordon());
    let stage = Stage::build(plane, name, &scenario);
    plane.run("drainable", "drain terminal-0", "y\n").could_not_run("pass --yes");
    let answering = |answer| crate::support::process::run(&mut stage.drain_at_terminal(), answer);
    let declined = answering("\n");
    assert!(
        declined.status == 1 && declined.stdout.contains("[y/N]") && !stage.is_cordoned(),
        "{declined:#?}"
    );
    let accepted = answering("y\n").succeeds();
    assert!(accepted.stdout.contains("but 1 replacement came back to it"), "{accepted:#?}");
}

fn undo_lifts_only_our_cordon(plane: &ControlPlane, name: &str) {
    let scenario = Scenario::of(1);
    let stage = Stage::build(plane, name, &scenario);
    stage.start_drain("").ends_with(0);
    // The first drain's mark is still on the node.
    stage.kubectl("uncordon @-0");
    stage.kubectl("cordon @-0");
    for flags in ["", " --undo"] {
        stage.start_drain(flags).ends_with(0);
    }
    assert!(stage.is_cordoned());
}

fn marks_of_version_1_are_undone(plane: &ControlPlane, name: &str) {
    let scenario = sole_replica(json!({}));
    let stage = Stage::build(plane, name, &scenario);
    stage.hold_starts(true);
    let before = stage.pods().remove(0);
    let Value::Object(metadata) = &before["metadata"] else { unreachable!() };
    let stored = |file: &str| {
        let text = std::fs::read_to_string(crate::support::project_file(&format!(
            "tests/fixtures/marks-1/{file}.json"
        )))
        .unwrap();
        let hash = metadata["labels"]["pod-template-hash"].as_str().unwrap();
        let text = text
            .replace("HASH", hash)
            .replace("UID", metadata["ownerReferences"][0]["uid"].as_str().unwrap());
        serde_json::from_str::<Value>(&text).unwrap()
    };
    plane
        .api
        .call("PATCH", "/api/v1/nodes/marks-0?fieldManager=drainable", &stored("node"))
        .unwrap();
    plane.api.call("PATCH", &crate::support::api::pod_path(&before), &stored("pod")).unwrap();
    wait_until("the replacement", || stage.pods().len() == 2);
    stage.start_drain(" --undo").ends_with(0);
    let after = stage.settles_at(1).remove(0);
    for field in ["uid", "labels", "annotations", "ownerReferences"] {
        assert_eq!(after["metadata"][field], metadata[field]);
    }
    assert!(!stage.is_cordoned());
}
