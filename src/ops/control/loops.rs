//! Loop and Scan.

use super::operators::{Carried, looped};
use super::trips::Driver;
use crate::error::{Result, ensure, invalid, within_limit};
use crate::ops::args::Args;
use crate::ops::constants::known;
use crate::ops::elementwise::converted;
use crate::ops::value::Value;
use crate::ops::views::{Counter, joined, permuted, slices_keep_their_size};
use crate::tensor::shape::{inverse, resolve_axis};
use crate::tensor::{Array, DType};

/// The most trips of a loop whose shapes or whose end follow from the trip's number.
const MAX_UNROLLED: usize = 1024;

/// ONNX's Loop. It is a loop in the program if every trip has the same steps, and else is unrolled.
pub(crate) fn counted(args: &mut Args<'_>) -> Result<Vec<Value>> {
    args.attribute("body");
    let mut number =
        |name, index| args.folded(name, index)?.map(|values| only(name, &values)).transpose();
    let most = number("trip count", 0)?;
    let starts = number("condition", 1)?;
    ensure!(
        most.is_some() || starts.is_some(),
        "with neither a trip count nor a condition, it never ends"
    );
    let most = if starts == Some(0) { 0 } else { most.unwrap_or(i64::MAX).max(0) };
    let most = usize::try_from(most).unwrap_or(usize::MAX);
    let body = Body { states: args.inputs_from(2)?, is_tested: starts.is_some() };
    let mark = args.constants.mark();
    let Carried { states, stacked } = match body.in_a_loop(args, most) {
        Err(_) if most > 0 => {
            args.constants.rewind(mark);
            body.unrolled(args, most)?
        }
        done => done?,
    };
    Ok([states, stacked].concat())
}

fn only(name: &str, values: &Array) -> Result<i64> {
    ensure!(values.kind().len() == 1, "its {name} must be one value, not {}", values.kind());
    Ok(values.numbers()[0])
}

struct Body {
    states: Vec<Value>,
    /// Whether its first output can end the loop.
    is_tested: bool,
}

impl Body {
    /// Gives whether the loop goes on, too.
    fn read(
        &self,
        args: &mut Args<'_>,
        number: Value,
        states: &[Value],
    ) -> Result<(bool, Carried)> {
        let inputs = [&[number, known(args, Array::scalar(DType::Bool, 1.0))], states].concat();
        let mut outputs = args.constants.body("body", &inputs)?;
        ensure!(outputs.len() > states.len(), "its body gives too few outputs");
        let next =
            Carried { stacked: outputs.split_off(1 + states.len()), states: outputs.split_off(1) };
        if !self.is_tested {
            return Ok((true, next));
        }
        let goes_on = args.constants.fold(outputs[0].id);
        let goes_on =
            goes_on.map_err(|error| error.about("its trips must be known before it runs"))?;
        Ok((only("condition", &goes_on)? != 0, next))
    }

    fn in_a_loop(&self, args: &mut Args<'_>, trips: usize) -> Result<Carried> {
        let mark = args.constants.mark();
        looped(
            args,
            Driver::Popart,
            trips,
            &self.states,
            &[],
            |_| false,
            |args, trip| {
                let number = converted(args, &trip.number, DType::I64)?;
                let (goes_on, next) = self.read(args, number, &trip.states)?;
                ensure!(goes_on || trips == 0, "it ends early");
                let mut counters = vec![Counter { value: trip.number, first: 0, step: 1 }];
                for ((first, state), next) in self.states.iter().zip(&trip.states).zip(&next.states)
                {
                    if state.kind == next.kind {
                        counters.extend(Counter::of_state(args, [first, state, next]));
                    }
                }
                let body = args.constants.ops_since(mark);
                ensure!(
                    slices_keep_their_size(args, &body, &counters, trips),
                    "a slice changes its size"
                );

                Ok(next)
            },
        )
    }

    fn unrolled(&self, args: &mut Args<'_>, most: usize) -> Result<Carried> {
        let mut states = self.states.clone();
        let mut slices = Vec::<Vec<Value>>::new();
        for trip in 0..most {
            within_limit!(
                trip < MAX_UNROLLED,
                "its trips differ in their steps, and are over the limit of {MAX_UNROLLED} that are unrolled"
            );
            let number = known(args, Array::scalar(DType::I64, trip as i64));
            let (goes_on, next) = self.read(args, number, &states)?;
            slices.resize(next.stacked.len(), Vec::new());
            for (slices, value) in slices.iter_mut().zip(next.stacked) {
                slices.push(value.seen_as([&[1], value.shape()].concat()));
            }
            states = next.states;
            if !goes_on {
                break;
            }
        }
        let stacked = slices.iter().map(|slices| joined(args, slices, 0));
        Ok(Carried { states, stacked: stacked.collect::<Result<_>>()? })
    }
}

