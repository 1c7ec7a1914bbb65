//! What it costs to cast 4-bit integers and 8-bit floats, in a worker's issues for each element.

use crate::tensor::DType;

/// For codes that become f16. The loop of optimum-graphcore's `group_quantize_decompress` has 18
/// operations for 16 codes of 4 bits.
const UNPACK_ISSUES: f64 = 18.0 / 16.0;
/// What PopLibs' `Cast` adds from f16 to f32.
const WIDEN_ISSUES: f64 = 0.5;

// These are PopLibs' estimates for its casts of FP8 (`lib/popops/PerformanceEstimation.cpp`).
const FP8_AND_F16_ISSUES: f64 = 0.25;
const FP8_AND_F32_ISSUES: f64 = 2.0;
const FP8_TO_FP8_ISSUES: f64 = 13.0 / 8.0;
const FP8_TO_INTEGER_ISSUES: f64 = 28.0 / 8.0;
const INTEGER_TO_FP8_ISSUES: f64 = 37.0 / 8.0;

/// For a packed code that becomes `dtype`.
pub(crate) fn unpack_issues(dtype: DType) -> f64 {
    if dtype.tile_bytes() > 2 { UNPACK_ISSUES + WIDEN_ISSUES } else { UNPACK_ISSUES }
}

/// For a cast from a 4-bit integer, or from or to an 8-bit float. Any other has no rate here.
pub(super) fn narrow_cast_issues(from: DType, to: DType) -> Option<f64> {
    let with_float =
        |other: DType| if other.is_half() { FP8_AND_F16_ISSUES } else { FP8_AND_F32_ISSUES };
    if from == to || to == DType::Bool {
        None
    } else if from.is_fp8() && to.is_fp8() {
        Some(FP8_TO_FP8_ISSUES)
    } else if from.is_fp8() {
        Some(if to.is_float() { with_float(to) } else { FP8_TO_INTEGER_ISSUES })
    } else if to.is_fp8() {
        Some(if from.is_float() { with_float(from) } else { INTEGER_TO_FP8_ISSUES })
    } else {
        from.is_packed().then(|| unpack_issues(to))
    }
}
