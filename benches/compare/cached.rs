//! Measurements that need a real API server.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use serde_json::json;

use crate::inputs::{self, DEPLOYMENT_REVIEW};
use crate::load::{Target, interleaved, start_drainable};
use crate::support::api::Api;
use crate::support::control_plane::{ControlPlane, Options};
use crate::support::install::{HELM, Installation};
use crate::support::objects::{budget, controlled_by, pod};
use crate::support::process::run;
use crate::support::{in_parallel, wait_until};
use crate::{median, megabytes, table_head};

const REVIEWED_NAMESPACE: &str = "openshift-widgets";
const PER_NAMESPACE: usize = 1000;

pub fn added_latency() -> Result<()> {
    const CREATES: usize = 1000;
    let plane = ControlPlane::start(&Options::default());
    plane.run("helm", HELM, "").succeeds();
    let mut webhook = Installation::of_stored_objects(&plane);
    webhook.start_replicas(1);
    // The webhook leaves out its own namespace, which so serves as the control.
    plane.add_namespace("drainable");
    let reviews = || webhook.replicas[0].metric("reviews_total", &[]);
    let controllers_pod = |name: &str| controlled_by("apps/v1", "ReplicaSet", pod(name, json!({})));

    table_head(&[
        "`skipOrdinaryPods`",
        "Calls",
        "Pod create without the webhook (ms)",
        "With it",
        "Added",
    ]);
    for (skips, calls) in [(true, 0.0), (false, 2.0)] {
        let upgrade = format!("{HELM} --set webhooks.skipOrdinaryPods={skips}");
        plane.run("helm", &upgrade, "").succeeds();
        wait_until("the API server to load the conditions", || {
            let before = reviews();
            plane.dry_run("default", &controllers_pod("probe")).succeeds();
            reviews() - before == calls
        });

        let (before, mut times) = (reviews(), [Vec::new(), Vec::new()]);
        for index in 0..CREATES {
            let pod = controllers_pod(&format!("pod-{skips}-{index}"));
            for (namespace, samples) in ["drainable", "default"].into_iter().zip(&mut times) {
                let started = Instant::now();
                plane.api.create(namespace, &pod);
                samples.push(started.elapsed().as_secs_f64() * 1e3);
            }
        }
        let made = reviews() - before;
        ensure!(made == calls * CREATES as f64, "{made} calls, not {calls} for each create");
        let [without, with] = times.map(median);
        println!("| {skips} | {calls} | {without:.2} | {with:.2} | {:.2} |", with - without);
    }
    Ok(())
}

pub fn rate_and_memory() -> Result<()> {
    // The control plane inherits this, and so keeps off the servers' core.
    run(Command::new("taskset").args(["-a", "-p", "-c", "1", &std::process::id().to_string()]), "")
        .succeeds();
    let mut plane = ControlPlane::start(&Options::default());
    let namespaces =
        (1..10).map(|index| format!("team-{index}")).chain([REVIEWED_NAMESPACE.to_owned()]);
    for namespace in namespaces {
        plane.add_namespace(&namespace);
        let apps: Result<Vec<_>> =
            (0..PER_NAMESPACE).map(|index| inputs::app(&namespace, index)).collect();
        in_parallel(&apps?, 8, |app| {
            [&app.deployment, &app.budget].map(|object| drop(plane.api.create(&namespace, object)))
        });
    }
    plane
        .api
        .create(REVIEWED_NAMESPACE, &budget("own", "widget-operator", json!({"minAvailable": 2})));

    let home = plane.path().to_owned();
    let bare = start_drainable(&home, &[]);
    let cached = start_drainable(
        &home,
        &["--cluster", &format!("--kubeconfig={}", plane.kubeconfig().display())],
    );
    wait_until("the cache", || cached.cache_is_current());
    let warnings = |body: &str| {
        anyhow::Ok(cached.connect().post("/validate", body)?.response()["warnings"].to_string())
    };
    let healthy = DEPLOYMENT_REVIEW.replacen("\"replicas\":1,", "\"replicas\":3,", 1);
    ensure!(
        warnings(DEPLOYMENT_REVIEW)?.contains("[pdb-too-tight]") && warnings(&healthy)? == "null",
        "wrong answers"
    );

    let targets = [("empty", &bare), ("full", &cached)].map(|(name, server)| Target {
        name,
        address: server.address,
        route: "/validate",
    });
    table_head(&[
        "Changes/s",
        "Requests/s without a cache",
        "With the cache",
        "Ratio",
        "p99 with the cache (ms)",
    ]);
    let quiet = (interleaved(&home, &targets, &healthy), 0.0);
    let busy = while_changing(&plane.api, || interleaved(&home, &targets, &healthy));
    for (results, changes) in [quiet, busy] {
        let [(empty, _), (full, p99)] = results?[..] else {
            return Err(anyhow!("two results expected"));
        };
        println!("| {changes:.0} | {empty:.0} | {full:.0} | {:.2} | {p99:.2} |", full / empty);
    }

    let settled = megabytes(cached.process.memory("VmRSS"));
    plane.kill_api_server();
    wait_until("the watches to break", || {
        cached.metric("cache_state", &[("state", "current")]) == 0.0
    });
    plane.start_api_server();
    wait_until("the relist", || cached.cache_is_current());
    println!();
    table_head(&["Resident with the cache (MB)", "Peak, a relist included"]);
    println!("| {settled:.1} | {:.1} |", megabytes(cached.process.memory("VmHWM")));
    Ok(())
}

/// Runs `work` while Deployments in the reviewed namespace change 100 times a second. Also returns
/// the rate reached.
fn while_changing<T>(api: &Api, work: impl FnOnce() -> T) -> (T, f64) {
    const MOST_CHANGES: u32 = 20_000;
    let (started, is_done) = (Instant::now(), AtomicBool::new(false));
    let (next, made) = (AtomicU32::new(0), AtomicU32::new(0));
    let change = || {
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        for turn in turns.take_while(|&turn| turn < MOST_CHANGES && !is_done.load(Relaxed)) {
            std::thread::sleep(
                (Duration::from_millis(10) * turn).saturating_sub(started.elapsed()),
            );
            let path = format!(
                "/apis/apps/v1/namespaces/{REVIEWED_NAMESPACE}/deployments/app-{}",
                turn as usize % PER_NAMESPACE
            );
            let patch = json!({"spec": {"replicas": 4 + turn as usize / PER_NAMESPACE}});
            made.fetch_add(api.call("PATCH", &path, &patch).is_ok().into(), Relaxed);
        }
    };
    std::thread::scope(|scope| {
        (0..8).for_each(|_| drop(scope.spawn(change)));
        let result = work();
        is_done.store(true, Relaxed);
        (result, f64::from(made.load(Relaxed)) / started.elapsed().as_secs_f64())
    })
}
