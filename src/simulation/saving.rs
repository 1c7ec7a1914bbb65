//! Writing a simulation as a scenario.

use std::path::Path;

use super::front::Simulation;
use crate::error::{Result, ensure};
use crate::model::scenario;

impl Simulation {
    /// The scenario includes the model's file, and starts with a comment.
    pub(crate) fn save_scenario(&self, path: &Path, comment: &str) -> Result<()> {
        ensure!(
            !self.graph.files.is_empty(),
            "a scenario names its model's file; save the model, and load that"
        );
        scenario::check_destination(path, &self.graph)?;
        // Values that have no file of their own would be written out in full, so only those stay that a
        // shape depends on.
        let mut lean = self.clone();
        let inline = self.settings().values.iter().filter(|(_, given)| given.own_file().is_none());
        for (name, given) in inline {
            lean.settings_mut().values.remove(name);
            if lean.prepare().is_err() {
                lean.settings_mut().values.insert(name.clone(), given.clone());
            }
        }
        scenario::write(path, &self.path, lean.settings(), comment)
    }
}
