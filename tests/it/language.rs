//! A cache of a fixed size gives what a growing one does, and state carries over wherever it lies.

use ipusim::{Array, DType, Simulation};
use rand::RngExt;
use rand_pcg::Pcg64;

use crate::common::{Scenario, pick, seeded};

const WORDS: usize = 24;
const WIDTH: usize = 16;
const CONTEXT: usize = 12;

/// How the model learns where its tokens are.
#[derive(Clone, Copy, PartialEq)]
enum Places {
    Input,
    /// From the length of the past, which a fixed size changes.
    Shape,
}

/// One layer, written out as PyTorch's exporter would: two heads share a cache, and a token sees the last
/// `window` tokens.
fn decoder(window: usize, places: Places) -> Simulation {
    let inputs = String::from(
        "outputs = ['logits', 'present.0.key', 'present.0.value']
[inputs]
input_ids = { dtype = 'i64', shape = ['batch', 'new'] }
position_ids = { dtype = 'i64', shape = ['batch', 'new'] }
attention_mask = { dtype = 'bool', shape = ['batch', 'past + new'] }
'past_key_values.0.key' = { dtype = 'f32', shape = ['batch', 1, 'past', 8] }
'past_key_values.0.value' = { dtype = 'f32', shape = ['batch', 1, 'past', 8] }
",
    );
    let constant = |value: usize| format!("value_int = {value}");
    let positions = if places == Places::Input { "position_ids" } else { "queries" };
    let model = Scenario::default()
        .weight("words", DType::F32, &[WORDS, WIDTH])
        .weight("places", DType::F32, &[CONTEXT, WIDTH])
        .weight("wq", DType::F32, &[WIDTH, WIDTH])
        .weight("wk", DType::F32, &[WIDTH, 8])
        .weight("wv", DType::F32, &[WIDTH, 8])
        .op("Constant", &[], &["zero"], &constant(0))
        .op("Constant", &[], &["one"], &constant(1))
        .op("Constant", &[], &["two"], &constant(2))
        .op("Constant", &[], &["window"], &constant(window))
        .op("Shape", &["past_key_values.0.key"], &["past_shape"], "")
        .op("Gather", &["past_shape", "two"], &["before"], "")
        .op("Shape", &["attention_mask"], &["mask_shape"], "")
        .op("Gather", &["mask_shape", "one"], &["total"], "")
        .op("Range", &["before", "total", "one"], &["queries"], "")
        .op("Range", &["zero", "total", "one"], &["keys"], "")
        .op("Unsqueeze", &["queries"], &["column"], "axes = [1]")
        .op("Sub", &["column", "keys"], &["age"], "")
        .op("GreaterOrEqual", &["age", "zero"], &["is_past"], "")
        .op("Less", &["age", "window"], &["is_near"], "")
        .op("And", &["is_past", "is_near"], &["is_seen"], "")
        .op("Unsqueeze", &["attention_mask"], &["is_token"], "axes = [1, 2]")
        .op("And", &["is_seen", "is_token"], &["mask"], "")
        .op("Gather", &["words", "input_ids"], &["word"], "")
        .op("Gather", &["places", positions], &["place"], "")
        .op("Add", &["word", "place"], &["x"], "")
        .op("MatMul", &["x", "wq"], &["q"], "")
        .op("MatMul", &["x", "wk"], &["k"], "")
        .op("MatMul", &["x", "wv"], &["v"], "")
        .op(
            "Attention",
            &["q", "k", "v", "mask", "past_key_values.0.key", "past_key_values.0.value"],
            &["y", "present.0.key", "present.0.value"],
            "q_num_heads = 2\nkv_num_heads = 1",
        )
        .op("Transpose", &["words"], &["head"], "")
        .op("MatMul", &["y", "head"], &["logits"], "");
    Simulation::from_scenario("decoder", &(inputs + model.text())).unwrap().tiles(6)
}

/// The greedy tokens of one prompt, from whole passes with no past. It gives none if any is a near tie.
fn plainly(model: &Simulation, prompt: &[i64], count: usize) -> Option<Vec<i64>> {
    let mut tokens = prompt.to_vec();
    for _ in 0..count {
        let length = tokens.len();
        let run = model
            .clone()
            .dim("past", 0)
            .input("input_ids", Array::new(&[1, length], &tokens).unwrap())
            .input(
                "position_ids",
                Array::new(&[1, length], &Vec::from_iter(0..length as i64)).unwrap(),
            )
            .input("attention_mask", Array::new(&[1, length], &vec![true; length]).unwrap())
            .run()
            .unwrap();
        let logits = run.output("logits").unwrap().to_vec::<f32>().unwrap();
        let mut ranked: Vec<_> = logits[(length - 1) * WORDS..].iter().zip(0..).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(a.0));
        if ranked[0].0 - ranked[1].0 < 1e-3 {
            return None;
        }
        tokens.push(ranked[0].1);
    }
    Some(tokens.split_off(prompt.len()))
}

