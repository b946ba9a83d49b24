use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{cli, read};
use crate::support::objects::{budget, merged, object, pod, tolerating_cordon};

const SHOP: &str = "tests/fixtures/shop.yaml";

#[test]
fn the_readme_shows_real_output() {
    let outcome = cli(&format!("check {SHOP}"), "");
    assert_eq!((outcome.status, outcome.stderr.as_str()), (1, ""));
    assert!(read("README.md").contains(&outcome.stdout), "{}", outcome.stdout);
}

#[test]
fn json_has_the_documented_fields_and_always_the_notes() {
    let report = cli(&format!("check -o json {SHOP}"), "").json();
    assert_eq!([&report["version"], &report["objects"]], [1, 2]);
    let findings = report["findings"].as_array().unwrap();
    let rules: Vec<_> = findings.iter().map(|finding| &finding["rule"]).collect();
    assert_eq!(
        rules,
        ["unspread-replicas", "missing-readiness-probe", "pdb-traps-unready-pods", "pdb-too-tight"]
    );
    let docs = read("docs/check.md");
    let example = docs.split("```json").last().unwrap().split("```").next().unwrap();
    let example: Value = serde_json::from_str(&example.replace("shop.yaml", SHOP)).unwrap();
    assert_eq!(findings[3], example["findings"][0]);
}

#[test]
fn ci_formats_point_at_the_line() {
    let github = cli(&format!("check -o github {SHOP}"), "").stdout;
    let start =
        format!("::warning file={SHOP},line=24,col=17,title=pdb-too-tight::[pdb-too-tight] ");
    assert!(github.starts_with(&start) && github.contains("80%25 of 4"), "{github}");

    let sarif = cli(&format!("check -o sarif {SHOP}"), "").json();
    let (run, result) = (&sarif["runs"][0], &sarif["runs"][0]["results"][0]);
    assert_eq!(
        run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize]["id"],
        result["ruleId"]
    );
    insta::assert_snapshot!(serde_json::to_string_pretty(&run["results"]).unwrap());
}

#[test]
fn exit_status_follows_fail_on() {
    let healthy = read(SHOP).replace("80%", "50%");
    for (flags, input, status) in [
        ("--fail-on warn", read(SHOP), 1),
        ("--fail-on deny", read(SHOP), 0),
        ("--fail-on deny --policy policies/strict.yaml", read(SHOP), 1),
        ("--fail-on never --policy policies/strict.yaml", read(SHOP), 0),
        ("--notes", healthy.clone(), 0),
        ("--fail-on note", healthy, 1),
        ("--fail-on deny", pod("a", tolerating_cordon()).to_string(), 0),
        ("--fail-on deny -n openshift-dns", pod("a", tolerating_cordon()).to_string(), 1),
        ("--fail-on never", "a: [".to_owned(), 2),
    ] {
        assert_eq!(cli(&format!("check - {flags}"), input).status, status, "{flags}");
    }
}

#[test]
fn a_denial_that_the_webhook_would_only_warn_of_says_so() {
    for format in ["text", "sarif", "github"] {
        let shown = cli(&format!("check --policy strict -o {format} {SHOP}"), "").stdout;
        assert!(
            shown.contains("webhook only warns, unless the policy has denyAcrossObjects"),
            "{shown}"
        );
    }
    let admission_level = |policy_flag: &str, input: String| {
        let report = cli(&format!("check -o json --policy {policy_flag}"), input).json();
        let mut findings = report["findings"].as_array().unwrap().iter();
        findings.find(|finding| finding["level"] == "deny").unwrap()["admissionLevel"].clone()
    };
    assert_eq!(admission_level("strict -", read(SHOP)), "warn");
    assert_eq!(admission_level("strict -", read(SHOP).replace("80%", "100%")), Value::Null);
    let across = crate::support::policy("extends: strict\ndenyAcrossObjects: true");
    assert_eq!(admission_level(&format!("/dev/stdin {SHOP}"), across), Value::Null);
}

