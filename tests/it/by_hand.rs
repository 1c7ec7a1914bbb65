//! Programs that are built by hand, and users' own ops inside models.

use ipusim::{
    Array, AttributeValue, Attributes, Comparison, ComputeSet, CustomOp, DType, Error, Gate,
    Layout, OpCall, ProgramBuilder, Result, Simulation, Target, Tensor, TensorType, TileId,
    Workload,
};

use crate::common::{Folder, Scenario, seeded};
use crate::onnx::{floats, random, run, values};

fn builder(tiles: usize) -> ProgramBuilder {
    ProgramBuilder::new(Target::default().with_tiles(tiles).unwrap())
}

fn layout(name: &str) -> Layout {
    name.parse().unwrap()
}

/// Adds each row's running total to its output, on the tile of the row's first element.
struct RunningTotal;

impl CustomOp for RunningTotal {
    fn lower(
        &self,
        builder: &mut ProgramBuilder,
        inputs: &[Tensor],
        _: &Attributes,
    ) -> Result<Vec<Tensor>> {
        let x = &inputs[0];
        let y = builder.variable_like("y", x)?;
        let mut set = ComputeSet::from_fn(
            "total",
            |inputs, _| Ok(inputs[0].size() as u64),
            |memory| {
                let operands = memory.input::<f32>(0)?.iter().zip(memory.input::<f32>(1)?);
                let mut total = 0.0;
                for (y, (x, old)) in memory.output::<f32>(0)?.iter_mut().zip(operands) {
                    total += x;
                    *y = old + total;
                }
                Ok(())
            },
        );
        let tiles = builder.tile_of(&x.slice(1, 0..1)?)?.to_vec::<i32>()?;
        for (row, tile) in tiles.into_iter().enumerate() {
            let [x, y] = [x.slice(0, row..row + 1)?, y.slice(0, row..row + 1)?];
            set.add(TileId::new(tile as usize), &[x, y.clone()], &[y]);
        }
        builder.execute(set)?;
        Ok(vec![y])
    }

    fn layouts(&self, _: &[TensorType], _: &Attributes) -> Result<Vec<Option<Layout>>> {
        Ok(vec![Some(layout("rows:1"))])
    }
}

fn totals(op_type: &str, attributes: &str) -> Simulation {
    let scenario =
        Scenario::default().input("x", DType::F32, &[6, 50]).op("Neg", &["x"], &["n"], "");
    scenario.op(op_type, &["n"], &["y"], attributes).load().tiles(4)
}

#[test]
fn a_users_op_gives_the_same_values_wherever_and_however_often_it_runs() {
    let x = random(&mut seeded(0), &[3, 6, 50]);
    let expected = run(&totals("CumSum", "axis = 1").tiles(1).pipeline(3).input("x", x.clone()));
    let mine = totals("lab.Total", "").op("lab.Total", RunningTotal).pipeline(3).input("x", x);
    let placed = mine.clone().ipus(2).place("*", "ipu:0").place("lab.Total", "ipu:1");
    for simulation in [mine.clone(), mine.layout("x", layout("grid:2x2")), placed] {
        let got = values(&run(&simulation), "y");
        assert!(
            got.iter().zip(values(&expected, "y")).all(|(got, want)| (got - want).abs() < 1e-4)
        );
    }
}

#[test]
fn a_users_op_creates_its_input_unless_the_user_lays_that_out() {
    let mine = totals("Total", "name = 'mine'").op("Total", RunningTotal);
    let created = mine.cost().unwrap();
    assert_eq!((&*created.inputs[0].chosen_by, created.totals.bytes_received), ("mine", 0));
    assert!(
        mine.layout("x", layout("grid:1x4"))
            .cost()
            .unwrap()
            .op("mine")
            .unwrap()
            .counts
            .bytes_received
            > 0
    );
}

