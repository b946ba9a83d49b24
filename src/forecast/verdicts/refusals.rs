//! Why the eviction API goes on refusing a pod, from the diagnosis that the rules use too.

use foldhash::HashMap;

use super::delays::{self, QUOTE_CHARS, WEBHOOK_ADVICE, mend_admission, verdict_if};
use super::outcome::Reason;
use crate::budget::{Diagnosis, OPERATOR_ADVICE, OVERLAP_ADVICE};
use crate::fix::{Edit, Fix, Remedy};
use crate::forecast::cluster::{BudgetId, BudgetState, HeldRow};
use crate::forecast::question::Verdict::{Blocked, Clean, Unknown};
use crate::forecast::question::{Code, OnDenial, Verdict};
use crate::forecast::simulation::{EvictionBar, Opening, Simulation};
use crate::model::{Kind, Webhook};
use crate::scheduling::{Budgets, PodId};
use crate::text::{clip, count, listing};

/// `stuck_by_budget` has, for each budget, one of its pods whose replacement has not started.
pub fn explain(
    simulation: &Simulation,
    pod: PodId,
    stuck_by_budget: &HashMap<BudgetId, PodId>,
) -> Option<Reason> {
    let world = simulation.world;
    if let Some(bar) = simulation.bar_to_eviction(pod) {
        return Some(barred(simulation, pod, bar));
    }
    // Budgets are numbered by name.
    let index = world.budgets_selecting(pod).min()?;
    let pdb = &world.budget_states[index];
    let stuck = stuck_by_budget.get(&index).filter(|_| world.pods[pod].budgets != Budgets::Several);
    let reason = match stuck {
        Some(&stuck) => {
            let subject = format!("{} waits for a replacement that", pdb.budget.meta.id.short());
            delays::explain(
                simulation,
                stuck,
                verdict_if(simulation.pending[&stuck].is_certain()),
                &subject,
            )
        }
        None => RefusedPod { simulation, pod, pdb, healthy: simulation.healthy[index] }
            .reason(simulation.diagnose(pod, index)),
    };
    Some(Reason { budget: Some(pdb.budget.meta.id.clone()), ..reason })
}

fn barred(simulation: &Simulation, pod: PodId, bar: EvictionBar) -> Reason {
    let (kind, message, fix) = match bar {
        EvictionBar::Rehearsed(message, has_retry_time) => (
            (verdict_if(!has_retry_time), Code::EvictionRefused),
            format!("the API server refuses the eviction: {}", clip(message, QUOTE_CHARS)),
            "meet the webhook's or policy's condition first",
        ),
        EvictionBar::WebhookDown(webhook) => (
            (verdict_if(!webhook.has_match_conditions()), Code::WebhookDown),
            format!("its eviction fails, because {}", delays::outage_of(webhook)),
            WEBHOOK_ADVICE,
        ),
        EvictionBar::Operator(finding) => {
            return by_operator(
                simulation,
                pod,
                Blocked,
                "its operator refuses the eviction",
                finding,
            );
        }
        EvictionBar::DrainCleaner => {
            // A budget that allows nothing is how the Drain Cleaner is run when it does not deny.
            let world = simulation.world;
            let may_admit = world
                .budgets_selecting(pod)
                .any(|it| world.budget_states[it].budget.limit.allows_nothing());
            let is_certain =
                simulation.question.drainer.on_denial() == OnDenial::Fails && !may_admit;
            (
                (verdict_if(is_certain), Code::EvictionRefused),
                "Strimzi's Drain Cleaner denies the eviction while its operator rolls the pod, and only some drainers ask again".to_owned(),
                "use `drainable drain`, or run the Drain Cleaner with STRIMZI_DENY_EVICTION=false and a budget that allows nothing",
            )
        }
    };
    simulation.reason(kind, pod, message, fix)
}

pub fn races(simulation: &Simulation, pod: PodId, webhook: &Webhook) -> Reason {
    let message = format!(
        "the drain takes the last ready pod of the fail-closed webhook {}, and fails if this eviction comes after that",
        webhook.name
    );
    simulation.reason((Unknown, Code::WebhookDown), pod, message, WEBHOOK_ADVICE)
}

pub fn by_operator(
    simulation: &Simulation,
    pod: PodId,
    verdict: Verdict,
    effect: &str,
    HeldRow { row, object }: HeldRow,
) -> Reason {
    let message = format!("{effect}, because {}", clip(&row.cause_for(object), QUOTE_CHARS));
    let fix = row.fix.clone().unwrap_or_else(|| format!("see {}", object.meta.id));
    simulation.reason((verdict, Code::OperatorStuck), pod, message, fix)
}

