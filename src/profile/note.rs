//! Remarks on how an input was read or costed.

use std::fmt;

use crate::tensor::DType;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Note {
    /// The IPU lacks this type.
    CostedAsNarrower(DType),
    /// The values given for a tensor were of another type.
    Converted {
        name: String,
        from: DType,
        to: DType,
    },
    /// This tensor's values did not fit the precision that was asked for.
    Clamped(String),
    /// This constant is the first that is too small for f16.
    Flushed(String),
    UnusedPartials,
    ZeroGradient(String),
    /// Products read constants where they would read weights that could be trained.
    UntrainedConstants {
        count: usize,
        first: String,
    },
    /// This attribute belongs to another tool.
    IgnoredAttribute(String),
    NewerOpset {
        version: i64,
        known: i64,
    },
    /// The If of this name has a condition that is known only at run time.
    DearerSide(String),

    /// No op has a place, and spreading each over the whole machine would be slower.
    OnOneIpu {
        ipus: usize,
        tiles: usize,
        all_would_fit: bool,
    },
}

/// A note displays as the sentence that a profile holds.
impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CostedAsNarrower(DType::BF16) => {
                write!(f, "bf16 is costed as f16: the IPU has no bf16")
            }
            Self::CostedAsNarrower(dtype) => {
                let nearest = if dtype.is_float() { "f32" } else { "4 bytes" };
                write!(f, "{dtype} is costed as {nearest}: the IPU has no 64-bit types")
            }
            Self::Converted { name, from, to } => {
                let verb =
                    if from.host_bytes() > to.host_bytes() { "narrowed" } else { "converted" };
                write!(f, "`{name}` was {verb} from {from} to {to}")
            }
            Self::Clamped(name) => {
                write!(f, "`{name}` holds values beyond f16's range, which are clamped to ±65504")
            }
            Self::Flushed(name) => write!(
                f,
                "`{name}` is too small for f16, and becomes 0, as does any like it; --fuse keeps a norm's epsilon wide"
            ),
            Self::UnusedPartials => {
                write!(
                    f,
                    "--partials changes nothing, since no product is f16; --precision f16 makes them so"
                )
            }
            Self::IgnoredAttribute(name) => {
                write!(f, "the attribute `{name}` belongs to another tool, and is ignored")
            }
            Self::NewerOpset { version, known } => {
                write!(f, "opset {version} is newer than any known, and is read as {known}")
            }
            Self::DearerSide(name) => write!(
                f,
                "`{name}` chooses its side at run time, and is costed as the dearer side; the ops of the other show no cycles"
            ),
            Self::OnOneIpu { ipus, tiles, all_would_fit } => {
                write!(
                    f,
                    "all ops are on IPU 0, which is faster than spreading each over {ipus} IPUs"
                )?;
                if *all_would_fit {
                    write!(f, "; spread by --place '*=tiles:0..{tiles}' they would fit")
                } else {
                    write!(f, "; --shard, --pipeline and --replicas use the others")
                }
            }
            Self::UntrainedConstants { count, first: name } => write!(
                f,
                "--train leaves out `{name}` and any like it ({count} in all): products read them, but they are constants and not initializers"
            ),
            Self::ZeroGradient(name) => {
                write!(f, "`{name}` is all zeros: no floating-point output depends on it")
            }
        }
    }
}
