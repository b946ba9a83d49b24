//! Drains one node, resumes that, or undoes it.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, stream};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::api::Pod;
use super::census::{Goal, WorkloadName};
use super::cordon::DrainMark;
use super::event::{Event, EventKind, Wait};
use super::mover::Mover;
use super::outlook::Outlook;
use super::release::Release;
use super::session::{Limits, Look, Session, Stop};
use super::turns::Turns;
use crate::forecast::{Code, Permits, Step};
use crate::text::count;

/// How many workloads have a call in flight.
const AT_ONCE: usize = 8;

struct Drain<'a> {
    session: Session<'a>,
    plan: &'a [Step],
    permits: Permits,
    movers: BTreeMap<WorkloadName, Mover>,
    /// The uids of the pods that have to go, and of the replacements that came back to the node.
    listed: HashSet<String>,
    returned: HashMap<String, WorkloadName>,
    cordoned_at: Option<Instant>,
}

impl Session<'_> {
    /// Waits for the replacements that an earlier run left starting, since a forecast would take them
    /// for broken. Returns how many pods are still released.
    pub async fn catch_up(self) -> Result<usize, Stop> {
        let (goals, released) =
            self.repeat(async || self.unfinished_work().await.map(Look::Done)).await?;
        if goals.is_empty() {
            return Ok(released);
        }
        self.tell(Event::of_node(EventKind::Resumed, "an earlier drain did not finish"));
        let started = Instant::now();
        let look = async || {
            let mut waits = Vec::new();
            for Goal { workload, ready } in &goals {
                let Some(cause) = self.cluster.census(workload).await?.shortfall(*ready) else {
                    continue;
                };
                if started.elapsed() > self.limits.ready {
                    return Err(Stop::NotReplaced {
                        workload: workload.to_string(),
                        limit: self.limits.ready,
                        cause,
                    });
                }
                waits.push(Wait::of_workload(workload, cause));
            }
            Ok(if waits.is_empty() { Look::Done(released) } else { Look::Again(waits) })
        };
        let outcome = self.repeat(look).await;
        self.give_back_on_failure(outcome).await
    }

    async fn unfinished_work(self) -> Result<(Vec<Goal>, usize), Stop> {
        let node = self.cluster.node(self.node).await?.ok_or(Stop::NoNode)?;
        let mut goals = DrainMark::of(&node)?.awaited;
        let mut released = self.cluster.pods_on(self.node).await?;
        released.retain(Pod::is_in_hand_over);
        for pod in &released {
            let workload = WorkloadName::of(pod);
            goals.retain(|goal| goal.workload != workload);
            goals.push(Goal { workload, ready: Release::of(pod)?.ready_needed });
        }
        Ok((goals, released.len()))
    }

    /// If it stops early, it gives back the released pods. The cordon stays, as with kubectl.
    pub async fn drain(self, plan: &[Step], permits: Permits) -> Result<(), Stop> {
        let mut drain = Drain {
            session: self,
            plan,
            permits,
            movers: BTreeMap::new(),
            listed: HashSet::default(),
            returned: HashMap::default(),
            cordoned_at: None,
        };
        let outcome = self.repeat(async || drain.look().await).await;
        self.give_back_on_failure(outcome).await?;
        let is_foreseen = |workload| {
            drain.movers.get(workload).is_some_and(|mover| mover.outlook.foresees_return)
        };
        if let Some(workload) = drain.returned.values().find(|workload| !is_foreseen(*workload)) {
            return Err(Stop::Returned(workload.to_string()));
        }
        let message = match drain.returned.len() {
            0 => String::new(),
            pods => format!("but {} came back to it", count(pods, "replacement")),
        };
        self.tell(Event::of_node(EventKind::Drained, message));
        Ok(())
    }

    pub async fn undo(self) -> Result<(), Stop> {
        let given_back = self.give_back_all("the drain is undone").await?;
        let unmark = async || {
            let node = self.cluster.node(self.node).await?.ok_or(Stop::NoNode)?;
            let cordon = (node.model.is_cordoned, DrainMark::of(&node)?.cordoned);
            Ok(Look::done_if(self.cluster.unmark(&node).await?, cordon))
        };
        let (was_cordoned, was_ours) = self.repeat(unmark).await?;
        if was_ours {
            self.tell(Event::of_node(EventKind::Uncordoned, ""));
        }
        let cordon = if was_cordoned && !was_ours {
            ", and the cordon stays because another set it"
        } else {
            ""
        };
        self.tell(Event::of_node(
            EventKind::Undone,
            format!("{} given back{cordon}", count(given_back, "pod")),
        ));
        Ok(())
    }

    async fn give_back_on_failure<T>(self, outcome: Result<T, Stop>) -> Result<T, Stop> {
        if outcome.is_err() {
            let (limits, interrupt) =
                (Limits { total: None, ..self.limits }, CancellationToken::new());
            let undoing = Session { limits, interrupt: &interrupt, ..self };
            // Its user now knows. The next run goes by a forecast, and does not wait again.
            if let Err(Stop::NotReplaced { .. }) = outcome
                && let Ok(Some(node)) = self.cluster.node(self.node).await
            {
                let _ = self.cluster.forget_goals(&node).await;
            }
            if let Err(error) = undoing.give_back_all("the drain has stopped").await {
                self.tell(Event::of_node(
                    EventKind::Stopped,
                    format!("pods may still be released: {error}"),
                ));
            }
        }
        outcome
    }

    /// Returns how many. One pod that fails does not keep the others.
    async fn give_back_all(self, why: &str) -> Result<usize, Stop> {
        let mut given_back = 0;
        let look = async || {
            let (mut is_complete, mut failure) = (true, None);
            for pod in
                self.cluster.pods_on(self.node).await?.iter().filter(|pod| pod.is_in_hand_over())
            {
                match self.cluster.give_back(pod).await {
                    Ok(true) => {
                        given_back += 1;
                        self.tell(Event::of_pod(EventKind::GivenBack, pod, why));
                    }
                    Ok(false) => is_complete = false,
                    Err(error) => failure = Some(error),
                }
            }
            failure.map_or(Ok(Look::done_if(is_complete, given_back)), |error| Err(error.into()))
        };
        self.repeat(look).await
    }
}

