//! Every kind that is or makes pods, in one shape.

use foldhash::HashSet;
use serde::{Deserialize, Deserializer};

use super::node::Condition;
use super::{Annotations, Kind, Labels, Meta, PodSpec, Requirement, Selector, SelectorOperator};

#[derive(Debug, Clone, Default)]
pub struct Workload {
    pub meta: Meta,
    pub spec: PodSpec,
    /// None for a Pod, whose own metadata serves.
    template: Option<TemplateMeta>,
    /// How many pods it runs at once. 0 for a DaemonSet that has not counted its nodes yet.
    pub replicas: u32,
    /// Whether `replicas` is only the default, so that applying it keeps a live workload's size.
    pub omits_replicas: bool,
    pub stateful: Option<Box<Stateful>>,
    /// Whether it is a Job that fails when one of its pods is evicted.
    pub fails_on_eviction: bool,
    pub phase: Phase,
    pub is_ready: bool,
}

/// What only a StatefulSet has.
#[derive(Debug, Clone)]
pub struct Stateful {
    /// The names of its `volumeClaimTemplates`.
    pub claim_templates: Vec<String>,
    /// Whether a pod is created only once all with lower ordinals are ready.
    pub starts_in_order: bool,
    first_ordinal: u32,
    /// During an update, the old revision, from which it still recreates some pods.
    outgoing_revision: Option<String>,
}

/// Of a Pod; a Job can be `Finished` too.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
pub enum Phase {
    Pending,
    #[serde(rename = "Succeeded", alias = "Failed")]
    Finished,
    #[default]
    #[serde(other)]
    Running,
}

/// Which of a workload's pods a selector selects.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    None,
    All,
    /// It depends on the value of a label that the controller gives each pod.
    DependsOnPod,
}

const REVISION_LABEL: &str = "controller-revision-hash";
const POD_NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";
const POD_INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";
const JOB_NAME_LABELS: [&str; 2] = ["job-name", "batch.kubernetes.io/job-name"];

impl Workload {
    pub fn kind(&self) -> Kind {
        self.meta.id.kind
    }

    pub fn is_pod(&self) -> bool {
        self.kind() == Kind::Pod
    }

    pub fn is_batch(&self) -> bool {
        matches!(self.kind(), Kind::Job | Kind::CronJob)
    }

    pub fn pod_labels(&self) -> &Labels {
        self.template.as_ref().map_or(&self.meta.labels, |template| &template.labels)
    }

    pub fn pod_annotations(&self) -> &Annotations {
        self.template.as_ref().map_or(&self.meta.annotations, |template| &template.annotations)
    }

    /// The full path of a field of its pods, such as `spec.tolerations[0]`.
    pub fn pod_path(&self, field: impl std::fmt::Display) -> String {
        let template = match self.kind() {
            Kind::Pod => "",
            Kind::CronJob => "spec.jobTemplate.spec.template.",
            _ => "spec.template.",
        };
        format!("{template}{field}")
    }

    /// Whether its pods run until stopped, and a drain has to move them.
    pub fn is_long_running(&self) -> bool {
        self.spec.restarts_always && !self.is_batch() && !self.meta.belongs_to_node()
    }

    /// Whether its pods end by themselves.
    pub fn is_transient(&self) -> bool {
        self.is_batch() || !self.spec.restarts_always
    }

    /// Whether it made `pod` from an earlier template than the one that it has now.
    pub fn made_from_old_template(&self, pod: &Meta) -> bool {
        let outgoing = self.stateful.as_ref().and_then(|own| own.outgoing_revision.as_deref());
        outgoing.is_some() && outgoing == pod.labels.value(REVISION_LABEL)
    }

