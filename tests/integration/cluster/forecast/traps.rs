//! Ways in which a replacement is not made or a pod never goes, each with a near miss.

use serde_json::{Value, json};

use super::changes::Change::{self, *};
use super::changes::WEB;
use super::scenario::*;
use crate::support::ATTACHES_VOLUMES;
use crate::support::foreign_webhook::HOOK;
use crate::support::objects::{merged, object, pod};

const REAL_ZONE: &str = "topology.kubernetes.io/zone";
const POD_SECURITY: &str = "pod-security.kubernetes.io/enforce";

/// A scenario, the nodes for the pods of the workload `web` that the trap adds, and whether the
/// trap bites.
pub struct Setting {
    pub scenario: Scenario,
    pub on: Vec<usize>,
    pub bites: bool,
}

pub struct Trap {
    pub name: &'static str,
    pub build: fn(Setting) -> Scenario,
    /// What a drain of three pods does, under a budget that lets one go, if it bites.
    pub ending: &'static str,
    pub code: &'static str,
}

const fn trap(name: &'static str, code: &'static str, build: fn(Setting) -> Scenario) -> Trap {
    Trap { name, build, ending: "hangs pending", code }
}

/// The cases that even a live forecast calls unknown.
pub const UNKNOWN: [&str; 5] = [
    "gate-bites",
    "match-conditions-bites",
    "other-scheduler-bites",
    "relabelled-misses",
    "running-finalizer-bites",
];

/// The further cases that are unknown without a rehearsal.
pub const UNKNOWN_UNREHEARSED: [&str; 8] = [
    "admission-policy-bites",
    "admission-policy-misses",
    "creation-webhook-misses",
    "eviction-webhook-misses",
    "match-conditions-misses",
    "pod-security-bites",
    "refused-eviction-bites",
    "refused-eviction-misses",
];

pub const TRAPS: [Trap; 36] = [
    trap("new-revision", "unschedulable", new_revision),
    trap("resized", "unschedulable", resized),
    trap("gate", "scheduling-gate", gate),
    trap("replica-failure", "replica-failure", replica_failure),
    Trap { ending: "finishes job-failed", ..trap("backoff", "pod-lost", backoff) },
    trap("zone-label", "unschedulable", zone_label),
    trap("attachment-limit", "unschedulable", attachment_limit),
    trap("one-node-volume", "volume-in-use", one_node_volume),
    trap("one-pod-volume", "unschedulable", one_pod_volume),
    trap("deleted-claim", "claim-deleted", deleted_claim),
    trap("ephemeral", "unschedulable", ephemeral),
    Trap { ending: "hangs", ..trap("finalizer", "stuck-terminating", finalizer) },
    Trap { ending: "hangs", ..trap("unreachable", "node-unreachable", unreachable) },
    trap("creation-webhook", "webhook-down", creation_webhook),
    trap("eviction-webhook", "webhook-down", eviction_webhook),
    trap("deletion-webhook", "webhook-down", deletion_webhook),
    trap("binding-webhook", "webhook-down", |setting| {
        start_webhook(setting, ("CREATE", "pods/binding"))
    }),
    trap("status-webhook", "webhook-down", |setting| {
        start_webhook(setting, ("UPDATE", "pods/status"))
    }),
    trap("edited-template", "unschedulable", edited_template),
    Trap { ending: "hangs", ..trap("relabelled", "budget-not-met", relabelled) },
    trap("dead-node", "node-unreachable", dead_node),
    trap("limit-quota", "admission-refused", limit_quota),
    trap("pod-security", "admission-refused", pod_security),
    trap("quota", "admission-refused", over_quota),
    trap("limit-range", "unschedulable", limit_range),
    trap("account", "admission-refused", deleted_account),
    trap("priority-class", "admission-refused", deleted_priority_class),
    trap("admission-policy", "admission-refused", admission_policy),
    trap("exceeded-quota", "admission-refused", exceeded_quota),
    trap("pending-pod", "unschedulable", pending_pod),
    trap("devices", "unschedulable", devices),
    trap("mid-resize", "unschedulable", mid_resize),
    trap("match-conditions", "webhook-down", match_conditions),
    trap("other-scheduler", "other-scheduler", other_scheduler),
    Trap { ending: "hangs", ..trap("running-finalizer", "finalizer", running_finalizer) },
    Trap { ending: "hangs", ..trap("refused-eviction", "eviction-refused", refused_eviction) },
];