impl Drain<'_> {
    async fn look(&mut self) -> Result<Look<()>, Stop> {
        let Session { cluster, node: name, .. } = self.session;
        let Some(cordoned_at) = self.cordoned_at else {
            self.cordon().await?;
            return Ok(Look::Again(Vec::new()));
        };
        // An autoscaler may remove the node as soon as it is empty.
        let node = cluster.node(name).await?;
        if node.as_ref().is_some_and(|node| !node.model.is_cordoned) {
            return Err(Stop::Uncordoned);
        }
        let pods = cluster.pods_on(name).await?;
        let mut groups = self.take_on(&pods).await?;
        let session = self.session;
        let Turns { due, mut waits } = Turns::of(&self.movers, cordoned_at.elapsed());
        let steps = self.movers.iter_mut().filter_map(|(workload, mover)| {
            let held_back = *due.get(workload)?;
            Some(mover.advance(session, groups.remove(workload).unwrap_or_default(), held_back))
        });
        let outcomes: Vec<_> = stream::iter(steps).buffered(AT_ONCE).collect().await;
        let mut failure = None;
        for outcome in outcomes {
            match outcome {
                Ok(more) => waits.extend(more),
                Err(error @ Stop::Call(_)) => failure = Some(error),
                Err(stop) => return Err(stop),
            }
        }
        match (failure, node) {
            (Some(error), _) => Err(error),
            _ if !self.movers.values().all(|mover| mover.is_done) => Ok(Look::Again(waits)),
            (None, Some(node)) => Ok(Look::done_if(cluster.forget_goals(&node).await?, ())),
            (None, None) => Ok(Look::Done(())),
        }
    }

    /// The goals go into the same write as the cordon, so that a later run finds them.
    async fn cordon(&mut self) -> Result<(), Stop> {
        let Session { cluster, node: name, .. } = self.session;
        for (workload, pods) in self.take_on(&cluster.pods_on(name).await?).await? {
            let serving = pods.iter().find(|pod| pod.is_serving());
            let Some((pod, mover)) = serving.zip(self.movers.get(&workload)) else { continue };
            // Only a forecast can tell whether it needs a hand-over.
            if workload.as_deployment().is_some() && !mover.outlook.is_in_plan() {
                return Err(Stop::Unplanned(workload.to_string()));
            }
            mover.rehearse(self.session, pod).await?;
        }
        let node = cluster.node(name).await?.ok_or(Stop::NoNode)?;
        if cluster.cordon(&node, self.movers.values().filter_map(Mover::goal).collect()).await? {
            self.cordoned_at = Some(Instant::now());
            let message = if node.model.is_cordoned { "it was already" } else { "" };
            self.session.tell(Event::of_node(EventKind::Cordoned, message));
        }
        Ok(())
    }

    /// Returns the pods that have to go, by workload, and sees that each workload has a mover. A pod
    /// that arrives late has to go too, unless it replaces one that this drain has moved.
    async fn take_on<'p>(
        &mut self,
        pods: &'p [Pod],
    ) -> Result<BTreeMap<WorkloadName, Vec<&'p Pod>>, Stop> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for pod in pods.iter().filter(|pod| !pod.model.meta.is_skipped_by_drains()) {
            let workload = WorkloadName::of(pod);
            if !self.listed.contains(pod.uid()) {
                if self.movers.get(&workload).is_some_and(|mover| mover.has_acted) {
                    if self.returned.insert(pod.uid().to_owned(), workload).is_none() {
                        self.session.tell(Event::of_pod(
                            EventKind::Returned,
                            pod,
                            "it is on the drained node, and stays",
                        ));
                    }
                    continue;
                }
                self.check_permits(pod)?;
                self.listed.insert(pod.uid().to_owned());
            }
            groups.entry(workload).or_default().push(pod);
        }
        for (workload, pods) in &groups {
            if !self.movers.contains_key(workload) {
                let outlook = Outlook::of(workload, pods, self.plan);
                let mover = Mover::new(self.session, workload.clone(), pods, outlook).await?;
                self.movers.insert(workload.clone(), mover);
            }
        }
        Ok(groups)
    }

    /// The forecast has checked this too, but the pod can be newer than that.
    fn check_permits(&self, pod: &Pod) -> Result<(), Stop> {
        let objection = self.permits.with_hand_overs(&pod.model).objection_to(&pod.model);
        let flag = match objection.filter(|_| !pod.model.meta.is_terminating) {
            None => return Ok(()),
            Some(Code::OwnerlessPod) => "--force",
            Some(_) => "--delete-emptydir-data",
        };
        Err(Stop::NeedsFlag { pod: pod.name(), flag })
    }
}
