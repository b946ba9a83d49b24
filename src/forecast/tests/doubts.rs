//! What makes a node `unknown`, and what settles it.

use super::*;
use Code::*;
use Verdict::{Blocked, Unknown};

const POLICY_API: &str = "admissionregistration.k8s.io/v1";

fn created(year: u32) -> Value {
    json!({"metadata": {"creationTimestamp": format!("{year}-01-01T00:00:00Z")}})
}

/// Two pods from 2020 under a budget, each with `change`.
pub(super) fn guarded(change: Value) -> Vec<Value> {
    let pods = with_pods(web(&[0, 1], 1), merged(created(2020), change));
    [nodes(2), pods, budget("web", 1)].concat()
}

pub(super) fn from_year(year: u32, objects: Vec<Value>) -> Vec<Value> {
    objects.into_iter().map(|object| merged(object, created(year))).collect()
}

pub(super) fn admission_policy(action: &str) -> Vec<Value> {
    let rule = json!({"operations": ["CREATE"], "apiGroups": [""], "resources": ["pods"]});
    let policy = json!({"spec": {"matchConstraints": {"resourceRules": [rule]}}});
    let binding = json!({"spec": {"policyName": "p", "validationActions": [action]}});
    let policy = named(POLICY_API, "ValidatingAdmissionPolicy", "p", policy);
    [policy, named(POLICY_API, "ValidatingAdmissionPolicyBinding", "b", binding)].concat()
}

fn enforcing(level: &str) -> Vec<Value> {
    named(
        "v1",
        "Namespace",
        "default",
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}}),
    )
}

#[test]
fn each_doubt_needs_its_reason() {
    let spec = |spec: Value| json!({"spec": spec});
    let hook = |grace: u32| {
        let container = json!({"lifecycle": {"preStop": {"exec": {"command": ["flush"]}}}});
        spec(json!({"terminationGracePeriodSeconds": grace, "containers": [container]}))
    };
    let finalizer = |name: &str| json!({"metadata": {"finalizers": [name]}});
    let none = || json!({});
    let cases = [
        (none(), vec![], None),
        (spec(json!({"schedulerName": "volcano"})), vec![], Some(OtherScheduler)),
        (spec(json!({"schedulerName": "gke.io/optimize-utilization-scheduler"})), vec![], None),
        (
            json!({"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": "a"}}}),
            vec![],
            Some(GangScheduling),
        ),
        (finalizer("example.com/backup"), vec![], Some(Finalizer)),
        (finalizer("batch.kubernetes.io/job-tracking"), vec![], None),
        (hook(7200), vec![], Some(SlowHook)),
        (hook(600), vec![], None),
        (
            spec(json!({"volumes": [{"persistentVolumeClaim": {"claimName": "a"}}]})),
            vec![],
            Some(MissingVolume),
        ),
        (none(), webhook("guard", "pods/eviction", none()), Some(UntriedEviction)),
        (none(), webhook("hand-over.drainable.io", "pods/eviction", none()), None),
        (none(), from_year(2021, webhook("guard", "pods", none())), Some(UntriedAdmission)),
        (none(), from_year(2019, webhook("guard", "pods", none())), None),
        (none(), from_year(2021, admission_policy("Deny")), Some(UntriedAdmission)),
        (none(), from_year(2021, admission_policy("Warn")), None),
        (none(), enforcing("restricted"), Some(UntriedAdmission)),
        (none(), enforcing("baseline"), None),
        (spec(json!({"hostNetwork": true})), enforcing("baseline"), Some(UntriedAdmission)),
    ];
    for (change, others, code) in cases {
        let forecast = ask(&[guarded(change.clone()), others.clone()], &first_node());
        assert_eq!(
            verdicts(&forecast),
            Vec::from_iter(code.map(|it| (it, Unknown))),
            "{change} {others:?}"
        );
    }
}

