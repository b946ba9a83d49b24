//! `--exclude`, and the policy's `exclude`.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::paths::from_working_directory;
use crate::manifest::real;

#[derive(Clone)]
pub struct Exclusions {
    globs: GlobSet,
    /// The real directory of the policy file, and its patterns.
    of_policy: Option<(PathBuf, GlobSet)>,
}

/// As in `.gitignore`, a pattern without a slash matches a name at any depth.
pub fn glob_set(patterns: &[impl AsRef<str>]) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let pattern = pattern.as_ref().trim_end_matches('/');
        let pattern = if pattern.contains('/') {
            pattern.trim_start_matches("./").trim_start_matches('/').to_owned()
        } else {
            format!("**/{pattern}")
        };
        set.add(GlobBuilder::new(&pattern).literal_separator(true).build()?);
    }
    set.build()
}

impl Exclusions {
    pub fn new(patterns: &[String]) -> Result<Self, globset::Error> {
        Ok(Self { globs: glob_set(patterns)?, of_policy: None })
    }

    /// Adds patterns that start from this directory.
    pub fn and_under(self, directory: &Path, patterns: &[String]) -> Result<Self, globset::Error> {
        let of_policy = Some((real(directory), glob_set(patterns)?));
        Ok(Self { of_policy: of_policy.filter(|_| !patterns.is_empty()), ..self })
    }

    /// A flag's pattern may start from the working directory, or from `root`, the directory being
    /// checked.
    pub fn matches(&self, root: &Path, path: &Path) -> bool {
        let by_flag = || {
            let relative = from_working_directory(path);
            let spellings = [
                path.strip_prefix("/"),
                Ok(path),
                path.strip_prefix(root),
                relative.strip_prefix("."),
            ];
            spellings.into_iter().flatten().any(|spelling| self.globs.is_match(spelling))
        };
        let by_policy = |(directory, globs): &(PathBuf, GlobSet)| {
            let resolved =
                path.strip_prefix(root).map_or_else(|_| real(path), |rest| real(root).join(rest));
            resolved.strip_prefix(directory).is_ok_and(|path| globs.is_match(path))
        };
        (!self.globs.is_empty() && by_flag()) || self.of_policy.iter().any(by_policy)
    }

    /// Whether it matches the path, or a directory between `root` and the path.
    pub fn hides(&self, root: &Path, path: &Path) -> bool {
        let mut steps = path.ancestors().take_while(|&step| step != root && step != "");
        steps.any(|step| self.matches(root, step))
    }
}
