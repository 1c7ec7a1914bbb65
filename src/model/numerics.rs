//! The settings that make a model as the vendor's tools would run it.

use serde::Serialize;

use crate::error::{Result, invalid};
use crate::names::keyword;
use crate::tensor::DType;

/// It serialises to a scenario's keys.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Numerics {
    /// What f32 tensors become, as it was written.
    pub(crate) precision: Option<String>,
    /// What f16 products accumulate in, as it was written.
    pub(crate) partials: Option<String>,
    pub(crate) fuse: bool,
    pub(crate) vendor: bool,
}

/// The type that an option names, which by default is f32.
pub(super) fn float_type(option: &str, typed: Option<&str>) -> Result<DType> {
    match typed.map(keyword).as_deref() {
        None | Some("f32" | "fp32" | "float32" | "float") => Ok(DType::F32),
        Some("f16" | "fp16" | "float16" | "half") => Ok(DType::F16),
        Some(other) => Err(invalid!("--{option} is `f32` or `f16`, not `{other}`")),
    }
}
