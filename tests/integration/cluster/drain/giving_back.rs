//! A give-back leaves the choice of victim to the ReplicaSet, which looks at no budget.

use serde_json::json;

use super::run::{holdable, is_released, kept, on_stage, sole_replica, uid, uids};
use super::witness::Witness;
use crate::cluster::forecast::changes::WEB;
use crate::cluster::forecast::scenario::Scenario;
use crate::cluster::forecast::stage::Stage;
use crate::support::api::is_ready;
use crate::support::wait_until;

/// What the docs say that a drain needs, besides `list`.
const RIGHTS: [(&str, &str); 4] =
    [("patch", "nodes"), ("patch", "pods"), ("create", "pods"), ("create", "pods/eviction")];

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_pod_whose_replica_set_is_at_zero_serves_until_another_is_available() {
    on_stage("at-zero", kept(sole_replica(json!({}))), |stage| {
        let witness = Witness::start(&stage.plane.api, stage.name);
        stage.hold_starts(true);
        let run = stage.start_drain("").awaiting_replacement();
        let replica_sets = || stage.plane.api.list("/apis/apps/v1/namespaces/at-zero/replicasets");
        let first = replica_sets().remove(0);
        for revisions in [2, 3] {
            stage.kubectl(&format!("set env deployment/web REVISION={revisions}"));
            wait_until("a new ReplicaSet", || replica_sets().len() == revisions);
        }
        wait_until("the first to be at 0", || {
            replica_sets().iter().any(|set| uid(set) == uid(&first) && set["spec"]["replicas"] == 0)
        });
        run.0.signal("INT");
        assert_eq!(run.stops("interrupted").events("kept").len(), 1);
        stage.start_drain(" --undo").stops("cannot be given back without an outage");
        assert!(is_ready(&stage.released_pod()) && !stage.is_cordoned());

        stage.hold_starts(false);
        wait_until("another pod", || {
            stage.pods().iter().any(|pod| is_ready(pod) && !is_released(pod))
        });
        stage.start_drain(" --undo").ends_with(0);
        stage.settles_at(1);
        assert_eq!(witness.fewest_ready()[WEB], 1);
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn the_replacement_goes_and_not_an_original_on_the_crowded_node() {
    let scenario = holdable(Scenario::of(2).deployment(WEB, &[0, 0], json!({})));
    on_stage("crowded", scenario.budget(WEB, json!({"minAvailable": 2})), |stage| {
        let originals = stage.pods();
        stage.hold_starts(true);
        drop(stage.start_drain("").awaiting_replacement());
        stage.hold_starts(false);
        stage.pod_off_the_node(is_ready);
        stage.start_drain(" --undo").ends_with(0);
        assert_eq!(uids(&stage.settles_at(2)), uids(&originals));
    });
}

fn releases_and_gives_back(stage: &Stage, account: &str) {
    let original = stage.pods();
    stage.hold_starts(true);
    drop(stage.start_drain(account).awaiting_replacement());
    stage.start_drain(&format!("{account} --undo")).ends_with(0);
    assert_eq!(uids(&stage.settles_at(1)), uids(&original));
    stage.hold_starts(false);
    stage.start_drain(account).ends_with(0);
    assert_eq!(stage.settles_at(1).len(), 0);
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn undo_works_without_a_right_on_the_replica_set() {
    on_stage("may-own", sole_replica(json!({})), |stage| {
        let rights = [&RIGHTS[..], &[("delete", "pods")]].concat();
        releases_and_gives_back(stage, &stage.account_with(&rights));
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn undo_works_without_the_right_to_change_owners() {
    on_stage("may-not-own", sole_replica(json!({})), |stage| {
        releases_and_gives_back(stage, &stage.account_with(&RIGHTS));
    });
}
