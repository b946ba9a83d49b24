//! What may keep a pod from going.

use crate::forecast::cluster::{Fate, Unread, World};
use crate::forecast::question::Verdict::{Clean, Unknown};
use crate::forecast::question::{Code, DryRunAnswer, Question};
use crate::forecast::simulation::Simulation;
use crate::forecast::verdicts::delays::QUOTE_CHARS;
use crate::forecast::verdicts::outcome::Reason;
use crate::forecast::verdicts::refusals::{by_operator, unread_advice};
use crate::model::{PodWrite, PreStop, Workload};
use crate::policy::OperatorEffect;
use crate::scheduling::{Budgets, NodeRules, PodId};
use crate::text::{clip, listing, spoken};

/// With this much grace, a hook is meant to wait for something.
const LONG_GRACE_SECONDS: u64 = 3600;

/// Its code, its message, and what would settle it.
pub type Doubt = (Code, String, String);

pub fn about(simulation: &Simulation, pod: PodId) -> impl Iterator<Item = Reason> {
    let checks = [untried, slow_hook, hot_loop, lagging_budget, unread_operator];
    let doubts = checks.into_iter().filter_map(move |check| check(simulation, pod));
    let undecided = simulation.operator_state(pod, OperatorEffect::Unknown).ok().flatten();
    let effect = "it is not known whether its eviction will pass";
    doubts
        .map(move |(code, message, fix)| simulation.reason((Unknown, code), pod, message, fix))
        .chain(delayed(simulation, pod))
        .chain(undecided.map(|finding| by_operator(simulation, pod, Unknown, effect, finding)))
}

/// One that holds a stopped pod already is no doubt, but a cause.
pub fn finalizer(world: &World, question: &Question, pod: &Workload) -> Option<Doubt> {
    let is_awaited = question.drainer.awaits_finalizers()
        && question.flags.skip_wait_for_delete.is_none()
        && !pod.meta.is_held_by_finalizer();
    let names =
        listing(pod.meta.foreign_finalizers().filter(|it| !world.policy.trusted.has_finalizer(it)));
    (is_awaited && !names.is_empty()).then(|| {
        let message = format!("the drain waits until something removes the finalizer {names} from its pod");
        let fix = "check that its controller is running, and list it under trusted.finalizers in the policy";
        (Code::Finalizer, message, fix.to_owned())
    })
}

/// What would let the pod be rehearsed, or be trusted without that.
pub fn rehearsal_advice<T>(answer: Option<&DryRunAnswer<T>>) -> String {
    let trust = "or list it under trusted.admission in the policy";
    match answer {
        Some(DryRunAnswer::NotTried(cause)) => {
            format!("let the rehearsal through ({}), {trust}", clip(cause, QUOTE_CHARS))
        }
        _ => format!("forecast the live cluster, which rehearses it, {trust}"),
    }
}

fn untried(simulation: &Simulation, pod: PodId) -> Option<Doubt> {
    let (world, original) = (simulation.world, &simulation.world.pods[pod]);
    let answer = original.answers.and_then(|answers| answers.eviction.as_ref());
    if answer.is_some_and(|answer| !matches!(answer, DryRunAnswer::NotTried(_))) {
        return None;
    }
    // An operator's pod is left out of a rehearsal. What also judges new pods is a general policy
    // engine, for which the other pods' evictions stand in.
    let is_left_out = original.answers.is_some() && answer.is_none();
    let reviewer = world.reviewers.iter().find(|reviewer| {
        reviewer.reviews(PodWrite::Eviction, original.object, world.inventory)
            && !(is_left_out && reviewer.covers(PodWrite::Creation))
            && !world.policy.trusted.has_admission(reviewer.name())
    })?;
    let message = format!("{} judges its eviction, which was not tried", reviewer.title());
    let fix = match is_left_out {
        true => "list it under trusted.admission in the policy. An operator's pod is not safe to rehearse".to_owned(),
        false => rehearsal_advice(answer),
    };
    Some((Code::UntriedEviction, message, fix))
}

/// Other drainers count as refused. Ours asks again, and trusts a webhook that says when.
fn delayed(simulation: &Simulation, pod: PodId) -> Option<Reason> {
    let answer = simulation.world.pods[pod].answers?.eviction.as_ref()?;
    let DryRunAnswer::Delayed { message, has_retry_time } = answer else { return None };
    simulation.question.is_ours().then(|| {
        let verdict = if *has_retry_time { Clean } else { Unknown };
        let message =
            format!("a webhook refuses its eviction for now: {}", clip(message, QUOTE_CHARS));
        simulation.reason(
            (verdict, Code::EvictionRefused),
            pod,
            message,
            "meet the webhook's condition first",
        )
    })
}

fn slow_hook(simulation: &Simulation, pod: PodId) -> Option<Doubt> {
    let (question, object) = (simulation.question, simulation.world.pods[pod].object);
    let grace =
        question.flags.grace_seconds.unwrap_or_else(|| question.drainer.grace_seconds(object));
    let has_limit = question.timeout.is_some() || question.drainer.platform().is_some();
    (object.spec.pre_stop == PreStop::Other && grace >= LONG_GRACE_SECONDS && !has_limit).then(
        || {
            let message = format!("its preStop hook may run for up to {}", spoken(grace));
            (
                Code::SlowHook,
                message,
                "shorten its terminationGracePeriodSeconds, or allow for that time with --timeout"
                    .to_owned(),
            )
        },
    )
}

fn hot_loop(simulation: &Simulation, pod: PodId) -> Option<Doubt> {
    let pod = &simulation.world.pods[pod];
    let may_return =
        pod.fate == Fate::Replaced && NodeRules::of(&pod.as_replaced().spec).tolerates_cordon();
    (may_return && simulation.question.drainer.lists_again()).then(|| {
        let message =
            "it tolerates the cordon, so its replacements may keep coming back to be evicted";
        (
            Code::HotLoop,
            message.to_owned(),
            "stop tolerating node.kubernetes.io/unschedulable".to_owned(),
        )
    })
}

/// Our own drain counts the pods itself, and waits for the status.
fn lagging_budget(simulation: &Simulation, pod: PodId) -> Option<Doubt> {
    let world = simulation.world;
    let Budgets::One(index) = world.pods[pod].budgets else { return None };
    let (pdb, is_ours) = (&world.budget_states[index], simulation.question.is_ours());
    (!is_ours && pdb.status_lags(&world.pods)).then(|| {
        let name = pdb.budget.meta.id.short();
        let message =
            format!("the status of {name} allows no eviction, though enough of its pods are ready");
        (
            Code::BudgetLags,
            message,
            "look again in a minute. If it lasts, see the budget's conditions".to_owned(),
        )
    })
}

fn unread_operator(simulation: &Simulation, pod: PodId) -> Option<Doubt> {
    let Unread(kind) = simulation.operator_state(pod, OperatorEffect::RefusesEviction).err()?;
    let message = format!("its operator may refuse the eviction, and its {kind} is not known");
    Some((Code::UntriedEviction, message, unread_advice(kind)))
}
