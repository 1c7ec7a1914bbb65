//! The plot of docs/accuracy.md.

use crate::score::Case;

/// The error against the measured cycles, which are on a log scale.
pub fn plot(groups: &[(&str, &str, &[Case])]) -> String {
    let x = |cycles: f64| 60.0 + 112.0 * (cycles.log10() - 3.0);
    let y = |error: f64| 170.0 - 4.0 * error;
    let mut svg = "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 640 350' font-family='sans-serif' font-size='12'>\n\
                   <rect width='640' height='350' fill='white'/>\n\
                   <text x='340' y='342' text-anchor='middle'>Cycles on hardware</text>\n".to_owned();
    for percent in (-30..=30).step_by(10) {
        let at = y(f64::from(percent));
        let colour = if percent == 0 { "#444" } else { "#ddd" };
        svg += &format!(
            "<path d='M60 {at:.0}H620' stroke='{colour}'/><text x='52' y='{:.0}' text-anchor='end'>{percent:+}%</text>\n",
            at + 4.0
        );
    }
    for (power, label) in (3..).zip(["1k", "10k", "100k", "1M", "10M", "100M"]) {
        svg += &format!(
            "<text x='{:.0}' y='318' text-anchor='middle'>{label}</text>\n",
            x(10f64.powi(power))
        );
    }
    for (nth, (name, colour, cases)) in groups.iter().enumerate() {
        svg += &format!("<text x='{}' y='24' fill='{colour}'>● {name}</text>\n", 60 + 100 * nth);
        for case in *cases {
            svg += &format!(
                "<circle cx='{:.1}' cy='{:.1}' r='4' fill='{colour}'/>\n",
                x(case.measured),
                y(case.error())
            );
        }
    }
    svg + "</svg>\n"
}
