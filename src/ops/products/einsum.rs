//! Einsum: diagonals are views, and the operands are then multiplied two at a time.

use std::collections::BTreeMap;

use super::equation::{Equation, Label};
use crate::error::{Result, ensure, invalid, within_limit};
use crate::ops::args::{Args, check_same_type};
use crate::ops::constants::filled;
use crate::ops::elementwise::converted;
use crate::ops::map::mapped;
use crate::ops::mechanisms::cut::Window;
use crate::ops::mechanisms::expr::Expr;
use crate::ops::mechanisms::reduce::Combine;
use crate::ops::operator::{Net, apply};
use crate::ops::products::multiplied;
use crate::ops::reductions::{Reduce, Reduction};
use crate::ops::value::Value;
use crate::ops::views::{permuted, sliced, without};
use crate::tensor::TensorType;

/// Choosing the order compares every pair of operands, at every step.
const MAX_OPERANDS: usize = 64;

type Sizes = BTreeMap<Label, usize>;

pub(crate) fn einsum(args: &mut Args<'_>) -> Result<Value> {
    args.numbers(0)?;
    let given = args.all_inputs()?;
    within_limit!(
        given.len() <= MAX_OPERANDS,
        "{} operands is over the limit of {MAX_OPERANDS}; split the equation",
        given.len()
    );
    let dtype = check_same_type(&given.iter().collect::<Vec<_>>())?;
    let text = args.text("equation")?.ok_or_else(|| invalid!("it needs `equation`"))?;
    let Equation { operands, mut output } =
        Equation::parse(text, &given.iter().map(Value::rank).collect::<Vec<_>>())?;
    let sizes = sizes(&operands, &given)?;
    let shape: Vec<usize> = output.iter().map(|label| sizes[label]).collect();
    if sizes.values().any(|&size| size == 0) {
        return filled(args, &TensorType::new(dtype, shape), 0.0);
    }
    output.retain(|label| sizes[label] > 1);
    let term = |(labels, x): (&Vec<Label>, &Value)| Term::new(args, labels, x);
    let mut terms = operands.iter().zip(&given).map(term).collect::<Result<Vec<_>>>()?;

    // Only the last result may be rounded to a narrow type.
    let lone: Vec<_> = (0..terms.len()).map(|nth| lone_labels(&terms, nth, &output)).collect();
    let has_steps = terms.len() > 2 || (terms.len() == 2 && lone.iter().any(|own| !own.is_empty()));
    for (term, lone) in terms.iter_mut().zip(lone) {
        if has_steps {
            term.value = converted(args, &term.value, dtype.widened())?;
        }
        term.sum_over(args, &lone)?;
    }
    while let Some((first, second)) = best_pair(&terms, &output, &sizes) {
        let kept = kept_labels(&terms, first, second, &output);
        let right = terms.remove(second);
        terms[first] = terms[first].times(args, &right, &kept, &sizes)?;
    }
    terms[0].value = converted(args, &terms[0].value, dtype)?;
    Ok(terms[0].in_order(args, &output)?.seen_as(shape))
}

/// Each label's size. Between operands, a size of 1 broadcasts.
fn sizes(operands: &[Vec<Label>], given: &[Value]) -> Result<Sizes> {
    let mut sizes = Sizes::new();
    for (labels, x) in operands.iter().zip(given) {
        let mut own = Sizes::new();
        for (&label, &size) in labels.iter().zip(x.shape()) {
            ensure!(
                *own.entry(label).or_insert(size) == size,
                "{} has no diagonal along `{label}`",
                x.kind
            );
            let seen = sizes.entry(label).or_insert(1);
            ensure!(
                *seen == 1 || size == 1 || size == *seen,
                "`{label}` has the sizes {seen} and {size}"
            );
            if size != 1 {
                *seen = size;
            }
        }
    }
    Ok(sizes)
}

/// Whether the output or any term but those in `except` has the label.
fn is_needed(label: &Label, terms: &[Term], except: &[usize], output: &[Label]) -> bool {
    let has = |(nth, term): (usize, &Term)| !except.contains(&nth) && term.labels.contains(label);
    output.contains(label) || terms.iter().enumerate().any(has)
}

fn lone_labels(terms: &[Term], nth: usize, output: &[Label]) -> Vec<Label> {
    terms[nth].labels_where(|label| !is_needed(label, terms, &[nth], output))
}

/// The labels of two terms' product.
fn kept_labels(terms: &[Term], first: usize, second: usize, output: &[Label]) -> Vec<Label> {
    let mut labels = terms[first].labels_with(&terms[second]);
    labels.retain(|label| is_needed(label, terms, &[first, second], output));
    labels
}

