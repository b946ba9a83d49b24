//! The decisions, as tables. Each row changes one thing about a state, and gives the next step.

use std::time::Duration;

use Awaited::*;
use BudgetStance::*;
use Impasse::*;
use Readiness::{Available, Finished, Ready, Unready};
use Step::*;

use super::{Readiness, Turn, *};

type Row = (&'static str, fn(&mut State, &mut WorkloadPlan), Step);

const TOO_LONG: Duration = DEFAULT_READY_TIMEOUT.saturating_add(Duration::from_secs(1));
const POD: LeavingPod = LeavingPod { readiness: Available, budget: Open, release: None };

fn check(base: &State, rows: &[Row]) {
    for (name, change, expected) in rows {
        let cautious = WorkloadPlan::cautious(DEFAULT_READY_TIMEOUT);
        let mut plan = WorkloadPlan { hand_over: HandOver::IfNeeded, ..cautious };
        let mut state = base.clone();
        change(&mut state, &mut plan);
        assert_eq!(next_step(&state, &plan), *expected, "{name}");
    }
}

fn with_available(available: u32, pod: LeavingPod) -> State {
    State { pods: vec![pod], available, allows_hand_over: true, ..State::default() }
}

fn released(victim: Option<Readiness>) -> LeavingPod {
    LeavingPod {
        release: Some(Released { victim, is_scaled_down: false, is_rolling: false }),
        ..POD
    }
}

fn release_of(state: &mut State) -> &mut Released {
    state.pods[0].release.as_mut().unwrap()
}

fn refusal(is_retry_due: bool, is_final: bool) -> Option<EvictionRefusal> {
    Some(EvictionRefusal { is_retry_due, is_final })
}

#[test]
#[rustfmt::skip]
fn a_pod_with_siblings() {
    check(&with_available(2, POD), &[
        ("nothing in the way", |_, _| {}, Evict(0)),
        ("an open budget needs no replacement first", |s, _| s.missing = 1, Evict(0)),
        ("another run", |s, _| s.is_claimed = true, Wait(OtherRun)),
        ("its sibling is about to be deleted", |s, _| s.surplus = 1, Wait(Controller)),
        ("the controller does not act", |s, _| (s.surplus, s.waited) = (1, SETTLE_TIME), Evict(0)),
        ("enough siblings stay", |s, _| (s.surplus, s.available) = (1, 3), Evict(0)),
        ("it follows another workload", |s, _| s.turn = Turn::Later, Wait(Awaited::Turn)),
        ("it has room", |s, _| s.turn = Turn::RoomIsScarce, Evict(0)),
        ("it has none", |s, p| (s.turn, p.stranded) = (Turn::RoomIsScarce, 1), Wait(Awaited::Turn)),
        ("unready pods go first", |s, _| s.pods.push(LeavingPod { readiness: Unready, ..POD }), Evict(1)),
        ("then those with an open budget", |s, _| s.pods.insert(0, LeavingPod { budget: Shut, ..POD }), Evict(1)),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_pod_under_a_budget_without_room() {
    check(&with_available(2, LeavingPod { budget: Shut, ..POD }), &[
        ("shut", |_, _| {}, Release(0)),
        ("a replacement is owed", |s, _| s.missing = 1, Wait(Replacement)),
        ("and never comes", |s, _| (s.missing, s.waited) = (1, TOO_LONG), Stop(NotReplaced)),
        ("refilling", |s, _| s.pods[0].budget = Refilling, Wait(Replacement)),
        ("its owners object", |s, _| s.allows_hand_over = false, Evict(0)),
        ("the plan rules it out", |_, p| p.hand_over = HandOver::Never, Evict(0)),
        ("unready", |s, _| s.pods[0].readiness = Unready, Evict(0)),
        ("unready on a dead node", |s, p| (s.pods[0].readiness, p.hand_over) = (Unready, HandOver::Planned), Release(0)),
        ("a hand-over beats an override", |s, _| s.pods[0].budget = Overridden, Release(0)),
        ("overridden", |s, _| (s.pods[0].budget, s.allows_hand_over) = (Overridden, false), Delete(0)),
        ("one at a time", |s, _| (s.pods[0].budget, s.allows_hand_over, s.missing) = (Overridden, false, 1), Wait(Replacement)),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_last_available_pod() {
    check(&with_available(1, POD), &[
        ("it can be handed over", |_, _| {}, Release(0)),
        ("even if an outage is accepted", |_, p| p.may_go_down = true, Release(0)),
        ("ready and not yet available", |s, _| (s.pods[0].readiness, s.available) = (Ready, 0), Release(0)),
        ("a sibling is starting", |s, _| s.is_starting = true, Wait(Replacement)),
        ("a replacement is owed", |s, p| (s.missing, p.may_go_down) = (1, true), Wait(Replacement)),
        ("nobody wants it", |s, _| s.is_unwanted = true, Evict(0)),
    ]);
    check(&State { allows_hand_over: false, ..with_available(1, POD) }, &[
        ("the plan showed the outage", |_, p| p.may_go_down = true, Evict(0)),
        ("it did not", |_, _| {}, Wait(Sibling)),
        ("and no sibling comes", |s, _| s.waited = SETTLE_TIME, Stop(UnplannedOutage)),
        ("an override accepts no outage", |s, _| (s.pods[0].budget, s.waited) = (Overridden, SETTLE_TIME), Stop(UnplannedOutage)),
        ("its budget could open under the request", |s, _| (s.pods[0].budget, s.waited) = (Shut, TOO_LONG), Wait(Budget)),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_workload_with_no_available_pod() {
    check(&with_available(0, LeavingPod { readiness: Unready, ..POD }), &[
        ("it may be a flap", |_, _| {}, Wait(Awaited::Readiness)),
        ("it is not", |s, _| s.waited = SETTLE_TIME, Evict(0)),
        ("it has finished", |s, _| s.pods[0].readiness = Finished, Evict(0)),
        ("its outage is accepted", |_, p| p.may_go_down = true, Evict(0)),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_refused_eviction() {
    check(&with_available(2, POD), &[
        ("before Retry-After", |s, _| s.refusal = refusal(false, false), Wait(Retry)),
        ("after it", |s, _| s.refusal = refusal(true, false), Evict(0)),
        ("for as long as it takes", |s, _| (s.refusal, s.waited) = (refusal(true, false), TOO_LONG), Evict(0)),
        ("unless it is final", |s, _| (s.refusal, s.waited) = (refusal(true, true), TOO_LONG), Stop(Refused)),
        ("or keeps a pod released", |s, _| (s.pods[0], s.refusal, s.waited) = (released(None), refusal(true, false), TOO_LONG), Stop(Refused)),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_released_pod() {
    check(&with_available(2, released(Some(Available))), &[
        ("its replacement is available", |_, _| {}, Evict(0)),
        ("it goes before any other", |s, _| s.pods.insert(0, LeavingPod { readiness: Unready, ..POD }), Evict(1)),
        ("a sibling is no replacement", |s, _| s.missing = 1, Wait(Replacement)),
        ("its replacement never comes", |s, _| (s.missing, s.waited) = (1, TOO_LONG), Stop(NotReplaced)),
        ("it is the last, and nothing is owed", |s, _| (s.available, s.waited) = (1, SETTLE_TIME), Stop(UnplannedOutage)),
        ("scaled down", |s, _| release_of(s).is_scaled_down = true, Evict(0)),
        ("scaled below its budget", |s, _| (release_of(s).is_scaled_down, s.pods[0].budget) = (true, Shut), GiveBack(0)),
    ]);
}

#[test]
#[rustfmt::skip]
fn giving_a_pod_back() {
    check(&State { is_called_off: true, ..with_available(1, released(Some(Unready))) }, &[
        ("an unready replacement goes", |_, _| {}, GiveBack(0)),
        ("so does one that is not yet available", |s, _| release_of(s).victim = Some(Ready), GiveBack(0)),
        ("there is none", |s, _| release_of(s).victim = None, GiveBack(0)),
        ("its ReplicaSet is at 0", |s, _| release_of(s).victim = Some(Available), Stop(StillNeeded)),
        ("and another pod serves", |s, _| (release_of(s).victim, s.available) = (Some(Available), 2), GiveBack(0)),
        ("which its budget needs too", |s, _| (release_of(s).victim, s.available, s.pods[0].budget) = (Some(Available), 2, Shut), Stop(StillNeeded)),
        ("its Deployment is at 0", |s, _| (release_of(s).victim, s.is_unwanted) = (Some(Available), true), GiveBack(0)),
        ("a rollout may take its ReplicaSet to 0", |s, _| release_of(s).is_rolling = true, Wait(Controller)),
        ("and does not rest", |s, _| (release_of(s).is_rolling, s.waited) = (true, SETTLE_TIME), Stop(StillNeeded)),
        ("another run", |s, _| s.is_claimed = true, Wait(OtherRun)),
        ("only a claim is left", |s, _| (s.pods, s.is_claimed) = (Vec::new(), true), Wait(OtherRun)),
        ("nothing is evicted", |s, _| s.pods[0] = POD, Done),
    ]);
}

#[test]
#[rustfmt::skip]
fn an_empty_node() {
    check(&State::default(), &[
        ("all is replaced", |_, _| {}, Done),
        ("a pod is terminating", |s, _| (s.has_terminating_pods, s.waited) = (true, TOO_LONG), Wait(Termination)),
        ("a replacement is owed", |s, _| s.missing = 1, Wait(Replacement)),
        ("and never comes", |s, _| (s.missing, s.waited) = (1, TOO_LONG), Stop(NotReplaced)),
    ]);
}
