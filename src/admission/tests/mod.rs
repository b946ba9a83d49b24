mod advice;
mod shutdown_delay;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use proptest::prelude::*;
use proptest::sample::select;
use serde::Deserialize;
use serde_json::{Value, json};

use super::mutate::mutate;
use super::validate::validate;
use super::*;
use crate::document::yaml;
use crate::model::toleration::{CORDON, NOT_READY, UNREACHABLE};
use crate::rules::{Needs, RULES};
use crate::testing::{inventory, kinds, mangled, policy, seeded};

const SIXTY: &str = "tolerations: {unreachableSeconds: 60, templates: true}";
const RECORDED: [&str; 5] = [
    include_str!("../../../tests/recorded/reviews/pod-create.json"),
    include_str!("../../../tests/recorded/reviews/deployment-create.json"),
    include_str!("../../../tests/recorded/reviews/pdb-create.json"),
    include_str!("../../../tests/recorded/reviews/scale-up.json"),
    include_str!("../../../tests/recorded/reviews/scale-to-zero.json"),
];

/// Its keys are sorted, so that `object` comes after `kind` but before `operation`.
fn review(object: &Value, old: Option<&Value>) -> Vec<u8> {
    let api_version = object["apiVersion"].as_str().unwrap();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let request = json!({
        "uid": "u", "kind": {"group": group, "version": version, "kind": object["kind"]},
        "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
        "namespace": "default", "object": object, "oldObject": old,
    });
    let review =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    review.to_string().into()
}

fn response<T>(decision: &Decision, request: &Request<T>) -> Value {
    serde_json::from_slice::<Value>(&decision.to_json(request).unwrap()).unwrap()["response"].take()
}

fn validated(body: &[u8], policy_body: &str, knowledge: Knowledge) -> (&'static str, Value) {
    let mut request = Request::parse(body, kinds()).unwrap();
    let decision = validate(&mut request, &policy(policy_body), knowledge);
    (decision.outcome(), response(&decision, &request))
}

/// The object with the response's patch applied, if there is one.
fn mutated(object: &Value, old: Option<&Value>, policy_body: &str) -> Option<Value> {
    let mut request = Request::parse(&review(object, old), kinds()).unwrap();
    let decision = mutate(&mut request, &policy(policy_body), Knowledge::NotWatching);
    let response = response(&decision, &request);
    let patch = BASE64_STANDARD.decode(response.get("patch")?.as_str().unwrap()).unwrap();
    assert_eq!(response["patchType"], "JSONPatch");
    let mut patched = object.clone();
    let patch: json_patch::Patch = serde_json::from_slice(&patch).unwrap();
    json_patch::patch(&mut patched, &patch).unwrap();
    Some(patched)
}

fn pod(metadata: Value, tolerations: Value) -> Value {
    let mut spec = json!({"containers": [{"name": "app"}], "fieldFromTheFuture": {"a": [1]}});
    if !tolerations.is_null() {
        spec["tolerations"] = tolerations;
    }
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

fn deployment(name: &str, replicas: u32, app: &str, tolerations: Value) -> Value {
    let template =
        json!({"metadata": {"labels": {"app": app}}, "spec": {"tolerations": tolerations}});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {"replicas": replicas, "template": template},
    })
}

fn budget(app: &str, min_available: Value) -> Value {
    json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "guard"},
        "spec": {"minAvailable": min_available, "selector": {"matchLabels": {"app": app}}},
    })
}

fn controlled_by(api_version: &str, kind: &str, name: &str) -> Value {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": name, "controller": true});
    json!({"name": "child", "ownerReferences": [owner]})
}

#[test]
fn recorded_toleration_lists_mutate_to_what_kubernetes_stored() {
    let rows = include_str!("../../../tests/recorded/default-tolerations.jsonl").lines();
    assert_eq!(rows.clone().count(), 81);
    for line in rows {
        let row: Value = serde_json::from_str(line).unwrap();
        let given = pod(json!({}), row["given"].clone());
        let stored = mutated(&given, None, "").unwrap_or(given);
        assert_eq!(stored["spec"]["tolerations"], row["stored"], "{line}");
    }
}

