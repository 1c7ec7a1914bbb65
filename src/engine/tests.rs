//! Programs built by hand, through the public API.

use crate::*;

/// Adds one to each element.
struct Increment;

impl Vertex for Increment {
    fn issues(&self, _: &[usize], _: &[usize]) -> u64 {
        100
    }

    fn run(&self, memory: &mut TileMemory<'_>) -> Result<()> {
        let x = memory.input::<i32>(0)?;
        for (y, x) in memory.output::<i32>(0)?.iter_mut().zip(x) {
            *y = x + 1;
        }
        Ok(())
    }
}

struct IsBelow(i32);

impl Vertex for IsBelow {
    fn issues(&self, _: &[usize], _: &[usize]) -> u64 {
        3
    }

    fn run(&self, memory: &mut TileMemory<'_>) -> Result<()> {
        memory.output(0)?[0] = memory.input::<i32>(0)?[0] < self.0;
        Ok(())
    }
}

fn counting_to(len: i32, layout: &str) -> (ProgramBuilder, Tensor) {
    let mut builder = ProgramBuilder::new(Target::default());
    let values = Array::new(&[len as usize], &(0..len).collect::<Vec<_>>()).unwrap();
    let x = builder.input("x", values, &layout.parse().unwrap()).unwrap();
    builder.output("x", &x).unwrap();
    (builder, x)
}

fn increment(builder: &mut ProgramBuilder, tile: usize, parts: &[Tensor]) -> Result<()> {
    let mut set = ComputeSet::new("increment", Increment);
    for part in parts.chunks(1) {
        set.add(TileId::new(tile), part, part);
    }
    builder.execute(set)
}

#[test]
fn seven_equal_vertices_take_twice_as_long_as_six() {
    let cycles = |vertices: usize| {
        let (mut builder, x) = counting_to(vertices as i32, "tile:0");
        let parts: Vec<_> = (0..vertices).map(|i| x.slice(0, i..i + 1).unwrap()).collect();
        increment(&mut builder, 0, &parts).unwrap();
        builder.finish().cost().unwrap().totals.cycles
    };
    assert_eq!((cycles(6), cycles(7)), (600, 1200));
}

#[test]
fn remote_operands_are_exchanged_in_and_out_on_every_trip() {
    let (mut builder, x) = counting_to(4, "tile:0");
    builder.repeat(5, |builder| increment(builder, 9, &[x])).unwrap();
    let program = builder.finish();
    let run = program.run().unwrap();
    assert_eq!(run.output("x").unwrap().to_vec::<i32>().unwrap(), [5, 6, 7, 8]);
    assert_eq!((run.profile().totals.supersteps, run.profile().tiles.bytes_received[9]), (10, 80));
    assert_eq!(&program.cost().unwrap(), run.profile());
}

#[test]
fn overlapping_writes_name_both_vertices_and_the_range() {
    let (mut builder, x) = counting_to(8, "grid:8");
    let parts = [x.slice(0, 0..6).unwrap(), x.slice(0, 4..8).unwrap()];
    assert_eq!(
        increment(&mut builder, 0, &parts).unwrap_err().to_string(),
        "vertex 0 of `increment` (tile 0) and vertex 1 of `increment` (tile 0) both write elements [4,6) of `x`"
    );
    assert!(builder.copy(&x, &x.slice(0, 0..1).unwrap().broadcast(&[8]).unwrap()).is_err());
}

#[test]
fn a_copy_within_one_variable_reads_the_old_values() {
    let (mut builder, x) = counting_to(5, "grid:2");
    builder.copy(&x.reverse(0).unwrap(), &x).unwrap();
    let run = builder.finish().run().unwrap();
    assert_eq!(run.output("x").unwrap().to_vec::<i32>().unwrap(), [4, 3, 2, 1, 0]);
}

