//! The results of `ipusim check`, for a terminal, a pull request, a CI server and a script.

mod json;
mod junit;
mod markdown;
mod text;
mod wording;

pub(crate) use json::json;
pub(crate) use junit::junit;
pub(crate) use markdown::markdown;
pub(crate) use text::text;
pub(crate) use wording::error_message;
