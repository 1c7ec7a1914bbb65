//! Image, scatter and quantised ops against one-element-at-a-time versions, under random layouts.

use ipusim::{Array, DType, Element, Simulation};
use rand::RngExt;
use rand_pcg::Pcg64;

use crate::common::{Scenario, pick, random_layout, random_tiles, samples, seeded};

const NAMES: [&str; 9] = ["a", "b", "c", "d", "e", "f", "g", "h", "i"];

fn array<T: Element>(shape: &[usize], values: &[T]) -> Array {
    Array::new(shape, values).unwrap()
}

fn scalar<T: Element>(value: T) -> Array {
    array(&[], &[value])
}

fn line<T: Element>(values: &[T]) -> Array {
    array(&[1, 1, values.len()], values)
}

fn random(rng: &mut Pcg64, shape: &[usize]) -> Array {
    let len = shape.iter().product();
    array(shape, &(0..len).map(|_: usize| rng.random_range(-1.3..1.3f64)).collect::<Vec<_>>())
}

fn numbers(array: &Array) -> Vec<f64> {
    array.to_vec().unwrap()
}

/// One op, whose attributes are separated by semicolons. Its inputs have no values yet.
fn op(op_type: &str, attributes: &str, inputs: &[Array]) -> Simulation {
    let declare = |all: Scenario, (x, name): (&Array, _)| all.input(name, x.dtype(), x.shape());
    let scenario = inputs.iter().zip(NAMES).fold(Scenario::default(), declare);
    scenario.op(op_type, &NAMES[..inputs.len()], &["y"], &attributes.replace("; ", "\n")).load()
}

fn placed(rng: &mut Pcg64, op_type: &str, attributes: &str, inputs: &[Array]) -> Simulation {
    let tiles = random_tiles(rng).min(61);
    inputs.iter().zip(NAMES).fold(op(op_type, attributes, inputs).tiles(tiles), |op, (x, name)| {
        let op = op.input(name, x.clone());
        if x.shape().is_empty() {
            op
        } else {
            op.layout(name, random_layout(rng, x.shape(), tiles))
        }
    })
}

fn result(simulation: &Simulation) -> Array {
    simulation.run().unwrap().output("y").unwrap().clone()
}

fn run(rng: &mut Pcg64, op_type: &str, attributes: &str, inputs: &[Array]) -> Array {
    result(&placed(rng, op_type, attributes, inputs))
}

#[track_caller]
fn gives<T: Element + PartialEq + std::fmt::Debug>(
    op_type: &str,
    attributes: &str,
    inputs: &[Array],
    wanted: &[T],
) {
    let y = run(&mut seeded(wanted.len() as u64), op_type, attributes, inputs);
    assert_eq!(y.to_vec::<T>().unwrap(), wanted, "{op_type} {attributes}");
}

#[track_caller]
fn assert_near(got: &Array, wanted: &[f64]) {
    let got = numbers(got);
    let is_near = got.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 1e-9);
    assert!(got.len() == wanted.len() && is_near, "{got:?} is not {wanted:?}");
}

/// Checks each f64 input's gradient against central differences along a random direction.
fn check_gradients(rng: &mut Pcg64, op_type: &str, attributes: &str, inputs: &[Array]) {
    const STEP: f64 = 1e-6;
    let dot = |a: &Array, b: &Array| -> f64 {
        numbers(a).iter().zip(numbers(b)).map(|(a, b)| a * b).sum()
    };
    let forward = placed(rng, op_type, attributes, inputs);
    let dy = random(rng, result(&forward).shape());
    for (x, name) in inputs.iter().zip(NAMES).filter(|(x, _)| x.dtype() == DType::F64) {
        let backward = forward.clone().grad(name).input("grad:y", dy.clone());
        let run = backward.run().unwrap();
        let direction = random(rng, x.shape());
        assert_eq!(run.profile(), &backward.cost().unwrap());
        let loss = |step: f64| {
            let moved = numbers(x).into_iter().zip(numbers(&direction)).map(|(x, d)| x + step * d);
            dot(
                &dy,
                &result(&forward.clone().input(name, array(x.shape(), &moved.collect::<Vec<_>>()))),
            )
        };
        let slope = (loss(STEP) - loss(-STEP)) / (2.0 * STEP);
        let claimed = dot(run.output(&format!("grad:{name}")).unwrap(), &direction);
        assert!(
            (slope - claimed).abs() < 1e-5 * (1.0 + slope.abs()),
            "{op_type} {attributes}: {name} has {claimed}, not {slope}"
        );
    }
}

