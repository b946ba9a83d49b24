//! The kinds in force: Kubernetes' own, and those that a policy declares.

use parking_lot::Mutex;

use super::{Declaration, Kind};

/// Holds only the declared ones.
#[derive(Debug, Clone, Copy, Default)]
pub struct Kinds(&'static [Kind]);

impl Kinds {
    /// Rows live as long as the process, so that a `Kind` is a plain reference. Each distinct list
    /// is kept once, so reloading a policy takes no more memory unless its `workloads` change.
    pub fn declare(declarations: &[Declaration]) -> Self {
        static KEPT: Mutex<Vec<(&[Declaration], Kinds)>> = Mutex::new(Vec::new());
        let mut kept = KEPT.lock();
        if let Some(&(_, kinds)) = kept.iter().find(|(earlier, _)| *earlier == declarations) {
            return kinds;
        }
        let declarations: &[Declaration] = declarations.to_vec().leak();
        let kinds = Self(Vec::from_iter(declarations.iter().map(Declaration::to_kind)).leak());
        kept.push((declarations, kinds));
        kinds
    }

    pub fn all(self) -> impl Iterator<Item = Kind> + Clone {
        Kind::CORE.iter().chain(self.0).copied()
    }

    pub fn cached(self) -> impl Iterator<Item = Kind> {
        self.all().filter(|kind| kind.is_cached())
    }

    /// The group counts: Knative's Service is another thing than Kubernetes' own.
    pub fn identify(self, group: &str, name: &str) -> Option<Kind> {
        self.all().find(|kind| kind.name() == name && (kind.group() == group || kind.was_in(group)))
    }

    /// The kind behind a resource such as `deployments`.
    pub fn served_as(self, group: &str, resource: &str) -> Option<Kind> {
        self.all().find(|kind| kind.resource() == resource && kind.group() == group)
    }
}

/// Equal declarations share their rows.
impl PartialEq for Kinds {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}
