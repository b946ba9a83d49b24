//! What happens to a scenario after its pods have started, and before it is drained.

use serde_json::{Value, json};

use super::stage::Stage;
use crate::support::api::{collection, has_condition, name, object_path, pod_path};
use crate::support::foreign_webhook::ForeignWebhook;
use crate::support::objects::merged;
use crate::support::{ATTACHMENTS, wait_for, wait_until};

/// Changes that concern one workload concern the one with this name.
pub const WEB: &str = "web";
/// A controller waits 5 ms after a failure, and twice as long after each further one, up to 1,000 s.
const FAILURES_TO_LONGEST_BACKOFF: usize = 18;

#[derive(Debug, Clone)]
pub enum Change {
    Create(Value),
    Delete(Value),
    LabelNamespace(&'static str, &'static str),
    PatchNamespace(Value),
    PatchWorkload(Value),
    /// Asks for one more replica, which admission refuses again and again.
    FailToScaleUp,
    ShrinkPodsInPlace,
    /// Binds the ephemeral volume of its nth pod to the volume `@-old-n`.
    BindEphemeralClaims,
    /// Its pods started before their node existed, and so without the attachment.
    AttachVolume,
    /// Changes the pod of this name, or one of its subresources.
    PatchPod(&'static str, Value),
    DeletePodWithFinalizer(&'static str),
    LoseNode(usize),
    /// The operation and resource that it covers, and further fields.
    RegisterWebhook((&'static str, &'static str), Value),
    /// Makes these changes, and waits until admission answers differently for a pod of the workload.
    ToAdmission(Vec<Change>),
}

impl Stage<'_> {
    pub fn apply(&self, change: &Change) {
        let api = &self.plane.api;
        let patch =
            |path: &str, patch: Value| api.call("PATCH", path, &self.named(&patch)).unwrap();
        match change {
            Change::Create(object) => drop(self.create(object)),
            Change::Delete(object) => {
                api.call("DELETE", &object_path(self.name, &self.named(object)), &Value::Null)
                    .unwrap();
            }
            Change::LabelNamespace(key, value) => {
                patch(
                    &format!("/api/v1/namespaces/{}", self.name),
                    json!({"metadata": {"labels": {*key: value}}}),
                );
            }
            Change::PatchNamespace(change) => {
                drop(patch(&format!("/api/v1/namespaces/{}", self.name), change.clone()))
            }
            Change::PatchWorkload(change) => {
                let generation =
                    patch(&self.web_path(), change.clone())["metadata"]["generation"].take();
                wait_until("the controller", || {
                    api.get(&self.web_path())["status"]["observedGeneration"] == generation
                });
            }
            Change::FailToScaleUp => {
                patch(&self.web_path(), json!({"spec": {"replicas": self.web_pods().len() + 1}}));
                wait_until("the failure", || {
                    has_condition(&api.get(&self.web_path()), "ReplicaFailure", "True")
                });
                (0..FAILURES_TO_LONGEST_BACKOFF).for_each(|_| self.hurry_controllers());
            }
            Change::ShrinkPodsInPlace => {
                for pod in self.web_pods() {
                    let mut containers = pod["spec"]["containers"].clone();
                    containers[0]["resources"] =
                        json!({"requests": {"cpu": "10m"}, "limits": {"cpu": "10m"}});
                    patch(
                        &format!("{}/resize", pod_path(&pod)),
                        json!({"spec": {"containers": containers}}),
                    );
                }
            }
            Change::BindEphemeralClaims => {
                for (index, pod) in self.web_pods().iter().enumerate() {
                    let path = format!(
                        "/api/v1/namespaces/{}/persistentvolumeclaims/{}-data",
                        self.name,
                        name(pod)
                    );
                    wait_until("the claim", || api.call("GET", &path, &Value::Null).is_ok());
                    patch(&path, json!({"spec": {"volumeName": format!("@-old-{index}")}}));
                    wait_until("the claim to be bound", || {
                        api.get(&path)["status"]["phase"] == "Bound"
                    });
                }
            }
            Change::AttachVolume => {
                // The controller overlooks a pod that it sees before its node or its claim, and would
                // detach the volume from under it.
                let nudge =
                    || self.web_pods().iter().for_each(|pod| drop(api.nudge(&pod_path(pod))));
                let attachment = wait_for("the attachment", || {
                    nudge();
                    let mut attachments = api.list(ATTACHMENTS).into_iter();
                    attachments.find(|found| {
                        found["spec"]["nodeName"] == format!("{}-0", self.name)
                            && found["spec"]["source"]["persistentVolumeName"]
                                == format!("{}-{WEB}", self.name)
                    })
                });
                nudge();
                patch(
                    &format!("{ATTACHMENTS}/{}/status", name(&attachment)),
                    json!({"status": {"attached": true}}),
                );
            }
            Change::PatchPod(pod, change) => {
                patch(&format!("/api/v1/namespaces/{}/pods/{pod}", self.name), change.clone());
            }
            Change::DeletePodWithFinalizer(pod) => {
                let path = format!("/api/v1/namespaces/{}/pods/{pod}", self.name);
                patch(&path, json!({"metadata": {"finalizers": ["example.com/hold"]}}));
                api.call("DELETE", &path, &Value::Null).unwrap();
                wait_until("the kubelet", || {
                    api.get(&path)["metadata"]["deletionGracePeriodSeconds"] == 0
                });
            }
            Change::LoseNode(index) => {
                let lost =
                    json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
                let path = format!("/api/v1/nodes/{}-{index}", self.name);
                patch(&format!("{path}/status"), lost);
                wait_until("the node's taint", || {
                    api.get(&path)["spec"].to_string().contains("unreachable")
                });
            }
            Change::RegisterWebhook(write, extra) => {
                let webhook = ForeignWebhook::start(api, self.name, *write, extra.clone());
                wait_until("the API server to call the webhook", || {
                    self.try_every_write();
                    !webhook.requests.lock().is_empty()
                });
                *self.webhook.lock() = Some(webhook);
            }
            Change::ToAdmission(changes) => {
                let before = self.admission_of_web();
                changes.iter().for_each(|change| self.apply(change));
                wait_for("admission to notice", || {
                    let is_settled = |now: &String| !now.contains("status unknown for quota");
                    Some(self.admission_of_web()).filter(|now| *now != before && is_settled(now))
                });
            }
        }
    }

    fn try_every_write(&self) {
        let (api, pod) = (&self.plane.api, &self.web_pods()[0]);
        let dry_run = |subresource| format!("{}{subresource}?dryRun=All", pod_path(pod));
        let binding = json!({"metadata": {"name": name(pod)}, "target": {"name": "none"}});
        let _ = self.admission_of_web();
        let _ = api.evict(pod, "?dryRun=All");
        let _ = api.call("DELETE", &dry_run(""), &json!({"dryRun": ["All"]}));
        let _ = api.call("POST", &dry_run("/binding"), &binding);
        let _ = api.call("PATCH", &dry_run("/status"), &json!({"status": {"message": "probe"}}));
    }

    fn web(&self) -> Value {
        let mut workloads = self.scenario.workloads.iter().map(|(workload, _)| workload);
        self.named(workloads.find(|workload| name(workload) == WEB).unwrap())
    }

    fn web_path(&self) -> String {
        object_path(self.name, &self.web())
    }

    fn web_pods(&self) -> Vec<Value> {
        self.pods().into_iter().filter(|pod| pod["metadata"]["labels"]["workload"] == WEB).collect()
    }

    /// The refusal, or the resources that the pod is admitted with.
    fn admission_of_web(&self) -> String {
        let identity = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe"}});
        let pod = merged(self.web()["spec"]["template"].take(), identity);
        match self.plane.api.call(
            "POST",
            &format!("{}?dryRun=All", collection(self.name, &pod)),
            &pod,
        ) {
            Ok(admitted) => admitted["spec"]["containers"][0]["resources"].to_string(),
            Err((_, message)) => message,
        }
    }
}
