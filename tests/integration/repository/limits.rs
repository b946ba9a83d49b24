//! Small inputs that ask for much time or memory.

use super::argo::application;
use super::*;

/// About 300,000 values.
fn aliases() -> String {
    let level =
        |n: usize| format!("  a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(", "));
    let levels: String = (1..=5).map(level).collect();
    format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: a}}\nx:\n  a0: &a0 [a]\n{levels}")
}

#[test]
fn aliases_count_for_the_whole_run() {
    let repository = Repository::empty();
    repository.write("0.yaml", aliases()).check(".").succeeds();
    for index in 1..200 {
        repository.write(&format!("{index}.yaml"), aliases());
    }
    let errors = repository.report(".")["errors"].take();
    assert!(errors.as_array().unwrap().len() > 190);
    assert_eq!(errors[0]["message"], "aliases expand to more than 1000000 values in all");

    let listed = Repository::empty();
    listed
        .write("a.yaml", aliases())
        .write("kustomization.yaml", json!({"resources": vec!["a.yaml"; 200]}));
    assert_unjudged(&listed.report("."), "Kustomization", "a.yaml: aliases expand");
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn a_renderer_has_limits_of_time_and_memory() {
    let repository = Repository::empty();
    let endless = "{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}";
    repository.chart("slow").write("slow/templates/a.yaml", endless);
    assert_unjudged(
        &repository.report("slow --render-timeout 1s"),
        "Chart slow/",
        "helm took longer than 1s",
    );
    let outcome = repository.check("slow --total-render-timeout 1s --write-baseline known.json");
    outcome.could_not_run("the baseline was not written");
    assert!(outcome.stdout.contains("rendering took over 1s in all"), "{outcome:#?}");
    if cfg!(target_os = "linux") {
        repository
            .chart("large")
            .write("large/templates/a.yaml", "{{ len (repeat 2000000000 \"a\") }}");
        assert_unjudged(
            &repository.report("large"),
            "Chart large/",
            "more than 1024 MiB of memory",
        );
    }
}

#[test]
fn generators_cannot_multiply_without_end() {
    let repository = Repository::in_git();
    let list = json!({"list": {"elements": vec![json!({}); 100]}});
    let spec = format!(
        "  generators: [{}]\n  template: {{}}",
        json!({"matrix": {"generators": [list, list]}})
    );
    repository.write("set.yaml", application("a", &spec).replace("Application", "ApplicationSet"));
    assert_unjudged(&repository.report("."), "ApplicationSet", "more than 5000 Applications");
}

/// How many related objects a finding has shows how many were looked at.
#[test]
fn the_work_for_a_budget_does_not_grow_with_the_number_that_overlap() {
    let most_related = |size: usize| {
        let pair = |index: usize| {
            let labels = json!({"app": "all"});
            let workload = crate::support::objects::workload(
                "Deployment",
                &format!("w{index}"),
                2,
                labels,
                json!({}),
            );
            format!(
                "{workload}\n{}\n",
                budget(&format!("b{index}"), "all", json!({"maxUnavailable": 1}))
            )
        };
        let report = Repository::empty()
            .write("all.json", (0..size).map(pair).collect::<String>())
            .report(".");
        let overlaps =
            report["findings"].as_array().unwrap().iter().filter(|it| it["rule"] == "pdb-overlap");
        let related: Vec<u64> = overlaps.map(|it| it["moreRelated"].as_u64().unwrap()).collect();
        assert_eq!(related.len(), size);
        related.into_iter().max()
    };
    assert_eq!(most_related(200), most_related(400));
}
