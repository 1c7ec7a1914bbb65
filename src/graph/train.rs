//! What becomes of gradients: their means over micro-batches and replicas, and the weights' updates.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::backward::Gradient;
use super::network::{Label, Network, Phase};
use super::training::{Training, note_on_constants};
use crate::error::{Result, ensure};
use crate::ops::deployment::{Accumulate, Alike, AllReduce, Update};
use crate::ops::{Op, Real, ValueId};
use crate::program::Sent;

/// Adds the outputs `grad:NAME` and `new:W`. A weight is updated as soon as its gradient is whole.
pub(super) fn pass(
    mut network: Network,
    gradients: &[Gradient],
    training: Option<&Training>,
) -> Result<Network> {
    network.notes.extend(training.and_then(|_| note_on_constants(&network)));
    let homes = network.homes();
    let is_batched = network.batches.axis().is_some();
    let is_averaged = |network: &Network, id: ValueId| {
        is_batched && network.maker(id).is_none() && !network.tensor(id).is_streamed()
    };
    let mut means = BTreeMap::new();
    for gradient in gradients
        .iter()
        .filter(|it| is_averaged(&network, it.of) && !it.parts.is_empty())
        .collect::<Vec<_>>()
    {
        means.insert(gradient.of, own_part_of_mean(&mut network, gradient, &homes)?);
    }
    sum_over_replicas(&mut network, &mut means)?;
    let phase = if is_batched { Phase::Update } else { Phase::Backward };
    let mut whole = HashMap::new();
    for Gradient { of, name, parts } in gradients {
        let Some(mut id) = means.get(of).copied().or(parts.first().map(|part| part.1)) else {
            continue;
        };
        whole.insert(*of, id);
        let Some(name) =
            name.as_ref().filter(|name| network.outputs.iter().all(|output| output.0 != **name))
        else {
            continue;
        };
        let dtype = network.tensor(*of).kind.dtype;
        if network.tensor(id).kind.dtype != dtype {
            let label = homes[of.0].beside(format!("{name}/cast"), "Cast", phase);
            id = network.add(&label, Alike { dtype, scale: Real(1.0) }, &[id, id])?;
        }
        if means.contains_key(of) {
            network.lasting.insert(name.clone(), Sent::Once);
        }
        network.name_gradient(name, id);
        network.outputs.push((name.clone(), id));
    }
    for (&weight, training) in
        training.iter().flat_map(|it| it.weights.iter().map(move |id| (id, it)))
    {
        let own = network.tensor(weight).name.clone();
        let optimizer = training.optimizer;
        let label = homes[weight.0].beside(format!("{own}/update"), optimizer.op_type(), phase);
        let name = format!("new:{own}");
        ensure!(
            !network.ids.contains_key(&name),
            "--train needs the name `{name}`, which the model uses"
        );
        let new = match whole.get(&weight) {
            Some(&gradient) => {
                let is_shown = network.outputs.iter().any(|output| output.1 == gradient);
                let maker = network.maker(gradient).filter(|_| !is_batched && !is_shown);
                let read = [&network.value(weight), &network.value(gradient)];
                let op = Update::op(optimizer, training.rate, read, maker.map(|node| &node.op))?;
                network.add_node(&label, op)[0].id
            }
            None => network.add_alias(&label, weight)?,
        };
        network.rename(new, &name);
        network.lasting.insert(name.clone(), Sent::Never);
        network.outputs.push((name, new));
    }
    network.sort_spans(|network, node| {
        let Label { phase, unit, .. } = network.node(node).label;
        (phase, Reverse(if phase == Phase::Backward { unit } else { 0 }))
    });
    network.mark_live();
    Ok(network)
}

/// What one replica adds to the mean of a weight's gradients, lying as the weight does. Each stage
/// sums its own over the micro-batches, in a wide type, and those sums meet once at the end.
fn own_part_of_mean(
    network: &mut Network,
    gradient: &Gradient,
    homes: &[Label],
) -> Result<ValueId> {
    let scale = Real((network.batches.count() as f64).recip());
    let mut sums = Vec::new();
    for &(weight, part) in &gradient.parts {
        let name = network.tensor(weight).name.clone();
        let dtype = network.tensor(weight).kind.dtype;
        let label =
            |phase| homes[weight.0].beside(format!("{name}/accumulate"), "Accumulate", phase);
        let first = match network.batches.pipeline {
            Some(_) => network.add(
                &label(Phase::Setup),
                Alike { dtype: dtype.widened(), scale },
                &[weight],
            )?,
            None => {
                network.add(&label(Phase::Backward), Alike { dtype, scale }, &[weight, part])?
            }
        };
        network.offer_name(first, &format!("{name}/gradients"));
        sums.push(match network.batches.pipeline {
            Some(_) => {
                network.add(&label(Phase::Backward), Accumulate { scale }, &[first, part])?
            }
            None => first,
        });
    }
    let name = format!("{}/stages-sum", network.tensor(gradient.of).name);
    let label = homes[gradient.of.0].beside(name, "Accumulate", Phase::Reduce);
    sums[1..].iter().try_fold(sums[0], |sum, &other| {
        network.add(&label, Accumulate { scale: Real(1.0) }, &[sum, other])
    })
}

/// One all-reduce takes all the tensors of a type, on every IPU at once.
fn sum_over_replicas(network: &mut Network, sums: &mut BTreeMap<ValueId, ValueId>) -> Result<()> {
    let replicas = network.batches.replicas();
    let label =
        Label::default().beside("replicas/all-reduce".to_owned(), "AllReduce", Phase::Reduce);
    let mut left: Vec<_> = sums.values_mut().filter(|_| replicas > 1).collect();
    while let Some(dtype) = left.first().map(|id| network.tensor(**id).kind.dtype) {
        let alike: Vec<_> =
            left.extract_if(.., |id| network.tensor(**id).kind.dtype == dtype).collect();
        let values: Vec<_> = alike.iter().map(|id| network.value(**id)).collect();
        let outputs =
            network.add_node(&label, Op::new(AllReduce { replicas }, &Vec::from_iter(&values))?);
        alike.into_iter().zip(outputs).for_each(|(id, output)| *id = output.id);
    }
    Ok(())
}

impl Network {
    /// Lets layouts and `explain` find a gradient by its output's name.
    fn name_gradient(&mut self, name: &str, id: ValueId) {
        let tensor = &mut self.tensors[id.0];
        if !self.ids.contains_key(name) && !tensor.name.starts_with("grad:") {
            name.clone_into(&mut tensor.name);
        }
        self.ids.entry(name.to_owned()).or_insert(id);
    }
}
