//! Moves one workload's pods off a node: it looks, asks `next_step`, and does as it is told.

mod actions;
mod explain;
mod review;

use foldhash::HashSet;
use tokio::time::Instant;

use super::api::StoredPod;
use super::event::{Event, EventKind, Wait};
use super::eviction::Denial;
use super::headway::Headway;
use super::replicas::Replicas;
use super::session::{Session, Stop};
use crate::evacuation::{
    Awaited, BudgetStance, EvictionRefusal, HandOver, LeavingPod, LeftAlone, Readiness, State,
    Step, Turn, WorkloadPlan, next_step,
};
use crate::inventory::{Inventory, WorkloadId};

pub struct Mover {
    workload: WorkloadId,
    pub plan: WorkloadPlan,
    pub task: Task,
    /// The uids of the pods that have to go.
    pub leaving: HashSet<String>,
    /// The most available pods that it has had, or is owed. None where nothing replaces its pods.
    strength: Option<u32>,
    /// Whether a pod has been evicted or released, so that a new one on the node is a replacement.
    pub has_acted: bool,
    pub is_done: bool,
    /// Whether it has replacements to place, and has not failed to.
    pub needs_room: bool,
    headway: Headway,
    refused: Option<RefusedEviction>,
    /// How many evictions in a row have found their pod changed.
    conflicts: u32,
    /// Whether admission refuses any change to its pods, and so a claim.
    is_frozen: bool,
    /// For a review: the nodes as a watch last saw them.
    nodes: Inventory,
    /// Why the hand-over that it needs is ruled out.
    left_alone: Option<LeftAlone>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Task {
    Drain,
    /// Something else evicts, and the webhook answers.
    Review,
    /// With the reason.
    Undo(&'static str),
}

struct RefusedEviction {
    denial: Denial,
    uid: String,
    budget: BudgetStance,
    retry_at: Instant,
}

/// The next step, and the pod that it is about.
struct NextMove<'r> {
    step: Step,
    /// The pods that `step` numbers.
    pods: Vec<&'r StoredPod>,
}

impl Mover {
    pub fn new(workload: WorkloadId, plan: WorkloadPlan, task: Task) -> Self {
        Self {
            workload,
            plan,
            task,
            leaving: HashSet::default(),
            strength: None,
            has_acted: false,
            is_done: false,
            needs_room: true,
            headway: Headway::new(),
            refused: None,
            conflicts: 0,
            is_frozen: false,
            nodes: Inventory::default(),
            left_alone: None,
        }
    }

    /// How many available pods it is to have in the end.
    pub fn goal(&self) -> Option<u32> {
        self.strength.map(|strength| strength.saturating_sub(self.plan.stranded))
    }

    /// For a workload that another run has begun to move.
    pub fn take_over(&mut self, goal: u32) {
        self.raise_strength(goal + self.plan.stranded);
    }

    fn raise_strength(&mut self, pods: u32) {
        self.strength = self.strength.max(Some(pods));
    }

    /// Takes all steps that can be taken now, and returns what is waited for. It does nothing until
    /// `recorded_goal` covers its goal, so that a later run knows what to wait for.
    pub async fn advance(
        &mut self,
        session: &Session<'_>,
        turn: Turn,
        recorded_goal: Option<u32>,
    ) -> Result<Vec<Wait>, Stop> {
        loop {
            let replicas = self.read(session).await?;
            if session.cluster.drop_stale_claims(&replicas).await? {
                continue;
            }
            if self.task == Task::Drain && self.goal() > recorded_goal {
                return Ok(Vec::new());
            }
            let NextMove { step, pods } = self.decide(session, &replicas, turn).await?;
            self.is_done = step == Step::Done;
            let has_moved = match step {
                Step::Evict(index) | Step::Delete(index) => {
                    self.remove(session, &replicas, pods[index], turn).await?
                }
                Step::Release(index) => self.release(session, &replicas, pods[index]).await?,
                Step::GiveBack(index) => self.give_back(session, &replicas, pods[index]).await?,
                Step::Wait(awaited) => return Ok(self.waits(awaited, &replicas, &pods)),
                Step::Stop(impasse) => return Err(self.stop(impasse, &replicas, &pods)),
                Step::Done => {
                    self.tell_outcome(session, &replicas);
                    return Ok(Vec::new());
                }
            };
            if !has_moved {
                return Ok(self.waits_after_setback(&replicas, &pods));
            }
            self.headway.since = Instant::now();
            if session.interrupt.is_cancelled() {
                return Ok(Vec::new());
            }
        }
    }

    async fn read(&mut self, session: &Session<'_>) -> Result<Replicas, Stop> {
        let replicas = session.cluster.replicas(&self.workload, self.plan.ready_timeout).await?;
        let available = replicas.owned_available();
        let leaving: Vec<_> = self.pods_on_node(&replicas).collect();
        if leaving.iter().any(|pod| pod.gets_replacement()) {
            self.raise_strength(available);
        }
        for pod in leaving.iter().filter(|pod| pod.is_in_hand_over()) {
            pod.release()?.inspect(|release| self.raise_strength(release.ready_needed));
        }
        self.headway.note(&replicas);
        // A replacement may be waiting for a terminating pod's name, room or volume.
        if leaving.iter().any(|pod| pod.is_terminating()) {
            self.headway.since = Instant::now();
        }
        let has_pods_to_move = leaving.iter().any(|pod| pod.model.is_active_pod());
        self.needs_room = (has_pods_to_move && !replicas.is_short_of_room())
            || replicas.is_looking_for_room(self.goal().unwrap_or(0));
        Ok(replicas)
    }

