//! The worker processes that hold the viewers, and the sum of what they report.

use std::{collections::BTreeMap, env::current_exe, process::Stdio, time::Duration};

use anyhow::{Context, ensure};
use futures_util::{
    StreamExt,
    stream::{self, LocalBoxStream, SelectAll},
};
use grandstand::gateway::clock::unix_ms;
use serde::Serialize;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, Command},
    time::{Instant, timeout_at},
};

use crate::{
    messages::{Assignment, WorkerReport},
    plan::{Phase, Plan},
    report::{Report, Second, Tally},
};

struct Worker {
    input: Option<ChildStdin>,
    held: usize,
    process: Child,
}

pub struct Crowd {
    workers: Vec<Worker>,
    /// Each line that a worker prints, with that worker's number. `None` follows its last line.
    reports: SelectAll<LocalBoxStream<'static, (usize, Option<String>)>>,
    report: Report,
    /// The viewers held and the tally of each second, by Unix time.
    timeline: BTreeMap<u64, (usize, Tally)>,
    measuring_since: Option<Instant>,
}

async fn send_line(input: &mut ChildStdin, message: &impl Serialize) -> anyhow::Result<()> {
    input
        .write_all(&[serde_json::to_vec(message)?, b"\n".to_vec()].concat())
        .await
        .context("a worker has stopped")
}

impl Crowd {
    pub async fn start(plan: &Plan, worker_count: usize) -> anyhow::Result<Self> {
        let (mut workers, mut reports) = (Vec::new(), SelectAll::new());
        for number in 0..worker_count {
            let mut command = Command::new(current_exe()?);
            command
                .arg("worker")
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .kill_on_drop(true);
            // In a process group of its own, a worker does not get Ctrl-C and can still send its last report.
            #[cfg(unix)]
            command.process_group(0);
            #[cfg(windows)]
            command.creation_flags(0x200); // CREATE_NEW_PROCESS_GROUP
            let mut process = command.spawn().context("cannot start a worker process")?;
            let mut input = process.stdin.take().expect("it is piped");
            let viewers =
                plan.viewers * number / worker_count..plan.viewers * (number + 1) / worker_count;
            send_line(
                &mut input,
                &Assignment {
                    plan: plan.clone(),
                    viewers,
                },
            )
            .await?;

            let lines = BufReader::new(process.stdout.take().expect("it is piped")).lines();
            let lines = stream::unfold(lines, async |mut lines| {
                Some((Some(lines.next_line().await.ok()??), lines))
            });
            reports.push(
                lines
                    .chain(stream::iter([None]))
                    .map(move |line| (number, line))
                    .boxed_local(),
            );
            workers.push(Worker {
                input: Some(input),
                held: 0,
                process,
            });
        }
        Ok(Self {
            workers,
            reports,
            report: Report::new(plan),
            timeline: BTreeMap::new(),
            measuring_since: None,
        })
    }

    pub fn held(&self) -> usize {
        self.workers.iter().map(|worker| worker.held).sum()
    }

    pub fn is_whole(&self) -> bool {
        self.held() == self.report.viewers
    }

    /// Returns all that has been counted so far.
    pub fn tally(&self) -> &Tally {
        &self.report.tally
    }

    /// Returns the frames after each connection's first, and the bytes, in all phases.
    #[cfg(target_os = "linux")]
    pub fn all_traffic(&self) -> (u64, u64) {
        self.timeline
            .values()
            .fold((0, 0), |(frames, bytes), (_, tally)| {
                (frames + tally.frames - tally.connects, bytes + tally.bytes)
            })
    }

    /// Returns the newest second that every worker should have reported.
    pub fn latest(&self) -> Option<Second> {
        self.timeline
            .iter()
            .rev()
            .nth(1)
            .map(|(&second, (held, tally))| Second::new(second, *held, tally))
    }

    /// Adds what the leading process itself has counted.
    pub fn add(&mut self, second: u64, tally: &Tally) {
        self.report.tally.add(tally);
        self.timeline.entry(second).or_default().1.add(tally);
    }

    pub async fn enter(&mut self, phase: Phase) -> anyhow::Result<()> {
        self.stop_measuring();
        self.measuring_since = (phase == Phase::Measuring).then(Instant::now);
        if phase == Phase::Measuring {
            self.report.measured_from = unix_ms() as f64 / 1000.0;
        }
        for input in self.workers.iter_mut().flat_map(|worker| &mut worker.input) {
            send_line(input, &phase).await?;
        }
        Ok(())
    }

    fn stop_measuring(&mut self) {
        self.report.seconds += self
            .measuring_since
            .take()
            .map_or(0.0, |since| since.elapsed().as_secs_f64());
    }

    /// Takes the workers' reports for this long, or until `is_done`.
    pub async fn follow(
        &mut self,
        time: Duration,
        is_done: impl Fn(&Self) -> bool,
    ) -> anyhow::Result<()> {
        let deadline = Instant::now() + time;
        while !is_done(self)
            && let Ok(Some((worker, line))) = timeout_at(deadline, self.reports.next()).await
        {
            self.take(
                worker,
                &line.context("a worker has stopped; it may have run out of memory")?,
            )?;
        }
        Ok(())
    }

    fn take(&mut self, worker: usize, line: &str) -> anyhow::Result<()> {
        let WorkerReport {
            second,
            phase,
            held,
            behind,
            mut tally,
        } = serde_json::from_str(line)?;
        self.workers[worker].held = held;
        self.report.viewers_behind += behind;
        let all_held = self.held();
        let (held_then, tally_then) = self.timeline.entry(second).or_default();
        *held_then = all_held;
        tally_then.add(&tally);
        if phase != Phase::Measuring {
            tally.clear_traffic();
        }
        self.report.tally.add(&tally);
        Ok(())
    }

    pub async fn finish(mut self) -> anyhow::Result<Report> {
        self.stop_measuring();
        self.workers
            .iter_mut()
            .for_each(|worker| worker.input = None);
        while let Some((worker, line)) = self.reports.next().await {
            line.map_or(Ok(()), |line| self.take(worker, &line))?;
        }
        self.report.viewers_held = self.held();
        for worker in &mut self.workers {
            ensure!(
                worker.process.wait().await?.success(),
                "a worker has failed"
            );
        }
        let seconds = self
            .timeline
            .iter()
            .map(|(&second, (held, tally))| Second::new(second, *held, tally));
        Ok(Report {
            timeline: seconds.collect(),
            workers: self.workers.len(),
            ..self.report
        })
    }
}
