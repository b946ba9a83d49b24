//! `--accept`: consent to a cause, by name.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use strum::IntoEnumIterator;

use crate::forecast::{Code, Reason, Verdict};
use crate::inventory::WorkloadId;
use crate::text::{nearest, shell_word};

/// For a cause with more workloads, the advice is to accept it for all.
const MOST_NAMED: usize = 10;

#[derive(Debug, Clone, PartialEq)]
pub enum Acceptance {
    All,
    Cause(Code),
    CauseOf { code: Code, namespace: String, name: String },
}

impl Acceptance {
    pub fn covers(&self, cause: Code, workload: &WorkloadId) -> bool {
        match self {
            Self::All => true,
            Self::Cause(code) => *code == cause,
            Self::CauseOf { code, namespace, name } => {
                *code == cause && workload.namespace == namespace && workload.name == name
            }
        }
    }

    /// The flags that would accept these reasons, as a shell takes them.
    pub fn flags_for(reasons: &[&Reason]) -> Vec<String> {
        let mut by_code: BTreeMap<Code, BTreeSet<String>> = BTreeMap::new();
        for reason in reasons {
            by_code.entry(reason.code).or_default().insert(reason.workload.qualified_name());
        }
        let flags = |(code, workloads): (Code, BTreeSet<String>)| match code {
            Code::OwnerlessPod => vec!["--force".to_owned()],
            Code::EmptyDir => vec!["--delete-emptydir-data".to_owned()],
            _ if workloads.len() > MOST_NAMED => vec![format!("--accept {code}")],
            _ => workloads.iter().map(|workload| Self::flag(code, workload)).collect(),
        };
        by_code.into_iter().flat_map(flags).collect()
    }

    pub fn flag(code: Code, workload: &str) -> String {
        format!("--accept {}", shell_word(&format!("{code}={workload}")))
    }

    /// How to get past these reasons, in sentences.
    pub fn advice_on(reasons: &[&Reason]) -> String {
        let mut advice = format!("To go ahead, add {}", Self::flags_for(reasons).join(" "));
        let blockers = reasons.iter().filter(|reason| {
            reason.verdict == Verdict::Blocked
                && !matches!(reason.code, Code::OwnerlessPod | Code::EmptyDir)
        });
        if blockers.clone().next().is_some() {
            advice += ". The drain then waits until someone removes what blocks it";
        }
        let too_tight = blockers.filter(|reason| reason.code == Code::BudgetTooTight);
        let overrides: BTreeSet<String> = (too_tight.filter_map(|reason| reason.budget.as_ref()))
            .map(|budget| format!("--override-budget {}", shell_word(&budget.qualified_name())))
            .collect();
        if (1..=MOST_NAMED).contains(&overrides.len()) {
            let flags = Vec::from_iter(overrides).join(" ");
            advice += &format!(". To delete pods in spite of their budget, add {flags} instead");
        }
        advice
    }
}

impl FromStr for Acceptance {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "all" {
            return Ok(Self::All);
        }
        let (code, workload) = text.split_once('=').map_or((text, None), |(a, b)| (a, Some(b)));
        let code = code.parse().map_err(|_| {
            let closest = nearest(code, Code::iter().map(Into::into)).unwrap_or_default();
            format!("`{code}` is no cause's code; did you mean `{closest}`?")
        })?;
        match workload.map(|workload| workload.split_once('/')) {
            None => Ok(Self::Cause(code)),
            // A node has no namespace.
            Some(None) if [Code::NodeUnreachable, Code::IncompleteInput].contains(&code) => {
                let name = workload.unwrap_or_default().to_owned();
                Ok(Self::CauseOf { code, namespace: String::new(), name })
            }
            Some(Some((namespace, name))) if !namespace.is_empty() && !name.is_empty() => {
                Ok(Self::CauseOf { code, namespace: namespace.to_owned(), name: name.to_owned() })
            }
            Some(_) => Err(format!("name the workload as in {code}=NAMESPACE/NAME")),
        }
    }
}
