//! Whether an operator that holds a budget shut is able to open it.

use std::sync::Arc;

use super::{Diagnosis, Population};
use crate::fix::{Edit, Fix, Remedy, Target};
use crate::model::{Kind, Meta, Workload};
use crate::policy::Operator;

pub const OPERATOR_ADVICE: &str =
    "nothing, if the operator is healthy and has somewhere to move the data";

const ELASTICSEARCH_ROLES: [&str; 3] = ["master", "data", "ingest"];

pub enum Stance {
    CanAct,
    /// The operator made the budget, and leaves it to Kubernetes like any other.
    Ordinary,
    Stuck(OperatorObstacle),
}

/// Why an operator will never open its budget.
pub struct OperatorObstacle {
    pub cause: String,
    pub fix: Fix,
}

impl OperatorObstacle {
    /// For a workload of one pod whose operator makes a budget for it. `kind` is that workload's.
    pub fn single_instance(kind: Kind, target: Target) -> Self {
        let path = kind.shape().map_or("", |shape| shape.size_path);
        let growth = Remedy::edit(
            target.clone(),
            Edit::Replicas { path, count: 2, is_per_shard: false, names_workload: true },
        );
        let switch = kind.declaration().and_then(|declaration| declaration.own_budget.as_ref());
        let no_budget = switch.map(|switch| {
            Remedy::edit(target, Edit::set(switch.as_str(), false))
                .costing("trades the hang for a short outage")
        });
        let cause = "its operator has no other instance to promote".to_owned();
        Self { cause, fix: Fix::from(growth).or(no_budget) }
    }
}

impl<'a> Population<'a> {
    pub fn stance_of(&self, operator: Operator) -> Stance {
        let obstacle = match operator {
            Operator::CloudNativePg => self.lack_of_replica(),
            Operator::Eck => self.lack_of_spare_role(),
            // Only a budget that allows nothing is meant for the Drain Cleaner.
            Operator::Strimzi if self.diagnose() != Diagnosis::TooTight => return Stance::Ordinary,
            _ => None,
        };
        obstacle.map_or(Stance::CanAct, Stance::Stuck)
    }

    fn lack_of_replica(&self) -> Option<OperatorObstacle> {
        let meta = &self.budget.meta;
        let cluster = self.view.owners(meta).next()?;
        let (instances, target) = match cluster.object {
            Some(object) => (object.replicas as usize, Target::from(&object.meta)),
            None => (self.view.pods_under(cluster).count(), Target::controller_of(meta)?),
        };
        (instances == 1).then_some(OperatorObstacle::single_instance(cluster.kind?, target))
    }

    /// ECK allows no eviction while only one node has a role that the cluster cannot do without.
    fn lack_of_spare_role(&self) -> Option<OperatorObstacle> {
        let holders = |role: &str| -> u32 {
            let has_role = |pods: &Arc<Workload>| {
                pods.pod_labels().value(&format!("elasticsearch.k8s.elastic.co/node-{role}"))
                    == Some("true")
            };
            self.members
                .iter()
                .filter(|member| has_role(member.sample))
                .filter_map(|member| member.selected)
                .sum()
        };
        let role = ELASTICSEARCH_ROLES.into_iter().find(|role| holders(role) == 1)?;
        let owner = |meta: &'a Meta| {
            self.view.owners(meta).next().map(|owner| format!(" to {}", owner.short()))
        };
        Some(OperatorObstacle {
            cause: format!("ECK has only one {role} node, and will not let it go"),
            fix: format!(
                "add a second {role} node{}",
                owner(&self.budget.meta).unwrap_or_default()
            )
            .into(),
        })
    }
}
