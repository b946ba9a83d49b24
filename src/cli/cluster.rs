//! Reading a live cluster once, for `check`, `forecast` and `drain`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::bail;
use foldhash::{HashMap, HashSet};
use kube::Client;
use serde_json::Value;

use super::terminal;
use crate::forecast::{Rehearsal, Sample};
use crate::inventory::Inventory;
use crate::live::{self, Access, ApiError, Collection, PluginCache};
use crate::maintenance::Cluster;
use crate::model::{Kind, Kinds, Object, ObjectId, ObjectType};
use crate::report::Kubectl;
use crate::text::count;

#[derive(clap::Args)]
pub struct Connection {
    /// The kubeconfig to use [default: as kubectl]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    #[arg(skip)]
    plugins: Arc<PluginCache>,
}

/// What to list.
pub struct Listing<'a> {
    pub kinds: Kinds,
    /// None for all.
    pub namespaces: Option<Vec<&'a str>>,
    pub need: fn(Kind) -> Need,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    /// Nothing can be said without it.
    Required,
    /// If it cannot be listed, the output says so.
    Useful,
    /// It is not listed.
    None,
}

impl Connection {
    pub fn kubectl(&self) -> Kubectl {
        let kubeconfig =
            self.kubeconfig.iter().map(|path| format!("--kubeconfig={}", path.display()));
        let context = self.context.iter().map(|name| format!("--context={name}"));
        Kubectl { flags: kubeconfig.chain(context).collect() }
    }

    /// The kubeconfig is read each time, since a monitor outlives its credentials.
    pub fn access(&self) -> anyhow::Result<Access> {
        Access::find(self.kubeconfig.as_deref(), self.context.as_deref(), &self.plugins)
    }

    pub fn read(&self, listing: &Listing) -> anyhow::Result<Inventory> {
        block_on(self.list(listing))
    }

    pub fn as_json(
        &self,
        kinds: Kinds,
        ids: &HashSet<&ObjectId>,
    ) -> anyhow::Result<HashMap<ObjectId, Value>> {
        block_on(async {
            let client = self.access()?.client()?;
            let mut found = HashMap::default();
            for &id in ids {
                if let Some(collection) =
                    Collection::find(&client, ObjectType::new(kinds, id.kind)).await?
                {
                    found.extend(
                        collection.as_json(&client, id).await?.map(|json| (id.clone(), json)),
                    );
                }
            }
            Ok(found)
        })
    }

    /// It belongs to the runtime on which this is awaited.
    pub async fn for_maintenance(&self, kinds: Kinds) -> anyhow::Result<Cluster> {
        Ok(Cluster::new(self.access()?.client()?, kinds.for_forecast()))
    }

    pub fn rehearse(&self, kinds: Kinds, samples: Vec<Sample>) -> anyhow::Result<Rehearsal> {
        let bar =
            terminal::progress("{spinner} rehearsing {wide_bar} {human_pos}/{human_len} templates");
        bar.set_length(samples.len() as u64);
        let answers = block_on(live::rehearse(&self.access()?, kinds, samples, || bar.inc(1)))?;
        drop(bar);
        let untried = answers.iter().filter(|answers| answers.is_incomplete()).count();
        if untried > 0 {
            terminal::warning(format!(
                "could not rehearse {}; the assumptions say why",
                count(untried, "template")
            ));
        }
        Ok(answers.into_iter().collect())
    }

    async fn list(&self, listing: &Listing<'_>) -> anyhow::Result<Inventory> {
        let access = self.access()?;
        let client = access.client()?;
        let bar = terminal::progress("{spinner} listing {msg} ({human_pos} objects so far)");
        let mut inventory = Inventory::default();
        for kind in listing.kinds.all().filter(|&kind| (listing.need)(kind) != Need::None) {
            bar.set_message(kind.resource());
            let store = |object: Object| {
                if let Object::Unreadable(meta) = &object {
                    let cause = "a field has a value that is not valid";
                    bar.suspend(|| terminal::warning(format!("cannot read {}: {cause}", meta.id)));
                }
                inventory.insert(object);
            };
            let Err(error) = listing.list(&client, kind, || bar.inc(1), store).await else {
                continue;
            };
            // An add-on's API can be broken in a cluster that is otherwise well.
            let is_tolerable =
                matches!(error, ApiError::Forbidden { .. }) || kind.version().is_none();
            if (listing.need)(kind) == Need::Required || !is_tolerable {
                bail!("{error} ({})", access.describe());
            }
            bar.suspend(|| terminal::warning(format!("{error}; going on without them")));
            inventory.unlisted.insert(kind, error.to_string());
        }
        Ok(inventory)
    }
}

impl Listing<'_> {
    /// Tries every namespace, since a permission may be missing in only one of them.
    async fn list(
        &self,
        client: &Client,
        kind: Kind,
        on_object: impl Fn(),
        mut store: impl FnMut(Object),
    ) -> Result<(), ApiError> {
        let Some(collection) = Collection::find(client, ObjectType::new(self.kinds, kind)).await?
        else {
            return Ok(());
        };
        let scopes = match &self.namespaces {
            Some(names) if kind.is_namespaced() => names.iter().copied().map(Some).collect(),
            _ => vec![None],
        };
        let mut outcome = Ok(());
        for namespace in scopes {
            match collection.list_whole(client, namespace, &on_object).await {
                Err(error @ ApiError::Forbidden { .. }) => outcome = Err(error),
                listed => listed?.into_iter().for_each(&mut store),
            }
        }
        outcome
    }
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
