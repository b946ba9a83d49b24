//! Tight little clusters with constraints mixed at random, and often a trap.

use fastrand::Rng;
use serde_json::{Value, json};

use super::changes::WEB;
use super::scenario::*;
use super::traps::{Setting, TRAPS};
use crate::support::objects::{merged, tolerating_cordon};

const CORES: usize = 4;

/// As `FIRST_SEED` and `SCENARIOS` say.
pub fn seeds() -> Vec<u64> {
    let read = |variable, default| {
        std::env::var(variable).map_or(default, |number| number.parse().unwrap())
    };
    let first = read("FIRST_SEED", 0);
    (first..first + read("SCENARIOS", 100)).collect()
}

pub fn scenario(seed: u64) -> Scenario {
    let rng = &mut Rng::with_seed(seed);
    let nodes = if rng.bool() { rng.usize(3..=5) } else { rng.usize(6..=12) };
    let zones: Vec<usize> = (0..nodes).map(|_| rng.usize(..3)).collect();
    let mut scenario = Scenario::in_zones(&zones)
        .priority("high", 100, "PreemptLowerPriority")
        .claim("data", zones[0]);
    (scenario.together, scenario.rolls) = rng
        .choice([(true, false), (false, true), (false, false), (false, false), (false, false)])
        .unwrap();
    scenario.surges = rng.u8(..4) == 0;
    if rng.u8(..4) == 0 {
        scenario = scenario.taint(
            rng.usize(1..zones.len()),
            rng.choice(["NoSchedule", "PreferNoSchedule"]).unwrap(),
        );
    }
    let mut free = vec![CORES; zones.len()];
    let apps = &["a", "b", "c", "d", "e", "f"][..rng.usize(2..=4) + nodes / 5];
    for &name in apps {
        let kinds = [
            "Deployment",
            "Deployment",
            "Deployment",
            "Deployment",
            "StatefulSet",
            "StatefulSet",
            "Job",
            "Pod",
        ];
        let kind = rng.choice(kinds).unwrap();
        let cores = rng.usize(..=2);
        let mut on = Vec::new();
        for replica in 0..if kind == "Pod" { 1 } else { rng.usize(1..=4 + nodes / 4) } {
            let node = if replica == 0 && rng.bool() { 0 } else { rng.usize(..zones.len()) };
            if free[node] >= cores {
                free[node] -= cores;
                on.push(node);
            }
        }
        if on.is_empty() {
            continue;
        }
        let spec = (0..rng.usize(..=2))
            .fold(cpu(cores), |spec, _| merged(spec, constraint(rng, name, apps)));
        let app = if rng.u8(..8) == 0 { apps[0] } else { name };
        scenario = scenario.workload(kind, name, app, &on, spec);
        if kind == "Deployment" && rng.u8(..15) == 0 {
            scenario = scenario.never_ready();
        }
        if kind != "Pod" && kind != "Job" && rng.u8(..3) > 0 {
            let limits = [
                json!({"maxUnavailable": 1}),
                json!({"maxUnavailable": 1}),
                json!({"maxUnavailable": "50%"}),
                json!({"minAvailable": rng.usize(on.len() / 2..=on.len())}),
            ];
            scenario = scenario.budget(name, rng.choice(limits).unwrap());
        }
    }
    if rng.u8(..3) == 0 { scenario } else { with_trap(rng, scenario) }
}

fn with_trap(rng: &mut Rng, scenario: Scenario) -> Scenario {
    let nodes = scenario.nodes.len();
    let on = (0..rng.usize(2..=3))
        .map(|replica| if replica == 0 || rng.bool() { 0 } else { rng.usize(..nodes) });
    let setting = Setting { scenario, on: on.collect(), bites: rng.u8(..3) > 0 };
    let scenario = (rng.choice(&TRAPS).unwrap().build)(setting);
    if rng.u8(..5) == 0 { scenario } else { scenario.budget(WEB, json!({"maxUnavailable": 1})) }
}

fn constraint(rng: &mut Rng, app: &str, apps: &[&str]) -> Value {
    let (other, topology) = (*rng.choice(apps).unwrap(), rng.choice([HOST, ZONE]).unwrap());
    let bound = rng.usize(1..4).to_string();
    match rng.u8(..12) {
        0 => required(
            "nodeAffinity",
            node_term("index", rng.choice(["Lt", "NotIn"]).unwrap(), &[&bound]),
        ),
        1 | 2 => required("podAntiAffinity", pod_term(app, topology)),
        3 => required("podAntiAffinity", pod_term(other, HOST)),
        4 => required("podAffinity", pod_term(other, ZONE)),
        5 | 6 => {
            spread(app, topology, json!({"nodeTaintsPolicy": rng.choice(["Honor", "Ignore"])}))
        }
        7 => mounting("data"),
        8 => json!({"priorityClassName": "@-high"}),
        9 => tolerating_cordon(),
        10 => preferred("podAntiAffinity", &[(rng.u32(1..=100), pod_term(app, topology))]),
        _ => json!({"tolerations": [{"key": "dedicated", "operator": "Exists"}]}),
    }
}
