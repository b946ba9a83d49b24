//! `POST /mutate` and `POST /validate`.

use std::time::Instant;

use hyper::Method;
use hyper::body::Incoming;
use hyper::header::CONTENT_TYPE;
use tokio::task::yield_now;

use super::body::Buffered;
use super::metrics::ReviewLabels;
use super::reply::{self, Refusal, Response};
use super::{App, density};
use crate::admission::{self, Knowledge, Payload, Request, Verdict};
use crate::policy::Policy;
use crate::text::{clip, plain};

type Decide<T> = fn(&mut Request<T>, &Policy, Knowledge) -> Verdict;

pub async fn answer(app: &App, request: hyper::Request<Incoming>) -> Response {
    let result = match request.uri().path() {
        "/mutate" => review(app, request, "mutate", admission::mutate).await,
        "/validate" => review(app, request, "validate", admission::validate).await,
        _ => Err(Refusal::Path("POST /mutate and POST /validate")),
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

async fn review<T: Payload>(
    app: &App,
    http: hyper::Request<Incoming>,
    route: &'static str,
    decide: Decide<T>,
) -> Result<Response, Refusal> {
    let started = Instant::now();
    if http.method() != Method::POST {
        return Err(Refusal::Method("POST"));
    }
    let content_type = http.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = content_type.and_then(|value| value.split(';').next()).unwrap_or_default();
    if !media_type.trim().eq_ignore_ascii_case("application/json") {
        return Err(Refusal::ContentType);
    }
    let body = app.in_flight.read(http.into_body()).await?;
    // Under load, the two yields let each stage run for all ready connections in turn: reading,
    // judging, then writing. The code stays in the cache, and a client is woken once for many answers.
    yield_now().await;
    let answer = judge(app, body, route, decide, started);
    yield_now().await;
    Ok(reply::with_type("application/json", answer?))
}

/// Not async, so that no more reviews are held in decoded form than there are workers.
fn judge<T: Payload>(
    app: &App,
    body: Buffered,
    route: &'static str,
    decide: Decide<T>,
    started: Instant,
) -> Result<Vec<u8>, Refusal> {
    density::check(&body.bytes)?;
    let mut request = Request::parse(&body.bytes)?;

    let policy = app.policy();
    let verdict = match app.cache.as_ref().map(|cache| cache.read()) {
        None => decide(&mut request, &policy, Knowledge::NotWatching),
        Some((cluster, false)) => decide(&mut request, &policy, Knowledge::Outdated(&cluster)),
        Some((cluster, true)) => decide(&mut request, &policy, Knowledge::Current(&cluster)),
    };
    let json = verdict.to_json(&request)?;

    log(&request, &verdict);
    let labels = ReviewLabels {
        route,
        kind: request.r#type.name(),
        operation: request.operation.into(),
        outcome: verdict.outcome(),
    };
    app.metrics.count_review(&labels, &verdict.findings, started.elapsed());
    Ok(json)
}

/// Names only: objects hold secrets.
fn log<T>(request: &Request<T>, verdict: &Verdict) {
    let (message, rules) = if verdict.is_denial() {
        ("denied", verdict.denied_rules())
    } else if !verdict.exempted.is_empty() {
        ("admitted a pod of a stored workload", verdict.exempted_rules())
    } else {
        return;
    };
    let shown = |text: &str| plain(&clip(text, 400));
    let object = verdict.object.as_ref().map(ToString::to_string).unwrap_or_default();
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
