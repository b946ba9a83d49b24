//! One shortage of room, in a sentence: how much is missing at the worst moment, and where.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use crate::forecast::{Forecast, Mode, NodeForecast, Reason, Verdict};
use crate::text::{count, listing};

/// By resource, in thousandths.
type Missing<'a> = BTreeMap<&'a str, i64>;

/// `members` are the reasons that lack room, each with its nodes.
pub fn describe(forecast: &Forecast, members: &[(&Reason, Vec<&NodeForecast>)]) -> String {
    let blockers = members.iter().filter(|(reason, _)| reason.verdict == Verdict::Blocked);
    let blockers = listing(blockers.map(|(reason, nodes)| {
        format!(
            "{} on {}",
            reason.workload.qualified_name(),
            listing(nodes.iter().map(|it| &it.name))
        )
    }));
    let effect = match members {
        [(only, _)] => only.message.clone(),
        _ if blockers.is_empty() => "replacements find no room".to_owned(),
        _ => format!("replacements find no room, and the drain waits for that of {blockers}"),
    };
    let places = peaks(forecast, members).into_iter().map(|(pool, amounts)| {
        let amounts = amounts.into_iter().filter(|&(_, amount)| amount > 0);
        let pool = pool.map(|name| format!(" for pool {name}")).unwrap_or_default();
        listing(amounts.map(|(resource, amount)| describe_amount(resource, amount))) + &pool
    });
    format!("{effect}. Missing at the worst moment: {}", Vec::from_iter(places).join("; "))
}

/// For each pool, the most that is missing while some of its nodes are out together.
fn peaks<'a>(
    forecast: &Forecast,
    members: &[(&Reason, Vec<&'a NodeForecast>)],
) -> BTreeMap<Option<&'a str>, Missing<'a>> {
    let moments: HashMap<&str, usize> = match (&forecast.roll, forecast.mode) {
        (Some(roll), _) => (roll.batches.iter().enumerate())
            .flat_map(|(moment, batch)| batch.nodes.iter().map(move |name| (&**name, moment)))
            .collect(),
        (None, Mode::Alone) => forecast.nodes.iter().map(|node| &*node.name).zip(0..).collect(),
        (None, _) => HashMap::default(),
    };
    let (mut sums, mut peaks) = (HashMap::default(), BTreeMap::<_, Missing>::new());
    let mut counted = BTreeSet::new();
    for (reason, nodes) in members {
        for &node in nodes.iter().filter(|it| counted.insert((&reason.workload, &it.name))) {
            let (pool, moment) = (node.pool.as_deref(), moments.get(&*node.name));
            for (resource, &amount) in node.missing.get(&reason.workload).into_iter().flatten() {
                let sum: &mut i64 = sums.entry((pool, moment, resource)).or_default();
                *sum = sum.saturating_add(amount);
                let peak = peaks.entry(pool).or_default().entry(resource).or_default();
                *peak = (*peak).max(*sum);
            }
        }
    }
    peaks
}

fn describe_amount(resource: &str, thousandths: i64) -> String {
    let (units, mebibytes) =
        (thousandths as f64 / 1000.0, (thousandths as u64).div_ceil(1000 << 20));
    match resource {
        "pods" => format!("room for {}", count(thousandths as u64 / 1000, "pod")),
        "memory" | "ephemeral-storage" if mebibytes >= 10 << 10 => {
            format!("{}Gi of {resource}", mebibytes.div_ceil(1024))
        }
        "memory" | "ephemeral-storage" => format!("{mebibytes}Mi of {resource}"),
        _ => format!("{units} {resource}"),
    }
}
