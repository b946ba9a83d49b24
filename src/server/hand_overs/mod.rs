//! `POST /evict`. Evictions are judged on a thread of their own, since that takes calls to the API.

mod figures;

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Context;
use figures::HandOverFigures;
use hyper::body::Incoming;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{LocalSet, spawn_local};

use super::App;
use super::reply::{self, Refusal, Response};
use super::webhook::read_body;
use crate::admission::{EvictionAnswer, EvictionBody, Request};
use crate::live::Access;
use crate::maintenance::{Cluster, Eviction, EvictionHolder, HoldRuling};
use crate::model::{Kind, ObjectId};
use crate::text::{plain, with_causes};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// Upkeep rests at least this many times as long as it works, which bounds its load on a large cluster.
const REST_FACTOR: u32 = 3;
const WARM_UP_POLL: Duration = Duration::from_millis(100);

pub struct HandOverSettings {
    pub access: Access,
    /// For how long an eviction may be held.
    pub limit: Duration,
}

pub struct HandOvers {
    jobs: mpsc::UnboundedSender<QueuedReview>,
    shared: Arc<Shared>,
}

struct Shared {
    figures: HandOverFigures,
    has_warmed_up: AtomicBool,
}

/// There are at most as many as connections.
type QueuedReview = (Eviction, oneshot::Sender<HoldRuling>);

impl HandOvers {
    pub(super) fn start(app: &Arc<App>, settings: HandOverSettings) -> anyhow::Result<Self> {
        let shared = Arc::new(Shared {
            figures: HandOverFigures::new(&app.metrics),
            has_warmed_up: false.into(),
        });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let cluster = {
            let _entered = runtime.enter();
            Cluster::new(settings.access, app.policy().kinds)
        };
        let (jobs, inbox) = mpsc::unbounded_channel();
        let (app, for_thread, cluster) = (app.clone(), shared.clone(), cluster?);
        let run = move || {
            LocalSet::new()
                .block_on(&runtime, work(app, for_thread, cluster, settings.limit, inbox));
        };
        std::thread::Builder::new().spawn(run).context("cannot start the hand-overs")?;
        Ok(Self { jobs, shared })
    }

    pub fn has_warmed_up(&self) -> bool {
        self.shared.has_warmed_up.load(Ordering::Relaxed)
    }

    pub(super) async fn review(
        &self,
        app: &App,
        http: hyper::Request<Incoming>,
    ) -> Result<Response, Refusal> {
        let started = Instant::now();
        let body = read_body(app, http).await?;
        let request = Request::<EvictionBody>::parse(&body.bytes, app.policy().kinds)?;
        drop(body);
        let pod = ObjectId::new(Kind::POD, &request.namespace, &request.name);
        let ruling = self.rule_on(&request, pod.clone()).await;
        self.shared.figures.count_ruling(&pod, &ruling);
        app.metrics.time_review("evict", started.elapsed());
        let json = request.answer(answer_to(&pod, ruling)).map_err(|_| Refusal::Internal)?;
        Ok(reply::with_type("application/json", json))
    }

    async fn rule_on(&self, request: &Request<EvictionBody>, pod: ObjectId) -> HoldRuling {
        let Some(preconditions) = request.real_eviction() else { return HoldRuling::Allowed };
        let eviction = Eviction {
            pod,
            user: request.user.clone(),
            uid: preconditions.uid,
            version: preconditions.resource_version,
        };
        let (reply, ruling) = oneshot::channel();
        // A job that cannot be sent is dropped with its reply.
        let _ = self.jobs.send((eviction, reply));
        ruling.await.unwrap_or_else(|_| HoldRuling::Failed("the review panicked".to_owned()))
    }
}

fn answer_to(pod: &ObjectId, ruling: HoldRuling) -> EvictionAnswer {
    let pod = pod.qualified_name();
    match ruling {
        HoldRuling::Allowed | HoldRuling::LeftToBudget => EvictionAnswer::Allow(None),
        HoldRuling::Held { cause, .. } => EvictionAnswer::NotYet(format!(
            "{pod} is held until a replacement is available: {cause}"
        )),
        HoldRuling::LetGo { cause, .. } => {
            EvictionAnswer::Allow(Some(format!("[drainable] no hand-over for {pod}: {cause}")))
        }
        HoldRuling::Failed(cause) => {
            tracing::error!(
                pod = plain(&pod),
                cause = plain(&cause),
                "allowed an eviction unjudged"
            );
            EvictionAnswer::Allow(Some(format!(
                "[drainable] no hand-over for {pod}: see the webhook's log"
            )))
        }
    }
}

async fn work(
    app: Arc<App>,
    shared: Arc<Shared>,
    cluster: Cluster,
    limit: Duration,
    mut inbox: mpsc::UnboundedReceiver<QueuedReview>,
) {
    let for_events = shared.clone();
    let holder = Rc::new(EvictionHolder::start(cluster, limit, move |update| {
        for_events.figures.observe(update)
    }));
    let upkeep = {
        let (app, holder) = (app.clone(), holder.clone());
        move || keep_up(app.clone(), shared.clone(), holder.clone())
    };
    let restarts = app.metrics.task_restarts("hand_over");
    spawn_local(async move {
        while spawn_local(upkeep()).await.is_err() {
            restarts.inc();
            tokio::time::sleep(SHORTEST_PAUSE).await;
        }
    });
    while let Some((eviction, reply)) = inbox.recv().await {
        let (holder, policy) = (holder.clone(), app.policy());
        spawn_local(async move { reply.send(holder.review(&eviction, &policy).await) });
    }
}

/// Never returns. A shutdown leaves released pods as they are, for another replica to find.
async fn keep_up(app: Arc<App>, shared: Arc<Shared>, holder: Rc<EvictionHolder>) {
    while !holder.is_watching() {
        tokio::time::sleep(WARM_UP_POLL).await;
    }
    shared.has_warmed_up.store(true, Ordering::Relaxed);
    let mut last_failure = None;
    loop {
        let started = Instant::now();
        let outcome = holder.look(&app.policy()).await.map_err(|error| plain(&with_causes(&error)));
        shared.figures.record_look(outcome.as_ref().ok().copied());
        let failure = outcome.err();
        if failure.is_some() && failure != last_failure {
            tracing::error!(cause = failure, "cannot look after hand-overs");
        }
        last_failure = failure;
        tokio::time::sleep(SHORTEST_PAUSE.max(started.elapsed() * REST_FACTOR)).await;
    }
}
