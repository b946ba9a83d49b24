use super::*;
use crate::support::objects::{autoscaler, merged, namespace};
use crate::support::policy;

#[test]
fn each_definition_is_judged_with_the_files_nearest_to_it() {
    let named = |name| merged(keeping(2), json!({"metadata": {"name": name}}));
    type Files<'a> = &'a [(&'a str, &'a [Value])];
    let cases: [(Files, &[&str]); 12] = [
        // Neither environment hides the other.
        (
            &[("a/all", &[web(2), keeping(2)]), ("b/all", &[web(3), keeping(2)])],
            &["a/all.json:2 a"],
        ),
        // One's autoscaler and budget are not the other's.
        (
            &[
                ("prod/all", &[web(2), named("x"), autoscaler("web", "web", 3)]),
                ("test/all", &[web(2), named("y")]),
            ],
            &["test/all.json:2 test"],
        ),
        (&[("prod/all", &[web(3), keeping(2)]), ("test/web", &[web(1)])], &[]),
        // A shared budget applies to both.
        (
            &[("all/budget", &[keeping(2)]), ("prod/web", &[web(3)]), ("test/web", &[web(2)])],
            &["all/budget.json:1 test"],
        ),
        // Names pair up what directories do not.
        (
            &[
                ("apps/prod", &[web(5)]),
                ("apps/test", &[web(2)]),
                ("pdb/a-test", &[keeping(1)]),
                ("pdb/b-prod", &[keeping(4)]),
            ],
            &[],
        ),
        (
            &[
                ("web", &[web(2)]),
                ("web-dev", &[web(4)]),
                ("pdb", &[keeping(2)]),
                ("pdb-dev", &[keeping(1)]),
            ],
            &["pdb.json:1 pdb.json"],
        ),
        (
            &[
                ("apps/production", &[web(3)]),
                ("apps/qa", &[web(2)]),
                ("pdb/prod", &[keeping(2)]),
                ("pdb/test", &[keeping(1)]),
            ],
            &[],
        ),
        (
            &[
                ("apps/blue", &[web(2)]),
                ("apps/dev", &[web(4)]),
                ("pdb/dev", &[keeping(1)]),
                ("pdb/prod", &[keeping(2)]),
            ],
            &["pdb/prod.json:1 pdb/prod.json"],
        ),
        // A budget by itself is for the workload of the directory that it overrides.
        (
            &[("base/all", &[web(3), keeping(1)]), ("prod/budget", &[keeping(3)])],
            &["prod/budget.json:1 prod"],
        ),
        (&[("all", &[web(3), keeping(2), web(2)])], &["all.json:2 all.json#2"]),
        (&[("all", &[web(2), keeping(2), web(3), keeping(2)])], &["all.json:2 all.json"]),
        // A Namespace in both makes no rivals of them.
        (
            &[("a/all", &[namespace("x"), web(2)]), ("b/all", &[namespace("x"), keeping(2)])],
            &["b/all.json:2 (plain files)"],
        ),
    ];
    for (files, expected) in cases {
        let repository = Repository::empty();
        for (name, objects) in files {
            let lines: String = objects.iter().map(|object| format!("{object}\n")).collect();
            repository.write(&format!("{name}.json"), lines);
        }
        let expected: Vec<_> =
            expected.iter().map(|place| format!("pdb-too-tight {place}")).collect();
        assert_eq!(findings(&repository.report(".")), expected, "{files:?}");
    }
}

#[test]
fn definitions_beyond_the_last_set_are_said_to_be_unjudged() {
    let repository = Repository::empty();
    repository.write("all.json", keeping(1).to_string().repeat(1003));
    let reason = repository.report(".")["unjudged"][0]["reason"].take();
    assert!(text(&reason).starts_with("3 definitions would need more than 1000 sets"), "{reason}");
}

