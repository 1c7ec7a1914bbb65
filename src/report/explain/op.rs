//! An op's steps, and the arithmetic behind their cycles.

use std::collections::HashSet;

use serde::Serialize;

use super::words::{ipu_range, phase_sum};
use super::{copies, fusion, plans};
use crate::error::Result;
use crate::graph::{Network, Origin, Source};
use crate::model::graph::Graph;
use crate::ops::ValueId;
use crate::profile::{Counts, OpProfile, Phases, Profile, StepProfile};
use crate::program::{Program, Step, Variable};
use crate::report::format::{count, counted, percent, wrapped};
use crate::report::phrases::op_type;

use crate::tensor::{DType, TensorType, TileId, VarId};
use crate::tiles::{Cause, Purpose, RowId, Target};
use crate::tune::PlanCost;

/// Longer lists of tensors end in a count.
const MAX_OPERANDS: usize = 12;

#[derive(Serialize)]
pub(super) struct OpExplanation {
    name: String,
    /// An op that does not run has no profile.
    profile: Option<OpProfile>,
    /// The op that runs in its place, after `--fuse`.
    fused_into: Option<String>,
    inputs: Vec<OperandSummary>,
    outputs: Vec<OperandSummary>,
    plan: Vec<String>,
    steps: Vec<StepExplanation>,
    plans: Vec<PlanCost>,
    #[serde(skip)]
    run_cycles: u64,
    /// Where it runs, unless that is all of a single IPU.
    #[serde(skip)]
    place: Option<String>,
    /// What `run_cycles` are those of.
    #[serde(skip)]
    whole: &'static str,
    /// What a step's runs are called.
    #[serde(skip)]
    repetition: &'static str,
}

#[derive(Serialize)]
struct OperandSummary {
    name: String,
    dtype: DType,
    shape: Vec<usize>,
}

#[derive(Serialize)]
struct StepExplanation {
    cause: String,
    runs: u64,
    /// The counts and the parts are those of one run.
    #[serde(flatten)]
    counts: Counts,
    slowest_tile: Option<TileId>,
    parts: Vec<PhaseExplanation>,
    /// These sentences are given if copies take longer than the exchange and than the kernel.
    why_copies: Option<String>,
}

#[derive(Serialize)]
struct PhaseExplanation {
    phase: &'static str,
    cycles: u64,
    why: String,
    /// Only the kernel has terms, which add up to `cycles`.
    terms: Vec<KernelTerm>,
}

#[derive(Serialize)]
struct KernelTerm {
    what: &'static str,
    count: u64,
    each: f64,
    cycles: u64,
}

/// Lists what a row's nodes read from outside it or, if it does not run, what the file has it read.
fn inputs_of(row: RowId, graph: &Graph, network: &Network) -> Vec<ValueId> {
    let nodes = network.nodes().filter(|(_, node)| node.row.id == row);
    let mut read: Vec<_> = nodes.flat_map(|(_, node)| node.inputs()).collect();
    if read.is_empty()
        && let Some(node) = graph.node(&network.rows.get(row).name)
    {
        read.extend(node.inputs.iter().filter_map(|name| network.find(name).ok()));
    }
    let is_own = |id: ValueId| match network.tensor(id).source {
        Source::Node(maker) => network.node(maker).row.id == row,
        Source::Literal(_) => network.tensor(id).origin == Origin::Added,
        _ => false,
    };
    let mut seen = HashSet::new();
    read.retain(|&id| !is_own(id) && seen.insert(id));
    read
}

/// Lists the outputs that the file gives a row or, if a pass has added it, whatever is used outside it.
fn outputs_of(row: RowId, network: &Network) -> Vec<ValueId> {
    let is_written = network.rows.get(row).purpose == Purpose::Written;
    let is_made_here = |id: ValueId| network.maker(id).is_some_and(|maker| maker.row.id == row);
    let is_used_outside = |id: ValueId| {
        network.readers().of_tensor(id).iter().any(|&reader| network.node(reader).row.id != row)
            || network.outputs.iter().any(|output| output.id == id)
    };
    let is_output = |&id: &ValueId| match network.tensor(id).origin {
        Origin::Output { row: writer, .. } => is_made_here(id) || writer == row,
        Origin::Given(_) => false,
        Origin::Added => !is_written && is_made_here(id) && is_used_outside(id),
    };
    network.ids().filter(is_output).collect()
}

impl OpExplanation {
    pub(super) fn of(
        row: RowId,
        graph: &Graph,
        network: &Network,
        program: &Program,
        profile: &Profile,
    ) -> Result<Self> {
        let name = &network.rows.get(row).name;
        let describe = |id: ValueId| {
            let tensor = network.tensor(id);
            OperandSummary {
                name: tensor.name.clone(),
                dtype: tensor.kind.dtype,
                shape: tensor.kind.shape.clone(),
            }
        };
        let fused_into = fusion::op_for_node(name, network).filter(|node| node.row.id != row);
        Ok(Self {
            fused_into: fused_into.map(|node| node.row.name.clone()),
            inputs: inputs_of(row, graph, network).into_iter().map(describe).collect(),
            outputs: outputs_of(row, network).into_iter().map(describe).collect(),
            ..Self::of_steps(name, row, program, profile)?
        })
    }

