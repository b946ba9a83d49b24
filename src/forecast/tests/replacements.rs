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
    let limited =
        json!({"containers": [{"resources": {"requests": {"cpu": 1}, "limits": {"cpu": 2}}}]});
    let pod = object(&workload("ReplicaSet", "web", &[0], 1, limited)[1].to_string());
    let pod = &**pod.as_workload().unwrap();
    for (amounts, has_room) in [
        ("requested: pods=1, used: pods=3, limited: pods=3", true),
        ("requested: pods=1, used: pods=3, limited: pods=2", false),
        (
            "requested: pods=1,requests.cpu=1, used: pods=3,requests.cpu=3, limited: pods=3,requests.cpu=3500m",
            true,
        ),
        ("requested: requests.cpu=2, used: requests.cpu=3, limited: requests.cpu=3500m", false),
        ("requested: limits.cpu=2, used: limits.cpu=4, limited: limits.cpu=4", true),
        ("requested: limits.cpu=3, used: limits.cpu=4, limited: limits.cpu=4", false),
        (
            "requested: limits.memory=1Gi, used: limits.memory=2Gi, limited: limits.memory=2Gi",
            false,
        ),
        ("in other words", false),
    ] {
        let message = format!("pods \"web\" is forbidden: exceeded quota: q, {amounts}");
        assert_eq!(cluster::quotas::may_get_room(&message, [pod; 2], &[]), has_room, "{amounts}");
    }
}

#[test]
fn an_exceeded_quota_lets_replacements_in_once_enough_pods_are_gone() {
    let quota =
        |pods: u32| named("v1", "ResourceQuota", "q", json!({"spec": {"hard": {"pods": pods}}}));
    let bare = with_pods(
        workload("Job", "bare", &[0], 0, json!({})).split_off(1),
        json!({"metadata": {"ownerReferences": null}}),
    );
    let mut guard = budget("web", 1);
    guard[0]["spec"]["selector"] = json!({"matchLabels": {"app": "web"}});
    for (pods, verdict) in [(3, Verdict::Disruptive), (2, Verdict::Blocked)] {
        let objects = [nodes(2), web(&[0, 0, 1], 1), bare.clone(), guard.clone(), quota(pods)];
        assert_eq!(ask(&objects, &first_node()).nodes[0].verdict(), verdict, "{pods}");
    }
}

#[test]
fn what_admission_would_do_is_read_from_the_cluster() {
    use Code::{AdmissionRefused, Unschedulable};
    let range = |bounds: Value| {
        let limits = [merged(json!({"type": "Container"}), bounds)];
        named("v1", "LimitRange", "r", json!({"spec": {"limits": limits}}))
    };
    let quota = |hard: Value| named("v1", "ResourceQuota", "q", json!({"spec": {"hard": hard}}));
    let class = |name| named("scheduling.k8s.io/v1", "PriorityClass", name, json!({}));
    let autoscaler = |mode: &str| {
        let target = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "web"});
        let rest = json!({
            "spec": {"targetRef": target, "updatePolicy": {"updateMode": mode}},
            "status": {"recommendation": {"containerRecommendations": [{"target": {"cpu": 5}}]}},
        });
        named("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "web", rest)
    };
    let cases = [
        (vec![], None),
        (named("v1", "ServiceAccount", "web", json!({})), None),
        (named("v1", "ServiceAccount", "other", json!({})), Some(AdmissionRefused)),
        (class("high"), None),
        (class("other"), Some(AdmissionRefused)),
        (range(json!({"defaultRequest": {"cpu": 5}})), None),
        (range(json!({"defaultRequest": {"memory": "1Gi"}})), Some(Unschedulable)),
        (range(json!({"min": {"cpu": 2}})), Some(AdmissionRefused)),
        (range(json!({"max": {"cpu": 2}, "default": {"cpu": 2}})), None),
        (range(json!({"max": {"cpu": 2}, "default": {"cpu": 3}})), Some(AdmissionRefused)),
        (quota(json!({"requests.cpu": 2})), None),
        (quota(json!({"requests.cpu": 1})), Some(AdmissionRefused)),
        (quota(json!({"limits.memory": "1Ti"})), Some(AdmissionRefused)),
        (autoscaler("Off"), None),
        (autoscaler("Initial"), Some(Unschedulable)),
    ];
    let spec = json!({"serviceAccountName": "web", "priorityClassName": "high"});
    for (other, expected) in cases {
        let objects = [nodes(2), workload("StatefulSet", "web", &[0, 1], 1, spec.clone()), other];
        assert_eq!(
            codes(&ask(&objects, &first_node())),
            Vec::from_iter(expected),
            "{:?}",
            objects[2]
        );
    }
}

