//! Scaled dot-product attention: two products with a softmax between them.

use super::bias::{Bias, bias};
use super::heads::{SWAP, merged_heads, sizes, with_head_axis};
use crate::error::{Result, ensure, invalid};
use crate::ops::args::{Args, check_same_type};
use crate::ops::elementwise::converted;
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::{Binary, Expr, Unary, inputs};
use crate::ops::mechanisms::reduce::{Combine, reduced_shape};
use crate::ops::operator::{Net, apply};
use crate::ops::products::multiplied;
use crate::ops::reductions::{Reduce, Reduction};
use crate::ops::softmax::{MaskedSoftmax, Softmax};
use crate::ops::value::Value;
use crate::ops::views::{joined, permuted};
use crate::tensor::DType;

pub(crate) fn attention(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let ([q, k, v], past) = operands(args)?;
    let dtype = q.dtype();
    let [a, b] = inputs();
    let mode = args.int("qk_matmul_output_mode")?.unwrap_or(0);
    ensure!((0..4).contains(&mode), "`qk_matmul_output_mode` must be from 0 to 3, not {mode}");
    let precision = args.int("softmax_precision")?.map_or(Ok(dtype), DType::from_onnx)?;
    ensure!(
        precision.is_float(),
        "`softmax_precision` must be a floating-point type, not {precision}"
    );

    let scale = args.float("scale")?;
    let raw = scores(args, &q, &k, scale)?;
    let capped = match args.float("softcap")? {
        Some(cap) if cap > 0.0 => {
            mapped(args, (&a * cap.recip()).then(Unary::Tanh) * cap, &[&raw], dtype)?
        }
        _ => raw.clone(),
    };
    let bias = bias(args, &raw.kind, past)?;
    let biased = match &bias {
        Some(bias) => mapped(args, a + b, &[&capped, &bias.values], dtype)?,
        None => capped.clone(),
    };
    let logits = converted(args, &biased, precision)?;
    let weights = softmax_over_keys(args, &logits)?;
    let mut weights = converted(args, &weights, dtype)?;
    let values = converted(args, &v, dtype)?;
    let mut y = by_shared_heads(args, &weights, &values)?;
    if let Some(Bias { values, may_hide_all: true }) = &bias {
        [y, weights] = zeroed_without_keys(args, values, [&y, &weights])?;
    }
    if args.input(0)?.rank() == 3 {
        y = merged_heads(args, &y)?;
    }
    Ok(vec![y, k, v, [raw, capped, biased, weights][mode as usize].clone()])
}

/// The queries and all the keys and values, as `[batch, heads, tokens, size]`, and the length of any past.
fn operands(args: &mut Args<'_>) -> Result<([Value; 3], Option<usize>)> {
    let given = [args.floats(0)?, args.floats(1)?, args.floats(2)?];
    check_same_type(&[&given[0], &given[1]])?;
    let mut split = |nth: usize, name| {
        let x = with_head_axis(args, &given[nth], name)?;
        if given[nth].rank() == 3 { permuted(args, &x, SWAP) } else { Ok(x) }
    };
    let q = split(0, "q_num_heads")?;
    let k = split(1, "kv_num_heads")?;
    let v = split(2, "kv_num_heads")?;
    let [batch, heads, _, size] = sizes(&q);
    let [k_batch, k_heads, _, k_size] = sizes(&k);
    ensure!(
        given.iter().all(|x| x.rank() == given[0].rank())
            && (batch, size) == (k_batch, k_size)
            && k.shape()[..3] == v.shape()[..3],
        "the queries {}, keys {} and values {} do not suit each other",
        given[0].kind,
        given[1].kind,
        given[2].kind
    );
    ensure!(
        heads.is_multiple_of(k_heads),
        "{heads} query heads cannot share {k_heads} key heads evenly"
    );
    match (args.optional(4), args.optional(5)) {
        (None, None) => Ok(([q, k, v], None)),
        (Some(past_k), Some(past_v)) => {
            ensure!(
                past_k.rank() == 4 && past_v.rank() == 4 && past_k.shape()[2] == past_v.shape()[2],
                "the past keys {} and values {} need four axes and one length",
                past_k.kind,
                past_v.kind
            );
            let past = past_k.shape()[2];
            Ok(([q, joined(args, &[past_k, k], 2)?, joined(args, &[past_v, v], 2)?], Some(past)))
        }
        _ => Err(invalid!("past keys and past values must be given together")),
    }
}

/// The scaled product of each query with each key. The default scale follows from a head's size.
pub(super) fn scores(
    args: &mut Args<'_>,
    q: &Value,
    k: &Value,
    scale: Option<f64>,
) -> Result<Value> {
    let scale = scale.unwrap_or((q.shape()[3].max(1) as f64).sqrt().recip());
    let scaled = |net: &mut dyn Net, x: &Value, applies: bool| {
        if applies { mapped(net, Expr::Input(0) * scale, &[x], x.dtype()) } else { Ok(x.clone()) }
    };
    // Shrinking first and growing last, nothing overflows that the scores themselves would not.
    let q = scaled(args, q, scale.abs() < 1.0)?;
    let k = permuted(args, k, [0, 1, 3, 2])?;
    let product = by_shared_heads(args, &q, &k)?;
    scaled(args, &product, scale.abs() >= 1.0 && scale != 1.0)
}

pub(super) fn softmax_over_keys(net: &mut dyn Net, logits: &Value) -> Result<Value> {
    let softmax = Softmax { axes: vec![3] };
    apply(net, MaskedSoftmax { softmax }, &[logits])
}

/// The heads of `left` that share a head of `right` are more rows of one product, so nothing is repeated.
pub(super) fn by_shared_heads(net: &mut dyn Net, left: &Value, right: &Value) -> Result<Value> {
    let [batch, heads, rows, inner] = sizes(left);
    let [_, shared, _, columns] = sizes(right);
    let left = left.seen_as([batch, shared, heads / shared.max(1) * rows, inner]);
    Ok(multiplied(net, &left, right)?.seen_as([batch, heads, rows, columns]))
}

/// A query with no key gives zeros, even if what is hidden from it is not finite.
fn zeroed_without_keys(net: &mut dyn Net, bias: &Value, rows: [&Value; 2]) -> Result<[Value; 2]> {
    let axes: Vec<_> = bias.rank().checked_sub(1).into_iter().collect();
    let [a, b] = inputs();
    let shape = reduced_shape(bias.shape(), &axes);
    let largest =
        apply(net, Reduce { kind: Reduction::Plain(Combine::Max), axes, shape }, &[bias])?;
    let is_hidden =
        mapped(net, a.with(Binary::Equal, f64::NEG_INFINITY), &[&largest], DType::Bool)?;
    let mut zeroed = |x: &Value| mapped(net, a.select(0.0, &b), &[&is_hidden, x], x.dtype());
    Ok([zeroed(rows[0])?, zeroed(rows[1])?])
}
