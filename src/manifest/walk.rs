//! Lists the files under a directory. Each directory is entered once, however many links lead to it.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use walkdir::{DirEntry, WalkDir};

use super::InputError;

#[derive(Default)]
pub struct Walk {
    entered: HashSet<PathBuf>,
    pub errors: Vec<InputError>,
}

pub fn has_manifest_extension(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// The root of a walk is never hidden, even if it is `.`.
pub fn is_hidden(entry: &DirEntry) -> bool {
    entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".")
}

impl Walk {
    /// Leaves out hidden entries. Links are followed last, so that a file is listed by its real path
    /// where it has one under `root`.
    pub fn files_under(
        &mut self,
        root: &Path,
        is_excluded: impl Fn(&Path) -> bool,
    ) -> Vec<PathBuf> {
        let (mut files, mut linked_files) = (Vec::new(), Vec::new());
        let mut directories = VecDeque::from([root.to_owned()]);
        while let Some(directory) = directories.pop_front() {
            let Self { entered, errors } = self;
            let is_wanted = |entry: &DirEntry| {
                if is_hidden(entry) || (entry.depth() > 0 && is_excluded(entry.path())) {
                    return false;
                }
                let is_directory = entry.depth() == 0 || entry.file_type().is_dir();
                !is_directory
                    || entry.path().canonicalize().ok().is_none_or(|real| entered.insert(real))
            };
            // With a slash at its end, a link is taken for the directory that it leads to.
            let entries = WalkDir::new(directory.join("")).sort_by_file_name().into_iter();
            for entry in entries.filter_entry(is_wanted) {
                match entry {
                    Ok(entry) if entry.file_type().is_file() => files.push(entry.into_path()),
                    Ok(entry) if entry.path_is_symlink() && entry.depth() > 0 => {
                        let link = entry.into_path();
                        match link.metadata() {
                            Ok(target) if target.is_dir() => directories.push_back(link),
                            Ok(target) if target.is_file() => linked_files.push(link),
                            Err(cause) if may_hide_manifests(&link, &cause) => {
                                errors.push(InputError::in_file(&link, super::cannot_read(cause)));
                            }
                            _ => {}
                        }
                    }
                    Ok(_) => {}
                    Err(error) => {
                        let path = error.path().unwrap_or(&directory).to_owned();
                        let cause = error.into_io_error().map(super::cannot_read);
                        errors.extend(cause.map(|cause| InputError::in_file(&path, cause)));
                    }
                }
            }
        }
        files.extend(linked_files);
        files
    }
}

/// A link that leads nowhere hides nothing, unless it is named like a manifest.
fn may_hide_manifests(link: &Path, cause: &io::Error) -> bool {
    has_manifest_extension(link) || cause.kind() == io::ErrorKind::PermissionDenied
}