#[test]
fn the_policy_can_trust_what_it_names() {
    let change = json!({"metadata": {"finalizers": ["a.io/b"]}, "spec": {"schedulerName": "own"}});
    let inventory = inventory_of(&[guarded(change), webhook("guard", "pods/eviction", json!({}))]);
    for (text, doubts) in
        [("", 3), ("trusted: {finalizers: ['a.io/*'], schedulers: [own], admission: [guard]}", 0)]
    {
        let forecast = forecast(&inventory, &policy(text), &first_node(), &|_, _, _| {}).unwrap();
        assert_eq!(codes(&forecast).len(), doubts);
    }
}

#[test]
fn a_replacement_that_nothing_waits_for_is_only_a_note() {
    let objects =
        [nodes(2), workload("StatefulSet", "web", &[0, 1], 1, json!({"schedulerName": "own"}))];
    let node = ask(&objects, &first_node()).nodes.remove(0);
    assert_eq!((node.verdict(), node.notes[0].code), (Verdict::Clean, OtherScheduler));
    let ours = Question { drainer: Drainer::Drainable, ..first_node() };
    assert_eq!(verdicts(&ask(&objects, &ours)), [(OtherScheduler, Unknown)]);
}

/// As if admission had given these answers for the first node's pods.
fn rehearsed(
    objects: &[Vec<Value>],
    creation: fn() -> DryRunAnswer<Option<Box<crate::model::Workload>>>,
    eviction: fn() -> DryRunAnswer<()>,
) -> Question {
    let answer =
        |sample| Answers { sample, creation: Some(creation()), eviction: Some(eviction()) };
    let samples = samples(&inventory_of(objects), &policy(""), &first_node()).unwrap();
    Question { rehearsal: Some(samples.into_iter().map(answer).collect()), ..first_node() }
}

#[test]
fn a_rehearsal_settles_what_it_has_tried() {
    let hooks = [
        webhook("a", "pods/eviction", json!({})),
        from_year(2021, webhook("b", "pods", json!({}))),
    ];
    let objects =
        [nodes(2), with_pods(web(&[0, 0, 1], 1), created(2020)), budget("web", 1), hooks.concat()];
    let judged =
        |creation, eviction| verdicts(&ask(&objects, &rehearsed(&objects, creation, eviction)));
    let (admitted, evicted) = (|| DryRunAnswer::Admitted(None), || DryRunAnswer::Admitted(()));
    assert_eq!(judged(admitted, evicted), []);
    assert_eq!(
        judged(|| DryRunAnswer::NotTried("403".into()), evicted),
        [(UntriedAdmission, Unknown)]
    );
    assert_eq!(
        judged(admitted, || DryRunAnswer::NotTried("403".into())),
        [(UntriedEviction, Unknown)]
    );
    assert_eq!(
        judged(|| DryRunAnswer::Refused("no".into()), evicted),
        [(AdmissionRefused, Blocked)]
    );
    assert_eq!(
        judged(|| DryRunAnswer::RefusedToUser("no".into()), evicted),
        [(AdmissionRefused, Unknown)]
    );
    let later = || DryRunAnswer::Delayed { message: "later".into(), has_retry_time: true };
    assert_eq!(judged(admitted, later), [(EvictionRefused, Unknown)]);
}

#[test]
fn an_incomplete_snapshot_passes_no_node() {
    let of_snapshot = Question { is_of_snapshot: true, ..Question::default() };
    let namespace = named("v1", "Namespace", "default", json!({}));
    for (objects, doubts) in [
        ([nodes(2), web(&[0, 1], 1), vec![]], 2),
        ([nodes(2), web(&[0, 1], 1), namespace.clone()], 0),
        ([nodes(2), web(&[0, 1], 1), budget("web", 1)], 0),
        ([nodes(2), web(&[0, 1, 7], 1), namespace], 2),
    ] {
        assert_eq!(
            verdicts(&ask(&objects, &of_snapshot)),
            vec![(IncompleteInput, Unknown); doubts]
        );
        assert_eq!(codes(&ask(&objects, &Question::default())), []);
    }
}

