//! Other drainers beside the hand-over webhook.

use super::*;

/// One replica on `n0`, which has opted in.
fn sole(change: Value) -> Vec<Value> {
    let mut objects = workload("ReplicaSet", "web-abc", &[0], 1, json!({}));
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "controller": true});
    objects[0]["metadata"]["ownerReferences"] = json!([owner]);
    objects[1]["metadata"]["labels"]["pod-template-hash"] = "abc".into();
    let metadata = json!({"name": "web", "annotations": {"drainable.io/hand-over": "true"}});
    let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"replicas": 1}});
    objects.push(merged(deployment, change));
    objects
}

/// With its pods on these nodes.
fn webhook(on: &[usize], change: Value) -> Vec<Value> {
    let rule = json!({"operations": ["CREATE"], "apiGroups": [""], "resources": ["pods/eviction"]});
    let entry = json!({
        "name": "hand-over.drainable.io", "failurePolicy": "Ignore", "rules": [rule],
        "clientConfig": {"service": {"namespace": "default", "name": "holder"}},
    });
    let mut objects = workload("StatefulSet", "holder", on, 0, json!({}));
    objects.extend([
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "holder"}, "spec": {"selector": {"app": "holder"}}}),
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": "holder"}, "webhooks": [merged(entry, change)],
        }),
    ]);
    objects
}

#[test]
fn its_hand_overs_count_for_every_drainer_that_waits_long_enough() {
    use Drainer::*;
    let (none, running) = (|| json!({}), || webhook(&[1], json!({})));
    let slow = || json!({"spec": {"minReadySeconds": 200}});
    let elsewhere =
        json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "other"}}});
    let cases = [
        (Force, sole(none()), running(), true),
        (Kubectl, sole(slow()), running(), true),
        (Relist, sole(none()), running(), true),
        (Karpenter, sole(none()), running(), true),
        (ClusterAutoscaler, sole(none()), running(), true),
        (ClusterAutoscaler, sole(slow()), running(), false),
        (Force, sole(json!({"metadata": {"annotations": null}})), running(), false),
        (Force, sole(json!({"spec": {"strategy": {"type": "Recreate"}}})), running(), false),
        (Force, sole(none()), Vec::new(), false),
        (Force, sole(none()), webhook(&[], none()), false),
        (Force, sole(none()), webhook(&[1], elsewhere), false),
    ];
    for (index, (drainer, app, webhook, is_handed_over)) in cases.into_iter().enumerate() {
        let mut nodes = nodes(2);
        nodes[0]["metadata"]["labels"]["karpenter.sh/nodepool"] = "general".into();
        nodes[0]["metadata"]["labels"]["karpenter.sh/initialized"] = "true".into();
        let forecast = ask(&[nodes, app, webhook], &Question { drainer, ..first_node() });
        let actions = forecast.nodes[0].plan.iter().map(|pod| pod.action);
        assert_eq!(
            actions.clone().any(|it| it == Action::HandOver),
            is_handed_over,
            "case {index}"
        );
        assert_eq!(
            codes(&forecast),
            Vec::from_iter((!is_handed_over).then_some(Code::Outage)),
            "case {index}"
        );
        assert!(
            forecast.nodes[0].plan.iter().all(|pod| pod.lacks_readiness_probe == is_handed_over)
        );
    }
}
