//! Builders for the rules' edge cases, and what holds for all rules.

mod budgets;
mod custom;
mod operators;
mod tolerations;
mod workloads;

use serde::Deserialize;
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use super::RULES;
use crate::document::yaml;
use crate::engine::{Engine, Finding};
use crate::fix::Patch;
use crate::model::Kind;
use crate::policy::Level;
use crate::policy::RuleId::{self, *};
use crate::testing::{inventory, policy};

fn judge(documents: &[String]) -> Vec<Finding> {
    let engine = Engine { policy: &policy(""), floor: Level::Note };
    engine.judge_set(&inventory(&documents.join("\n---\n")))
}

fn patched(documents: &[String], patch: &Patch) -> Vec<String> {
    let parse = |text: &String| Value::deserialize(&yaml::read_strict(text).unwrap()).unwrap();
    let mut objects: Vec<Value> = documents.iter().map(parse).collect();
    crate::testing::apply(patch, &mut objects);
    objects.iter().map(|object| format!("# JSON\n{object}")).collect()
}

/// "rule Kind name" of each warning and denial.
fn loud(documents: &[String]) -> Vec<String> {
    let findings = judge(documents).into_iter().filter(|finding| finding.level >= Level::Warn);
    findings.map(|finding| format!("{} {}", finding.rule, finding.object.id().short())).collect()
}

/// A running Pod.
fn replica(name: &str, labels: &str, owner: &str) -> String {
    let pod = object("v1", "Pod", &format!("name: {name}, labels: {{{labels}}}, {owner}"), "");
    format!("{pod}\nstatus: {{conditions: [{{type: Ready, status: 'True'}}]}}")
}

/// Each case is a name, whether the rule fires, and the set that it is given.
#[track_caller]
fn assert_cases<const N: usize>(rule: RuleId, cases: [(&str, bool, Vec<String>); N]) {
    for (name, fires, documents) in cases {
        let findings = judge(&documents);
        let fired = findings.iter().any(|finding| finding.rule == rule);
        assert_eq!(fired, fires, "{rule}: {name}");
    }
}

fn object(api_version: &str, kind: &str, metadata: &str, spec: &str) -> String {
    format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {{{metadata}}}\nspec: {{{spec}}}")
}

fn template(spec: &str) -> String {
    format!("template: {{metadata: {{labels: {{app: web}}}}, spec: {{{spec}}}}}")
}

fn workload(kind: &str, name: &str, replicas: u32, spec: &str) -> String {
    let spec = format!("replicas: {replicas}, {}", template(spec));
    object("apps/v1", kind, &format!("name: {name}"), &spec)
}

fn web(replicas: u32) -> String {
    workload("Deployment", "web", replicas, "")
}

fn with_pods(spec: &str) -> Vec<String> {
    vec![workload("Deployment", "web", 2, spec)]
}

fn pod(metadata: &str, spec: &str) -> String {
    object("v1", "Pod", &format!("labels: {{app: web}}, {metadata}"), spec)
}

fn owned_by(api_version: &str, kind: &str, name: &str) -> String {
    format!(
        "ownerReferences: [{{apiVersion: {api_version}, kind: {kind}, name: {name}, controller: true}}]"
    )
}

fn job() -> String {
    object("batch/v1", "Job", "name: job", &template("restartPolicy: Never"))
}

fn cron_job() -> String {
    let spec = format!("jobTemplate: {{spec: {{{}}}}}", template("restartPolicy: Never"));
    object("batch/v1", "CronJob", "name: cron", &spec)
}

fn budget_for(name: &str, limit: &str, selector: &str) -> String {
    let spec = format!("selector: {selector}, {limit}");
    object("policy/v1", "PodDisruptionBudget", &format!("name: {name}"), &spec)
}

fn budget(limit: &str) -> String {
    budget_for("web", limit, "{matchLabels: {app: web}}")
}

fn expression(key: &str, rest: &str) -> String {
    format!("{{matchExpressions: [{{key: {key}, operator: {rest}}}]}}")
}

fn hpa(spec: &str) -> String {
    let spec =
        format!("scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: web}}, {spec}");
    object("autoscaling/v2", "HorizontalPodAutoscaler", "name: web", &spec)
}

