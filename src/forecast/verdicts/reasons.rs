//! What goes wrong in a drain, in words, with the way out.

use super::outcome::{OwnerName, Reason};
use super::refusals::by_operator;
use crate::fix::{Fix, Remedy};
use crate::forecast::cluster::{Fate, Group, World};
use crate::forecast::question::Verdict::{Blocked, Disruptive};
use crate::forecast::question::{Code, Drainer, Verdict};
use crate::forecast::simulation::Simulation;
use crate::inventory::{Moment, STATE_ADVICE, WorkloadId};
use crate::model::{Annotations, ObjectId, Workload};
use crate::policy::{Operator, OperatorEffect};
use crate::rules::stop_tolerating_cordon;
use crate::scheduling::{NodeId, PodId};

const ONLY_POD_IS_DOWN: &str = "its only pod is down until the replacement is ready";

impl Reason {
    /// For a cause that is no pod's, such as the node itself.
    pub(super) fn about(
        id: &ObjectId,
        (verdict, code): (Verdict, Code),
        message: impl Into<String>,
        fix: impl Into<Fix>,
    ) -> Self {
        let owner = OwnerName {
            group: None,
            kind: id.kind.name().to_owned(),
            namespace: id.namespace.clone(),
            name: id.name.clone(),
            above_workload: None,
        };
        Self {
            code,
            verdict,
            pod: String::new(),
            workload: id.into(),
            owner,
            budget: None,
            team: None,
            message: message.into(),
            fix: fix.into(),
            lacks: None,
            needs_consent: true,
        }
    }
}

impl Group<'_> {
    pub(super) fn reason(
        &self,
        (verdict, code): (Verdict, Code),
        pod: &Workload,
        message: impl Into<String>,
        fix: impl Into<Fix>,
    ) -> Reason {
        let top = self.owner;
        let is_custom = top.kind.is_none_or(|kind| kind.declaration().is_some());
        let owner = OwnerName {
            group: is_custom.then(|| top.group.to_owned()),
            kind: top.kind_name.to_owned(),
            namespace: top.namespace.to_owned(),
            name: top.name.to_owned(),
            above_workload: (WorkloadId::from(top) != self.id).then(|| top.short()),
        };
        Reason {
            code,
            verdict,
            pod: pod.meta.id.qualified_name(),
            workload: self.id.clone(),
            owner,
            budget: None,
            team: None,
            message: message.into(),
            fix: fix.into(),
            lacks: None,
            needs_consent: true,
        }
    }
}

impl Simulation<'_> {
    pub(super) fn reason(
        &self,
        kind: (Verdict, Code),
        pod: PodId,
        message: impl Into<String>,
        fix: impl Into<Fix>,
    ) -> Reason {
        self.world.group_of(pod).reason(kind, self.world.pods[pod].object, message, fix)
    }
}

/// Why `kubectl drain` or `drainable drain` will not touch the pod's node.
pub fn objections(simulation: &Simulation, pod: PodId) -> impl Iterator<Item = Reason> {
    let (object, question) = (simulation.world.pods[pod].object, simulation.question);
    let (who, permits) = match question.drainer {
        Drainer::Drainable => ("the drain", question.permits.with_hand_overs(object)),
        _ => ("kubectl", question.permits),
    };
    permits.objections_to(object).map(move |code| {
        let (what, fix) = match code {
            Code::OwnerlessPod => {
                ("no controller", "drain with --force, which deletes it for good")
            }
            _ => ("an emptyDir", "drain with --delete-emptydir-data"),
        };
        simulation.reason((Blocked, code), pod, format!("{who} refuses a pod with {what}"), fix)
    })
}

/// The reason, if the work on its node takes down a pod that `--pod-selector` leaves there.
pub fn left_on_node(simulation: &Simulation, pod: PodId) -> Option<Reason> {
    let flags = &simulation.question.flags;
    (flags.stops_node && flags.leaves_out(simulation.world.pods[pod].object)).then(|| {
        let message =
            "--pod-selector leaves it out, so it goes down with the node, whatever its budget says";
        let fix = "widen --pod-selector, or drop it";
        simulation.reason((Disruptive, Code::KilledWithNode), pod, message, fix)
    })
}

pub fn lost(simulation: &Simulation, pod: PodId) -> Reason {
    let controller = simulation.world.pods[pod].object.meta.controller();
    let (message, fix) = match controller {
        None => ("the pod has no controller, so it is gone for good", "run it from a Deployment"),
        Some(_) => (
            "evictions count as failures, and these are enough to fail the Job",
            "let it finish first, or have its podFailurePolicy ignore DisruptionTarget",
        ),
    };
    // A pod without a controller is evicted only with `--force`, which is consent.
    let needs_consent = controller.is_some();
    Reason { needs_consent, ..simulation.reason((Disruptive, Code::PodLost), pod, message, fix) }
}

