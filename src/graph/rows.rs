//! The rows that a graph's nodes are charged to.

use std::collections::HashMap;
use std::sync::Arc;

use crate::tiles::{Row, RowId};

/// The file's nodes come first, in the file's order, whether or not they run.
#[derive(Clone, Default)]
pub(crate) struct Rows {
    rows: Vec<Arc<Row>>,
    /// Each name that is taken, with the last number that was put after it to make another.
    names: HashMap<String, usize>,
}

impl Rows {
    pub(crate) fn get(&self, id: RowId) -> &Arc<Row> {
        &self.rows[id.0]
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().map(|row| &**row)
    }

    /// Gives the row an id, and a number after its name if another row has that name.
    pub(super) fn add(&mut self, mut row: Row) -> Arc<Row> {
        let stem = row.name.clone();
        while self.names.contains_key(&row.name) {
            let number = self.names.entry(stem.clone()).or_insert(1);
            *number += 1;
            row.name = format!("{stem}.{number}");
        }
        self.names.insert(row.name.clone(), 1);
        row.id = RowId(self.rows.len());
        self.rows.push(Arc::new(row));
        self.rows[self.rows.len() - 1].clone()
    }

    /// Nodes see the change once their draft is finished.
    pub(super) fn edit(&mut self, id: RowId) -> &mut Row {
        Arc::make_mut(&mut self.rows[id.0])
    }
}
