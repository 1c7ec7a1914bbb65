//! The sizes of symbolic dimensions, from the settings, the inputs' values and each other.

use std::collections::{BTreeMap, BTreeSet};

use super::binding::{batches_of, blame, shape_of_one};
use super::formula::Formula;
use crate::error::{Result, invalid};
use crate::model::graph::{Dim, Graph, Input};
use crate::model::settings::{Key, Settings};
use crate::names::{for_a_shell, suggest};
use crate::program::Batches;

/// The symbolic dimensions of a graph's inputs.
pub(crate) struct Dims<'a> {
    names: BTreeSet<&'a str>,
    formulas: BTreeMap<&'a str, Formula<'a>>,
}

impl<'a> Dims<'a> {
    pub(crate) fn of(graph: &'a Graph, settings: &Settings) -> Self {
        let mut names: BTreeSet<_> = graph.inputs.iter().flat_map(named_dims).collect();
        let is_known = |part: &str| names.contains(part) || settings.dims.contains_key(part);
        let parsed = |&name: &&'a str| Some((name, Formula::parse(name, is_known)?));
        let formulas: BTreeMap<_, _> = names.iter().filter_map(parsed).collect();
        names.extend(formulas.values().flat_map(Formula::parts));
        Self { names, formulas }
    }

    /// Those that need a size of their own.
    pub(crate) fn free(&self) -> impl Iterator<Item = &'a str> {
        self.names.iter().copied().filter(|name| !self.is_derived(name))
    }

    /// Whether a dimension follows from others.
    pub(crate) fn is_derived(&self, name: &str) -> bool {
        self.formulas.contains_key(name)
    }

    pub(super) fn sizes(
        &self,
        graph: &Graph,
        settings: &Settings,
        batches: Batches,
    ) -> Result<BTreeMap<String, usize>> {
        if let Some(name) = settings.dims.keys().find(|name| !self.names.contains(name.as_str())) {
            let hint = suggest(name, self.names.iter().copied());
            let error = invalid!("there is no dimension `{name}`; {hint}");
            return Err(settings.blame(Key::Dim.slot(name), error));
        }
        let mut sizes = settings.dims.clone();
        for input in &graph.inputs {
            bind_by_values(input, settings, batches, &mut sizes)?;
        }
        for (&name, formula) in &self.formulas {
            let Some(value) = formula.value(&|part| sizes.get(part).copied()) else { continue };
            let refuse = |cause: String| {
                let parts: BTreeSet<_> = formula
                    .parts()
                    .into_iter()
                    .map(|part| format!("{part}={}", sizes[part]))
                    .collect();
                let parts = Vec::from_iter(parts).join(" and ");
                let error = invalid!("with {parts}, the dimension `{name}` is {value}, {cause}");
                settings.blame(Key::Dim.slot(name), error)
            };
            if let Some(&asked) = settings.dims.get(name).filter(|&&asked| asked as i128 != value) {
                return Err(refuse(format!("and not {asked}; leave out its --dim")));
            }
            // An input's own values win, since some exporters write a formula that holds only for one step.
            if !sizes.contains_key(name) {
                let size =
                    usize::try_from(value).map_err(|_| refuse("which is no size".to_owned()))?;
                sizes.insert(name.to_owned(), size);
            }
        }
        Ok(sizes)
    }

    /// Refuses inputs that have dimensions with no size, and lists all that must be given.
    pub(super) fn check_bound(
        &self,
        inputs: impl Iterator<Item = &'a Input>,
        sizes: &BTreeMap<String, usize>,
    ) -> Result<()> {
        let mut missing = Vec::new();
        let mut first_input = None;
        for input in inputs {
            for name in named_dims(input).filter(|&name| !sizes.contains_key(name)) {
                first_input.get_or_insert(&input.name);
                for part in self.formulas.get(name).map_or(vec![name], Formula::parts) {
                    if !sizes.contains_key(part) && !missing.contains(&part) {
                        missing.push(part);
                    }
                }
            }
        }
        let Some(input) = first_input else { return Ok(()) };
        let option = |name: &&str| format!("--dim {}", for_a_shell(&format!("{name}=N")));
        let options = missing.iter().map(option).collect::<Vec<_>>().join(" ");
        Err(match missing[..] {
            [name] => invalid!(
                "input `{input}` has the symbolic dimension `{name}`; give its size with {options}, or give \
                 the input's values"
            ),
            _ => invalid!(
                "the inputs have {} symbolic dimensions; give their sizes with {options}, or give the \
                 inputs' values",
                missing.len()
            ),
        })
    }
}

fn named_dims(input: &Input) -> impl Iterator<Item = &str> {
    input.shape.iter().flatten().filter_map(name_of)
}

fn name_of(dim: &Dim) -> Option<&str> {
    match dim {
        Dim::Named(name) => Some(name),
        Dim::Fixed(_) => None,
    }
}

fn bind_by_values(
    input: &Input,
    settings: &Settings,
    batches: Batches,
    sizes: &mut BTreeMap<String, usize>,
) -> Result<()> {
    let (Some(given), Some(shape)) = (settings.values.get(&input.name), &input.shape) else {
        return Ok(());
    };
    let own = shape_of_one(given, input, batches_of(&input.name, batches, settings))?;
    // Values of another rank are refused later, with the input's type.
    if shape.len() != own.len() {
        return Ok(());
    }
    for (dim, &size) in shape.iter().zip(own) {
        let Some(name) = name_of(dim) else { continue };
        let bound = *sizes.entry(name.to_owned()).or_insert(size);
        if bound != size {
            let kind = given.array.kind();
            let shape = Dim::list(shape);
            let cause = format!("it is {kind} for the shape {shape}, but `{name}` is {bound}");
            return Err(blame(given, &input.name, cause));
        }
    }
    Ok(())
}
