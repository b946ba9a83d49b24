//! Moves one workload's pods off the node.

use std::time::Duration;

use tokio::time::Instant;

use super::api::{Eviction, Pod};
use super::census::{Census, Goal, WorkloadName};
use super::event::{Event, EventKind, Wait, WaitReason};
use super::release::Release;
use super::session::{Session, Stop};
use crate::forecast::{Action, Step};
use crate::text::count;

/// A budget's status lags behind its pods. So a refusal that was not forecast has to last this long
/// before it leads to a hand-over.
const LASTING_REFUSAL: Duration = Duration::from_secs(15);

pub struct Mover {
    workload: WorkloadName,
    /// How many ready pods it should have in the end. None where nothing replaces its pods.
    goal: Option<u32>,
    stranded: u32,
    may_hand_over: bool,
    is_hand_over_planned: bool,
    /// Whether a pod has been evicted or released, so that a new one on the node is a replacement.
    pub has_acted: bool,
    is_done: bool,
    refused_since: Option<Instant>,
    /// Since when it has waited for a replacement without progress, and how many were ready then.
    short_since: Option<(Instant, u32)>,
}

impl Mover {
    /// `pods` are the workload's pods on the node.
    pub async fn new(
        session: Session<'_>,
        workload: WorkloadName,
        pods: &[&Pod],
        plan: &[Step],
    ) -> Result<Self, Stop> {
        let step_of = |pod: &Pod| plan.iter().find(|step| step.pod == pod.model.meta.id);
        let steps = steps_of(&workload, pods, plan);
        let is_hand_over_planned = steps.iter().any(|step| step.action == Action::HandOver);
        let is_eligible = steps.iter().any(|step| step.action == Action::Evict)
            && steps.iter().all(|step| step.left_alone().is_none());
        let is_replaced = |pod: &&Pod| {
            pod.model.is_long_running()
                && (pod.model.meta.controller().is_some() || pod.model.meta.is_released())
        };
        let is_stranded = |pod: &&&Pod| {
            is_replaced(pod)
                && pod.is_serving()
                && !pod.model.meta.is_released()
                && step_of(pod).is_some_and(|step| step.is_stranded)
        };
        let stranded = pods.iter().filter(is_stranded).count().try_into().unwrap_or(u32::MAX);
        let mut goal = None;
        if pods.iter().any(is_replaced) {
            goal = Some(
                session.cluster.census(&workload).await?.count_ready().saturating_sub(stranded),
            );
        }
        Ok(Self {
            workload,
            goal,
            stranded,
            may_hand_over: is_hand_over_planned || is_eligible,
            is_hand_over_planned,
            has_acted: false,
            is_done: false,
            refused_since: None,
            short_since: None,
        })
    }

    pub fn goal(&self) -> Option<Goal> {
        self.goal.map(|ready| Goal { workload: self.workload.clone(), ready })
    }

    /// Does what can be done now for the pods that are still on the node. Returns what is waited for,
    /// or None when all is done.
    pub async fn advance(
        &mut self,
        session: Session<'_>,
        pods: Vec<&Pod>,
    ) -> Result<Option<Vec<Wait>>, Stop> {
        if pods.is_empty() {
            return self.await_replacements(session).await;
        }
        self.is_done = false;
        let (terminating, mut staying): (Vec<_>, Vec<_>) =
            pods.into_iter().partition(|pod| pod.model.meta.is_terminating);
        // Runs that work side by side then pick the same pod.
        staying.sort_by_key(|pod| (!pod.is_in_hand_over(), pod.is_serving(), pod.name()));
        let mut waits = match staying.first() {
            None => Vec::new(),
            Some(pod) if pod.is_in_hand_over() => {
                Vec::from_iter(self.finish_hand_over(session, pod).await?)
            }
            Some(_) => self.evict_in_turn(session, &staying).await?,
        };
        waits.extend(terminating.into_iter().map(termination_of));
        Ok(Some(waits))
    }

    async fn evict_in_turn(
        &mut self,
        session: Session<'_>,
        pods: &[&Pod],
    ) -> Result<Vec<Wait>, Stop> {
        let mut census = None;
        if self.may_hand_over {
            census = Some(session.cluster.census(&self.workload).await?)
                .filter(|found| found.controller.is_some());
        }
        for (index, &pod) in pods.iter().enumerate() {
            let is_last_ready = census.as_ref().is_some_and(|census| {
                pod.is_serving() && census.ready.iter().all(|uid| uid == pod.uid())
            });
            let (cause, needs_hand_over) = if is_last_ready {
                ("it is the last ready pod".to_owned(), true)
            } else if let Some((message, is_by_budget)) = self.evict(session, pod).await? {
                let has_lasted =
                    self.refused_since.get_or_insert_with(Instant::now).elapsed() > LASTING_REFUSAL;
                (message, is_by_budget && (self.is_hand_over_planned || has_lasted))
            } else {
                if let Some(census) = &mut census {
                    census.ready.remove(pod.uid());
                }
                continue;
            };
            let wait = match &census {
                Some(census) => {
                    self.hand_over_or_wait(session, pod, census, needs_hand_over).await?
                }
                None => None,
            };
            let (reason, message) = wait.map_or((WaitReason::Eviction, cause), |message| {
                (WaitReason::Replacement, message)
            });
            return Ok(pods[index..]
                .iter()
                .map(|pod| Wait::of_pod(reason, pod, &message))
                .collect());
        }
        Ok(Vec::new())
    }

