//! Each filter on both sides of its limit. Real drains hold the same filters to kube-scheduler.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::rejection::Rejection::{self, *};
use super::*;
use crate::inventory::Inventory;
use crate::model::{HOSTNAME_LABEL, Kind, Object, ZONE_LABEL};
use crate::testing::{inventory, merged};

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let api_version = if kind == "CSINode" { "storage.k8s.io/v1" } else { "v1" };
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn node(name: &str, zone: &str, spec: Value) -> Value {
    let extra = json!({
        "metadata": {"labels": {HOSTNAME_LABEL: name, ZONE_LABEL: zone}},
        "status": {"allocatable": {"cpu": 4, "pods": 110}},
    });
    merged(object("Node", name, spec), extra)
}

fn pod(name: &str, spec: Value) -> Value {
    merged(object("Pod", name, spec), json!({"metadata": {"labels": {"app": "web"}}}))
}

fn cpu(cores: u32) -> Value {
    json!({"containers": [{"resources": {"requests": {"cpu": cores}}}]})
}

fn read(objects: &[Value]) -> Inventory {
    inventory(&objects.iter().map(Value::to_string).collect::<String>())
}

fn scheduler(inventory: &Inventory) -> Scheduler<'_> {
    let pods = inventory.of_kind(Kind::POD).filter_map(Object::as_workload);
    let entries =
        pods.map(|running| PodEntry { running, replacement: None, budgets: Budgets::None });
    Scheduler::new(inventory, &entries.collect::<Vec<_>>())
}

/// Whether a pod fits on node `a`, in zone 1, which has one other pod. Node `b`, in zone 2, is empty
/// and cordoned.
#[derive(Default)]
struct Case {
    pod: Value,
    node: Value,
    neighbour: Value,
    others: Vec<Value>,
}

impl Case {
    fn verdict(self) -> Result<(), Rejection> {
        let mut objects = self.others;
        objects.extend([
            node("a", "1", self.node),
            node("b", "2", json!({"unschedulable": true})),
            pod("moving", self.pod),
            pod("neighbour", self.neighbour),
        ]);
        let inventory = read(&objects);
        let mut scheduler = scheduler(&inventory);
        scheduler.assign(1, Some(0));
        scheduler.pre_filter(0).run(0)
    }
}

#[track_caller]
fn turns_on<T>(rejection: Rejection, [fitting, failing]: [T; 2], case: impl Fn(T) -> Case) {
    assert_eq!(case(fitting).verdict(), Ok(()));
    assert_eq!(case(failing).verdict(), Err(rejection));
}

fn with(pod: Value) -> Case {
    Case { pod, ..Case::default() }
}

#[test]
fn filters_on_the_node_itself() {
    turns_on(NodeUnschedulable, [false, true], |is_cordoned| Case {
        node: json!({"unschedulable": is_cordoned}),
        ..Case::default()
    });
    turns_on(TaintToleration, ["db", "web"], |value| Case {
        node: json!({"taints": [{"key": "for", "value": "db", "effect": "NoSchedule"}]}),
        ..with(json!({"tolerations": [{"key": "for", "value": value}]}))
    });
    turns_on(NodeAffinity, ["1", "2"], |zone| with(json!({"nodeSelector": {ZONE_LABEL: zone}})));
    turns_on(NodeResourcesFit(plan::CPU), [3, 4], |cores| Case {
        neighbour: cpu(1),
        ..with(cpu(cores))
    });
}

#[test]
fn filters_on_other_pods() {
    let port =
        |protocol| json!({"containers": [{"ports": [{"hostPort": 53, "protocol": protocol}]}]});
    turns_on(NodePorts, ["TCP", "UDP"], |protocol| Case {
        neighbour: port("UDP"),
        ..with(port(protocol))
    });

    let term =
        |app| json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": ZONE_LABEL});
    let required = |kind: &str, app| json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term(app)]}}});
    turns_on(InterPodAffinity, ["web", "db"], |app| with(required("podAffinity", app)));
    turns_on(InterPodAntiAffinity, ["db", "web"], |app| with(required("podAntiAffinity", app)));
    turns_on(InterPodAntiAffinity, ["db", "web"], |app| Case {
        neighbour: required("podAntiAffinity", app),
        ..Case::default()
    });

    let spread = |extra| {
        let constraint =
            merged(term("web"), json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}));
        with(json!({"topologySpreadConstraints": [merged(constraint, extra)]}))
    };
    turns_on(PodTopologySpread, [2, 1], |skew| spread(json!({"maxSkew": skew})));
    turns_on(PodTopologySpread, ["Honor", "Ignore"], |policy| {
        spread(json!({"nodeTaintsPolicy": policy}))
    });
    turns_on(PodTopologySpread, [1, 2], |least| {
        spread(json!({"nodeTaintsPolicy": "Honor", "minDomains": least}))
    });
}

fn mounting(claim: &str) -> Value {
    json!({"volumes": [{"persistentVolumeClaim": {"claimName": claim}}]})
}

fn bound(claim: &str, mode: &str, extra: Value) -> Vec<Value> {
    let volume =
        object("PersistentVolume", claim, json!({"csi": {"driver": "disk"}, "claimRef": {}}));
    let claim =
        object("PersistentVolumeClaim", claim, json!({"volumeName": claim, "accessModes": [mode]}));
    vec![claim, merged(volume, extra)]
}

