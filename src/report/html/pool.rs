//! A list that holds each value once, so that the page's JSON can refer to it by its place.

use std::collections::HashMap;
use std::hash::Hash;

use serde::{Serialize, Serializer};

#[derive(Default)]
pub(super) struct Interner<T> {
    places: HashMap<T, usize>,
}

impl<T: Eq + Hash> Interner<T> {
    pub(super) fn place(&mut self, value: T) -> usize {
        let next = self.len();
        *self.places.entry(value).or_insert(next)
    }

    pub(super) fn len(&self) -> usize {
        self.places.len()
    }
}

impl<T: Serialize> Serialize for Interner<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut values = vec![None; self.places.len()];
        for (value, &place) in &self.places {
            values[place] = Some(value);
        }
        serializer.collect_seq(values.into_iter().flatten())
    }
}
