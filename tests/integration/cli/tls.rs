use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use rcgen::{CertificateParams, KeyPair};
use tempfile::TempDir;

use super::serve::pod_review;
use crate::support::http;
use crate::support::process::run;
use crate::support::server::{Server, serve};
use crate::support::wait_until;

const FILES: [&str; 2] = ["--tls-cert=tls.crt", "--tls-key=tls.key"];

/// A self-signed certificate and its key.
fn pair(expires_in: i32) -> (String, String) {
    let mut params = CertificateParams::new(["localhost".to_owned()]).unwrap();
    params.not_after = rcgen::date_time_ymd(expires_in, 1, 1);
    let key = KeyPair::generate().unwrap();
    (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
}

fn install(directory: &Path, certificate: &str, key: &str) {
    fs::write(directory.join("tls.crt"), certificate).unwrap();
    fs::write(directory.join("tls.key"), key).unwrap();
}

fn answers(server: &Server, ca: &str, identity: Option<(&str, &str)>) -> bool {
    http::tls(server.address, ca, identity).unwrap().post("/validate", pod_review()).is_ok()
}

#[test]
fn the_development_certificate_is_private_reused_and_mended() {
    let directory = TempDir::new().unwrap();
    let certs = directory.path().join("certs");
    let first = Server::start(directory.path(), &[]).ca;
    assert_eq!(fs::metadata(certs.join("tls.key")).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(Server::start(directory.path(), &[]).ca, first);

    fs::write(certs.join("tls.key"), "damaged").unwrap();
    let server = Server::start(directory.path(), &[]);
    assert!(server.ca != first && answers(&server, &server.ca, None));
    drop(server);

    let (theirs, key) = pair(2200);
    install(&certs, &theirs, &key);
    run(&mut serve(directory.path(), &[]), "").could_not_run("will not replace");
    assert_eq!(fs::read_to_string(certs.join("tls.key")).unwrap(), key);
}

#[test]
fn an_unusable_key_pair_stops_start_up() {
    let directory = TempDir::new().unwrap();
    let start = || run(&mut serve(directory.path(), &FILES), "");
    start().could_not_run("cannot read tls.crt");
    let ((certificate, key), expired) = (pair(2200), pair(2001));
    for (certificate, key, cause) in [
        (&certificate, &expired.1, "the key does not match the certificate"),
        (&certificate, &certificate, "holds no unencrypted PKCS#8, PKCS#1 or SEC1 private key"),
        (&key, &key, "holds no valid PEM certificate"),
        (&expired.0, &expired.1, "expired on 2001-01-01"),
    ] {
        install(directory.path(), certificate, key);
        start().could_not_run(cause);
    }
}

#[test]
fn keys_load_in_all_three_encodings() {
    let directory = TempDir::new().unwrap();
    for (generate, label) in [
        ("ecparam -name prime256v1 -genkey", "BEGIN EC PRIVATE"),
        ("genrsa -traditional 2048", "BEGIN RSA PRIVATE"),
    ] {
        let script = format!(
            "openssl {generate} > tls.key && openssl req -x509 -key tls.key -subj /CN=a -days 2 > tls.crt"
        );
        run(Command::new("sh").args(["-c", &script]).current_dir(&directory), "").succeeds();
        assert!(fs::read_to_string(directory.path().join("tls.key")).unwrap().contains(label));
        assert!(Server::start(directory.path(), &FILES).is_ready());
    }
}

#[test]
fn a_changed_certificate_loads_and_a_broken_one_leaves_the_last() {
    let directory = TempDir::new().unwrap();
    let (first, second) = (pair(2200), pair(2100));
    install(directory.path(), &first.0, &first.1);
    let server = Server::start(directory.path(), &FILES);
    install(directory.path(), &second.0, &first.1);
    wait_until("the failure", || {
        server.metric("reload_failures_total", &[("source", "certificate")]) > 0.0
    });
    assert!(answers(&server, &first.0, None) && !answers(&server, &second.0, None));

    install(directory.path(), &second.0, &second.1);
    wait_until("the new certificate", || answers(&server, &second.0, None));
    assert_eq!(server.metric("certificate_expiry_timestamp_seconds", &[]), 4_102_444_800.0);
}

fn pair_starting_in(seconds: i64) -> (String, String) {
    let mut params = CertificateParams::new(["localhost".to_owned()]).unwrap();
    params.not_before = time::OffsetDateTime::now_utc() + time::Duration::seconds(seconds);
    let key = KeyPair::generate().unwrap();
    (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
}

#[test]
fn a_certificate_is_not_served_before_it_is_valid() {
    let directory = TempDir::new().unwrap();
    let (good, early) = (pair(2200), pair_starting_in(3600));
    install(directory.path(), &early.0, &early.1);
    let server = Server::start(directory.path(), &FILES);
    assert!(!server.is_ready());
    install(directory.path(), &good.0, &good.1);
    wait_until("the good certificate", || server.is_ready());

    install(directory.path(), &early.0, &early.1);
    wait_until("the refusal", || server.process.log().contains("is not valid until"));
    assert!(answers(&server, &good.0, None) && server.is_ready());

    let soon = pair_starting_in(3);
    install(directory.path(), &soon.0, &soon.1);
    wait_until("its time to come", || answers(&server, &soon.0, None));
}

#[test]
fn a_client_ca_admits_only_its_own_clients() {
    let directory = TempDir::new().unwrap();
    let (trusted, stranger) = (pair(2200), pair(2200));
    fs::write(directory.path().join("clients.crt"), &trusted.0).unwrap();
    let server = Server::start(directory.path(), &["--client-ca=clients.crt"]);
    assert!(answers(&server, &server.ca, Some((&trusted.0, &trusted.1))));
    assert!(!answers(&server, &server.ca, Some((&stranger.0, &stranger.1))));
    assert!(!answers(&server, &server.ca, None));
}
