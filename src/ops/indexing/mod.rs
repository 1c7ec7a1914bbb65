//! Gathers and scatters, each reshaped to the table and indices of the one lookup mechanism.

mod gather_elements;
mod lines;
mod scatter_elements;
mod slices;

pub(super) use gather_elements::gather_elements;
pub(super) use lines::scattered_along;
pub(super) use scatter_elements::{SCATTER_ALGORITHMS, scatter_elements};
pub(super) use slices::{gather, gather_nd};

use super::args::Args;
use super::mechanisms::arrangement::Arrangement;
use super::mechanisms::lookup::{Lookup, Plan};
use super::op::{Op, Value, Wish};
use crate::error::Result;
use crate::tensor::{DType, Mapping};

/// As in PopART, a lookup's wish for a layout goes before a sort's or a matmul's.
const PRIORITY: u8 = 1;

fn indices(args: &mut Args<'_>, index: usize) -> Result<Value> {
    args.typed(index, "integers", DType::is_integer)
}

impl Arrangement {
    /// Has the lookup's plan lay out one of an op's inputs.
    fn create(&self, op: Op, input: usize, lookup: Lookup, mapping: fn(&Plan) -> Mapping) -> Op {
        if [lookup.groups, lookup.rows, lookup.indices, lookup.width].contains(&0) {
            return op;
        }
        let arrangement = self.clone();
        op.creates(input, PRIORITY, move |builder| {
            let planned = mapping(&*lookup.plan(builder)?).preview(DType::U8);
            Ok(Wish {
                mapping: arrangement.undo(&planned)?.mapping()?,
                name: "the lookup's grid".to_owned(),
            })
        })
    }
}