/// For a budget that its operator holds shut, with `sequel` after its name.
fn held(simulation: &Simulation, pod: PodId, verdict: Verdict, sequel: &str, fix: &str) -> Reason {
    let world = simulation.world;
    let pdb = world.budgets_selecting(pod).next().map(|pdb| &world.budget_states[pdb]);
    let budget = pdb.map(|pdb| pdb.budget.meta.id.clone());
    let name = budget.as_ref().map(|id| id.short()).unwrap_or_default();
    let excuse = pdb.and_then(|pdb| pdb.explanation(world).excuse).unwrap_or_default();
    let message = format!("{name} blocks on purpose, and {sequel}. {excuse}");
    Reason { budget, ..simulation.reason((verdict, Code::OperatorBudget), pod, message, fix) }
}

pub fn opened(simulation: &Simulation, pod: PodId) -> Reason {
    held(simulation, pod, Clean, "its operator is able to open it", "nothing")
}

/// `kind` is that of the objects which would tell.
pub fn may_stay_shut(simulation: &Simulation, pod: PodId, kind: Option<Kind>) -> Reason {
    let fix = match kind {
        Some(kind) => unread_advice(kind),
        None => "check that its operator is healthy, or say how to tell under operatorStates in the policy".to_owned(),
    };
    held(simulation, pod, Unknown, "it is not known whether its operator can open it", &fix)
}

pub fn unread_advice(kind: Kind) -> String {
    format!("let the forecast read {}, which were not found", kind.qualified_resource())
}

struct RefusedPod<'s, 'a> {
    simulation: &'s Simulation<'a>,
    pod: PodId,
    pdb: &'s BudgetState<'a>,
    healthy: u64,
}

impl RefusedPod<'_, '_> {
    fn reason(&self, diagnosis: Diagnosis) -> Reason {
        let Self { simulation, pod, pdb, healthy } = *self;
        let world = simulation.world;
        let (name, limit) = (pdb.budget.meta.id.short(), pdb.budget.limit);
        let explanation = pdb.explanation(world);
        let census = pdb.census(&simulation.was_drained);
        match diagnosis {
            Diagnosis::Overlapping => {
                let mut budget_states: Vec<_> = world.budgets_selecting(pod).collect();
                budget_states.sort_unstable();
                let names = listing(
                    budget_states
                        .into_iter()
                        .map(|other| world.budget_states[other].budget.meta.id.shown_name()),
                );
                let message =
                    format!("the budgets {names} select the same pod, so its eviction fails");
                self.blocked(Code::BudgetOverlap, message, OVERLAP_ADVICE.into())
            }
            Diagnosis::HeldByOperator => self.held_shut(&name),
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

    fn held_shut(&self, name: &str) -> Reason {
        let Self { simulation, pod, pdb, .. } = *self;
        match simulation.opening(pod) {
            Some(Opening::Stuck(finding)) => {
                by_operator(simulation, pod, Blocked, &format!("its operator keeps {name} shut"), finding)
            }
            Some(Opening::NoReplicaToPromote) => self.blocked(
                Code::BudgetNotMet,
                format!("{name} keeps the primary, and no replica on another node is ready to take its place"),
                "get a replica ready first".into(),
            ),
            Some(Opening::NoDrainCleaner) => self.blocked(
                Code::OperatorStuck,
                format!("{name} allows nothing, and no Drain Cleaner has the operator roll the pod"),
                Fix::from("install Strimzi's Drain Cleaner").or([format!("let {} allow one disruption", pdb.budget.meta.id.short()).into()]),
            ),
            _ => held(simulation, pod, Blocked, "its operator should lift it", OPERATOR_ADVICE),
        }
    }

    fn used_up(&self, desired: u64) -> Reason {
        let Self { simulation, pod, pdb, healthy } = *self;
        let name = pdb.budget.meta.id.short();
        if pdb.leavers.iter().any(|&other| simulation.has_left_budget(other)) {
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
        let mut message = match healthy {
            0 => format!(
                "{name} has no ready pod. In that state Kubernetes also refuses to evict the unready ones"
            ),
            _ => format!(
                "{name} needs {} ready and has {healthy}, so none is spare",
                count(desired, "pod")
            ),
        };
        let unready = &pdb.explanation(simulation.world).unready;
        if !unready.is_empty() {
            message += &format!(". Not ready: {unready}");
        }
        let fix = if simulation.is_ready[pod] {
            let growth = pdb.explanation(simulation.world).growth.as_deref();
            Fix::from("get its other pods ready first").or(growth.map(Remedy::from))
        } else {
            let always_allow = Edit::set("spec.unhealthyPodEvictionPolicy", "AlwaysAllow");
            Fix::from("get the pod ready").or([Remedy::edit(&pdb.budget.meta, always_allow)])
        };
        self.blocked(Code::BudgetNotMet, message, fix)
    }

    fn blocked(&self, code: Code, message: String, fix: Fix) -> Reason {
        self.simulation.reason((Blocked, code), self.pod, message, fix)
    }
}
