//! Why the eviction API goes on refusing a pod, from the diagnosis that the rules use too.

use foldhash::HashMap;

use super::Verdict::Blocked;
use super::delays::{self, QUOTE_CHARS, WEBHOOK_ADVICE, mend_admission};
use super::ledger::Ledger;
use super::simulation::Simulation;
use super::world::{Fate, LedgerId};
use super::{Code, Reason};
use crate::budget::{Circumstances, Diagnosis, OPERATOR_ADVICE, OVERLAP_ADVICE};
use crate::fix::{Edit, Fix, Remedy};
use crate::model::PodWrite;
use crate::policy::Operator;
use crate::scheduling::{Budgets, PodId};
use crate::text::{clip, count, listing};

/// `stuck_by_ledger` has, for each budget, one of its pods whose replacement has not started.
pub fn explain(
    simulation: &Simulation,
    pod: PodId,
    stuck_by_ledger: &HashMap<LedgerId, PodId>,
) -> Option<Reason> {
    let world = simulation.world;
    if let Some(message) = world.pods[pod].eviction_refusal(simulation.question.drainer) {
        let message =
            format!("the API server refuses the eviction: {}", clip(message, QUOTE_CHARS));
        let fix = "meet the webhook's or policy's condition first";
        return Some(simulation.reason((Blocked, Code::EvictionRefused), pod, message, fix));
    }
    if let Some(webhook) = simulation.webhook_stopping(PodWrite::Eviction, world.pods[pod].object) {
        let message = format!("its eviction fails, because {}", delays::outage_of(webhook));
        return Some(simulation.reason((Blocked, Code::WebhookDown), pod, message, WEBHOOK_ADVICE));
    }
    // Ledgers are numbered by name.
    let index = world.ledgers_of(pod).min()?;
    let ledger = &world.ledgers[index];
    let stuck = stuck_by_ledger.get(&index).filter(|_| world.pods[pod].budgets != Budgets::Several);
    let reason = match stuck {
        Some(&stuck) => {
            let subject = format!("{} waits for a replacement that", ledger.budget.meta.id.short());
            delays::explain(simulation, stuck, Blocked, &subject)
        }
        None => Refusal { simulation, pod, ledger, healthy: simulation.healthy[index] }.reason(),
    };
    Some(Reason { budget: Some(ledger.budget.meta.id.clone()), ..reason })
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
        if ledger.pods.iter().any(|&other| simulation.has_left_budget(other)) {
            let message = format!("{name} does not select the replacements, so it never refills");
            let fix = "select by labels that the old pods and the new template both have";
            return self.blocked(Code::BudgetNotMet, message, fix.into());
        }
        let creator = simulation.world.pods[pod].creator;
        if let Some(failure) = creator.and_then(|creator| creator.creation_failure.as_deref()) {
            let message = format!(
                "{name} waits for missing pods that cannot be created: {}",
                clip(failure, QUOTE_CHARS)
            );
            return self.blocked(Code::ReplicaFailure, message, mend_admission(failure).into());
        }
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
