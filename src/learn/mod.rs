//! The lessons and the example scenarios. They are built in, and need no file, process or clock.

mod command;
mod example;
mod exercise;
mod goal;
mod lesson;
mod page;
mod rules;

pub use example::Example;
pub use exercise::Attempt;
pub use lesson::Lesson;
pub use page::LessonPage;
pub(crate) use page::{Block, ExercisePage};
