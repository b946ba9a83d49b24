//! One node's turn in a run, and the checks that what earlier turns achieved still holds.

use foldhash::HashSet;

use super::cordon::Goals;
use super::drain::DrainOutcome;
use super::event::{Event, EventKind};
use super::notices::DrainStage;
use super::owners::Owners;
use super::planning::Consequence;
use super::run::Run;
use super::session::{Look, Session, Stop};
use crate::forecast::{Code, NodeForecast};
use crate::text::count;

/// How often one node is planned, if the cluster keeps changing under its drain.
const MOST_PLANS: usize = 5;

#[derive(Default)]
pub struct Achieved {
    /// Of the workloads that have been moved.
    goals: Goals,
    /// The uids of the replacements that came back to a drained node, as the plan showed.
    returned: HashSet<String>,
}

impl Run<'_> {
    pub(super) async fn drain_node(
        &self,
        session: &Session<'_>,
        plan: Option<NodeForecast>,
        achieved: &mut Achieved,
    ) -> Result<(), Stop> {
        let find = async || Ok(Look::Done(self.cluster.node(session.node).await?));
        if session.repeat(find).await?.is_none() {
            session.tell(Event::of_node(EventKind::Drained, "it has left the cluster"));
            return Ok(());
        }
        self.cluster.set_conditions(session.node, DrainStage::Draining).await;
        let DrainOutcome { goals, returned } =
            self.empty(session, plan, &mut achieved.goals).await?;
        session.await_detachment(self.request.detach_timeout).await?;
        // A workload that moved early may have failed since.
        achieved.goals.extend(goals);
        for given_up in self.settle(session, &achieved.goals).await? {
            achieved.goals.remove(&given_up);
        }
        let (stage, message) = match (session.count_unselected().await?, returned.len()) {
            (0, 0) => (DrainStage::Drained, String::new()),
            (0, pods) => {
                (DrainStage::Drained, format!("but {} came back to it", count(pods, "replacement")))
            }
            (pods, _) => (
                DrainStage::PartlyDrained,
                format!("but --pod-selector leaves {} on it", count(pods, "pod")),
            ),
        };
        achieved.returned.extend(returned);
        self.cluster.set_conditions(session.node, stage).await;
        session.tell(Event::of_node(EventKind::Drained, message));
        session.record_events().await;
        Ok(())
    }

    /// Takes the workloads that its plans harm out of `earlier_goals`.
    async fn empty(
        &self,
        session: &Session<'_>,
        mut plan: Option<NodeForecast>,
        earlier_goals: &mut Goals,
    ) -> Result<DrainOutcome, Stop> {
        let mut plans = 0;
        loop {
            let plan = match plan.take() {
                Some(plan) => plan,
                None => {
                    self.agree_on_plan(session, &[session.node.to_owned()]).await?.nodes.remove(0)
                }
            };
            plans += 1;
            earlier_goals.retain(|id, _| plan.reasons.iter().all(|reason| reason.workload != *id));
            match session.drain(&plan, self.request.question.permits).await {
                Err(change @ Stop::Unforeseen(_)) if plans < MOST_PLANS => {
                    session.tell(Event::of_node(EventKind::Outdated, change.to_string()));
                    let given_up = self.settle(session, &session.recorded_goals().await?).await?;
                    session.forget_goals(&given_up).await?;
                }
                outcome => return outcome,
            }
        }
    }

    /// For a node that was drained before others, whose pods may have come to it.
    pub(super) async fn check_still_empty(
        &self,
        session: &Session<'_>,
        achieved: &Achieved,
    ) -> Result<(), Stop> {
        let look = async || {
            if self.cluster.node(session.node).await?.is_some_and(|node| !node.model.is_cordoned) {
                return Err(Stop::Uncordoned);
            }
            let (mut pods, mut owners) = (session.pods_to_drain().await?, Owners::default());
            pods.retain(|pod| pod.model.is_active_pod() && !achieved.returned.contains(pod.uid()));
            owners.read_above(self.cluster, &Vec::from_iter(&pods)).await?;
            Ok(Look::Done(Vec::from_iter(
                pods.into_iter().map(|pod| (owners.workload_of(&pod), pod)),
            )))
        };
        for (workload, pod) in session.repeat(look).await? {
            session.tell_of_return(&workload, &pod);
            let consequence = (workload, Consequence::Cause(Code::ReturnsToNode));
            if self.agreed.borrow().as_ref().is_none_or(|agreed| !agreed.contains(&consequence)) {
                return Err(Stop::Returned(Box::new(consequence.0)));
            }
        }
        Ok(())
    }
}