/// It also gives the micro-batches of all replicas.
fn deployed(rng: &mut Pcg64, mut model: Simulation) -> (Simulation, usize) {
    let span = pick(rng, &[1, 1, 2, 3]);
    let stages = pick(rng, &[1, 2]);
    let replicas = pick(rng, &[1, 2]);
    let micro_batches = pick(rng, &[None, None, Some(1), Some(3)]);
    model = model.ipus(span * stages * replicas).tensor_parallel(span).fuse(rng.random());
    if replicas > 1 {
        model = model.replicas(replicas);
    }
    if let Some(count) = micro_batches {
        model = model.pipeline(count);
    }
    if span == 1 && rng.random() {
        model = model.io_tiles(1);
    }
    (model, replicas * micro_batches.unwrap_or(1))
}

#[test]
fn generating_gives_the_tokens_of_whole_passes_under_every_deployment() {
    let mut compared = 0;
    for seed in 0..30 {
        let rng = &mut seeded(seed);
        let model = decoder(pick(rng, &[2, 5, CONTEXT]), Places::Input).seed(seed);
        let (served, groups) = deployed(rng, model.clone().context(CONTEXT));
        let length = rng.random_range(1..5);
        let count = pick(rng, &[1, 2, CONTEXT + 1 - length]);
        let rows = groups * rng.random_range(1..3);
        let prompts: Vec<i64> =
            (0..rows * length).map(|_| rng.random_range(0..WORDS as i64)).collect();
        let generated = served.generate(&Array::new(&[rows, length], &prompts).unwrap(), count);
        let tokens =
            generated.unwrap_or_else(|error| panic!("seed {seed}: {error}")).tokens.unwrap();
        let row = rng.random_range(0..rows);
        if let Some(want) = plainly(&model, &prompts[row * length..][..length], count) {
            assert_eq!(tokens[row], want, "seed {seed}");
            compared += 1;
        }
    }
    assert!(compared >= 25);
}

