//! Gathers and scatters, each reshaped to the table and indices of the one lookup mechanism.

mod elements;
mod slices;

pub(super) use elements::{SCATTER_ALGORITHMS, gather_elements, scatter_elements, scattered_along};
pub(super) use slices::{gather, gather_nd};

use super::args::Args;
use super::mechanisms::lookup::{Lookup, Plan};
use super::op::{Op, Value, Wish};
use crate::error::Result;
use crate::tensor::shape::{inverse, pick};
use crate::tensor::{DType, Mapping, Tensor};

/// As in PopART, a lookup's wish for a layout goes before a sort's or a matmul's.
const PRIORITY: u8 = 1;

fn indices(args: &mut Args<'_>, index: usize) -> Result<Value> {
    args.typed(index, "integers", DType::is_integer)
}

/// How a tensor becomes one of the lookup's: its axes are put in order, and then merged.
#[derive(Clone)]
struct Arrangement {
    order: Vec<usize>,
    permuted: Vec<usize>,
    merged: Vec<usize>,
}

impl Arrangement {
    /// Each of `groups` of axes becomes one axis.
    fn new(shape: &[usize], groups: &[Vec<usize>]) -> Self {
        let order = groups.concat();
        let merged = groups.iter().map(|axes| pick(shape, axes).iter().product()).collect();
        Self { permuted: pick(shape, &order), order, merged }
    }

    fn apply(&self, x: &Tensor) -> Result<Tensor> {
        x.permute(&self.order)?.reshape(&self.merged)
    }

    fn undo(&self, x: &Tensor) -> Result<Tensor> {
        x.reshape(&self.permuted)?.permute(&inverse(&self.order))
    }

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
