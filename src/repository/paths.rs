//! Paths as output shows them.

use std::path::{Component, Path, PathBuf};

use crate::manifest::display_name;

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

/// The way from one real path to another. It starts with `./`.
pub fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    [Component::CurDir].into_iter().chain(up).chain(to.components().skip(shared)).collect()
}
