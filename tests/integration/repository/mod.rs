//! `check` on whole repositories. The ignored tests run the real helm, kustomize and pre-commit.

mod baseline;
mod plain_files;
mod rendering;
mod safety;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::objects::{budget, deployment};
use crate::support::process::{Outcome, drainable, run};
use crate::support::project_file;

struct Repository(TempDir);

impl Repository {
    fn empty() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A copy of `tests/fixtures/repository`.
    fn example() -> Self {
        let repository = Self::empty();
        let files = project_file("tests/fixtures/repository/.");
        run(Command::new("cp").arg("-R").arg(files).arg(repository.path("")), "").succeeds();
        repository
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: impl ToString) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text.to_string()).unwrap();
        self
    }

    fn link(&self, name: &str, target: impl AsRef<Path>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
    }

    /// `args` are split at spaces.
    fn command(&self, args: &str) -> Command {
        let mut command = drainable(["check"].into_iter().chain(args.split(' ')));
        command.current_dir(self.path(""));
        command
    }

    fn check(&self, args: &str) -> Outcome {
        run(&mut self.command(args), "")
    }

    fn report(&self, args: &str) -> Value {
        self.check(&format!("-o json {args}")).json()
    }
}

/// "RULE FILE:LINE SET..." for each warning and denial.
fn findings(report: &Value) -> Vec<String> {
    let loud =
        report["findings"].as_array().unwrap().iter().filter(|finding| finding["level"] != "note");
    let line = |finding: &Value| {
        let occurrences =
            [finding].into_iter().chain(finding["alsoIn"].as_array().into_iter().flatten());
        let sets: Vec<_> = occurrences.map(|occurrence| text(&occurrence["set"])).collect();
        format!(
            "{} {}:{} {}",
            text(&finding["rule"]),
            text(&finding["file"]),
            finding["line"],
            sets.join(" ")
        )
    };
    loud.map(line).collect()
}

/// "KIND FILE: REASON" for each thing that was not judged.
fn unjudged(report: &Value) -> Vec<String> {
    let line = |item: &Value| {
        format!("{} {}: {}", text(&item["kind"]), text(&item["file"]), text(&item["reason"]))
    };
    report["unjudged"].as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
fn assert_unjudged(report: &Value, start: &str, words: &str) {
    let all = unjudged(report);
    assert!(
        all.iter().any(|line| line.starts_with(start) && line.contains(words)),
        "{start}...{words} in {all:#?}"
    );
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn web(replicas: usize) -> Value {
    deployment("web", replicas, json!({}))
}

fn keeping(pods: usize) -> Value {
    budget("web", "web", json!({"minAvailable": pods}))
}

fn shut(name: &str) -> Value {
    budget(name, name, json!({"maxUnavailable": 0}))
}
