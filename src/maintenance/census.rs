//! A workload's pods, counted just now.

use std::fmt;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::api::{CallError, Cluster, Pod, Stored};
use super::release::Release;
use crate::model::{Kind, ObjectId, Workload};
use crate::text::clip;

/// Of a message that is quoted from a pod's status.
const QUOTE_CHARS: usize = 300;

/// What a pod is a replica of, as far as the pod itself tells. A rollout does not change it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WorkloadName {
    pub namespace: String,
    group: String,
    kind: String,
    pub name: String,
}

/// How many ready pods a workload is to have, unless it is scaled below that.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    #[serde(flatten)]
    pub workload: WorkloadName,
    pub ready: u32,
}

pub struct Census {
    /// None if it is gone or cannot be read.
    pub controller: Option<Stored<Workload>>,
    /// None if it is not known. A workload that is gone has 0.
    pub replicas: Option<u32>,
    /// The uids of its ready pods, without released ones.
    pub ready: HashSet<String>,
    pub has_released_pod: bool,
    /// What its newest unready pod is waiting for, or why there is no such pod.
    trouble: Option<String>,
}

impl WorkloadName {
    pub fn of(pod: &Pod) -> Self {
        let meta = &pod.model.meta;
        let named = |group: &str, kind: &str, name: &str| Self {
            namespace: meta.id.namespace.clone(),
            group: group.to_owned(),
            kind: kind.to_owned(),
            name: name.to_owned(),
        };
        let of_kind = |kind: Kind, name| named(kind.group(), kind.name(), name);
        if let Some(release) = meta.is_released().then(|| Release::of(pod).ok()).flatten() {
            of_kind(Kind::DEPLOYMENT, &release.deployment)
        } else if let Some((kind, name)) = meta.presumed_grandparent() {
            of_kind(kind, name)
        } else if let Some(owner) = meta.controller() {
            named(owner.group(), &owner.kind, &owner.name)
        } else {
            of_kind(Kind::POD, &meta.id.name)
        }
    }

    pub fn as_deployment(&self) -> Option<ObjectId> {
        let is_deployment =
            self.group == Kind::DEPLOYMENT.group() && self.kind == Kind::DEPLOYMENT.name();
        is_deployment.then(|| ObjectId::new(Kind::DEPLOYMENT, &self.namespace, &self.name))
    }
}

impl fmt::Display for WorkloadName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

impl Census {
    pub fn count_ready(&self) -> u32 {
        self.ready.len().try_into().unwrap_or(u32::MAX)
    }

    /// The Deployment, and how many ready pods it has once `pod` is replaced. None if releasing
    /// `pod` would bring no replacement, as when the ReplicaSet has too many pods already.
    pub fn if_released(&self, pod: &Pod) -> Option<(&Stored<Workload>, u32)> {
        let ready = self.count_ready() + u32::from(!self.ready.contains(pod.uid()));
        Some((self.controller.as_ref()?, ready)).filter(|_| self.replicas >= Some(ready))
    }

    /// None if the goal is met. Otherwise, how far it is and why.
    pub fn shortfall(&self, goal: u32) -> Option<String> {
        let (ready, goal) = (self.count_ready(), goal.min(self.replicas.unwrap_or(goal)));
        let trouble = self.trouble.as_ref().map(|trouble| format!(": {trouble}"));
        (ready < goal).then(|| format!("{ready} of {goal} ready{}", trouble.unwrap_or_default()))
    }
}

impl Cluster {
    pub(super) async fn census(&self, name: &WorkloadName) -> Result<Census, CallError> {
        let kind = self.kinds.identify(&name.group, &name.kind).filter(|kind| kind.has_replicas());
        let (controller, replicas) = match kind {
            None => (None, None),
            Some(kind) => {
                match self.workload(&ObjectId::new(kind, &name.namespace, &name.name)).await {
                    Ok(Some(found)) if !found.model.meta.is_terminating => {
                        let replicas = found.model.replicas;
                        (Some(found), Some(replicas))
                    }
                    Ok(_) => (None, Some(0)),
                    // Its pods can still be counted.
                    Err(error)
                        if kind != Kind::DEPLOYMENT
                            && (error.is_lasting || error.code == Some(403)) =>
                    {
                        (None, None)
                    }
                    Err(error) => return Err(error),
                }
            }
        };
        let selector = controller.as_ref().map(label_selector).unwrap_or_default();
        let mut pods = self.pods_labelled(Some(&name.namespace), &selector).await?;
        pods.retain(|pod| pod.model.is_active_pod() && WorkloadName::of(pod) == *name);
        let (released, owned): (Vec<_>, Vec<_>) =
            pods.iter().partition(|pod| pod.is_in_hand_over());
        let (ready, unready): (Vec<&Pod>, Vec<_>) =
            owned.into_iter().partition(|pod| pod.is_serving());
        let newest = unready.into_iter().max_by_key(|pod| &pod.metadata.creation_timestamp);
        let failure = || controller.as_ref()?.model.creation_failure.as_deref().map(String::from);
        Ok(Census {
            trouble: newest.map(trouble_of).or_else(failure).map(|text| clip(&text, QUOTE_CHARS)),
            ready: ready.into_iter().map(|pod| pod.uid().to_owned()).collect(),
            has_released_pod: !released.is_empty(),
            controller,
            replicas,
        })
    }
}

/// It only narrows the list. Other workloads' pods can match too.
fn label_selector(controller: &Stored<Workload>) -> String {
    let labels = controller.spec["selector"]["matchLabels"].as_object().into_iter().flatten();
    let terms = labels.filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?)));
    Vec::from_iter(terms).join(",")
}

fn trouble_of(pod: &Pod) -> String {
    let items = |field: &str| pod.status[field].as_array().into_iter().flatten();
    let unscheduled = items("conditions")
        .find(|condition| condition["type"] == "PodScheduled" && condition["status"] == "False");
    let mut containers = items("initContainerStatuses").chain(items("containerStatuses"));
    let waiting = containers.find_map(|container| container["state"]["waiting"]["reason"].as_str());
    let name = &pod.model.meta.id.name;
    match (unscheduled.and_then(|condition| condition["message"].as_str()), waiting) {
        // The scheduler's first sentence counts the nodes, and the rest is about preemption.
        (Some(message), _) => {
            format!("{name} has no node ({})", message.split(". ").next().unwrap_or_default())
        }
        (None, Some(reason)) => format!("{name} is in {reason}"),
        (None, None) => format!("{name} is not ready yet"),
    }
}
