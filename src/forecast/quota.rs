//! Tells a quota that is merely full from one that stops a replacement.
//!
//! The evicted pod frees its share. A dry run and a `ReplicaFailure` condition cannot show that.

use crate::model::{Quantity, Workload};

/// Whether `message` is a quota's refusal that no longer holds once `evicted` is gone.
pub fn has_room_after_eviction(message: &str, evicted: &Workload) -> bool {
    let Some([requested, used, limited]) = parse(message) else { return false };
    let held = evicted.spec.requests.total();
    let fits = |&(resource, wanted): &(&str, i64)| {
        let amount_in =
            |list: &[(&str, i64)]| list.iter().find(|item| item.0 == resource).map(|item| item.1);
        let freed = match resource.split_once('.') {
            _ if resource.ends_with("pods") => wanted,
            // Limits are not read. A pod that has one has a request too, and is taken to have this one.
            Some(("limits", name)) if held.contains_key(name) => wanted.min(amount_in(&used)?),
            Some(("limits", _)) => 0,
            Some(("requests", name)) => held.get(name).copied().unwrap_or(0),
            _ => held.get(resource).copied().unwrap_or(0),
        };
        Some(amount_in(&used)? - freed + wanted <= amount_in(&limited)?)
    };
    requested.iter().all(|request| fits(request) == Some(true))
}

/// "exceeded quota: NAME, requested: cpu=1,pods=1, used: cpu=4,pods=4, limited: cpu=4,pods=4"
fn parse(message: &str) -> Option<[Vec<(&str, i64)>; 3]> {
    fn amounts(list: &str) -> Option<Vec<(&str, i64)>> {
        let amount = |item| {
            let (resource, quantity) = str::split_once(item, '=')?;
            Some((resource, Quantity::parse(quantity)?.0))
        };
        list.split(',').map(amount).collect()
    }
    let (_, rest) = message.split_once("is forbidden: exceeded quota: ")?;
    let (_, rest) = rest.split_once(", requested: ")?;
    let (requested, rest) = rest.split_once(", used: ")?;
    let (used, limited) = rest.split_once(", limited: ")?;
    Some([amounts(requested)?, amounts(used)?, amounts(limited)?])
}
