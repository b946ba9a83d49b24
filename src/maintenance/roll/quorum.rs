//! No work begins on a control-plane node while another is out, in whichever roll.

use kube::api::ListParams;
use tokio::time::Instant;

use super::mark::{RollMark, RollStep};
use super::tenure::NodeRecord;
use super::{Roll, Until};
use crate::maintenance::api::StoredNode;
use crate::maintenance::event::{Wait, WaitReason};
use crate::maintenance::session::{Look, Stop};
use crate::model::{self, Kind};
use crate::text::spoken;

impl Roll<'_> {
    /// Of two nodes that two rolls have drained, the one with the lesser name goes first.
    pub(super) async fn await_control_plane(&self, name: &str) -> Result<(), Stop> {
        let (started, limit) = (Instant::now(), self.work.step_timeout);
        let goes_first = |other: &str, mark: &RollMark| mark.holder.is_some() && other < name;
        let look = async || match self.peer_that_is_out(name, goes_first).await? {
            None => Ok(Look::Done(())),
            Some(state) if started.elapsed() < limit => {
                Ok(Look::Again(vec![Wait::new(WaitReason::Node, state)]))
            }
            Some(state) => Err(Stop::Halted(format!("after {}, {state}", spoken(limit.as_secs())))),
        };
        self.abortable(name).repeat(look).await
    }

    /// For a node whose mark already says that its work begins. Of two rolls that write that at the same
    /// moment, at least one then sees the other's.
    pub(super) async fn confirm_control_plane(&self, name: &str) -> Result<(), Stop> {
        let look = async || Ok(Look::Done(self.peer_that_is_out(name, |_, _| false).await?));
        let Some(state) = self.session(name).repeat(look).await? else { return Ok(()) };
        self.set_step(name, RollStep::Draining).await?;
        Err(Stop::Halted(format!("its work was not begun, since {state}")))
    }

    /// Says how it is out. A node that is only being drained counts if it `goes_first`.
    async fn peer_that_is_out(
        &self,
        name: &str,
        goes_first: impl Fn(&str, &RollMark) -> bool,
    ) -> Result<Option<String>, Stop> {
        let inventory = self.cache.whole();
        if inventory
            .find::<model::Node>(Kind::NODE, "", name)
            .is_some_and(|it| !it.is_control_plane())
        {
            return Ok(None);
        }
        let how_out = |node: &StoredNode| {
            let (other, record) = (node.model.name(), NodeRecord::of(node).ok()?);
            let has_turn = record.mark.as_ref().is_some_and(|mark| match mark.step {
                RollStep::Draining => goes_first(other, mark),
                step => step.is_under_way(),
            });
            let is_retired = self.work.until == Until::Replaced && record.is_retired();
            match (has_turn, node.model.is_ready || is_retired) {
                (true, _) => Some(format!("the control-plane node {other} is out for a roll")),
                (false, false) => Some(format!("the control-plane node {other} is not ready")),
                (false, true) => None,
            }
        };
        let nodes = self.cluster.nodes(ListParams::default()).await?;
        let mut peers =
            nodes.iter().filter(|it| it.model.is_control_plane() && it.model.name() != name);
        Ok(peers.find_map(how_out))
    }
}
