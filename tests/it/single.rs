//! One op on given values, under random layouts, and the plain arithmetic that its results are compared with.

use ipusim::{Array, DType, Element, Simulation};
use rand::RngExt;
use rand_pcg::Pcg64;

use crate::common::{Scenario, random_layout, random_tiles};

/// The op's inputs are called `x0`, `x1` and so on, and its outputs `y0`, `y1` and so on.
#[derive(Clone)]
pub struct Single {
    op_type: String,
    attributes: String,
    inputs: Vec<Option<Input>>,
}

#[derive(Clone)]
struct Input {
    dtype: DType,
    values: Array,
}

impl Single {
    /// The attributes are separated by semicolons.
    pub fn new(op_type: &str, attributes: &str, inputs: &[&Array]) -> Self {
        let mut single = Self {
            op_type: op_type.to_owned(),
            attributes: attributes.replace("; ", "\n"),
            inputs: Vec::new(),
        };
        for (index, values) in inputs.iter().enumerate() {
            single = single.with(index, values);
        }
        single
    }

    pub fn with(self, index: usize, values: &Array) -> Self {
        self.with_type(index, values.dtype(), values)
    }

    /// An input that is declared as `dtype`, and whose values are converted to that.
    pub fn with_type(mut self, index: usize, dtype: DType, values: &Array) -> Self {
        self.inputs.resize(self.inputs.len().max(index + 1), None);
        self.inputs[index] = Some(Input { dtype, values: values.clone() });
        self
    }

    pub fn simulation(&self, outputs: &[usize]) -> Simulation {
        let mut scenario = Scenario::default();
        let mut inputs = vec![String::new(); self.inputs.len()];
        for (index, input) in self.given() {
            inputs[index] = format!("x{index}");
            scenario = scenario.input(&inputs[index], input.dtype, input.values.shape());
        }
        let mut names = vec![String::new(); outputs[outputs.len() - 1] + 1];
        for &slot in outputs {
            names[slot] = format!("y{slot}");
        }
        let [inputs, names] =
            [&inputs, &names].map(|list| list.iter().map(String::as_str).collect::<Vec<_>>());
        let mut simulation = scenario.op(&self.op_type, &inputs, &names, &self.attributes).load();
        for (index, input) in self.given() {
            simulation = simulation.input(inputs[index], input.values.clone());
        }
        simulation
    }

    pub fn outputs<const N: usize>(&self, rng: &mut Pcg64, slots: [usize; N]) -> [Array; N] {
        let tiles = random_tiles(rng).min(61);
        let mut simulation = self.simulation(&slots).tiles(tiles);
        for (index, input) in self.given() {
            let shape = input.values.shape();
            if !shape.is_empty() && !shape.contains(&0) {
                simulation =
                    simulation.layout(&format!("x{index}"), random_layout(rng, shape, tiles));
            }
        }
        let run = simulation.run().unwrap();
        assert_eq!(*run.profile(), simulation.cost().unwrap());
        slots.map(|slot| run.output(&format!("y{slot}")).unwrap().clone())
    }

    pub fn output(&self, rng: &mut Pcg64) -> Array {
        let [only] = self.outputs(rng, [0]);
        only
    }

    #[track_caller]
    pub fn gives(&self, rng: &mut Pcg64, wanted: &[f64]) {
        assert_near(&self.output(rng), wanted);
    }

    #[track_caller]
    pub fn is_refused(&self, outputs: &[usize], wording: &str) {
        let error = self.simulation(outputs).tiles(2).cost().unwrap_err().to_string();
        assert!(error.contains(wording), "{error}");
    }

    fn given(&self) -> impl Iterator<Item = (usize, &Input)> {
        self.inputs.iter().enumerate().filter_map(|(index, input)| Some((index, input.as_ref()?)))
    }
}

pub fn array<T: Element>(shape: &[usize], values: &[T]) -> Array {
    Array::new(shape, values).unwrap()
}

pub fn drawn<T: Element>(shape: &[usize], mut draw: impl FnMut() -> T) -> Array {
    array(shape, &(0..shape.iter().product()).map(|_: usize| draw()).collect::<Vec<_>>())
}

pub fn random(rng: &mut Pcg64, shape: &[usize]) -> Array {
    drawn(shape, || rng.random_range(-1.3..1.3f64))
}

pub fn numbers(array: &Array) -> Vec<f64> {
    array.to_vec().unwrap()
}

/// The values of an array, in runs of `len`.
pub fn rows(array: &Array, len: usize) -> Vec<Vec<f64>> {
    numbers(array).chunks(len).map(<[f64]>::to_vec).collect()
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn sum(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b.iter().cycle()).map(|(a, b)| a + b).collect()
}

/// The product of each row with a matrix.
pub fn product(rows: &[Vec<f64>], matrix: &[Vec<f64>]) -> Vec<f64> {
    let mut results = Vec::new();
    for row in rows {
        for column in 0..matrix[0].len() {
            results.push(row.iter().zip(matrix).map(|(x, weights)| x * weights[column]).sum());
        }
    }
    results
}

#[track_caller]
pub fn assert_near(got: &Array, wanted: &[f64]) {
    let got = numbers(got);
    let is_near = got.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 1e-7);
    assert!(got.len() == wanted.len() && is_near, "{got:?} is not {wanted:?}");
}
