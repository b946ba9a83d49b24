//! Hands over pods on nodes that another program drains. It never evicts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

use super::api::{Cluster, Pod};
use super::event::{Event, EventKind, Update};
use super::mover::{Mover, Task};
use super::owners::Owners;
use super::session::{Session, Stop};
use crate::evacuation::{Consent, LeftAlone, Turn, WorkloadPlan, consent_of};
use crate::forecast::{Action, DrainFlags, NodeForecast};
use crate::inventory::WorkloadId;
use crate::live::{ApiError, Cache, State, keep_current};
use crate::model::{
    Kind, OLD_RELEASED_LABEL, ObjectId, ObjectType, RELEASED_HASH, Selector, TEMPLATE_HASH_LABEL,
};

const WATCHED: [Kind; 3] = [Kind::NODE, Kind::NAMESPACE, Kind::DEPLOYMENT];
/// How long the first list of a watch may take before that counts as a failure.
const WARM_UP: Duration = Duration::from_secs(120);
/// How often the whole cluster is searched for pods that were released by someone else.
const SWEEP_EVERY: Duration = Duration::from_secs(60);
/// A plan lists the whole cluster. While nothing changes, the pause between two doubles.
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// Forecasts the drain of these nodes, and returns its plans. It may block.
pub type Planner = Arc<dyn Fn(Vec<String>) -> anyhow::Result<Vec<NodeForecast>> + Send + Sync>;

pub struct Assistant {
    cluster: Cluster,
    cache: Arc<Cache>,
    planner: Planner,
    observer: Box<dyn Fn(&Event)>,
    flags: DrainFlags,
    started: Instant,
    /// The nodes on which released pods were last seen.
    nodes_with_releases: BTreeSet<String>,
    next_sweep: Instant,
    /// The uids of the pods that the last plan was made for.
    planned_for: BTreeSet<String>,
    next_plan: Instant,
    pause: Duration,
    /// By the uid of the released pod that each follows.
    movers: HashMap<String, Mover>,
    /// By uid: until when a pod that was given back rests.
    resting_until: HashMap<String, Instant>,
    /// The uids of the pods of which it has said why they are left alone.
    explained: HashSet<String>,
}

impl Assistant {
    /// Starts its watches on the current runtime.
    pub fn start(
        cluster: Cluster,
        planner: Planner,
        ready_timeout: Duration,
        observer: impl Fn(&Event) + 'static,
    ) -> Self {
        let cache = Arc::new(Cache::default());
        for kind in WATCHED {
            tokio::spawn(keep_current(
                cluster.client.clone(),
                cache.clone(),
                ObjectType::new(cluster.kinds, kind),
            ));
        }
        Self {
            cluster,
            cache,
            planner,
            observer: Box::new(observer),
            flags: DrainFlags { ready_timeout, ..DrainFlags::default() },
            started: Instant::now(),
            nodes_with_releases: BTreeSet::new(),
            next_sweep: Instant::now(),
            planned_for: BTreeSet::new(),
            next_plan: Instant::now(),
            pause: FIRST_PAUSE,
            movers: HashMap::default(),
            resting_until: HashMap::default(),
            explained: HashSet::default(),
        }
    }