    /// The labels that controllers add to its pods, beyond those of the template.
    pub fn generated_labels(&self) -> &'static [&'static str] {
        match self.kind() {
            Kind::Deployment => &["pod-template-hash"],
            Kind::StatefulSet => &[REVISION_LABEL, POD_NAME_LABEL, POD_INDEX_LABEL],
            Kind::DaemonSet => &[REVISION_LABEL, "pod-template-generation"],
            Kind::DeploymentConfig => &["deployment", "deploymentconfig"],
            Kind::Job | Kind::CronJob => &[
                JOB_NAME_LABELS[0],
                JOB_NAME_LABELS[1],
                "controller-uid",
                "batch.kubernetes.io/controller-uid",
            ],
            _ => &[],
        }
    }

    /// Whether a controller of any kind sets this label on pods.
    pub fn is_generated_label(key: &str) -> bool {
        matches!(key, "deployment" | "deploymentconfig" | "pod-template-generation")
            || key.ends_with("-hash")
            || key.ends_with("controller-uid")
            || [POD_NAME_LABEL, POD_INDEX_LABEL].contains(&key)
            || JOB_NAME_LABELS.contains(&key)
    }

    pub fn coverage(&self, selector: &Selector) -> Coverage {
        let mut coverage = Coverage::All;
        for requirement in selector.requirements() {
            match self.meets(requirement) {
                Some(true) => {}
                Some(false) => return Coverage::None,
                None => coverage = Coverage::DependsOnPod,
            }
        }
        coverage
    }

    /// How many of `replicas` pods the selector selects, where that can be known.
    pub fn selected_pods(&self, selector: &Selector, replicas: u32) -> Option<u32> {
        match self.coverage(selector) {
            Coverage::None => Some(0),
            Coverage::All => Some(replicas),
            Coverage::DependsOnPod if replicas == 0 => Some(0),
            Coverage::DependsOnPod => self.selected_ordinals(selector, replicas),
        }
    }

    /// Looks only at the ordinals that the selector names, so that the size costs no time.
    fn selected_ordinals(&self, selector: &Selector, replicas: u32) -> Option<u32> {
        let first = self.stateful.as_ref()?.first_ordinal;
        let ordinals = first..first.saturating_add(replicas);
        let mut included: Option<HashSet<u32>> = None;
        let mut excluded = HashSet::default();
        for requirement in
            selector.requirements().iter().filter(|&requirement| self.meets(requirement).is_none())
        {
            let prefix = match requirement.key.as_str() {
                POD_NAME_LABEL => format!("{}-", self.meta.id.name),
                POD_INDEX_LABEL => String::new(),
                _ => return None,
            };
            let ordinal = |value: &String| {
                let digits = value.strip_prefix(&prefix)?;
                digits
                    .parse()
                    .ok()
                    .filter(|n: &u32| ordinals.contains(n) && n.to_string() == digits)
            };
            let named = requirement.values().iter().filter_map(ordinal);
            if requirement.operator == SelectorOperator::In {
                let is_included = |n: &u32| included.as_ref().is_none_or(|all| all.contains(n));
                included = Some(named.filter(is_included).collect());
            } else {
                excluded.extend(named);
            }
        }
        let selected = match included {
            Some(included) => included.difference(&excluded).count(),
            None => ordinals.len() - excluded.len(),
        };
        selected.try_into().ok()
    }

    /// None where it depends on the pod.
    fn meets(&self, requirement: &Requirement) -> Option<bool> {
        let key = requirement.key.as_str();
        let written = self.pod_labels().value(key);
        if written.is_some() || !self.generated_labels().contains(&key) {
            return Some(requirement.allows(written));
        }
        let holds_name = key == "deploymentconfig"
            || (self.kind() == Kind::Job && JOB_NAME_LABELS.contains(&key));
        let ignores_value = matches!(
            requirement.operator,
            SelectorOperator::Exists | SelectorOperator::DoesNotExist
        );
        (holds_name || ignores_value).then(|| requirement.allows(Some(&self.meta.id.name)))
    }

    pub(super) fn decode<'de, D: Deserializer<'de>>(kind: Kind, from: D) -> Result<Self, D::Error> {
        if kind == Kind::Pod {
            let WireWorkload { metadata: meta, spec, status } = WireWorkload::deserialize(from)?;
            let is_ready = Condition::find(&status.conditions, "Ready") == Some(true);
            let phase = status.phase;
            return Ok(Self { meta, spec, replicas: 1, phase, is_ready, ..Self::default() });
        }
        let WireWorkload { metadata: meta, spec, status } =
            WireWorkload::<ControllerSpec>::deserialize(from)?;
        let spec = match spec.job_template {
            Some(job) => job.spec,
            None => spec,
        };
        let has_ended = |name| Condition::find(&status.conditions, name) == Some(true);
        let is_finished = kind == Kind::Job && (has_ended("Complete") || has_ended("Failed"));
        let replicas = match kind {
            Kind::DaemonSet => status.desired_number_scheduled,
            Kind::Job if is_finished || spec.suspend => 0,
            Kind::Job | Kind::CronJob => {
                spec.parallelism.unwrap_or(1).min(spec.completions.unwrap_or(u32::MAX))
            }
            _ => spec.replicas.unwrap_or(1),
        };
        let stateful = (kind == Kind::StatefulSet).then(|| Stateful {
            claim_templates: spec
                .volume_claim_templates
                .into_iter()
                .map(|own| own.metadata.id.name)
                .collect(),
            starts_in_order: spec.pod_management_policy != "Parallel",
            first_ordinal: spec.ordinals.start,
            outgoing_revision: Some(status.current_revision)
                .filter(|own| *own != status.update_revision),
        });
        let ignores_eviction = spec.pod_failure_policy.rules.iter().any(|rule| {
            rule.action == "Ignore"
                && rule.on_pod_conditions.iter().any(|own| own.r#type == "DisruptionTarget")
        });
        Ok(Self {
            meta,
            spec: spec.template.spec,
            template: Some(spec.template.metadata),
            replicas,
            omits_replicas: kind.is_scalable() && spec.replicas.is_none(),
            stateful: stateful.map(Box::new),
            fails_on_eviction: spec.backoff_limit == Some(0) && !ignores_eviction,
            phase: if is_finished { Phase::Finished } else { Phase::Running },
            is_ready: false,
        })
    }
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
struct Template {
    metadata: TemplateMeta,
    spec: PodSpec,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct TemplateMeta {
    labels: Labels,
    annotations: Annotations,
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
