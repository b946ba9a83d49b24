//! Changes the cluster before it is forecast: manifests are applied, and controllers do their work.

mod fixes;
mod question;

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
pub use question::WhatIf;

use super::Question;
use super::cluster::World;
use super::simulation::Simulation;
use crate::inventory::{Inventory, Moment, Owner};
use crate::model::{
    Creates, Kind, Node, Object, ObjectId, POD_INDEX_LABEL, POD_NAME_LABEL, Phase, Sizing,
    VolumeSource, Workload,
};
use crate::policy::Policy;
use crate::scheduling::NodeRules;
use crate::text::{count, listing};

/// The most that Kubernetes supports in a cluster.
const MOST_PODS: u32 = 150_000;

struct Controllers<'a> {
    inventory: &'a mut Inventory,
    policy: &'a Policy,
    /// Pods that need a node, each with the pod that it replaces.
    unplaced: HashMap<ObjectId, Option<Arc<Workload>>>,
    /// Workloads whose change is not played out on their pods.
    unplayed: Vec<ObjectId>,
}

/// `manifests` are the objects as they would be stored. Returns what the result assumes.
fn change(
    inventory: &mut Inventory,
    policy: &Policy,
    manifests: &[Object],
    at_minimum: bool,
) -> Vec<String> {
    if manifests.is_empty() && !at_minimum {
        return Vec::new();
    }
    let mut controllers =
        Controllers { inventory, policy, unplaced: HashMap::default(), unplayed: Vec::new() };
    manifests.iter().for_each(|manifest| controllers.apply(manifest.clone()));
    let autoscaled =
        controllers.inventory.objects().filter(|_| at_minimum).chain(manifests).filter_map(
            |object| match object {
                Object::Autoscaler(autoscaler) => autoscaler.target(),
                _ => None,
            },
        );
    let applied =
        manifests.iter().filter_map(Object::as_workload).map(|workload| workload.meta.id.clone());
    for id in autoscaled.chain(applied).collect::<Vec<_>>() {
        controllers.resize(&id, at_minimum);
    }
    controllers.inventory.forget_observed_counts();
    let pending = controllers.place();

    let say_of = |text, names: &[ObjectId]| {
        (!names.is_empty()).then(|| format!("{text}: {}", listing(names)))
    };
    let assumptions = [
        at_minimum.then(|| "every autoscaled workload is at its minimum".to_owned()),
        (!manifests.is_empty()).then(|| {
            let objects = count(manifests.len(), "changed object");
            format!(
                "the API server accepts {objects}, and every new pod that finds room gets ready"
            )
        }),
        say_of(
            "new pods that find no room or quota preempt none, and any pod that they replace runs until it is evicted",
            &pending,
        ),
        say_of(
            "these keep their present pods, since their changes are not played out",
            &controllers.unplayed,
        ),
    ];
    assumptions.into_iter().flatten().collect()
}

