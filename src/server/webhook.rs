//! `POST /mutate`, `POST /validate` and `POST /evict`.

use std::sync::Arc;
use std::time::Instant;

use hyper::Method;
use hyper::body::Incoming;
use hyper::header::CONTENT_TYPE;
use tokio::task::yield_now;

use super::App;
use super::body::{BodySize, Buffered};
use super::lanes::Lane;
use super::listener::Site;
use super::metrics::ReviewLabels;
use super::reply::{self, Refusal, Response};
use super::tls::Tls;
use crate::admission::{Decision, Knowledge, Mutable, Request, Reviewed, Route};
use crate::live::Snapshot;
use crate::policy::Policy;
use crate::text::{clip, plain};

pub struct WebhookSite(pub(super) Arc<App>);

impl Site for WebhookSite {
    const MOST_CONNECTIONS: usize = super::limits::WEBHOOK_CONNECTIONS;

    fn answer(&self, request: hyper::Request<Incoming>) -> impl Future<Output = Response> + Send {
        answer(&self.0, request)
    }

    fn tls(&self) -> Option<&Tls> {
        Some(&self.0.tls)
    }

    fn count_dropped_connection(&self, reason: &'static str) {
        self.0.metrics.count_dropped_connection(reason);
    }
}

async fn answer(app: &Arc<App>, request: hyper::Request<Incoming>) -> Response {
    let result = match (request.uri().path(), app.hand_overs.get()) {
        ("/mutate", _) => review::<Mutable>(app, request).await,
        ("/validate", _) => review::<Reviewed>(app, request).await,
        ("/evict", Some(hand_overs)) => Box::pin(hand_overs.review(app, request)).await,
        _ => {
            Err(Refusal::Path("POST /mutate and POST /validate, and with --hand-over POST /evict"))
        }
    };
    result.unwrap_or_else(|refusal| {
        let reason: &'static str = (&refusal).into();
        app.metrics.count_refusal(reason);
        let cause = match &refusal {
            Refusal::Malformed(request) => request.summary().to_owned(),
            other => other.to_string(),
        };
        tracing::warn!(reason, cause, "request refused");
        refusal.response()
    })
}

pub async fn read_body(app: &App, http: hyper::Request<Incoming>) -> Result<Buffered, Refusal> {
    if http.method() != Method::POST {
        return Err(Refusal::Method("POST"));
    }
    let content_type = http.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = content_type.and_then(|value| value.split(';').next()).unwrap_or_default();
    if !media_type.trim().eq_ignore_ascii_case("application/json") {
        return Err(Refusal::ContentType);
    }
    app.body_room.read(http.into_body()).await
}

async fn review<T: Route>(
    app: &Arc<App>,
    http: hyper::Request<Incoming>,
) -> Result<Response, Refusal> {
    let started = Instant::now();
    let body = read_body(app, http).await?;
    // Under load, the two yields let each stage run for all ready connections in turn: reading,
    // judging, then writing. The code stays in the cache, and a client is woken once for many answers.
    yield_now().await;
    let json = match answer_if_quick::<T>(app, &body, started)? {
        QuickAttempt::Answered(json) => json,
        // It waits as text, which is smaller than its decoded form.
        QuickAttempt::Needs(lane) => {
            let shared = app.clone();
            let work = move || Review::<T>::parse(&shared, &body)?.answer(&shared, started);
            app.lanes.run(lane, work).await.ok_or(Refusal::Internal)??
        }
    };
    yield_now().await;
    Ok(reply::with_type("application/json", json))
}

enum QuickAttempt {
    Answered(Vec<u8>),
    Needs(Lane),
}

fn answer_if_quick<T: Route>(
    app: &App,
    body: &Buffered,
    started: Instant,
) -> Result<QuickAttempt, Refusal> {
    let review = match BodySize::of(body.bytes.len()) {
        BodySize::Small => Review::<T>::parse(app, body)?,
        BodySize::Medium => return Ok(QuickAttempt::Needs(Lane::MediumBodies)),
        BodySize::Large => return Ok(QuickAttempt::Needs(Lane::LargeBodies)),
    };
    if T::is_quick(&review.request, knowledge(review.cached.as_ref())) {
        review.answer(app, started).map(QuickAttempt::Answered)
    } else {
        Ok(QuickAttempt::Needs(Lane::Namespace(review.request.namespace)))
    }
}

struct Review<T> {
    request: Request<T>,
    policy: Arc<Policy>,
    /// None without `--cluster`.
    cached: Option<Snapshot>,
}

impl<T: Route> Review<T> {
    fn parse(app: &App, body: &Buffered) -> Result<Self, Refusal> {
        let policy = app.policy();
        let request = Request::parse(&body.bytes, policy.kinds)?;
        let cached = app.cache.as_ref().map(|cache| cache.snapshot(&request.namespace));
        Ok(Self { request, policy, cached })
    }

    fn answer(self, app: &App, started: Instant) -> Result<Vec<u8>, Refusal> {
        let Self { mut request, policy, cached } = self;
        let decision = T::decide(&mut request, &policy, knowledge(cached.as_ref()));
        let json = decision.to_json(&request).map_err(|_| Refusal::Internal)?;
        log(&request, &decision);
        let labels = ReviewLabels {
            route: T::NAME,
            kind: request.r#type.name(),
            operation: request.operation.into(),
            outcome: decision.outcome(),
        };
        app.metrics.count_review(&labels, &decision, started.elapsed());
        Ok(json)
    }
}

fn knowledge(cached: Option<&Snapshot>) -> Knowledge<'_> {
    match cached {
        None => Knowledge::NotWatching,
        Some(Snapshot { inventory, is_current: true }) => Knowledge::Current(inventory),
        Some(Snapshot { inventory, is_current: false }) => Knowledge::Outdated(inventory),
    }
}

/// Names only: objects hold secrets.
fn log<T>(request: &Request<T>, decision: &Decision) {
    let (message, rules) = if decision.has_denials() {
        (if decision.is_trial { "would be denied" } else { "denied" }, decision.denied_rules())
    } else if !decision.exempted.is_empty() {
        ("admitted a pod of a stored workload", decision.exempted_rules())
    } else {
        return;
    };
    let shown = |text: &str| plain(&clip(text, 400));
    let object = decision.object.as_ref().map(ToString::to_string).unwrap_or_default();
    let operation: &str = request.operation.into();
    tracing::info!(
        uid = shown(&request.uid),
        object = shown(&object),
        user = shown(&request.user),
        rules,
        operation,
        dry_run = request.is_dry_run,
        "{message}"
    );
}
