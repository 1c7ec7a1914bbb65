//! What every op is: a struct of its parameters behind one trait.

use std::any::{Any, TypeId};
use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::algorithm::Algorithm;
use super::broadcast::Expand;
use super::mechanisms::planner::Planner;
use super::plan::{Plan, Variant, plans_by_split};
use super::value::{Value, ValueId};
use super::views::View;
use crate::error::{Result, unsupported};
use crate::program::{ProgramBuilder, Site};
use crate::tensor::shape::checked_len;
use crate::tensor::{Array, Fingerprint, Mapping, Tensor, TensorType};

/// An op's parameters. Only `outputs` and `emit` are required.
pub(crate) trait Operator: ByValue + Debug + Any + Send + Sync {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>>;

    /// Adds its steps to the program, and gives a view of each output.
    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>>;

    /// Adds the ops that give one input's gradient.
    fn gradient(&self, _op: &Op, _input: usize, _: &mut dyn Backward) -> Result<Value> {
        Err(unsupported!("it has no gradient, but lies on the path of one"))
    }

    /// The default first, which is the one that Graphcore's stack runs.
    fn algorithms(&self) -> &'static [Algorithm] {
        &[]
    }

    /// What cuts its work over the tiles, if it has a choice of that.
    fn planner(&self, _op: &Op) -> Option<Box<dyn Planner>> {
        None
    }

    /// The plans that are worth trying, with no algorithm: the default, and then the most promising
    /// first. `constant` is its largest input that could stay resident.
    fn plans(&self, op: &Op, site: Site<'_>, constant: Option<usize>) -> Result<Vec<Plan>> {
        plans_by_split(op, site, constant)
    }

    /// Whether one of its plans may hold this.
    fn has_variant(&self, op: &Op, variant: Variant) -> bool {
        variant == Variant::Replanned && op.planner().is_some_and(|planner| planner.has_own_split())
    }

    fn role(&self, _op: &Op, _input: usize) -> Role {
        Role::DeadEnd
    }

    /// For an input that it [`Role::Creates`].
    fn wish(&self, _op: &Op, _input: usize, _: &Plan, _: Site<'_>) -> Result<Wish> {
        Err(unsupported!("it creates no input"))
    }

    /// For an input that it [`Role::Unwinds`]: a tensor of the input's shape whose view, as the output
    /// in `slot`, is `y`. Elements that the output does not show come from `rest`.
    fn unwind(
        &self,
        _op: &Op,
        _input: usize,
        _slot: usize,
        _y: &Tensor,
        rest: &Tensor,
    ) -> Result<Tensor> {
        Ok(rest.clone())
    }

    /// Its outputs, if they are views that show no element of its one input twice.
    fn view(&self, _x: &Tensor) -> Option<Result<Vec<Tensor>>> {
        None
    }

    fn domain(&self, _input: usize) -> Domain {
        Domain::Any
    }

    /// Whether an output is laid out as an input is, before the op runs.
    fn creates_output(&self, _slot: usize) -> bool {
        false
    }

    /// Whether it computes its one output in any layout that the user asks for, so that no copy is needed.
    fn works_where_asked(&self) -> bool {
        false
    }

    /// Whether its steps follow from its parameters, its plan and its inputs' layouts alone.
    fn has_repeatable_steps(&self) -> bool {
        // The steps of a loop's end also depend on its start.
        self.boundary() != Some(Boundary::LoopEnd)
    }

    /// Whether it takes its inputs where they lie, and not copies of them in its own scope.
    fn reads_anywhere(&self) -> bool {
        false
    }

    /// Whether it needs only to know how an input lies, and none of its values.
    fn reads_only_layout(&self, _op: &Op, _input: usize) -> bool {
        false
    }

    /// The input whose memory an output takes over. That input's old values are then gone.
    fn overwrites(&self, _op: &Op, _slot: usize) -> Option<usize> {
        None
    }

    /// Whether later steps find an output where this op put it, so that no copy can stand for it.
    fn fixes_layout(&self, _slot: usize) -> bool {
        false
    }

    /// Whether it opens or closes a body.
    fn boundary(&self) -> Option<Boundary> {
        None
    }
}

/// An end of the body of a loop, or of a side of a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Boundary {
    LoopStart,
    LoopEnd,
    BranchStart,
    BranchMiddle,
    BranchEnd,
}

/// Lets operators be compared through their trait.
pub(crate) trait ByValue {
    fn fingerprint(&self) -> Fingerprint;
}

impl<T: Hash + Any> ByValue for T {
    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of((TypeId::of::<T>(), self))
    }
}

/// A parameter that is a float, and can be hashed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Real(pub(crate) f64);

impl Hash for Real {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

/// An operator applied to inputs.
#[derive(Clone, Debug)]
pub(crate) struct Op {
    pub(crate) operator: Arc<dyn Operator>,
    /// Those read at run time. Shapes, axes and the like are not among them.
    pub(crate) inputs: Vec<Value>,
    pub(crate) outputs: Vec<TensorType>,
}

/// What an op is told when it is lowered.
pub(crate) struct Request<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) inputs: &'a [Tensor],
    pub(crate) outputs: &'a [TensorType],
    /// Which outputs anything reads. The others may be given as any tensor.
    pub(crate) wanted: &'a [bool],
    /// The layout of each output that is created, or that the op computes where it is asked to.
    pub(crate) created: &'a [Option<Mapping>],
}

/// An op's part in choosing the layout of one of its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    DeadEnd,
    /// Supplies a layout. Of several creators, a higher priority wins.
    Creates {
        priority: u8,
    },
    /// The input should lie as the output should.
    Passes,
    /// The input should lie as the output in this slot should, and that output then lies as it does.
    Carries {
        slot: usize,
    },
    Unwinds,
}