#[test]
fn a_while_loop_follows_its_values_up_to_its_limit() {
    let program = |limit| {
        let (mut builder, x) = counting_to(1, "tile:0");
        let test = |builder: &mut ProgramBuilder| {
            let flag = builder.variable("flag", DType::Bool, &[], &"tile:0".parse()?)?;
            let mut set = ComputeSet::new("test", IsBelow(7));
            set.add(TileId::new(0), std::slice::from_ref(&x), std::slice::from_ref(&flag));
            builder.execute(set).map(|()| flag)
        };
        builder
            .repeat_while("counting", limit, test, |b| increment(b, 0, std::slice::from_ref(&x)))
            .unwrap();
        builder.finish()
    };
    assert_eq!(program(7).run().unwrap().output("x").unwrap().to_vec::<i32>().unwrap(), [7]);
    assert_eq!(program(6).run().unwrap_err().kind(), ErrorKind::Limit);
    assert_eq!(program(7).cost().unwrap_err().kind(), ErrorKind::NeedsValues);
}

/// The fullest tile's bytes, less its reserve and its vertex and control code.
fn data_bytes(memory: &crate::profile::Memory) -> u64 {
    memory.max_tile_bytes - memory.by_kind.reserve - memory.by_kind.code
}

#[test]
fn a_temporary_dies_at_its_last_use() {
    let mut builder = ProgramBuilder::new(Target::default());
    let mut last = builder.variable("v", DType::F32, &[1000], &"tile:3".parse().unwrap()).unwrap();
    for _ in 0..5 {
        let next = builder.variable_like("next", &last).unwrap();
        builder.copy(&last, &next).unwrap();
        last = next;
    }
    let memory = builder.finish().cost().unwrap().memory;
    assert_eq!((memory.peak.tile, data_bytes(&memory)), (TileId::new(3), 2 * 4000));
}

#[test]
fn a_replicated_constant_that_does_not_fit_is_named() {
    let mut builder = ProgramBuilder::new(Target::default());
    let table =
        builder.variable("table", DType::F32, &[249_500], &"linear".parse().unwrap()).unwrap();
    let copies =
        builder.variable("copies", DType::F32, &[250, 249_500], &"grid:250x1".parse().unwrap());
    builder.copy(&table.broadcast(&[250, 249_500]).unwrap(), &copies.unwrap()).unwrap();
    let memory = builder.finish().cost().unwrap().memory;
    let largest = &memory.peak.largest[0];
    assert_eq!(
        (memory.fits, &*largest.name, largest.bytes, largest.replicated),
        (false, "copies", 998_000, true)
    );
}

#[test]
fn a_tensor_of_another_program_is_refused() {
    let (mut builder, x) = counting_to(4, "tile:0");
    let (_, stranger) = counting_to(4, "tile:0");
    assert!(builder.copy(&stranger, &x).unwrap_err().to_string().contains("another program"));
    assert!(Tensor::concat(&[x, stranger], 0).is_err());
}

#[test]
fn interleaved_writes_do_not_overlap() {
    let (mut builder, x) = counting_to(9, "grid:2");
    let from = |first: usize, step| x.slice(0, first..9).unwrap().step_by(0, step).unwrap();
    increment(&mut builder, 0, &[from(0, 2), from(1, 2)]).unwrap();
    let error = increment(&mut builder, 0, &[from(1, 2), from(0, 3)]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OverlappingWrites);
    let run = builder.finish().run().unwrap();
    assert_eq!(run.output("x").unwrap().to_vec::<i32>().unwrap(), (1..10).collect::<Vec<_>>());
}

#[test]
fn an_op_that_is_begun_again_keeps_its_one_row() {
    let (mut builder, x) = counting_to(1, "tile:0");
    for name in ["a", "b", "a"] {
        builder.begin_op(name);
        increment(&mut builder, 0, std::slice::from_ref(&x)).unwrap();
    }
    let ops = builder.finish().cost().unwrap().ops;
    assert_eq!(ops.iter().map(|op| op.counts.cycles).collect::<Vec<_>>(), [1200, 600]);
}