#[test]
fn what_leads_to_pods_and_is_not_judged_is_said_in_every_format() {
    let repository = Repository::empty();
    let pods = json!({"template": {"spec": {"containers": []}}});
    for (name, api_version, kind) in [
        ("argo", "argoproj.io/v1alpha1", "Application"),
        ("flux", "helm.toolkit.fluxcd.io/v2", "HelmRelease"),
        ("group", "v1", "Deployment"),
        ("k8s", "policy.k8s.io/v1", "PodDisruptionBudget"),
        ("knative", "serving.knative.dev/v1", "Service"),
        ("slip", "policy/v1", "PodDisruptionbudget"),
    ] {
        let spec = if ["argo", "flux"].contains(&name) { json!({}) } else { pods.clone() };
        repository.write(&format!("{name}.json"), object(api_version, kind, name, spec));
    }
    for (api_version, kind) in
        [("v1", "Secret"), ("rbac.authorization.k8s.io/v1", "Role"), ("example.com/v1", "Pods")]
    {
        repository.write(&format!("{kind}.json"), object(api_version, kind, "a", json!({})));
    }
    let report = repository.report(".");
    assert_eq!(unjudged(&report).len(), 6, "{report}");
    assert_unjudged(&report, "Application argo.json", "it has no source");
    assert_unjudged(
        &report,
        "HelmRelease flux.json",
        "the source of its chart is not in this repository",
    );
    assert_unjudged(&report, "Deployment group.json", "did you mean Deployment of apps?");
    assert_unjudged(&report, "Service knative.json", "declare its kind");
    assert_unjudged(&report, "PodDisruptionbudget slip.json", "did you mean PodDisruptionBudget");
    repository.write("web.json", web(2));
    for format in ["text", "github", "sarif"] {
        let shown = repository.check(&format!(". -o {format}")).succeeds().stdout;
        assert!(shown.contains("not judged: HelmRelease default/flux"), "{shown}");
    }
    let closing = "No workload or budget was judged; not judged: HelmRelease default/flux.\n";
    assert!(repository.check("flux.json").stdout.ends_with(closing));
    repository.check("Secret.json").could_not_run("nothing was judged");
    repository.check(". --fail-on-unjudged").could_not_run("--fail-on-unjudged");
    repository.check("Secret.json web.json --fail-on-unjudged").succeeds();
}

#[test]
fn input_problems_are_in_every_format_and_hide_no_later_document() {
    let repository = Repository::empty();
    repository.write("a.yaml", format!("kind: [\n---\n{0}\n---\n{0}\n", shut("web")));
    for format in ["json", "github", "sarif"] {
        let outcome = repository.check(&format!(". -o {format}"));
        outcome.could_not_run("a.yaml:1:");
        for words in ["invalid YAML", "is defined twice", "lets no pod be evicted"] {
            assert!(outcome.stdout.contains(words), "{words} in {outcome:#?}");
        }
    }
    let sarif = repository.check(". -o sarif").json();
    assert_eq!(sarif["runs"][0]["invocations"][0]["executionSuccessful"], true);
}

#[test]
fn each_directory_is_visited_once_and_by_its_real_name() {
    let repository = Repository::empty();
    for from in 0..24 {
        for to in 0..24 {
            repository.link(&format!("package-{from}/uses/{to}"), format!("../../package-{to}"));
        }
    }
    repository.write("package-9/budget.json", shut("web"));
    repository.link("a.json", "package-9/budget.json");
    repository.link("gone", "nowhere");
    repository.link("circle", "circle");
    let outcome = repository.check(". -o json");
    assert_eq!((outcome.status, outcome.stderr.as_str()), (1, ""));
    assert_eq!(
        findings(&outcome.json()),
        ["pdb-allows-no-disruption package-9/budget.json:1 (plain files)"]
    );
    repository.link("gone.yaml", "nowhere");
    repository.check(".").could_not_run("gone.yaml: cannot read");
}

#[test]
fn exclusions_prune_the_walk() {
    let repository = Repository::empty();
    for (index, name) in
        ["a/others/x.json", "a/b/x.json", "a/b/y.json", "a/x.json"].iter().enumerate()
    {
        repository.write(name, shut(&format!("web-{index}")));
    }
    for (args, left) in [
        (". --exclude others", 3),
        (". --exclude others/ --exclude y.*", 2),
        (". --exclude a/*.json", 3),
        (". --exclude ./a/b/**", 2),
        (". --exclude /a/b", 2),
        ("a --exclude a/b", 2),
        ("a --exclude b/x.json", 3),
        (". --exclude b/x.json", 4),
    ] {
        assert_eq!(repository.report(args)["budgets"], left, "{args}");
    }
    repository.check(". --exclude [").could_not_run("cannot use --exclude");
}

