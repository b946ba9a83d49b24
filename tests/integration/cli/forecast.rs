use serde_json::Value;

use super::{cli, read, without_time};

fn forecast(snapshot: &str, flags: &str) -> crate::support::process::Outcome {
    cli(&format!("forecast --snapshot tests/recorded/drains/{snapshot}.json {flags}"), "")
}

#[test]
fn recorded_drains_are_forecast_as_they_ended() {
    let outcomes: serde_json::Map<String, Value> =
        serde_json::from_str(&read("tests/recorded/drains/outcomes.json")).unwrap();
    assert_eq!(outcomes.len(), 11);
    for (name, real) in outcomes {
        let outcome = forecast(&name, &format!("-o json {}", real["node"].as_str().unwrap()));
        let node = &outcome.json()["nodes"][0];
        let is_blocked = node["verdict"] == "blocked";
        assert_eq!(is_blocked, real["drainFinished"] == false, "{name}");
        assert_eq!(outcome.status, i32::from(is_blocked));
        let pending =
            node["moves"].as_array().unwrap().iter().filter(|moved| moved["to"].is_null());
        assert_eq!(pending.count(), real["podsPendingAfter"], "{name}");
        if real["podsPendingAfter"] != 0 || real["podsOnNodeAfter"] != 0 {
            assert_ne!(node["verdict"], "clean", "{name}");
        }
    }
}

#[test]
fn the_docs_show_real_output_and_it_never_varies() {
    let shown = without_time(
        &cli("forecast --snapshot -", read("tests/recorded/drains/only-node-with-label.json"))
            .stdout,
    );
    assert!(read("docs/forecast.md").contains(&shown), "{shown}");
    let rolled = || forecast("no-room", "--roll 1 --surge 1 -o json").stdout;
    assert!((0..5).all(|_| rolled() == rolled()));
}

#[test]
fn exit_status_follows_fail_on_and_the_drainer() {
    for (flags, status) in [
        ("--drainer force", 0),
        ("--fail-on disruptive", 1),
        ("--drainer relist", 1),
        ("--drainer relist --fail-on never", 0),
    ] {
        assert_eq!(forecast("returns-to-node", flags).status, status, "{flags}");
    }
}

#[test]
fn the_descheduler_policy_names_the_bunched_namespaces() {
    let policy: Value =
        serde_saphyr::from_str(&forecast("no-room", "--descheduler-policy").succeeds().stdout)
            .unwrap();
    let profile = &policy["profiles"][0];
    assert_eq!(profile["plugins"]["balance"]["enabled"][0], "RemoveDuplicates");
    assert_eq!(profile["pluginConfig"][1]["args"]["namespaces"]["include"][0], "no-room");
}

#[test]
fn a_question_that_cannot_be_answered_is_an_error() {
    forecast("no-room", "no-room-z")
        .could_not_run("no node `no-room-z`; did you mean `no-room-a`?");
    forecast("no-room", "-l pool=other").could_not_run("no node matches the selector pool=other");
    forecast("no-room", "-l pool=a=b").could_not_run("is none of key=value");
    forecast("no-room", "--roll 0").could_not_run("--roll");
    cli("forecast --snapshot tests/fixtures/shop.yaml", "")
        .could_not_run("the snapshot has no Nodes");
    cli("forecast --snapshot -", "apiVersion: v1\nkind: Node")
        .could_not_run("the snapshot has no Pods");
    cli("forecast --snapshot -", &read("tests/recorded/drains/no-room.json")[..9000])
        .could_not_run("invalid JSON");
}

#[test]
fn a_missing_kubeconfig_is_said_once() {
    let outcome = cli("forecast --kubeconfig missing.yaml", "");
    outcome.could_not_run("missing.yaml");
    assert_eq!(outcome.stderr.matches("os error").count(), 1, "{}", outcome.stderr);
}
