//! The models that were timed on hardware, as scenarios with no weight data.

/// A scenario's text, built an op at a time.
pub struct Model {
    dtype: &'static str,
    pub text: String,
    tensors: usize,
}

impl Model {
    fn new(dtype: &'static str) -> Self {
        Self { dtype, text: String::new(), tensors: 0 }
    }

    fn name(&mut self) -> String {
        self.tensors += 1;
        format!("t{}", self.tensors)
    }

    fn declare(&mut self, dtype: &str, shape: &[usize], is_weight: bool) -> String {
        let name = self.name();
        self.text += &format!(
            "[inputs.{name}]\ndtype = '{dtype}'\nshape = {shape:?}\nweight = {is_weight}\n"
        );
        name
    }

    fn input(&mut self, shape: &[usize]) -> String {
        self.declare(self.dtype, shape, false)
    }

    fn weight(&mut self, shape: &[usize]) -> String {
        self.declare(self.dtype, shape, true)
    }

    fn op(&mut self, op_type: &str, inputs: &[&str], attributes: &str) -> String {
        let name = self.name();
        self.text += &format!(
            "[[ops]]\ntype = '{op_type}'\ninputs = {inputs:?}\noutputs = ['{name}']\n{attributes}\n"
        );
        name
    }

    fn weighted(
        &mut self,
        op_type: &str,
        x: &str,
        shapes: &[&[usize]],
        attributes: &str,
    ) -> String {
        let weights: Vec<_> = shapes.iter().map(|shape| self.weight(shape)).collect();
        self.op(
            op_type,
            &[x].into_iter().chain(weights.iter().map(String::as_str)).collect::<Vec<_>>(),
            attributes,
        )
    }

    fn conv(&mut self, x: &str, [from, to]: [usize; 2], side: usize, stride: usize) -> String {
        let attributes = format!("strides = {:?}\npads = {:?}", [stride; 2], [side / 2; 4]);
        self.weighted("Conv", x, &[&[to, from, side, side], &[to]], &attributes)
    }

    fn conv_relu(&mut self, x: &str, channels: [usize; 2], side: usize, stride: usize) -> String {
        let y = self.conv(x, channels, side, stride);
        self.op("Relu", &[&y], "")
    }

    fn dense(&mut self, x: &str, from: usize, to: usize) -> String {
        let y = self.weighted("MatMul", x, &[&[from, to]], "");
        self.weighted("Add", &y, &[&[to]], "")
    }

    fn normed_sum(&mut self, a: &str, b: &str, width: usize) -> String {
        let sum = self.op("Add", &[a, b], "");
        self.weighted("LayerNormalization", &sum, &[&[width], &[width]], "")
    }
}

/// A square weight times `batch` columns.
pub fn product(dtype: &'static str, size: usize, batch: usize) -> Model {
    let mut model = Model::new(dtype);
    let weight = model.weight(&[size, size]);
    let x = model.input(&[size, batch]);
    model.op("MatMul", &[&weight, &x], "");
    model
}

/// This is torchvision's ResNet-50, with each BatchNormalization folded into its convolution.
pub fn resnet50(dtype: &'static str, batch: usize) -> Model {
    let mut model = Model::new(dtype);
    let image = model.input(&[batch, 3, 224, 224]);
    let stem = model.conv_relu(&image, [3, 64], 7, 2);
    let mut x = model.op(
        "MaxPool",
        &[&stem],
        "kernel_shape = [3, 3]\nstrides = [2, 2]\npads = [1, 1, 1, 1]",
    );
    let mut channels = 64;
    for (narrow, blocks, first_stride) in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)] {
        for block in 0..blocks {
            let wide = 4 * narrow;
            let stride = if block == 0 { first_stride } else { 1 };
            let y = model.conv_relu(&x, [channels, narrow], 1, 1);
            let y = model.conv_relu(&y, [narrow, narrow], 3, stride);
            let y = model.conv(&y, [narrow, wide], 1, 1);
            let skip = if block == 0 { model.conv(&x, [channels, wide], 1, stride) } else { x };
            let sum = model.op("Add", &[&y, &skip], "");
            x = model.op("Relu", &[&sum], "");
            channels = wide;
        }
    }
    let pooled = model.op("GlobalAveragePool", &[&x], "");
    let features = model.op("Flatten", &[&pooled], "");
    model.weighted("Gemm", &features, &[&[1000, channels], &[1000]], "transB = 1");
    model
}

/// This is BERT-Base on 128 tokens, with a head for answering questions.
pub fn bert_base(dtype: &'static str, batch: usize) -> Model {
    let mut model = Model::new(dtype);
    let tokens = 128;
    let width = 768;
    let heads = 12;
    let [words, kinds] = [30_522, 2].map(|rows| {
        let table = model.weight(&[rows, width]);
        let at = model.declare("i32", &[batch, tokens], false);
        model.op("Gather", &[&table, &at], "")
    });
    let embedded = model.op("Add", &[&words, &kinds], "");
    let positions = model.weight(&[tokens, width]);
    let mut x = model.normed_sum(&embedded, &positions, width);
    let mask = model.input(&[batch, 1, 1, tokens]);
    for _ in 0..12 {
        let [queries, keys, values] = [[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]].map(|order| {
            let y = model.dense(&x, width, width);
            let y = model.op(
                "Reshape",
                &[&y],
                &format!("shape = {:?}", [batch, tokens, heads, width / heads]),
            );
            model.op("Transpose", &[&y], &format!("perm = {order:?}"))
        });
        let y = model.op("MatMul", &[&queries, &keys], "");
        let y = model.weighted("Mul", &y, &[&[]], "");
        let y = model.op("Add", &[&y, &mask], "");
        let y = model.op("Softmax", &[&y], "");
        let y = model.op("MatMul", &[&y, &values], "");
        let y = model.op("Transpose", &[&y], "perm = [0, 2, 1, 3]");
        let y = model.op("Reshape", &[&y], &format!("shape = {:?}", [batch, tokens, width]));
        let y = model.dense(&y, width, width);
        x = model.normed_sum(&y, &x, width);
        let y = model.dense(&x, width, 4 * width);
        let y = model.op("Gelu", &[&y], "");
        let y = model.dense(&y, 4 * width, width);
        x = model.normed_sum(&y, &x, width);
    }
    model.dense(&x, width, 2);
    model
}
