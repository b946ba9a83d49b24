//! Policies and ignore annotations as release 0.1.0 stored them.

use super::cli;

#[test]
fn they_still_decide_the_findings() {
    let (cordon, budget) = ("tolerates-cordon", "pdb-allows-no-disruption");
    for (policy, level, rules) in [
        ("default", "warn", [cordon, budget]),
        ("audit", "warn", [cordon, budget]),
        ("strict", "deny", [cordon, budget]),
        ("custom", "deny", ["operator-tolerates-cordon", budget]),
    ] {
        let folder = "tests/fixtures/0.1.0";
        let outcome = cli(
            &format!("check -o json --policy {folder}/{policy}.yaml {folder}/manifests.yaml"),
            "",
        );
        let report = outcome.json();
        let findings = report["findings"].as_array().unwrap().iter();
        let findings = Vec::from_iter(
            findings.map(|it| ["rule", "level"].map(|key| it[key].as_str().unwrap())),
        );
        let loud = Vec::from_iter(findings.iter().copied().filter(|it| it[1] != "note"));
        assert_eq!(
            (loud, &*outcome.stderr),
            (rules.map(|rule| [rule, level]).into(), ""),
            "{policy}"
        );
        assert!(findings.iter().all(|it| !["local-storage", "single-replica"].contains(&it[0])));
    }
}
