//! One run of `drainable drain`, from the choice of nodes to the last event.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Acceptance;
use super::api::Cluster;
use super::cordon::Goals;
use super::event::{Event, EventKind, Update};
use super::notices::Stage;
use super::planning::Agreement;
use super::session::{Look, Session, Stop};
use crate::forecast::{DrainFlags, NodeForecast, Permits};
use crate::live::Progress;
use crate::model::Selector;
use crate::policy::Policy;
use crate::text::count;

/// How often one node is planned, if the cluster keeps changing under its drain.
const MOST_PLANS: usize = 5;
/// For giving a node's pods back after a stop.
const TIME_TO_CLEAN_UP: Duration = Duration::from_secs(45);

pub struct Request {
    pub names: Vec<String>,
    pub selector: Option<Selector>,
    pub permits: Permits,
    pub flags: DrainFlags,
    pub accepted: Vec<Acceptance>,
    /// For each node.
    pub timeout: Option<Duration>,
    pub wait_for_jobs: Option<Duration>,
    pub detach_timeout: Duration,
    /// The command that undoes a drain, less its nodes.
    pub undo_command: String,
}

/// Puts a question to the user.
pub type Ask<'a> = &'a dyn Fn(String) -> oneshot::Receiver<bool>;

pub struct Run<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) policy: &'a Policy,
    pub(super) request: &'a Request,
    pub(super) observer: &'a dyn Fn(Update),
    /// None where nobody is to be asked.
    pub(super) ask: Option<Ask<'a>>,
    pub(super) interrupt: CancellationToken,
    /// None until a plan has been shown.
    pub(super) agreed: RefCell<Option<Agreement>>,
    /// Whether `--wait-for-jobs` is still to come.
    pub(super) jobs_get_time: Cell<bool>,
    has_cordoned: Cell<bool>,
    /// The index of the node that is being worked on. Those before it are drained.
    current: Cell<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Finished,
    Stopped,
    /// By a signal or a time limit, so that the user wants the process gone.
    CutShort,
}

impl<'a> Run<'a> {
    pub fn new(
        cluster: &'a Cluster,
        policy: &'a Policy,
        request: &'a Request,
        observer: &'a dyn Fn(Update),
        ask: Option<Ask<'a>>,
        interrupt: CancellationToken,
    ) -> Self {
        Self {
            cluster,
            policy,
            request,
            observer,
            ask,
            interrupt,
            agreed: RefCell::default(),
            jobs_get_time: request.wait_for_jobs.is_some().into(),
            has_cordoned: false.into(),
            current: 0.into(),
        }
    }

    /// The plan that a drain would start from, and whether it would be refused.
    pub async fn dry_run(&self) -> anyhow::Result<Ending> {
        let Some(nodes) = self.nodes().await? else { return Ok(Ending::CutShort) };
        let session = self.session(&nodes[0]);
        let judged = self.settled_plan(&session, &nodes).await.and_then(|plan| {
            (self.observer)(Update::Planned(&plan));
            self.check_acceptance(&plan, self.ask.is_some())?;
            if let Err(Stop::Declined { flags, .. }) = self.check_acceptance(&plan, false) {
                let advice = format!("with --yes, this plan needs {}", flags.join(" "));
                (self.observer)(Update::Planning(Progress::Warning(advice)));
            }
            Ok(())
        });
        match judged {
            Ok(()) => Ok(Ending::Finished),
            Err(Stop::CannotPlan(error)) => Err(error),
            Err(stop) => Ok(self.tell_stop(&session, &stop, "")),
        }
    }

    /// One node that cannot be undone is no reason to leave the others.
    pub async fn undo(&self) -> anyhow::Result<Ending> {
        let Some(nodes) = self.nodes().await? else { return Ok(Ending::CutShort) };
        let mut ending = Ending::Finished;
        for session in nodes.iter().map(|node| self.session(node)) {
            if let Err(stop) = session.undo().await {
                ending = self.tell_stop(&session, &stop, "");
            }
            if self.interrupt.is_cancelled() {
                return Ok(Ending::CutShort);
            }
        }
        Ok(ending)
    }

    /// If it stops early, it gives back the released pods. The cordons stay, as with kubectl.
    pub async fn drain(&self) -> anyhow::Result<Ending> {
        let Some(nodes) = self.nodes().await? else { return Ok(Ending::CutShort) };
        let sessions: Vec<_> = nodes.iter().map(|node| self.session(node)).collect();
        let Err(stop) = self.drain_all(&sessions, &nodes).await else {
            return Ok(Ending::Finished);
        };
        let unfinished = &sessions[self.current.get()..];
        let undo = format!("{} {}", self.request.undo_command, nodes.join(" "));
        let sequel = match stop {
            Stop::CannotPlan(error) if !self.has_cordoned.get() => return Err(error),
            Stop::Declined { .. } if !self.has_cordoned.get() => {
                self.left_as_found(unfinished, &undo).await
            }
            _ => {
                self.clean_up(unfinished, &stop).await;
                format!(". A new run goes on from here, and `{undo}` goes back")
            }
        };
        let ending = self.tell_stop(&unfinished[0], &stop, &sequel);
        if self.has_cordoned.get() {
            self.cluster.set_conditions(unfinished[0].node, Stage::Stopped).await;
            unfinished[0].record_events().await;
        }
        Ok(ending)
    }

    /// None if it is interrupted.
    async fn nodes(&self) -> anyhow::Result<Option<Vec<String>>> {
        self.interrupt.run_until_cancelled(self.chosen_nodes()).await.transpose()
    }

    fn session<'n>(&'n self, node: &'n str) -> Session<'n> {
        Session::new(self.cluster, node, &self.request.flags, self.observer)
            .limited(self.request.timeout, self.interrupt.clone())
    }

