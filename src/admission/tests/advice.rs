//! What a warning or a denial says, and when it is not repeated.

use super::*;
use crate::testing::merged;

const ACROSS: &str = "extends: strict\ndenyAcrossObjects: true";

#[test]
fn advice_is_given_again_only_by_an_update_that_touches_its_cause() {
    let (sole, pair) =
        (deployment("web", 1, "web", json!([])), deployment("web", 2, "web", json!([])));
    let bumped = json!({"spec": {"template": {"spec": {"containers": [{"image": "app:2"}]}}}});
    let bumped = merged(sole.clone(), bumped);
    let stored = inventory(&sole.to_string());
    for (new, old, expected) in [
        (&sole, None, "warned"),
        (&bumped, Some(&sole), "allowed"),
        (&bumped, Some(&pair), "warned"),
    ] {
        let (outcome, _) =
            validated(&review(new, old), "extends: strict", Knowledge::Current(&stored));
        assert_eq!(outcome, expected, "{old:?}");
    }
}

#[test]
fn a_sole_replica_under_a_budget_is_fine_where_it_is_handed_over() {
    let annotated = |value| json!({"metadata": {"annotations": {"drainable.io/hand-over": value}}});
    let recreated = json!({"spec": {"strategy": {"type": "Recreate"}}});
    let disk = json!({"spec": {"template": {"spec": {"volumes": [{"name": "a", "iscsi": {}}]}}}});
    for (change, min_available, policy, expected) in [
        (annotated("true"), 1, "handOverInstalled: true", "allowed"),
        (json!({}), 1, "handOver: true", "allowed"),
        (json!({}), 1, "overrides: [{match: {names: [web]}, handOver: true}]", "allowed"),
        (annotated("true"), 1, "", "denied"),
        (json!({}), 1, "handOverInstalled: true", "denied"),
        (json!({}), 1, "handOver: true\nhandOverInstalled: false", "denied"),
        (annotated("false"), 1, "handOver: true", "denied"),
        (recreated, 1, "handOver: true", "denied"),
        (disk, 1, "handOver: true", "denied"),
        (json!({}), 2, "handOver: true", "denied"),
    ] {
        let sole = merged(deployment("web", 1, "web", json!([])), change);
        let stored = inventory(&budget("web", min_available.into()).to_string());
        let policy = format!("{ACROSS}\n{policy}");
        let (outcome, _) = validated(&review(&sole, None), &policy, Knowledge::Current(&stored));
        assert_eq!(outcome, expected, "{sole} {policy}");
    }
}

#[test]
fn opting_in_is_advised_only_where_it_would_help() {
    let (body, stored) = (review(&deployment("web", 1, "web", json!([])), None), inventory(""));
    for (installed, is_advised) in [(true, true), (false, false)] {
        let policy = format!("extends: strict\nhandOverInstalled: {installed}");
        let (_, response) = validated(&body, &policy, Knowledge::Current(&stored));
        assert_eq!(
            response["warnings"][0].to_string().contains("drainable.io/hand-over"),
            is_advised
        );
    }
}

#[test]
fn a_denial_says_where_to_read_more_and_whom_to_ask() {
    let body = review(&budget("web", "100%".into()), None);
    let policy = "extends: strict\ncontact: \"https://wiki.example.com/drains\\e[0m\"";
    let (_, response) = validated(&body, policy, Knowledge::NotWatching);
    let lines = Vec::from_iter(response["status"]["message"].as_str().unwrap().lines().skip(1));
    assert_eq!(lines[0], "For the reasons, run `drainable explain pdb-allows-no-disruption`.");
    assert!(
        lines[1].starts_with("Contact: https://wiki.example.com/drains")
            && !lines[1].contains('\x1b')
    );
}

#[test]
fn the_most_node_terms_that_an_api_server_stores_get_a_verdict() {
    let terms = "{},".repeat(1 << 20);
    let required =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": ["@"]}});
    let affinity =
        json!({"spec": {"template": {"spec": {"affinity": {"nodeAffinity": required}}}}});
    let tolerant = deployment("web", 2, "web", json!([{"key": CORDON, "operator": "Exists"}]));
    let body = String::from_utf8(review(&merged(tolerant, affinity), None)).unwrap();
    let body = body.replace("\"@\"", terms.trim_end_matches(','));
    assert_eq!(validated(body.as_bytes(), "extends: strict", Knowledge::NotWatching).0, "denied");
}
