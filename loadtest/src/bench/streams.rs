//! Measures one server with one crowd: what a connect, a frame and a viewer cost it.

use std::time::Duration;

use anyhow::ensure;
use tokio::time::sleep;

use super::{
    bytes::saved_later,
    contender::{Arena, Contender},
};
use crate::{
    costs::{Costs, Kind, Mode},
    crowd::Crowd,
    endpoint::Endpoint,
    plan::{Phase, Plan},
    report::Report,
    run::Machine,
};

const WARMING_VIEWERS: usize = 200;
const LATE_BY: Duration = Duration::from_secs(30);
/// For the slowest server's last sweep.
const LAST_SWEEP: Duration = Duration::from_millis(550);

/// Who comes, besides how many.
#[derive(Default)]
pub struct Audience {
    /// One in three is on SSE, whatever the server's mode.
    pub is_mixed: bool,
    pub pins: Vec<String>,
    pub longest_delay: u64,
}

async fn gather(
    arena: &Arena<'_>,
    server: &Contender,
    viewers: usize,
    audience: &Audience,
) -> anyhow::Result<Crowd> {
    // Slow enough for every server.
    let ramp = Duration::from_secs(viewers as u64)
        / if server.endpoint.has_tls() {
            1500
        } else {
            8000
        };
    let mut endpoints = vec![server.endpoint.clone()];
    if audience.is_mixed {
        let url = server
            .endpoint
            .url
            .as_str()
            .replacen("ws", "http", 1)
            .parse()?;
        endpoints.extend([
            server.endpoint.clone(),
            Endpoint::new(url, server.endpoint.address),
        ]);
    }
    let mut plan = Plan {
        endpoints,
        sources: Vec::new(),
        authority: Some(arena.certificate()),
        viewers,
        ramp,
        disruptions: Default::default(),
        scores_are_times: false,
        pins: audience.pins.clone(),
        longest_delay: audience.longest_delay,
    };
    let machine = Machine::this()?;
    plan.sources = machine.sources(&plan, &[])?;
    let mut crowd = Crowd::start(&plan, machine.workers(&plan, None)?).await?;
    crowd.follow(ramp + LATE_BY, Crowd::is_whole).await?;
    if crowd.is_whole() {
        Ok(crowd)
    } else {
        anyhow::bail!("the crowd was not let in\n{}", crowd.finish().await?)
    }
}

pub async fn measure(
    arena: &Arena<'_>,
    kind: Kind,
    mode: Mode,
    viewers: usize,
    ticks: u32,
) -> anyhow::Result<Costs> {
    let server = arena.start(kind, mode).await?;
    let (costs, _) = measure_with(arena, server, &Audience::default(), viewers, [1, ticks]).await?;
    let bytes_saved_later = if kind == Kind::Grandstand {
        saved_later(arena.changes, mode, ticks).await?
    } else {
        0.0
    };
    Ok(Costs {
        bytes_saved_later,
        ..costs
    })
}

/// The crowd is held for `warm_up` ticks before the measuring begins.
pub async fn measure_with(
    arena: &Arena<'_>,
    mut server: Contender,
    audience: &Audience,
    viewers: usize,
    [warm_up, ticks]: [u32; 2],
) -> anyhow::Result<(Costs, Report)> {
    // A few viewers first, so that code and buffers that do not depend on the crowd are already resident.
    let few = gather(
        arena,
        &server,
        WARMING_VIEWERS.min(viewers),
        &Audience::default(),
    )
    .await?;
    server.play(1).await?;
    few.finish().await?;
    server.rest().await?;
    server.rest_memory().await?;

    // The board stands still while the crowd connects, so that connects and frames are measured apart.
    let memory_before = server.process.memory()?;
    let cpu_at_start = server.process.cpu_time()?;
    let mut crowd = gather(arena, &server, viewers, audience).await?;
    let connecting = server.process.cpu_time()? - cpu_at_start;
    let (heartbeats, bytes_connecting) = crowd.all_traffic();

    play(&mut server, &mut crowd, warm_up, Duration::ZERO).await?;
    crowd.enter(Phase::Measuring).await?;
    let cpu_before = server.process.cpu_time()?;
    play(&mut server, &mut crowd, ticks, LAST_SWEEP).await?;
    let sending = server.process.cpu_time()? - cpu_before;
    server.rest_memory().await?;
    let memory = server.process.memory()?;
    let report = crowd.finish().await?;

    // CPU per frame means nothing unless every viewer got every frame.
    let (tally, frames) = (&report.tally, viewers as u64 * u64::from(ticks));
    let is_whole = tally.frames >= frames
        && tally.skips + tally.disconnects + tally.gaps + tally.mismatches == 0;
    ensure!(
        is_whole,
        "the crowd did not get every frame; try fewer viewers\n{report}"
    );
    let cpu_us_per_frame = sending.as_secs_f64() * 1e6 / frames as f64;
    let costs = Costs {
        cpu_us_per_frame,
        cpu_us_per_connect: (connecting.as_secs_f64() * 1e6 - heartbeats as f64 * cpu_us_per_frame)
            .max(0.0)
            / viewers as f64,
        resident_bytes_per_viewer: memory.growth_since(&memory_before) / viewers as f64,
        bytes_per_frame: tally.bytes_per_frame(),
        bytes_saved_later: 0.0,
        bytes_per_connect: bytes_connecting as f64 / viewers as f64,
    };
    Ok((costs, report))
}

async fn play(
    server: &mut Contender,
    crowd: &mut Crowd,
    ticks: u32,
    then_wait: Duration,
) -> anyhow::Result<()> {
    let play = async {
        server.play(ticks).await?;
        sleep(then_wait).await;
        Ok(())
    };
    tokio::select! {
        played = play => played,
        failed = crowd.follow(Duration::from_hours(24), |_| false) => failed,
    }
}
