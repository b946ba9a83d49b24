//! Carries out the plan for one cordoned node.

use std::collections::BTreeMap;

use foldhash::HashMap;
use futures_util::{StreamExt, stream};

use super::api::{StoredNode, StoredPod};
use super::cordon::Goals;
use super::event::{Event, EventKind, Wait};
use super::mover::{Mover, Task};
use super::owners::Owners;
use super::session::{Look, Session, Stop};
use super::turns::turns;
use crate::evacuation::WorkloadPlan;
use crate::forecast::{NodeForecast, Permits};
use crate::inventory::WorkloadId;

/// How many workloads have a call in flight.
const AT_ONCE: usize = 8;

struct Drain<'a> {
    session: &'a Session<'a>,
    plan: &'a NodeForecast,
    permits: Permits,
    movers: BTreeMap<WorkloadId, Mover>,
    /// By a pod's uid and its controller's.
    workloads: HashMap<(String, String), WorkloadId>,
    /// The replacements that came back to the node, by uid.
    returned: HashMap<String, WorkloadId>,
}

pub struct DrainOutcome {
    pub goals: Goals,
    /// The uids of the replacements that came back to the node, as the plan foresaw.
    pub returned: Vec<String>,
}

impl Session<'_> {
    /// Returns once the node is empty and each of its workloads has been available again.
    pub async fn drain(&self, plan: &NodeForecast, permits: Permits) -> Result<DrainOutcome, Stop> {
        let mut drain = Drain {
            session: self,
            plan,
            permits,
            movers: BTreeMap::new(),
            workloads: HashMap::default(),
            returned: HashMap::default(),
        };
        self.repeat(async || drain.look().await).await?;
        let mut returned = drain.returned.values();
        if let Some(workload) = returned.find(|it| !drain.movers[it].plan.foresees_return) {
            return Err(Stop::Returned(Box::new(workload.clone())));
        }
        let goals = drain.movers.into_iter().filter_map(|(id, mover)| Some((id, mover.goal()?)));
        Ok(DrainOutcome { goals: goals.collect(), returned: drain.returned.into_keys().collect() })
    }

    pub fn tell_of_return(&self, workload: &WorkloadId, pod: &StoredPod) {
        let message = "it is on the drained node, and stays";
        self.tell(Event::of_workload(EventKind::Returned, workload, message).about(pod));
    }

    pub async fn count_unselected(&self) -> Result<usize, Stop> {
        let look = async || Ok(Look::Done(self.cluster.pods_on(self.node).await?));
        Ok(self.repeat(look).await?.iter().filter(|pod| self.flags.leaves_out(&pod.model)).count())
    }

    /// The pods that the drain has to see gone.
    pub async fn pods_to_drain(&self) -> Result<Vec<StoredPod>, Stop> {
        let (mut pods, now) = (self.cluster.pods_on(self.node).await?, self.cluster.now().await?);
        let margin = self.flags.skip_wait_for_delete;
        pods.retain(|pod| {
            self.flags.selects(&pod.model)
                && !margin.is_some_and(|margin| pod.is_overdue(margin, now))
        });
        Ok(pods)
    }
}