    fn pods_on_node<'r>(&self, replicas: &'r Replicas) -> impl Iterator<Item = &'r StoredPod> {
        replicas.pods.iter().filter(|pod| self.leaving.contains(pod.uid()))
    }

    async fn decide<'r>(
        &mut self,
        session: &Session<'_>,
        replicas: &'r Replicas,
        turn: Turn,
    ) -> Result<NextMove<'r>, Stop> {
        let is_called_off = matches!(self.task, Task::Undo(_));
        let (terminating, mut pods): (Vec<&StoredPod>, Vec<_>) =
            self.pods_on_node(replicas).partition(|pod| pod.is_terminating());
        pods.retain(|pod| !is_called_off || pod.is_in_hand_over());
        let leaving = pods.iter().map(|pod| {
            Ok(LeavingPod {
                readiness: replicas.readiness(pod),
                budget: replicas.budget_state(pod, session.flags),
                release: pod.release()?.map(|release| replicas.released(pod, &release)),
            })
        });
        let leaving = leaving.collect::<Result<Vec<_>, Stop>>()?;
        // A refusal says nothing of another pod, or of a budget that has changed.
        self.refused.take_if(|refused| {
            let same = pods.iter().position(|pod| pod.uid() == refused.uid);
            same.is_none_or(|at| {
                refused.denial.is_by_budget && leaving[at].budget != refused.budget
            })
        });
        let mut state = State {
            pods: leaving,
            has_terminating_pods: !terminating.is_empty(),
            available: self.count_dependable(session, replicas).await?,
            needed: replicas.needed(session.policy),
            missing: replicas.missing(self.goal().unwrap_or(0)),
            surplus: replicas.surplus(),
            is_starting: replicas.pods.iter().any(|pod| replicas.is_starting(pod))
                && (!self.is_tired_of_siblings() || pods.iter().any(|pod| pod.is_in_hand_over())),
            is_unwanted: replicas.size == Some(0),
            is_claimed: session.cluster.claims.is_contested(replicas),
            allows_hand_over: true,
            turn,
            refusal: self.refused.as_ref().map(|refused| EvictionRefusal {
                is_retry_due: Instant::now() >= refused.retry_at,
                is_final: refused.denial.is_final,
            }),
            is_called_off,
            waited: self.headway.since.elapsed(),
        };
        // Consent costs a call, so it is read only when it matters.
        if let Step::Release(index) = next_step(&state, &self.plan) {
            state.allows_hand_over = self.may_release(session, replicas, pods[index]).await?;
        }
        let step = next_step(&state, &self.plan);
        if step == Step::Wait(Awaited::Turn) {
            self.headway.since = Instant::now();
        }
        Ok(NextMove { step, pods })
    }

    /// Its available pods. Where no run can claim them, those on other nodes that a run is draining
    /// may go at any moment, and do not count.
    async fn count_dependable(
        &self,
        session: &Session<'_>,
        replicas: &Replicas,
    ) -> Result<u32, Stop> {
        if self.task == Task::Review {
            return Ok(self.count_beside_other_drainers(session, replicas));
        }
        let mut count = 0;
        for pod in
            replicas.pods.iter().filter(|pod| replicas.readiness(pod) == Readiness::Available)
        {
            let other_node = pod.node_name().filter(|&name| self.is_frozen && name != session.node);
            let node = match other_node {
                Some(name) => session.cluster.node(name).await?,
                None => None,
            };
            let mark = node.map(|node| session.cluster.mark_of(&node)).transpose()?;
            count += u32::from(mark.is_none_or(|mark| !mark.awaited.contains_key(&self.workload)));
        }
        Ok(count)
    }

    async fn may_release(
        &mut self,
        session: &Session<'_>,
        replicas: &Replicas,
        pod: &StoredPod,
    ) -> Result<bool, Stop> {
        let mut conditions = replicas.check_consent(session, pod).await?.map(drop);
        if conditions.is_ok() && self.task == Task::Review {
            conditions = replicas.check_surroundings(session, pod).await?;
        }
        if let Err(reason) = conditions {
            if self.task == Task::Drain {
                self.tell(session, EventKind::LeftAlone, pod, reason.to_string());
            }
            (self.plan.hand_over, self.left_alone) = (HandOver::Never, Some(reason));
            return Ok(false);
        }
        Ok(replicas.needed_once_released(pod).is_some())
    }

    fn tell(
        &self,
        session: &Session,
        kind: EventKind,
        pod: &StoredPod,
        message: impl Into<String>,
    ) {
        session.tell(Event::of_workload(kind, &self.workload, message).about(pod));
    }
}
