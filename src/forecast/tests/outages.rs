//! Outages that leave some pod ready.

use super::*;

fn by(drainer: Drainer) -> Question {
    Question { drainer, ..first_node() }
}

#[test]
fn a_majority_is_lost_to_kubectl_and_kept_by_our_drain() {
    for (name, on, with_kubectl, with_ours) in [
        ("etcd", &[0, 0, 1][..], true, false),
        ("etcd", &[0, 1, 1], false, false),
        ("zookeeper", &[0, 1], true, true),
        ("cache", &[0, 0, 1], false, false),
    ] {
        let objects = [nodes(2), workload("StatefulSet", name, on, 1, json!({}))];
        let is_outage = |drainer| codes(&ask(&objects, &by(drainer))) == [Code::Outage];
        assert_eq!(
            [Drainer::Kubectl, Drainer::Drainable].map(is_outage),
            [with_kubectl, with_ours],
            "{name} {on:?}"
        );
    }
}

#[test]
fn a_leader_worker_sets_group_goes_down_as_a_whole() {
    let group = |index: &str, on: &[usize]| {
        let labels = json!({"leaderworkerset.sigs.k8s.io/name": "llm", "leaderworkerset.sigs.k8s.io/group-index": index});
        let metadata =
            json!({"labels": labels, "annotations": {"leaderworkerset.sigs.k8s.io/size": "2"}});
        with_pods(
            workload("StatefulSet", &format!("llm-{index}"), on, 0, json!({})),
            json!({"metadata": metadata}),
        )
    };
    for (groups, with_kubectl, with_ours) in [
        (vec![group("0", &[0, 1])], true, true),
        (vec![group("0", &[0, 1]), group("1", &[0, 1])], true, false),
        (vec![group("0", &[0, 0]), group("1", &[1, 1])], false, false),
    ] {
        let objects = [nodes(2), groups.concat()];
        let is_outage = |drainer| codes(&ask(&objects, &by(drainer))) == [Code::Outage];
        assert_eq!(
            [Drainer::Kubectl, Drainer::Drainable].map(is_outage),
            [with_kubectl, with_ours],
            "{groups:?}"
        );
    }
}

#[test]
fn a_pod_behind_a_load_balancer_needs_a_shutdown_delay() {
    let service = |spec: Value| {
        named(
            "v1",
            "Service",
            "web",
            json!({"spec": merged(json!({"selector": {"app": "web"}}), spec)}),
        )
    };
    let ingress = |target: &str| {
        let rest = json!({
            "metadata": {"annotations": {"alb.ingress.kubernetes.io/target-type": target}},
            "spec": {"rules": [{"http": {"paths": [{"backend": {"service": {"name": "web"}}}]}}]},
        });
        [service(json!({})), named("networking.k8s.io/v1", "Ingress", "web", rest)].concat()
    };
    let balancer = || service(json!({"type": "LoadBalancer"}));
    let sleeps =
        json!({"spec": {"containers": [{"lifecycle": {"preStop": {"sleep": {"seconds": 20}}}}]}});
    let waived =
        json!({"metadata": {"annotations": {"drainable.io/ignore": "short-shutdown-delay"}}});
    for (route, change, drops) in [
        (service(json!({})), json!({}), false),
        (balancer(), json!({}), true),
        (service(json!({"type": "NodePort", "externalTrafficPolicy": "Local"})), json!({}), true),
        (ingress("ip"), json!({}), true),
        (ingress("instance"), json!({}), false),
        (balancer(), sleeps.clone(), false),
        (
            balancer(),
            merged(sleeps.clone(), json!({"spec": {"terminationGracePeriodSeconds": 0}})),
            true,
        ),
        (
            balancer(),
            json!({"spec": {"containers": [{"ports": [{}]}, sleeps["spec"]["containers"][0]]}}),
            true,
        ),
        (balancer(), waived, false),
    ] {
        let forecast =
            ask(&[nodes(2), with_pods(web(&[0, 1], 1), change), route.clone()], &first_node());
        assert_eq!(codes(&forecast) == [Code::DroppedRequests], drops, "{route:?}");
    }
}
