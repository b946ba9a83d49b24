//! What Flux's Kustomizations and HelmReleases deploy.

use super::*;

/// `spec` is indented by two spaces.
fn kustomization(name: &str, path: &str, spec: &str) -> String {
    format!(
        "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: {name}}}\nspec:
  sourceRef: {{kind: GitRepository, name: flux-system}}\n  path: {path}\n{spec}\n"
    )
}

pub fn release(chart: &str, spec: &str) -> String {
    format!(
        "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: web}}\nspec:\n  chart: {{spec: {chart}}}\n{spec}\n"
    )
}

const OWN_CHART: &str = "{chart: ./chart, sourceRef: {kind: GitRepository, name: flux-system}}";

fn with_variables(replicas: &str) -> String {
    format!(
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: web}}\nspec:\n  replicas: {replicas}
  template:\n    metadata:\n      labels:\n        app: web\n        version: ${{VERSION:=1}}\n---\n{}",
        keeping(2)
    )
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn each_cluster_is_judged_with_its_own_patches_and_variables() {
    let repository = Repository::in_git();
    repository.write("apps/web/all.yaml", with_variables("${REPLICAS:=3}"));
    let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"REPLICAS": "1"}});
    let patch = "  patches:\n  - target: {kind: PodDisruptionBudget}\n    patch: |\n      kind: PodDisruptionBudget
      metadata: {name: any}\n      spec:\n        minAvailable: 3";
    for (cluster, spec) in [
        ("default", ""),
        ("inline", "  postBuild:\n    substitute:\n      REPLICAS: '2'"),
        ("late", "  postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}]}"),
        ("patched", patch),
    ] {
        let sync = kustomization("flux-system", &format!("./clusters/{cluster}"), "");
        repository.write(&format!("clusters/{cluster}/flux-system/sync.yaml"), sync);
        repository.write(
            &format!("clusters/{cluster}/flux-system/kustomization.yaml"),
            "resources: [sync.yaml]",
        );
        repository
            .write(&format!("clusters/{cluster}/apps.yaml"), kustomization("apps", "./apps", spec));
    }
    repository.write("clusters/late/settings.yaml", kustomization("settings", "./settings", ""));
    repository.write("settings/all.yaml", settings);
    let report = repository.report(".");
    let budget = repository.line("apps/web/all.yaml", "minAvailable");
    assert_eq!(
        findings(&report),
        [
            format!("{TIGHT} {budget} clusters/inline > apps"),
            format!("{TIGHT} {budget} clusters/late > apps"),
            format!(
                "{TIGHT} {} clusters/patched > apps",
                repository.line("clusters/patched/apps.yaml", "minAvailable")
            ),
        ]
    );
    assert_eq!((&report["budgets"], &report["unjudged"]), (&json!(4), &json!([])));
    let shown = repository.check(".").stdout;
    for place in
        [repository.line("clusters/inline/apps.yaml", "REPLICAS"), "settings/all.yaml:1".into()]
    {
        assert!(shown.contains(&format!("::: {place}:")), "{place} in {shown}");
    }
}

