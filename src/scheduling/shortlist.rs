//! Remembers which nodes have room for a sort of pod, where few have.
//!
//! In a full cluster every search would visit every node. A shortlist is kept current instead, from
//! a journal of the nodes that have changed. It never changes a search's result.

use std::cell::Cell;
use std::collections::VecDeque;

use super::rejection::Rejection;
use super::{NoFit, NodeId};

#[derive(Clone)]
pub struct Journal {
    recent: VecDeque<NodeId>,
    capacity: usize,
    /// How many changes there have ever been.
    position: usize,
    last_read: Cell<usize>,
}

impl Journal {
    pub fn keeping(capacity: usize) -> Self {
        Self { recent: VecDeque::new(), capacity, position: 0, last_read: Cell::new(0) }
    }

    pub fn record(&mut self, node: NodeId) {
        let is_unread_repeat =
            self.recent.back() == Some(&node) && self.last_read.get() < self.position;
        if !is_unread_repeat {
            self.position += 1;
            self.recent.push_back(node);
            if self.recent.len() > self.capacity {
                self.recent.pop_front();
            }
        }
    }
}

#[derive(Clone, Default)]
pub struct Shortlist {
    /// In rising order.
    nodes: Vec<NodeId>,
    /// Of all the other nodes.
    pub rejected: NoFit,
    verdicts: Vec<NodeFit>,
    /// In the journal. None before the first update.
    position: Option<usize>,
}

/// None for a node that is not present.
pub type NodeFit = Option<Result<(), Rejection>>;

impl Shortlist {
    pub fn changes_missed(&self, journal: &Journal) -> usize {
        self.position.map_or(usize::MAX, |position| journal.position - position)
    }

    pub fn update(&mut self, journal: &Journal, nodes: usize, judge: impl Fn(NodeId) -> NodeFit) {
        self.verdicts.resize(nodes, None);
        match journal.recent.len().checked_sub(self.changes_missed(journal)) {
            Some(seen) => {
                journal.recent.range(seen..).for_each(|&node| self.set(node, judge(node)))
            }
            None => (0..nodes).for_each(|node| self.set(node, judge(node))),
        }
        self.position = Some(journal.position);
        journal.last_read.set(journal.position);
    }

    /// `origin`, then the others from `start` on and round again, as far as they are on the list.
    pub fn in_search_order(&self, origin: NodeId, start: NodeId) -> impl Iterator<Item = NodeId> {
        let (before, after) = self.nodes.split_at(self.index_of(start));
        let others = after.iter().chain(before).copied().filter(move |&node| node != origin);
        self.nodes.binary_search(&origin).ok().map(|_| origin).into_iter().chain(others)
    }

    /// Where the node is in the list, or would be.
    fn index_of(&self, node: NodeId) -> usize {
        self.nodes.partition_point(|&listed| listed < node)
    }

    fn set(&mut self, node: NodeId, verdict: NodeFit) {
        match std::mem::replace(&mut self.verdicts[node], verdict) {
            earlier if earlier == verdict => return,
            Some(Ok(())) => drop(self.nodes.remove(self.index_of(node))),
            Some(Err(rejection)) => self.rejected.uncount(rejection),
            None => {}
        }
        match verdict {
            Some(Ok(())) => self.nodes.insert(self.index_of(node), node),
            Some(Err(rejection)) => self.rejected.count(rejection),
            None => {}
        }
    }
}