    /// Returns the refusal, if there is one, and whether that is a budget's.
    async fn evict(
        &mut self,
        session: Session<'_>,
        pod: &Pod,
    ) -> Result<Option<(String, bool)>, Stop> {
        // A call that fails may still have taken effect.
        let had_acted = std::mem::replace(&mut self.has_acted, true);
        match session.cluster.evict(pod).await? {
            Eviction::Refused { message, is_by_budget } => {
                self.has_acted = had_acted;
                return Ok(Some((message, is_by_budget)));
            }
            Eviction::Accepted => session.tell(Event::of_pod(EventKind::Evicted, pod, "")),
            Eviction::Outdated => return Ok(None),
        }
        (self.refused_since, self.short_since) = (None, None);
        Ok(None)
    }

    /// A replacement that is on its way may be all that the pod needs. Returns which one it waits for.
    async fn hand_over_or_wait(
        &mut self,
        session: Session<'_>,
        pod: &Pod,
        census: &Census,
        needs_hand_over: bool,
    ) -> Result<Option<String>, Stop> {
        if let Some(shortfall) = census.shortfall(self.goal.unwrap_or(0)) {
            self.refused_since = None;
            self.check_patience(session, census, &shortfall)?;
            return Ok(Some(shortfall));
        }
        let ready_needed = census.ready_after_replacing(pod);
        // A ReplicaSet that has too many pods is about to delete one, and would make none.
        let gets_replacement = census.replicas.is_some_and(|replicas| ready_needed <= replicas);
        let Some(deployment) =
            census.controller.as_ref().filter(|_| needs_hand_over && gets_replacement)
        else {
            return Ok(None);
        };
        self.has_acted = true;
        if session.cluster.release(pod, deployment, ready_needed).await? {
            self.short_since = None;
            session.tell(Event::of_pod(
                EventKind::Released,
                pod,
                "it serves on while its replacement starts",
            ));
        }
        Ok(Some(format!("{} of {ready_needed} ready", ready_needed - 1)))
    }

    async fn finish_hand_over(
        &mut self,
        session: Session<'_>,
        pod: &Pod,
    ) -> Result<Option<Wait>, Stop> {
        let Release { ready_needed, .. } = Release::of(pod)?;
        let census = session.cluster.census(&self.workload).await?;
        if census.controller.is_some() && census.replicas < Some(ready_needed) {
            if session.cluster.give_back(pod).await? {
                session.tell(Event::of_pod(
                    EventKind::GivenBack,
                    pod,
                    "its Deployment was scaled down",
                ));
            }
            return Ok(None);
        }
        let (reason, message) = match census.shortfall(ready_needed) {
            Some(shortfall) => (WaitReason::Replacement, shortfall),
            None => match self.evict(session, pod).await? {
                Some((refusal, _)) => (WaitReason::Eviction, refusal),
                None => return Ok(None),
            },
        };
        self.check_patience(session, &census, &message)?;
        Ok(Some(Wait::of_pod(reason, pod, message)))
    }

    async fn await_replacements(
        &mut self,
        session: Session<'_>,
    ) -> Result<Option<Vec<Wait>>, Stop> {
        let Some(goal) = self.goal.filter(|_| !self.is_done) else { return Ok(None) };
        let census = session.cluster.census(&self.workload).await?;
        if let Some(shortfall) = census.shortfall(goal) {
            self.check_patience(session, &census, &shortfall)?;
            return Ok(Some(vec![Wait::of_workload(&self.workload, shortfall)]));
        }
        self.is_done = true;
        let ready = format!("{} ready", count(census.count_ready(), "pod"));
        session.tell(match self.stranded {
            0 => Event::of_workload(EventKind::Replaced, &self.workload, ready),
            stranded => {
                let message =
                    format!("{ready}, and {} cannot start for now", count(stranded, "replacement"));
                Event::of_workload(EventKind::Stranded, &self.workload, message)
            }
        });
        Ok(None)
    }

    fn check_patience(
        &mut self,
        session: Session<'_>,
        census: &Census,
        cause: &str,
    ) -> Result<(), Stop> {
        self.short_since.take_if(|(_, ready)| census.count_ready() > *ready);
        let (since, _) = self.short_since.get_or_insert((Instant::now(), census.count_ready()));
        if since.elapsed() <= session.limits.ready {
            return Ok(());
        }
        let (workload, limit) = (self.workload.to_string(), session.limits.ready);
        Err(Stop::NotReplaced { workload, limit, cause: cause.to_owned() })
    }
}

/// A pod may have been replaced since the plan was made, so the workload's name counts too.
pub fn steps_of<'p>(workload: &WorkloadName, pods: &[&Pod], plan: &'p [Step]) -> Vec<&'p Step> {
    let name = workload.to_string();
    let is_its = |step: &&Step| {
        step.workload == name || pods.iter().any(|pod| pod.model.meta.id == step.pod)
    };
    plan.iter().filter(is_its).collect()
}

fn termination_of(pod: &Pod) -> Wait {
    let meta = &pod.model.meta;
    let message = match meta.foreign_finalizers().next().filter(|_| meta.awaits_only_finalizers) {
        Some(finalizer) => format!("the finalizer {finalizer} holds it"),
        None => format!("its grace period is {}s", pod.model.spec.grace_seconds),
    };
    Wait::of_pod(WaitReason::Termination, pod, message)
}
