//! What could not be judged about a node or a pod, and may hang its drain. Each doubt names the object,
//! and says what would settle the question.

mod evictions;
mod input;
mod quotas;
mod replacements;
mod revisions;

use input::InputGap;

use super::outcome::Reason;
use crate::forecast::cluster::{Group, World};
use crate::forecast::question::{Code, Question, Verdict};
use crate::forecast::simulation::Simulation;
use crate::model::Phase;
use crate::scheduling::NodeId;

pub struct Doubts {
    gaps: Vec<InputGap>,
    replacements: replacements::Index,
}

impl Doubts {
    pub fn of(world: &World, question: &Question) -> Self {
        Self { gaps: input::gaps(world, question), replacements: replacements::Index::of(world) }
    }

    /// The node has been taken out, and no pod has moved yet.
    pub fn about(&self, simulation: &Simulation, node: NodeId) -> Vec<Reason> {
        let (world, question) = (simulation.world, simulation.question);
        let mut pods = simulation.scheduler.pods_on(node);
        pods.retain(|&pod| {
            let object = world.pods[pod].object;
            question.flags.selects(object) && !question.drainer.skips(object)
        });
        let of_node = |(code, message, fix): (Code, &str, &str)| {
            Reason::about(&world.nodes[node].meta.id, (Verdict::Unknown, code), message, fix)
        };
        let gaps = self.gaps.iter().filter(|gap| gap.touches(world, &pods));
        let mut reasons =
            Vec::from_iter(gaps.map(|gap| of_node((Code::IncompleteInput, &gap.message, gap.fix))));
        let is_running = |&pod: &usize| world.pods[pod].object.phase == Phase::Running;
        if pods.iter().any(is_running)
            && !(world.nodes[node].is_ready || world.nodes[node].is_unreachable)
        {
            let message = "it is not ready, so its kubelet may never stop the evicted pods";
            reasons.push(of_node((
                Code::NodeUnreachable,
                message,
                "see its conditions, and mend it first",
            )));
        }
        let finalized = world.finalized_on.get(&node).into_iter().flatten();
        for &pod in finalized.filter(|pod| question.flags.selects(pod)) {
            if let Some((code, message, fix)) = evictions::finalizer(world, question, pod) {
                reasons.push(Group::of(pod, world).reason(
                    (Verdict::Unknown, code),
                    pod,
                    message,
                    fix,
                ));
            }
        }
        for pod in pods {
            reasons.extend(evictions::about(simulation, pod));
            // Without a budget, only our own drain waits for a replacement.
            let keeps_pods = |pdb: usize| world.budget_states[pdb].keeps_pods();
            let is_awaited = world.budgets_selecting(pod).any(keeps_pods)
                || (question.is_ours() && world.pods[pod].is_replaced_for_good());
            let verdict = if is_awaited { Verdict::Unknown } else { Verdict::Clean };
            let doubts = self.replacements.about(simulation, pod);
            reasons.extend(
                doubts.map(|(code, message, fix)| {
                    simulation.reason((verdict, code), pod, message, fix)
                }),
            );
        }
        reasons
    }
}
