//! What the admission policies keep the webhooks' accounts from doing.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::installed::NAME;
use super::{opted_in, with_webhook};
use crate::cluster::chart::{objects, template};
use crate::support::api::name;
use crate::support::process::{drainable, run};
use crate::support::wait_until;

#[test]
#[ignore = "needs a control plane and helm: use tests/run"]
fn its_account_can_change_only_the_marks_on_a_pod() {
    with_webhook("confined", opted_in(), |stage| {
        let pod = stage.pods().remove(0);
        let patch = |changes: &Value| {
            // kubectl reads the pod first, which the account itself may not.
            let account =
                format!("--as=system:serviceaccount:drainable:{NAME} --as-group=system:masters");
            let args = format!(
                "-n confined patch pod {} --dry-run=server {account} -p {changes}",
                name(&pod)
            );
            stage.plane.kubectl(&args)
        };
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "1"});
        let released = json!({"pod-template-hash": "released"});
        let forbidden = [
            json!({"spec": {"containers": [{"name": "app", "image": "other"}]}}),
            json!({"spec": {"activeDeadlineSeconds": 1}}),
            json!({"metadata": {"labels": {"app": "other"}}}),
            json!({"metadata": {"labels": {"app": null}}}),
            json!({"metadata": {"labels": {"pod-template-hash": "other"}}}),
            json!({"metadata": {"annotations": {"other": "a"}}}),
            json!({"metadata": {"finalizers": ["example.com/a"]}}),
            json!({"metadata": {"labels": released, "ownerReferences": [owner]}}),
        ];
        for changes in &forbidden {
            wait_until(&format!("a refusal of {changes}"), || {
                patch(changes).stderr.contains("a hand-over changes")
            });
        }
        patch(&json!({"metadata": {"labels": released}})).succeeds();
    });
}

#[test]
#[ignore = "needs helm: use tests/run"]
fn the_main_webhook_gets_no_new_permission() {
    let of_main_webhook = |values| {
        let mut all = objects(&template(values).succeeds().stdout);
        all.retain(|object| name(object) == "drainable" && object["kind"] != "ConfigMap");
        all.sort_by_key(|object| object["kind"].to_string());
        all
    };
    assert_eq!(of_main_webhook("handOver.enabled=true"), of_main_webhook("handOver.enabled=false"));
    assert!(template("monitor.handOver=true").stderr.contains("handOver"));
}

#[test]
#[ignore = "needs helm: use tests/run"]
fn the_policy_says_whether_hand_overs_are_installed() {
    for (values, expected) in [
        ("handOver.enabled=true", "handOverInstalled: true"),
        ("policy.handOver=true", "handOverInstalled: false"),
    ] {
        assert!(template(values).succeeds().stdout.contains(expected), "{values}");
    }
}

#[test]
#[ignore = "needs helm: use tests/run"]
fn it_passes_the_strict_policy_in_every_certificate_mode() {
    let existing = "existing,certificates.secretName=mine,certificates.caBundle=PEM";
    for mode in ["managed", "certManager", "openshift", existing] {
        let values = format!("handOver.enabled=true,certificates.mode={mode}");
        let rendered = template(&values).succeeds().stdout;
        let ids = Vec::from_iter(
            objects(&rendered).iter().map(|it| format!("{} {}", it["kind"], name(it))),
        );
        assert_eq!(BTreeSet::from_iter(&ids).len(), ids.len(), "{mode}");
        run(&mut drainable(["check", "-", "--fail-on=note", "--policy=strict"]), rendered)
            .succeeds();
    }
}
