//! The commands without a cluster.

mod check;
mod clusters;
mod compatibility;
mod forecast;
mod limits;
mod output;
mod page;
mod serve;
mod stalls;
mod tls;
mod upgrade;

use crate::support::process::{Outcome, drainable, run};
use crate::support::{policy, project_file};

/// Runs in the project's root. `args` are split at spaces.
fn cli(args: &str, input: impl AsRef<[u8]>) -> Outcome {
    run(drainable(args.split(' ')).current_dir(project_file("")), input)
}

/// A forecast says when it was made.
pub fn without_time(output: &str) -> String {
    let time = output.split(['"', ' ', '.']).find(|word| humantime::parse_rfc3339(word).is_ok());
    output.replace(time.unwrap(), "2027-01-10T02:00:00Z")
}

fn read(path: &str) -> String {
    std::fs::read_to_string(project_file(path)).unwrap()
}

#[test]
fn explain_lists_rules_and_suggests_the_nearest() {
    assert_eq!(cli("explain", "").succeeds().stdout.matches("  deny  ").count(), 1);
    let page = cli("explain pdb-too-tight", "").succeeds().stdout;
    assert!(page.contains("minAvailable: 80%") && read("docs/rules.md").contains(&page));
    cli("explain pdb-to-tight", "").could_not_run("did you mean `pdb-too-tight`?");
}

#[test]
fn explain_shows_the_levels_in_force_or_the_fault() {
    let directory = tempfile::TempDir::new().unwrap();
    let explain = || run(drainable(["explain", "--policy=strict"]).current_dir(&directory), "");
    let file = directory.path().join("strict");
    std::fs::create_dir(&file).unwrap();
    let built_in = explain().succeeds().stdout;
    assert!(built_in.contains("tolerates-cordon           deny   denies"), "{built_in}");
    assert!(built_in.contains("pdb-too-tight              deny   only warns, unless"));

    std::fs::remove_dir(&file).unwrap();
    let exception = "overrides:\n- {match: {namespaces: [a*]}, rules: {bare-pod: deny}}\n- match:";
    std::fs::write(&file, policy(&format!("enforce: false\n{exception}"))).unwrap();
    let outcome = explain().succeeds();
    assert!(outcome.stdout.contains("deny   only warns, because the policy has enforce: false"));
    assert!(outcome.stdout.contains("is silent\n    deny for {namespaces: [a*]}"), "{outcome:#?}");
    assert!(outcome.stderr.starts_with("warning: strict:6:3: this match is empty"), "{outcome:#?}");

    std::fs::write(&file, policy("rules: {bare-pod: loud}")).unwrap();
    explain().could_not_run("strict:3:19");
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(cli(&format!("completions {shell}"), "").succeeds().stdout.contains("fail-on"));
    }
}
