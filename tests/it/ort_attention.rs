//! onnxruntime's attention ops against one-element-at-a-time versions.

use ipusim::{Array, DType};
use rand::RngExt;

use crate::common::{Scenario, pick, rounds, seeded};
use crate::single::{Single, array, assert_near, dot, drawn, numbers, product, random, rows, sum};

const BATCH: usize = 2;
const SIZE: usize = 4;

/// The values, weighted by the softmax of their logits. `sink` is one more logit, with no value.
fn weighted(logits: &[f64], sink: f64, values: &[Vec<f64>]) -> Vec<f64> {
    let total = sink.exp() + logits.iter().map(|logit| logit.exp()).sum::<f64>();
    let weights = logits.iter().map(|logit| if total > 0.0 { logit.exp() / total } else { 0.0 });
    product(&[weights.collect()], values)
}

fn turned(head: &[f64], cos: &[f64], sin: &[f64], is_interleaved: bool) -> Vec<f64> {
    let mut result = head.to_vec();
    for pair in 0..cos.len() {
        let (a, b) =
            if is_interleaved { (2 * pair, 2 * pair + 1) } else { (pair, pair + cos.len()) };
        result[a] = head[a] * cos[pair] - head[b] * sin[pair];
        result[b] = head[b] * cos[pair] + head[a] * sin[pair];
    }
    result
}

#[test]
fn grouped_attention_writes_its_cache_and_sees_what_it_should() {
    const HEADS: usize = 4;
    const KEY_HEADS: usize = 2;
    for seed in 0..60 * rounds() {
        let rng = &mut seeded(seed);
        let tokens = pick(rng, &[1, 1, 3]);
        let total = tokens + pick(rng, &[0, 2, 4]);
        let held = pick(rng, &[total - tokens, total, total + 2]);
        let is_prompt = tokens == total;
        let least = if is_prompt { 0 } else { tokens - 1 };
        let lasts: Vec<usize> = (0..BATCH).map(|_| rng.random_range(least..total)).collect();
        let [is_packed, rotates, is_interleaved, has_positions, has_bias, has_sinks] =
            rng.random::<[bool; 6]>();
        let window = pick(rng, &[-1, -1, 2]);
        let is_causal = window > 0 || rng.random_ratio(3, 4);
        let cap = pick(rng, &[0.0, 0.7]);
        let pairs = pick(rng, &[1, 2]);

        let all_heads = HEADS + 2 * KEY_HEADS;
        let packed = random(rng, &[BATCH, tokens, all_heads * SIZE]);
        let past = [(); 2].map(|()| random(rng, &[BATCH, KEY_HEADS, held, SIZE]));
        let [cos, sin] = [(); 2].map(|()| random(rng, &[9, pairs]));
        let positions = drawn(&[BATCH, tokens], || rng.random_range(0..6i64));
        let bias = random(rng, &[1, HEADS, tokens, total]);
        let sinks = random(rng, &[HEADS]);
        let attributes = format!(
            "num_heads = {HEADS}; kv_num_heads = {KEY_HEADS}; do_rotary = {rotates}; softcap = {cap:?}; \
             rotary_interleaved = {is_interleaved}; local_window_size = {window}; causal = {is_causal}"
        );
        let mut op = Single::new("GroupQueryAttention", &attributes, &[&packed])
            .with(3, &past[0])
            .with(4, &past[1])
            .with(5, &array(&[BATCH], &[lasts[0] as i32, lasts[1] as i32]))
            .with(6, &array(&[], &[total as i32]));
        if !is_packed {
            let cuts = [0, HEADS, HEADS + KEY_HEADS, all_heads].map(|heads| heads * SIZE);
            for index in 0..3 {
                let range = cuts[index]..cuts[index + 1];
                let part: Vec<f64> = rows(&packed, cuts[3])
                    .iter()
                    .flat_map(|row| row[range.clone()].to_vec())
                    .collect();
                op = op.with(index, &array(&[BATCH, tokens, range.len()], &part));
            }
        }
        let optional = [
            (7, rotates, &cos),
            (8, rotates, &sin),
            (9, rotates && has_positions, &positions),
            (10, has_bias, &bias),
            (11, has_sinks, &sinks),
        ];
        for (index, is_given, values) in optional {
            if is_given {
                op = op.with(index, values);
            }
        }

        let positions = positions.to_vec::<i64>().unwrap();
        let mut wanted = Vec::new();
        let mut presents = [Vec::new(), Vec::new()];
        for (batch, &last) in lasts.iter().enumerate() {
            let first = if is_prompt { 0 } else { last + 1 - tokens };
            let new = |token: usize, head: usize| {
                let row = &rows(&packed, SIZE)[(batch * tokens + token) * all_heads + head];
                let position = match (has_positions, is_prompt) {
                    (false, _) => first + token,
                    (true, true) => positions[0] as usize + token,
                    (true, false) => positions[batch * tokens + token] as usize,
                };
                if !rotates || head >= HEADS + KEY_HEADS {
                    return row.clone();
                }
                turned(
                    row,
                    &rows(&cos, pairs)[position],
                    &rows(&sin, pairs)[position],
                    is_interleaved,
                )
            };
            let cache = |nth: usize, head: usize| -> Vec<Vec<f64>> {
                let row = |slot: usize| {
                    if (first..first + tokens).contains(&slot) {
                        new(slot - first, HEADS + nth * KEY_HEADS + head)
                    } else if slot < first || held >= total {
                        rows(&past[nth], SIZE)[(batch * KEY_HEADS + head) * held + slot].clone()
                    } else {
                        vec![0.0; SIZE]
                    }
                };
                (0..held.max(total)).map(row).collect()
            };
            for (nth, present) in presents.iter_mut().enumerate() {
                present.extend((0..KEY_HEADS).flat_map(|head| cache(nth, head).concat()));
            }
            for token in 0..tokens {
                for head in 0..HEADS {
                    let [keys, values] = [0, 1].map(|nth| cache(nth, head / (HEADS / KEY_HEADS)));
                    let mut logits = Vec::new();
                    for (slot, key) in keys.iter().enumerate().take(last + 1) {
                        let mut logit = dot(&new(token, head), key) / 2.0;
                        if cap > 0.0 {
                            logit = (logit / cap).tanh() * cap;
                        }
                        if has_bias {
                            logit += rows(&bias, total)[head * tokens + token][slot];
                        }
                        let age = (first + token) as i64 - slot as i64;
                        let is_hidden = (is_causal && age < 0) || (window > 0 && age >= window);
                        logits.push(if is_hidden { f64::NEG_INFINITY } else { logit });
                    }
                    let sink = if has_sinks { numbers(&sinks)[head] } else { f64::NEG_INFINITY };
                    wanted.extend(weighted(&logits, sink, &values));
                }
            }
        }
        let [y, keys, values] = op.outputs(rng, [0, 1, 2]);
        assert_near(&y, &wanted);
        assert_near(&keys, &presents[0]);
        assert_near(&values, &presents[1]);
    }
}

