//! Gives the waiting nodes their turns, as many at once as is safe.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, timeout};

use super::mark::RollStep;
use super::{Roll, Until};
use crate::forecast::{self, Forecast, Harms, Mode, NodeForecast, Question, Underway};
use crate::inventory::Inventory;
use crate::maintenance::event::{EventKind, Update, Wait, WaitReason};
use crate::maintenance::session::Stop;
use crate::model::{Kind, Node, Object, Phase};
use crate::text::{listing, spoken};

const PAUSE: Duration = Duration::from_secs(1);
/// The watches can be a moment behind the roll's own writes.
const TIME_TO_CATCH_UP: Duration = Duration::from_secs(3);

pub struct Queue<'r, 'a> {
    roll: &'r Roll<'a>,
    /// In order. Those that have been put off are at the end.
    to_do: Vec<String>,
    put_off: Vec<String>,
    /// The nodes that are out, with their plans and as they were.
    out: BTreeMap<String, (NodeForecast, Node)>,
    harms: Harms,
    limit: usize,
    /// Since when no node has been out.
    idle_since: Instant,
    is_out_of_time: bool,
}

/// Why no node can be chosen, whatever its forecast.
enum Standstill {
    Watches,
    NodesDown(String),
}

impl<'r, 'a> Queue<'r, 'a> {
    pub fn new(roll: &'r Roll<'a>, plan: &Forecast, skipped: Vec<String>, limit: usize) -> Self {
        let batches = plan.roll.iter().flat_map(|roll| &roll.batches);
        let mut to_do = Vec::from_iter(batches.flat_map(|batch| &batch.nodes).cloned());
        to_do.sort_by_key(|node| skipped.contains(node));
        let (harms, out) = (Harms::of(&plan.nodes), BTreeMap::new());
        Self {
            roll,
            to_do,
            put_off: skipped,
            out,
            harms,
            limit,
            idle_since: Instant::now(),
            is_out_of_time: false,
        }
    }

    /// Returns once no node is out, and none can be started.
    pub async fn work_off(mut self) {
        let (roll, mut turns) = (self.roll, FuturesUnordered::new());
        loop {
            let choosing = Instant::now();
            let may_start =
                !(self.to_do.is_empty() || self.is_out_of_time || roll.winding_down.is_cancelled());
            if !may_start && turns.is_empty() {
                return;
            }
            let chosen = if may_start { self.choose().await } else { Ok(Vec::new()) };
            for plan in chosen.inspect_err(|stop| roll.give_up("", stop)).unwrap_or_default() {
                turns.push(roll.settle_turn(plan.name.clone(), roll.take_turn(plan, &[])));
            }
            // On a large cluster the choices must leave time for the turns.
            let pause =
                if turns.is_empty() { PAUSE / 4 } else { PAUSE.max(choosing.elapsed() * 4) };
            let next_end = async {
                if turns.is_empty() { std::future::pending().await } else { turns.next().await }
            };
            if let Ok(Some(node)) = timeout(pause, next_end).await {
                self.out.remove(&node);
                self.idle_since = Instant::now();
            }
        }
    }

    /// Takes the nodes that can start now off the list.
    async fn choose(&mut self) -> Result<Vec<NodeForecast>, Stop> {
        let inventory = self.roll.cache.whole();
        let mut plans = match self.free_slots(&inventory) {
            Ok(0) => Vec::new(),
            Ok(slots) => self.choose_by_watches(inventory.clone(), slots),
            Err(hindrance) => return self.bear(hindrance).map(|()| Vec::new()),
        };
        (self.roll.observer)(Update::Waiting("", &[]));
        if plans.is_empty() && self.out.is_empty() && self.idle_since.elapsed() > TIME_TO_CATCH_UP {
            plans.extend(self.plan_first_afresh().await?);
        }
        plans.retain(|plan| self.has_time_for(plan));
        for plan in &plans {
            self.to_do.retain(|node| *node != plan.name);
            let node = node_in(&inventory, &plan.name).cloned();
            self.out.extend(node.map(|node| (plan.name.clone(), (plan.clone(), node))));
        }
        Ok(plans)
    }