pub(crate) fn scan(args: &mut Args<'_>) -> Result<Vec<Value>> {
    args.attribute("body");
    let is_batched = args.opset < 9;
    let count = args.int("num_scan_inputs")?.unwrap_or(0);
    ensure!(
        !is_batched || args.optional(0).is_none(),
        "`sequence_lens` is not supported; use opset 9"
    );
    let given = args.inputs_from(usize::from(is_batched))?;
    ensure!(
        (1..=given.len() as i64).contains(&count),
        "`num_scan_inputs` is {count}, of {} inputs",
        given.len()
    );
    let mut list = |name| args.ints(name).map(Option::unwrap_or_default);
    let scan = if is_batched {
        Scan {
            states: given.len() - count as usize,
            input_directions: list("directions")?,
            ..Scan::default()
        }
    } else {
        Scan {
            states: given.len() - count as usize,
            input_axes: list("scan_input_axes")?,
            input_directions: list("scan_input_directions")?,
            output_axes: list("scan_output_axes")?,
            output_directions: list("scan_output_directions")?,
        }
    };
    if !is_batched {
        return scan.over(args, &given);
    }
    let batch = leading(&given[0])?;
    let all: Vec<_> = given.into_iter().map(|input| (input, false)).collect();
    let each = |args: &mut Args<'_>, one: super::operators::Trip| {
        Ok(Carried { states: Vec::new(), stacked: scan.over(args, &one.slices)? })
    };
    Ok(looped(args, Driver::Popart, batch, &[], &all, |_| false, each)?.stacked)
}

fn leading(sequence: &Value) -> Result<usize> {
    sequence
        .shape()
        .first()
        .copied()
        .ok_or_else(|| invalid!("{} has no axis to scan", sequence.kind))
}

/// A list that is too short goes on with zeros.
#[derive(Default)]
struct Scan {
    states: usize,
    input_axes: Vec<i64>,
    input_directions: Vec<i64>,
    output_axes: Vec<i64>,
    output_directions: Vec<i64>,
}

impl Scan {
    fn over(&self, args: &mut Args<'_>, given: &[Value]) -> Result<Vec<Value>> {
        let entry = |list: &[i64], nth: usize| list.get(nth).copied().unwrap_or(0);
        let axis_first = |axis: i64, rank: usize| {
            resolve_axis(axis, rank).map(|axis| {
                [axis]
                    .into_iter()
                    .chain((0..rank).filter(|&other| other != axis))
                    .collect::<Vec<_>>()
            })
        };
        let check = |[axes, directions]: [&[i64]; 2], role: &str, count: usize| {
            let listed = axes.len().max(directions.len());
            ensure!(listed <= count, "it lists {listed} axes or directions for {count} {role}");
            ensure!(
                directions.iter().all(|direction| matches!(direction, 0 | 1)),
                "a direction is 0 or 1"
            );
            Ok(())
        };
        check([&self.input_axes, &self.input_directions], "sequences", given.len() - self.states)?;
        let mut sequences = Vec::new();
        for (nth, sequence) in given[self.states..].iter().enumerate() {
            let order = axis_first(entry(&self.input_axes, nth), sequence.rank())?;
            sequences
                .push((permuted(args, sequence, order)?, entry(&self.input_directions, nth) != 0));
        }
        let is_reversed = |nth| entry(&self.output_directions, nth) != 0;
        let trips = leading(&sequences[0].0)?;
        let first = &given[..self.states];
        let Carried { mut states, stacked } =
            looped(args, Driver::Popart, trips, first, &sequences, is_reversed, |args, trip| {
                let mut states =
                    args.constants.body("body", &[trip.states, trip.slices].concat())?;
                Ok(Carried { stacked: states.split_off(self.states.min(states.len())), states })
            })?;
        check([&self.output_axes, &self.output_directions], "stacked outputs", stacked.len())?;
        for (nth, stack) in stacked.iter().enumerate() {
            let order = axis_first(entry(&self.output_axes, nth), stack.rank())?;
            states.push(permuted(args, stack, inverse(&order))?);
        }
        Ok(states)
    }
}
