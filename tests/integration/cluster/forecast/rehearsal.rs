//! What a rehearsal sends, and what it does without a permission.

use serde_json::{Value, json};

use crate::support::control_plane::ControlPlane;
use crate::support::foreign_webhook::{ForeignWebhook, HOOK};
use crate::support::objects::{budget, controlled_by, deployment, merged, pod, workload};
use crate::support::wait_until;

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_rehearsal_stores_nothing_and_says_what_it_left_out() {
    let plane = ControlPlane::with_nodes(2);
    let api = &plane.api;
    let claims = json!({"spec": {"volumeClaimTemplates": [{
        "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }]}});
    let mounts = json!({"nodeName": "node-1", "containers": [{"name": "app", "image": "app:1", "volumeMounts": [{"name": "data", "mountPath": "/data"}]}]});
    let set = merged(workload("StatefulSet", "db", 2, json!({"app": "db"}), mounts), claims);
    for object in [
        deployment("web", 6, json!({})),
        budget("web", "web", json!({"maxUnavailable": 0})),
        deployment(HOOK, 2, json!({})),
        set,
        controlled_by("kubevirt.io/v1", "VirtualMachineInstance", pod("machine", json!({}))),
        controlled_by("example.com/v1", "Widget", pod("widget", json!({}))),
    ] {
        api.create("default", &object);
    }
    let before = plane.wait_for_ready_pods("default", 12);
    let webhook = ForeignWebhook::start(
        api,
        "default",
        ("CREATE", "pods"),
        json!({"rules": [{
            "operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods", "pods/eviction"],
        }]}),
    );
    wait_until("the API server to call the webhook", || {
        let _ = api.evict(&before[0], "?dryRun=All");
        !std::mem::take(&mut *webhook.requests.lock()).is_empty()
    });

    let outcome = plane.run("drainable", "forecast -o json", "");
    assert!(!outcome.stdout.contains("-refused") && outcome.stderr.is_empty(), "{outcome:#?}");
    assert!(outcome.stdout.contains("untried-eviction"), "{outcome:#?}");
    let requests = std::mem::take(&mut *webhook.requests.lock());
    assert!(requests.iter().all(|request| request["dryRun"] == true));
    let (evictions, creations): (Vec<_>, Vec<_>) =
        requests.iter().partition(|request| request["subResource"] == "eviction");
    assert_eq!(evictions.len(), 4);
    for eviction in evictions {
        assert_eq!(eviction["object"]["deleteOptions"]["dryRun"], json!(["All"]));
        assert_ne!(eviction["name"], "machine");
    }
    let user = |request: &&Value| {
        request["userInfo"]["username"].as_str().unwrap().rsplit(':').next().unwrap().to_owned()
    };
    let mut users: Vec<_> = creations.iter().map(user).collect();
    users.sort();
    assert_eq!(
        users,
        [
            "admin",
            "admin",
            "replicaset-controller",
            "replicaset-controller",
            "statefulset-controller"
        ]
    );
    assert_eq!(api.pods("default"), before);

    let as_user_who_may = |name: &str, verb: &str, resources: &str| {
        plane
            .kubectl(&format!("create clusterrole {name} --verb={verb} --resource={resources}"))
            .succeeds();
        plane.kubectl(&format!("create clusterrolebinding {name} --clusterrole={name} --serviceaccount=default:default")).succeeds();
        let question = format!("auth can-i {verb} pods --as system:serviceaccount:default:default");
        wait_until("the permission", || plane.kubectl(&question).stdout == "yes\n");
        let kubeconfig = plane.service_account_kubeconfig("default", "default");
        let outcome =
            plane.run("drainable", &format!("forecast --kubeconfig {}", kubeconfig.display()), "");
        assert!(!outcome.stdout.contains("-refused"), "{outcome:#?}");
        outcome
    };
    let reader = as_user_who_may("reader", "list", "*.*");
    assert!(reader.stderr.contains("could not rehearse 5 templates"), "{reader:#?}");
    assert!(
        reader.stdout.contains("(missing permission: verb create on resource pods/eviction)"),
        "{reader:#?}"
    );
    let creator = as_user_who_may("creator", "create", "pods,pods/eviction");
    assert!(
        !creator.stdout.contains("missing permission") && creator.stderr.is_empty(),
        "{creator:#?}"
    );
}
