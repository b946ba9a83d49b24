//! What the simulation takes for granted, each said only where it applies.

mod admission;
mod replacements;

use std::collections::BTreeSet;

use super::lingering::is_held_by_finalizer;
use super::simulation::Simulation;
use super::timing::ASSUMED_START;
use super::world::{Fate, Pod, World};
use super::{Code, Drainer, Mode, NodeForecast, Verdict};
use crate::model::{Kind, Object};
use crate::policy::Operator;
use crate::scheduling::{Budgets, NodeId};
use crate::text::listing;

struct Assumptions<'a> {
    world: &'a World<'a>,
    is_chosen: Vec<bool>,
    /// The pods to evict from the chosen nodes.
    evicted: Vec<&'a Pod<'a>>,
    said: Vec<String>,
}

/// `simulation` is still in the present state.
pub fn list(simulation: &Simulation, chosen: &[NodeId]) -> Vec<String> {
    let world = simulation.world;
    let evicted = world.pods_to_evict(chosen).into_iter().map(|pod| &world.pods[pod]).collect();
    let mut all = Assumptions { world, is_chosen: world.mark(chosen), evicted, said: Vec::new() };
    all.about_the_question(simulation);
    all.about_the_input(simulation);
    all.about_evictions();
    all.about_admission();
    all.about_replacements();
    all.about_volumes();
    all.about_hand_overs(simulation.question.drainer);
    all.said
}

/// Where some replacements get a place and others do not, the scheduler's order decides which.
pub fn about_races(nodes: &[NodeForecast]) -> Option<String> {
    let has_race = |node: &&NodeForecast| {
        node.verdict() != Verdict::Blocked
            && node.reasons.iter().any(|reason| reason.code == Code::Unschedulable)
            && node.moves.iter().any(|moved| moved.to.is_some())
    };
    let names: Vec<_> = nodes.iter().filter(has_race).map(|node| &node.name).collect();
    let text = "replacements win the race for room in the forecast's order. If another loses, its budget can hold the drain";
    (!names.is_empty()).then(|| format!("{text}: {}", listing(names)))
}

impl<'a> Assumptions<'a> {
    fn say(&mut self, applies: bool, text: &str) {
        self.said.extend(applies.then(|| text.to_owned()));
    }

    fn say_of(&mut self, text: &str, names: impl IntoIterator<Item = impl ToString>) {
        let names: BTreeSet<String> = names.into_iter().map(|name| name.to_string()).collect();
        self.said.extend((!names.is_empty()).then(|| format!("{text}: {}", listing(names))));
    }

