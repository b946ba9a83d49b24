//! Gives released pods back, and lifts the cordon.

use std::collections::BTreeMap;

use super::api::StoredPod;
use super::event::{Event, EventKind};
use super::mover::{Mover, Task};
use super::notices::DrainStage;
use super::owners::Owners;
use super::session::{Look, Session, Stop};
use crate::evacuation::{Turn, WorkloadPlan};
use crate::inventory::WorkloadId;
use crate::text::{count, listing};

impl Session<'_> {
    /// A pod that has to stay released does not keep the cordon, since its replacement may need the room.
    pub async fn undo(&self) -> Result<(), Stop> {
        let given_back = self.give_back_all("the drain is undone").await;
        if given_back.as_ref().is_err_and(|stop| !matches!(stop, Stop::StillReleased(_))) {
            return given_back.map(drop);
        }
        let keeps_cordon = self.lift_cordon().await?;
        let mut message = format!("{} given back", count(given_back?, "pod"));
        if keeps_cordon {
            message += ", and the cordon stays because another set it";
        }
        self.tell(Event::of_node(EventKind::Undone, message));
        self.record_events().await;
        Ok(())
    }

    /// Returns whether a cordon stays, because another has set it.
    pub async fn lift_cordon(&self) -> Result<bool, Stop> {
        let unmark = async || {
            let node = self.cluster.node(self.node).await?.ok_or(Stop::NoNode)?;
            let cordon = (node.model.is_cordoned, self.cluster.mark_of(&node)?.cordoned);
            Ok(Look::done_if(self.cluster.unmark(&node).await?, cordon))
        };
        let (was_cordoned, was_ours) = self.repeat(unmark).await?;
        self.cluster.set_conditions(self.node, DrainStage::Undone).await;
        if was_ours {
            self.tell(Event::of_node(EventKind::Uncordoned, ""));
        }
        Ok(was_cordoned && !was_ours)
    }

    /// Also takes off the claims that are left. Returns how many pods were released. One pod that fails does not keep the others.
    pub async fn give_back_all(&self, why: &'static str) -> Result<usize, Stop> {
        let find = async || {
            let (mut pods, mut owners) =
                (self.cluster.pods_on(self.node).await?, Owners::default());
            pods.retain(|pod| pod.is_in_hand_over() || pod.is_claimed());
            owners.read_above(self.cluster, &Vec::from_iter(&pods)).await?;
            Ok(Look::Done(Vec::from_iter(
                pods.into_iter().map(|pod| (owners.workload_of(&pod), pod)),
            )))
        };
        let mut released = self.repeat(find).await?;
        let mut movers: BTreeMap<WorkloadId, Mover> = BTreeMap::new();
        for (workload, pod) in &released {
            let plan = WorkloadPlan::cautious(self.flags.ready_timeout);
            let new = || Mover::new(workload.clone(), plan, Task::Undo(why));
            movers.entry(workload.clone()).or_insert_with(new).leaving.insert(pod.uid().to_owned());
        }
        released.retain(|(_, pod)| pod.is_in_hand_over());
        let (mut kept, mut damage) = (Vec::new(), None);
        let look = async || {
            let (mut waits, mut failure) = (Vec::new(), None);
            for (workload, mover) in movers.iter_mut().filter(|(_, mover)| !mover.is_done) {
                match mover.advance(self, Turn::Now, None).await {
                    Ok(more) => waits.extend(more),
                    Err(error @ Stop::Call(_)) => failure = Some(error),
                    Err(Stop::StillReleased(_)) => {
                        mover.is_done = true;
                        let pods = released.iter().filter(|(of, _)| of == workload);
                        kept.extend(pods.map(|(_, pod)| self.keep(workload, pod)));
                    }
                    Err(stop) => (mover.is_done, damage) = (true, Some(stop)),
                }
            }
            let is_done = movers.values().all(|mover| mover.is_done);
            failure.map_or(Ok(if is_done { Look::Done(()) } else { Look::Again(waits) }), Err)
        };
        self.repeat(look).await?;
        match damage {
            Some(stop) => Err(stop),
            None if kept.is_empty() => Ok(released.len()),
            None => Err(Stop::StillReleased(listing(kept))),
        }
    }

    fn keep(&self, workload: &WorkloadId, pod: &StoredPod) -> String {
        let message =
            "its ReplicaSet would delete a pod that is needed. Try again once another is available";
        self.tell(Event::of_workload(EventKind::Kept, workload, message).about(pod));
        pod.name()
    }
}
