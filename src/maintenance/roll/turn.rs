//! One node's turn: its drain, the work, and its return to service.

use tokio::time::Instant;

use super::Roll;
use super::mark::{Before, RollMark, RollStep};
use crate::forecast::{NodeForecast, has_load_balancer};
use crate::inventory::WorkloadId;
use crate::maintenance::api::StoredNode;
use crate::maintenance::cordon::WireGoal;
use crate::maintenance::event::{EventKind, Update, Wait, WaitReason};
use crate::maintenance::notices::DrainStage;
use crate::maintenance::run::Run;
use crate::maintenance::session::{Look, Session, Stop};
use crate::text::{count, spoken};

impl Roll<'_> {
    /// `given_up` are the workloads that an earlier drain waited for, and that its user does without.
    pub(super) async fn take_turn(
        &self,
        plan: NodeForecast,
        given_up: &[WorkloadId],
    ) -> Result<(), Stop> {
        let name = plan.name.clone();
        self.tally.borrow_mut().note_start(&plan);
        self.drain(plan, given_up).await?;
        let started = Instant::now();
        let returned = self.work_on(&name).await?;
        self.put_back(&returned).await?;
        self.tally.borrow_mut().note_work(started.elapsed());
        Ok(())
    }

    /// For a node whose work an earlier run began. It is left at `Step::Draining` if the command has to
    /// run again, since it may have been in service meanwhile.
    pub(super) async fn resume_turn(&self, name: &str) -> Result<(), Stop> {
        match self.resume_work(name).await? {
            Some(returned) => self.put_back(&returned).await,
            None => self.set_step(name, RollStep::Draining).await,
        }
    }

    /// Each drain is a run of its own, so that it keeps to the claims of those beside it.
    async fn drain(&self, plan: NodeForecast, given_up: &[WorkloadId]) -> Result<(), Stop> {
        let (cluster, request) = (self.cluster.for_another_run(), self.agreed_request());
        let observer = |update: Update| {
            self.tally.borrow_mut().note(&update);
            (self.observer)(update);
        };
        let run = Run::new(&cluster, self.policy, &request, &observer, None, self.abort.clone());
        run.agreed.replace(Some(self.agreed.borrow().clone()));
        let name = plan.name.clone();
        let sessions = [run.session(&name)];
        sessions[0].try_out(&plan).await?;
        self.take_out(&sessions[0], &plan).await?;
        let excluded = Instant::now();
        match run.carry_out(&sessions, Some(plan), given_up).await {
            Ok(achieved) => {
                self.await_balancers(&name, excluded).await?;
                self.await_control_plane(&name).await?;
                run.check_still_empty(&sessions[0], &achieved).await
            }
            Err(stop) => {
                run.clean_up(&sessions).await;
                cluster.set_conditions(&name, DrainStage::Stopped).await;
                Err(stop)
            }
        }
    }

    /// Records how the node is, and takes it out of load balancers.
    async fn take_out(&self, session: &Session<'_>, plan: &NodeForecast) -> Result<(), Stop> {
        let look = async || {
            let mut owed = Vec::new();
            for (workload, _) in plan.workloads.iter().filter(|(_, plan)| plan.stranded > 0) {
                let replicas = self.cluster.replicas(workload, session.flags.ready_timeout).await?;
                owed.push(WireGoal::of((workload.clone(), replicas.owned_available())));
            }
            let daemons = self.daemons_on(session.node).await?;
            Ok(Look::Done((owed, daemons.iter().filter(|pod| pod.model.is_ready).count())))
        };
        let (owed, daemons) = session.repeat(look).await?;
        let record = |node: &StoredNode, mark: &mut RollMark| {
            if mark.step == RollStep::Waiting {
                mark.before = Before {
                    uid: node.uid().to_owned(),
                    boot_id: String::new(),
                    down: false,
                    pool: node
                        .model
                        .pool(self.request.question.pool_label.as_deref())
                        .map(String::from),
                    cordoned: node.model.is_cordoned,
                    excluded: node.is_excluded_from_balancers(),
                    daemons,
                    owed: owed.clone(),
                };
            }
        };
        self.advance(session.node, RollStep::Draining, record).await?;
        self.tell(session.node, EventKind::Started, format!("{} to move", count(plan.pods, "pod")));
        Ok(())
    }

    async fn await_balancers(&self, node: &str, excluded: Instant) -> Result<(), Stop> {
        let delay = self.request.question.flags.balancer_delay;
        let has_any = has_load_balancer(&self.cache.whole());
        let look = async || {
            let left = delay.saturating_sub(excluded.elapsed());
            let message = format!("they get {} more to drop the node", spoken(left.as_secs()));
            let wait =
                (has_any && !left.is_zero()).then(|| Wait::new(WaitReason::Balancers, message));
            Ok(Look::unless(Vec::from_iter(wait)))
        };
        self.abortable(node).repeat(look).await
    }

    /// A node whose gate fails is cordoned again.
    async fn put_back(&self, name: &str) -> Result<(), Stop> {
        self.await_daemons(name).await?;
        let (session, before) = (self.abortable(name), self.mark(name).before);
        self.set_step(name, RollStep::Checking).await?;
        let stays_cordoned = before.cordoned || session.lift_cordon().await?;
        let checks = async {
            if !stays_cordoned {
                let owed = before.owed.iter().map(|goal| goal.read(self.cluster.kinds)).collect();
                let request = self.agreed_request();
                self.run_for(&request).settle(&session, &owed).await?;
            }
            self.pass_gate(name).await
        };
        match checks.await {
            Err(failure @ Stop::Halted(_)) => {
                self.set_step(name, RollStep::Back).await?;
                self.run_for(self.request).cordon(&self.session(name)).await?;
                return Err(failure);
            }
            outcome => outcome?,
        }
        self.set_step(name, RollStep::Done).await?;
        self.tell(
            name,
            EventKind::Done,
            if stays_cordoned { "it keeps the cordon that someone else set" } else { "" },
        );
        Ok(())
    }
}
