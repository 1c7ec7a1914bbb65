//! The vision transformers that were timed on hardware, in f16, on images of 224 × 224.

use crate::layers::{Activation, Tokens};
use crate::scenario::Model;

const PIXELS: usize = 224;
const CLASSES: usize = 1000;
/// The width of ViT-Base.
const WIDTH: usize = 768;
/// The side of one of Swin's windows.
const WINDOW: usize = 7;

/// Projects each square of so many `pixels`, giving `[batch, width, side, side]`.
fn patches(model: &mut Model, batch: usize, pixels: usize, width: usize) -> String {
    let image = model.input(&[batch, 3, PIXELS, PIXELS]);
    let strides = format!("strides = {:?}", [pixels; 2]);
    model.weighted("Conv", &image, &[&[width, 3, pixels, pixels], &[width]], &strides)
}

/// ViT-Base's features of each image, which its class token ends with.
fn image_features(
    model: &mut Model,
    batch: usize,
    pixels: usize,
    activation: Activation,
) -> String {
    let count = (PIXELS / pixels).pow(2);
    let x = patches(model, batch, pixels, WIDTH);
    let x = model.reshape(&x, &[batch, WIDTH, count]);
    let x = model.transpose(&x, &[0, 2, 1]);
    let class = model.weight(&[1, 1, WIDTH]);
    let class = model.op("Expand", &[&class], &format!("shape = {:?}", [batch, 1, WIDTH]));
    let x = model.op("Concat", &[&class, &x], "axis = 1");
    let mut x = model.weighted("Add", &x, &[&[1, 1 + count, WIDTH]], "");
    for _ in 0..12 {
        x = Tokens::new(batch, 1 + count, WIDTH).layer(model, &x, None, activation);
    }
    let x = model.norm(&x, WIDTH);
    let class = model.slice(&x, 1, 0..1, 1);
    model.reshape(&class, &[batch, WIDTH])
}

/// This is ViT-B/16.
pub fn vit(batch: usize) -> Model {
    let mut model = Model::new("f16");
    let features = image_features(&mut model, batch, 16, Activation::Gelu);
    model.dense(&features, WIDTH, CLASSES);
    model
}

/// This is CLIP with ViT-B/32, which scores each image against 100 texts of 77 tokens.
pub fn clip(batch: usize) -> Model {
    let mut model = Model::new("f16");
    let text = Tokens::new(100, 77, 512);
    let images = image_features(&mut model, batch, 32, Activation::QuickGelu);
    let images = model.weighted("MatMul", &images, &[&[WIDTH, text.width]], "");

    let mask = model.weight(&[text.length, text.length]);
    let table = model.weight(&[49_408, text.width]);
    let words = model.looked_up(&table, &[text.batch, text.length]);
    let mut x = model.weighted("Add", &words, &[&[text.length, text.width]], "");
    for _ in 0..12 {
        x = text.layer(&mut model, &x, Some(&mask), Activation::QuickGelu);
    }
    let x = model.norm(&x, text.width);
    let x = model.reshape(&x, &[text.batch * text.length, text.width]);
    let last_words = model.looked_up(&x, &[text.batch]);
    let texts = model.weighted("MatMul", &last_words, &[&[text.width, text.width]], "");
    let texts = model.transpose(&texts, &[1, 0]);
    model.op("MatMul", &[&images, &texts], "");
    model
}

/// One of Swin's stages, whose activations are `[batch, side, side, width]`.
#[derive(Clone, Copy)]
struct Stage {
    batch: usize,
    side: usize,
    width: usize,
}

impl Stage {
    /// Moves the first `by` rows and columns to the end.
    fn rolled(self, model: &mut Model, x: &str, by: usize) -> String {
        let mut x = x.to_owned();
        if by.is_multiple_of(self.side) {
            return x;
        }
        for axis in [1, 2] {
            let tail = model.slice(&x, axis, by..self.side, 1);
            let head = model.slice(&x, axis, 0..by, 1);
            x = model.op("Concat", &[&tail, &head], &format!("axis = {axis}"));
        }
        x
    }

    /// A block, whose attention is within windows that start `shift` cells in.
    fn block(self, model: &mut Model, x: &str, shift: usize) -> String {
        let Self { batch, side, width } = self;
        let across = side / WINDOW;
        let windows = across * across;
        let cells = WINDOW * WINDOW;
        let heads = width / 32;
        let tokens = Tokens { batch: batch * windows, length: cells, width, heads };
        let regrouping = [0, 1, 3, 2, 4, 5];

        let y = model.norm(x, width);
        let y = self.rolled(model, &y, shift);
        let y = model.reshape(&y, &[batch, across, WINDOW, across, WINDOW, width]);
        let y = model.transpose(&y, &regrouping);
        let y = model.reshape(&y, &[tokens.batch, cells, width]);
        let y = tokens.biased_attention(model, &y, |model, scores| {
            let scores = model.weighted("Add", &scores, &[&[heads, cells, cells]], "");
            if shift == 0 {
                return scores;
            }
            // A mask keeps apart the cells that the roll has brought together.
            let scores = model.reshape(&scores, &[batch, windows, heads, cells, cells]);
            let scores = model.weighted("Add", &scores, &[&[windows, 1, cells, cells]], "");
            model.reshape(&scores, &[tokens.batch, heads, cells, cells])
        });
        let y = model.reshape(&y, &[batch, across, across, WINDOW, WINDOW, width]);
        let y = model.transpose(&y, &regrouping);
        let y = model.reshape(&y, &[batch, side, side, width]);
        let y = self.rolled(model, &y, side - shift);
        let x = model.add(x, &y);

        let y = model.norm(&x, width);
        let y = tokens.feed_forward(model, &y, Activation::Gelu);
        model.add(&x, &y)
    }

    /// Joins each square of four cells into one that is twice as wide.
    fn merged(self, model: &mut Model, x: &str) -> String {
        let corners = [[0, 0], [1, 0], [0, 1], [1, 1]].map(|[row, column]| {
            let rows = model.slice(x, 1, row..self.side, 2);
            model.slice(&rows, 2, column..self.side, 2)
        });
        let joined = model.op("Concat", &corners.each_ref().map(String::as_str), "axis = 3");
        let joined = model.norm(&joined, 4 * self.width);
        model.weighted("MatMul", &joined, &[&[4 * self.width, 2 * self.width]], "")
    }
}

pub fn swin_tiny(batch: usize) -> Model {
    let mut model = Model::new("f16");
    let mut stage = Stage { batch, side: PIXELS / 4, width: 96 };
    let x = patches(&mut model, batch, 4, stage.width);
    let x = model.transpose(&x, &[0, 2, 3, 1]);
    let mut x = model.norm(&x, stage.width);
    for blocks in [2, 2, 6, 2] {
        let is_last = stage.side == WINDOW;
        for block in 0..blocks {
            let shift = if block % 2 == 1 && !is_last { WINDOW / 2 } else { 0 };
            x = stage.block(&mut model, &x, shift);
        }
        if !is_last {
            x = stage.merged(&mut model, &x);
            stage = Stage { batch, side: stage.side / 2, width: 2 * stage.width };
        }
    }
    let x = model.norm(&x, stage.width);
    let features = model.op("ReduceMean", &[&x], "axes = [1, 2]\nkeepdims = 0");
    model.dense(&features, stage.width, CLASSES);
    model
}
