//! Packed weights, 4-bit integers and 8-bit floats: their values, their size, and where they are unpacked.

use ipusim::{Array, DType, Profile};
use rand::RngExt;

use crate::common::{Scenario, pick, rounds, seeded};
use crate::single::{Single, array, assert_near, dot, drawn, numbers, random, rows, sum};

/// The codes of each of an array's `count` rows of bytes, low bits first.
fn codes(bytes: &Array, count: usize, bits: usize) -> Vec<Vec<f64>> {
    let bytes = bytes.to_vec::<u8>().unwrap();
    let split = |&byte: &u8| {
        (0..8).step_by(bits).map(move |shift| f64::from((u32::from(byte) >> shift) % (1 << bits)))
    };
    bytes.chunks(bytes.len() / count).map(|row| row.iter().flat_map(split).collect()).collect()
}

/// Each row's `(code - zero) × scale`, in blocks of 16.
fn dequantised(codes: &[Vec<f64>], zeros: &[Vec<f64>], scales: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let value =
        |row: usize, at: usize| (codes[row][at] - zeros[row][at / 16]) * scales[row][at / 16];
    (0..codes.len()).map(|row| (0..codes[row].len()).map(|at| value(row, at)).collect()).collect()
}

fn floats(array: &Array) -> Vec<f32> {
    array.widened().to_vec().unwrap()
}

#[test]
fn packed_weights_are_multiplied_and_looked_up_at_every_width() {
    for seed in 0..24 * rounds() {
        let rng = &mut seeded(seed);
        let bits = pick(rng, &[2, 4, 4, 8]);
        let inner = rng.random_range(1..70usize);
        let outputs = rng.random_range(2..20);
        let blocks = inner.div_ceil(16);
        let bytes = drawn(&[outputs, blocks * 2 * bits], || rng.random::<u8>());
        let scales = random(rng, &[outputs, blocks]);
        let (given, zeros) = match seed % 3 {
            0 => (None, vec![vec![f64::from(1 << (bits - 1)); blocks]; outputs]),
            1 => {
                let packed = drawn(&[outputs, (blocks * bits).div_ceil(8)], || rng.random::<u8>());
                (Some(packed.clone()), codes(&packed, outputs, bits))
            }
            _ => {
                let unpacked = random(rng, &[outputs, blocks]);
                (Some(unpacked.clone()), rows(&unpacked, blocks))
            }
        };
        let weights = dequantised(&codes(&bytes, outputs, bits), &zeros, &rows(&scales, blocks));
        let with_zeros = |op: Single| match &given {
            Some(zeros) => op.with(3, zeros),
            None => op,
        };

        let x = random(rng, &[2, 3, inner]);
        let bias = random(rng, &[outputs]);
        let mut wanted = Vec::new();
        for row in rows(&x, inner) {
            wanted.extend(weights.iter().map(|weights| dot(&row, weights)));
        }
        let attributes = format!("bits = {bits}; block_size = 16");
        let op = Single::new(
            "MatMulNBits",
            &format!("{attributes}; K = {inner}; N = {outputs}"),
            &[&x, &bytes, &scales],
        );
        with_zeros(op).with(5, &bias).gives(rng, &sum(&wanted, &numbers(&bias)));

        if seed % 3 < 2 {
            let indices = array(&[2, 2], &[1, -1, outputs as i64, 0]);
            let wanted =
                [&weights[1][..], &weights[outputs - 1], &vec![0.0; 16 * blocks], &weights[0]]
                    .concat();
            with_zeros(Single::new(
                "GatherBlockQuantized",
                &attributes,
                &[&bytes, &indices, &scales],
            ))
            .gives(rng, &wanted);
        }
    }
}

/// One f16 row times a weight of 4-bit codes in blocks of 32.
fn head(inner: usize, outputs: usize) -> Scenario {
    Scenario::default()
        .input("x", DType::F16, &[1, inner])
        .weight("codes", DType::U8, &[outputs, inner / 2])
        .weight("scales", DType::F16, &[outputs, inner / 32])
        .op(
            "MatMulNBits",
            &["x", "codes", "scales"],
            &["y"],
            &format!("K = {inner}\nN = {outputs}\nblock_size = 32"),
        )
}