impl Drain<'_> {
    async fn look(&mut self) -> Result<Look<()>, Stop> {
        let cluster = self.session.cluster;
        // An autoscaler may remove the node as soon as it is empty.
        let node = cluster.node(self.session.node).await?;
        if node.as_ref().is_some_and(|node| !node.model.is_cordoned) {
            return Err(Stop::Uncordoned);
        }
        let recorded = node.as_ref().map(|node| cluster.mark_of(node)).transpose()?;
        let recorded = recorded.map(|mark| mark.awaited);
        self.take_on(&self.session.pods_to_drain().await?).await?;
        self.take_over(recorded.iter().flatten());
        if self.movers.values().all(|mover| mover.is_done) {
            let Some(node) = node else { return Ok(Look::Done(())) };
            return Ok(Look::done_if(cluster.set_goals(&node, Goals::new()).await?, ()));
        }
        let waits = self.advance(recorded.as_ref()).await?;
        if let Some((node, recorded)) = node.zip(recorded) {
            self.record_goals(&node, recorded).await?;
        }
        Ok(Look::Again(waits))
    }

    /// One workload's failed call does not hold up the others. `recorded` is None without a node.
    async fn advance(&mut self, recorded: Option<&Goals>) -> Result<Vec<Wait>, Stop> {
        let (session, turns) = (self.session, turns(&self.movers));
        let unfinished = self.movers.iter_mut().zip(turns).filter(|((_, mover), _)| !mover.is_done);
        let steps = unfinished.map(|((workload, mover), turn)| {
            let goal = recorded.map_or(Some(u32::MAX), |goals| goals.get(workload).copied());
            mover.advance(session, turn, goal)
        });
        let outcomes: Vec<_> = stream::iter(steps).buffered(AT_ONCE).collect().await;
        let (mut waits, mut failure) = (Vec::new(), None);
        for outcome in outcomes {
            match outcome {
                Ok(more) => waits.extend(more),
                Err(error @ Stop::Call(_)) => failure = Some(error),
                Err(stop) => return Err(stop),
            }
        }
        failure.map_or(Ok(waits), Err)
    }

    async fn record_goals(&self, node: &StoredNode, mut goals: Goals) -> Result<(), Stop> {
        for (workload, mover) in self.movers.iter().filter(|(_, mover)| !mover.is_done) {
            if let Some(goal) = mover.goal() {
                let recorded = goals.entry(workload.clone()).or_default();
                *recorded = goal.max(*recorded);
            }
        }
        self.session.cluster.set_goals(node, goals).await.map(drop)
    }

    /// Gives each pod to its workload's mover. A pod that arrives late has to go too, unless it
    /// replaces one that this drain has moved, and would only come back again.
    async fn take_on(&mut self, pods: &[StoredPod]) -> Result<(), Stop> {
        self.identify(pods).await?;
        let mut leaving: BTreeMap<WorkloadId, Vec<&StoredPod>> = BTreeMap::new();
        for pod in
            pods.iter().filter(|pod| !self.returned.contains_key(pod.uid())).collect::<Vec<_>>()
        {
            let workload = self.workloads[&identity(pod)].clone();
            let mover = self.movers.get(&workload);
            if mover.is_none_or(|mover| !mover.leaving.contains(pod.uid())) {
                if mover.is_some_and(|mover| mover.has_acted) && pod.ignores_cordons() {
                    self.session.tell_of_return(&workload, pod);
                    self.returned.insert(pod.uid().to_owned(), workload);
                    continue;
                }
                self.check_is_in_plan(pod, &workload)?;
            }
            leaving.entry(workload).or_default().push(pod);
        }
        self.movers.values_mut().for_each(|mover| mover.leaving.clear());
        for (workload, pods) in leaving {
            let mover = self.mover_of(&workload);
            mover.leaving = pods.iter().map(|pod| pod.uid().to_owned()).collect();
            mover.is_done = false;
        }
        Ok(())
    }

    /// Also waits for the workloads that another run has moved off the node.
    fn take_over<'g>(&mut self, recorded: impl Iterator<Item = (&'g WorkloadId, &'g u32)>) {
        for (workload, &goal) in recorded {
            let mover = self.mover_of(workload);
            if !mover.has_acted && mover.plan.stranded == 0 {
                mover.take_over(goal);
            }
        }
    }

    fn mover_of(&mut self, workload: &WorkloadId) -> &mut Mover {
        let Self { movers, plan, session, .. } = self;
        movers.entry(workload.clone()).or_insert_with(|| {
            let plan = plan.workloads.get(workload).cloned();
            let plan = plan.unwrap_or_else(|| WorkloadPlan::cautious(session.flags.ready_timeout));
            Mover::new(workload.clone(), plan, Task::Drain)
        })
    }

    async fn identify(&mut self, pods: &[StoredPod]) -> Result<(), Stop> {
        let new: Vec<_> =
            pods.iter().filter(|pod| !self.workloads.contains_key(&identity(pod))).collect();
        let mut owners = Owners::default();
        owners.read_above(self.session.cluster, &new).await?;
        self.workloads.extend(new.into_iter().map(|pod| (identity(pod), owners.workload_of(pod))));
        Ok(())
    }

    /// Only a forecast can tell what it costs to move a pod.
    fn check_is_in_plan(&self, pod: &StoredPod, workload: &WorkloadId) -> Result<(), Stop> {
        let is_shown = |code| {
            self.plan
                .reasons
                .iter()
                .any(|reason| reason.code == code && reason.workload == *workload)
        };
        let mut objections = self.permits.with_hand_overs(&pod.model).objections_to(&pod.model);
        let is_planned = self.plan.workloads.contains_key(workload) && objections.all(is_shown);
        if is_planned || !pod.model.is_active_pod() {
            Ok(())
        } else {
            Err(Stop::Unforeseen(format!("{workload} has the pod {} on the node", pod.name())))
        }
    }
}

fn identity(pod: &StoredPod) -> (String, String) {
    let mut owners = pod.metadata.owner_references.iter().flatten();
    let controller = owners.find(|owner| owner.controller == Some(true));
    (pod.uid().to_owned(), controller.map(|owner| owner.uid.clone()).unwrap_or_default())
}
