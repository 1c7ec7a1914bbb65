//! The outer level of a product's split, over IPUs. Each IPU then plans and runs a product of its own.

use std::ops::Range;
use std::sync::Arc;

use crate::error::{Result, ensure};
use crate::ops::mechanisms::contraction::{Contraction, Rearranging};
use crate::ops::mechanisms::expr::{Binary, Expr};
use crate::ops::mechanisms::map::map_into;
use crate::ops::mechanisms::planner::{Dimension, Planner, Split};
use crate::program::{ProgramBuilder, Site};
use crate::tensor::shape::even_part;
use crate::tensor::{DType, Grain, Mapping, Tensor};

/// A dimension of a product's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Along {
    Groups,
    Rows,
    Columns,
    Inner,
}

/// The left operand, the right one or the result, as an index into a product's sides.
type SideIndex = usize;
const RESULT: SideIndex = 2;

#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Outer {
    pub(super) along: Along,
    /// The first so many IPUs of the scope each take a part.
    ipus: usize,
}

impl Along {
    fn len_mut(self, problem: &mut Contraction) -> &mut usize {
        match self {
            Self::Groups => &mut problem.groups,
            Self::Rows => &mut problem.rows,
            Self::Columns => &mut problem.columns,
            Self::Inner => &mut problem.inner,
        }
    }

    fn len(self, problem: &Contraction) -> usize {
        *self.len_mut(&mut problem.clone())
    }

    /// Its axis in a side of this rank, if that side has it.
    fn axis(self, side: SideIndex, rank: usize) -> Option<usize> {
        match (self, side) {
            (Self::Groups, _) => Some(rank - 2),
            (Self::Rows, 0 | RESULT) | (Self::Inner, 1) => Some(0),
            (Self::Columns, 1 | RESULT) | (Self::Inner, 0) => Some(rank - 1),
            _ => None,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Groups => "groups",
            Self::Rows => "rows",
            Self::Columns => "columns",
            Self::Inner => "inner dimension",
        }
    }
}

impl Outer {
    /// It takes several groups over anything else, since they share nothing. Failing that, it takes the first
    /// wish that gives every IPU work, or else the longest.
    pub(super) fn choose(problem: &Contraction, ipus: usize, wishes: [Along; 3]) -> Option<Self> {
        let is_enough = |along: &Along| match along {
            Along::Groups => problem.groups > 1 && 2 * problem.groups > ipus,
            _ => along.len(problem) >= ipus,
        };
        let longest = wishes.into_iter().rev().max_by_key(|along| along.len(problem));
        let along = wishes.into_iter().find(is_enough).or(longest)?;
        (!problem.is_empty()).then(|| Self { along, ipus: ipus.min(along.len(problem)) })
    }

    /// The same division of the same tensors, in a product in which two dimensions have changed places.
    pub(super) fn with_swapped(self, a: Along, b: Along) -> Self {
        let along = if self.along == a {
            b
        } else if self.along == b {
            a
        } else {
            self.along
        };
        Self { along, ..self }
    }

    fn range(self, problem: &Contraction, ipu: usize) -> Range<usize> {
        even_part(self.along.len(problem), self.ipus, ipu)
    }

    fn part(self, problem: &Contraction, ipu: usize) -> Contraction {
        let mut part = problem.clone();
        *self.along.len_mut(&mut part) = self.range(problem, ipu).len();
        part
    }

    pub(super) fn planner(self, problem: &Contraction) -> impl Planner + use<> {
        OnOneIpu(self.part(problem, 0))
    }

    /// An IPU's product, with `split` if that was made for one of its size, and otherwise with its own.
    fn planned_part(
        self,
        problem: &Contraction,
        ipu: usize,
        split: &Split,
        site: Site<'_>,
    ) -> Result<(Contraction, Split)> {
        let part = self.part(problem, ipu);
        let is_as_the_first = self.range(problem, ipu).len() == self.range(problem, 0).len();
        let split = if is_as_the_first {
            split.clone()
        } else {
            part.splits(site.on_ipu(0), 1)?[0].clone()
        };
        Ok((part, split))
    }

