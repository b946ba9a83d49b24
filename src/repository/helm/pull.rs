//! Charts that Helm fetches, if that is allowed.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::chart::entries_of;
use crate::repository::gap::Failure;
use crate::repository::programs::{Network, Programs};
use crate::repository::stage::Stage;

const NOT_PULLED: &str = "its chart is remote, and only --allow-remote pulls it";

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RemoteChart {
    /// An `http`, `https` or `oci` URL.
    pub repository: String,
    /// Empty if the URL is that of the chart itself.
    pub name: String,
    pub version: Option<String>,
}

pub struct Pulled {
    _stage: Stage,
    pub archive: PathBuf,
}

type PullResult = Result<Arc<Pulled>, Failure>;

/// Each chart is pulled once in a run.
#[derive(Default)]
pub struct Pulls(Mutex<HashMap<RemoteChart, Arc<OnceLock<PullResult>>>>);

impl Pulls {
    pub fn get(&self, chart: &RemoteChart, programs: &Programs) -> PullResult {
        if !programs.allows_remote() {
            return Err(Failure::out_of_reach(NOT_PULLED));
        }
        let attempt = self.0.lock().entry(chart.clone()).or_default().clone();
        attempt.get_or_init(|| chart.pull(programs)).clone()
    }
}

impl RemoteChart {
    fn pull(&self, programs: &Programs) -> PullResult {
        let Self { repository, name, version } = self;
        let stage = Stage::new()?;
        let mut arguments =
            vec!["pull".to_owned(), format!("--destination={}", stage.root.display())];
        arguments.extend(version.as_ref().map(|version| format!("--version={version}")));
        match repository.split_once("://") {
            Some(("http" | "https", _)) => {
                arguments.extend([format!("--repo={repository}"), "--".to_owned(), name.clone()]);
            }
            Some(("oci", _)) => {
                let reference = format!("{}/{name}", repository.trim_end_matches('/'));
                arguments.push(reference.trim_end_matches('/').to_owned());
            }
            _ => return Err(Failure::out_of_reach("its chart has no http, https or oci address")),
        }
        programs.output_of("helm", &arguments, Network::Allowed, &stage)?;
        let archive = entries_of(&stage.root).into_iter().find(|file| file.is_file());
        let archive = archive.ok_or_else(|| Failure::broken("helm pulled no chart"))?;
        Ok(Arc::new(Pulled { _stage: stage, archive }))
    }
}
