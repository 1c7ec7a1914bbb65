//! The results of `ipusim check`, for a terminal, a pull request, a CI server and a script.

mod json;
mod junit;
mod markdown;
mod rows;
mod text;
mod wording;

pub(crate) use wording::error_message;
