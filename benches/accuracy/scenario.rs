//! Writing models as scenarios with no weight data.

/// A scenario's text, built an op at a time. Each method gives the name of the tensor that it adds.
pub struct Model {
    dtype: &'static str,
    text: String,
    tensors: usize,
    /// The names of the ops that follow start with this, unless it is empty.
    pub scope: String,
}

impl Model {
    pub fn new(dtype: &'static str) -> Self {
        Self { dtype, text: String::new(), tensors: 0, scope: String::new() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Its text, in which the first axis of each streamed input is the dimension `batch`.
    pub fn text_with_any_batch(&self) -> String {
        let mut lines: Vec<_> = self.text.lines().map(str::to_owned).collect();
        for at in 1..lines.len() {
            if lines[at] == "weight = false" {
                let rest = lines[at - 1].trim_start_matches(|letter| !matches!(letter, ',' | ']'));
                lines[at - 1] = format!("shape = ['batch'{rest}");
            }
        }
        lines.join("\n")
    }

    /// The same, with no output but this one.
    pub fn giving(self, output: &str) -> Self {
        Self { text: format!("outputs = ['{output}']\n{}", self.text), ..self }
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

    pub fn input(&mut self, shape: &[usize]) -> String {
        self.declare(self.dtype, shape, false)
    }

    pub fn indices(&mut self, shape: &[usize]) -> String {
        self.declare("i32", shape, false)
    }

    pub fn weight(&mut self, shape: &[usize]) -> String {
        self.declare(self.dtype, shape, true)
    }

    /// Adds an op with so many outputs, and gives the first. `attributes` are lines of TOML.
    pub fn op_with_outputs(
        &mut self,
        op_type: &str,
        inputs: &[&str],
        count: usize,
        attributes: &str,
    ) -> String {
        let mut outputs: Vec<_> = (0..count).map(|_| self.name()).collect();
        self.text += &format!(
            "[[ops]]\ntype = '{op_type}'\ninputs = {inputs:?}\noutputs = {outputs:?}\n{attributes}\n"
        );
        if !self.scope.is_empty() {
            self.text += &format!("name = '{}/{op_type}_{}'\n", self.scope, self.tensors);
        }
        outputs.remove(0)
    }

    pub fn op(&mut self, op_type: &str, inputs: &[&str], attributes: &str) -> String {
        self.op_with_outputs(op_type, inputs, 1, attributes)
    }

    /// An op of `x` and of new weights of these shapes.
    pub fn weighted(
        &mut self,
        op_type: &str,
        x: &str,
        shapes: &[&[usize]],
        attributes: &str,
    ) -> String {
        let weights: Vec<_> = shapes.iter().map(|shape| self.weight(shape)).collect();
        let inputs: Vec<_> = [x].into_iter().chain(weights.iter().map(String::as_str)).collect();
        self.op(op_type, &inputs, attributes)
    }

    pub fn add(&mut self, a: &str, b: &str) -> String {
        self.op("Add", &[a, b], "")
    }

    pub fn reshape(&mut self, x: &str, shape: &[usize]) -> String {
        self.op("Reshape", &[x], &format!("shape = {shape:?}"))
    }

    pub fn transpose(&mut self, x: &str, order: &[usize]) -> String {
        self.op("Transpose", &[x], &format!("perm = {order:?}"))
    }

    /// Every `step`th position of a range along one axis.
    pub fn slice(
        &mut self,
        x: &str,
        axis: usize,
        range: std::ops::Range<usize>,
        step: usize,
    ) -> String {
        let attributes = format!(
            "starts = [{}]\nends = [{}]\naxes = [{axis}]\nsteps = [{step}]",
            range.start, range.end
        );
        self.op("Slice", &[x], &attributes)
    }

    pub fn dense(&mut self, x: &str, from: usize, to: usize) -> String {
        let y = self.weighted("MatMul", x, &[&[from, to]], "");
        self.weighted("Add", &y, &[&[to]], "")
    }

    pub fn norm(&mut self, x: &str, width: usize) -> String {
        self.weighted("LayerNormalization", x, &[&[width], &[width]], "")
    }

    pub fn normed_sum(&mut self, a: &str, b: &str, width: usize) -> String {
        let sum = self.add(a, b);
        self.norm(&sum, width)
    }

    /// Rows of `table`, at new indices of this shape.
    pub fn looked_up(&mut self, table: &str, shape: &[usize]) -> String {
        let at = self.indices(shape);
        self.op("Gather", &[table, &at], "")
    }
}
