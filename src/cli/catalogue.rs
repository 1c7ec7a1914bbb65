//! What is supported: ops, their algorithms, and targets.

use serde_json::json;

use crate::ops::{
    Algorithm, GRAPHCORE, Lowering, MICROSOFT, OpType, algorithm_types, algorithms_of, op_types,
};
use crate::report::algorithms::about;
use crate::report::format::{bytes, count, wrapped};
use crate::report::table::Table;
use crate::tiles::Target;

pub(super) fn ops() -> String {
    let mut text = String::new();
    for family in op_types().collect::<Vec<_>>().chunk_by(|a, b| a.family == b.family) {
        let name = |op: &&OpType| {
            let expands = if op.lowering == Lowering::Expands { "*" } else { "" };
            let domain = match op.domain {
                GRAPHCORE => "†",
                MICROSOFT => "‡",
                _ => "",
            };
            format!("{}{expands}{domain}", op.name)
        };
        let names: Vec<String> = family.iter().map(name).collect();
        text += &wrapped(&format!("{:<17} {}", family[0].family, names.join(" ")), &" ".repeat(18));
    }
    let mut table = Table::new(["Op", "Algorithm", "", "What it is"]);
    for op_type in algorithm_types() {
        for (index, algorithm) in algorithms_of(op_type).iter().enumerate() {
            let mut marks = Vec::new();
            if index == 0 {
                marks.push("default");
            }
            if algorithm.is_vendors() {
                marks.push("vendor");
            }
            table.row([
                if index == 0 { op_type } else { "" },
                algorithm.name(),
                &marks.join(", "),
                about(*algorithm),
            ]);
        }
    }
    format!(
        "{text}\n* Expands into other ops. The rest have a kernel, or are views or constants.\n\
         † In the domain {GRAPHCORE}, and ‡ in {MICROSOFT}; the others are ai.onnx, at any opset.\n\n{table}\n\
         `vendor` marks what Graphcore's current release runs. Choose with --algo OP=ALGORITHM.\n"
    )
}

pub(super) fn ops_json() -> serde_json::Value {
    let describe = |(index, &algorithm): (usize, &Algorithm)| {
        json!({
            "name": algorithm.name(),
            "default": index == 0,
            "vendor": algorithm.is_vendors(),
            "about": about(algorithm),
        })
    };
    let mut ops = Vec::new();
    for op in op_types() {
        let algorithms: Vec<_> = algorithms_of(op.name).iter().enumerate().map(describe).collect();
        ops.push(json!({
            "type": op.name,
            "domain": if op.domain.is_empty() { "ai.onnx" } else { op.domain },
            "lowering": op.lowering,
            "algorithms": algorithms,
        }));
    }
    json!({"format": 1, "ops": ops})
}

pub(super) fn targets() -> String {
    let mut table = Table::new([
        "Target",
        ">Tiles",
        ">Memory a tile",
        ">Clock",
        ">Sync cycles",
        ">f32 MACs a tile cycle",
    ]);
    for target in Target::NAMES.iter().flat_map(|name| Target::named(name)) {
        let clock = format!("{} GHz", target.clock_hz as f64 / 1e9);
        let [tiles, sync, macs] =
            [target.tiles as u64, target.sync_cycles, target.amp_f32_macs].map(count);
        table.row([&target.name, &tiles, &bytes(target.tile_bytes), &clock, &sync, &macs]);
    }
    format!(
        "{table}\nThe default is mk2. `ipusim targets mk2 > mine.toml` writes one to edit and pass to --target.\n"
    )
}
