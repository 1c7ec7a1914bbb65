//! A node's inputs and attributes, as an op reads them. Whatever it leaves unread is an error.

use super::attribute::{Attribute, AttributeValue, Attributes};
use super::operator::{Known, Net, Op};
use super::value::{Value, ValueId};
use crate::error::{Result, ensure, invalid, unsupported};
use crate::names::suggest;
use crate::tensor::shape::{checked_len, resolve_axis};
use crate::tensor::{Array, DType, TensorType};

/// A graph that is being read, some of whose values are known.
pub(crate) trait Constants: Net {
    /// A tensor's values, folding whatever they depend on.
    fn fold(&mut self, value: ValueId) -> Result<Array>;
    /// Its values, if nothing but views and small arithmetic lies between it and constants.
    fn known(&mut self, value: ValueId) -> Option<Array>;

    /// Its values, if it is a literal or a weight small enough to stand for an attribute.
    fn literal(&self, value: ValueId) -> Option<Array>;

    /// Its values in each micro-batch, if it is a small input and they were given.
    fn given(&self, value: ValueId) -> Vec<Array>;

    /// The type that the node computes in under `--precision`, for one that the file declares.
    fn stored_type(&self, declared: DType) -> DType;

    /// The op that gives it.
    fn maker(&self, value: ValueId) -> Option<Op>;

    /// Adds the nodes of the node's subgraph of this name, and gives its outputs.
    fn body(&mut self, name: &str, inputs: &[Value]) -> Result<Vec<Value>>;

    /// Records the axis of a tensor along which the node takes its samples to lie.
    fn note_batch_axis(&mut self, value: ValueId, axis: usize);

    /// The state that an input of the node stands for, if it is a running statistic in a training step.
    fn statistic(&mut self, input: usize, given: &Value) -> Option<Value>;

    /// Has that state, if there is one, take these values.
    fn update_statistic(&mut self, input: usize, values: &Value) -> Result<()>;

    /// Adds an op, unless an earlier node has added the same one in this way, and gives its outputs.
    fn add_shared(&mut self, op: Op) -> Result<Vec<Value>>;

    fn mark(&self) -> Mark;

    fn ops_since(&self, mark: Mark) -> Vec<Op>;

    /// Takes out all that was added since.
    fn rewind(&mut self, mark: Mark);
}

/// How far a graph has grown.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    pub(crate) nodes: usize,
    pub(crate) tensors: usize,
    pub(crate) open_bodies: usize,
    /// How many items the innermost open body has.
    pub(crate) items: usize,
}

/// A graph in which equal work is done once, as that on the positions and masks of equal layers is.
pub(crate) struct Shared<'a> {
    graph: &'a mut dyn Constants,
}

impl Net for Shared<'_> {
    fn add(&mut self, op: Op) -> Result<Vec<Value>> {
        self.graph.add_shared(op)
    }

    fn constant(&mut self, kind: TensorType, values: Known) -> Value {
        self.graph.constant(kind, values)
    }
}

pub(crate) struct Args<'a> {
    inputs: Vec<Option<Value>>,
    output_names: &'a [String],
    attributes: &'a [Attribute],
    pub(super) constants: &'a mut dyn Constants,
    /// The version of `ai.onnx` whose meanings apply.
    pub(crate) opset: i64,
    /// How many outputs the node lists.
    pub(crate) outputs: usize,
    /// How many of them there are up to the last that has a name.
    pub(crate) named_outputs: usize,
    /// The seed of random draws. It follows from `--seed` and the node's name.
    pub(crate) seed: u64,
    inputs_taken: usize,
    asked: Vec<&'a str>,
}

impl<'a> Args<'a> {
    pub(crate) fn new(
        inputs: Vec<Option<Value>>,
        attributes: &'a [Attribute],
        constants: &'a mut dyn Constants,
        opset: Option<i64>,
        outputs: &'a [String],
        seed: u64,
    ) -> Self {
        let opset = opset.unwrap_or(i64::MAX);
        Self {
            inputs,
            output_names: outputs,
            attributes,
            constants,
            opset,
            outputs: outputs.len(),
            named_outputs: outputs
                .iter()
                .rposition(|name| !name.is_empty())
                .map_or(0, |last| last + 1),
            seed,
            inputs_taken: 0,
            asked: Vec::new(),
        }
    }