/// A layout that an op would like an input to have.
pub(crate) struct Wish {
    pub(crate) mapping: Mapping,
    /// The layout's name, or a few words on it.
    pub(crate) name: String,
}

/// What generated values of an input must be like to be valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Domain {
    Any,
    /// Whatever the op's output must be like.
    OfOutput,
    Below(usize),
    /// From the first to below the second.
    Between(usize, usize),

    Positive,
    Ascending,
}

/// Values that a model holds.
pub(crate) enum Known {
    /// May be folded into other ops.
    Literal(Array),
    /// Held on the tiles like any weight. One value with no axes stands for all.
    Weight(Array),
    /// The first value of a random seed, which is state. Each replica starts from another.
    Seed(u32),
}

/// A graph that is being built. Whatever is added for one node of a file is charged to that node.
pub(crate) trait Net {
    /// Gives the op's outputs.
    fn add(&mut self, op: Op) -> Result<Vec<Value>>;

    fn constant(&mut self, kind: TensorType, values: Known) -> Value;
}

/// What a gradient builds with. It is called once for each input that needs one.
pub(crate) trait Backward: Net {
    /// An output of the forward op.
    fn output(&self, slot: usize) -> Value;

    /// The gradient that reaches an output, if any does.
    fn incoming(&self, slot: usize) -> Option<Value>;

    /// Adds an op that serves the gradients of several inputs. Later calls for the same forward op give
    /// the outputs of the first.
    fn add_once(&mut self, op: Op) -> Result<Vec<Value>>;

    /// The gradient of an op's only differentiable output.
    fn dy(&self) -> Value {
        self.incoming(0).expect("a gradient is asked for only when one reaches the op")
    }
}

/// Adds an op, and gives its first output.
pub(crate) fn apply(
    net: &mut dyn Net,
    operator: impl Operator,
    inputs: &[&Value],
) -> Result<Value> {
    Ok(net.add(Op::new(operator, inputs)?)?.swap_remove(0))
}

impl Op {
    pub(crate) fn new(operator: impl Operator, inputs: &[&Value]) -> Result<Self> {
        let inputs: Vec<Value> = inputs.iter().map(|&input| input.clone()).collect();
        let outputs = operator.outputs(&inputs)?;
        for output in &outputs {
            checked_len(&output.shape)?;
        }
        Ok(Self { operator: Arc::new(operator), inputs, outputs })
    }

    /// Equal for ops that do the same to tensors of the same types.
    pub(crate) fn signature(&self) -> Fingerprint {
        let kinds: Vec<_> = self.inputs.iter().map(|input| &input.kind).collect();
        Fingerprint::of(((*self.operator).fingerprint(), kinds))
    }

    /// Its operator, if that is a `T`.
    pub(crate) fn as_a<T: Operator>(&self) -> Option<&T> {
        (&*self.operator as &dyn Any).downcast_ref()
    }

    pub(crate) fn is<T: Operator>(&self) -> bool {
        self.as_a::<T>().is_some()
    }

    /// Whether it only shows its one input in another way.
    pub(crate) fn is_view(&self) -> bool {
        self.is::<View>() || self.is::<Expand>()
    }

    /// Whether running it again, on the same inputs, gives the same outputs and changes nothing else.
    pub(crate) fn can_be_repeated(&self) -> bool {
        self.operator.boundary().is_none() && self.overwritten().next().is_none()
    }

    /// The inputs that its outputs overwrite.
    pub(crate) fn overwritten(&self) -> impl Iterator<Item = ValueId> {
        let inputs =
            (0..self.outputs.len()).filter_map(|slot| self.operator.overwrites(self, slot));
        inputs.map(|input| self.inputs[input].id)
    }

    pub(crate) fn role(&self, input: usize) -> Role {
        self.operator.role(self, input)
    }

    fn is_empty(&self) -> bool {
        self.outputs.iter().all(|kind| kind.len() == 0)
    }

    pub(crate) fn planner(&self) -> Option<Box<dyn Planner>> {
        self.operator.planner(self).filter(|planner| !self.is_empty() && !planner.is_empty())
    }

    /// `asked`, with the op's defaults for what it leaves open.
    pub(crate) fn plan(&self, mut asked: Plan, site: Site<'_>) -> Result<Plan> {
        asked.algorithm = asked.algorithm.or(self.operator.algorithms().first().copied());
        if let (None, Some(planner)) = (&asked.split, self.planner()) {
            asked.split = match asked.variant {
                Some(Variant::Replanned) => planner.own_split(site)?,
                _ => Some(planner.splits(site, 1)?[0].clone()),
            };
        }
        Ok(asked)
    }

    /// Adds its steps to the program.
    pub(crate) fn lower(
        &self,
        builder: &mut ProgramBuilder,
        plan: &Plan,
        inputs: &[Tensor],
        wanted: &[bool],
        created: &[Option<Mapping>],
    ) -> Result<Vec<Tensor>> {
        if self.is_empty() {
            return Ok(self.outputs.iter().cloned().map(Tensor::empty).collect());
        }
        let as_declared =
            inputs.iter().zip(&self.inputs).map(|(view, input)| view.reshape(input.shape()));
        let inputs = &as_declared.collect::<Result<Vec<_>>>()?;
        let request = Request { plan, inputs, outputs: &self.outputs, wanted, created };
        let mut outputs = self.operator.emit(builder, &request)?;
        for output in outputs.iter_mut().filter(|output| output.is_overgrown()) {
            let linear = Mapping::linear(output.kind(), builder.tiles());
            *output = builder.copied("copy a view that has grown too deep", output, &linear)?;
        }
        Ok(outputs)
    }
}
