//! `roll --undo`.

use super::Roll;
use super::mark::RollStep;
use crate::maintenance::event::EventKind;
use crate::maintenance::session::Stop;

impl Roll<'_> {
    /// One node that cannot be undone is no reason to leave the others.
    pub(super) async fn undo_all(&self) -> Result<(), Stop> {
        let survey = self.survey().await?;
        let is_tainted = |name: &str| {
            survey.chosen.iter().any(|it| it.model.name() == name && it.has_roll_taint())
        };
        let marked =
            survey.records.iter().filter(|(name, it)| it.mark.is_some() || is_tainted(name));
        let marked = Vec::from_iter(marked.map(|(name, _)| name.clone()));
        self.tenure.borrow_mut().records = survey.records;
        for node in marked.iter().take_while(|_| !self.winding_down.is_cancelled()) {
            if let Err(stop) = self.undo_node(node).await {
                self.tell_stop(node, &stop);
            }
        }
        if marked.is_empty() {
            self.tell("", EventKind::Undone, "no roll has left anything on these nodes");
        }
        Ok(())
    }

    async fn undo_node(&self, node: &str) -> Result<(), Stop> {
        let (mark, session) = (self.mark(node), self.winding(node));
        let is_out = mark.step.is_under_way();
        if is_out && !mark.before.cordoned {
            let has_not_booted = self
                .cluster
                .node(node)
                .await?
                .is_some_and(|it| it.boot_id() == mark.before.boot_id);
            if mark.step == RollStep::Working && has_not_booted && self.work.unfinished.is_none() {
                let cause = "its command may still be running, so it stays cordoned. Once that has ended, add --unfinished trust";
                return Err(Stop::Halted(cause.to_owned()));
            }
            session.undo().await?;
            return self.edit(node, |_| None).await;
        } else if is_out {
            session.give_back_all("the roll is undone").await?;
        }
        self.edit(node, |_| None).await?;
        self.tell(
            node,
            EventKind::Undone,
            if is_out { "it keeps the cordon that it had before" } else { "" },
        );
        Ok(())
    }
}