    /// For a row of a program that was built by hand. Its operands are the variables that it touches.
    pub(super) fn by_hand(row: RowId, program: &Program, profile: &Profile) -> Result<Self> {
        let steps = program
            .steps
            .iter()
            .filter(|step| program.row_of(step).is_some_and(|own| own.id == row));
        let declared = |touched: HashSet<VarId>| {
            let vars = program.declared.iter().map(|declared| declared.view.vars()[0]);
            let variables =
                vars.filter(|var| touched.contains(var)).map(|var| program.variable(var));
            let describe = |variable: &Variable| OperandSummary {
                name: variable.name.clone(),
                dtype: variable.dtype,
                shape: variable.mapping.shape().to_vec(),
            };
            variables.map(describe).collect()
        };
        let name = profile.of_row(row).map_or("", |op| &op.name);
        Ok(Self {
            inputs: declared(steps.clone().flat_map(Step::reads).collect()),
            outputs: declared(steps.flat_map(Step::writes).collect()),
            ..Self::of_steps(name, row, program, profile)?
        })
    }

    /// It has all but the operands.
    fn of_steps(name: &str, row: RowId, program: &Program, profile: &Profile) -> Result<Self> {
        let op = profile.of_row(row);
        let steps = profile.steps.iter().filter(|step| profile.ops[step.op].row.id == row);
        // Results that belong on their vertices' tiles need no delivery.
        let steps =
            steps.filter(|step| step.counts.cycles > 0 || !matches!(step.cause, Cause::Results(_)));
        let target = &profile.target.full;
        let steps = steps.map(|step| {
            let slowest =
                copies::dominate(step).then(|| program.slowest_copies(step.id)).transpose()?;
            let why_copies = slowest.map(|slowest| copies::why(step, slowest, target));
            Ok(StepExplanation { why_copies, ..StepExplanation::of(step, target) })
        });
        // The parts of an op that expands may each make the same choice.
        let mut plan: Vec<String> =
            op.iter().flat_map(|op| &op.plan).map(ToString::to_string).collect();
        let mut seen = HashSet::new();
        plan.retain(|line| seen.insert(line.clone()));
        if profile.is_on_a_cheaper_side(row) {
            plan.push("it is on the cheaper side of a branch, so the totals leave it out; the cycles below apply if that side is taken".to_owned());
        }
        Ok(Self {
            fused_into: None,
            name: name.to_owned(),
            profile: op.cloned(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            plan,
            steps: steps.collect::<Result<_>>()?,
            plans: Vec::new(),
            run_cycles: profile.totals.cycles,
            place: op.and_then(|op| place(op, profile)),
            whole: if profile.schedule.elapsed_cycles < profile.totals.cycles {
                "the cycles of all ops"
            } else {
                "the run"
            },
            repetition: if profile.schedule.timeline.pipeline.is_some() { "run" } else { "trip" },
        })
    }

    pub(super) fn with_plans(self, plans: Vec<PlanCost>) -> Self {
        Self { plans, ..self }
    }

    pub(super) fn text(&self) -> String {
        let Some(op) = &self.profile else {
            let why = match &self.fused_into {
                Some(op) => format!("--fuse made it part of `{op}`"),
                None => "it was worked out when the model was loaded, or no output needs it, or \
                         it changes nothing and --fuse removed it"
                    .to_owned(),
            };
            return wrapped(&format!("Op `{}` does not run: {why}.", self.name), "");
        };
        let mut text = wrapped(&format!("Op `{}`: {}", op.name, op_type(op)), "  ");
        if !op.fused.is_empty() {
            let nodes =
                op.fused.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
            text += &wrapped(&format!("  stands for {nodes}"), "    ");
        }
        if let Some(place) = &self.place {
            text += &wrapped(&format!("  runs {place}"), "    ");
        }
        for (verb, tensors) in [("reads", &self.inputs), ("gives", &self.outputs)] {
            if !tensors.is_empty() {
                let named = |tensor: &OperandSummary| {
                    format!("`{}` {}", tensor.name, TensorType::new(tensor.dtype, &*tensor.shape))
                };
                let mut list =
                    tensors.iter().take(MAX_OPERANDS).map(named).collect::<Vec<_>>().join(", ");
                if tensors.len() > MAX_OPERANDS {
                    list += &format!(" and {} more", count(tensors.len() - MAX_OPERANDS));
                }
                text += &wrapped(&format!("  {verb} {list}"), "    ");
            }
        }
        text.extend(self.plan.iter().map(|plan| wrapped(&format!("  plan: {plan}"), "    ")));
        if self.steps.is_empty() {
            return text
                + "\nIt has no steps and takes no cycles: it moves and computes nothing.\n";
        }
        for (number, step) in (1..).zip(&self.steps) {
            text += "\n";
            text += &step.text(number, self.repetition);
        }
        let sum = phase_sum(&op.counts);
        let share = percent(op.counts.cycles, self.run_cycles);
        text + "\n"
            + &wrapped(&format!("Estimated cycles: {sum}, {share} of {}.", self.whole), "  ")
            + &plans::text(&self.plans)
    }
}

fn place(op: &OpProfile, profile: &Profile) -> Option<String> {
    let ipus = profile.ipus_of(op);
    let [first, end] = op.tiles;
    let target = &profile.target;
    let tiles = format!("tiles {first}-{}", end.saturating_sub(1));
    let place = match op.row.purpose {
        Purpose::Copy if profile.schedule.stages.len() > 1 => {
            "between the IPUs of the stages".to_owned()
        }
        _ if target.ipus > 1 => {
            format!("on {} ({tiles})", ipu_range(ipus.start, ipus.end.saturating_sub(1)))
        }
        _ if end - first < target.total_tiles => format!("on {tiles}"),
        _ => return None,
    };
    Some(match profile.schedule.replicas {
        1 => place,
        replicas => format!(
            "{place} of each of {replicas} replicas; cycles are those of one, and bytes those of all"
        ),
    })
}

impl StepExplanation {
    fn of(step: &StepProfile, target: &Target) -> Self {
        let counts = step.counts;
        let Phases { pack, sync, schedule, latency, stream, place, kernel } = step.phases;
        let part = |phase, cycles, why: &str| PhaseExplanation {
            phase,
            cycles,
            why: why.to_owned(),
            terms: Vec::new(),
        };
        let traffic = format!(
            "{} sent in {}, {} received; the busiest port alone needs {}",
            counted(counts.bytes_sent, "byte"),
            counted(counts.messages, "message"),
            count(counts.bytes_received),
            counted(counts.exchange_bound_cycles, "cycle")
        );
        let mut streamed =
            format!("{} to or from streaming memory", counted(counts.bytes_streamed, "byte"));
        if step.hidden_cycles > 0 {
            streamed += &format!("; I/O tiles hide {} of it", counted(step.hidden_cycles, "cycle"));
        }
        let mut parts = vec![
            part("pack", pack, "the slowest tile gathers scattered elements to send"),
            part("sync", sync, "all tiles meet at a barrier"),
            part("transfer", schedule, &traffic),
            part("latency", latency, "the data travels from tile to tile"),
            part("stream", stream, &streamed),
            part("place", place, "the slowest tile copies elements into place"),
        ];
        if let Some((tile, estimate)) = &step.slowest {
            let among = match step.kernel_tiles {
                1 => "the only one at work".to_owned(),
                tiles => format!("the slowest of {}", count(tiles)),
            };
            let busy = estimate.busy_workers;
            let workers = target.workers;
            let why = format!("on tile {tile}, {among}, with {busy} of {workers} workers busy");
            let terms = estimate.terms().iter().map(|term| KernelTerm {
                what: term.what,
                count: term.count,
                each: term.each,
                cycles: term.cycles(),
            });
            parts.push(PhaseExplanation { terms: terms.collect(), ..part("kernel", kernel, &why) });
        }
        parts.retain(|part| part.cycles > 0);
        let slowest_tile = step.slowest.as_ref().map(|&(tile, _)| tile);
        let cause = step.cause.to_string();
        Self { cause, runs: step.runs, counts, slowest_tile, parts, why_copies: None }
    }

    fn text(&self, number: usize, repetition: &str) -> String {
        let total = count(self.counts.cycles);
        let width = total.len();
        let indent = " ".repeat(width + 14);
        let line = |label: &str, cycles: &str, why: &str| {
            wrapped(format!("  {label:8}  {cycles:>width$}  {why}").trim_end(), &indent)
        };
        let mut text = wrapped(&format!("Step {number}: {}", self.cause), "  ");
        for part in &self.parts {
            text += &line(part.phase, &count(part.cycles), &part.why);
            for term in &part.terms {
                let each = (term.each * 1e3).round() / 1e3;
                let cycles = count(term.cycles);
                let times = count(term.count);
                text +=
                    &line("", "", &format!("{cycles:>width$} = {times} × {each}: {}", term.what));
            }
        }
        if self.runs != 1 {
            let all = count(self.counts.times(self.runs).cycles);
            text +=
                &line("total", &total, &format!("× {} = {all}", counted(self.runs, repetition)));
        } else if self.parts.len() != 1 {
            text += &line("total", &total, "");
        }
        if let Some(why) = &self.why_copies {
            text += &wrapped(&format!("  {why}"), "  ");
        }
        text
    }
}