#[test]
fn only_entries_identical_to_the_plugins_are_rewritten() {
    let entry = |seconds: u32| json!({"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds});
    for (given, expected) in [(300, 60), (120, 120)] {
        let patched = mutated(&pod(json!({}), json!([entry(given)])), None, SIXTY).unwrap();
        assert_eq!(patched["spec"]["tolerations"][0], entry(expected));
    }
}

#[test]
fn some_writes_are_never_patched() {
    let plain = pod(json!({}), Value::Null);
    let mirror = pod(json!({"annotations": {"kubernetes.io/config.mirror": "a"}}), Value::Null);
    let daemon = pod(controlled_by("apps/v1", "DaemonSet", "a"), Value::Null);
    let (small, large) = (deployment("a", 1, "a", json!([])), deployment("a", 9, "a", json!([])));
    let unknown = json!({"apiVersion": "example.com/v1", "kind": "Deployment", "spec": 5});
    for (object, old, policy) in [
        (&plain, Some(&plain), SIXTY),
        (&mirror, None, SIXTY),
        (&daemon, None, SIXTY),
        (&small, None, ""),
        (&large, Some(&small), SIXTY),
        (&unknown, None, SIXTY),
        (&json!({"apiVersion": "v1", "kind": "Pod"}), None, SIXTY),
    ] {
        assert_eq!(mutated(object, old, policy), None, "{object}");
    }
}

#[test]
fn reapplying_a_manifest_restores_the_stored_template() {
    let manifest = deployment("a", 1, "a", json!([]));
    let stored = mutated(&manifest, None, SIXTY).unwrap();
    assert_eq!(mutated(&manifest, Some(&stored), SIXTY), Some(stored));
}

#[test]
fn only_a_new_violation_is_denied() {
    let cordon = || json!([{"key": CORDON}]);
    let (clean, violating) =
        (deployment("a", 2, "a", json!([])), deployment("a", 2, "a", cordon()));
    let mut terminating = violating.clone();
    terminating["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    let mut replica_set = violating.clone();
    replica_set["kind"] = "ReplicaSet".into();
    replica_set["metadata"] = controlled_by("apps/v1", "Deployment", "a");
    let shut = |app| budget(app, "100%".into());
    for (object, old, expected) in [
        (&violating, None, "denied"),
        (&violating, Some(&clean), "denied"),
        (&violating, Some(&violating), "warned"),
        (&clean, Some(&violating), "allowed"),
        (&terminating, Some(&clean), "warned"),
        (&replica_set, None, "allowed"),
        (&shut("a"), Some(&shut("a")), "warned"),
        (&shut("b"), Some(&shut("a")), "denied"),
    ] {
        let (outcome, response) =
            validated(&review(object, old), "extends: strict", Knowledge::NotWatching);
        assert_eq!(outcome, expected, "{object}");
        assert_eq!(response["status"]["code"].as_u64(), (outcome == "denied").then_some(403));
        assert!(response.get("patch").is_none());
    }
}

#[test]
fn a_controllers_pod_is_spared_only_where_its_workload_may_be_at_fault() {
    let set = |name, tolerations| {
        deployment(name, 2, "a", tolerations).to_string().replace("Deployment", "StatefulSet")
    };
    let cache =
        inventory(&[set("violating", json!([{"key": CORDON}])), set("clean", json!([]))].concat());
    let current = Knowledge::Current(&cache);
    let of_set = |name| controlled_by("apps/v1", "StatefulSet", name);
    for (metadata, knowledge, refuse, expected) in [
        (of_set("violating"), current, false, "exempted"),
        (of_set("violating"), current, true, "denied"),
        (of_set("violating"), Knowledge::NotWatching, false, "denied"),
        (of_set("clean"), current, false, "denied"),
        (of_set("clean"), Knowledge::Outdated(&cache), false, "exempted"),
        (of_set("not-cached-yet"), current, false, "exempted"),
        (controlled_by("example.com/v1", "Db", "a"), current, false, "exempted"),
        (json!({"name": "bare"}), Knowledge::Outdated(&cache), false, "denied"),
    ] {
        let body = review(&pod(metadata.clone(), json!([{"key": CORDON}])), None);
        let policy = format!("extends: strict\nrefuseExistingWorkloads: {refuse}");
        let (outcome, response) = validated(&body, &policy, knowledge);
        assert_eq!(outcome, expected, "{metadata}");
        assert_eq!(response["auditAnnotations"][format!("{outcome}-rules")], "tolerates-cordon");
    }
}

#[test]
fn a_repaired_stateful_set_still_gets_pods_of_its_old_revision() {
    let mut set = deployment("db", 2, "a", json!([]));
    set["kind"] = "StatefulSet".into();
    set["status"] = json!({"currentRevision": "old", "updateRevision": "new"});
    let cache = inventory(&set.to_string());
    for (revision, expected) in [("old", "exempted"), ("new", "denied")] {
        let mut metadata = controlled_by("apps/v1", "StatefulSet", "db");
        metadata["labels"] = json!({"controller-revision-hash": revision});
        let body = review(&pod(metadata, json!([{"key": CORDON}])), None);
        assert_eq!(validated(&body, "extends: strict", Knowledge::Current(&cache)).0, expected);
    }
}

#[test]
fn seconds_follow_a_cron_job_and_the_last_known_namespace_labels() {
    let cache = inventory(
        "{apiVersion: batch/v1, kind: CronJob, metadata: {name: backup}}\n---\n\
         {apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {tier: gold}}}",
    );
    let policy = policy(
        "overrides:
  - match: {kinds: [CronJob], names: [backup], namespaceSelector: {matchLabels: {tier: gold}}}
    tolerations: {unreachableSeconds: 7200}",
    );
    let body = review(&pod(controlled_by("batch/v1", "Job", "backup-29000000"), Value::Null), None);
    let decision =
        mutate(&mut Request::parse(&body, kinds()).unwrap(), &policy, Knowledge::Outdated(&cache));
    assert_eq!(json!(decision.patch)[0]["value"][1]["tolerationSeconds"], 7200);
}

#[test]
fn long_names_cost_a_warning_neither_its_consequence_nor_the_other_object() {
    let name = "prometheus-kube-prometheus-stack-kube-state-metrics";
    let named = |mut budget: Value, suffix: &str| {
        budget["metadata"]["name"] = format!("{name}{suffix}").into();
        budget
    };
    let (workload, first) =
        (deployment(name, 2, "a", json!([])), named(budget("a", 0.into()), "-1"));
    let cache = inventory(&format!("{workload}{first}"));
    let body = review(&named(budget("a", 2.into()), "-2"), None);
    let warnings = validated(&body, "", Knowledge::Current(&cache)).1["warnings"].take();
    let warnings = warnings.as_array().unwrap();
    assert_eq!(warnings.len(), 2, "{warnings:?}");
    for (line, other) in warnings.iter().zip(["Deployment", "PodDisruptionBudget"]) {
        let line = line.as_str().unwrap();
        assert!(line.contains(&format!("be evicted ({other} {name}")), "{line}");
    }
}

#[test]
fn the_ignore_annotation_silences_a_denial_that_became_a_warning() {
    let cache = inventory(&deployment("a", 2, "a", json!([])).to_string());
    let mut tight = budget("a", 2.into());
    tight["metadata"]["annotations"] = json!({"drainable.io/ignore": "pdb-too-tight"});
    assert_eq!(
        validated(&review(&tight, None), "extends: strict", Knowledge::Current(&cache)).0,
        "allowed"
    );
}

#[test]
fn leaving_a_budget_can_complete_a_problem() {
    let workload = |name, replicas, app| deployment(name, replicas, app, json!([]));
    let canary = workload("canary", 1, "a");
    let cache =
        inventory(&format!("{}{}{canary}", budget("a", 2.into()), workload("stable", 2, "a")));
    for (object, expected) in [
        (workload("canary", 0, "a"), "warned"),
        (workload("canary", 2, "b"), "warned"),
        (workload("canary", 2, "a"), "allowed"),
    ] {
        let body = review(&object, Some(&canary));
        assert_eq!(validated(&body, "extends: strict", Knowledge::Current(&cache)).0, expected);
        assert_eq!(validated(&body, "extends: strict", Knowledge::Outdated(&cache)).0, "allowed");
    }
}

#[test]
fn each_rules_example_warns_in_one_whole_line() {
    for rule in RULES.iter().filter(|rule| rule.needs() != Needs::WholeSet) {
        let (stored, last) = rule.bad.rsplit_once("---\n").unwrap_or(("", rule.bad));
        let object = Value::deserialize(&yaml::read_strict(last).unwrap()).unwrap();
        let policy = format!("rules: {{{}: warn}}", rule.id);
        let (_, response) =
            validated(&review(&object, None), &policy, Knowledge::Current(&inventory(stored)));
        let [line] = &response["warnings"].as_array().unwrap()[..] else { panic!("{response}") };
        let line = line.as_str().unwrap();
        assert!(line.starts_with(&format!("[{}] ", rule.id)) && !line.contains("..."), "{line}");
    }
}

#[test]
fn a_flood_of_findings_fits_the_warning_budget_and_hides_no_rule() {
    let retired = json!({"key": format!("node.alpha.kubernetes.io/\u{1b}\n{}", "é".repeat(999))});
    let tolerations = [vec![json!({"key": CORDON}); 500], vec![retired; 500]].concat();
    let body = review(&pod(json!({"name": "n".repeat(253)}), tolerations.into()), None);
    let (_, response) = validated(&body, "", Knowledge::NotWatching);
    let warnings = Vec::<String>::deserialize(&response["warnings"]).unwrap();
    assert!(warnings.concat().chars().count() <= 4096);
    assert!(warnings.iter().all(|line| line.chars().count() <= 256 && line.starts_with('[')));
    assert!(!warnings.concat().contains(char::is_control));
    assert!(warnings[1].starts_with("[ineffective-toleration]"), "{}", warnings[1]);
    assert!(warnings[1].ends_with("Fix: remove this toleration"), "{}", warnings[1]);
    assert!(warnings[15].contains("and 5 more"), "{}", warnings[15]);
}

#[test]
fn findings_are_capped_for_each_rule_and_the_last_says_so() {
    let violating = deployment("a", 2, "a", vec![json!({"key": CORDON}); 4000].into());
    let (_, response) =
        validated(&review(&violating, None), "extends: strict", Knowledge::NotWatching);
    let lines: Vec<&str> = response["status"]["message"].as_str().unwrap().lines().collect();
    assert_eq!(lines.len(), 11);
    assert!(lines[9].contains("more like this are not listed") && !lines[8].contains("more like"));
}

#[test]
fn budgets_past_the_cap_are_said_to_be_unjudged() {
    let named = |index| {
        let mut budget = budget("a", 0.into());
        budget["metadata"]["name"] = format!("b{index}").into();
        budget.to_string()
    };
    let cache = inventory(&(0..100).map(named).collect::<String>());
    let body = review(&deployment("a", 2, "a", json!([])), None);
    let request = Request::<Reviewed>::parse(&body, kinds()).unwrap();
    assert!(!Reviewed::is_quick(&request, Knowledge::Current(&cache)));
    assert!(Reviewed::is_quick(&request, Knowledge::Current(&inventory(&named(0)))));
    let warnings = validated(&body, "", Knowledge::Current(&cache)).1["warnings"].to_string();
    assert!(warnings.contains("[pdb-overlap] 84 further budgets"), "{warnings}");
}

#[test]
fn a_policy_on_trial_warns_of_what_it_would_refuse() {
    let mut violating = deployment("a", 2, "a", json!([{"key": CORDON}]));
    violating["metadata"]["annotations"] = json!({"drainable.io/ignore": "tolerates-cordon"});
    let trial = |old| {
        validated(
            &review(&violating, old),
            "extends: strict\nenforce: false",
            Knowledge::NotWatching,
        )
    };
    let (outcome, response) = trial(None);
    assert_eq!(
        (outcome, &response["allowed"], &response["status"]),
        ("would_deny", &json!(true), &Value::Null)
    );
    let warning = response["warnings"][0].as_str().unwrap();
    assert!(warning.starts_with("[tolerates-cordon] would be denied: Deployment a"), "{warning}");
    assert_eq!(response["auditAnnotations"], json!({"would-deny-rules": "tolerates-cordon"}));
    // Enforcement would admit this one, so the trial must not say otherwise.
    assert_eq!(trial(Some(&violating)).0, "allowed");
}

#[test]
fn across_objects_only_the_write_that_causes_a_problem_is_refused() {
    let web = |replicas| deployment("web", replicas, "a", json!([]));
    let canary = |replicas| deployment("canary", replicas, "a", json!([]));
    let keep = |pods: u32| budget("a", pods.into());
    let changed = |mut object: Value, change: Value| {
        json_patch::merge(&mut object, &change);
        object
    };
    let with_other_pods =
        || changed(keep(2), json!({"status": {"currentHealthy": 5, "expectedPods": 5}}));
    let second = || changed(keep(0), json!({"metadata": {"name": "second"}}));
    let custom_pod = changed(
        pod(controlled_by("example.com/v1", "Db", "a"), json!([])),
        json!({"metadata": {"labels": {"app": "a"}}}),
    );
    let autoscaler = json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"},
        "spec": {"scaleTargetRef": {"kind": "Deployment", "name": "web"}},
    });
    for (case, stored, written, expected) in [
        ("the budget comes last", vec![web(1)], keep(1), "denied"),
        ("the workload comes last", vec![keep(1)], web(1), "denied"),
        ("the budget is tightened", vec![web(2), keep(1)], keep(2), "denied"),
        ("the manifest shrinks", vec![web(2), keep(1)], web(1), "denied"),
        ("a second budget", vec![web(2), keep(1)], second(), "denied"),
        ("it stood before", vec![web(1), keep(1)], web(1), "warned"),
        ("half a repair", vec![web(1), keep(3)], keep(2), "warned"),
        ("from one block to another", vec![web(1), budget("a", "100%".into())], keep(1), "warned"),
        ("waking from 0", vec![web(0), keep(1)], web(1), "warned"),
        ("going to 0", vec![web(2), canary(1), keep(2)], canary(0), "warned"),
        ("an autoscaler", vec![web(3), keep(1)], autoscaler, "warned"),
        ("pods that the cache lacks", vec![web(3), with_other_pods()], web(2), "warned"),
        ("a controller's pod", vec![keep(0), second()], custom_pod, "warned"),
    ] {
        let cache = inventory(&stored.iter().map(Value::to_string).collect::<String>());
        let is_same = |object: &&Value| {
            object["kind"] == written["kind"]
                && object["metadata"]["name"] == written["metadata"]["name"]
        };
        let body = review(&written, stored.iter().find(is_same));
        let strict = "extends: strict\nrules: {single-replica: off}\nrefuseExistingWorkloads: true";
        let across = format!("{strict}\ndenyAcrossObjects: true");
        let (outcome, response) = validated(&body, &across, Knowledge::Current(&cache));
        assert_eq!(outcome, expected, "{case}");
        let rule = if written["spec"]["minAvailable"] == 0 || written["kind"] == "Pod" {
            "pdb-overlap"
        } else {
            "pdb-too-tight"
        };
        assert_eq!(response["auditAnnotations"][format!("{outcome}-rules")], rule, "{case}");
        assert_eq!(validated(&body, strict, Knowledge::Current(&cache)).0, "warned", "{case}");
        assert_eq!(validated(&body, &across, Knowledge::Outdated(&cache)).0, "allowed", "{case}");
    }
}

#[test]
fn a_job_from_kubernetes_1_30_is_read() {
    let rules =
        json!([{"action": "FailJob", "onExitCodes": {"values": [1]}, "onPodConditions": null}]);
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "spec": {"podFailurePolicy": {"rules": rules}}});
    assert_eq!(validated(&review(&job, None), "", Knowledge::NotWatching).0, "allowed");
}

