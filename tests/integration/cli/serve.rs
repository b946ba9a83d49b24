use std::fs;
use std::net::TcpListener;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use super::read;
use crate::support::http::{self, head};
use crate::support::process::run;
use crate::support::server::{Server, serve};
use crate::support::{policy, wait_for, wait_until};

pub fn pod_review() -> String {
    read("tests/recorded/reviews/pod-create.json")
}

#[test]
fn the_printed_curl_line_shows_the_denial_in_the_readme() {
    let directory = TempDir::with_prefix("it's a dir").unwrap();
    let server = Server::start(directory.path(), &[]);
    let line =
        server.process.log().lines().find(|line| line.starts_with("curl ")).unwrap().to_owned();
    let outcome = run(Command::new("sh").args(["-c", &line]).env("no_proxy", "*"), "").succeeds();
    let response = &outcome.json()["response"];
    assert_eq!((&response["allowed"], &response["status"]["code"]), (&json!(false), &json!(403)));
    let message = response["status"]["message"].as_str().unwrap();
    assert!(
        message.starts_with("[operator-tolerates-cordon]")
            && read("docs/webhook.md").contains(message),
        "{message}"
    );
}

#[test]
fn bad_requests_get_their_cause_and_the_server_goes_on() {
    let directory = TempDir::new().unwrap();
    let server = Server::start(directory.path(), &["--log-level=debug"]);
    let review = pod_review().replace("4.20.0", "hunter2");
    let json = "application/json";
    let envelope = r#"{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}"#;
    for (method, path, content_type, body, status, cause) in [
        ("POST", "/validate", json, review[..4000].to_owned(), 400, "not valid JSON"),
        ("POST", "/mutate", json, String::new(), 400, "not valid JSON"),
        ("POST", "/validate", json, envelope.to_owned(), 400, "missing field `request`"),
        (
            "POST",
            "/mutate",
            json,
            review.replacen("\"uid\"", "\"id\"", 1),
            400,
            "missing field `uid`",
        ),
        (
            "POST",
            "/validate",
            json,
            review.replace("\"object\"", "\"other\""),
            400,
            "missing field `object`",
        ),
        (
            "POST",
            "/validate",
            json,
            review.replace("AdmissionReview", "TokenReview"),
            400,
            "expected an AdmissionReview",
        ),
        ("POST", "/validate", json, review.replace(":300", ":\"hunter2\""), 400, "invalid type"),
        ("GET", "/validate", json, String::new(), 405, "use POST"),
        ("POST", "/metrics", json, review.clone(), 404, "/mutate"),
        ("POST", "/mutate", "text/plain", review.clone(), 415, "application/json"),
    ] {
        let reply = server.connect().request(method, path, content_type, body.as_bytes()).unwrap();
        assert!(reply.status == status && reply.body.contains(cause), "{cause}: {reply:?}");
    }
    let reply = server.connect().request(
        "POST",
        "/validate?timeout=3s",
        "Application/JSON; charset=utf-8",
        review.as_bytes(),
    );
    assert_eq!(
        reply.unwrap().response(),
        json!({"uid": "a7501650-b81d-400c-9bf7-0f1509495d5b", "allowed": true})
    );
    assert_eq!(server.metric("refused_requests_total", &[]), 10.0);
    assert_eq!(server.metric("review_duration_seconds_count", &[("route", "validate")]), 1.0);
    assert_eq!(http::get(server.admin, "/healthz").unwrap().status, 200);
    assert!(!server.process.log().contains("hunter2"));
}

#[test]
fn start_up_stops_with_one_message() {
    let directory = TempDir::new().unwrap();
    let path = directory.path();
    fs::write(path.join("typo.yaml"), policy("rules: {pdb-overlaps: warn}")).unwrap();
    fs::write(path.join("labels.yaml"), policy("clusterOperators: [{namespaceSelector: {}}]"))
        .unwrap();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    for (args, cause) in [
        (
            "--policy=typo.yaml".to_owned(),
            "typo.yaml:3:9: rules: unknown name `pdb-overlaps`; did you mean `pdb-overlap`?",
        ),
        ("--policy=absent.yaml".to_owned(), "cannot read absent.yaml"),
        ("--policy=labels.yaml".to_owned(), "namespaceSelector needs --cluster"),
        (format!("--listen={address}"), "(--listen): Address already in use"),
        (format!("--admin-listen={address}"), "(--admin-listen): Address already in use"),
        ("--cluster".to_owned(), "found no cluster"),
    ] {
        let outcome = run(&mut serve(path, &[&args]), "");
        outcome.could_not_run(cause);
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome:?}");
    }
}

#[test]
fn a_changed_policy_loads_and_a_broken_one_leaves_the_last() {
    let directory = TempDir::new().unwrap();
    let file = directory.path().join("policy.yaml");
    fs::write(&file, policy("")).unwrap();
    let server = Server::start(directory.path(), &["--policy=policy.yaml"]);
    let review = read("tests/recorded/reviews/pdb-create.json");
    let is_allowed =
        || server.connect().post("/validate", &review).unwrap().response()["allowed"] == true;
    assert!(is_allowed());
    fs::write(&file, policy("extends: strict")).unwrap();
    wait_until("the strict policy", || !is_allowed());

    fs::write(&file, policy("extends: lax")).unwrap();
    wait_until("the failure", || server.metric("reload_failing", &[("source", "policy")]) == 1.0);
    assert_eq!(server.metric("reload_failures_total", &[("source", "policy")]), 1.0);
    assert!(
        server.wait_for_log("cannot reload")["cause"]
            .as_str()
            .unwrap()
            .contains("policy.yaml:3:10")
    );
    assert!(!is_allowed());
}

#[test]
fn sigterm_fails_readiness_and_goes_on_answering_until_a_second_signal() {
    let directory = TempDir::new().unwrap();
    let mut server = Server::start(directory.path(), &["--shutdown-delay=1h"]);
    let mut kept_alive = server.connect();
    assert!(
        !kept_alive.post("/validate", pod_review()).unwrap().headers.contains("connection: close")
    );
    assert!(server.is_ready());
    server.process.signal("TERM");
    wait_until("readiness to fail", || !server.is_ready());
    for mut connection in [kept_alive, server.connect()] {
        let reply = connection.post("/validate", pod_review()).unwrap();
        assert!(reply.status == 200 && reply.headers.contains("connection: close"), "{reply:?}");
    }
    server.process.signal("TERM");
    assert_eq!(server.process.wait(), 1);
}

#[test]
fn a_request_in_flight_is_finished_before_exit() {
    let directory = TempDir::new().unwrap();
    let mut server = Server::start(directory.path(), &["--shutdown-delay=0s"]);
    let (review, mut connection, mut idle) = (pod_review(), server.connect(), server.connect());
    idle.post("/validate", &review).unwrap();
    let expecting = head("POST", "/validate", "application/json", review.len())
        .replace("Host:", "Expect: 100-continue\r\nHost:");
    connection.send(expecting).unwrap();
    assert_eq!(connection.reply().unwrap().status, 100);
    server.process.signal("TERM");
    wait_for("the listener to close", || http::connect(server.address).err());
    connection.send(&review).unwrap();
    assert_eq!(connection.reply().unwrap().response()["allowed"], true);
    assert_eq!(server.process.wait(), 0);
    assert!(server.logged("gave up").is_empty());
}
