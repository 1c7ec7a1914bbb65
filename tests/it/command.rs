//! Running the `ipusim` command in a folder.

use std::process::Command;

use crate::common::Folder;

#[derive(Debug, PartialEq)]
pub struct Printed {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// The arguments are split at spaces, with no quoting.
pub fn run_in(folder: &Folder, arguments: &str) -> Printed {
    let output = Command::new(env!("CARGO_BIN_EXE_ipusim"))
        .current_dir(folder.path(""))
        .args(arguments.split_whitespace())
        .output()
        .unwrap();
    Printed {
        code: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

/// Runs a command that must exit with `code`.
#[track_caller]
pub fn ipusim(folder: &Folder, arguments: &str, code: i32) -> Printed {
    let printed = run_in(folder, arguments);
    assert_eq!(printed.code, code, "ipusim {arguments}\n{}{}", printed.stdout, printed.stderr);
    printed
}
