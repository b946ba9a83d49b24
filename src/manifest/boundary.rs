//! What may be read without having been named on the command line.
//!
//! Errors quote their input, and a template can print a file. Without a boundary, a pull request
//! could have a CI job's credentials shown in its log.

use std::io;
use std::path::{Path, PathBuf};

use super::{InputError, cannot_read};

/// The files of some repositories, apart from `.git`.
pub struct Boundary {
    /// Real paths.
    roots: Vec<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum OutOfBounds {
    #[error("it lies outside the repository, or without Git the directory being checked")]
    Outside,
    #[error("it lies in .git")]
    InGit,
    #[error("{}", cannot_read(.0))]
    Unreadable(#[from] io::Error),
}

impl OutOfBounds {
    pub fn of(self, path: &Path) -> InputError {
        InputError::in_file(path, self.to_string())
    }
}

impl Boundary {
    /// The Git repository of each of these paths. Without one, it is the directory that the path
    /// names or is in.
    pub fn around<'p>(paths: impl IntoIterator<Item = &'p Path>) -> Self {
        let root_for = |path: &Path| {
            let directory = if path.is_dir() { path } else { directory_of(path) };
            let repository = repository_of_link(path).or_else(|| repository_root(directory));
            repository.unwrap_or_else(|| real(directory))
        };
        Self { roots: paths.into_iter().map(root_for).collect() }
    }

    /// Returns the real path.
    pub fn admit(&self, path: &Path) -> Result<PathBuf, OutOfBounds> {
        let real = path.canonicalize()?;
        let root = self.root_of(&real).ok_or(OutOfBounds::Outside)?;
        let mut below_root = real.iter().skip(root.iter().count());
        if below_root.any(|name| name.eq_ignore_ascii_case(".git")) {
            return Err(OutOfBounds::InGit);
        }
        Ok(real)
    }

    pub fn roots(&self) -> &[PathBuf] {
        &self.roots
    }

    /// The innermost root that holds this real path.
    pub fn root_of(&self, real: &Path) -> Option<&Path> {
        let holders = self.roots.iter().filter(|root| real.starts_with(root));
        holders.max_by_key(|root| root.as_os_str().len()).map(PathBuf::as_path)
    }
}

/// The repository that has the first link on the way. Such a link is its author's choice, and so
/// cannot move the boundary.
fn repository_of_link(path: &Path) -> Option<PathBuf> {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let links = absolute.ancestors().filter(|step| step.is_symlink());
    links.filter_map(|link| repository_root(link.parent()?)).last()
}

/// A file that a flag names may lie anywhere, unless a link in a repository leads out to it.
pub fn refuse_link_out(file: &Path) -> Result<(), InputError> {
    let Some(root) = repository_of_link(file) else { return Ok(()) };
    // One that is still to be written lies where its directory does.
    let existing = if file.exists() { file } else { directory_of(file) };
    Boundary { roots: vec![root] }.admit(existing).map(drop).map_err(|refusal| refusal.of(file))
}

/// The real path of the Git work tree that holds the directory.
pub fn repository_root(directory: &Path) -> Option<PathBuf> {
    real(directory).ancestors().find(|ancestor| ancestor.join(".git").exists()).map(Path::to_owned)
}

/// The path without links, by which two names of one file compare equal.
pub fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

pub fn directory_of(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