#[test]
fn a_directory_is_one_set_and_a_broken_file_hides_nothing() {
    let directory = TempDir::new().unwrap();
    let shop = read(SHOP);
    let (deployment, budget) = shop.split_once("---\n").unwrap();
    fs::create_dir_all(directory.path().join("sub/.git")).unwrap();
    for (name, text) in [
        ("web.yml", deployment),
        ("sub/budget.YAML", budget),
        ("values.yaml", "kind: Deployment\nreplicas: 3"),
        ("other-tool.yaml", "a: b: c"),
        ("package.json", "[1]"),
        ("tsconfig.json", "{ // strict\n\"a\": 1 }"),
        ("notes.txt", "a: ["),
        ("sub/.git/x.yaml", "a: ["),
    ] {
        fs::write(directory.path().join(name), text).unwrap();
    }
    std::os::unix::fs::symlink("..", directory.path().join("sub/loop")).unwrap();
    let args = format!("check {0} {0}/web.yml", directory.path().display());
    let outcome = cli(&args, "");
    assert_eq!((outcome.status, outcome.stderr.as_str()), (1, ""));
    assert!(outcome.stdout.contains("1 warning in 1 workload and 1 budget"), "{outcome:?}");

    fs::write(directory.path().join("broken.yaml"), "kind: Pod\nb: c: d").unwrap();
    let outcome = cli(&args, "");
    outcome.could_not_run("broken.yaml:2:5: invalid YAML");
    assert!(outcome.stdout.contains("[pdb-too-tight]"));
}

#[test]
fn what_cannot_be_checked_is_no_pass() {
    cli("check -", "# nothing\n---\n").could_not_run("found no Kubernetes object");
    cli("check missing.yaml", "").could_not_run("missing.yaml: cannot read");
    cli("check - --policy README.md", "").could_not_run("README.md:");
    cli("check --cluster", "").could_not_run("found no cluster");
    cli("check - --context prod", "").could_not_run("need --cluster");
}

#[test]
fn slips_that_change_nothing_are_said() {
    let ignoring = json!({"metadata": {"annotations": {"drainable.io/ignore": "bare-pods"}}});
    let object = merged(pod("a", json!({})), ignoring).to_string();
    let stderr = cli("check -", object.repeat(2)).succeeds().stderr;
    assert!(
        stderr.contains("Pod default/a is defined twice")
            && stderr.contains("did you mean `bare-pod`?"),
        "{stderr}"
    );
}

#[test]
fn input_cannot_inject_escapes_or_commands() {
    let name = "a\u{1b}[2J\u{9b}\u{202e}\n::add-mask::b\r##[error]c";
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("x,line=1::\n::stop-commands::\u{1b}.json");
    let shut = budget(name, name, json!({"maxUnavailable": 0}));
    fs::write(&path, format!("{shut}{shut}{}", budget("b", "b", json!({"maxUnavailable": name}))))
        .unwrap();
    for format in ["text", "json", "sarif", "github"] {
        let outcome = cli(&format!("check --notes -o {format} {}", path.display()), "");
        let shown = format!("{}{}", outcome.stdout, outcome.stderr);
        assert!(shown.contains("pdb-allows-no-disruption"), "{shown}");
        assert!(
            !shown.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\r']) && !shown.contains("##["),
            "{shown}"
        );
        let commands = shown
            .lines()
            .filter(|line| line.trim_start().starts_with("::") && !line.contains("::: "));
        assert_eq!(commands.count(), if format == "github" { 8 } else { 0 }, "{shown}");
        if format == "json" {
            assert_eq!(outcome.json()["findings"][0]["object"]["name"], Value::from(name));
        }
    }
}

#[test]
fn only_karpenter_reads_a_daemon_sets_opt_out() {
    for (annotation, value, is_read) in [
        ("karpenter.sh/do-not-disrupt", "true", true),
        ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false", false),
    ] {
        let template = json!({"metadata": {"annotations": {annotation: value}}});
        let daemon_set = object("apps/v1", "DaemonSet", "agent", json!({"template": template}));
        let shown = cli("check - --notes", daemon_set.to_string()).succeeds().stdout;
        assert_eq!(shown.contains("eviction-opt-out"), is_read, "{shown}");
    }
}