    /// One look at the nodes that are leaving or have released pods. Returns how many pods are
    /// released. A pod that fails does not hold up the others.
    pub async fn look(&mut self) -> anyhow::Result<usize> {
        let snapshot = self.cache.snapshot("");
        let leaving = snapshot.inventory.nodes().filter(|node| node.is_leaving());
        let leaving: BTreeSet<String> = leaving.map(|node| node.name().to_owned()).collect();
        self.sweep().await?;
        let (mut released, mut opted_in, mut failure) = (Vec::new(), Vec::new(), None);
        for node in &leaving | &self.nodes_with_releases {
            for pod in self.cluster.pods_on(&node).await? {
                if pod.is_in_hand_over() {
                    released.push(pod);
                } else if leaving.contains(&node)
                    && pod.model.is_active_pod()
                    && self.consent(&pod) == Ok(Consent::OptedIn)
                {
                    opted_in.push(pod);
                }
            }
        }
        self.nodes_with_releases = released.iter().map(node_of).map(String::from).collect();
        self.forget_all_but(released.iter().chain(&opted_in));
        for pod in &released {
            failure = self.follow(pod).await.err().or(failure);
        }
        let busy: BTreeSet<_> = released.iter().map(deployment_of).collect();
        opted_in.retain(|pod| {
            !busy.contains(&deployment_of(pod)) && !self.resting_until.contains_key(pod.uid())
        });
        self.hand_over(&opted_in, leaving).await?;
        failure.map_or(Ok(()), Err)?;
        anyhow::ensure!(
            WATCHED
                .iter()
                .all(|&kind| is_working(self.cache.sync(kind).state, self.started.elapsed())),
            "nodes, namespaces and deployments cannot all be watched"
        );
        Ok(released.len())
    }

    async fn sweep(&mut self) -> anyhow::Result<()> {
        if Instant::now() >= self.next_sweep {
            for marks in
                [format!("{TEMPLATE_HASH_LABEL}={RELEASED_HASH}"), OLD_RELEASED_LABEL.to_owned()]
            {
                let selector: Selector = marks.parse().map_err(anyhow::Error::msg)?;
                let released = self.cluster.pods_matching(None, &selector).await?;
                self.nodes_with_releases.extend(released.iter().map(node_of).map(String::from));
            }
            self.next_sweep = Instant::now() + SWEEP_EVERY;
        }
        Ok(())
    }

    fn consent(&self, pod: &Pod) -> Result<Consent, LeftAlone> {
        let inventory = self.cache.snapshot(&pod.model.meta.id.namespace).inventory;
        let deployment = deployment_of(pod).and_then(|id| inventory.get(&id));
        deployment.map_or(Ok(Consent::NoObjection), |found| consent_of(&inventory, found.meta()))
    }

