//! The commands without a cluster.

mod check;
mod forecast;
mod limits;
mod serve;
mod tls;

use crate::support::process::{Outcome, drainable, run};
use crate::support::project_file;

/// Runs in the project's root. `args` are split at spaces.
fn cli(args: &str, input: impl AsRef<[u8]>) -> Outcome {
    run(drainable(args.split(' ')).current_dir(project_file("")), input)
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
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(cli(&format!("completions {shell}"), "").succeeds().stdout.contains("fail-on"));
    }
}
