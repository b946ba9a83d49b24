//! The steps that write. Each returns whether it was taken.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Mover, NextMove, RefusedEviction, Task};
use crate::evacuation::{BudgetStance, Readiness, Step, Turn};
use crate::live::{ApiError, is_from_admission};
use crate::maintenance::api::{StoredPod, WriteMode};
use crate::maintenance::claim::Remover;
use crate::maintenance::event::EventKind;
use crate::maintenance::eviction::{Denial, Removal, Reply};
use crate::maintenance::replicas::Replicas;
use crate::maintenance::session::{Session, Stop};

/// As kubectl does.
const RETRY_PAUSE: Duration = Duration::from_secs(5);
/// A webhook that changes a pod whenever it is asked about it would make every eviction conflict.
const MOST_CONFLICTS: u32 = 2;
const VICTIM_POLL: Duration = Duration::from_millis(200);
const VICTIM_POLLS: u32 = 40;

impl Mover {
    /// Evicts or deletes the pod, if that is still the next step once the pod is claimed.
    pub(super) async fn remove(
        &mut self,
        session: &Session<'_>,
        replicas: &Replicas,
        pod: &StoredPod,
        turn: Turn,
    ) -> Result<bool, Stop> {
        let cluster = session.cluster;
        let _turn = match replicas.neighbours.is_empty() {
            true => None,
            false => Some(cluster.claims.turn.lock().await),
        };
        // No run counts on an unready pod. If it turns ready, its version changes.
        if replicas.readiness(pod) >= Readiness::Ready && !self.claim(session, pod).await? {
            return Ok(false);
        }
        let replicas = self.read(session).await?;
        let NextMove { step, pods } = self.decide(session, &replicas, turn).await?;
        let Some(pod) = replicas.find(pod.uid()) else { return Ok(true) };
        let may_go = cluster.claims.is_ours(pod)
            || self.is_frozen
            || replicas.readiness(pod) < Readiness::Ready;
        let was_removed = match step {
            Step::Evict(index) | Step::Delete(index)
                if pods[index].uid() == pod.uid() && may_go =>
            {
                self.send_removal(session, &replicas, pod, matches!(step, Step::Delete(_))).await?
            }
            _ => false,
        };
        if !was_removed && cluster.claims.is_ours(pod) {
            cluster.drop_claim(pod).await?;
        }
        Ok(was_removed)
    }

    async fn claim(&mut self, session: &Session<'_>, pod: &StoredPod) -> Result<bool, ApiError> {
        if self.is_frozen {
            return Ok(true);
        }
        match session.cluster.claim(pod, Remover::Ourselves).await {
            Err(error) if error.is_forbidden() || error.status().is_some_and(is_from_admission) => {
                self.is_frozen = true;
                Ok(true)
            }
            answer => answer,
        }
    }

    async fn send_removal(
        &mut self,
        session: &Session<'_>,
        replicas: &Replicas,
        pod: &StoredPod,
        is_deletion: bool,
    ) -> Result<bool, Stop> {
        let removal = Removal {
            is_deletion,
            is_fenced: self.conflicts < MOST_CONFLICTS || !session.cluster.claims.is_ours(pod),
            grace_seconds: session.flags.grace_seconds,
            write: WriteMode::Stored,
        };
        // A call that fails may still have taken effect.
        let had_acted = std::mem::replace(&mut self.has_acted, true);
        let reply = session.cluster.remove(pod, removal).await?;
        self.conflicts = if matches!(reply, Reply::Outdated) { self.conflicts + 1 } else { 0 };
        match reply {
            Reply::Accepted => {
                self.refused = None;
                self.expect_replacement(replicas, pod);
                let kind = if is_deletion { EventKind::Deleted } else { EventKind::Evicted };
                let has_finished = replicas.readiness(pod) == Readiness::Finished;
                self.tell(session, kind, pod, if has_finished { "it had finished" } else { "" });
                return Ok(true);
            }
            Reply::Refused(denial) => {
                self.note_refusal(denial, pod, replicas.budget_state(pod, session.flags));
            }
            Reply::Outdated => {}
        }
        self.has_acted = had_acted;
        Ok(false)
    }

