//! Element types, element-wise functions, activations, masks and random draws.

use half::{bf16, f16};
use ipusim::{Array, DType, Element, ErrorKind, Run, Simulation};
use rand::RngExt;

use crate::common::{Folder, Scenario, random_layout, random_tiles, samples, seeded};

const NAMES: [&str; 3] = ["a", "b", "c"];

fn list<T: Element>(values: &[T]) -> Array {
    Array::new(&[values.len()], values).unwrap()
}

fn scalar<T: Element>(value: T) -> Array {
    Array::new(&[], &[value]).unwrap()
}

/// One op, written as its type and then its attributes, under a random layout.
fn simulation(op: &str, inputs: &[Array], outputs: &[&str], seed: u64) -> Simulation {
    let (op_type, attributes) = op.split_once(' ').unwrap_or((op, ""));
    let named = || NAMES.into_iter().zip(inputs);
    let scenario = named().fold(Scenario::default(), |scenario, (name, x)| {
        scenario.input(name, x.dtype(), x.shape())
    });
    let scenario =
        scenario.op(op_type, &NAMES[..inputs.len()], outputs, &attributes.replace("; ", "\n"));
    let rng = &mut seeded(seed);
    let tiles = random_tiles(rng);
    named().fold(scenario.load().tiles(tiles), |simulation, (name, x)| {
        let simulation = simulation.input(name, x.clone());
        match x.shape() {
            [] => simulation,
            shape => simulation.layout(name, random_layout(rng, shape, tiles)),
        }
    })
}

fn values<T: Element>(run: &Run, name: &str) -> Vec<T> {
    run.output(name).unwrap().to_vec().unwrap()
}

/// The output, which must be the same under several layouts.
fn result<T: Element>(op: &str, inputs: &[Array]) -> Vec<T> {
    let outputs = [0, 1, 2].map(|seed| {
        let simulation = simulation(op, inputs, &["y"], seed);
        let run = simulation.run().unwrap();
        assert_eq!(run.profile(), &simulation.cost().unwrap(), "{op}");
        run.output("y").unwrap().clone()
    });
    assert!(outputs.iter().all(|output| *output == outputs[0]), "{op}: {outputs:?}");
    outputs[0].to_vec().unwrap()
}

/// The gradient of the sum of the output.
fn gradient<T: Element>(op: &str, inputs: &[Array], of: &str) -> Vec<T> {
    let forward = simulation(op, inputs, &["y"], 3);
    let shape = forward.run().unwrap().output("y").unwrap().shape().to_vec();
    let ones = Array::new(&shape, &vec![1.0; shape.iter().product()]).unwrap();
    values(&forward.input("grad:y", ones).grad(of).run().unwrap(), &format!("grad:{of}"))
}

fn assert_close(got: &[f64], want: impl IntoIterator<Item = f64>, tolerance: f64, what: &str) {
    let want: Vec<_> = want.into_iter().collect();
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * (1.0 + b.abs());
    assert!(
        got.len() == want.len() && got.iter().zip(&want).all(is_close),
        "{what}: {got:?}, not {want:?}"
    );
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

type Plain = fn(f64) -> f64;
type OfTwo<T> = fn(T, T) -> T;

const ACTIVATIONS: &[(&str, Plain)] = &[
    ("Celu alpha = 2", |x| x.max(0.0) + (2.0 * (x / 2.0).exp_m1()).min(0.0)),
    ("Elu alpha = 0.5", |x| if x < 0.0 { 0.5 * x.exp_m1() } else { x }),
    ("Selu alpha = 2; gamma = 3", |x| 3.0 * if x < 0.0 { 2.0 * x.exp_m1() } else { x }),
    ("HardSigmoid", |x| (0.2 * x + 0.5).clamp(0.0, 1.0)),
    ("HardSwish", |x| x * (x / 6.0 + 0.5).clamp(0.0, 1.0)),
    ("LeakyRelu", |x| x.max(0.01 * x)),
    ("Mish", |x| x * x.exp().ln_1p().tanh()),
    ("Shrink bias = 0.25", |x| if x.abs() > 0.5 { x - 0.25 * x.signum() } else { 0.0 }),
    ("Softplus", |x| if x > 50.0 { x } else { x.exp().ln_1p() }),
    ("Softsign", |x| x / (1.0 + x.abs())),
    ("Swish alpha = 1.5", |x| x * sigmoid(1.5 * x)),
    ("ThresholdedRelu", |x| if x > 1.0 { x } else { 0.0 }),
    ("Gelu approximate = 'tanh'", |x| {
        x * sigmoid(2.0 * std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044_715 * x.powi(3)))
    }),
];

