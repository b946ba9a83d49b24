//! Reading a cluster once, for `check`, `forecast` and `drain`.

use anyhow::anyhow;
use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, TryStreamExt, stream};
use kube::Client;
use serde_json::Value;

use super::{Access, ApiError, Collection, Progress};
use crate::inventory::Inventory;
use crate::model::{Kind, Kinds, Object, ObjectId, ObjectType, Role};

const AT_ONCE: usize = 8;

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

impl Listing<'_> {
    pub fn for_forecast(kinds: Kinds) -> Self {
        let need = |kind: Kind| match kind.role() {
            Role::Node | Role::Budget => Need::Required,
            _ if kind == Kind::POD => Need::Required,
            _ => Need::Useful,
        };
        Self { kinds: kinds.for_forecast(), namespaces: None, need }
    }

    /// A failed call can be downcast to its `ApiError`.
    pub async fn read(
        &self,
        access: &Access,
        tell: &dyn Fn(Progress),
    ) -> anyhow::Result<Inventory> {
        let client = access.client()?;
        let mut inventory = Inventory::default();
        for kind in self.kinds.all().filter(|&kind| (self.need)(kind) != Need::None) {
            tell(Progress::Listing(kind));
            let store = |object: Object| {
                if let Object::Unreadable(meta) = &object {
                    let cause = "a field has a value that is not valid";
                    tell(Progress::Warning(format!("cannot read {}: {cause}", meta.id)));
                }
                inventory.insert(object);
            };
            let error = match self.list(&client, kind, || tell(Progress::Advanced), store).await {
                Ok(is_served) => {
                    inventory.listed.extend(is_served.then_some(kind));
                    continue;
                }
                Err(error) => error,
            };
            // An add-on's API can be broken in a cluster that is otherwise well.
            let is_tolerable = error.is_forbidden() || kind.version().is_none();
            if (self.need)(kind) == Need::Required || !is_tolerable {
                let message = format!("{error} ({})", access.describe());
                return Err(anyhow!(error).context(message));
            }
            tell(Progress::Warning(format!("{error}; going on without them")));
            inventory.unlisted.insert(kind, error.to_string());
        }
        Ok(inventory)
    }

    /// Tries every namespace, since a permission may be missing in only one of them. Returns whether
    /// the cluster serves the kind.
    async fn list(
        &self,
        client: &Client,
        kind: Kind,
        on_object: impl Fn(),
        mut store: impl FnMut(Object),
    ) -> Result<bool, ApiError> {
        let Some(collection) = Collection::find(client, ObjectType::new(self.kinds, kind)).await?
        else {
            return Ok(false);
        };
        let scopes = match &self.namespaces {
            Some(names) if kind.is_namespaced() => names.iter().copied().map(Some).collect(),
            _ => vec![None],
        };
        let mut outcome = Ok(true);
        for namespace in scopes {
            match collection.list_whole(client, namespace, &on_object).await {
                Err(error) if error.is_forbidden() => outcome = Err(error),
                listed => listed?.into_iter().for_each(&mut store),
            }
        }
        outcome
    }
}

/// Those of the objects that exist, with all their fields.
pub async fn read_as_json(
    access: &Access,
    kinds: Kinds,
    ids: HashSet<&ObjectId>,
) -> anyhow::Result<HashMap<ObjectId, Value>> {
    let client = access.client()?;
    let read = async |id: &ObjectId| {
        let Some(collection) = Collection::find(&client, ObjectType::new(kinds, id.kind)).await?
        else {
            return Ok(None);
        };
        anyhow::Ok(collection.as_json(&client, id).await?.map(|json| (id.clone(), json)))
    };
    let found: Vec<_> = stream::iter(ids).map(read).buffer_unordered(AT_ONCE).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}