impl Controllers<'_> {
    fn apply(&mut self, manifest: Object) {
        match (&manifest, self.inventory.get(manifest.id()).cloned()) {
            (Object::Node(node), None) => self.add_daemons(node),
            (Object::Workload(pod), None) if pod.is_pod() => {
                return self.add_pod(Workload::clone(pod), None);
            }
            (Object::Workload(new), Some(Object::Workload(old))) => self.replace_pods(&old, new),
            (Object::Workload(new), None) if !new.kind().has_replicas() => {
                self.unplayed.push(new.meta.id.clone())
            }
            _ => {}
        }
        self.inventory.insert(manifest);
    }

    fn pods_of(&self, workload: &Arc<Workload>) -> Vec<Arc<Workload>> {
        let view = self.inventory.view(&workload.meta.id.namespace);
        view.pods_of(workload).into_iter().cloned().collect()
    }

    fn add_daemons(&mut self, node: &Node) {
        let daemon_sets = self.inventory.objects().filter_map(Object::as_workload);
        let daemon_sets = daemon_sets.filter(|workload| {
            let rules = NodeRules::of(&workload.spec);
            workload.kind().is_sized_by(Sizing::OnEachNode)
                && rules.selects(node)
                && rules.tolerates(node)
        });
        for daemon_set in daemon_sets.cloned().collect::<Vec<_>>() {
            let name = format!("{}-{}", daemon_set.meta.id.name, node.name());
            let mut pod = daemon_set.child(Kind::POD, &name, self.policy.kinds);
            pod.spec.node_name = Some(node.name().to_owned());
            self.add_pod(pod, None);
        }
    }

    fn replace_pods(&mut self, old: &Arc<Workload>, new: &Workload) {
        let is_same = old.spec == new.spec
            && old.pod_labels() == new.pod_labels()
            && old.pod_annotations() == new.pod_annotations();
        if is_same {
            return;
        }
        if !new.kind().has_replicas() || !new.kind().has_template() || new.template_ref().is_some()
        {
            return self.unplayed.push(new.meta.id.clone());
        }
        for running in self.pods_of(old).into_iter().filter(|pod| !new.keeps_old_template_for(pod))
        {
            let mut pod = Workload::clone(&running);
            pod.spec = running.spec.after_change(&old.spec, &new.spec);
            let added =
                pod.meta.labels.into_iter().filter(|(key, _)| old.pod_labels().get(key).is_none());
            pod.meta.labels = added.chain(new.pod_labels().clone()).collect();
            pod.meta.annotations = new.pod_annotations().clone();
            if new.stateful.as_ref().is_some_and(|set| set.updates_on_delete) {
                self.keep_until_evicted(&running, pod);
            } else {
                self.add_pod(pod, Some(running));
            }
        }
    }

    fn keep_until_evicted(&mut self, running: &Workload, successor: Workload) {
        let mut pod = running.clone();
        pod.successor = Some(successor.into());
        self.inventory.insert(Object::Workload(pod.into()));
    }

    /// Gives the workload as many pods as it or its autoscaler asks for.
    fn resize(&mut self, id: &ObjectId, at_minimum: bool) {
        let view = self.inventory.view(&id.namespace);
        let Some(workload) =
            view.workload(id).filter(|workload| workload.kind().has_replicas()).cloned()
        else {
            return;
        };
        let mut pods = self.pods_of(&workload);
        // A Rollout's pods are also those of the Deployment whose template it borrows.
        let view = self.inventory.view(&id.namespace);
        pods.retain(|pod| {
            view.creators(&pod.meta).any(|creator| creator.key() == Owner::itself(&workload).key())
        });
        let replicas = match view.size_of(&workload, Moment::Now).autoscaler {
            Some(autoscaler) => {
                let in_pods = |scale: u32| scale.saturating_mul(workload.pods_per_scale());
                let most =
                    if at_minimum { Some(autoscaler.minimum()) } else { autoscaler.maximum() };
                workload
                    .replicas
                    .min(most.map_or(u32::MAX, in_pods))
                    .max(in_pods(autoscaler.minimum()))
            }
            None => workload.replicas,
        };
        let mut resized = Workload::clone(&workload);
        resized.replicas = replicas;
        self.inventory.insert(Object::Workload(resized.into()));

        let wanted = replicas.min(MOST_PODS) as usize;
        sort_for_scaling_down(&mut pods, &workload);
        pods.drain(..pods.len().saturating_sub(wanted))
            .for_each(|pod| self.inventory.remove(&pod.meta.id));
        if pods.len() < wanted {
            self.add_replicas(&workload, pods.last(), wanted - pods.len());
        }
    }

    fn add_replicas(
        &mut self,
        workload: &Workload,
        sample: Option<&Arc<Workload>>,
        missing: usize,
    ) {
        let mut model = sample.map_or_else(
            || self.first_pod_of(workload),
            |pod| pod.successor.as_deref().unwrap_or(pod).clone(),
        );
        model.spec.node_name = workload.spec.node_name.clone();
        // Each pod of a StatefulSet gets claims of its own.
        let own_ending = format!("-{}", model.meta.id.name);
        model.spec.volumes.retain(|volume| !matches!(&volume.source, VolumeSource::Claim(name) if name.ends_with(&own_ending)));
        let (infix, first) =
            workload.stateful.as_ref().map_or(("-new", 1), |set| ("", set.first_ordinal));
        let ObjectId { namespace, name, .. } = &workload.meta.id;
        let candidates = (u64::from(first)..).map(|number| {
            (number, ObjectId::new(Kind::POD, namespace, &format!("{name}{infix}-{number}")))
        });
        let free: Vec<_> =
            candidates.filter(|(_, id)| self.inventory.get(id).is_none()).take(missing).collect();
        for (number, id) in free {
            let mut pod = model.clone();
            if workload.stateful.is_some() {
                pod.meta.labels.set(POD_NAME_LABEL, id.name.clone());
                pod.meta.labels.set(POD_INDEX_LABEL, number.to_string());
            }
            pod.meta.id = id;
            self.add_pod(pod, None);
        }
    }

    /// Also adds the controller between the two, such as a Deployment's ReplicaSet.
    fn first_pod_of(&mut self, workload: &Workload) -> Workload {
        let (name, kinds) = (format!("{}-new", workload.meta.id.name), self.policy.kinds);
        match workload.kind().shape().map(|shape| &shape.creates) {
            Some(&Creates::Only(kind)) if kind != Kind::POD => {
                let controller = Arc::new(workload.child(kind, &name, kinds));
                self.inventory.insert(Object::Workload(controller.clone()));
                controller.child(Kind::POD, &name, kinds)
            }
            _ => workload.child(Kind::POD, &name, kinds),
        }
    }

    fn add_pod(&mut self, mut pod: Workload, replaced: Option<Arc<Workload>>) {
        pod.is_ready = pod.spec.node_name.is_some();
        pod.meta.manages_node_name = Some(pod.is_ready);
        pod.phase = if pod.is_ready { Phase::Running } else { Phase::Pending };
        if !pod.is_ready && pod.spec.scheduling_gates.is_empty() {
            self.unplaced.insert(pod.meta.id.clone(), replaced);
        }
        self.inventory.insert(Object::Workload(pod.into()));
    }

    /// Schedules the new pods, and returns those that fit nowhere.
    fn place(&mut self) -> Vec<ObjectId> {
        if self.unplaced.is_empty() || self.inventory.nodes().next().is_none() {
            return Vec::new();
        }
        let (world, question) =
            (World::new(self.inventory, self.policy, None), Question::default());
        let mut simulation = Simulation::new(&world, &question);
        let mut new: Vec<_> = (0..world.pods.len())
            .filter(|&pod| self.unplaced.contains_key(&world.pods[pod].object.meta.id))
            .collect();
        new.sort_by_key(|&pod| Reverse(world.pods[pod].object.spec.priority));
        let refused = HashSet::from_iter(simulation.over_quota(&new));
        let (mut scheduler, mut placed, mut pending) =
            (simulation.scheduler, Vec::new(), Vec::new());
        for pod in new {
            let mut object = Workload::clone(world.pods[pod].object);
            let former = self.unplaced[&object.meta.id]
                .as_ref()
                .and_then(|replaced| world.home_of(replaced));
            let is_refused = refused.contains(&pod);
            let Some(node) =
                scheduler.choose(pod, former.unwrap_or(0)).ok().filter(|_| !is_refused)
            else {
                pending.push((object, is_refused));
                continue;
            };
            scheduler.assign(pod, Some(node));
            object.spec.node_name = Some(world.nodes[node].name().to_owned());
            (object.is_ready, object.phase) = (true, Phase::Running);
            placed.push(object);
        }
        drop(scheduler);
        placed.into_iter().for_each(|pod| self.inventory.insert(Object::Workload(pod.into())));
        let ids = pending.iter().map(|(pod, _)| pod.meta.id.clone()).collect();
        // A rollout stalls there. At worst, the drain then has to find room for the new pod.
        for (pod, is_refused) in pending {
            match self.unplaced.remove(&pod.meta.id).flatten() {
                Some(replaced) => self.keep_until_evicted(&replaced, pod),
                None if is_refused => self.inventory.remove(&pod.meta.id),
                None => {}
            }
        }
        ids
    }
}

/// Those that go first come first. A StatefulSet removes its highest ordinals. A ReplicaSet removes
/// the pods without a node, then the unready ones, then those on its fullest nodes.
fn sort_for_scaling_down(pods: &mut [Arc<Workload>], workload: &Workload) {
    if workload.stateful.is_some() {
        return pods.sort_by_key(|pod| Reverse(pod.ordinal()));
    }
    let mut on_node: HashMap<Option<String>, usize> = HashMap::default();
    pods.iter().for_each(|pod| *on_node.entry(pod.spec.node_name.clone()).or_default() += 1);
    pods.sort_by_key(|pod| {
        (pod.spec.node_name.is_some(), pod.is_ready, Reverse(on_node[&pod.spec.node_name]))
    });
}