#[test]
fn the_repositorys_policy_is_found_and_named() {
    let outer = Repository::empty();
    outer.write(".drainable.yaml", "not for the repository inside");
    outer.write("inner/.git/HEAD", "").write("inner/a/budget.json", shut("web"));
    let in_subdirectory = |args| run(outer.command(args).current_dir(outer.path("inner/a")), "");
    assert_eq!(in_subdirectory(".").status, 1);

    outer.write("inner/.drainable.yaml", policy("rules: {pdb-allows-no-disruption: note}"));
    for args in [".", ". -o json", ". -o github", ". -o sarif"] {
        assert!(in_subdirectory(args).succeeds().stdout.contains("../.drainable.yaml"), "{args}");
    }
    assert_eq!(in_subdirectory(". --policy default").status, 1);
    outer.check("inner").could_not_run(".drainable.yaml:1");
}

#[test]
fn sarif_has_a_file_and_a_lasting_fingerprint_for_each_result() {
    let repository = Repository::empty();
    let results = |args: &str, input: String| {
        let sarif = run(&mut repository.command(&format!("-o sarif {args}")), input).json();
        let place = |result: &Value| {
            let uri = &result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"];
            // GitHub computes its own fingerprint where it has the file, and warns of any other.
            let key = if uri == "stdin" { "primaryLocationLineHash" } else { "drainable/v1" };
            assert_eq!(result["partialFingerprints"].as_object().unwrap().len(), 1);
            [uri, &result["partialFingerprints"][key]].map(|value| text(value).to_owned())
        };
        sarif["runs"][0]["results"].as_array().unwrap().iter().map(place).collect::<Vec<_>>()
    };
    let before = results("-", format!("{}{}", shut("a"), shut("b")));
    assert_eq!(before[0][0], "stdin");
    assert_ne!(before[0][1], before[1][1]);
    assert_eq!(results("-", format!("\n\n{}", shut("b"))), before[1..]);
    assert_eq!(results("- --stdin-name out/a.yaml", shut("a").to_string())[0][0], "out/a.yaml");
    repository.write("web.json", web(2));
    assert_eq!(results("- web.json", keeping(2).to_string())[0][0], "web.json");
}

#[test]
fn other_tools_files_are_skipped_and_those_with_manifests_are_named() {
    let repository = Repository::empty();
    repository.write("web.json", web(2)).write("notes.yaml", "title: a\n   text: {{ b }}");
    repository
        .write("plugin.yaml", "apiVersion: a/v1\nkind: Plugin\nmetadata: {name: {{ .Name }}}");
    repository.write("half.yaml", "kind: Catalog\nmetadata: {name: a}");
    repository.write("skeleton/Chart.yaml", "name: {{ cookiecutter.name }}");
    fs::write(repository.path("latin.json"), b"{\"caf\xe9\": 1}").unwrap();
    for name in [
        "vendor/a.yaml",
        "ui/node_modules/a.yaml",
        ".deploy/a.yaml",
        "a.yaml.j2",
        "helmfile.yaml",
        "a.jsonnet",
    ] {
        repository.write(name, shut("web"));
    }
    let report = repository.check(". -o json").succeeds().json();
    let named = report["unjudged"].as_array().unwrap().iter().map(|item| text(&item["subject"]));
    assert_eq!(
        Vec::from_iter(named),
        [
            "jsonnet file a.jsonnet",
            "template a.yaml.j2",
            "helmfile helmfile.yaml",
            "path .deploy",
            "chart skeleton"
        ]
    );
    assert_eq!(repository.report("vendor .deploy web.json")["budgets"], 2);
    repository
        .write("plugin.yaml", "kind: Deployment\nmetadata: {name: {{ .Name }}}")
        .check(".")
        .could_not_run("plugin.yaml:2");
}

#[test]
fn what_was_not_judged_takes_one_line_for_each_cause() {
    let repository = Repository::empty();
    let release = |n| {
        object("helm.toolkit.fluxcd.io/v2", "HelmRelease", &format!("r{n}"), json!({})).to_string()
    };
    repository
        .write("all.json", (0..600).map(release).collect::<String>())
        .write("web.json", web(2));
    for format in ["text", "github"] {
        let shown = repository.check(&format!(". -o {format}")).succeeds().stdout;
        assert!(
            shown.lines().count() == 2 && shown.contains("600 HelmReleases (default/r0, "),
            "{shown}"
        );
    }
    assert!(
        repository.check(". --notes").stdout.contains("not judged: HelmRelease default/r599: ")
    );
}
