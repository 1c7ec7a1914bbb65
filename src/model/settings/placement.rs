//! Rules that place ops on tiles.

use std::fmt;

use super::field::One;
use crate::error::{Result, ensure, invalid};
use crate::names::keyword;
use crate::tensor::TileRange;
use crate::tiles::Target;

/// `PATTERN=PLACE`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Placement {
    pub(crate) pattern: String,
    pub(crate) location: Location,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Location {
    Ipu(usize),
    Tiles(TileRange),
}

impl Location {
    fn parse(typed: &str) -> Result<Self> {
        let expected = || invalid!("expected a place such as `ipu:1` or `tiles:0..64`");
        let number = |text: &str| text.parse::<usize>().map_err(|_| expected());
        match keyword(typed).split_once(':').ok_or_else(expected)? {
            ("ipu", ipu) => Ok(Self::Ipu(number(ipu)?)),
            ("tiles", range) => {
                let (start, end) = range.split_once("..").ok_or_else(expected)?;
                let tiles = TileRange { start: number(start)?, end: number(end)? };
                ensure!(tiles.start < tiles.end, "it holds no tile, since the end is left out");
                Ok(Self::Tiles(tiles))
            }
            _ => Err(expected()),
        }
    }

    pub(crate) fn tiles(self, target: &Target) -> Result<TileRange> {
        match self {
            Self::Ipu(ipu) => {
                ensure!(
                    ipu < target.ipus,
                    "the last IPU is {}; give more with --ipus",
                    target.ipus - 1
                );
                ensure!(
                    ipu.is_multiple_of(target.stage_ipus),
                    "under --tensor-parallel {0}, a stage starts at a multiple of {0}",
                    target.stage_ipus
                );
                Ok(target.tiles_of(ipu))
            }
            Self::Tiles(tiles) => {
                let all = target.total_tiles();
                ensure!(tiles.end <= all, "it ends at {}, but there are {all} tiles", tiles.end);
                let computing = target.tiles_of(tiles.start / target.tiles);
                ensure!(
                    target.io_tiles == 0 || computing.covers(tiles),
                    "it takes in I/O tiles, which start at tile {}",
                    computing.end
                );
                Ok(tiles)
            }
        }
    }
}

impl One for Placement {
    fn parse(typed: &str) -> Result<Self> {
        let expected = || invalid!("expected PATTERN=PLACE, as in `/encoder/*=ipu:1`");
        let (pattern, place) = typed.rsplit_once('=').ok_or_else(expected)?;
        Ok(Self { pattern: pattern.trim().to_owned(), location: Location::parse(place)? })
    }

    fn text(&self) -> String {
        self.to_string()
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.location {
            Location::Ipu(ipu) => write!(f, "{}=ipu:{ipu}", self.pattern),
            Location::Tiles(tiles) => {
                write!(f, "{}=tiles:{}..{}", self.pattern, tiles.start, tiles.end)
            }
        }
    }
}
