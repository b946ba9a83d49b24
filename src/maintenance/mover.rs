//! Moves one workload's pods off the node.

use std::time::Duration;

use tokio::time::Instant;

use super::api::{Eviction, Pod, Write};
use super::census::{Census, Goal, WorkloadName};
use super::event::{Event, EventKind, Wait, WaitReason};
use super::outlook::Outlook;
use super::release::Release;
use super::session::{Session, Stop};
use crate::text::count;

/// A budget's status lags behind its pods. So a refusal that was not forecast has to last this long
/// before it leads to a hand-over.
const LASTING_REFUSAL: Duration = Duration::from_secs(15);

pub struct Mover {
    workload: WorkloadName,
    pub outlook: Outlook,
    /// How many ready pods it should have in the end. None where nothing replaces its pods.
    goal: Option<u32>,
    /// Whether a pod has been evicted or released, so that a new one on the node is a replacement.
    pub has_acted: bool,
    pub is_done: bool,
    refused_since: Option<Instant>,
    /// Since when it has waited for a replacement without progress, and how many were ready then.
    short_since: Option<(Instant, u32)>,
}

/// Why a pod has not been evicted.
enum Obstacle {
    LastReady,
    Budget(String),
    Admission(String),
}

impl Mover {
    /// `pods` are the workload's pods on the node.
    pub async fn new(
        session: Session<'_>,
        workload: WorkloadName,
        pods: &[&Pod],
        outlook: Outlook,
    ) -> Result<Self, Stop> {
        let mut goal = None;
        if pods.iter().any(|pod| pod.gets_replacement()) {
            let census = session.cluster.census(&workload).await?;
            goal = Some(census.count_ready().saturating_sub(outlook.stranded));
        }
        Ok(Self {
            workload,
            outlook,
            goal,
            has_acted: false,
            is_done: false,
            refused_since: None,
            short_since: None,
        })
    }

    pub fn goal(&self) -> Option<Goal> {
        self.goal.map(|ready| Goal { workload: self.workload.clone(), ready })
    }

    /// Finds out with a dry run whether a planned release would be refused.
    pub async fn rehearse(&self, session: Session<'_>, pod: &Pod) -> Result<(), Stop> {
        if self.outlook.is_hand_over_planned
            && let Some(deployment) = session.cluster.census(&self.workload).await?.controller
        {
            session.cluster.release(pod, &deployment, 1, Write::DryRun).await?;
        }
        Ok(())
    }

    /// Does what can be done now for the pods that are still on the node, but for the last `held_back`.
    /// Returns what is waited for.
    pub async fn advance(
        &mut self,
        session: Session<'_>,
        pods: Vec<&Pod>,
        held_back: usize,
    ) -> Result<Vec<Wait>, Stop> {
        if pods.is_empty() {
            return self.await_replacements(session).await;
        }
        self.is_done = false;
        let (terminating, mut staying): (Vec<_>, Vec<_>) =
            pods.into_iter().partition(|pod| pod.model.meta.is_terminating);
        // A StatefulSet makes no replacement until the old pod is gone.
        if !terminating.is_empty() && self.workload.as_deployment().is_none() {
            self.short_since = None;
        }
        // Runs that work side by side then pick the same pod.
        staying.sort_by_key(|pod| (!pod.is_in_hand_over(), pod.is_serving(), pod.name()));
        staying.truncate(staying.len().saturating_sub(held_back));
        let mut waits = match staying.first() {
            None => Vec::new(),
            Some(pod) if pod.is_in_hand_over() => {
                Vec::from_iter(self.finish_hand_over(session, pod).await?)
            }
            Some(_) => self.evict_in_turn(session, &staying).await?,
        };
        waits.extend(terminating.into_iter().map(termination_of));
        Ok(waits)
    }

    async fn evict_in_turn(
        &mut self,
        session: Session<'_>,
        pods: &[&Pod],
    ) -> Result<Vec<Wait>, Stop> {
        let mut census = match self.goal {
            Some(_) => Some(session.cluster.census(&self.workload).await?),
            None => None,
        };
        for (index, &pod) in pods.iter().enumerate() {
            let is_protected = census.as_ref().is_some_and(|census| self.must_keep(pod, census));
            let obstacle = if is_protected {
                Some(Obstacle::LastReady)
            } else {
                self.evict(session, pod).await?
            };
            if let Some(obstacle) = obstacle {
                let (reason, message) = match &census {
                    Some(census) => self.overcome(session, pod, census, obstacle).await?,
                    None => (WaitReason::Eviction, obstacle.into_message()),
                };
                return Ok(pods[index..]
                    .iter()
                    .map(|pod| Wait::of_pod(reason, pod, &message))
                    .collect());
            }
            if let Some(census) = &mut census {
                census.ready.remove(pod.uid());
            }
        }
        Ok(Vec::new())
    }

