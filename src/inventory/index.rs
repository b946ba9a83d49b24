//! Indexes by label and by owner, so that finding an object's neighbours is no scan.
//!
//! All return candidates, which the caller still has to match: items are filed by hash, and only
//! one requirement of a selector is used.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use crate::model::{Labels, Selector, SelectorOperator, Workload};

fn label_hash(key: &str, value: &str) -> u64 {
    FixedState::default().hash_one((key, value))
}

#[derive(Debug, Clone)]
struct Buckets<T>(HashMap<u64, Vec<T>>);

impl<T> Buckets<T> {
    fn get(&self, hash: u64) -> &[T] {
        self.0.get(&hash).map_or(&[], Vec::as_slice)
    }

    fn push(&mut self, hash: u64, item: T) {
        self.0.entry(hash).or_insert_with(|| Vec::with_capacity(1)).push(item);
    }

    fn remove(&mut self, hash: u64, is_target: &impl Fn(&T) -> bool) {
        let Some(bucket) = self.0.get_mut(&hash) else { return };
        bucket.retain(|item| !is_target(item));
        if bucket.is_empty() {
            self.0.remove(&hash);
        }
    }

    /// The hashes of the selector's `In` requirement that has the fewest items filed under them.
    fn narrowest(&self, selector: &Selector) -> Option<Vec<u64>> {
        alternatives(selector).min_by_key(|hashes| self.count(hashes))
    }

    fn count(&self, hashes: &[u64]) -> usize {
        hashes.iter().map(|&hash| self.get(hash).len()).sum()
    }
}

/// For each requirement that can be indexed, the labels of which a match has exactly one.
fn alternatives(selector: &Selector) -> impl Iterator<Item = Vec<u64>> {
    (selector.requirements().iter())
        // A template lacks the labels that its controller adds.
        .filter(|term| {
            term.operator == SelectorOperator::In && !Workload::is_generated_label(&term.key)
        })
        .map(|term| term.values().iter().map(|value| label_hash(&term.key, value)).collect())
}

impl<T> Default for Buckets<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

/// Workloads, found by a selector of their pods or by the name of an owner.
#[derive(Debug, Clone, Default)]
pub struct WorkloadIndex {
    by_label: Buckets<Arc<Workload>>,
    /// Those whose pods' labels are only partly known, which any selector may match.
    unfiled: Vec<Arc<Workload>>,
    by_owner: Buckets<Arc<Workload>>,
}

fn label_hashes(workload: &Workload) -> impl Iterator<Item = u64> {
    workload.pod_labels().iter().map(|(key, value)| label_hash(key, value))
}

/// A Pod is filed under its Deployment too, in case its ReplicaSet is not known.
fn owner_hashes(workload: &Workload) -> impl Iterator<Item = u64> {
    let controller = workload.meta.controller().map(|owner| owner.name.as_str());
    let grandparent = workload.meta.presumed_grandparent().map(|(_, name)| name);
    let names = controller.into_iter().chain(grandparent.filter(|&name| Some(name) != controller));
    names.map(|name| FixedState::default().hash_one(name))
}

impl WorkloadIndex {
    pub fn insert(&mut self, workload: &Arc<Workload>) {
        owner_hashes(workload).for_each(|hash| self.by_owner.push(hash, workload.clone()));
        if workload.has_unusual_generated_labels() {
            self.unfiled.push(workload.clone());
        } else {
            label_hashes(workload).for_each(|hash| self.by_label.push(hash, workload.clone()));
        }
    }

    pub fn remove(&mut self, workload: &Arc<Workload>) {
        let is_target = |filed: &Arc<Workload>| Arc::ptr_eq(filed, workload);
        owner_hashes(workload).for_each(|hash| self.by_owner.remove(hash, &is_target));
        label_hashes(workload).for_each(|hash| self.by_label.remove(hash, &is_target));
        self.unfiled.retain(|filed| !is_target(filed));
    }

    /// How many `candidates` there are.
    pub fn count_candidates(&self, selector: &Selector) -> Option<usize> {
        let filed = alternatives(selector).map(|hashes| self.by_label.count(&hashes)).min()?;
        Some(filed + self.unfiled.len())
    }

    /// None where the selector names no value, so that everything is a candidate.
    pub fn candidates<'a>(
        &'a self,
        selector: &Selector,
    ) -> Option<impl Iterator<Item = &'a Arc<Workload>> + use<'a>> {
        let filed =
            self.by_label.narrowest(selector)?.into_iter().flat_map(|hash| self.by_label.get(hash));
        Some(filed.chain(&self.unfiled))
    }

    pub fn owned_by(&self, name: &str) -> &[Arc<Workload>] {
        self.by_owner.get(FixedState::default().hash_one(name))
    }
}

/// Things that have a selector, found by labels.
#[derive(Debug, Clone)]
pub struct SelectorIndex<T> {
    buckets: Buckets<T>,
    unfiled: Vec<T>,
}

impl<T> Default for SelectorIndex<T> {
    fn default() -> Self {
        Self { buckets: Buckets::default(), unfiled: Vec::new() }
    }
}

impl<T: Clone> SelectorIndex<T> {
    /// Files it in its emptiest bucket, which keeps it clear of labels that everything shares.
    pub fn insert(&mut self, selector: &Selector, item: &T) {
        match self.buckets.narrowest(selector) {
            Some(hashes) => hashes.into_iter().for_each(|at| self.buckets.push(at, item.clone())),
            None => self.unfiled.push(item.clone()),
        }
    }

    pub fn remove(&mut self, selector: &Selector, is_target: impl Fn(&T) -> bool) {
        alternatives(selector).flatten().for_each(|hash| self.buckets.remove(hash, &is_target));
        self.unfiled.retain(|item| !is_target(item));
    }

    pub fn candidates<'a>(&'a self, labels: &Labels) -> impl Iterator<Item = &'a T> {
        let filed = labels.iter().flat_map(|(key, value)| self.buckets.get(label_hash(key, value)));
        filed.chain(&self.unfiled)
    }
}
