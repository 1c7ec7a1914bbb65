//! What attention adds to its scores: the mask, and -inf for keys that a query may not see.

use super::heads::sizes;
use crate::error::{Result, ensure};
use crate::ops::args::Args;
use crate::ops::constants::{Iota, filled};
use crate::ops::elementwise::converted;
use crate::ops::map::mapped;
use crate::ops::mechanisms::cut::Window;
use crate::ops::mechanisms::expr::{Binary, Expr, inputs};
use crate::ops::operator::{Net, Real, apply};
use crate::ops::value::Value;
use crate::ops::views::{joined, sliced};
use crate::tensor::{DType, TensorType, shape};

pub(super) struct Bias {
    /// It has only the axes that it varies along, and broadcasts to the scores.
    pub(super) values: Value,
    /// Whether some query may be left with no key.
    pub(super) may_hide_all: bool,
}

/// The bias for `scores` of `[batch, heads, queries, keys]`, where `past` keys come from a cache.
pub(super) fn bias(
    args: &mut Args<'_>,
    scores: &TensorType,
    past: Option<usize>,
) -> Result<Option<Bias>> {
    let mask = args.optional(3).map(|mask| padded_mask(args, &mask, scores)).transpose()?;
    let reach = Reach::read(args, scores, past)?;
    let may_hide_all = mask.is_some() || reach.lengths.is_some() || reach.left.is_some();
    let in_reach = reach.flags(args, scores)?;

    let mut read = Vec::new();
    let mut conditions = Vec::new();
    let mut added = Expr::from(0.0);
    for part in mask.iter().chain(&in_reach) {
        if part.dtype() == DType::Bool {
            conditions.push(Expr::Input(read.len()));
        } else {
            added = Expr::Input(read.len());
        }
        read.push(part);
    }
    if conditions.is_empty() {
        return Ok(mask.map(|values| Bias { values, may_hide_all }));
    }
    let expr = Expr::fold(Binary::And, &conditions).select(added, f64::NEG_INFINITY);
    Ok(Some(Bias { values: mapped(args, expr, &read, scores.dtype)?, may_hide_all }))
}

/// The mask as booleans or in the scores' type, with any keys that it stops short of hidden.
fn padded_mask(net: &mut dyn Net, given: &Value, scores: &TensorType) -> Result<Value> {
    let is_bool = given.dtype() == DType::Bool;
    let mut mask = if is_bool { given.clone() } else { converted(net, given, scores.dtype)? };
    if let Some((&len, others)) = given.shape().split_last()
        && len < scores.shape[3]
    {
        let rest = TensorType::new(mask.dtype(), [others, &[scores.shape[3] - len]].concat());
        let hidden = filled(net, &rest, if is_bool { 0.0 } else { f64::NEG_INFINITY })?;
        mask = joined(net, &[mask, hidden], others.len())?;
    }
    ensure!(
        shape::broadcast(mask.shape(), &scores.shape).is_ok_and(|both| both == scores.shape),
        "the mask {} does not suit scores of shape {:?}",
        given.kind,
        scores.shape
    );
    Ok(mask)
}

/// onnxruntime's `attention_bias`, for these scores. It may cover more keys than they do.
pub(super) fn attention_bias(
    args: &mut Args<'_>,
    index: usize,
    scores: &Value,
) -> Result<Option<Value>> {
    let Some(given) = args.optional(index) else { return Ok(None) };
    let [batch, heads, queries, keys] = sizes(scores);
    let suits = matches!(*given.shape(), [own_batch, own_heads, own_queries, own_keys]
        if [1, batch].contains(&own_batch) && [1, heads].contains(&own_heads)
            && own_queries == queries && own_keys >= keys);
    ensure!(
        suits && given.dtype() == scores.dtype(),
        "`attention_bias` is {}, which does not suit the scores {}",
        given.kind,
        scores.kind
    );
    sliced(args, &given, &[Window::span(3, 0, keys)]).map(Some)
}

