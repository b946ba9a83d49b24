//! Sends replacements and evictions through the real admission chain, as dry runs.

mod bodies;
mod refusal;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use kube::Client;
use kube::api::{DeleteParams, EvictParams, PostParams};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
pub use refusal::{is_denied_by_webhook, is_from_admission};
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::Mutex;
use tokio::time::{Interval, MissedTickBehavior};

use super::{Access, ApiError, Call, Collection, Progress};
use crate::forecast::{Answers, DryRunAnswer, Rehearsal, Sample};
use crate::model::{Kind, Kinds, Object, ObjectId, ObjectType, Workload};
use crate::text::count;

const AT_ONCE: usize = 8;
/// Between two requests, so 50 a second, as with kubectl.
const PAUSE: Duration = Duration::from_millis(20);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

/// The service accounts under which kube-controller-manager creates pods.
const CONTROLLERS: [(Kind, &str); 4] = [
    (Kind::REPLICA_SET, "system:serviceaccount:kube-system:replicaset-controller"),
    (Kind::STATEFUL_SET, "system:serviceaccount:kube-system:statefulset-controller"),
    (Kind::JOB, "system:serviceaccount:kube-system:job-controller"),
    (Kind::REPLICATION_CONTROLLER, "system:serviceaccount:kube-system:replication-controller"),
];

struct Rehearser {
    client: Client,
    /// For each kind of controller that may be impersonated.
    controllers: HashMap<Kind, Client>,
    collections: HashMap<Kind, Collection>,
    kinds: Kinds,
    pace: Mutex<Interval>,
    /// The namespaces and subresources of pods that this user may not create, so that it asks only once.
    forbidden: RefCell<HashSet<(String, &'static str)>>,
}

pub async fn rehearse(
    access: &Access,
    kinds: Kinds,
    samples: Vec<Sample>,
    tell: &dyn Fn(Progress),
) -> anyhow::Result<Rehearsal> {
    tell(Progress::Rehearsing { templates: samples.len() });
    let mut pace = tokio::time::interval(PAUSE);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut stage = Rehearser {
        client: access.client()?,
        controllers: HashMap::new(),
        collections: HashMap::new(),
        kinds,
        pace: Mutex::new(pace),
        forbidden: RefCell::default(),
    };
    for (kind, account) in CONTROLLERS {
        let controller = access.impersonating(account).client()?;
        let is_needed = samples.iter().any(|sample| sample.pod.meta.creator_kind() == Some(kind));
        if is_needed && stage.may_create(&controller, "", "").await {
            stage.controllers.insert(kind, controller);
        }
    }
    for kind in samples.iter().map(|sample| model_of(sample).kind) {
        if !stage.collections.contains_key(&kind) {
            let found = Collection::find(&stage.client, ObjectType::new(kinds, kind)).await?;
            stage.collections.extend(found.map(|collection| (kind, collection)));
        }
    }
    let answers =
        stream::iter(samples).map(|sample| stage.try_out(sample)).buffer_unordered(AT_ONCE);
    let answers: Vec<_> = answers.inspect(|_| tell(Progress::Advanced)).collect().await;
    let untried = Vec::from_iter(answers.iter().filter_map(Answers::why_incomplete));
    if let Some(cause) = untried.iter().min() {
        let untried = count(untried.len(), "template");
        tell(Progress::Warning(format!("could not rehearse {untried}: {cause}")));
    }
    Ok(answers.into_iter().collect())
}

/// The object from which the replacement is made.
fn model_of(sample: &Sample) -> &ObjectId {
    sample.template_holder.as_ref().unwrap_or(&sample.pod.meta.id)
}

fn pods_path(namespace: &str) -> String {
    format!("/api/v1/namespaces/{}/pods", utf8_percent_encode(namespace, ESCAPED))
}

impl Rehearser {
    async fn try_out(&self, sample: Sample) -> Answers {
        let (mut creation, mut eviction) = (None, None);
        if sample.is_replaced {
            creation = Some(self.create(&sample).await);
        }
        if sample.tries_eviction {
            eviction = Some(self.evict(&sample.pod.meta.id).await);
        }
        Answers { sample, creation, eviction }
    }

