//! One workload under a budget, and how many of its pods the budget selects.
//!
//! Templates tell what will be, and running pods tell what templates cannot: labels that an operator
//! sets at run time, and the pods of kinds that are not known.

use std::sync::Arc;

use foldhash::HashMap;

use crate::inventory::{Moment, Owner, Size, View};
use crate::model::{Budget, Coverage, Kind, Object, Selector, Workload};

pub struct Member<'a> {
    pub owner: Owner<'a>,
    /// The workload, or one of its pods where the workload itself is not known.
    pub sample: &'a Arc<Workload>,
    /// None where the workload is not known.
    pub size: Option<Size<'a>>,
    /// None if it cannot be known.
    pub selected: Option<u32>,
    /// What it adds to the disruption controller's sum of replicas.
    pub scale: u32,
    /// Its selected Pods among the objects, finished ones included.
    pub pods: Vec<&'a Arc<Workload>>,
    coverage: Coverage,
}

impl<'a> Member<'a> {
    pub(super) fn new(
        view: View<'a>,
        selector: &Selector,
        moment: Moment,
        owner: Owner<'a>,
        pods: Vec<&'a Arc<Workload>>,
    ) -> Option<Self> {
        let running = count(pods.iter().filter(|pod| pod.is_active_pod()));
        let Some(workload) = owner.object else {
            let sample = *pods.iter().find(|pod| pod.is_active_pod()).or(pods.first())?;
            let scale = count(view.pods_under(owner));
            return Some(Self {
                owner,
                sample,
                size: None,
                selected: Some(running),
                scale,
                pods,
                coverage: Coverage::None,
            });
        };
        let size = view.size_of(workload, moment);
        let template = view.template_source(workload);
        let from_template = match size.replicas {
            // A DaemonSet's manifest does not tell its size.
            0 if workload.meta.belongs_to_node() && !workload.is_pod() => None,
            replicas => template.selected_pods(selector, replicas),
        };
        let by_running_pods =
            count_by_running_pods(view, workload, selector, running, size.replicas);
        let coverage = match by_running_pods {
            Some(0) => Coverage::None,
            _ => template.coverage(selector),
        };
        let selected = match moment {
            Moment::Lowest => by_running_pods.or(from_template),
            // A pod that is missing will be back, unless it is a Job's or a DaemonSet's.
            Moment::Now if workload.kind().has_replicas() => {
                Some(running.max(by_running_pods.or(from_template).unwrap_or(0)))
            }
            Moment::Now => Some(running),
        };
        let has_own_count = moment == Moment::Now || selected != Some(size.replicas);
        let scale = match selected {
            _ if workload.is_pod() => 0,
            Some(0) if running == 0 => 0,
            _ if has_own_count && running > 0 => {
                scale_of_controllers(view, workload, &pods).unwrap_or(size.replicas)
            }
            _ => size.replicas,
        };
        Some(Self { owner, sample: workload, size: Some(size), selected, scale, pods, coverage })
    }

    /// Whether it certainly has selected pods, now or on its schedule, that a drain must evict.
    pub fn needs_eviction(&self) -> bool {
        let has_pods = self.selected.map_or(self.coverage == Coverage::All, |pods| pods > 0);
        has_pods && !self.sample.meta.is_skipped_by_drains()
    }

    pub fn is_ownerless(&self) -> bool {
        self.sample.is_pod() && self.sample.meta.controller().is_none()
    }

    pub fn is_transient(&self) -> bool {
        self.sample.is_transient()
    }

    /// Whether its pods' controller has a `/scale`. None if that is not known.
    pub fn has_scale(&self) -> Option<bool> {
        if self.sample.meta.belongs_to_node() {
            Some(false)
        } else {
            self.owner.kind.map(Kind::has_scale)
        }
    }

