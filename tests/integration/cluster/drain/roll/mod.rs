//! `drainable roll` on simulated nodes: what it chooses, and what it waits for.

mod measurements;
mod resuming;
pub mod workshop;

use serde_json::{Value, json};
use workshop::Workshop;

use super::run::{holdable, kept, on_stage};
use super::tap::{Fault, Tap};
use super::witness::Witness;
use crate::cluster::forecast::changes::WEB;
use crate::cluster::forecast::scenario::{
    HOST, Scenario, node_name, node_term, pod_term, required,
};
use crate::support::api::is_ready;
use crate::support::objects::{merged, node};

/// A StatefulSet whose pods can run only on these nodes, one on each.
fn with_database(scenario: Scenario, on: &[usize]) -> Scenario {
    let names = Vec::from_iter(on.iter().map(|&node| node_name(node)));
    let pinned = required(
        "nodeAffinity",
        node_term(HOST, "In", &Vec::from_iter(names.iter().map(|it| &**it))),
    );
    let spec = merged(pinned, required("podAntiAffinity", pod_term("db", HOST)));
    scenario.workload("StatefulSet", "db", "db", on, spec).starting_in(2)
}

fn labelled(scenario: Scenario, node: usize, labels: Value) -> Scenario {
    scenario.node(node, json!({"metadata": {"labels": labels}}))
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn every_node_is_rebooted_once_and_data_nodes_go_singly() {
    let scenario = kept(Scenario::of(6).deployment(WEB, &[2], json!({})).starting_in(2));
    let scenario =
        with_database(scenario.deployment("cart", &[0, 3], json!({})).starting_in(2), &[0, 1]);
    on_stage("roll", scenario, |stage| {
        let (shop, tap) = (Workshop::of(stage), Tap::start(stage.plane, stage.name, Fault::None));
        let witness = Witness::start(&stage.plane.api, stage.name);
        let flags = format!(
            "{} --max-unavailable=50% --accept unschedulable{} 2 255",
            tap.flag(),
            shop.reboot()
        );
        let run = stage.start_roll(&flags).ends_with(0);

        let (mut rebooted, out) = (shop.nodes_in("rebooted"), run.nodes_out());
        rebooted.sort_unstable();
        assert_eq!(
            (rebooted, &out[2]),
            (vec![0, 1, 2, 3, 4, 5], &vec![0, 2, 3]),
            "{}",
            run.0.log()
        );
        assert!(
            out.iter().all(|out| out.len() <= 3 && !(out.contains(&0) && out.contains(&1))),
            "{out:?}"
        );
        assert_eq!(Vec::from_iter(witness.fewest_ready().into_values()), [1, 1, 1]);
        assert_eq!(
            (stage.leftovers(), stage.pods().iter().filter(|pod| is_ready(pod)).count()),
            (vec![], 5)
        );
        let worked_on = shop.node("roll-0");
        assert!(
            worked_on["spec"]["unschedulable"] == true
                && worked_on.to_string().contains("exclude-from-external")
        );
        assert_eq!(
            run.events("output").iter().filter(|it| it["message"] == "rebooting roll-4").count(),
            1
        );
        assert_eq!((&run.summary()["done"], &run.summary()["outages"]), (&json!(6), &json!([])));
        // Once for the plan, and once to start the watch.
        assert_eq!(tap.listings(), 2);
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_pod_that_the_selector_leaves_goes_down_only_with_consent() {
    on_stage("roll-chosen", Scenario::of(2).deployment(WEB, &[0], json!({})), |stage| {
        let shop = Workshop::of(stage);
        let roll = |consent: &str| {
            stage.start_roll(&format!(" --pod-selector=app=other{consent}{} 1", shop.reboot()))
        };
        roll("").stops("add --accept killed-with-node=roll-chosen/web");
        assert_eq!((shop.nodes_in("rebooted"), stage.leftovers()), (vec![], vec![]));
        roll(" --accept=killed-with-node=roll-chosen/web").ends_with(0);
        assert_eq!(shop.nodes_in("rebooted"), [0, 1]);
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn the_control_plane_goes_first_and_then_zone_by_zone_as_forecast() {
    let zoned = |scenario, node| {
        labelled(scenario, node, json!({"topology.kubernetes.io/zone": format!("z{}", node % 2)}))
    };
    let in_control = |scenario, node| {
        labelled(scenario, node, json!({"node-role.kubernetes.io/control-plane": ""}))
    };
    let scenario = [3, 5].into_iter().fold((0..12).fold(Scenario::of(12), zoned), in_control);
    on_stage("roll-order", scenario, |stage| {
        let shop = Workshop::of(stage);
        let run =
            stage.start_roll(&format!(" --max-unavailable=6{} 1", shop.reboot())).ends_with(0);
        let out = run.nodes_out();
        assert_eq!(
            [&out[0], &out[1], &out[7], &out[11]],
            [&[3][..], &[5], &[0, 2, 4, 6, 8, 10], &[1, 7, 9, 11]]
        );
        let forecast = stage.plane.run(
            "drainable",
            "forecast -l pool=roll-order --roll 6 --drainer drainable -o json",
            "",
        );
        let batches = &run.events("plan")[0]["forecast"]["roll"]["batches"];
        assert_eq!(
            (batches.as_array().unwrap().len(), batches),
            (4, &forecast.json()["roll"]["batches"])
        );

        // Here, since no other test may have control-plane nodes.
        shop.hold(true);
        let roll = |node| {
            stage
                .start(&format!("roll @-{node} --yes -o json --balancer-delay=0s{}", shop.reboot()))
        };
        let first = roll(5);
        shop.await_begun(13);
        let second = roll(3).waiting("node", "roll-order-5 is out for a roll");
        stage.set_node_ready(5, "False");
        shop.hold(false);
        let first = first.waiting("node", "it is not ready");
        assert_eq!(shop.nodes_in("begun")[12..], [5]);
        stage.set_node_ready(5, "True");
        first.ends_with(0);
        second.ends_with(0);
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_blocked_node_refuses_the_roll_or_is_left_for_the_end() {
    on_stage(
        "roll-blocked",
        kept(Scenario::of(3).workload("StatefulSet", WEB, WEB, &[1], json!({}))),
        |stage| {
            let shop = Workshop::of(stage);
            stage.start_roll(&shop.reboot()).stops("--skip-blocked");
            assert_eq!((stage.leftovers(), shop.nodes_in("begun")), (vec![], vec![]));

            let run = stage.start_roll(&format!(" --skip-blocked{}", shop.reboot())).ends_with(1);
            assert_eq!(
                (&run.summary()["left"], shop.nodes_in("begun")),
                (&json!(["roll-blocked-1"]), vec![0, 2])
            );
            assert_eq!(stage.leftovers(), ["0 mark", "1 mark", "2 mark"]);

            stage.kubectl("delete pdb --all");
            let run = stage.start_roll(&format!(" --accept outage{}", shop.reboot())).ends_with(0);
            assert_eq!((shop.nodes_in("begun"), stage.leftovers()), (vec![0, 2, 1], vec![]));
            assert_eq!(run.summary()["outages"][0]["workload"], "StatefulSet roll-blocked/web");
        },
    );
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_failed_command_or_gate_starts_no_further_node_and_leaves_its_own_cordoned() {
    on_stage("roll-fails", Scenario::of(2), |stage| {
        let shop = Workshop::of(stage);
        let stopped = ["0 cordon", "0 label", "0 mark", "1 mark"];
        stage.start_roll(&shop.script("exit 3")).stops("the command exited with 3");
        assert_eq!(stage.leftovers(), stopped);
        stage
            .start_roll(&format!(" --step-timeout=3s{}", shop.script("exit 255")))
            .stops("nothing shows");
        stage
            .start_roll(&format!(" --step-timeout=3s --gate=false{}", shop.reboot()))
            .stops("the gate did not pass");
        assert_eq!(
            (stage.leftovers(), shop.nodes_in("rebooted")),
            (stopped.map(String::from).into(), vec![0])
        );

        stage.start_roll(&shop.script("true")).stops("--resume");
        stage.start_roll(&format!(" --gate=true{}", shop.reboot())).ends_with(0);
        assert_eq!((stage.leftovers(), shop.nodes_in("rebooted")), (vec![], vec![0, 1]));
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn it_starts_no_node_past_the_deadline_or_beyond_those_that_are_down() {
    on_stage("roll-limits", Scenario::of(3), |stage| {
        let shop = Workshop::of(stage);
        let run = stage
            .start_roll(&format!(" --deadline=10m --work-time=11m{}", shop.reboot()))
            .ends_with(1);
        assert!(run.events("stopping")[0].to_string().contains("--deadline"));
        assert_eq!((stage.leftovers(), shop.nodes_in("begun")), (vec![], vec![]));

        let set_ready = |status| stage.set_node_ready(2, status);
        set_ready("False");
        stage.start_roll(&shop.reboot()).stops("1 node down already");
        shop.hold(true);
        let run = stage.start_roll(&format!(" --max-unavailable=2{}", shop.reboot()));
        shop.await_begun(1);
        assert_eq!(run.nodes_out(), [[0]]);
        set_ready("True");
        shop.await_begun(2);
        shop.hold(false);
        run.ends_with(0);
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn without_a_command_it_waits_for_the_work_and_then_for_the_daemons() {
    let scenario =
        holdable(Scenario::of(1).workload("DaemonSet", "agent", "agent", &[0], json!({})));
    on_stage("roll-by-hand", scenario, |stage| {
        let run = stage.start_roll(" --until kubelet=v1.35").waiting("node", "run kubelet v1.35");
        stage.set_ready(&stage.pods()[0], false);
        let upgraded = json!({"status": {"nodeInfo": {"kubeletVersion": "v1.35.1"}}});
        stage.plane.api.call("PATCH", "/api/v1/nodes/roll-by-hand-0/status", &upgraded).unwrap();
        let run = run.waiting("daemons", "is not ready");
        assert!(stage.is_cordoned());
        stage.set_ready(&stage.pods()[0], true);
        run.ends_with(0);

        let again = stage.start_roll(" --until kubelet=v1.35").ends_with(0);
        assert_eq!((again.nodes_out().len(), stage.leftovers()), (0, vec![]));
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_replacement_is_waited_for_and_not_replaced_in_turn_even_after_a_kill() {
    on_stage("roll-new", Scenario::of(2).deployment(WEB, &[0, 1], json!({})), |stage| {
        let flags = format!(
            " --until replaced{}",
            Workshop::of(stage).script(r#"kubectl delete node "$1""#)
        );
        let add = |index| {
            let pool = json!({"metadata": {"labels": {"pool": "roll-new"}}});
            stage.plane.add_nodes(&[merged(node(&format!("roll-new-{index}")), pool)]);
        };
        let killed = stage.start_roll(&flags).waiting("node", "no new node");
        killed.0.signal("KILL");
        let run = stage.start_roll(&flags).waiting("node", "lacks 1 node");
        assert_eq!(run.nodes_out().len(), 0);
        add(10);
        let run = run.waiting("node", "its pool has no new node");
        add(11);
        let run = run.ends_with(0);
        assert_eq!(
            (run.events("started").len(), stage.nodes().len(), stage.leftovers()),
            (1, 2, vec![])
        );
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_cut_connection_to_a_node_that_was_down_before_is_a_failure() {
    on_stage("roll-was-down", Scenario::of(2), |stage| {
        stage.set_node_ready(0, "False");
        let flags = format!(
            " --max-unavailable=2 --step-timeout=3s{}",
            Workshop::of(stage).script(r#"[ "$1" = roll-was-down-1 ] || exit 255"#)
        );
        stage.start_roll(&flags).stops("nothing shows");
    });
}
