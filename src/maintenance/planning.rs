//! Makes a drain's plan, and gets consent to it.

use std::collections::BTreeSet;

use anyhow::bail;

use super::Acceptance;
use super::api::WriteMode;
use super::event::Update;
use super::eviction::{Removal, Reply};
use super::owners::Owners;
use super::run::Run;
use super::session::{Look, Session, Stop};
use crate::evacuation::{HandOver, WorkloadPlan};
use crate::forecast::{
    self, Action, Code, Forecast, NodeForecast, PlannedPod, Question, Reason, Verdict,
};
use crate::inventory::WorkloadId;
use crate::live::{self, ApiError, Listing, Need, Progress};
use crate::model::Kind;
use crate::text::{listing, nearest};

/// An API server that has just come back may fail again.
const MOST_ATTEMPTS: usize = 3;

/// What a person agrees to for a workload.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Consequence {
    Cause(Code),
    Action(Action),
}

pub type Agreement = BTreeSet<(WorkloadId, Consequence)>;

impl Run<'_> {
    /// In the order in which they are drained. Nodes that have gone since are no reason to undo none.
    pub(super) async fn chosen_nodes(&self, is_undo: bool) -> anyhow::Result<Vec<String>> {
        let need = |kind| if kind == Kind::NODE { Need::Required } else { Need::None };
        let listing = Listing { kinds: self.cluster.kinds, namespaces: None, need };
        let inventory = listing.read(&self.cluster.access, &|_| {}).await?;
        let mut names = self.request.question.names.clone();
        let exists = |name: &String| {
            inventory.nodes().any(|node| node.name() == name.trim_start_matches("node/"))
        };
        if is_undo && names.iter().any(exists) {
            for name in names.extract_if(.., |name| !exists(name)) {
                let warning = Progress::Warning(format!("there is no node `{name}`"));
                (self.observer)(Update::Planning(warning));
            }
        }
        let question = Question { names, ..self.request.question.clone() };
        Ok(forecast::chosen_names(&inventory, &question)?)
    }

    /// Shows the plan, unless it holds nothing new. The cluster may change while the question stands,
    /// so after a yes it plans again.
    pub(super) async fn agree_on_plan(
        &self,
        session: &Session<'_>,
        nodes: &[String],
    ) -> Result<Forecast, Stop> {
        loop {
            let plan = self.settled_plan(session, nodes).await?;
            let consequences = self.consequences(&plan);
            let is_new =
                (self.agreed.borrow().as_ref()).is_none_or(|it| !consequences.is_subset(it));
            if is_new {
                (self.observer)(Update::Planned(&plan));
            }
            self.check_acceptance(&plan)?;
            self.agreed.borrow_mut().get_or_insert_default().extend(consequences);
            let Some(ask) = self.ask.filter(|_| is_new) else { return Ok(plan) };
            let verb = if self.request.question.is_roll() { "Roll" } else { "Drain" };
            let answer =
                self.interrupt.run_until_cancelled(ask(format!("{verb} {}?", listing(nodes))));
            if answer.await.ok_or(Stop::Interrupted)? != Ok(true) {
                let (node, cause) = (session.node.to_owned(), "the answer was not yes".to_owned());
                return Err(Stop::Declined { node, cause, advice: None });
            }
        }
    }

    pub(super) fn accepts(&self, cause: Code, workload: &WorkloadId) -> bool {
        self.request.accepted.iter().any(|acceptance| acceptance.covers(cause, workload))
    }

    /// A person's yes accepts what a plan costs. Only a flag goes against a plan that may not finish.
    pub(super) fn unaccepted<'f>(&self, node: &'f NodeForecast, is_asked: bool) -> Vec<&'f Reason> {
        let needs_flag = |reason: &&Reason| reason.verdict >= Verdict::Unknown || !is_asked;
        let harms = self.harms(node).filter(needs_flag);
        harms.filter(|reason| !self.accepts(reason.code, &reason.workload)).collect()
    }

    /// A control-plane node is never skipped, since no other may be newer than it.
    pub(super) fn skips(&self, node: &NodeForecast) -> bool {
        self.request.skips_blocked
            && !node.is_control_plane
            && !self.unaccepted(node, true).is_empty()
    }

    pub(super) fn check_acceptance(&self, plan: &Forecast) -> Result<(), Stop> {
        let unaccepted = |node| match self.skips(node) {
            true => Vec::new(),
            false => self.unaccepted(node, self.ask.is_some()),
        };
        let reasons: Vec<_> = plan.nodes.iter().flat_map(unaccepted).collect();
        let Some(gravest) = reasons.iter().map(|reason| reason.verdict).max() else {
            return Ok(());
        };
        let is_gravest = |reason: &Reason| reason.verdict == gravest;
        let nodes = plan.nodes.iter().filter(|node| unaccepted(node).into_iter().any(is_gravest));
        let mut names = nodes.map(|node| node.name.clone());
        let (node, others) = (names.next().unwrap_or_default(), listing(names));
        let cause = match gravest {
            Verdict::Blocked => "the drain would not finish",
            Verdict::Unknown => "it is not known whether the drain would finish",
            _ => "the plan does harm that nobody has accepted",
        };
        let cause = if others.is_empty() {
            cause.to_owned()
        } else {
            format!("{cause}, here and on {others}")
        };
        let mut advice = Acceptance::advice_on(&reasons);
        if self.request.question.is_roll()
            && gravest >= Verdict::Unknown
            && !self.request.skips_blocked
        {
            advice += ". To roll the other nodes, add --skip-blocked";
        }
        Err(Stop::Declined { node, cause, advice: Some(advice) })
    }

    /// Jobs that will be waited for are judged after that.
    fn harms<'f>(&self, node: &'f NodeForecast) -> impl Iterator<Item = &'f Reason> + use<'f> {
        let will_wait = self.jobs_get_time.get();
        let reasons = node.reasons.iter().filter(|reason| reason.needs_consent);
        reasons.filter(move |reason| !(will_wait && reason.workload.is_batch()))
    }

    fn consequences(&self, plan: &Forecast) -> Agreement {
        let nodes = || plan.nodes.iter().filter(|node| !self.skips(node));
        let harms = nodes().flat_map(|node| self.harms(node));
        let causes = harms.map(|reason| (reason.workload.clone(), Consequence::Cause(reason.code)));
        let pods = nodes().flat_map(|node| &node.plan);
        let actions = (pods.filter(|pod| pod.action != Action::Evict))
            .map(|pod| (pod.workload.clone(), Consequence::Action(pod.action)));
        causes.chain(actions).collect()
    }

    /// A forecast takes a pod that is starting for one that is broken. Where that could matter, this
    /// waits for such pods and plans again.
    pub(super) async fn settled_plan(
        &self,
        session: &Session<'_>,
        nodes: &[String],
    ) -> Result<Forecast, Stop> {
        let plan = self.plan(session, nodes).await?;
        let unsettled: BTreeSet<_> = plan.nodes.iter().flat_map(unsettled_workloads).collect();
        if unsettled.is_empty() {
            return Ok(plan);
        }
        session.await_start_ups(Vec::from_iter(unsettled)).await?;
        self.plan(session, nodes).await
    }

    async fn plan(&self, session: &Session<'_>, nodes: &[String]) -> Result<Forecast, Stop> {
        let mut attempts = 1;
        loop {
            let attempt = self.interrupt.run_until_cancelled(self.forecast(nodes)).await;
            match attempt.ok_or(Stop::Interrupted)? {
                Err(error) if error.is::<ApiError>() && attempts < MOST_ATTEMPTS => attempts += 1,
                outcome => return outcome.map_err(Stop::CannotPlan),
            }
            session.repeat(async || Ok(Look::Done(self.cluster.node(session.node).await?))).await?;
        }
    }

    /// With a rehearsal.
    async fn forecast(&self, nodes: &[String]) -> anyhow::Result<Forecast> {
        let (Self { request, policy, .. }, access) = (self, &self.cluster.access);
        let mut question =
            Question { names: nodes.to_vec(), selector: None, ..request.question.clone() };
        let tell = |progress| (self.observer)(Update::Planning(progress));
        let inventory = Listing::for_forecast(policy.kinds).read(access, &tell).await?;
        for budget in &question.flags.overridden_budgets {
            if inventory.get(budget).is_none() {
                let names = Vec::from_iter(
                    inventory.of_kind(Kind::BUDGET).map(|it| it.id().qualified_name()),
                );
                let nearest = nearest(&budget.qualified_name(), names.iter().map(String::as_str));
                let hint = nearest.map(|name| format!("; did you mean `{name}`?"));
                bail!("--override-budget: there is no {budget}{}", hint.unwrap_or_default());
            }
        }
        let samples = forecast::samples(&inventory, policy, &question)?;
        let rehearsal = live::rehearse(access, self.cluster.kinds, samples, &tell).await?;
        question.rehearsal = Some(rehearsal.clone());
        self.rehearsal.replace(rehearsal);
        Ok(forecast::forecast(&inventory, policy, &question, &|_, _, _| {})?)
    }
}

