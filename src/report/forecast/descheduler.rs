//! A descheduler policy that spreads out the bunched workloads of a forecast.

use std::collections::BTreeSet;
use std::io::{self, Write};

use crate::forecast::Forecast;
use crate::text::plain;

pub fn write(out: &mut dyn Write, forecast: &Forecast) -> io::Result<()> {
    let after_roll = forecast.roll.iter().flat_map(|roll| &roll.bunched_after);
    let bunched = || forecast.bunched.iter().chain(after_roll.clone());
    let namespaces: BTreeSet<_> = bunched().map(|one| plain(&one.workload.namespace)).collect();
    let spared: BTreeSet<_> =
        bunched().filter_map(|one| Some((&one.workload, one.spared_for?))).collect();
    for (workload, cause) in spared {
        writeln!(
            out,
            "# This will not move {}, whose pods have {cause}.",
            plain(&workload.to_string())
        )?;
    }
    let scope = if namespaces.is_empty() {
        "          {} # Nothing is bunched now, so this covers every namespace.".to_owned()
    } else {
        format!(
            "          namespaces:\n            include: {}",
            serde_json::to_string(&namespaces)?
        )
    };
    writeln!(
        out,
        "apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: spread-replicas
    pluginConfig:
      - name: DefaultEvictor
        args:
          nodeFit: true
      - name: RemoveDuplicates
        args:
{scope}
    plugins:
      balance:
        enabled: [RemoveDuplicates]"
    )
}
