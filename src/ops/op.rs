//! An op applied to inputs of known types: its outputs, layout wishes, lowering and gradient.

use std::sync::Arc;

use crate::error::Result;
use crate::program::ProgramBuilder;
use crate::tensor::{Array, DType, Mapping, Tensor, TensorType, TileId};

/// A tensor of the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ValueId(pub(crate) usize);

#[derive(Clone, Debug)]
pub(crate) struct Value {
    pub(crate) id: ValueId,
    pub(crate) kind: TensorType,
}

impl Value {
    pub(crate) fn dtype(&self) -> DType {
        self.kind.dtype
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.kind.shape
    }

    pub(crate) fn rank(&self) -> usize {
        self.kind.rank()
    }

    /// The same tensor under another shape of the same size. An op that lists this among its inputs
    /// gets the tensor so reshaped.
    pub(crate) fn seen_as(&self, shape: impl Into<Vec<usize>>) -> Self {
        Self { id: self.id, kind: TensorType::new(self.dtype(), shape) }
    }
}

/// What an op is told when it is lowered.
pub(crate) struct Request<'a> {
    pub(crate) inputs: &'a [Tensor],
    /// Empty for an op that has only one.
    pub(crate) algorithm: &'static str,
    /// Which outputs anything reads. The others may be given as any tensor.
    pub(crate) wanted: &'a [bool],
    /// For an op whose output exists before it runs.
    pub(crate) output_mapping: Option<&'a Mapping>,
}

/// A layout that an op would like an input to have.
pub(crate) struct Wish {
    pub(crate) mapping: Mapping,
    /// The layout's name, or a few words on it.
    pub(crate) name: String,
}

type LowerFn = dyn Fn(&mut ProgramBuilder, &Request<'_>) -> Result<Vec<Tensor>> + Send + Sync;
type CreateFn = dyn Fn(&ProgramBuilder) -> Result<Wish> + Send + Sync;
/// Given an output's slot and a tensor of that output's shape, gives one of the input's shape whose
/// view is that tensor. Elements that the output does not show come from the last argument.
pub(crate) type UnwindFn = dyn Fn(usize, &Tensor, &Tensor) -> Result<Tensor> + Send + Sync;
pub(crate) type ViewFn = dyn Fn(&Tensor) -> Result<Vec<Tensor>> + Send + Sync;
type GradientFn = dyn Fn(&mut dyn Backward, usize) -> Result<Value> + Send + Sync;

/// An op's part in choosing the layout of one of its inputs.
#[derive(Clone, Default)]
pub(crate) enum Role {
    #[default]
    DeadEnd,
    /// Supplies a layout. Of several creators, a higher priority wins.
    Creates {
        priority: u8,
        wish: Arc<CreateFn>,
    },
    /// The input should lie as the output should.
    Passes,
    Unwinds(Arc<UnwindFn>),
}

/// What generated values of an input must be like to be valid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Domain {
    #[default]
    Any,
    /// Whatever the op's output must be like.
    OfOutput,
    Below(usize),
    Positive,
    Ascending,
}

/// An op that reads nothing at run time, because its output is known when the model is loaded.
pub(crate) enum Known {
    /// May be folded into other ops.
    Literal(Array),
    /// Held on the tiles like any weight. One value with no axes stands for all.
    Weight(Array),
}

pub(crate) struct Op {
    /// Those read at run time. Shapes, axes and the like are not among them.
    pub(crate) inputs: Vec<Value>,
    pub(crate) outputs: Vec<TensorType>,
    pub(crate) roles: Vec<Role>,
    pub(crate) domains: Vec<Domain>,
    pub(crate) lower: Box<LowerFn>,
    pub(crate) gradient: Option<Box<GradientFn>>,
    /// For an op whose outputs are views of its one input.
    pub(crate) view: Option<Arc<ViewFn>>,
    pub(crate) known: Option<Known>,
    /// Whether its output is laid out like an input, before it runs.
    pub(crate) has_early_output: bool,
}

/// What a gradient builds with. It is called once for each input that needs one.
pub(crate) trait Backward {
    /// An output of the forward op.
    fn output(&self, slot: usize) -> Value;
    /// The gradient that reaches an output, if any does.
    fn incoming(&self, slot: usize) -> Option<Value>;
    /// Adds an op with one output to the graph. Its type is the forward op's, with `Grad` added.
    fn emit(&mut self, op: Op) -> Value;

    /// The gradient of an op's only differentiable output.
    fn dy(&self) -> Value {
        self.incoming(0).expect("a gradient is asked for only when one reaches the op")
    }
}

