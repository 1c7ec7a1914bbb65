//! Where GroupQueryAttention's new tokens lie in its cache. All that follows from the lengths alone is
//! shared between layers.

use super::bias::hiding;
use super::heads::sizes;
use crate::error::{Result, ensure, invalid};
use crate::ops::args::Args;
use crate::ops::constants::{counting, filled};
use crate::ops::elementwise::converted;
use crate::ops::indexing::gathered_by_batch;
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::{Binary, Expr, inputs};
use crate::ops::operator::Net;
use crate::ops::value::Value;
use crate::ops::views::joined;
use crate::tensor::{DType, TensorType};

const LAST_SLOTS: usize = 5;
const TOTAL: usize = 6;

/// The slots of a cache that each sequence fills.
pub(super) struct Slots {
    /// How many tokens are new.
    tokens: usize,
    /// The most slots that any sequence fills, with its new tokens.
    pub(super) total: usize,
    /// Each sequence's last slot, as `[batch, 1, 1, 1]`.
    last: Value,
    /// The slot of each sequence's first new token, in the same shape. A prompt has none, as it starts at 0.
    first: Option<Value>,
}

/// The keys that a query sees.
#[derive(Clone, Copy)]
pub(super) enum Sight {
    All,
    /// Its own key and those before it, or only the last `window` of these.
    Causal {
        window: Option<usize>,
    },
}

impl Slots {
    pub(super) fn read(args: &mut Args<'_>, batch: usize, tokens: usize) -> Result<Self> {
        let total = args.folded("total_sequence_length", TOTAL)?;
        let total = total.ok_or_else(|| invalid!("it needs `total_sequence_length`"))?;
        ensure!(
            total.dtype().is_integer() && total.kind().len() == 1,
            "`total_sequence_length` must be one integer, not {}",
            total.kind()
        );
        let total = total.integers()[0];
        ensure!(
            tokens > 0 && (tokens as i128..=i32::MAX.into()).contains(&total),
            "`total_sequence_length` is {total}, which does not suit {tokens} new tokens"
        );
        let total = total as usize;
        let given = args.integers(LAST_SLOTS)?;
        ensure!(
            given.kind.len() == batch,
            "`seqlens_k` must have a number for each of {batch} sequences, and is {}",
            given.kind
        );
        // Only a prompt may be padded.
        let is_prompt = tokens == total;
        let least = if is_prompt { 0 } else { tokens - 1 };
        for known in args.known(&given).into_iter().chain(args.constants.given(given.id)) {
            for last in known.integers() {
                ensure!(
                    (least as i128..total as i128).contains(&last),
                    "`seqlens_k` holds {last}, but must be from {least} to {}",
                    total - 1
                );
            }
        }

        let net = &mut args.shared();
        let last = converted(net, &given.seen_as([batch, 1, 1, 1]), DType::I32)?;
        let mut first = None;
        if !is_prompt {
            let expr = (Expr::Input(0) - least as f64).clamp(0.0, (total - tokens) as f64);
            first = Some(mapped(net, expr, &[&last], DType::I32)?);
        }
        Ok(Self { tokens, total, last, first })
    }

    /// Whether all of the tokens are new.
    pub(super) fn is_prompt(&self) -> bool {
        self.first.is_none()
    }

    /// The slot of each new token, as `[batch, 1, tokens, 1]`. A prompt's sequences share one row.
    pub(super) fn positions(&self, net: &mut dyn Net) -> Result<Value> {
        let offsets = numbered(net, [1, 1, self.tokens, 1])?;
        match &self.first {
            None => Ok(offsets),
            Some(first) if self.tokens == 1 => Ok(first.clone()),
            Some(first) => {
                let [a, b] = inputs();
                mapped(net, a + b, &[first, &offsets], DType::I32)
            }
        }
    }

