//! Keeping the rows of docs/accuracy.md true.

use std::io::Result;

use crate::score::Family;

const PATH: &str = "docs/accuracy.md";

pub struct Page {
    text: String,
    /// Whether stale rows are rewritten. Otherwise they are faults.
    pub is_writing: bool,
    faults: Vec<String>,
}

impl Page {
    pub fn open(is_writing: bool) -> Result<Self> {
        Ok(Self { text: std::fs::read_to_string(PATH)?, is_writing, faults: Vec::new() })
    }

    /// Prints a family's row, and compares it with the page's.
    pub fn show(&mut self, family: &Family) {
        let row = family.row();
        println!("{row}");
        let start = format!("| {} | {} |", family.name, family.cases.len());
        match self.text.lines().find(|line| line.starts_with(&start)) {
            Some(old) if old == row => {}
            Some(old) if self.is_writing => self.text = self.text.replace(old, &row),
            Some(old) => self
                .faults
                .push(format!("{PATH} has {old}; `cargo bench --bench accuracy` rewrites it")),
            None => self.faults.push(format!("{PATH} has no row that starts with {start}")),
        }
    }

    /// Gives a sentence for each row that is stale or missing.
    pub fn close(self) -> Result<Vec<String>> {
        if self.is_writing {
            std::fs::write(PATH, self.text)?;
        }
        Ok(self.faults)
    }
}
