//! Sends replacements and evictions through the real admission chain, as dry runs.

mod bodies;
mod refusal;

use std::collections::HashMap;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use hyper::Request;
use kube::Client;
use kube::core::Status;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::Mutex;
use tokio::time::{Interval, MissedTickBehavior};

use super::client::{CALL_TIMEOUT, cause_of};
use super::{Access, ApiError, Collection};
use crate::forecast::{Answer, Answers, Sample};
use crate::model::{Kind, Kinds, Object, ObjectId, ObjectType, Workload};

const AT_ONCE: usize = 4;
/// Between two requests, so 20 a second.
const PAUSE: Duration = Duration::from_millis(50);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

/// The service accounts under which kube-controller-manager creates pods.
const CONTROLLERS: [(Kind, &str); 4] = [
    (Kind::REPLICA_SET, "system:serviceaccount:kube-system:replicaset-controller"),
    (Kind::STATEFUL_SET, "system:serviceaccount:kube-system:statefulset-controller"),
    (Kind::JOB, "system:serviceaccount:kube-system:job-controller"),
    (Kind::REPLICATION_CONTROLLER, "system:serviceaccount:kube-system:replication-controller"),
];

struct Stage {
    client: Client,
    /// For each kind of controller that may be impersonated.
    controllers: HashMap<Kind, Client>,
    collections: HashMap<Kind, Collection>,
    kinds: Kinds,
    pace: Mutex<Interval>,
}

enum Failure {
    Status(Box<Status>),
    NoAnswer(String),
}

pub async fn rehearse(
    access: &Access,
    kinds: Kinds,
    samples: Vec<Sample>,
    on_answer: impl Fn(),
) -> anyhow::Result<Vec<Answers>> {
    let mut pace = tokio::time::interval(PAUSE);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut stage = Stage {
        client: access.client()?,
        controllers: HashMap::new(),
        collections: HashMap::new(),
        kinds,
        pace: Mutex::new(pace),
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
    Ok(answers.inspect(|_| on_answer()).collect().await)
}

/// The object from which the replacement is made.
fn model_of(sample: &Sample) -> &ObjectId {
    sample.template_holder.as_ref().unwrap_or(&sample.pod.meta.id)
}

fn pods_path(namespace: &str) -> String {
    format!("/api/v1/namespaces/{}/pods", utf8_percent_encode(namespace, ESCAPED))
}

impl Stage {
    async fn try_out(&self, sample: Sample) -> Answers {
        let controller =
            sample.pod.meta.creator_kind().and_then(|kind| self.controllers.get(&kind));
        let (mut creation, mut eviction) = (None, None);
        if sample.is_replaced {
            creation = Some(self.create(controller.unwrap_or(&self.client), &sample).await);
        }
        if !sample.is_operators {
            eviction = Some(self.evict(&sample.pod.meta.id).await);
        }
        Answers { sample, creation, eviction, was_impersonated: controller.is_some() }
    }

    async fn create(&self, client: &Client, sample: &Sample) -> Answer<Box<Workload>> {
        let namespace = &sample.pod.meta.id.namespace;
        let pod = match self.read(model_of(sample)).await {
            Ok(model) => bodies::replacement(sample, model),
            Err(cause) => return Answer::NotTried(cause),
        };
        match self.post(client, &format!("{}?dryRun=All", pods_path(namespace)), &pod).await {
            Ok(admitted) => {
                match ObjectType::new(self.kinds, Kind::POD).decode_or_name(&admitted) {
                    Object::Workload(pod) => Answer::Admitted(Box::new(Workload::clone(&pod))),
                    _ => Answer::NotTried("the admitted pod cannot be read".to_owned()),
                }
            }
            Err(Failure::NoAnswer(cause)) => Answer::NotTried(cause),
            Err(Failure::Status(status)) => {
                let lacking = self.missing_permission(client, &status, namespace, "").await;
                lacking.map_or_else(|| refusal::of_creation(&status), Answer::NotTried)
            }
        }
    }

    async fn evict(&self, ObjectId { namespace, name, .. }: &ObjectId) -> Answer<()> {
        let path = format!(
            "{}/{}/eviction?dryRun=All",
            pods_path(namespace),
            utf8_percent_encode(name, ESCAPED)
        );
        match self.post(&self.client, &path, &bodies::eviction(namespace, name)).await {
            Ok(_) => Answer::Admitted(()),
            Err(Failure::NoAnswer(cause)) => Answer::NotTried(cause),
            Err(Failure::Status(status)) => {
                let lacking =
                    self.missing_permission(&self.client, &status, namespace, "eviction").await;
                lacking.map_or_else(|| refusal::of_eviction(&status), Answer::NotTried)
            }
        }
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
    async fn missing_permission(
        &self,
        client: &Client,
        status: &Status,
        namespace: &str,
        subresource: &str,
    ) -> Option<String> {
        let is_missing =
            status.code == 403 && !self.may_create(client, namespace, subresource).await;
        let resource = ["pods", subresource].join("/").trim_end_matches('/').to_owned();
        is_missing.then(|| ApiError::Forbidden { verb: "create", resource }.to_string())
    }

    /// An empty namespace stands for all.
    async fn may_create(&self, client: &Client, namespace: &str, subresource: &str) -> bool {
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        let answer = self.post(client, path, &bodies::access_review(namespace, subresource)).await;
        let review = answer.ok().and_then(|text| serde_json::from_str::<Value>(text.get()).ok());
        review.is_some_and(|review| review["status"]["allowed"] == true)
    }

    async fn post(
        &self,
        client: &Client,
        path: &str,
        body: &Value,
    ) -> Result<Box<RawValue>, Failure> {
        let request = Request::post(path).header("Content-Type", "application/json");
        let request = request
            .body(body.to_string().into_bytes())
            .map_err(|error| Failure::NoAnswer(error.to_string()))?;
        self.pace.lock().await.tick().await;
        match tokio::time::timeout(CALL_TIMEOUT, client.request(request)).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(kube::Error::Api(status))) => Err(Failure::Status(status)),
            Ok(Err(other)) => Err(Failure::NoAnswer(cause_of(other))),
            Err(_) => Err(Failure::NoAnswer("no answer in time".to_owned())),
        }
    }
}
