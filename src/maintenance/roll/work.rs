//! The work on an empty node, and the wait for its return.

use std::time::{Duration, UNIX_EPOCH};

use tokio::time::Instant;

use super::command::{self, CommandExit};
use super::mark::{Before, RollMark, RollStep};
use super::pulse::Pulse;
use super::{Roll, Unfinished, Until};
use crate::maintenance::api::StoredNode;
use crate::maintenance::event::{EventKind, Wait, WaitReason};
use crate::maintenance::session::{Look, Stop};
use crate::text::{shell_word, spoken};

/// Kubernetes takes up to a minute to notice that a node is down.
const TIME_TO_GO_DOWN: Duration = Duration::from_secs(120);

/// What a look at the node shows.
enum Sight {
    /// It, or the node with this name in its place, has met `--until`.
    Returned(String),
    /// It has gone down or away, or has booted since the work began.
    Touched(String),
    Untouched(String),
}

impl Roll<'_> {
    /// Returns the name of the node that has come back.
    pub(super) async fn work_on(&self, name: &str) -> Result<String, Stop> {
        let (words, limit) = (self.work.command_for(name), self.work.step_timeout);
        let note_boot = |node: &StoredNode, mark: &mut RollMark| {
            mark.before.boot_id = node.boot_id().to_owned();
            mark.before.down = !node.model.is_ready;
        };
        let step = if words.is_empty() { RollStep::Worked } else { RollStep::Working };
        self.advance(name, step, note_boot).await?;
        if self.mark(name).step != step {
            return Err(Stop::NoNode);
        }
        self.confirm_control_plane(name).await?;
        if words.is_empty() {
            return self.await_work_by_hand(name).await;
        }
        self.tell(
            name,
            EventKind::Working,
            Vec::from_iter(words.iter().map(|it| shell_word(it))).join(" "),
        );
        let show = |line| self.tell(name, EventKind::Output, line);
        let failure = match command::run(&words, limit, &self.abort, show).await {
            CommandExit::Passed => None,
            CommandExit::Cut(_) if self.goes_down(name, TIME_TO_GO_DOWN.min(limit)).await? => None,
            CommandExit::Cut(how) => {
                Some(format!("{how}, and nothing shows that it has reached the node"))
            }
            CommandExit::Failed(how) => Some(how),
            // What it had started on the node may go on, so its end is not known.
            CommandExit::Ended if self.abort.is_cancelled() => return Err(Stop::Interrupted),
            CommandExit::Ended => {
                return Err(Stop::Halted(format!(
                    "the command did not end within {}",
                    spoken(limit.as_secs())
                )));
            }
        };
        if let Some(how) = failure {
            self.set_step(name, RollStep::Failed).await?;
            return Err(Stop::Halted(format!("the command {how}")));
        }
        self.await_return(name).await
    }

    /// None if the command has to run again.
    pub(super) async fn resume_work(&self, name: &str) -> Result<Option<String>, Stop> {
        let RollMark { step, since, .. } = self.mark(name);
        if step >= RollStep::Back {
            return Ok(Some(name.to_owned()));
        } else if self.work.command.is_empty() {
            return self.await_work_by_hand(name).await.map(Some);
        }
        let sight = self
            .abortable(name)
            .repeat(async || Ok(Look::Done(self.look_at(name, false).await?)))
            .await?;
        // Any node is ready, so that alone shows no work.
        let is_done = matches!(sight, Sight::Returned(_))
            && (self.work.until != Until::Ready || step == RollStep::Working);
        let runs_again = match (self.work.unfinished, step, sight) {
            _ if is_done => false,
            (Some(answer), ..) => answer == Unfinished::Repeat,
            (_, RollStep::Worked, _) => false,
            (_, RollStep::Failed, Sight::Untouched(_)) => true,
            (_, RollStep::Working, _) if self.work.until != Until::Ready => {
                // The command may outlive its run, but not its time limit.
                let started = UNIX_EPOCH + Duration::from_secs(since);
                let spent = self.cluster.now().await?.duration_since(started).unwrap_or_default();
                let hint =
                    "its command may still be running. --unfinished repeat runs it again at once";
                self.tell(name, EventKind::Resumed, hint);
                !self.goes_down(name, self.work.step_timeout.saturating_sub(spent)).await?
            }
            (_, RollStep::Working, Sight::Touched(_)) => false,
            _ => {
                let cause = "it is not known whether the command has done its work. Add --unfinished repeat to \
                    run it again, or --unfinished trust to go on";
                return Err(Stop::Halted(cause.to_owned()));
            }
        };
        if runs_again { Ok(None) } else { self.await_return(name).await.map(Some) }
    }

    /// Whether the node shows within `limit` that something has been done to it.
    async fn goes_down(&self, name: &str, limit: Duration) -> Result<bool, Stop> {
        let started = Instant::now();
        let look = async || match self.look_at(name, false).await {
            Ok(Sight::Untouched(state)) if started.elapsed() < limit => {
                Ok(Look::Again(vec![Wait::new(WaitReason::Node, state)]))
            }
            Ok(sight) => Ok(Look::Done(!matches!(sight, Sight::Untouched(_)))),
            // The API server may be on that very node.
            Err(Stop::Call(error)) if error.code().is_none() => Ok(Look::Done(true)),
            Err(stop) => Err(stop),
        };
        self.abortable(name).repeat(look).await
    }

    async fn await_work_by_hand(&self, name: &str) -> Result<String, Stop> {
        let sign = match &self.work.until {
            Until::Ready => "reboot, or to be uncordoned".to_owned(),
            until => until.to_string(),
        };
        self.tell(
            name,
            EventKind::Working,
            format!("it is ready for your work. The roll waits for it to {sign}"),
        );
        self.await_until(name, Duration::MAX).await
    }

    async fn await_return(&self, name: &str) -> Result<String, Stop> {
        self.set_step(name, RollStep::Worked).await?;
        self.await_until(name, self.work.step_timeout).await
    }

    async fn await_until(&self, name: &str, limit: Duration) -> Result<String, Stop> {
        let (started, mut pulse) = (Instant::now(), Pulse::start());
        let look = async || {
            let sight = async {
                let trusts_ready = self.work.until == Until::Ready && !self.work.command.is_empty();
                self.look_at(name, trusts_ready && pulse.has_lasted(self.cluster, name).await?)
                    .await
            };
            let (reason, state) = match sight.await {
                Ok(Sight::Returned(name)) => return Ok(Look::Done(name)),
                Ok(Sight::Touched(state) | Sight::Untouched(state)) => (WaitReason::Node, state),
                // The API server may be on that very node, and so gets as long.
                Err(Stop::Call(error)) => (WaitReason::ApiServer, error.to_string()),
                Err(stop) => return Err(stop),
            };
            match started.elapsed() < limit {
                true => Ok(Look::Again(vec![Wait::new(reason, state)])),
                false => Err(Stop::Halted(format!(
                    "it is not back after {}: {state}",
                    spoken(limit.as_secs())
                ))),
            }
        };
        let returned = self.abortable(name).repeat(look).await?;
        // `since` stays at the start of the work, so that older statuses can be told.
        self.edit(&returned, |mark| Some(RollMark { step: RollStep::Back, ..mark })).await?;
        if returned != name {
            self.retire(name).await?;
            self.tell(name, EventKind::Retired, format!("{returned} takes its place"));
        }
        self.tell(&returned, EventKind::Back, "");
        Ok(returned)
    }

    /// With `is_alive`, its kubelet is known to have outlived the command.
    async fn look_at(&self, name: &str, is_alive: bool) -> Result<Sight, Stop> {
        let (Before { uid, boot_id, down, .. }, until) = (self.mark(name).before, &self.work.until);
        let node = self.cluster.node(name).await?;
        let Some(node) = node.as_ref().filter(|node| node.model.is_ready) else {
            if *until == Until::Replaced
                && let Some(new) = self.claim_replacement(name).await?
            {
                return Ok(Sight::Returned(new));
            }
            let state = if node.is_some() { "it is not ready" } else { "it has left the cluster" };
            let sequel = if *until == Until::Replaced {
                ", and its pool has no new node that is ready"
            } else {
                ""
            };
            let sight = if down && node.is_some() { Sight::Untouched } else { Sight::Touched };
            return Ok(sight(format!("{state}{sequel}")));
        };
        let (is_new, is_by_hand) = (node.uid() != uid, self.work.command.is_empty());
        let has_booted = is_new || node.boot_id() != boot_id;
        let is_met = match until {
            Until::Ready => has_booted || is_alive || (is_by_hand && !node.model.is_cordoned),
            Until::Rebooted => has_booted,
            Until::Kubelet(_) => until.is_met_by_kubelet(node.kubelet_version()),
            Until::Replaced => is_new,
        };
        let state = match until {
            Until::Ready if is_by_hand => "it has yet to reboot, or to be uncordoned".to_owned(),
            Until::Ready => {
                "its kubelet has yet to show that it has outlived the command".to_owned()
            }
            Until::Kubelet(_) => {
                format!("it has yet to {until}, and runs {}", node.kubelet_version())
            }
            _ => format!("it has yet to {until}"),
        };
        Ok(match (is_met, has_booted) {
            (true, _) => Sight::Returned(name.to_owned()),
            (false, true) => Sight::Touched(state),
            (false, false) => Sight::Untouched(state),
        })
    }
}
