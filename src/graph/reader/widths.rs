//! Under `--precision f16`, giving each node its inputs in the type that it computes in, and storing its
//! outputs in theirs.

use super::Reader;
use crate::error::Result;
use crate::graph::tensor::{Origin, Source};
use crate::ops::{Constants, Map, Op, Value, ValueId, converted};
use crate::tensor::DType;

impl Reader<'_> {
    /// A tensor in the type that the node being read has for the one that the file declares.
    pub(super) fn as_operand(&mut self, value: Value) -> Result<Value> {
        let tensor = self.draft.tensor(value.id);
        let dtype = self.stored_type(tensor.declared);
        if self.narrowing.is_none() || tensor.declared != DType::F32 || value.dtype() == dtype {
            return Ok(value);
        }
        // A constant is rounded from what the file holds, and never from a rounded copy.
        if let Some(values) = self.literal(value.id) {
            let name = tensor.name.clone();
            let copy =
                self.draft.add_unnamed(&name, 0, values.kind().clone(), Source::Literal(values)).id;
            if dtype == DType::F16 {
                self.draft.tensor_mut(copy).narrow();
            }
            return Ok(self.draft.value(copy));
        }
        let cast = converted(self, &value, dtype)?;
        self.draft.tensor_mut(cast.id).declared = DType::F32;
        if dtype == DType::F32 {
            self.widened.push((cast.id, value.id));
        }
        Ok(cast)
    }

    /// An element-wise kernel widens as it reads, so it takes a narrow operand in place of the cast of it.
    pub(super) fn skip_widening(&self, op: &mut Op) {
        if !op.is::<Map>() {
            return;
        }
        for input in &mut op.inputs {
            if let Some(&(_, narrow)) = self.widened.iter().find(|&&(wide, _)| wide == input.id) {
                *input = self.draft.value(narrow).seen_as(input.shape());
            }
        }
    }

    /// A node's own output, as it is stored.
    pub(super) fn as_stored(&mut self, id: ValueId, name: &str, origin: Origin) -> Result<ValueId> {
        let Some(narrowing) = self.narrowing else { return Ok(id) };
        let is_wide = narrowing.islands.has_tensor(name);
        let tensor = self.draft.tensor_mut(id);
        // A literal is worked out in the declared types and narrowed last, so that sizes and indices
        // that pass through floats stay exact.
        if let (Source::Literal(values), Some(exact)) =
            (&mut tensor.source, narrowing.literal(origin))
        {
            values.clone_from(exact);
            tensor.kind = exact.kind().clone();
        }
        let mut stored = id;
        if !is_wide {
            tensor.narrow();
            if tensor.kind.dtype == DType::F32 {
                stored = self.narrowed(id)?;
            }
        }
        let tensor = self.draft.tensor_mut(stored);
        tensor.declared = narrowing.declared_type(origin).unwrap_or(tensor.kind.dtype);
        Ok(stored)
    }

    /// An element-wise kernel narrows as it stores, if nothing else reads its result.
    fn narrowed(&mut self, id: ValueId) -> Result<ValueId> {
        let last = self.draft.maker_id(id).filter(|maker| maker.0 + 1 == self.draft.node_count());
        let Some((maker, map)) =
            last.and_then(|maker| Some((maker, self.draft.node(maker).op.as_a::<Map>()?)))
        else {
            let wide = self.draft.value(id);
            return Ok(converted(self, &wide, DType::F16)?.id);
        };
        let map = Map { expr: map.expr.clone(), dtype: DType::F16 };
        let op = Op::new(map, &self.draft.node(maker).op.inputs.iter().collect::<Vec<_>>())?;
        self.draft.replace_op(maker, op);
        self.draft.tensor_mut(id).kind.dtype = DType::F16;
        Ok(id)
    }
}
