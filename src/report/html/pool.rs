//! A list that holds each value once, so that the page's JSON can refer to it by its place.

use std::collections::HashMap;
use std::hash::Hash;

use serde::{Serialize, Serializer};

#[derive(Default)]
pub(super) struct Pool<T> {
    places: HashMap<T, usize>,
}

impl<T: Eq + Hash> Pool<T> {
    pub(super) fn place(&mut self, value: T) -> usize {
        let next = self.len();
        *self.places.entry(value).or_insert(next)
    }

    pub(super) fn len(&self) -> usize {
        self.places.len()
    }
}

impl<T: Serialize> Serialize for Pool<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut entries = Vec::from_iter(&self.places);
        entries.sort_unstable_by_key(|entry| entry.1);
        serializer.collect_seq(entries.into_iter().map(|entry| entry.0))
    }
}
