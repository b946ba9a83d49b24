//! StatefulSets whose pods come back from another revision.

use super::doubts::{admission_policy, from_year, guarded};
use super::*;
use Code::*;

#[test]
fn a_new_revision_is_unknown_until_one_of_its_pods_is_ready() {
    for (other_pods_revision, expected) in [("old", &[NewRevision][..]), ("new", &[])] {
        let mut objects =
            guarded(json!({"metadata": {"labels": {"controller-revision-hash": "old"}}}));
        objects[2]["status"] = json!({"currentRevision": "old", "updateRevision": "new"});
        objects[4]["metadata"]["labels"]["controller-revision-hash"] = other_pods_revision.into();
        assert_eq!(codes(&ask(&[objects], &first_node())), expected);
    }
}

#[test]
fn a_new_revision_that_only_resizes_is_judged_like_any_replacement() {
    let template = |image, cores: &str| {
        let container =
            json!({"name": "", "image": image, "resources": {"requests": {"cpu": cores}}});
        json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}})
    };
    let revision = |name, template| {
        let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "web", "controller": true});
        let rest = json!({"metadata": {"ownerReferences": [owner]}, "data": {"spec": {"template": template}}});
        named("apps/v1", "ControllerRevision", name, rest)
    };
    let older_policy = from_year(2019, admission_policy("Deny"));
    for (newer, others, expected, ending) in [
        (template("web:1", "2"), vec![], &[][..], ""),
        (
            template("web:1", "5"),
            vec![],
            &[Unschedulable],
            "other requests, and fits on 0 of 2 nodes: 1 lacks cpu, 1 cordoned",
        ),
        (template("web:2", "2"), vec![], &[NewRevision], "It changes spec.containers[0].image"),
        (template("web:1", "2"), older_policy.clone(), &[UntriedAdmission], "refuse its new size"),
        (template("web:1", "1"), older_policy, &[], ""),
    ] {
        let mut objects =
            guarded(json!({"metadata": {"labels": {"controller-revision-hash": "old"}}}));
        objects[2]["status"] = json!({"currentRevision": "old", "updateRevision": "new"});
        objects[2]["spec"]["template"] = newer.clone();
        let revisions = [revision("old", template("web:1", "1")), revision("new", newer)].concat();
        let forecast = ask(&[objects, revisions, others], &first_node());
        assert_eq!(codes(&forecast), expected);
        for reason in &forecast.nodes[0].reasons {
            assert!(reason.message.ends_with(ending), "{}", reason.message);
        }
    }
}

/// A StatefulSet on its way from `old` to `new`. Each pod has a node, a revision and more for its spec.
fn updating(name: &str, pods: &[(usize, &str, Value)]) -> Vec<Value> {
    let on = Vec::from_iter(pods.iter().map(|pod| pod.0));
    let mut objects = workload("StatefulSet", name, &on, 1, json!({}));
    objects[0]["status"] = json!({"currentRevision": "old", "updateRevision": "new"});
    for (pod, (_, revision, spec)) in objects[1..].iter_mut().zip(pods) {
        let labels = json!({"controller-revision-hash": revision});
        json_patch::merge(pod, &json!({"metadata": {"labels": labels}, "spec": spec}));
    }
    objects
}

#[test]
fn a_pod_below_the_partition_goes_back_to_the_old_revision() {
    let cores = |cores| json!({"containers": [{"resources": {"requests": {"cpu": cores}}}]});
    for (partition, other, expected) in [
        (2, (1, "old", cores(3)), &[Unschedulable][..]),
        (2, (1, "old", cores(2)), &[]),
        (2, (1, "new", cores(1)), &[NewRevision]),
        (0, (1, "old", cores(3)), &[]),
    ] {
        let mut set = updating("web", &[(0, "new", cores(1)), other]);
        set[0]["spec"]["updateStrategy"] = json!({"rollingUpdate": {"partition": partition}});
        assert_eq!(codes(&ask(&[nodes(2), set, budget("web", 1)], &first_node())), expected);
    }
}

#[test]
fn an_updated_pod_shows_what_the_template_has_dropped() {
    let mut cluster = nodes(2);
    cluster[1]["spec"] = json!({"taints": [{"key": "dedicated", "effect": "NoSchedule"}]});
    let tolerant = json!({"tolerations": [{"key": "dedicated", "operator": "Exists"}]});
    let pinned =
        merged(tolerant.clone(), json!({"nodeSelector": {"kubernetes.io/hostname": "n0"}}));
    for (old, new, expected) in
        [(&tolerant, &json!({}), &[Unschedulable][..]), (&pinned, &tolerant, &[])]
    {
        let set = updating("web", &[(0, "old", old.clone()), (1, "new", new.clone())]);
        assert_eq!(codes(&ask(&[cluster.clone(), set], &first_node())), expected);
    }
}

#[test]
fn a_ready_pod_proves_nothing_of_another_set_with_the_same_owner() {
    let owner = json!({"apiVersion": "monitoring.coreos.com/v1", "kind": "Prometheus", "name": "p", "controller": true});
    let shard = |name, revision| {
        let mut set = updating(name, &[(0, revision, json!({})), (1, revision, json!({}))]);
        set[0]["metadata"]["ownerReferences"] = json!([owner]);
        set
    };
    let prometheus = named("monitoring.coreos.com/v1", "Prometheus", "p", json!({}));
    let objects = [nodes(2), prometheus, shard("a", "new"), shard("b", "old"), budget("all", 1)];
    assert_eq!(codes(&ask(&objects, &first_node())), [NewRevision]);
}

#[test]
fn a_claim_template_that_the_pod_does_not_use_is_a_doubt() {
    let mut objects = guarded(json!({}));
    objects[2]["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}}]);
    assert_eq!(codes(&ask(&[objects], &first_node())), [MissingVolume]);
}
