//! A mover's waits and endings, in words.

use super::{Mover, Task};
use crate::evacuation::{Awaited, Impasse};
use crate::maintenance::api::StoredPod;
use crate::maintenance::event::{Event, EventKind, Wait, WaitReason};
use crate::maintenance::replicas::Replicas;
use crate::maintenance::session::{Session, Stop};
use crate::model::Annotations;
use crate::text::{count, listing};

impl Mover {
    /// `pods` are those on the node that are not terminating.
    pub(super) fn waits(
        &self,
        awaited: Awaited,
        replicas: &Replicas,
        pods: &[&StoredPod],
    ) -> Vec<Wait> {
        let eviction = |message: &str| (WaitReason::Eviction, message.to_owned());
        let (reason, message) = match awaited {
            Awaited::Termination => return self.terminations(replicas).collect(),
            Awaited::Replacement => (WaitReason::Replacement, self.shortfall(replicas)),
            Awaited::Retry => eviction(self.refusal()),
            Awaited::Budget => {
                let budgets = pods.iter().take(1).flat_map(|pod| replicas.budgets_of(pod));
                let names = listing(budgets.map(|budget| budget.meta.id.shown_name()));
                eviction(&format!("it is the last available pod, and its budget is shut: {names}"))
            }
            Awaited::Sibling => {
                eviction("it is the last available pod, and the plan showed no outage")
            }
            Awaited::Readiness => {
                eviction("no pod is available, and this one may be ready again soon")
            }
            Awaited::Controller => eviction("its controller is at work"),
            Awaited::OtherRun => eviction("another run is moving a pod of its workload or budget"),
            Awaited::Turn if self.plan.waits_for_node => {
                eviction("it will be down until the node returns, so it goes last")
            }
            Awaited::Turn if self.plan.follows.is_empty() => {
                eviction("its replacement will find no room, so it goes after the others")
            }
            Awaited::Turn => {
                eviction(&format!("the plan moves {} first", listing(&self.plan.follows)))
            }
        };
        let wait = || Wait::of_workload(reason, &self.workload, &message);
        let mut waits: Vec<_> = pods.iter().map(|pod| wait().about(pod)).collect();
        waits.extend(pods.is_empty().then(wait));
        waits.extend(self.terminations(replicas));
        waits
    }

    /// After a step that was refused, or that found the cluster changed.
    pub(super) fn waits_after_setback(
        &self,
        replicas: &Replicas,
        pods: &[&StoredPod],
    ) -> Vec<Wait> {
        if self.refused.is_some() {
            return self.waits(Awaited::Retry, replicas, pods);
        }
        let message = "its pods have changed since the last look";
        vec![Wait::of_workload(WaitReason::Eviction, &self.workload, message)]
    }

    fn terminations(&self, replicas: &Replicas) -> impl Iterator<Item = Wait> {
        self.pods_on_node(replicas).filter(|pod| pod.is_terminating()).map(|pod| {
            let meta = &pod.model.meta;
            let grace = pod.metadata.deletion_grace_period_seconds.unwrap_or_default();
            let message =
                match meta.foreign_finalizers().next().filter(|_| meta.awaits_only_finalizers) {
                    Some(finalizer) => format!("the finalizer {finalizer} holds it"),
                    None => format!("its grace period is {grace}s"),
                };
            Wait::of_workload(WaitReason::Termination, &self.workload, message).about(pod)
        })
    }

    fn refusal(&self) -> &str {
        self.refused.as_ref().map_or("", |refused| &refused.denial.message)
    }

    pub(super) fn shortfall(&self, replicas: &Replicas) -> String {
        let goal = self.goal().unwrap_or(0);
        match replicas.starting_pod() {
            _ if replicas.missing(goal) > 0 => replicas.describe_shortfall(goal),
            Some(pod) if pod.is_terminating() => {
                format!("{} is being replaced", pod.model.meta.id.name)
            }
            Some(pod) => pod.trouble(),
            None => "its budget's status has yet to catch up with its pods".to_owned(),
        }
    }

    pub(super) fn stop(&self, impasse: Impasse, replicas: &Replicas, pods: &[&StoredPod]) -> Stop {
        let (workload, limit) = (Box::new(self.workload.clone()), self.plan.ready_timeout);
        let released = pods.iter().find(|pod| pod.is_in_hand_over());
        match impasse {
            Impasse::NotReplaced => {
                let mut cause = self.shortfall(replicas);
                if released.is_some() {
                    cause += &format!(
                        ". If its pods are only slow, raise --ready-timeout. If a new pod cannot get ready while the old one runs, as when both need one \
                        lock, annotate the Deployment {}: \"false\"",
                        Annotations::HAND_OVER
                    );
                }
                Stop::GaveUp { workload, limit, cause }
            }
            Impasse::Refused if self.plan.awaits_operator => {
                let cause = format!("its operator has not acted. {}", self.refusal());
                Stop::GaveUp { workload, limit, cause }
            }
            Impasse::Refused => Stop::GaveUp { workload, limit, cause: self.refusal().to_owned() },
            Impasse::UnplannedOutage => {
                Stop::Unforeseen(format!("{workload} would lose its last available pod"))
            }
            Impasse::StillNeeded => Stop::StillReleased(listing(released.map(|pod| pod.name()))),
        }
    }

    pub(super) fn tell_outcome(&self, session: &Session, replicas: &Replicas) {
        let Some(strength) = self.strength.filter(|_| self.task == Task::Drain) else { return };
        let (kind, message) = if replicas.missing(strength) > 0 && self.plan.waits_for_node {
            (EventKind::Parked, "its pod starts again when the node returns".to_owned())
        } else if replicas.missing(strength) > 0 {
            (EventKind::Stranded, replicas.describe_shortfall(strength))
        } else if replicas.size == Some(0) || strength == 0 {
            return;
        } else {
            (EventKind::Replaced, format!("{} available", count(replicas.owned_available(), "pod")))
        };
        session.tell(Event::of_workload(kind, &self.workload, message));
    }
}
