//! How a lookup lays out an op's inputs.

use crate::error::Result;
use crate::ops::mechanisms::arrangement::Arrangement;
use crate::ops::mechanisms::lookup::{Lookup, TiledLookup};
use crate::ops::operator::{Role, Wish};
use crate::ops::plan::Plan;
use crate::program::Site;
use crate::tensor::{DType, Mapping};

/// As in PopART, a lookup's wish for a layout goes before a sort's or a matmul's.
const PRIORITY: u8 = 1;

pub(super) fn role(lookup: Lookup, creates: bool) -> Role {
    if creates && !lookup.is_empty() { Role::Creates { priority: PRIORITY } } else { Role::DeadEnd }
}

/// The layout of an input that the lookup sees under `arrangement`, and maps by `mapping`.
pub(super) fn wish(
    lookup: Lookup,
    plan: &Plan,
    site: Site<'_>,
    arrangement: &Arrangement,
    mapping: fn(&TiledLookup) -> Mapping,
) -> Result<Wish> {
    wish_for(&mapping(&lookup.divided(site, plan.split.as_ref())?), arrangement)
}

/// The layout of an input that is to lie as `mapping` when it is seen under `arrangement`.
pub(super) fn wish_for(mapping: &Mapping, arrangement: &Arrangement) -> Result<Wish> {
    let planned = mapping.preview(DType::U8);
    Ok(Wish {
        mapping: arrangement.undo(&planned)?.mapping()?,
        name: "the lookup's grid".to_owned(),
    })
}
