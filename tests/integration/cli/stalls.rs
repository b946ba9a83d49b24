//! Inputs that are within every limit, and must neither stall the server nor exhaust its memory.

use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::serve::pod_review;
use crate::support::objects::{budget, deployment, pod, review, tolerating_cordon};
use crate::support::process::Daemon;
use crate::support::server::{Server, serve};
use crate::support::{http, in_parallel, wait_for};

const MEGABYTE: u64 = 1_000_000;

fn update(object: &Value) -> String {
    review("default", object, Some(object))
}

fn tolerating(count: usize) -> Value {
    deployment("a", 2, json!({"tolerations": vec![json!({"operator": "Exists"}); count]}))
}

fn with_own_resources(list: &str, count: usize) -> Value {
    let container = |index| json!({"restartPolicy": "Always", "resources": {"limits": {format!("a/{}", count - index): 1}}});
    deployment("a", 2, json!({list: Value::from_iter((0..count).map(container))}))
}

fn selecting(count: usize) -> Value {
    let term = |index| json!({"key": format!("k{index}"), "operator": "DoesNotExist"});
    budget(
        "a",
        "a",
        json!({"selector": {"matchExpressions": Value::from_iter((0..count).map(term))}}),
    )
}

#[test]
fn time_is_linear_in_the_body() {
    let directory = TempDir::new().unwrap();
    let server = Server::start(directory.path(), &["--policy=strict"]);
    let mut connection = server.connect();
    let shapes: [fn(usize) -> Value; 4] = [
        tolerating,
        selecting,
        |count| with_own_resources("containers", count),
        |count| with_own_resources("initContainers", count),
    ];
    for (index, shape) in shapes.into_iter().enumerate() {
        let bodies = [500, 16_000].map(|count| update(&shape(count)));
        // The best of several, because other tests share the machine.
        let mut best = [Duration::MAX; 2];
        for _ in 0..3 {
            for (body, best) in bodies.iter().zip(&mut best) {
                let started = Instant::now();
                assert_eq!(connection.post("/validate", body).unwrap().status, 200);
                *best = started.elapsed().min(*best);
            }
        }
        // 32 times the input. Quadratic time would be 1,024 times as long.
        assert!(best[1] < best[0] * 250, "shape {index}: {best:?}");
    }
}

#[test]
fn a_flood_of_large_reviews_is_judged_in_little_memory_and_delays_no_small_one() {
    const CLIENTS: usize = 24;
    let directory = TempDir::new().unwrap();
    let server = Server::start(directory.path(), &[]);
    let container = |field: &str, values: Vec<Value>| {
        update(&deployment("a", 2, json!({"containers": [{field: values}]})))
    };
    for body in [
        container("env", vec![json!({"name": "a"}); 200_000]),
        container("args", vec![json!("a"); 600_000]),
    ] {
        let statuses =
            in_parallel(&[(); 4], 4, |()| server.connect().post("/mutate", &body).unwrap().status);
        assert_eq!(statuses, [200; 4]);
    }

    let large = review("openshift-a", &tolerating(49_000), None);
    let denials = || server.metric("reviews_total", &[("outcome", "denied")]);
    std::thread::scope(|scope| {
        let flood = scope.spawn(|| {
            in_parallel(&[(); CLIENTS], CLIENTS, |()| {
                server.connect().post("/validate", &large).unwrap().response()
            })
        });
        wait_for("the flood to start", || (denials() > 0.0).then_some(()));
        assert_eq!(http::get(server.admin, "/healthz").unwrap().status, 200);
        assert_eq!(server.connect().post("/validate", pod_review()).unwrap().status, 200);
        assert!(denials() < CLIENTS as f64, "the small review waited for the whole flood");
        for response in flood.join().unwrap() {
            assert_eq!(response["auditAnnotations"]["denied-rules"], "operator-tolerates-cordon");
        }
    });
    assert!(server.process.memory("VmHWM") < 150 * MEGABYTE);

    // As many tolerations as fit in the 3 MiB that an API server takes.
    let largest = update(&tolerating((3 << 20) / r#"{"operator":"Exists"},"#.len()));
    // As many as have room at once. A further one could wait for longer than its limit.
    let statuses =
        in_parallel(&[(); 6], 6, |()| server.connect().post("/validate", &largest).unwrap().status);
    assert_eq!(statuses, [200; 6]);
    assert!(server.process.memory("VmHWM") < 230 * MEGABYTE);
}

#[test]
fn a_log_that_nobody_reads_loses_lines_and_holds_up_nothing() {
    let directory = TempDir::new().unwrap();
    let (reader, writer) = std::io::pipe().unwrap();
    let mut command = serve(directory.path(), &["--shutdown-delay=0s"]);
    command.stdout(writer.try_clone().unwrap()).stderr(writer);
    let process = Daemon::with_own_output(&mut command, &directory.path().join("none"));
    let mut lines = BufReader::new(reader).lines();
    let listening: Value =
        lines.find_map(|line| serde_json::from_str(&line.unwrap()).ok()).unwrap();
    let mut server = Server::listening(directory.path(), process, &listening);

    let violating = review("openshift-a", &pod("a", tolerating_cordon()), None);
    let mut connection = server.connect();
    for _ in 0..2000 {
        assert_eq!(connection.post("/validate", &violating).unwrap().response()["allowed"], false);
    }
    assert!(server.metric("dropped_log_lines_total", &[]) > 0.0);
    server.process.signal("TERM");
    assert_eq!(server.process.wait(), 0);
}
