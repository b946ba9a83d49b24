//! Nothing outside the repository, or in `.git`, reaches the output.

use super::argo::application;
use super::*;

const TOKEN: &str = "hunter2";

/// Each way has a repository of its own, in a directory that also has the secrets.
type Way = fn(&Repository, &str);

const WAYS: [(&str, Way); 15] = [
    ("a link in a chart", |it, secrets| {
        it.chart("work/app")
            .write("work/app/templates/a.yaml", "{{ fail (.Files.Get \"a/b.yaml\") }}");
        it.link("work/app/a", secrets);
    }),
    ("linked values", |it, secrets| {
        it.chart("work/app").write("work/app/templates/a.yaml", "{{ fail (toJson .Values) }}");
        it.link("work/app/values-a.yaml", format!("{secrets}/b.yaml"));
    }),
    ("a dependency", |it, secrets| {
        let dependency = json!({"name": "app", "version": "1.0.0", "repository": format!("file://{secrets}/chart")});
        it.write("work/all/Chart.yaml", json!({"apiVersion": "v2", "name": "all", "version": "1.0.0", "dependencies": [dependency]}));
    }),
    ("a linked policy", |it, secrets| it.link("work/.drainable.yaml", format!("{secrets}/b.yaml"))),
    ("a linked manifest", |it, secrets| it.link("work/a.yaml", format!("{secrets}/b.yaml"))),
    ("a linked directory", |it, secrets| it.link("work/a", secrets)),
    ("a linked kustomization", |it, secrets| {
        it.link("work/a/kustomization.yaml", format!("{secrets}/b.yaml"))
    }),
    ("a resource", |it, secrets| {
        kustomization(it, json!({"resources": [format!("{secrets}/b.yaml")]}))
    }),
    ("a base", |it, secrets| kustomization(it, json!({"resources": [secrets]}))),
    ("a patch", |it, secrets| {
        kustomization(it, json!({"patches": [{"path": format!("{secrets}/b.yaml")}]}))
    }),
    ("a plugin's file", |it, secrets| {
        let plugin = json!({"apiVersion": "builtin", "kind": "PatchTransformer", "metadata": {"name": "a"}, "path": format!("{secrets}/b.yaml")});
        kustomization(it, json!({"transformers": [plugin.to_string()]}));
    }),
    ("a kustomization's chart", |it, secrets| {
        kustomization(
            it,
            json!({"helmGlobals": {"chartHome": secrets}, "helmCharts": [{"name": "chart"}]}),
        );
    }),
    ("an Application's path", |it, secrets| {
        it.link("work/.a", secrets);
        it.write("work/app.yaml", application("a", "  source: {path: .a}"));
    }),
    ("an Application's values", |it, secrets| {
        let up = "../".repeat(20);
        with_helm(it, json!({"valueFiles": [format!("{up}{secrets}/b.yaml")]}));
    }),
    ("an Application's file parameter", |it, secrets| {
        let up = "../".repeat(20);
        with_helm(
            it,
            json!({"fileParameters": [{"name": "a", "path": format!("{up}{secrets}/b.yaml")}]}),
        );
    }),
];

fn kustomization(repository: &Repository, fields: Value) {
    repository.write("work/a/kustomization.yaml", fields);
}

