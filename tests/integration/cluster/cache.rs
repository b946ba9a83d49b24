//! Rules that need a second object, under the shipped service account.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::support::api::{name, object_path};
use crate::support::control_plane::{ControlPlane, Options};
use crate::support::install::Installation;
use crate::support::objects::{
    autoscaler, budget, custom_resource_definition, deployment, merged, object, pod, review,
    tolerating_cordon, workload,
};
use crate::support::process::Outcome;
use crate::support::server::Server;
use crate::support::{in_parallel, policy, wait_until};

const TOO_TIGHT: &str = "pdb-too-tight";

/// Writes that each wait until the cache has the one before.
struct Writer<'a> {
    plane: &'a ControlPlane,
    webhook: &'a Installation,
    namespace: &'a str,
}

impl<'a> Writer<'a> {
    fn new(plane: &'a ControlPlane, webhook: &'a Installation, namespace: &'a str) -> Self {
        plane.add_namespace(namespace);
        Self { plane, webhook, namespace }
    }

    fn apply(&self, object: &Value) -> Outcome {
        let outcome = self.plane.apply(self.namespace, object);
        if outcome.status == 0 && object["kind"] != "Pod" {
            self.webhook.wait_for_cache(&outcome.json());
        }
        outcome
    }

    fn scale(&self, name: &str, replicas: usize) -> Outcome {
        let namespace = self.namespace;
        let outcome = self
            .plane
            .kubectl(&format!("scale deployment {name} -n {namespace} --replicas={replicas}"));
        self.webhook.wait_for_cache(
            &self
                .plane
                .api
                .get(&format!("/apis/apps/v1/namespaces/{namespace}/deployments/{name}")),
        );
        outcome
    }
}

/// Installs or upgrades a chart that holds these objects.
fn helm_release(plane: &ControlPlane, namespace: &str, objects: &[Value]) -> Outcome {
    let chart = plane.path().join("chart");
    fs::create_dir_all(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), "apiVersion: v2\nname: web\nversion: 1.0.0").unwrap();
    let documents: Vec<_> =
        objects.iter().map(|object| serde_saphyr::to_string(object).unwrap()).collect();
    fs::write(chart.join("templates/all.yaml"), documents.join("---\n")).unwrap();
    let args =
        format!("upgrade --install web {} -n {namespace} --create-namespace", chart.display());
    plane.run("helm", &args, "")
}

fn web(replicas: usize) -> Value {
    deployment("web", replicas, json!({}))
}

fn keep(pods: usize) -> Value {
    budget("keep", "web", json!({"minAvailable": pods}))
}

