//! What a stranger's pull request must not be able to do.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use super::*;

/// A loopback server, and the URL of a file on it.
pub fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}/remote.yaml", listener.local_addr().unwrap());
    (listener, url)
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn nothing_is_fetched_unless_allowed() {
    let (repository, (server, url)) = (Repository::in_git(), listen());
    let plugin = json!({"apiVersion": "builtin", "kind": "PatchTransformer", "metadata": {"name": "a"}, "path": url});
    let kustomizations = [
        json!({"resources": [url]}),
        json!({"Re\u{17f}ources": [url.replace("http", "HTTP")]}),
        json!({"components": [format!("{url}//a")]}),
        json!({"bases": ["../0"], "namespace": "a"}),
        json!({"crds": [url]}),
        json!({"configurations": [url]}),
        json!({"openapi": {"path": url}}),
        json!({"patches": [{"path": url}]}),
        json!({"patchesStrategicMerge": [url]}),
        json!({"replacements": [{"path": url}]}),
        json!({"configMapGenerator": [{"name": "a", "files": [format!("key={url}")]}]}),
        json!({"secretGenerator": [{"name": "a", "envs": [url]}]}),
        json!({"transformers": [plugin.to_string()]}),
        json!({"transformers": ["plugin.txt"]}),
        json!({"transformers": ["../plugins"]}),
    ];
    repository
        .write("plugins/kustomization.yaml", "resources: [plugin.txt]")
        .write("plugins/plugin.txt", &plugin);
    for (index, kustomization) in kustomizations.iter().enumerate() {
        repository
            .write(&format!("{index}/kustomization.yaml"), kustomization)
            .write(&format!("{index}/plugin.txt"), &plugin);
        let report = repository.report(&format!("{index} --render-timeout 5s"));
        assert_unjudged(&report, "", "only --allow-remote fetches it");
    }
    repository.write("chart/Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}");
    repository
        .write("chart/values.schema.json", json!({"$ref": url}))
        .write("chart/templates/a.yaml", shut("web"));
    assert_eq!(repository.report("chart --render-timeout 5s")["sets"], json!(["chart"]));
    assert!(server.accept().is_err());

    let report = std::thread::scope(|scope| {
        scope.spawn(|| {
            let (mut client, _) = crate::support::wait_for("the request", || server.accept().ok());
            client.set_nonblocking(false).unwrap();
            BufReader::new(&client).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(client, "HTTP/1.0 200 OK\r\n\r\n{}", shut("web")).unwrap();
        });
        repository.report("0 --allow-remote")
    });
    assert_eq!(findings(&report), ["pdb-allows-no-disruption 0/kustomization.yaml:1 0"]);
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn a_kustomization_cannot_make_a_plugins_reference_as_it_runs() {
    let (repository, (server, url)) = (Repository::empty(), listen());
    let plugin = json!({"apiVersion": "builtin", "kind": "PatchTransformer", "metadata": {"name": "a"}, "path": "a"});
    let patch = json!([{"op": "replace", "path": "/path", "value": url}]).to_string();
    repository.write("plugins/plugin.json", plugin);
    repository.write("plugins/kustomization.yaml", json!({"resources": ["plugin.json"], "patches": [{"target": {"name": "a"}, "patch": patch}]}));
    repository.write("top/kustomization.yaml", "transformers: [../plugins]");
    assert_unjudged(&repository.report("."), "Plugin top/", "a kustomization changes its settings");
    assert!(server.accept().is_err());
}

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn no_function_runs_and_no_name_becomes_a_flag() {
    let repository = Repository::empty();
    let function = json!({"config.kubernetes.io/function": "exec: {path: ./run}"});
    let generator = json!({"apiVersion": "example.com/v1", "kind": "Run", "metadata": {"name": "a", "annotations": function}});
    for name in ["--enable-exec", "--enable-alpha-plugins"] {
        repository
            .write(&format!("{name}/kustomization.yaml"), "generators: [run.json]")
            .write(&format!("{name}/run.json"), &generator);
        let script = format!("{name}/run");
        repository
            .write(&script, format!("#!/bin/sh\ntouch {}\n", repository.path("ran").display()));
        fs::set_permissions(repository.path(&script), fs::Permissions::from_mode(0o755)).unwrap();
    }
    repository.write("--help/Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}");
    repository.write("--help/templates/a.yaml", shut("{{ .Chart.Name }}"));
    let report = repository.report("-- --help --enable-exec --enable-alpha-plugins");
    assert_unjudged(&report, "Plugin --enable-exec/", "no plugin or function is run");
    assert_eq!(findings(&report), ["pdb-allows-no-disruption --help/templates/a.yaml:1 --help"]);
    assert!(!repository.path("ran").exists());
}
