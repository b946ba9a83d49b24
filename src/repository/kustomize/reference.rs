//! What a string in a kustomization leads to.

use std::path::{Path, PathBuf};

use crate::repository::files::Files;
use crate::repository::gap::Failure;

pub enum ReferenceTarget {
    Remote,
    /// A real path.
    File(PathBuf),
    Directory(PathBuf),
}

/// For a resource, a component or a plugin's configuration, which may be in another Git repository.
pub fn resolve(
    reference: &str,
    directory: &Path,
    files: &Files,
) -> Result<ReferenceTarget, Failure> {
    let path = directory.join(reference);
    if is_url(reference) || (is_git_address(reference) && !path.is_file()) {
        return Ok(ReferenceTarget::Remote);
    }
    Ok(if path.is_dir() {
        ReferenceTarget::Directory(files.admit(&path)?)
    } else {
        ReferenceTarget::File(files.admit_file(&path)?)
    })
}

/// Kustomize downloads these from any field.
pub fn is_url(reference: &str) -> bool {
    let reference = reference.to_lowercase();
    ["http:", "https:"].iter().any(|scheme| reference.starts_with(scheme))
}

/// Kustomize clones these, even if there is a directory of that name.
fn is_git_address(reference: &str) -> bool {
    let reference = reference.to_lowercase();
    let is_user = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    let starts = ["ssh://", "git::", "github.com/", "github.com:"];
    starts.iter().any(|start| reference.starts_with(start))
        || reference.split_once('@').is_some_and(|(user, _)| is_user(user))
}

/// Kustomize takes an address that it cannot parse for a path, and `..` could then lead off the stage.
pub fn checked_address(reference: &str) -> Result<String, Failure> {
    if reference.split('/').any(|step| step == "..") {
        return Err(Failure::broken("one of its remote addresses has `..` in it"));
    }
    Ok(reference.to_owned())
}
