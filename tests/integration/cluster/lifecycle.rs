//! Installing, upgrading, rotating and stopping, with no write failing meanwhile.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};
use serde_json::{Value, json};

use crate::support::api::{Api, Failure, collection};
use crate::support::control_plane::{ControlPlane, Options};
use crate::support::install::{HELM, Installation, MUTATING, SECRET, VALIDATING};
use crate::support::objects::{budget, deployment, merged, pod, tolerating_cordon};
use crate::support::{wait_for, wait_until};

/// A steady stream of pod creations, from enough clients to keep several connections open.
struct Writes {
    stop: Arc<AtomicBool>,
    done: Arc<AtomicUsize>,
    clients: Vec<JoinHandle<Vec<Failure>>>,
}

impl Writes {
    fn start(api: &Api) -> Self {
        let (stop, done) = (Arc::<AtomicBool>::default(), Arc::<AtomicUsize>::default());
        let client = |_| {
            let (api, stop, done) = (api.clone(), stop.clone(), done.clone());
            std::thread::spawn(move || {
                let pod = pod("steady", json!({}));
                let path = format!("{}?dryRun=All", collection("default", &pod));
                let write = |_| {
                    std::thread::sleep(Duration::from_millis(20));
                    done.fetch_add(1, Relaxed);
                    api.call("POST", &path, &pod).err()
                };
                (0..20_000).take_while(|_| !stop.load(Relaxed)).filter_map(write).collect()
            })
        };
        let clients = (0..4).map(client).collect();
        Self { stop, done, clients }
    }

    fn wait_for_more(&self) {
        let target = self.done.load(Relaxed) + 50;
        wait_until("more writes", || self.done.load(Relaxed) > target);
    }

    fn failures(mut self) -> Vec<Failure> {
        self.wait_for_more();
        self.stop.store(true, Relaxed);
        self.clients.drain(..).flat_map(|client| client.join().unwrap()).collect()
    }
}

impl Drop for Writes {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
    }
}

fn bundles(api: &Api) -> Vec<Value> {
    let webhooks =
        [MUTATING, VALIDATING].map(|path| api.get(path)["webhooks"].as_array().unwrap().clone());
    webhooks.concat().iter().map(|webhook| webhook["clientConfig"]["caBundle"].clone()).collect()
}

