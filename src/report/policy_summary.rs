//! What a policy comes to, once it is laid over its profile.

use std::io::{self, Write};

use anstyle::Style;

use crate::engine::AtAdmission;
use crate::policy::{Policy, Tolerations};
use crate::rules::{RULES, Rule};
use crate::text::plain;

const BOLD: Style = Style::new().bold();

pub fn write(out: &mut dyn Write, policy: &Policy) -> io::Result<()> {
    write_levels(out, policy, &RULES)?;
    writeln!(out, "\nenforce: {}", policy.enforce)?;
    writeln!(out, "denyAcrossObjects: {}", policy.deny_across_objects)?;
    writeln!(out, "refuseExistingWorkloads: {}", policy.refuse_existing_workloads)?;
    writeln!(out, "clusterOperators:")?;
    for conditions in &policy.cluster_operators {
        writeln!(out, "    {}", plain(&conditions.to_string()))?;
    }
    writeln!(out, "tolerations: {}", describe(policy.base_tolerations))?;
    for (settings, conditions) in policy.toleration_exceptions() {
        writeln!(out, "    {} for {}", describe(settings), plain(&conditions.to_string()))?;
    }
    Ok(())
}

pub fn write_levels(out: &mut dyn Write, policy: &Policy, rules: &[&Rule]) -> io::Result<()> {
    writeln!(out, "{BOLD}{:<25}  LEVEL  AT ADMISSION{BOLD:#}", "RULE")?;
    for rule in rules {
        let level = policy.base_level(rule.id);
        let at_admission = AtAdmission::of(level, rule.needs(), policy).describe();
        writeln!(out, "{:<25}  {level:<5}  {at_admission}", rule.id)?;
        for (level, conditions) in policy.exceptions(rule.id) {
            writeln!(out, "    {level} for {}", plain(&conditions.to_string()))?;
        }
    }
    Ok(())
}

fn describe(
    Tolerations { not_ready_seconds, unreachable_seconds, templates }: Tolerations,
) -> String {
    let target = if templates { "pods and templates" } else { "pods" };
    format!("not ready {not_ready_seconds} s, unreachable {unreachable_seconds} s, on {target}")
}