fn slope(plain: impl Fn(f64) -> f64, x: f64) -> f64 {
    let step = 1e-6 * x.abs().max(1.0);
    (plain(x + step) - plain(x - step)) / (2.0 * step)
}

#[test]
fn functions_and_their_slopes_match_plain_ones() {
    let anywhere: &[(&str, Plain)] = &[
        ("Sin", f64::sin),
        ("Cos", f64::cos),
        ("Atan", f64::atan),
        ("Sinh", f64::sinh),
        ("Cosh", f64::cosh),
        ("Asinh", f64::asinh),
        ("Expm1", f64::exp_m1),
        ("Floor", f64::floor),
        ("Ceil", f64::ceil),
        ("Round", f64::round_ties_even),
        ("Sign", f64::signum),
    ];
    let within_one: &[(&str, Plain)] = &[
        ("Tan", f64::tan),
        ("Asin", f64::asin),
        ("Acos", f64::acos),
        ("Atanh", f64::atanh),
        ("Log1p", f64::ln_1p),
    ];
    let above_one: &[(&str, Plain)] = &[("Acosh", f64::acosh)];
    let rng = &mut seeded(0);
    for (ops, range) in [
        (anywhere, -4.0..4.0),
        (ACTIVATIONS, -4.0..4.0),
        (within_one, -0.9..0.9),
        (above_one, 1.1..9.0),
    ] {
        for &(op, plain) in ops {
            let x: Vec<_> = (0..30).map(|_| rng.random_range(range.clone())).collect();
            assert_close(&result(op, &[list(&x)]), x.iter().map(|&x| plain(x)), 1e-12, op);
            assert_close(
                &gradient(op, &[list(&x)], "a"),
                x.iter().map(|&x| slope(plain, x)),
                1e-6,
                op,
            );
        }
    }
}

#[test]
fn activations_hold_at_large_magnitudes_and_in_f16() {
    let large = [-1e30, -1e4, -100.0, 100.0, 1e4, 1e30];
    let halves = [-6e4, -50.0, -1.3, 0.3, 1.7, 50.0, 2e4].map(f16::from_f64);
    for &(op, plain) in ACTIVATIONS {
        let x = [list(&large.map(|x| x as f32))];
        let wide = |y: Vec<f32>| y.into_iter().map(f64::from).collect::<Vec<_>>();
        assert_close(&wide(result(op, &x)), large.map(plain), 1e-5, op);
        assert_close(&wide(gradient(op, &x, "a")), large.map(|x| slope(plain, x)), 1e-5, op);
        let x = [list(&halves)];
        let wide = |y: Vec<f16>| y.into_iter().map(f64::from).collect::<Vec<_>>();
        assert_close(&wide(result(op, &x)), halves.map(|x| plain(x.into())), 1e-3, op);
        assert_close(
            &wide(gradient(op, &x, "a")),
            halves.map(|x| slope(plain, x.into())),
            1e-3,
            op,
        );
    }
}

#[test]
fn ops_of_two_inputs_have_a_gradient_for_each() {
    let cases: [(&str, OfTwo<f64>); 4] = [
        ("PRelu", |a, b| if a > 0.0 { a } else { a * b }),
        ("SwiGLU", |a, b| a * sigmoid(a) * b),
        ("GeGLU", |a, b| a * b * (1.0 + libm::erf(a / 2f64.sqrt())) / 2.0),
        ("Mean", f64::midpoint),
    ];
    let pairs = [(-2.0, 0.3), (-0.5, -1.0), (0.7, 2.0), (3.0, -0.1)];
    let inputs = [list(&pairs.map(|(a, _)| a)), list(&pairs.map(|(_, b)| b))];
    for (op, plain) in cases {
        assert_close(&result(op, &inputs), pairs.map(|(a, b)| plain(a, b)), 1e-12, op);
        assert_close(
            &gradient(op, &inputs, "a"),
            pairs.map(|(a, b)| slope(|a| plain(a, b), a)),
            1e-6,
            op,
        );
        assert_close(
            &gradient(op, &inputs, "b"),
            pairs.map(|(a, b)| slope(|b| plain(a, b), b)),
            1e-6,
            op,
        );
    }
}

