//! RNN, GRU and LSTM. As in PopLibs, the input's product is taken once for all steps, and the rest is
//! a loop.

use super::cells::{Cell, Step, by_gate};
use super::operators::{Carried, Trip, looped};
use super::trips::Driver;
use crate::error::{Result, ensure, invalid};
use crate::ops::args::Args;
use crate::ops::constants::filled;
use crate::ops::map::{mapped, sum_of};
use crate::ops::mechanisms::cut::Window;
use crate::ops::mechanisms::expr::{Binary, Expr, inputs};
use crate::ops::operator::{Net, apply};
use crate::ops::products::leanly_multiplied;
use crate::ops::value::Value;
use crate::ops::views::{View, joined, permuted, sliced};
use crate::tensor::{DType, TensorType};

pub(crate) fn recurrent(args: &mut Args<'_>, cell: Cell) -> Result<Vec<Value>> {
    let layer = Layer::read(args, cell)?;
    let functions = cell.activations(args, layer.reversed.len())?;
    let mut parts = vec![Vec::new(); 1 + layer.first_states.len()];
    for (direction, functions) in functions.iter().enumerate() {
        let Carried { states, stacked } = layer.run(args, direction, functions)?;
        // Each gains an axis for the directions, before the batch.
        for (parts, value) in parts.iter_mut().zip(stacked.iter().chain(&states)) {
            let (outer, inner) = value.shape().split_at(value.rank() - 2);
            parts.push(value.seen_as([outer, &[1], inner].concat()));
        }
    }
    let whole = |parts: &Vec<Value>| {
        let all = joined(args, parts, parts[0].rank() - 3)?;
        match (layer.is_batch_first, all.rank()) {
            (false, _) => Ok(all),
            (true, 4) => permuted(args, &all, [2, 0, 1, 3]),
            (true, _) => permuted(args, &all, [1, 0, 2]),
        }
    };
    parts.iter().map(whole).collect()
}

/// The first axis of each weight and state is the direction.
struct Layer {
    cell: Cell,
    /// `[steps, batch, features]`.
    x: Value,
    input_weights: Value,
    hidden_weights: Value,
    biases: Option<Value>,
    lengths: Option<Value>,
    first_states: Vec<Option<Value>>,
    peepholes: Option<Value>,
    /// For each direction.
    reversed: &'static [bool],
    is_batch_first: bool,
    clip: Option<f64>,
    resets_after_product: bool,
    is_coupled: bool,
}

