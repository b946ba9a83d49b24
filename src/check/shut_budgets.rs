//! Findings on budgets that are known only from the values of a remote chart, or from a patch.

use super::{Checker, LocatedFinding};
use crate::inventory::Inventory;
use crate::policy::RuleId;
use crate::repository::{Input, ShutBudget};

/// The objects are made up beyond these, so any other finding on them would be too.
const RULES: [RuleId; 2] = [RuleId::PdbAllowsNoDisruption, RuleId::PdbTooTight];

impl Checker<'_> {
    pub(super) fn shut_budgets(self, input: &Input) -> Vec<LocatedFinding> {
        let judge = |budget: &ShutBudget| {
            let objects = budget.objects(self.engine.policy.kinds, input.manifests.namespace());
            let inventory: Inventory = objects.into_iter().collect();
            let mut findings = self.engine.judge_set(&inventory).into_iter();
            let mut finding = findings.find(|finding| RULES.contains(&finding.rule))?;
            let (problem, is_sized) = (&mut finding.problem, budget.replicas.is_some());
            problem.message += "; this is read from the settings alone, as the rest is remote";
            problem.fix = problem.fix.to_string().into();
            problem.related.truncate(usize::from(is_sized && problem.rests_on_size));
            Some(LocatedFinding {
                location: Some(budget.amount.location()),
                related_locations: vec![
                    budget.replicas.as_ref().map(|replicas| replicas.location()),
                ],
                ..LocatedFinding::new(finding, &input.name)
            })
        };
        input.record.shut_budgets.iter().filter_map(judge).collect()
    }
}
