//! `drainable check`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use clap::ValueEnum;

use super::cluster::Connection;
use super::{Status, load_policy, terminal};
use crate::check::{Baseline, Checker, Outcome, RunScope};
use crate::engine::Engine;
use crate::inventory::Inventory;
use crate::live::{Listing, Need};
use crate::manifest::{Boundary, directory_of, display_name, refuse_link_out, repository_root};
use crate::model::{Kind, Kinds, Role};
use crate::policy::Level;
use crate::report;
use crate::repository::{self, Exclusions, Input, Options, Rendering, Severity};
use crate::text::listing;

const POLICY_FILE: &str = ".drainable.yaml";

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 nothing is at or above --fail-on, 1 something is, 2 some input could not be judged."
)]
pub struct CheckArgs {
    /// Files, directories, or - for standard input. Each thing that they deploy is judged by itself
    #[arg(value_name = "PATH", required_unless_present = "cluster")]
    paths: Vec<PathBuf>,
    /// Audit the live cluster, or judge the files as laid over it
    #[arg(long)]
    cluster: bool,
    /// The namespace of objects that name none; with --cluster alone, the one to audit
    #[arg(short, long, value_parser = namespace_name)]
    namespace: Option<String>,
    /// A policy file, or default, audit or strict [default: the repository's .drainable.yaml, else default]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Leave out the files and directories that match. Repeatable
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// The file name to show for standard input
    #[arg(long, value_name = "NAME")]
    stdin_name: Option<String>,
    /// Show notes too, and each thing that was not judged
    #[arg(long)]
    notes: bool,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: CheckFormat,
    /// The lowest level that gives exit status 1
    #[arg(long, value_name = "LEVEL", default_value = "warn")]
    fail_on: FailOnLevel,
    /// Exit with status 2 if anything was not judged
    #[arg(long)]
    fail_on_unjudged: bool,
    /// Leave out the findings that this file records
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Record today's findings in this file
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    write_baseline: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    rendering: RenderingArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Rendering")]
struct RenderingArgs {
    /// Run neither helm nor kustomize
    #[arg(long, conflicts_with_all = ["values", "set", "allow_remote", "kube_version"])]
    no_render: bool,
    /// A values file for every chart of the input. Repeatable
    #[arg(long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// A value for every chart of the input, as for helm. Repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// The version of Kubernetes that charts are rendered for [default: Helm's, or one that the chart accepts]
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,
    /// Let helm pull remote charts, and kustomize fetch remote resources
    #[arg(long)]
    allow_remote: bool,
    /// The time limit for each chart and kustomization
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = humantime::parse_duration)]
    render_timeout: Duration,
    /// The time limit for all of them together
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = humantime::parse_duration)]
    total_render_timeout: Duration,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum CheckFormat {
    Text,
    Json,
    Sarif,
    Github,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum FailOnLevel {
    Deny,
    Warn,
    Note,
    Never,
}

pub fn run(args: &CheckArgs) -> anyhow::Result<Status> {
    let Connection { kubeconfig, context, .. } = &args.connection;
    ensure!(
        args.cluster || (kubeconfig.is_none() && context.is_none()),
        "--kubeconfig and --context need --cluster"
    );
    let settings = [&args.policy, &args.baseline, &args.write_baseline].into_iter().flatten();
    for file in settings.chain(&args.rendering.values) {
        refuse_link_out(file).map_err(|error| anyhow!("{error}"))?;
    }
    let found_policy = if args.policy.is_none() { find_policy()? } else { None };
    let policy_file = args.policy.as_deref().or(found_policy.as_deref());
    let policy = load_policy(policy_file)?;
    let baseline = args.baseline.as_deref().map(Baseline::read).transpose()?;
    let shows_notes =
        args.notes || args.output == CheckFormat::Json || args.fail_on == FailOnLevel::Note;
    let lowest_shown = if shows_notes { Level::Note } else { Level::Warn };

    let exclusions = Exclusions::new(&args.exclude).context("cannot use --exclude")?;
    let exclusions = exclusions
        .and_under(directory_of(policy_file.unwrap_or(Path::new(""))), &policy.exclude)
        .context("cannot use the policy's `exclude`")?;
    let scope = RunScope { paths: &args.paths, exclusions: &exclusions };
    let judge = Checker {
        engine: Engine { policy: &policy, floor: Level::Note },
        live: None,
        lowest_shown,
    };
    let mut outcome = if args.paths.is_empty() {
        audit(args, judge)?
    } else {
        check_files(args, &exclusions, judge)?
    };
    outcome.found_policy = found_policy.as_deref().map(display_name);
    let written =
        args.write_baseline.as_deref().map(|path| Baseline::update(path, &outcome, &scope));
    let is_empty = outcome.is_empty();
    if let Some(baseline) = baseline.as_ref().or(written.iter().flatten().next()) {
        baseline.apply(&mut outcome, &scope, lowest_shown);
    }
    outcome.condense(lowest_shown);

    outcome.errors.iter().for_each(terminal::error);
    outcome.warnings.iter().for_each(terminal::warning);
    terminal::print(|out| match args.output {
        CheckFormat::Text => {
            let only_denials = args.fail_on == FailOnLevel::Deny && !args.notes;
            let in_full_from = if only_denials { Level::Deny } else { Level::Note };
            report::text::write(out, &outcome, args.notes, in_full_from, &args.connection.kubectl())
        }
        CheckFormat::Json => report::json::write(out, &outcome),
        CheckFormat::Sarif => report::sarif::write(out, &outcome),
        CheckFormat::Github => report::github::write(out, &outcome),
    })?;
    written.transpose()?;
    ensure_it_judged(args, &outcome, is_empty)?;
    let fails = |level| match args.fail_on {
        FailOnLevel::Deny => level >= Level::Deny,
        FailOnLevel::Warn => level >= Level::Warn,
        FailOnLevel::Note => true,
        FailOnLevel::Never => false,
    };
    Ok(if outcome.errors.is_empty() {
        Status::failed_if(outcome.findings.iter().any(|found| fails(found.finding.level)))
    } else {
        Status::CouldNotRun
    })
}

/// A pass must not stand for something that was not looked at.
fn ensure_it_judged(args: &CheckArgs, outcome: &Outcome, is_empty: bool) -> anyhow::Result<()> {
    let failed = || outcome.omissions.iter().filter(|omission| omission.fails());
    if let Some(unfinished) = failed().find(|omission| omission.severity == Severity::Unfinished) {
        bail!("not everything was rendered: {}", unfinished.reason);
    }
    let broken = listing(BTreeSet::from_iter(failed().map(|omission| &omission.subject)));
    ensure!(
        broken.is_empty(),
        "{broken} did not render; to accept that, use an exclusion or a baseline"
    );
    ensure!(
        outcome.omissions.is_empty() || !args.fail_on_unjudged,
        "something was not judged, and --fail-on-unjudged is set"
    );
    if is_empty && !(args.paths.is_empty() || outcome.has_accepted_set) && outcome.errors.is_empty()
    {
        // A `helm template` that failed upstream in a pipe leaves no object.
        let lack = if outcome.objects == 0 { "Kubernetes object" } else { "workload or budget" };
        let has_remote_set =
            outcome.omissions.iter().any(|omission| omission.severity == Severity::Set);
        let advice = if has_remote_set {
            "; a baseline can accept the sets that were not rendered"
        } else {
            ""
        };
        bail!("nothing was judged: found no {lack} in the input{advice}");
    }
    Ok(())
}

/// Looks in the working directory, and above it as far as the repository's root.
fn find_policy() -> anyhow::Result<Option<PathBuf>> {
    let here = std::env::current_dir()?;
    let root = repository_root(&here);
    let levels_up = root.and_then(|root| here.ancestors().position(|directory| directory == root));
    let mut candidates =
        (0..=levels_up.unwrap_or(0)).map(|up| Path::new(&"../".repeat(up)).join(POLICY_FILE));
    let found = candidates.find(|file| file.symlink_metadata().is_ok());
    if let Some(file) = &found {
        Boundary::around([&*here])
            .admit(file)
            .map_err(|refusal| anyhow!("{}", refusal.of(file)))?;
    }
    Ok(found)
}

fn audit(args: &CheckArgs, judge: Checker) -> anyhow::Result<Outcome> {
    let namespace = args.namespace.as_deref();
    let live = read_cluster(args, judge.engine.policy.kinds, namespace.map(|name| vec![name]))?;
    ensure_namespace_exists(&live, namespace)?;
    Ok(judge.cluster(&live))
}

fn check_files(
    args: &CheckArgs,
    exclusions: &Exclusions,
    judge: Checker,
) -> anyhow::Result<Outcome> {
    let kinds = judge.engine.policy.kinds;
    let inputs = read_inputs(args, exclusions, kinds)?;
    if !args.cluster {
        return Ok(judge.inputs(&inputs));
    }
    let ids = || inputs.iter().flat_map(|input| &input.manifests.objects).map(|object| object.id());
    let namespaces =
        BTreeSet::from_iter(ids().map(|id| &*id.namespace).filter(|it| !it.is_empty()));
    let live = read_cluster(args, kinds, Some(Vec::from_iter(namespaces)))?;
    let stored =
        args.connection.as_json(kinds, ids().filter(|id| live.get(id).is_some()).collect())?;
    Ok(Checker { live: Some((&live, &stored)), ..judge }.inputs(&inputs))
}

fn read_inputs(
    args: &CheckArgs,
    exclusions: &Exclusions,
    kinds: Kinds,
) -> anyhow::Result<Vec<Input>> {
    let given = &args.rendering;
    for file in &given.values {
        file.metadata().with_context(|| format!("cannot read {}", file.display()))?;
    }
    ensure!(
        args.stdin_name.is_none() || args.paths.iter().any(|path| path == Path::new("-")),
        "--stdin-name needs - among the paths"
    );
    let namespace = match &args.namespace {
        Some(name) => name.clone(),
        None if args.cluster => args.connection.access()?.default_namespace(),
        None => "default".to_owned(),
    };
    let rendering = Rendering {
        allows_remote: given.allow_remote,
        time_limit: given.render_timeout,
        total_time_limit: given.total_render_timeout,
        kube_version: given.kube_version.clone(),
        helm_values: given.values.clone(),
        helm_settings: given.set.clone(),
    };
    let options = Options {
        paths: &args.paths,
        kinds,
        namespace,
        exclusions,
        stdin_name: args.stdin_name.clone(),
        rendering: (!given.no_render).then_some(rendering),
    };
    let _spinner = terminal::progress("{spinner} reading and rendering");
    repository::read(&options)
}

fn read_cluster(
    args: &CheckArgs,
    kinds: Kinds,
    namespaces: Option<Vec<&str>>,
) -> anyhow::Result<Inventory> {
    let need = |kind: Kind| match kind.role() {
        Role::Workload(_) if kind.declaration().is_some() => Need::Useful,
        Role::Workload(_) | Role::Budget | Role::Autoscaler => Need::Required,
        _ => Need::Useful,
    };
    args.connection.read(&Listing { kinds, namespaces, need })
}

fn ensure_namespace_exists(live: &Inventory, name: Option<&str>) -> anyhow::Result<()> {
    let Some(name) = name else { return Ok(()) };
    ensure!(
        !live.knows_namespaces() || live.namespace_labels(name).is_some(),
        "there is no namespace `{name}`"
    );
    Ok(())
}

fn namespace_name(name: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if name.is_empty() || !name.chars().all(is_allowed) {
        return Err("a namespace's name has only lower-case letters, digits and '-'");
    }
    Ok(name.to_owned())
}
