//! Tells admission's refusals from the API server's other errors.
//!
//! A webhook chooses its own status code, and a call to it that fails is a 500. So these go by the
//! words that the API server puts before a webhook's message.

use kube::core::Status;

use crate::forecast::Answer;

pub fn of_creation<T>(status: &Status) -> Answer<T> {
    let is_built_in_refusal = matches!(status.code, 403 | 422);
    if is_built_in_refusal || is_from_webhook(status) {
        Answer::Refused(without_generated_name(&status.message))
    } else {
        Answer::NotTried(status.message.clone())
    }
}

pub fn of_eviction(status: &Status) -> Answer<()> {
    // Budgets are consulted after admission, and the forecast has its own account of them.
    let is_from_budget = ["disruption budget", "PodDisruptionBudget", "poddisruptionbudget"]
        .iter()
        .any(|words| status.message.contains(words));
    if is_denied_by_webhook(status) && matches!(status.code, 429 | 500) {
        Answer::Delayed(status.message.clone())
    } else if is_from_admission(status) {
        Answer::Refused(status.message.clone())
    } else if is_from_budget {
        Answer::Admitted(())
    } else {
        Answer::NotTried(status.message.clone())
    }
}

pub fn is_from_admission(status: &Status) -> bool {
    is_from_webhook(status) || status.message.contains("ValidatingAdmissionPolicy")
}

/// Whether a webhook was reached, and said no.
pub fn is_denied_by_webhook(Status { message, .. }: &Status) -> bool {
    message.contains("admission webhook \"") && message.contains("\" denied the request")
}

fn is_from_webhook(Status { message, .. }: &Status) -> bool {
    let names_webhook =
        message.contains("admission webhook \"") || message.contains("failed calling webhook \"");
    names_webhook && !message.ends_with("does not support dry run")
}

/// `pods "web-x7k2p" is forbidden: …` names a pod that never existed, and differs on each run.
fn without_generated_name(message: &str) -> String {
    let rest = message.strip_prefix("pods \"").and_then(|rest| rest.split_once("\" "));
    rest.map_or_else(|| message.to_owned(), |(_, rest)| format!("the pod {rest}"))
}
