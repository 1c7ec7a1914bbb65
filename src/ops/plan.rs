//! The ways to run an op, and their spelling.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::algorithm::Algorithm;
use super::mechanisms::planner::{Dimension, Held, Planner, Split};
use super::operator::Op;
use crate::error::{Error, Result, ensure, invalid};
use crate::names::{keyword, suggest};
use crate::program::Site;

/// How many of a planner's best splits are tried (assumed).
const SPLITS_TO_TRY: usize = 6;
const WORDS: [&str; 12] = [
    "auto",
    "whole",
    "share",
    "passes",
    "serial",
    "near",
    "hold",
    "follow",
    "seeded",
    "resident",
    "replanned",
    "in-place",
];
/// The words that give a [`Variant`].
const VARIANTS: [&str; 4] = ["follow", "seeded", "replanned", "in-place"];

/// One way to run an op. What it leaves open is the op's default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Plan {
    pub(crate) algorithm: Option<Algorithm>,
    pub(crate) split: Option<Split>,
    pub(crate) variant: Option<Variant>,
    /// Whether each tile keeps its own copy of the weights that it reads, and any operand that an
    /// earlier op has brought it, and so does not receive them.
    pub(crate) is_resident: bool,
}

/// A choice that only one kind of op has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Variant {
    /// An element-wise op's result takes the layout of this input.
    Follow(usize),
    /// A product's sums start from its bias, which then needs no step of its own.
    Seeded,
    /// A lookup is split by our own planner, which counts what PopLibs' overlooks.
    Replanned,
    /// A loop's states stay where its body reads them, and it tests no flag.
    InPlace,
}

impl Variant {
    /// Whether Graphcore's stack could run it.
    fn is_vendors(self) -> bool {
        matches!(self, Self::Follow(_))
    }
}

/// The plans of an op that chooses nothing but its split, and whether a constant input stays resident.
pub(super) fn plans_by_split(
    op: &Op,
    site: Site<'_>,
    constant: Option<usize>,
) -> Result<Vec<Plan>> {
    let Some(planner) = op.planner() else { return Ok(with_resident(&[], &[], constant)) };
    let best = planner.splits(site, SPLITS_TO_TRY)?;
    let under = |split: &Split| Plan {
        split: (*split != best[0]).then(|| split.clone()),
        ..Plan::default()
    };
    let for_keeping = match constant {
        Some(input) => planner.resident_splits(site, input)?.iter().map(under).collect(),
        None => Vec::new(),
    };
    let mut others: Vec<_> = best.iter().map(under).collect();
    if planner.own_split(site)?.is_some_and(|own| own != best[0]) {
        others.insert(0, Plan { variant: Some(Variant::Replanned), ..Plan::default() });
    }
    Ok(with_resident(&others, &for_keeping, constant))
}

/// The default, then each plan as a resident one if an input is `constant`, and then the `others`.
/// Those `for_keeping` are worth trying only as resident plans.
pub(super) fn with_resident(
    others: &[Plan],
    for_keeping: &[Plan],
    constant: Option<usize>,
) -> Vec<Plan> {
    let default = [Plan::default()];
    let mut plans = default.to_vec();
    if constant.is_some() {
        for plan in default.iter().chain(for_keeping).chain(others) {
            plans.push(Plan { is_resident: true, ..plan.clone() });
        }
    }
    plans.extend_from_slice(others);
    distinct_plans(plans)
}

pub(crate) fn distinct_plans(plans: impl IntoIterator<Item = Plan>) -> Vec<Plan> {
    let mut seen = HashSet::new();
    plans.into_iter().filter(|plan| seen.insert(plan.clone())).collect()
}

impl Plan {
    /// The input whose layout the result takes, if the plan says.
    pub(crate) fn leader(&self) -> Option<usize> {
        let Some(Variant::Follow(input)) = self.variant else { return None };
        Some(input)
    }

    /// The same, less what only this simulator can do.
    pub(crate) fn into_vendors(self) -> Self {
        let variant = self.variant.filter(|variant| variant.is_vendors());
        Self { variant, is_resident: false, ..self }
    }

    /// As users type it, less the algorithm. `dimensions` are those of the op's planner.
    pub(crate) fn spelled(&self, dimensions: &[Dimension]) -> String {
        let mut words = Vec::new();
        // `replanned` stands for its split.
        if let Some(Split { parts, passes, serial, innermost, held }) = &self.split
            && self.variant != Some(Variant::Replanned)
        {
            for (dimension, count) in dimensions.iter().zip(parts).filter(|&(_, &count)| count > 1)
            {
                words.push(format!("{}:{count}", dimension.name));
            }
            if words.is_empty() {
                words.push("whole".to_owned());
            }
            if *passes > 1 {
                words.push(format!("passes:{passes}"));
            }
            if let Some(dimension) = *serial {
                words.push(format!("serial:{}", dimensions[dimension].name));
            }
            if let Some(dimension) = *innermost {
                words.push(format!("near:{}", dimensions[dimension].name));
            }
            if let Some(held) = held {
                words.push(format!("hold:{}", held.word()));
            }
        }
        match self.variant {
            Some(Variant::Follow(input)) => words.push(format!("follow:{input}")),
            Some(Variant::Seeded) => words.push("seeded".to_owned()),
            Some(Variant::Replanned) => words.push("replanned".to_owned()),
            Some(Variant::InPlace) => words.push("in-place".to_owned()),
            None => {}
        }
        if self.is_resident {
            words.push("resident".to_owned());
        }
        if words.is_empty() { "auto".to_owned() } else { words.join(",") }
    }
}

