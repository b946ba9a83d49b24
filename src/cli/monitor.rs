//! `drainable monitor`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use tracing::level_filters::LevelFilter;

use super::cluster::Connection;
use super::question::QuestionArgs;
use super::{Status, load_policy};
use crate::forecast;
use crate::forecast::what_if::WhatIf;
use crate::live::Listing;
use crate::monitor::{self, MonitorSettings};
use crate::report::Kubectl;
use crate::report::forecast::ForecastOrigin;
use crate::server::{LogFormat, Logging};

#[derive(clap::Args)]
pub struct MonitorArgs {
    /// The pause between forecasts
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = super::positive_duration)]
    interval: Duration,
    /// Where to answer /healthz, /readyz and /metrics, in plain HTTP
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    admin_listen: SocketAddr,
    /// Where to serve the latest report. It has to be a loopback address
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8081")]
    report_listen: SocketAddr,
    /// A policy file, read for each forecast, or default, audit or strict [default: default]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    #[command(flatten)]
    question: QuestionArgs,
    #[command(flatten)]
    connection: Connection,
    /// How to write the log [default: text on a terminal, else json]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<LogFormat>,
    /// off, error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

pub fn run(args: MonitorArgs) -> anyhow::Result<Status> {
    ensure!(
        args.report_listen.ip().is_loopback(),
        "--report-listen must be a loopback address, since the report names every workload; use kubectl port-forward"
    );
    load_policy(args.policy.as_deref())?;
    let question = args.question.to_question()?;
    let settings = MonitorSettings {
        interval: args.interval,
        admin_listen: args.admin_listen,
        report_listen: args.report_listen,
        team_label: question.team_label.clone(),
    };
    let logging = Logging::start(args.log_level, args.log_format);
    let forecast = move || {
        let (policy, mut question) = (load_policy(args.policy.as_deref())?, question.clone());
        let (connection, kinds) = (&args.connection, policy.kinds.for_forecast());
        let inventory = connection.read(&Listing::for_forecast(kinds))?;
        if !args.question.no_rehearse {
            let samples = forecast::samples(&inventory, &policy, &question)?;
            question.rehearsal = Some(connection.rehearse(kinds, samples)?);
        }
        let what_if = WhatIf {
            inventory: &inventory,
            source: &|ids| connection.as_json(kinds, ids),
            policy: &policy,
            question: &question,
            at_minimum: args.question.at_minimum,
            progress: &|_, _, _| {},
        };
        // Its flags would name files in the monitor's own pod.
        let origin = ForecastOrigin { kubectl: Kubectl::default(), ..connection.origin()? };
        Ok((what_if.forecast(Default::default(), None)?, origin))
    };
    let outcome = monitor::run(settings, forecast);
    logging.flush();
    outcome.map(|()| Status::Passed)
}
