//! The parts that transformers share.

use crate::scenario::Model;

/// The shape of a transformer's activations, and its number of heads.
#[derive(Clone, Copy)]
pub struct Tokens {
    pub batch: usize,
    pub length: usize,
    pub width: usize,
    pub heads: usize,
}

#[derive(Clone, Copy)]
pub enum Activation {
    Gelu,
    TanhGelu,
    /// CLIP's x · sigmoid(1.702 x).
    QuickGelu,
}

impl Activation {
    pub fn apply(self, model: &mut Model, x: &str) -> String {
        match self {
            Self::Gelu => model.op("Gelu", &[x], ""),
            Self::TanhGelu => model.op("Gelu", &[x], "approximate = 'tanh'"),
            Self::QuickGelu => {
                let scaled = model.weighted("Mul", x, &[&[]], "");
                let gate = model.op("Sigmoid", &[&scaled], "");
                model.op("Mul", &[x, &gate], "")
            }
        }
    }
}

impl Tokens {
    /// With heads that are 64 wide.
    pub fn new(batch: usize, length: usize, width: usize) -> Self {
        Self { batch, length, width, heads: width / 64 }
    }

    /// Self-attention, whose scores pass through `bias` before the softmax.
    pub fn biased_attention(
        self,
        model: &mut Model,
        x: &str,
        bias: impl FnOnce(&mut Model, String) -> String,
    ) -> String {
        // A size of 0 keeps the batch as it is.
        let Self { length, width, heads, .. } = self;
        let [queries, keys, values] = [[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]].map(|order| {
            let y = model.dense(x, width, width);
            let y = model.reshape(&y, &[0, length, heads, width / heads]);
            model.transpose(&y, &order)
        });
        let scores = model.op("MatMul", &[&queries, &keys], "");
        let scores = model.weighted("Mul", &scores, &[&[]], "");
        let scores = bias(model, scores);
        let weights = model.op("Softmax", &[&scores], "");
        let y = model.op("MatMul", &[&weights, &values], "");
        let y = model.transpose(&y, &[0, 2, 1, 3]);
        let y = model.reshape(&y, &[0, length, width]);
        model.dense(&y, width, width)
    }

    pub fn attention(self, model: &mut Model, x: &str, mask: Option<&str>) -> String {
        self.biased_attention(model, x, |model, scores| match mask {
            Some(mask) => model.add(&scores, mask),
            None => scores,
        })
    }

    pub fn feed_forward(self, model: &mut Model, x: &str, activation: Activation) -> String {
        let hidden = model.dense(x, self.width, 4 * self.width);
        let hidden = activation.apply(model, &hidden);
        model.dense(&hidden, 4 * self.width, self.width)
    }

    /// A layer that normalises the input of each of its halves, as GPT-2's and ViT's do.
    pub fn layer(
        self,
        model: &mut Model,
        x: &str,
        mask: Option<&str>,
        activation: Activation,
    ) -> String {
        let normed = model.norm(x, self.width);
        let attended = self.attention(model, &normed, mask);
        let x = model.add(x, &attended);
        let normed = model.norm(&x, self.width);
        let fed = self.feed_forward(model, &normed, activation);
        model.add(&x, &fed)
    }
}
