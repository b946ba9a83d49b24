//! Each assumption is listed where it applies, and nowhere else.

use super::*;
use crate::model::Workload;

#[test]
fn what_is_not_modelled_is_said_only_where_it_applies() {
    let spec = json!({
        "schedulerName": "volcano", "resourceClaims": [{"name": "gpu"}],
        "tolerations": [{"operator": "Exists"}],
        "volumes": [{"persistentVolumeClaim": {"claimName": "data"}}],
    });
    let assumptions = |node| {
        let pods = workload("StatefulSet", "odd", &[node], 0, spec.clone()).split_off(1);
        ask(&[nodes(2), pods], &first_node()).assumptions.join("\n")
    };
    for topic in [
        "another scheduler",
        "resource claims",
        "tolerate the cordon",
        "volumes that were not found",
        "controllers that were not found",
    ] {
        assert!(assumptions(0).contains(topic) && !assumptions(1).contains(topic), "{topic}");
    }
}

#[test]
fn a_race_for_the_last_room_is_an_assumption() {
    for (cores, is_race) in [(1, false), (2, true)] {
        let forecast = ask(&[nodes(2), web(&[0, 0, 1], cores)], &first_node());
        assert_eq!(forecast.assumptions.iter().any(|text| text.contains("race for room")), is_race);
    }
}

fn assumes(topic: &str, objects: &[Vec<Value>], question: &Question) -> bool {
    ask(objects, question).assumptions.iter().any(|text| text.contains(topic))
}

/// As if admission had given this answer to the first node's replacements.
fn rehearsed(objects: &[Vec<Value>], creation: impl Fn() -> Answer<Box<Workload>>) -> Question {
    let answer = |sample| Answers {
        sample,
        creation: Some(creation()),
        eviction: Some(Answer::Admitted(())),
        was_impersonated: true,
    };
    let samples = samples(&inventory_of(objects), &policy(""), &first_node()).unwrap();
    Question { rehearsal: Some(samples.into_iter().map(answer).collect()), ..first_node() }
}

fn admitted(pod: &Value) -> Answer<Box<Workload>> {
    Answer::Admitted(Box::new((**object(&pod.to_string()).as_workload().unwrap()).clone()))
}

#[test]
fn one_rehearsed_pod_does_not_show_that_a_quota_holds_all_larger_ones() {
    let objects = [nodes(2), web(&[0, 0], 1)];
    for (cores, grows) in [(1, false), (2, true)] {
        let question = rehearsed(&objects, || admitted(&web(&[0], cores)[1]));
        assert_eq!(assumes("have room for all", &objects, &question), grows);
        assert!(assumes("what no rehearsal sends", &objects, &question));
    }
}

#[test]
fn a_full_quota_hides_what_admission_would_add() {
    let objects = [nodes(2), web(&[0], 1)];
    for (limit, is_merely_full) in [(1, true), (0, false)] {
        let message = format!(
            "pods \"web\" is forbidden: exceeded quota: q, requested: pods=1, used: pods=1, limited: pods={limit}"
        );
        let question = rehearsed(&objects, || Answer::Refused(message.clone()));
        assert_eq!(assumes("a full quota hid", &objects, &question), is_merely_full);
    }
}

#[test]
fn no_rehearsal_shows_that_a_changed_template_gets_ready() {
    let mut set = web(&[0], 1);
    assert!(!assumes("changed template", &[nodes(2), set.clone()], &first_node()));
    set[0]["spec"]["template"] =
        json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": "n1"}}});
    let objects = [nodes(2), set.clone()];
    for (question, is_guessed) in
        [(first_node(), true), (rehearsed(&objects, || admitted(&set[1])), false)]
    {
        assert!(assumes("changed template gets ready", &objects, &question));
        assert_eq!(assumes("is added again", &objects, &question), is_guessed);
    }
}

#[test]
fn a_label_that_only_the_pods_have_may_not_come_back() {
    for (in_template, is_assumed) in [(json!({"app": "web"}), false), (json!({}), true)] {
        let (mut set, mut budget) = (web(&[0, 1], 1), budget("web", 1));
        set[0]["spec"]["template"] = json!({"metadata": {"labels": in_template}});
        budget[0]["spec"]["selector"] = json!({"matchLabels": {"app": "web"}});
        assert_eq!(
            assumes("their template lacks", &[nodes(2), set, budget], &first_node()),
            is_assumed
        );
    }
}

#[test]
fn only_managed_fields_show_that_a_pod_was_not_resized() {
    let mut set = web(&[0], 1);
    assert!(assumes("not resized", &[nodes(2), set.clone()], &first_node()));
    set[1]["metadata"]["managedFields"] =
        json!([{"manager": "kube-controller-manager", "fieldsV1": {"f:spec": {}}}]);
    assert!(!assumes("not resized", &[nodes(2), set], &first_node()));
}

#[test]
fn missing_namespaces_matter_to_a_webhook_that_selects_them() {
    for (selector, matters) in [(json!({}), false), (json!({"matchLabels": {"mesh": "on"}}), true)]
    {
        let rule = json!({"operations": ["CREATE"], "apiGroups": [""], "resources": ["pods"]});
        let configuration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": "mesh"}, "webhooks": [{"name": "mesh", "rules": [rule], "namespaceSelector": selector}],
        });
        let objects = [nodes(2), web(&[0], 1), vec![configuration]];
        assert_eq!(assumes("Namespaces, which were not found", &objects, &first_node()), matters);
    }
}