#[test]
fn narrow_floats_round_once_and_to_even() {
    let x = [list(&[257.0, 259.0, 257.0 + 1e-9, 2f64.powi(100), 2f64.powi(-100), 1e300])];
    let want = [256.0, 260.0, 258.0, 2f32.powi(100), 2f32.powi(-100), f32::INFINITY];
    assert_eq!(result::<bf16>("Cast to = 'BFLOAT16'", &x), want.map(bf16::from_f32));
    let x = [list(&[2049.0, 2049.0 + 1e-9, 2051.0 - 1e-9])];
    assert_eq!(
        result::<f16>("Cast to = 'FLOAT16'", &x),
        [2048.0, 2050.0, 2050.0].map(f16::from_f32)
    );
    let x = [list(&[(257u64 << 55) + 1])];
    assert_eq!(result::<bf16>("Cast to = 16", &x), [bf16::from_f32(258.0 * 2f32.powi(55))]);
    let x = [list(&[0.5f32, 1.5, -2.5, 0.499_999_97, 8_388_609.0])];
    assert_eq!(result::<f32>("Round", &x), [0.0, 2.0, -2.0, 0.0, 8_388_609.0]);
}

#[test]
fn bf16_costs_what_f16_does_and_says_so() {
    let cost = |dtype| {
        let scenario = Scenario::default().input("x", dtype, &[64, 64]);
        scenario
            .op("Tanh", &["x"], &["t"], "")
            .op("MatMul", &["t", "x"], &["y"], "")
            .load()
            .tiles(4)
            .cost()
            .unwrap()
    };
    let brain = cost(DType::BF16);
    let half = cost(DType::F16);
    assert_eq!(brain.totals, half.totals);
    assert_eq!(brain.notes, ["bf16 is costed as f16: the IPU has no bf16"]);
}

#[test]
fn u64_has_its_whole_range() {
    let rng = &mut seeded(1);
    let mut draw =
        || samples::<i64>(rng, &[40]).into_iter().map(i64::cast_unsigned).collect::<Vec<_>>();
    let a = draw();
    let b = draw();
    let inputs = [list(&a), list(&b)];
    let pairs = || a.iter().zip(&b);
    let cases: [(&str, OfTwo<u64>); 10] = [
        ("Sub", u64::wrapping_sub),
        ("Min", u64::min),
        ("Max", u64::max),
        ("Div", |a, b| a.checked_div(b).unwrap_or(0)),
        ("Mod", |a, b| a.checked_rem(b).unwrap_or(0)),
        ("BitwiseAnd", |a, b| a & b),
        ("BitwiseOr", |a, b| a | b),
        ("BitwiseXor", |a, b| a ^ b),
        ("BitShift direction = 'LEFT'", |a, b| if b < 64 { a << b } else { 0 }),
        ("BitShift direction = 'RIGHT'", |a, b| if b < 64 { a >> b } else { 0 }),
    ];
    for (op, plain) in cases {
        assert_eq!(
            result::<u64>(op, &inputs),
            pairs().map(|(&a, &b)| plain(a, b)).collect::<Vec<_>>(),
            "{op}"
        );
    }
    assert_eq!(result::<bool>("Less", &inputs), pairs().map(|(a, b)| a < b).collect::<Vec<_>>());
    assert_eq!(
        result::<f64>("Cast to = 'f64'", &inputs[..1]),
        a.iter().map(|&a| a as f64).collect::<Vec<_>>()
    );
    assert_eq!(result::<u64>("Cast to = 'UINT64'", &[list(&[1e19])]), [10_000_000_000_000_000_000]);
    let mut sorted = a.clone();
    sorted.sort_unstable();
    assert_eq!(result::<u64>("ReduceMax", &inputs[..1]), sorted[39..]);
    assert_eq!(result::<u64>("TopK k = 40; largest = 0", &inputs[..1]), sorted);
}

#[test]
fn given_values_convert_unless_they_are_lost() {
    let copy = |dtype, x| {
        let scenario =
            Scenario::default().input("x", dtype, &[1]).op("Identity", &["x"], &["y"], "");
        scenario.load().input("x", x).run()
    };
    assert_eq!(
        values::<bf16>(&copy(DType::BF16, list(&[259f32])).unwrap(), "y"),
        [bf16::from_f32(260.0)]
    );
    assert_eq!(values::<i64>(&copy(DType::I64, list(&[7u64])).unwrap(), "y"), [7]);
    assert!(
        copy(DType::I64, list(&[1u64 << 63])).is_err() && copy(DType::U64, list(&[-1i64])).is_err()
    );
    let written = "[inputs.x]\ndtype = 'u64'\nshape = [1]\nvalues = [18446744073709551615]\n\
                   [[ops]]\ntype = 'Identity'\ninputs = ['x']\noutputs = ['y']";
    let run = Simulation::load(Folder::new().write("s.toml", written)).unwrap().run().unwrap();
    assert_eq!(values::<u64>(&run, "y"), [u64::MAX]);
}

