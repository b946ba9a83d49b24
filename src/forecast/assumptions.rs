//! What the simulation takes for granted, each said only where it applies.

use std::collections::BTreeSet;

use super::Mode;
use super::simulation::Simulation;
use super::world::{Fate, Pod};
use crate::model::{Kind, Object, ObjectId};
use crate::policy::Operator;
use crate::scheduling::NodeId;
use crate::text::listing;

/// `simulation` is still in the present state.
pub fn list(simulation: &Simulation, chosen: &[NodeId]) -> Vec<String> {
    let Simulation { world, question, .. } = *simulation;
    let mut is_chosen = vec![false; world.nodes.len()];
    chosen.iter().for_each(|&node| is_chosen[node] = true);
    let mut all = Vec::new();
    let mut say = |applies: bool, text: &str| all.extend(applies.then(|| text.to_owned()));
    say(question.surge == 0, "no node is added during the drain");
    say(question.surge > 0, "no node is added during the drain but the surge nodes");
    say(
        matches!(question.mode, Mode::Roll(_)),
        "a roll passes over a blocked node, where a real upgrade would stop",
    );
    say(world.ledgers.is_empty(), "there are no PodDisruptionBudgets, since none was found");
    let mut say_of = |text: &str, names: BTreeSet<String>| {
        all.extend((!names.is_empty()).then(|| format!("{text}: {}", listing(names))));
    };

    let unlisted = world.inventory.unlisted.keys().map(|kind| kind.qualified_resource());
    say_of("kinds that could not be listed change nothing", unlisted.collect());
    let unreadable =
        world.inventory.objects().filter(|object| matches!(object, Object::Unreadable(_)));
    say_of(
        "objects that could not be read change nothing",
        unreadable.map(|object| object.id().to_string()).collect(),
    );
    let lagging = world.ledgers.iter().zip(&simulation.healthy).filter(|(ledger, healthy)| {
        let is_met =
            ledger.pods.iter().any(|&pod| world.pods[pod].home.is_some_and(|node| is_chosen[node]));
        is_met && ledger.status_lags(**healthy, &simulation.was_drained)
    });
    say_of(
        "budgets whose status allows no eviction now catch up with their ready pods",
        lagging.map(|(ledger, _)| ledger.budget.meta.id.to_string()).collect(),
    );

    let unready = chosen.iter().map(|&node| world.nodes[node]).filter(|node| !node.is_ready);
    say_of(
        "pods on a node that is not ready do terminate, or the drainer does not wait for them",
        unready.map(|node| node.name().to_owned()).collect(),
    );
    let terminating =
        world.terminating.iter().map(|pod| world.view_of(pod).workload_of(pod).to_string());
    say_of(
        "terminating pods go by themselves, and any replacement gets ready",
        terminating.collect(),
    );

    let name = |pod: &Pod| world.groups[pod.group].name.clone();
    let unplaced = world.pods.iter().filter(|pod| pod.home.is_none());
    say_of(
        "pods that are on no known node stay so, and take no room",
        unplaced.map(name).collect(),
    );
    let drained = world.pods.iter().filter(|pod| pod.home.is_some_and(|node| is_chosen[node]));
    say_of(
        "each node comes back, and operators then restart the pods that they tie to it",
        drained.clone().filter(|pod| pod.fate == Fate::WaitsForNode).map(name).collect(),
    );
    say_of(
        "KubeVirt's eviction webhook, which decides for virtual machines, lets these go",
        drained
            .clone()
            .filter(|pod| world.groups[pod.group].operator == Some(Operator::KubeVirt))
            .map(name)
            .collect(),
    );
    let moving = drained.filter(|pod| pod.fate == Fate::Replaced);
    let mut say_of_moving = |text: &str, applies: &dyn Fn(&Pod) -> bool| {
        say_of(text, moving.clone().filter(|pod| applies(pod)).map(name).collect());
    };
    say_of_moving("the replacement of an unready pod is unready too", &|pod| {
        !pod.object.is_ready && pod.home.is_some_and(|node| world.nodes[node].is_ready)
    });
    say_of_moving("controllers that were not found replace their pods with equal ones", &|pod| {
        world.groups[pod.group].workload.is_none()
    });
    say_of_moving("another scheduler places pods as the default one would", &|pod| {
        pod.object.spec.scheduler.is_some()
    });
    say_of_moving("resource claims can be met on any node", &|pod| {
        pod.object.spec.has_resource_claims
    });
    say_of_moving("volumes that were not found can be attached anywhere", &|pod| {
        let claim = |name| ObjectId::new(Kind::CLAIM, &pod.object.meta.id.namespace, name);
        pod.object.spec.claims().any(|name| world.inventory.bound_volume(&claim(name)).is_none())
    });
    say_of_moving("nodes have attachment slots free for volumes", &|pod| {
        pod.object.spec.claims().next().is_some()
    });
    let lacks_namespaces = !world.inventory.knows_namespaces();
    say_of_moving("Namespaces, which were not found, have no label but their name", &|pod| {
        let affinity = pod.object.spec.affinity();
        let mut terms = affinity.pod.required.iter().chain(&affinity.anti.required);
        lacks_namespaces && terms.any(|term| term.namespace_selector.is_some())
    });
    all
}