impl Op {
    pub(crate) fn new(
        inputs: &[&Value],
        outputs: Vec<TensorType>,
        lower: impl Fn(&mut ProgramBuilder, &Request<'_>) -> Result<Vec<Tensor>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            inputs: inputs.iter().map(|&input| input.clone()).collect(),
            outputs,
            roles: vec![Role::DeadEnd; inputs.len()],
            domains: vec![Domain::Any; inputs.len()],
            lower: Box::new(lower),
            gradient: None,
            view: None,
            known: None,
            has_early_output: false,
        }
    }

    /// An op with one output and one algorithm.
    pub(crate) fn simple(
        inputs: &[&Value],
        output: TensorType,
        lower: impl Fn(&mut ProgramBuilder, &[Tensor]) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Self {
        Self::new(inputs, vec![output], move |builder, request| {
            Ok(vec![lower(builder, request.inputs)?])
        })
    }

    /// An op whose outputs are views of `input`. Their types follow from `view`, and `unwind` serves
    /// both input creation and the gradient.
    pub(crate) fn views(
        input: &Value,
        view: impl Fn(&Tensor) -> Result<Vec<Tensor>> + Send + Sync + 'static,
        unwind: impl Fn(usize, &Tensor, &Tensor) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Result<Self> {
        let (view, unwind): (Arc<ViewFn>, Arc<UnwindFn>) = (Arc::new(view), Arc::new(unwind));
        let outputs: Vec<_> =
            view(&placeholder(&input.kind))?.iter().map(|y| y.kind().clone()).collect();
        let (for_lowering, for_gradient) = (view.clone(), unwind.clone());
        let (kind, slots) = (input.kind.clone(), outputs.len());
        let op = Self::new(&[input], outputs, move |_, request| for_lowering(&request.inputs[0]));
        let op = op.role(0, Role::Unwinds(unwind)).domain(0, Domain::OfOutput).gradient(
            move |backward, _| {
                let reached = (0..slots).filter_map(|slot| Some((slot, backward.incoming(slot)?)));
                Ok(backward.emit(Self::unwound(reached.collect(), &kind, for_gradient.clone())))
            },
        );
        Ok(Self { view: Some(view), ..op })
    }

    /// The gradient of views: each output's gradient in the place that the output shows, and zeros
    /// in the rest.
    fn unwound(gradients: Vec<(usize, Value)>, kind: &TensorType, unwind: Arc<UnwindFn>) -> Self {
        let (slots, values): (Vec<usize>, Vec<Value>) = gradients.into_iter().unzip();
        let is_covered = values.iter().map(|value| value.kind.len()).sum::<usize>() == kind.len();
        let output = kind.clone();
        Self::simple(&values.iter().collect::<Vec<_>>(), kind.clone(), move |builder, gradients| {
            let rest = if is_covered && slots.len() == 1 {
                placeholder(&output)
            } else {
                builder.filled(&output, 0.0)?
            };
            slots.iter().zip(gradients).try_fold(rest, |rest, (&slot, dy)| unwind(slot, dy, &rest))
        })
    }

    /// An op with no run-time inputs whose output is known.
    pub(crate) fn known(kind: TensorType, known: Known) -> Self {
        Self { known: Some(known), ..Self::new(&[], vec![kind], |_, _| Ok(Vec::new())) }
    }

    pub(crate) fn role(mut self, input: usize, role: Role) -> Self {
        self.roles[input] = role;
        self
    }

    pub(crate) fn creates(
        self,
        input: usize,
        priority: u8,
        wish: impl Fn(&ProgramBuilder) -> Result<Wish> + Send + Sync + 'static,
    ) -> Self {
        self.role(input, Role::Creates { priority, wish: Arc::new(wish) })
    }

    pub(crate) fn domain(mut self, input: usize, domain: Domain) -> Self {
        self.domains[input] = domain;
        self
    }

    pub(crate) fn gradient(
        self,
        gradient: impl Fn(&mut dyn Backward, usize) -> Result<Value> + Send + Sync + 'static,
    ) -> Self {
        Self { gradient: Some(Box::new(gradient)), ..self }
    }
}

/// A tensor with no storage, on which views can be tried for their shapes.
pub(crate) fn placeholder(kind: &TensorType) -> Tensor {
    Mapping::on_tile(&kind.shape, TileId::default()).preview(kind.dtype)
}

/// The gradient of a tensor that nothing flows back to.
pub(crate) fn zeros(kind: TensorType) -> Op {
    Op::simple(&[], kind.clone(), move |builder, _| builder.filled(&kind, 0.0))
}
