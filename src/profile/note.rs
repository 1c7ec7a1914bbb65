//! Remarks on how an input was read or costed.

use std::fmt;
use std::ops::RangeInclusive;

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
    UnusedPartials,
    UnusedAccumulate,
    /// There is one replica, or no weight has so many elements.
    NothingSharded {
        least: usize,
    },
    /// No weight has so many elements.
    NothingOffloaded {
        least: usize,
    },
    /// There are I/O tiles, but each transfer has to wait for the only micro-batch.
    NothingToOverlap,
    /// The number of I/O tiles is not an even one in this range.
    UnusualIoTiles(RangeInclusive<usize>),
    ZeroGradient(String),
    /// Results overflowed f16 in the ops of these names.
    Overflow(Vec<String>),
    /// The loss is the sum of this output, which is a Softmax's.
    SumOfSoftmax(String),
    /// Scalars and constants that could be weights are not trained.
    Untrained {
        count: usize,
        largest: String,
    },
    /// No gradient reaches some weights.
    Unreached {
        count: usize,
        first: String,
    },
    AveragedGradients,
    StagesWithoutPipeline,
    /// A pipeline has fewer micro-batches than stages, counting those of the backward pass.
    ShortPipeline {
        micro_batches: usize,
        stages: usize,
    },
    /// A pipeline is faster on fewer IPUs than it has.
    IdleIpus {
        used: usize,
        ipus: usize,
    },
    /// The fullest tile has less room than the count of its memory may be low by.
    ThinMargin,
    /// No op has a place, and the model fits only if each is spread over the whole machine.
    SpreadToFit {
        ipus: usize,
    },
    /// This attribute belongs to another tool.
    IgnoredAttribute(String),
    NewerOpset {
        version: i64,
        known: i64,
    },
    /// The If of this name has a condition that is known only at run time.
    DearerSide(String),

    /// No op has a place, and spreading each over the whole machine would be slower or would not fit.
    OnOneIpu {
        ipus: usize,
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
                    if from.width().bits > to.width().bits { "narrowed" } else { "converted" };
                write!(f, "`{name}` was {verb} from {from} to {to}")
            }
            Self::Clamped(name) => {
                write!(f, "`{name}` holds values beyond f16's range, which are clamped to ±65504")
            }
            Self::UnusedPartials => {
                write!(
                    f,
                    "--partials changes nothing, since no product is in f16; add --precision f16"
                )
            }
            Self::UnusedAccumulate => write!(
                f,
                "--accumulate changes nothing, since no f16 weight's gradients are averaged; it is for --precision f16 with --pipeline or --replicas"
            ),
            Self::NothingSharded { least } => write!(
                f,
                "--shard-optimizer changes nothing: it needs several --replicas, and a weight of at least {least} elements"
            ),
            Self::NothingOffloaded { least } => write!(
                f,
                "--offload has nothing to move, since tensors of under {least} elements stay on the tiles"
            ),
            Self::NothingToOverlap => write!(
                f,
                "the I/O tiles hide nothing, since there is only one micro-batch; add --iterations or --pipeline"
            ),
            Self::UnusualIoTiles(range) => write!(
                f,
                "Graphcore's stack would refuse these I/O tiles: it takes an even number from {} to {}",
                range.start(),
                range.end()
            ),
            Self::IgnoredAttribute(name) => {
                write!(f, "the attribute `{name}` belongs to another tool, and is ignored")
            }
            Self::NewerOpset { version, known } => {
                write!(f, "opset {version} is newer than any known, and is read as {known}")
            }
            Self::DearerSide(name) => write!(
                f,
                "`{name}` chooses a branch at run time, so the costlier branch is counted; the ops of the other show no cycles"
            ),
            Self::OnOneIpu { ipus } => write!(
                f,
                "all ops are on IPU 0, which is better than spreading each over {ipus} IPUs; --shard, --pipeline and --replicas use the others"
            ),
            Self::SpreadToFit { ipus } => write!(
                f,
                "each op is spread over {ipus} IPUs, since the model does not fit on one; --shard may be faster"
            ),
            Self::IdleIpus { used, ipus } => write!(
                f,
                "the pipeline uses {used} of its {ipus} IPUs, since more stages would add more copying and waiting than they save"
            ),
            Self::ShortPipeline { micro_batches, stages } => write!(
                f,
                "PopART would refuse this pipeline: its {stages} stages need at least {stages} micro-batches, and it has {micro_batches}"
            ),
            Self::StagesWithoutPipeline => {
                write!(
                    f,
                    "as in PopART, `__pipeline_stage` counts only in a pipeline; add --pipeline"
                )
            }
            Self::ThinMargin => write!(
                f,
                "the fullest tile has under 7% of its memory free, and ipusim's count may be low by about that much, so on a real IPU it may not fit"
            ),
            Self::Overflow(ops) => {
                write!(f, "a value overflows f16, and becomes infinite, in op `{}`", ops[0])?;
                if ops.len() > 1 {
                    write!(f, " and then in {} more", ops.len() - 1)
                } else {
                    Ok(())
                }
            }
            Self::SumOfSoftmax(name) => write!(
                f,
                "`{name}` comes from a Softmax, so its sum is constant and has no gradient; use --loss cross-entropy"
            ),
            Self::Untrained { count, largest } => write!(
                f,
                "--train leaves scalars and constants as they are ({count} in all), such as `{largest}`; to train one, name it with --trainable"
            ),
            Self::Unreached { count, first } => write!(
                f,
                "no gradient reaches some weights ({count} in all), such as `{first}`, so they stay as they are"
            ),
            Self::AveragedGradients => write!(
                f,
                "the weights' gradients are averaged, not summed, over micro-batches and replicas"
            ),
            Self::ZeroGradient(name) => {
                write!(f, "`{name}` is all zeros: no floating-point output depends on it")
            }
        }
    }
}
