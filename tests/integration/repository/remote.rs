//! Remote parts: pulled from a loopback server where that is allowed, and otherwise left out.

use std::io::{BufRead, BufReader, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use super::argo::application;
use super::flux::release;
use super::safety::listen;
use super::*;

/// Serves the directory's files while `test` runs with its URL. Returns the paths that were asked for.
pub fn serving(directory: &Repository, test: impl FnOnce(&str)) -> Vec<String> {
    struct SetOnDrop<'a>(&'a AtomicBool);
    impl Drop for SetOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let ((server, url), is_over) = (listen(), AtomicBool::new(false));
    let serve = || {
        let mut asked = Vec::new();
        while !is_over.load(Ordering::Relaxed) {
            let Ok((mut client, _)) = server.accept() else {
                std::thread::sleep(std::time::Duration::from_millis(5));
                continue;
            };
            client.set_nonblocking(false).unwrap();
            let lines = BufReader::new(&client).lines().map(Result::unwrap);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let path = head[0].split(' ').nth(1).unwrap().trim_start_matches('/');
            let is_allowed = !path.starts_with("private/")
                || head.iter().any(|line| line == "Authorization: Bearer token");
            let body = fs::read(directory.path(path)).ok().filter(|_| is_allowed);
            write!(
                client,
                "HTTP/1.0 {}\r\n\r\n",
                if body.is_some() { "200 OK" } else { "404 Not Found" }
            )
            .unwrap();
            client.write_all(&body.unwrap_or_default()).unwrap();
            asked.push(path.to_owned());
        }
        asked
    };
    std::thread::scope(|scope| {
        let (server, ending) = (scope.spawn(serve), SetOnDrop(&is_over));
        test(url.trim_end_matches("/remote.yaml"));
        drop(ending);
        server.join().unwrap()
    })
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn the_pinned_version_is_pulled_once_and_only_if_allowed() {
    let (repository, charts) = (Repository::in_git(), Repository::empty());
    let helm = |args: &str| {
        run(Command::new("helm").args(args.split(' ')).current_dir(charts.path("")), "").succeeds()
    };
    charts.chart("app").write("app/values.yaml", "replicas: 2");
    helm("package app --version 1.0.0");
    charts.write("app/values.yaml", "replicas: 3");
    helm("package app --version 2.0.0");
    helm("repo index .");
    let asked = serving(&charts, |url| {
        let values = "{budget: {minAvailable: 2}}";
        let source = format!(
            "  source: {{repoURL: '{url}', chart: app, targetRevision: 1.0.0, helm: {{valuesObject: {values}}}}}"
        );
        repository.write("argo.yaml", application("web", &source));
        repository.write(
            "source.yaml",
            object("source.toolkit.fluxcd.io/v1", "HelmRepository", "all", json!({"url": url})),
        );
        let chart = "{chart: app, version: 1.0.0, sourceRef: {kind: HelmRepository, name: all}}";
        repository.write("flux.yaml", release(chart, &format!("  values: {values}")));
        let dependency = json!({"name": "app", "version": ">=1.0.0", "repository": url});
        repository.write("all/Chart.yaml", json!({"apiVersion": "v2", "name": "all", "version": "1.0.0", "dependencies": [dependency]}));
        repository.write("all/Chart.lock", "dependencies: [{name: app, version: 1.0.0}]");
        repository.write("all/values.yaml", format!("app: {values}"));

        repository.check(".").could_not_run("nothing was judged");
        let mut command = repository.command(". -o json --allow-remote");
        let report = run(
            command.env("HELM_CACHE_HOME", charts.path("cache")).env("NO_PROXY", "127.0.0.1"),
            "",
        )
        .json();
        let places =
            ["all/values.yaml:1 all", "argo.yaml:6 argo.yaml > web", "flux.yaml:6 flux.yaml > web"];
        assert_eq!(findings(&report), places.map(|place| format!("{TIGHT} {place}")), "{report}");
    });
    assert_eq!(asked, ["index.yaml", "app-1.0.0.tgz"]);
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn a_kustomization_is_rendered_without_its_remote_parts_and_what_changes_them() {
    let repository = Repository::in_git();
    let kustomization = json!({
        "resources": ["http://127.0.0.1:0/all.yaml", "web.json", "budget.json"],
        "patches": [{"path": "patches.yaml"}, {"path": "http://127.0.0.1:0/patch.yaml"}],
        "replicas": [{"name": "remote", "count": 1}],
        "configMapGenerator": [{"name": "remote", "behavior": "merge", "literals": ["a=b"]}],
    });
    repository
        .write("kustomization.yaml", kustomization)
        .write("web.json", web(3))
        .write("budget.json", keeping(2));
    let report = repository
        .write("patches.yaml", format!("{}\n---\n{}", web(2), shut("remote")))
        .report(".");
    assert_eq!(
        findings(&report),
        [format!("{TIGHT} budget.json:1 ."), format!("{SHUT} patches.yaml:3 .")]
    );
    assert_unjudged(&report, "Resource kustomization.yaml", "--allow-remote");
    assert_unjudged(&report, "File kustomization.yaml", "--allow-remote");
}
