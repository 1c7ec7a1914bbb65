//! A whole network's ops, added up by type and by module.

use maud::{Markup, html};

use super::limits::{FEW_OPS, name};
use super::ops::{WORK, work};
use super::section::{Column, Section, cards};
use super::widgets::bar;
use crate::profile::{By, Group, Profile};
use crate::report::format::{count, percent};

const MAX_ROWS: usize = 15;

pub(super) fn section(columns: &[Column<'_>]) -> Option<Section> {
    let card = |Column { run, .. }: &Column<'_>| {
        let modules = run.profile.grouped(By::Module(None));
        html! {
            (table("Type", run.profile.grouped(By::Type), run.profile))
            @if modules.len() > 1 { (table("Module", modules, run.profile)) }
        }
    };
    columns.iter().any(|column| column.run.profile.ops.len() > FEW_OPS).then(|| Section {
        id: "groups",
        heading: "Groups",
        guide: "The ops added up by type and, if the model has modules, by module. The costliest \
                come first, and each table adds up to the cycles of all ops.",
        body: cards(columns, card),
    })
}

fn table(heading: &str, mut groups: Vec<Group>, profile: &Profile) -> Markup {
    if groups.len() > MAX_ROWS + 1 {
        let rest = groups.split_off(MAX_ROWS);
        let name = format!("({} more)", count(rest.len()));
        groups.push(Group::sum(name, &rest));
    }
    let scale = groups.iter().map(|group| group.counts.cycles).max().unwrap_or(0);
    let has_work = profile.totals.macs > 0;
    html! {
        div.wide { table {
            thead { tr {
                th.text { (heading) } th { "Ops" } th { "Cycles" } th { "Share" } th { "Exchange" }
                @if has_work { @for figure in WORK { th { (figure) } } }
                th {}
            } }
            tbody { @for Group { name: group, ops, counts, share_of_peak, .. } in &groups { tr {
                td.text { (name(group)) }
                td { (count(*ops)) }
                td { (count(counts.cycles)) }
                td { (percent(counts.cycles, profile.totals.cycles)) }
                td { (count(counts.exchange_cycles)) }
                @if has_work { (work(counts.macs, *share_of_peak)) }
                td.share { (bar(counts, scale)) }
            } } }
        } }
    }
}
