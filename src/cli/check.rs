//! `drainable check`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::ensure;
use clap::ValueEnum;

use super::cluster::{Connection, Listing, Need};
use super::explain::unknown_rule;
use super::{Status, load_policy, terminal};
use crate::engine::{Engine, Finding, unjudged};
use crate::inventory::Inventory;
use crate::manifest::Manifests;
use crate::model::{Kind, Kinds, Object, Role};
use crate::policy::{Level, RuleId};
use crate::report::{self, Report};

#[derive(clap::Args)]
pub struct Args {
    /// Files, directories, or - for standard input. All are judged together
    #[arg(value_name = "PATH", required_unless_present = "cluster")]
    paths: Vec<PathBuf>,
    /// Audit the live cluster, or judge the files as laid over it
    #[arg(long)]
    cluster: bool,
    /// The namespace of objects that name none; with --cluster alone, the one to audit
    #[arg(short, long, value_parser = namespace_name)]
    namespace: Option<String>,
    /// A policy file, or default, audit or strict [default: default]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Show notes too
    #[arg(long)]
    notes: bool,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: CheckFormat,
    /// The lowest level that gives exit status 1
    #[arg(long, value_name = "LEVEL", default_value = "warn")]
    fail_on: FailOnLevel,
    #[command(flatten)]
    connection: Connection,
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

pub fn run(args: &Args) -> anyhow::Result<Status> {
    let Connection { kubeconfig, context } = &args.connection;
    ensure!(
        args.cluster || (kubeconfig.is_none() && context.is_none()),
        "--kubeconfig and --context need --cluster"
    );
    let policy = load_policy(args.policy.as_deref())?;
    let engine = Engine { policy: &policy, floor: Level::Note };
    let manifests = read_manifests(args, policy.kinds)?;
    let mut inventory = if !args.cluster {
        manifests.objects.iter().cloned().collect()
    } else if args.paths.is_empty() {
        let live =
            read_cluster(args, policy.kinds, args.namespace.as_deref().map(|name| vec![name]))?;
        ensure_namespace_exists(&live, args.namespace.as_deref())?;
        live
    } else {
        let namespaces: BTreeSet<&str> =
            manifests.objects.iter().map(|object| &*object.id().namespace).collect();
        read_cluster(
            args,
            policy.kinds,
            Some(namespaces.into_iter().filter(|name| !name.is_empty()).collect()),
        )?
    };
    let is_audit = args.paths.is_empty();
    let findings = if args.cluster && !is_audit {
        engine.judge_overlay(&mut inventory, &manifests.objects)
    } else {
        engine.judge_set(&inventory)
    };
    let unjudged = unjudged(&inventory, |id| is_audit || manifests.defines(id));
    let objects = if is_audit { inventory.objects().count() } else { manifests.objects_read };

    let shows_notes =
        args.notes || args.output == CheckFormat::Json || args.fail_on == FailOnLevel::Note;
    let report = Report::new(
        &findings,
        &unjudged,
        &manifests,
        objects,
        if shows_notes { Level::Note } else { Level::Warn },
        args.connection.kubectl(),
    );
    let write = match args.output {
        CheckFormat::Text => report::text::write,
        CheckFormat::Json => report::json::write,
        CheckFormat::Sarif => report::sarif::write,
        CheckFormat::Github => report::github::write,
    };
    terminal::print(|out| write(out, &report))?;

    let fails = |finding: &Finding| match args.fail_on {
        FailOnLevel::Deny => finding.level >= Level::Deny,
        FailOnLevel::Warn => finding.level >= Level::Warn,
        FailOnLevel::Note => true,
        FailOnLevel::Never => false,
    };
    Ok(if manifests.errors.is_empty() {
        Status::failed_if(findings.iter().any(fails))
    } else {
        Status::CouldNotRun
    })
}

fn read_manifests(args: &Args, kinds: Kinds) -> anyhow::Result<Manifests> {
    let mut manifests = Manifests::new(kinds, args.namespace.as_deref().unwrap_or("default"));
    args.paths.iter().for_each(|path| manifests.add_path(path));
    manifests.errors.iter().for_each(terminal::error);
    manifests.repeats.iter().for_each(terminal::warning);
    for meta in manifests.objects.iter().map(Object::meta) {
        for name in meta.annotations.ignored_rules().filter(|name| name.parse::<RuleId>().is_err())
        {
            terminal::warning(format!("{} ignores an {}", meta.id, unknown_rule(name)));
        }
    }
    // A `helm template` that failed upstream in a pipe must not look like a pass.
    ensure!(
        args.paths.is_empty() || manifests.objects_read > 0 || !manifests.errors.is_empty(),
        "found no Kubernetes object in the input"
    );
    Ok(manifests)
}

fn read_cluster(
    args: &Args,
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
