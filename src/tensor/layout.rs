//! The layouts that users name, and their spelling.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::array::Array;
use super::tile_runs::TileRuns;
use crate::error::{Error, Result, ensure, invalid};
use crate::names::{keyword, suggest};

/// A rule that puts each element of a tensor on a tile. Parse one from its name.
///
/// | Layout | Meaning |
/// |---|---|
/// | `auto` | Whatever the op that reads the tensor wants |
/// | `linear` | Equal runs of the row-major elements, from tile 0 |
/// | `order:2,0,1` | Stored with its axes in that order, then `linear` |
/// | `axis-last:K` | The order in which axis K and the last axis swap places |
/// | `rows:K` | `axis-last:K`, never splitting a row along K |
/// | `grid:4x8` | Blocks, one to a tile |
/// | `cyclic:4x8`, `cyclic:4x8/2x16` | Elements, or blocks of that size, are dealt in turn to that grid of tiles |
/// | `tile:N` | All on tile N |
/// | `like:TENSOR` | Each element where the same element of another tensor is |
/// | `file:PATH` | As a `.json` file of each tile's intervals says, or a `.npy` file of each element's tile |
///
/// `@N` after any but `auto`, `tile`, `like` and `file` starts it at tile N.
///
/// ```
/// let layout: ipusim::Layout = "Axis_Last: 0 @ 16".parse()?;
/// assert_eq!(layout.to_string(), "axis-last:0@16");
/// # Ok::<(), ipusim::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub(crate) rule: Rule,
    pub(crate) first_tile: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Rule {
    Auto,
    Linear,
    Order(Vec<i64>),
    AxisLast(i64),
    Rows(i64),
    Grid(Vec<usize>),
    /// The tiles along each axis, and the size of the blocks that are dealt to them.
    Cyclic {
        counts: Vec<usize>,
        blocks: Vec<usize>,
    },
    Tile(usize),
    Like(String),
    /// The path as it was written, and where that leads. It is read when it is applied.
    File(String, PathBuf),
    Tiles(Arc<TileRuns>),
}

const KINDS: [&str; 10] =
    ["auto", "linear", "order", "axis-last", "rows", "grid", "cyclic", "tile", "like", "file"];

impl Layout {
    /// Puts each element on the tile that an array of integers, of the tensor's shape, has for it.
    /// The array may cover only the leading axes, as one with a tile for each row does.
    ///
    /// ```
    /// use ipusim::{Array, Layout, Simulation};
    ///
    /// let layout = Layout::from_tiles(&Array::new(&[3, 2], &[0, 5, 0, 5, 0, 5])?)?;
    /// let sort = Simulation::load("examples/sort.toml")?.dim("rows", 3).dim("columns", 2);
    /// assert_eq!(sort.layout("x", layout).cost()?.inputs[0].tiles_used, 2);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn from_tiles(tiles: &Array) -> Result<Self> {
        let runs = TileRuns::of_elements("the given tiles".to_owned(), tiles)?;
        Ok(Rule::Tiles(Arc::new(runs)).into())
    }

    pub(crate) fn file(&self) -> Option<&Path> {
        let Rule::File(_, path) = &self.rule else { return None };
        Some(path)
    }

    /// The layout with any path in it taken from `folder`.
    pub(crate) fn relative_to(mut self, folder: &Path) -> Self {
        if let Rule::File(_, path) = &mut self.rule {
            *path = folder.join(&*path);
        }
        self
    }

    /// The tile that it starts at, if it says. Otherwise it lies over its tensor's scope.
    pub(crate) fn named_tile(&self) -> Option<usize> {
        match self.rule {
            Rule::Tile(tile) => Some(tile),
            _ => (self.first_tile > 0).then_some(self.first_tile),
        }
    }
}

impl From<Rule> for Layout {
    fn from(rule: Rule) -> Self {
        Self { rule, first_tile: 0 }
    }
}

impl FromStr for Layout {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self> {
        parse(typed).map_err(|error| error.about(format_args!("layout `{typed}`")))
    }
}

