//! Rolls that are stopped, killed, doubled and undone.

use serde_json::json;

use super::with_database;
use super::workshop::Workshop;
use crate::cluster::drain::run::{on_stage, sole_replica};
use crate::cluster::drain::tap::{Fault, Tap};
use crate::cluster::drain::witness::Witness;
use crate::cluster::forecast::changes::WEB;
use crate::cluster::forecast::scenario::Scenario;
use crate::support::objects::{merged, node};
use crate::support::{in_parallel, wait_until};
use std::time::SystemTime;

/// What the first write of each step has.
const STEPS: [&str; 12] = [
    r#""step":"waiting""#,
    r#""step":"draining""#,
    r#""unschedulable":true"#,
    "drainable.io/release",
    r#""step":"working""#,
    r#""step":"worked""#,
    r#""step":"back""#,
    r#""step":"checking""#,
    r#""unschedulable":null"#,
    r#""step":"done""#,
    r#""step":"closing""#,
    r#""drainable.io/roll":null"#,
];

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_kill_at_any_step_is_resumed_and_no_node_reboots_twice() {
    in_parallel(
        &Vec::from_iter(STEPS.into_iter().enumerate()),
        STEPS.len() / 2,
        |&(index, step)| {
            let scenario = with_database(Scenario::of(2).deployment(WEB, &[0], json!({})), &[0, 1]);
            on_stage(&format!("roll-killed-{index}"), scenario, |stage| {
                let (shop, tap) = (
                    Workshop::of(stage),
                    Tap::start(stage.plane, stage.name, Fault::FreezeAt(step)),
                );
                let witness = Witness::start(&stage.plane.api, stage.name);
                // A command that was announced and never run is waited for up to the step's limit.
                let flags = format!(
                    " --accept unschedulable --step-timeout=40s --gate=true{}",
                    shop.reboot()
                );
                let killed = stage.start_roll(&format!("{}{flags}", tap.flag()));
                wait_until(step, || tap.is_frozen());
                drop(killed);
                stage.start_roll(&flags).ends_with(0);
                assert_eq!(
                    (shop.nodes_in("begun"), stage.leftovers()),
                    (vec![0, 1], vec![]),
                    "{step}"
                );
                assert_eq!(Vec::from_iter(witness.fewest_ready().into_values()), [1, 1], "{step}");
                stage.settles_at(3);
            });
        },
    );
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_command_that_outlives_its_run_is_not_run_again() {
    on_stage("roll-orphan", Scenario::of(2), |stage| {
        let shop = Workshop::of(stage);
        let reboot = shop.reboot();
        // Its output would end it, once nothing reads that.
        let quiet = shop.script(&format!(
            "exec {} > /dev/null",
            reboot.split_once("-- ").unwrap().1.replace("{node}", "$1")
        ));
        shop.hold(true);
        let killed = stage.start_roll(&quiet);
        shop.await_begun(1);
        drop(killed);
        stage.start_roll(&quiet).stops("--unfinished");

        stage.start("roll @-0 --undo -o json").stops("may still be running");
        stage.start_roll(&format!(" --until rebooted{quiet}")).stops("--resume");

        let run = stage
            .start_roll(&format!(" --resume --until rebooted{quiet}"))
            .waiting("node", "has yet to reboot");
        shop.hold(false);
        run.ends_with(0);
        assert_eq!(shop.nodes_in("begun"), [0, 1]);
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_second_roll_is_refused_and_the_first_ctrl_c_finishes_the_node() {
    on_stage("roll-twice", Scenario::of(3), |stage| {
        let shop = Workshop::of(stage);
        shop.hold(true);
        let first = stage.start_roll(&shop.reboot());
        shop.await_begun(1);
        assert_eq!(
            stage.leftovers(),
            ["0 cordon", "0 label", "0 mark", "1 mark", "1 taint", "2 mark", "2 taint"]
        );
        let holder = format!("(process {}) is rolling", first.0.id());
        stage.start("roll @-1 --yes -o json").stops(&holder);
        stage.start("roll -l pool=@ --undo -o json").stops(&holder);

        first.0.signal("INT");
        first.await_event("stopping");
        shop.hold(false);
        assert_eq!(first.ends_with(1).summary()["left"], json!(["roll-twice-1", "roll-twice-2"]));
        assert_eq!(stage.leftovers(), ["0 mark", "1 mark", "2 mark"]);
        stage.start_roll(&shop.reboot()).ends_with(0);
        assert_eq!(shop.nodes_in("begun"), [0, 1, 2]);
    });
}

/// As after a closed laptop.
#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_run_that_wakes_after_another_has_finished_does_nothing() {
    on_stage("roll-asleep", sole_replica(json!({})), |stage| {
        let shop = Workshop::of(stage);
        stage.hold_starts(true);
        let asleep = stage.start_roll(&shop.reboot()).awaiting_replacement();
        asleep.0.signal("STOP");
        stage.hold_starts(false);
        stage.start_roll(&shop.reboot()).ends_with(0);
        asleep.0.signal("CONT");
        asleep.ends_with(1);
        assert_eq!((shop.nodes_in("begun"), stage.leftovers()), (vec![0, 1, 2], vec![]));
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_second_ctrl_c_stops_at_once_and_undo_keeps_only_an_earlier_cordon() {
    on_stage("roll-undone", sole_replica(json!({})), |stage| {
        let shop = Workshop::of(stage);
        stage.kubectl("cordon @-1");
        stage.hold_starts(true);
        shop.hold(true);
        let run = stage
            .start_roll(&format!(" --max-unavailable=2{}", shop.reboot()))
            .awaiting_replacement();
        shop.await_begun(1);
        run.0.signal("INT");
        run.await_event("stopping");
        run.0.signal("INT");
        assert_eq!(run.ends_with(1).events("given-back").len(), 1);
        assert!(stage.leftovers().iter().all(|it| !it.contains("taint")));

        stage.start("roll -l pool=@ --undo -o json").ends_with(0);
        assert_eq!(
            (stage.leftovers(), stage.settles_at(1).len()),
            (vec!["1 cordon".to_owned()], 1)
        );
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_resumed_roll_keeps_to_its_new_limit() {
    on_stage("roll-fewer", Scenario::of(3), |stage| {
        let shop = Workshop::of(stage);
        stage
            .start_roll(&format!(" --max-unavailable=3{}", shop.script("sleep 1; exit 3")))
            .ends_with(1);
        stage.kubectl("uncordon -l pool=@");
        assert_eq!(stage.start_roll(&shop.reboot()).ends_with(0).nodes_out(), [[0], [1], [2]]);
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_roll_that_is_finished_in_parts_reboots_each_node_once_and_leaves_no_mark() {
    on_stage("roll-parts", Scenario::of(3), |stage| {
        let shop = Workshop::of(stage);
        let roll = |nodes: &str| {
            stage.start(&format!("roll {nodes} --yes -o json --balancer-delay=0s{}", shop.reboot()))
        };
        stage.start_roll(&shop.script("exit 3")).ends_with(1);
        let began = SystemTime::now();
        roll("@-0").ends_with(0);
        roll("@-0").stops("has yet to finish roll-parts-1 and roll-parts-2");

        wait_until("a later second", || began.elapsed().unwrap().as_secs() > 1);
        let pool = json!({"metadata": {"labels": {"pool": "roll-parts"}}});
        stage.plane.add_nodes(&[merged(node("roll-parts-3"), pool)]);
        roll("@-1 @-2 @-3").ends_with(0);
        assert_eq!((shop.nodes_in("begun"), stage.leftovers()), (vec![0, 1, 2, 3], vec![]));
    });
}