#[test]
fn a_model_that_a_fixed_size_would_change_is_refused() {
    let error = decoder(CONTEXT, Places::Shape).context(CONTEXT).cost().unwrap_err().to_string();
    assert!(error.contains("follows from the length of the past"), "{error}");
    let model = decoder(CONTEXT, Places::Input);
    for (simulation, cause) in [
        (model.clone().context(CONTEXT).iterations(CONTEXT + 1), "cannot hold 13 tokens"),
        (model.clone().context(CONTEXT).dim("past", 3), "leave out its --dim"),
        (model.clone().context(CONTEXT).train("sgd"), "cannot be trained"),
        (model.clone().batch(2), "add --context"),
        (
            model.clone().offload("state").dim("batch", 1).dim("new", 1).dim("past", 1),
            "needs --state",
        ),
        (
            model
                .state("past_key_values.*", "present.*")
                .dim("batch", 1)
                .dim("new", 1)
                .dim("past", 1),
            "use --context",
        ),
        (Simulation::load("examples/layers.toml").unwrap().context(8), "no input `input_ids`"),
    ] {
        let error = simulation.cost().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

fn example() -> Simulation {
    Simulation::load("examples/decoder.toml").unwrap()
}

#[test]
fn a_cache_lies_evenly_on_the_tiles_and_never_crosses_to_the_host() {
    let cache = 2 * 4 * 256 * 64 * 4;
    let one = example().cost().unwrap();
    assert_eq!(one.memory.by_kind.state, cache / 64);
    assert_eq!((one.host.bytes_in, one.host.bytes_out), (8, 1024 * 4));
    let three = example().pipeline(3).cost().unwrap();
    assert!((3..=4).contains(&(three.memory.by_kind.state / (cache / 64))));
    let away = example().pipeline(3).offload("state").cost().unwrap();
    assert_eq!((away.memory.remote_bytes, away.totals.bytes_streamed), (3 * cache, 2 * 3 * cache));
}

#[test]
fn both_passes_find_the_weights_and_the_cache_in_one_place() {
    let served = example().generation_cost(64).unwrap();
    let tiles = |profile: &ipusim::Profile| -> Vec<_> {
        profile
            .inputs
            .iter()
            .filter(|input| input.is_weight)
            .map(|input| input.tiles_used)
            .collect()
    };
    assert_eq!(tiles(&served.prefill), tiles(&served.decode));
    assert!(served.max_tile_bytes > served.prefill.memory.max_tile_bytes);
    assert_eq!(served.prefill.host.bytes_out, served.decode.host.bytes_out);
}

#[test]
fn fit_finds_the_longest_context_and_the_largest_batch() {
    let longest = example().tiles(8).largest("context").unwrap().value.unwrap();
    assert!(example().tiles(8).context(longest).memory_share(0.075).cost().unwrap().memory.fits);
    assert!(!example().tiles(8).context(2 * longest).cost().unwrap().memory.fits);
    assert!(example().tiles(8).largest("batch").unwrap().value.is_some_and(|batch| batch > 1));
}

#[test]
fn each_micro_batch_of_each_replica_carries_its_own_state() {
    const LEN: usize = 1024;
    // The two states change places, and one gains the input.
    let model = Scenario::default()
        .input("x", DType::I32, &[LEN])
        .input("old_a", DType::I32, &[LEN])
        .input("old_b", DType::I32, &[LEN])
        .input("old_sum", DType::I32, &[LEN])
        .op("Add", &["old_sum", "x"], &["new_sum"], "")
        .op("Identity", &["old_a"], &["new_b"], "")
        .op("Add", &["old_b", "new_sum"], &["new_a"], "")
        .op("Neg", &["new_a"], &["y"], "")
        .outputs(&["y", "new_a", "new_b", "new_sum"])
        .load()
        .tiles(3)
        .state("old_*", "new_*");
    for seed in 0..30 {
        let rng = &mut seeded(seed);
        let (mut simulation, groups) = deployed(rng, model.clone().iterations(4));
        if rng.random() {
            simulation = simulation.offload("state");
        }
        let x: Vec<i32> = (0..4 * groups * LEN).map(|_| rng.random_range(-9..9)).collect();
        let simulation = simulation.input("x", Array::new(&[4 * groups, LEN], &x).unwrap());
        let run = simulation.run().unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert!(simulation.cost().unwrap() == *run.profile(), "seed {seed}: cost-only differs");

        let mut states = vec![[0; 3]; groups * LEN];
        let mut want = Vec::new();
        for (at, x) in x.iter().enumerate() {
            let [a, b, sum] = &mut states[at % (groups * LEN)];
            *sum += x;
            (*a, *b) = (*b + *sum, *a);
            want.push(-*a);
        }
        assert_eq!(run.output("y").unwrap().to_vec::<i32>().unwrap(), want, "seed {seed}");
        let last: Vec<_> = states.iter().map(|&[_, b, _]| b).collect();
        assert_eq!(run.output("new_b").unwrap().to_vec::<i32>().unwrap(), last, "seed {seed}");
        assert_eq!(run.profile().host.tensors.len(), 2);
    }
}

#[test]
fn a_pair_of_products_that_spans_ipus_gathers_once_and_sums_once() {
    let (rows, width) = (64, 512);
    let model = Simulation::load("examples/layers.toml").unwrap().output("p1");
    let (one, four) = (model.cost().unwrap(), model.tensor_parallel(4).cost().unwrap());
    // The input is multicast, and each IPU sends three quarters of its partial result.
    assert_eq!(four.totals.bytes_between_ipus, (1 + 3) * rows * width * 4);
    assert!(3 * four.schedule.elapsed_cycles < 2 * one.schedule.elapsed_cycles);
    assert!(3 * four.memory.by_kind.weights < one.memory.by_kind.weights);
}

#[test]
fn a_table_that_a_head_on_another_ipu_shares_lies_as_its_lookup_wants() {
    let lookup = |table: &str| {
        let model = Scenario::default()
            .input("ids", DType::I32, &[64])
            .weight("words", DType::F16, &[8192, 256])
            .weight("own", DType::F16, &[8192, 256])
            .op("Gather", &["words", "ids"], &["x"], "")
            .op("Gemm", &["x", table], &["y"], "transB = 1");
        let model = model.load().tiles(256).ipus(2).place("Gather", "ipu:0").place("Gemm", "ipu:1");
        model.cost().unwrap().op("Gather:x").unwrap().counts.cycles
    };
    assert_eq!(lookup("words"), lookup("own"));
}

#[test]
fn a_cache_stays_on_the_ipus_of_its_heads() {
    let crossing = |context| {
        example().context(context).tensor_parallel(2).cost().unwrap().totals.bytes_between_ipus
    };
    // A longer context adds 2 KiB of cache for each token, and only its mask may cross.
    assert!(crossing(1024) - crossing(512) < 512 * 64);
}

#[test]
fn a_context_beyond_the_table_of_positions_is_refused() {
    assert!(example().context(4096).cost().is_ok());
    assert!(example().context(4097).cost().unwrap_err().to_string().contains("4096 positions"));
}

#[test]
fn a_table_that_the_head_shares_costs_that_product_nothing() {
    let head = |table: &str| {
        let model = Scenario::default()
            .input("ids", DType::I32, &[1])
            .weight("words", DType::F16, &[8192, 256])
            .weight("own", DType::F16, &[8192, 256])
            .op("Gather", &["words", "ids"], &["x"], "")
            .op("Gemm", &["x", table], &["y"], "transB = 1");
        model.load().tiles(256).cost().unwrap().op("Gemm:y").unwrap().counts.cycles
    };
    assert_eq!(head("words"), head("own"));
}
