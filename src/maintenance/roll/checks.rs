//! What a node that is back has to pass: its DaemonSets' pods, and the gate.

use std::time::{Duration, UNIX_EPOCH};

use tokio::time::Instant;

use super::Roll;
use super::command::{self, CommandExit};
use super::mark::RollMark;
use crate::evacuation::SETTLE_TIME;
use crate::live::ApiError;
use crate::maintenance::api::StoredPod;
use crate::maintenance::event::{EventKind, Wait, WaitReason};
use crate::maintenance::session::{Look, Stop};
use crate::text::{count, spoken};

const GATE_PAUSE: Duration = Duration::from_secs(4);

impl Roll<'_> {
    /// DaemonSets' pods and mirror pods.
    pub(super) async fn daemons_on(&self, node: &str) -> Result<Vec<StoredPod>, ApiError> {
        let mut pods = self.cluster.pods_on(node).await?;
        pods.retain(|pod| pod.model.meta.is_skipped_by_drains() && pod.model.is_active_pod());
        Ok(pods)
    }

    /// Until as many are ready as before. A kubelet reports its node before its pods, so after a boot an
    /// older status is trusted only once the kubelet has had time to correct it.
    pub(super) async fn await_daemons(&self, name: &str) -> Result<(), Stop> {
        let RollMark { before, since, .. } = self.mark(name);
        let (started, limit) = (Instant::now(), self.work.step_timeout);
        let look = async || {
            let node = self.cluster.node(name).await?.ok_or(Stop::NoNode)?;
            let has_settled = started.elapsed() > SETTLE_TIME;
            let is_trusted = |pod: &StoredPod| {
                let is_newer = pod.ready_since() >= Some(UNIX_EPOCH + Duration::from_secs(since));
                is_newer || has_settled || node.boot_id() == before.boot_id
            };
            let (ready, others): (Vec<_>, Vec<_>) = self
                .daemons_on(name)
                .await?
                .into_iter()
                .partition(|pod| pod.model.is_ready && is_trusted(pod));
            // A DaemonSet may have been deleted meanwhile.
            if node.model.is_ready
                && (ready.len() >= before.daemons || (others.is_empty() && has_settled))
            {
                return Ok(Look::Done(()));
            }
            let state = match others.iter().find(|pod| !pod.model.is_ready) {
                _ if !node.model.is_ready => "the node is not ready".to_owned(),
                Some(pod) => pod.trouble(),
                None if let Some(pod) = others.first() => {
                    format!(
                        "{} has not reported since the boot",
                        pod.model.meta.id.qualified_name()
                    )
                }
                None => format!("{} of {} ready", ready.len(), count(before.daemons, "pod")),
            };
            match started.elapsed() < limit {
                true => Ok(Look::Again(vec![Wait::new(WaitReason::Daemons, state)])),
                false => Err(Stop::Halted(format!(
                    "its DaemonSets are not ready after {}: {state}",
                    spoken(limit.as_secs())
                ))),
            }
        };
        self.abortable(name).repeat(look).await
    }

    /// Its last line stands in the wait. All its output is shown only if it never passes.
    pub(super) async fn pass_gate(&self, name: &str) -> Result<(), Stop> {
        let Some(words) = self.work.gate_for(name) else { return Ok(()) };
        let (started, limit) = (Instant::now(), self.work.step_timeout);
        let (mut state, mut lines, mut next_try) = (String::new(), Vec::new(), started);
        let look = async || {
            let left = limit.saturating_sub(started.elapsed());
            if left.is_zero() {
                lines.iter().for_each(|line| self.tell(name, EventKind::Output, line));
                return Err(Stop::Halted(format!(
                    "the gate did not pass within {}: {state}",
                    spoken(limit.as_secs())
                )));
            } else if Instant::now() >= next_try {
                lines.clear();
                state = match command::run(&words, left, &self.abort, |line| lines.push(line)).await
                {
                    CommandExit::Passed => return Ok(Look::Done(())),
                    CommandExit::Failed(how) | CommandExit::Cut(how) => format!("it {how}"),
                    CommandExit::Ended => "it did not end".to_owned(),
                };
                state.extend(lines.last().map(|line| format!(": {line}")));
                next_try = Instant::now() + GATE_PAUSE;
            }
            Ok(Look::Again(vec![Wait::new(WaitReason::Gate, &state)]))
        };
        self.abortable(name).repeat(look).await
    }
}
