//! Loads a model, sorts values of our own with it, and costs it under several layouts.
//!
//!     cargo run --release --example profile_model

use ipusim::{Array, Result, Simulation};

fn main() -> Result<()> {
    // An ONNX file loads the same way.
    let sort = Simulation::load(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/sort.toml"))?;

    let x = Array::new(&[3, 2], &[3.0f32, 10.0, 1.0, 30.0, 2.0, 20.0])?;
    let run = sort.clone().dim("rows", 3).dim("columns", 2).input("x", x).run()?;
    println!("values  {:?}", run.output("values")?.to_vec::<f32>()?);
    println!("indices {:?}\n", run.output("indices")?.to_vec::<i32>()?);

    println!("{:<12} {:>16} {:>16}", "Layout", "Estimated cycles", "Bytes received");
    for layout in ["linear", "axis-last:0", "rows:0"] {
        let totals = sort.clone().layout("x", layout.parse()?).cost()?.totals;
        println!("{layout:<12} {:>16} {:>16}", totals.cycles, totals.bytes_received);
    }
    Ok(())
}
