//! `drainable roll`: takes nodes through a drain, the user's work and their return, several at a time.
//!
//! Each node's mark says which step it has reached, and is written before that step begins. So a run can
//! die at any point, and the next goes on from there.

mod checks;
mod command;
mod mark;
mod phases;
mod pulse;
mod queue;
mod quorum;
mod replacements;
mod request;
mod survey;
mod tally;
mod tenure;
mod turn;
mod undo;
mod work;

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use mark::Holder;
pub use request::{RollRequest, Unfinished, Until};
use tally::RollTally;
pub use tally::{Standing, Summary};
use tenure::Tenure;
use tokio_util::sync::CancellationToken;

use super::Acceptance;
use super::api::Cluster;
use super::event::{Event, EventKind, Update};
use super::planning::{Agreement, Consequence};
use super::run::{Ask, DrainRequest, Ending, Run};
use super::session::{Session, Stop};
use crate::forecast::{Mode, Rehearsal};
use crate::live::Cache;
use crate::policy::Policy;

pub struct Roll<'a> {
    cluster: &'a Cluster,
    policy: &'a Policy,
    request: &'a DrainRequest,
    work: &'a RollRequest,
    observer: &'a dyn Fn(Update),
    ask: Option<Ask<'a>>,
    /// The user's first signal.
    signal: CancellationToken,
    /// No further node is started, after that signal or a failure.
    winding_down: CancellationToken,
    /// The nodes in progress are stopped too.
    abort: CancellationToken,
    holder: Holder,
    cache: Arc<Cache>,
    tenure: RefCell<Tenure>,
    agreed: RefCell<Agreement>,
    rehearsal: RefCell<Rehearsal>,
    tally: RefCell<RollTally>,
    has_failed: Cell<bool>,
}

impl<'a> Roll<'a> {
    /// It has the cluster, the request, the user and the first signal of `run`.
    pub fn new(run: &Run<'a>, work: &'a RollRequest, second_signal: CancellationToken) -> Self {
        let holder = Holder {
            run: format!("{:016x}", fastrand::u64(..)),
            name: work.holder.clone(),
            beat: 0,
        };
        Self {
            cluster: run.cluster,
            policy: run.policy,
            request: run.request,
            work,
            observer: run.observer,
            ask: run.ask,
            signal: run.interrupt.clone(),
            winding_down: run.interrupt.child_token(),
            abort: second_signal.child_token(),
            holder,
            cache: Arc::new(Cache::cold(run.cluster.kinds.all())),
            tenure: RefCell::default(),
            agreed: RefCell::default(),
            rehearsal: RefCell::default(),
            tally: RefCell::default(),
            has_failed: Cell::new(false),
        }
    }

    pub async fn roll(&self) -> anyhow::Result<Ending> {
        self.end(self.roll_all().await)
    }

    pub async fn dry_run(&self) -> anyhow::Result<Ending> {
        self.end(self.judge().await)
    }

    pub async fn undo(&self) -> anyhow::Result<Ending> {
        self.end(self.undo_all().await)
    }

    fn end(&self, outcome: Result<(), Stop>) -> anyhow::Result<Ending> {
        match outcome {
            Err(Stop::CannotPlan(error)) => return Err(error),
            Err(stop) => self.tell_stop("", &stop),
            Ok(()) => {}
        }
        Ok(match (self.has_failed.get(), self.signal.is_cancelled()) {
            (false, _) => Ending::Finished,
            (true, false) => Ending::Stopped,
            (true, true) => Ending::CutShort,
        })
    }

    /// For work that no signal ends.
    fn session<'n>(&'n self, node: &'n str) -> Session<'n> {
        Session::new(self.cluster, self.policy, node, &self.request.question.flags, self.observer)
    }

    /// For the work on a node that is in progress.
    fn abortable<'n>(&'n self, node: &'n str) -> Session<'n> {
        self.session(node).limited(None, self.abort.clone())
    }

    /// For work that has not changed a node yet.
    fn winding<'n>(&'n self, node: &'n str) -> Session<'n> {
        self.session(node).limited(None, self.winding_down.clone())
    }

    /// For one node's drain. The user is asked only once, so what they have agreed to counts as accepted.
    fn agreed_request(&self) -> DrainRequest {
        let mut request = DrainRequest { skips_blocked: false, ..self.request.clone() };
        request.question.mode = Mode::InTurn;
        for (workload, consequence) in self.agreed.borrow().iter() {
            if let &Consequence::Cause(code) = consequence {
                let (namespace, name) = (workload.namespace.to_string(), workload.name.to_string());
                request.accepted.push(Acceptance::CauseOf { code, namespace, name });
            }
        }
        request
    }

    /// One that asks nothing.
    fn run_for<'n>(&'n self, request: &'n DrainRequest) -> Run<'n> {
        let run = Run::new(
            self.cluster,
            self.policy,
            request,
            self.observer,
            None,
            self.winding_down.clone(),
        );
        run.agreed.replace(Some(self.agreed.borrow().clone()));
        run
    }

    fn tell(&self, node: &str, kind: EventKind, message: impl Into<String>) {
        (self.observer)(Update::Happened(node, &Event::of_node(kind, message)));
    }

    fn tell_stop(&self, node: &str, stop: &Stop) {
        self.has_failed.set(true);
        match stop {
            Stop::Declined { node, cause, advice: Some(advice) } => {
                self.tell(node, EventKind::Stopped, format!("{cause}. {advice}"));
            }
            _ => self.tell(node, EventKind::Stopped, stop.to_string()),
        }
    }

    /// No further node is started after this.
    fn give_up(&self, node: &str, stop: &Stop) {
        self.tell_stop(node, stop);
        self.winding_down.cancel();
    }

    /// Waits for a node's turn to end, and returns its name.
    async fn settle_turn(
        &self,
        node: String,
        turn: impl Future<Output = Result<(), Stop>>,
    ) -> String {
        match turn.await {
            Ok(()) if self.mark(&node).step == mark::RollStep::Draining => {}
            Ok(()) => self.tally.borrow_mut().note_done(&node),
            Err(stop) => self.give_up(&node, &stop),
        }
        node
    }
}
