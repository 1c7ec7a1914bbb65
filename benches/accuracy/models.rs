//! The products and ResNet-50 that were timed on hardware.

use crate::scenario::Model;

/// A square weight times `batch` columns.
pub fn product(dtype: &'static str, size: usize, batch: usize) -> Model {
    let mut model = Model::new(dtype);
    let weight = model.weight(&[size, size]);
    let x = model.input(&[size, batch]);
    model.op("MatMul", &[&weight, &x], "");
    model
}

/// What follows each of ResNet's convolutions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Norm {
    /// A bias, into which the BatchNormalization has been folded for inference.
    Folded,
    /// A BatchNormalization that takes its statistics from the batch.
    Training,
}

struct ResNet {
    model: Model,
    norm: Norm,
}

impl ResNet {
    fn conv(&mut self, x: &str, [from, to]: [usize; 2], side: usize, stride: usize) -> String {
        let attributes = format!("strides = {:?}\npads = {:?}", [stride; 2], [side / 2; 4]);
        let filters = [to, from, side, side];
        if self.norm == Norm::Folded {
            return self.model.weighted("Conv", x, &[&filters, &[to]], &attributes);
        }
        let y = self.model.weighted("Conv", x, &[&filters], &attributes);
        let [scale, bias, mean, variance] = std::array::from_fn(|_| self.model.weight(&[to]));
        let inputs = [&*y, &scale, &bias, &mean, &variance];
        self.model.op_with_outputs("BatchNormalization", &inputs, 3, "training_mode = 1")
    }

    fn conv_relu(&mut self, x: &str, channels: [usize; 2], side: usize, stride: usize) -> String {
        let y = self.conv(x, channels, side, stride);
        self.model.op("Relu", &[&y], "")
    }

    /// A block that goes from `channels` through `narrow` to four times that.
    fn bottleneck(&mut self, x: &str, channels: usize, narrow: usize, stride: usize) -> String {
        let wide = 4 * narrow;
        let y = self.conv_relu(x, [channels, narrow], 1, 1);
        let y = self.conv_relu(&y, [narrow, narrow], 3, stride);
        let y = self.conv(&y, [narrow, wide], 1, 1);
        let skip =
            if channels == wide { x.to_owned() } else { self.conv(x, [channels, wide], 1, stride) };
        let sum = self.model.add(&y, &skip);
        self.model.op("Relu", &[&sum], "")
    }
}

/// This is torchvision's ResNet-50.
pub fn resnet50(dtype: &'static str, batch: usize, norm: Norm) -> Model {
    let mut net = ResNet { model: Model::new(dtype), norm };
    net.model.scope = "/ipu0".to_owned();
    let image = net.model.input(&[batch, 3, 224, 224]);
    let stem = net.conv_relu(&image, [3, 64], 7, 2);
    let window = "kernel_shape = [3, 3]\nstrides = [2, 2]\npads = [1, 1, 1, 1]";
    let mut x = net.model.op("MaxPool", &[&stem], window);
    let mut channels = 64;
    for (layer, (narrow, blocks)) in (1..).zip([(64, 3), (128, 4), (256, 6), (512, 3)]) {
        for block in 0..blocks {
            net.model.scope = format!("/ipu0/layer{layer}.{block}");
            let stride = if layer > 1 && block == 0 { 2 } else { 1 };
            x = net.bottleneck(&x, channels, narrow, stride);
            channels = 4 * narrow;
        }
    }
    let mut model = net.model;
    let pooled = model.op("GlobalAveragePool", &[&x], "");
    let features = model.op("Flatten", &[&pooled], "");
    let scores = model.weighted("Gemm", &features, &[&[1000, channels], &[1000]], "transB = 1");
    model.giving(&scores)
}
