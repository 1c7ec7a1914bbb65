//! A lane for each IPU, in which a pipeline and its bubble can be seen.

use maud::{Markup, html};

use super::limits::{Limits, name};
use super::section::{Column, Section, cards};
use super::widgets::{legend, stacked};
use crate::profile::Profile;
use crate::report::format::{bytes, count, counted, largest, percent};
use crate::report::schedule::bubble::{Bubble, Causes};
use crate::report::schedule::has_schedule;
use crate::report::schedule::lanes::{LaneActivity, LaneBlock, Lanes, RoundRange};
use crate::report::schedule::stages::{self, Slowest, StageRow, ipus_named};

/// The width of a gap, as a part of the time that is drawn.
const GAP: f64 = 0.07;

/// There is no section if every run's ops only follow each other.
pub(super) fn section(columns: &[Column<'_>], limits: &Limits) -> Option<Section> {
    columns.iter().any(|column| has_schedule(column.run.profile)).then(|| Section {
        id: "lanes",
        heading: "IPUs",
        guide: "Time on the chips runs across, and each IPU has a lane. A number is a micro-batch, \
                and grey is the bubble: an IPU that waits. Point at a block for its IPU and its cycles.",
        body: html! {
            div.controls {
                (legend(&["forward", "backward", "copies", "all-reduce", "updates", "streaming", "set-up", "idle"]))
            }
            (cards(columns, |column| card(column.run.profile, limits.blocks)))
        },
    })
}

fn card(profile: &Profile, most: usize) -> Markup {
    let lanes = Lanes::of(profile, most);
    let schedule = &profile.schedule;
    let shown = largest(lanes.blocks.len(), most, |block| lanes.blocks[block].cycles);
    let axis = TimeAxis::of(&lanes);
    // The plot is wide enough for each block of the fullest lane to show its number.
    let in_lane = |ipu: usize| {
        lanes
            .blocks
            .iter()
            .filter(|block| block.micro_batch.is_some() && block.ipus.first() == Some(ipu))
            .count()
    };
    let rems_a_block = 1 + schedule.micro_batches.to_string().len().div_ceil(2);
    let least = (0..lanes.ipus).map(in_lane).max().unwrap_or(0) * rems_a_block;
    html! {
        div.lanes tabindex="0" role="application" aria-label="What each IPU does over time"
            style=(format!("--lanes:{}", lanes.ipus)) {
            div.names { @for ipu in 0..lanes.ipus { span { "IPU " (ipu) } } }
            div.plot style=(format!("min-width:{least}rem")) {
                @for period in &lanes.periods {
                    b style=(axis.place(period.start, period.cycles))
                        title=(timed(&period.name(), period.start, period.cycles)) {
                        span { (period.period_name()) } span { ": " (counted(period.rounds, "round")) }
                    }
                }
                @for &index in &shown { (block(&lanes.blocks[index], &axis)) }
                @for gap in &lanes.gaps {
                    i.gap style=(axis.place(gap.start, gap.cycles))
                        title=(timed(&gap.name_as_gap(), gap.start, gap.cycles)) {
                        span { (count(gap.rounds)) " more" }
                    }
                }
                small { span { "0" } span { (counted(lanes.end, "cycle")) } }
            }
        }
        @if let Some(bubble) = Bubble::of(profile) {
            p {
                "The IPUs are idle for " b { (bubble.share(profile)) } " of their time"
                @if let Some(Causes { ramps, imbalance, copies }) = bubble.causes {
                    @let share = |cycles| percent(cycles, schedule.elapsed_cycles);
                    ": " (share(ramps)) " in ramp-up and ramp-down, " (share(imbalance))
                    " waiting for the slowest stage, and " (share(copies)) " during the copies."
                } @else { ", because the stages wait for each other." }
            }
        }
        @for gap in &lanes.gaps {
            p.note {
                (gap.name_as_gap()) " at the hatching, which is not to scale: they take "
                (counted(gap.cycles, "cycle")) "."
            }
        }
        @if shown.len() < lanes.blocks.len() {
            p.note { "These are the " (count(shown.len())) " longest of " (count(lanes.blocks.len())) " blocks." }
        }
        @if schedule.iterations > 1 {
            p.note { "This is one of " (count(schedule.iterations)) " iterations, which are alike." }
        }
        @if schedule.replicas > 1 {
            p.note { "These are the IPUs of one of " (schedule.replicas) " replicas, which keep in step." }
        }
        (stage_table(profile))
    }
}

fn stage_table(profile: &Profile) -> Markup {
    let rows = stages::rows(profile);
    let slowest =
        Slowest::of(profile).filter(|slowest| !slowest.are_all).map(|slowest| slowest.cycles);
    html! { @if !rows.is_empty() {
        div.scroll { table.stages {
            thead { tr {
                th.text { "Stage" } th { (stages::unit(profile)) } th {} th { "Peak tile" }
                th.text { "First op" } th.text { "Last op" }
            } }
            tbody { @for StageRow { stage, first_op, last_op } in rows { tr {
                td.text {
                    "IPU " (stage.ipu)
                    @if slowest == Some(stage.cycles) { " " mark { "slowest" } }
                    @if stage.max_tile_bytes > profile.target.tile_bytes { " " mark.bad { "does not fit" } }
                }
                td { (count(stage.cycles)) }
                td.share { (stacked(&[("compute", stage.cycles)], slowest.unwrap_or(stage.cycles))) }
                td { (bytes(stage.max_tile_bytes)) }
                td.text { (name(first_op)) }
                td.text { (name(last_op)) }
            } } }
        } }
    } }
}

fn block(block: &LaneBlock, axis: &TimeAxis<'_>) -> Markup {
    let class = match block.activity {
        LaneActivity::Both => "both",
        LaneActivity::SumOfStages => LaneActivity::AllReduce.name(),
        activity => activity.name(),
    };
    let place = axis.place(block.start, block.cycles);
    let subject = format!("{}\non {}", block.name(), ipus_named(block.ipus));
    html! { @for ipus in block.ipus.ranges() {
        i class=(class) style=(format!("{place};--at:{};--span:{}", ipus.start, ipus.len()))
            title=(timed(&subject, block.start, block.cycles)) {
            @if let Some(number) = block.micro_batch { span { (number) } }
            @else if block.activity != LaneActivity::Copies { span { (block.activity.name()) } }
        }
    } }
}

fn timed(subject: &str, start: u64, cycles: u64) -> String {
    format!("{subject}\n{} from {}", counted(cycles, "cycle"), count(start))
}

/// The clock, on which each gap is cut to one width.
struct TimeAxis<'a> {
    gaps: &'a [RoundRange],
    gap_width: f64,
    width: f64,
}

impl<'a> TimeAxis<'a> {
    fn of(Lanes { gaps, end, .. }: &'a Lanes) -> Self {
        let drawn = (end - gaps.iter().map(|gap| gap.cycles).sum::<u64>()).max(1) as f64;
        Self { gaps, gap_width: GAP * drawn, width: drawn * (1.0 + GAP * gaps.len() as f64) }
    }

    fn percentage(&self, cycle: u64) -> f64 {
        let passed =
            self.gaps.iter().filter(|gap| gap.cycles > 0 && gap.start + gap.cycles <= cycle);
        let cut: u64 = passed.clone().map(|gap| gap.cycles).sum();
        100.0 * ((cycle - cut) as f64 + passed.count() as f64 * self.gap_width) / self.width
    }

    fn place(&self, start: u64, cycles: u64) -> String {
        let left = self.percentage(start);
        let right = self.percentage(start.saturating_add(cycles));
        format!("left:{left:.2}%;width:{:.2}%", right - left)
    }
}
