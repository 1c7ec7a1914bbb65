//! The ways to run an op, and their spelling.

use std::sync::Arc;

use super::algorithm::Algorithm;
use super::mechanisms::planner::{Dimension, Planner, Split};
use crate::error::{Result, ensure, invalid};
use crate::names::{keyword, suggest};
use crate::program::Site;
use crate::tiles::Scope;

const WORDS: [&str; 9] =
    ["auto", "whole", "share", "passes", "serial", "near", "follow", "seeded", "resident"];

/// One way to run an op. What it leaves open is the op's default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Plan {
    pub(crate) algorithm: Option<Algorithm>,
    pub(crate) split: Option<Split>,
    /// The input of an element-wise op whose layout the result takes.
    pub(crate) leader: Option<usize>,
    /// Whether a product's sums start from its bias, which then needs no step of its own.
    pub(crate) is_seeded: bool,
    /// Whether each tile keeps its own copy of the weights that it reads, and any operand that an
    /// earlier op has brought it, and so does not receive them.
    pub(crate) is_resident: bool,
}

impl Plan {
    /// As users type it, less the algorithm. `dimensions` are those of the op's planner.
    pub(crate) fn spelled(&self, dimensions: &[Dimension]) -> String {
        let mut words = Vec::new();
        if let Some(Split { parts, passes, serial, innermost }) = &self.split {
            let cut = dimensions.iter().zip(parts).filter(|it| *it.1 > 1);
            words.extend(cut.map(|(dimension, count)| format!("{}:{count}", dimension.name)));
            if words.is_empty() {
                words.push("whole".to_owned());
            }
            words.extend((*passes > 1).then(|| format!("passes:{passes}")));
            words.extend(serial.map(|at| format!("serial:{}", dimensions[at].name)));
            words.extend(innermost.map(|at| format!("near:{}", dimensions[at].name)));
        }
        words.extend(self.leader.map(|input| format!("follow:{input}")));
        words.extend(self.is_seeded.then(|| "seeded".to_owned()));
        words.extend(self.is_resident.then(|| "resident".to_owned()));
        if words.is_empty() { "auto".to_owned() } else { words.join(",") }
    }
}

/// A plan as it was typed, before it is known for which op.
#[derive(Default)]
pub(crate) struct Spelling {
    parts: Vec<(String, usize)>,
    is_whole: bool,
    pub(crate) share: Option<f64>,
    passes: Option<usize>,
    serial: Option<String>,
    near: Option<String>,
    pub(crate) leader: Option<usize>,
    pub(crate) is_seeded: bool,
    pub(crate) is_resident: bool,
}

impl Spelling {
    pub(crate) fn parse(typed: &str) -> Result<Self> {
        let mut spelling = Self::default();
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
                ("seeded", "") => spelling.is_seeded = true,
                ("auto" | "whole" | "seeded" | "resident", _) => {
                    return Err(invalid!("`{key}` takes no value"));
                }
                ("share", _) => {
                    spelling.share = value.parse().ok().filter(|it| (0.0..=1.0).contains(it));
                    ensure!(spelling.share.is_some(), "`share` is from 0 to 1, as in `share:0.3`");
                }
                ("passes", _) => spelling.passes = Some(number(1)?),
                ("follow", _) => spelling.leader = Some(number(0)?),
                ("serial", _) => spelling.serial = Some(value.to_owned()),
                ("near", _) => spelling.near = Some(value.to_owned()),
                (_, "") => {
                    return Err(invalid!(
                        "`{key}` has no number of parts, as in `rows:8`, and is no other word; {}",
                        suggest(key, WORDS)
                    ));
                }
                _ => spelling.parts.push((key.to_owned(), number(1)?)),
            }
        }
        let is_cut = !spelling.parts.is_empty();
        let kinds = [seen.contains(&"auto"), spelling.is_whole, spelling.share.is_some(), is_cut];
        ensure!(
            kinds.into_iter().filter(|&it| it).count() <= 1,
            "give only one of `auto`, `whole`, `share` and the numbers of parts"
        );
        ensure!(
            is_cut
                || spelling.is_whole
                || !["passes", "serial", "near"].iter().any(|it| seen.contains(it)),
            "`passes`, `serial` and `near` go with the numbers of parts, as in `rows:8,passes:2`"
        );
        ensure!(
            spelling.serial.is_none() || spelling.passes > Some(1),
            "`serial` says what the passes cut, so give `passes:2` or more"
        );
        Ok(spelling)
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
            dimensions.iter().position(|it| it.name == name).ok_or_else(|| {
                let known = dimensions.iter().map(|it| &*it.name);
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
        };
        planner.check(&split).map(|()| split)
    }
}

/// The best splits that work within this share of a tile's memory.
pub(crate) fn splits_within(
    planner: &dyn Planner,
    site: Site<'_>,
    share: f64,
    most: usize,
) -> Result<Arc<Vec<Split>>> {
    let planning_bytes = (site.target().tile_bytes as f64 * share) as usize;
    planner.splits(Site { scope: Scope { planning_bytes, ..site.scope }, ..site }, most)
}
