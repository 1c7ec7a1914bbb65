//! onnxruntime's GroupQueryAttention, which keeps a cache of keys and values.

use super::bias::attention_bias;
use super::cache::{Sight, Slots};
use super::dot_product::{by_shared_heads, scores, softmax_over_keys};
use super::heads::{merged_heads, sizes, split_heads, unpacked};
use super::rotary::{Rotation, caches, counted_from};
use crate::error::{Result, ensure, invalid, unsupported};
use crate::ops::args::{Args, check_kind};
use crate::ops::broadcast::expanded;
use crate::ops::constants::filled;
use crate::ops::map::mapped;
use crate::ops::mechanisms::cut::Window;
use crate::ops::mechanisms::expr::{Unary, inputs};
use crate::ops::value::Value;
use crate::ops::views::{joined, sliced};
use crate::tensor::TensorType;

const PAST: usize = 3;
const ROTARY_CACHES: usize = 7;
const POSITIONS: usize = 9;
const BIAS: usize = 10;
const SINKS: usize = 11;

pub(crate) fn group_query_attention(args: &mut Args<'_>) -> Result<Vec<Value>> {
    refuse_unmodelled(args)?;
    let [mut q, mut k, v] = operands(args)?;
    let [batch, _, tokens, _] = sizes(&q);
    let slots = Slots::read(args, batch, tokens)?;
    if let Some(rotation) = rotation(args, &q, &slots)? {
        q = rotation.apply(args, &q)?;
        k = rotation.apply(args, &k)?;
    }
    let [past_keys, past_values] = past(args, &k)?;
    let present_keys = slots.written(args, past_keys.as_ref(), &k)?;
    let present_values = slots.written(args, past_values.as_ref(), &v)?;

    let in_use = [Window::span(2, 0, slots.total)];
    let keys = sliced(args, &present_keys, &in_use)?;
    let values = sliced(args, &present_values, &in_use)?;
    let logits = logits(args, &q, &keys, &slots)?;
    let weights = weights(args, &logits)?;
    let y = by_shared_heads(args, &weights, &values)?;
    Ok(vec![merged_heads(args, &y)?, present_keys, present_values])
}

fn refuse_unmodelled(args: &mut Args<'_>) -> Result<()> {
    args.refuse_inputs(
        SINKS + 1,
        &["k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"],
    )?;
    args.refuse_outputs(3, &["output_qk"])?;
    args.refuse_unless_zero(&["kv_cache_bit_width", "qk_output", "sliding_window_cache"])?;
    for name in ["k_quant_type", "v_quant_type"] {
        if let Some(kind) = args.text(name)?.filter(|kind| !kind.eq_ignore_ascii_case("none")) {
            return Err(unsupported!("`{name}` = {kind} is not supported"));
        }
    }
    // These apply only to the norms' weights, which are refused.
    for name in ["qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"] {
        args.float(name)?;
    }
    Ok(())
}

/// The new queries, keys and values, as `[batch, heads, tokens, size]`.
fn operands(args: &mut Args<'_>) -> Result<[Value; 3]> {
    let heads = args.count("num_heads")?;
    let key_heads = args.count("kv_num_heads")?;
    ensure!(
        heads.is_multiple_of(key_heads),
        "{heads} query heads cannot share {key_heads} key heads evenly"
    );
    let query = args.floats(0)?;
    match (args.optional(1), args.optional(2)) {
        (None, None) => {
            let all = split_heads(args, "query", &query, heads + 2 * key_heads)?;
            unpacked(args, &all, 1, [heads, key_heads, key_heads])
        }
        (Some(key), Some(value)) => {
            let q = split_heads(args, "query", &query, heads)?;
            let [batch, _, tokens, size] = sizes(&q);
            let mut split = |name, x| {
                check_kind(name, x, q.dtype(), &[batch, tokens, key_heads * size])?;
                split_heads(args, name, x, key_heads)
            };
            let k = split("key", &key)?;
            let v = split("value", &value)?;
            Ok([q, k, v])
        }
        _ => Err(invalid!("`key` and `value` must be given together")),
    }
}

