//! Loads files at start-up, and again whenever their contents change.
//!
//! Polling contents sees every kind of change, the kubelet's symlink swap included.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};

use super::App;
use super::metrics::{CERTIFICATE, CLIENT_CA, POLICY};
use super::tls::Identity;
use crate::policy::Policy;
use crate::text::{plain, with_causes};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub enum ReloadedFiles {
    Policy(PathBuf),
    KeyPair { certificate: PathBuf, key: PathBuf },
    ClientCa(PathBuf),
}

/// One entry for each file, or why one cannot be read.
type FileContents = Result<Vec<Vec<u8>>, String>;

impl ReloadedFiles {
    /// Fails if the files cannot be loaded now. Later failures leave the last good contents in use.
    pub fn load_and_follow(self, app: &Arc<App>) -> anyhow::Result<()> {
        let contents = self.read();
        self.load(app, &contents)?;
        let (files, shared, mut loaded) = (Arc::new(self), app.clone(), Some(contents));
        app.supervise("reload", move || files.clone().follow(shared.clone(), loaded.take()));
        Ok(())
    }

    async fn follow(self: Arc<Self>, app: Arc<App>, mut tried: Option<FileContents>) {
        let source = match *self {
            Self::Policy(_) => POLICY,
            Self::KeyPair { .. } => CERTIFICATE,
            Self::ClientCa(_) => CLIENT_CA,
        };
        let mut previous = None;
        let mut is_failing = false;
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            // On a thread, because a read from a stuck volume would hold up requests.
            let files = self.clone();
            let Ok(contents) = tokio::task::spawn_blocking(move || files.read()).await else {
                continue;
            };
            // Half of a file can be valid, so wait until two reads agree.
            let is_settled = previous.replace(contents.clone()).as_ref() == Some(&contents);
            let is_new = tried.as_ref() != Some(&contents);
            // Failed contents are tried again, since a certificate can become valid by waiting.
            if !(is_settled && (is_new || is_failing)) {
                continue;
            }
            let result = self.load(&app, &contents);
            (tried, is_failing) = (Some(contents), result.is_err());
            match result {
                Ok(()) => tracing::info!(source, "reloaded"),
                Err(error) if is_new => {
                    let cause = plain(&with_causes(&error));
                    tracing::error!(source, cause, "cannot reload; the last good one stays");
                }
                Err(_) => continue,
            }
            app.metrics.count_reload(source, !is_failing);
        }
    }

    fn read(&self) -> FileContents {
        let paths: &[&Path] = match self {
            Self::Policy(path) | Self::ClientCa(path) => &[path],
            Self::KeyPair { certificate, key } => &[certificate, key],
        };
        let read = |path: &&Path| {
            std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
        };
        paths.iter().map(read).collect()
    }

    fn load(&self, app: &App, contents: &FileContents) -> anyhow::Result<()> {
        let files = contents.as_ref().map_err(|cause| anyhow!("{cause}"))?;
        match self {
            Self::Policy(path) => {
                let policy = Policy::parse(&path.display().to_string(), files[0].clone())?;
                ensure!(
                    app.cache.is_some()
                        || app.hand_overs.get().is_some()
                        || !policy.reads_namespace_labels(),
                    "{}: namespaceSelector needs --cluster, to read the labels of Namespaces",
                    path.display()
                );
                for warning in &policy.warnings {
                    tracing::warn!(
                        cause = plain(&warning.to_string()),
                        "the policy may not mean what it should"
                    );
                }
                app.set_policy(policy);
            }
            Self::KeyPair { certificate, key } => {
                let identity = Identity::from_pem(&files[0], &files[1]).with_context(|| {
                    format!("cannot serve {} with {}", certificate.display(), key.display())
                })?;
                app.serve_identity(identity)?;
            }
            Self::ClientCa(path) => (app.tls.set_client_ca(&files[0]))
                .with_context(|| format!("cannot use {} as the client CA", path.display()))?,
        }
        Ok(())
    }
}