fn unsettled_workloads(node: &NodeForecast) -> impl Iterator<Item = &WorkloadId> {
    let is_unsettled = |(id, plan): &(&WorkloadId, &WorkloadPlan)| {
        let mut reasons = node.reasons.iter().filter(|reason| reason.workload == **id);
        let is_affected = plan.hand_over == HandOver::Planned
            || plan.stranded > 0
            || reasons.clone().next().is_some();
        (is_affected && plan.is_below_strength) || reasons.any(|it| it.code == Code::BudgetNotMet)
    };
    node.workloads.iter().filter(is_unsettled).map(|(id, _)| id)
}

impl Session<'_> {
    /// Finds out with dry runs whether the plan's releases and deletions would be refused.
    pub async fn try_out(&self, plan: &NodeForecast) -> Result<(), Stop> {
        for planned in plan.plan.iter().filter(|pod| pod.action != Action::Evict) {
            self.repeat(async || self.try_out_pod(planned).await.map(Look::Done)).await?;
        }
        Ok(())
    }

    async fn try_out_pod(&self, planned: &PlannedPod) -> Result<(), Stop> {
        let (cluster, write) = (self.cluster, WriteMode::DryRun);
        let Some(pod) = cluster.workload(&planned.pod).await? else { return Ok(()) };
        if planned.action == Action::Delete {
            let removal =
                Removal { is_deletion: true, is_fenced: false, grace_seconds: None, write };
            if let Reply::Refused(denial) = cluster.remove(&pod, removal).await?
                && denial.is_final
            {
                return Err(live::Call::new("delete", "pods").invalid(denial.message).into());
            }
        } else {
            let mut owners = Owners::default();
            owners.read_above(cluster, &[&pod]).await?;
            if let Some(deployment) = owners.deployment_of(&pod) {
                cluster.release(&pod, deployment, 1, write).await?;
            }
        }
        Ok(())
    }
}
