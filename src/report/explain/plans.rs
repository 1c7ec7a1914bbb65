//! An op's plans, side by side.

use crate::report::format::{count, wrapped};
use crate::report::table::Table;
use crate::tune::PlanCost;

pub(super) fn text(plans: &[PlanCost]) -> String {
    let mut text = String::new();
    for plans in plans.chunk_by(|a, b| a.op == b.op) {
        let mut table = Table::new(["=Plan", ">Its cycles", ">Whole run", ">Peak tile", ""]);
        for plan in plans {
            let mut marks = Vec::new();
            if plan.is_in_use {
                marks.push("in use");
            } else if plan.is_default {
                marks.push("default");
            }
            if !plan.fits {
                marks.push("too big");
            }
            let figures = [plan.cycles, plan.elapsed_cycles, plan.max_tile_bytes].map(count);
            table.row([&plan.plan, &figures[0], &figures[1], &figures[2], &marks.join(", ")]);
        }
        let heading = format!("Estimated cycles and bytes under `--plan {}=PLAN`:", plans[0].op);
        text += &format!("\n{}{table}", wrapped(&heading, "  "));
    }
    text
}