#[test]
fn a_replacement_is_unknown_if_its_controller_was_not_read() {
    let mut objects = guarded(json!({}));
    objects.retain(|object| object["kind"] != "StatefulSet");
    objects[4]["spec"] = json!({"minAvailable": 1, "selector": {}});
    assert_eq!(verdicts(&ask(&[objects], &first_node())), [(IncompleteInput, Unknown)]);
}

#[test]
fn a_label_that_only_the_pods_have_may_not_come_back() {
    for (in_template, expected) in
        [(json!({"app": "web"}), &[][..]), (json!({"a": "b"}), &[BudgetLabel])]
    {
        let mut objects = guarded(json!({}));
        objects[2]["spec"]["template"] = json!({"metadata": {"labels": in_template}});
        objects[5]["spec"]["selector"] = json!({"matchLabels": {"app": "web"}});
        assert_eq!(codes(&ask(&[objects], &first_node())), expected);
    }
}

#[test]
fn match_conditions_may_spare_a_pod_from_a_webhook_that_is_down() {
    let service = named("v1", "Service", "hook", json!({"spec": {"selector": {"app": "hook"}}}));
    let mut pods = web(&[0, 0, 1], 1);
    pods[0]["spec"]["template"] = json!({"metadata": {"labels": {"app": "web"}}});
    let when = |expression| json!([{"expression": expression}]);
    for (conditions, expected) in [
        (json!([]), &[(WebhookDown, Blocked)][..]),
        (when("object.spec.hostNetwork"), &[(WebhookDown, Unknown)]),
        (when("object.metadata.labels.app != 'web'"), &[]),
    ] {
        let client = json!({"service": {"namespace": "default", "name": "hook"}});
        let hook =
            webhook("a", "pods", json!({"clientConfig": client, "matchConditions": conditions}));
        let objects = [nodes(2), pods.clone(), budget("web", 1), service.clone(), hook];
        assert_eq!(verdicts(&ask(&objects, &first_node())), expected);
    }
}

#[test]
fn admission_whose_match_conditions_spare_a_pod_raises_no_doubt() {
    for (namespace, is_doubted) in [("default", true), ("other", false)] {
        let expression = format!("request.namespace == '{namespace}'");
        let conditions = json!({"matchConditions": [{"expression": expression}]});
        let mut policy = admission_policy("Deny");
        json_patch::merge(&mut policy[0]["spec"], &conditions);
        for (reviewer, code) in [
            (policy, UntriedAdmission),
            (webhook("a", "pods", conditions.clone()), UntriedAdmission),
            (webhook("a", "pods/eviction", conditions.clone()), UntriedEviction),
        ] {
            let objects = [guarded(json!({})), from_year(2021, reviewer)];
            assert_eq!(
                codes(&ask(&objects, &first_node())),
                Vec::from_iter(is_doubted.then_some(code))
            );
        }
    }
}

#[test]
fn match_conditions_spare_no_pod_from_a_policy_with_parameters() {
    let mut policy = admission_policy("Deny");
    let spec =
        json!({"matchConditions": [{"expression": "false"}], "paramKind": {"kind": "ConfigMap"}});
    json_patch::merge(&mut policy[0]["spec"], &spec);
    let objects = [guarded(json!({})), from_year(2021, policy)];
    assert_eq!(codes(&ask(&objects, &first_node())), [UntriedAdmission]);
}

#[test]
fn a_nominated_pod_holds_its_room() {
    let mut waiting = workload("ReplicaSet", "urgent", &[1], 3, json!({"nodeName": null}));
    for (node, expected) in [("n1", vec![(Unschedulable, Blocked)]), ("", vec![])] {
        waiting[1]["status"] = json!({"phase": "Pending", "nominatedNodeName": node});
        let objects = [
            nodes(2),
            web(&[0, 0], 2),
            waiting.clone(),
            named(
                "policy/v1",
                "PodDisruptionBudget",
                "web",
                json!({"spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}}}),
            ),
        ];
        assert_eq!(verdicts(&ask(&objects, &first_node())), expected);
    }
}