    /// All nodes are judged and cordoned first, so that no pod moves to one that goes next.
    async fn drain_all(&self, sessions: &[Session<'_>], nodes: &[String]) -> Result<(), Stop> {
        for session in sessions {
            self.catch_up(session, true).await?;
        }
        let whole = self.agree_on_plan(&sessions[0], nodes).await?;
        for (session, plan) in sessions.iter().zip(&whole.nodes) {
            session.try_out(plan).await?;
        }
        for session in sessions {
            self.cordon(session).await?;
        }
        let mut plan = whole.nodes.into_iter().next();
        if let Some(time) = self.request.wait_for_jobs {
            let deadline = Instant::now() + time;
            for session in sessions {
                session.limited(None, self.interrupt.clone()).await_jobs(deadline).await?;
            }
            self.jobs_get_time.set(false);
            plan = None;
        }
        for (index, session) in sessions.iter().enumerate() {
            self.current.set(index);
            self.drain_node(session, plan.take()).await?;
        }
        Ok(())
    }

    /// Waits for what the node's mark says that a drain is still owed.
    async fn catch_up(&self, session: &Session<'_>, is_new_run: bool) -> Result<(), Stop> {
        let read = async || {
            let node = self.cluster.node(session.node).await?.ok_or(Stop::NoNode)?;
            Ok(Look::Done(self.cluster.mark_of(&node)?.awaited))
        };
        let goals = session.repeat(read).await?;
        if is_new_run && !goals.is_empty() {
            session.tell(Event::of_node(EventKind::Resumed, "an earlier drain did not finish"));
        }
        session.await_recorded_goals(&goals).await
    }

    async fn cordon(&self, session: &Session<'_>) -> Result<(), Stop> {
        let look = async || {
            let node = self.cluster.node(session.node).await?.ok_or(Stop::NoNode)?;
            self.has_cordoned.set(true);
            Ok(Look::done_if(self.cluster.cordon(&node).await?, node.model.is_cordoned))
        };
        let message = if session.repeat(look).await? { "it was already" } else { "" };
        session.tell(Event::of_node(EventKind::Cordoned, message));
        session.record_events().await;
        Ok(())
    }

    async fn drain_node(
        &self,
        session: &Session<'_>,
        mut plan: Option<NodeForecast>,
    ) -> Result<(), Stop> {
        self.cluster.set_conditions(session.node, Stage::Draining).await;
        let mut plans = 0;
        let returned = loop {
            let plan = match plan.take() {
                Some(plan) => plan,
                None => {
                    self.agree_on_plan(session, &[session.node.to_owned()]).await?.nodes.remove(0)
                }
            };
            plans += 1;
            match session.drain(&plan, self.request.permits).await {
                Err(change @ Stop::Unforeseen(_)) if plans < MOST_PLANS => {
                    session.tell(Event::of_node(EventKind::Outdated, change.to_string()));
                    self.catch_up(session, false).await?;
                }
                outcome => break outcome?,
            }
        };
        session.await_detachment(self.request.detach_timeout).await?;
        let message = match returned {
            0 => String::new(),
            pods => format!("but {} came back to it", count(pods, "replacement")),
        };
        self.cluster.set_conditions(session.node, Stage::Drained).await;
        session.tell(Event::of_node(EventKind::Drained, message));
        session.record_events().await;
        Ok(())
    }

    /// Neither a signal nor the drain's time limit ends this.
    async fn clean_up(&self, sessions: &[Session<'_>], stop: &Stop) {
        for session in sessions {
            let session = session.limited(Some(TIME_TO_CLEAN_UP), CancellationToken::new());
            // Its user now knows. The next run goes by a forecast, and does not wait again.
            if let Stop::GaveUp { workload, .. } = stop
                && let Ok(Some(node)) = self.cluster.node(session.node).await
                && let Ok(mark) = self.cluster.mark_of(&node)
            {
                let others: Goals =
                    mark.awaited.into_iter().filter(|(id, _)| *id != **workload).collect();
                let _ = self.cluster.set_goals(&node, others).await;
            }
            match session.give_back_all("the drain has stopped").await {
                Ok(_) | Err(Stop::StillReleased(_)) => {}
                Err(error) => {
                    let message = format!("pods may still be released: {error}");
                    session.tell(Event::of_node(EventKind::Stopped, message));
                    if matches!(error, Stop::Timeout(_)) {
                        return;
                    }
                }
            }
        }
    }

    async fn left_as_found(&self, sessions: &[Session<'_>], undo: &str) -> String {
        let mut released = 0;
        for session in sessions {
            let pods = self.cluster.pods_on(session.node).await.unwrap_or_default();
            released += pods.iter().filter(|pod| pod.is_in_hand_over()).count();
        }
        match released {
            0 => ", so nothing was changed".to_owned(),
            _ => format!(
                ". An earlier run has released {}, which `{undo}` gives back",
                count(released, "pod")
            ),
        }
    }

    fn tell_stop(&self, session: &Session, stop: &Stop, sequel: &str) -> Ending {
        let mut event = Event::of_node(EventKind::Stopped, format!("{stop}{sequel}"));
        match stop {
            Stop::Declined { node, flags, .. } => {
                if !flags.is_empty() {
                    event.message += &format!(". To go ahead, add {}", flags.join(" "));
                }
                match node == session.node {
                    true => session.tell(event),
                    false => (self.observer)(Update::Happened(node, &event)),
                }
            }
            _ => session.tell(event),
        }
        match stop {
            Stop::Interrupted | Stop::Timeout(_) => Ending::CutShort,
            _ => Ending::Stopped,
        }
    }
}
