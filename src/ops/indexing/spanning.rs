//! A table whose columns are divided among the IPUs of a stage. Each looks up its own part of every row.

use std::ops::Range;
use std::sync::Arc;

use super::slices::row_lookup;
use crate::error::Result;
use crate::ops::operator::{Backward, Domain, Op, Operator, Request, Role, Wish};
use crate::ops::plan::Plan;
use crate::ops::value::Value;
use crate::program::{ProgramBuilder, Site};
use crate::tensor::{DType, Tensor, TensorType, shape};

/// It reads what its lookup does: the table, and then the indices.
#[derive(Clone, Debug)]
pub(crate) struct SpanningLookup {
    whole: Op,
    /// Each IPU's columns, and its lookup in those.
    parts: Vec<(Range<usize>, Op)>,
}

impl std::hash::Hash for SpanningLookup {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.whole.signature(), self.parts.len()).hash(state);
    }
}

impl SpanningLookup {
    /// If the op looks up rows of a matrix that has a column for each of so many IPUs.
    pub(crate) fn of(op: &Op, ipus: usize) -> Option<Arc<Self>> {
        let [table, indices] = &op.inputs[..] else { return None };
        let &[rows, width] = table.shape() else { return None };
        let lookup_in = |columns: usize| {
            let part =
                Value { id: table.id, kind: TensorType::new(table.dtype(), [rows, columns]) };
            row_lookup(op, &part, indices)
        };
        if width < ipus || indices.kind.len() == 0 {
            return None;
        }
        let part = |ipu| {
            let columns = shape::even_part(width, ipus, ipu);
            Some((columns.clone(), lookup_in(columns.len())?))
        };
        Some(Arc::new(Self {
            whole: op.clone(),
            parts: (0..ipus).map(part).collect::<Option<_>>()?,
        }))
    }
}

impl Operator for SpanningLookup {
    fn outputs(&self, _: &[Value]) -> Result<Vec<TensorType>> {
        Ok(self.whole.outputs.clone())
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        builder.describe(format!("the table's columns over {} IPUs", self.parts.len()));
        let tables = self.parts.iter().map(|(columns, _)| at.inputs[0].slice(1, columns.clone()));
        let tables = builder.one_on_each_ipu(tables.collect::<Result<_>>()?)?;
        let indices = builder.one_on_each_ipu(vec![at.inputs[1].clone(); self.parts.len()])?;
        let found = builder.on_each_ipu(self.parts.len(), |builder, ipu| {
            let (_, op) = &self.parts[ipu];
            let plan = op.plan(Plan::default(), builder.site())?;
            let inputs = [tables[ipu].clone(), indices[ipu].clone()];
            let rows = op.lower(builder, &plan, &inputs, &[true], &[None])?.swap_remove(0);
            // A lookup leaves short pieces, and each piece would hold up a link.
            builder.copied("join up the rows", &rows, &builder.site().linear(rows.kind(), 0))
        })?;
        Ok(vec![Tensor::concat(&found, 1)?.reshape(&at.outputs[0].shape)?])
    }

    fn gradient(&self, op: &Op, input: usize, back: &mut dyn Backward) -> Result<Value> {
        self.whole.operator.gradient(op, input, back)
    }

    fn role(&self, _: &Op, input: usize) -> Role {
        if input == 0 { self.whole.role(0) } else { Role::DeadEnd }
    }

    fn wish(&self, _: &Op, _: usize, _: &Plan, site: Site<'_>) -> Result<Wish> {
        let mut parts = Vec::new();
        for (ipu, (_, op)) in self.parts.iter().enumerate() {
            let site = site.on_ipu(ipu);
            let wish = op.operator.wish(op, 0, &op.plan(Plan::default(), site)?, site)?;
            parts.push(wish.mapping.preview(DType::U8));
        }
        Ok(Wish {
            mapping: Tensor::concat(&parts, 1)?.mapping()?,
            name: "the lookup's grid".to_owned(),
        })
    }

    fn domain(&self, input: usize) -> Domain {
        self.whole.operator.domain(input)
    }
}
