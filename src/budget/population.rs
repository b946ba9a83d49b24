//! The workloads whose pods a budget selects, each counted once.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Census, Circumstances, Diagnosis, Member};
use crate::inventory::{Moment, Owner, View};
use crate::model::{Budget, Coverage, Observed, Selector, Workload};

/// Where this many budgets select one workload, they overlap so grossly that no other fault matters.
/// Counting their workloads in full would take time in proportion to the square of their number.
const CROWD: usize = 32;

pub struct Population<'a> {
    pub budget: &'a Budget,
    pub view: View<'a>,
    pub members: Vec<Member<'a>>,
    moment: Moment,
    /// Whether `members` are only the first of them, because a crowd of budgets selects those.
    pub is_cut_short: bool,
    /// Whether the budget also selects pods that the members do not account for.
    has_strays: bool,
}

impl<'a> Population<'a> {
    pub fn of(budget: &'a Budget, view: View<'a>, moment: Moment) -> Self {
        let mut population = Self {
            budget,
            view,
            members: Vec::new(),
            moment,
            is_cut_short: false,
            has_strays: false,
        };
        let Some(selector) = &budget.selector else { return population };
        let mut found: BTreeMap<_, (Owner, Vec<_>)> = BTreeMap::new();
        let (selected, is_cut_short) = selected_by(selector, view, moment);
        (population.is_cut_short, population.has_strays) = (is_cut_short, is_cut_short);
        for object in selected {
            if (object.is_pod() && object.meta.is_terminating)
                || (moment == Moment::Now && !object.is_pod())
            {
                continue;
            }
            let root = view.ancestors(&object.meta).last();
            let owner = match root {
                Some(root) if moment == Moment::Lowest => Owner::itself(view.template_source(root)),
                Some(root) => Owner::itself(root),
                None if object.is_pod() => view.workload_of(object),
                None => Owner::itself(object),
            };
            if object.is_pod() || root.is_none() {
                let (_, pods) = found.entry(owner.key()).or_insert((owner, Vec::new()));
                pods.extend(object.is_pod().then_some(object));
            } else if root.is_some_and(|root| {
                !root.kind().has_template() && root.coverage(selector) == Coverage::None
            }) {
                // An operator has given its StatefulSet a label that the table does not foresee.
                population.has_strays |= view.pods_of(object).is_empty();
            }
        }
        let members = found
            .into_values()
            .filter_map(|(owner, pods)| Member::new(view, selector, moment, owner, pods));
        population.members = members.collect();
        // A rollout is taking these pods out of the selector.
        let is_leaving = |member: &Member| {
            member.selected == Some(0)
                && member.pods.iter().any(|pod| pod.is_active_pod())
                && member.pods.iter().any(|pod| !member.is_up_to_date(pod, selector))
        };
        population.has_strays |= population.members.iter().any(is_leaving);
        population
    }

    pub fn diagnose(&self) -> Diagnosis {
        self.census().diagnose(Circumstances::default())
    }

    pub fn census(&self) -> Census {
        let limit = self.budget.limit;
        let lacks_scale = self.has_failed_to_sync() || self.culprits().next().is_some();
        if let Some(Observed { expected, .. }) = self.observed_instead() {
            return Census {
                limit,
                pods: Some(expected.into()),
                scale: expected.into(),
                lacks_scale,
            };
        }
        let is_guessed =
            self.members.iter().any(|member| member.size.is_none() && member.scale > 0);
        let scale = match self.budget.observed {
            Some(observed) if is_guessed && limit.needs_scale() => observed.expected.into(),
            _ => self.members.iter().map(|member| u64::from(member.scale)).sum(),
        };
        Census {
            limit,
            pods: self.count_pods().filter(|_| !self.has_unseen_pods()),
            scale,
            lacks_scale,
        }
    }

    /// The members that have no `/scale`.
    pub fn culprits(&self) -> impl Iterator<Item = &Member<'a>> {
        self.members.iter().filter(|member| member.fails(self.budget))
    }

    /// Whether the budget's status reports a failure that no member explains.
    pub fn has_failed_to_sync(&self) -> bool {
        self.budget.sync_failed && !self.view.has_incoming() && self.culprits().next().is_none()
    }

    /// Whether it selects any pod that a drain has to evict.
    pub fn needs_eviction(&self) -> bool {
        self.members.iter().any(Member::needs_eviction) || self.observed_instead().is_some()
    }

    /// Whether the budget's status counts more healthy pods than the members have. That happens
    /// where no Pods were read, as in the webhook's cache.
    pub fn has_unseen_pods(&self) -> bool {
        let replicas = |member: &Member| {
            member.size.map_or(0, |size| {
                self.view.size_of(size.set_by, Moment::Now).replicas.max(size.replicas)
            })
        };
        let known = || self.members.iter().map(|member| u64::from(replicas(member))).sum();
        !self.budget.limit.needs_scale()
            && self
                .observed_without_pods()
                .is_some_and(|observed| u64::from(observed.healthy) > known())
    }

    fn count_pods(&self) -> Option<u64> {
        // Jobs and test pods end, so at the lowest they count only if nothing else is selected.
        let evicted = || self.members.iter().filter(|member| member.needs_eviction());
        let counts_all = self.moment == Moment::Now || evicted().all(Member::is_transient);
        let counted = self.members.iter().filter(|member| counts_all || !member.is_transient());
        counted
            .map(|member| member.selected.map(u64::from))
            .sum::<Option<u64>>()
            .filter(|_| !self.has_strays)
    }

    fn observed_without_pods(&self) -> Option<Observed> {
        let has_pods = self.members.iter().any(|member| !member.pods.is_empty());
        self.budget.observed.filter(|_| !has_pods && !self.view.has_incoming())
    }

    /// The budget's status, where that is the only count of its pods.
    fn observed_instead(&self) -> Option<Observed> {
        let has_daemons =
            self.members.iter().any(|member| member.sample.meta.is_skipped_by_drains());
        self.observed_without_pods()
            .filter(|_| !has_daemons && self.count_pods().is_none_or(|pods| pods == 0))
    }
}

/// By id. Also returns whether it stopped at a workload with a crowd of budgets.
fn selected_by<'a>(
    selector: &Selector,
    view: View<'a>,
    moment: Moment,
) -> (Vec<&'a Arc<Workload>>, bool) {
    let (mut selected, mut is_cut_short) = (Vec::new(), false);
    for workload in view.each_workload_matching(selector) {
        selected.push(workload);
        is_cut_short = moment == Moment::Lowest
            && selected.len() % CROWD == 0
            && view.each_budget_matching(workload).nth(CROWD).is_some();
        if is_cut_short {
            break;
        }
    }
    selected.sort_by(|a, b| a.meta.id.cmp(&b.meta.id));
    (selected, is_cut_short)
}
