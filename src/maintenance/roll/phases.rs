//! A run from start to end: an earlier run's nodes, the plan, the turns, and the clearing up.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::mark::RollStep;
use super::queue::Queue;
use super::survey::Survey;
use super::tenure::Tenure;
use super::{Roll, Standing};
use crate::forecast::{Forecast, Mode, NodeCount, NodeForecast};
use crate::inventory::WorkloadId;
use crate::live::{self, SyncState};
use crate::maintenance::api::StoredNode;
use crate::maintenance::event::{EventKind, Update};
use crate::maintenance::run::{DrainRequest, Run};
use crate::maintenance::session::{Look, Stop};
use crate::model::{Kind, ObjectType};
use crate::text::{count, listing, natural_key};

const TICK: Duration = Duration::from_millis(250);
/// For the kinds that a forecast can do without, once those that it needs are listed.
const PATIENCE_WITH_ADD_ONS: Duration = Duration::from_secs(30);

impl Roll<'_> {
    pub(super) async fn judge(&self) -> Result<(), Stop> {
        let survey = self.begin().await?;
        let (nodes, request) = (survey.waiting(&self.work.until), self.whole_request());
        if nodes.is_empty() {
            return Ok(());
        }
        self.check_nodes_down(&survey)?;
        let run = self.asking_run(&request);
        run.judge(&Vec::from_iter(nodes.iter().map(|node| run.session(node))), &nodes).await
    }

    pub(super) async fn roll_all(&self) -> Result<(), Stop> {
        let survey = self.begin().await?;
        if survey.records.values().any(|record| record.step() == RollStep::Closing) {
            self.tell(
                "",
                EventKind::Done,
                "an earlier run had finished, and had only its marks to remove",
            );
            return self.close(&survey).await;
        }
        let mut watches = JoinSet::new();
        for object_type in
            self.cluster.kinds.all().map(|kind| ObjectType::new(self.cluster.kinds, kind))
        {
            watches.spawn(live::keep_current(
                self.cluster.client.clone(),
                self.cache.clone(),
                object_type,
            ));
        }
        let outcome = tokio::select! {
            outcome = self.go_through(&survey) => outcome,
            never = self.keep_in_touch() => match never {},
        };
        let mut left = self.nodes_at(|step| step < RollStep::Done);
        left.extend(survey.unchosen_at(RollStep::is_under_way));
        let is_finished = outcome.is_ok() && left.is_empty() && !self.has_failed.get();
        let elsewhere = listing(survey.unchosen_at(|step| step < RollStep::Done));
        let cleared = match is_finished && elsewhere.is_empty() {
            true => self.close(&survey).await,
            false => self.let_go().await,
        };
        let summary = self.tally.borrow().summary(left);
        match (outcome, &summary) {
            (Err(stop), None) => return Err(stop),
            (Err(stop), Some(_)) => self.tell_stop("", &stop),
            (Ok(()), _) => self.has_failed.set(!is_finished),
        }
        if !elsewhere.is_empty() {
            let message = format!(
                "the same roll has yet to finish {elsewhere}. Until it has, or is undone, it skips the nodes that it has done"
            );
            match summary {
                Some(_) => self.tell("", EventKind::Skipped, message),
                None => self.tell_stop("", &Stop::Halted(message)),
            }
        }
        if let Err(stop) = cleared {
            let undo = &self.request.undo_command;
            self.tell_stop(
                "",
                &Stop::Halted(format!(
                    "the nodes may still be tainted, which `{undo}` mends: {stop}"
                )),
            );
        }
        summary.inspect(|summary| (self.observer)(Update::Rolled(summary)));
        Ok(())
    }

    async fn begin(&self) -> Result<Survey, Stop> {
        let survey = self.survey().await?;
        self.check_earlier_work(&survey)?;
        self.tenure
            .replace(Tenure { records: survey.records.clone(), blank: survey.blank.clone() });
        let current =
            survey.chosen.iter().filter(|node| self.needs_no_turn(&survey, node.model.name()));
        if let Some(names) =
            Some(listing(current.map(|node| node.model.name()))).filter(|it| !it.is_empty())
        {
            self.tell(
                "",
                EventKind::Skipped,
                format!("the kubelet has that version already on {names}"),
            );
        }
        if !survey.joined.is_empty() {
            let names = listing(&survey.joined);
            self.tell("", EventKind::Skipped, format!("{names} joined after the roll began"));
        }
        Ok(survey)
    }

    fn needs_no_turn(&self, survey: &Survey, name: &str) -> bool {
        let mut nodes = survey.chosen.iter().filter(|node| node.model.name() == name);
        survey.step_of(name) == RollStep::Waiting
            && nodes.any(|node| self.work.until.is_met_by_kubelet(node.kubelet_version()))
    }

    async fn go_through(&self, survey: &Survey) -> Result<(), Stop> {
        let waiting = survey.waiting(&self.work.until);
        let take_hold = async || {
            self.await_watches().await?;
            self.take_hold(|node| self.needs_no_turn(survey, node)).await
        };
        if survey.has_begun() {
            take_hold().await?;
            self.finish_earlier_turns(survey).await?;
        }
        if waiting.is_empty() {
            self.tenure.borrow_mut().records.retain(|_, record| record.mark.is_some());
        }
        if waiting.is_empty() || self.winding_down.is_cancelled() {
            return Ok(());
        }
        self.check_nodes_down(survey)?;
        let request = self.whole_request();
        let run = self.asking_run(&request);
        let (plan, _) = self.agree(&run, &waiting).await?;
        take_hold().await?;
        let skipped =
            Vec::from_iter(plan.nodes.iter().filter(|it| run.skips(it)).map(|it| it.name.clone()));
        for node in &skipped {
            self.tell(node, EventKind::Skipped, "it may not drain, and is tried again at the end");
        }
        self.tally.borrow_mut().begin(&plan, request.question.work_time);
        Queue::new(self, &plan, skipped, self.limit()).work_off().await;
        Ok(())
    }

    /// They come first, since a plan that was made while they are out would count on their staying out.
    async fn finish_earlier_turns(&self, survey: &Survey) -> Result<(), Stop> {
        let resume =
            async |node: &String| self.settle_turn(node.clone(), self.resume_turn(node)).await;
        let is_past_drain = |step: RollStep| step.is_under_way() && step != RollStep::Draining;
        // A replacement is put back through the node that it replaces, if that is still there.
        let (new, old): (Vec<_>, Vec<_>) = self
            .nodes_at(is_past_drain)
            .into_iter()
            .partition(|it| self.tenure.borrow().records[it].is_replacement());
        join_all(old.iter().map(resume)).await;
        if !self.winding_down.is_cancelled() {
            self.await_lost_nodes(survey).await?;
        }
        let is_open = |node: &&String| new.contains(node) || !old.contains(node);
        join_all(self.nodes_at(is_past_drain).iter().filter(is_open).map(resume)).await;

        let draining = self.nodes_at(|step| step == RollStep::Draining);
        if !draining.is_empty() && !self.winding_down.is_cancelled() {
            let request = self.agreed_request();
            let (plan, given_up) = self.agree(&self.asking_run(&request), &draining).await?;
            let down = self.nodes_down(&self.cache.whole(), |_| false);
            let others_down = down.iter().filter(|node| !draining.contains(node)).count();
            let turn = async |plan: NodeForecast| {
                if !self.winding_down.is_cancelled() {
                    self.settle_turn(plan.name.clone(), self.take_turn(plan, &given_up)).await;
                }
            };
            let at_once = self.limit().saturating_sub(others_down).max(1);
            stream::iter(plan.nodes).for_each_concurrent(at_once, turn).await;
        }
        Ok(())
    }

    /// A percentage is of all the roll's nodes, also of those that an earlier run has done.
    fn whole_request(&self) -> DrainRequest {
        let mut request = self.request.clone();
        request.question.mode = Mode::Roll(NodeCount::Nodes(self.limit()));
        request
    }

    fn asking_run<'n>(&'n self, request: &'n DrainRequest) -> Run<'n> {
        Run::new(
            self.cluster,
            self.policy,
            request,
            self.observer,
            self.ask,
            self.winding_down.clone(),
        )
    }

    async fn agree(
        &self,
        run: &Run<'_>,
        nodes: &[String],
    ) -> Result<(Forecast, Vec<WorkloadId>), Stop> {
        let sessions = Vec::from_iter(nodes.iter().map(|node| run.session(node)));
        let prepared = run.prepare(&sessions, nodes).await?;
        self.agreed.borrow_mut().extend(run.agreed.take().into_iter().flatten());
        self.rehearsal.borrow_mut().update(run.rehearsal.take());
        Ok(prepared)
    }

    fn check_nodes_down(&self, survey: &Survey) -> Result<(), Stop> {
        let is_down = |node: &&StoredNode| {
            !node.model.is_ready && survey.step_of(node.model.name()) == RollStep::Waiting
        };
        let down =
            Vec::from_iter(survey.chosen.iter().filter(is_down).map(|node| node.model.name()));
        if down.len() < self.limit() {
            return Ok(());
        }
        let (nodes, limit) = (count(down.len(), "node"), self.limit());
        Err(Stop::Halted(format!(
            "with {nodes} down already ({}), --max-unavailable {limit} lets no other go. Raise it, or choose only ready nodes",
            listing(down)
        )))
    }

    async fn await_watches(&self) -> Result<(), Stop> {
        let mut listed_at = None;
        let look = async || {
            let kinds = self.cache.kinds();
            let needed = [Kind::NODE, Kind::POD, Kind::BUDGET];
            if let Some(kind) = needed.iter().find(|kind| kinds[kind].state == SyncState::Forbidden)
            {
                let missing =
                    live::Call::new("watch", kind.qualified_resource()).missing_permission();
                return Err(Stop::CannotPlan(anyhow::anyhow!(missing)));
            }
            let has_needed = needed.iter().all(|kind| kinds[kind].state == SyncState::Current);
            let has_all = kinds.values().all(|sync| sync.state != SyncState::Cold);
            let is_ready = has_needed
                && (has_all
                    || listed_at.get_or_insert_with(Instant::now).elapsed()
                        > PATIENCE_WITH_ADD_ONS);
            Ok(Look::done_if(is_ready, ()))
        };
        self.session("")
            .limited(Some(self.work.step_timeout), self.winding_down.clone())
            .repeat(look)
            .await
    }

    /// Runs beside the work: it shows the progress, looks for outages, answers the first signal, and keeps
    /// the run's hold on its nodes.
    async fn keep_in_touch(&self) -> Infallible {
        let answer_signal = async {
            self.signal.cancelled().await;
            let out = listing(self.nodes_at(RollStep::is_under_way));
            if !out.is_empty() {
                self.tell(
                    "",
                    EventKind::Stopping,
                    format!(
                        "it finishes {out}, and starts no other node. A second Ctrl-C stops at once"
                    ),
                );
            }
        };
        let keep_hold = async {
            let Err(lost) = self.keep_beating().await;
            self.give_up("", &lost);
            self.abort.cancel();
        };
        let report = async {
            loop {
                let looking = Instant::now();
                self.tally.borrow_mut().look_for_outages(&self.cache);
                (self.observer)(Update::Rolling(self.standing()));
                sleep(TICK.max(looking.elapsed() * 10)).await;
            }
        };
        tokio::join!(answer_signal, keep_hold, report).2
    }

    /// It counts the nodes of earlier runs too.
    fn standing(&self) -> Standing {
        let tenure = self.tenure.borrow();
        let left = tenure.records.values().filter(|it| it.step() < RollStep::Done).count();
        let has_begun = tenure.records.values().any(|it| it.mark.is_some());
        let total = if has_begun { tenure.blank.size.max(left) } else { 0 };
        Standing {
            done: total.saturating_sub(left),
            total,
            time_left: self.tally.borrow().time_left(),
        }
    }

    /// As people would sort them.
    fn nodes_at(&self, is_it: fn(RollStep) -> bool) -> Vec<String> {
        let records = &self.tenure.borrow().records;
        let mut nodes = Vec::from_iter(
            records.iter().filter(|(_, it)| is_it(it.step())).map(|(name, _)| name.clone()),
        );
        nodes.sort_by(|a, b| natural_key(a).cmp(&natural_key(b)));
        nodes
    }
}