#[test]
fn the_object_may_precede_its_kind() {
    let body = format!(
        r#"{{"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1", "request": {{
            "object": {}, "uid": "u", "operation": "CREATE",
            "kind": {{"group": "policy", "version": "v1", "kind": "PodDisruptionBudget"}}}}}}"#,
        budget("a", "100%".into())
    );
    assert_eq!(validated(body.as_bytes(), "", Knowledge::NotWatching).0, "warned");
}

fn tolerations() -> impl Strategy<Value = Value> {
    let field = |name: &'static str, values: Vec<Value>| {
        proptest::option::of(select(values).prop_map(move |value| (name.to_owned(), value)))
    };
    let entry = [
        field("key", vec!["".into(), NOT_READY.into(), UNREACHABLE.into(), CORDON.into()]),
        field("operator", vec!["Exists".into(), "Exists".into(), "Equal".into()]),
        field("value", vec!["".into(), "x".into()]),
        field(
            "effect",
            vec!["".into(), "NoExecute".into(), "NoExecute".into(), "NoSchedule".into()],
        ),
        field("tolerationSeconds", vec![300.into(), 300.into(), 0.into()]),
        field("fieldFromTheFuture", vec![true.into()]),
    ];
    let entry = entry.prop_map(|fields| Value::Object(fields.into_iter().flatten().collect()));
    proptest::option::of(proptest::collection::vec(entry, 0..5)).prop_map(Value::from)
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn patches_apply_change_only_tolerations_and_leave_nothing_to_do(
        tolerations in tolerations(),
        policy in select(&["tolerations: {templates: true}", SIXTY][..]),
        is_template: bool,
    ) {
        let (mut given, spec) = if is_template {
            (deployment("a", 1, "a", tolerations), "/spec/template/spec")
        } else {
            (pod(json!({}), tolerations), "/spec")
        };
        let mut patched = mutated(&given, None, policy).unwrap_or(given.clone());
        prop_assert_eq!(mutated(&patched, None, policy), None);

        let [before, after] = [&mut given, &mut patched].map(|object| {
            let list = object.pointer_mut(spec).unwrap().as_object_mut().unwrap().remove("tolerations");
            list.and_then(|list| list.as_array().cloned()).unwrap_or_default()
        });
        prop_assert_eq!(given, patched);
        prop_assert!((before.len()..=before.len() + 2).contains(&after.len()));
        for (old, mut new) in before.into_iter().zip(after) {
            if old["tolerationSeconds"] == 300 && new["tolerationSeconds"] == 60 {
                new["tolerationSeconds"] = 300.into();
            }
            prop_assert_eq!(old, new);
        }
    }

    #[test]
    fn mangled_reviews_are_refused_or_answered(body in mangled(RECORDED)) {
        let (policy, cache) = (policy(SIXTY), inventory(RULES[5].bad));
        if let Ok(mut request) = Request::parse(&body, kinds()) {
            let decision = validate(&mut request, &policy, Knowledge::Current(&cache));
            prop_assert_eq!(&response(&decision, &request)["uid"], &request.uid);
        }
        if let Ok(mut request) = Request::parse(&body, kinds()) {
            let decision = mutate(&mut request, &policy, Knowledge::Current(&cache));
            prop_assert_eq!(&response(&decision, &request)["allowed"], true);
        }
    }
}
