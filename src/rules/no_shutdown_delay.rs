use super::{Check, Problems, Rule, Surroundings, WorkloadCase};
use crate::model::{Kind, Object, PodSpec, PreStop};
use crate::policy::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::NoShutdownDelay,
    summary: "A pod behind a Service has no preStop hook, and the policy gives it none.",
    why: "A pod gets SIGTERM while its endpoint is still being removed. An app that stops at once \
        refuses the connections that arrive meanwhile, whatever its budget. An app that goes on \
        serving for some seconds after SIGTERM can ignore this.",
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
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80}]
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
          lifecycle: {preStop: {sleep: {seconds: 5}}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80}]
",
    checks: &[Check::WorkloadInWholeSet(check)],
};

pub const PRE_STOP: &str = "spec.containers[0].lifecycle.preStop";

fn check(case: &WorkloadCase, surroundings: &Surroundings) -> Problems {
    if delay_seconds(case, surroundings) != Some(0) {
        return Problems::NONE;
    }
    let services = surroundings.view.services_selecting(case.workload.pod_labels());
    // A route from outside has a rule of its own.
    let is_inside = services.iter().all(|service| service.outside_route().is_none());
    let Some(&service) = services.first().filter(|_| is_inside) else { return Problems::NONE };
    let message = format!(
        "an evicted pod gets SIGTERM while {} still sends it traffic",
        service.meta.id.short()
    );
    let fix = "add a preStop sleep of 5 s, or set shutdownDelaySeconds in the policy";
    let problem = case.problem(PRE_STOP, message, fix);
    Problems::one(problem.related_to([Object::Service(service.clone())]))
}

/// How long its pods go on serving after their eviction. None if that is not known, or no drain
/// evicts them.
pub fn delay_seconds(case: &WorkloadCase, surroundings: &Surroundings) -> Option<i64> {
    let (workload, Surroundings { view, size, added_delay }) = (case.workload, surroundings);
    let is_evicted = case.is_movable && size.replicas > 0 && workload.kind() != Kind::DAEMON_SET;
    if !is_evicted || workload.pod_path(PRE_STOP).is_none() {
        return None;
    }
    let is_opted_out = workload.pod_annotations().opt_out_of_shutdown_delay();
    let seconds = |spec: &PodSpec| match spec.pre_stop {
        PreStop::None if spec.serves_traffic && !is_opted_out => Some((*added_delay).into()),
        PreStop::None => Some(0),
        PreStop::Sleeps => spec.longest_pre_stop_sleep.as_ref().map(|sleep| sleep.seconds),
        PreStop::Other => None,
    };
    // Admission may have given its running pods a hook.
    let mut running = view.pods_of(workload).into_iter().map(|pod| seconds(&pod.spec));
    running.try_fold(seconds(&workload.spec)?, |longest, seconds| Some(longest.max(seconds?)))
}
