use super::*;

const EXPECTED: [&str; 5] = [
    "pdb-too-tight base/budget.yaml:8 overlays/small",
    "pdb-allows-no-disruption charts/shop/values.yaml:3 charts/shop",
    "tolerates-cordon components/stay/tolerations.yaml:10 overlays/eu overlays/us",
    "pdb-allows-no-disruption overlays/frozen/kustomization.yaml:10 overlays/frozen",
    "pdb-allows-no-disruption plain/prod/budget.yaml:8 plain/prod",
];

/// A directory for PATH with only these programs.
pub fn only_programs(names: &[&str]) -> Repository {
    let (directory, path) = (Repository::empty(), std::env::var_os("PATH").unwrap());
    for name in names {
        let mut candidates = std::env::split_paths(&path).map(|directory| directory.join(name));
        directory.link(name, candidates.find(|program| program.exists()).unwrap());
    }
    directory
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn each_set_is_judged_by_itself_and_findings_point_into_the_repository() {
    let repository = Repository::example();
    for renderer in ["kustomize", "kubectl"] {
        let programs = only_programs(&["helm", renderer]);
        let report = run(repository.command(". -o json").env("PATH", programs.path("")), "").json();
        assert_eq!(findings(&report), EXPECTED, "{renderer}");
        assert_eq!(unjudged(&report).len(), 1, "{report}");
        assert_eq!([&report["workloads"], &report["budgets"]], [9, 9]);
    }
    let shown = repository.check(".").stdout;
    assert!(shown.contains("::: overlays/small/kustomization.yaml:5:12"), "{shown}");
    assert!(shown.contains("set: overlays/eu and overlays/us"), "{shown}");
    let docs = fs::read_to_string(project_file("docs/check.md")).unwrap();
    let example = repository.check("overlays/small flux").stdout;
    assert!(docs.contains(&example), "docs/check.md lacks:\n{example}");
    assert_eq!(findings(&repository.report("overlays/small/kustomization.yaml")), EXPECTED[..1]);
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn values_reach_helm() {
    let repository = Repository::example();
    repository.write("a,\"b\".yaml", "sessions: {maxUnavailable: 1}");
    assert_eq!(
        findings(&repository.report("charts --values a,\"b\".yaml --set replicas=2")),
        ["pdb-too-tight charts/shop/templates/shop.yaml:24 charts/shop"]
    );
    repository.check("charts --values gone.yaml").could_not_run("cannot read gone.yaml");
    repository.check("overlays --set a=b").could_not_run("the input has none");
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn piped_helm_output_leads_to_its_template() {
    let (repository, elsewhere) = (Repository::example(), Repository::empty());
    let rendered =
        run(Command::new("helm").arg("template").arg(repository.path("charts/shop")), "")
            .succeeds()
            .stdout;
    let file = |directory: &Repository, args| {
        findings(&run(&mut directory.command(args), &rendered).json()).remove(0)
    };
    assert!(
        file(&repository, "- -o json")
            .contains(" charts/shop/charts/cache/templates/budget.yaml:8 ")
    );
    assert!(
        file(&elsewhere, "- -o json").contains(" shop/charts/sessions/templates/budget.yaml:1 ")
    );
    assert!(file(&elsewhere, "- -o json --stdin-name out.yaml").contains(" out.yaml:"));
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn a_packed_subchart_is_shown_by_its_values_or_else_its_dependency() {
    let repository = Repository::example();
    let folder = repository.path("charts/shop/charts");
    run(Command::new("helm").args(["package", "cache"]).current_dir(&folder), "").succeeds();
    fs::remove_dir_all(folder.join("cache")).unwrap();
    assert_eq!(findings(&repository.report("charts")), EXPECTED[1..2]);
    assert_eq!(
        findings(&repository.report("charts --set sessions.maxUnavailable=0%")),
        ["pdb-allows-no-disruption charts/shop/Chart.yaml:5 charts/shop"]
    );
    fs::remove_dir_all(folder).unwrap();
    assert_unjudged(
        &repository.report("charts"),
        "Chart charts/shop/Chart.yaml",
        "its dependency cache is not in its charts folder",
    );
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn no_kustomization_goes_unmentioned() {
    let repository = Repository::example();
    repository
        .write("ring/a/kustomization.yaml", "resources: [../b]")
        .write("ring/b/kustomization.yaml", "resources: [../a]");
    repository.write("unused/kustomization.yaml", "kind: Component");
    repository.write(
        "all/kustomization.yaml",
        "resources: [../overlays/frozen, 'http://127.0.0.1:0/a.yaml']",
    );
    repository.write("base/unlisted.json", shut("unlisted"));
    let report = repository.report(".");
    assert_unjudged(&report, "Kustomization ring/a/", "ring/a includes itself");
    assert_unjudged(&report, "Kustomization unused/", "no kustomization of the input includes it");
    assert_unjudged(&report, "Resource all/", "--allow-remote");
    let found = findings(&report);
    assert!(
        found.iter().any(|line| line.ends_with("overlays/frozen/kustomization.yaml:10 all")),
        "{found:#?}"
    );
    assert!(found.iter().any(|line| line.contains("base/unlisted.json")), "{found:#?}");
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn nothing_beside_a_chart_is_lost() {
    let repository = Repository::empty();
    let if_served = "{{- if .Capabilities.APIVersions.Has \"policy/v1/PodDisruptionBudget\" }}";
    repository
        .write("Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}")
        .write("values-prod.yaml", "{}");
    repository.write("templates/web.yaml", web(2));
    repository
        .write("templates/budget.yaml", format!("{if_served}\n{}\n{{{{- end }}}}", shut("db")));
    repository.write("files/partial.yaml", "kind: Pod\n{{ .Values.spec }}");
    repository.write(
        "deploy/budget.yaml",
        format!("{}\n---\nsummary: '{{{{ $labels.pod }}}}'", keeping(2)),
    );
    let report = repository.report(".");
    assert_eq!(
        findings(&report),
        [
            "pdb-too-tight deploy/budget.yaml:1 (plain files)",
            "pdb-allows-no-disruption templates/budget.yaml:1 . values-prod.yaml"
        ]
    );
    assert_eq!(report["errors"], Value::Null);
    repository.check(". --fail-on never --fail-on-unjudged").succeeds();
}

#[test]
fn without_renderers_plain_files_are_judged_and_patches_get_the_benefit_of_the_doubt() {
    let repository = Repository::example();
    let nothing = only_programs(&[]);
    let check = |args| run(repository.command(args).env("PATH", nothing.path("")), "");
    let report = check(". -o json").json();
    assert_eq!(findings(&report), EXPECTED[4..]);
    assert_unjudged(&report, "Chart charts/shop/Chart.yaml", "helm is not on PATH");
    assert_unjudged(&report, "Kustomization overlays/eu/", "nor kubectl is on PATH");
    assert_unjudged(
        &repository.report("overlays --no-render"),
        "Kustomization overlays/eu/",
        "turned off",
    );

    // The overlay's five replicas mend this.
    repository.write("base/budget.yaml", keeping(3));
    check("overlays/sound").could_not_run("neither kustomize nor kubectl is on PATH");
    check("overlays/sound --write-baseline known.json").could_not_run("baseline was not written");
    check("overlays/sound --no-render").succeeds();
    check("overlays/sound --no-render --fail-on-unjudged").could_not_run("--fail-on-unjudged");
    repository.write("base/budget.yaml", shut("web"));
    assert_eq!(
        findings(&check("overlays/sound -o json").json()),
        ["pdb-allows-no-disruption base/budget.yaml:1 overlays/sound"]
    );
}

/// pre-commit would build the project for the hook, which takes minutes. So this one setting is
/// overridden, and the hook finds the binary on PATH.
#[test]
#[ignore = "needs pre-commit: use tests/run"]
fn the_hook_runs_through_pre_commit() {
    let (repository, hooks, cache) =
        (Repository::example(), Repository::empty(), Repository::empty());
    let binaries = Path::new(env!("CARGO_BIN_EXE_drainable")).parent().unwrap();
    let shell = |directory: &Repository, script: &str| {
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", script])
            .current_dir(directory.path(""))
            .env("PRE_COMMIT_HOME", cache.path(""));
        shell.env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()));
        run(
            shell
                .env("GIT_CONFIG_GLOBAL", "/dev/null")
                .env_remove("GIT_DIR")
                .env_remove("GIT_INDEX_FILE"),
            "",
        )
    };
    let commit = "git init -q; git add -A; git -c user.name=test -c user.email=test@example.com commit -qm test; git rev-parse HEAD";
    fs::copy(project_file(".pre-commit-hooks.yaml"), hooks.path(".pre-commit-hooks.yaml")).unwrap();
    let revision = shell(&hooks, commit).succeeds().stdout;
    let source = json!({"repo": hooks.path(""), "rev": revision.trim(), "hooks": [{"id": "drainable", "language": "system"}]});
    repository.write(".pre-commit-config.yaml", json!({"repos": [source]}));
    repository.write("charts/shop/templates/_helpers.tpl", "");
    shell(&repository, commit).succeeds();

    let outcome = shell(&repository, "pre-commit run --files charts/shop/templates/_helpers.tpl");
    assert_eq!(outcome.status, 1, "{outcome:#?}");
    assert!(
        outcome.stdout.contains("5 warnings in 9 workloads and 9 budgets of 8 sets"),
        "{outcome:#?}"
    );
    repository.write(
        ".drainable.yaml",
        crate::support::policy(
            "rules: {pdb-too-tight: note, pdb-allows-no-disruption: note, tolerates-cordon: note}",
        ),
    );
    assert!(shell(&repository, "pre-commit run --all-files").succeeds().stdout.contains("Passed"));
}
