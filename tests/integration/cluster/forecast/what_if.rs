//! What-ifs against applying the same files and draining.

use serde_json::{Value, json};

use super::scenario::{HOST, Scenario, cpu, pod_term, required};
use super::stage::Stage;
use crate::support::api::{is_ready, object_path};
use crate::support::objects::merged;
use crate::support::{in_parallel, wait_until};

struct Case {
    name: &'static str,
    scenario: Scenario,
    /// None applies the offered patches.
    manifest: Option<Value>,
    /// Without the change, and with it.
    finishes: [bool; 2],
}

fn cases() -> Vec<Case> {
    let web = |nodes, on: &[usize], spec, keeps: usize| {
        Scenario::of(nodes)
            .deployment("web", on, spec)
            .budget("web", json!({"minAvailable": keeps}))
    };
    let with_spec = |scenario: &Scenario, spec: Value| {
        Some(merged(scenario.workloads[0].0.clone(), json!({"spec": spec})))
    };
    // With a surge, a new pod that has no room would leave the old ones running.
    let in_template = |spec: Value| json!({"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "100%"}}, "template": {"spec": spec}});
    let case = |name, scenario: &Scenario, manifest, finishes| Case {
        name,
        scenario: scenario.clone(),
        manifest,
        finishes,
    };

    let (tight, sound) = (web(3, &[0, 1], json!({}), 2), web(2, &[0, 0, 0, 1], json!({}), 3));
    let crowded = web(2, &[0, 0, 1], cpu(2), 2).deployment("other", &[1], cpu(2));
    let roomy = web(2, &[0, 1], cpu(1), 2);
    let apart = web(2, &[0, 0], json!({}), 1);
    let new_node = Scenario::of(3).nodes.pop();
    vec![
        case("more-replicas", &tight, with_spec(&tight, json!({"replicas": 3})), [false, true]),
        case("fewer-replicas", &sound, with_spec(&sound, json!({"replicas": 3})), [true, false]),
        case(
            "looser-budget",
            &tight,
            Some(merged(tight.budgets[0].clone(), json!({"spec": {"minAvailable": 1}}))),
            [false, true],
        ),
        case("new-node", &crowded, new_node, [false, true]),
        case(
            "too-large",
            &roomy,
            with_spec(&roomy, merged(in_template(cpu(3)), json!({"replicas": 3}))),
            [false, false],
        ),
        case(
            "kept-apart",
            &apart,
            with_spec(&apart, in_template(required("podAntiAffinity", pod_term("web", HOST)))),
            [true, true],
        ),
        case("offered-fixes", &tight, None, [false, true]),
    ]
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_what_if_agrees_with_applying_the_files_and_draining() {
    let (plane, cases) = (super::control_plane(), cases());
    let faults = in_parallel(&cases, cases.len(), |Case { name, scenario, manifest, finishes }| {
        let stage = Stage::build(&plane, name, scenario);
        let forecast = |flags: &str, input: String| {
            let args = format!("forecast -o json -n {name} {}{flags}", stage.drained[0]);
            plane.run("drainable", &args, input).json()["nodes"][0].take()
        };
        let before = forecast("", String::new());
        let after = match manifest.as_ref().map(|manifest| stage.named(manifest)) {
            Some(manifest) => {
                let after = forecast(" --with -", manifest.to_string());
                apply_and_settle(&stage, &manifest);
                after
            }
            None => {
                let after = forecast(" --with-fixes", String::new());
                let patch = &before["reasons"][0]["patches"][0];
                let [kind, object] =
                    ["kind", "name"].map(|key| patch["object"][key].as_str().unwrap());
                plane
                    .kubectl(&format!(
                        "patch {kind} {object} -n {name} --type=json -p {}",
                        patch["patch"]
                    ))
                    .succeeds();
                after
            }
        };
        let real = stage.really_drain().finishes;
        let forecast = [&before, &after].map(|node| node["verdict"] != "blocked");
        (forecast != *finishes || real != finishes[1])
            .then(|| format!("{name}: finished {real}; {before} then {after}"))
    });
    assert_eq!(faults.into_iter().flatten().collect::<Vec<_>>().join("\n"), "");
}

fn apply_and_settle(stage: &Stage, manifest: &Value) {
    if manifest["kind"] == "Node" {
        return stage.plane.add_nodes(std::slice::from_ref(manifest));
    }
    let generation =
        stage.plane.apply(stage.name, manifest).succeeds().json()["metadata"]["generation"].take();
    wait_until("the controllers", || {
        let status = stage.plane.api.get(&object_path(stage.name, manifest))["status"].take();
        let replicas = &manifest["spec"]["replicas"];
        let is_settled = |pod: &Value| {
            is_ready(pod) || pod["status"]["conditions"][0]["reason"] == "Unschedulable"
        };
        status["observedGeneration"] == generation
            && [&status["replicas"], &status["updatedReplicas"]] == [replicas; 2]
            && stage.pods().iter().all(is_settled)
    });
}
