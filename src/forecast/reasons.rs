//! What goes wrong in a drain, in words, with the way out.

use super::Verdict::{Blocked, Disruptive};
use super::ledger::Ledger;
use super::simulation::{Simulation, Wait};
use super::world::Fate;
use super::{Code, Drainer, Reason, Verdict};
use crate::model::{Kind, VolumeSource};
use crate::scheduling::PodId;
use crate::text::{count, listing};

impl Simulation<'_> {
    fn reason(
        &self,
        (verdict, code): (Verdict, Code),
        pod: PodId,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Reason {
        Reason {
            code,
            verdict,
            pod: self.world.pods[pod].object.meta.id.qualified_name(),
            workload: self.world.group_of(pod).name.clone(),
            message: message.into(),
            fix: fix.into(),
        }
    }
}

/// Why plain `kubectl drain` will not touch the pod's node.
pub fn refusal(simulation: &Simulation, pod: PodId) -> Option<Reason> {
    let object = simulation.world.pods[pod].object;
    let (code, message, fix) = if object.meta.controller().is_none() {
        (
            Code::OwnerlessPod,
            "kubectl refuses a pod with no controller",
            "drain with --force, which deletes it for good",
        )
    } else if object.spec.volumes.iter().any(|volume| volume.source == VolumeSource::EmptyDir) {
        (
            Code::EmptyDir,
            "kubectl refuses a pod with an emptyDir",
            "drain with --delete-emptydir-data",
        )
    } else {
        return None;
    };
    Some(simulation.reason((Blocked, code), pod, message, fix))
}

pub fn lost(simulation: &Simulation, pod: PodId) -> Reason {
    let (message, fix) = match simulation.world.pods[pod].object.meta.controller() {
        None => ("the pod has no controller, so it is gone for good", "run it from a Deployment"),
        Some(_) => (
            "with backoffLimit: 0 the eviction fails the Job",
            "let it finish first, or raise backoffLimit",
        ),
    };
    simulation.reason((Disruptive, Code::PodLost), pod, message, fix)
}

pub fn outage(simulation: &Simulation, pod: PodId) -> Reason {
    let (world, group) = (simulation.world, simulation.world.group_of(pod));
    let (message, fix) = if !world.pods[pod].object.spec.restarts_always {
        ("every running pod is stopped, and its work starts again", "let it finish first")
    } else if group.pods.len() == 1 {
        (
            "its only pod is down until the replacement is ready",
            "run at least 2 replicas, under a budget with maxUnavailable: 1",
        )
    } else {
        (
            "all its ready pods are down at once",
            "put it under a budget with maxUnavailable: 1, and spread its replicas",
        )
    };
    simulation.reason((Disruptive, Code::Outage), pod, message, fix)
}

pub fn preempted(simulation: &Simulation, victim: PodId, by: PodId) -> Reason {
    let message =
        format!("a pod is preempted to make room for {}", simulation.world.group_of(by).name);
    simulation.reason((Disruptive, Code::Preempted), victim, message, "add a node first")
}

pub fn returns(simulation: &Simulation, pod: PodId) -> Reason {
    let (cause, fix) = match simulation.world.pods[pod].fate {
        Fate::ReplacedInPlace => {
            ("its template sets nodeName", "remove nodeName, and select nodes by label")
        }
        _ => ("it tolerates the cordon", "stop tolerating node.kubernetes.io/unschedulable"),
    };
    let (kind, effect) = match simulation.question.drainer {
        Drainer::Relist => ((Blocked, Code::HotLoop), "is evicted again, without end"),
        Drainer::Force | Drainer::Kubectl => {
            ((Disruptive, Code::ReturnsToNode), "goes down with it")
        }
    };
    let message = format!("{cause}, so the replacement lands on a drained node and {effect}");
    simulation.reason(kind, pod, message, fix)
}

pub fn left_pending(simulation: &Simulation, pod: PodId) -> Reason {
    not_replaced(simulation, pod, Disruptive, "the replacement")
}