    /// A control-plane node also needs all others of its kind to be up, whether or not they are rolled.
    fn free_slots(&mut self, inventory: &Inventory) -> Result<usize, Standstill> {
        if ![Kind::NODE, Kind::POD, Kind::BUDGET].iter().all(|kind| inventory.listed.contains(kind))
        {
            return Err(Standstill::Watches);
        }
        for gone in self.to_do.extract_if(.., |name| node_in(inventory, name).is_none()) {
            self.roll.tell(&gone, EventKind::Skipped, "it has left the cluster");
            self.roll.tenure.borrow_mut().records.remove(&gone);
        }
        let Some(first) = self.to_do.first().and_then(|name| node_in(inventory, name)) else {
            return Ok(0);
        };
        let down = self
            .roll
            .nodes_down(inventory, |node| first.is_control_plane() && node.is_control_plane());
        let down = Vec::from_iter(down.into_iter().filter(|name| !self.out.contains_key(name)));
        let limit = if first.is_control_plane() { 1 } else { self.limit };
        if down.len() >= limit {
            return Err(Standstill::NodesDown(listing(down)));
        }
        let is_of_this_zone = self.out.values().all(|(_, node)| first.may_roll_beside(node));
        Ok(if is_of_this_zone { limit.saturating_sub(self.out.len() + down.len()) } else { 0 })
    }

    /// It stops the roll if it lasts for `--ready-timeout` with no node out.
    fn bear(&self, hindrance: Standstill) -> Result<(), Stop> {
        let (reason, state) = match hindrance {
            Standstill::Watches => {
                (WaitReason::ApiServer, "the nodes, pods and budgets cannot be watched".to_owned())
            }
            Standstill::NodesDown(names) => {
                (WaitReason::Node, format!("no node can go while {names} is not ready"))
            }
        };
        let (so_far, limit) =
            (self.idle_since.elapsed(), self.roll.request.question.flags.ready_timeout);
        if self.out.is_empty() && so_far > limit {
            return Err(Stop::Halted(format!("after {}, {state}", spoken(limit.as_secs()))));
        }
        (self.roll.observer)(Update::Waiting("", &[Wait { so_far, ..Wait::new(reason, state) }]));
        Ok(())
    }

    fn choose_by_watches(&self, mut inventory: Inventory, free_slots: usize) -> Vec<NodeForecast> {
        let (roll, node) = (self.roll, |name| node_in(&inventory, name));
        let Some((first, others)) = self.to_do.split_first() else { return Vec::new() };
        let beside = others.iter().take_while(|&name| {
            let goes_with = node(first).zip(node(name)).is_some_and(|(a, b)| a.may_roll_beside(b));
            goes_with && self.put_off.contains(name) == self.put_off.contains(first)
        });
        let question = Question {
            names: self.to_do[..=beside.count()].to_vec(),
            rehearsal: Some(roll.rehearsal.borrow().clone()),
            ..roll.request.question.clone()
        };
        let is_draining = |name: &&String| roll.mark(name).step <= RollStep::Draining;
        let draining = Vec::from_iter(self.out.keys().filter(is_draining).map(String::as_str));
        self.count_on_replacements(&mut inventory, &draining);
        let request = roll.agreed_request();
        let run = roll.run_for(&request);
        let underway = Underway {
            draining,
            plans: self.out.values().map(|(plan, _)| plan).collect(),
            harms: &self.harms,
            is_accepted: &|plan| run.unaccepted(plan, false).is_empty(),
            free_slots,
        };
        forecast::next_nodes(&inventory, roll.policy, &question, &underway)
    }

    /// A forecast takes a pod that is starting for one that is broken. The replacements that a drain is
    /// waiting for are taken to get ready: the next drain waits for them too, where it has to.
    fn count_on_replacements(&self, inventory: &mut Inventory, draining: &[&str]) {
        let awaited = |id: &_| {
            let mut plans = draining.iter().filter_map(|&name| self.out[name].0.workloads.get(id));
            plans.any(|plan| !plan.is_below_strength && plan.stranded == 0)
        };
        let pods = inventory.of_kind(Kind::POD).filter_map(Object::as_workload);
        let starting = pods.filter(|pod| {
            !pod.is_ready
                && pod.is_active_pod()
                && pod.spec.node_name.is_some()
                && awaited(&inventory.view(&pod.meta.id.namespace).serving_workload_of(pod).into())
        });
        for mut pod in Vec::from_iter(starting.cloned()) {
            let started = Arc::make_mut(&mut pod);
            (started.is_ready, started.phase) = (true, Phase::Running);
            inventory.insert(Object::Workload(pod));
        }
    }