    fn say_of_evicted(&mut self, text: &str, applies: impl Fn(&Pod<'a>) -> bool) {
        let pods = self.evicted.iter().filter(|pod| applies(pod));
        let names: Vec<_> = pods.map(|pod| &self.world.groups[pod.group].id).collect();
        self.say_of(text, names);
    }

    fn say_of_moving(&mut self, text: &str, applies: impl Fn(&Pod<'a>) -> bool) {
        self.say_of_evicted(text, |pod| pod.fate == Fate::Replaced && applies(pod));
    }

    fn about_the_question(&mut self, Simulation { question, surge, .. }: &Simulation) {
        let adds_nodes = question.drainer == Drainer::Karpenter;
        self.say(*surge == 0 && !adds_nodes, "no node is added during the drain");
        self.say(
            *surge > 0 && !adds_nodes,
            "no node is added during the drain but the surge nodes",
        );
        question.drainer.assumptions(self.world).into_iter().for_each(|text| self.say(true, text));
        if !question.drainer.is_autoscaler() {
            for (name, flag) in Drainer::suspected(self.world) {
                self.said.push(format!("{name}, of which there are signs, does not do the draining: try --drainer {flag}"));
            }
        }
        let is_roll = matches!(question.mode, Mode::Roll(_));
        self.say(
            is_roll,
            "a roll waits between batches until the replacements that can start are ready",
        );
        self.say(is_roll, "a roll passes over a blocked node, where a real upgrade would stop");
        self.say(
            is_roll,
            "upgrading or adding a node takes no time: add your provider's for each batch",
        );
        let world = self.world;
        let untimed = format!(
            "pods that do not show their start-up time take {} s, and at most {}",
            ASSUMED_START.expected, ASSUMED_START.longest
        );
        self.say_of_moving(&untimed, |pod| {
            (is_roll || pod.budgets != Budgets::None) && world.groups[pod.group].start.is_none()
        });
    }

    fn about_the_input(&mut self, simulation: &Simulation) {
        let World { inventory, ledgers, pods, groups, .. } = self.world;
        self.say(ledgers.is_empty(), "there are no PodDisruptionBudgets, since none was found");
        for kind in inventory.unlisted.keys() {
            self.said.push(format!(
                "{}, which could not be listed, change nothing",
                kind.qualified_resource()
            ));
        }
        let unreadable =
            inventory.objects().filter(|object| matches!(object, Object::Unreadable(_)));
        self.say_of("objects that could not be read change nothing", unreadable.map(Object::id));
        let lagging = ledgers.iter().zip(&simulation.healthy).filter(|(ledger, healthy)| {
            let is_met = ledger
                .pods
                .iter()
                .any(|&pod| pods[pod].home.is_some_and(|node| self.is_chosen[node]));
            is_met && ledger.status_lags(**healthy, &simulation.was_drained)
        });
        let lagging: Vec<_> = lagging.map(|(ledger, _)| &ledger.budget.meta.id).collect();
        self.say_of(
            "budgets whose status allows no eviction now catch up with their ready pods",
            lagging,
        );
        let unplaced = pods.iter().filter(|pod| pod.home.is_none());
        self.say_of(
            "pods that are on no known node stay so, and take no room",
            unplaced.map(|pod| &groups[pod.group].id),
        );
    }

    fn about_evictions(&mut self) {
        let world = self.world;
        let chosen = world.nodes.iter().zip(&self.is_chosen).filter(|(_, is_chosen)| **is_chosen);
        let unready = chosen.filter(|(node, _)| !node.is_ready && !node.is_unreachable);
        let unready: Vec<_> = unready.map(|(node, _)| node.name()).collect();
        self.say_of("pods on a node that is not ready do terminate", unready);
        let going = world.terminating.iter().filter(|pod| !is_held_by_finalizer(pod));
        self.say_of(
            "terminating pods go by themselves, and any replacement gets ready",
            going.map(|pod| world.view_of(pod).workload_of(pod)),
        );
        // A drain deletes finished pods too.
        let deleted =
            world.inventory.of_kind(Kind::POD).filter_map(Object::as_workload).filter(|pod| {
                !pod.meta.finalizers.is_empty()
                    && world.home_of(pod).is_some_and(|node| self.is_chosen[node])
                    && !pod.meta.is_skipped_by_drains()
                    && !is_held_by_finalizer(pod)
            });
        let finalizers: BTreeSet<_> =
            deleted.flat_map(|pod| pod.meta.foreign_finalizers()).collect();
        for finalizer in finalizers {
            self.said.push(format!("the finalizer {finalizer} is removed from evicted pods"));
        }
        self.say_of_evicted(
            "each node comes back, and operators then restart the pods that they tie to it",
            |pod| pod.fate == Fate::WaitsForNode,
        );
        self.say_of_evicted(
            "KubeVirt's eviction webhook, which decides for virtual machines, lets these go",
            |pod| world.groups[pod.group].operator == Some(Operator::KubeVirt),
        );
    }

    fn about_hand_overs(&mut self, drainer: Drainer) {
        self.say_of_evicted(
            "pods that a hand-over has released need no further replacement",
            |pod| pod.fate == Fate::Released,
        );
        let world = self.world;
        self.say_of_evicted(
            "the hand-over webhook opts these in as this forecast's policy does, the drainer \
            repeats an eviction that it holds, and quotas have room for all their extra pods at once",
            |pod| drainer != Drainer::Drainable && world.is_opted_in(pod.object),
        );
        if drainer != Drainer::Drainable || self.evicted.is_empty() {
            return;
        }
        self.about_delayed_evictions();
        self.say(
            self.world.rehearsal.is_none(),
            "quotas have room for the extra pod of a hand-over. That was not tried: --rehearse does",
        );
        self.say(
            self.world.inventory.of_kind(Kind::SERVICE).next().is_none(),
            "no Service selects by pod-template-hash, since none was found",
        );
    }
}
