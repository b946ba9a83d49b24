//! Every kind that is or makes pods, in one shape.

use foldhash::HashSet;
use serde::Deserialize;
use serde_json::json;

use super::core_workload::TemplateMeta;
use super::kind::{JOB_NAME_LABELS, POD_INDEX_LABEL, POD_NAME_LABEL, REVISION_LABEL};
use super::{
    Annotations, Kind, Kinds, Labels, Meta, ObjectId, PodSpec, Reference, Requirement, Selector,
    SelectorOperator, Sizing, Surge, VolumeSource,
};

#[derive(Debug, Clone, Default)]
pub struct Workload {
    pub meta: Meta,
    pub spec: PodSpec,
    /// None for a Pod, whose own metadata serves.
    pub(super) template: Option<TemplateMeta>,
    /// How many pods it runs at once. 0 for a DaemonSet that has not counted its nodes yet.
    pub replicas: u32,
    /// Whether `replicas` is only the default, so that applying it keeps a live workload's size.
    pub omits_replicas: bool,
    pub stateful: Option<Box<Stateful>>,
    pub(super) custom: Option<Box<Custom>>,
    /// For a Job that counts evictions as failures: how many more it can take.
    pub evictions_survived: Option<u32>,
    /// The message of a `ReplicaFailure` condition.
    pub creation_failure: Option<Box<str>>,
    pub phase: Phase,
    pub is_ready: bool,
    /// How long a Pod took from getting a node to being ready.
    pub start_seconds: Option<u16>,
    /// The node on which the scheduler is making room for a Pending pod.
    pub nominated_node: Option<Box<str>>,
    /// Whether it is a Deployment that rolls out no change.
    pub(super) is_paused: bool,
    pub surge: Surge,
    pub min_ready_seconds: u32,
    /// The selector of a controller that would adopt a released pod. None for a ReplicaSet that
    /// keeps to one `pod-template-hash`, as a Deployment's do.
    pub adopts: Option<Box<Selector>>,
    /// In a what-if, the different pod that will replace this one.
    pub successor: Option<Box<Workload>>,
}

/// What only a StatefulSet has.
#[derive(Debug, Clone)]
pub struct Stateful {
    /// The names of its `volumeClaimTemplates`.
    pub claim_templates: Vec<String>,
    /// Whether a pod is created only once all with lower ordinals are ready.
    pub starts_in_order: bool,
    /// Whether a pod gets a new template only when something else deletes it.
    pub updates_on_delete: bool,
    pub first_ordinal: u32,
    /// This many pods, from the first ordinal, stay at the old revision.
    pub(super) partition: u32,
    /// Empty in a manifest.
    pub(super) latest_revision: String,
    /// During an update, the old revision, from which it still recreates some pods.
    pub(super) outgoing_revision: Option<String>,
}

/// What only a custom resource has.
#[derive(Debug, Clone)]
pub(super) struct Custom {
    pub replicas_per_shard: Option<u32>,
    pub template_ref: Option<Reference>,
    pub has_own_budget: bool,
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

impl Workload {
    pub fn kind(&self) -> Kind {
        self.meta.id.kind
    }

    pub fn is_pod(&self) -> bool {
        self.kind() == Kind::POD
    }

    pub fn is_batch(&self) -> bool {
        self.kind().is_sized_by(Sizing::Parallelism)
    }

    pub fn pod_labels(&self) -> &Labels {
        self.template.as_ref().map_or(&self.meta.labels, |template| &template.labels)
    }

    pub fn pod_annotations(&self) -> &Annotations {
        self.template.as_ref().map_or(&self.meta.annotations, |template| &template.annotations)
    }

    /// The full path of a field of its pods, such as `spec.tolerations[0]`. None for a field that
    /// the workload's kind gives no way to set.
    pub fn pod_path(&self, field: &str) -> Option<String> {
        let shape = self.kind().shape()?;
        match shape.template_path {
            Some("") => Some(field.to_owned()),
            Some(template) => Some(format!("{template}.{field}")),
            None => shape.declaration?.pod_fields.iter().find_map(|(known, path)| {
                Some(format!("{}{}", path.as_str(), field.strip_prefix(known.path())?))
            }),
        }
    }

    pub fn size_path(&self) -> &'static str {
        self.kind().shape().map_or("", |shape| shape.size_path)
    }

    /// How many pods each unit of its `/scale` stands for. A Prometheus is scaled by shards.
    pub fn pods_per_scale(&self) -> u32 {
        self.custom.as_ref().and_then(|custom| custom.replicas_per_shard).unwrap_or(1)
    }

    pub fn shards(&self) -> u32 {
        let per_shard = self.custom.as_ref().and_then(|custom| custom.replicas_per_shard);
        per_shard.and_then(|replicas| self.replicas.checked_div(replicas)).unwrap_or(1).max(1)
    }

    /// The workload whose template it runs, if it has none of its own.
    pub fn template_ref(&self) -> Option<&Reference> {
        self.custom.as_ref()?.template_ref.as_ref()
    }

    /// Whether its operator makes a budget that always keeps one of its pods.
    pub fn has_own_budget(&self) -> bool {
        self.custom.as_ref().is_some_and(|custom| custom.has_own_budget)
    }

    /// Whether its pods run until stopped, and a drain has to move them.
    pub fn is_long_running(&self) -> bool {
        self.spec.restarts_always && !self.is_batch() && !self.meta.belongs_to_node()
    }