    /// Whether it makes the disruption controller fail a budget that needs a scale. A finished Job
    /// does: its pods stay until it is deleted.
    pub fn fails(&self, budget: &Budget) -> bool {
        let is_certainly_selected = self.coverage == Coverage::All || !self.pods.is_empty();
        // Whether a custom controller really has a `/scale` shows only in the budget's status.
        let has_custom_controller = self
            .pods
            .iter()
            .any(|pod| pod.meta.controller_kind().is_none_or(|kind| kind.declaration().is_some()));
        let lacks_scale =
            self.has_scale() == Some(false) || (budget.sync_failed && has_custom_controller);
        is_certainly_selected && lacks_scale && !self.is_ownerless()
    }

    /// Whether more replicas mean as many more selected pods.
    pub fn is_wholly_selected(&self) -> bool {
        self.coverage == Coverage::All
            && self.size.is_some_and(|size| self.selected >= Some(size.replicas))
    }

    /// Whether the pod has the labels that the selector reads from the workload's present template,
    /// and not from an earlier one.
    pub fn is_up_to_date(&self, pod: &Workload, selector: &Selector) -> bool {
        selector.requirements().iter().all(|requirement| {
            let in_template =
                self.sample.pod_labels().value(&requirement.key).filter(|_| !self.sample.is_pod());
            in_template.is_none() || in_template == pod.pod_labels().value(&requirement.key)
        })
    }

    /// Whether its template tells which of its pods the budget selects.
    pub fn is_told_by_template(&self, view: View<'a>, budget: &Budget) -> bool {
        !budget.selector.iter().any(|selector| reads_runtime_label(view, self.sample, selector))
    }

    pub fn object(&self) -> Object {
        Object::Workload(self.sample.clone())
    }
}

fn count<T>(items: impl Iterator<Item = T>) -> u32 {
    items.count().try_into().unwrap_or(u32::MAX)
}

/// Whether the selector reads a label that the running pods have and their template lacks.
fn reads_runtime_label<'a>(
    view: View<'a>,
    workload: &'a Arc<Workload>,
    selector: &Selector,
) -> bool {
    let template = view.template_source(workload);
    let is_set_at_runtime = |key: &str| {
        // Ordinals and names follow from the template, for any size.
        let is_foreseen = template.pod_labels().value(key).is_some()
            || (template.generated_labels().contains(&key)
                && template.selected_pods(selector, 1).is_some());
        !is_foreseen
            && view.pods_of(workload).iter().any(|pod| pod.pod_labels().value(key).is_some())
    };
    !workload.is_pod()
        && selector.requirements().iter().any(|requirement| is_set_at_runtime(&requirement.key))
}

/// None where the template tells as much.
fn count_by_running_pods<'a>(
    view: View<'a>,
    workload: &'a Arc<Workload>,
    selector: &Selector,
    matching: u32,
    replicas: u32,
) -> Option<u32> {
    if !reads_runtime_label(view, workload, selector) {
        return None;
    }
    let (template, pods) = (view.template_source(workload), view.pods_of(workload));
    let left_out = count(pods.iter()).saturating_sub(matching);
    Some(if left_out == 0 {
        replicas
    } else if template.coverage(selector) == Coverage::All {
        // The label marks the exceptions, such as a primary, and there are as many at any size.
        replicas.saturating_sub(left_out)
    } else {
        matching.min(replicas)
    })
}

/// The disruption controller looks through a ReplicaSet to its Deployment, and through nothing else.
/// None where the workload's own size is what it reads.
fn scale_of_controllers<'a>(
    view: View<'a>,
    workload: &Workload,
    pods: &[&'a Arc<Workload>],
) -> Option<u32> {
    if workload.kind() == Kind::DEPLOYMENT {
        return None;
    }
    let controllers = pods.iter().filter_map(|pod| view.ancestors(&pod.meta).next());
    let sizes: HashMap<_, _> =
        controllers.map(|controller| (&controller.meta.id, controller.replicas)).collect();
    (!sizes.contains_key(&workload.meta.id))
        .then(|| sizes.into_values().fold(0, u32::saturating_add))
}
