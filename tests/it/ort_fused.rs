//! onnxruntime's fused norms, products and activations against one-element-at-a-time versions.

use crate::common::seeded;
use crate::single::{Single, array, assert_near, dot, numbers, product, random, rows, sum};

const WIDTH: usize = 6;

fn normalised(x: &[f64], gamma: &[f64], is_centred: bool, epsilon: f64) -> Vec<f64> {
    let mut results = Vec::new();
    for row in x.chunks(WIDTH) {
        let mean = if is_centred { row.iter().sum::<f64>() / WIDTH as f64 } else { 0.0 };
        let row = sum(row, &[-mean]);
        let deviation = (dot(&row, &row) / WIDTH as f64 + epsilon).sqrt();
        results.extend(row.iter().zip(gamma).map(|(x, gamma)| x / deviation * gamma));
    }
    results
}

#[test]
fn skip_norms_normalise_their_sum_and_give_it_too() {
    let rng = &mut seeded(0);
    let x = random(rng, &[2, 3, WIDTH]);
    let skip = random(rng, &[3, WIDTH]);
    let [gamma, beta, bias] = [(); 3].map(|()| random(rng, &[WIDTH]));
    let scale = numbers(&gamma);
    let total = sum(&sum(&numbers(&x), &numbers(&skip)), &numbers(&bias));

    let simplified = Single::new("SimplifiedLayerNormalization", "", &[&x, &gamma]);
    simplified.gives(rng, &normalised(&numbers(&x), &scale, false, 1e-5));
    let op = Single::new(
        "SkipSimplifiedLayerNormalization",
        "epsilon = 0.5",
        &[&x, &skip, &gamma, &bias],
    );
    let [y, residual] = op.outputs(rng, [0, 3]);
    assert_near(&y, &normalised(&total, &scale, false, 0.5));
    assert_near(&residual, &total);
    op.is_refused(&[0, 1], "the output `mean` is not supported");
    let op = Single::new("SkipLayerNormalization", "", &[&x, &skip, &gamma, &beta, &bias]);
    let [y, residual] = op.outputs(rng, [0, 3]);
    assert_near(&y, &sum(&normalised(&total, &scale, true, 1e-12), &numbers(&beta)));
    assert_near(&residual, &total);
}

#[test]
fn embeddings_are_summed_and_normalised_and_each_row_has_a_length() {
    let rng = &mut seeded(1);
    let ids = [4, 0, 2, 2, 1, 3];
    let segments = [0, 0, 1, 0, 1, 1];
    let [words, places, kinds] = [5, 4, 2].map(|len| random(rng, &[len, WIDTH]));
    let [gamma, beta] = [(); 2].map(|()| random(rng, &[WIDTH]));
    let mask = array(&[2, 3], &[1, 1, 1, 1, 0, 0]);
    let inputs = [
        &array(&[2, 3], &ids),
        &array(&[2, 3], &segments),
        &words,
        &places,
        &kinds,
        &gamma,
        &beta,
        &mask,
    ];
    let plain = Single::new("EmbedLayerNormalization", "", &inputs);
    let placed = plain.clone().with(8, &array(&[1, 3], &[3, 0, 1]));
    for (op, positions) in [(plain, [0, 1, 2]), (placed, [3, 0, 1])] {
        let mut total = Vec::new();
        for token in 0..6 {
            let row = sum(
                &rows(&words, WIDTH)[ids[token] as usize],
                &rows(&places, WIDTH)[positions[token % 3]],
            );
            total.extend(sum(&row, &rows(&kinds, WIDTH)[segments[token] as usize]));
        }
        let [y, lengths, embeddings] = op.outputs(rng, [0, 1, 2]);
        assert_near(&y, &sum(&normalised(&total, &numbers(&gamma), true, 1e-12), &numbers(&beta)));
        assert_eq!(lengths, array(&[2], &[3, 1]));
        assert_near(&embeddings, &total);
    }
}

#[test]
fn a_fused_matmul_moves_its_batch_axis_and_scales() {
    let rng = &mut seeded(2);
    // These are stored as [inner, batch, rows] and [batch, columns, inner].
    let a = random(rng, &[4, 2, 3]);
    let b = random(rng, &[2, 5, 4]);
    for alpha in [0.25, 1.0, -3.0] {
        let mut wanted = Vec::new();
        for row in 0..6 {
            let left: Vec<f64> = rows(&a, 6).iter().map(|inner| inner[row]).collect();
            wanted.extend(
                rows(&b, 4)[row / 3 * 5..][..5].iter().map(|right| alpha * dot(&left, right)),
            );
        }
        let attributes = format!("alpha = {alpha:?}; transBatchA = 1; transA = 1; transB = 1");
        Single::new("FusedMatMul", &attributes, &[&a, &b]).gives(rng, &wanted);
    }
}

#[test]
fn fused_products_add_before_they_activate() {
    let rng = &mut seeded(3);
    let a = random(rng, &[3, 4]);
    let b = random(rng, &[4, 5]);
    let c = random(rng, &[5]);
    let sums = sum(&product(&rows(&a, 4), &rows(&b, 5)), &numbers(&c));
    let wanted: Vec<_> = sums.iter().map(|&x| x.max(0.2 * x)).collect();
    Single::new("FusedGemm", "activation = 'LeakyRelu'; activation_alpha = 0.2", &[&a, &b, &c])
        .gives(rng, &wanted);
    Single::new("FusedGemm", "activation = 'Erf'", &[&a, &b])
        .is_refused(&[0], "the `activation` `Erf`");

    let x = random(rng, &[1, 1, 9]);
    let taps = random(rng, &[1, 1, 3]);
    let z = random(rng, &[1, 1, 7]);
    let sums: Vec<_> =
        numbers(&x).windows(3).map(|window| dot(window, &numbers(&taps)) + 0.25).collect();
    let wanted: Vec<_> = sum(&sums, &numbers(&z)).iter().map(|x| x.clamp(-0.5, 1.0)).collect();
    let attributes = "activation = 'Clip'; activation_params = [-0.5, 1.0]";
    Single::new("FusedConv", attributes, &[&x, &taps, &array(&[1], &[0.25]), &z])
        .gives(rng, &wanted);
}

#[test]
fn each_gelu_has_its_own_formula() {
    let rng = &mut seeded(4);
    let points = [-1.0, 0.0, 2.0];
    let x = array(&[1, 3], &points);
    let shifted = array(&[1, 3], &[-2.0, 1.0, 0.0]);
    let bias = array(&[3], &[1.0, -1.0, 2.0]);
    // Each point is multiplied by the normal distribution's tabulated value there.
    let exact = [-0.158_655_254, 0.0, 2.0 * 0.977_249_868];
    let by_tanh = points
        .map(|x: f64| 0.5 * x * (1.0 + (0.797_884_560_8 * (x + 0.044_715 * x.powi(3))).tanh()));
    Single::new("com.microsoft.Gelu", "", &[&x]).gives(rng, &exact);
    Single::new("BiasGelu", "", &[&shifted, &bias]).gives(rng, &exact);
    Single::new("FastGelu", "", &[&x]).gives(rng, &by_tanh);
    Single::new("FastGelu", "", &[&shifted, &bias]).gives(rng, &by_tanh);
    Single::new("QuickGelu", "", &[&x]).gives(rng, &points.map(|x| x / (1.0 + (-1.702 * x).exp())));
}
