//! `drainable forecast`.

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{bail, ensure};
use clap::ValueEnum;
use foldhash::HashSet;

use super::cluster::Connection;
use super::question::QuestionArgs;
use super::{Status, load_policy, terminal};
use crate::fix::Patch;
use crate::forecast::what_if::WhatIf;
use crate::forecast::{self, Verdict};
use crate::live::Listing;
use crate::manifest::Manifests;
use crate::model::{Kind, Kinds, Object, ObjectId};
use crate::policy::{Policy, Profile};
use crate::report::forecast::{self as report, ForecastOrigin, Report};
use crate::text::listing;

const ARCHIVES: [&str; 7] = ["bz2", "gz", "tar", "tgz", "xz", "zip", "zst"];

#[derive(clap::Args)]
// Never wrapped, so that the command can be pasted.
#[command(after_help = snapshot_help(), term_width = 0)]
pub struct ForecastArgs {
    #[command(flatten)]
    question: QuestionArgs,
    /// Read a JSON or YAML dump, a directory of them, or - for standard input, and not the live cluster. Repeatable
    #[arg(long, value_name = "FILE", conflicts_with_all = ["kubeconfig", "context"])]
    snapshot: Vec<PathBuf>,
    /// A policy file, or default, audit or strict. It says whose budgets block on purpose [default: default]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Send each replacement and eviction as a dry run, which stores nothing [default: on a live cluster, without --with]
    #[arg(long, conflicts_with_all = ["snapshot", "with", "no_rehearse"])]
    rehearse: bool,
    /// First lay these manifests over the cluster, as kubectl apply would. Repeatable
    #[arg(long, value_name = "PATH")]
    with: Vec<PathBuf>,
    /// Apply the best patch that is offered for each cause, and show what is left. Nothing is stored
    #[arg(long)]
    with_fixes: bool,
    /// Show only this namespace's causes. The verdicts still count all
    #[arg(short, long)]
    namespace: Option<String>,
    /// Cut no list short, and also show what changes no verdict
    #[arg(long)]
    notes: bool,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: ForecastFormat,
    /// Print only a descheduler policy that spreads out bunched replicas
    #[arg(long, conflicts_with_all = ["output", "fail_on"])]
    descheduler_policy: bool,
    /// The mildest verdict that gives exit status 1
    #[arg(long, value_name = "VERDICT", default_value = "unknown")]
    fail_on: FailOnVerdict,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, ValueEnum)]
enum ForecastFormat {
    Text,
    Json,
    Markdown,
    Html,
}

#[derive(Clone, Copy, ValueEnum)]
enum FailOnVerdict {
    Blocked,
    Unknown,
    Disruptive,
    Never,
}

pub fn run(args: &ForecastArgs) -> anyhow::Result<Status> {
    let (started, policy) = (SystemTime::now(), load_policy(args.policy.as_deref())?);
    let (kinds, mut question) = (policy.kinds.for_forecast(), args.question.to_question()?);
    let changes = read_changes(args, kinds)?;
    question.is_of_snapshot = !args.snapshot.is_empty();
    let snapshot =
        question.is_of_snapshot.then(|| read_snapshot(&args.snapshot, kinds)).transpose()?;
    let stored = match &snapshot {
        Some(manifests) => manifests.objects.iter().cloned().collect(),
        None => args.connection.read(&Listing::for_forecast(kinds))?,
    };
    if let Some(name) = &args.namespace {
        let is_known = stored.namespaces().any(|known| known == name)
            || stored.namespace_labels(name).is_some();
        ensure!(is_known, "there is no namespace `{name}`");
    }
    // The API server answers for what is stored, which `--with` would change.
    if args.rehearse || (snapshot.is_none() && args.with.is_empty() && !args.question.no_rehearse) {
        let samples = forecast::samples(&stored, &policy, &question)?;
        question.rehearsal = Some(args.connection.rehearse(kinds, samples)?);
    }

    let bar = terminal::progress("{spinner} {msg} {wide_bar} {human_pos}/{human_len} nodes");
    let progress = |step: &str, done, total| {
        bar.set_message(step.to_owned());
        bar.set_length(total as u64);
        bar.set_position(done as u64);
    };
    let source = |ids: HashSet<&ObjectId>| match &snapshot {
        Some(manifests) => Ok(manifests.as_json(&ids)),
        None => args.connection.as_json(kinds, ids),
    };
    let what_if = WhatIf {
        inventory: &stored,
        source: &source,
        policy: &policy,
        question: &question,
        at_minimum: args.question.at_minimum,
        progress: &progress,
    };
    let manifests = changes.as_json(&changes.objects.iter().map(Object::id).collect());
    let commands = |patches: Vec<Patch>| args.connection.kubectl().patch_lines(patches.into_iter());
    let forecast = what_if.forecast(manifests, args.with_fixes.then_some(&commands))?;
    drop(bar);

    let origin = match &args.snapshot[..] {
        [] => args.connection.origin()?,
        [path] if path.as_os_str() == "-" => {
            ForecastOrigin { cluster: "standard input".to_owned(), ..ForecastOrigin::default() }
        }
        paths => ForecastOrigin {
            cluster: format!("the snapshot {}", listing(paths.iter().map(|it| it.display()))),
            ..ForecastOrigin::default()
        },
    };
    let saved =
        args.snapshot.iter().filter_map(|path| path.metadata().and_then(|it| it.modified()).ok());
    let report = Report {
        forecast: &forecast,
        origin: &origin,
        time: saved.min().unwrap_or(started),
        namespace: args.namespace.as_deref(),
        team_label: question.team_label.as_deref(),
        shows_notes: args.notes,
        is_what_if: !args.with.is_empty() || !forecast.applied.is_empty(),
        found_no_patch: args.with_fixes && forecast.applied.is_empty(),
    };
    terminal::print(|out| match args.output {
        _ if args.descheduler_policy => report::descheduler::write(out, &forecast),
        ForecastFormat::Text => report::text::write(out, &report),
        ForecastFormat::Json => report::json::write(out, &report),
        ForecastFormat::Markdown => report::markdown::write(out, &report),
        ForecastFormat::Html => report::html::write(out, &report),
    })?;
    let fails = |verdict| match args.fail_on {
        FailOnVerdict::Blocked => verdict >= Verdict::Blocked,
        FailOnVerdict::Unknown => verdict >= Verdict::Unknown,
        FailOnVerdict::Disruptive => verdict >= Verdict::Disruptive,
        FailOnVerdict::Never => false,
    };
    Ok(Status::failed_if(
        !args.descheduler_policy && forecast.nodes.iter().any(|node| fails(node.verdict())),
    ))
}

