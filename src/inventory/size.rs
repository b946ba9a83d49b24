//! How many pods a workload runs, what sets that number, and how to raise it.

use std::sync::Arc;

use super::View;
use crate::fix::{Edit, Remedy};
use crate::model::{Annotations, Autoscaler, Kind, Object, ObjectId, VolumeSource, Workload};

/// In place of more replicas, for a workload that holds state.
pub const STATE_ADVICE: &str =
    "plan for the pause, or set up the application's own replication: it holds state";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Moment {
    /// With every autoscaler at its minimum. Upgrades happen at quiet times.
    Lowest,
    Now,
}

#[derive(Debug, Clone, Copy)]
pub struct Size<'a> {
    pub replicas: u32,
    /// The workload whose size field counts: itself, or the Rollout that borrows its template.
    pub set_by: &'a Arc<Workload>,
    is_borrowed: bool,
    /// Pods that `set_by` does not account for: those of a Deployment that runs beside its Rollout.
    others: u32,
    pub autoscaler: Option<&'a Arc<Autoscaler>>,
    /// Whether its pods keep data that a further one could not share, or would split.
    pub holds_state: bool,
}

impl Size<'_> {
    /// Whether an owner that is not known here sets it.
    pub fn is_foreign(&self) -> bool {
        self.autoscaler.is_none() && self.set_by.meta.controller().is_some()
    }

    /// Whether it has, or can be scaled to, two replicas or more.
    pub fn can_be_several(&self) -> bool {
        self.replicas > 1
            || self
                .autoscaler
                .is_some_and(|autoscaler| autoscaler.maximum().is_none_or(|most| most > 1))
    }

    /// The objects other than the workload that it depends on.
    pub fn sources(&self) -> impl Iterator<Item = Object> + use<> {
        let borrower = self.is_borrowed.then(|| Object::Workload(self.set_by.clone()));
        borrower.into_iter().chain(self.autoscaler.cloned().map(Object::Autoscaler))
    }

    /// What makes the size `replicas` and keeps it there. None for a kind that has no replicas, and
    /// for a workload that holds state.
    pub fn raise_to(&self, replicas: u64, names_workload: bool) -> Option<Remedy> {
        let workload = Some(self.set_by)
            .filter(|workload| workload.kind().has_replicas() && !self.holds_state)?;
        let pods = replicas.saturating_sub(self.others.into());
        let Some(autoscaler) = self.autoscaler else {
            let count = pods.div_ceil(workload.shards().into());
            let names_workload = names_workload || self.is_borrowed;
            return Some(Remedy::edit(
                &workload.meta,
                Edit::Replicas {
                    path: workload.size_path(),
                    count,
                    is_per_shard: workload.shards() > 1,
                    names_workload,
                },
            ));
        };
        let count = pods.div_ceil(workload.pods_per_scale().max(1).into());
        let edit = match autoscaler.paused_replicas() {
            Some(_) => {
                Edit::set(Annotations::path(Annotations::PAUSED_REPLICAS), count.to_string())
            }
            None => Edit::Raise { paths: autoscaler.bounds_to_raise(count), count },
        };
        Some(Remedy::edit(&autoscaler.meta, edit))
    }
}

impl<'a> View<'a> {
    pub fn size_of(self, workload: &'a Arc<Workload>, moment: Moment) -> Size<'a> {
        let size = self.own_size(workload, moment);
        // Running pods belong to the one or to the other, so only templates are counted together.
        let Some(borrower) = self.borrower_of(workload).filter(|_| moment == Moment::Lowest) else {
            return size;
        };
        let is_scaled_down =
            borrower.template_ref().is_some_and(|reference| reference.scales_down());
        let others = if is_scaled_down { 0 } else { size.replicas };
        let borrowed = self.own_size(borrower, moment);
        Size {
            replicas: borrowed.replicas.saturating_add(others),
            is_borrowed: true,
            others,
            holds_state: size.holds_state,
            ..borrowed
        }
    }

    fn own_size(self, workload: &'a Arc<Workload>, moment: Moment) -> Size<'a> {
        let autoscaler = self.autoscaler_of(workload).filter(|autoscaler| {
            (workload.replicas > 0 || autoscaler.is_keda()) && !autoscaler.is_paused_in_place()
        });
        let replicas = match autoscaler {
            Some(autoscaler) if moment == Moment::Lowest => {
                autoscaler.minimum().saturating_mul(workload.pods_per_scale())
            }
            _ if workload.is_pod() => workload.is_active_pod().into(),
            _ => workload.replicas,
        };
        // Owners who let an autoscaler add pods have said that a further one does no harm.
        let is_stateful_set = workload.kind().name() == Kind::STATEFUL_SET.name();
        let holds_state = (is_stateful_set && autoscaler.is_none()) || self.keeps_data(workload);
        Size { replicas, set_by: workload, is_borrowed: false, others: 0, autoscaler, holds_state }
    }

    /// An operator's resource without a template is left out, since its operator copies the data.
    fn keeps_data(self, workload: &Workload) -> bool {
        let is_shared =
            |id: &ObjectId| self.inventory.claim(id).is_some_and(|it| it.is_shareable());
        let is_own_disk = |source: &VolumeSource| {
            matches!(source, VolumeSource::HostData(_) | VolumeSource::InlineDisk(_))
        };
        workload.spec.is_data_store
            || workload.spec.volumes.iter().any(|volume| is_own_disk(&volume.source))
            || workload.claim_ids().any(|(id, is_ephemeral)| !is_ephemeral && !is_shared(&id))
    }

    /// KEDA's own HPA merely follows its ScaledObject.
    fn autoscaler_of(self, workload: &Workload) -> Option<&'a Arc<Autoscaler>> {
        let autoscalers = self.referrers(workload).filter_map(|referrer| match referrer {
            Object::Autoscaler(autoscaler) => Some(autoscaler),
            _ => None,
        });
        autoscalers.min_by_key(|&autoscaler| {
            (!autoscaler.is_keda(), autoscaler.minimum(), &autoscaler.meta.id)
        })
    }

    fn borrower_of(self, workload: &Workload) -> Option<&'a Arc<Workload>> {
        self.referrers(workload)
            .filter_map(Object::as_workload)
            .min_by_key(|&borrower| &borrower.meta.id)
    }
}