fn with_helm(repository: &Repository, helm: Value) {
    repository.chart("work/app").write("work/app/templates/a.yaml", "{{ fail (toJson .Values) }}");
    repository.write(
        "work/app.yaml",
        application("a", &format!("  source: {{path: app, helm: {helm}}}")),
    );
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn no_way_leads_out_or_into_git() {
    for (name, way) in WAYS {
        for (secrets, has_git) in
            [("outside", true), ("outside", false), ("work/.git", true), ("work/.own", true)]
        {
            let repository = Repository::empty();
            if has_git {
                repository.write("work/.git/HEAD", "");
            }
            // Whoever reads it quotes it: as a policy, a kustomization, a patch, values or a manifest.
            let mut secret = shut(TOKEN);
            secret["apiVersion"] = if name.contains("policy") { TOKEN } else { "policy/v1" }.into();
            secret[TOKEN] = 1.into();
            repository
                .write(&format!("{secrets}/b.yaml"), secret)
                .write(&format!("{secrets}/kustomization.yaml"), "resources: [b.yaml]");
            repository
                .chart(&format!("{secrets}/chart"))
                .write(&format!("{secrets}/chart/templates/a.yaml"), shut(TOKEN));
            way(&repository, repository.path(secrets).to_str().unwrap());
            let outcome =
                run(repository.command(". --notes").current_dir(repository.path("work")), "");
            let shown = format!("{}{}", outcome.stdout, outcome.stderr);
            // Within the repository it is read, which shows that each way would leak.
            let is_own = secrets == "work/.own";
            assert!(
                shown.contains(TOKEN) == is_own || (is_own && name == "an Application's path"),
                "{name} to {secrets}: {shown}"
            );
            assert!(is_own || shown.contains(": it lies "), "{name} to {secrets}: {shown}");
        }
    }
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn a_chart_at_the_root_cannot_read_git() {
    let repository = Repository::empty();
    repository.chart(".").write(".git/config", TOKEN).write("own", "visible");
    repository.write(
        "templates/a.yaml",
        "{{ fail (print (.Files.Get \".git/config\") (.Files.Get \"own\")) }}",
    );
    let shown = repository.check(".").stdout;
    assert!(shown.contains("visible") && !shown.contains(TOKEN), "{shown}");
}

#[test]
fn a_named_link_cannot_move_the_boundary_but_a_named_file_is_read() {
    let (repository, outside) = (Repository::in_git(), Repository::empty());
    repository.link("deploy", outside.write("a.json", shut(TOKEN)).path(""));
    let outcome = repository.check("deploy");
    assert!(outcome.status == 2 && !outcome.stdout.contains(TOKEN), "{outcome:#?}");
    assert!(repository.check("deploy/a.json").stdout.contains(TOKEN));
    let mut forecast = drainable(["forecast", "--snapshot", "."]);
    run(forecast.current_dir(repository.path("")), "").could_not_run("deploy: it lies outside");
}

/// Kustomize takes each of these strings for a path, though it does not look like one.
#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn text_that_kustomize_takes_for_a_path_does_not_lead_off_the_stage() {
    let repository = Repository::in_git();
    let way_back = format!("{}{}", "../".repeat(20), repository.path("").display());
    let target = json!({"select": {"kind": "ConfigMap"}, "fieldPaths": ["kind", "metadata.name"]});
    let prints_it = json!({
        "configMapGenerator": [{"name": "a", "files": ["a=.git/config"]}],
        "replacements": [{"source": {"kind": "ConfigMap", "fieldPath": "data.a"}, "targets": [target]}],
        "resources": ["lacking.yaml"],
    });
    repository.write(".git/config", TOKEN).write("kustomization.yaml", prints_it);
    repository.link("\"}", ".");
    repository.write("a/x@y/kustomization.yaml", json!({"resources": [way_back]}));
    let generator = json!({"name": "a", "files": ["x@y/kustomization.yaml"]});
    for fields in [
        json!({"transformers": [json!({"apiVersion": "builtin", "x": format!("/{way_back}")}).to_string()]}),
        json!({"resources": ["x@y"], "configMapGenerator": [generator]}),
    ] {
        let outcome = repository
            .write("a/kustomization.yaml", fields)
            .check("a --allow-remote --exclude x@y");
        let shown = format!("{}{}", outcome.stdout, outcome.stderr);
        // The kustomization at the root is never built, or it would miss its resource.
        assert!(shown.contains("kustomize failed") && !shown.contains("lacking"), "{shown}");
    }
}

#[test]
fn a_flag_does_not_follow_a_link_out_of_the_repository() {
    let (repository, outside) = (Repository::in_git(), Repository::empty());
    let baseline = json!({"version": 2, "findings": []}).to_string();
    repository.write("a/web.json", shut("web"));
    repository.link("linked", outside.write("file", &baseline).path("file"));
    repository.link("directory", outside.path(""));
    for flag in ["--baseline", "--write-baseline", "--policy", "--values"] {
        repository.check(&format!("a {flag} linked")).could_not_run("linked: it lies outside");
    }
    repository.check("a --write-baseline directory/new").could_not_run("it lies outside");
    assert_eq!(fs::read_to_string(outside.path("file")).unwrap(), baseline);
    repository.check(&format!("a --write-baseline {}", outside.path("file").display())).succeeds();
}
