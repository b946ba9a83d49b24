//! `drainable explain`.

use anyhow::anyhow;

use super::{Status, terminal};
use crate::policy::Policy;
use crate::report::rule_docs;
use crate::rules::{RULES, rule};
use crate::text::nearest;

#[derive(clap::Args)]
pub struct Args {
    /// A rule id, such as pdb-too-tight
    rule: Option<String>,
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    let policy = Policy::built_in()?;
    match &args.rule {
        None => terminal::print(|out| rule_docs::write_list(out, &policy))?,
        Some(name) => {
            let id = name.parse().map_err(|_| anyhow!(unknown_rule(name)))?;
            terminal::print(|out| rule_docs::write_rule(out, rule(id), &policy))?;
        }
    }
    Ok(Status::Passed)
}

pub fn unknown_rule(name: &str) -> String {
    let closest = nearest(name, RULES.map(|rule| rule.id.as_str())).unwrap_or_default();
    format!("unknown rule `{name}`; did you mean `{closest}`?")
}