    /// How an operand of this shape should lie, with each IPU's part on that IPU.
    pub(super) fn planned(
        self,
        problem: &Contraction,
        (side, shape): (SideIndex, &[usize]),
        split: &Split,
        site: Site<'_>,
    ) -> Result<Tensor> {
        let axis = self.along.axis(side, shape.len());
        let mut parts = Vec::new();
        for ipu in 0..axis.map_or(1, |_| self.ipus) {
            let (part, split) = self.planned_part(problem, ipu, split, site)?;
            let mut shape = shape.to_vec();
            if let Some(axis) = axis {
                shape[axis] = self.range(problem, ipu).len();
            }
            parts.push(planned_operand(&part, (side, &shape), &split, site.on_ipu(ipu))?);
        }
        Tensor::concat(&parts, axis.unwrap_or(0))
    }

    /// All that must cross does so in one exchange first, and then the IPUs work at the same time.
    pub(super) fn lower(
        self,
        problem: &Contraction,
        builder: &mut ProgramBuilder,
        operands: [&Tensor; 2],
        split: &Split,
        rearranging: Rearranging,
        dtype: DType,
    ) -> Result<Tensor> {
        builder.describe(format!("its {} over {} IPUs, and on each", self.along.name(), self.ipus));
        let mut on_each = |side: SideIndex| {
            let whole = operands[side];
            let part = |ipu| match self.along.axis(side, whole.rank()) {
                Some(axis) => whole.slice(axis, self.range(problem, ipu)),
                None => Ok(whole.clone()),
            };
            builder.one_on_each_ipu((0..self.ipus).map(part).collect::<Result<_>>()?)
        };
        let lefts = on_each(0)?;
        let rights = on_each(1)?;
        let results = builder.on_each_ipu(self.ipus, |builder, ipu| {
            let (part, split) = self.planned_part(problem, ipu, split, builder.site())?;
            part.lower(builder, [&lefts[ipu], &rights[ipu]], None, Some(&split), rearranging, dtype)
        })?;
        if let Some(axis) = self.along.axis(RESULT, results[0].rank()) {
            return Tensor::concat(&results, axis);
        }
        // Each IPU sums a part of everyone's results, which is a reduce-scatter.
        let grain = Grain { least: 0, ..Grain::of(dtype) };
        let mapping = Mapping::spread(results[0].shape(), grain, builder.tiles(), 0);
        let sum = builder.allocate("the result", dtype, &mapping);
        let terms: Vec<_> = (0..results.len()).map(Expr::Input).collect();
        let results: Vec<_> = results.iter().collect();
        map_into(
            builder,
            "sum the IPUs' results",
            Expr::fold(Binary::Add, &terms),
            &results,
            &sum,
        )?;
        Ok(sum)
    }
}

/// How an operand of this shape should lie for a product on one site.
pub(super) fn planned_operand(
    problem: &Contraction,
    (side, shape): (SideIndex, &[usize]),
    split: &Split,
    site: Site<'_>,
) -> Result<Tensor> {
    let division = problem.divided(site, split)?;
    let mapping = if side == 0 { division.left_mapping(shape) } else { division.right_mapping() };
    Ok(mapping.preview(DType::U8))
}

/// It plans the first IPU's part, whichever site it is given.
struct OnOneIpu(Contraction);

impl Planner for OnOneIpu {
    fn dimensions(&self) -> Vec<Dimension> {
        self.0.dimensions()
    }

    fn splits(&self, site: Site<'_>, most: usize) -> Result<Arc<Vec<Split>>> {
        self.0.splits(site.on_ipu(0), most)
    }

    fn resident_splits(&self, site: Site<'_>, input: usize) -> Result<Vec<Split>> {
        self.0.resident_splits(site.on_ipu(0), input)
    }

    fn check(&self, split: &Split) -> Result<()> {
        self.0.check(split)
    }

    fn completed(&self, split: Split, site: Site<'_>) -> Result<Split> {
        let site = site.on_ipu(0);
        let tiles = site.tiles().len();
        ensure!(
            split.parts.iter().product::<usize>() <= tiles,
            "under --tensor-parallel a plan is for one IPU, which has {tiles} tiles"
        );
        self.0.completed(split, site)
    }
}