    /// A pod that was ready in the plan is owed a replacement, even if it is unready as it goes.
    fn expect_replacement(&mut self, replicas: &Replicas, pod: &StoredPod) {
        let is_owed = match replicas.readiness(pod) {
            Readiness::Ready => true,
            Readiness::Unready => !self.plan.moves_unready_pods,
            Readiness::Available | Readiness::Finished => false,
        };
        if is_owed && pod.gets_replacement() && !pod.model.meta.is_released() {
            self.raise_strength(replicas.owned_available() + 1);
        }
    }

    fn note_refusal(&mut self, denial: Denial, pod: &StoredPod, budget: BudgetStance) {
        // The budget's status has yet to catch up with its pods.
        let is_lag = denial.is_by_budget && budget == BudgetStance::Open;
        let pause = denial.retry_after.unwrap_or(if is_lag { Duration::ZERO } else { RETRY_PAUSE });
        let (uid, retry_at) = (pod.uid().to_owned(), Instant::now() + pause);
        self.refused = Some(RefusedEviction { denial, uid, budget, retry_at });
    }

    pub(super) async fn release(
        &mut self,
        session: &Session<'_>,
        replicas: &Replicas,
        pod: &StoredPod,
    ) -> Result<bool, Stop> {
        let deployment = replicas.owners.deployment_of(pod);
        let Some((deployment, needed)) = deployment.zip(replicas.needed_once_released(pod)) else {
            return Ok(false);
        };
        self.has_acted = true;
        let is_released =
            session.cluster.release(pod, deployment, needed, WriteMode::Stored).await?;
        if is_released {
            self.tell(
                session,
                EventKind::Released,
                pod,
                "it serves on while its replacement starts",
            );
        }
        Ok(is_released)
    }

    /// First claims the pod that the ReplicaSet is to delete in return, and holds that claim until it
    /// has.
    pub(super) async fn give_back(
        &mut self,
        session: &Session<'_>,
        replicas: &Replicas,
        pod: &StoredPod,
    ) -> Result<bool, Stop> {
        let cluster = session.cluster;
        let victim_of = |replicas: &Replicas, pod: &StoredPod| -> Result<Option<StoredPod>, Stop> {
            Ok(pod.release()?.and_then(|release| replicas.victim(pod, &release).cloned()))
        };
        if let Some(victim) = victim_of(replicas, pod)?
            && !cluster.claim(&victim, Remover::ReplicaSet).await?
        {
            return Ok(false);
        }
        let replicas = self.read(session).await?;
        let NextMove { step, pods } = self.decide(session, &replicas, Turn::Now).await?;
        let mut is_given_back = false;
        if let Step::GiveBack(index) = step
            && let Some(mut release) = pods[index].release()?
            && victim_of(&replicas, pods[index])?.is_none_or(|it| cluster.claims.is_ours(&it))
        {
            // A rollback makes a ReplicaSet anew, under its old name.
            if let Some(replica_set) = replicas.replica_set_of(pods[index], &release) {
                release.replica_set.uid = replica_set.uid().to_owned();
            }
            is_given_back = cluster.give_back(pods[index], release).await?;
        }
        if is_given_back {
            let why = if let Task::Undo(why) = self.task {
                why
            } else {
                "its Deployment was scaled down"
            };
            self.tell(session, EventKind::GivenBack, pod, why);
        }
        let mut replicas = self.read(session).await?;
        for _ in 0..VICTIM_POLLS {
            if !is_given_back || !replicas.pods.iter().any(|pod| cluster.claims.is_ours(pod)) {
                break;
            }
            sleep(VICTIM_POLL).await;
            replicas = self.read(session).await?;
        }
        cluster.drop_stale_claims(&replicas).await?;
        Ok(is_given_back)
    }
}