#[test]
fn a_transposed_convolution_spreads_each_input_over_its_taps() {
    let rng = &mut seeded(1);
    for _ in 0..20 {
        let [groups, len, taps, stride, dilation] =
            [2, 5, 3, 3, 2].map(|most| rng.random_range(1..=most));
        let len = len + 2;
        let before = rng.random_range(0..2);
        let extra = rng.random_range(0..stride);
        let out = (len - 1) * stride + (taps - 1) * dilation + extra - before;
        let inputs = [random(rng, &[1, 2 * groups, len]), random(rng, &[2 * groups, 3, taps])];
        let [x, w] = inputs.each_ref().map(numbers);
        let mut wanted = vec![0.0; 3 * groups * out];
        for (nth, x) in x.iter().enumerate() {
            let channel = nth / len;
            for (at, w) in w[channel * 3 * taps..][..3 * taps].iter().enumerate() {
                let place = (nth % len * stride + at % taps * dilation).wrapping_sub(before);
                if place < out {
                    wanted[(channel / 2 * 3 + at / taps) * out + place] += x * w;
                }
            }
        }
        let attributes = format!(
            "group = {groups}; strides = [{stride}]; dilations = [{dilation}]; pads = [{before}, 1]; output_padding = [{extra}]"
        );
        assert_near(&run(rng, "ConvTranspose", &attributes, &inputs), &wanted);
        check_gradients(rng, "ConvTranspose", &attributes, &inputs);
    }
}