#[test]
fn a_variable_without_a_value_hides_only_what_rests_on_it() {
    let repository = Repository::empty();
    let open = "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: open}\nspec:\n  selector: {matchLabels: {app: a}}\n  minAvailable: ${KEEP}";
    repository.write("web.yaml", with_variables("${REPLICAS}")).write("open.yaml", open);
    let report = repository.check(". -o json").succeeds().json();
    assert_unjudged(&report, "Deployment web.yaml", "its variable has no value here");
    assert_eq!(report["unjudged"][0]["subject"], "spec.replicas of Deployment default/web");
    assert_eq!(unjudged(&report).len(), 2);

    repository.write(
        "db.json",
        format!(
            "{}\n{}",
            deployment("db", 1, json!({})),
            budget("db", "db", json!({"minAvailable": 1}))
        ),
    );
    assert_eq!(findings(&repository.report(".")), [format!("{TIGHT} db.json:2 (plain files)")]);
    repository
        .write("web.yaml", with_variables("${REPLICAS:=two}"))
        .check(".")
        .could_not_run("expected a whole number");
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn a_releases_values_are_followed_to_their_overlay_or_file() {
    let repository = Repository::in_git();
    let from_map = "  valuesFrom: [{kind: ConfigMap, name: values, optional: true}]";
    repository.chart("chart").write("base/web.yaml", release(OWN_CHART, from_map));
    repository.write("base/kustomization.yaml", "resources: [web.yaml]");
    let patched = "resources: [../base]\npatches: [{path: ../patches/web.yaml}]";
    repository.write("patched/kustomization.yaml", patched);
    repository.write(
        "patches/web.yaml",
        release("{}", "  values:\n    budget:\n      maxUnavailable: 0"),
    );
    let generator = "configMapGenerator: [{name: values, files: [values.yaml=own.yaml]}]";
    let plain_names = "generatorOptions: {disableNameSuffixHash: true}";
    repository.write(
        "generated/kustomization.yaml",
        format!("resources: [../base]\n{generator}\n{plain_names}"),
    );
    repository.write("generated/own.yaml", "replicas: 2\nbudget:\n  minAvailable: 100%");
    let post_renderer = "  values: {budget: {minAvailable: 2}}\n  postRenderers:\n  - kustomize:\n      patches:
      - target: {kind: PodDisruptionBudget}\n        patch: '- {op: replace, path: /spec/minAvailable, value: 3}'";
    repository.write("plain.yaml", release(OWN_CHART, post_renderer));
    let report = repository.report(".");
    assert_eq!(
        findings(&report),
        [
            format!("{SHUT} generated/own.yaml:3 generated > web"),
            format!(
                "{SHUT} {} patched > web",
                repository.line("patches/web.yaml", "maxUnavailable")
            ),
            format!("{TIGHT} {} plain.yaml > web", repository.line("plain.yaml", "value: 3")),
        ]
    );
    assert_eq!((&report["workloads"], &report["unjudged"]), (&json!(3), &json!([])));

    repository
        .write("plain.yaml", release(OWN_CHART, "  valuesFrom: [{kind: Secret, name: gone}]"));
    assert_unjudged(&repository.report("."), "Secret plain.yaml", "what it sets is not known");
}

#[test]
fn a_remote_charts_values_count_only_where_they_can_mean_one_thing() {
    let repository = Repository::empty();
    for (values, rule) in [
        ("{podDisruptionBudget: {maxUnavailable: 0}}", Some(SHUT)),
        ("{server: {pdb: {create: true, minAvailable: 100%, maxUnavailable: ''}}}", Some(SHUT)),
        ("{replicaCount: 2, pdb: {minAvailable: 2}}", Some(TIGHT)),
        ("{replicaCount: 2, pdb: {minAvailable: 2}, autoscaling: {enabled: true}}", None),
        ("{replicaCount: 2, pdb: {minAvailable: 1}}", None),
        ("{pdb: {minAvailable: 1}}", None),
        ("{pdb: {enabled: false, maxUnavailable: 0}}", None),
        ("{server: {enabled: false, pdb: {maxUnavailable: 0}}}", None),
        ("{pdb: {minAvailable: 1, maxUnavailable: 0}}", None),
        ("{strategy: {rollingUpdate: {maxUnavailable: 0}}}", None),
    ] {
        repository.write("web.yaml", release("{chart: web}", &format!("  values: {values}")));
        let expected = Vec::from_iter(rule.map(|rule| format!("{rule} web.yaml:6 web.yaml > web")));
        assert_eq!(findings(&repository.report(".")), expected, "{values}");
    }
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn values_files_replace_the_charts_defaults_and_sourceignore_hides_files() {
    let repository = Repository::in_git();
    repository.chart("chart").write("chart/values.yaml", "budget: {maxUnavailable: 0}");
    repository.write("chart/prod.yaml", "replicas: 3\nbudget: {minAvailable: 1}");
    let chart = OWN_CHART.replacen('{', "{valuesFiles: [./chart/prod.yaml], ", 1);
    repository.write("apps/web.yaml", release(&chart, ""));
    repository.write("apps/examples/shut.yaml", shut("example"));
    repository.write("sync.yaml", kustomization("apps", "./apps", ""));
    assert_eq!(findings(&repository.report(".")).len(), 1);
    repository.write(".sourceignore", "/*\n!/apps\n!/chart\nexamples/\n");
    repository.check(". --fail-on-unjudged").succeeds();
}
