//! The rules' own documentation, for the terminal and for `docs/rules.md`.

use std::io::{self, Write};

use anstyle::Style;

use crate::policy::Policy;
use crate::rules::{Needs, RULES, Rule};

const BOLD: Style = Style::new().bold();

pub fn write_list(out: &mut dyn Write, policy: &Policy) -> io::Result<()> {
    for Rule { id, summary, .. } in RULES {
        writeln!(out, "{BOLD}{id:<25}{BOLD:#}  {:<4}  {summary}", policy.base_level(*id))?;
    }
    writeln!(out, "\nRun `drainable explain RULE` for the reason and examples.")
}

/// Markdown, which reads well in a terminal too.
pub fn write_rule(out: &mut dyn Write, rule: &Rule, policy: &Policy) -> io::Result<()> {
    let Rule { id, summary, why, bad, good, .. } = rule;
    let at_admission = match rule.needs() {
        Needs::Object => "At admission it needs only the object written.",
        Needs::Neighbours => {
            "At admission it needs `--cluster`, and denies only with `denyAcrossObjects`."
        }
        Needs::WholeSet => "It is silent at admission.",
    };
    let level = format!("Default level: `{}`. {at_admission}", policy.base_level(*id));
    let [summary, why, level] = [summary, why, level.as_str()].map(|text| textwrap::fill(text, 80));
    writeln!(out, "## {id}\n\n{summary}\n\n{why}\n\n{level}\n")?;
    writeln!(out, "Bad:\n\n```yaml{bad}```\n\nGood:\n\n```yaml{good}```")
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTRODUCTION: &str = include_str!("rule_docs_intro.md");

    #[test]
    fn the_reference_is_current() {
        let policy = crate::testing::policy("");
        let mut page =
            format!("{INTRODUCTION}\n| Rule | Default | Fires when |\n| --- | --- | --- |\n")
                .into_bytes();
        for Rule { id, summary, .. } in RULES {
            writeln!(page, "| [`{id}`](#{id}) | {} | {summary} |", policy.base_level(*id)).unwrap();
        }
        for rule in RULES {
            writeln!(page).unwrap();
            write_rule(&mut page, rule, &policy).unwrap();
        }
        crate::testing::assert_generated("docs/rules.md", &String::from_utf8(page).unwrap());
    }
}