#[test]
fn same_padding_starts_some_way_in_when_windows_leave_inputs_over() {
    let x = line(&[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
    let window = "auto_pad = 'SAME_UPPER'; strides = [6]";
    gives("Conv", window, &[x.clone(), line(&[1.0])], &[2.0]);
    gives("AveragePool", &format!("{window}; kernel_shape = [2]"), &[x], &[2.5]);
}

#[test]
fn only_a_dilated_average_counts_what_lies_past_the_padding() {
    let x = [line(&[6.0; 6])];
    let window = "ceil_mode = 1; count_include_pad = 1; strides = [2]";
    gives("AveragePool", &format!("{window}; kernel_shape = [3]"), &x, &[6.0; 3]);
    gives(
        "AveragePool",
        &format!("{window}; kernel_shape = [2]; dilations = [2]"),
        &x,
        &[6.0, 6.0, 3.0],
    );
}

#[test]
fn nearest_resizing_rounds_ties_down_and_stays_inside() {
    let x = [line(&[4, 5, 6])];
    gives("Resize", "scales = [1, 1, 1.5]", &x, &[4, 4, 5, 6]);
    gives("Resize", "scales = [1, 1, 2]; nearest_mode = 'floor'", &x, &[4, 4, 4, 5, 5, 6]);
    gives("Upsample", "scales = [1, 1, 2]", &x, &[4, 4, 5, 5, 6, 6]);
}

/// Bilinear interpolation in a plane of `width` columns, with zeros around it.
fn bilinear(plane: &[f64], width: usize, [row, column]: [f64; 2]) -> f64 {
    let weight = |at: usize, position: f64| (1.0 - (at as f64 - position).abs()).max(0.0);
    plane
        .iter()
        .enumerate()
        .map(|(at, x)| x * weight(at / width, row) * weight(at % width, column))
        .sum()
}

#[test]
fn linear_resizing_with_aligned_corners_has_a_ratio_for_each_axis() {
    let rng = &mut seeded(2);
    for _ in 0..10 {
        let [height, width, rows, columns] = [(); 4].map(|()| rng.random_range(2..9usize));
        let x = random(rng, &[height, width]);
        let position =
            |at: usize, from: usize, to: usize| (at * (from - 1)) as f64 / (to - 1) as f64;
        let pixel = |at| {
            bilinear(
                &numbers(&x),
                width,
                [position(at / columns, height, rows), position(at % columns, width, columns)],
            )
        };
        let wanted: Vec<_> = (0..rows * columns).map(pixel).collect();
        let attributes = format!(
            "mode = 'linear'; coordinate_transformation_mode = 'align_corners'; sizes = [{rows}, {columns}]"
        );
        assert_near(&run(rng, "Resize", &attributes, &[x]), &wanted);
    }
}

#[test]
fn a_grid_samples_between_pixels() {
    let rng = &mut seeded(3);
    for _ in 0..10 {
        let inputs = [random(rng, &[2, 3, 4, 5]), random(rng, &[2, 1, 7, 2])];
        let [x, grid] = inputs.each_ref().map(numbers);
        let pixel = |at: usize| {
            let point = &grid[(at / 21 * 7 + at % 7) * 2..];
            bilinear(&x[at / 7 * 20..][..20], 5, [point[1] * 2.0 + 1.5, point[0] * 2.5 + 2.0])
        };
        assert_near(&run(rng, "GridSample", "", &inputs), &(0..42).map(pixel).collect::<Vec<_>>());
    }
    let far = array(&[1, 2, 1], &[f64::INFINITY, -9.0]);
    gives("GridSample", "", &[line(&[f64::INFINITY, 1.0]), far], &[0.0, 0.0]);
}

#[test]
fn image_ops_have_gradients() {
    let rng = &mut seeded(4);
    let mut check = |op_type, attributes: &str, shapes: &[&[usize]]| {
        let inputs: Vec<_> = shapes.iter().map(|shape| random(rng, shape)).collect();
        check_gradients(rng, op_type, attributes, &inputs);
    };
    let image: &[usize] = &[2, 4, 4, 6];
    for mode in ["nearest", "linear", "cubic"] {
        for padding in ["zeros", "border", "reflection"] {
            check(
                "GridSample",
                &format!("mode = '{mode}'; padding_mode = '{padding}'"),
                &[image, &[2, 3, 2, 2]],
            );
        }
        check(
            "Resize",
            &format!("mode = '{mode}'; scales = [1, 1, 2, 0.7]; antialias = 1"),
            &[image],
        );
        let crop =
            "coordinate_transformation_mode = 'tf_crop_and_resize'; sizes = [3, 7]; axes = [2, 3]";
        check("Resize", &format!("mode = '{mode}'; {crop}"), &[image, &[4]]);
    }
    check("GridSample", "align_corners = 1", &[&[1, 2, 3, 2, 4], &[1, 2, 2, 3, 3]]);
    check("AffineGrid", "size = [2, 1, 3, 4]", &[&[2, 2, 3]]);
    check("DepthToSpace", "blocksize = 2; mode = 'CRD'", &[image]);
    check("SpaceToDepth", "blocksize = 2", &[image]);
    check(
        "ConvTranspose",
        "strides = [2, 3]; auto_pad = 'SAME_LOWER'",
        &[image, &[4, 2, 3, 3], &[2]],
    );
    check("Gemm", "transA = 1; alpha = 0.5", &[&[2, 3, 4], &[3, 5], &[5]]);
    for p in 1..4 {
        check("LpPool", &format!("p = {p}; kernel_shape = [2, 3]; pads = [2, 0, 0, 1]"), &[image]);
    }
}

#[test]
fn scattered_slices_combine_in_order() {
    let rng = &mut seeded(5);
    let reductions = ["none", "add", "mul", "max", "min", "mean"];
    for (reduction, depth) in
        reductions.into_iter().flat_map(|name| [1, 2, 3].map(|depth| (name, depth)))
    {
        let shape = [2, 2, 3];
        let at: Vec<_> = (0..5 * depth).map(|_| rng.random_range(-2..2i64)).collect();
        let width = shape[depth..].iter().product();
        let inputs = [
            random(rng, &shape),
            array(&[5, depth], &at),
            random(rng, &[&[5], &shape[depth..]].concat()),
        ];
        let mut met: Vec<_> = numbers(&inputs[0]).into_iter().map(|x| vec![x]).collect();
        for (at, slice) in at.chunks(depth).zip(numbers(&inputs[2]).chunks(width)) {
            let row = at
                .iter()
                .zip(shape)
                .fold(0, |row, (at, size)| row * size + at.rem_euclid(size as i64) as usize);
            for (all, &new) in met[row * width..].iter_mut().zip(slice) {
                all.push(new);
            }
        }
        let combined = |all: Vec<f64>| match reduction {
            "none" => all[all.len() - 1],
            "add" => all.iter().sum(),
            "mul" => all.iter().product(),
            "max" => all.into_iter().fold(f64::MIN, f64::max),
            "min" => all.into_iter().fold(f64::MAX, f64::min),
            _ => all.iter().sum::<f64>() / all.len() as f64,
        };
        let attributes = format!("reduction = '{reduction}'");
        assert_near(
            &run(rng, "ScatterND", &attributes, &inputs),
            &met.into_iter().map(combined).collect::<Vec<_>>(),
        );
        check_gradients(rng, "ScatterND", &attributes, &inputs);
    }
    let inputs = [
        array(&[2], &[f64::NEG_INFINITY, 1.0]),
        array(&[3, 1], &[1, 0, 1]),
        array(&[3], &[8.0, -2.0, 3.0]),
    ];
    gives("ScatterND", "reduction = 'max'", &inputs, &[-2.0, 8.0]);
}

#[test]
fn sequences_are_written_and_reversed_each_by_its_own_number() {
    let rng = &mut seeded(6);
    let x = array(&[2, 3], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    let written = [x.clone(), array(&[2, 2], &[-1.0, -2.0, -3.0, -4.0]), array(&[2], &[0i64, 5])];
    let reversed = [x, array(&[2], &[2i64, 3])];
    for (op_type, attributes, inputs, wanted) in [
        (
            "TensorScatter",
            "axis = 1; mode = 'circular'",
            &written[..],
            [-1.0, -2.0, 3.0, -4.0, 5.0, -3.0],
        ),
        ("TensorScatter", "axis = 1", &written[..2], [-1.0, -2.0, 3.0, -3.0, -4.0, 6.0]),
        (
            "ReverseSequence",
            "batch_axis = 0; time_axis = 1",
            &reversed[..],
            [2.0, 1.0, 3.0, 6.0, 5.0, 4.0],
        ),
    ] {
        gives(op_type, attributes, inputs, &wanted);
        check_gradients(rng, op_type, attributes, inputs);
        // Generated numbers are valid too.
        op(op_type, attributes, inputs).tiles(4).run().unwrap();
    }
    op("TensorScatter", "axis = 1", &written).tiles(4).algorithm("*", "split").run().unwrap();
}

#[test]
fn quantising_rounds_to_even_before_the_zero_point_and_saturates() {
    let x = line(&[2.0f32, 6.0, -10.0, 1e9, -1e9]);
    gives("QuantizeLinear", "", &[x, scalar(4.0f32), scalar(3i8)], &[3i8, 5, 1, 127, -128]);
    let by_row = [
        array(&[2, 2], &[6.0f32, -9.0, 6.0, 900.0]),
        array(&[2], &[1.0f32, 3.0]),
        array(&[2], &[5u8, 50]),
    ];
    gives("QuantizeLinear", "axis = 0", &by_row, &[11u8, 0, 52, 255]);
    let blocks = [
        array(&[1, 3], &[1i16, 2, 3]),
        array(&[1, 2], &[2.0f32, 10.0]),
        array(&[1, 2], &[0i16, -1]),
    ];
    gives("DequantizeLinear", "block_size = 2", &blocks, &[2.0f32, 4.0, 40.0]);
    gives("DynamicQuantizeLinear", "", &[line(&[-10.0f32, 5.0, 500.0])], &[0u8, 7, 255]);
    gives("DynamicQuantizeLinear", "", &[line(&[0.0f32; 2])], &[0u8; 2]);
}

#[test]
fn integer_products_are_exact() {
    let rng = &mut seeded(7);
    for _ in 0..12 {
        let inner = pick(rng, &[1, 258, 259, 1000]);
        let a = samples::<u8>(rng, &[2, inner]);
        let b = samples::<i8>(rng, &[inner, 3]);
        let a_zeros = samples::<u8>(rng, &[2]);
        let b_zeros = samples::<i8>(rng, &[3]);
        let term = |row: usize, column: usize, k: usize| {
            (i32::from(a[row * inner + k]) - i32::from(a_zeros[row]))
                * (i32::from(b[k * 3 + column]) - i32::from(b_zeros[column]))
        };
        let wanted: Vec<_> =
            (0..6).map(|at| (0..inner).map(|k| term(at / 3, at % 3, k)).sum::<i32>()).collect();
        let inputs = [
            array(&[2, inner], &a),
            array(&[inner, 3], &b),
            array(&[2], &a_zeros),
            array(&[3], &b_zeros),
        ];
        assert_eq!(run(rng, "MatMulInteger", "", &inputs).to_vec::<i32>().unwrap(), wanted);
    }
    // Odd sums beyond 2^24, over channels and over one window that is too long for f32.
    for shape in [[1, 111, 9], [1, 1, 999]] {
        let full = array(&shape, &[255u8; 999]);
        gives("ConvInteger", "", &[full.clone(), full], &[999 * 255 * 255]);
    }
    // Padding stands for the zero point.
    gives(
        "ConvInteger",
        "pads = [1, 0]",
        &[line(&[9u8, 4]), line(&[2u8, 3]), scalar(5u8)],
        &[12, 5],
    );
}

#[test]
fn gemm_scales_integers_by_fractions_and_takes_any_flag() {
    let inputs = [array(&[2, 1], &[3, 1]), array(&[2, 1], &[2, 1]), scalar(5)];
    gives("Gemm", "transA = 2; alpha = 1.5; beta = 0.5", &inputs, &[13]);
}

#[test]
fn bad_attributes_are_refused_by_name() {
    let x = random(&mut seeded(8), &[1, 4, 2, 2]);
    for (op_type, count, attributes, blamed) in [
        ("Resize", 1, "", "scales"),
        ("Resize", 1, "scales = [1, 1, 0, 1]", "scales"),
        ("Resize", 1, "sizes = [2]", "sizes"),
        ("DepthToSpace", 1, "blocksize = 0", "blocksize"),
        ("SpaceToDepth", 1, "blocksize = 3", "blocks"),
        ("LpPool", 1, "p = 0; kernel_shape = [1, 1]", "`p`"),
        ("AffineGrid", 1, "size = [1, 1, 2, 2]", "theta"),
        ("TensorScatter", 2, "axis = 0", "axis"),
        ("QuantizeLinear", 2, "block_size = 3", "scale"),
    ] {
        let error = op(op_type, attributes, &vec![x.clone(); count]).cost().unwrap_err();
        assert!(error.to_string().contains(blamed), "{error}");
    }
}

#[test]
fn a_crop_past_the_far_end_goes_on_into_the_padding() {
    let x = Array::new(&[3], &[1f32, 2.0, 3.0]).unwrap();
    let padded = |pads: &str| {
        let attributes = format!("pads = {pads}\nconstant_value = 7.0");
        let scenario = Scenario::default().input("x", DType::F32, &[3]);
        scenario.op("Pad", &["x"], &["y"], &attributes).load().input("x", x.clone()).grad("x").run()
    };
    for (pads, len) in [("[-4, 2]", 1), ("[4, -5]", 2), ("[-5, 2]", 0)] {
        let run = padded(pads).unwrap();
        assert_eq!(run.output("y").unwrap().to_vec::<f32>().unwrap(), vec![7.0; len]);
        assert_eq!(run.output("grad:x").unwrap().to_vec::<f32>().unwrap(), [0.0; 3]);
    }
    assert!(padded("[-5, 1]").is_err());
}
