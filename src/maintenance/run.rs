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
use super::node_by_node::Achieved;
use super::notices::DrainStage;
use super::planning::Agreement;
use super::session::{Look, Session, Stop};
use crate::forecast::{Code, Forecast, NodeForecast, Question, Rehearsal};
use crate::inventory::WorkloadId;
use crate::live::Progress;
use crate::policy::Policy;
use crate::text::count;

/// For giving a node's pods back after a stop.
const TIME_TO_CLEAN_UP: Duration = Duration::from_secs(45);

#[derive(Clone)]
pub struct DrainRequest {
    /// The nodes, the flags that change the plan, and whether it is a roll.
    pub question: Question,
    /// Whether a node that may not drain is left out of the consent.
    pub skips_blocked: bool,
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
    pub(super) request: &'a DrainRequest,
    pub(super) observer: &'a dyn Fn(Update),
    /// None where nobody is to be asked.
    pub(super) ask: Option<Ask<'a>>,
    pub(super) interrupt: CancellationToken,
    /// None until a plan has been shown.
    pub(super) agreed: RefCell<Option<Agreement>>,
    /// That of the last plan.
    pub(super) rehearsal: RefCell<Rehearsal>,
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
        request: &'a DrainRequest,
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
            rehearsal: RefCell::default(),
            jobs_get_time: request.wait_for_jobs.is_some().into(),
            has_cordoned: false.into(),
            current: 0.into(),
        }
    }

    /// The plan that a drain would start from, and whether it would be refused.
    pub async fn dry_run(&self) -> anyhow::Result<Ending> {
        let Some(nodes) = self.nodes(false).await? else { return Ok(Ending::CutShort) };
        let sessions: Vec<_> = nodes.iter().map(|node| self.session(node)).collect();
        match self.judge(&sessions, &nodes).await {
            Ok(()) => Ok(Ending::Finished),
            Err(Stop::CannotPlan(error)) => Err(error),
            Err(stop) => Ok(self.tell_stop(&sessions[0], &stop, "")),
        }
    }

    /// With `--yes` it does all that a real run does before its cordon. Without, it only reads.
    pub(super) async fn judge(
        &self,
        sessions: &[Session<'_>],
        nodes: &[String],
    ) -> Result<(), Stop> {
        if self.ask.is_none() {
            return self.prepare(sessions, nodes).await.map(drop);
        }
        let plan = self.settled_plan(&sessions[0], nodes).await?;
        (self.observer)(Update::Planned(&plan));
        self.check_acceptance(&plan)?;
        let nodes = plan.nodes.iter().filter(|node| !self.skips(node));
        let harms = Vec::from_iter(nodes.flat_map(|node| self.unaccepted(node, false)));
        if !harms.is_empty() {
            let flags = Acceptance::flags_for(&harms).join(" ");
            let advice = format!("with --yes, this plan needs {flags}");
            (self.observer)(Update::Planning(Progress::Warning(advice)));
        }
        Ok(())
    }

    /// One node that cannot be undone is no reason to leave the others.
    pub async fn undo(&self) -> anyhow::Result<Ending> {
        let Some(nodes) = self.nodes(true).await? else { return Ok(Ending::CutShort) };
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
        let Some(nodes) = self.nodes(false).await? else { return Ok(Ending::CutShort) };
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
                self.clean_up(unfinished).await;
                match self.has_cordoned.get() {
                    true => format!(". A new run goes on from here, and `{undo}` lifts the cordon"),
                    false => String::new(),
                }
            }
        };
        let ending = self.tell_stop(&unfinished[0], &stop, &sequel);
        if self.has_cordoned.get() {
            self.cluster.set_conditions(unfinished[0].node, DrainStage::Stopped).await;
            unfinished[0].record_events().await;
        }
        Ok(ending)
    }

    /// None if it is interrupted.
    async fn nodes(&self, is_undo: bool) -> anyhow::Result<Option<Vec<String>>> {
        self.interrupt.run_until_cancelled(self.chosen_nodes(is_undo)).await.transpose()
    }

    pub(super) fn session<'n>(&'n self, node: &'n str) -> Session<'n> {
        Session::new(self.cluster, self.policy, node, &self.request.question.flags, self.observer)
            .limited(self.request.timeout, self.interrupt.clone())
    }

    /// Changes nothing. Returns the plan, and the goals of earlier runs that its user has given up.
    pub(super) async fn prepare(
        &self,
        sessions: &[Session<'_>],
        nodes: &[String],
    ) -> Result<(Forecast, Vec<WorkloadId>), Stop> {
        let mut given_up = Vec::new();
        for session in sessions {
            let goals = session.recorded_goals().await?;
            if !goals.is_empty() {
                session.tell(Event::of_node(EventKind::Resumed, "an earlier drain did not finish"));
            }
            given_up.extend(self.settle(session, &goals).await?);
        }
        let whole = self.agree_on_plan(&sessions[0], nodes).await?;
        for plan in whole.nodes.iter().filter(|plan| !self.skips(plan)) {
            self.session(&plan.name).try_out(plan).await?;
        }
        Ok((whole, given_up))
    }

    /// All nodes are judged and cordoned first, so that no pod moves to one that goes next.
    async fn drain_all(&self, sessions: &[Session<'_>], nodes: &[String]) -> Result<(), Stop> {
        let (whole, given_up) = self.prepare(sessions, nodes).await?;
        self.carry_out(sessions, whole.nodes.into_iter().next(), &given_up).await.map(drop)
    }

    /// `plan` is that of the first node.
    pub(super) async fn carry_out(
        &self,
        sessions: &[Session<'_>],
        mut plan: Option<NodeForecast>,
        given_up: &[WorkloadId],
    ) -> Result<Achieved, Stop> {
        for session in sessions {
            self.cordon(session).await?;
            session.forget_goals(given_up).await?;
        }
        if let Some(time) = self.request.wait_for_jobs {
            let deadline = Instant::now() + time;
            for session in sessions {
                session.limited(None, self.interrupt.clone()).await_jobs(deadline).await?;
            }
            self.jobs_get_time.set(false);
            plan = None;
        }
        let mut achieved = Achieved::default();
        for (index, session) in sessions.iter().enumerate() {
            self.current.set(index);
            self.drain_node(session, plan.take(), &mut achieved).await?;
        }
        for (index, session) in sessions.iter().enumerate().rev().skip(1) {
            self.current.set(index);
            self.check_still_empty(session, &achieved).await?;
        }
        Ok(achieved)
    }

    /// Waits for moved workloads. Returns those that stay short, if that is accepted.
    pub(super) async fn settle(
        &self,
        session: &Session<'_>,
        goals: &Goals,
    ) -> Result<Vec<WorkloadId>, Stop> {
        let mut given_up = Vec::new();
        for (workload, cause) in session.await_goals(goals).await? {
            if !self.accepts(Code::Timeout, &workload) {
                let flag = Acceptance::flag(Code::Timeout, &workload.qualified_name());
                return Err(Stop::GaveUp {
                    workload: Box::new(workload),
                    limit: session.flags.ready_timeout,
                    cause: format!("{cause}. To go on without its replacement, add {flag}"),
                });
            }
            session.tell(Event::of_workload(EventKind::Stranded, &workload, cause));
            given_up.push(workload);
        }
        Ok(given_up)
    }

    pub(super) async fn cordon(&self, session: &Session<'_>) -> Result<(), Stop> {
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

    /// Neither a signal nor the drain's time limit ends this.
    pub(super) async fn clean_up(&self, sessions: &[Session<'_>]) {
        for session in sessions {
            let session = session.limited(Some(TIME_TO_CLEAN_UP), CancellationToken::new());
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
            Stop::Declined { node, advice, .. } => {
                if let Some(advice) = advice {
                    event.message += &format!(". {advice}");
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
