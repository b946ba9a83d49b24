//! The flags that name a cluster, and calls to it from commands that are not asynchronous.

use std::path::PathBuf;
use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::terminal::Meter;
use crate::forecast::{Rehearsal, Sample};
use crate::inventory::Inventory;
use crate::live::{self, Access, Listing};
use crate::model::{Kinds, ObjectId};
use crate::report::Kubectl;
use crate::report::forecast::ForecastOrigin;

#[derive(clap::Args)]
pub struct Connection {
    /// The kubeconfig to use [default: as kubectl]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    #[arg(skip)]
    access: OnceLock<Access>,
}

impl Connection {
    pub fn kubectl(&self) -> Kubectl {
        let kubeconfig =
            self.kubeconfig.iter().map(|path| format!("--kubeconfig={}", path.display()));
        let context = self.context.iter().map(|name| format!("--context={name}"));
        Kubectl { flags: kubeconfig.chain(context).collect() }
    }

    pub fn origin(&self) -> anyhow::Result<ForecastOrigin> {
        Ok(ForecastOrigin { cluster: self.access()?.describe(), kubectl: self.kubectl() })
    }

    pub fn access(&self) -> anyhow::Result<Access> {
        let find = || Access::find(self.kubeconfig.as_deref(), self.context.as_deref());
        let access = self.access.get().cloned().map_or_else(find, Ok)?;
        Ok(self.access.get_or_init(|| access).clone())
    }

    pub fn read(&self, listing: &Listing) -> anyhow::Result<Inventory> {
        let meter = Meter::default();
        block_on(listing.read(&self.access()?, &|progress| meter.show(progress)))
    }

    pub fn as_json(
        &self,
        kinds: Kinds,
        ids: HashSet<&ObjectId>,
    ) -> anyhow::Result<HashMap<ObjectId, Value>> {
        block_on(live::read_as_json(&self.access()?, kinds, ids))
    }

    pub fn rehearse(&self, kinds: Kinds, samples: Vec<Sample>) -> anyhow::Result<Rehearsal> {
        let meter = Meter::default();
        block_on(live::rehearse(&self.access()?, kinds, samples, &|progress| meter.show(progress)))
    }
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
