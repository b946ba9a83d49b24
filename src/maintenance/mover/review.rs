//! Turns the next step for a pod into the answer to someone else's eviction of it.

use std::time::Duration;

use humantime::format_duration;
use tokio::time::{Instant, sleep};

use super::{Mover, NextMove, Task};
use crate::evacuation::{Awaited, HandOver, Readiness, SETTLE_TIME, Step, Turn, WorkloadPlan};
use crate::inventory::{Inventory, WorkloadId};
use crate::maintenance::api::StoredPod;
use crate::maintenance::claim::Remover;
use crate::maintenance::event::EventKind;
use crate::maintenance::hold::{Eviction, HoldRuling, node_of};
use crate::maintenance::replicas::Replicas;
use crate::maintenance::session::{Session, Stop};

/// How long a review waits for another's claim to go, or for the scheduler to place a replacement.
const PATIENCE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(100);

/// What has become of a replacement.
enum Prospect {
    Unknown,
    Placed,
    /// With the cause.
    Hopeless(String),
}

impl Mover {
    /// The eviction is held for at most `limit`.
    pub fn for_review(
        workload: WorkloadId,
        pod: &StoredPod,
        limit: Duration,
        nodes: Inventory,
    ) -> Self {
        // The drainer's user has asked for the eviction, whatever it costs.
        let plan = WorkloadPlan {
            hand_over: HandOver::IfNeeded,
            may_go_down: true,
            ..WorkloadPlan::cautious(limit)
        };
        let leaving = [pod.uid().to_owned()].into_iter().collect();
        Self { leaving, nodes, ..Self::new(workload, plan, Task::Review) }
    }

    /// Its available pods, less those on other leaving nodes. Their evictions may have been allowed
    /// without a claim, a moment before this node began to leave.
    pub(super) fn count_beside_other_drainers(
        &self,
        session: &Session,
        replicas: &Replicas,
    ) -> u32 {
        let is_dependable = |pod: &&StoredPod| {
            pod.node_name() == Some(session.node)
                || node_of(&self.nodes, pod).is_some_and(|node| !pod.is_barred_from(node))
        };
        replicas.count_available(replicas.pods.iter().filter(is_dependable))
    }

    pub async fn review(
        &mut self,
        session: &Session<'_>,
        eviction: &Eviction,
    ) -> Result<HoldRuling, Stop> {
        let (cluster, started) = (session.cluster, Instant::now());
        // A new claim would fail an eviction that names the pod's version, every time.
        let mut has_claimed = eviction.version.is_some();
        let mut has_yielded = false;
        loop {
            let replicas = self.read(session).await?;
            if cluster.drop_expired_claims(&replicas).await? {
                continue;
            }
            let Some(pod) = self.pods_on_node(&replicas).find(|pod| !pod.is_terminating()) else {
                return Ok(HoldRuling::Allowed);
            };
            let held_for = pod.held_for(replicas.now, self.plan.ready_timeout);
            let waited = held_for.unwrap_or_default();
            self.recall(&replicas, waited)?;
            let NextMove { step, pods } = self.decide(session, &replicas, Turn::Now).await?;
            let is_refused = replicas.budget_refuses(pod, session.flags);
            let is_ours = cluster.claims.is_ours(pod);
            let awaited = match step {
                // To claim it again would only get in the other's way again.
                Step::Evict(_) | Step::Release(_) if has_yielded => Awaited::OtherRun,
                Step::Evict(_) | Step::Delete(_) => match self.left_alone.take() {
                    Some(reason) => return Ok(HoldRuling::let_go(EventKind::LeftAlone, reason)),
                    None if is_refused => return Ok(HoldRuling::LeftToBudget),
                    None if is_ours && has_claimed => return Ok(HoldRuling::Allowed),
                    None => {
                        has_claimed = cluster.claim(pod, Remover::Ourselves).await?;
                        continue;
                    }
                },
                Step::Done => return Ok(HoldRuling::Allowed),
                // With a claim, so that one pod is handed over at a time.
                Step::Release(_) => {
                    match is_ours {
                        true => self.release(session, &replicas, pod).await?,
                        false => cluster.claim(pod, Remover::Ourselves).await?,
                    };
                    continue;
                }
                Step::Stop(_) if is_refused => return Ok(HoldRuling::LeftToBudget),
                Step::Stop(_) => return Ok(self.give_up(&replicas)),
                _ if waited > self.plan.ready_timeout && !is_refused => {
                    return Ok(self.give_up(&replicas));
                }
                Step::GiveBack(_) => {
                    self.give_back(session, &replicas, pod).await?;
                    continue;
                }
                Step::Wait(awaited) => awaited,
            };
            let is_unsettled = match (awaited, replicas.prospect_of(pod, waited)) {
                (Awaited::Replacement, Prospect::Hopeless(cause)) if !is_ours => {
                    return Ok(HoldRuling::let_go(EventKind::LetGo, cause));
                }
                (Awaited::Replacement, Prospect::Unknown) => self.has_acted && !is_ours,
                (Awaited::OtherRun, _) => is_ours && cluster.claims.has_precedence(&replicas),
                _ => false,
            };
            if is_unsettled && started.elapsed() < PATIENCE {
                sleep(PAUSE).await;
            } else if is_ours {
                cluster.drop_claim(pod).await?;
                has_yielded |= awaited == Awaited::OtherRun;
            } else if is_refused {
                return Ok(HoldRuling::LeftToBudget);
            } else if held_for.is_some() || cluster.mark_as_held(pod, replicas.now).await? {
                let cause = self.waits(awaited, &replicas, &pods).swap_remove(0).message;
                return Ok(HoldRuling::Held { waited, cause });
            }
        }
    }

