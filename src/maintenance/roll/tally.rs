//! How far a roll has got, and what it has cost.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use crate::forecast::{Forecast, NodeForecast};
use crate::inventory::WorkloadId;
use crate::live::Cache;
use crate::maintenance::event::{EventKind, Update};
use crate::model::{Kind, Object};

/// For `--deadline`, until `--work-time` or a finished node tells better.
const ASSUMED_WORK: Duration = Duration::from_secs(300);

pub struct Standing {
    pub done: usize,
    pub total: usize,
    pub time_left: Duration,
}

pub struct Summary {
    /// By this run.
    pub done: usize,
    /// The nodes that still need their turn, or its end.
    pub left: Vec<String>,
    pub time: Duration,
    /// For the nodes that are done.
    pub forecast: Duration,
    /// The mean time of a node's work, if the forecast counts that for want of `--work-time`.
    pub measured_work: Option<Duration>,
    pub pods_moved: usize,
    /// How long each workload had no ready pod.
    pub outages: BTreeMap<WorkloadId, Duration>,
}

#[derive(Default)]
pub struct RollTally {
    started: Option<Instant>,
    /// `--work-time`, which the forecast has counted.
    given_work: Option<Duration>,
    /// For each node of the plan: its batch's time, and how many nodes share that.
    shares: BTreeMap<String, (Duration, u32)>,
    done: BTreeSet<String>,
    /// From the end of each drain to the end of the turn.
    works: Vec<Duration>,
    pods_moved: usize,
    /// The workloads that the roll has moved or preempted, each with the start of its present outage.
    watched: BTreeMap<WorkloadId, Option<Instant>>,
    outages: BTreeMap<WorkloadId, Duration>,
}

impl RollTally {
    /// The time before it, at the question or on an earlier run's nodes, is not counted.
    pub fn begin(&mut self, plan: &Forecast, given_work: Option<Duration>) {
        (self.started, self.given_work) = (Some(Instant::now()), given_work);
        for batch in plan.roll.iter().flat_map(|roll| &roll.batches) {
            let share =
                (Duration::from_secs(batch.time.settled.expected), batch.nodes.len() as u32);
            self.shares.extend(batch.nodes.iter().map(|node| (node.clone(), share)));
        }
    }

    pub fn note(&mut self, update: &Update) {
        if let Update::Happened(_, event) = update {
            self.pods_moved +=
                usize::from(matches!(event.kind, EventKind::Evicted | EventKind::Deleted));
        }
    }

    pub fn note_start(&mut self, plan: &NodeForecast) {
        self.started.get_or_insert_with(Instant::now);
        let served =
            plan.workloads.iter().filter(|(_, plan)| !plan.moves_unready_pods).map(|(id, _)| id);
        for workload in served.chain(plan.reasons.iter().map(|reason| &reason.workload)) {
            self.watched.entry(workload.clone()).or_default();
        }
    }

    pub fn note_work(&mut self, time: Duration) {
        self.works.push(time);
    }

    pub fn note_done(&mut self, node: &str) {
        self.done.insert(node.to_owned());
    }

    /// Counts the ready pods in the namespaces that have changed.
    pub fn look_for_outages(&mut self, cache: &Cache) {
        let (changed, now) = (cache.take_changed_namespaces(), Instant::now());
        let mut ready_by_namespace = HashMap::default();
        for (id, down_since) in &mut self.watched {
            if let Some(since) = down_since {
                *self.outages.entry(id.clone()).or_default() += now - std::mem::replace(since, now);
            }
            if changed.contains(id.namespace.as_str()) {
                let (inventory, ready) =
                    ready_by_namespace.entry(&id.namespace).or_insert_with(|| {
                        let inventory = cache.snapshot(&id.namespace).inventory;
                        let pods = inventory.of_kind(Kind::POD).filter_map(Object::as_workload);
                        let ready = pods.filter(|pod| pod.is_ready && pod.is_active_pod());
                        let view = inventory.view(&id.namespace);
                        let ready: BTreeSet<WorkloadId> =
                            ready.map(|pod| view.serving_workload_of(pod).into()).collect();
                        (inventory, ready)
                    });
                let workload = id.object_id().and_then(|id| inventory.get(&id)?.as_workload());
                let is_wanted =
                    workload.is_some_and(|it| it.kind().has_replicas() && it.replicas > 0);
                *down_since = (is_wanted && !ready.contains(id)).then_some(now);
            }
        }
    }

    fn mean_work(&self) -> Option<Duration> {
        self.works.iter().sum::<Duration>().checked_div(self.works.len() as u32)
    }

    /// From the end of a drain to the end of its turn, at the longest.
    pub fn longest_work(&self) -> Duration {
        self.works.iter().copied().chain(self.given_work).max().unwrap_or(ASSUMED_WORK)
    }

    fn forecast_for(&self, is_counted: impl Fn(&String) -> bool) -> Duration {
        let work = self.mean_work().filter(|_| self.given_work.is_none()).unwrap_or_default();
        let shares = self.shares.iter().filter(|(node, _)| is_counted(node));
        shares.map(|(_, &(time, nodes))| (time + work) / nodes).sum()
    }

    pub fn time_left(&self) -> Duration {
        self.forecast_for(|node| !self.done.contains(node))
    }

    /// None if no node was begun or finished.
    pub fn summary(&self, left: Vec<String>) -> Option<Summary> {
        (self.started.is_some() || !self.done.is_empty()).then(|| Summary {
            done: self.done.len(),
            left,
            time: self.started.map(|started| started.elapsed()).unwrap_or_default(),
            forecast: self.forecast_for(|node| self.done.contains(node)),
            measured_work: self.mean_work().filter(|_| self.given_work.is_none()),
            pods_moved: self.pods_moved,
            outages: self.outages.clone(),
        })
    }
}
