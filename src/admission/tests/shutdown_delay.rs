//! The preStop sleep.

use super::*;
use crate::testing::merged;

const FIVE: &str = "shutdownDelaySeconds: 5";

fn sleep(seconds: u32) -> Value {
    json!({"preStop": {"sleep": {"seconds": seconds}}})
}

fn serving(metadata: Value, spec: Value) -> Value {
    let app = json!({"name": "app", "ports": [{"containerPort": 80}]});
    let all = json!([{"operator": "Exists"}]);
    merged(
        merged(pod(metadata, all), json!({"spec": {"containers": [app]}})),
        json!({"spec": spec}),
    )
}

#[test]
fn every_container_sleeps_and_the_grace_period_grows_once() {
    let post_start = json!({"postStart": {"exec": {"command": ["true"]}}});
    let containers =
        json!([{"name": "app", "readinessProbe": {}}, {"name": "log", "lifecycle": post_start}]);
    let spec = json!({"containers": containers, "terminationGracePeriodSeconds": 10});
    let given = serving(json!({"annotations": {"kept": "yes"}}), spec);
    let mut patched = mutated(&given, None, FIVE).unwrap();
    assert_eq!(patched["spec"]["containers"][0]["lifecycle"], sleep(5));
    assert_eq!(patched["spec"]["containers"][1]["lifecycle"], merged(post_start, sleep(5)));
    assert_eq!(patched["metadata"]["annotations"]["kept"], "yes");
    assert_eq!(mutated(&patched, None, FIVE), None);

    // A later webhook adds a proxy, and this one is called again.
    patched["spec"]["containers"].as_array_mut().unwrap().push(json!({"name": "proxy"}));
    let patched = mutated(&patched, None, FIVE).unwrap();
    assert_eq!(patched["spec"]["containers"][2]["lifecycle"], sleep(5));
    assert_eq!(patched["spec"]["terminationGracePeriodSeconds"], 15);
}

/// The API server refuses a sleep that is longer than the grace period.
#[test]
fn a_mark_that_was_copied_without_its_hook_counts_for_nothing() {
    let copied = json!({"annotations": {"drainable.io/added-shutdown-delay": "60"}});
    let given = serving(copied, json!({"terminationGracePeriodSeconds": 0}));
    let spec = mutated(&given, None, FIVE).unwrap()["spec"].take();
    assert_eq!(spec["containers"][0]["lifecycle"], sleep(5));
    assert_eq!(spec["terminationGracePeriodSeconds"], 5);
}

#[test]
fn other_pods_are_left_alone() {
    let (none, plain) = (|| json!({}), serving(json!({}), json!({})));
    let own_hook = json!({"containers": [{"ports": [{}]}, {"lifecycle": sleep(5)}]});
    let opted_out = json!({"annotations": {"drainable.io/shutdown-delay": "false"}});
    let excepted = format!(
        "{FIVE}\noverrides: [{{match: {{namespaces: [default]}}, shutdownDelaySeconds: 0}}]"
    );
    let mut template = deployment("web", 1, "web", json!([]));
    template["spec"]["template"]["spec"] = plain["spec"].clone();
    assert!(mutated(&plain, None, FIVE).is_some());
    for (object, policy) in [
        (plain.clone(), ""),
        (plain.clone(), excepted.as_str()),
        (serving(none(), own_hook), FIVE),
        (serving(none(), json!({"containers": [{"name": "worker"}]})), FIVE),
        (serving(none(), json!({"restartPolicy": "OnFailure"})), FIVE),
        (serving(controlled_by("batch/v1", "Job", "report"), none()), FIVE),
        (serving(opted_out, none()), FIVE),
        (template, "shutdownDelaySeconds: 5\ntolerations: {templates: true}"),
    ] {
        assert_eq!(mutated(&object, None, policy), None, "{object} {policy}");
    }
    assert_eq!(mutated(&plain, Some(&plain), FIVE), None);
}
