//! The attributes with which PopART's users steer single ops.

use crate::error::{Result, invalid};
use crate::model::graph::Node;
use crate::model::settings::{FloatType, One};
use crate::ops::attribute::{Attribute, AttributeValue};

pub(super) const IPU_NUMBER: &str = "__ipu_number";
pub(super) const PIPELINE_STAGE: &str = "__pipeline_stage";
const AVAILABLE_MEMORY: &str = "__available_memory";
const PARTIALS_TYPE: &str = "__partials_type";

/// What a file asks of one node.
#[derive(Clone, Copy, Default)]
pub(super) struct Hints {
    pub(super) ipu: Option<usize>,
    pub(super) stage: Option<usize>,
    pub(super) memory_share: Option<f64>,
    pub(super) partials: Option<FloatType>,
}

impl Hints {
    /// Takes in an attribute, and says whether it is one of these.
    pub(super) fn read(&mut self, Attribute { name, value, .. }: &Attribute) -> Result<bool> {
        let number = || {
            whole_number(value).ok_or_else(|| invalid!("`{name}` must be a whole number from 0"))
        };
        match &**name {
            IPU_NUMBER => self.ipu = Some(number()?),
            PIPELINE_STAGE => self.stage = Some(number()?),
            AVAILABLE_MEMORY => {
                let share = match *value {
                    AttributeValue::Float(share) => share,
                    AttributeValue::Int(share) => share as f64,
                    _ => f64::NAN,
                };
                if !(0.0..=1.0).contains(&share) {
                    return Err(invalid!("`{name}` must be a number from 0 to 1"));
                }
                self.memory_share = Some(share);
            }
            PARTIALS_TYPE => {
                let known = if let AttributeValue::Text(text) = value {
                    FloatType::parse(text).ok()
                } else {
                    None
                };
                self.partials =
                    Some(known.ok_or_else(|| invalid!("`{name}` must be `FLOAT` or `HALF`"))?);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn whole_number(value: &AttributeValue) -> Option<usize> {
    match *value {
        AttributeValue::Int(number) => number.try_into().ok(),
        _ => None,
    }
}

/// The IPU that the file itself gives a node.
pub(crate) fn numbered_ipu(node: &Node) -> Option<usize> {
    whole_number(&node.attributes.iter().find(|attribute| attribute.name == IPU_NUMBER)?.value)
}