#[test]
fn a_large_weight_stays_packed_and_is_unpacked_in_parts_where_it_lies() {
    let elements = 576 * 49152;
    let packed = elements / 2 + elements / 16;
    let alone = head(576, 49152).load().cost().unwrap();
    // Less than a third of the weight is ever there in f16.
    let held = alone.memory.by_kind.scratch + alone.memory.by_kind.activations;
    assert!(held < 2 * elements / 1472 / 3, "{:?}", alone.memory);
    assert!(alone.totals.bytes_sent < packed / 4, "{:?}", alone.totals);

    let tied = head(576, 49152).input("ids", DType::I32, &[1]);
    let tied =
        tied.op("GatherBlockQuantized", &["codes", "ids", "scales"], &["rows"], "block_size = 32");
    let tied = tied.load().cost().unwrap();
    assert!(tied.memory.by_kind.weights < packed / 1472 * 5 / 4, "{:?}", tied.memory);
    assert!(tied.totals.cycles < 3 * alone.totals.cycles, "{:?} {:?}", tied.totals, alone.totals);
}

#[test]
fn the_parts_of_a_large_weight_give_the_whole_product() {
    let rng = &mut seeded(0);
    let inner = 2048;
    let outputs = 4099;
    let x = random(rng, &[inner]);
    let bytes = drawn(&[outputs, inner / 2], || rng.random::<u8>());
    let scales = random(rng, &[outputs, inner / 16]);
    let bias = random(rng, &[outputs]);
    let zeros = vec![vec![8.0; inner / 16]; outputs];
    let weights = dequantised(&codes(&bytes, outputs, 4), &zeros, &rows(&scales, inner / 16));
    let row = numbers(&x);
    let wanted: Vec<_> = weights.iter().map(|weights| dot(&row, weights)).collect();
    let op = Single::new(
        "MatMulNBits",
        &format!("K = {inner}; N = {outputs}; block_size = 16"),
        &[&x, &bytes, &scales],
    );
    let run = op.with(5, &bias).simulation(&[0]).run().unwrap();
    assert_near(run.output("y0").unwrap(), &sum(&wanted, &numbers(&bias)));
}

#[test]
fn narrow_tables_are_looked_up_along_either_axis() {
    let rng = &mut seeded(1);
    let [data, zeros] = [20, 2].map(|len| drawn(&[3, len], || rng.random_range(-8..8i8)));
    let scales = random(rng, &[3, 2]);
    let plain = |x: &Array| -> Vec<Vec<f64>> {
        let all = x.to_vec::<i8>().unwrap();
        all.chunks(x.shape()[1]).map(|row| row.iter().map(|&code| code.into()).collect()).collect()
    };
    let table = dequantised(&plain(&data), &plain(&zeros), &rows(&scales, 2));
    let op = |axis: usize| {
        Single::new("GatherBlockQuantized", &format!("block_size = 16; gather_axis = {axis}"), &[])
            .with_type(0, DType::I4, &data)
            .with(1, &array(&[2, 1], &[-1, 1]))
            .with(2, &scales)
            .with_type(3, DType::I4, &zeros)
    };
    op(0).gives(rng, &[&table[2][..], &table[1]].concat());
    op(1).gives(rng, &table.iter().flat_map(|row| [row[19], row[1]]).collect::<Vec<_>>());

    let inputs =
        [&array(&[2, 2], &[1.5, -2.0, 0.25, 6.0]), &array(&[1], &[1]), &array(&[1, 1], &[3.0])];
    let op = Single::new("GatherBlockQuantized", "block_size = 0", &inputs);
    op.with_type(0, DType::F8E5M2, inputs[0]).gives(rng, &[0.75, 18.0]);
}

#[test]
fn four_bit_integers_are_quantised_in_blocks_and_back() {
    let rng = &mut seeded(2);
    let x = array(&[5], &[-9.0f32, 1.25, 25.0, 500.0, -3.0]);
    let scales = array(&[3], &[0.5f32, 10.0, 1.0]);
    let zeros = array(&[3], &[1i8, 0, 7]);
    let op = |op_type| Single::new(op_type, "axis = 0; block_size = 2", &[&x, &scales]);
    let signed = op("QuantizeLinear").with_type(2, DType::I4, &zeros).output(rng);
    assert_eq!((signed.dtype(), signed.widened()), (DType::I4, array(&[5], &[-8i8, 3, 2, 7, 4])));
    let unsigned = op("QuantizeLinear").with_type(2, DType::U4, &zeros).output(rng);
    assert_eq!(unsigned.widened(), array(&[5], &[0u8, 3, 2, 15, 4]));
    let back = op("DequantizeLinear").with(0, &signed).with_type(2, DType::I4, &zeros).output(rng);
    assert_eq!(floats(&back), [-4.5, 1.0, 20.0, 70.0, -3.0]);
    let cast =
        Single::new("Cast", "to = 'int4'", &[&array(&[3], &[2.5f32, -1.75, 9.0])]).output(rng);
    assert_eq!(cast.widened(), array(&[3], &[2i8, -2, -7]));
}

