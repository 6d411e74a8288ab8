//! The real binary, as a user starts it.

mod commands;
#[cfg(target_os = "linux")]
mod stalled_crowd;

use std::{
    io::{BufRead, BufReader, Lines},
    process::{Child, ChildStdout, Command, Stdio},
};

/// Killed when dropped.
struct Process {
    child: Child,
    stdout: Lines<BufReader<ChildStdout>>,
}

fn grandstand(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_grandstand"));
    command.args(arguments);
    command
}

impl Process {
    fn start(arguments: &[&str]) -> Self {
        let mut child = grandstand(arguments).stdout(Stdio::piped()).spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    fn line_with(&mut self, text: &str) -> String {
        self.stdout.by_ref().take(10_000).map(Result::unwrap).find(|line| line.contains(text)).expect(text)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// A running demo, and its address.
fn demo(listen: &str, tick: &str) -> (Process, String) {
    let mut process = Process::start(&["demo", "--listen", listen, "--tick", tick]);
    let address = process.line_with("/watch/demo/finals").split('/').nth(2).unwrap().to_owned();
    (process, address)
}
