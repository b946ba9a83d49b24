//! `drainable drain` and the hand-over webhook on a real control plane.

mod chaos;
mod comparison;
mod consent;
mod exit_status;
mod flags;
mod giving_back;
mod held;
mod left_alone;
mod marks;
mod operators;
mod order;
mod roll;
mod run;
mod side_by_side;
mod signals;
mod surprises;
mod tap;
mod upsets;
mod witness;

use run::{annotated, kept, shared_plane, sole_replica};
use serde_json::{Value, json};
use witness::Witness;

use super::forecast::AT_ONCE;
use super::forecast::changes::{Change, WEB};
use super::forecast::scenario::{HOST, Scenario, mounting, pod_term, required};
use super::forecast::stage::Stage;
use crate::support::api::object_path;
use crate::support::in_parallel;
use crate::support::objects::{autoscaler, merged};

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn pods_move_without_an_outage_and_no_spec_changes() {
    let plane = shared_plane();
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
        (
            "stateful-pair",
            Scenario::of(3).workload("StatefulSet", WEB, WEB, &[0, 0], json!({})).starting_in(2),
            0,
            1,
        ),
        ("ordinary", several(&[0, 0, 1]).budget(WEB, json!({"maxUnavailable": 1})), 0, 2),
    ];
    in_parallel(&cases, AT_ONCE, |(name, scenario, hand_overs, fewest)| {
        let stage = Stage::build(&plane, name, scenario);
        let deployment = object_path(name, &scenario.workloads[0].0);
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
        stage.clear();
    });
}