    /// Whether a review has waited so long for other pods that this one gets a hand-over of its own.
    pub(super) fn is_tired_of_siblings(&self) -> bool {
        self.task == Task::Review && self.headway.since.elapsed() > self.plan.ready_timeout / 4
    }

    /// What a drain keeps in memory, a review reads from the marks.
    fn recall(&mut self, replicas: &Replicas, waited: Duration) -> Result<(), Stop> {
        self.headway.since = Instant::now().checked_sub(waited).unwrap_or(self.headway.since);
        if !self.is_tired_of_siblings() {
            for pod in replicas.pods.iter().filter(|pod| pod.is_in_hand_over()) {
                pod.release()?.inspect(|release| self.raise_strength(release.ready_needed));
            }
        }
        Ok(())
    }

    fn give_up(&self, replicas: &Replicas) -> HoldRuling {
        let limit = format_duration(self.plan.ready_timeout);
        HoldRuling::let_go(
            EventKind::LetGo,
            format!("gave up after {limit}: {}", self.shortfall(replicas)),
        )
    }
}

impl Replicas {
    /// By the pods of its ReplicaSet that are not available.
    fn prospect_of(&self, pod: &StoredPod, waited: Duration) -> Prospect {
        let meta = &pod.model.meta;
        let set = meta.released_from().map(|[set, _]| set).or_else(|| meta.creator());
        let is_new = |other: &&StoredPod| {
            other.model.meta.creator() == set && self.readiness(other) != Readiness::Available
        };
        let new = Vec::from_iter(self.owned().filter(is_new));
        let failure =
            set.as_ref().and_then(|id| self.owners.get(id)?.model.creation_failure.as_ref());
        // The scheduler finds no room until a pod's own claims have been made.
        let has_own_claims = !pod.model.spec.resource_claims.is_empty()
            || pod.model.claim_ids().any(|(_, is_own)| is_own);
        let is_hopeless =
            |new: &&StoredPod| new.has_found_no_room() && (!has_own_claims || waited > SETTLE_TIME);
        match (new.first(), failure) {
            _ if new.iter().any(|new| new.node_name().is_some()) => Prospect::Placed,
            (Some(first), _) if new.iter().all(is_hopeless) => Prospect::Hopeless(first.trouble()),
            (None, Some(failure)) => {
                Prospect::Hopeless(format!("its replacement is refused: {failure}"))
            }
            _ => Prospect::Unknown,
        }
    }
}
