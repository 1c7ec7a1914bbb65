//! Refusing a step in which two writers reach the same element.

use std::collections::BTreeMap;
use std::ops::Range;

use super::builder::ProgramBuilder;
use crate::error::{Error, ErrorKind, Result};
use crate::tensor::collisions::{Runs, collisions};
use crate::tensor::{Tensor, VarId};

impl ProgramBuilder {
    pub(super) fn refuse_overlap<'a>(
        &self,
        writers: impl IntoIterator<Item = (String, &'a Tensor)>,
    ) -> Result<()> {
        let mut names = Vec::new();
        let mut written = BTreeMap::<VarId, Vec<Runs>>::new();
        for (name, view) in writers {
            refuse_repeats(&name, view)?;
            view.locate_all(|slot, _, nest| {
                written.entry(view.vars()[slot]).or_default().push(Runs::of(names.len(), nest));
            });
            names.push(name);
        }
        let clash = written.into_iter().find_map(|(var, runs)| Some((var, first_clash(runs)?)));
        let Some((var, (writers, addresses))) = clash else { return Ok(()) };
        let [first, second] = writers.map(|at| &names[at]);
        let Range { start, end } = addresses;
        let variable = &self.program.variables[var.index()].name;
        let cause =
            format!("{first} and {second} both write elements [{start},{end}) of `{variable}`");
        Err(Error::new(ErrorKind::OverlappingWrites, cause))
    }
}

pub(super) fn refuse_repeats(writer: &str, view: &Tensor) -> Result<()> {
    if view.repeats() {
        let cause = format!("{writer} writes to a view that repeats elements");
        return Err(Error::new(ErrorKind::OverlappingWrites, cause));
    }
    Ok(())
}

/// Two writers, and the whole of the first range that they share, even if it crosses tiles.
fn first_clash(runs: Vec<Runs>) -> Option<([usize; 2], Range<i32>)> {
    let mut clashes = collisions(runs);
    let (writers, mut addresses) = clashes.next()?;
    while let Some((_, next)) =
        clashes.next().filter(|(others, next)| *others == writers && next.start == addresses.end)
    {
        addresses.end = next.end;
    }
    Some((writers, addresses))
}
