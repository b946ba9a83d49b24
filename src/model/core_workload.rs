//! Decodes Kubernetes' own kinds of workload.

use std::time::Duration;

use compact_str::CompactString;
use serde::{Deserialize, Deserializer};

use super::job::{FailurePolicy, Retries};
use super::node::Condition;
use super::workload::Stateful;
use super::{
    Annotations, Kind, Labels, Meta, Phase, PodSpec, RELEASED_HASH, Resources, Selector, Sizing,
    Surge, TEMPLATE_HASH_LABEL, Workload,
};

pub(super) fn decode<'de, D: Deserializer<'de>>(kind: Kind, from: D) -> Result<Workload, D::Error> {
    if kind == Kind::POD {
        let WireWorkload { metadata: mut meta, mut spec, status } =
            WireWorkload::<PodSpec, PodStatus>::deserialize(from)?;
        meta.was_resized |= status.reserve_for_resize(&mut spec);
        let is_ready = Condition::find(&status.conditions, "Ready") == Some(true);
        let phase = status.phase;
        let start_seconds = status.start_seconds();
        return Ok(Workload {
            meta,
            spec,
            replicas: 1,
            phase,
            is_ready,
            start_seconds,
            nominated_node: status.nominated_node_name.filter(|name| !name.is_empty()),
            ..Workload::default()
        });
    }
    let WireWorkload { metadata: meta, spec, status } =
        WireWorkload::<ControllerSpec, ControllerStatus>::deserialize(from)?;
    let spec = match spec.job_template {
        Some(job) => job.spec,
        None => spec,
    };
    let condition = |name| {
        status.conditions.iter().find(|found| found.r#type == name && found.status == "True")
    };
    let has_ended = |name| condition(name).is_some();
    let creation_failure = condition("ReplicaFailure")
        .filter(|failure| failure.reason != "FailedDelete")
        .map(|failure| failure.message.as_str().into());
    let is_finished = kind == Kind::JOB && (has_ended("Complete") || has_ended("Failed"));
    let replicas = match kind.shape().map(|shape| shape.sizing) {
        Some(Sizing::OnEachNode) => status.desired_number_scheduled,
        _ if kind == Kind::JOB && (is_finished || spec.suspend) => 0,
        Some(Sizing::Parallelism) => {
            spec.parallelism.unwrap_or(1).min(spec.completions.unwrap_or(u32::MAX))
        }
        _ => spec.replicas.unwrap_or(1),
    };
    let stateful = (kind == Kind::STATEFUL_SET).then(|| Stateful {
        claim_templates: spec
            .volume_claim_templates
            .into_iter()
            .map(|claim| claim.metadata.id.name)
            .collect(),
        starts_in_order: spec.pod_management_policy != "Parallel",
        updates_on_delete: spec.update_strategy.r#type == "OnDelete",
        first_ordinal: spec.ordinals.start,
        partition: spec.update_strategy.rolling_update.partition,
        outgoing_revision: Some(status.current_revision)
            .filter(|current| *current != status.update_revision),
        latest_revision: status.update_revision,
    });
    let retries = Retries {
        policy: spec.pod_failure_policy,
        limit: spec.backoff_limit.map(i32::unsigned_abs),
        limit_per_index: spec.backoff_limit_per_index,
        failed_pods: status.failed,
    };
    Ok(Workload {
        meta,
        spec: spec.template.spec,
        template: Some(spec.template.metadata),
        replicas,
        omits_replicas: kind.has_replicas() && spec.replicas.is_none(),
        stateful: stateful.map(Box::new),
        custom: None,
        evictions_survived: retries.evictions_survived().filter(|_| kind == Kind::JOB),
        creation_failure,
        phase: if is_finished { Phase::Finished } else { Phase::Running },
        is_ready: false,
        start_seconds: None,
        nominated_node: None,
        is_paused: spec.paused,
        surge: Surge::of(&spec.strategy),
        min_ready_seconds: spec.min_ready_seconds,
        adopts: adopting_selector(kind, &spec.selector).map(Box::new),
        successor: None,
    })
}

/// It takes any value, since a selector is no cause to refuse a manifest.
fn adopting_selector(kind: Kind, selector: &serde_json::Value) -> Option<Selector> {
    let parsed = if kind == Kind::REPLICATION_CONTROLLER {
        Selector::new(Labels::deserialize(selector).ok()?, Vec::new()).ok()?
    } else if kind == Kind::REPLICA_SET || kind == Kind::DAEMON_SET {
        Selector::deserialize(selector).ok()?
    } else {
        return None;
    };
    let excludes_released = parsed.requirements().iter().any(|requirement| {
        requirement.key == TEMPLATE_HASH_LABEL && !requirement.allows(Some(RELEASED_HASH))
    });
    (!excludes_released && !parsed.is_empty()).then_some(parsed)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireWorkload<Spec: Default, Status: Default> {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    phase: Phase,
    conditions: Vec<Condition>,
    nominated_node_name: Option<Box<str>>,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: CompactString,
    allocated_resources: Resources,
    resources: Option<Actual>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Actual {
    requests: Resources,
}

impl PodStatus {
    /// A pod that turned ready later than this had been ready before.
    const LONGEST_START: Duration = Duration::from_secs(3600);

    /// In mid-resize a pod holds the largest of its wanted, allocated and actual requests. A wish that
    /// its node can never meet does not count. Returns whether that changes the spec.
    fn reserve_for_resize(&self, spec: &mut PodSpec) -> bool {
        let is_infeasible = self.conditions.iter().any(|condition| {
            condition.r#type == "PodResizePending" && condition.reason == "Infeasible"
        });
        let mut has_changed = false;
        for status in self.container_statuses.iter().chain(&self.init_container_statuses) {
            let Some(actual) = &status.resources else { continue };
            let held = status.allocated_resources.at_least(&actual.requests);
            spec.requests.change(&status.name, |wanted| {
                let reserved = if is_infeasible {
                    wanted.overlaid_with(&held)
                } else {
                    wanted.at_least(&held)
                };
                has_changed |= reserved != *wanted;
                reserved
            });
        }
        has_changed
    }

    fn start_seconds(&self) -> Option<u16> {
        let [scheduled, ready] =
            ["PodScheduled", "Ready"].map(|name| Condition::true_since(&self.conditions, name));
        let start =
            ready?.duration_since(scheduled?).ok().filter(|&start| start <= Self::LONGEST_START)?;
        start.as_secs().try_into().ok()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ControllerStatus {
    conditions: Vec<ControllerCondition>,
    desired_number_scheduled: u32,
    current_revision: String,
    update_revision: String,
    failed: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ControllerCondition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ControllerSpec {
    replicas: Option<u32>,
    template: Template,
    volume_claim_templates: Vec<ClaimTemplate>,
    job_template: Option<Box<JobTemplate>>,
    parallelism: Option<u32>,
    completions: Option<u32>,
    suspend: bool,
    paused: bool,
    backoff_limit: Option<i32>,
    backoff_limit_per_index: Option<u32>,
    pod_failure_policy: FailurePolicy,
    pod_management_policy: String,
    ordinals: Ordinals,
    update_strategy: UpdateStrategy,
    strategy: serde_json::Value,
    selector: serde_json::Value,
    min_ready_seconds: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdateStrategy {
    r#type: String,
    rolling_update: RollingUpdate,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RollingUpdate {
    partition: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Template {
    pub metadata: TemplateMeta,
    pub spec: PodSpec,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct TemplateMeta {
    pub labels: Labels,
    pub annotations: Annotations,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JobTemplate {
    spec: ControllerSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimTemplate {
    metadata: Meta,
}