fn not_replaced(simulation: &Simulation, pod: PodId, verdict: Verdict, subject: &str) -> Reason {
    let (code, effect, fix) = match &simulation.pending[&pod] {
        Wait::ForRoom(no_fit) => (
            Code::Unschedulable,
            format!("fits on {}", simulation.scheduler.describe(no_fit)),
            no_fit.fix(),
        ),
        Wait::ForPredecessor => (
            Code::OrderedStart,
            "is not created until the pods with lower ordinals are ready".to_owned(),
            "get those pods ready first",
        ),
    };
    simulation.reason((verdict, code), pod, format!("{subject} {effect}"), fix)
}

/// Why the eviction API goes on refusing the pod.
pub fn refused_eviction(simulation: &Simulation, pod: PodId) -> Reason {
    let world = simulation.world;
    let blocked =
        |code, message: String, fix: String| simulation.reason((Blocked, code), pod, message, fix);
    let [index] = world.pods[pod].ledgers[..] else {
        let names = world.pods[pod]
            .ledgers
            .iter()
            .map(|&own| world.ledgers[own].budget.meta.id.shown_name());
        let message =
            format!("the budgets {} select the same pod, so its eviction fails", listing(names));
        return blocked(Code::BudgetOverlap, message, "leave each pod under one budget".into());
    };
    let ledger = &world.ledgers[index];
    let (name, limit) = (ledger.budget.meta.id.short(), ledger.budget.limit);
    let pods = ledger.pods.len() as u64 + ledger.missing;
    if let Some(&stuck) = ledger.pods.iter().find(|own| simulation.pending.contains_key(own)) {
        return not_replaced(
            simulation,
            stuck,
            Blocked,
            &format!("{name} waits for a replacement that"),
        );
    }
    if let Some(excuse) = ledger.excuse {
        let message =
            format!("{name} blocks on purpose, and its operator should lift it. {excuse}");
        let fix = "nothing, if the operator is healthy and has somewhere to move the data";
        return blocked(Code::OperatorBudget, message, fix.into());
    }
    let culprit = ledger.failed_by(&simulation.was_drained);
    if limit.needs_scale() && (culprit.is_some() || ledger.scale == 0) {
        let culprit = culprit.unwrap_or("an ownerless pod");
        let message =
            format!("{name} has {limit}, which needs a replica count, and {culprit} has none");
        let fix = format!(
            "take those pods out of its selector, or {}",
            integer_limit(simulation, ledger)
        );
        return blocked(Code::BudgetUnscalable, message, fix);
    }
    if limit.disruptions_allowed(pods, ledger.scale) == 0 {
        let message =
            format!("{name} has {limit}, which allows no eviction at {}", count(pods, "replica"));
        return blocked(Code::BudgetTooTight, message, loosening(simulation, ledger));
    }
    let (healthy, desired) = (simulation.healthy[index], limit.desired_healthy(ledger.scale));
    let message = match healthy {
        0 => format!("{name} has no ready pod, and then lets not even an unready one go"),
        _ => format!(
            "{name} needs {} ready and has {healthy}, so none is spare",
            count(desired, "pod")
        ),
    };
    let fix = if simulation.is_ready[pod] {
        "get its other pods ready first, or run more replicas"
    } else {
        "get the pod ready, or set unhealthyPodEvictionPolicy: AlwaysAllow"
    };
    blocked(Code::BudgetNotMet, message, fix.into())
}

fn loosening(simulation: &Simulation, ledger: &Ledger) -> String {
    let metas = ledger.pods.iter().map(|&pod| &simulation.world.pods[pod].object.meta);
    let is_scalable = metas.clone().all(|meta| meta.creator_kind().is_some_and(Kind::has_replicas));
    if !is_scalable || ledger.scale > ledger.pods.len() as u64 + ledger.missing {
        return integer_limit(simulation, ledger);
    }
    let growth = ledger
        .budget
        .limit
        .replicas_needed()
        .map(|needed| format!(", or run at least {needed} replicas"));
    format!("set maxUnavailable: 1 instead{}", growth.unwrap_or_default())
}

/// One that still allows an eviction after the Jobs under the budget have ended.
fn integer_limit(simulation: &Simulation, ledger: &Ledger) -> String {
    let lasting =
        ledger.pods.iter().filter(|&&pod| !simulation.world.pods[pod].object.is_transient());
    format!(
        "set minAvailable: {} instead",
        (lasting.count() as u64 + ledger.missing).saturating_sub(1)
    )
}
