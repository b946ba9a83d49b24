//! `drainable monitor`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;

use super::cluster::Connection;
use super::question::QuestionArgs;
use super::{Status, load_policy};
use crate::forecast::what_if::WhatIf;
use crate::forecast::{Drainer, Forecast, Mode, NodeForecast, Permits, Question};
use crate::live::Listing;
use crate::maintenance::Cluster;
use crate::monitor::{self, HandOvers, Settings};
use crate::server::{LogFormat, Logging};

#[derive(clap::Args)]
pub struct Args {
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
    /// On any node that someone else drains, start replacements first for the Deployments that opted in
    #[arg(long)]
    hand_over: bool,
    /// Undo a hand-over whose replacement is not ready after this long
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = super::positive_duration, requires = "hand_over")]
    ready_timeout: Duration,
    #[command(flatten)]
    question: QuestionArgs,
    #[command(flatten)]
    connection: Connection,
    /// [default: text on a terminal, else json]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<LogFormat>,
    /// off, error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    ensure!(
        args.report_listen.ip().is_loopback(),
        "--report-listen must be a loopback address, since the report names every workload; use kubectl port-forward"
    );
    let kinds = load_policy(args.policy.as_deref())?.kinds;
    let question = args.question.to_question()?;
    let settings = Settings {
        interval: args.interval,
        admin_listen: args.admin_listen,
        report_listen: args.report_listen,
        team_label: question.team_label.clone(),
    };
    let logging = Logging::start(args.log_level, args.log_format);
    let source = Arc::new(Source {
        connection: args.connection,
        policy: args.policy,
        turn: Mutex::default(),
    });
    let for_plans = source.clone();
    let hand_overs = args.hand_over.then_some(async move {
        let cluster = Cluster::new(for_plans.connection.access()?, kinds)?;
        let planner = Arc::new(move |nodes| for_plans.plan_hand_overs(nodes));
        Ok(HandOvers { cluster, planner, ready_timeout: args.ready_timeout })
    });
    let at_minimum = args.question.at_minimum;
    let outcome =
        monitor::run(settings, move || source.forecast(&question, at_minimum), hand_overs);
    logging.flush();
    outcome.map(|()| Status::Passed)
}

/// Where forecasts come from.
struct Source {
    connection: Connection,
    policy: Option<PathBuf>,
    /// Each forecast has the whole cluster in memory, so they take turns.
    turn: Mutex<()>,
}

impl Source {
    fn forecast(&self, question: &Question, at_minimum: bool) -> anyhow::Result<Forecast> {
        let _turn = self.turn.lock();
        let policy = load_policy(self.policy.as_deref())?;
        let inventory = self.connection.read(&Listing::for_forecast(policy.kinds))?;
        WhatIf { policy: &policy, question, at_minimum, progress: &|_, _, _| {} }
            .forecast(inventory, &[])
    }

    fn plan_hand_overs(&self, names: Vec<String>) -> anyhow::Result<Vec<NodeForecast>> {
        let question = Question {
            names,
            mode: Mode::Together,
            drainer: Drainer::Drainable,
            permits: Permits::ALL,
            hands_over_only_if_opted_in: true,
            ..Question::default()
        };
        Ok(self.forecast(&question, false)?.nodes)
    }
}
