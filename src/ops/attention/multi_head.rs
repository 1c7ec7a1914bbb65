//! onnxruntime's MultiHeadAttention, and its Attention, which first projects the input.

use super::bias::{attention_bias, hiding};
use super::dot_product::{by_shared_heads, scores, softmax_over_keys};
use super::heads::{SWAP, merged_heads, sizes, split_heads, unpacked};
use crate::error::{Result, ensure, invalid, unsupported};
use crate::ops::args::{self, Args, check_kind, check_same_type};
use crate::ops::constants::counting;
use crate::ops::map::sum_of;
use crate::ops::mechanisms::cut::Window;
use crate::ops::mechanisms::expr::{Binary, inputs};
use crate::ops::operator::{Net, apply};
use crate::ops::products::matrix_product;
use crate::ops::value::Value;
use crate::ops::views::{joined, permuted, sliced};
use crate::tensor::{DType, TensorType};

/// What onnxruntime adds to the score of a key that is padding.
const MASK_FILTER_VALUE: f64 = -10_000.0;
/// Both ops have `attention_bias` as this input.
const BIAS: usize = 5;

pub(crate) fn multi_head_attention(args: &mut Args<'_>) -> Result<Vec<Value>> {
    args.refuse_inputs(8, &["past_sequence_length", "cache_indirection"])?;
    args.refuse_outputs(3, &["qk"])?;
    let mut operands = operands(args)?;
    if let Some(bias) = args.optional(3) {
        let widths = operands.each_ref().map(|x| x.shape()[1] * x.shape()[3]);
        check_kind("bias", &bias, operands[0].dtype(), &[widths.iter().sum()])?;
        // Keys and values that come split into heads are a cache, which has its bias already.
        let is_cached = args.optional(1).is_some_and(|key| key.rank() == 4);
        let parts = unpacked(args, &bias, 0, widths)?;
        for (x, part) in operands.iter_mut().zip(parts).take(if is_cached { 1 } else { 3 }) {
            let [_, heads, _, size] = sizes(x);
            *x = sum_of(args, &[x.clone(), part.seen_as([heads, 1, size])])?;
        }
    }
    let past = match (args.optional(6), args.optional(7)) {
        (None, None) => None,
        (Some(keys), Some(values)) => Some([keys, values]),
        _ => return Err(invalid!("`past_key` and `past_value` must be given together")),
    };
    attend(args, operands, past, 4).map(Vec::from)
}

pub(crate) fn projected_attention(args: &mut Args<'_>) -> Result<Vec<Value>> {
    args.refuse_inputs(6, &["past_sequence_length"])?;
    args.refuse_unless_zero(&["do_rotary", "rotary_embedding_dim", "past_present_share_buffer"])?;
    let operands = projected(args)?;
    let mut past = None;
    if let Some(both) = args.optional(4) {
        ensure!(
            both.rank() == 5 && both.shape()[0] == 2,
            "`past` must be keys and values of four axes each, and is {}",
            both.kind
        );
        past = Some([picked(args, &both, 0, 0)?, picked(args, &both, 0, 1)?]);
    }
    let [y, k, v] = attend(args, operands, past, 3)?;
    if args.named_outputs < 2 {
        return Ok(vec![y]);
    }
    let stacked = [k, v].map(|x| x.seen_as([&[1], x.shape()].concat()));
    Ok(vec![y, joined(args, &stacked, 0)?])
}

/// What lies at one place along an axis, less that axis.
fn picked(net: &mut dyn Net, x: &Value, axis: usize, place: usize) -> Result<Value> {
    let shape = [&x.shape()[..axis], &x.shape()[axis + 1..]].concat();
    Ok(sliced(net, x, &[Window::span(axis, place, 1)])?.seen_as(shape))
}

/// MultiHeadAttention's queries, keys and values in any of their forms, as `[batch, heads, tokens, size]`.
fn operands(args: &mut Args<'_>) -> Result<[Value; 3]> {
    let heads = args.count("num_heads")?;
    let query = args.floats(0)?;
    let is_packed = |x: &Value, parts| matches!(*x.shape(), [_, _, own, len, _] if (own, len) == (heads, parts));
    let part = |net: &mut dyn Net, x: &Value, place| {
        let part = picked(net, x, 3, place)?;
        permuted(net, &part, SWAP)
    };
    match (args.optional(1), args.optional(2)) {
        (None, None) if is_packed(&query, 3) => {
            Ok([part(args, &query, 0)?, part(args, &query, 1)?, part(args, &query, 2)?])
        }
        (Some(key), None) if is_packed(&key, 2) => Ok([
            split_heads(args, "query", &query, heads)?,
            part(args, &key, 0)?,
            part(args, &key, 1)?,
        ]),
        (Some(key), Some(value)) if key.rank() == 4 && value.rank() == 4 => {
            Ok([split_heads(args, "query", &query, heads)?, key, value])
        }
        (Some(key), Some(value)) => Ok([
            split_heads(args, "query", &query, heads)?,
            split_heads(args, "key", &key, heads)?,
            split_heads(args, "value", &value, heads)?,
        ]),
        _ => Err(invalid!(
            "it needs `key` and `value`, unless they are packed as [batch, tokens, {heads}, 3, size] in \
             `query` or as [batch, tokens, {heads}, 2, size] in `key`"
        )),
    }
}

