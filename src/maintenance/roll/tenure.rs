//! A run's hold on its nodes. It writes a mark only over the one that it last saw, so a run that wakes
//! up after another has taken over changes nothing.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::{Duration, UNIX_EPOCH};

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::sleep;

use super::Roll;
use super::mark::{Holder, RollMark, RollStep};
use super::survey::Survey;
use crate::maintenance::api::StoredNode;
use crate::maintenance::session::{Look, Stop};

const BEAT_EVERY: Duration = Duration::from_secs(2);
const AT_ONCE: usize = 8;

/// A node as this run last read or wrote it.
#[derive(Clone)]
pub struct NodeRecord {
    pub uid: String,
    pub mark: Option<RollMark>,
}

#[derive(Default)]
pub struct Tenure {
    pub records: BTreeMap<String, NodeRecord>,
    /// The mark for a node that has none yet.
    pub blank: RollMark,
}

impl NodeRecord {
    pub fn of(node: &StoredNode) -> Result<Self, Stop> {
        Ok(Self { uid: node.uid().to_owned(), mark: RollMark::on(node)? })
    }

    pub fn is_replacement(&self) -> bool {
        self.mark
            .as_ref()
            .is_some_and(|mark| mark.step > RollStep::Waiting && mark.before.uid != self.uid)
    }

    /// In a roll that replaces its nodes: whether another has taken its place.
    pub fn is_retired(&self) -> bool {
        self.step() == RollStep::Done && !self.is_replacement()
    }

    pub fn step(&self) -> RollStep {
        self.mark.as_ref().map_or(RollStep::Waiting, |mark| mark.step)
    }
}

