//! Quotas that may refuse a replacement in a way that the simulation does not count.

use foldhash::HashMap;

use super::evictions::Doubt;
use crate::forecast::cluster::quotas::{usage, wanted_and_unset};
use crate::forecast::cluster::{Pod, World};
use crate::forecast::question::{Code, template_holder};
use crate::model::{Annotations, Kind, ObjectId, Quota, Variant, Workload};

/// Each is by namespace.
pub struct QuotaDoubts {
    /// The controllers that a quota keeps from making a pod.
    starved: HashMap<String, Vec<ObjectId>>,
    /// A quota that counts only some pods, and is exceeded.
    exceeded: HashMap<String, ObjectId>,
    /// The resources of such quotas that the replacements would exceed, if all of them counted.
    outgrown: HashMap<String, Vec<(ObjectId, String)>>,
}

impl QuotaDoubts {
    pub fn of(world: &World) -> Self {
        let mut starved: HashMap<_, Vec<_>> = HashMap::default();
        for set in world.inventory.all::<Workload>(Kind::REPLICA_SET) {
            if set.creation_failure.as_ref().is_some_and(|it| it.contains("exceeded quota")) {
                starved.entry(set.meta.id.namespace.clone()).or_default().push(set.meta.id.clone());
            }
        }
        let mut changed: HashMap<&str, Vec<&Pod>> = HashMap::default();
        for pod in world
            .pods
            .iter()
            .filter(|pod| pod.as_replaced().spec.requests != pod.object.spec.requests)
        {
            changed.entry(&pod.object.meta.id.namespace).or_default().push(pod);
        }
        let (mut exceeded, mut outgrown) = (HashMap::default(), HashMap::<_, Vec<_>>::default());
        for quota in world.inventory.all::<Quota>(Kind::QUOTA).filter(|it| it.is_scoped()) {
            let id = &quota.meta.id;
            for (resource, limit) in quota.limits() {
                let pods = changed.get(&*id.namespace).into_iter().flatten();
                let grown = pods.map(|pod| growth(resource, pod)).fold(0, i64::saturating_add);
                if quota.used(resource) > limit {
                    exceeded.insert(id.namespace.clone(), id.clone());
                }
                if quota.used(resource).saturating_add(grown) > limit {
                    outgrown
                        .entry(id.namespace.clone())
                        .or_default()
                        .push((id.clone(), resource.to_owned()));
                }
            }
        }
        Self { starved, exceeded, outgrown }
    }

    /// Why one may refuse the replacement, where that was not rehearsed.
    pub fn may_refuse(&self, world: &World, pod: &Pod) -> Option<String> {
        let exceeded = self.exceeded.get(&pod.object.meta.id.namespace);
        let exceeded =
            exceeded.map(|id| format!("{} is exceeded, and may count its pods", id.short()));
        exceeded.or_else(|| lost_default(world, pod))
    }

    /// A rehearsal does not settle these, since it asks for only one pod.
    pub fn about(&self, pod: &Pod) -> Option<Doubt> {
        self.race(pod).or_else(|| self.outgrowth(pod))
    }

    fn race(&self, pod: &Pod) -> Option<Doubt> {
        let own = pod.creator.map(|creator| &creator.meta.id);
        let rival =
            self.starved.get(&pod.object.meta.id.namespace)?.iter().find(|&it| Some(it) != own)?;
        let message =
            format!("{} waits for quota, and may take what its evicted pod frees", rival.short());
        Some((Code::Race, message, "raise the quota first".to_owned()))
    }

    fn outgrowth(&self, pod: &Pod) -> Option<Doubt> {
        let mut lines = self.outgrown.get(&pod.object.meta.id.namespace)?.iter();
        let (quota, resource) = lines.find(|(_, resource)| growth(resource, pod) > 0)?;
        let message = format!(
            "its replacement is larger, and {}, which may count it, has too little {resource} left for all such pods",
            quota.short()
        );
        Some((Code::UntriedAdmission, message, "raise the quota first".to_owned()))
    }
}

/// How much more of a quota's resource the replacement takes.
fn growth(resource: &str, pod: &Pod) -> i64 {
    (usage(resource, pod.as_replaced()) - usage(resource, pod.object)).max(0)
}

/// Where the pod meets a quota only by the defaults of a LimitRange that has been deleted.
fn lost_default(world: &World, pod: &Pod) -> Option<String> {
    pod.object.meta.annotations.get(Annotations::LIMIT_RANGER)?;
    let template = template_holder(pod.object, pod.creator)?;
    let of_kind =
        |kind| world.inventory.with_prefix(ObjectId::new(kind, &template.meta.id.namespace, ""));
    if of_kind(Kind::LIMIT_RANGE).next().is_some() {
        return None;
    }
    of_kind(Kind::QUOTA).filter_map(Quota::of).find_map(|quota| {
        let name = wanted_and_unset(quota, template)?;
        Some(format!(
            "{} wants {name}, which its pod has from a LimitRange that is gone",
            quota.meta.id.short()
        ))
    })
}
