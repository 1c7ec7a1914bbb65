//! The baseline file. It has its own types, so that the profile's JSON can grow without moving it.

use std::collections::BTreeMap;
use std::io::ErrorKind::NotFound;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::figures::{ELAPSED, Figure, FigureList, GATED, HOST_BYTES, WALL};
use crate::error::{Error, ErrorKind, Result};
use crate::files::{read_text, write_whole};
use crate::model::settings::COUNT_NAMES;
use crate::profile::Profile;

/// The newest format that is read, and the one that is written.
const FORMAT: u64 = 1;

#[derive(Debug, Deserialize)]
pub(super) struct Baseline {
    pub(super) cost_model: u32,
    pub(super) target: RecordedTarget,
    pub(super) settings: RecordedSettings,
    pub(super) totals: FigureList,
    /// A baseline has this only where the time on the clock is not the total of cycles.
    pub(super) schedule: Option<RecordedSchedule>,
    /// A baseline of an earlier release lacks this, and is judged without it.
    pub(super) rate: Option<RecordedRate>,
    pub(super) memory: RecordedMemory,
    pub(super) inputs: Vec<RecordedInput>,
    pub(super) ops: Vec<RecordedOp>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct RecordedTarget {
    pub(super) name: String,
    pub(super) constants: BTreeMap<String, Number>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct RecordedSettings {
    pub(super) layouts: BTreeMap<String, String>,
    pub(super) algorithms: BTreeMap<String, String>,
    pub(super) dims: BTreeMap<String, usize>,
    pub(super) seed: u64,
    pub(super) grad: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) options: BTreeMap<String, String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct RecordedSchedule {
    elapsed_cycles: u64,
}

/// What the samples of a run take, with the host.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct RecordedRate {
    pub(super) samples: u64,
    pub(super) wall_cycles: u64,
    host_bytes: u64,
}

impl RecordedRate {
    /// What so many samples would take at this rate, rounded up.
    pub(super) fn figures_for(self, samples: u64) -> FigureList {
        let scaled = |name, value: u64| {
            let product = u128::from(value) * u128::from(samples.max(1));
            let value = product.div_ceil(self.samples.max(1).into());
            Figure { name, value: value.try_into().unwrap_or(u64::MAX) }
        };
        [scaled(WALL, self.wall_cycles), scaled(HOST_BYTES, self.host_bytes)].into_iter().collect()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct RecordedMemory {
    #[serde(flatten)]
    pub(super) figures: FigureList,
    pub(super) fits: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct RecordedInput {
    pub(super) name: String,
    pub(super) dtype: String,
    pub(super) shape: Vec<usize>,
    pub(super) layout: String,
    pub(super) chosen_by: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct RecordedOp {
    pub(super) name: String,
    #[serde(rename = "type")]
    pub(super) op_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) algorithm: Option<String>,
    #[serde(flatten)]
    pub(super) counts: FigureList,
    /// The module is not stored, so only the present run has one.
    #[serde(skip)]
    pub(super) module: Option<String>,
}

impl RecordedInput {
    pub(super) fn type_name(&self) -> String {
        format!("{} {:?}", self.dtype, self.shape)
    }
}

impl Baseline {
    pub(super) fn of(profile: &Profile) -> Self {
        let Profile { target, settings, memory, .. } = profile;

        let constants = target.full.fields().filter_map(|(key, value)| {
            let whole = (value.fract() == 0.0).then(|| Number::from(value as i64));
            Some((key.to_owned(), whole.or(Number::from_f64(value))?))
        });
        let layouts =
            settings.layouts.iter().map(|(name, layout)| (name.clone(), layout.to_string()));
        let inputs = profile.inputs.iter().map(|input| RecordedInput {
            name: input.name.clone(),
            dtype: input.dtype.to_string(),
            shape: input.shape.clone(),
            layout: input.layout.clone(),
            chosen_by: input.chooser_label(),
        });
        let ops = profile.ops.iter().map(|op| RecordedOp {
            name: op.name.clone(),
            op_type: op.op_type.clone(),
            algorithm: op.algorithm.clone(),
            counts: FigureList::of_costs(&op.counts),
            module: Some(op.row.module.clone()),
        });
        let bytes = [
            Figure { name: "max_tile_bytes", value: memory.max_tile_bytes },
            Figure { name: "total_bytes", value: memory.total_bytes },
        ];
        let elapsed_cycles = profile.schedule.elapsed_cycles;
        Self {
            cost_model: profile.cost_model,
            target: RecordedTarget { name: target.name.clone(), constants: constants.collect() },
            settings: RecordedSettings {
                layouts: layouts.collect(),
                algorithms: settings.algorithms.clone(),
                dims: settings.dims.clone(),
                seed: settings.seed,
                grad: settings.grad.clone(),
                options: settings.options(),
            },
            totals: FigureList::of_costs(&profile.totals),
            schedule: (elapsed_cycles != profile.totals.cycles)
                .then_some(RecordedSchedule { elapsed_cycles }),
            rate: Some(RecordedRate {
                samples: profile.schedule.samples,
                wall_cycles: profile.schedule.wall_cycles,
                host_bytes: profile.host.bytes_in.saturating_add(profile.host.bytes_out),
            }),
            memory: RecordedMemory { figures: bytes.into_iter().collect(), fits: memory.fits },
            inputs: inputs.collect(),
            ops: ops.collect(),
        }
    }

    /// Lists the time on the clock, the totals and the memory figures.
    pub(super) fn overall(&self) -> FigureList {
        let elapsed = match &self.schedule {
            Some(schedule) => Some(schedule.elapsed_cycles),
            None => self.totals.get("cycles"),
        };
        let elapsed = elapsed.map(|value| Figure { name: ELAPSED, value });
        elapsed.into_iter().chain(self.totals.iter()).chain(self.memory.figures.iter()).collect()
    }

    /// Gives `None` if there is no such file.
    pub(super) fn read(path: &Path) -> Result<Option<Self>> {
        let Some(text) = text_if_present(path)? else { return Ok(None) };
        let damaged = |cause: serde_json::Error| {
            let advice = "restore it, or record it again with `ipusim check --update`";
            Error::malformed(path, format_args!("this is not a whole baseline: {cause}; {advice}"))
        };
        refuse_other_format(path, format_of(&text).map_err(damaged)?)?;
        serde_json::from_str(&text).and_then(Self::whole).map(Some).map_err(damaged)
    }

    /// Refuses a baseline that lacks a gated figure, since the gate would pass without comparing it.
    fn whole(self) -> serde_json::Result<Self> {
        let overall = self.overall();
        for figure in
            GATED.into_iter().filter(|figure| ![ELAPSED, WALL, HOST_BYTES].contains(figure))
        {
            let in_ops = || self.ops.iter().all(|op| op.counts.get(figure).is_some());
            if overall.get(figure).is_none() || (COUNT_NAMES.contains(&figure) && !in_ops()) {
                return Err(serde::de::Error::missing_field(figure));
            }
        }
        Ok(self)
    }

    /// Writes the file unless it is up to date, and says whether it did. A damaged file is replaced.
    pub(super) fn record(&self, path: &Path) -> Result<bool> {
        let text = self.text().map_err(|cause| Error::malformed(path, cause))?;
        if let Some(old) = text_if_present(path)? {
            if let Ok(format) = format_of(&old) {
                refuse_other_format(path, format.max(FORMAT))?;
            }
            // The files are compared by lines, since git may have changed their endings.
            if old.lines().eq(text.lines()) {
                return Ok(false);
            }
        }
        write_whole(path, text.as_bytes()).map(|()| true)
    }

    /// Gives JSON with a line for each input and op, so that a diff shows which of them changed.
    fn text(&self) -> serde_json::Result<String> {
        use serde_json::to_string as line;
        let entries = [
            ("format", line(&FORMAT)?),
            ("cost_model", line(&self.cost_model)?),
            ("target", line(&self.target)?),
            ("settings", line(&self.settings)?),
            ("totals", line(&self.totals)?),
            ("schedule", line(&self.schedule)?),
            ("rate", line(&self.rate)?),
            ("memory", line(&self.memory)?),
            ("inputs", one_a_line(&self.inputs)?),
            ("ops", one_a_line(&self.ops)?),
        ];
        let entries =
            entries.iter().filter(|(key, _)| *key != "schedule" || self.schedule.is_some());
        let entries: Vec<_> = entries.map(|(key, value)| format!("  \"{key}\": {value}")).collect();
        Ok(format!("{{\n{}\n}}\n", entries.join(",\n")))
    }
}

fn one_a_line(items: &[impl Serialize]) -> serde_json::Result<String> {
    let line = |item| Ok(format!("\n    {}", serde_json::to_string(item)?));
    let lines = items.iter().map(line).collect::<serde_json::Result<Vec<_>>>()?;
    Ok(format!("[{}\n  ]", lines.join(",")))
}

fn text_if_present(path: &Path) -> Result<Option<String>> {
    match read_text(path) {
        Err(error) if error.kind() == ErrorKind::Io(NotFound) => Ok(None),
        other => other.map(Some),
    }
}

/// Reads the format alone, because a newer format may differ in everything else.
fn format_of(text: &str) -> serde_json::Result<u64> {
    #[derive(Deserialize)]
    #[serde(expecting = "a JSON object")]
    struct FormatHeader {
        format: u64,
    }
    serde_json::from_str(text).map(|header: FormatHeader| header.format)
}

fn refuse_other_format(path: &Path, format: u64) -> Result<()> {
    let origin = match format {
        FORMAT => return Ok(()),
        0 => "does not exist",
        _ => "is from a newer release of ipusim",
    };
    Err(Error::malformed(path, format!("format {format} {origin}; this one reads format {FORMAT}")))
}
