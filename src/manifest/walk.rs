//! Lists the files under a directory. Each directory is entered once, however many links lead to it.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use walkdir::{DirEntry, WalkDir};

use super::{Boundary, InputError, OutOfBounds, cannot_read};

/// Other projects' files.
const VENDORED: [&str; 2] = ["vendor", "node_modules"];

pub struct Walk<'b> {
    boundary: &'b Boundary,
    entered: HashSet<PathBuf>,
    /// Links to directories beyond the boundary.
    pub refused: Vec<(PathBuf, OutOfBounds)>,
    pub errors: Vec<InputError>,
}

pub fn has_manifest_extension(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

pub fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

pub fn is_vendored(path: &Path) -> bool {
    VENDORED.iter().any(|name| path.ends_with(name))
}

impl<'b> Walk<'b> {
    pub fn within(boundary: &'b Boundary) -> Self {
        Self { boundary, entered: HashSet::default(), refused: Vec::new(), errors: Vec::new() }
    }

    /// Links are followed last, so that a file is listed by its real path where it has one under
    /// `root`.
    pub fn files_under(
        &mut self,
        root: &Path,
        mut is_skipped: impl FnMut(&Path) -> bool,
    ) -> Vec<PathBuf> {
        let (mut files, mut linked_files) = (Vec::new(), Vec::new());
        let mut directories = VecDeque::from([root.to_owned()]);
        while let Some(directory) = directories.pop_front() {
            let Self { boundary, entered, refused, errors } = self;
            if let Err(refusal) = boundary.admit(&directory) {
                refused.push((directory, refusal));
                continue;
            }
            let is_wanted = |entry: &DirEntry| match (entry.depth(), entry.path()) {
                (1.., path) if path.ends_with(".git") || is_skipped(path) => false,
                (1.., _) if !entry.file_type().is_dir() => true,
                (_, path) => path.canonicalize().ok().is_none_or(|real| entered.insert(real)),
            };
            // With a slash at its end, a link is taken for the directory that it leads to.
            let entries = WalkDir::new(directory.join("")).sort_by_file_name().into_iter();
            for entry in entries.filter_entry(is_wanted) {
                match entry {
                    Ok(entry) if entry.file_type().is_file() => files.push(entry.into_path()),
                    Ok(entry) if entry.path_is_symlink() && entry.depth() > 0 => {
                        let link = entry.into_path();
                        match boundary.admit(&link) {
                            _ if link.is_dir() => directories.push_back(link),
                            Ok(target) if target.is_file() => linked_files.push(link),
                            Err(refusal) if may_hide_manifests(&link, &refusal) => {
                                errors.push(refusal.of(&link));
                            }
                            _ => {}
                        }
                    }
                    Ok(_) => {}
                    Err(error) => {
                        let path = error.path().unwrap_or(&directory).to_owned();
                        let cause = error.io_error().map(cannot_read);
                        errors.extend(cause.map(|cause| InputError::in_file(&path, cause)));
                    }
                }
            }
        }
        files.extend(linked_files);
        files
    }
}

/// A link to a file that cannot be had hides nothing, unless it is named like a manifest.
fn may_hide_manifests(link: &Path, refusal: &OutOfBounds) -> bool {
    has_manifest_extension(link)
        || matches!(refusal, OutOfBounds::Unreadable(cause) if cause.kind() == io::ErrorKind::PermissionDenied)
}
