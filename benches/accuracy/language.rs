//! The language models that were timed on hardware. In those for training, an op's name starts with its
//! IPU, as in `/ipu1/`.

use crate::layers::{Activation, Tokens};
use crate::scenario::Model;

/// This is BERT-Base on 128 tokens, with a head for answering questions.
pub fn bert_base(dtype: &'static str, batch: usize) -> Model {
    let mut model = Model::new(dtype);
    let tokens = Tokens::new(batch, 128, 768);
    let Tokens { length, width, .. } = tokens;
    let [words, kinds] = [30_522, 2].map(|rows| {
        let table = model.weight(&[rows, width]);
        model.looked_up(&table, &[batch, length])
    });
    let embedded = model.add(&words, &kinds);
    let positions = model.weight(&[length, width]);
    let mut x = model.normed_sum(&embedded, &positions, width);
    let mask = model.input(&[batch, 1, 1, length]);
    for _ in 0..12 {
        let y = tokens.attention(&mut model, &x, Some(&mask));
        x = model.normed_sum(&y, &x, width);
        let y = tokens.feed_forward(&mut model, &x, Activation::Gelu);
        x = model.normed_sum(&y, &x, width);
    }
    model.dense(&x, width, 2);
    model
}

/// Ends a model with each label's log-probability, where words are scored by their own `table`.
fn with_word_loss(mut model: Model, x: &str, table: &str, [batch, length]: [usize; 2]) -> Model {
    let projection = model.transpose(table, &[1, 0]);
    let scores = model.op("MatMul", &[x, &projection], "");
    let scores = model.op("LogSoftmax", &[&scores], "");
    let labels = model.indices(&[batch, length, 1]);
    model.op("GatherElements", &[&scores, &labels], "axis = 2");
    model
}

/// So many halves of BERT's layers, attention or feed-forward, on one IPU.
#[derive(Clone, Copy)]
pub struct Stage {
    pub ipu: usize,
    pub halves: usize,
}

/// This is BERT, predicting so many `masked` tokens. Its embeddings and its head are on IPU 0.
pub fn bert_pretraining(tokens: Tokens, masked: usize, stages: &[Stage]) -> Model {
    let Tokens { batch, length, width, .. } = tokens;
    let mut model = Model::new("f16");
    model.scope = "/ipu0".to_owned();
    let table = model.weight(&[30_400, width]);
    let mask = model.input(&[batch, 1, 1, length]);
    let position_table = model.weight(&[512, width]);
    let positions = model.looked_up(&position_table, &[batch, length]);
    let words = model.looked_up(&table, &[batch, length]);
    let mut x = model.normed_sum(&words, &positions, width);
    let ipus = stages.iter().flat_map(|stage| std::iter::repeat_n(stage.ipu, stage.halves));
    for (half, ipu) in ipus.enumerate() {
        model.scope = format!("/ipu{ipu}/layer.{}", half / 2);
        let y = if half % 2 == 0 {
            tokens.attention(&mut model, &x, Some(&mask))
        } else {
            tokens.feed_forward(&mut model, &x, Activation::TanhGelu)
        };
        x = model.normed_sum(&x, &y, width);
    }
    model.scope = "/ipu0/head".to_owned();
    let x = model.slice(&x, 1, 0..masked, 1);
    let x = model.dense(&x, width, width);
    let x = Activation::TanhGelu.apply(&mut model, &x);
    let x = model.norm(&x, width);
    with_word_loss(model, &x, &table, [batch, masked])
}

/// This is GPT-2 Small on 1,024 tokens. Its table and its head are on IPU 0, and four layers on each of
/// three more.
pub fn gpt2_pretraining(batch: usize) -> Model {
    let tokens = Tokens::new(batch, 1024, 768);
    let Tokens { length, width, .. } = tokens;
    let mut model = Model::new("f16");
    model.scope = "/ipu0".to_owned();
    let table = model.weight(&[50_272, width]);
    let words = model.looked_up(&table, &[batch, length]);
    let mut x = model.weighted("Add", &words, &[&[length, width]], "");
    for ipu in 1..4 {
        let layers = 4 * (ipu - 1)..4 * ipu;
        model.scope = format!("/ipu{ipu}/layer.{}", layers.start);
        let penalty = model.weight(&[]);
        let penalties = model.op("Expand", &[&penalty], &format!("shape = {:?}", [length; 2]));
        let mask = model.op("Trilu", &[&penalties], "k = 1");
        for layer in layers {
            model.scope = format!("/ipu{ipu}/layer.{layer}");
            x = tokens.layer(&mut model, &x, Some(&mask), Activation::TanhGelu);
        }
    }
    let x = model.norm(&x, width);
    model.scope = "/ipu0/head".to_owned();
    with_word_loss(model, &x, &table, [batch, length])
}