#[test]
fn later_layers_reuse_the_first_ones_masks_and_angles() {
    let mut scenario = Scenario::default()
        .input("x0", DType::F32, &[1, 1, 16])
        .input("past", DType::F32, &[1, 1, 128, 16])
        .input("last", DType::I32, &[1])
        .weight("angles", DType::F32, &[128, 8])
        .op("Constant", &[], &["total"], "value_int = 128");
    for layer in 0..2 {
        let x = &format!("x{layer}");
        let inputs = [x, x, x, "past", "past", "last", "total", "angles", "angles"];
        let attributes = "num_heads = 1\nkv_num_heads = 1\ndo_rotary = 1";
        scenario =
            scenario.op("GroupQueryAttention", &inputs, &[&format!("x{}", layer + 1)], attributes);
    }
    let profile = scenario.load().tiles(8).cost().unwrap();
    let layers = profile.ops.iter().filter(|op| op.op_type == "GroupQueryAttention");
    let cycles: Vec<_> = layers.map(|op| op.counts.cycles).collect();
    assert!(10 * cycles[1] < 8 * cycles[0], "{cycles:?}");
}

/// Attention of two heads over `[BATCH, tokens, 2 × SIZE]`, where `added` is a batch's bias for a query and a key.
fn attention([q, k, v]: [&[f64]; 3], added: impl Fn(usize, usize, usize) -> f64) -> Vec<f64> {
    let [queries, keys] = [q, k].map(|x| x.len() / (BATCH * 2 * SIZE));
    let mut results = Vec::new();
    for (number, query) in q.chunks(SIZE).enumerate() {
        let batch = number / 2 / queries;
        let of = |x: &[f64], key: usize| {
            x[((batch * keys + key) * 2 + number % 2) * SIZE..][..SIZE].to_vec()
        };
        let logit = |key| dot(query, &of(k, key)) / 2.0 + added(batch, number / 2 % queries, key);
        let logits: Vec<_> = (0..keys).map(logit).collect();
        let values: Vec<_> = (0..keys).map(|key| of(v, key)).collect();
        results.extend(weighted(&logits, f64::NEG_INFINITY, &values));
    }
    results
}

