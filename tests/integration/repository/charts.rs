//! Charts that are rendered by themselves, or by a kustomization.

use super::argo::application;
use super::*;

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn each_values_file_is_a_set_unless_something_says_how_it_is_used() {
    let repository = Repository::in_git();
    repository.chart("app").write("app/values-common.yaml", "budget: {minAvailable: 3}");
    repository.write("app/values-prod.yaml", "replicas: 4");
    let report = repository.report(".");
    assert_eq!(report["sets"], json!(["app", "app/values-common.yaml", "app/values-prod.yaml"]));
    assert_eq!(
        findings(&report),
        [format!("{TIGHT} app/values-common.yaml:1 app/values-common.yaml")]
    );
    assert_eq!(repository.report(". --values app/values-prod.yaml")["sets"], json!(["app"]));

    let spec = "  source: {path: app, helm: {valueFiles: [values-common.yaml, values-prod.yaml]}}";
    let report =
        repository.write("web.yaml", application("web", spec)).check(". -o json").succeeds().json();
    assert_eq!(report["sets"], json!(["web.yaml > web"]));
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn a_chart_that_does_not_render_fails_until_it_is_accepted() {
    let repository = Repository::in_git();
    repository
        .chart("sound")
        .chart("app")
        .write("app/templates/a.yaml", "# {{ required \"no host\" .Values.host }}");
    let outcome = repository.check(". --fail-on never");
    outcome.could_not_run("chart app did not render");
    assert!(outcome.stdout.contains("no host"), "{outcome:#?}");
    repository.check(". --exclude app").succeeds();
    repository.write(".drainable.yaml", crate::support::policy("exclude: [/app]"));
    run(repository.command("..").current_dir(repository.path("sound")), "").succeeds();
    fs::remove_file(repository.path(".drainable.yaml")).unwrap();

    repository.check(". --write-baseline known.json").succeeds();
    repository.check(". --baseline known.json").succeeds();
    repository.write("sound/templates/a.yaml", "{{ fail \"new\" }}");
    repository.check(". --baseline known.json").could_not_run("chart sound did not render");
    fs::remove_file(repository.path("sound/templates/a.yaml")).unwrap();

    // Its own values need not be complete, once another file completes them.
    repository.write("app/values-prod.yaml", "host: a");
    let report = repository.check(". -o json --baseline known.json").succeeds().json();
    assert_eq!(report["unneededUnrendered"], json!(["app"]));
    repository
        .write("app/values-test.yaml", "{}")
        .check(".")
        .could_not_run("values-test.yaml did not");
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn local_dependencies_are_rendered_and_remote_ones_listed() {
    let repository = Repository::in_git();
    let remote = |name: &str| json!({"name": name, "version": "1.0.0", "repository": "http://127.0.0.1:0", "condition": format!("{name}.enabled")});
    let local =
        json!({"name": "app", "alias": "web", "version": "1.0.0", "repository": "file://../app"});
    let metadata = json!({"apiVersion": "v2", "name": "all", "version": "1.0.0", "dependencies": [local, remote("cache"), remote("queue")]});
    let values = "web:\n  budget: {maxUnavailable: 0}\ncache:\n  pdb: {minAvailable: 100%}\nqueue: {enabled: false, pdb: {maxUnavailable: 0}}";
    let report = repository
        .chart("app")
        .write("all/Chart.yaml", metadata)
        .write("all/values.yaml", values)
        .report(".");
    assert_eq!(findings(&report), [2, 4].map(|line| format!("{SHUT} all/values.yaml:{line} all")));
    assert_eq!(report["sets"], json!(["all"]));
    assert_eq!(unjudged(&report).len(), 1);
    assert_eq!(report["unjudged"][0]["subject"], "subchart cache");
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn a_kustomizations_charts_are_rendered_before_its_patches() {
    let repository = Repository::in_git();
    let charts = "helmGlobals: {chartHome: ../charts}\nhelmCharts:
- {name: app, releaseName: web, valuesFile: web.yaml}
- name: app\n  releaseName: api\n  valuesInline: {budget: {minAvailable: 2}}
- {name: cache, repo: 'http://127.0.0.1:0'}
replicas: [{name: api, count: 2}, {name: cache, count: 1}]";
    repository.chart("charts/app").write("prod/kustomization.yaml", charts);
    let report = repository.write("prod/web.yaml", "budget:\n  maxUnavailable: 0").report(".");
    assert_eq!(
        findings(&report),
        [
            format!("{TIGHT} {} prod", repository.line("prod/kustomization.yaml", "minAvailable")),
            format!("{SHUT} prod/web.yaml:2 prod")
        ]
    );
    assert_eq!(report["sets"], json!(["prod"]));
    assert_unjudged(&report, "Chart prod/kustomization.yaml", "--allow-remote");
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn a_chart_is_rendered_for_a_version_that_it_accepts() {
    let repository = Repository::in_git();
    repository
        .chart("app")
        .write("app/templates/a.yaml", shut("v{{ .Capabilities.KubeVersion.Minor }}"));
    let rendered_for = |constraint: &str, args| {
        let metadata = json!({"apiVersion": "v2", "name": "app", "version": "1.0.0", "kubeVersion": constraint});
        let report = repository.write("app/Chart.yaml", metadata).report(args);
        let mut all = report["findings"].as_array().unwrap().iter();
        all.find(|finding| finding["rule"] == SHUT)
            .map(|finding| text(&finding["object"]["name"]).to_owned())
    };
    assert_eq!(rendered_for(">=1.25.0-0 <1.29.0-0", ".").unwrap(), "v28");
    assert_eq!(rendered_for("~1.27.3", ".").unwrap(), "v27");
    assert_eq!(rendered_for(">=1.25.0", ". --kube-version 1.31.2").unwrap(), "v31");
    assert_eq!(rendered_for(">=1.32.0", ". --kube-version 1.31.2"), None);
    repository.check(". --kube-version 1.31.2").could_not_run("did not render");
}
