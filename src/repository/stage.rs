//! A temporary copy of the files that one rendering needs. A renderer is shown no others.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::gap::Failure;
use crate::manifest::real;

/// Links to directories can make a small repository look endless.
const MOST_FILES: usize = 50_000;
const MOST_BYTES: u64 = 256 << 20;

pub struct Stage {
    _directory: TempDir,
    pub root: PathBuf,
    files: usize,
    bytes: u64,
}

impl Stage {
    pub fn new() -> Result<Self, Failure> {
        let directory = TempDir::new()?;
        Ok(Self { root: real(directory.path()), _directory: directory, files: 0, bytes: 0 })
    }

    /// The place of a real path's copy. Copies stand to each other as their originals do.
    pub fn mirror(&self, real: &Path) -> PathBuf {
        self.root.join(real.strip_prefix("/").unwrap_or(real))
    }

    pub fn write(&mut self, to: &Path, text: &str) -> Result<(), Failure> {
        self.make_room(to, text.len() as u64)?;
        Ok(fs::write(to, text)?)
    }

    /// `from` is a file that the boundary has admitted.
    pub fn copy(&mut self, from: &Path, to: &Path) -> Result<(), Failure> {
        self.make_room(to, from.metadata()?.len())?;
        Ok(fs::write(to, fs::read(from)?)?)
    }

    /// Counts a file or a directory towards the limits.
    pub fn count(&mut self, bytes: u64) -> Result<(), Failure> {
        (self.files, self.bytes) = (self.files + 1, self.bytes + bytes);
        if self.files > MOST_FILES || self.bytes > MOST_BYTES {
            let limit = format!("{MOST_FILES} files or {} MiB", MOST_BYTES >> 20);
            return Err(Failure::broken(format!("it has more than {limit}")));
        }
        Ok(())
    }

    fn make_room(&mut self, file: &Path, bytes: u64) -> Result<(), Failure> {
        self.count(bytes)?;
        Ok(fs::create_dir_all(file.parent().unwrap_or(&self.root))?)
    }
}
