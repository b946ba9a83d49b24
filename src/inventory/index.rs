//! Label indexes, so that matching selectors against labels is no scan.
//!
//! Both return candidates, which the caller still has to match: labels are filed by hash, and
//! only one requirement of a selector is used.

use std::hash::BuildHasher;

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
        .filter(|own| {
            own.operator == SelectorOperator::In && !Workload::is_generated_label(&own.key)
        })
        .map(|own| own.values().iter().map(|value| label_hash(&own.key, value)).collect())
}

/// Things that have labels, found by selector.
#[derive(Debug, Clone)]
pub struct LabelIndex<T>(Buckets<T>);

impl<T> Default for LabelIndex<T> {
    fn default() -> Self {
        Self(Buckets(HashMap::default()))
    }
}

impl<T: Clone> LabelIndex<T> {
    pub fn insert(&mut self, labels: &Labels, item: &T) {
        labels.iter().for_each(|(key, value)| self.0.push(label_hash(key, value), item.clone()));
    }

    pub fn remove(&mut self, labels: &Labels, is_target: impl Fn(&T) -> bool) {
        labels.iter().for_each(|(key, value)| self.0.remove(label_hash(key, value), &is_target));
    }

    /// How many `candidates` there are.
    pub fn count_candidates(&self, selector: &Selector) -> Option<usize> {
        alternatives(selector).map(|hashes| self.0.count(&hashes)).min()
    }

    /// None where the selector names no value, so that everything is a candidate.
    pub fn candidates<'a>(
        &'a self,
        selector: &Selector,
    ) -> Option<impl Iterator<Item = &'a T> + use<'a, T>> {
        Some(self.0.narrowest(selector)?.into_iter().flat_map(|hash| self.0.get(hash)))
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
        Self { buckets: Buckets(HashMap::default()), unfiled: Vec::new() }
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