    /// The first attribute that the op did not read, with a message about it.
    pub(crate) fn unread_attribute(&self) -> Option<(&Attribute, String)> {
        let unread = self.attributes.iter().find(|attribute| {
            !self.asked.contains(&attribute.name.as_str()) && !attribute.is_a_tools_own()
        })?;
        let hint = suggest(&unread.name, self.asked.iter().copied());
        Some((unread, format!("unknown attribute `{}`; {hint}", unread.name)))
    }

    pub(crate) fn check_input_count(&self) -> Result<()> {
        let given = self.inputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        ensure!(
            given <= self.inputs_taken,
            "it takes at most {} inputs, not {given}",
            self.inputs_taken
        );
        Ok(())
    }

    pub(crate) fn optional(&mut self, index: usize) -> Option<Value> {
        self.inputs_taken = self.inputs_taken.max(index + 1);
        self.inputs.get(index).cloned().flatten()
    }

    pub(crate) fn input(&mut self, index: usize) -> Result<Value> {
        self.optional(index).ok_or_else(|| invalid!("input {} is missing", index + 1))
    }

    pub(crate) fn shared(&mut self) -> Shared<'_> {
        Shared { graph: self.constants }
    }

    /// Refuses the inputs from `first` on, which have these names and are not modelled.
    pub(crate) fn refuse_inputs(&mut self, first: usize, names: &[&str]) -> Result<()> {
        for (index, name) in (first..).zip(names) {
            if self.optional(index).is_some() {
                return Err(unsupported!("the input `{name}` is not supported"));
            }
        }
        Ok(())
    }

    /// Does what [`Self::refuse_inputs`] does, for outputs.
    pub(crate) fn refuse_outputs(&self, first: usize, names: &[&str]) -> Result<()> {
        for (given, name) in self.output_names.iter().skip(first).zip(names) {
            if !given.is_empty() {
                return Err(unsupported!("the output `{name}` is not supported"));
            }
        }
        Ok(())
    }

    /// Refuses these attributes, which are not modelled, unless they are 0.
    pub(crate) fn refuse_unless_zero(&mut self, names: &[&'static str]) -> Result<()> {
        for name in names {
            if let Some(value) = self.int(name)?.filter(|&value| value != 0) {
                return Err(unsupported!("`{name}` = {value} is not supported"));
            }
        }
        Ok(())
    }

    /// An attribute that must be given, and be at least 1.
    pub(crate) fn count(&mut self, name: &'static str) -> Result<usize> {
        let value = self.int(name)?.ok_or_else(|| invalid!("it needs `{name}`"))?;
        ensure!(value > 0, "`{name}` must be at least 1, not {value}");
        Ok(sizes(name, &[value])?[0])
    }

    /// An input of a type that `is_allowed`, which `kind` describes.
    pub(crate) fn typed(
        &mut self,
        index: usize,
        kind: &str,
        is_allowed: fn(DType) -> bool,
    ) -> Result<Value> {
        let input = self.input(index)?;
        ensure!(
            !input.dtype().is_narrow(),
            "input {} is {}, which must first be cast or dequantised",
            index + 1,
            input.kind
        );
        ensure!(
            is_allowed(input.dtype()),
            "input {} must be {kind}, not {}",
            index + 1,
            input.kind
        );
        Ok(input)
    }

    pub(crate) fn floats(&mut self, index: usize) -> Result<Value> {
        self.typed(index, "floating-point", DType::is_float)
    }

    pub(crate) fn numbers(&mut self, index: usize) -> Result<Value> {
        self.typed(index, "numeric", |dtype| dtype != DType::Bool)
    }

    pub(crate) fn integers(&mut self, index: usize) -> Result<Value> {
        self.typed(index, "integers", DType::is_integer)
    }

    /// The inputs from `first` on, of which there may be none.
    pub(crate) fn inputs_from(&mut self, first: usize) -> Result<Vec<Value>> {
        (first..self.inputs.len()).map(|index| self.input(index)).collect()
    }

    /// One or more inputs.
    pub(crate) fn all_inputs(&mut self) -> Result<Vec<Value>> {
        (0..self.inputs.len().max(1)).map(|index| self.input(index)).collect()
    }

    pub(crate) fn literal(&self, value: &Value) -> Option<Array> {
        self.constants.literal(value.id)
    }

    pub(crate) fn known(&mut self, value: &Value) -> Option<Array> {
        self.constants.known(value.id)
    }

    pub(crate) fn attribute(&mut self, name: &'static str) -> Option<&'a AttributeValue> {
        if !self.asked.contains(&name) {
            self.asked.push(name);
        }
        self.attributes.iter().find(|attribute| attribute.name == name).map(|found| &found.value)
    }

    /// All but those that are notes of some tool's own.
    pub(super) fn all_attributes(&mut self) -> Result<Attributes> {
        let mut all = Attributes::new();
        for Attribute { name, value, .. } in
            self.attributes.iter().filter(|attribute| !attribute.is_a_tools_own())
        {
            ensure!(
                *value != AttributeValue::Other,
                "`{name}` is of a kind that an op cannot be given"
            );
            self.asked.push(name);
            all.insert(name.clone(), value.clone());
        }
        Ok(all)
    }

    pub(crate) fn int(&mut self, name: &'static str) -> Result<Option<i64>> {
        match self.attribute(name) {
            None => Ok(None),
            Some(&AttributeValue::Int(value)) => Ok(Some(value)),
            Some(_) => Err(invalid!("`{name}` must be an integer")),
        }
    }

    pub(crate) fn flag(&mut self, name: &'static str, default: bool) -> Result<bool> {
        let value = self.int(name)?.unwrap_or(default.into());
        ensure!(value == 0 || value == 1, "`{name}` must be 0 or 1, not {value}");
        Ok(value == 1)
    }

    /// Whether the attributes ask for training, in the way of any opset.
    pub(crate) fn is_training(&mut self) -> Result<bool> {
        Ok(self.flag("training_mode", false)? || (self.opset < 7 && !self.flag("is_test", true)?))
    }

    /// The attribute `axis`, for a tensor of `rank` axes.
    pub(crate) fn axis(&mut self, default: i64, rank: usize) -> Result<usize> {
        resolve_axis(self.int("axis")?.unwrap_or(default), rank)
    }

    pub(crate) fn float(&mut self, name: &'static str) -> Result<Option<f64>> {
        match self.attribute(name) {
            None => Ok(None),
            Some(&AttributeValue::Float(value)) => Ok(Some(value)),
            Some(&AttributeValue::Int(value)) => Ok(Some(value as f64)),
            Some(_) => Err(invalid!("`{name}` must be a number")),
        }
    }

    /// A number that the op stores in a tensor of `dtype`. As a constant does, it stays finite where
    /// `--precision` has narrowed that tensor.
    pub(crate) fn storable(&self, number: f64, dtype: DType) -> f64 {
        let is_narrowed = dtype == DType::F16 && self.constants.stored_type(DType::F32) == dtype;
        let most = half::f16::MAX.to_f64();
        if is_narrowed && number.is_finite() { number.clamp(-most, most) } else { number }
    }

    /// A normalisation's attribute `epsilon`.
    pub(crate) fn epsilon(&mut self) -> Result<f64> {
        Ok(self.float("epsilon")?.unwrap_or(1e-5))
    }

    /// One of `choices`, the first of which is the default.
    pub(crate) fn choice(
        &mut self,
        name: &'static str,
        choices: &[&'static str],
    ) -> Result<&'static str> {
        match self.attribute(name) {
            None => Ok(choices[0]),
            Some(AttributeValue::Text(text)) if text.is_empty() => Ok(choices[0]),
            Some(AttributeValue::Text(text)) => {
                let found = choices.iter().find(|choice| choice.eq_ignore_ascii_case(text.trim()));
                let hint = || suggest(text, choices.iter().copied());
                found.copied().ok_or_else(|| invalid!("`{name}` cannot be `{text}`; {}", hint()))
            }
            Some(_) => Err(invalid!("`{name}` must be a string")),
        }
    }

    pub(crate) fn ints(&mut self, name: &'static str) -> Result<Option<Vec<i64>>> {
        match self.attribute(name) {
            None => Ok(None),
            Some(AttributeValue::Ints(values)) => Ok(Some(values.clone())),
            Some(&AttributeValue::Int(value)) => Ok(Some(vec![value])),
            Some(_) => Err(invalid!("`{name}` must be a list of integers")),
        }
    }

    pub(crate) fn float_list(&mut self, name: &'static str) -> Result<Option<Vec<f64>>> {
        match self.attribute(name) {
            Some(AttributeValue::Floats(values)) => Ok(Some(values.clone())),
            Some(AttributeValue::Ints(values)) => {
                Ok(Some(values.iter().map(|&n| n as f64).collect()))
            }
            _ => Ok(self.float(name)?.map(|only| vec![only])),
        }
    }

    pub(crate) fn text(&mut self, name: &'static str) -> Result<Option<&'a str>> {
        match self.attribute(name) {
            None => Ok(None),
            Some(AttributeValue::Text(text)) => Ok(Some(text)),
            Some(_) => Err(invalid!("`{name}` must be a string")),
        }
    }

    /// The values of an input that must be known before the op is lowered.
    pub(crate) fn folded(&mut self, name: &str, index: usize) -> Result<Option<Array>> {
        let fold = |input: Value| self.constants.fold(input.id);
        self.inputs_taken = self.inputs_taken.max(index + 1);
        let folded = self.inputs.get(index).cloned().flatten().map(fold).transpose();
        folded
            .map_err(|error| error.about(format_args!("its `{name}` must be known before it runs")))
    }

    /// Integers that scenarios and older opsets give as an attribute, and newer opsets as an input.
    pub(crate) fn ints_at(&mut self, name: &'static str, index: usize) -> Result<Option<Vec<i64>>> {
        let written = self.ints(name)?;
        let Some(input) = self.folded(name, index)? else { return Ok(written) };
        ensure!(written.is_none(), "`{name}` is given both as an attribute and as an input");
        ensure!(input.dtype().is_integer(), "`{name}` must be integers, not {}", input.kind());
        Ok(Some(input.numbers()))
    }

    pub(crate) fn required_ints(&mut self, name: &'static str, index: usize) -> Result<Vec<i64>> {
        self.ints_at(name, index)?.ok_or_else(|| invalid!("it needs `{name}`"))
    }

    pub(crate) fn required_int(&mut self, name: &'static str, index: usize) -> Result<i64> {
        match self.required_ints(name, index)?[..] {
            [value] => Ok(value),
            ref values => Err(invalid!("`{name}` must be one integer, not {}", values.len())),
        }
    }
}

impl Net for Args<'_> {
    fn add(&mut self, op: Op) -> Result<Vec<Value>> {
        self.constants.add(op)
    }

    fn constant(&mut self, kind: TensorType, values: Known) -> Value {
        self.constants.constant(kind, values)
    }
}

/// The one type of all the inputs.
pub(crate) fn check_same_type(inputs: &[&Value]) -> Result<DType> {
    let dtype = inputs[0].dtype();
    if let Some(other) = inputs.iter().find(|input| input.dtype() != dtype) {
        return Err(invalid!("its inputs must have one type, not {dtype} and {}", other.dtype()));
    }
    Ok(dtype)
}

/// Refuses the input called `name` unless it has this element type and shape.
pub(crate) fn check_kind(name: &str, given: &Value, dtype: DType, shape: &[usize]) -> Result<()> {
    let expected = TensorType::new(dtype, shape);
    ensure!(given.kind == expected, "`{name}` must be {expected}, not {}", given.kind);
    Ok(())
}

/// Distinct axes, in the order given.
pub(crate) fn resolve_axes(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut resolved = Vec::new();
    for &axis in axes {
        let axis = resolve_axis(axis, rank)?;
        ensure!(!resolved.contains(&axis), "the axes {axes:?} name axis {axis} twice");
        resolved.push(axis);
    }
    Ok(resolved)
}

/// Integers that must be the sizes of a shape within the limits.
pub(crate) fn sizes(name: &str, values: &[i64]) -> Result<Vec<usize>> {
    let size =
        |&value: &i64| usize::try_from(value).map_err(|_| invalid!("`{name}` cannot hold {value}"));
    let sizes: Vec<usize> = values.iter().map(size).collect::<Result<_>>()?;
    checked_len(&sizes)?;
    Ok(sizes)
}
