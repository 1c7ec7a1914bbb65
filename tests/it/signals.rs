//! What signals do to the command.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::common::{Folder, Scenario};

/// A run that is waiting for its scenario, and the pipe that it reads that from. It has been sent `signal`.
fn signalled(wrapper: Option<&str>, signal: Signal) -> (Child, File) {
    let folder = Folder::new();
    let pipe = folder.path("s.toml");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    // The tests may themselves have been started with signals ignored.
    let mut command = Command::new("env");
    command.arg("--default-signal").args(wrapper).arg(env!("CARGO_BIN_EXE_ipusim"));
    command.arg("run").arg(&pipe).stdin(Stdio::null()).stdout(Stdio::piped());
    let child = command.stderr(Stdio::piped()).spawn().unwrap();
    // This returns when the command opens the other end, by which time it handles signals.
    let pipe = File::options().write(true).open(pipe).unwrap();
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
    (child, pipe)
}

/// The signal that kills it within this time, if any does.
fn killer(child: &mut Child, patience: Duration) -> Option<i32> {
    let start = Instant::now();
    while child.try_wait().unwrap().is_none() && start.elapsed() < patience {
        std::thread::sleep(Duration::from_millis(5));
    }
    child.try_wait().unwrap()?.signal()
}

#[test]
fn each_signal_kills_by_that_signal() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        let (mut child, _pipe) = signalled(None, signal);
        assert_eq!(killer(&mut child, Duration::from_secs(30)), Some(signal as i32));
    }
}

#[test]
fn under_nohup_a_run_outlives_a_hangup() {
    let (mut child, mut pipe) = signalled(Some("nohup"), Signal::SIGHUP);
    assert_eq!(killer(&mut child, Duration::from_millis(300)), None);
    let scenario = Scenario::default().input("x", ipusim::DType::F32, &[4]);
    pipe.write_all(scenario.op("Neg", &["x"], &["y"], "").text().as_bytes()).unwrap();
    drop(pipe);
    let done = child.wait_with_output().unwrap();
    assert!(done.status.success(), "{done:?}");
    assert!(String::from_utf8_lossy(&done.stdout).contains("Estimated cycles"));
}

#[test]
fn after_an_ignored_hangup_other_signals_still_kill() {
    let (mut child, _pipe) = signalled(Some("nohup"), Signal::SIGHUP);
    assert_eq!(killer(&mut child, Duration::from_millis(300)), None);
    kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM).unwrap();
    assert_eq!(killer(&mut child, Duration::from_secs(30)), Some(Signal::SIGTERM as i32));
}

/// The search would go on for minutes. Its log shows when it has a result.
#[test]
fn ctrl_c_has_a_search_print_its_best_and_write_no_file() {
    let folder = Folder::new();
    let mut command = Command::new("env");
    command.args(["--default-signal", env!("CARGO_BIN_EXE_ipusim"), "fit", "examples/layers.toml"]);
    command.args(
        "--tiles 1472 --ipus 64 --dim width=2048 --train adam --pipeline 64 --fastest batch --out"
            .split(' '),
    );
    command.arg(folder.path("fast.toml")).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(log.any(|line| line.contains("] try ") && !line.contains("] try 1,")));
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.signal(), Some(Signal::SIGINT as i32));
    let text = String::from_utf8(output.stdout).unwrap().replace('\n', " ");
    assert!(text.contains("it was interrupted") && text.contains("ipusim run"), "{text}");
    assert!(!folder.path("fast.toml").exists());
}