    /// Plans the first node as `drain` would: it lists the cluster, rehearses, waits for pods that are
    /// starting, and says why it refuses.
    async fn plan_first_afresh(&mut self) -> Result<Option<NodeForecast>, Stop> {
        let Some(node) = self.to_do.first().cloned() else { return Ok(None) };
        let (roll, request) = (self.roll, self.roll.agreed_request());
        let run = roll.run_for(&request);
        let plan = run.agree_on_plan(&roll.winding(&node), std::slice::from_ref(&node)).await;
        roll.rehearsal.borrow_mut().update(run.rehearsal.take());
        let is_worker =
            node_in(&roll.cache.whole(), &node).is_some_and(|it| !it.is_control_plane());
        match plan {
            Ok(mut plan) => Ok(plan.nodes.pop()),
            Err(Stop::Declined { cause, advice, .. })
                if roll.request.skips_blocked && is_worker =>
            {
                self.to_do.remove(0);
                let sequel = match self.put_off.contains(&node) {
                    true => advice.unwrap_or_default(),
                    false => {
                        self.to_do.push(node.clone());
                        self.put_off.push(node.clone());
                        "It is tried again at the end".to_owned()
                    }
                };
                roll.tell(&node, EventKind::Skipped, format!("{cause}. {sequel}"));
                Ok(None)
            }
            Err(stop) => Err(stop),
        }
    }

    fn has_time_for(&mut self, plan: &NodeForecast) -> bool {
        let Some(deadline) = self.roll.work.deadline else { return true };
        let drain = plan.time.as_ref().map_or(0, |time| time.settled.expected);
        let mut needed = Duration::from_secs(drain);
        if forecast::has_load_balancer(&self.roll.cache.whole()) {
            needed = needed.max(self.roll.request.question.flags.balancer_delay);
        }
        needed += self.roll.tally.borrow().longest_work();
        let left = deadline.duration_since(SystemTime::now()).unwrap_or_default();
        if needed > left && !std::mem::replace(&mut self.is_out_of_time, true) {
            let (needed, left) = (spoken(needed.as_secs()), spoken(left.as_secs()));
            let message =
                format!("{} would take {needed}, and --deadline leaves {left}", plan.name);
            self.roll.tell("", EventKind::Stopping, message);
        }
        needed <= left
    }
}

impl Roll<'_> {
    /// Of the roll's nodes and of those that `also_counts` picks, the ones that are not ready. A node
    /// that has been replaced is not expected to be.
    pub(super) fn nodes_down(
        &self,
        inventory: &Inventory,
        also_counts: impl Fn(&Node) -> bool,
    ) -> Vec<String> {
        let records = &self.tenure.borrow().records;
        let counts = |node: &Node| match records.get(node.name()) {
            Some(it) => !(self.work.until == Until::Replaced && it.is_retired()),
            None => also_counts(node),
        };
        let down = inventory.nodes().filter(|node| !node.is_ready && counts(node));
        down.map(|node| node.name().to_owned()).collect()
    }

    /// `--max-unavailable`, as a number. One node always stays while others are replaced, since the marks
    /// of a deleted node go with it.
    pub(super) fn limit(&self) -> usize {
        let Mode::Roll(wanted) = self.request.question.mode else { return 1 };
        let size = self.tenure.borrow().blank.size;
        let most =
            if self.work.until == Until::Replaced { size.saturating_sub(1) } else { usize::MAX };
        wanted.rounded_down(size).min(most).max(1)
    }
}

fn node_in<'i>(inventory: &'i Inventory, name: &str) -> Option<&'i Node> {
    inventory.find(Kind::NODE, "", name)
}
