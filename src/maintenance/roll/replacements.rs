//! The new nodes of a roll that replaces its machines.

use tokio::time::Instant;

use super::mark::{Before, RollMark, RollStep};
use super::survey::Survey;
use super::tenure::NodeRecord;
use super::{Roll, Unfinished};
use crate::maintenance::event::{Wait, WaitReason};
use crate::maintenance::session::{Look, Stop};
use crate::text::{count, spoken};

impl Roll<'_> {
    /// The ready nodes of these pools that have joined since the roll began, and stand in for none yet.
    fn newcomers(&self, is_of_pool: impl Fn(Option<&str>) -> bool) -> Vec<String> {
        let (tenure, inventory) = (self.tenure.borrow(), self.cache.whole());
        let newcomers = inventory.nodes().filter(|node| {
            node.is_ready
                && u64::from(node.meta.created_at) > tenure.blank.began
                && is_of_pool(node.pool(self.request.question.pool_label.as_deref()))
                && !tenure.records.contains_key(node.name())
        });
        newcomers.map(|node| node.name().to_owned()).collect()
    }

    /// Gives a new node of its pool the mark of `old`, so that it stands in for no other.
    pub(super) async fn claim_replacement(&self, old: &str) -> Result<Option<String>, Stop> {
        let mark = self.mark(old);
        let records = self.tenure.borrow().records.clone();
        let stands_in = |(_, record): &(String, NodeRecord)| {
            record.is_replacement()
                && record.mark.as_ref().is_some_and(|it| it.before.uid == mark.before.uid)
        };
        if let Some((claimed, _)) = records.into_iter().find(stands_in) {
            return Ok(Some(claimed));
        }
        let Some(new) = self.newcomers(|pool| pool == mark.before.pool.as_deref()).pop() else {
            return Ok(None);
        };
        let before = Before { cordoned: false, excluded: true, ..mark.before };
        self.adopt(&new, RollMark { step: RollStep::Back, before, ..mark }).await?;
        Ok(Some(new))
    }

    /// It is recorded before anything is awaited, so that no other turn takes the same node.
    async fn adopt(&self, new: &str, mark: RollMark) -> Result<(), Stop> {
        let record = NodeRecord { uid: String::new(), mark: Some(mark) };
        self.tenure.borrow_mut().records.insert(new.to_owned(), record);
        self.edit(new, Some).await
    }

    /// A replaced node that is still registered keeps its cordon. One that has gone is forgotten.
    pub(super) async fn retire(&self, old: &str) -> Result<(), Stop> {
        self.set_step(old, RollStep::Done).await?;
        let records = &mut self.tenure.borrow_mut().records;
        if records.get(old).is_some_and(|it| it.step() != RollStep::Done) {
            records.remove(old);
        }
        Ok(())
    }

    /// The marks of nodes that were deleted went with them. So a resumed roll counts its nodes, and
    /// waits for as many new ones as it lacks.
    pub(super) async fn await_lost_nodes(&self, survey: &Survey) -> Result<(), Stop> {
        let (started, limit, mut lost) = (Instant::now(), self.work.step_timeout, survey.lost);
        let pools = survey.pools(self.request.question.pool_label.as_deref());
        let look = async || {
            for new in
                self.newcomers(|pool| pools.contains(&pool.map(String::from))).iter().take(lost)
            {
                lost -= 1;
                self.adopt(new, RollMark { step: RollStep::Back, ..self.mark(new) }).await?;
            }
            let state =
                format!("the roll lacks {}, for which no new node is ready", count(lost, "node"));
            if lost == 0 || self.work.unfinished == Some(Unfinished::Trust) {
                Ok(Look::Done(()))
            } else if started.elapsed() < limit {
                Ok(Look::Again(vec![Wait::new(WaitReason::Node, state)]))
            } else {
                let limit = spoken(limit.as_secs());
                Err(Stop::Halted(format!(
                    "after {limit} {state}. --unfinished trust goes on without"
                )))
            }
        };
        self.winding("").repeat(look).await
    }
}
