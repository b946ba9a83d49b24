//! Files that release 0.1.0 read or wrote, from `tests/fixtures/0.1.0/`.

use serde_json::Value;

use super::{cli, read};

const RELEASE: &str = "tests/fixtures/0.1.0";
/// Their text is not stable.
const SENTENCES: [&str; 4] = ["message", "fix", "reason", "assumptions"];

/// Objects may have gained fields, and lists may have gained items.
fn still_has(now: &Value, before: &Value) -> bool {
    match (now, before) {
        (Value::Object(now), Value::Object(before)) => before.iter().all(|(key, before)| {
            let is_sentence = SENTENCES.contains(&key.as_str());
            now.get(key).is_some_and(|now| is_sentence || still_has(now, before))
        }),
        (Value::Array(now), Value::Array(before)) => {
            before.iter().all(|before| now.iter().any(|now| still_has(now, before)))
        }
        _ => now == before,
    }
}

fn stored(name: &str) -> Value {
    serde_json::from_str(&read(&format!("{RELEASE}/{name}.json"))).unwrap()
}

#[test]
fn its_policies_and_ignore_annotations_give_the_same_findings() {
    let loud = |report: &Value| {
        let findings = report["findings"].as_array().unwrap().iter();
        findings.filter(|finding| finding["level"] != "note").count()
    };
    for policy in ["default", "audit", "strict", "custom"] {
        let args =
            format!("check -o json --policy {RELEASE}/{policy}.yaml {RELEASE}/manifests.yaml");
        let (outcome, before) = (cli(&args, ""), stored(&format!("check-{policy}")));
        assert_eq!(outcome.stderr, "", "{policy}");
        assert!(still_has(&outcome.json(), &before), "{policy}: {}", outcome.stdout);
        assert_eq!(loud(&outcome.json()), loud(&before), "{policy}");
    }
}

#[test]
fn the_forecast_keeps_its_fields() {
    let outcome =
        cli("forecast -o json --roll 1 --snapshot tests/recorded/drains/one-of-one.json", "");
    assert!(still_has(&outcome.json(), &stored("forecast")), "{}", outcome.stdout);
}