/// Some tokens of `[BATCH, 3, 2 × SIZE]`, with the heads before the tokens.
fn by_head(x: &[f64], tokens: std::ops::Range<usize>) -> Array {
    let mut values = Vec::<f64>::new();
    for sequence in x.chunks(3 * 2 * SIZE) {
        for head in 0..2 {
            for token in tokens.clone() {
                values.extend(&sequence[(token * 2 + head) * SIZE..][..SIZE]);
            }
        }
    }
    array(&[BATCH, 2, tokens.len(), SIZE], &values)
}

/// The last two tokens of each sequence of three.
fn after_first(x: &[f64], width: usize) -> Array {
    let values: Vec<f64> =
        x.chunks(3 * width).flat_map(|sequence| sequence[width..].to_vec()).collect();
    array(&[BATCH, 2, width], &values)
}

fn causal(_: usize, query: usize, key: usize) -> f64 {
    if key > query { f64::NEG_INFINITY } else { 0.0 }
}

#[test]
fn multi_head_attention_takes_every_form_of_operand_and_mask() {
    let rng = &mut seeded(1);
    let given = [(); 3].map(|()| random(rng, &[BATCH, 3, 2 * SIZE]));
    let [q, k, v] = given.each_ref().map(numbers);
    let op = |attributes: &str, inputs: &[&Array]| {
        Single::new("MultiHeadAttention", &format!("num_heads = 2; {attributes}"), inputs)
    };
    let plain = attention([&q, &k, &v], |_, _, _| 0.0);
    op("", &given.each_ref()).gives(rng, &plain);
    op("", &[&given[0], &by_head(&k, 0..3), &by_head(&v, 0..3)]).gives(rng, &plain);
    let packed = |parts: &[&Vec<f64>]| {
        let heads = (0..BATCH * 6)
            .flat_map(|head| parts.iter().flat_map(move |x| &x[head * SIZE..][..SIZE]));
        array(&[BATCH, 3, 2, parts.len(), SIZE], &heads.copied().collect::<Vec<_>>())
    };
    op("", &[&packed(&[&q, &k, &v])]).gives(rng, &plain);
    op("", &[&given[0], &packed(&[&k, &v])]).gives(rng, &plain);

    let bias = random(rng, &[6 * SIZE]);
    let parts = rows(&bias, 2 * SIZE);
    let added = random(rng, &[BATCH, 1, 3, 3]);
    let biased = [sum(&q, &parts[0]), sum(&k, &parts[1]), sum(&v, &parts[2])];
    let wanted = attention(biased.each_ref().map(|x| &x[..]), |batch, query, key| {
        rows(&added, 3)[batch * 3 + query][key]
    });
    op("", &given.each_ref()).with(3, &bias).with(5, &added).gives(rng, &wanted);

    let kept = [1, 1, 0, 1, 0, 0];
    let wanted = attention([&q, &k, &v], |batch, _, key| f64::from(2 * kept[batch * 3 + key] - 2));
    let for_each_query = [kept[..3].repeat(3), kept[3..].repeat(3)].concat();
    for mask in [array(&[2], &[2, 1]), array(&[2, 3], &kept), array(&[2, 3, 3], &for_each_query)] {
        op("mask_filter_value = -2.0", &given.each_ref()).with(4, &mask).gives(rng, &wanted);
    }

    let new = [&q, &k, &v].map(|x| after_first(x, 2 * SIZE));
    let step = op("unidirectional = 1", &new.each_ref())
        .with(6, &by_head(&k, 0..1))
        .with(7, &by_head(&v, 0..1));
    let [y, keys, values] = step.outputs(rng, [0, 1, 2]);
    assert_near(&y, &numbers(&after_first(&attention([&q, &k, &v], causal), 2 * SIZE)));
    assert_eq!([keys, values], [by_head(&k, 0..3), by_head(&v, 0..3)]);
}

