//! `--exclude`.

use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::paths::from_working_directory;

#[derive(Clone)]
pub struct Exclusions(GlobSet);

impl Exclusions {
    /// As in `.gitignore`, a pattern without a slash matches a name at any depth.
    pub fn new(patterns: &[String]) -> Result<Self, globset::Error> {
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            let pattern = pattern.trim_end_matches('/');
            let pattern = if pattern.contains('/') {
                pattern.trim_start_matches("./").trim_start_matches('/').to_owned()
            } else {
                format!("**/{pattern}")
            };
            set.add(GlobBuilder::new(&pattern).literal_separator(true).build()?);
        }
        set.build().map(Self)
    }

    /// A pattern may start from the working directory, or from `root`, the directory being checked.
    pub fn matches(&self, root: &Path, path: &Path) -> bool {
        if self.0.is_empty() {
            return false;
        }
        let relative = from_working_directory(path);
        let spellings =
            [path.strip_prefix("/"), Ok(path), path.strip_prefix(root), relative.strip_prefix(".")];
        spellings.into_iter().flatten().any(|spelling| self.0.is_match(spelling))
    }
}