fn secret(api: &Api, key: &str) -> Value {
    api.get(SECRET)["data"][key].take()
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn install_yaml_bootstraps_one_ca_and_keeps_it() {
    let plane = ControlPlane::with_nodes(2);
    let mut webhook = Installation::applied(&plane);
    // Its Namespace enforces the restricted Pod Security level.
    let pods = plane.wait_for_ready_pods("drainable", 2);
    assert!(!Value::from(pods).to_string().contains("runAsUser"));
    webhook.start_replicas(2);
    let (api, ca) = (&plane.api, secret(&plane.api, "ca.crt"));
    let trusts_only_that_ca = || bundles(api).iter().all(|bundle| *bundle == ca);
    assert!(ca.is_string() && trusts_only_that_ca());
    let logged = |message| {
        webhook.replicas.iter().map(|replica| replica.logged(message).len()).collect::<Vec<_>>()
    };
    assert_eq!(logged("wrote the certificates").iter().sum::<usize>(), 1);
    assert_eq!(logged("serving a new certificate"), [1, 1]);

    for flags in ["", " --server-side", " --server-side", ""] {
        plane.kubectl(&format!("apply -f deploy/install.yaml{flags}")).succeeds();
        assert!(trusts_only_that_ca() && secret(api, "ca.crt") == ca, "after apply{flags}");
    }
    // This wipes both caBundle and the Secret's data.
    plane.kubectl("replace -f deploy/install.yaml").succeeds();
    wait_until("both to be restored", || trusts_only_that_ca() && secret(api, "ca.crt") == ca);
    webhook.wait_until_called();

    for (verb, resource) in [
        ("list", "pods"),
        ("get", "secrets"),
        ("update", "deployments"),
        ("patch", "validatingwebhookconfigurations/other"),
    ] {
        let answer = plane.kubectl(&format!("auth can-i {verb} {resource} -n drainable --as system:serviceaccount:drainable:drainable"));
        assert_eq!(answer.stdout, "no\n", "{verb} {resource}");
    }

    plane.add_namespace("openshift-a");
    let violating = pod("a", tolerating_cordon());
    plane.dry_run("openshift-a", &violating).is_rejected("operator-tolerates-cordon", &[]);
    plane
        .kubectl("delete validatingwebhookconfiguration,mutatingwebhookconfiguration -l app.kubernetes.io/name=drainable")
        .succeeds();
    wait_until("the emergency switch to act", || {
        plane.dry_run("openshift-a", &violating).status == 0
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn no_write_fails_across_renewal_rotation_reload_upgrade_and_shutdown() {
    let plane = ControlPlane::start(&Options::default());
    let api = &plane.api;
    // Every write has to go through both routes.
    let values = "--set webhooks.skipOrdinaryPods=false,webhooks.failClosed=true,\
        webhooks.timeoutSeconds=20,certificates.validity=24s,certificates.caValidity=54s";
    let notes = plane.run("helm", &format!("{HELM} {values}"), "").succeeds().stdout;
    let mut webhook = Installation::of_stored_objects(&plane);
    webhook.start_replicas(2);
    let probe = notes.lines().find_map(|line| line.trim().strip_prefix("kubectl create ")).unwrap();
    plane.kubectl(&format!("create {probe}")).warns("pdb-allows-no-disruption", &[]);
    // The chart never fails mutation closed. Here nothing may be hidden.
    let close_mutation = |policy: &str| {
        let patch = json!({"webhooks": [{"name": "mutate.drainable.io", "failurePolicy": policy}]});
        plane
            .kubectl(&format!("patch mutatingwebhookconfiguration drainable -p {patch}"))
            .succeeds();
    };
    close_mutation("Fail");
    let writes = Writes::start(api);
    let (first_ca, first_certificate) = (secret(api, "ca.crt"), secret(api, "tls.crt"));

    wait_until("a renewal", || secret(api, "tls.crt") != first_certificate);
    assert_eq!(secret(api, "ca.crt"), first_ca);
    close_mutation("Ignore");
    plane.run("helm", &format!("{HELM} {values},policy.extends=strict"), "").succeeds();
    close_mutation("Fail");
    webhook.change_policy(&webhook.stored_policy());
    plane.dry_run("default", &pod("a", tolerating_cordon())).is_rejected("tolerates-cordon", &[]);

    wait_until("a CA rotation", || secret(api, "ca.crt") != first_ca);
    wait_until("the old CA to leave", || secret(api, "previous-ca.crt") != first_ca);
    // Connections outlive certificates. Stopping a replica forces handshakes with the new one.
    for _ in 0..2 {
        let mut leaving = webhook.replicas.remove(0);
        leaving.process.signal("TERM");
        assert_eq!(leaving.process.wait(), 0);
        writes.wait_for_more();
        webhook.start_replicas(1);
    }
    assert_eq!(writes.failures(), []);
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn failing_closed_spares_bootstrap_namespaces_and_scaling() {
    let plane = ControlPlane::start(&Options::default());
    let namespaces = ["kube-system", "run-level-0", "run-level-none", "default"];
    namespaces.iter().for_each(|name| plane.add_namespace(name));
    plane.kubectl("label namespace run-level-0 openshift.io/run-level=0").succeeds();
    plane.kubectl("label namespace run-level-none openshift.io/run-level=").succeeds();
    plane.apply("default", &deployment("web", 2, json!({}))).succeeds();
    plane
        .run("helm", &format!("{HELM} --server-side=true --set webhooks.failClosed=true"), "")
        .succeeds();

    let shut = budget("shut", "a", json!({"maxUnavailable": 0}));
    let refusal = wait_for("validation to fail closed", || {
        Some(plane.dry_run("default", &shut)).filter(|outcome| outcome.status != 0)
    });
    assert!(
        refusal.stderr.contains(r#"failed calling webhook "validate.drainable.io""#),
        "{refusal:?}"
    );
    assert_eq!(
        namespaces.map(|name| plane.dry_run(name, &pod("a", json!({}))).status),
        [0, 0, 1, 1]
    );
    plane.kubectl("scale deployment web --replicas=3").succeeds();
    plane.kubectl("delete deployment web").succeeds();

    let mut webhook = Installation::of_stored_objects(&plane);
    webhook.start_replicas(1);
    for name in namespaces {
        plane.dry_run(name, &shut).warns("pdb-allows-no-disruption", &[]);
    }
    assert_eq!(
        webhook.replicas[0].metric("reviews_total", &[("kind", "PodDisruptionBudget")]),
        4.0
    );
    plane.run("helm", "uninstall drainable -n drainable", "").succeeds();
    wait_until("the webhook to be gone", || {
        plane.dry_run("default", &shut).warned_rules().is_empty()
    });
}

/// A Secret as release 0.1.0 wrote it. It is made here, because keys cannot be kept as fixtures.
fn secret_of_the_first_release() -> Value {
    let now = time::OffsetDateTime::now_utc();
    let params = |name: &str, names: Vec<String>, days| {
        let mut params = CertificateParams::new(names).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        (params.not_before, params.not_after) =
            (now - time::Duration::HOUR, now + time::Duration::days(days));
        params
    };
    let mut ca = params("drainable CA 1790000000", Vec::new(), 1095);
    ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let serving = params("drainable", vec!["drainable.drainable.svc".to_owned()], 90)
        .signed_by(&key, &ca)
        .unwrap();
    json!({"stringData": {
        "ca.crt": ca.pem(), "ca.key": ca.key().serialize_pem(), "tls.crt": serving.pem(), "tls.key": key.serialize_pem(),
    }})
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_secret_of_the_first_release_is_kept() {
    let plane = ControlPlane::start(&Options::default());
    let mut webhook = Installation::applied(&plane);
    let given =
        plane.api.call("PATCH", SECRET, &secret_of_the_first_release()).unwrap()["data"].take();
    webhook.start_replicas(1);
    assert_eq!(plane.api.get(SECRET)["data"], given);
    assert!(bundles(&plane.api).iter().all(|bundle| *bundle == given["ca.crt"]));
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_shared_namespace_is_reviewed_and_a_policy_edit_that_would_not_apply_is_refused() {
    let plane = ControlPlane::start(&Options::default());
    plane.run("helm", &format!("{HELM} --set policy.extends=strict"), "").succeeds();
    let mut webhook = Installation::of_stored_objects(&plane);
    webhook.start_replicas(1);
    let violating = |name| plane.dry_run("drainable", &deployment(name, 2, tolerating_cordon()));
    violating("shop").is_rejected("tolerates-cordon", &[]);
    violating("drainable-monitor").succeeds();

    let edit = || {
        plane.kubectl(r#"patch configmap drainable -n drainable --dry-run=server -p {"data":{"policy.yaml":"{}"}}"#)
    };
    wait_until("the edit to be refused", || edit().stderr.contains("skipOrdinaryPods=false"));
    plane.run("helm", &format!("{HELM} --set policy.extends=audit"), "").succeeds();
    plane.run("helm", &format!("{HELM} --set webhooks.skipOrdinaryPods=false"), "").succeeds();
    edit().succeeds();
}

/// `LAST_RELEASE` is a folder with that release's source and its program.
#[test]
#[ignore = "needs the last release: use tests/upgrade"]
fn no_write_fails_in_an_upgrade_from_the_last_release() {
    let release = std::env::var("LAST_RELEASE").unwrap();
    let plane = ControlPlane::start(&Options::default());
    let api = &plane.api;
    let values = "webhooks.failClosed=true,webhooks.timeoutSeconds=20,policy.extends=strict";
    let install =
        format!("install drainable {release}/deploy/chart -n drainable --create-namespace");
    plane.run("helm", &format!("{install} --set {values}"), "").succeeds();
    let mut webhook = Installation::of_stored_objects(&plane);
    webhook.program = Some(format!("{release}/drainable").into());
    webhook.start_replicas(2);
    assert_ne!(webhook.replicas[0].logged("listening")[0]["version"], env!("CARGO_PKG_VERSION"));
    let (stored, writes) = (api.get(SECRET)["data"].take(), Writes::start(api));

    webhook.program = None;
    plane.run("helm", &format!("{HELM} --reset-then-reuse-values"), "").succeeds();
    webhook.read_arguments();
    for _ in 0..2 {
        webhook.start_replicas(1);
        let mut old = webhook.replicas.remove(0);
        old.process.signal("TERM");
        assert_eq!(old.process.wait(), 0);
        writes.wait_for_more();
    }
    assert_eq!(writes.failures(), []);
    assert!(
        api.get(SECRET)["data"] == stored
            && bundles(api).iter().all(|bundle| *bundle == stored["ca.crt"])
    );
    plane.dry_run("default", &pod("a", tolerating_cordon())).is_rejected("tolerates-cordon", &[]);
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn the_webhooks_account_can_change_only_the_ca_bundle() {
    let plane = ControlPlane::start(&Options::default());
    let _installation = Installation::applied(&plane);
    let patch = |kind: &str, changes: &Value| {
        let account = "--as=system:serviceaccount:drainable:drainable";
        plane.kubectl(&format!(
            "patch {kind}webhookconfiguration drainable {account} --dry-run=server -p {changes}"
        ))
    };
    for (kind, name) in
        [("mutating", "mutate.drainable.io"), ("validating", "validate.drainable.io")]
    {
        let entry = |fields| json!({"webhooks": [merged(json!({"name": name}), fields)]});
        let elsewhere = json!({"url": "https://127.0.0.1:1"});
        let another = json!({"name": "a.example.com", "clientConfig": elsewhere, "sideEffects": "None", "admissionReviewVersions": ["v1"]});
        let everything = json!([{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["*"]}]);
        for changes in [
            entry(json!({"clientConfig": {"service": {"namespace": "other"}}})),
            entry(json!({"rules": everything})),
            entry(json!({"failurePolicy": "Fail"})),
            json!({"webhooks": [{"name": name, "matchConditions": null}]}),
            json!({"webhooks": [{"name": name, "$patch": "delete"}]}),
            json!({"webhooks": [another]}),
            json!({"metadata": {"labels": {"app.kubernetes.io/name": "other"}}}),
        ] {
            wait_until(&format!("a refusal of {changes}"), || {
                patch(kind, &changes).stderr.contains("may change only caBundle")
            });
        }
        patch(kind, &entry(json!({"clientConfig": {"caBundle": "UEVN"}}))).succeeds();
    }
}