#[test]
fn microsofts_attention_projects_its_input_and_keeps_one_past() {
    let rng = &mut seeded(2);
    let x = random(rng, &[BATCH, 3, 5]);
    let weights = random(rng, &[5, 6 * SIZE]);
    let bias = random(rng, &[6 * SIZE]);
    let all = sum(&product(&rows(&x, 5), &rows(&weights, 6 * SIZE)), &numbers(&bias));
    let [q, k, v] =
        [0, 1, 2].map(|nth| all.chunks(2 * SIZE).skip(nth).step_by(3).collect::<Vec<_>>().concat());
    let op = |attributes: &str, x: &Array| {
        Single::new(
            "com.microsoft.Attention",
            &format!("num_heads = 2; {attributes}"),
            &[x, &weights, &bias],
        )
    };
    let seen = [1..3, 0..2];
    let wanted = attention(
        [&q, &k, &v],
        |batch, _, key| if seen[batch].contains(&key) { 0.0 } else { -1e4 },
    );
    op("qkv_hidden_sizes = [8, 8, 8]", &x).with(3, &array(&[4], &[3, 2, 1, 0])).gives(rng, &wanted);

    let cache = |len| [&k, &v].map(|x| numbers(&by_head(x, 0..len))).concat();
    let past = array(&[2, BATCH, 2, 1, SIZE], &cache(1));
    let step = op("unidirectional = 1", &after_first(&numbers(&x), 5)).with(4, &past);
    let [y, present] = step.outputs(rng, [0, 1]);
    assert_near(&y, &numbers(&after_first(&attention([&q, &k, &v], causal), 2 * SIZE)));
    assert_near(&present, &cache(3));
}

#[test]
fn microsofts_rotary_embedding_takes_positions_or_an_offset() {
    let rng = &mut seeded(3);
    let x = random(rng, &[BATCH, 3, 2 * SIZE]);
    let cases = [
        ("", 2, false),
        ("interleaved = 1", 2, true),
        ("num_heads = 2; rotary_embedding_dim = 2", 1, false),
    ];
    for (attributes, pairs, is_interleaved) in cases {
        let [cos, sin] = [(); 2].map(|()| random(rng, &[7, pairs]));
        let mut wanted = Vec::new();
        for (number, head) in rows(&x, SIZE).iter().enumerate() {
            let position = 4 + number / 2 % 3;
            wanted.extend(turned(
                head,
                &rows(&cos, pairs)[position],
                &rows(&sin, pairs)[position],
                is_interleaved,
            ));
        }
        for positions in [array(&[1], &[4i64]), array(&[BATCH, 3], &[4i64, 5, 6, 4, 5, 6])] {
            let op = Single::new(
                "com.microsoft.RotaryEmbedding",
                attributes,
                &[&x, &positions, &cos, &sin],
            );
            op.gives(rng, &wanted);
            op.with(0, &by_head(&numbers(&x), 0..3)).gives(rng, &numbers(&by_head(&wanted, 0..3)));
        }
    }
}

#[test]
fn what_is_not_modelled_or_is_out_of_range_is_refused_by_name() {
    let rng = &mut seeded(4);
    let x = random(rng, &[1, 2, 8]);
    let grouped = |attributes: &str| {
        Single::new(
            "GroupQueryAttention",
            &format!("num_heads = 2; kv_num_heads = 2; {attributes}"),
            &[&x, &x, &x],
        )
        .with(5, &array(&[1], &[1]))
        .with(6, &array(&[], &[2]))
    };
    grouped("").with(14, &x).is_refused(&[0], "the input `q_norm_weight` is not supported");
    grouped("").is_refused(&[0, 3], "the output `output_qk` is not supported");
    grouped("sliding_window_cache = 1")
        .is_refused(&[0], "`sliding_window_cache` = 1 is not supported");
    grouped("")
        .with(5, &array(&[1], &[2]))
        .is_refused(&[0], "`seqlens_k` holds 2, but must be from 0 to 1");
    grouped("").with(6, &array(&[], &[1])).is_refused(&[0], "`total_sequence_length` is 1");
    let short = random(rng, &[1, 2]);
    grouped("do_rotary = 1")
        .with(7, &short)
        .with(8, &short)
        .is_refused(&[0], "too few for 2 tokens");
    let multi_head = Single::new("MultiHeadAttention", "num_heads = 2", &[&x, &x, &x]);
    multi_head.clone().with(9, &x).is_refused(&[0], "the input `cache_indirection`");
    multi_head.with(4, &array(&[5], &[0; 5])).is_refused(&[0], "the mask i32[5] is not supported");
}