#[test]
fn a_loop_that_is_refused_leaves_nothing_behind() {
    let (mut builder, x) = counting_to(4, "tile:0");
    let inner = |b: &mut ProgramBuilder| b.repeat(1 << 20, |b| increment(b, 9, &[x]));
    assert_eq!(builder.repeat(1 << 20, inner).unwrap_err().kind(), ErrorKind::Limit);
    let profile = builder.finish().cost().unwrap();
    assert_eq!((profile.memory.max_tile_bytes, profile.ops.len()), (2048 + 16, 0));
    assert_eq!((&*profile.inputs[0].name, &*profile.inputs[0].layout), ("x", "tile:0"));
}

#[test]
fn results_that_stay_on_their_tile_take_memory_once() {
    let (mut builder, x) = counting_to(1000, "tile:0");
    increment(&mut builder, 0, std::slice::from_ref(&x)).unwrap();
    assert_eq!(data_bytes(&builder.finish().cost().unwrap().memory), 4000);
}

#[test]
fn a_loops_temporaries_start_afresh_and_die_inside_it() {
    let (mut builder, x) = counting_to(1000, "tile:0");
    let mapping = x.mapping().unwrap();
    let body = |builder: &mut ProgramBuilder| {
        for _ in 0..3 {
            let zeros = builder.allocate("zeros", DType::I32, &mapping);
            increment(builder, 0, std::slice::from_ref(&zeros))?;
            builder.copy(&zeros, &x)?;
        }
        Ok(())
    };
    builder.repeat(5, body).unwrap();
    let run = builder.finish().run().unwrap();
    assert_eq!(run.output("x").unwrap().to_vec::<i32>().unwrap(), [1; 1000]);
    assert_eq!(data_bytes(&run.profile().memory), 2 * 4000);
}

#[test]
fn a_pipelines_round_lasts_as_long_as_its_slowest_stage() {
    let target = Target::default().with_tiles(1).unwrap().with_ipus(2).unwrap();
    let batches = crate::program::Batches { pipeline: Some(5), ..Default::default() };
    let mut builder = ProgramBuilder::with_cache(
        crate::program::Cache::new(target).into(),
        batches,
        Default::default(),
    );
    builder.open_pipeline();

    for ipu in 0..2 {
        let x = builder
            .variable("x", DType::I32, &[1], &format!("tile:{ipu}").parse().unwrap())
            .unwrap();
        builder.begin_stage(ipu);
        builder
            .repeat(3 + ipu as u64, |builder| increment(builder, ipu, std::slice::from_ref(&x)))
            .unwrap();
        builder.end_stage(Vec::new());
    }
    builder.close_pipeline().unwrap();
    let profile = builder.finish().cost().unwrap();
    assert_eq!(
        (profile.totals.cycles, profile.schedule.elapsed_cycles),
        (35 * 600, (3 + 5 * 4) * 600)
    );
}

#[test]
fn a_resident_operand_is_received_again_only_after_its_source_changes() {
    for (changes, received, last) in [(false, 16, [1, 2, 3, 4]), (true, 32, [2, 3, 4, 5])] {
        let (mut builder, x) = counting_to(4, "tile:0");
        let add_one_on_another_tile = |builder: &mut ProgramBuilder| {
            let y = builder.variable("y", DType::I32, &[4], &"tile:1".parse().unwrap()).unwrap();
            let mut set = ComputeSet::new("increment", Increment);
            set.add(TileId::new(1), std::slice::from_ref(&x), std::slice::from_ref(&y));
            builder.execute(set).unwrap();
            y
        };
        add_one_on_another_tile(&mut builder);
        if changes {
            increment(&mut builder, 0, std::slice::from_ref(&x)).unwrap();
        }
        let y = add_one_on_another_tile(&mut builder);
        builder.output("y", &y).unwrap();
        let mut program = builder.finish();
        program.make_resident(&(0..program.steps.len()).collect()).unwrap();
        let run = program.run().unwrap();
        assert_eq!(run.output("y").unwrap().to_vec::<i32>().unwrap(), last);
        assert_eq!(run.profile().totals.bytes_received, received);
    }
}
