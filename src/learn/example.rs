//! The example scenarios, built in so that an installed program has them.

use crate::error::{Result, invalid};
use crate::names::{keyword, suggest};

/// A scenario that comes with the library, as `ipusim example` prints it.
///
/// ```
/// let sort = ipusim::Example::find("sort")?;
/// assert!(ipusim::Simulation::from_scenario(sort.name, sort.scenario)?.cost()?.memory.fits);
/// # Ok::<(), ipusim::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Example {
    /// The name that [`find`](Self::find) takes.
    pub name: &'static str,
    /// The text of its scenario.
    pub scenario: &'static str,
}

macro_rules! examples {
    ($($name:literal),+) => {
        &[$(Example {
            name: $name,
            scenario: include_str!(concat!("../../examples/", $name, ".toml")),
        }),+]
    };
}

const EXAMPLES: &[Example] = examples![
    "sort",
    "top_k",
    "median",
    "mean",
    "expand",
    "bucketize",
    "matmul_top_k",
    "layers",
    "decoder"
];

impl Example {
    /// Lists every example.
    pub fn all() -> &'static [Self] {
        EXAMPLES
    }

    /// Finds an example by its name, with or without `.toml`.
    pub fn find(name: &str) -> Result<&'static Self> {
        let wanted = keyword(name.trim_end_matches(".toml"));
        EXAMPLES.iter().find(|example| keyword(example.name) == wanted).ok_or_else(|| {
            let hint = suggest(name, EXAMPLES.iter().map(|example| example.name));
            invalid!("there is no example `{name}`; {hint}")
        })
    }

    /// Says in one line what it shows.
    pub fn about(&self) -> &'static str {
        self.scenario.lines().next().unwrap_or_default().trim_start_matches("# ")
    }
}
