//! The kinds in force: Kubernetes' own, and those that a policy declares.

use parking_lot::Mutex;

use super::{Declaration, Kind, StateKind};

#[derive(Debug, Clone, Copy, Default)]
pub struct Kinds {
    declared: &'static [Kind],
    is_for_forecast: bool,
}

impl Kinds {
    /// Rows live as long as the process, so that a `Kind` is a plain reference. Each distinct list
    /// is kept once, so reloading a policy takes no more memory unless its kinds change.
    pub fn declare(workloads: &[Declaration], states: &[StateKind]) -> Self {
        type Declared = (&'static [Declaration], &'static [StateKind]);
        static KEPT: Mutex<Vec<(Declared, Kinds)>> = Mutex::new(Vec::new());
        let mut kept = KEPT.lock();
        if let Some(&(_, kinds)) = kept.iter().find(|(earlier, _)| *earlier == (workloads, states))
        {
            return kinds;
        }
        let (workloads, states): Declared = (workloads.to_vec().leak(), states.to_vec().leak());
        let rows = workloads.iter().map(Declaration::to_kind);
        let declared = Vec::from_iter(rows.chain(states.iter().map(StateKind::to_kind))).leak();
        let kinds = Self { declared, is_for_forecast: false };
        kept.push(((workloads, states), kinds));
        kinds
    }

    /// With the kinds that only the forecast reads.
    pub fn for_forecast(self) -> Self {
        Self { is_for_forecast: true, ..self }
    }

    pub fn all(self) -> impl Iterator<Item = Kind> + Clone {
        let all = Kind::CORE.iter().chain(self.declared).copied();
        all.filter(move |kind| self.is_for_forecast || !kind.is_for_forecast_only())
    }

    pub fn cached(self) -> impl Iterator<Item = Kind> {
        self.all().filter(|kind| kind.is_cached())
    }

    /// The group counts: Knative's Service is another thing than Kubernetes' own.
    pub fn identify(self, group: &str, name: &str) -> Option<Kind> {
        self.all().find(|kind| kind.name() == name && (kind.group() == group || kind.was_in(group)))
    }

    /// As `identify`, for an owner reference. Only rules' kinds count, so that `check` and the forecast
    /// see the same owners.
    pub fn identify_owner(self, group: &str, name: &str) -> Option<Kind> {
        Self { is_for_forecast: false, ..self }.identify(group, name)
    }

    /// The kind behind a resource such as `deployments`.
    pub fn served_as(self, group: &str, resource: &str) -> Option<Kind> {
        self.all().find(|kind| kind.resource() == resource && kind.group() == group)
    }
}

/// Equal declarations share their rows.
impl PartialEq for Kinds {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.declared, other.declared) && self.is_for_forecast == other.is_for_forecast
    }
}