/// Fails if any file cannot be read, since a partial forecast would look complete.
fn read_whole(paths: &[PathBuf], kinds: Kinds, namespace: &str) -> anyhow::Result<Manifests> {
    let mut manifests = Manifests::new(kinds, namespace);
    paths.iter().for_each(|path| manifests.add_path(path));
    if let Some((last, others)) = manifests.errors.split_last() {
        others.iter().for_each(terminal::error);
        bail!("{last}");
    }
    for repeat in manifests.repeats() {
        terminal::warning(manifests.describe_repeat(repeat, "this one counts"));
    }
    Ok(manifests)
}

fn read_changes(args: &ForecastArgs, kinds: Kinds) -> anyhow::Result<Manifests> {
    let namespace = match &args.namespace {
        Some(name) => name.clone(),
        None if args.snapshot.is_empty() && !args.with.is_empty() => {
            args.connection.access()?.default_namespace()
        }
        None => "default".to_owned(),
    };
    let changes = read_whole(&args.with, kinds, &namespace)?;
    if let Some(unread) = changes.unread.first() {
        bail!("--with cannot apply {}: {}", unread.name, unread.reason);
    }
    ensure!(
        args.with.is_empty() || !changes.objects.is_empty(),
        "--with has no object that bears on a drain"
    );
    Ok(changes)
}

fn read_snapshot(paths: &[PathBuf], kinds: Kinds) -> anyhow::Result<Manifests> {
    let is_archive = |path: &&PathBuf| {
        path.is_file()
            && path.extension().is_some_and(|it| ARCHIVES.iter().any(|known| it == *known))
    };
    if let Some(archive) = paths.iter().find(is_archive) {
        bail!("{} is an archive; unpack it, and name the file or directory", archive.display());
    }
    let manifests = read_whole(paths, kinds, "default")?;
    for kind in [Kind::NODE, Kind::POD] {
        let is_there = manifests.objects.iter().any(|object| object.id().kind == kind);
        ensure!(
            is_there,
            "the snapshot has no {kind}s; `drainable forecast --help` shows how to make one"
        );
    }
    Ok(manifests)
}

fn snapshot_help() -> String {
    let kinds = Policy::profile(Profile::Default).map(|policy| policy.kinds).unwrap_or_default();
    let names = Vec::from_iter(kinds.for_forecast().all().map(Kind::qualified_resource)).join("|");
    format!(
        "Exit status: 0 no node is at or above --fail-on, 1 one is, 2 could not run.

To make a snapshot, with any kinds that your policy declares added to the list:

  kubectl get $(kubectl api-resources -o name | grep -xE '{names}' | paste -sd, -) -A --show-managed-fields -o json > snapshot.json"
    )
}
