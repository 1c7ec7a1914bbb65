//! The `ipusim` command.

fn main() {}
