//! The chain of an object's owners, through any kind.

use std::fmt;
use std::sync::Arc;

use super::View;
use crate::model::{Kind, Meta, Object, ObjectId, Workload};

/// Real chains have up to four links. Owner references can form a cycle.
const LONGEST_CHAIN: usize = 8;

/// One link of the chain. Its kind and name are always known, and the object sometimes.
#[derive(Debug, Clone, Copy)]
pub struct Owner<'a> {
    pub group: &'a str,
    pub kind_name: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    /// None for a kind that is not in the table.
    pub kind: Option<Kind>,
    pub object: Option<&'a Arc<Workload>>,
    /// Whether the link below holds this one's pods, as a ReplicaSet holds a Deployment's.
    is_creator: bool,
}

impl<'a> Owner<'a> {
    /// An object as the top of its own chain.
    pub fn itself(workload: &'a Arc<Workload>) -> Self {
        let ObjectId { kind, namespace, name, .. } = &workload.meta.id;
        Self::of_kind(*kind, namespace, name, Some(workload))
    }

    fn of_kind(
        kind: Kind,
        namespace: &'a str,
        name: &'a str,
        object: Option<&'a Arc<Workload>>,
    ) -> Self {
        let (group, kind_name) = (kind.group(), kind.name());
        Self { group, kind_name, namespace, name, kind: Some(kind), object, is_creator: true }
    }

    pub fn id(&self) -> Option<ObjectId> {
        let id = self.object.map(|object| object.meta.id.clone());
        id.or_else(|| Some(ObjectId::new(self.kind?, self.namespace, self.name)))
    }

    /// Tells owners apart.
    pub fn key(&self) -> (&'a str, &'a str, &'a str, &'a str, u32) {
        let unnamed = self.object.map_or(0, |object| object.meta.id.unnamed);
        (self.namespace, self.kind_name, self.name, self.group, unnamed)
    }

    /// "Deployment web", where the namespace goes without saying.
    pub fn short(&self) -> String {
        self.id().map_or_else(|| format!("{} {}", self.kind_name, self.name), |id| id.short())
    }
}

/// "Deployment shop/web".
impl fmt::Display for Owner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.id() {
            Some(id) => id.fmt(f),
            None => write!(f, "{} {}/{}", self.kind_name, self.namespace, self.name),
        }
    }
}

impl<'a> View<'a> {
    /// Nearest first: a Pod's ReplicaSet, its Deployment, then the operator's resource above that.
    /// The chain ends with the first owner whose own owner cannot be known.
    pub fn owners(self, meta: &'a Meta) -> impl Iterator<Item = Owner<'a>> + use<'a> {
        let next = move |&(owner, is_first): &(Owner<'a>, bool)| match owner.object {
            Some(object) => Some((self.controller_of(&object.meta)?, false)),
            None if is_first => Some((self.presumed_grandparent(meta)?, false)),
            None => None,
        };
        let first = self.controller_of(meta).map(|owner| (owner, true));
        std::iter::successors(first, next).map(|(owner, _)| owner).take(LONGEST_CHAIN)
    }

    /// The owners that run the object's pods as their own. An operator's resource may instead own
    /// several unrelated workloads.
    pub fn creators(self, meta: &'a Meta) -> impl Iterator<Item = Owner<'a>> + use<'a> {
        self.owners(meta).take_while(|owner| owner.is_creator)
    }

    /// The creators whose objects are known.
    pub fn ancestors(self, meta: &'a Meta) -> impl Iterator<Item = &'a Arc<Workload>> + use<'a> {
        self.creators(meta).filter_map(|owner| owner.object)
    }