    /// Whether evicting the pod would be an outage that the plan did not show.
    fn must_keep(&self, pod: &Pod, census: &Census) -> bool {
        let is_last_ready = pod.is_serving() && census.ready.iter().all(|uid| uid == pod.uid());
        let is_wanted = census.replicas != Some(0) && self.goal > Some(0);
        is_last_ready
            && is_wanted
            && (self.outlook.may_hand_over || self.outlook.promises_no_outage)
    }

    async fn evict(&mut self, session: Session<'_>, pod: &Pod) -> Result<Option<Obstacle>, Stop> {
        // A call that fails may still have taken effect.
        let had_acted = std::mem::replace(&mut self.has_acted, true);
        match session.cluster.evict(pod).await? {
            Eviction::Refused { message, is_by_budget } => {
                self.has_acted = had_acted;
                return Ok(Some(if is_by_budget {
                    Obstacle::Budget(message)
                } else {
                    Obstacle::Admission(message)
                }));
            }
            Eviction::Accepted => {
                (self.refused_since, self.short_since) = (None, None);
                session.tell(Event::of_pod(EventKind::Evicted, pod, ""));
            }
            Eviction::Outdated => {}
        }
        Ok(None)
    }

    /// Waits for a replacement that is on its way, or else starts one. Returns what the pod waits for.
    async fn overcome(
        &mut self,
        session: Session<'_>,
        pod: &Pod,
        census: &Census,
        obstacle: Obstacle,
    ) -> Result<(WaitReason, String), Stop> {
        if let Some(shortfall) = census.shortfall(self.goal.unwrap_or(0)) {
            self.refused_since = None;
            self.check_patience(session, census, &shortfall)?;
            return Ok((WaitReason::Replacement, shortfall));
        }
        let needs_hand_over = match obstacle {
            Obstacle::LastReady => true,
            Obstacle::Budget(_) => {
                let refused_for = self.refused_since.get_or_insert_with(Instant::now).elapsed();
                self.outlook.is_hand_over_planned || refused_for > LASTING_REFUSAL
            }
            Obstacle::Admission(_) => false,
        };
        if needs_hand_over
            && self.outlook.may_hand_over
            && self.release(session, pod, census).await?
        {
            return Ok((WaitReason::Replacement, "it is being created".to_owned()));
        }
        let is_last_ready = matches!(obstacle, Obstacle::LastReady);
        let message = obstacle.into_message();
        if is_last_ready {
            self.check_patience(session, census, &message)?;
        }
        Ok((WaitReason::Eviction, message))
    }

    async fn release(
        &mut self,
        session: Session<'_>,
        pod: &Pod,
        census: &Census,
    ) -> Result<bool, Stop> {
        let Some((deployment, ready_needed)) = census.if_released(pod) else { return Ok(false) };
        if let Err(reason) = session.cluster.consent(deployment, pod).await? {
            self.outlook.may_hand_over = false;
            session.tell(Event::of_pod(EventKind::LeftAlone, pod, reason.to_string()));
            return Ok(false);
        }
        self.has_acted = true;
        let is_released =
            session.cluster.release(pod, deployment, ready_needed, Write::Stored).await?;
        if is_released {
            self.short_since = None;
            session.tell(Event::released(pod));
        }
        Ok(is_released)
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
                Some(obstacle) => (WaitReason::Eviction, obstacle.into_message()),
                None => return Ok(None),
            },
        };
        self.check_patience(session, &census, &message)?;
        Ok(Some(Wait::of_pod(reason, pod, message)))
    }

    async fn await_replacements(&mut self, session: Session<'_>) -> Result<Vec<Wait>, Stop> {
        if let Some(goal) = self.goal.filter(|_| !self.is_done) {
            let census = session.cluster.census(&self.workload).await?;
            if let Some(shortfall) = census.shortfall(goal) {
                self.check_patience(session, &census, &shortfall)?;
                return Ok(vec![Wait::of_workload(&self.workload, shortfall)]);
            }
            let tell =
                |kind, message| session.tell(Event::of_workload(kind, &self.workload, message));
            match census.shortfall(goal + self.outlook.stranded) {
                Some(shortfall) => tell(EventKind::Stranded, shortfall),
                None if census.replicas == Some(0) => {}
                None => tell(
                    EventKind::Replaced,
                    format!("{} ready", count(census.count_ready(), "pod")),
                ),
            }
        }
        self.is_done = true;
        Ok(Vec::new())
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

impl Obstacle {
    fn into_message(self) -> String {
        match self {
            Self::LastReady => "it is the last ready pod, and the plan showed no outage".to_owned(),
            Self::Budget(message) | Self::Admission(message) => message,
        }
    }
}

fn termination_of(pod: &Pod) -> Wait {
    let meta = &pod.model.meta;
    let message = match meta.foreign_finalizers().next().filter(|_| meta.awaits_only_finalizers) {
        Some(finalizer) => format!("the finalizer {finalizer} holds it"),
        None => format!("its grace period is {}s", pod.model.spec.grace_seconds),
    };
    Wait::of_pod(WaitReason::Termination, pod, message)
}