#[test]
fn a_users_op_is_told_its_attributes_and_may_not_write_its_inputs() {
    fn scale(
        builder: &mut ProgramBuilder,
        inputs: &[Tensor],
        attributes: &Attributes,
    ) -> Result<Vec<Tensor>> {
        let Some(&AttributeValue::Float(by)) = attributes.get("by") else {
            builder.copy(&inputs[0].reverse(0)?, &inputs[0])?;
            return Ok(inputs.to_vec());
        };
        builder.op(OpCall::new("Mul").input(&inputs[0]).constant(floats(&[], &[by as f32])))
    }
    let doubled =
        totals("Scale", "by = -2.0").op("Scale", scale).input("x", floats(&[6, 50], &[3.0; 300]));
    assert_eq!(values(&run(&doubled), "y"), [6.0; 300]);
    for (simulation, cause) in [
        (totals("Scale", "").op("Scale", scale), "which is the op's input"),
        (totals("Relu", "").op("Rellu", scale), "did you mean `Relu`?"),
    ] {
        let message = simulation.cost().unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn an_op_by_hand_costs_and_gives_what_it_does_in_a_model() {
    let x = random(&mut seeded(1), &[5, 2, 8]);
    let [w, r] = [[1, 12, 8], [1, 12, 3]].map(|shape| random(&mut seeded(2), &shape));
    let scenario = Scenario::default().input("x", DType::F32, x.shape());
    let scenario = scenario.weight("w", DType::F32, w.shape()).weight("r", DType::F32, r.shape());
    let model =
        scenario.op("LSTM", &["x", "w", "r"], &["y", "h", "c"], "hidden_size = 3").load().tiles(5);
    let model = model.input("x", x.clone()).input("w", w.clone()).input("r", r.clone());
    let expected = run(&model.layout("x", layout("grid:5x1x1")));

    let mut builder = builder(5);
    let x = builder.input("x", x, &layout("grid:5x1x1")).unwrap();
    let call = OpCall::new("lstm").input(&x).constant(w).constant(r).attribute("hidden_size", 3);
    for (name, output) in ["y", "h", "c"].into_iter().zip(builder.op(call).unwrap()) {
        builder.output(name, &output).unwrap();
    }
    let got = builder.finish().run().unwrap();
    assert!(got.outputs().eq(expected.outputs()));
    assert_eq!(got.profile().op("LSTM").unwrap().counts, expected.profile().totals);
}

#[test]
fn a_refused_call_leaves_the_program_as_it_was() {
    let mut builder = builder(2);
    let x = builder.generated_input("x", DType::F32, &[4], &layout("grid:2")).unwrap();
    let fixed = builder.constant("fixed", floats(&[4], &[0.0; 4]), &layout("tile:0")).unwrap();
    let before = builder.program().unwrap().cost().unwrap();

    assert!(builder.op(OpCall::new("TopK").input(&x).attribute("k", 5)).is_err());
    assert!(builder.op(OpCall::new("Neg").input(&x).algorithm("merge")).is_err());
    assert!(builder.in_row("copy", "Copy", |builder| builder.copy(&x, &fixed)).is_err());
    let mut set = ComputeSet::from_fn("unknown", |_, _| Err(Error::invalid("no idea")), |_| Ok(()));
    set.add(TileId::new(1), &[], std::slice::from_ref(&x));
    assert!(
        builder.execute(set).unwrap_err().to_string().contains("vertex 0 of `unknown` (tile 1)")
    );
    builder.begin_repeat(1 << 20).unwrap();
    builder.copy(&fixed, &x).unwrap();
    assert!(builder.begin_repeat(1 << 20).is_err() && builder.program().is_err());
    builder.abandon_loop().unwrap();
    assert_eq!(builder.finish().cost().unwrap(), before);
}

#[test]
fn a_program_is_explained_compared_and_gated() {
    let moved = |to: &str| {
        let mut builder = builder(4);
        let x = builder.input("x", floats(&[4], &[1.0; 4]), &layout("tile:0")).unwrap();
        let y = builder.variable("y", DType::F32, &[4], &layout(to)).unwrap();
        builder.in_row("move", "Copy", |builder| builder.copy(&x, &y)).unwrap();
        builder.output("y", &y).unwrap();
        Workload::from(builder.finish())
    };
    let [near, far] = ["tile:0", "grid:4"].map(moved);
    assert_eq!(far.tile_of("y").unwrap(), Array::new(&[4], &[0, 1, 2, 3]).unwrap());
    assert!(far.explain("y").unwrap().to_string().contains("written by `move`"));
    assert!(far.explain("move").unwrap().to_string().contains("12 bytes sent"));
    assert!(far.steps().unwrap().contains("Step 1"));
    let comparison = Comparison::of([("far", &far), ("near", &near)]).unwrap();
    assert_eq!(comparison.best().unwrap().0, ["near"]);

    let folder = Folder::new();
    let gate = Gate::new().baseline(folder.path("move.baseline.json"));
    gate.clone().update(true).check(&near).unwrap().assert_passed();
    assert!(gate.check(&near).unwrap().passed() && !gate.check(&far).unwrap().passed());
}
