//! Builds a program by hand: sums the columns of a table with a vertex of our own.
//!
//!     cargo run --release --example custom_vertex

use ipusim::{
    Array, ComputeSet, DType, ProgramBuilder, Result, Target, TileId, TileMemory, Vertex,
};

const ROWS: usize = 256;
const COLUMNS: usize = 4;

/// Adds up its input.
struct Sum;

impl Vertex for Sum {
    fn issues(&self, inputs: &[usize], _outputs: &[usize]) -> u64 {
        // Ten to set up, then one for each vector of two floats.
        10 + inputs[0].div_ceil(2) as u64
    }

    fn run(&self, memory: &mut TileMemory<'_>) -> Result<()> {
        memory.output::<f32>(0)?[0] = memory.input::<f32>(0)?.iter().sum();
        Ok(())
    }
}

fn main() -> Result<()> {
    let values: Vec<f32> = (0..ROWS * COLUMNS).map(|at| (at % COLUMNS) as f32).collect();
    let mut builder = ProgramBuilder::new(Target::named("mk2")?);
    let x = builder.input("x", Array::new(&[ROWS, COLUMNS], &values)?, &"linear".parse()?)?;

    // The exchange follows from the two views: nobody writes its messages or its cost.
    builder.begin_op("transpose");
    let columns = builder.variable("columns", DType::F32, &[COLUMNS, ROWS], &"rows:1".parse()?)?;
    builder.copy(&x.permute(&[1, 0])?, &columns)?;

    // Each vertex goes where its column now lies, so only the sums travel.
    builder.begin_op("sum");
    let sums = builder.variable("sums", DType::F32, &[COLUMNS], &"tile:0".parse()?)?;
    let mut set = ComputeSet::new("sum", Sum);
    for at in 0..COLUMNS {
        let column = columns.slice(0, at..at + 1)?;
        let sum = sums.slice(0, at..at + 1)?;
        set.add(TileId::new(at), &[column], &[sum]);
    }
    builder.execute(set)?;
    builder.output("sums", &sums)?;

    let run = builder.finish().run()?;
    println!("sums {:?}", run.output("sums")?.to_vec::<f32>()?);
    for op in &run.profile().ops {
        let cycles = op.counts.cycles;
        let bytes = op.counts.bytes_received;
        println!("{}: {cycles} estimated cycles, {bytes} bytes received", op.name);
    }
    Ok(())
}
