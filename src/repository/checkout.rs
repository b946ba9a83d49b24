//! Tells whether the repository that a deployer names is the one being checked.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::files::Files;
use super::gap::Failure;
use super::{helm, kustomize};
use crate::manifest::{Boundary, Walk, has_variable, read_text};

pub const ELSEWHERE: &str = "its source is another repository; check that one, or if it is this one, add it as a Git remote";
pub const HAS_VARIABLE: &str =
    "a path in it depends on a cluster's labels or on another variable that has no value here";

pub struct Checkouts {
    all: Vec<Checkout>,
    /// For standard input outside any repository.
    none: Checkout,
}

#[derive(Default)]
pub struct Checkout {
    /// A real path. Empty if there is no repository.
    root: PathBuf,
    /// The last parts of its remotes' URLs, which a fork shares. They are never shown.
    names: Vec<String>,
    listing: OnceLock<Vec<PathBuf>>,
}

/// What a deployer says of the repository that it takes its files from.
#[derive(Clone)]
pub enum Remote {
    Url(String),
    This,
    Unknown,
}

impl Checkouts {
    pub fn of(boundary: &Boundary) -> Self {
        let checkout = |root: &PathBuf| {
            let config = read_text(&root.join(".git/config")).unwrap_or_default();
            let urls = config.lines().filter_map(|line| line.trim().strip_prefix("url = "));
            // A clone of a local directory does not tell what the repository is called.
            let names =
                urls.filter(|url| url.contains(':') && !url.starts_with("file:")).map(name_in);
            Checkout { root: root.clone(), names: names.collect(), listing: OnceLock::new() }
        };
        Self { all: boundary.roots().iter().map(checkout).collect(), none: Checkout::default() }
    }

    pub fn holding(&self, real: &Path) -> &Checkout {
        let holders = self.all.iter().filter(|checkout| real.starts_with(&checkout.root));
        holders.max_by_key(|checkout| checkout.root.as_os_str().len()).unwrap_or(&self.none)
    }
}

/// `shop` for `git@example.com:team/Shop.git`.
fn name_in(url: &str) -> String {
    let last = url.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default();
    last.to_lowercase().trim_end_matches(".git").to_owned()
}

impl Checkout {
    /// None if there is nothing to tell by.
    pub fn is(&self, remote: &Remote) -> Option<bool> {
        match remote {
            _ if self.root.as_os_str().is_empty() => Some(false),
            Remote::This => Some(true),
            Remote::Url(url) if !self.names.is_empty() && !has_variable(url) => {
                Some(self.names.contains(&name_in(url)))
            }
            Remote::Url(_) | Remote::Unknown => None,
        }
    }

    /// The place of a path that starts from the repository's root. It need not exist.
    pub fn place(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }

    /// The real path of a directory in that repository, if it is this one. Where the names do not
    /// tell, it is taken to be this one if it has the directory.
    pub fn directory(
        &self,
        remote: &Remote,
        path: &str,
        files: &Files,
    ) -> Result<PathBuf, Failure> {
        let place = self.place(path);
        let is_package =
            place.join(helm::FILE_NAME).exists() || kustomize::file_in(&place).is_some();
        match self.is(remote) {
            Some(false) => Err(Failure::out_of_reach(ELSEWHERE)),
            _ if has_variable(path) => Err(Failure::out_of_reach(HAS_VARIABLE)),
            Some(true) if !place.is_dir() => {
                Err(Failure::out_of_reach("its path does not exist here"))
            }
            // Every repository has a root.
            None if !place.is_dir() || (place == self.root && !is_package) => {
                Err(Failure::out_of_reach(ELSEWHERE))
            }
            _ => Ok(files.admit(&place)?),
        }
    }

    /// Every file, from the root.
    pub fn listing(&self, files: &Files) -> &[PathBuf] {
        self.listing.get_or_init(|| {
            let all = Walk::within(&files.boundary).files_under(&self.root, |_| false);
            all.iter()
                .filter_map(|file| Some(file.strip_prefix(&self.root).ok()?.to_owned()))
                .collect()
        })
    }
}