fn parse(typed: &str) -> Result<Layout> {
    // A tensor's name keeps its case, and may hold `@` or `:`.
    if let Some((kind, tensor)) = typed.split_once(':')
        && keyword(kind) == "like"
    {
        ensure!(!tensor.trim().is_empty(), "expected a tensor's name, as in `like:x`");
        return Ok(Rule::Like(tensor.trim().to_owned()).into());
    }
    if let Some((kind, path)) = typed.split_once(':')
        && keyword(kind) == "file"
        && !path.trim().is_empty()
    {
        return Ok(Rule::File(path.trim().to_owned(), path.trim().into()).into());
    }
    let text = keyword(typed);
    let (text, start) = match text.split_once('@') {
        Some((text, start)) => (text, Some(start)),
        None => (&*text, None),
    };
    let (kind, argument) = text.split_once(':').unwrap_or((text, ""));
    let rule = match kind {
        "auto" | "linear" if !argument.is_empty() => {
            return Err(invalid!("`{kind}` takes no argument"));
        }
        "auto" => Rule::Auto,
        "linear" => Rule::Linear,
        "order" => Rule::Order(numbers(argument, ',', "axes, as in `order:2,0,1`")?),
        "axis-last" => Rule::AxisLast(number(argument, "an axis, as in `axis-last:0`")?),
        "rows" => Rule::Rows(number(argument, "an axis, as in `rows:0`")?),
        "grid" => Rule::Grid(numbers(argument, 'x', "a count for each axis, as in `grid:4x8`")?),
        "cyclic" => cyclic(argument)?,
        "tile" => Rule::Tile(number(argument, "a tile, as in `tile:0`")?),
        "like" => return Err(invalid!("expected a tensor's name, as in `like:x`")),
        "file" => return Err(invalid!("expected a path, as in `file:x.json`")),
        _ => return Err(invalid!("unknown kind `{kind}`; {}", suggest(kind, KINDS))),
    };
    let Some(start) = start else { return Ok(rule.into()) };
    ensure!(!matches!(rule, Rule::Auto | Rule::Tile(_)), "`{kind}` cannot start at a tile");
    Ok(Layout { rule, first_tile: number(start, "a tile after `@`")? })
}

fn cyclic(argument: &str) -> Result<Rule> {
    const EXPECTED: &str = "a count for each axis, as in `cyclic:4x8` or `cyclic:4x8/2x16`";
    let Some((counts, blocks)) = argument.split_once('/') else {
        let counts = numbers(argument, 'x', EXPECTED)?;
        return Ok(Rule::Cyclic { blocks: vec![1; counts.len()], counts });
    };
    let counts = numbers(counts, 'x', EXPECTED)?;
    let blocks = numbers(blocks, 'x', EXPECTED)?;
    ensure!(blocks.len() == counts.len(), "the grid and its blocks must have the same axes");
    ensure!(!blocks.contains(&0), "a block's sizes must be at least 1");
    Ok(Rule::Cyclic { counts, blocks })
}

fn number<T: FromStr>(text: &str, expected: &str) -> Result<T> {
    text.parse().map_err(|_| invalid!("expected {expected}"))
}

fn numbers<T: FromStr>(text: &str, separator: char, expected: &str) -> Result<Vec<T>> {
    text.split(separator).map(|part| number(part, expected)).collect()
}

fn joined<T: ToString>(numbers: &[T], separator: &str) -> String {
    numbers.iter().map(T::to_string).collect::<Vec<_>>().join(separator)
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = match &self.rule {
            Rule::Auto => "auto".to_owned(),
            Rule::Linear => "linear".to_owned(),
            Rule::Order(axes) => format!("order:{}", joined(axes, ",")),
            Rule::AxisLast(axis) => format!("axis-last:{axis}"),
            Rule::Rows(axis) => format!("rows:{axis}"),
            Rule::Grid(counts) => format!("grid:{}", joined(counts, "x")),
            Rule::Cyclic { counts, blocks } if blocks.iter().all(|&size| size == 1) => {
                format!("cyclic:{}", joined(counts, "x"))
            }
            Rule::Cyclic { counts, blocks } => {
                format!("cyclic:{}/{}", joined(counts, "x"), joined(blocks, "x"))
            }
            Rule::Tile(tile) => format!("tile:{tile}"),
            Rule::Like(tensor) => format!("like:{tensor}"),
            Rule::File(path, _) => format!("file:{path}"),
            Rule::Tiles(runs) => runs.name.clone(),
        };
        if self.first_tile > 0 {
            text += &format!("@{}", self.first_tile);
        }
        f.pad(&text)
    }
}

impl Serialize for Layout {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_prints_as_it_was_written() {
        let written = "auto linear@3 order:2,0,1 axis-last:-1 rows:0 grid:8x1@16 cyclic:4x1 cyclic:2/3@1 tile:5 like:a:B@1 file:A@1.npy";
        for text in written.split(' ') {
            assert_eq!(text.parse::<Layout>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn mistakes_name_their_cause() {
        for (text, cause) in [
            ("lineer", "did you mean `linear`?"),
            ("rows", "expected an axis"),
            ("tile:1@2", "cannot start at a tile"),
            ("linear:4", "takes no argument"),
            ("grid:4x-1", "a count for each axis"),
        ] {
            let message = text.parse::<Layout>().unwrap_err().to_string();
            assert!(message.contains(text) && message.contains(cause), "{message}");
        }
    }
}