impl Roll<'_> {
    /// The node's mark, as this run knows it.
    pub(super) fn mark(&self, node: &str) -> RollMark {
        let tenure = self.tenure.borrow();
        tenure
            .records
            .get(node)
            .and_then(|it| it.mark.clone())
            .unwrap_or_else(|| tenure.blank.clone())
    }

    pub(super) async fn set_step(&self, node: &str, step: RollStep) -> Result<(), Stop> {
        self.advance(node, step, |_, _| {}).await
    }

    pub(super) async fn advance(
        &self,
        node: &str,
        step: RollStep,
        change: impl Fn(&StoredNode, &mut RollMark),
    ) -> Result<(), Stop> {
        let look = async || {
            let now = self.cluster.now().await?.duration_since(UNIX_EPOCH).unwrap_or_default();
            let work = self.tenure.borrow().blank.work.clone();
            let advance = |node: &StoredNode, mut mark: RollMark| {
                change(node, &mut mark);
                Some(RollMark { step, since: now.as_secs(), work: work.clone(), ..mark })
            };
            Ok(Look::done_if(self.try_to_edit(node, advance).await?, ()))
        };
        self.session(node).repeat(look).await
    }

    pub(super) async fn edit(
        &self,
        node: &str,
        change: impl Fn(RollMark) -> Option<RollMark>,
    ) -> Result<(), Stop> {
        let look =
            async || Ok(Look::done_if(self.try_to_edit(node, |_, mark| change(mark)).await?, ()));
        self.session(node).repeat(look).await
    }

    /// `change` gets the mark with this run as its holder, and returns None to remove it. Returns
    /// false if the node has changed meanwhile. A node that has gone is no error.
    async fn try_to_edit(
        &self,
        name: &str,
        change: impl Fn(&StoredNode, RollMark) -> Option<RollMark>,
    ) -> Result<bool, Stop> {
        let Some(node) = self.cluster.node(name).await? else { return Ok(true) };
        let (found, known) =
            (NodeRecord::of(&node)?, self.tenure.borrow().records.get(name).cloned());
        let is_ours = found.mark.as_ref().is_some_and(|mark| mark.is_held_by(&self.holder.run));
        let mut mark = found.mark.clone().filter(|_| is_ours).unwrap_or_else(|| self.mark(name));
        mark.holder = mark.holder.filter(|_| is_ours).or_else(|| Some(self.holder.clone()));
        let mark = change(&node, mark);
        // A node that has registered anew has lost its mark.
        let is_as_known = match known {
            Some(known) if known.uid == found.uid => known.mark == found.mark,
            _ => found.mark.is_none(),
        };
        if found.mark != mark || node.has_roll_taint() {
            if !is_ours && !is_as_known {
                let other = found.mark.and_then(|mark| mark.holder).map(|holder| holder.name);
                let other = other.unwrap_or_else(|| "another run".to_owned());
                return Err(Stop::Halted(format!("{other} has taken {name} over")));
            }
            if !self.cluster.mark_roll(&node, mark.as_ref()).await? {
                return Ok(false);
            }
        }
        self.tenure.borrow_mut().records.insert(name.to_owned(), NodeRecord { mark, ..found });
        Ok(true)
    }

    /// Marks the nodes as this run's, which also taints those that wait. Of two runs that start at once,
    /// both try the same node first.
    pub(super) async fn take_hold(&self, is_done: impl Fn(&str) -> bool) -> Result<(), Stop> {
        let nodes = Vec::from_iter(self.tenure.borrow().records.keys().cloned());
        let hold = async |node: &String| {
            let step = |mark: &RollMark| if is_done(node) { RollStep::Done } else { mark.step };
            self.edit(node, |mark| Some(RollMark { step: step(&mark), ..mark })).await
        };
        let Some((first, others)) = nodes.split_first() else { return Ok(()) };
        hold(first).await?;
        stream::iter(others).map(Ok).try_for_each_concurrent(AT_ONCE, hold).await
    }

    /// Shows other runs that this one is alive. Ends only if one has taken over all the same.
    pub(super) async fn keep_beating(&self) -> Result<Infallible, Stop> {
        loop {
            sleep(BEAT_EVERY).await;
            // One that is not being worked on, if there is any, so that few writes get in each other's way.
            let mut held = self.held_nodes();
            held.sort_by_cached_key(|node| !self.mark(node).step.is_under_way());
            for node in held.iter().rev() {
                if !matches!(self.cluster.node(node).await, Ok(None)) {
                    let beat = |_: &StoredNode, mark: RollMark| {
                        let holder =
                            mark.holder.map(|it| Holder { beat: it.beat.wrapping_add(1), ..it });
                        Some(RollMark { holder, ..mark })
                    };
                    if let Err(lost @ Stop::Halted(_)) = self.try_to_edit(node, beat).await {
                        return Err(lost);
                    }
                    break;
                }
            }
        }
    }

    fn held_nodes(&self) -> Vec<String> {
        let records = &self.tenure.borrow().records;
        let is_held = |record: &NodeRecord| {
            record.mark.as_ref().is_some_and(|it| it.is_held_by(&self.holder.run))
        };
        records.iter().filter(|(_, record)| is_held(record)).map(|(name, _)| name.clone()).collect()
    }

    /// Removes the taints. The marks stay for the next run, unless no node has had its turn.
    pub(super) async fn let_go(&self) -> Result<(), Stop> {
        let has_begun = {
            let Tenure { records, blank } = &*self.tenure.borrow();
            records.len() < blank.size || records.values().any(|it| it.step() > RollStep::Waiting)
        };
        let let_go = |mark| has_begun.then_some(RollMark { holder: None, ..mark });
        self.edit_all(&self.held_nodes(), let_go).await
    }

    /// Removes every mark. A run that is killed meanwhile leaves one that says so, or the next would roll
    /// the unmarked nodes again.
    pub(super) async fn close(&self, survey: &Survey) -> Result<(), Stop> {
        self.tenure.borrow_mut().records.extend(survey.unchosen.clone());
        let mut nodes = Vec::from_iter(self.tenure.borrow().records.keys().cloned());
        nodes.sort_by_cached_key(|node| self.mark(node).step == RollStep::Closing);
        while let Some(last) = nodes.pop() {
            self.set_step(&last, RollStep::Closing).await?;
            if self.mark(&last).step == RollStep::Closing {
                self.edit_all(&nodes, |_| None).await?;
                return self.edit(&last, |_| None).await;
            }
        }
        Ok(())
    }

    /// A node that another run has taken is left to that one.
    async fn edit_all(
        &self,
        nodes: &[String],
        change: impl Fn(RollMark) -> Option<RollMark>,
    ) -> Result<(), Stop> {
        let edit = async |node: &String| match self.edit(node, &change).await {
            Err(Stop::Halted(_)) => Ok(()),
            outcome => outcome,
        };
        stream::iter(nodes).map(Ok).try_for_each_concurrent(AT_ONCE, edit).await
    }
}
