//! Decodes Kubernetes' own kinds of workload.

use serde::{Deserialize, Deserializer};

use super::node::Condition;
use super::workload::Stateful;
use super::{Annotations, Kind, Labels, Meta, Phase, PodSpec, Sizing, Workload};

pub(super) fn decode<'de, D: Deserializer<'de>>(kind: Kind, from: D) -> Result<Workload, D::Error> {
    if kind == Kind::POD {
        let WireWorkload { metadata: meta, spec, status } = WireWorkload::deserialize(from)?;
        let is_ready = Condition::find(&status.conditions, "Ready") == Some(true);
        let phase = status.phase;
        return Ok(Workload { meta, spec, replicas: 1, phase, is_ready, ..Workload::default() });
    }
    let WireWorkload { metadata: meta, spec, status } =
        WireWorkload::<ControllerSpec>::deserialize(from)?;
    let spec = match spec.job_template {
        Some(job) => job.spec,
        None => spec,
    };
    let has_ended = |name| Condition::find(&status.conditions, name) == Some(true);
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
        first_ordinal: spec.ordinals.start,
        outgoing_revision: Some(status.current_revision)
            .filter(|current| *current != status.update_revision),
    });
    let ignores_eviction = spec.pod_failure_policy.rules.iter().any(|rule| {
        rule.action == "Ignore"
            && rule.on_pod_conditions.iter().any(|condition| condition.r#type == "DisruptionTarget")
    });
    Ok(Workload {
        meta,
        spec: spec.template.spec,
        template: Some(spec.template.metadata),
        replicas,
        omits_replicas: kind.has_replicas() && spec.replicas.is_none(),
        stateful: stateful.map(Box::new),
        custom: None,
        fails_on_eviction: spec.backoff_limit == Some(0) && !ignores_eviction,
        phase: if is_finished { Phase::Finished } else { Phase::Running },
        is_ready: false,
    })
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireWorkload<Spec: Default> {
    metadata: Meta,
    spec: Spec,
    status: WorkloadStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadStatus {
    phase: Phase,
    conditions: Vec<Condition>,
    desired_number_scheduled: u32,
    current_revision: String,
    update_revision: String,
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
    backoff_limit: Option<i32>,
    pod_failure_policy: FailurePolicy,
    pod_management_policy: String,
    ordinals: Ordinals,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FailurePolicy {
    rules: Vec<FailureRule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FailureRule {
    action: String,
    on_pod_conditions: Vec<Condition>,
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
