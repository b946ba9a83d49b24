//! `drainable forecast`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use clap::ValueEnum;

use super::cluster::{Connection, Listing, Need};
use super::{Status, load_policy, terminal};
use crate::forecast::{self, Drainer, Mode, Question, Verdict};
use crate::inventory::Inventory;
use crate::manifest::Manifests;
use crate::model::{Kind, Kinds, Role, Selector};
use crate::policy::{Policy, Profile};
use crate::report;

#[derive(clap::Args)]
// Never wrapped, so that the command can be pasted.
#[command(after_help = snapshot_help(), term_width = 0)]
pub struct Args {
    /// The nodes to drain [default: all]
    #[arg(value_name = "NODE")]
    nodes: Vec<String>,
    /// Choose nodes by label, as with kubectl
    #[arg(short = 'l', long)]
    selector: Option<Selector>,
    /// Read a JSON or YAML dump, or - for standard input, and not the live cluster
    #[arg(long, value_name = "FILE", conflicts_with_all = ["kubeconfig", "context"])]
    snapshot: Option<PathBuf>,
    /// A policy file, or default, audit or strict. It says whose budgets block on purpose [default: default]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Take the nodes out at once, and not each alone
    #[arg(long, conflicts_with = "roll")]
    together: bool,
    /// Play an upgrade, N nodes at a time, and find the largest batch that works
    #[arg(long, value_name = "N")]
    roll: Option<NonZeroUsize>,
    /// First add N copies of the drained node
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u16).range(..=5000))]
    surge: u16,
    /// Also send each replacement and eviction to the API server as a dry run, which stores nothing
    #[arg(long, conflicts_with = "snapshot")]
    rehearse: bool,
    /// What does the draining
    #[arg(long, default_value = "force")]
    drainer: Drainer,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: ForecastFormat,
    /// Print only a descheduler policy that spreads out bunched replicas
    #[arg(long, conflicts_with_all = ["output", "fail_on"])]
    descheduler_policy: bool,
    /// The mildest verdict that gives exit status 1
    #[arg(long, value_name = "VERDICT", default_value = "blocked")]
    fail_on: FailOnVerdict,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, ValueEnum)]
enum ForecastFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
enum FailOnVerdict {
    Blocked,
    Disruptive,
    Never,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let policy = load_policy(args.policy.as_deref())?;
    let kinds = policy.kinds.for_forecast();
    let inventory = match &args.snapshot {
        Some(path) => read_snapshot(path, kinds)?,
        None => args.connection.read(&Listing { kinds, namespaces: None, need })?,
    };
    let mode = match args.roll {
        Some(size) => Mode::Roll(size),
        None if args.together => Mode::Together,
        None => Mode::Alone,
    };
    let mut question = Question {
        names: args.nodes,
        selector: args.selector,
        mode,
        surge: args.surge.into(),
        drainer: args.drainer,
        rehearsal: None,
        threads: std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
    };
    if args.rehearse {
        let samples = forecast::samples(&inventory, &policy, &question)?;
        question.rehearsal = Some(args.connection.rehearse(kinds, samples)?);
    }
    let bar = terminal::progress("{spinner} {msg} {wide_bar} {human_pos}/{human_len} nodes");
    let forecast = forecast::forecast(&inventory, &policy, &question, &|step, done, total| {
        bar.set_message(step.to_owned());
        bar.set_length(total as u64);
        bar.set_position(done as u64);
    })?;
    drop(bar);

    terminal::print(|out| match args.output {
        _ if args.descheduler_policy => report::descheduler::write(out, &forecast),
        ForecastFormat::Text => {
            report::forecast_text::write(out, &forecast, &args.connection.kubectl())
        }
        ForecastFormat::Json => report::forecast_json::write(out, &forecast),
    })?;
    let fails = |verdict| match args.fail_on {
        FailOnVerdict::Blocked => verdict >= Verdict::Blocked,
        FailOnVerdict::Disruptive => verdict >= Verdict::Disruptive,
        FailOnVerdict::Never => false,
    };
    Ok(Status::failed_if(
        !args.descheduler_policy && forecast.nodes.iter().any(|node| fails(node.verdict())),
    ))
}

fn read_snapshot(path: &Path, kinds: Kinds) -> anyhow::Result<Inventory> {
    let mut manifests = Manifests::new(kinds, "default");
    manifests.add_path(path);
    // A forecast from part of a snapshot would be wrong with a straight face.
    if let Some((last, others)) = manifests.errors.split_last() {
        others.iter().for_each(terminal::error);
        bail!("{last}");
    }
    for repeat in manifests.repeats() {
        terminal::warning(manifests.describe_repeat(repeat, "this one counts"));
    }
    for kind in [Kind::NODE, Kind::POD] {
        let is_there = manifests.objects.iter().any(|object| object.id().kind == kind);
        ensure!(
            is_there,
            "the snapshot has no {kind}s; `drainable forecast --help` shows how to make one"
        );
    }
    Ok(manifests.objects.into_iter().collect())
}

fn need(kind: Kind) -> Need {
    match kind.role() {
        Role::Node | Role::Budget => Need::Required,
        _ if kind == Kind::POD => Need::Required,
        _ => Need::Useful,
    }
}

fn snapshot_help() -> String {
    let kinds = Policy::profile(Profile::Default).map(|policy| policy.kinds).unwrap_or_default();
    let (core, add_ons): (Vec<Kind>, Vec<Kind>) =
        kinds.for_forecast().all().partition(|kind| kind.version().is_some());
    let [core, add_ons] = [core, add_ons]
        .map(|kinds| kinds.into_iter().map(Kind::qualified_resource).collect::<Vec<_>>());
    format!(
        "To make a snapshot:

  kubectl get {} -A --show-managed-fields -o json > snapshot.json

Add to that list those of these that the cluster has, and any that your policy declares:

  {}",
        core.join(","),
        add_ons.join("\n  ")
    )
}