/// Attention's queries, keys and values, from one product.
fn projected(args: &mut Args<'_>) -> Result<[Value; 3]> {
    let heads = args.count("num_heads")?;
    let x = args.floats(0)?;
    let weights = args.floats(1)?;
    let bias = args.optional(2);
    let dtype = check_same_type(&[&x, &weights])?;
    ensure!(
        x.rank() == 3 && weights.rank() == 2,
        "it takes an input of three axes and a matrix, not {} and {}",
        x.kind,
        weights.kind
    );
    let width = weights.shape()[1];
    if let Some(bias) = &bias {
        check_kind("bias", bias, dtype, &[width])?;
    }
    let widths = match args.ints("qkv_hidden_sizes")? {
        Some(widths) => args::sizes("qkv_hidden_sizes", &widths)?,
        None => vec![width / 3; 3],
    };
    let widths =
        <[usize; 3]>::try_from(widths).ok().filter(|widths| widths.iter().sum::<usize>() == width);
    let widths = widths.ok_or_else(|| {
        invalid!(
            "the weights {} do not split into three by `qkv_hidden_sizes`, or evenly",
            weights.kind
        )
    })?;
    let read: Vec<_> = [&x, &weights].into_iter().chain(&bias).collect();
    let all = apply(args, matrix_product(dtype, &x, &weights)?, &read)?;
    let [q, k, v] = unpacked(args, &all, 2, widths)?;
    Ok([
        split_heads(args, "query", &q, heads)?,
        split_heads(args, "key", &k, heads)?,
        split_heads(args, "value", &v, heads)?,
    ])
}

/// The result, and all the keys and values. `mask` is the number of the input that marks padding.
fn attend(
    args: &mut Args<'_>,
    [q, mut k, mut v]: [Value; 3],
    past: Option<[Value; 2]>,
    mask: usize,
) -> Result<[Value; 3]> {
    let dtype = q.dtype();
    let [batch, heads, tokens, size] = sizes(&q);
    let new = k.shape()[2];
    check_kind("key", &k, dtype, &[batch, heads, new, size])?;
    check_kind("value", &v, dtype, &[batch, heads, new, v.shape()[3]])?;
    if let Some([past_keys, past_values]) = past {
        let len = past_keys.shape().get(2).copied().unwrap_or(0);
        check_kind("past_key", &past_keys, dtype, &[batch, heads, len, size])?;
        check_kind("past_value", &past_values, dtype, &[batch, heads, len, v.shape()[3]])?;
        k = joined(args, &[past_keys, k], 2)?;
        v = joined(args, &[past_values, v], 2)?;
    }
    let keys = k.shape()[2];

    let scale = args.float("scale")?.filter(|&scale| scale != 0.0);
    let raw = scores(args, &q, &k, scale)?;
    let mut terms = vec![raw.clone()];
    terms.extend(attention_bias(args, BIAS, &raw)?);
    terms.extend(padding(args, mask, &raw)?);
    if args.flag("unidirectional", false)? && tokens > 1 {
        ensure!(
            new == tokens,
            "`unidirectional` needs a key for each of {tokens} queries, not {new} keys"
        );
        let net = &mut args.shared();
        let [key, query] = inputs();
        let read = [&numbered(net, [1, keys])?, &numbered(net, [tokens, 1])?];
        let is_seen = key.with(Binary::LessOrEqual, query + (keys - new) as f64);
        terms.push(hiding(net, is_seen, &read, f64::NEG_INFINITY, dtype)?);
    }
    let logits = if terms.len() > 1 { sum_of(args, &terms)? } else { raw };
    let weights = softmax_over_keys(args, &logits)?;
    let y = by_shared_heads(args, &weights, &v)?;
    Ok([merged_heads(args, &y)?, k, v])
}

/// The bias that the mask in input `index` stands for.
fn padding(args: &mut Args<'_>, index: usize, scores: &Value) -> Result<Option<Value>> {
    let dtype = scores.dtype();
    let hidden = args.float("mask_filter_value")?.unwrap_or(MASK_FILTER_VALUE);
    let hidden = args.storable(hidden, dtype);
    if args.optional(index).is_none() {
        return Ok(None);
    }
    let mask = args.integers(index)?;
    let [batch, _, tokens, keys] = sizes(scores);
    let net = &mut args.shared();
    let [a, b, c] = inputs();
    let is_kept = a.with(Binary::Greater, 0.0);
    let is_before_end = a.with(Binary::Less, b);
    let (is_seen, read) = match *mask.shape() {
        [len] if len == batch => {
            (is_before_end, vec![numbered(net, [1, keys])?, mask.seen_as([batch, 1, 1, 1])])
        }
        [len] if len == 2 * batch => {
            let bounds = mask.seen_as([2, batch, 1, 1, 1]);
            let ends = picked(net, &bounds, 0, 0)?;
            let starts = picked(net, &bounds, 0, 1)?;
            let is_within = is_before_end.with(Binary::And, a.with(Binary::GreaterOrEqual, c));
            (is_within, vec![numbered(net, [1, keys])?, ends, starts])
        }
        [rows, len] if [1, batch].contains(&rows) && [1, keys].contains(&len) => {
            (is_kept, vec![mask.seen_as([rows, 1, 1, len])])
        }
        _ if mask.shape() == [batch, tokens, keys] => {
            (is_kept, vec![mask.seen_as([batch, 1, tokens, keys])])
        }
        _ => {
            return Err(unsupported!(
                "the mask {} is not supported; its shape must be [{batch}], [{}], [{batch}, {keys}] or \
                 [{batch}, {tokens}, {keys}]",
                mask.kind,
                2 * batch
            ));
        }
    };
    hiding(net, is_seen, &read.iter().collect::<Vec<_>>(), hidden, dtype).map(Some)
}

fn numbered(net: &mut dyn Net, shape: [usize; 2]) -> Result<Value> {
    counting(net, TensorType::new(DType::I32, shape))
}
