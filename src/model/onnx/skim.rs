//! Reading a model's file without its large weights, which are most of it and which a costing never needs.

use std::fs::File;
use std::io::{self, BufReader, Read};

use prost::encoding::{WireType, encode_key, encode_varint};

use super::proto::Tensor;

/// A file or a weight that is smaller than this is read at once.
pub(super) const LEAST_BYTES: u64 = 256 << 10;
/// The fields that lead from a model to a weight's bytes: `graph`, `initializer` and `raw_data`.
const TO_WEIGHTS: [u32; 3] = [7, 5, 9];

struct Skimmer {
    reader: BufReader<File>,
    position: u64,
}

/// Reads the model's `len` bytes, with the place of each large weight standing for its data.
pub(super) fn skimmed(file: File, len: u64) -> io::Result<Vec<u8>> {
    Skimmer { reader: BufReader::new(file), position: 0 }.message(len, &TO_WEIGHTS)
}

impl Skimmer {
    fn varint(&mut self) -> io::Result<u64> {
        let mut number = 0;
        let mut byte = [0];
        for shift in (0..u64::BITS).step_by(7) {
            self.reader.read_exact(&mut byte)?;
            self.position += 1;
            number |= u64::from(byte[0] & 0x7f) << shift;
            if byte[0] < 0x80 {
                return Ok(number);
            }
        }
        Err(io::Error::other("a number is too long"))
    }

    /// Copies a message up to the position `end`. `path` leads from here to the data to leave.
    fn message(&mut self, end: u64, path: &[u32]) -> io::Result<Vec<u8>> {
        let mut kept = Vec::new();
        while self.position < end {
            let key = self.varint()?;
            let kind = WireType::try_from(key & 7).map_err(io::Error::other)?;
            let (number, len) = match kind {
                WireType::Varint => (Some(self.varint()?), 0),
                WireType::LengthDelimited => self.varint().map(|len| (Some(len), len))?,
                WireType::SixtyFourBit => (None, 8),
                WireType::ThirtyTwoBit => (None, 4),
                _ => return Err(io::Error::other("it has a group")),
            };
            if self.position.saturating_add(len) > end {
                return Err(io::Error::other("a field passes its end"));
            }
            let next = self.position + len;
            match path {
                [tag, deeper @ ..] if key >> 3 == u64::from(*tag) && len >= LEAST_BYTES => {
                    if deeper.is_empty() {
                        for number in [self.position, len] {
                            encode_key(Tensor::LEFT_AT, WireType::Varint, &mut kept);
                            encode_varint(number, &mut kept);
                        }
                        self.reader.seek_relative(len as i64)?;
                    } else {
                        let inner = self.message(next, deeper)?;
                        encode_varint(key, &mut kept);
                        encode_varint(inner.len() as u64, &mut kept);
                        kept.extend(inner);
                    }
                }
                _ => {
                    encode_varint(key, &mut kept);
                    if let Some(number) = number {
                        encode_varint(number, &mut kept);
                    }
                    self.reader.by_ref().take(len).read_to_end(&mut kept)?;
                }
            }
            self.position = next;
        }
        Ok(kept)
    }
}
