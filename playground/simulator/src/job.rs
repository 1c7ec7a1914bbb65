//! What the page asks to have simulated.

use ipusim::{Array, Error, Layout, Result, Simulation};
use serde::Deserialize;

/// The most elements of a tensor that is painted, since its layout lists each one's tile.
const MAX_PAINTED: u64 = 1 << 24;
/// This option is `ipusim generate`'s own, and no setting of a simulation.
const PROMPT: &str = "prompt";

#[derive(Deserialize)]
pub(crate) struct Job {
    /// What messages call the scenario or the model.
    pub(crate) name: String,
    /// With none, the job is for the model that is open.
    scenario: Option<String>,
    /// Each option with its value, as the command takes them.
    options: Vec<(String, String)>,
    paintings: Vec<Painting>,
}

/// A layout as a coarse picture. Its columns lie along the tensor's last axis, and its rows along the others.
#[derive(Deserialize)]
struct Painting {
    tensor: String,
    shape: Vec<usize>,
    cells: Vec<Vec<u32>>,
}

impl Job {
    /// Its source, with none of its options.
    fn source(&self, model: Option<&Simulation>) -> Result<Simulation> {
        match (&self.scenario, model) {
            (Some(text), _) => Simulation::from_scenario(&self.name, text),
            (None, Some(model)) => Ok(model.clone()),
            (None, None) => Err(Error::invalid(format_args!("open {} to see its cost", self.name))),
        }
    }

    /// Its source with only its context, which decides the dimensions that are left to bind.
    pub(crate) fn unbound(&self, model: Option<&Simulation>) -> Result<Simulation> {
        let source = self.source(model)?;
        match self.value_of("context") {
            Some(tokens) => source.set("context", tokens),
            None => Ok(source),
        }
    }

    /// With a prompt's length, the job is to generate.
    pub(crate) fn prompt(&self) -> Result<Option<usize>> {
        let Some(text) = self.value_of(PROMPT) else { return Ok(None) };
        let refusal =
            |_| Error::invalid(format_args!("--{PROMPT} needs a number of tokens, not `{text}`"));
        text.parse().map(Some).map_err(refusal)
    }

    fn value_of(&self, option: &str) -> Option<&str> {
        let (_, value) = self.options.iter().rfind(|(name, _)| name == option)?;
        Some(value)
    }

    pub(crate) fn simulation(&self, model: Option<&Simulation>) -> Result<Simulation> {
        let mut simulation = self.source(model)?;
        for (option, value) in self.options.iter().filter(|(option, _)| option != PROMPT) {
            simulation = simulation.set(option, value)?;
        }
        for painting in &self.paintings {
            simulation = simulation.layout(&painting.tensor, painting.layout()?);
        }
        Ok(simulation)
    }
}

impl Painting {
    fn layout(&self) -> Result<Layout> {
        let len = self.shape.iter().fold(1, |len: u64, &size| len.saturating_mul(size as u64));
        if self.cells.is_empty()
            || self.cells.iter().any(Vec::is_empty)
            || !(1..=MAX_PAINTED).contains(&len)
        {
            let name = &self.tensor;
            let cause = format!(
                "only a tensor of 1 to {MAX_PAINTED} elements can be painted; give `{name}` a named layout"
            );
            return Err(Error::invalid(cause));
        }
        let columns = self.shape.last().map_or(1, |&size| size as u64);
        let rows = len / columns;
        let mut tiles = Vec::new();
        for row in 0..rows {
            let cells = &self.cells[(row * self.cells.len() as u64 / rows) as usize];
            tiles.extend(
                (0..columns).map(|column| cells[(column * cells.len() as u64 / columns) as usize]),
            );
        }
        Layout::from_tiles(&Array::new(&self.shape, &tiles)?)
    }
}
