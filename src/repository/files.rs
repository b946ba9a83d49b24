//! The one way to the files that are found by reference. It keeps to the boundary.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::paths::{name_from_working_directory, relative};
use super::setting::{Setting, SettingSource, SourceFile};
use crate::document::{CopyAllowance, Cursor, yaml};
use crate::manifest::{Boundary, InputError, OutOfBounds, display_name, read_text, real};

/// They are the largest files of most repositories, and nothing here looks into them.
const NOT_KEPT: &str = "CustomResourceDefinition";

pub struct Files {
    pub boundary: Boundary,
    pub allowance: CopyAllowance,
    /// From which names are given. None if the command line had only absolute paths.
    working_directory: Option<PathBuf>,
    /// By real path.
    parsed: Mutex<HashMap<PathBuf, Result<Vec<Setting>, InputError>>>,
}

impl Files {
    pub fn around(paths: &[&Path]) -> Self {
        Self {
            boundary: Boundary::around(paths.iter().copied()),
            allowance: CopyAllowance::default(),
            working_directory: paths
                .iter()
                .any(|path| path.is_relative())
                .then(|| real(".".as_ref())),
            parsed: Mutex::default(),
        }
    }

    /// How output names this absolute path.
    pub fn name(&self, path: &Path) -> String {
        match &self.working_directory {
            Some(directory) if path.is_absolute() => display_name(&relative(directory, path)),
            _ => name_from_working_directory(path),
        }
    }

    /// Returns the real path.
    pub fn admit(&self, path: &Path) -> Result<PathBuf, InputError> {
        self.boundary
            .admit(path)
            .map_err(|refusal: OutOfBounds| self.error(path, refusal.to_string()))
    }

    /// The same for a regular file. A device or a pipe has no end.
    pub fn admit_file(&self, path: &Path) -> Result<PathBuf, InputError> {
        let real = Some(self.admit(path)?).filter(|real| real.is_file());
        real.ok_or_else(|| self.error(path, "cannot read: it is not a file".to_owned()))
    }

    pub fn text(&self, path: &Path) -> Result<SourceFile, InputError> {
        self.named_text(&self.admit_file(path)?)
    }

    /// For a file that the command line names.
    pub fn named_text(&self, path: &Path) -> Result<SourceFile, InputError> {
        let text = read_text(path).map_err(|cause| self.error(path, cause))?;
        Ok(SourceFile { name: self.name(path), text })
    }

    /// Each file is parsed and kept once, however often it is referred to.
    pub fn documents(&self, path: &Path) -> Result<Vec<Setting>, InputError> {
        let real = self.admit(path)?;
        if let Some(known) = self.parsed.lock().get(&real) {
            return known.clone();
        }
        let parsed = self.text(&real).and_then(|file| self.parse(file));
        self.parsed.lock().entry(real).or_insert(parsed).clone()
    }

    pub fn parse(&self, file: SourceFile) -> Result<Vec<Setting>, InputError> {
        let (file, mut documents) = (Arc::new(file), Vec::new());
        yaml::for_each_document(&file.text, &self.allowance, |_| false, &mut |document| {
            if !document.as_ref().is_ok_and(|tree| tree.text("kind") == Some(NOT_KEPT)) {
                let kept = document.map(|tree| tree.to_static(&|offset| offset));
                documents
                    .push(kept.map(|tree| Setting::new(tree, SettingSource::File(file.clone()))));
            }
        });
        documents.into_iter().collect::<Result<_, _>>().map_err(|error| InputError {
            file: file.name.clone(),
            position: Some(Cursor::new(&file.text).seek(error.offset())),
            message: error.to_string(),
        })
    }

    fn error(&self, path: &Path, message: String) -> InputError {
        InputError { file: self.name(path), position: None, message }
    }
}
