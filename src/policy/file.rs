//! The policy file's format. Doc comments here become the schema's descriptions.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use strum::EnumString;

use super::matching::{Glob, Match, any_glob};
use super::operator_states::StateRow;
use super::{Level, RuleId, emptied};
use crate::document::{Error, Tree, yaml};
use crate::model::{Declaration, Kinds};
use crate::text::nearest;

/// A drainable policy. It is laid over the profile that it extends.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "Policy")]
pub struct PolicyFile {
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    #[serde(rename = "kind")]
    _kind: PolicyKind,
    /// The built-in profile to start from; `default` if left out.
    pub extends: Option<Profile>,
    /// The level of each rule. Merges with the profile's by key.
    pub rules: Option<BTreeMap<RuleId, Level>>,
    /// What counts as a ClusterOperator: any one match. Replaces the profile's list.
    pub cluster_operators: Option<Vec<Match>>,
    /// Whether to refuse the pods of a violating workload that is already stored.
    pub refuse_existing_workloads: Option<bool>,
    /// With false, the webhook admits what it would refuse, with a warning. `check` is not affected.
    pub enforce: Option<bool>,
    /// Whether a rule at `deny` that needs a second object refuses the write that causes the problem.
    pub deny_across_objects: Option<bool>,
    /// Whether Deployments are opted in to hand-overs. An annotation on one or its Namespace beats this.
    pub hand_over: Option<bool>,
    /// Whether the cluster runs `serve --hand-over`. If left out, that is assumed where `handOver` is true.
    pub hand_over_installed: Option<bool>,
    /// The preStop sleep that the mutating webhook gives new pods that serve traffic. With 0, none.
    pub shutdown_delay_seconds: Option<u16>,
    /// Whom to ask, as text or a link. It is added to each denial.
    pub contact: Option<String>,
    /// Files and directories that `check` leaves out, as for `--exclude`. They start from this file's directory.
    pub exclude: Option<Vec<String>>,
    /// What the mutating webhook writes. Merges with the profile's by key.
    pub tolerations: Option<TolerationSettings>,
    /// Custom resources that run pods. Each is added to the profile's, or replaces one of its kind.
    pub workloads: Option<Vec<Declaration>>,
    /// What operators' own objects say about a drain. Appended to the profile's.
    pub operator_states: Option<Vec<StateRow>>,
    /// What the forecast takes on trust, and does not call `unknown`. Appended to the profile's.
    pub trusted: Option<Trusted>,
    /// Exceptions, appended to the profile's. Later entries win, and any entry beats `rules`.
    pub overrides: Option<Vec<Override>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
enum ApiVersion {
    #[serde(rename = "drainable.io/v1")]
    V1,
}

#[derive(Debug, Deserialize, JsonSchema)]
enum PolicyKind {
    Policy,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema, EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Profile {
    Default,
    Audit,
    Strict,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TolerationSettings {
    /// How long a pod stays on a node that is not ready.
    pub not_ready_seconds: Option<u32>,
    /// How long a pod stays on a node that is unreachable.
    pub unreachable_seconds: Option<u32>,
    /// Whether to patch Deployment and StatefulSet templates as well as Pods.
    pub templates: Option<bool>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Trusted {
    /// Schedulers that place pods as the default one does.
    #[serde(default)]
    #[schemars(!default, with = "Option<Vec<Glob>>")]
    schedulers: Vec<Glob>,
    /// Scheduling gates that their controller lifts.
    #[serde(default)]
    #[schemars(!default, with = "Option<Vec<Glob>>")]
    scheduling_gates: Vec<Glob>,
    /// Finalizers that their controller removes from a pod that has stopped.
    #[serde(default)]
    #[schemars(!default, with = "Option<Vec<Glob>>")]
    finalizers: Vec<Glob>,
    /// Webhooks and admission policies that let evictions and replacements through.
    #[serde(default)]
    #[schemars(!default, with = "Option<Vec<Glob>>")]
    admission: Vec<Glob>,
}

impl Trusted {
    pub fn has_scheduler(&self, name: &str) -> bool {
        any_glob(&self.schedulers, name)
    }

    pub fn has_scheduling_gate(&self, name: &str) -> bool {
        any_glob(&self.scheduling_gates, name)
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        any_glob(&self.finalizers, name)
    }

    pub fn has_admission(&self, name: &str) -> bool {
        any_glob(&self.admission, name)
    }

    pub(super) fn extend(&mut self, more: Self) {
        self.schedulers.extend(more.schedulers);
        self.scheduling_gates.extend(more.scheduling_gates);
        self.finalizers.extend(more.finalizers);
        self.admission.extend(more.admission);
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Override {
    pub r#match: Match,
    #[serde(default)]
    #[schemars(!default, with = "Option<BTreeMap<RuleId, Level>>")]
    pub rules: BTreeMap<RuleId, Level>,
    #[serde(default)]
    pub tolerations: TolerationSettings,
    /// Whether the matched Deployments are opted in to hand-overs.
    pub hand_over: Option<bool>,
    /// The preStop sleep for the matched pods. With 0, none.
    pub shutdown_delay_seconds: Option<u16>,
    /// Whether the matched workloads are down without a majority of their replicas.
    pub needs_majority: Option<bool>,
    /// Why. It is shown with the findings that this entry lowers.
    pub reason: Option<String>,
    /// The operator that runs the matched objects. For a budget, the entry applies only while that
    /// operator is able to open it.
    pub operator: Option<Operator>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
pub enum Operator {
    #[serde(rename = "CloudNativePG")]
    CloudNativePg,
    #[serde(rename = "ECK")]
    Eck,
    KubeVirt,
    Longhorn,
    OpenShift,
    Rook,
    Strimzi,
}

/// A file with the tree that it was read from, which tells where each value stands.
pub struct ParsedFile<'a> {
    pub file: PolicyFile,
    pub warnings: Vec<Error>,
    document: Tree<'a>,
}

impl<'a> ParsedFile<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Error> {
        let mut document = yaml::read_strict(text)?;
        let warnings = emptied::disarm(&mut document);
        let parsed = Self { file: PolicyFile::deserialize(&document)?, warnings, document };
        for (index, declaration) in parsed.file.workloads.iter().flatten().enumerate() {
            declaration
                .validate()
                .map_err(|cause| parsed.error_at(&format!("workloads[{index}]"), &cause))?;
        }
        for (index, row) in parsed.file.operator_states.iter().flatten().enumerate() {
            row.validate()
                .map_err(|cause| parsed.error_at(&format!("operatorStates[{index}]"), &cause))?;
        }
        Ok(parsed)
    }

    /// Refuses a match on a kind that is neither among `inherited` nor declared here, and a state that
    /// would not be read.
    pub fn check_kind_names(&self, inherited: Kinds) -> Result<(), Error> {
        let declared =
            self.file.workloads.iter().flatten().map(|declaration| declaration.kind.as_str());
        let built_in =
            inherited.all().filter_map(|kind| -> Option<&Declaration> { kind.declaration() });
        let workloads = built_in.chain(self.file.workloads.iter().flatten());
        for (index, row) in self.file.operator_states.iter().flatten().enumerate() {
            if workloads.clone().any(|it| (&it.group, &it.kind) == (&row.group, &row.kind)) {
                let cause =
                    format!("{} is read as a workload, and so its state cannot be", row.kind);
                return Err(self.error_at(&format!("operatorStates[{index}]"), &cause));
            }
        }
        let known: Vec<&str> = inherited.all().map(|kind| kind.name()).chain(declared).collect();
        let operators = self.file.cluster_operators.iter().flatten().enumerate();
        let operators =
            operators.map(|(index, conditions)| (format!("clusterOperators[{index}]"), conditions));
        let overrides = self.file.overrides.iter().flatten().enumerate();
        let overrides =
            overrides.map(|(index, entry)| (format!("overrides[{index}].match"), &entry.r#match));
        for (path, conditions) in operators.chain(overrides) {
            let mut names = conditions.kinds.iter().flatten().enumerate();
            if let Some((index, name)) = names.find(|(_, name)| !known.contains(&name.as_str())) {
                let closest = nearest(name, known).unwrap_or_default();
                let cause = format!(
                    "unknown name `{name}`; did you mean `{closest}`? Declare a kind of your own under `workloads`, or match by `owners`"
                );
                return Err(self.error_at(&format!("{path}.kinds[{index}]"), &cause));
            }
        }
        Ok(())
    }

    fn error_at(&self, path: &str, cause: &str) -> Error {
        Error::at(self.document.locate(path).start, format!("{path}: {cause}"))
    }
}

impl Profile {
    pub fn text(self) -> &'static str {
        match self {
            Self::Default => include_str!("../../policies/default.yaml"),
            Self::Audit => include_str!("../../policies/audit.yaml"),
            Self::Strict => include_str!("../../policies/strict.yaml"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::assert_generated;

    fn schema() -> schemars::Schema {
        let settings = schemars::generate::SchemaSettings::draft07();
        settings.into_generator().into_root_schema_for::<PolicyFile>()
    }

    fn pretty(schema: &impl serde::Serialize) -> String {
        serde_json::to_string_pretty(schema).unwrap() + "\n"
    }

    #[test]
    fn the_published_schema_is_current() {
        assert_generated("policies/schema.json", &pretty(&schema()));
    }

    /// A replica with a broken policy does not start, so Helm has to refuse it first.
    #[test]
    fn the_charts_schema_holds_the_policys() {
        let policy = schema().to_value();
        let mut values: Value =
            serde_json::from_str(include_str!("../../deploy/chart/values.schema.json")).unwrap();
        values["properties"]["policy"] = json!({"type": "object", "additionalProperties": false, "properties": policy["properties"]});
        values["definitions"] = policy["definitions"].clone();
        // Helm reads a bare `off` as false.
        let mut levels = policy["definitions"]["Level"]["enum"].as_array().unwrap().clone();
        levels.push(false.into());
        values["definitions"]["Level"] = json!({"enum": levels});
        assert_generated("deploy/chart/values.schema.json", &pretty(&values));
    }
}
