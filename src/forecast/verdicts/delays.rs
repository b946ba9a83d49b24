//! Why a replacement does not start, in words, with the way out.

use super::outcome::Reason;
use crate::fix::Fix;
use crate::forecast::cluster::{Hindrance, Pod};
use crate::forecast::question::{Code, Mode, Verdict};
use crate::forecast::simulation::{PendingReason, Simulation};
use crate::model::{OUT_OF_SERVICE_TAINT, Webhook, Workload};
use crate::rules::honor_taints;
use crate::scheduling::{NearestMisfit, NodeId, PodId};
use crate::text::clip;

/// Of a message that is quoted from the cluster.
pub const QUOTE_CHARS: usize = 1000;
pub const WEBHOOK_ADVICE: &str = "run the webhook's pods on several nodes under a budget with \
    maxUnavailable: 1, and exempt its own namespace from it";

pub fn unreachable_node_advice() -> String {
    format!(
        "bring the node back or, once it is surely off, give it the taint {OUT_OF_SERVICE_TAINT}"
    )
}

/// For something that holds the drain.
pub fn verdict_if(is_certain: bool) -> Verdict {
    if is_certain { Verdict::Blocked } else { Verdict::Unknown }
}

/// For a replacement that has not started when the drain of `node` ends.
pub fn left_pending(
    simulation: &Simulation,
    pod: PodId,
    node: NodeId,
    was_deleted: bool,
) -> Reason {
    let Simulation { world, question, scheduler, .. } = simulation;
    let original = &world.pods[pod];
    let is_pinned = matches!(simulation.pending[&pod], PendingReason::ForRoom(_))
        && scheduler.is_pinned_to(pod, node);
    let node_returns = !(simulation.replaces_machines()
        || question.mode == Mode::Together
        || question.drainer.is_autoscaler());
    let reason = if original.migrates {
        explain(simulation, pod, Verdict::Blocked, "the pod that it would migrate to")
    } else if is_pinned && node_returns && original.object.meta.is_replaced_by_name() {
        let message = "its pod belongs on this node, and waits for it to return";
        let fix = "nothing, if the node returns with its volumes";
        simulation.reason((Verdict::Disruptive, Code::WaitsForNode), pod, message, fix)
    } else {
        explain(simulation, pod, Verdict::Disruptive, "the replacement")
    };
    let others_serve = simulation.ready_in_group[original.group] >= world.group_of(pod).needed;
    let is_harmless = is_pinned && others_serve && !was_deleted && !question.replaces_nodes;
    Reason { needs_consent: !is_harmless, ..reason }
}

pub fn orphaned(simulation: &Simulation, pod: PodId) -> Reason {
    let message = "its pod belongs with this machine's disks, and the machine is replaced";
    let fix = "have its operator move the data first, or upgrade the node in place";
    simulation.reason((Verdict::Disruptive, Code::Unschedulable), pod, message, fix)
}

pub fn may_lose_race(simulation: &Simulation, pod: PodId) -> Reason {
    let message =
        "if the pods go in another order, its budget waits for a replacement that cannot start";
    let fix =
        "add a node or raise the quota first, or use `drainable drain`, which orders the moves";
    simulation.reason((Verdict::Unknown, Code::Race), pod, message, fix)
}

/// `subject` is the start of the sentence, such as "the replacement".
pub fn explain(simulation: &Simulation, pod: PodId, verdict: Verdict, subject: &str) -> Reason {
    let mut lacks = None;
    let (code, effect, fix) = match &simulation.pending[&pod] {
        PendingReason::ForRoom(no_fit) => {
            let obstacle = simulation.scheduler.obstacle(pod);
            let (is_room, fix) = (obstacle.is_room, make_room(simulation, pod, obstacle));
            let effect = format!("fits on {}", simulation.scheduler.describe(no_fit));
            match why_different(&simulation.world.pods[pod]) {
                Some((cause, remedy)) => {
                    (Code::Unschedulable, format!("{cause}, and {effect}"), fix.or([remedy.into()]))
                }
                None => {
                    lacks =
                        simulation.scheduler.scarcest(no_fit).filter(|_| is_room).map(String::from);
                    (Code::Unschedulable, effect, fix)
                }
            }
        }
        PendingReason::ForQuota(line) => (
            Code::AdmissionRefused,
            format!("would exceed the {} of {}", line.resource, line.quota.meta.id.short()),
            "raise the quota, or lower what is in use, before the drain".into(),
        ),
        PendingReason::ForPredecessor => (
            Code::OrderedStart,
            "is not created until the pods with lower ordinals are ready".to_owned(),
            "get those pods ready first".into(),
        ),
        PendingReason::ForWebhook(webhook) => (
            Code::WebhookDown,
            format!("cannot start, because {}", outage_of(webhook)),
            WEBHOOK_ADVICE.into(),
        ),
        PendingReason::ForVolume(claim) => (
            Code::VolumeInUse,
            format!(
                "cannot attach the ReadWriteOnce claim {claim}, which a pod on another node uses"
            ),
            "give each pod a claim of its own, or use a ReadWriteMany volume".into(),
        ),
        PendingReason::Forever(hindrance) => describe(hindrance),
    };
    Reason { lacks, ..simulation.reason((verdict, code), pod, format!("{subject} {effect}"), fix) }
}