    async fn create(&self, sample: &Sample) -> DryRunAnswer<Option<Box<Workload>>> {
        let ObjectId { namespace, name, .. } = &sample.pod.meta.id;
        let controller =
            sample.pod.meta.creator_kind().and_then(|kind| self.controllers.get(&kind));
        if controller.is_none() && self.is_known_as_forbidden(namespace, "") {
            return DryRunAnswer::NotTried(Call::new("create", "pods").missing_permission());
        }
        let mut pod = match self.read(model_of(sample)).await {
            Ok(model) => bodies::replacement(sample, model),
            Err(cause) => return DryRunAnswer::NotTried(cause),
        };
        let client = controller.unwrap_or(&self.client);
        let mut answer = self.post(client, "pods", pods_path(namespace), &pod).await;
        // Admission may want the name that the replacement will have. Under it, no pod comes back.
        let keeps_name = sample.pod.meta.is_replaced_by_name() || sample.template_holder.is_none();
        if keeps_name
            && answer.as_ref().is_err_and(|error| error.status().is_some_and(is_from_admission))
        {
            pod["metadata"]["name"] = name.as_str().into();
            answer = self.post(client, "pods", pods_path(namespace), &pod).await;
        }
        match answer
            .map(|admitted| ObjectType::new(self.kinds, Kind::POD).decode_or_name(&admitted))
        {
            Ok(Object::Workload(pod)) => {
                DryRunAnswer::Admitted(Some(Box::new(Workload::clone(&pod))))
            }
            Ok(_) => DryRunAnswer::NotTried("the admitted pod cannot be read".to_owned()),
            Err(error) => match error.status() {
                Some(status) if !self.lacks_permission(client, &error, namespace, "").await => {
                    refusal::of_creation(status, controller.is_some())
                }
                _ => not_tried(&error, "pods"),
            },
        }
    }

    async fn evict(&self, ObjectId { namespace, name, .. }: &ObjectId) -> DryRunAnswer<()> {
        if self.is_known_as_forbidden(namespace, "eviction") {
            return DryRunAnswer::NotTried(
                Call::new("create", "pods/eviction").missing_permission(),
            );
        }
        // A webhook may look for the dry run in only one of its two places.
        let params = EvictParams {
            delete_options: Some(DeleteParams::default().dry_run()),
            post_options: PostParams { dry_run: true, ..PostParams::default() },
        };
        let (client, request) =
            (&self.client, kube::core::Request::new(pods_path(namespace)).evict(name, &params));
        self.pace.lock().await.tick().await;
        let Err(error) =
            Call::new("create", "pods/eviction").send::<IgnoredAny>(client, request).await
        else {
            return DryRunAnswer::Admitted(());
        };
        match error.status() {
            Some(status) if !self.lacks_permission(client, &error, namespace, "eviction").await => {
                refusal::of_eviction(status)
            }
            _ => not_tried(&error, "pods/eviction"),
        }
    }

    fn is_known_as_forbidden(&self, namespace: &str, subresource: &'static str) -> bool {
        self.forbidden.borrow().contains(&(namespace.to_owned(), subresource))
    }

    async fn read(&self, id: &ObjectId) -> Result<Value, String> {
        let resource = id.kind.qualified_resource();
        let collection =
            self.collections.get(&id.kind).ok_or_else(|| format!("{resource} are not served"))?;
        self.pace.lock().await.tick().await;
        let found = collection.as_json(&self.client, id).await;
        found.map_err(|error| error.to_string())?.ok_or_else(|| "it is gone".to_owned())
    }

    /// Admission answers 403 too, so this asks the authorizer.
    async fn lacks_permission(
        &self,
        client: &Client,
        error: &ApiError,
        namespace: &str,
        subresource: &'static str,
    ) -> bool {
        let lacks_it =
            error.is_forbidden() && !self.may_create(client, namespace, subresource).await;
        self.forbidden.borrow_mut().extend(lacks_it.then(|| (namespace.to_owned(), subresource)));
        lacks_it
    }

    /// An empty namespace stands for all.
    async fn may_create(&self, client: &Client, namespace: &str, subresource: &str) -> bool {
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews".to_owned();
        let review = bodies::access_review(namespace, subresource);
        let answer = self.post(client, "selfsubjectaccessreviews", path, &review).await;
        let review = answer.ok().and_then(|text| serde_json::from_str::<Value>(text.get()).ok());
        review.is_some_and(|review| review["status"]["allowed"] == true)
    }

    /// Always as a dry run.
    async fn post(
        &self,
        client: &Client,
        resource: &str,
        path: String,
        body: &Value,
    ) -> Result<Box<RawValue>, ApiError> {
        let dry_run = PostParams { dry_run: true, field_manager: None };
        let request =
            kube::core::Request::new(path).create(&dry_run, body.to_string().into_bytes());
        self.pace.lock().await.tick().await;
        Call::new("create", resource).send(client, request).await
    }
}

fn not_tried<T>(error: &ApiError, resource: &str) -> DryRunAnswer<T> {
    DryRunAnswer::NotTried(if error.is_forbidden() {
        Call::new("create", resource).missing_permission()
    } else {
        error.to_string()
    })
}