#[test]
fn filters_on_volumes() {
    let in_zone = |zone| {
        let term =
            json!({"matchExpressions": [{"key": ZONE_LABEL, "operator": "In", "values": [zone]}]});
        json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}})
    };
    let using =
        |extra| Case { others: bound("data", "ReadWriteOnce", extra), ..with(mounting("data")) };
    turns_on(VolumeBinding, ["1", "2"], |zone| using(in_zone(zone)));
    for label in [ZONE_LABEL, "failure-domain.beta.kubernetes.io/zone"] {
        turns_on(VolumeBinding, ["2__1", "2"], |zones| {
            using(json!({"metadata": {"labels": {label: zones}}}))
        });
    }
    turns_on(VolumeRestrictions, ["ReadWriteOnce", "ReadWriteOncePod"], |mode| Case {
        neighbour: mounting("data"),
        others: bound("data", mode, json!({})),
        ..with(mounting("data"))
    });
    turns_on(NodeVolumeLimits, ["data", "other"], |neighbours_claim| {
        let limit = object(
            "CSINode",
            "a",
            json!({"drivers": [{"name": "disk", "allocatable": {"count": 1}}]}),
        );
        let claims = ["data", "other"].map(|claim| bound(claim, "ReadWriteOnce", json!({})));
        Case {
            neighbour: mounting(neighbours_claim),
            others: [claims.concat(), vec![limit]].concat(),
            ..with(mounting("data"))
        }
    });
    turns_on(NoSpareVolume, ["1", "2"], |zone| {
        let spare = merged(object("PersistentVolume", "spare", json!({})), in_zone(zone));
        let others = [bound("moving-data", "ReadWriteOnce", in_zone("2")), vec![spare]].concat();
        Case { others, ..with(json!({"volumes": [{"name": "data", "ephemeral": {}}]})) }
    });
}

#[test]
fn a_shortlist_changes_no_result() {
    const NODES: usize = 600;
    let rng = &mut Rng::with_seed(0);
    let nodes = (0..NODES).map(|index| node(&format!("n{index:03}"), "1", json!({})));
    let pods = (0..2 * NODES)
        .map(|index| pod(&format!("p{index:04}"), cpu(2 + u32::from(index % 50 == 0))));
    let inventory = read(&nodes.chain(pods).collect::<Vec<_>>());
    let mut scheduler = scheduler(&inventory);
    (0..2 * NODES).for_each(|pod| scheduler.assign(pod, Some(pod / 2)));
    let (mut placed, mut unplaced) = (0, 0);
    for _ in 0..300 {
        let (pod, origin) = (rng.usize(..2 * NODES), rng.usize(..NODES));
        scheduler.set_cordoned(scheduler.node_of(pod).unwrap_or(origin), rng.bool());
        scheduler.assign(pod, None);
        let fresh = scheduler.clone();
        fresh.shortlists.borrow_mut().clear();
        let [with_list, without] = [&scheduler, &fresh].map(|scheduler| {
            scheduler.choose(pod, origin).map_err(|no_fit| scheduler.describe(&no_fit))
        });
        assert_eq!(with_list, without);
        *(if with_list.is_ok() { &mut placed } else { &mut unplaced }) += 1;
        scheduler.assign(pod, with_list.ok());
    }
    assert!(
        placed > 10 && unplaced > 10 && !scheduler.shortlists.borrow().is_empty(),
        "{placed} {unplaced}"
    );
}

/// The search skips most nodes, and has to find what a look at every pod finds.
#[test]
fn preemption_spares_budgets_first_and_priority_second() {
    const NODES: usize = 20;
    const PODS: usize = 4 * NODES;
    let rng = &mut Rng::with_seed(0);
    let mut outcomes = BTreeSet::new();
    for _ in 0..100 {
        let own = rng.i32(0..12);
        let priorities = Vec::from_iter((0..PODS).map(|_| rng.i32(0..50)).chain([own]));
        let is_used_up = Vec::from_iter((0..=PODS).map(|_| rng.u8(..10) > 0));
        let nodes = (0..NODES).map(|index| node(&format!("n{index:02}"), "1", json!({})));
        let pods = priorities.iter().enumerate().map(|(index, priority)| {
            pod(&format!("p{index:02}"), merged(cpu(1), json!({"priority": priority})))
        });
        let inventory = read(&nodes.chain(pods).collect::<Vec<_>>());
        let mut scheduler = scheduler(&inventory);
        (0..PODS).for_each(|pod| scheduler.assign(pod, Some(pod / 4)));

        let cost = |pod: PodId| (is_used_up[pod], priorities[pod]);
        let cheapest = (0..PODS).filter(|&pod| priorities[pod] < own).map(cost).min();
        let allowances = |pod: PodId, _| {
            std::iter::once(BudgetAllowance {
                budget: pod,
                disruptions: u64::from(!is_used_up[pod]),
            })
        };
        let found = scheduler.find_preemption(PODS, 0, allowances, i32::MIN);
        let costs = found.map(|found| Vec::from_iter(found.victims.into_iter().map(cost)));
        assert_eq!(costs, cheapest.map(|cost| vec![cost]));
        outcomes.insert(cheapest.map(|(breaks_budget, _)| breaks_budget));
    }
    assert_eq!(outcomes, [None, Some(false), Some(true)].into());
}
