//! `drainable explain`.

use std::path::PathBuf;

use anyhow::anyhow;

use super::{Status, load_policy, terminal};
use crate::policy::RuleId;
use crate::report::{policy_summary, rule_docs};
use crate::rules::{rule, unknown_rule};

#[derive(clap::Args)]
pub struct ExplainArgs {
    /// A rule id, such as pdb-too-tight
    rule: Option<String>,
    /// Show the levels in force under a policy file, or under default, audit or strict
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
}

pub fn run(args: &ExplainArgs) -> anyhow::Result<Status> {
    let policy = load_policy(args.policy.as_deref())?;
    let parse = |name: &String| name.parse::<RuleId>().map_err(|_| anyhow!(unknown_rule(name)));
    let chosen = args.rule.as_ref().map(parse).transpose()?;
    terminal::print(|out| match (chosen, args.policy.is_some()) {
        (None, false) => rule_docs::write_list(out, &policy),
        (Some(id), false) => rule_docs::write_rule(out, rule(id), &policy),
        (None, true) => policy_summary::write(out, &policy),
        (Some(id), true) => policy_summary::write_levels(out, &policy, &[rule(id)]),
    })?;
    Ok(Status::Passed)
}
