//! Runs wasm-bindgen as a library. That builds much sooner than its command, and one lock file keeps its
//! version equal to the simulator's.

use anyhow::{Result, bail};
use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<()> {
    let words: Vec<_> = std::env::args_os().collect();
    let [_, module, folder] = &words[..] else { bail!("usage: ipusim-bindgen MODULE.wasm FOLDER") };
    Bindgen::new()
        .input_path(module)
        .out_name("simulator")
        .web(true)?
        .typescript(true)
        .generate(folder)
}