/// The past keys and values, if there are any, for the `new` keys.
fn past(args: &mut Args<'_>, new: &Value) -> Result<[Option<Value>; 2]> {
    let given = [args.optional(PAST), args.optional(PAST + 1)];
    match &given {
        [None, None] => {}
        [Some(keys), Some(values)] => {
            let [batch, heads, _, size] = sizes(new);
            let shape = [batch, heads, keys.shape().get(2).copied().unwrap_or(0), size];
            check_kind("past_key", keys, new.dtype(), &shape)?;
            check_kind("past_value", values, new.dtype(), &shape)?;
        }
        _ => return Err(invalid!("`past_key` and `past_value` must be given together")),
    }
    Ok(given)
}

fn rotation(args: &mut Args<'_>, q: &Value, slots: &Slots) -> Result<Option<Rotation>> {
    let is_interleaved = args.flag("rotary_interleaved", false)?;
    let has_positions = args.optional(POSITIONS).is_some();
    if !args.flag("do_rotary", false)? {
        return Ok(None);
    }
    let [batch, _, tokens, _] = sizes(q);
    let [cos, sin] = caches(args, ROTARY_CACHES, q)?;
    let positions = if has_positions {
        let positions = args.integers(POSITIONS)?;
        check_kind("position_ids", &positions, positions.dtype(), &[batch, tokens])?;
        if slots.is_prompt() {
            // As in onnxruntime, every sequence of a prompt counts on from the very first position.
            let net = &mut args.shared();
            let first = sliced(net, &positions, &[Window::span(0, 0, 1), Window::span(1, 0, 1)])?;
            counted_from(net, &first, tokens)?
        } else {
            positions
        }
    } else {
        ensure!(
            slots.total <= cos.shape()[0],
            "`cos_cache` has {} positions, too few for {} tokens",
            cos.shape()[0],
            slots.total
        );
        let positions = slots.positions(&mut args.shared())?;
        positions.seen_as([positions.shape()[0], tokens])
    };
    Rotation::at_positions(&mut args.shared(), [&cos, &sin], &positions, 2, is_interleaved)
        .map(Some)
}

fn sight(args: &mut Args<'_>) -> Result<Sight> {
    let size = args.int("local_window_size")?.unwrap_or(-1);
    ensure!(size == -1 || size > 0, "`local_window_size` must be -1 or at least 1, not {size}");
    let window = usize::try_from(size).ok();
    if args.flag("causal", true)? {
        return Ok(Sight::Causal { window });
    }
    ensure!(window.is_none(), "`local_window_size` needs `causal` = 1");
    Ok(Sight::All)
}

/// The scores, capped, biased and masked.
fn logits(args: &mut Args<'_>, q: &Value, keys: &Value, slots: &Slots) -> Result<Value> {
    let scale = args.float("scale")?.filter(|&scale| scale != 0.0);
    let raw = scores(args, q, keys, scale)?;
    let sight = sight(args)?;
    let mask = slots.bias(&mut args.shared(), sight, q.dtype())?;
    let bias = attention_bias(args, BIAS, &raw)?;
    let [a, b, c] = inputs();
    let capped = match args.float("softcap")? {
        Some(cap) if cap > 0.0 => (a * cap.recip()).then(Unary::Tanh) * cap,
        _ => a,
    };
    match bias {
        Some(bias) => mapped(args, capped + c + b, &[&raw, &mask, &bias], q.dtype()),
        None => mapped(args, capped + b, &[&raw, &mask], q.dtype()),
    }
}

/// The softmax. A head's sink is one more logit, which takes a share of it and has no value.
fn weights(args: &mut Args<'_>, logits: &Value) -> Result<Value> {
    let [batch, heads, tokens, keys] = sizes(logits);
    let column = TensorType::new(logits.dtype(), [batch, heads, tokens, 1]);
    let is_smooth = args.int("smooth_softmax")? == Some(1);
    let sinks = match args.optional(SINKS) {
        Some(sinks) => {
            check_kind("head_sink", &sinks, column.dtype, &[heads])?;
            expanded(args, &sinks.seen_as([heads, 1, 1]), &column.shape)?
        }
        None if is_smooth => filled(args, &column, 0.0)?,
        None => return softmax_over_keys(args, logits),
    };
    let all = joined(args, &[logits.clone(), sinks], 3)?;
    let weights = softmax_over_keys(args, &all)?;
    sliced(args, &weights, &[Window::span(3, 0, keys)])
}
