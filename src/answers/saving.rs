//! Writing results to files, whole or not at all.

use std::path::Path;

use super::report::Report;
use crate::engine::Run;
use crate::error::{Result, invalid};
use crate::files::{check_destinations, has_extension, write_whole};
use crate::model::arrays::write_npz;

impl Run {
    /// Writes the outputs to a NumPy archive, as `--save` does.
    ///
    /// ```
    /// let folder = tempfile::tempdir()?;
    /// let mean = ipusim::Simulation::load("examples/mean.toml")?.tiles(64);
    /// mean.run()?.save(folder.path().join("means.npz"))?;
    /// let saved = ipusim::Expectation::load(folder.path(), &mean)?;
    /// assert!(saved.differences(&mean.tiles(16).run()?)?.is_empty());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Self::check_archive_name(path.as_ref())?;
        write_npz(path.as_ref(), &self.outputs)
    }

    /// Refuses a name that [`save`](Self::save) would refuse, so that no run is wasted.
    pub fn check_archive_name(path: &Path) -> Result<()> {
        if has_extension(path, "npy") {
            return Err(invalid!("the outputs are saved as an archive; name it .npz").at(path));
        }
        Ok(())
    }
}

impl Report {
    /// Writes [`html`](Self::html) to a file.
    pub fn save_html(&self, path: impl AsRef<Path>) -> Result<()> {
        save(path.as_ref(), &self.html())
    }

    /// Writes [`trace`](Self::trace) to a file.
    pub fn save_trace(&self, path: impl AsRef<Path>) -> Result<()> {
        save(path.as_ref(), &self.trace())
    }
}

fn save(path: &Path, text: &str) -> Result<()> {
    check_destinations(&[path], &[])?;
    write_whole(path, text.as_bytes())
}
