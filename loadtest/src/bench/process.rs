//! The benchmark's child processes: where they run, and what they use.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, ensure};
use nix::{
    sched::{CpuSet, sched_getaffinity, sched_setaffinity},
    time::clock_getcpuclockid,
    unistd::Pid,
};
use tokio::process::{Child, Command};

const THIS_THREAD: Pid = Pid::from_raw(0);

pub struct Cores {
    server: CpuSet,
    crowd: CpuSet,
}

impl Cores {
    /// Keeps the first core for the servers. This thread, and so the crowds that it starts, get the others.
    pub fn split() -> anyhow::Result<Self> {
        let mut crowd = sched_getaffinity(THIS_THREAD)?;
        let usable: Vec<usize> = (0..CpuSet::count())
            .filter(|&core| crowd.is_set(core) == Ok(true))
            .collect();
        ensure!(
            usable.len() >= 2,
            "the benchmark needs two cores: one for the servers and one for the viewers"
        );
        let mut server = CpuSet::new();
        server.set(usable[0])?;
        crowd.unset(usable[0])?;
        sched_setaffinity(THIS_THREAD, &crowd)?;
        Ok(Self { server, crowd })
    }

    /// A child inherits its cores from the thread that starts it.
    pub fn start_server(&self, command: &mut Command) -> anyhow::Result<Process> {
        sched_setaffinity(THIS_THREAD, &self.server)?;
        let child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn();
        sched_setaffinity(THIS_THREAD, &self.crowd)?;
        let child = child.with_context(|| {
            format!("cannot start {}", command.as_std().get_program().display())
        })?;
        Ok(Process {
            pid: Pid::from_raw(child.id().context("the server stopped")?.cast_signed()),
            child,
        })
    }
}

pub struct Process {
    pub child: Child,
    pid: Pid,
}

impl Process {
    /// User and kernel time of all threads.
    pub fn cpu_time(&self) -> anyhow::Result<Duration> {
        Ok(clock_getcpuclockid(self.pid)?.now()?.into())
    }

    pub fn memory(&self) -> anyhow::Result<Memory> {
        // These figures are exact, while those in `status` are estimates.
        let rollup = std::fs::read_to_string(format!("/proc/{}/smaps_rollup", self.pid))?;
        let bytes = |name: &str| -> anyhow::Result<f64> {
            let kilobytes = rollup
                .lines()
                .find_map(|line| line.strip_prefix(name)?.strip_suffix("kB"))
                .with_context(|| format!("smaps_rollup has no line {name:?}"))?;
            Ok(kilobytes.trim().parse::<f64>()? * 1024.0)
        };
        Ok(Memory {
            resident: bytes("Rss:")?,
            anonymous: bytes("Anonymous:")?,
        })
    }
}

/// A process's resident bytes, and those of them that no file backs.
pub struct Memory {
    resident: f64,
    anonymous: f64,
}

impl Memory {
    /// Returns the larger of the two growths. The kernel may drop pages of the program's code at any time, and that
    /// would hide as much growth of the resident size.
    pub fn growth_since(&self, before: &Self) -> f64 {
        (self.resident - before.resident).max(self.anonymous - before.anonymous)
    }
}
