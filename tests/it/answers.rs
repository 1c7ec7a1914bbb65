//! Answers about a whole model: groups, memory by kind, comparisons and advice.

use ipusim::DType::F32;
use ipusim::profile::{By, Counts};
use ipusim::{Simulation, Sweep};

use crate::common::Scenario;

fn network(layers: usize) -> Scenario {
    (0..layers).fold(Scenario::default().input("t0", F32, &[8, 32]), |model, at| {
        let [x, w, p] = ["t", "w", "p"].map(|letter| format!("{letter}{at}"));
        let y = format!("t{}", at + 1);
        let name = |op: &str| format!("name = '/net/block.{at}/mlp/{op}'");
        let model = model.weight(&w, F32, &[32, 32]).op("MatMul", &[&x, &w], &[&p], &name("fc"));
        model.op("Tanh", &[&p], &[&y], &name("act"))
    })
}

#[test]
fn groups_add_up_and_hold_the_backward_pass() {
    let profile = network(3).load().tiles(8).train("adam").cost().unwrap();
    for (by, names) in [("module:1", 1), ("module", 3), ("module:9", 3), ("op", profile.ops.len())]
    {
        let groups = profile.grouped(by.parse().unwrap());
        assert_eq!(groups.len(), names, "{by}: {groups:?}");
        assert_eq!(groups.iter().map(|group| group.counts).sum::<Counts>(), profile.totals);
        assert!(groups.is_sorted_by(|a, b| a.counts.cycles >= b.counts.cycles));
    }
    // No gradient goes to the input.
    assert_eq!(profile.totals.macs, 8 * 8 * 32 * 32);
    let products =
        &profile.grouped(By::Type).into_iter().find(|group| group.name == "MatMul").unwrap();
    let peak = 8 * 16 * products.counts.cycles;
    assert_eq!(products.share_of_peak, products.counts.macs as f64 / peak as f64);
    assert!("module:0".parse::<By>().is_err());
}

#[test]
fn memory_and_the_hosts_bytes_add_up() {
    let profile = network(12).load().tiles(1).train("adam").pipeline(3).cost().unwrap();
    let memory = &profile.memory;
    let kinds = profile.memory.by_kind;
    let host = &profile.host;
    assert_eq!(
        memory.peak.largest.iter().map(|held| held.bytes).sum::<u64>(),
        memory.max_tile_bytes
    );
    let others =
        kinds.activations + kinds.scratch + kinds.exchange_code + kinds.code + kinds.reserve;
    assert_eq!(kinds.weights + kinds.optimizer + others, memory.max_tile_bytes);
    assert_eq!(kinds.weights, 12 * 32 * 32 * 4);
    assert_eq!(kinds.reserve, 2048);
    // Beside the two moments lie the two numbers from which their corrections follow.
    assert_eq!(kinds.optimizer, (2 * 12 * 32 * 32 + 2) * 4);
    assert_eq!(
        host.tensors.iter().map(|tensor| tensor.bytes).sum::<u64>(),
        host.bytes_in + host.bytes_out
    );
}

#[test]
fn a_long_table_leads_with_what_costs_most() {
    let text = network(30).load().tiles(8).cost().unwrap().summary("long");
    let rows: Vec<_> = text.lines().filter(|line| line.starts_with("/net")).collect();
    assert_eq!(rows.len(), 3, "{text}");
    assert!(rows[0].contains("MatMul ×29") && rows[1].contains("Tanh ×30"), "{text}");
}

#[test]
fn unequal_clocks_are_ranked_by_time() {
    let sweep = Sweep::new([network(1).load().tiles(8)]).vary("target", ["mk2", "bow"]).unwrap();
    let comparison = sweep.cost().unwrap();
    let cycles: Vec<_> = comparison.runs().map(|(_, run)| run.totals.cycles).collect();
    let (best_levels, _) = comparison.best().unwrap();
    assert_eq!(cycles[0], cycles[1]);
    assert_eq!(best_levels, ["bow"]);
    assert!(comparison.to_string().contains("least time"));
}

/// Each piece, typed as options, must give its figures.
fn assert_holds(simulation: &Simulation) -> Vec<String> {
    let pieces = simulation.advise().unwrap();
    for piece in &pieces {
        let mut changed = simulation.clone();
        let mut words = piece.options.iter().peekable();
        while let Some(option) = words.next() {
            let value = words.next_if(|word| !word.starts_with("--")).map_or("on", String::as_str);
            changed = changed.set(&option[2..], value).unwrap();
        }
        let after = changed.cost().unwrap();
        assert!(after.memory.fits, "{}", piece.text);
        assert_eq!(
            (after.totals.cycles, after.memory.max_tile_bytes),
            (piece.cycles, piece.max_tile_bytes)
        );
    }
    pieces.into_iter().map(|piece| piece.text).collect()
}

#[test]
fn advice_gives_what_it_promises() {
    assert!(
        assert_holds(&network(4).load().tiles(16)).iter().any(|text| text.contains("resident"))
    );

    let piled = Scenario::default().input("x", F32, &[400_000]).op("Relu", &["x"], &["y"], "");
    let advice = assert_holds(&piled.load().tiles(16).layout("x", "tile:7".parse().unwrap()));
    assert!(advice[0].contains("in place of `--layout x=tile:7` fits"), "{advice:?}");

    let sharded = assert_holds(&network(200).load().tiles(1));
    assert!(sharded.iter().any(|text| text.contains("--ipus 2 --shard")), "{sharded:?}");
}

#[test]
fn nothing_is_advised_that_does_not_fit() {
    let huge = Scenario::default().input("x", F32, &[1 << 26]).op("Relu", &["x"], &["y"], "");
    assert_eq!(huge.load().tiles(1).advise().unwrap(), []);
}