    /// What is added to the scores of the first `total` slots, to hide those that a query does not see.
    pub(super) fn bias(&self, net: &mut dyn Net, sight: Sight, dtype: DType) -> Result<Value> {
        let [key, query, last] = inputs();
        let is_filled = key.with(Binary::LessOrEqual, last);
        let mut conditions = Vec::new();
        match sight {
            Sight::All => conditions.push(is_filled),
            Sight::Causal { window } => {
                conditions.push(key.with(Binary::LessOrEqual, &query));
                if self.is_prompt() {
                    conditions.push(is_filled);
                }
                if let Some(window) = window.filter(|&window| window < self.total) {
                    conditions.push(key.with(Binary::Greater, query - window as f64));
                }
            }
        }
        let keys = numbered(net, [1, 1, 1, self.total])?;
        let read = [&keys, &self.positions(net)?, &self.last];
        hiding(net, Expr::fold(Binary::And, &conditions), &read, f64::NEG_INFINITY, dtype)
    }

    /// The cache with the `new` rows in their slots. If `past` has room for them, then one Where gives the
    /// result and nothing else reads `past`, so the write can be made in place.
    pub(super) fn written(
        &self,
        args: &mut Args<'_>,
        past: Option<&Value>,
        new: &Value,
    ) -> Result<Value> {
        let [a, b, c, d] = inputs();
        let dtype = new.dtype();
        let held = past.map_or(0, |past| past.shape()[2]);
        let len = held.max(self.total);
        if self.is_prompt() && held < len {
            return Ok(new.clone());
        }
        let offsets = self.offsets(&mut args.shared(), len)?;
        let is_new = a
            .with(Binary::GreaterOrEqual, 0.0)
            .with(Binary::And, a.with(Binary::Less, self.tokens as f64));
        let is_new = mapped(&mut args.shared(), is_new, &[&offsets], DType::Bool)?;
        let rows = self.aligned(args, new, &offsets)?;
        match past {
            Some(past) if held == len => {
                mapped(args, a.select(b, c), &[&is_new, &rows, past], dtype)
            }
            // As in onnxruntime, a cache that grows has zeros after each sequence's end.
            Some(past) if held > 0 => {
                let is_old = mapped(
                    &mut args.shared(),
                    a.with(Binary::Less, 0.0),
                    &[&offsets],
                    DType::Bool,
                )?;
                let past = padded(args, past, len)?;
                mapped(
                    args,
                    a.select(b, c.select(d, 0.0)),
                    &[&is_new, &rows, &is_old, &past],
                    dtype,
                )
            }
            _ => mapped(args, a.select(b, 0.0), &[&is_new, &rows], dtype),
        }
    }

    /// How far each of `len` slots lies after the first new token, as `[batch, 1, len, 1]`.
    fn offsets(&self, net: &mut dyn Net, len: usize) -> Result<Value> {
        let slots = numbered(net, [1, 1, len, 1])?;
        let Some(first) = &self.first else { return Ok(slots) };
        let [a, b] = inputs();
        mapped(net, a - b, &[&slots, first], DType::I32)
    }

    /// A tensor that broadcasts to the cache, and has each new row in its slot.
    fn aligned(&self, args: &mut Args<'_>, new: &Value, offsets: &Value) -> Result<Value> {
        let [batch, _, len, _] = sizes(offsets);
        if self.tokens == 1 {
            return Ok(new.clone());
        }
        if self.is_prompt() {
            return padded(args, new, len);
        }
        let nearest = Expr::Input(0).clamp(0.0, (self.tokens - 1) as f64);
        let rows = mapped(&mut args.shared(), nearest, &[offsets], DType::I32)?;
        gathered_by_batch(args, new, &rows.seen_as([batch, len]), [0, 2])
    }
}

fn numbered(net: &mut dyn Net, shape: [usize; 4]) -> Result<Value> {
    counting(net, TensorType::new(DType::I32, shape))
}

/// `x` with rows of zeros after its own, up to `len` slots.
fn padded(net: &mut dyn Net, x: &Value, len: usize) -> Result<Value> {
    let [batch, heads, own, size] = sizes(x);
    let zeros = filled(net, &TensorType::new(x.dtype(), [batch, heads, len - own, size]), 0.0)?;
    joined(net, &[x.clone(), zeros], 2)
}
