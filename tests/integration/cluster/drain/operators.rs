//! Workloads that need more than one ready pod, and budgets that an operator opens.

use serde_json::{Value, json};

use super::run::{holdable, on_stage, on_stage_of};
use super::witness::Witness;
use crate::cluster::forecast::control_plane;
use crate::cluster::forecast::scenario::Scenario;
use crate::support::objects::{budget, controlled_by, custom_resource_definition, object};
use crate::support::wait_until;

const LONGHORN: &str = "longhorn.io/v1beta2";

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_majority_stays_up() {
    let scenario = Scenario::of(3).workload("StatefulSet", "etcd", "etcd", &[0, 0, 1], json!({}));
    on_stage("majority", holdable(scenario), |stage| {
        let witness = Witness::start(&stage.plane.api, stage.name);
        stage.hold_starts(true);
        let run = stage.start_drain("").awaiting_replacement();
        assert_eq!(run.events("evicted").len(), 1, "{}", run.0.log());
        stage.hold_starts(false);
        assert_eq!(
            (run.ends_with(0).events("evicted").len(), witness.fewest_ready()["etcd"]),
            (2, 2)
        );
    });
}

/// Each group has its leader on the drained node.
#[test]
#[ignore = "needs a control plane: use tests/run"]
fn one_group_of_a_leader_worker_set_stays_whole() {
    let add_group = |scenario: Scenario, index: usize| {
        let labels = json!({"leaderworkerset.sigs.k8s.io/name": "llm", "leaderworkerset.sigs.k8s.io/group-index": index.to_string()});
        let metadata =
            json!({"labels": labels, "annotations": {"leaderworkerset.sigs.k8s.io/size": "2"}});
        let set =
            scenario.workload("StatefulSet", &format!("llm-{index}"), "llm", &[0, 1], json!({}));
        holdable(set.patched(json!({"spec": {"template": {"metadata": metadata}}})))
    };
    on_stage("groups", (0..2).fold(Scenario::of(3), add_group), |stage| {
        stage.hold_starts(true);
        let run = stage.start_drain("").awaiting_replacement();
        assert_eq!(run.events("evicted").len(), 1, "{}", run.0.log());
        stage.hold_starts(false);
        assert_eq!(run.ends_with(0).events("evicted").len(), 2);
    });
}

/// The test plays Longhorn, which deletes the budget of a cordoned node that has no last replica.
#[test]
#[ignore = "needs a control plane: use tests/run"]
fn an_operator_that_can_act_gets_its_cordon_and_a_limited_time() {
    let plane = control_plane();
    let definition = custom_resource_definition(LONGHORN, "Replica", json!({}));
    plane.apply("default", &definition).succeeds();
    plane.kubectl("wait --for=condition=Established crd/replicas.longhorn.io").succeeds();
    let labels = json!({"metadata": {"labels": {"longhorn.io/component": "instance-manager"}}});
    let mut scenario = Scenario::of(2).workload("Pod", "manager", "manager", &[0], json!({}));
    scenario = scenario.patched(controlled_by(LONGHORN, "InstanceManager", labels));
    let shut = budget("instance-manager-a", "manager", json!({"minAvailable": 1}));
    scenario.budgets.push(shut);
    let replica = |node: &str| -> Value {
        let spec =
            json!({"nodeID": format!("@-{node}"), "volumeName": "data", "healthyAt": "2026"});
        object(LONGHORN, "Replica", &format!("on-{node}"), spec)
    };
    on_stage_of(&plane, "longhorn-system", scenario, |stage| {
        stage.create(&replica("0"));
        let refused = stage.start_drain("").stops("would not finish");
        assert!(refused.plan().to_string().contains("last healthy replica of the volume data"));
        assert!(!stage.is_cordoned());

        stage.create(&replica("1"));
        stage.start_drain(" --ready-timeout=3s").stops("operator");
        stage.kubectl("uncordon @-0");
        let run = stage.start_drain("");
        wait_until("the cordon", || stage.is_cordoned());
        stage.kubectl("delete pdb instance-manager-a");
        assert_eq!(run.ends_with(0).events("evicted").len(), 1);
    });
}