impl Setting {
    fn web(self, spec: Value) -> Scenario {
        self.scenario.deployment(WEB, &self.on, spec)
    }

    /// kubectl sends all evictions at once, and the API server holds the ones that collide on a
    /// budget, already admitted, for half a second at a time. Pods that were replaced as fast as
    /// that could all leave before a webhook goes down.
    fn slow_web(self) -> Scenario {
        self.web(json!({})).starting_in(4)
    }

    fn pick<T>(&self, biting: T, harmless: T) -> T {
        if self.bites { biting } else { harmless }
    }

    fn on_each_node(mut self, change: impl Fn(Scenario, usize) -> Scenario) -> Self {
        self.scenario = (0..self.scenario.nodes.len()).fold(self.scenario, change);
        self
    }
}

fn in_template(spec: Value) -> Value {
    json!({"spec": {"template": {"spec": spec}}})
}

fn new_revision(setting: Setting) -> Scenario {
    let newer = in_template(requests(json!({"cpu": setting.pick("5", "100m")})));
    let set = setting.scenario.workload("StatefulSet", WEB, WEB, &setting.on, json!({}));
    set.patched(json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}))
        .then(PatchWorkload(newer))
}

/// Its budget selects by the label `app`, and its controller by another.
fn relabelled(setting: Setting) -> Scenario {
    let labels = json!({setting.pick("app", "version"): "new"});
    let set = setting.scenario.workload("StatefulSet", WEB, WEB, &setting.on, json!({}));
    set.patched(json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}))
        .then(PatchWorkload(json!({"spec": {"template": {"metadata": {"labels": labels}}}})))
}

/// A ReplicaSet leaves its pods as they are.
fn edited_template(setting: Setting) -> Scenario {
    let selector = setting.pick(json!({"disk": "ssd"}), json!({"index": "1"}));
    let set = setting.scenario.workload("ReplicaSet", WEB, WEB, &setting.on, json!({}));
    set.then(PatchWorkload(in_template(json!({"nodeSelector": selector}))))
}

fn resized(setting: Setting) -> Scenario {
    let size = requests(json!({"cpu": setting.pick("5", "100m")}));
    setting.web(size).then(ShrinkPodsInPlace)
}

/// A ReplicaSet uses its own template, whatever its Deployment's has become.
fn gate(setting: Setting) -> Scenario {
    let gated = json!({"schedulingGates": [{"name": "example.com/gate"}]});
    if setting.bites {
        return setting.web(gated);
    }
    let paused = merged(in_template(gated), json!({"spec": {"paused": true}}));
    setting.web(json!({})).then(PatchWorkload(paused))
}

fn quota(scenario: &Scenario, shortfall: usize) -> Change {
    let pods = scenario.workloads.iter().map(|(_, on)| on.len()).sum::<usize>() - shortfall;
    Create(object("v1", "ResourceQuota", "pods", json!({"hard": {"pods": pods.to_string()}})))
}

/// A quota that is exactly full causes the condition too, and lets replacements through.
fn replica_failure(setting: Setting) -> Scenario {
    let bites = setting.bites;
    let scenario = setting.web(json!({}));
    let refusal =
        if bites { LabelNamespace(POD_SECURITY, "restricted") } else { quota(&scenario, 0) };
    scenario.then(ToAdmission(vec![refusal])).then(FailToScaleUp)
}

fn backoff(setting: Setting) -> Scenario {
    let limit = json!({"spec": {"backoffLimit": setting.pick(1, 2)}});
    setting.web(json!({})).workload("Job", "job", "job", &[0, 0], json!({})).patched(limit)
}

