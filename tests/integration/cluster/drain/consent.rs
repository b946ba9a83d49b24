//! Harm needs consent: a yes at the terminal, or a flag that names it.

use serde_json::json;

use super::run::{annotated, on_stage, sole_replica};
use crate::cluster::forecast::changes::WEB;
use crate::cluster::forecast::scenario::Scenario;
use crate::support::objects::tolerating_cordon;
use crate::support::process::run;
use crate::support::wait_until;

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn yes_accepts_no_harm_and_the_refusal_prints_the_flags_that_do() {
    on_stage("last-node", Scenario::of(1).deployment(WEB, &[0], json!({})), |stage| {
        let flags = "--accept unschedulable=last-node/web --accept outage=last-node/web";
        for not_enough in ["", " --accept outage=last-node/cart,unschedulable", " --dry-run"] {
            stage.start_drain(not_enough).stops("--accept outage=last-node/web");
        }
        stage.start_drain("").stops(&format!("nothing was changed. To go ahead, add {flags}"));
        assert!(!stage.is_cordoned());
        let dry_run = stage.plane.run("drainable", "drain last-node-0 --dry-run", "").succeeds();
        assert!(dry_run.stderr.contains(flags), "{dry_run:#?}");
        assert_eq!(
            stage.start_drain(&format!(" {flags}")).ends_with(0).workloads("stranded"),
            [WEB]
        );
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn accepting_a_blocker_accepts_no_outage_behind_it() {
    let scenario = Scenario::of(2).workload("StatefulSet", WEB, WEB, &[0], json!({}));
    on_stage("against", scenario.budget(WEB, json!({"minAvailable": 1})), |stage| {
        stage.start_drain("").stops("--accept budget-too-tight=against/web. The drain then waits");
        stage.start_drain("").stops("add --override-budget against/budget-0 instead");
        let run =
            stage.start_drain(" --accept budget-too-tight").waiting("eviction", "budget is shut");
        stage.kubectl("delete poddisruptionbudgets --all");
        assert!(run.stops("--accept outage=against/web").events("evicted").is_empty());
        stage.start_drain(" --accept all").ends_with(0);
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_pinned_pod_whose_siblings_serve_needs_no_consent() {
    let scenario = Scenario::of(3).workload(
        "StatefulSet",
        WEB,
        WEB,
        &[0, 1, 2],
        json!({"nodeSelector": {"index": "0"}}),
    );
    on_stage("pinned", scenario.budget(WEB, json!({"maxUnavailable": 1})), |stage| {
        assert_eq!(stage.start_drain("").ends_with(0).workloads("parked"), [WEB]);
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn only_a_yes_at_the_terminal_drains() {
    on_stage("terminal", Scenario::of(1).deployment(WEB, &[0], tolerating_cordon()), |stage| {
        stage.plane.run("drainable", "drain terminal-0", "y\n").could_not_run("pass --yes");
        let answering = |answer| run(&mut stage.drain_at_terminal(""), answer);
        let declined = answering("\n");
        let was_asked = declined.stdout.contains("[y/N]");
        assert!(declined.status == 1 && was_asked && !stage.is_cordoned(), "{declined:#?}");
        let accepted = answering("y\n").succeeds();
        assert!(accepted.stdout.contains("but 1 replacement came back to it"), "{accepted:#?}");
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_plan_that_changes_at_the_prompt_needs_a_new_yes() {
    on_stage("asks-again", sole_replica(json!({})), |stage| {
        let mut drain = stage.start_command(&mut stage.drain_at_terminal("")).0;
        wait_until("the question", || drain.log().contains("[y/N]"));
        assert!(!drain.log().contains("is disruptive"), "{}", drain.log());
        stage.kubectl("annotate deployment web drainable.io/hand-over=false");
        drain.type_line("y");
        wait_until("a second question", || drain.log().matches("[y/N]").count() == 2);
        drain.type_line("n");
        let has_declined = drain.wait() == 1 && !stage.is_cordoned();
        assert!(has_declined && drain.log().contains("is disruptive"), "{}", drain.log());
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn an_accepted_outage_is_waited_out() {
    let scenario = sole_replica(json!({})).patched(annotated("false"));
    on_stage("waited-out", scenario, |stage| {
        stage.hold_starts(true);
        let run = stage.start_drain(" --accept outage").awaiting_replacement();
        stage.hold_starts(false);
        assert_eq!(run.ends_with(0).workloads("replaced"), [WEB]);
    });
}
