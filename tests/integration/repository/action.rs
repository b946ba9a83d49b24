//! `deploy/action`, with a loopback server in the place of GitHub and the renderers' makers.

use super::remote::serving;
use super::rendering::only_programs;
use super::*;

const TOOLS: [&str; 17] = [
    "awk", "bash", "cat", "chmod", "curl", "cut", "dirname", "gzip", "mkdir", "mktemp", "mv",
    "openssl", "rm", "sed", "tar", "tr", "uname",
];

/// Each program is a script that runs the real one.
const PUBLISH: &str = r#"
platform=$(uname -s | tr A-Z a-z)-$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
name=drainable-$VERSION-$platform
helm=$(sed -n 's/^helm_version=//p' "$ACTION")
kubectl=kubectl/$(sed -n 's/^kubectl_version=//p' "$ACTION")/bin/$(echo "$platform" | tr - /)
mkdir -p "$name" "$platform" helm "$kubectl" private/tags private/assets
script() { printf '#!/bin/sh\n[ -z "$TOKEN" ] && exec %s "$@"\n' "$2" >"$1"; chmod +x "$1"; }
script "$name/drainable" "$BINARY"
script "$platform/helm" "$(command -v helm)"
script "$kubectl/kubectl" "$(command -v kubectl)"
tar -czf private/assets/1 "$name"
tar -czf "helm/helm-$helm-$platform.tar.gz" "$platform"
for file in private/assets/1 helm/*.gz "$kubectl/kubectl"; do openssl dgst -sha256 -r "$file" >"$file.sha256"; done
mv private/assets/1.sha256 private/assets/2
asset() { printf '{"url":"%s/private/assets/%s","id":%s,"name":"%s","uploader":{"url":"other"}}' "$URL" "$1" "$1" "$2"; }
echo "{\"url\":\"other\",\"assets\":[$(asset 2 "$name.tar.gz.sha256"),$(asset 1 "$name.tar.gz")]}" >"private/tags/v$VERSION"
"#;

#[test]
#[ignore = "needs helm and kustomize: use tests/run"]
fn it_fetches_a_private_release_and_the_renderers_that_a_runner_lacks() {
    let (repository, server, programs) =
        (Repository::example(), Repository::empty(), only_programs(&TOOLS));
    let action = project_file("deploy/action");
    serving(&server, |url| {
        let mut publish = Command::new("sh");
        publish
            .args(["-ec", PUBLISH])
            .current_dir(server.path(""))
            .env("URL", url)
            .env("ACTION", &action);
        publish
            .env("VERSION", env!("CARGO_PKG_VERSION"))
            .env("BINARY", env!("CARGO_BIN_EXE_drainable"));
        run(&mut publish, "").succeeds();
        let with_token = |token: &str| {
            let mut command = Command::new(&action);
            command.env_clear().current_dir(repository.path("")).env("PATH", programs.path(""));
            for (name, folder) in [
                ("RELEASES", "public"),
                ("RELEASES_API", "private"),
                ("HELM_DOWNLOADS", "helm"),
                ("KUBECTL_DOWNLOADS", "kubectl"),
            ] {
                command.env(name, format!("{url}/{folder}"));
            }
            run(command.envs([("PATHS", "."), ("ARGS", ""), ("TOKEN", token)]), "")
        };
        let outcome = with_token("token");
        assert!(
            outcome.status == 1 && outcome.stdout.contains("5 warnings in 9 workloads"),
            "{outcome:#?}"
        );
        assert!(with_token("other").stderr.contains("a token that can read it"));
        server.write("private/assets/2", "0");
        with_token("token").could_not_run("does not match its checksum");
    });
}
