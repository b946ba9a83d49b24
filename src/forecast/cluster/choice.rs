//! Which nodes a question is about, and in which order.

use foldhash::HashSet;

use crate::forecast::question::{Order, Question};
use crate::model::{Node, Selector};
use crate::scheduling::NodeId;
use crate::text::{natural_key, nearest};

#[derive(Debug, thiserror::Error)]
pub enum ChoiceError {
    #[error("the cluster has no nodes")]
    NoNodes,
    #[error("there is no node `{name}`; did you mean `{nearest}`?")]
    UnknownNode { name: String, nearest: String },
    #[error("no node matches the selector {0}")]
    NoMatch(Selector),
    #[error("--pool-label: no node has the label {0}")]
    NoPool(String),
}

/// Named nodes in the order given, then selected ones in the drainer's. Our own roll sorts them all.
/// `nodes` are sorted by name.
pub fn choose(nodes: &[&Node], question: &Question) -> Result<Vec<NodeId>, ChoiceError> {
    nodes.first().ok_or(ChoiceError::NoNodes)?;
    if let Some(key) = &question.pool_label
        && nodes.iter().all(|node| node.meta.labels.get(key).is_none())
    {
        return Err(ChoiceError::NoPool(key.clone()));
    }
    let named = question.names.iter().map(|name| {
        let name = name.strip_prefix("node/").unwrap_or(name);
        nodes.binary_search_by(|node| node.name().cmp(name)).map_err(|_| {
            let nearest = nearest(name, nodes.iter().map(|node| node.name())).unwrap_or_default();
            ChoiceError::UnknownNode { name: name.to_owned(), nearest: nearest.to_owned() }
        })
    });
    let mut chosen = named.collect::<Result<Vec<_>, _>>()?;
    let is_selected = |&id: &NodeId| match &question.selector {
        Some(selector) => selector.matches(&nodes[id].meta.labels),
        None => chosen.is_empty(),
    };
    let mut selected = Vec::from_iter((0..nodes.len()).filter(is_selected));
    if let Some(selector) = question.selector.as_ref().filter(|_| selected.is_empty()) {
        return Err(ChoiceError::NoMatch(selector.clone()));
    }
    let order = if question.is_roll() { question.drainer.order() } else { Order::Name };
    if order == Order::ControlPlaneAndZone {
        selected.append(&mut chosen);
    }
    selected.sort_by_cached_key(|&id| {
        let node = nodes[id];
        let pool = node.pool(question.pool_label.as_deref());
        // Nodes without a zone go last.
        let zone = (node.zone().is_none(), node.zone());
        let key = match order {
            Order::Name => Default::default(),
            Order::Pool => (false, pool, Default::default(), 0),
            Order::PoolAndZone => (false, pool, zone, 0),
            Order::PoolZoneAndAge => (false, pool, zone, node.meta.created_at),
            Order::ControlPlaneAndZone => (!node.is_control_plane(), None, zone, 0),
        };
        (key, natural_key(node.name()))
    });
    chosen.extend(selected);
    let mut seen = HashSet::default();
    chosen.retain(|&node| seen.insert(node));
    Ok(chosen)
}
