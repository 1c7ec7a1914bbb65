//! Asking about one tensor or op.

use std::path::Path;

use crate::error::{Result, invalid};
use crate::lower::Lowered;
use crate::model::layout_file;
use crate::profile::Profile;
use crate::report::explain::{Explanation, Subject, view_by_hand};
use crate::report::steps;
use crate::simulation::{Prepared, Simulation, Values, Work, Workload};
use crate::tensor::{Array, Tensor};
use crate::tune::plan_costs;

impl Prepared {
    /// For an op, this costs its other plans too.
    pub(crate) fn explain(
        &self,
        subject: &Subject,
        lowered: &Lowered,
        profile: &Profile,
    ) -> Result<Explanation> {
        match *subject {
            Subject::Tensor(ref name, id) => Ok(Explanation::of_tensor(name, id, self, lowered)),
            Subject::Op(row) => {
                let plans = plan_costs(self, row, &self.simulation().host)?;
                Explanation::of_op(row, self, lowered, profile, plans)
            }
        }
    }

    pub(crate) fn view<'a>(&self, lowered: &'a Lowered, tensor: &str) -> Result<&'a Tensor> {
        let view = lowered.tensors[self.network.find(tensor)?.0].as_ref();
        view.ok_or_else(|| invalid!("`{tensor}` is on no tile, and so has no layout"))
    }
}

impl Simulation {
    /// Explains a tensor or an op. Where both have the name, `tensor:` or `op:` before it says which.
    ///
    /// ```
    /// let sort = ipusim::Simulation::load("examples/sort.toml")?;
    /// assert!(sort.explain("x")?.to_string().contains("created for `sort`"));
    /// assert_eq!(serde_json::to_value(sort.explain("sort")?)?["op"]["name"], "sort");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn explain(&self, name: &str) -> Result<Explanation> {
        let prepared = self.prepare()?;
        let host = &self.host;
        let subject = Subject::find(name, &prepared.network)?;
        let lowered = prepared.lower(host)?;
        let profile = prepared.run(&lowered, Values::IfNeeded, host)?.profile;
        prepared.explain(&subject, &lowered, &profile)
    }

    /// Describes what each step of a small run sends, and the values that it leaves on each tile.
    ///
    /// ```
    /// let sort = ipusim::Simulation::load("examples/sort.toml")?.dim("rows", 4).dim("columns", 1);
    /// assert!(sort.tiles(2).steps()?.contains("Step 1"));
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn steps(&self) -> Result<String> {
        let prepared = self.prepare()?;
        let host = &self.host;
        let lowered = prepared.lower(host)?;
        let recording = prepared.network.read_weights().and_then(|()| lowered.program.watch(host));
        let recording = recording.map_err(|error| error.at(&self.path))?;
        let run = prepared.run(&lowered, Values::IfNeeded, host)?;
        Ok(steps::text(&lowered.program, &recording, &run.profile))
    }

    /// Gives each element's tile, as an array of i32 in the tensor's shape.
    ///
    /// ```
    /// let sort = ipusim::Simulation::load("examples/sort.toml")?.dim("rows", 2).dim("columns", 2);
    /// assert_eq!(sort.layout("x", "grid:1x2".parse()?).tile_of("x")?.to_vec::<i32>()?, [0, 1, 0, 1]);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn tile_of(&self, tensor: &str) -> Result<Array> {
        let prepared = self.prepare()?;
        prepared.view(&prepared.lower(&self.host)?, tensor)?.tiles_from(0)
    }

    /// Writes a tensor's mapping to a `.json` or a `.npy` file, as the layout `file:` reads it.
    pub fn save_layout(&self, tensor: &str, path: impl AsRef<Path>) -> Result<()> {
        let prepared = self.prepare()?;
        layout_file::write(path.as_ref(), prepared.view(&prepared.lower(&self.host)?, tensor)?)
    }
}

impl Workload {
    /// As [`Simulation::explain`]. A program's tensors are its variables and outputs, and its ops are
    /// the rows of its profile.
    pub fn explain(&self, name: &str) -> Result<Explanation> {
        match &self.0 {
            Work::Model(simulation) => simulation.explain(name),
            Work::ByHand(built) => Explanation::by_hand(name, &built.program, || self.profile()),
        }
    }

    /// As [`Simulation::steps`].
    pub fn steps(&self) -> Result<String> {
        match &self.0 {
            Work::Model(simulation) => simulation.steps(),
            Work::ByHand(built) => {
                let recording = built.program.watch(&built.host)?;
                Ok(steps::text(&built.program, &recording, &self.profile()?))
            }
        }
    }

    /// As [`Simulation::tile_of`].
    pub fn tile_of(&self, tensor: &str) -> Result<Array> {
        match &self.0 {
            Work::Model(simulation) => simulation.tile_of(tensor),
            Work::ByHand(built) => view_by_hand(tensor, &built.program)?.tiles_from(0),
        }
    }

    /// As [`Simulation::save_layout`].
    pub fn save_layout(&self, tensor: &str, path: impl AsRef<Path>) -> Result<()> {
        match &self.0 {
            Work::Model(simulation) => simulation.save_layout(tensor, path),
            Work::ByHand(built) => {
                layout_file::write(path.as_ref(), view_by_hand(tensor, &built.program)?)
            }
        }
    }
}
