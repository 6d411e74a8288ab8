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
    plan::{Assignment, Note, Phase, Plan},
    report::{Report, Second, Tally},
};

struct Worker {
    orders: Option<ChildStdin>,
    held: usize,
    process: Child,
}

pub struct Crowd {
    workers: Vec<Worker>,
    /// By worker. Each ends with `None`.
    notes: SelectAll<LocalBoxStream<'static, (usize, Option<String>)>>,
    report: Report,
    /// By second since 1970.
    timeline: BTreeMap<u64, (usize, Tally)>,
    measuring_since: Option<Instant>,
}

async fn tell(orders: &mut ChildStdin, order: &impl Serialize) -> anyhow::Result<()> {
    orders
        .write_all(&[serde_json::to_vec(order)?, b"\n".to_vec()].concat())
        .await
        .context("a worker has stopped")
}

impl Crowd {
    pub async fn start(plan: &Plan, worker_count: usize) -> anyhow::Result<Self> {
        let (mut workers, mut notes) = (Vec::new(), SelectAll::new());
        for number in 0..worker_count {
            let mut command = Command::new(current_exe()?);
            command
                .arg("worker")
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .kill_on_drop(true);
            // Out of the terminal's reach, so that after Ctrl-C it still reports.
            #[cfg(unix)]
            command.process_group(0);
            #[cfg(windows)]
            command.creation_flags(0x200); // CREATE_NEW_PROCESS_GROUP
            let mut process = command.spawn().context("cannot start a worker process")?;
            let mut orders = process.stdin.take().expect("it is piped");
            let viewers =
                plan.viewers * number / worker_count..plan.viewers * (number + 1) / worker_count;
            tell(
                &mut orders,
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
            notes.push(
                lines
                    .chain(stream::iter([None]))
                    .map(move |line| (number, line))
                    .boxed_local(),
            );
            workers.push(Worker {
                orders: Some(orders),
                held: 0,
                process,
            });
        }
        Ok(Self {
            workers,
            notes,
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

    /// All that has been counted so far.
    pub fn tally(&self) -> &Tally {
        &self.report.tally
    }

    /// The frames after each connection's first, and the bytes, whether or not they were being measured.
    #[cfg(target_os = "linux")]
    pub fn all_traffic(&self) -> (u64, u64) {
        self.timeline
            .values()
            .fold((0, 0), |(frames, bytes), (_, tally)| {
                (frames + tally.frames - tally.connects, bytes + tally.bytes)
            })
    }

    /// The newest second that every worker should have reported.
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
        self.stop_the_clock();
        self.measuring_since = (phase == Phase::Measuring).then(Instant::now);
        if phase == Phase::Measuring {
            self.report.measured_from = unix_ms() as f64 / 1000.0;
        }
        for orders in self
            .workers
            .iter_mut()
            .flat_map(|worker| &mut worker.orders)
        {
            tell(orders, &phase).await?;
        }
        Ok(())
    }

    fn stop_the_clock(&mut self) {
        self.report.seconds += self
            .measuring_since
            .take()
            .map_or(0.0, |since| since.elapsed().as_secs_f64());
    }

    /// Takes the workers' notes for this long, or until `is_done`.
    pub async fn follow(
        &mut self,
        time: Duration,
        is_done: impl Fn(&Self) -> bool,
    ) -> anyhow::Result<()> {
        let deadline = Instant::now() + time;
        while !is_done(self)
            && let Ok(Some((worker, line))) = timeout_at(deadline, self.notes.next()).await
        {
            self.take(
                worker,
                &line.context("a worker has stopped; it may have run out of memory")?,
            )?;
        }
        Ok(())
    }

    fn take(&mut self, worker: usize, line: &str) -> anyhow::Result<()> {
        let Note {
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
            tally.forget_traffic();
        }
        self.report.tally.add(&tally);
        Ok(())
    }

    pub async fn finish(mut self) -> anyhow::Result<Report> {
        self.stop_the_clock();
        self.workers
            .iter_mut()
            .for_each(|worker| worker.orders = None);
        while let Some((worker, line)) = self.notes.next().await {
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
