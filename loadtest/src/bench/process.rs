//! The benchmark's child processes: where they run, and what they use.

use std::{env::current_exe, net::SocketAddr, process::Stdio, time::Duration};

use anyhow::{Context, ensure};
use nix::{
    sched::{CpuSet, sched_getaffinity, sched_setaffinity},
    time::clock_getcpuclockid,
    unistd::Pid,
};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::{name, servers::Kind};
use crate::run::Report;

const THIS_THREAD: Pid = Pid::from_raw(0);

pub struct Cores {
    server: CpuSet,
    crowd: CpuSet,
}

impl Cores {
    /// The first core for the servers, and the others for the crowds.
    pub fn split() -> anyhow::Result<Self> {
        let mut crowd = sched_getaffinity(THIS_THREAD)?;
        let usable: Vec<usize> = (0..CpuSet::count()).filter(|&core| crowd.is_set(core) == Ok(true)).collect();
        ensure!(usable.len() >= 2, "the benchmark needs two cores: one for the servers and one for the viewers");
        let mut server = CpuSet::new();
        server.set(usable[0])?;
        crowd.unset(usable[0])?;
        Ok(Self { server, crowd })
    }
}

/// Runs this program again. A child inherits its cores from the thread that starts it.
fn spawn(arguments: &[&str], cores: &CpuSet) -> anyhow::Result<Child> {
    sched_setaffinity(THIS_THREAD, cores)?;
    let mut command = Command::new(current_exe()?);
    Ok(command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?)
}

pub struct Server {
    pub address: SocketAddr,
    pid: Pid,
    _child: Child,
}

impl Server {
    pub async fn start(kind: Kind, changes: u8, phase_ms: u32, cores: &Cores) -> anyhow::Result<Self> {
        let mut child =
            spawn(&["bench-server", &name(kind), &changes.to_string(), &phase_ms.to_string()], &cores.server)?;
        let line = BufReader::new(child.stdout.take().expect("stdout is piped")).lines().next_line().await?;
        let address = line.context("the server did not start")?.parse()?;
        let pid = Pid::from_raw(child.id().context("the server stopped")?.cast_signed());
        Ok(Self { address, pid, _child: child })
    }

    /// User and kernel time of all threads.
    pub fn cpu_time(&self) -> anyhow::Result<Duration> {
        Ok(clock_getcpuclockid(self.pid)?.now()?.into())
    }

    pub fn resident_bytes(&self) -> anyhow::Result<u64> {
        // Exact, where the figure in `status` is an estimate.
        let rollup = std::fs::read_to_string(format!("/proc/{}/smaps_rollup", self.pid))?;
        let kilobytes = rollup.lines().find_map(|line| line.strip_prefix("Rss:")?.strip_suffix("kB"));
        Ok(kilobytes.context("the kernel gives no resident size")?.trim().parse::<u64>()? * 1024)
    }
}

/// Holds a crowd through its ramp, warm-up and measurement.
pub async fn crowd(url: &str, viewers: u32, phases: [Duration; 3], cores: &Cores) -> anyhow::Result<Report> {
    let [ramp, warm_up, duration] = phases.map(|phase| format!("{}ms", phase.as_millis()));
    let report = tempfile::NamedTempFile::new()?;
    let path = report.path().to_str().context("the temporary folder's name is not UTF-8")?;
    let viewers = viewers.to_string();
    let arguments = [
        "run",
        url,
        "--viewers",
        &viewers,
        "--ramp",
        &ramp,
        "--warm-up",
        &warm_up,
        "--duration",
        &duration,
        "--json",
        path,
    ];
    let output = spawn(&arguments, &cores.crowd)?.wait_with_output().await?;
    ensure!(output.status.success(), "the crowd failed\n{}", String::from_utf8_lossy(&output.stdout));
    Ok(serde_json::from_reader(report)?)
}