fn zone_label(setting: Setting) -> Scenario {
    let zones = setting.pick("@-z0", "@-z0__@-z1");
    let in_own_zone = |scenario: Scenario, node| {
        scenario.node(node, json!({"metadata": {"labels": {REAL_ZONE: format!("@-z{node}")}}}))
    };
    let volume = json!({"metadata": {"labels": {REAL_ZONE: zones}}});
    setting.on_each_node(in_own_zone).web(mounting(WEB)).volume(WEB, "ReadWriteMany", volume)
}

fn attachment_limit(setting: Setting) -> Scenario {
    let count = setting.pick(0, 2);
    let limited = |scenario: Scenario, node| {
        let driver = json!({"name": DRIVER, "nodeID": "id", "allocatable": {"count": count}});
        scenario.needs(object(
            "storage.k8s.io/v1",
            "CSINode",
            &node_name(node),
            json!({"drivers": [driver]}),
        ))
    };
    setting.on_each_node(limited).web(mounting(WEB)).volume(WEB, "ReadWriteMany", json!({}))
}

fn one_node_volume(mut setting: Setting) -> Scenario {
    setting.on.fill(0);
    let mode = setting.pick("ReadWriteOnce", "ReadWriteMany");
    let attaching = |scenario: Scenario, node| {
        scenario.node(node, json!({"metadata": {"annotations": {ATTACHES_VOLUMES: "true"}}}))
    };
    setting
        .on_each_node(attaching)
        .web(mounting(WEB))
        .volume(WEB, mode, json!({}))
        .then(AttachVolume)
}

fn one_pod_volume(mut setting: Setting) -> Scenario {
    setting.on.truncate(setting.pick(usize::MAX, 1));
    setting.web(mounting(WEB)).volume(WEB, "ReadWriteOncePod", json!({}))
}

fn deleted_claim(setting: Setting) -> Scenario {
    let deleted = object("v1", "PersistentVolumeClaim", setting.pick(WEB, "unused"), json!({}));
    let scenario = setting.web(mounting(WEB)).volume(WEB, "ReadWriteMany", json!({}));
    scenario.volume("unused", "ReadWriteMany", json!({})).then(Delete(deleted))
}

fn ephemeral(mut setting: Setting) -> Scenario {
    setting.on.fill(0);
    let (pods, spare_node) = (setting.on.len(), setting.pick(0, 1));
    let claim = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "@", "resources": {"requests": {"storage": "1Gi"}}});
    let volumes = json!({"volumes": [{"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}]});
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "@"},
        "provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer",
    });
    let local = |name: String, node: usize| {
        let affinity = json!({"required": {"nodeSelectorTerms": [node_term(HOST, "In", &[&node_name(node)])]}});
        let spec = json!({
            "accessModes": ["ReadWriteOnce"], "storageClassName": "@", "capacity": {"storage": "1Gi"},
            "local": {"path": "/data"}, "nodeAffinity": affinity,
        });
        object("v1", "PersistentVolume", &name, spec)
    };
    let add_volumes = |scenario: Scenario, pod| {
        scenario
            .needs(local(format!("@-old-{pod}"), 0))
            .needs(local(format!("@-spare-{pod}"), spare_node))
    };
    (0..pods).fold(setting.web(volumes).needs(class), add_volumes).then(BindEphemeralClaims)
}

fn finalizer(setting: Setting) -> Scenario {
    let node = setting.pick(0, 1);
    setting
        .web(json!({}))
        .workload("Pod", "held", "held", &[node], json!({}))
        .then(DeletePodWithFinalizer("held"))
}

