//! The decision.

use std::time::Duration;

use super::{BudgetStance, HandOver, LeavingPod, Readiness, Released, State, Turn, WorkloadPlan};

/// How long something that is usually over in a moment is waited for: a readiness flap, or a
/// controller that has yet to act.
pub const SETTLE_TIME: Duration = Duration::from_secs(15);

/// The numbers are indexes into `State::pods`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step {
    Evict(usize),
    /// In spite of its budget.
    Delete(usize),
    /// Take it from its ReplicaSet, which then starts a replacement beside it.
    Release(usize),
    GiveBack(usize),
    Wait(Awaited),
    Done,
    Stop(Impasse),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Awaited {
    Replacement,
    Termination,
    /// The time to ask for a refused eviction again.
    Retry,
    /// A shut budget, behind which an outage waits.
    Budget,
    /// Any other pod, since this one is the last that is available.
    Sibling,
    /// The only pod is unready, which may be a flap.
    Readiness,
    /// Its controller is removing pods.
    Controller,
    OtherRun,
    Turn,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Impasse {
    NotReplaced,
    Refused,
    /// Going on would be an outage that the plan did not show.
    UnplannedOutage,
    /// Giving the pod back would cost a pod that the workload or its budget needs.
    StillNeeded,
}

pub fn next_step(state: &State, plan: &WorkloadPlan) -> Step {
    match state.next_pod() {
        Some((index, pod)) if state.is_called_off => undo(state, index, pod),
        Some((index, pod)) => match reason_to_pause(state, plan, pod) {
            Some(awaited) => Step::Wait(awaited),
            None => move_pod(state, plan, index, pod),
        },
        // What a killed run has left on a pod is taken off too, once it has expired.
        None if state.is_called_off && state.is_claimed => Step::Wait(Awaited::OtherRun),
        None if state.is_called_off => Step::Done,
        None if state.has_terminating_pods => Step::Wait(Awaited::Termination),
        None if state.missing > 0 => await_replacement(state, plan),
        None => Step::Done,
    }
}

/// What has to pass before the state can be trusted, or the plan's order allows a move.
fn reason_to_pause(state: &State, plan: &WorkloadPlan, pod: &LeavingPod) -> Option<Awaited> {
    let has_turn = match state.turn {
        Turn::Now => true,
        Turn::RoomIsScarce => state.pods.len() > plan.stranded as usize,
        Turn::Later => false,
    };
    let may_settle = state.waited < SETTLE_TIME && !state.is_unwanted;
    let may_be_flap =
        pod.readiness == Readiness::Unready && state.spare_after(pod.readiness).is_none();
    let may_lose_siblings =
        state.spare_after(pod.readiness).is_some_and(|spare| spare < state.surplus);
    if state.is_claimed {
        Some(Awaited::OtherRun)
    } else if !has_turn && pod.release.is_none() {
        Some(Awaited::Turn)
    } else if may_settle && may_be_flap && !plan.may_go_down {
        Some(Awaited::Readiness)
    } else if may_settle && may_lose_siblings && pod.is_serving() {
        Some(Awaited::Controller)
    } else {
        None
    }
}

fn move_pod(state: &State, plan: &WorkloadPlan, index: usize, pod: &LeavingPod) -> Step {
    let is_last =
        pod.is_serving() && !state.is_unwanted && state.spare_after(pod.readiness).is_none();
    let is_held = is_last || pod.budget != BudgetStance::Open;
    if let Some(release) = pod.release
        && release.is_scaled_down
        && is_held
        && is_safe_to_give_back(state, pod, release)
    {
        return Step::GiveBack(index);
    }
    let awaits_replacement = (state.missing > 0 && (is_held || pod.release.is_some()))
        || (state.is_starting && is_last)
        || pod.budget == BudgetStance::Refilling;
    if awaits_replacement {
        return await_replacement(state, plan);
    }
    if is_held && may_release(state, plan, pod) {
        return Step::Release(index);
    }
    let is_outage = is_last && !plan.may_go_down;
    match pod.budget {
        BudgetStance::Shut if is_outage && pod.release.is_none() => Step::Wait(Awaited::Budget),
        _ if is_outage && state.waited < SETTLE_TIME => Step::Wait(Awaited::Sibling),
        _ if is_outage => Step::Stop(Impasse::UnplannedOutage),
        BudgetStance::Overridden => Step::Delete(index),
        // A shut budget is asked too. An operator's webhook may act on the request.
        _ => evict(state, plan, index, pod),
    }
}

fn may_release(state: &State, plan: &WorkloadPlan, pod: &LeavingPod) -> bool {
    let is_in_plan = match plan.hand_over {
        HandOver::Never => false,
        HandOver::IfNeeded => pod.is_serving(),
        HandOver::Planned => true,
    };
    is_in_plan && state.allows_hand_over && pod.release.is_none()
}

/// A refusal is retried for as long as kubectl would, unless it is final, keeps a pod released, or was
/// to be lifted by an operator.
fn evict(state: &State, plan: &WorkloadPlan, index: usize, pod: &LeavingPod) -> Step {
    let Some(refusal) = state.refusal else { return Step::Evict(index) };
    let has_limit = refusal.is_final || pod.release.is_some() || plan.awaits_operator;
    if has_limit && state.waited > plan.ready_timeout {
        Step::Stop(Impasse::Refused)
    } else if refusal.is_retry_due {
        Step::Evict(index)
    } else {
        Step::Wait(Awaited::Retry)
    }
}

fn await_replacement(state: &State, plan: &WorkloadPlan) -> Step {
    if state.waited > plan.ready_timeout {
        Step::Stop(Impasse::NotReplaced)
    } else {
        Step::Wait(Awaited::Replacement)
    }
}

fn undo(state: &State, index: usize, pod: &LeavingPod) -> Step {
    let Some(release) = pod.release else { return Step::Done };
    let may_settle = state.waited < SETTLE_TIME;
    if state.is_claimed {
        Step::Wait(Awaited::OtherRun)
    } else if may_settle && state.surplus > 0 {
        Step::Wait(Awaited::Controller)
    } else if is_safe_to_give_back(state, pod, release) {
        Step::GiveBack(index)
    } else if may_settle && release.is_rolling {
        Step::Wait(Awaited::Controller)
    } else {
        Step::Stop(Impasse::StillNeeded)
    }
}

fn is_safe_to_give_back(state: &State, pod: &LeavingPod, release: Released) -> bool {
    let can_lose = |victim: Readiness| {
        let budget_allows = pod.budget == BudgetStance::Open || release.is_scaled_down;
        match victim {
            Readiness::Finished | Readiness::Unready => true,
            Readiness::Ready => state.spare_after(victim).is_some(),
            Readiness::Available => state.spare_after(victim).is_some() && budget_allows,
        }
    };
    let itself = release.is_rolling.then_some(pod.readiness);
    state.is_unwanted || release.victim.into_iter().chain(itself).all(can_lose)
}