/// The two terms whose product frees the most elements, and of those the pair that takes least work.
fn best_pair(terms: &[Term], output: &[Label], sizes: &Sizes) -> Option<(usize, usize)> {
    let len = |labels: &[Label]| {
        labels.iter().fold(1i64, |len, label| len.saturating_mul(sizes[label] as i64))
    };
    let pairs = (0..terms.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
    pairs.min_by_key(|&(first, second)| {
        let left = &terms[first];
        let right = &terms[second];
        let growth = len(&kept_labels(terms, first, second, output))
            - len(&left.labels)
            - len(&right.labels);
        (growth, len(&left.labels_with(right)))
    })
}

/// A tensor with a distinct label for each axis, and no axis of size 1.
struct Term {
    value: Value,
    labels: Vec<Label>,
}

impl Term {
    fn new(net: &mut dyn Net, labels: &[Label], x: &Value) -> Result<Self> {
        let axes = labels.iter().copied().zip(x.shape().iter().copied());
        let (mut labels, shape): (Vec<Label>, Vec<usize>) =
            axes.filter(|&(_, size)| size > 1).unzip();
        let mut value = x.seen_as(shape);
        let repeat = |labels: &[Label]| {
            (0..labels.len()).find_map(|late| {
                Some([(0..late).find(|&early| labels[early] == labels[late])?, late])
            })
        };
        while let Some(pair) = repeat(&labels) {
            let size = value.shape()[pair[0]];
            let others = without(value.shape(), &pair);
            let mut order: Vec<_> =
                (0..labels.len()).filter(|axis| !pair.contains(axis)).chain(pair).collect();
            let squares =
                permuted(net, &value, &*order)?.seen_as([&others[..], &[size * size]].concat());
            let diagonal =
                Window { axis: others.len(), first: 0, count: size, step: size as i64 + 1 };
            value = sliced(net, &squares, &[diagonal])?;
            order.pop();
            labels = order.iter().map(|&axis| labels[axis]).collect();
        }
        Ok(Self { value, labels })
    }

    fn labels_where(&self, keep: impl Fn(&Label) -> bool) -> Vec<Label> {
        self.labels.iter().copied().filter(keep).collect()
    }

    fn labels_with(&self, other: &Self) -> Vec<Label> {
        [self.labels.clone(), other.labels_where(|label| !self.labels.contains(label))].concat()
    }

    /// The axes of those of the labels that it has.
    fn axes(&self, labels: &[Label]) -> Vec<usize> {
        labels.iter().filter_map(|label| self.labels.iter().position(|own| own == label)).collect()
    }

    fn in_order(&self, net: &mut dyn Net, labels: &[Label]) -> Result<Value> {
        let order = self.axes(labels);
        if order.is_sorted() { Ok(self.value.clone()) } else { permuted(net, &self.value, order) }
    }

    fn sum_over(&mut self, net: &mut dyn Net, labels: &[Label]) -> Result<()> {
        if !labels.is_empty() {
            let kind = Reduction::Plain(Combine::Sum);
            let axes = self.axes(labels);
            let shape = without(self.value.shape(), &axes);
            self.value = apply(net, Reduce { kind, axes, shape }, &[&self.value])?;
            self.labels.retain(|label| !labels.contains(label));
        }
        Ok(())
    }

    /// The product, summed over the shared labels that are not `kept`.
    fn times(
        &self,
        net: &mut dyn Net,
        other: &Self,
        kept: &[Label],
        sizes: &Sizes,
    ) -> Result<Self> {
        let inner = self.labels_where(|label| !kept.contains(label));
        if inner.is_empty() {
            let mut aligned = |term: &Self| -> Result<Value> {
                let size = |label| if term.labels.contains(label) { sizes[label] } else { 1 };
                Ok(term.in_order(net, kept)?.seen_as(kept.iter().map(size).collect::<Vec<_>>()))
            };
            let left = aligned(self)?;
            let right = aligned(other)?;
            let value =
                mapped(net, Expr::Input(0) * Expr::Input(1), &[&left, &right], left.dtype())?;
            return Ok(Self { value, labels: kept.to_vec() });
        }
        let batch = self.labels_where(|label| kept.contains(label) && other.labels.contains(label));
        let rows = self.labels_where(|label| !other.labels.contains(label));
        let columns = other.labels_where(|label| !self.labels.contains(label));
        let mut matrices = |term: &Self, groups: [&[Label]; 3]| -> Result<Value> {
            let shape =
                groups.map(|group| group.iter().map(|label| sizes[label]).product::<usize>());
            Ok(term.in_order(net, &groups.concat())?.seen_as(shape))
        };
        let left = matrices(self, [&batch, &rows, &inner])?;
        let right = matrices(other, [&batch, &inner, &columns])?;
        let labels = [batch, rows, columns].concat();
        let shape: Vec<_> = labels.iter().map(|label| sizes[label]).collect();
        crate::tensor::shape::checked_len(&shape)?;
        Ok(Self { value: multiplied(net, &left, &right)?.seen_as(shape), labels })
    }
}