fn running_finalizer(setting: Setting) -> Scenario {
    let (node, hold) =
        (setting.pick(0, 1), json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    setting
        .web(json!({}))
        .workload("Pod", "held", "held", &[node], json!({}))
        .then(PatchPod("held", hold))
}

fn other_scheduler(setting: Setting) -> Scenario {
    let name = setting.pick("absent-scheduler", "default-scheduler");
    setting.web(json!({"schedulerName": name}))
}

/// Only the surge node can take the replacements, and a Pending pod wants all of it.
fn pending_pod(mut setting: Setting) -> Scenario {
    (setting.scenario.surges, setting.scenario.together) = (true, false);
    let first_node =
        |cores| merged(cpu(cores), json!({"nodeSelector": {"pool": "@", "index": "0"}}));
    let waiting = pod("waiting", first_node(setting.pick(4, 5)));
    setting.web(first_node(1)).then(Create(waiting))
}

/// The only other node that it may use has a pod that is still being shrunk.
fn mid_resize(setting: Setting) -> Scenario {
    let held = json!({"cpu": setting.pick("4", "100m")});
    let container =
        json!({"name": "app", "resources": {"requests": held}, "allocatedResources": held});
    let choosy = merged(cpu(1), required("nodeAffinity", node_term("index", "Lt", &["2"])));
    setting
        .web(choosy)
        .workload("Pod", "shrunk", "shrunk", &[1], requests(json!({"cpu": "100m"})))
        .then(PatchPod("shrunk/status", json!({"status": {"containerStatuses": [container]}})))
}

fn devices(mut setting: Setting) -> Scenario {
    const API: &str = "resource.k8s.io/v1";
    setting.on.fill(0);
    let slice = |node, count: usize| {
        let devices =
            Vec::from_iter((0..count).map(|index| json!({"name": format!("gpu-{index}")})));
        let pool = json!({"name": node_name(node), "generation": 1, "resourceSliceCount": 1});
        let spec = json!({"driver": "@.example.com", "nodeName": node_name(node), "pool": pool, "devices": devices});
        object(API, "ResourceSlice", &node_name(node), spec)
    };
    let class = json!({"selectors": [{"cel": {"expression": "device.driver == '@.example.com'"}}]});
    let claim =
        json!({"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "@"}}]}});
    let (pods, spare) = (setting.on.len(), setting.pick(0, setting.on.len()));
    setting
        .web(json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]}))
        .needs(object(API, "DeviceClass", "@", class))
        .needs(object(API, "ResourceClaimTemplate", "gpu", json!({"spec": claim})))
        .needs(slice(0, pods))
        .needs(slice(1, spare))
}

fn unreachable(setting: Setting) -> Scenario {
    let node = setting.pick(0, setting.scenario.nodes.len() - 1);
    setting.web(json!({})).then(LoseNode(node))
}

/// A toleration without an effect also lets the scheduler choose the node.
pub fn dead_node(setting: Setting) -> Scenario {
    let node = setting.scenario.nodes.len() - 1;
    let toleration = json!({"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": setting.pick("", "NoExecute")});
    let drawn = preferred("nodeAffinity", &[(100, node_term("index", "In", &[&node.to_string()]))]);
    setting.web(merged(drawn, json!({"tolerations": [toleration]}))).then(LoseNode(node))
}

/// Its only pod cannot be replaced, unless the webhook leaves its own pods out.
fn creation_webhook(setting: Setting) -> Scenario {
    let others =
        json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": [HOOK]}]});
    let selector = json!({"objectSelector": setting.pick(json!({}), others)});
    setting
        .slow_web()
        .deployment(HOOK, &[0], json!({}))
        .then(RegisterWebhook(("CREATE", "pods"), selector))
}

fn match_conditions(setting: Setting) -> Scenario {
    let expression = setting.pick("true", "object.metadata.labels.app != 'hook'");
    let conditions = json!({"matchConditions": [{"name": "covered", "expression": expression}]});
    setting
        .slow_web()
        .deployment(HOOK, &[0], json!({}))
        .then(RegisterWebhook(("CREATE", "pods"), conditions))
}

fn eviction_webhook(setting: Setting) -> Scenario {
    let (on, spec) =
        setting.pick((&[0][..], json!({"nodeSelector": {"index": "0"}})), (&[0, 1], json!({})));
    setting
        .slow_web()
        .deployment(HOOK, on, spec)
        .then(RegisterWebhook(("CREATE", "pods/eviction"), json!({})))
}

/// The kubelets get through again if its pod can start elsewhere.
fn deletion_webhook(setting: Setting) -> Scenario {
    let spec = setting.pick(json!({"nodeSelector": {"index": "0"}}), json!({}));
    setting
        .web(json!({}))
        .deployment(HOOK, &[0], spec)
        .then(RegisterWebhook(("DELETE", "pods"), json!({})))
}

