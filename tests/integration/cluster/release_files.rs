//! What `deploy/release` has built, used as its users would.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::support::control_plane::{ControlPlane, Options};
use crate::support::install::stored_arguments;
use crate::support::objects::{pod, tolerating_cordon};
use crate::support::process::{Daemon, Outcome, run};
use crate::support::{project_file, wait_for};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

fn release_file(ending: &str) -> PathBuf {
    let files = fs::read_dir(project_file("target/release-files")).unwrap();
    files
        .map(|entry| entry.unwrap().path())
        .find(|path| path.to_str().unwrap().ends_with(ending))
        .unwrap()
}

/// A container of the image, with its own storage.
struct Container(TempDir);

impl Container {
    fn new() -> Self {
        let container = Self(TempDir::new().unwrap());
        fs::set_permissions(&container.0, fs::Permissions::from_mode(0o755)).unwrap();
        let image = format!("oci-archive:{}", release_file(".oci.tar").display());
        run(container.buildah().args(["from", "--name=webhook", &image]), "").succeeds();
        container
    }

    fn buildah(&self) -> Command {
        let mut command = Command::new("buildah");
        command.args(["--storage-driver=vfs", "--root"]).arg(self.0.path().join("images"));
        command.arg("--runroot").arg(self.0.path().join("run"));
        command
    }

    /// Returns the flag that mounts a folder with these files.
    fn volume(&self, target: &str, files: &[(&str, &str)]) -> String {
        let folder = self.0.path().join(target.replace('/', "-"));
        fs::create_dir(&folder).unwrap();
        files.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
        format!("--volume={}:{target}:ro", folder.display())
    }

    /// As the image's own user, and with its entry point.
    fn command(&self, flags: &[String], args: &[String]) -> Command {
        let config =
            run(self.buildah().args(["inspect", "webhook"]), "").json()["OCIv1"]["config"].take();
        let mut command = self.buildah();
        command.args(["run", "--isolation=chroot"]).args(flags).args(["webhook", "--"]);
        command.arg(config["Entrypoint"][0].as_str().unwrap()).args(args);
        command
    }
}

#[test]
#[ignore = "needs a release: use tests/release"]
fn the_image_denies_a_pod_behind_the_api_server() {
    let plane = ControlPlane::start(&Options::default());
    let chart = release_file(".tgz");
    plane
        .run(
            "helm",
            &format!("install drainable {} -n drainable --create-namespace", chart.display()),
            "",
        )
        .succeeds();
    let stored =
        |kind: &str| plane.api.get(&format!("/api/v1/namespaces/drainable/{kind}/drainable"));
    let token = plane.kubectl("create token drainable -n drainable").succeeds().stdout;
    let ca = fs::read_to_string(plane.path().join("api.crt")).unwrap();
    let container = Container::new();
    let mut flags = vec![
        container.volume(
            ACCOUNT,
            &[("token", token.trim()), ("ca.crt", &ca), ("namespace", "drainable")],
        ),
        container.volume(
            "/etc/drainable/policy",
            &[("policy.yaml", stored("configmaps")["data"]["policy.yaml"].as_str().unwrap())],
        ),
        format!("--env=KUBERNETES_SERVICE_HOST={}", plane.address().ip()),
        format!("--env=KUBERNETES_SERVICE_PORT={}", plane.address().port()),
    ];
    // There is no pod network, so it listens on the Service's own address.
    let address = stored("services")["spec"]["clusterIP"].as_str().unwrap().to_owned();
    assert!(address.starts_with("127."));
    let args = Vec::from_iter(
        stored_arguments(&plane.api).iter().map(|arg| arg.replace("0.0.0.0", &address)),
    );
    let mut webhook =
        Daemon::start(&mut container.command(&flags, &args), &plane.path().join("image.log"));

    plane.add_namespace("openshift-a");
    let denial = wait_for("a denial", || {
        assert_eq!(webhook.status(), None, "{}", webhook.log());
        Some(plane.dry_run("openshift-a", &pod("a", tolerating_cordon())))
            .filter(|outcome| outcome.status != 0)
    });
    denial.is_rejected("operator-tolerates-cordon", &[]);
    let process =
        std::iter::successors(Some(webhook.id()), |&parent| child_of(parent)).last().unwrap();
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    assert!(status.contains("Name:\tdrainable") && status.contains("Uid:\t65532"), "{status}");
    run(Command::new("sh").args(["-c", &format!("kill {process}")]), "").succeeds();
    assert_eq!(webhook.wait(), 0);

    let check = |flags: &[String]| {
        run(&mut container.command(flags, &["check".into(), "--cluster".into()]), "")
    };
    assert!(
        check(&flags).stderr.contains("missing permission"),
        "it reaches the pod's own cluster"
    );
    flags.extend([
        container.volume("/other", &[("config", "current-context: gone")]),
        "--env=KUBECONFIG=/other/config".into(),
    ]);
    assert!(check(&flags).stderr.contains("cannot use the kubeconfig /other/config"));
}

fn child_of(parent: u32) -> Option<u32> {
    let threads = fs::read_dir(format!("/proc/{parent}/task")).ok()?;
    let mut children =
        threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("children")).ok());
    children.find_map(|list| list.split(' ').next()?.parse().ok())
}

fn action(releases: &Path, args: &str) -> Outcome {
    let mut command = Command::new(project_file("deploy/action"));
    command.env("RELEASES", format!("file://{}", releases.display())).env("ARGS", args);
    run(command.env("PATHS", "tests/fixtures/shop.yaml").current_dir(project_file("")), "")
}

#[test]
#[ignore = "needs a release: use tests/release"]
fn the_action_verifies_the_archive_and_runs_its_binary() {
    let (releases, archive) = (TempDir::new().unwrap(), release_file(".tar.gz"));
    let listing = run(Command::new("tar").arg("-tzf").arg(&archive), "").stdout;
    assert!(
        ["/kubectl-drainable", "/completions/_drainable", "/LICENSE"]
            .iter()
            .all(|file| listing.contains(file))
    );
    let folder = releases.path().join(format!("v{VERSION}"));
    let [name, checksum] = [&archive, &release_file(".tar.gz.sha256")]
        .map(|path| folder.join(path.file_name().unwrap()));
    fs::create_dir(&folder).unwrap();
    symlink(&archive, name).unwrap();
    fs::copy(release_file(".tar.gz.sha256"), &checksum).unwrap();

    let outcome = action(releases.path(), "");
    assert!(
        outcome.status == 1
            && outcome.stdout.starts_with("::warning file=tests/fixtures/shop.yaml"),
        "{outcome:#?}"
    );
    action(releases.path(), "--fail-on never").succeeds();
    fs::write(checksum, "0").unwrap();
    assert!(action(releases.path(), "").stderr.contains("does not match its checksum"));
}
