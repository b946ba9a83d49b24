//! Tells admission's refusals from the API server's other errors.
//!
//! A webhook chooses its own status code, and a call to it that fails is a 500. So these go by the
//! words that the API server puts before a webhook's message.

use kube::core::Status;

use crate::forecast::DryRunAnswer;

const POLICY: &str = "ValidatingAdmissionPolicy";

pub fn of_creation<T>(status: &Status, is_as_controller: bool) -> DryRunAnswer<Option<T>> {
    let is_built_in_refusal = matches!(status.code, 403 | 422);
    let may_go_by_user = is_denied_by_webhook(status) || status.message.contains(POLICY);
    if status.reason == "AlreadyExists" && !is_from_admission(status) {
        DryRunAnswer::Admitted(None)
    } else if may_go_by_user && !is_as_controller {
        DryRunAnswer::RefusedToUser(without_generated_name(&status.message))
    } else if is_built_in_refusal || is_from_webhook(status) {
        DryRunAnswer::Refused(without_generated_name(&status.message))
    } else {
        DryRunAnswer::NotTried(status.message.clone())
    }
}

pub fn of_eviction(status: &Status) -> DryRunAnswer<()> {
    // Budgets are consulted after admission, and the forecast has its own account of them.
    let is_from_budget = ["disruption budget", "PodDisruptionBudget", "poddisruptionbudget"]
        .iter()
        .any(|words| status.message.contains(words));
    if is_denied_by_webhook(status) && matches!(status.code, 429 | 500) {
        let has_retry_time = status.details.as_ref().is_some_and(|it| it.retry_after_seconds > 0);
        DryRunAnswer::Delayed { message: status.message.clone(), has_retry_time }
    } else if is_from_admission(status) {
        DryRunAnswer::Refused(status.message.clone())
    } else if is_from_budget {
        DryRunAnswer::Admitted(())
    } else {
        DryRunAnswer::NotTried(status.message.clone())
    }
}

pub fn is_from_admission(status: &Status) -> bool {
    is_from_webhook(status) || status.message.contains(POLICY)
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
