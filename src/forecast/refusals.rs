//! Why the eviction API goes on refusing a pod, from the diagnosis that the rules use too.

use super::Verdict::Blocked;
use super::ledger::Ledger;
use super::simulation::Simulation;
use super::world::{Budgets, Fate};
use super::{Code, Reason, reasons};
use crate::budget::{Circumstances, Diagnosis, OPERATOR_ADVICE, OVERLAP_ADVICE};
use crate::fix::{Edit, Fix, Remedy};
use crate::policy::Operator;
use crate::scheduling::PodId;
use crate::text::{count, listing};

pub fn explain(simulation: &Simulation, pod: PodId) -> Option<Reason> {
    let world = simulation.world;
    // Ledgers are numbered by name.
    let index = world.ledgers_of(pod).min()?;
    let refusal = Refusal {
        simulation,
        pod,
        ledger: &world.ledgers[index],
        healthy: simulation.healthy[index],
    };
    Some(Reason { budget: Some(refusal.ledger.budget.meta.id.clone()), ..refusal.reason() })
}

struct Refusal<'s, 'a> {
    simulation: &'s Simulation<'a>,
    pod: PodId,
    ledger: &'s Ledger<'a>,
    healthy: u64,
}

impl Refusal<'_, '_> {
    fn reason(&self) -> Reason {
        let Self { simulation, pod, ledger, healthy } = *self;
        let world = simulation.world;
        let (name, limit) = (ledger.budget.meta.id.short(), ledger.budget.limit);
        let has_other_budget = world.pods[pod].budgets == Budgets::Several;
        let stuck = ledger.pods.iter().find(|other| simulation.pending.contains_key(other));
        if let Some(&stuck) = stuck.filter(|_| !has_other_budget) {
            return reasons::not_replaced(
                simulation,
                stuck,
                Blocked,
                &format!("{name} waits for a replacement that"),
            );
        }

        let explanation = ledger.explanation(world);
        let census = ledger.census(&simulation.was_drained);
        let circumstances = Circumstances {
            has_other_budget,
            ready_pods: Some(healthy),
            operator_can_act: explanation.excuse.is_some(),
        };
        let diagnosis = match (census.diagnose(circumstances), explanation.operator) {
            (Diagnosis::UsedUp, Some(Operator::Rook)) if self.only_this_node_is_down() => {
                Diagnosis::HeldByOperator
            }
            (Diagnosis::HeldByOperator, Some(Operator::CloudNativePg))
                if !self.has_ready_sibling() =>
            {
                let message =
                    format!("{name} keeps the primary, and no replica is ready to take its place");
                return self.blocked(
                    Code::BudgetNotMet,
                    message,
                    "get a replica ready first".into(),
                );
            }
            (diagnosis, _) => diagnosis,
        };
        match diagnosis {
            Diagnosis::Overlapping => {
                let mut ledgers: Vec<_> = world.ledgers_of(pod).collect();
                ledgers.sort_unstable();
                let names = listing(
                    ledgers
                        .into_iter()
                        .map(|other| world.ledgers[other].budget.meta.id.shown_name()),
                );
                let message =
                    format!("the budgets {names} select the same pod, so its eviction fails");
                self.blocked(Code::BudgetOverlap, message, OVERLAP_ADVICE.into())
            }
            Diagnosis::HeldByOperator => {
                let excuse = explanation.excuse.unwrap_or_default();
                let message =
                    format!("{name} blocks on purpose, and its operator should lift it. {excuse}");
                self.blocked(Code::OperatorBudget, message, OPERATOR_ADVICE.into())
            }
            Diagnosis::Unscalable => {
                let message =
                    format!("{name} allows no eviction, because {}", explanation.why_unscalable);
                self.blocked(Code::BudgetUnscalable, message, explanation.without_scale.clone())
            }
            Diagnosis::TooTight => {
                let replicas = count(census.pods.unwrap_or(healthy), "replica");
                let message = format!("{name} has {limit}, which allows no eviction at {replicas}");
                match &explanation.obstacle {
                    Some(obstacle) => self.blocked(
                        Code::BudgetTooTight,
                        format!("{message}, and {}", obstacle.cause),
                        obstacle.fix.clone(),
                    ),
                    None => {
                        self.blocked(Code::BudgetTooTight, message, explanation.loosening.clone())
                    }
                }
            }
            Diagnosis::UsedUp | Diagnosis::Allowed | Diagnosis::Unknown => {
                self.used_up(limit.desired_healthy(census.scale))
            }
        }
    }

    fn used_up(&self, desired: u64) -> Reason {
        let Self { simulation, pod, ledger, healthy } = *self;
        let name = ledger.budget.meta.id.short();
        let message = match healthy {
            0 => format!(
                "{name} has no ready pod. In that state Kubernetes also refuses to evict the unready ones"
            ),
            _ => format!(
                "{name} needs {} ready and has {healthy}, so none is spare",
                count(desired, "pod")
            ),
        };
        let fix = if simulation.is_ready[pod] {
            Fix::from("get its other pods ready first").or([ledger
                .explanation(simulation.world)
                .growth
                .as_str()
                .into()])
        } else {
            let always_allow = Edit::set("spec.unhealthyPodEvictionPolicy", "AlwaysAllow");
            Fix::from("get the pod ready").or([Remedy::edit(&ledger.budget.meta, always_allow)])
        };
        self.blocked(Code::BudgetNotMet, message, fix)
    }

    /// Whether all that is missing are pods which this node's own drain has stopped.
    fn only_this_node_is_down(&self) -> bool {
        let Self { simulation, pod, ledger, healthy } = *self;
        let pods = &simulation.world.pods;
        let was_stopped_here = |&&other: &&PodId| {
            let was_well = pods[other].object.is_ready && pods[other].fate == Fate::WaitsForNode;
            was_well && !simulation.is_ready[other] && pods[other].home == pods[pod].home
        };
        let stopped = ledger.pods.iter().filter(was_stopped_here).count() as u64;
        ledger.census(&simulation.was_drained).pods == Some(healthy + stopped)
    }

    fn has_ready_sibling(&self) -> bool {
        let siblings = &self.simulation.world.group_of(self.pod).pods;
        siblings.iter().any(|&other| other != self.pod && self.simulation.is_ready[other])
    }

    fn blocked(&self, code: Code, message: String, fix: Fix) -> Reason {
        self.simulation.reason((Blocked, code), self.pod, message, fix)
    }
}