fn keda(spec: &str) -> String {
    let spec = format!("scaleTargetRef: {{name: web}}, {spec}");
    object("keda.sh/v1alpha1", "ScaledObject", "name: web", &spec)
}

#[test]
fn documented_examples_hold() {
    assert!(RULES.iter().map(|rule| rule.id).eq(RuleId::iter()));
    for rule in RULES {
        let fires = |finding: &Finding| finding.rule == rule.id;
        assert!(judge(&[rule.bad.into()]).iter().any(fires), "{} misses its bad example", rule.id);
        for finding in judge(&[rule.good.into()]) {
            assert!(!fires(&finding) && finding.level == Level::Note, "{}: {finding:?}", rule.id);
        }
    }
}

#[test]
fn each_patch_for_a_documented_example_removes_its_finding() {
    let mut patchable = Vec::new();
    for rule in RULES {
        let documents: Vec<String> = rule.bad.split("---\n").map(String::from).collect();
        for finding in judge(&documents).iter().filter(|finding| finding.rule == rule.id) {
            for patch in finding.problem.fix.patches() {
                assert!(
                    judge(&patched(&documents, &patch)).iter().all(|after| after.rule != rule.id),
                    "{}",
                    rule.id
                );
                patchable.push(rule.id);
            }
        }
    }
    patchable.dedup();
    assert_eq!(patchable.len(), 15, "{patchable:?}");
}

#[test]
fn the_ignore_annotation_silences_all_but_denials() {
    let ignoring = |namespace: &str| {
        let ignore = "drainable.io/ignore: 'tolerates-cordon, operator-tolerates-cordon'";
        let metadata = format!("namespace: {namespace}, annotations: {{{ignore}}}");
        vec![pod(&metadata, "tolerations: [{operator: Exists}]")]
    };
    assert_cases(ToleratesCordon, [("a warning", false, ignoring("shop"))]);
    assert_cases(UnboundedToleration, [("not listed", true, ignoring("shop"))]);
    assert_cases(OperatorToleratesCordon, [("a denial", true, ignoring("openshift-dns"))]);
}

#[test]
fn a_pod_is_reported_only_for_a_denial_that_its_workload_lacks() {
    let cordon = "tolerations: [{key: node.kubernetes.io/unschedulable}]";
    let reported = |template_spec| -> Vec<String> {
        let owner = owned_by("apps/v1", "StatefulSet", "db");
        let replica = |n| pod(&format!("name: db-{n}, namespace: openshift-db, {owner}"), cordon);
        let set = workload("StatefulSet", "db, namespace: openshift-db", 2, template_spec);
        let denials = judge(&[set, replica(0), replica(1)])
            .into_iter()
            .filter(|finding| finding.level == Level::Deny);
        denials
            .map(|finding| format!("{}: {}", finding.object.id().short(), finding.problem.fix))
            .collect()
    };
    assert_eq!(reported(cordon), ["StatefulSet db: remove this toleration"]);
    assert_eq!(
        reported(""),
        [
            "Pod db-0: its template lacks this, so change the RuntimeClass or admission step that adds it"
        ]
    );
}

#[test]
fn fixes_are_valid_changes() {
    let valued =
        "tolerations: [{key: node.alpha.kubernetes.io/notReady, value: x, tolerationSeconds: 1}]";
    let endless = "containers: [{lifecycle: {preStop: {exec: {command: [sleep, infinity]}}}}]";
    for (rule, documents, fix) in [
        (
            SingleReplica,
            vec![web(1), hpa("maxReplicas: 1")],
            "raise minReplicas and maxReplicas to 2 in HorizontalPodAutoscaler web",
        ),
        (IneffectiveToleration, with_pods(valued), r#"and operator: Exists and value: """#),
        (AbruptShutdown, with_pods(endless), "terminationGracePeriodSeconds: 40"),
    ] {
        let found = judge(&documents).into_iter().find(|finding| finding.rule == rule).unwrap();
        assert!(found.problem.fix.to_string().ends_with(fix), "{}", found.problem.fix);
    }
}