#[test]
fn a_neighbour_in_mid_resize_holds_the_largest_of_its_requests() {
    for (wanted, held, reason, fits) in
        [(1, 1, "", true), (1, 3, "", false), (3, 1, "Deferred", false), (3, 1, "Infeasible", true)]
    {
        let status = json!({
            "containerStatuses": [{"allocatedResources": {"cpu": 1}, "resources": {"requests": {"cpu": held}}}],
            "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
        });
        let other = with_pods(
            workload("ReplicaSet", "other", &[1], wanted, json!({})),
            json!({"status": status}),
        );
        let forecast = ask(&[nodes(2), web(&[0], 2), other], &first_node());
        assert_eq!(forecast.nodes[0].moves[0].to.is_some(), fits, "{wanted} {held} {reason}");
    }
}

#[test]
fn plain_devices_are_counted_and_other_wishes_are_unknown() {
    const API: &str = "resource.k8s.io/v1";
    let slice = |node: &str, count| {
        let spec = json!({"driver": "gpu.example.com", "nodeName": node, "devices": vec![json!({}); count]});
        named(API, "ResourceSlice", node, json!({"spec": spec}))
    };
    let class = |expression: &str| {
        let spec = json!({"selectors": [{"cel": {"expression": expression}}], "extendedResourceName": "example.com/gpu"});
        named(API, "DeviceClass", "gpu", json!({"spec": spec}))
    };
    let request = json!({"exactly": {"deviceClassName": "gpu", "count": 2}});
    let template = named(
        API,
        "ResourceClaimTemplate",
        "two",
        json!({"spec": {"spec": {"devices": {"requests": [request]}}}}),
    );
    let plain = "device.driver == 'gpu.example.com'";
    for spec in [
        json!({"resourceClaims": [{"resourceClaimTemplateName": "two"}]}),
        json!({"containers": [{"resources": {"limits": {"example.com/gpu": 2}}}]}),
    ] {
        for (expression, on_other_node, expected) in [
            (plain, 4, vec![]),
            (plain, 3, vec![(Code::Unschedulable, Verdict::Disruptive)]),
            (
                &format!("{plain} && device.attributes['a'].b == 'c'"),
                4,
                vec![(Code::ResourceClaim, Verdict::Unknown)],
            ),
        ] {
            let pods = workload("ReplicaSet", "web", &[0, 1], 0, spec.clone());
            let devices =
                [slice("n0", 2), slice("n1", on_other_node), class(expression), template.clone()];
            let forecast =
                ask(&[nodes(2), pods, budget("web", 1), devices.concat()], &first_node());
            assert_eq!(verdicts(&forecast), expected, "{spec} {expression} {on_other_node}");
        }
    }
}

#[test]
fn a_replacement_on_another_cordoned_node_is_a_cause() {
    let mut cordoned = nodes(2);
    cordoned[1]["spec"] = json!({"unschedulable": true});
    let tolerant =
        workload("ReplicaSet", "web", &[0], 3, json!({"tolerations": [{"operator": "Exists"}]}));
    let forecast = ask(&[cordoned, tolerant], &first_node());
    let reason =
        forecast.nodes[0].reasons.iter().find(|it| it.code == Code::ReturnsToNode).unwrap();
    assert!(reason.message.ends_with("n1, which is cordoned too"), "{reason:?}");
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
