//! Several runs at once. No workload here has a budget, so only the runs' own care prevents an outage.

use serde_json::json;

use super::run::{on_stage, sole_replica};
use super::tap::{Fault, Tap};
use super::witness::Witness;
use crate::cluster::forecast::changes::WEB;
use crate::cluster::forecast::scenario::Scenario;
use crate::support::api::{is_ready, pod_path};
use crate::support::wait_until;

fn pairs(kinds: &[&str]) -> Scenario {
    kinds.iter().enumerate().fold(Scenario::of(4), |scenario, (index, kind)| {
        let name = format!("pair-{index}");
        scenario.workload(kind, &name, &name, &[0, 1], json!({})).starting_in(2)
    })
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn two_runs_on_a_pairs_two_nodes_take_turns() {
    let kinds = ["Deployment", "StatefulSet"].repeat(4);
    on_stage("two-nodes", pairs(&kinds), |stage| {
        let witness = Witness::start(&stage.plane.api, stage.name);
        stage.kubectl("cordon @-0 @-1");
        for run in [stage.start_drain(""), stage.start("drain @-1 --yes -o json")] {
            run.ends_with(0);
        }
        stage.settles_at(16);
        assert_eq!(Vec::from_iter(witness.fewest_ready().into_values()), [1; 8]);
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_killed_runs_claim_holds_up_the_next_only_until_it_is_taken_off() {
    on_stage("claimed", pairs(&["StatefulSet"]), |stage| {
        // The cordon, the goals, and the claim.
        let tap = Tap::start(stage.plane, stage.name, Fault::FreezeAfter(3));
        let killed = stage.start_drain(&tap.flag());
        wait_until("the claim", || tap.writes().len() == 3);
        drop(killed);
        let claimed =
            stage.pods().into_iter().find(|pod| pod["spec"]["nodeName"] == "claimed-0").unwrap();
        let run =
            stage.start("drain @-1 --yes -o json --timeout=60s").waiting("eviction", "another run");
        run.ends_with(0);

        // The eviction that the first run was about to send.
        let preconditions = json!({"resourceVersion": claimed["metadata"]["resourceVersion"]});
        let metadata = json!({"name": claimed["metadata"]["name"]});
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": {"preconditions": preconditions}});
        let answer =
            stage.plane.api.call("POST", &format!("{}/eviction", pod_path(&claimed)), &eviction);
        assert_eq!((answer.unwrap_err().0, stage.settles_at(2).len()), (409, 1));
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn ctrl_c_on_one_of_two_runs_on_a_node_leaves_the_other_to_finish() {
    on_stage("one-node", sole_replica(json!({})), |stage| {
        let witness = Witness::start(&stage.plane.api, stage.name);
        stage.hold_starts(true);
        let [first, second] = [(); 2].map(|()| stage.start_drain("").awaiting_replacement());
        // The second is about to evict what the first is about to give back.
        second.0.signal("STOP");
        first.0.signal("STOP");
        stage.hold_starts(false);
        stage.pod_off_the_node(is_ready);
        first.0.signal("INT");
        first.0.signal("CONT");
        second.0.signal("CONT");
        second.ends_with(0);
        assert_eq!((stage.settles_at(1).len(), witness.fewest_ready()[WEB]), (0, 1));
    });
}
