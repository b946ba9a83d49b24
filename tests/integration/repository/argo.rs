//! What Argo CD's Applications and ApplicationSets deploy.

use super::*;

/// `spec` is indented by two spaces.
pub fn application(name: &str, spec: &str) -> String {
    format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata:\n  name: {name}\nspec:\n{spec}\n"
    )
}

fn application_set(spec: &str) -> String {
    application("all", spec).replace("kind: Application", "kind: ApplicationSet")
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn each_kind_of_value_is_applied_in_argos_order_and_shown_at_its_line() {
    let repository = Repository::in_git();
    repository.chart("chart").write("envs/prod.yaml", "other: 0\nbudget:\n  maxUnavailable: 0\n");
    let in_file = repository.line("envs/prod.yaml", "maxUnavailable");
    let open = "{budget: {maxUnavailable: 1}}";
    let parameter = "parameters:\n      - name: budget.maxUnavailable\n        value: '0' # here";
    for (helm, place) in [
        ("valueFiles: [../envs/prod.yaml]".to_owned(), Some(&*in_file)),
        (
            "valueFiles: [/envs/prod.yaml, gone.yaml]\n      ignoreMissingValueFiles: true".into(),
            Some(&in_file),
        ),
        (format!("valueFiles: [/envs/prod.yaml]\n      valuesObject: {open}"), None),
        (
            "values: |\n        replicas: 2\n        budget:\n          maxUnavailable: 0 # here"
                .into(),
            Some(""),
        ),
        (format!("values: 'budget: {{maxUnavailable: 0}}'\n      valuesObject: {open}"), None),
        (format!("valuesObject: {open}\n      {parameter}"), Some("")),
    ] {
        let spec = format!(
            "  destination: {{namespace: shop}}\n  source:\n    path: chart\n    helm:\n      {helm}"
        );
        let report = repository.write("app.yaml", application("web", &spec)).report(".");
        let place = place.map(|place| {
            if place.is_empty() { repository.line("app.yaml", "here") } else { place.to_owned() }
        });
        let expected = Vec::from_iter(place.map(|place| format!("{SHUT} {place} app.yaml > web")));
        assert_eq!(findings(&report), expected, "{helm}");
        assert_eq!(
            (&report["sets"], &report["unjudged"]),
            (&json!(["app.yaml > web"]), &json!([]))
        );
        assert_eq!(report["findings"][0]["object"]["namespace"], "shop");
    }
    let spec = "  source: {path: chart, helm: {valueFiles: [/envs/prod.yaml]}}";
    repository.write("app.yaml", application("web", spec)).write("envs/prod.yaml", "[");
    repository.check(".").could_not_run("web did not render");
    repository.check(". --exclude envs").succeeds();
    let lost = "  source: {path: chart, helm: {valueFiles: [gone.yaml]}}";
    repository
        .write("app.yaml", application("web", lost))
        .check(".")
        .could_not_run("web did not render");
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn several_sources_make_one_set() {
    let repository = Repository::in_git();
    repository.chart("chart").write("envs/prod.yaml", "replicas: 2");
    repository.write("extra/deep/budget.json", keeping(2)).write("extra/draft.json", shut("draft"));
    let sources = "  sources:
  - {path: chart, helm: {valueFiles: [$values/envs/prod.yaml]}}
  - {ref: values}
  - {path: extra, directory: {recurse: true, exclude: 'draft.*'}}";
    let report = repository.write("app.yaml", application("web", sources)).report(".");
    assert_eq!(
        findings(&report),
        [
            format!("{TIGHT} extra/deep/budget.json:1 app.yaml > web"),
            format!("{SHUT} extra/draft.json:1 (plain files)")
        ]
    );
    assert!(repository.check(".").stdout.contains("::: envs/prod.yaml:1:11"));
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn kustomize_settings_apply_to_a_directory_that_another_includes() {
    let repository = Repository::in_git();
    repository.write("prod/web.json", web(3)).write("prod/budget.json", keeping(2));
    repository.write("prod/kustomization.yaml", "resources: [web.json, budget.json]");
    repository.write("staging/kustomization.yaml", "resources: [../prod]");
    let patch = "- target: {kind: PodDisruptionBudget}\n        patch: |\n          - op: replace
            path: /spec/minAvailable\n            value: 3";
    let source =
        |settings: &str| format!("  source:\n    path: prod\n    kustomize:\n      {settings}");
    let apps = [
        application(
            "small",
            &source(
                "replicas: [{name: web, count: '2'}]\n      namePrefix: a-\n      images: [app=b:2]",
            ),
        ),
        application(
            "strict",
            &source(&format!("commonLabels: {{a: b}}\n      patches:\n      {patch}")),
        ),
    ];
    let report = repository.write("apps.yaml", apps.join("---\n")).report(".");
    assert_eq!(
        findings(&report),
        [
            format!("{TIGHT} {} apps.yaml > strict", repository.line("apps.yaml", "value: 3")),
            format!("{TIGHT} prod/budget.json:1 apps.yaml > small"),
        ]
    );
    assert_eq!(report["sets"], json!(["apps.yaml > small", "apps.yaml > strict", "staging"]));
    assert!(repository.check(".").stdout.contains(&repository.line("apps.yaml", "count")));
    assert_eq!(repository.report(". --exclude prod")["sets"], json!(["staging"]));
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn a_value_is_followed_through_the_chart_that_makes_the_application() {
    let repository = Repository::in_git();
    let source = "  source:
    path: charts/app
    helm:
      values: |
        {{- toYaml (merge (deepCopy (.values | default dict)) (omit $.Values \"apps\")) | nindent 8 }}";
    let template = format!(
        "{{{{ range .Values.apps }}}}\n{}---\n{{{{ end }}}}",
        application("{{ .name }}", source)
    );
    let production = "\
budget:
  maxUnavailable: 0 # all
apps:
- name: draft-web
  values: {budget: {maxUnavailable: 0}} # draft
- name: web
  values: {budget: {maxUnavailable: 0}} # own
- name: api
- name: open
  values: {budget: {maxUnavailable: 1}}";
    let file = "charts/all/values-production.yaml";
    repository.chart("charts/app").write("charts/all/templates/apps.yaml", template);
    repository.write("charts/all/Chart.yaml", "{apiVersion: v2, name: all, version: 1.0.0}");
    let report = repository.write(file, production).report(".");
    let expected = [("# all", "api"), ("# draft", "draft-web"), ("# own", "web")]
        .map(|(words, name)| format!("{SHUT} {} {file} > {name}", repository.line(file, words)));
    assert_eq!(findings(&report), expected);
    assert_eq!(report["budgets"], 4);
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn generators_give_an_application_for_each_element() {
    let repository = Repository::in_git();
    repository.chart("apps/web").chart("apps/old");
    repository
        .write("envs/prod/config.yaml", "size: 2\nkeep:\n  pods: 2")
        .write("envs/test/config.yaml", "size: 3\nkeep: {pods: 1}");
    let template = |name: &str, path: &str, size: &str, pods: &str| {
        format!(
            "  template:\n    metadata: {{name: '{name}'}}\n    spec:\n      source:\n        path: '{path}'
        helm:\n          values: |\n            replicas: {size}\n            budget:\n              minAvailable: {pods} # keep"
        )
    };
    let list = "  - list:\n      elements:\n      - {env: a, keep: 1}\n      - env: b\n        keep: 2 # b";
    let directories = "{git: {directories: [{path: 'apps/*'}, {path: apps/old, exclude: true}]}}";
    let files = "{git: {pathParamPrefix: env, files: [{path: 'envs/*/config.yaml'}]}}";
    let cases = [
        (
            list.to_owned(),
            template("{{env}}", "apps/web", "2", "{{keep}}"),
            ("set.yaml", "# b"),
            "b",
        ),
        (
            format!("  - {directories}"),
            template("{{path.basename}}", "{{path}}", "2", "2"),
            ("set.yaml", "# keep"),
            "web",
        ),
        (
            format!("  - matrix: {{generators: [{directories}, {files}]}}\n  goTemplate: true"),
            template(
                "{{ index .env.path.segments 1 }}-{{.path.basename}}",
                "{{.path.path}}",
                "{{.size}}",
                "{{ .keep.pods }}",
            ),
            ("envs/prod/config.yaml", "pods"),
            "prod-web",
        ),
        (
            "  - clusters: {}".to_owned(),
            template("{{name}}-web", "apps/web", "2", "2"),
            ("set.yaml", "# keep"),
            "${name}-web",
        ),
    ];
    for (generator, template, (file, words), name) in cases {
        repository
            .write("set.yaml", application_set(&format!("  generators:\n{generator}\n{template}")));
        let report = repository.report(".");
        assert_eq!(
            findings(&report),
            [format!("{TIGHT} {} set.yaml > {name}", repository.line(file, words))],
            "{report}"
        );
    }
    repository.write("set.yaml", application_set("  generators: [{pullRequest: {}}]"));
    assert_unjudged(
        &repository.report("."),
        "ApplicationSet set.yaml",
        "pullRequest generator is not followed",
    );
}

#[test]
fn only_this_repositorys_paths_are_followed() {
    let repository = Repository::in_git();
    repository.write("deploy/budget.json", shut("web"));
    repository.write(
        ".git/config",
        "[remote \"origin\"]\n\turl = https://token@example.com/fork/Shop.git\n",
    );
    for (url, set) in [
        ("git@example.com:team/shop", "app.yaml > web"),
        ("https://example.com/team/other.git", "(plain files)"),
    ] {
        let spec = format!("  source: {{repoURL: '{url}', path: deploy}}");
        let report = repository.write("app.yaml", application("web", &spec)).report(".");
        assert_eq!(findings(&report), [format!("{SHUT} deploy/budget.json:1 {set}")]);
        assert_eq!(unjudged(&report).is_empty(), set != "(plain files)");
    }
}

#[test]
fn an_application_may_deploy_itself_and_others_in_a_circle() {
    let repository = Repository::in_git();
    for (file, name, path) in
        [("apps/root", "root", "apps"), ("apps/a", "a", "a"), ("a/b", "b", "b"), ("b/a", "a", "a")]
    {
        repository.write(
            &format!("{file}.yaml"),
            application(name, &format!("  source: {{path: {path}}}")),
        );
    }
    let report = repository.write("b/budget.json", shut("web")).report(".");
    assert_eq!(findings(&report), [format!("{SHUT} b/budget.json:1 apps > a > b")]);
    assert_eq!(report["budgets"], 1);
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn what_argo_adds_to_a_source_is_applied() {
    let repository = Repository::in_git();
    repository.chart("chart").write("chart/env/web.yaml", "budget:\n  maxUnavailable: 0\n");
    let judged = |source: &str| {
        findings(&repository.write("app.yaml", application("web", source)).report("."))
    };
    for name in ["$ARGOCD_APP_NAME", "${ARGOCD_APP_NAME}"] {
        let source =
            format!("  source: {{path: chart, helm: {{valueFiles: ['env/{name}.yaml']}}}}");
        assert_eq!(judged(&source), [format!("{SHUT} chart/env/web.yaml:2 app.yaml > web")]);
    }
    judged("  source: {path: chart, helm: {valueFiles: [env/$ARGOCD_APP_REVISION.yaml]}}");
    assert_unjudged(&repository.report("."), "Application", "variable");

    let parameter = "helm:\n  parameters:\n  - {name: budget.maxUnavailable, value: '0'}";
    repository.write("chart/.argocd-source-web.yaml", parameter);
    let expected = format!("{SHUT} chart/.argocd-source-web.yaml:3 app.yaml > web");
    assert_eq!(judged("  source: {path: chart}"), [expected]);
}

#[test]
fn the_last_source_wins_and_a_file_can_opt_out() {
    let repository = Repository::in_git();
    repository.write("a/web.json", web(3)).write("a/budget.json", shut("web"));
    repository.write("b/budget.json", keeping(1));
    repository.write("b/off.yaml", format!("# +argocd:skip-file-rendering\n{}", shut("web")));
    for (order, faults) in [("{path: a}, {path: b}", 0), ("{path: b}, {path: a}", 1)] {
        repository.write("app.yaml", application("web", &format!("  sources: [{order}]")));
        let report = repository.report(".");
        assert_eq!((findings(&report).len(), &report["budgets"]), (faults, &json!(1)), "{order}");
    }
}
