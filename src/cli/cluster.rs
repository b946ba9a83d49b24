//! Reading a live cluster once, for `check` and `forecast`.

use std::path::PathBuf;

use anyhow::bail;

use super::terminal;
use crate::inventory::Inventory;
use crate::live::{self, ApiError};
use crate::model::{Kind, Object};

#[derive(clap::Args)]
pub struct Connection {
    /// The kubeconfig to use [default: as kubectl]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

/// What to list. Nothing can be said without the `needed` kinds; the others may be forbidden.
pub struct Listing<'a> {
    /// None for all.
    pub namespaces: Option<Vec<&'a str>>,
    pub needed: &'a [Kind],
    pub useful: &'a [Kind],
}

impl Connection {
    pub fn read(&self, listing: &Listing) -> anyhow::Result<Inventory> {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(self.list(listing))
    }

    async fn list(&self, listing: &Listing<'_>) -> anyhow::Result<Inventory> {
        let client = live::connect(self.kubeconfig.as_deref(), self.context.as_deref()).await?;
        let bar = terminal::progress("{spinner} listing {msg} ({human_pos} objects so far)");
        let mut inventory = Inventory::default();
        for &kind in listing.needed.iter().chain(listing.useful) {
            bar.set_message(kind.plural());
            let scopes = match &listing.namespaces {
                Some(names) if kind.is_namespaced() => names.iter().copied().map(Some).collect(),
                _ => vec![None],
            };
            for namespace in scopes {
                let listed = live::list(&client, kind, namespace, |object| {
                    if let Object::Unreadable(meta) = &object {
                        let cause = "a field has a value that is not valid";
                        bar.suspend(|| {
                            terminal::warning(format!("cannot read {}: {cause}", meta.id))
                        });
                    }
                    bar.inc(1);
                    inventory.insert(object);
                });
                match listed.await {
                    Err(error @ ApiError::Forbidden { .. }) if listing.useful.contains(&kind) => {
                        bar.suspend(|| {
                            terminal::warning(format!("{error}; going on without them"))
                        });
                    }
                    Err(error) => bail!(error),
                    Ok(_) => {}
                }
            }
        }
        Ok(inventory)
    }
}