#[test]
fn eight_bit_floats_round_to_even_and_saturate_unless_told_not_to() {
    let rng = &mut seeded(3);
    let x = array(&[4], &[17.0f32, 19.0, -0.3, 1e6]);
    let cases = [
        (17, [16.0, 20.0, -0.3125, 448.0], f32::NAN),
        (18, [16.0, 20.0, -0.3125, 240.0], f32::NAN),
        (19, [16.0, 20.0, -0.3125, 57344.0], f32::INFINITY),
        (20, [16.0, 20.0, -0.3125, 57344.0], f32::NAN),
    ];
    for (code, wanted, unsaturated) in cases {
        let cast = |more: &str| Single::new("Cast", &format!("to = {code}; {more}"), &[&x]);
        let narrow = cast("").output(rng);
        assert_eq!(floats(&narrow), wanted);
        assert_eq!(
            floats(&cast("saturate = 0").output(rng))[3].to_string(),
            unsaturated.to_string()
        );
        let one = array(&[], &[1.0f32]);
        assert_eq!(
            Single::new("QuantizeLinear", &format!("output_dtype = {code}"), &[&x, &one])
                .output(rng),
            narrow
        );
        let doubled =
            Single::new("DequantizeLinear", "", &[&narrow, &array(&[], &[2.0f32])]).output(rng);
        assert_eq!(floats(&doubled), wanted.map(|value| 2.0 * value));
        assert_eq!(
            Single::new("Cast", "to = 'bool'", &[&narrow]).output(rng),
            array(&[4], &[true; 4])
        );
        Single::new("MatMul", "", &[&narrow, &narrow])
            .is_refused(&[0], "must first be cast or dequantised");
    }
}

#[test]
fn narrow_types_take_their_size_in_memory_and_on_every_link() {
    let moved = |dtype| -> Profile {
        let scenario = Scenario::default().input("x", dtype, &[4096]).weight("w", dtype, &[4096]);
        let simulation = scenario.op("Concat", &["x", "w"], &["y"], "axis = 0").load().tiles(2);
        let on = |tile: &str| tile.parse().unwrap();
        simulation
            .layout("x", on("tile:0"))
            .layout("w", on("tile:1"))
            .layout("y", on("tile:1"))
            .cost()
            .unwrap()
    };
    for (dtype, bytes) in [(DType::I4, 2048), (DType::U4, 2048), (DType::F8E4M3FN, 4096)] {
        let Profile { memory, host, totals, .. } = moved(dtype);
        assert_eq!([memory.by_kind.weights, host.bytes_in, totals.bytes_sent], [bytes; 3]);
        assert_eq!(host.bytes_out, 2 * bytes);
    }
}

#[test]
fn what_is_refused_is_named() {
    let x = array(&[1, 16], &[0.0f32; 16]);
    Single::new("Cast", "to = 23", &[&x])
        .is_refused(&[0], "element type float4e2m1 is not supported");
    let inputs = [&x, &array(&[1, 8], &[0u8; 8]), &array(&[1], &[1.0f32])];
    let op = |more: &str| {
        Single::new("MatMulNBits", &format!("K = 16; N = 1; block_size = 16; {more}"), &inputs)
    };
    op("").with(4, &x).is_refused(&[0], "the input `g_idx` is not supported");
    op("bits = 3").is_refused(&[0], "`bits` must be 2, 4 or 8, not 3");
    op("bits = 8").is_refused(&[0], "`B` must be u8, with 16 for each of 1 outputs");
    let wide = Single::new("Identity", "", &[]).with_type(0, DType::I4, &array(&[1], &[8]));
    wide.is_refused(&[0], "it holds 8, which is beyond i4");
}
