//! Stacks: variables whose slices all lie alike, so that one can be read or written where it is.

use std::sync::Arc;

use super::builder::ProgramBuilder;
use super::variable::Stack;
use crate::error::Result;
use crate::tensor::{DType, Mapping, Tensor};

impl ProgramBuilder {
    /// A temporary of the current op, of `count` slices.
    pub(crate) fn stack(
        &mut self,
        what: &str,
        dtype: DType,
        slice: &Mapping,
        count: usize,
    ) -> Result<Stack> {
        let planned = self.plan(("stack", slice.structure(), slice.shape(), count), || {
            let (mapping, blocks) = slice.stacked(count)?;
            Ok((mapping, slice.moved(|tile| tile)?, Arc::new(blocks)))
        })?;
        let (mapping, slice, blocks) = &*planned;
        let stack = Stack {
            whole: self.allocate(what, dtype, mapping),
            slice: slice.clone(),
            blocks: blocks.clone(),
        };
        self.stacks.insert(stack.whole.vars()[0], stack.clone());
        Ok(stack)
    }

    /// The stack that a tensor is, if it is one.
    pub(crate) fn as_stack(&self, tensor: &Tensor) -> Option<Stack> {
        let stack = self.stacks.get(&tensor.whole_variable()?)?;
        (stack.whole.structure() == tensor.structure() && stack.whole.shape() == tensor.shape())
            .then(|| stack.clone())
    }
}
