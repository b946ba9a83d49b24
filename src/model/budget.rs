//! PodDisruptionBudgets, and the disruption controller's arithmetic.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error, Unexpected, Visitor};

use super::{Meta, Selector};

#[derive(Debug, Clone, Deserialize)]
#[serde(from = "WireBudget")]
pub struct Budget {
    pub meta: Meta,
    /// None selects nothing.
    pub selector: Option<Selector>,
    pub limit: Limit,
    pub always_allows_unready: bool,
    /// None if the disruption controller has counted no pod, or the budget is not stored.
    pub observed: Option<Observed>,
    /// Whether the disruption controller last failed to find its pods' scale.
    pub sync_failed: bool,
}

/// What the disruption controller last counted.
#[derive(Debug, Clone, Copy)]
pub struct Observed {
    pub expected: u32,
    pub healthy: u32,
    pub desired: u32,
    pub allowed: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Amount {
    Pods(u32),
    Percent(u32),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Limit {
    MinAvailable(Amount),
    MaxUnavailable(Amount),
    #[default]
    Neither,
}

impl Amount {
    /// Percentages round up, for both fields.
    pub fn of(self, total: u64) -> u64 {
        match self {
            Self::Pods(pods) => pods.into(),
            Self::Percent(percent) => (total * u64::from(percent)).div_ceil(100),
        }
    }
}

impl Limit {
    /// Whether expected pods come from the controllers' `/scale`, and not from counting pods.
    pub fn needs_scale(self) -> bool {
        matches!(self, Self::MaxUnavailable(_) | Self::MinAvailable(Amount::Percent(_)))
    }

    /// Whether no number of replicas would allow an eviction.
    pub fn allows_nothing(self) -> bool {
        matches!(
            self,
            Self::Neither
                | Self::MinAvailable(Amount::Percent(100))
                | Self::MaxUnavailable(Amount::Pods(0) | Amount::Percent(0))
        )
    }

    /// `scale` is the summed replicas of the selected pods' controllers.
    pub fn desired_healthy(self, scale: u64) -> u64 {
        match self {
            Self::MinAvailable(amount) => amount.of(scale),
            Self::MaxUnavailable(amount) => scale.saturating_sub(amount.of(scale)),
            Self::Neither => 0,
        }
    }

    pub fn disruptions_allowed(self, healthy: u64, scale: u64) -> u64 {
        if self == Self::Neither || (self.needs_scale() && scale == 0) {
            return 0;
        }
        healthy.saturating_sub(self.desired_healthy(scale))
    }

    /// The fewest replicas that allow an eviction when all are ready.
    pub fn replicas_needed(self) -> Option<u64> {
        match self {
            Self::MinAvailable(Amount::Pods(pods)) => Some(u64::from(pods) + 1),
            _ => (1..=100).find(|&replicas| self.disruptions_allowed(replicas, replicas) > 0),
        }
    }

    pub fn amount(self) -> Option<Amount> {
        match self {
            Self::MinAvailable(amount) | Self::MaxUnavailable(amount) => Some(amount),
            Self::Neither => None,
        }
    }

    pub fn path(self) -> &'static str {
        match self {
            Self::MinAvailable(_) => "spec.minAvailable",
            Self::MaxUnavailable(_) => "spec.maxUnavailable",
            Self::Neither => "spec",
        }
    }
}

impl From<Amount> for serde_json::Value {
    fn from(amount: Amount) -> Self {
        match amount {
            Amount::Pods(pods) => pods.into(),
            Amount::Percent(_) => amount.to_string().into(),
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Pods(pods) => write!(f, "{pods}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::MinAvailable(amount) => write!(f, "minAvailable: {amount}"),
            Self::MaxUnavailable(amount) => write!(f, "maxUnavailable: {amount}"),
            Self::Neither => f.write_str("neither minAvailable nor maxUnavailable"),
        }
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AmountVisitor)
    }
}

struct AmountVisitor;

impl Visitor<'_> for AmountVisitor {
    type Value = Amount;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an unquoted number of pods, 0 or more, or a percentage from 0% to 100%")
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Amount, E> {
        let pods = i32::try_from(number).ok().and_then(|pods| u32::try_from(pods).ok());
        pods.map(Amount::Pods).ok_or_else(|| E::invalid_value(Unexpected::Signed(number), &self))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Amount, E> {
        self.visit_i64(number.try_into().unwrap_or(i64::MAX))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Amount, E> {
        let digits = text.strip_suffix('%').filter(|digits| !digits.starts_with('+'));
        let percent = digits.and_then(|digits| digits.parse().ok()).filter(|&share| share <= 100);
        percent.map(Amount::Percent).ok_or_else(|| E::invalid_value(Unexpected::Str(text), &self))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireBudget {
    metadata: Meta,
    spec: BudgetSpec,
    status: WireBudgetStatus,
}

#[derive(Default, Deserialize)]
#[serde(try_from = "WireBudgetSpec")]
struct BudgetSpec {
    selector: Option<Selector>,
    limit: Limit,
    always_allows_unready: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireBudgetSpec {
    selector: Option<Selector>,
    min_available: Option<Amount>,
    max_unavailable: Option<Amount>,
    unhealthy_pod_eviction_policy: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireBudgetStatus {
    expected_pods: u32,
    current_healthy: u32,
    desired_healthy: u32,
    disruptions_allowed: u32,
    conditions: Vec<WireCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireCondition {
    reason: String,
}

impl TryFrom<WireBudgetSpec> for BudgetSpec {
    type Error = &'static str;

    fn try_from(wire: WireBudgetSpec) -> Result<Self, Self::Error> {
        let limit = match (wire.min_available, wire.max_unavailable) {
            (Some(_), Some(_)) => return Err("minAvailable and maxUnavailable cannot both be set"),
            (Some(amount), None) => Limit::MinAvailable(amount),
            (None, Some(amount)) => Limit::MaxUnavailable(amount),
            (None, None) => Limit::Neither,
        };
        let always_allows_unready =
            wire.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow");
        Ok(Self { selector: wire.selector, limit, always_allows_unready })
    }
}

impl From<WireBudget> for Budget {
    fn from(WireBudget { metadata, spec, status }: WireBudget) -> Self {
        Self {
            meta: metadata,
            selector: spec.selector,
            limit: spec.limit,
            always_allows_unready: spec.always_allows_unready,
            observed: (status.expected_pods > 0).then_some(Observed {
                expected: status.expected_pods,
                healthy: status.current_healthy,
                desired: status.desired_healthy,
                allowed: status.disruptions_allowed,
            }),
            sync_failed: status.conditions.iter().any(|condition| condition.reason == "SyncFailed"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arithmetic_matches_the_recorded_controller() {
        let rows = include_str!("../../tests/recorded/budgets.jsonl").lines();
        assert_eq!(rows.clone().count(), 264);
        for line in rows {
            let row: serde_json::Value = serde_json::from_str(line).unwrap();
            let limit = Budget::deserialize(&row).unwrap().limit;
            let replicas = row["replicas"].as_u64().unwrap();
            assert_eq!(limit.desired_healthy(replicas), row["desiredHealthy"], "{line}");
            let allowed = limit.disruptions_allowed(replicas, replicas);
            assert_eq!(allowed, row["disruptionsAllowed"], "{line}");
            let is_enough = limit.replicas_needed().is_some_and(|needed| replicas >= needed);
            assert_eq!(is_enough, allowed > 0, "{line}");
        }
    }
}