#[test]
fn edges_of_integers_and_zeros() {
    let start = (1i64 << 53) + 1;
    let range = format!("Range start = {start}; limit = {}; delta = -2", start - 5);
    assert_eq!(result::<i64>(&range, &[]), [start, start - 2, start - 4]);
    let clipped = [list(&[(1i64 << 32) + 3, -(1 << 40), 4]), scalar(-9i64), scalar(9i64)];
    assert_eq!(result::<i64>("Clip", &clipped), [9, -9, 4]);
    assert_eq!(result::<f32>("Clip", &[list(&[-3e38f32, f32::INFINITY])]), [-3e38, f32::INFINITY]);
    let operands = [list(&[-4f32, 4.0, 0.0]), list(&[2f32, -2.0, -2.0])];
    let signs = |op| {
        result::<f32>(op, &operands).into_iter().map(f32::is_sign_negative).collect::<Vec<_>>()
    };
    assert_eq!([signs("Mod"), signs("Mod fmod = 1")], [[false, true, true], [true, false, false]]);
    let shifted = [list(&[-128i8, -128, 64, -3]), list(&[1i8, 8, 1, -1])];
    assert_eq!(result::<i8>("BitShift direction = 'RIGHT'", &shifted), [-64, -1, 32, -1]);
    assert_eq!(result::<i8>("BitShift direction = 'LEFT'", &shifted), [0, 0, -128, 0]);
    assert_eq!(result::<u32>("BitCast to = 'u32'", &[list(&[-0f32, 1.0])]), [1 << 31, 0x3f80_0000]);
    assert_eq!(result::<i8>("Shrink bias = 0.5; lambd = 1.5", &[list(&[-3i8, 1, 2])]), [-2, 0, 1]);
}

#[test]
fn masks_follow_coordinates() {
    let x = Array::new(&[2, 9, 11], &(1..=198).map(f64::from).collect::<Vec<_>>()).unwrap();
    for (upper, k) in [(1, 0), (1, -3), (0, 2), (0, i64::MIN), (0, i64::MAX)] {
        let is_kept = |at: i64| {
            if upper == 1 { at % 11 - at / 11 % 9 >= k } else { at % 11 - at / 11 % 9 <= k }
        };
        let op = format!("Trilu upper = {upper}");
        let inputs = [x.clone(), scalar(k)];
        let mask = || (0..198).map(|at| f64::from(u8::from(is_kept(at))));
        assert_close(
            &result(&op, &inputs),
            mask().zip(1..).map(|(m, x)| m * f64::from(x)),
            0.0,
            &op,
        );
        assert_close(&gradient(&op, &inputs, "a"), mask(), 0.0, &op);
    }
    let matrix = Array::new(&[2, 3], &[0f32; 6]).unwrap();
    assert_eq!(result::<u8>("EyeLike k = 1; dtype = 'u8'", &[matrix]), [0, 1, 0, 0, 0, 1]);
    let inputs = [list(&[1i8, -1, 3, -4]), scalar(3i64), list(&[2.0, 7.0])];
    assert_eq!(
        result::<f64>("OneHot axis = 0", &inputs),
        [2.0, 2.0, 2.0, 2.0, 7.0, 2.0, 2.0, 2.0, 2.0, 7.0, 2.0, 2.0]
    );
    assert_eq!(gradient::<f64>("OneHot", &inputs, "c"), [10.0, 2.0]);
}

