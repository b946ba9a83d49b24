//! What autoscalers, LimitRanges and quotas make of a replacement's size.

use super::doubts::guarded;
use super::*;
use Code::*;

#[test]
fn an_autoscaler_is_held_to_the_limit_of_a_container_whose_limits_it_leaves_alone() {
    let policy = |name, values| json!({"containerName": name, "controlledValues": values});
    for (policies, fits) in [
        (json!([]), false),
        (json!([policy("*", "RequestsOnly")]), true),
        (json!([policy("sidecar", "RequestsOnly")]), false),
        (json!([policy("*", "RequestsOnly"), policy("app", "RequestsAndLimits")]), false),
    ] {
        let target = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "web"});
        let advice = json!([{"containerName": "app", "target": {"cpu": 5}}]);
        let autoscaler = json!({
            "spec": {"targetRef": target, "resourcePolicy": {"containerPolicies": policies}},
            "status": {"recommendation": {"containerRecommendations": advice}},
        });
        let autoscaler = named("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "web", autoscaler);
        let container = json!({"name": "app", "resources": {"limits": {"cpu": 1}}});
        let objects = [guarded(json!({"spec": {"containers": [container]}})), autoscaler];
        assert_eq!(codes(&ask(&objects, &first_node())).is_empty(), fits, "{policies}");
    }
}

#[test]
fn a_scoped_quota_is_a_doubt_if_the_replacements_may_outgrow_it() {
    let with_default =
        json!({"spec": {"limits": [{"type": "Container", "defaultRequest": {"memory": 3}}]}});
    for (hard, expected) in [(5, &[UntriedAdmission][..]), (6, &[])] {
        let quota =
            json!({"spec": {"scopes": ["NotTerminating"], "hard": {"requests.memory": hard}}});
        let mut objects = guarded(json!({}));
        objects[1]["status"]["allocatable"]["memory"] = 9.into();
        let range = named("v1", "LimitRange", "l", with_default.clone());
        let objects = [objects, range, named("v1", "ResourceQuota", "q", quota)];
        assert_eq!(codes(&ask(&objects, &first_node())), expected);
    }
}

#[test]
fn a_quota_is_a_doubt_if_the_pod_meets_it_by_a_limit_range_that_is_gone() {
    let range = json!({"spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": 1}}]}});
    for (range, expected) in
        [(vec![], &[UntriedAdmission][..]), (named("v1", "LimitRange", "l", range), &[])]
    {
        let mut objects =
            guarded(json!({"metadata": {"annotations": {"kubernetes.io/limit-ranger": "set"}}}));
        objects[2]["spec"]["template"] = json!({"spec": {"containers": [{}]}});
        let quota = named("v1", "ResourceQuota", "q", json!({"spec": {"hard": {"cpu": 9}}}));
        assert_eq!(codes(&ask(&[objects, quota, range], &first_node())), expected);
    }
}

#[test]
fn a_limit_range_refuses_a_request_above_its_default_limit_and_a_ratio_without_a_limit() {
    for (bounds, is_refused) in [
        (json!({"default": {"cpu": "500m"}}), true),
        (json!({"default": {"cpu": 2}}), false),
        (json!({"maxLimitRequestRatio": {"cpu": 2}}), true),
    ] {
        let limits = json!({"spec": {"limits": [merged(json!({"type": "Container"}), bounds)]}});
        let objects = [guarded(json!({})), named("v1", "LimitRange", "l", limits)];
        assert_eq!(codes(&ask(&objects, &first_node())) == [AdmissionRefused], is_refused);
    }
}