/// `is_hurried` tells that the replacement of an earlier node's pod is still starting.
pub fn outage(simulation: &Simulation, pod: PodId, is_hurried: bool) -> Reason {
    let (world, group) = (simulation.world, simulation.world.group_of(pod));
    let (message, fix) = if group.operator == Some(Operator::KubeVirt) {
        (
            "the virtual machine stops, unless KubeVirt migrates it",
            "make it able to migrate, with the evictionStrategy LiveMigrate".to_owned(),
        )
    } else if is_hurried {
        (
            "the upgrade goes on before its replacements are ready, and takes the last pod that is",
            "put it under a budget with maxUnavailable: 1, which makes the upgrade wait".to_owned(),
        )
    } else if world.pods[pod].object.meta.pod_group().is_some() {
        (
            "each of its groups loses a pod, and a group restarts as a whole",
            "run two groups or more, on different nodes".to_owned(),
        )
    } else if group.needed > 1 {
        (
            "it loses the majority of its replicas, and so its quorum",
            "run at least 3 replicas on different nodes, under a budget with maxUnavailable: 1"
                .to_owned(),
        )
    } else if !world.pods[pod].object.spec.restarts_always {
        let is_ours = simulation.question.drainer == Drainer::Drainable;
        (
            "every running pod is stopped, and its work starts again",
            format!("let it finish first{}", if is_ours { ", with --wait-for-jobs" } else { "" }),
        )
    } else if let ([_], Some(claim)) = (&group.pods[..], claim_for_one_node(world, pod)) {
        (
            ONLY_POD_IS_DOWN,
            format!(
                "plan for the pause, since replicas on other nodes could not share the claim {claim}"
            ),
        )
    } else if group.pods.len() == 1 {
        let size =
            group.workload.map(|workload| world.view_of(workload).size_of(workload, Moment::Now));
        if size.is_some_and(|size| size.holds_state) {
            (ONLY_POD_IS_DOWN, STATE_ADVICE.to_owned())
        } else {
            let growth = size.and_then(|size| size.raise_to(2, false));
            let growth = growth.unwrap_or_else(|| "run at least 2 replicas".into());
            (ONLY_POD_IS_DOWN, format!("{growth}, under a budget with maxUnavailable: 1"))
        }
    } else {
        (
            "all its ready pods are down at once",
            "put it under a budget with maxUnavailable: 1, and spread its replicas".to_owned(),
        )
    };
    simulation.reason((Disruptive, Code::Outage), pod, message, fix)
}

/// An outage that only an operator's objects show, such as that of a volume.
pub fn outage_by_operator(simulation: &Simulation, pod: PodId) -> Option<Reason> {
    let state = simulation.operator_state(pod, OperatorEffect::Outage).ok()??;
    let effect = "what it serves is down until the node is back";
    Some(Reason { code: Code::Outage, ..by_operator(simulation, pod, Disruptive, effect, state) })
}

pub fn hand_over_advice(simulation: &Simulation, pod: PodId) -> Remedy {
    let world = simulation.world;
    if world.holder.is_some() && !world.is_opted_in(world.pods[pod].object) {
        format!("annotate the Deployment {}: \"true\"", Annotations::HAND_OVER).into()
    } else if simulation.question.drainer.platform().is_some() {
        "install the hand-over webhook, which starts the replacement first".into()
    } else {
        "use `drainable drain`, which starts the replacement first".into()
    }
}

/// A StatefulSet is left out, since it gives each replica claims of its own.
fn claim_for_one_node(world: &World, pod: PodId) -> Option<String> {
    let pod = world.pods[pod].object;
    let (claim, _) = pod.claim_ids().find(|(id, is_ephemeral)| {
        !is_ephemeral
            && world.inventory.claim(id).is_some_and(|claim| claim.single_node_mode().is_some())
    })?;
    (!pod.meta.is_replaced_by_name()).then_some(claim.name)
}

pub fn preempted(simulation: &Simulation, victim: PodId, by: PodId) -> Reason {
    let message =
        format!("a pod is preempted to make room for {}", simulation.world.group_of(by).id);
    simulation.reason((Disruptive, Code::Preempted), victim, message, "add a node first")
}

/// The reason, if the replacement has been placed on a node that cannot run it.
pub fn on_dead_node(simulation: &Simulation, pod: PodId, node: NodeId) -> Option<Reason> {
    let node = simulation.scheduler.node(node);
    if node.is_ready || simulation.world.pods[pod].object.meta.belongs_to_node() {
        return None;
    }
    let message = format!("the replacement is placed on {}, which is not ready", node.name());
    let fix = "cordon that node, or tolerate its taint only with the effect NoExecute";
    Some(simulation.reason((Disruptive, Code::NodeUnreachable), pod, message, fix))
}

/// For a replacement on a node of this drain, or on `another` that is cordoned. None where that does no
/// harm: a node's own daemon goes down with the node in any case.
pub fn returns(simulation: &Simulation, pod: PodId, another: Option<NodeId>) -> Option<Reason> {
    let world = simulation.world;
    let template = world
        .group_of(pod)
        .workload
        .map(|workload| world.view_of(workload).template_source(workload));
    let (cause, fix): (_, Remedy) = match world.pods[pod].fate {
        _ if world.pods[pod].object.meta.belongs_to_node() => {
            if !simulation.question.drainer.lists_again() {
                return None;
            }
            (
                "drainers skip only the pods of apps/v1 DaemonSets",
                "have the drainer skip these pods".into(),
            )
        }
        Fate::ReplacedInPlace => {
            ("its template sets nodeName", "remove nodeName, and select nodes by label".into())
        }
        _ => {
            let removal = template.and_then(stop_tolerating_cordon);
            (
                "it tolerates the cordon",
                removal
                    .unwrap_or_else(|| "stop tolerating node.kubernetes.io/unschedulable".into()),
            )
        }
    };
    let (kind, effect) = match another.map(|node| simulation.scheduler.node(node).name()) {
        Some(node) => ((Disruptive, Code::ReturnsToNode), format!("{node}, which is cordoned too")),
        None if simulation.question.drainer.lists_again() => (
            (Blocked, Code::HotLoop),
            "a drained node and is evicted again, without end".to_owned(),
        ),
        None => {
            ((Disruptive, Code::ReturnsToNode), "a drained node and goes down with it".to_owned())
        }
    };
    let message = format!("{cause}, so the replacement lands on {effect}");
    Some(simulation.reason(kind, pod, message, fix))
}