#[test]
fn draws_have_their_distribution_under_any_layout() {
    let like = [Array::new(&[50, 80], &[0.25; 4000]).unwrap()];
    for (op, inputs, mean, variance) in [
        ("RandomUniform shape = [50, 80]; dtype = 'f64'; low = 1; high = 4", &like[..0], 2.5, 0.75),
        ("RandomNormal shape = [4000]; dtype = 11; mean = -1; scale = 2", &like[..0], -1.0, 4.0),
        ("RandomUniformLike", &like, 0.5, 1.0 / 12.0),
        ("RandomNormalLike seed = 1.5", &like, 0.0, 1.0),
        ("Bernoulli", &like, 0.25, 0.1875),
    ] {
        let y = result::<f64>(op, inputs);
        let average = |term: &dyn Fn(f64) -> f64| y.iter().map(|&y| term(y)).sum::<f64>() / 4000.0;
        let standard = |y: f64| (y - mean) / f64::sqrt(variance);
        assert_close(
            &[average(&standard), average(&|y| standard(y).powi(2))],
            [0.0, 1.0],
            0.06,
            op,
        );
        let reseeded = simulation(op, inputs, &["y"], 0).seed(9).run().unwrap();
        assert_ne!(values::<f64>(&reseeded, "y"), y, "{op}");
    }
    assert!(
        result::<bf16>("RandomUniformLike dtype = 'bf16'", &like).iter().all(|&y| y < bf16::ONE)
    );
    let few = simulation("RandomNormal shape = [3]", &[], &["y"], 0);
    assert!(few.cost().unwrap().totals.cycles > 0);

    let chances = [0.1, 0.0, 0.6, 0.3];
    let logits = Array::new(&[1, 4], &chances.map(|p: f32| p.ln() + 100.0)).unwrap();
    let classes = result::<i32>("Multinomial sample_size = 2000", &[logits]);
    let shares =
        [0, 1, 2, 3].map(|class| classes.iter().filter(|&&c| c == class).count() as f64 / 2000.0);
    assert_close(&shares, chances.map(f64::from), 0.03, "Multinomial");
    assert!(!classes.contains(&1));
}

#[test]
fn dropout_scales_what_its_mask_keeps() {
    let x = Array::new(&[40, 50], &[3.0; 2000]).unwrap();
    for (op, inputs) in [
        ("Dropout training_mode = 1; ratio = 0.25", &[x.clone()][..]),
        ("Dropout", &[x.clone(), scalar(0.25f32), scalar(true)]),
    ] {
        let mask: Vec<bool> =
            values(&simulation(op, inputs, &["y", "mask"], 4).run().unwrap(), "mask");
        assert!((1420..1580).contains(&mask.iter().filter(|&&is_kept| is_kept).count()));
        let where_kept = |value| mask.iter().map(move |&is_kept| if is_kept { value } else { 0.0 });
        assert_close(&result(op, inputs), where_kept(4.0), 1e-6, op);
        assert_close(&gradient(op, inputs, "a"), where_kept(4.0 / 3.0), 1e-6, op);
    }
    assert_eq!(result::<f64>("Dropout", &[x, scalar(0.25f32), scalar(false)]), [3.0; 2000]);
}

#[test]
fn mistakes_are_refused() {
    let x = [list(&[1f32, 2.0])];
    let ops = "BitCast to = 'f16'|BitShift|BitwiseNot|Celu alpha = 0|Trilu|EyeLike|Multinomial\
               |RandomUniformLike low = 2|RandomNormalLike dtype = 'i32'|Dropout training_mode = 1; ratio = 1";
    for op in ops.split('|') {
        assert_eq!(
            simulation(op, &x, &["y"], 0).cost().unwrap_err().kind(),
            ErrorKind::Invalid,
            "{op}"
        );
    }
}

#[test]
fn reductions_keep_bf16_and_u64() {
    assert_eq!(
        result::<bf16>("ReduceMean", &[list(&[bf16::from_f32(3.0); 4099])]),
        [bf16::from_f32(3.0)]
    );
    assert_eq!(result::<u64>("ReduceMean", &[list(&[u64::MAX - 1, 0])]), [u64::MAX / 2]);
    let none = [list::<u64>(&[])];
    assert_eq!([result::<u64>("ReduceMax", &none), result("ReduceMin", &none)], [[0], [u64::MAX]]);
}

#[test]
fn the_terms_of_a_broadcast_gradient_may_pass_f16() {
    let halves = |values: &[f32]| {
        let values: Vec<_> = values.iter().map(|&x| ipusim::f16::from_f32(x)).collect();
        Array::new(&[values.len()], &values).unwrap()
    };
    let scenario = Scenario::default().input("x", DType::F16, &[2]).input("s", DType::F16, &[1]);
    let simulation = scenario.op("Mul", &["x", "s"], &["y"], "").load().grad("s");
    let given =
        simulation.input("x", halves(&[1024.0, -1023.0])).input("grad:y", halves(&[256.0; 2]));
    assert_eq!(*given.run().unwrap().output("grad:s").unwrap(), halves(&[256.0]));
}
