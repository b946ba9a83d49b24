//! Undoes the hand-overs that have lost their point. Nothing tells a webhook that a drain was given up.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::EvictionHolder;
use crate::evacuation::{LeftAlone, Turn, WorkloadPlan};
use crate::live::ApiError;
use crate::maintenance::api::StoredPod;
use crate::maintenance::mover::{Mover, Task};
use crate::maintenance::owners::Owners;
use crate::maintenance::session::{Session, Stop};
use crate::model::{
    OLD_RELEASED_LABEL, RELEASED_HASH, Requirement, SelectorOperator, TEMPLATE_HASH_LABEL,
};
use crate::policy::Policy;

/// How often the whole cluster is searched for the pods that others have released.
const SWEEP_EVERY: Duration = Duration::from_secs(60);

impl EvictionHolder {
    /// One look at the nodes that have marked pods. Returns how many pods are released. A pod that
    /// fails does not hold up the others.
    pub async fn look(&self, policy: &Policy) -> anyhow::Result<usize> {
        self.note_nodes_back_in_service();
        self.sweep().await?;
        let (mut released, mut failure) = (0, None);
        for node in self.marked_nodes.take() {
            let session = self.session(&self.cluster, policy, &node);
            let outcome = self.look_at_node(&session).await;
            if !matches!(outcome, Ok(None)) {
                self.marked_nodes.borrow_mut().insert(node.clone());
            }
            session.record_events().await;
            match outcome {
                Ok(pods) => released += pods.unwrap_or(0),
                Err(stop) => failure = Some(stop),
            }
        }
        failure.map_or(Ok(()), Err)?;
        anyhow::ensure!(
            self.known("").is_some(),
            "nodes, namespaces, deployments and budgets cannot all be watched"
        );
        Ok(released)
    }

    /// Another replica may have marked their pods, and be gone.
    fn note_nodes_back_in_service(&self) {
        let Some(known) = self.known("") else { return };
        let barring = known.nodes().filter(|node| node.is_cordoned || !node.taints.is_empty());
        let bars =
            barring.map(|node| (node.name().to_owned(), node.is_cordoned, node.taints.len()));
        let now = BTreeSet::from_iter(bars);
        let before = self.barring_nodes.replace(now.clone());
        self.marked_nodes
            .borrow_mut()
            .extend(before.difference(&now).map(|(name, ..)| name.clone()));
    }

    async fn sweep(&self) -> Result<(), ApiError> {
        if Instant::now() < self.next_sweep.get() {
            return Ok(());
        }
        for mark in [
            Requirement::one(TEMPLATE_HASH_LABEL, SelectorOperator::In, RELEASED_HASH),
            Requirement::new(OLD_RELEASED_LABEL.to_owned(), SelectorOperator::Exists, Vec::new()),
        ] {
            let released = self.cluster.pods_matching(None, &[mark].into_iter().collect()).await?;
            let nodes = released.iter().filter_map(StoredPod::node_name).map(String::from);
            self.marked_nodes.borrow_mut().extend(nodes);
        }
        self.next_sweep.set(Instant::now() + SWEEP_EVERY);
        Ok(())
    }

    /// Returns how many of its pods are released, or None if none has any mark.
    async fn look_at_node(&self, session: &Session<'_>) -> Result<Option<usize>, Stop> {
        let mut pods = self.cluster.pods_on(session.node).await?;
        pods.retain(|pod| {
            pod.is_in_hand_over()
                || pod.is_claimed()
                || (pod.has_hold_mark() && !pod.is_terminating())
        });
        // It is read after the pods, so that a mark is never newer than the node.
        let Some(node) = self.cluster.node(session.node).await? else { return Ok(None) };
        let mut failure = None;
        for pod in &pods {
            let is_back = !node.model.is_leaving() && !pod.is_barred_from(&node.model);
            failure = self.follow(session, pod, is_back).await.err().or(failure);
        }
        let released = pods.iter().filter(|pod| pod.is_in_hand_over()).count();
        failure.map_or(Ok((!pods.is_empty()).then_some(released)), Err)
    }

    async fn follow(
        &self,
        session: &Session<'_>,
        pod: &StoredPod,
        is_back: bool,
    ) -> Result<(), Stop> {
        if is_back && pod.has_hold_mark() {
            self.cluster.drop_hold_mark(pod).await?;
        }
        if !is_back && !pod.is_in_hand_over() {
            return Ok(());
        }
        let mut owners = Owners::default();
        owners.read_above(&self.cluster, &[pod]).await?;
        let replica_set = pod.model.meta.released_from().and_then(|[id, _]| owners.get(&id));
        let why = if is_back {
            "its node is back in service"
        } else if replica_set.is_none_or(|found| found.model.replicas == 0) {
            // It would otherwise go on serving an old version for as long as its node is cordoned.
            "its ReplicaSet wants no pods any more"
        } else if let Err(LeftAlone::OptedOut(..)) = owners.consent(session, pod).await? {
            "its owners have opted out"
        } else {
            return Ok(());
        };
        let plan = WorkloadPlan::cautious(self.limit);
        let mut mover = Mover::new(owners.workload_of(pod), plan, Task::Undo(why));
        mover.leaving.insert(pod.uid().to_owned());
        match mover.advance(session, Turn::Now, None).await {
            // The next look tries again.
            Ok(_) | Err(Stop::StillReleased(_)) => Ok(()),
            Err(stop) => Err(stop),
        }
    }
}
