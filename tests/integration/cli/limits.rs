use std::io::Read;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::read;
use super::serve::pod_review;
use crate::support::http::{self, head};
use crate::support::in_parallel;
use crate::support::objects::tolerating_cordon;
use crate::support::server::Server;

const MIB: usize = 1 << 20;

fn review_with(change: impl FnOnce(&mut Value)) -> String {
    let mut review: Value = serde_json::from_str(&pod_review()).unwrap();
    change(&mut review["request"]["object"]);
    review.to_string()
}

fn is_answering(server: &Server) -> bool {
    server.connect().post("/validate", pod_review()).unwrap().response()["allowed"] == true
}

#[test]
fn large_bodies_are_judged_or_refused_within_the_charts_memory_limit() {
    let directory = TempDir::new().unwrap();
    let server = Server::start(directory.path(), &[]);
    let padded = review_with(|pod| {
        pod["metadata"]["annotations"]["padding"] = "a".repeat(39 * MIB).into();
        pod["spec"]["tolerations"] = tolerating_cordon()["tolerations"].take();
    });
    let denial = server.connect().post("/validate", &padded).unwrap().response();
    assert!(
        denial["status"]["message"].as_str().unwrap().starts_with("[operator-tolerates-cordon]")
    );

    let many_variables = review_with(|pod| {
        pod["spec"]["containers"][0]["env"] = vec![json!({"name": "a"}); 150_000].into()
    });
    assert_eq!(server.connect().post("/validate", many_variables).unwrap().status, 200);
    let dense = pod_review().replacen(
        "\"tolerations\":[",
        &format!("\"tolerations\":[{}", "{},".repeat(5 * MIB)),
        1,
    );
    assert_eq!(server.connect().post("/validate", dense).unwrap().status, 413);

    let mut announcing = server.connect();
    announcing.send(head("POST", "/validate", "application/json", 40 * MIB + 1)).unwrap();
    assert!(
        announcing.reply().is_ok_and(|reply| reply.status == 413 && reply.body.contains("40 MiB"))
    );

    // A request that is refused partway through its body may have its connection closed, or time
    // out.
    let statuses = in_parallel(&[(); 8], 8, |()| {
        server.connect().post("/validate", &padded).map(|response| response.status).ok()
    });
    assert!(
        statuses.iter().flatten().all(|status| [200, 408, 503].contains(status)),
        "{statuses:?}"
    );
    assert!(statuses.contains(&Some(200)), "{statuses:?}");
    assert!(is_answering(&server));
    if cfg!(target_os = "linux") {
        assert!(read("deploy/chart/values.yaml").contains("limits:\n    memory: 256Mi"));
        assert!(server.process.memory("VmHWM") < 256 * MIB as u64);
    }
}

#[test]
fn idle_and_slow_clients_cannot_lock_others_out() {
    let directory = TempDir::new().unwrap();
    let server = Server::start(directory.path(), &[]);
    let mut established = server.connect();
    established.post("/validate", pod_review()).unwrap();
    let stall = |_| {
        let mut connection = server.connect();
        connection.send("POST /validate HTTP/1.1\r\n").unwrap();
        connection
    };
    let _stalled: Vec<_> = (0..540).map(stall).collect();
    assert!(is_answering(&server));
    assert_eq!(established.post("/validate", pod_review()).unwrap().status, 200);
    assert!(server.metric("dropped_connections_total", &[("reason", "connection_limit")]) > 0.0);
}

#[test]
fn a_silent_handshake_and_oversized_headers_are_cut_off() {
    let directory = TempDir::new().unwrap();
    let server = Server::start(directory.path(), &[]);
    for (bytes, status) in [(32 * 1024, 405), (32 * 1024 + 1, 431), (50_000, 431), (100_000, 431)] {
        let (start, end) = ("GET /validate HTTP/1.1\r\nX: ", "\r\n\r\n");
        let mut wordy = server.connect();
        wordy.send([start, &"a".repeat(bytes - start.len() - end.len()), end].concat()).unwrap();
        assert_eq!(wordy.reply().unwrap().status, status, "{bytes}");
    }
    assert_eq!(http::connect(server.address).unwrap().read(&mut [0]).unwrap(), 0);
    crate::support::wait_until("the count", || {
        server.metric("dropped_connections_total", &[("reason", "handshake_timeout")]) == 1.0
    });
}

#[test]
fn running_out_of_file_descriptors_does_not_end_the_server() {
    let directory = TempDir::new().unwrap();
    let mut command = Command::new("sh");
    let script =
        r#"ulimit -n 40 && exec "$0" serve --listen=127.0.0.1:0 --admin-listen=127.0.0.1:0"#;
    command.args(["-c", script, env!("CARGO_BIN_EXE_drainable")]).current_dir(&directory);
    let server = Server::from_command(directory.path(), &mut command);
    let _idle: Vec<_> = (0..100).map(|_| http::connect(server.address).unwrap()).collect();
    assert!(is_answering(&server));
    assert!(server.metric("dropped_connections_total", &[("reason", "accept_error")]) > 0.0);
}