impl Layer {
    fn read(args: &mut Args<'_>, cell: Cell) -> Result<Self> {
        let x = args.floats(0)?;
        let is_batch_first = args.flag("layout", false)?;
        args.constants.note_batch_axis(x.id, usize::from(!is_batch_first));
        let reversed: &[bool] =
            match args.choice("direction", &["forward", "reverse", "bidirectional"])? {
                "forward" => &[false],
                "reverse" => &[true],
                _ => &[false, true],
            };
        // Old opsets can say that the sequence is not wanted, which its name being left out says too.
        if args.opset < 7 {
            args.flag("output_sequence", false)?;
        }
        let input_weights = args.input(1)?;
        let hidden_weights = args.input(2)?;
        ensure!(
            x.rank() == 3 && hidden_weights.rank() == 3,
            "the input and the weights must have 3 axes"
        );
        let hidden = hidden_weights.shape()[2];
        let directions = reversed.len();
        let declared = args.int("hidden_size")?.unwrap_or(hidden as i64);
        ensure!(
            declared == hidden as i64,
            "`hidden_size` is {declared}, but R is {}",
            hidden_weights.kind
        );
        let swapped = |args: &mut Args<'_>, x: Value| {
            if is_batch_first { permuted(args, &x, [1, 0, 2]) } else { Ok(x) }
        };
        let x = swapped(args, x)?;
        let batch = x.shape()[1];
        let all = cell.gates() * hidden;
        let checked = |args: &mut Args<'_>, name: &str, index: usize, shape: &[usize]| {
            let given = args.optional(index);
            let wanted = TensorType::new(x.dtype(), shape);
            match given {
                Some(other) if other.kind != wanted => {
                    Err(invalid!("{name} must be {wanted}, not {}", other.kind))
                }
                _ => Ok(given),
            }
        };
        checked(args, "W", 1, &[directions, all, x.shape()[2]])?;
        checked(args, "R", 2, &[directions, all, hidden])?;
        let is_lstm = cell == Cell::Lstm;
        let mut first_states = Vec::new();
        for index in 5..6 + usize::from(is_lstm) {
            let shape = if is_batch_first {
                [batch, directions, hidden]
            } else {
                [directions, batch, hidden]
            };
            let given = checked(args, "a first state", index, &shape)?;
            first_states.push(given.map(|state| swapped(args, state)).transpose()?);
        }
        let lengths = args.optional(4);
        let is_valid = lengths
            .as_ref()
            .is_none_or(|lengths| lengths.dtype().is_integer() && lengths.shape() == [batch]);
        ensure!(is_valid, "`sequence_lens` must be {batch} integers");
        let clip = args.float("clip")?;
        ensure!(clip.is_none_or(|most| most >= 0.0), "`clip` must be a number from 0 up");
        Ok(Self {
            cell,
            biases: checked(args, "B", 3, &[directions, 2 * all])?,
            lengths: lengths.map(|lengths| lengths.seen_as([batch, 1])),
            peepholes: if is_lstm {
                checked(args, "P", 7, &[directions, 3 * hidden])?
            } else {
                None
            },
            clip,
            resets_after_product: cell == Cell::Gru && args.flag("linear_before_reset", false)?,
            is_coupled: is_lstm && args.flag("input_forget", false)?,
            x,
            input_weights,
            hidden_weights,
            first_states,
            reversed,
            is_batch_first,
        })
    }

    fn run(&self, args: &mut Args<'_>, direction: usize, functions: &[Expr]) -> Result<Carried> {
        let cell = self.cell;
        let dtype = self.x.dtype();
        let hidden = self.hidden_weights.shape()[2];
        let own = |args: &mut Args<'_>, all: &Value| {
            let windows = vec![Window::span(0, direction, 1)];
            let shape = all.shape()[1..].to_vec();
            apply(args, View::Cut { windows, shape }, &[all])
        };
        let turned = |args: &mut Args<'_>, all: &Value| {
            let weights = own(args, all)?;
            permuted(args, &weights, [1, 0])
        };
        let input_weights = turned(args, &self.input_weights)?;
        let hidden_weights = turned(args, &self.hidden_weights)?;
        let mut given = leanly_multiplied(args, &self.x, &input_weights)?;
        let mut extras = Vec::new();
        if let Some(biases) = &self.biases {
            let mut halves = own(args, biases).and_then(|all| by_gate(args, &all, 2))?;
            if self.resets_after_product {
                let mut gates = by_gate(args, &halves[1], 3)?;
                let zeros = filled(args, &gates[2].kind, 0.0)?;
                extras.push(std::mem::replace(&mut gates[2], zeros));
                halves[1] = joined(args, &gates, 0)?;
            }
            let bias = sum_of(args, &halves)?;
            given = sum_of(args, &[given, bias])?;
        }
        if let Some(peepholes) = &self.peepholes {
            extras = own(args, peepholes).and_then(|all| by_gate(args, &all, 3))?;
        }
        let weights = if cell == Cell::Gru && !self.resets_after_product {
            let parts = [Window::span(1, 0, 2 * hidden), Window::span(1, 2 * hidden, hidden)];
            parts
                .iter()
                .map(|&part| sliced(args, &hidden_weights, &[part]))
                .collect::<Result<_>>()?
        } else {
            vec![hidden_weights]
        };
        let state = TensorType::new(dtype, [self.x.shape()[1], hidden]);
        let first = |given: &Option<Value>| match given {
            Some(all) => own(args, all),
            None => filled(args, &state, 0.0),
        };
        let states = self.first_states.iter().map(first).collect::<Result<Vec<_>>>()?;
        let step =
            Step { cell, functions, clip: self.clip, weights, extras, is_coupled: self.is_coupled };
        let is_reversed = self.reversed[direction];

        looped(
            args,
            Driver::Repeat,
            self.x.shape()[0],
            &states,
            &[(given, is_reversed)],
            |_| is_reversed,
            |args, trip| {
                let next = step.next(args, &trip.states, &trip.slices[0])?;
                self.within_lengths(args, &trip, next, is_reversed)
            },
        )
    }

    /// Past the end of its sequence, a row keeps its states and shows zeros.
    fn within_lengths(
        &self,
        net: &mut dyn Net,
        trip: &Trip,
        next: Vec<Value>,
        is_reversed: bool,
    ) -> Result<Carried> {
        let Some(lengths) = &self.lengths else {
            return Ok(Carried { stacked: vec![next[0].clone()], states: next });
        };
        let [a, b, c] = inputs();
        let last = self.x.shape()[0] as f64 - 1.0;
        let dtype = self.x.dtype();
        let time = if is_reversed { Expr::from(last) - &a } else { a.clone() };
        let is_within =
            mapped(net, time.with(Binary::Less, &b), &[&trip.number, lengths], DType::Bool)?;
        let stacked = vec![mapped(net, a.select(&b, 0.0), &[&is_within, &next[0]], dtype)?];
        let keep = |(new, old)| mapped(net, a.select(&b, &c), &[&is_within, new, old], dtype);
        Ok(Carried {
            states: next.iter().zip(&trip.states).map(keep).collect::<Result<_>>()?,
            stacked,
        })
    }
}