/// No pod starts without it, not even its own.
fn start_webhook(setting: Setting, write: (&'static str, &'static str)) -> Scenario {
    let on = setting.pick(&[0][..], &[0, 1]);
    setting.slow_web().deployment(HOOK, on, json!({})).then(RegisterWebhook(write, json!({})))
}

fn refused_eviction(setting: Setting) -> Scenario {
    let path = json!({"clientConfig": {"service": {"path": setting.pick("/refuse", "/admit")}}});
    setting
        .web(json!({}))
        .deployment(HOOK, &[1], json!({}))
        .then(RegisterWebhook(("CREATE", "pods/eviction"), path))
}

fn pod_security(setting: Setting) -> Scenario {
    let restricted = ToAdmission(vec![LabelNamespace(POD_SECURITY, "restricted")]);
    let change = setting.pick(restricted, LabelNamespace(POD_SECURITY, "baseline"));
    setting.web(json!({})).then(change)
}

fn over_quota(setting: Setting) -> Scenario {
    let shortfall = setting.pick(1, 0);
    let scenario = setting.web(json!({}));
    let quota = quota(&scenario, shortfall);
    scenario.then(ToAdmission(vec![quota]))
}

/// A pod that nothing replaces brings the quota back within its limit, if it goes too.
fn exceeded_quota(setting: Setting) -> Scenario {
    let node = setting.pick(1, 0);
    let scenario = setting.web(json!({})).workload("Pod", "spare", "spare", &[node], json!({}));
    let quota = quota(&scenario, 1);
    scenario.then(ToAdmission(vec![quota]))
}

fn limit_range(setting: Setting) -> Scenario {
    let limits =
        json!([{"type": "Container", "defaultRequest": {"cpu": setting.pick("5", "100m")}}]);
    let range = object("v1", "LimitRange", "defaults", json!({"limits": limits}));
    setting.web(json!({})).then(ToAdmission(vec![Create(range)]))
}

/// The running pods have no limits, and so free none.
fn limit_quota(setting: Setting) -> Scenario {
    let limits = json!([{"type": "Container", "default": {"cpu": "200m"}}]);
    let hard = json!({"limits.cpu": setting.pick("100m", "100")});
    let quota = Create(object("v1", "ResourceQuota", "limits", json!({"hard": hard})));
    let range = Create(object("v1", "LimitRange", "defaults", json!({"limits": limits})));
    setting.web(json!({})).then(ToAdmission(vec![quota])).then(ToAdmission(vec![range]))
}

fn deleted_account(setting: Setting) -> Scenario {
    let account =
        |name| json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}});
    let change = setting.pick(ToAdmission(vec![Delete(account(WEB))]), Delete(account("unused")));
    setting
        .web(json!({"serviceAccountName": WEB}))
        .needs(account(WEB))
        .needs(account("unused"))
        .then(change)
}

fn deleted_priority_class(setting: Setting) -> Scenario {
    let delete = |name| Delete(object("scheduling.k8s.io/v1", "PriorityClass", name, json!({})));
    let change = setting.pick(ToAdmission(vec![delete("@-web")]), delete("@-unused"));
    let scenario = setting.web(json!({"priorityClassName": "@-web"}));
    scenario.priority(WEB, 0, "Never").priority("unused", 0, "Never").then(change)
}

/// The near miss refuses everyone but the controllers, and so the rehearsal has to act as them.
fn admission_policy(setting: Setting) -> Scenario {
    const API: &str = "admissionregistration.k8s.io/v1";
    let allowed = setting.pick("false", "request.userInfo.username.endsWith('-controller')");
    let constraints = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "@"}},
        "resourceRules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
    });
    let policy = json!({"matchConstraints": constraints, "validations": [{"expression": allowed}]});
    let binding = json!({"policyName": "@", "validationActions": ["Deny"]});
    setting.web(json!({})).then(ToAdmission(vec![
        Create(object(API, "ValidatingAdmissionPolicy", "@", policy)),
        Create(object(API, "ValidatingAdmissionPolicyBinding", "@", binding)),
    ]))
}