    fn forget_all_but<'p>(&mut self, pods: impl Iterator<Item = &'p Pod>) {
        let uids: HashSet<&str> = pods.map(Pod::uid).collect();
        self.movers.retain(|uid, mover| uids.contains(uid.as_str()) && !mover.is_done);
        self.explained.retain(|uid| uids.contains(uid.as_str()));
        self.resting_until
            .retain(|uid, until| uids.contains(uid.as_str()) && *until > Instant::now());
    }

    /// Gives a released pod back when its hand-over has lost its point.
    async fn follow(&mut self, pod: &Pod) -> Result<(), Stop> {
        let mut owners = Owners::default();
        owners.read_above(&self.cluster, &[pod]).await?;
        let mut mover = self.movers.remove(pod.uid()).unwrap_or_else(|| {
            let plan = WorkloadPlan::cautious(self.flags.ready_timeout);
            Mover::new(owners.workload_of(pod), plan, Task::Assist)
        });
        let replica_set = pod.model.meta.released_from().and_then(|[id, _]| owners.get(&id));
        if !self.is_leaving(node_of(pod)).await? {
            mover.call_off("its node is back in service");
        } else if self.consent(pod).is_err() {
            mover.call_off("its owners have opted out");
        } else if replica_set.is_none_or(|found| found.model.replicas == 0) {
            // It would otherwise go on serving an old version for as long as its node is cordoned.
            mover.call_off("its ReplicaSet wants no pods any more");
        }
        let outcome = self.advance(&mut mover, pod).await;
        if let Err(Stop::GaveUp { .. }) = outcome {
            mover.call_off("its replacement did not get ready in time");
            self.resting_until
                .insert(pod.uid().to_owned(), Instant::now() + self.flags.ready_timeout);
        }
        self.movers.insert(pod.uid().to_owned(), mover);
        match outcome {
            Err(Stop::GaveUp { .. } | Stop::StillReleased(_) | Stop::Unforeseen(_)) => Ok(()),
            outcome => outcome,
        }
    }

    async fn advance(&self, mover: &mut Mover, pod: &Pod) -> Result<(), Stop> {
        mover.leaving.insert(pod.uid().to_owned());
        self.in_session(pod, async |session| {
            mover.advance(session, Turn::Now, None).await.map(drop)
        })
        .await
    }

    async fn in_session<T>(&self, pod: &Pod, work: impl AsyncFnOnce(&Session) -> T) -> T {
        let observer = |update: Update| {
            if let Update::Happened(_, event) = update {
                (self.observer)(event);
            }
        };
        let session = Session::new(&self.cluster, node_of(pod), &self.flags, &observer);
        let outcome = work(&session).await;
        session.record_events().await;
        outcome
    }

    /// The watch may lag, so the node is read again before a write.
    async fn is_leaving(&self, node: &str) -> Result<bool, ApiError> {
        Ok(self.cluster.node(node).await?.is_some_and(|node| node.model.is_leaving()))
    }

    async fn hand_over(
        &mut self,
        candidates: &[Pod],
        leaving: BTreeSet<String>,
    ) -> anyhow::Result<()> {
        let uids: BTreeSet<String> = candidates.iter().map(|pod| pod.uid().to_owned()).collect();
        let has_news = !uids.is_subset(&self.planned_for);
        self.planned_for = uids;
        if candidates.is_empty() || !(has_news || Instant::now() >= self.next_plan) {
            return Ok(());
        }
        self.pause = if has_news { FIRST_PAUSE } else { LONGEST_PAUSE.min(self.pause * 2) };
        self.next_plan = Instant::now() + self.pause;
        let planner = self.planner.clone();
        let nodes = tokio::task::spawn_blocking(move || planner(Vec::from_iter(leaving))).await??;
        let plans =
            nodes.iter().flat_map(|node| node.plan.iter().map(move |it| (&it.pod, (node, it))));
        let plans: BTreeMap<_, _> = plans.collect();
        let (mut failure, mut busy) = (None, BTreeSet::new());
        for pod in candidates {
            let Some((node, planned)) = plans.get(&pod.model.meta.id) else { continue };
            let workload = &planned.workload;
            if planned.action == Action::HandOver && busy.insert(workload) {
                failure =
                    self.release(pod, workload, &node.workloads[workload]).await.err().or(failure);
            } else if let Some(reason) = &planned.left_alone
                && self.explained.insert(pod.uid().to_owned())
            {
                let event = Event::of_workload(EventKind::LeftAlone, workload, reason.to_string());
                self.in_session(pod, async |session| session.tell(event.about(pod))).await;
            }
        }
        Ok(failure.map_or(Ok(()), Err)?)
    }

    async fn release(
        &mut self,
        pod: &Pod,
        workload: &WorkloadId,
        plan: &WorkloadPlan,
    ) -> Result<(), Stop> {
        if !self.is_leaving(node_of(pod)).await? {
            return Ok(());
        }
        // A call that fails may still have taken effect.
        self.nodes_with_releases.insert(node_of(pod).to_owned());
        self.advance(&mut Mover::new(workload.clone(), plan.clone(), Task::Assist), pod).await
    }
}

/// As far as the pod itself tells.
fn deployment_of(pod: &Pod) -> Option<ObjectId> {
    let meta = &pod.model.meta;
    let named = meta.presumed_grandparent().filter(|(kind, _)| *kind == Kind::DEPLOYMENT);
    let named = named.map(|(kind, name)| ObjectId::new(kind, &meta.id.namespace, name));
    meta.released_from().map(|[_, deployment]| deployment).or(named)
}

fn node_of(pod: &Pod) -> &str {
    pod.model.spec.node_name.as_deref().unwrap_or_default()
}

fn is_working(watch: State, running_for: Duration) -> bool {
    watch == State::Current || (watch == State::Cold && running_for < WARM_UP)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watch_that_never_gets_its_first_list_is_a_failure() {
        assert!(is_working(State::Cold, Duration::ZERO) && is_working(State::Current, WARM_UP));
        assert!(!is_working(State::Cold, WARM_UP) && !is_working(State::Stale, Duration::ZERO));
    }
}
