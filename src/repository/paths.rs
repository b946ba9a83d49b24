//! Paths as people write them, and the files that they really name.

use std::path::{Component, Path, PathBuf};

use crate::manifest::display_name;

/// The path without links, by which two names of one file compare equal.
pub fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

pub fn directory_of(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// `base` for `overlays/prod` and `../../base`. Where a link makes that wrong, it is the real path.
pub fn join(directory: &Path, relative: &str) -> PathBuf {
    let joined = directory.join(relative);
    let mut short = PathBuf::new();
    for component in joined.components() {
        match component {
            Component::ParentDir if short.file_name().is_some() => drop(short.pop()),
            other => short.push(other),
        }
    }
    if short.as_os_str().is_empty() {
        short.push(".");
    }
    match joined.canonicalize() {
        Ok(target) if target != real(&short) => from_working_directory(&target),
        _ => short,
    }
}

/// Makes an absolute path relative, if it is under the working directory.
pub fn from_working_directory(path: &Path) -> PathBuf {
    let working_directory = std::env::current_dir().ok();
    match working_directory.and_then(|directory| path.strip_prefix(directory).ok()) {
        Some(relative) => Path::new(".").join(relative),
        None => path.to_owned(),
    }
}

/// The path as sets, baselines and CI formats name it.
pub fn name_from_working_directory(path: impl AsRef<Path>) -> String {
    display_name(&from_working_directory(path.as_ref()))
}

/// The real path of the Git work tree that holds the directory.
pub fn repository_root(directory: &Path) -> Option<PathBuf> {
    real(directory).ancestors().find(|ancestor| ancestor.join(".git").exists()).map(Path::to_owned)
}
