//! Hands over pods on nodes that another program drains. It never evicts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

use super::api::{CallError, Cluster, Pod, Write};
use super::census::WorkloadName;
use super::event::{Event, EventKind};
use super::release::Release;
use crate::forecast::{Action, LeftAlone, Step, has_opted_in};
use crate::live::{Cache, State, keep_current};
use crate::model::{Kind, ObjectId, ObjectType, RELEASED_LABEL};

const WATCHED: [Kind; 3] = [Kind::NODE, Kind::NAMESPACE, Kind::DEPLOYMENT];
/// How long the first list of a watch may take before that counts as a failure.
const WARM_UP: Duration = Duration::from_secs(120);
/// How often the whole cluster is searched for pods that were released by someone else.
const SWEEP_EVERY: Duration = Duration::from_secs(60);
/// A plan lists the whole cluster. While nothing changes, the pause between two doubles.
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// Forecasts the drain of these nodes, and returns its steps. It may block.
pub type Planner = Arc<dyn Fn(Vec<String>) -> anyhow::Result<Vec<Step>> + Send + Sync>;

pub struct Assistant {
    cluster: Cluster,
    cache: Arc<Cache>,
    planner: Planner,
    observer: Box<dyn Fn(&Event)>,
    ready_timeout: Duration,
    started: Instant,
    /// The nodes on which released pods were last seen.
    nodes_with_releases: BTreeSet<String>,
    next_sweep: Instant,
    /// The uids of the pods that the last plan was made for.
    planned_for: BTreeSet<String>,
    next_plan: Instant,
    pause: Duration,
    /// By uid: since when a released pod has waited, and until when one that was given back rests.
    waiting_since: HashMap<String, Instant>,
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
            ready_timeout,
            started: Instant::now(),
            nodes_with_releases: BTreeSet::new(),
            next_sweep: Instant::now(),
            planned_for: BTreeSet::new(),
            next_plan: Instant::now(),
            pause: FIRST_PAUSE,
            waiting_since: HashMap::default(),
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
                    && self.has_opted_in(&pod) == Ok(true)
                {
                    opted_in.push(pod);
                }
            }
        }
        self.nodes_with_releases = released.iter().map(node_of).map(String::from).collect();
        self.forget_all_but(released.iter().chain(&opted_in));
        for pod in &released {
            failure = self.give_back_if_due(pod).await.err().or(failure);
        }
        let busy: BTreeSet<_> = released.iter().map(WorkloadName::of).collect();
        opted_in.retain(|pod| {
            !busy.contains(&WorkloadName::of(pod)) && !self.resting_until.contains_key(pod.uid())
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

    async fn sweep(&mut self) -> Result<(), CallError> {
        if Instant::now() >= self.next_sweep {
            let released = self.cluster.pods_labelled(None, RELEASED_LABEL).await?;
            let nodes = released.iter().filter_map(|pod| pod.model.spec.node_name.clone());
            self.nodes_with_releases.extend(nodes);
            self.next_sweep = Instant::now() + SWEEP_EVERY;
        }
        Ok(())
    }

    fn has_opted_in(&self, pod: &Pod) -> Result<bool, LeftAlone> {
        let Some(id) = WorkloadName::of(pod).as_deployment() else { return Ok(false) };
        let inventory = self.cache.snapshot(&id.namespace).inventory;
        inventory
            .get(&id)
            .map_or(Ok(false), |deployment| has_opted_in(&inventory, deployment.meta()))
    }

    fn forget_all_but<'p>(&mut self, pods: impl Iterator<Item = &'p Pod>) {
        let uids: HashSet<&str> = pods.map(Pod::uid).collect();
        self.waiting_since.retain(|uid, _| uids.contains(uid.as_str()));
        self.explained.retain(|uid| uids.contains(uid.as_str()));
        self.resting_until
            .retain(|uid, until| uids.contains(uid.as_str()) && *until > Instant::now());
    }

    async fn give_back_if_due(&mut self, pod: &Pod) -> Result<(), CallError> {
        let Some(why) = self.why_give_back(pod).await? else { return Ok(()) };
        if self.cluster.give_back(pod).await? {
            self.waiting_since.remove(pod.uid());
            self.tell(pod, Event::of_pod(EventKind::GivenBack, pod, why)).await;
        }
        Ok(())
    }

    async fn why_give_back(&mut self, pod: &Pod) -> Result<Option<String>, CallError> {
        if !self.is_leaving(node_of(pod)).await? {
            return Ok(Some("its node is back in service".to_owned()));
        }
        if let Err(opted_out) = self.has_opted_in(pod) {
            return Ok(Some(opted_out.to_string()));
        }
        let Release { replica_set, ready_needed, .. } = Release::of(pod)?;
        let replica_set =
            ObjectId::new(Kind::REPLICA_SET, &pod.model.meta.id.namespace, &replica_set.name);
        // It would otherwise go on serving an old version for as long as its node is cordoned.
        if self.cluster.workload(&replica_set).await?.is_none_or(|found| found.model.replicas == 0)
        {
            return Ok(Some("its ReplicaSet wants no pods any more".to_owned()));
        }
        let census = self.cluster.census(&WorkloadName::of(pod)).await?;
        if census.replicas < Some(ready_needed) {
            return Ok(Some("its Deployment was scaled down".to_owned()));
        }
        let Some(shortfall) = census.shortfall(ready_needed) else {
            self.waiting_since.remove(pod.uid());
            return Ok(None);
        };
        let since = self.waiting_since.entry(pod.uid().to_owned()).or_insert_with(Instant::now);
        if since.elapsed() <= self.ready_timeout {
            return Ok(None);
        }
        self.resting_until.insert(pod.uid().to_owned(), Instant::now() + self.ready_timeout);
        Ok(Some(format!("its replacement did not get ready in time: {shortfall}")))
    }

    /// The watch may lag, so the node is read again before a write.
    async fn is_leaving(&self, node: &str) -> Result<bool, CallError> {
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
        let steps = tokio::task::spawn_blocking(move || planner(Vec::from_iter(leaving))).await??;
        let steps: BTreeMap<_, _> = steps.iter().map(|step| (&step.pod, step)).collect();
        let mut failure = None;
        for pod in candidates {
            let Some(step) = steps.get(&pod.model.meta.id) else { continue };
            if step.action == Action::HandOver {
                failure = self.release(pod).await.err().or(failure);
            } else if let Some(reason) = step.left_alone()
                && self.explained.insert(pod.uid().to_owned())
            {
                self.tell(pod, Event::of_pod(EventKind::LeftAlone, pod, reason.to_string())).await;
            }
        }
        Ok(failure.map_or(Ok(()), Err)?)
    }

    async fn release(&mut self, pod: &Pod) -> Result<(), CallError> {
        let census = self.cluster.census(&WorkloadName::of(pod)).await?;
        if let Some((deployment, ready_needed)) = census.if_released(pod)
            && !census.has_released_pod
            && self.cluster.consent(deployment, pod).await? == Ok(true)
            && self.is_leaving(node_of(pod)).await?
        {
            // A call that fails may still have taken effect.
            self.nodes_with_releases.insert(node_of(pod).to_owned());
            if self.cluster.release(pod, deployment, ready_needed, Write::Stored).await? {
                self.tell(pod, Event::released(pod)).await;
            }
        }
        Ok(())
    }

    async fn tell(&self, pod: &Pod, event: Event) {
        (self.observer)(&event);
        let (severity, reason) = match event.kind {
            EventKind::Released => ("Normal", "HandOverStarted"),
            EventKind::GivenBack => ("Normal", "HandOverUndone"),
            _ => ("Warning", "HandOverRefused"),
        };
        if let Err(error) = self.cluster.record_event(pod, severity, reason, &event.message).await {
            tracing::warn!(cause = %error, "an Event is lost");
        }
    }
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