fn labelled_web(kind: &str, name: &str, replicas: usize) -> Value {
    workload(kind, name, replicas, json!({"app": "web"}), json!({}))
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn the_write_that_completes_a_problem_gets_the_warning() {
    let plane = ControlPlane::start(&Options::default());
    let webhook = Installation::running(&plane, "");
    let (names_budget, names_deployment) = (&["PodDisruptionBudget keep"], &["Deployment web"]);

    let writer = Writer::new(&plane, &webhook, "budget-first");
    writer.apply(&keep(2)).passes_silently();
    writer
        .apply(&web(2))
        .warns(TOO_TIGHT, &["PodDisruptionBudget keep", "an autoscaler with minReplicas 3"]);
    writer.apply(&deployment("unrelated", 2, json!({}))).passes_silently();
    plane.dry_run("budget-first", &web(3)).passes_silently();
    plane
        .dry_run("budget-first", &merged(keep(2), json!({"metadata": {"labels": {"a": "b"}}})))
        .passes_silently();
    plane.dry_run("budget-first", &keep(3)).warns(TOO_TIGHT, &[]);
    writer.apply(&web(3)).passes_silently();
    writer.scale("web", 2).warns(TOO_TIGHT, names_budget);
    writer.scale("web", 0).passes_silently();
    writer
        .apply(&workload("Deployment", "moving", 2, json!({"app": "other"}), json!({})))
        .passes_silently();
    writer.apply(&labelled_web("Deployment", "moving", 2)).warns(TOO_TIGHT, names_budget);

    let writer = Writer::new(&plane, &webhook, "workload-first");
    writer.apply(&web(2)).passes_silently();
    writer.apply(&keep(2)).warns(TOO_TIGHT, names_deployment);
    writer.apply(&labelled_web("Deployment", "canary", 1)).passes_silently();
    writer.scale("canary", 0).warns(TOO_TIGHT, names_budget);
    writer.apply(&budget("keep", "web", json!({"maxUnavailable": 1}))).passes_silently();
    writer.apply(&labelled_web("CronJob", "report", 1)).warns("pdb-unscalable-pods", names_budget);
    writer
        .apply(&budget("second", "web", json!({"minAvailable": 0})))
        .warns("pdb-overlap", &["keep"]);
    writer.apply(&web(5)).succeeds();

    let writer = Writer::new(&plane, &webhook, "autoscaled");
    writer.apply(&web(1)).passes_silently();
    writer.apply(&autoscaler("scaler", "web", 3)).passes_silently();
    writer.apply(&keep(2)).passes_silently();
    writer
        .apply(&autoscaler("scaler", "web", 2))
        .warns(TOO_TIGHT, &["PodDisruptionBudget keep", "raise minReplicas to 3"]);

    let standing = |namespace| {
        webhook.replicas[0].metric(
            "standing_findings",
            &[("namespace", namespace), ("rule", TOO_TIGHT), ("level", "warn")],
        )
    };
    wait_until("the standing finding", || standing("autoscaled") == 1.0);
    writer.apply(&autoscaler("scaler", "web", 4)).passes_silently();
    wait_until("the standing finding to go", || standing("autoscaled") == 0.0);

    webhook.change_policy(&policy("overrides: [{match: {namespaceSelector: {matchLabels: {tier: gold}}}, rules: {tolerates-cordon: deny}}]"));
    plane.dry_run("default", &pod("a", tolerating_cordon())).warns("tolerates-cordon", &[]);
    webhook.wait_for_cache(&plane.kubectl("label namespace default tier=gold -o json").json());
    plane.dry_run("default", &pod("a", tolerating_cordon())).is_rejected("tolerates-cordon", &[]);
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn optional_apis_are_watched_once_they_exist() {
    let plane = ControlPlane::start(&Options::default());
    let webhook = Installation::running(&plane, "");
    let kinds =
        [("keda.sh", "v1alpha1", "ScaledObject"), ("apps.openshift.io", "v1", "DeploymentConfig")];
    for (group, version, kind) in kinds {
        let definition = custom_resource_definition(&format!("{group}/{version}"), kind, json!({}));
        plane.apply("default", &definition).succeeds();
    }
    let is_watched = |kind| {
        webhook.replicas[0].metric("cache_state", &[("kind", kind), ("state", "current")]) == 1.0
    };
    wait_until("the new APIs", || kinds.iter().all(|(.., kind)| is_watched(kind)));

    let writer = Writer::new(&plane, &webhook, "default");
    writer.apply(&keep(1)).passes_silently();
    writer.apply(&web(0)).passes_silently();
    let scaled = object(
        "keda.sh/v1alpha1",
        "ScaledObject",
        "waker",
        json!({"scaleTargetRef": {"name": "web"}}),
    );
    writer.apply(&scaled).warns(TOO_TIGHT, &["raise minReplicaCount to 2"]);
    let config = json!({"apiVersion": "apps.openshift.io/v1", "kind": "DeploymentConfig"});
    writer.apply(&merged(deployment("legacy", 1, json!({})), config)).passes_silently();
    writer
        .apply(&budget("legacy", "legacy", json!({"minAvailable": 1})))
        .warns(TOO_TIGHT, &["DeploymentConfig legacy"]);

    // The autoscaler that cannot be read may be what makes the budget work.
    let tighten = || plane.dry_run("default", &keep(2));
    tighten().warns(TOO_TIGHT, &[]);
    writer
        .apply(&merged(scaled.clone(), json!({"spec": {"minReplicaCount": "3"}})))
        .warns("drainable", &["not judged"]);
    assert_eq!(webhook.replicas[0].metric("cache_unreadable_objects", &[]), 1.0);
    tighten().passes_silently();
    writer.apply(&scaled).succeeds();
    assert_eq!(webhook.replicas[0].metric("cache_unreadable_objects", &[]), 0.0);
    tighten().warns(TOO_TIGHT, &[]);
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_healthy_chart_installs_under_the_strict_policy_in_any_order() {
    let plane = ControlPlane::start(&Options::default());
    let webhook = Installation::running(&plane, "extends: strict");
    let objects =
        [merged(web(1), json!({"spec": {"replicas": null}})), autoscaler("web", "web", 3), keep(2)];
    for (index, order) in
        [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]].iter().enumerate()
    {
        let namespace = format!("order-{index}");
        let writer = Writer::new(&plane, &webhook, &namespace);
        order.iter().for_each(|&next| drop(writer.apply(&objects[next]).succeeds()));
    }

    let release = |namespace: &str, objects: &[Value]| helm_release(&plane, namespace, objects);
    release("autoscaled", &objects).succeeds();
    release("fixed", &[web(3), keep(2)]).succeeds();
    release("fixed", &[web(5), keep(4)]).succeeds();
    let shut = release("fixed", &[web(5), budget("keep", "web", json!({"minAvailable": "100%"}))]);
    shut.is_rejected("pdb-allows-no-disruption", &[]);
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_trial_shows_what_denying_across_objects_then_refuses() {
    const ACROSS: &str = "extends: strict\ndenyAcrossObjects: true\nrules: {single-replica: off}";
    let plane = ControlPlane::start(&Options::default());
    let webhook = Installation::running(&plane, &format!("{ACROSS}\nenforce: false"));
    let replica = &webhook.replicas[0];
    let writer = Writer::new(&plane, &webhook, "default");
    writer.apply(&keep(1)).passes_silently();
    plane.dry_run("default", &web(1)).warns(TOO_TIGHT, &["would be denied"]);
    let logged = replica.wait_for_log("would be denied");
    assert_eq!([&logged["user"], &logged["rules"]], ["admin", TOO_TIGHT]);
    assert_eq!(replica.metric("reviews_total", &[("outcome", "would_deny")]), 1.0);

    webhook.change_policy(&policy(ACROSS));
    writer.apply(&web(1)).is_rejected(TOO_TIGHT, &["PodDisruptionBudget keep"]);
    writer.apply(&web(2)).passes_silently();
    writer.apply(&keep(2)).is_rejected(TOO_TIGHT, &["Deployment web"]);
    writer.scale("web", 1).warns(TOO_TIGHT, &[]);
    writer.apply(&budget("keep", "web", json!({"maxUnavailable": 1}))).passes_silently();

    // Helm sends the budget, then the Deployment at its default of 1 replica, then the HPA.
    let (unsized_web, scaler) =
        (merged(web(1), json!({"spec": {"replicas": null}})), autoscaler("web", "web", 3));
    let install = |namespace, [workload, budget]: [Value; 2]| {
        // Stored first, so that the outcome does not turn on how fast the cache is.
        helm_release(&plane, namespace, std::slice::from_ref(&budget)).succeeds();
        webhook.wait_for_cache(&plane.api.get(&object_path(namespace, &budget)));
        helm_release(&plane, namespace, &[workload, budget, scaler.clone()])
    };
    install("refused", [unsized_web.clone(), keep(2)])
        .is_rejected(TOO_TIGHT, &["first create an autoscaler with minReplicas 3"]);
    install("loose", [unsized_web, budget("keep", "web", json!({"maxUnavailable": 1}))]).succeeds();
    install("sized", [web(3), keep(2)]).succeeds();
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_replica_that_may_not_list_namespaces_is_not_ready_for_a_policy_that_reads_them() {
    let plane = ControlPlane::start(&Options::default());
    fs::write(
        plane.path().join("labels.yaml"),
        policy("clusterOperators: [{namespaceSelector: {}}]"),
    )
    .unwrap();
    let kubeconfig = format!(
        "--kubeconfig={}",
        plane.service_account_kubeconfig("default", "default").display()
    );
    let server = Server::start(plane.path(), &["--cluster", "--policy=labels.yaml", &kubeconfig]);
    let state = [("kind", "Namespace"), ("state", "forbidden")];
    wait_until("the refusal", || server.metric("cache_state", &state) == 1.0);
    assert!(!server.is_ready());
    plane.kubectl("create clusterrolebinding view --clusterrole=cluster-admin --serviceaccount=default:default").succeeds();
    wait_until("readiness", || server.is_ready());
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn large_objects_and_crowded_namespaces_stall_nobody() {
    let plane = ControlPlane::start(&Options::default());
    plane.add_namespace("crowded");
    let indexes: Vec<usize> = (0..1000).collect();
    // A whole page of these is 125 MB.
    let padding =
        json!({"containers": [{"name": "app", "image": "app:1", "args": ["a".repeat(500_000)]}]});
    in_parallel(&indexes[..250], 4, |n| {
        drop(plane.api.create("default", &deployment(&format!("large-{n}"), 2, padding.clone())))
    });
    in_parallel(&indexes, 8, |n| {
        let everything = json!({"maxUnavailable": 1, "selector": {"matchLabels": null}});
        plane.api.create("crowded", &budget(&format!("b{n}"), "", everything));
        plane.api.create("crowded", &deployment(&format!("d{n}"), 2, json!({})));
    });
    let kubeconfig = format!("--kubeconfig={}", plane.kubeconfig().display());
    let server = Server::start(plane.path(), &["--cluster", &kubeconfig]);
    wait_until("the cache", || server.cache_is_current());
    assert!(server.process.memory("VmHWM") < 128_000_000);

    const CLIENTS: usize = 8;
    let answer = |namespace| {
        server.connect().post("/validate", review(namespace, &web(2), None)).unwrap().response()
    };
    let warned = || server.metric("reviews_total", &[("outcome", "warned")]);
    std::thread::scope(|scope| {
        let crowd = scope.spawn(|| in_parallel(&[(); CLIENTS], CLIENTS, |()| answer("crowded")));
        wait_until("the first answer", || warned() > 0.0);
        assert_eq!(answer("default")["warnings"], Value::Null);
        assert!(warned() < CLIENTS as f64, "another namespace waited for the crowded one");
        for response in crowd.join().unwrap() {
            assert!(response["warnings"].to_string().contains("984 further budgets"), "{response}");
        }
    });
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn a_stored_workload_keeps_getting_its_pods() {
    const NAMESPACE: &str = "openshift-old";
    const RULE: &str = "operator-tolerates-cordon";
    let plane = ControlPlane::with_nodes(2);
    plane.add_namespace(NAMESPACE);
    plane.apply(NAMESPACE, &deployment("operator", 1, tolerating_cordon())).succeeds();
    let first = plane.wait_for_ready_pods(NAMESPACE, 1).remove(0);
    let audit = plane.run("drainable", "check --cluster -o json --fail-on deny", "");
    assert_eq!(
        (audit.status, loud_findings(&audit)),
        (1, BTreeSet::from([format!("deny {RULE} operator")]))
    );

    let webhook = Installation::running(&plane, "");
    plane.api.evict(&first, "").unwrap();
    let second = plane.wait_for_ready_pods(NAMESPACE, 1).remove(0);
    assert_ne!(name(&first), name(&second));
    let replica = &webhook.replicas[0];
    assert_eq!(replica.metric("reviews_total", &[("outcome", "exempted")]), 1.0);
    assert_eq!(replica.wait_for_log("admitted a pod")["rules"], RULE);

    webhook.change_policy(&policy("refuseExistingWorkloads: true"));
    plane.api.evict(&second, "").unwrap();
    wait_until("the ReplicaSet to report the refusal", || {
        let sets = plane.api.list(&format!("/apis/apps/v1/namespaces/{NAMESPACE}/replicasets"));
        sets[0]["status"]["conditions"]
            .to_string()
            .contains(&format!("denied the request: [{RULE}]"))
    });
    plane.wait_for_ready_pods(NAMESPACE, 0);
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn the_cache_gives_no_verdict_from_ignorance_and_recovers() {
    let mut plane = ControlPlane::start(&Options::default());
    let webhook = Installation::running(&plane, "");
    let replica = &webhook.replicas[0];
    let writer = Writer::new(&plane, &webhook, "default");
    writer.apply(&keep(2)).succeeds();
    writer.apply(&budget("stays", "db", json!({"minAvailable": 2}))).succeeds();
    plane.dry_run("default", &web(2)).warns(TOO_TIGHT, &[]);

    // Without its permissions, the webhook is certain to miss the deletion below.
    plane.kubectl("delete clusterrolebinding drainable").succeeds();
    plane.kill_api_server();
    wait_until("the cache to be stale", || {
        replica.metric("cache_state", &[("state", "current")]) == 0.0
    });
    plane.start_api_server();
    let state = [("kind", "PodDisruptionBudget"), ("state", "forbidden")];
    wait_until("the missing permission", || replica.metric("cache_state", &state) == 1.0);
    wait_until("its log line", || {
        replica.process.log().contains("verb watch on resource poddisruptionbudgets.policy")
    });
    assert!(replica.is_ready());
    webhook.wait_until_called();
    plane.dry_run("default", &web(2)).passes_silently();
    plane.dry_run("default", &pod("a", tolerating_cordon())).warns("tolerates-cordon", &[]);

    plane.kubectl("delete pdb keep").succeeds();
    plane.kubectl("apply -f deploy/install.yaml").succeeds();
    wait_until("the cache to recover", || replica.cache_is_current());
    plane.dry_run("default", &web(2)).passes_silently();
    plane.dry_run("default", &deployment("db", 2, json!({}))).warns(TOO_TIGHT, &["stays"]);
}

/// "level rule name" of each warning and denial.
fn loud_findings(outcome: &Outcome) -> BTreeSet<String> {
    let report = outcome.json();
    let loud =
        report["findings"].as_array().unwrap().iter().filter(|finding| finding["level"] != "note");
    let word = |value: &Value| value.as_str().unwrap().to_owned();
    loud.map(|finding| {
        [&finding["level"], &finding["rule"], &finding["object"]["name"]].map(word).join(" ")
    })
    .collect()
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn files_the_cluster_and_admission_agree() {
    let plane = ControlPlane::with_nodes(2);
    let operator = json!({"drainable.io/cluster-operator": "true"});
    let stays = json!([{"key": "node.kubernetes.io/unreachable", "operator": "Exists"}]);
    let objects = [
        web(2),
        keep(2),
        deployment("shared", 3, json!({"terminationGracePeriodSeconds": 0})),
        budget("one", "shared", json!({"maxUnavailable": 1})),
        budget("two", "shared", json!({"maxUnavailable": "0%"})),
        deployment("pinned", 1, json!({"nodeName": "node-1"})),
        workload("StatefulSet", "operator", 1, operator, tolerating_cordon()),
        pod("bare", json!({"tolerations": stays})),
        deployment("healthy", 2, json!({})),
    ];
    objects.iter().for_each(|object| drop(plane.api.create("default", object)));
    plane.wait_for_ready_pods("default", 10);
    let manifests: String = objects.iter().map(Value::to_string).collect();
    let in_files = loud_findings(&plane.run("drainable", "check -o json -", &manifests));
    assert_eq!(in_files.len(), 8, "{in_files:?}");
    assert_eq!(loud_findings(&plane.run("drainable", "check --cluster -o json", "")), in_files);
    let dump = plane.kubectl("get all,pdb -o yaml --show-managed-fields").succeeds().stdout;
    assert_eq!(loud_findings(&plane.run("drainable", "check -o json -", dump)), in_files);

    // Files laid over the live objects get their own findings, and not their neighbours'.
    let over_cluster = |object: &Value| {
        loud_findings(&plane.run("drainable", "check --cluster -o json -", object.to_string()))
    };
    assert_eq!(over_cluster(&web(3)).len(), 0);
    assert_eq!(
        over_cluster(&budget("new", "healthy", json!({"minAvailable": 2}))),
        [format!("warn {TOO_TIGHT} new")].into()
    );
    plane
        .run("drainable", "check --cluster -n defualt", "")
        .could_not_run("no namespace `defualt`");
    plane.run("drainable", "check --cluster -n kube-system", "").succeeds();

    let webhook = Installation::running(&plane, "");
    let writer = Writer::new(&plane, &webhook, "again");
    let mut at_admission = BTreeSet::new();
    for object in &objects {
        let outcome = writer.apply(object);
        at_admission.extend(outcome.warned_rules().iter().map(|rule| format!("warn {rule}")));
        let denial = outcome
            .stderr
            .split_once("denied the request: [")
            .and_then(|(_, rest)| rest.split_once(']'));
        at_admission.extend(denial.map(|(rule, _)| format!("deny {rule}")));
    }
    let without_names =
        in_files.iter().map(|finding| finding.rsplit_once(' ').unwrap().0.to_owned());
    assert_eq!(at_admission, without_names.collect());

    let unprivileged = plane.service_account_kubeconfig("default", "default");
    let outcome = plane.run(
        "drainable",
        &format!("check --cluster --kubeconfig {}", unprivileged.display()),
        "",
    );
    outcome.could_not_run("verb list on resource pods");
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn lists_are_read_past_their_first_page() {
    let plane = ControlPlane::start(&Options::default());
    let budgets: Vec<_> =
        (0..600).map(|n| budget(&format!("b{n}"), "a", json!({"maxUnavailable": 0}))).collect();
    in_parallel(&budgets, 8, |budget| plane.api.create("default", budget));
    assert_eq!(
        loud_findings(&plane.run("drainable", "check --cluster -n default -o json", "")).len(),
        600
    );
}

#[test]
#[ignore = "needs a control plane: use tests/run"]
fn files_take_the_contexts_namespace_and_sarif_places_live_objects() {
    let plane = ControlPlane::with_nodes(1);
    plane.add_namespace("shop");
    plane.apply("shop", &keep(2)).succeeds();
    plane.apply("shop", &budget("shut", "db", json!({"maxUnavailable": 0}))).succeeds();
    plane.kubectl("config set-context --current --namespace=shop").succeeds();
    let files = |args: &str| {
        let sarif = plane
            .run("drainable", &format!("check --cluster -o sarif {args}"), web(2).to_string())
            .json();
        let results = sarif["runs"][0]["results"].as_array().unwrap().iter();
        let file = |result: &Value| {
            result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"].clone()
        };
        results.map(file).collect::<Vec<_>>()
    };
    assert_eq!(files("- --stdin-name web.json"), ["web.json"]);
    assert_eq!(files("- -n default"), [""; 0]);
    assert_eq!(files("-n shop"), ["cluster/poddisruptionbudgets.policy/shop/shut"]);
}
