use super::{Check, Problems, Rule, WorkloadCase};
use crate::fix::{Edit, Remedy};
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::AbruptShutdown,
    summary: "A movable pod gets no time after SIGTERM: a grace period of 0, or a preStop sleep \
        that uses it all.",
    why: "The grace period covers the preStop hook and the shutdown together. When nothing is \
        left of it, every eviction kills the process with requests in flight.",
    bad: "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: app
          image: app:1
          lifecycle: {preStop: {sleep: {seconds: 30}}}
",
    good: "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: app
          image: app:1
          lifecycle: {preStop: {sleep: {seconds: 30}}}
      terminationGracePeriodSeconds: 60
",
    checks: &[Check::Workload(check)],
};

fn check(case: &WorkloadCase) -> Problems {
    if !case.is_movable {
        return Problems::NONE;
    }
    let grace = case.workload.spec.grace_seconds;
    let sleep = case.workload.spec.longest_pre_stop_sleep.as_ref();
    let (field, cause) = match sleep {
        _ if grace <= 0 => {
            ("spec.terminationGracePeriodSeconds".to_owned(), "the grace period is 0".to_owned())
        }
        Some(sleep) if sleep.seconds >= grace => (
            format!("spec.{}[{}].lifecycle.preStop", sleep.list, sleep.index),
            format!("the sleep uses up the grace period of {grace} s"),
        ),
        _ => return Problems::NONE,
    };
    let fix = match sleep.map_or(0, |sleep| sleep.seconds) {
        seconds @ ..3600 => case
            .edit(Edit::set(case.path("spec.terminationGracePeriodSeconds"), seconds.max(0) + 30)),
        _ => Remedy::from("sleep for 10 s, with terminationGracePeriodSeconds: 40"),
    };
    Problems::one(case.problem(
        &field,
        format!("{cause}, so an eviction leaves no time to shut down"),
        fix,
    ))
}