    /// The workload that a Pod is a replica of: its last creator, else its controller, else itself.
    /// A released Pod belongs where it did before.
    pub fn workload_of(self, pod: &'a Arc<Workload>) -> Owner<'a> {
        let origins = pod.meta.released_from().into_iter().flatten();
        if let Some(origin) = origins.filter_map(|id| self.workload(&id)).next() {
            return self.creators(&origin.meta).last().unwrap_or_else(|| Owner::itself(origin));
        }
        let controller = || self.controller_of(&pod.meta).filter(|_| !pod.meta.is_mirror_pod());
        self.creators(&pod.meta).last().or_else(controller).unwrap_or_else(|| Owner::itself(pod))
    }

    /// What has an outage when its pods are down. It is the pod's workload, except that the
    /// StatefulSets of a LeaderWorkerSet count as one.
    pub fn serving_workload_of(self, pod: &'a Arc<Workload>) -> Owner<'a> {
        let Some(group) = pod.meta.pod_group() else { return self.workload_of(pod) };
        Owner {
            group: "leaderworkerset.x-k8s.io",
            kind_name: "LeaderWorkerSet",
            namespace: &pod.meta.id.namespace,
            name: group.set,
            kind: None,
            object: None,
            is_creator: true,
        }
    }

    /// The Deployment whose ReplicaSet holds the Pod, or did until it was released.
    pub fn deployment_of(self, pod: &'a Meta) -> Option<&'a Arc<Workload>> {
        match pod.released_from() {
            Some([_, deployment]) => self.workload(&deployment),
            None => self.ancestors(pod).find(|ancestor| ancestor.kind() == Kind::DEPLOYMENT),
        }
    }

    /// The active Pods that run the workload's template, at any depth below it.
    pub fn pods_of(self, workload: &'a Arc<Workload>) -> Vec<&'a Arc<Workload>> {
        let borrowers = self.referrers(workload).filter_map(Object::as_workload);
        let mut generation: Vec<_> = borrowers.chain([workload]).collect();
        let mut pods = Vec::new();
        for _ in 0..LONGEST_CHAIN {
            let children = generation.iter().flat_map(|parent| {
                let is_child = move |child: &&Arc<Workload>| {
                    self.ancestors(&child.meta)
                        .next()
                        .is_some_and(|nearest| nearest.meta.id == parent.meta.id)
                };
                self.owned_by(&parent.meta.id.name).iter().filter(is_child)
            });
            let (found, controllers): (Vec<_>, Vec<_>) = children.partition(|child| child.is_pod());
            pods.extend(found.into_iter().filter(|pod| pod.is_active_pod()));
            generation = controllers;
        }
        pods
    }

    /// The active Pods of an owner whose object is not known.
    pub fn pods_under(self, owner: Owner<'a>) -> impl Iterator<Item = &'a Arc<Workload>> {
        let candidates = self.owned_by(owner.name).iter();
        candidates
            .filter(move |pod| pod.is_active_pod() && self.workload_of(pod).key() == owner.key())
    }

    fn owned_by(self, name: &str) -> &'a [Arc<Workload>] {
        self.scope.map_or(&[], |scope| scope.workloads.owned_by(name))
    }

    fn controller_of(self, meta: &'a Meta) -> Option<Owner<'a>> {
        let (reference, namespace) = (meta.controller()?, meta.id.namespace.as_str());
        let kind = meta.controller_kind();
        Some(Owner {
            group: kind.map_or(reference.group(), |kind| kind.group()),
            kind_name: &reference.kind,
            namespace,
            name: &reference.name,
            kind,
            object: kind.and_then(|kind| self.find_workload(kind, namespace, &reference.name)),
            is_creator: meta.creator_kind().is_some(),
        })
    }

    /// A ReplicaSet or Job that is not known yet is named after what made it.
    fn presumed_grandparent(self, meta: &'a Meta) -> Option<Owner<'a>> {
        let namespace = &meta.id.namespace;
        if let Some((kind, name)) = meta.presumed_grandparent() {
            return Some(Owner::of_kind(
                kind,
                namespace,
                name,
                self.find_workload(kind, namespace, name),
            ));
        }
        let job = meta.controller().filter(|_| meta.creator_kind() == Some(Kind::JOB))?;
        let (name, minute) = job.name.rsplit_once('-')?;
        minute.parse::<u64>().ok()?;
        self.find_workload(Kind::CRON_JOB, namespace, name).map(Owner::itself)
    }

    fn find_workload(self, kind: Kind, namespace: &str, name: &str) -> Option<&'a Arc<Workload>> {
        self.scope.and_then(|_| self.workload(&ObjectId::new(kind, namespace, name)))
    }
}
