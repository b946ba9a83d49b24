//! Kustomizations.

mod layers;
mod lineage;
mod references;

use std::path::{Path, PathBuf};
use std::process::Command;

use foldhash::HashSet;
pub use lineage::Lineage;

use super::Rendering;
use super::paths::{directory_of, real};
use super::programs::{Failure, cut_off_network, output_of};
use crate::document::Tree;

pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// How deep references may nest.
const DEEPEST: usize = 64;

/// One kustomization, with all that it includes at any depth.
#[derive(Default)]
pub struct Kustomization {
    pub file: PathBuf,
    pub is_component: bool,
    /// Whether it only lists resources, and changes none.
    is_mere_list: bool,
    /// The real paths of the kustomization files that it includes.
    pub included: HashSet<PathBuf>,
    /// The real paths of the other files that it reads.
    pub files: HashSet<PathBuf>,
    /// The files with whole objects, as opposed to patches.
    pub resource_files: Vec<PathBuf>,
    /// Plugins' configurations, each with the directory from which its paths were followed.
    searched: HashSet<(PathBuf, PathBuf)>,
    /// The first reference that needs the network.
    remote: Option<String>,
    /// Why its references are not all known.
    unreadable: Option<String>,
}

impl Kustomization {
    /// Whether what it includes is better rendered piece by piece: the whole needs the network, and
    /// each piece is deployed as it is.
    pub fn falls_apart(&self, allows_remote: bool) -> bool {
        self.is_mere_list && self.remote.is_some() && !allows_remote
    }

    pub fn render(&self, rendering: &Rendering) -> Result<Vec<u8>, String> {
        if self.is_component {
            return Err(
                "it is a component, and no kustomization of the input includes it".to_owned()
            );
        }
        if let Some(cause) = &self.unreadable {
            return Err(cause.clone());
        }
        if let Some(remote) = self.remote.as_ref().filter(|_| !rendering.allows_remote) {
            return Err(format!("it needs --allow-remote for {remote}"));
        }
        // Without further flags, neither program runs a plugin, a function or Helm.
        for (program, verb) in [("kustomize", "build"), ("kubectl", "kustomize")] {
            let mut command = Command::new(program);
            // An absolute path cannot be taken for a flag or a URL. A kuberc file could add flags.
            command.arg(verb).arg(real(directory_of(&self.file))).env("KUBERC", "off");
            if !rendering.allows_remote {
                cut_off_network(&mut command);
            }
            match output_of(&mut command, rendering.time_limit) {
                Err(Failure::Missing) => {}
                output => return output.map_err(|failure| format!("{program} {failure}")),
            }
        }
        Err("neither kustomize nor kubectl is on PATH".to_owned())
    }
}

fn file_in(directory: &Path) -> Option<PathBuf> {
    FILE_NAMES.iter().map(|name| directory.join(name)).find(|file| file.is_file())
}

/// Kustomize takes a key in any case, as Go's JSON decoder does. That includes `ſ` for `s`.
fn folded(key: &str) -> String {
    key.to_uppercase().to_lowercase()
}

/// The value of `key`, which is given in lower case.
fn field<'t>(tree: &'t Tree<'static>, key: &str) -> Option<&'t Tree<'static>> {
    tree.entries().iter().rev().find(|entry| folded(&entry.key) == key).map(|entry| &entry.node)
}