/// A plan as it was typed, before it is known for which op.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Spelling {
    typed: String,
    parts: Vec<(String, usize)>,
    is_whole: bool,
    pub(crate) share: Option<f64>,
    passes: Option<usize>,
    serial: Option<String>,
    near: Option<String>,
    held: Option<Held>,
    pub(crate) variant: Option<Variant>,

    pub(crate) is_resident: bool,
}

impl fmt::Display for Spelling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.typed)
    }
}

impl FromStr for Spelling {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self> {
        let mut spelling = Self { typed: typed.to_owned(), ..Self::default() };
        let text = keyword(typed);
        let mut seen = Vec::new();
        for word in text.split(',') {
            let (key, value) = word.split_once(':').unwrap_or((word, ""));
            ensure!(!seen.contains(&key), "`{key}` is given twice");
            seen.push(key);
            let number = |least: usize| {
                let number = value.parse().ok().filter(|&number| number >= least);
                number
                    .ok_or_else(|| invalid!("`{key}` takes a number from {least}, as in `{key}:1`"))
            };
            match (key, value) {
                ("auto", "") => {}
                ("whole", "") => spelling.is_whole = true,
                ("resident", "") => spelling.is_resident = true,
                ("seeded", "") => spelling.variant = Some(Variant::Seeded),
                ("replanned", "") => spelling.variant = Some(Variant::Replanned),
                ("in-place", "") => spelling.variant = Some(Variant::InPlace),
                ("auto" | "whole" | "seeded" | "resident" | "replanned" | "in-place", _) => {
                    return Err(invalid!("`{key}` takes no value"));
                }
                ("share", _) => {
                    spelling.share = value.parse().ok().filter(|share| (0.0..=1.0).contains(share));
                    ensure!(spelling.share.is_some(), "`share` is from 0 to 1, as in `share:0.3`");
                }
                ("passes", _) => spelling.passes = Some(number(1)?),
                ("follow", _) => spelling.variant = Some(Variant::Follow(number(0)?)),
                ("serial", _) => spelling.serial = Some(value.to_owned()),
                ("near", _) => spelling.near = Some(value.to_owned()),
                ("hold", "left") => spelling.held = Some(Held::Left),
                ("hold", "right") => spelling.held = Some(Held::Right),
                ("hold", _) => {
                    return Err(invalid!("`hold` takes `left` or `right`, as in `hold:left`"));
                }
                (_, "") => {
                    return Err(invalid!(
                        "`{key}` has no number of parts, as in `rows:8`, and is no other word; {}",
                        suggest(key, WORDS)
                    ));
                }
                _ => spelling.parts.push((key.to_owned(), number(1)?)),
            }
        }
        ensure!(
            VARIANTS.iter().filter(|word| seen.contains(word)).count() <= 1,
            "`follow` is for element-wise ops, `seeded` for products, `replanned` for lookups and \
             `in-place` for loops, so give only one"
        );
        ensure!(
            spelling.variant != Some(Variant::Replanned) || !spelling.has_split(),
            "`replanned` chooses the split itself, so give no `whole`, `share` or numbers of parts"
        );
        let is_cut = !spelling.parts.is_empty();
        let kinds = [seen.contains(&"auto"), spelling.is_whole, spelling.share.is_some(), is_cut];
        ensure!(
            kinds.into_iter().filter(|&is_given| is_given).count() <= 1,
            "give only one of `auto`, `whole`, `share` and the numbers of parts"
        );
        ensure!(
            is_cut
                || spelling.is_whole
                || !["passes", "serial", "near", "hold"].iter().any(|word| seen.contains(word)),
            "`passes`, `serial`, `near` and `hold` go with the numbers of parts, as in `rows:8,passes:2`"
        );
        ensure!(
            spelling.serial.is_none() || spelling.passes > Some(1),
            "`serial` says what the passes cut, so give `passes:2` or more"
        );
        Ok(spelling)
    }
}

impl Spelling {
    /// Whether Graphcore's stack could run it.
    pub(crate) fn is_vendors(&self) -> bool {
        !self.is_resident && self.variant.is_none_or(Variant::is_vendors)
    }

    pub(crate) fn has_split(&self) -> bool {
        !self.parts.is_empty() || self.is_whole || self.share.is_some()
    }

    pub(crate) fn split(&self, planner: &dyn Planner, site: Site<'_>) -> Result<Split> {
        if let Some(share) = self.share {
            return Ok(splits_within(planner, site, share, 1)?[0].clone());
        }
        let dimensions = planner.dimensions();
        let find = |name: &str| {
            dimensions.iter().position(|dimension| dimension.name == name).ok_or_else(|| {
                let known = dimensions.iter().map(|dimension| &*dimension.name);
                invalid!("its work has no dimension `{name}`; {}", suggest(name, known))
            })
        };
        let mut parts = vec![1; dimensions.len()];
        for (name, count) in &self.parts {
            let at = find(name)?;
            let most = dimensions[at].most_parts;
            ensure!(*count <= most, "`{name}` can be cut into at most {most}, not {count}");
            parts[at] = *count;
        }
        let blocks = parts.iter().fold(1, |blocks: usize, &count| blocks.saturating_mul(count));
        let tiles = site.tiles().len();
        ensure!(blocks <= tiles, "it has {blocks} blocks, but the op has {tiles} tiles");
        let split = Split {
            parts,
            passes: self.passes.unwrap_or(1),
            serial: self.serial.as_deref().map(find).transpose()?,
            innermost: self.near.as_deref().map(find).transpose()?,
            held: self.held,
        };
        planner.completed(split, site)
    }
}

/// The best splits that work within this share of a tile's memory.
pub(crate) fn splits_within(
    planner: &dyn Planner,
    site: Site<'_>,
    share: f64,
    most: usize,
) -> Result<Arc<Vec<Split>>> {
    planner.splits(site.within(share), most)
}
