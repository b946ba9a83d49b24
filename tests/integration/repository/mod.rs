//! `check` on whole repositories. The ignored tests run the real helm, kustomize and pre-commit.

mod action;
mod argo;
mod baseline;
mod boundary;
mod charts;
mod flux;
mod limits;
mod plain_files;
mod remote;
mod rendering;
mod safety;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::objects::{budget, deployment, object};
use crate::support::process::{Outcome, drainable, run};
use crate::support::project_file;

const TEMPLATE: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  strategy: {rollingUpdate: {{ toJson .Values.strategy }}}
  selector: {matchLabels: {app: {{ .Release.Name }} }}
  template:
    metadata: {labels: {app: {{ .Release.Name }} }}
{{- if .Values.budget }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {matchLabels: {app: {{ .Release.Name }} }}
  {{- toYaml .Values.budget | nindent 2 }}
{{- end }}
";
const SHUT: &str = "pdb-allows-no-disruption";
const TIGHT: &str = "pdb-too-tight";

struct Repository(TempDir);

impl Repository {
    fn empty() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn in_git() -> Self {
        let repository = Self::empty();
        fs::create_dir(repository.path(".git")).unwrap();
        repository
    }

    fn example() -> Self {
        Self::copy_of("tests/fixtures/repository")
    }

    fn copy_of(fixture: &str) -> Self {
        let (repository, files) = (Self::in_git(), project_file(&format!("{fixture}/.")));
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

    /// A chart whose values `replicas` and `budget` make a Deployment and its budget.
    fn chart(&self, directory: &str) -> &Self {
        let values = "replicas: 3\nstrategy: {maxUnavailable: 0}\nbudget: {}\n";
        self.write(
            &format!("{directory}/Chart.yaml"),
            "{apiVersion: v2, name: app, version: 1.0.0}",
        )
        .write(&format!("{directory}/values.yaml"), values)
        .write(&format!("{directory}/templates/app.yaml"), TEMPLATE)
    }

    /// "FILE:LINE" of the only line of the file that has these words.
    #[track_caller]
    fn line(&self, file: &str, words: &str) -> String {
        let text = fs::read_to_string(self.path(file)).unwrap();
        let lines: Vec<_> =
            (1..).zip(text.lines()).filter(|(_, line)| line.contains(words)).collect();
        assert_eq!(lines.len(), 1, "{words} in {file}");
        format!("{file}:{}", lines[0].0)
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
