//! The values of integer constants, which programs that are built by hand may read as they are built.

use std::collections::HashMap;

use super::builder::ProgramBuilder;
use crate::error::Result;
use crate::tensor::{Array, Tensor};

impl ProgramBuilder {
    /// The values of a view of integer constants, such as a mesh's edges. In a
    /// [`CustomOp`](crate::CustomOp), the model's integer weights and constants are such too. Any other
    /// view has no values until the program runs.
    pub fn values_of(&self, view: &Tensor) -> Result<Option<Array>> {
        self.check_own(view)?;
        let known = view.vars().iter().map(|var| self.by_hand.known.get(var));
        let Some(known) = known.collect::<Option<Vec<_>>>().filter(|known| !known.is_empty())
        else {
            return Ok(None);
        };
        if let [(whole, values)] = known[..]
            && whole.structure() == view.structure()
        {
            return Ok(Some(values.clone()));
        }
        let mut stored = HashMap::new();
        for (slot, (whole, values)) in known.into_iter().enumerate() {
            for (position, value) in values.numbers::<i64>().into_iter().enumerate() {
                let place = whole.element(position);
                stored.insert((slot, place.tile, place.address), value);
            }
        }
        let places = (0..view.len()).map(|position| view.element(position));
        let values: Vec<_> =
            places.map(|place| stored[&(place.slot, place.tile, place.address)]).collect();
        Array::from_numbers(view.dtype(), view.shape(), &values).map(Some)
    }

    /// Notes what a whole variable holds, if that is integers.
    pub(crate) fn know(&mut self, whole: &Tensor, values: &Array) {
        if let Some(var) = whole.whole_variable().filter(|_| values.dtype().is_integer()) {
            self.by_hand.known.insert(var, (whole.clone(), values.clone()));
        }
    }
}
