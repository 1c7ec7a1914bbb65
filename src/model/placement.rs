//! Rules that place ops on tiles.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Place, Result, ensure, invalid};
use crate::names::keyword;
use crate::tensor::TileRange;
use crate::tiles::Target;

/// `PATTERN=PLACE`, as it was written.
#[derive(Clone, Debug)]
pub(crate) struct Placement {
    pub(crate) pattern: String,
    pub(crate) place: String,
    pub(crate) written_at: Option<Place>,
}

impl Placement {
    pub(crate) fn new(pattern: &str, place: &str) -> Self {
        Self {
            pattern: pattern.trim().to_owned(),
            place: place.trim().to_owned(),
            written_at: None,
        }
    }

    pub(crate) fn tiles(&self, target: &Target) -> Result<TileRange> {
        let expected = || invalid!("expected a place such as `ipu:1` or `tiles:0..64`");
        let number = |text: &str| text.parse::<usize>().map_err(|_| expected());
        match keyword(&self.place).split_once(':').ok_or_else(expected)? {
            ("ipu", ipu) => ipu_tiles(number(ipu)?, target),
            ("tiles", range) => {
                let (start, end) = range.split_once("..").ok_or_else(expected)?;
                let start = number(start)?;
                let end = number(end)?;
                let all = target.total_tiles();
                ensure!(start < end, "it holds no tile, since the end is left out");
                ensure!(end <= all, "it ends at {end}, but there are {all} tiles");
                Ok(TileRange { start, end })
            }
            _ => Err(expected()),
        }
    }

    pub(crate) fn blame(&self, error: Error) -> Error {
        let error = error.about(format_args!("the place `{self}`"));
        self.written_at.iter().cloned().fold(error, Error::at)
    }
}

pub(crate) fn ipu_tiles(ipu: usize, target: &Target) -> Result<TileRange> {
    ensure!(ipu < target.ipus, "the last IPU is {}; give more with --ipus", target.ipus - 1);
    Ok(target.tiles_of(ipu))
}

impl FromStr for Placement {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self> {
        let expected = || invalid!("expected PATTERN=PLACE, as in `/encoder/*=ipu:1`");
        typed
            .rsplit_once('=')
            .map(|(pattern, place)| Self::new(pattern, place))
            .ok_or_else(expected)
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.pattern, self.place)
    }
}