/// A bias of 0 where `is_seen` holds, and of `hidden` elsewhere. That condition compares integers.
pub(super) fn hiding(
    net: &mut dyn Net,
    is_seen: Expr,
    read: &[&Value],
    hidden: f64,
    dtype: DType,
) -> Result<Value> {
    let mut used = Vec::new();
    let is_seen = is_seen.renumbered(&mut used);
    let flags = mapped(net, is_seen, &shape::pick(read, &used), DType::Bool)?;
    mapped(net, Expr::Input(0).select(0.0, hidden), &[&flags], dtype)
}

/// The keys that a query may see, by their places alone.
struct Reach {
    /// How far a query sees before and after its own place, where there is a limit.
    left: Option<usize>,
    right: Option<usize>,
    past: usize,
    /// How many keys of each sequence are not padding. The queries are the last of those.
    lengths: Option<Value>,
}

impl Reach {
    fn read(args: &mut Args<'_>, scores: &TensorType, past: Option<usize>) -> Result<Self> {
        let [batch, _, queries, keys] = std::array::from_fn(|axis| scores.shape[axis]);
        let mut window = |name| {
            let size = args.int(name)?.unwrap_or(-1);
            ensure!(size >= -1, "`{name}` must be -1 or more, not {size}");
            Ok(usize::try_from(size).ok().filter(|&size| size < queries + keys))
        };
        let left = window("left_window_size")?;
        let mut right = window("right_window_size")?;
        if args.flag("is_causal", false)? {
            right = Some(0);
        }
        let mut lengths = None;
        if args.optional(6).is_some() {
            let given = args.integers(6)?;
            ensure!(past.is_none(), "`nonpad_kv_seqlen` cannot be given with past keys");
            ensure!(
                given.shape() == [batch],
                "`nonpad_kv_seqlen` must be a vector of {batch}, not {}",
                given.kind
            );
            lengths = Some(given.seen_as([batch, 1, 1, 1]));
        }
        // A step of decoding sees every key, and so needs no causal mask.
        let past = past.unwrap_or(0);
        let right = right.filter(|right| lengths.is_some() || past + right + 1 < keys);
        Ok(Self { left, right, past, lengths })
    }

    /// Whether each query sees each key, unless all do.
    fn flags(&self, net: &mut dyn Net, scores: &TensorType) -> Result<Option<Value>> {
        let queries = scores.shape[2];
        let keys = scores.shape[3];
        let [a, b] = inputs();
        // A bound is the place of the key that lies `shift` after each query.
        let mut bound = |shift: f64| match &self.lengths {
            None => counting(net, [queries, 1], self.past as f64 + shift),
            Some(lengths) => {
                let from_end = counting(net, [queries, 1], shift - queries as f64)?;
                mapped(net, &a + &b, &[&from_end, lengths], DType::I64)
            }
        };
        let first = self.left.map(|left| bound(-(left as f64))).transpose()?;
        let last = self.right.map(|right| bound(right as f64)).transpose()?;
        // A query lies before the padding, so only a look ahead can reach that.
        let end = if self.right == Some(0) { None } else { self.lengths.clone() };
        let limits =
            [(Binary::GreaterOrEqual, first), (Binary::LessOrEqual, last), (Binary::Less, end)];
        let mut read = Vec::new();
        let mut tests = Vec::new();
        for (comparison, limit) in &limits {
            if let Some(limit) = limit {
                read.push(limit);
                tests.push(a.with(*comparison, Expr::Input(read.len())));
            }
        }
        if tests.is_empty() {
            return Ok(None);
        }
        let places = counting(net, [1, keys], 0.0)?;
        read.insert(0, &places);
        mapped(net, Expr::fold(Binary::And, &tests), &read, DType::Bool).map(Some)
    }
}

fn counting(net: &mut dyn Net, shape: [usize; 2], start: f64) -> Result<Value> {
    let kind = TensorType::new(DType::I64, shape);
    apply(net, Iota { kind, start: Real(start), step: Real(1.0) }, &[])
}
