//! The flags that say what to move, how, and what to wait for.

use serde_json::{Value, json};

use super::run::{holdable, kept, on_stage, sole_replica};
use super::witness::Witness;
use crate::cluster::forecast::changes::{Change, WEB};
use crate::cluster::forecast::scenario::Scenario;
use crate::support::ATTACHMENTS;
use crate::support::api::pod_path;

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn force_and_empty_dir_mean_what_they_mean_to_kubectl() {
    let scenario = Scenario::of(2)
        .deployment(WEB, &[0], json!({"volumes": [{"name": "cache", "emptyDir": {}}]}))
        .workload("Pod", "bare", "bare", &[0], json!({}))
        .workload("DaemonSet", "agent", "agent", &[0, 1], json!({}));
    on_stage("flags", scenario, |stage| {
        stage.start_drain("").stops("add --force --delete-emptydir-data");
        stage.start_drain(" --force").stops("changed. To go ahead, add --delete-emptydir-data");
        stage.start_drain(" --delete-emptydir-data").stops("changed. To go ahead, add --force");
        let plan = stage.plane.run("drainable", "drain flags-0 --dry-run", "").stdout;
        assert!(
            plan.contains("Data that is deleted") && plan.contains("flags/web (cache)"),
            "{plan}"
        );
        assert!(!stage.is_cordoned());
        stage.start_drain(" --force --delete-emptydir-data --ignore-daemonsets").ends_with(0);
        assert_eq!(stage.settles_at(3)[0]["metadata"]["labels"]["workload"], "agent");
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_pod_selector_and_a_grace_period_are_as_for_kubectl() {
    let scenario = sole_replica(json!({})).workload("Pod", "bare", "bare", &[0], json!({}));
    on_stage("chosen-pods", scenario, |stage| {
        let witness = Witness::start(&stage.plane.api, stage.name);
        let hash = stage.pods().pop().unwrap()["metadata"]["labels"]["pod-template-hash"].take();
        let flags = format!(
            " --pod-selector pod-template-hash={} --grace-period 7",
            hash.as_str().unwrap()
        );
        let run = stage.start_drain(&flags).ends_with(0);
        assert_eq!(run.events("drained")[0]["message"], "but --pod-selector leaves 1 pod on it");
        assert!(stage.node()["status"]["conditions"].to_string().contains("PodsLeft"));
        let history = witness.history();
        let grace =
            history.iter().find_map(|it| it.pod["metadata"]["deletionGracePeriodSeconds"].as_u64());
        assert_eq!((grace, witness.fewest_ready()["bare"]), (Some(7), 1));
        stage
            .plane
            .run("drainable", "drain chosen-pods-0 -l a=b --yes", "")
            .could_not_run("cannot be used with");
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_pod_that_never_goes_can_be_skipped() {
    let scenario = Scenario::of(2).workload("Pod", "stuck", "stuck", &[0], json!({}));
    on_stage("skip-wait", scenario.then(Change::DeletePodWithFinalizer("stuck")), |stage| {
        stage.start_drain("").stops("--accept stuck-terminating");
        stage.start_drain(" --skip-wait-for-delete-timeout 1").ends_with(0);
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn an_overridden_budget_loses_one_pod_at_a_time() {
    let stateful = |scenario: Scenario, name, on: &[usize]| {
        scenario.workload("StatefulSet", name, name, on, json!({}))
    };
    let scenario = stateful(kept(stateful(Scenario::of(2), WEB, &[0])), "db", &[0, 0, 0]);
    let scenario = holdable(scenario).budget("db", json!({"minAvailable": 3}));
    on_stage("override", scenario, |stage| {
        let witness = Witness::start(&stage.plane.api, stage.name);
        let typo = "drain override-0 --yes --override-budget override/web";
        stage.plane.run("drainable", typo, "").could_not_run("did you mean `override/budget-");
        stage
            .start_drain(" --override-budget @/budget-1")
            .stops("--accept budget-too-tight=override/web");
        let both = " --override-budget @/budget-0 --override-budget @/budget-1";
        stage.start_drain(both).stops("--accept outage=override/web");
        stage.hold_starts(true);
        let run = stage
            .start_drain(&format!("{both} --accept outage=@/web"))
            .waiting("replacement", "2 of 3");
        stage.hold_starts(false);
        assert_eq!(run.ends_with(0).events("deleted").len(), 4);
        assert_eq!((stage.settles_at(4).len(), witness.fewest_ready()["db"]), (0, 2));
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn jobs_may_finish_first_and_are_not_evicted_unasked() {
    let scenario = sole_replica(json!({})).workload("Job", "report", "report", &[0], json!({}));
    on_stage("jobs", scenario, |stage| {
        let expired = stage.start_drain(" --wait-for-jobs 2s").stops("--accept outage=jobs/report");
        assert!(stage.is_cordoned() && expired.events("released").is_empty());
        let run = stage.start_drain(" --wait-for-jobs 1h").waiting("job", "");
        let pod = stage
            .pods()
            .into_iter()
            .find(|pod| pod["metadata"]["labels"]["app"] == "report")
            .unwrap();
        let finished = json!({"status": {"phase": "Succeeded"}});
        stage.plane.api.call("PATCH", &format!("{}/status", pod_path(&pod)), &finished).unwrap();
        assert_eq!(run.ends_with(0).workloads("evicted"), ["report", WEB]);
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_node_is_drained_once_its_volumes_have_detached() {
    on_stage("detach", Scenario::of(1), |stage| {
        let source = json!({"persistentVolumeName": "detach-data"});
        let spec = json!({"attacher": "example.com", "nodeName": "detach-0", "source": source});
        let attachment = json!({"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": "detach"}, "spec": spec});
        stage.plane.api.call("POST", ATTACHMENTS, &attachment).unwrap();
        let given_up = stage.start_drain(" --detach-timeout 1s").ends_with(0);
        assert_eq!(given_up.events("attached")[0]["message"], "gave up on detach-data");
        let run = stage.start_drain("").waiting("volumes", "detach-data");
        stage.plane.api.call("DELETE", &format!("{ATTACHMENTS}/detach"), &Value::Null).unwrap();
        assert!(run.ends_with(0).events("attached").is_empty());
    });
}
