//! Whether a replacement comes, and where it lands.

use super::*;

#[test]
fn a_job_without_retries_loses_its_pod() {
    let mut job = workload("Job", "once", &[0], 0, json!({"restartPolicy": "Never"}));
    job[0]["spec"]["backoffLimit"] = 0.into();
    let on_eviction = |action| json!({"rules": [{"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}]});
    for (policy, code) in [
        (Value::Null, Code::PodLost),
        (on_eviction("FailJob"), Code::PodLost),
        (on_eviction("Ignore"), Code::Outage),
    ] {
        job[0]["spec"]["podFailurePolicy"] = policy;
        assert_eq!(codes(&ask(&[nodes(2), job.clone()], &first_node())), [code]);
    }
}

#[test]
fn preemption_spares_pods_under_a_spent_budget_where_it_can() {
    let mut guarded = budget("db", 0);
    guarded[0]["spec"]["selector"] = json!({"matchLabels": {"app": "db"}});
    let at = |name, node, priority| {
        workload("StatefulSet", name, &[node], 3, json!({"priority": priority}))
    };
    let objects = [nodes(3), at("web", 0, 9), at("db", 1, 1), at("cache", 2, 5), guarded];
    let forecast = ask(&objects, &first_node());
    let preempted = forecast.nodes[0].reasons.iter().find(|reason| reason.code == Code::Preempted);
    assert_eq!(preempted.unwrap().pod, "default/cache-0");
}

#[test]
fn the_only_fitting_node_of_a_large_cluster_is_found() {
    let full: Vec<usize> = (0..300).filter(|&node| node != 217).collect();
    let forecast = ask(&[nodes(300), web(&full, 3)], &first_node());
    assert_eq!(forecast.nodes[0].moves[0].to.as_deref(), Some("n217"));
}

#[test]
fn an_evicted_pod_holds_its_room_unless_its_controller_waits() {
    for (kind, lands_on) in [("ReplicaSet", "n1"), ("StatefulSet", "n0"), ("Job", "n0")] {
        let tolerant =
            workload(kind, "app", &[0], 2, json!({"tolerations": [{"operator": "Exists"}]}));
        let forecast = ask(&[nodes(2), tolerant, web(&[1], 1)], &first_node());
        assert_eq!(forecast.nodes[0].moves[0].to.as_deref(), Some(lands_on), "{kind}");
    }
}

#[test]
fn a_hard_spread_is_mended_by_the_patch_that_is_offered() {
    let spread = |policy| {
        let constraint = json!({
            "maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {}, "matchLabelKeys": ["app"], "nodeTaintsPolicy": policy,
        });
        // The API server merges the keys into each pod's selector.
        let in_pod =
            merged(constraint.clone(), json!({"labelSelector": {"matchLabels": {"app": "web"}}}));
        let mut objects = workload(
            "StatefulSet",
            "web",
            &[0, 1],
            1,
            json!({"topologySpreadConstraints": [in_pod]}),
        );
        objects[0]["spec"]["template"] =
            json!({"spec": {"topologySpreadConstraints": [constraint]}});
        ask(&[nodes(2), objects], &first_node())
    };
    let stuck = spread("Ignore");
    let patch = stuck.nodes[0].reasons[0].fix.patches().next().unwrap().operations;
    let path = "/spec/template/spec/topologySpreadConstraints/0/nodeTaintsPolicy";
    assert_eq!(json!(patch), json!([{"op": "add", "path": path, "value": "Honor"}]));
    assert_eq!(codes(&spread("Honor")), []);
}

#[test]
fn a_partition_keeps_old_pods_at_the_old_size() {
    for (partition, expected) in [(0, &[Code::Unschedulable][..]), (1, &[])] {
        let mut set = web(&[0, 1], 1);
        let newer = json!({
            "spec": {
                "updateStrategy": {"rollingUpdate": {"partition": partition}},
                "template": {"spec": {"containers": [{"resources": {"requests": {"cpu": 5}}}]}},
            },
            "status": {"currentRevision": "old", "updateRevision": "new"},
        });
        json_patch::merge(&mut set[0], &newer);
        set[1]["metadata"]["labels"]["controller-revision-hash"] = "old".into();
        assert_eq!(codes(&ask(&[nodes(2), set], &first_node())), expected);
    }
}

#[test]
fn a_quota_refuses_only_what_the_evicted_pod_does_not_free() {
    let pod = object(&web(&[0], 1)[1].to_string());
    for (amounts, has_room) in [
        ("requested: pods=1, used: pods=3, limited: pods=3", true),
        ("requested: pods=1, used: pods=3, limited: pods=2", false),
        (
            "requested: pods=1,requests.cpu=1, used: pods=3,requests.cpu=3, limited: pods=3,requests.cpu=3500m",
            true,
        ),
        ("requested: requests.cpu=2, used: requests.cpu=3, limited: requests.cpu=3500m", false),
        ("requested: limits.cpu=2, used: limits.cpu=4, limited: limits.cpu=4", true),
        ("requested: limits.cpu=2, used: limits.cpu=0, limited: limits.cpu=1", false),
        (
            "requested: limits.memory=1Gi, used: limits.memory=2Gi, limited: limits.memory=2Gi",
            false,
        ),
        ("in other words", false),
    ] {
        let message = format!("pods \"web\" is forbidden: exceeded quota: q, {amounts}");
        assert_eq!(
            quota::has_room_after_eviction(&message, pod.as_workload().unwrap()),
            has_room,
            "{amounts}"
        );
    }
}

#[test]
fn an_ordered_set_makes_no_pod_while_an_earlier_one_is_missing() {
    for (missing, expected) in [("web-0", &[Code::OrderedStart][..]), ("web-2", &[])] {
        let mut set = web(&[1, 0, 1], 1);
        set[0]["spec"]["podManagementPolicy"] = "OrderedReady".into();
        set.retain(|object| object["metadata"]["name"] != missing);
        assert_eq!(codes(&ask(&[nodes(2), set], &first_node())), expected, "{missing}");
    }
}

#[test]
fn more_replicas_are_not_offered_where_they_could_not_share_the_volume() {
    for (mode, advice) in
        [("ReadWriteOnce", "plan for the pause"), ("ReadWriteMany", "under a budget")]
    {
        let spec = json!({"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]});
        let claim = json!({
            "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"},
            "spec": {"accessModes": [mode]},
        });
        let objects = [nodes(2), workload("ReplicaSet", "wiki", &[0], 1, spec), vec![claim]];
        let forecast = ask(&objects, &first_node());
        assert_eq!(codes(&forecast), [Code::Outage]);
        let fix = forecast.nodes[0].reasons[0].fix.to_string();
        assert!(fix.contains(advice), "{fix}");
    }
}
