//! Repeats the forecast, and serves the latest one as metrics and as a page.

mod http;
mod metrics;

use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, anyhow};
use bytes::Bytes;
use metrics::Figures;
use parking_lot::Mutex;

use crate::forecast::Forecast;
use crate::report::forecast::{ForecastOrigin, Report, html};
use crate::server::{Listener, Shutdown, Signals};
use crate::text::with_causes;

pub struct MonitorSettings {
    /// From the end of one forecast to the start of the next.
    pub interval: Duration,
    pub admin_listen: SocketAddr,
    pub report_listen: SocketAddr,
    pub team_label: Option<String>,
}

/// What the rounds have given so far.
#[derive(Default)]
struct Latest {
    figures: Figures,
    /// None before the first forecast ends. The error is the cause of the last one's failure.
    page: Option<Result<Bytes, String>>,
}

/// Runs until a signal ends it.
pub fn run(
    settings: MonitorSettings,
    forecast: impl Fn() -> anyhow::Result<(Forecast, ForecastOrigin)> + Send + 'static,
) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let mut signals = Signals::listen().context("cannot listen for signals")?;
        let (latest, shutdown) = (Arc::new(Mutex::new(Latest::default())), Shutdown::default());
        let bind = |address, flag, route: http::Handler| {
            Listener::bind(
                address,
                flag,
                http::MonitorSite { latest: latest.clone(), route },
                &shutdown,
            )
        };
        let admin = bind(settings.admin_listen, "--admin-listen", http::admin).await?;
        let report = bind(settings.report_listen, "--report-listen", http::report).await?;
        tracing::info!(admin = %admin.address, report = %report.address, "listening");
        tokio::spawn(admin.clone().serve(report.open.clone()));
        tokio::spawn(report.serve(admin.open.clone()));
        // A forecast keeps its thread busy for seconds, and probes must not wait for it.
        std::thread::Builder::new().spawn(move || {
            loop {
                one_round(&settings, &forecast, &latest);
                std::thread::sleep(settings.interval);
            }
        })?;
        signals.next().await;
        Ok(())
    })
}

fn one_round(
    settings: &MonitorSettings,
    forecast: &impl Fn() -> anyhow::Result<(Forecast, ForecastOrigin)>,
    latest: &Mutex<Latest>,
) {
    let started = Instant::now();
    let attempt = || {
        let ((forecast, origin), mut page) = (forecast()?, Vec::new());
        let team_label = settings.team_label.as_deref();
        html::write(&mut page, &Report { team_label, ..Report::whole(&forecast, &origin) })?;
        anyhow::Ok((Figures::of(&forecast, SystemTime::now()), page))
    };
    match catch_unwind(AssertUnwindSafe(attempt)).unwrap_or_else(|_| Err(anyhow!("it panicked"))) {
        Ok((figures, page)) => {
            let blocked = figures.blocked_nodes();
            let mut latest = latest.lock();
            (latest.figures, latest.page) = (figures, Some(Ok(page.into())));
            tracing::info!(blocked, seconds = started.elapsed().as_secs_f64(), "forecast");
        }
        Err(error) => {
            let cause = with_causes(&error);
            tracing::error!(cause, "the forecast failed");
            let mut latest = latest.lock();
            latest.figures.mark_failed();
            latest.page = Some(Err(cause));
        }
    }
}