    /// Whether it is a Pod that has neither finished nor been deleted.
    pub fn is_active_pod(&self) -> bool {
        self.is_pod() && self.phase != Phase::Finished && !self.meta.is_terminating
    }

    /// Whether its pods end by themselves.
    pub fn is_transient(&self) -> bool {
        self.is_batch() || !self.spec.restarts_always
    }

    /// Whether it made `pod` from an earlier template than the one that it has now.
    pub fn made_from_old_template(&self, pod: &Meta) -> bool {
        let outgoing =
            self.stateful.as_ref().and_then(|stateful| stateful.outgoing_revision.as_deref());
        outgoing.is_some() && outgoing == pod.labels.value(REVISION_LABEL)
    }

    /// An object that it would make from its template: a Pod, or a controller between the two.
    pub fn child(&self, kind: Kind, name: &str, kinds: Kinds) -> Self {
        let (parent, is_pod) = (&self.meta.id, kind == Kind::POD);
        let api_version = format!("{}/v1", parent.kind.group());
        let owner = json!({"apiVersion": api_version.trim_start_matches('/'), "kind": parent.kind.name(), "name": parent.name, "controller": true});
        let metadata =
            json!({"name": name, "namespace": parent.namespace, "ownerReferences": [owner]});
        let mut meta = Meta::deserialize(metadata).unwrap_or_default();
        (meta.labels, meta.annotations) =
            (self.pod_labels().clone(), self.pod_annotations().clone());
        meta.set_kind(kind, kinds);
        let (template, replicas) =
            if is_pod { (None, 1) } else { (self.template.clone(), self.replicas) };
        Self { meta, spec: self.spec.clone(), template, replicas, ..Self::default() }
    }

    /// For a StatefulSet's Pod.
    pub fn ordinal(&self) -> Option<u32> {
        self.meta.id.name.rsplit('-').next()?.parse().ok()
    }

    /// Whether it would recreate `pod` from an old revision, and not from its present template.
    pub fn holds_back(&self, pod: &Self) -> bool {
        self.old_revision_for(pod).is_some()
    }

    /// That need not be the one which the pod has, if the partition was raised since.
    fn old_revision_for(&self, pod: &Self) -> Option<&str> {
        let outgoing = self.stateful.as_ref()?.outgoing_revision.as_deref();
        outgoing.filter(|name| !name.is_empty() && self.keeps_old_template_for(pod))
    }

    /// Whether a change of its template leaves the pod out, because of a pause or a partition.
    pub fn keeps_old_template_for(&self, pod: &Self) -> bool {
        let is_in_partition = |(set, ordinal): (&Stateful, u32)| {
            ordinal < set.first_ordinal.saturating_add(set.partition)
        };
        self.is_paused || self.stateful.as_deref().zip(pod.ordinal()).is_some_and(is_in_partition)
    }

    /// For a StatefulSet's Pod.
    pub fn revision(&self) -> Option<&str> {
        self.pod_labels().value(REVISION_LABEL)
    }

    /// The revision from which it would recreate `pod`, if the pod has another.
    pub fn other_revision_for(&self, pod: &Self) -> Option<&str> {
        let next = self.old_revision_for(pod).unwrap_or(&self.stateful.as_ref()?.latest_revision);
        (!next.is_empty() && next != pod.revision()?).then_some(next)
    }

    /// The claims that a Pod mounts. Those of its generic ephemeral volumes are marked true.
    pub fn claim_ids(&self) -> impl Iterator<Item = (ObjectId, bool)> {
        let id = |name: &str| ObjectId::new(Kind::CLAIM, &self.meta.id.namespace, name);
        self.spec.volumes.iter().filter_map(move |volume| match &volume.source {
            VolumeSource::Claim(name) => Some((id(name), false)),
            VolumeSource::Ephemeral(name) => {
                Some((id(&format!("{}-{name}", self.meta.id.name)), true))
            }
            _ => None,
        })
    }

    /// The labels that controllers add to its pods, beyond those of the template.
    pub fn generated_labels(&self) -> &'static [&'static str] {
        self.kind().shape().map_or(&[], |shape| shape.generated_labels)
    }

    /// Whether one of Kubernetes' own controllers sets this label on pods, or it is a hash.
    pub fn is_generated_label(key: &str) -> bool {
        matches!(key, "deployment" | "deploymentconfig" | "pod-template-generation")
            || key.ends_with("-hash")
            || key.ends_with("controller-uid")
            || [POD_NAME_LABEL, POD_INDEX_LABEL].contains(&key)
            || JOB_NAME_LABELS.contains(&key)
    }

    /// Whether its pods get labels that no index can foresee.
    pub fn has_unusual_generated_labels(&self) -> bool {
        self.custom.is_some()
            && !self.generated_labels().iter().all(|key| Self::is_generated_label(key))
    }

    pub fn coverage(&self, selector: &Selector) -> Coverage {
        if self.template_ref().is_some() {
            return Coverage::None;
        }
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
            || (self.kind() == Kind::JOB && JOB_NAME_LABELS.contains(&key));
        let ignores_value = matches!(
            requirement.operator,
            SelectorOperator::Exists | SelectorOperator::DoesNotExist
        );
        (holds_name || ignores_value).then(|| requirement.allows(Some(&self.meta.id.name)))
    }
}
