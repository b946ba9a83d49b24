use super::*;

#[test]
fn only_new_findings_fail() {
    let repository = Repository::empty();
    repository.write("prod/web.json", shut("web")).write("test/web.json", keeping(1));
    repository.check(". --write-baseline known.json").succeeds();
    let shown = repository.check(". --baseline known.json --fail-on note").succeeds().stdout;
    assert!(shown.starts_with("No new denials or warnings"), "{shown}");

    // Another line or file is the same finding. Another set or object is not.
    fs::remove_file(repository.path("prod/web.json")).unwrap();
    repository.write("prod/moved.json", format!("\n\n{}", shut("web")));
    repository.check(". --baseline known.json").succeeds();
    repository.write("test/web.json", shut("web")).write("prod/db.json", shut("db"));
    assert_eq!(
        findings(&repository.report(". --baseline known.json")),
        [
            "pdb-allows-no-disruption prod/db.json:1 prod",
            "pdb-allows-no-disruption test/web.json:1 test"
        ]
    );
}

#[test]
fn a_recorded_note_does_not_cover_a_warning() {
    let repository = Repository::empty();
    repository.write("web.json", shut("web"));
    repository.write("lax.yaml", crate::support::policy("rules: {pdb-allows-no-disruption: note}"));
    repository.check("web.json --policy lax.yaml --write-baseline known.json").succeeds();
    assert_eq!(repository.check("web.json --baseline known.json").status, 1);
    repository.check("web.json --write-baseline known.json").succeeds();
    repository.check("web.json --baseline known.json --policy strict").succeeds();
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn entries_are_unneeded_only_where_their_set_was_judged_or_is_gone() {
    let repository = Repository::example();
    repository.check(". --write-baseline known.json").succeeds();
    let recorded = fs::read_to_string(repository.path("known.json")).unwrap();
    let unneeded_in = |args: &str| {
        let report = repository.report(&format!("{args} --baseline known.json"));
        let entries = report["unneededInBaseline"].as_array().into_iter().flatten();
        let loud = entries
            .filter(|entry| ["pdb-too-tight", "tolerates-cordon"].contains(&text(&entry["rule"])));
        loud.map(|entry| text(&entry["set"]).to_owned()).collect::<Vec<_>>()
    };
    for args in [".", "overlays/eu", ". --no-render", ". --exclude small"] {
        assert_eq!(unneeded_in(args), [""; 0], "{args}");
    }
    repository.check("overlays/eu --write-baseline known.json").succeeds();
    assert_eq!(fs::read_to_string(repository.path("known.json")).unwrap(), recorded);

    fs::remove_dir_all(repository.path("overlays/us")).unwrap();
    repository.write("overlays/small/kustomization.yaml", "resources: [../../base]");
    assert_eq!(unneeded_in("."), ["overlays/small", "overlays/us"]);
    let shown = repository.check(". --baseline known.json").stdout;
    let unneeded = shown.lines().find(|line| line.starts_with("no longer needed in the baseline"));
    assert!(
        unneeded.unwrap().contains("pdb-too-tight on PodDisruptionBudget small/web"),
        "{shown}"
    );
}

#[test]
fn version_1_is_read_and_no_other_file_is_overwritten() {
    let repository = Repository::empty();
    repository.write("web.json", shut("web"));
    let stored = project_file("tests/fixtures/baseline-1.json");
    repository
        .check(&format!("web.json --fail-on note --baseline {}", stored.display()))
        .succeeds();

    repository
        .check("web.json --baseline none.json")
        .could_not_run("cannot use the baseline none.json");
    repository.write("later.json", json!({"version": 3, "entries": []}));
    repository.check("web.json --baseline later.json").could_not_run("it has version 3");
    repository.check("web.json --write-baseline web.json").could_not_run("cannot use the baseline");
    assert_eq!(fs::read_to_string(repository.path("web.json")).unwrap(), shut("web").to_string());
    let incomplete = repository.check("web.json gone.yaml --write-baseline known.json");
    assert!(
        incomplete.stderr.contains("baseline was not written")
            && !repository.path("known.json").exists()
    );
}

#[test]
fn a_run_on_some_plain_files_neither_loses_entries_nor_borrows_them() {
    let repository = Repository::empty();
    repository
        .write("prod/web.json", shut("web"))
        .write("test/web.json", keeping(1))
        .write("db/db.json", shut("db"));
    repository.check(". --write-baseline known.json").succeeds();
    for args in ["prod", "db", ". --exclude prod"] {
        let report =
            repository.check(&format!("{args} -o json --baseline known.json")).succeeds().json();
        assert_eq!(report["unneededInBaseline"], Value::Null, "{args}");
        repository.check(&format!("{args} --write-baseline known.json")).succeeds();
        repository.check(". --baseline known.json").succeeds();
    }
    repository.write("test/web.json", shut("web"));
    for args in [".", "test"] {
        assert_eq!(repository.check(&format!("{args} --baseline known.json")).status, 1, "{args}");
    }
}

/// Release 0.2.0 wrote the baseline, with `check . --write-baseline`.
#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn version_1_covers_its_findings_in_sets_that_have_new_names() {
    let repository = Repository::copy_of("tests/fixtures/0.2.0/repository");
    let report = repository.report(".");
    assert_eq!(findings(&report).len(), 4, "{report}");
    assert!(!report["sets"].as_array().unwrap().contains(&json!("chart")));
    let report =
        repository.check(". -o json --baseline baseline.json --fail-on note").succeeds().json();
    assert_eq!(report["unneededInBaseline"], Value::Null);

    // Entries that a run leaves alone keep their reach, and those that it writes have none.
    repository.check("kept --write-baseline baseline.json").succeeds();
    repository.check(". --baseline baseline.json").succeeds();
    repository.write("chart/templates/new.yaml", shut("new"));
    assert_eq!(findings(&repository.report(". --baseline baseline.json")).len(), 1);
    repository.check(". --write-baseline baseline.json").succeeds();
    repository.write("chart/values-new.yaml", "{}");
    assert_eq!(repository.check(". --baseline baseline.json").status, 1);
}

#[test]
fn it_is_refused_in_another_directory_where_its_entries_would_be_lost() {
    let repository = Repository::in_git();
    repository.write("a/web.json", shut("web")).write("b/db.json", shut("db"));
    repository.check(". --write-baseline known.json").succeeds();
    let mut elsewhere = repository.command(". --write-baseline ../known.json");
    run(elsewhere.current_dir(repository.path("a")), "")
        .could_not_run("directory `.`; run it there");
    repository.check(". --baseline known.json").succeeds();
}

#[test]
fn it_accepts_a_repository_of_only_remote_charts_with_or_without_findings() {
    let repository = Repository::in_git();
    let with_values = |values| super::flux::release("{chart: web}", &format!("  values: {values}"));
    repository.write("web.yaml", with_values("{pdb: {maxUnavailable: 0}}"));
    repository.check(". --write-baseline known.json").succeeds();
    repository.write("web.yaml", with_values("{}")).check(".").could_not_run("nothing was judged");
    repository.check(". --baseline known.json").succeeds();
}
