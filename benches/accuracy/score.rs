//! The errors of a family of cases, and the limits that hold them.

/// One timing of a real chip, and our estimate of it, in cycles.
#[derive(Clone, Copy)]
pub struct Case {
    pub measured: f64,
    pub estimated: f64,
    pub fits: bool,
}

impl Case {
    /// In percent. It is positive if the estimate is too high.
    pub fn error(&self) -> f64 {
        100.0 * (self.estimated / self.measured - 1.0)
    }
}

/// The sizes of error, in percent, that a family stays within.
#[derive(Clone, Copy)]
pub struct Limits {
    pub median: f64,
    pub worst: f64,
    /// How many of its cases may be reported as out of memory.
    pub too_large: usize,
}

impl Limits {
    /// For a family whose cases must all fit.
    pub const fn new(median: f64, worst: f64) -> Self {
        Self { median, worst, too_large: 0 }
    }
}

/// The cases of one row of a table in docs/accuracy.md.
pub struct Family {
    pub name: String,
    pub cases: Vec<Case>,
}

impl Family {
    pub fn new(name: &str, cases: Vec<Case>) -> Self {
        Self { name: name.to_owned(), cases }
    }

    /// The size of error that this share of the cases stays within, interpolated linearly.
    fn quantile(&self, share: f64) -> f64 {
        let mut sizes: Vec<_> = self.cases.iter().map(|case| case.error().abs()).collect();
        sizes.sort_by(f64::total_cmp);
        let at = share * (sizes.len() - 1) as f64;
        let low = sizes[at.floor() as usize];
        let high = sizes[at.ceil() as usize];
        low + (high - low) * at.fract()
    }

    fn fitting(&self) -> usize {
        self.cases.iter().filter(|case| case.fits).count()
    }

    /// Its row of the table.
    pub fn row(&self) -> String {
        let least = self.cases.iter().map(Case::error).fold(f64::MAX, f64::min);
        let most = self.cases.iter().map(Case::error).fold(f64::MIN, f64::max);
        format!(
            "| {} | {} | {} | {:.1}% | {:.1}% | {least:+.0}% to {most:+.0}% |",
            self.name,
            self.cases.len(),
            self.fitting(),
            self.quantile(0.5),
            self.quantile(0.9)
        )
    }

    /// A sentence for each limit that it breaks.
    pub fn breaches(&self, limits: Limits) -> Vec<String> {
        let name = &self.name;
        let mut breaches = Vec::new();
        if self.quantile(0.5) > limits.median {
            breaches.push(format!("{name}: the median error is over {}%", limits.median));
        }
        if self.quantile(1.0) > limits.worst {
            breaches.push(format!("{name}: the worst error is over {}%", limits.worst));
        }
        if self.cases.len() - self.fitting() > limits.too_large {
            breaches.push(format!("{name}: a case ran on hardware, and does not fit here"));
        }
        breaches
    }
}
