//! Terminals, signals, and an API server that goes away.

use serde_json::json;

use super::run::{kept, on_stage, sole_replica, uids};
use super::tap::{Fault, Tap};
use super::witness::Witness;
use crate::cluster::forecast::changes::WEB;
use crate::cluster::forecast::control_plane;
use crate::cluster::forecast::scenario::Scenario;
use crate::cluster::forecast::stage::Stage;
use crate::support::api::is_ready;
use crate::support::wait_until;

const CTRL_C: &str = "\u{3}";
const CTRL_S: &str = "\u{13}";

fn hung_up(stage: &Stage, signal_flag: &str) -> super::run::Run {
    let program = env!("CARGO_BIN_EXE_drainable");
    let args = format!("{signal_flag} {program} drain {} --yes -o json", stage.drained[0]);
    stage.hold_starts(true);
    let run = stage.start_command(&mut stage.plane.command("env", &args)).awaiting_replacement();
    run.0.signal("HUP");
    run
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_terminal_that_closes_stops_the_drain() {
    on_stage("hangup", sole_replica(json!({})), |stage| {
        hung_up(stage, "--default-signal=HUP").stops("interrupted");
        assert_eq!(stage.settles_at(1).len(), 1);
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn under_nohup_it_does_not() {
    on_stage("nohup", sole_replica(json!({})), |stage| {
        let run = hung_up(stage, "nohup");
        stage.hold_starts(false);
        run.ends_with(0);
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_paused_terminal_does_not_hold_up_the_timeout() {
    on_stage("ctrl-s", sole_replica(json!({})), |stage| {
        stage.hold_starts(true);
        let mut run = stage.start_command(&mut stage.drain_at_terminal(" --yes --timeout=25s"));
        stage.released_pod();
        run.0.press(CTRL_S);
        let run = run.ends_with(1);
        assert!(
            !run.0.log().contains("given-back"),
            "the terminal was not paused: {}",
            run.0.log()
        );
        assert_eq!(stage.settles_at(1).len(), 1);
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn ctrl_c_at_a_resumed_runs_prompt_gives_the_pod_back() {
    on_stage("resumed-prompt", sole_replica(json!({})), |stage| {
        let original = stage.pods();
        stage.hold_starts(true);
        drop(stage.start_drain("").awaiting_replacement());
        stage.hold_starts(false);
        stage.pod_off_the_node(is_ready);
        let mut run = stage.start_command(&mut stage.drain_at_terminal(""));
        wait_until("the question", || run.0.log().contains("[y/N]"));
        run.0.press(CTRL_C);
        run.ends_with(1);
        assert_eq!(uids(&stage.settles_at(1)), uids(&original));
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn the_api_server_may_be_down_between_two_nodes() {
    on_stage("between", Scenario::of(3).deployment(WEB, &[0, 1], json!({})), |stage| {
        let tap = Tap::start(stage.plane, stage.name, Fault::DownAfterFirstNode);
        let run = stage.start(&format!("drain @-0 @-1 --yes -o json{}", tap.flag()));
        let run = run.waiting("api-server", "");
        assert_eq!(run.events("drained").len(), 1);
        tap.recover();
        assert_eq!(run.ends_with(0).events("drained").len(), 2);
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn the_api_server_may_restart_during_a_hand_over() {
    let (mut plane, scenario) = (control_plane(), kept(sole_replica(json!({}))));
    let stage = Stage::build(&plane, "restart", &scenario);
    let witness = Witness::start(&plane.api, stage.name);
    stage.hold_starts(true);
    let run = stage.start_drain("").awaiting_replacement();
    drop(stage);
    plane.kill_api_server();
    let run = run.waiting("api-server", "");
    plane.start_api_server();
    let stage = Stage::new(&plane, "restart", &scenario);
    stage.hold_starts(false);
    run.ends_with(0);
    assert_eq!((stage.settles_at(1).len(), witness.fewest_ready()[WEB]), (0, 1));
}