/// What makes a replacement harder to place than its running pod may have been, and how to undo that.
fn why_different(pod: &Pod) -> Option<(String, &'static str)> {
    if let Some(resizer) = pod.replacement.resized_by {
        return Some((
            format!("gets its requests from {}", resizer.short()),
            "cap them with maxAllowed",
        ));
    }
    let (old, new) = (&pod.object.spec, &pod.as_replaced().spec);
    let change = if old.requests != new.requests {
        "other requests"
    } else if old.node_selector != new.node_selector || old.affinity() != new.affinity() {
        "another selector or affinity"
    } else {
        return None;
    };
    let cause = format!("comes from another revision, with {change}");
    pod.replacement.revision_change.map(|_| (cause, "mend that revision, or roll it back"))
}

pub fn outage_of(webhook: &Webhook) -> String {
    let unless = if webhook.has_match_conditions() {
        ", unless its matchConditions spare this pod"
    } else {
        ""
    };
    format!("the fail-closed webhook {} has no ready pod{unless}", webhook.name)
}

/// `message` is the API server's.
pub fn mend_admission(message: &str) -> &'static str {
    if message.contains("failed calling webhook") {
        "get the webhook answering, before the drain"
    } else {
        "change the template or the rule that refuses it, before the drain"
    }
}

fn describe(hindrance: &Hindrance) -> (Code, String, Fix) {
    match hindrance {
        Hindrance::Refused(message) => (
            Code::AdmissionRefused,
            format!("is refused by the API server: {}", clip(message, QUOTE_CHARS)),
            mend_admission(message).into(),
        ),
        Hindrance::RefusedToUser(message) => (
            Code::AdmissionRefused,
            format!("is refused when you create it, who may not act as its controller: {}", clip(message, QUOTE_CHARS)),
            "rehearse as a user who may impersonate the controllers in kube-system, or change the template or the rule".into(),
        ),
        Hindrance::Inadmissible(cause) => (
            Code::AdmissionRefused,
            format!("will be refused, because {cause}"),
            "mend that or change the template, before the drain".into(),
        ),
        Hindrance::ReplicaFailure(message) => (
            Code::ReplicaFailure,
            format!("cannot be created, as its controller reports: {}", clip(message, QUOTE_CHARS)),
            mend_admission(message).into(),
        ),
        Hindrance::OldPodStays => (
            Code::NodeUnreachable,
            "is not created while the old pod stays on an unreachable node".to_owned(),
            unreachable_node_advice().into(),
        ),
        Hindrance::Gate(name) => (
            Code::SchedulingGate,
            format!("is not placed until the scheduling gate {name} is lifted"),
            "check that the gate's controller is running, and list it under trusted.schedulingGates in the policy".into(),
        ),
        Hindrance::ClaimBeingDeleted(name) => (
            Code::ClaimDeleted,
            format!("cannot use the claim {name}, which is being deleted"),
            "save the data first: the claim goes with its last pod. Then give the workload a new claim".into(),
        ),
    }
}

fn make_room(simulation: &Simulation, pod: PodId, obstacle: NearestMisfit) -> Fix {
    let world = simulation.world;
    let NearestMisfit { advice, spread_to_mend, .. } = obstacle;
    let Some(index) = spread_to_mend else { return advice.into() };
    let workload = world
        .group_of(pod)
        .workload
        .map(|workload| world.view_of(workload).template_source(workload));
    // The pod's constraints may have come from admission, or from an older revision.
    let in_force = world.replacement_of(pod).spec.spread.get(index);
    let is_source = |workload: &Workload| {
        workload
            .spec
            .spread
            .get(index)
            .zip(in_force)
            .is_some_and(|(written, in_force)| written.is_source_of(in_force))
    };
    let remedy = workload
        .filter(|workload| is_source(workload))
        .map(|workload| honor_taints(workload, index));
    Fix::from(remedy.unwrap_or_else(|| "set nodeTaintsPolicy: Honor in its spread".into()))
        .or([advice.into()])
}
