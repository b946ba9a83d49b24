//! Ways in which a replacement is not made or a pod never goes, each with a near miss.

use serde_json::{Value, json};

use super::changes::Change::{self, *};
use super::changes::WEB;
use super::scenario::*;
use crate::support::ATTACHES_VOLUMES;
use crate::support::foreign_webhook::HOOK;
use crate::support::objects::{merged, object};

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
    pub needs_rehearsal: bool,
}

const fn readable(name: &'static str, code: &'static str, build: fn(Setting) -> Scenario) -> Trap {
    Trap { name, build, ending: "hangs pending", code, needs_rehearsal: false }
}

const fn rehearsed(name: &'static str, code: &'static str, build: fn(Setting) -> Scenario) -> Trap {
    Trap { needs_rehearsal: true, ..readable(name, code, build) }
}

pub const TRAPS: [Trap; 29] = [
    readable("new-revision", "unschedulable", new_revision),
    readable("resized", "unschedulable", resized),
    readable("gate", "scheduling-gate", gate),
    readable("replica-failure", "replica-failure", replica_failure),
    Trap { ending: "finishes job-failed", ..readable("backoff", "pod-lost", backoff) },
    readable("zone-label", "unschedulable", zone_label),
    readable("attachment-limit", "unschedulable", attachment_limit),
    readable("one-node-volume", "volume-in-use", one_node_volume),
    readable("one-pod-volume", "unschedulable", one_pod_volume),
    readable("deleted-claim", "claim-deleted", deleted_claim),
    readable("ephemeral", "unschedulable", ephemeral),
    Trap { ending: "hangs", ..readable("finalizer", "stuck-terminating", finalizer) },
    Trap { ending: "hangs", ..readable("unreachable", "node-unreachable", unreachable) },
    readable("creation-webhook", "webhook-down", creation_webhook),
    readable("eviction-webhook", "webhook-down", eviction_webhook),
    readable("deletion-webhook", "webhook-down", deletion_webhook),
    readable("binding-webhook", "webhook-down", |setting| {
        start_webhook(setting, ("CREATE", "pods/binding"))
    }),
    readable("status-webhook", "webhook-down", |setting| {
        start_webhook(setting, ("UPDATE", "pods/status"))
    }),
    readable("edited-template", "unschedulable", edited_template),
    Trap { ending: "hangs", ..readable("relabelled", "budget-not-met", relabelled) },
    readable("dead-node", "node-unreachable", dead_node),
    rehearsed("limit-quota", "admission-refused", limit_quota),
    rehearsed("pod-security", "admission-refused", pod_security),
    rehearsed("quota", "admission-refused", over_quota),
    rehearsed("limit-range", "unschedulable", limit_range),
    rehearsed("account", "admission-refused", deleted_account),
    rehearsed("priority-class", "admission-refused", deleted_priority_class),
    rehearsed("admission-policy", "admission-refused", admission_policy),
    Trap { ending: "hangs", ..rehearsed("refused-eviction", "eviction-refused", refused_eviction) },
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
