//! An op's plans, side by side.

use crate::report::format::{count, wrapped};
use crate::report::table::Table;
use crate::tune::PlanCost;

pub(super) fn text(plans: &[PlanCost]) -> String {
    let mut text = String::new();
    for plans in plans.chunk_by(|a, b| a.op == b.op) {
        let mut table = Table::new(["=Plan", ">Its cycles", ">Whole run", ">Peak tile", ""]);
        for plan in plans {
            let marks = [
                (plan.is_in_use, "in use"),
                (plan.is_default && !plan.is_in_use, "default"),
                (!plan.fits, "too big"),
            ];
            let marks: Vec<_> =
                marks.into_iter().filter_map(|(holds, mark)| holds.then_some(mark)).collect();
            let figures = [plan.cycles, plan.elapsed_cycles, plan.max_tile_bytes].map(count);
            table.row([&plan.plan, &figures[0], &figures[1], &figures[2], &marks.join(", ")]);
        }
        let heading = format!("Estimated cycles and bytes under `--plan {}=PLAN`:", plans[0].op);
        text += &format!("\n{}{table}", wrapped(&heading, "  "));
    }
    text
}
