//! What opens a budget that is shut.

use super::{Census, Member, Population};
use crate::fix::{Edit, Fix, Remedy};
use crate::model::{Amount, Limit};
use crate::text::listing;

pub const OVERLAP_ADVICE: &str = "delete one, or narrow the selectors";

impl Population<'_> {
    /// For a budget that is too tight: another limit, or more replicas. What costs no outage is first.
    pub fn loosening(&self) -> Fix {
        let growth = self.growth().and_then(|(member, replicas)| {
            let is_one_of_several =
                self.members.iter().filter(|member| member.selected != Some(0)).count() > 1;
            member.size?.raise_to(replicas, is_one_of_several)
        });
        let limit = self.working_limit();
        match growth {
            Some(growth) if limit.has_cost() => Fix::from(growth).or([limit]),
            _ => Fix::from(limit).or(growth),
        }
    }

    pub fn why_unscalable(&self) -> String {
        let culprits: Vec<String> = self.culprits().map(|member| member.owner.short()).collect();
        let cause = match culprits.len() {
            0 if self.has_failed_to_sync() => {
                "the budget's status says that a pod's controller has none".to_owned()
            }
            0 => "ownerless pods have none".to_owned(),
            1 => format!("{} has none", listing(culprits)),
            _ => format!("{} have none", listing(culprits)),
        };
        format!("{} needs a replica count and {cause}", self.budget.limit)
    }

    /// For a budget that needs a scale which some of its pods lack.
    pub fn without_scale(&self) -> Fix {
        let has_other_pods =
            self.members.iter().any(|member| member.needs_eviction() && !member.fails(self.budget));
        let has_culprit = self.census().lacks_scale;
        if has_culprit && has_other_pods {
            Fix::from("give those pods labels that the selector does not match")
                .or([self.working_limit()])
        } else {
            self.working_limit().into()
        }
    }

    /// Sets a limit that lets the selected pods go one at a time.
    pub fn working_limit(&self) -> Remedy {
        let census = self.census();
        let lasting = self.members.iter().filter(|member| !member.is_transient());
        let pods = if self.members.iter().any(Member::needs_eviction) {
            lasting.filter_map(|member| member.selected).fold(0, u32::saturating_add)
        } else {
            self.budget.observed.map_or(0, |observed| observed.healthy)
        };
        let to = if self.can_use_max_unavailable(census) {
            Limit::MaxUnavailable(Amount::Pods(1))
        } else {
            Limit::MinAvailable(Amount::Pods(pods.saturating_sub(1)))
        };
        let remedy = Remedy::edit(&self.budget.meta, Edit::Limit { from: self.budget.limit, to });
        if pods == 1 { remedy.costing("trades the hang for a short outage") } else { remedy }
    }

    /// It needs a `/scale`, and counts all replicas even if the selector takes only some.
    fn can_use_max_unavailable(&self, census: Census) -> bool {
        let has_worked = census.limit.needs_scale() && self.budget.observed.is_some();
        let mut owned = self.members.iter().filter(|member| !member.is_ownerless()).peekable();
        let is_unknown = self.members.is_empty() && (self.budget.observed.is_none() || has_worked);
        let has_scale =
            owned.peek().is_some() && owned.all(|member| member.has_scale().unwrap_or(has_worked));
        (is_unknown || has_scale)
            && !census.lacks_scale
            && census.pods.is_none_or(|pods| pods >= census.scale)
    }

    /// A member, and the size at which it gives the budget a pod to spare.
    pub fn growth(&self) -> Option<(&Member<'_>, u64)> {
        let Census { limit, pods, scale, lacks_scale } = self.census();
        let pods = pods.filter(|&pods| !limit.needs_scale() || (pods == scale && !lacks_scale))?;
        let missing = limit.replicas_needed()?.checked_sub(pods)?;
        let can_grow = |member: &&Member| {
            member.is_wholly_selected()
                && member.needs_eviction()
                && member.sample.kind().has_replicas()
        };
        let member = self.members.iter().find(can_grow)?;
        Some((member, missing + u64::from(member.selected?)))
    }
}
