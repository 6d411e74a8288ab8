//! A crowd as an event has it: each viewer with its own delay and its own pinned player, and a third of them on SSE.

use anyhow::ensure;

use super::{
    Options,
    contender::Arena,
    row,
    streams::{Audience, measure_with},
    workload::{Shape, Workload},
};
use crate::{
    costs::{Kind, Mode},
    numbers::grouped,
};

/// About as many players as the gateway finds in a tick, most of them on pages that it reads for others.
const FOUND_PER_TICK: usize = 2000;
/// The allocator returns freed memory only after some seconds. Without this wait, what the server used to make up its
/// players would be returned during the measuring, and would hide as much of the crowd's memory.
const TICKS_TO_RETURN_STARTUP_MEMORY: u32 = 10;

pub async fn compare(arena: &Arena<'_>, options: &Options) -> anyhow::Result<()> {
    let (viewers, players) = (options.viewers as usize, options.pinned_top as usize);
    let mut pins = Workload::new(Shape {
        changes: arena.changes,
        players,
    })
    .ids();
    fastrand::Rng::with_seed(1).shuffle(&mut pins);
    let audience = Audience {
        is_mixed: true,
        pins,
        longest_delay: options.longest_delay,
    };
    println!(
        "\n{} viewers with delays of 0 to {} s and pins among the best {}, and Grandstand's ratio to the bare loop:",
        grouped(viewers),
        options.longest_delay,
        grouped(players)
    );

    // Until the longest delay has passed, some viewers wait for their player, which costs less.
    let warm_up = (options.longest_delay as usize + players.div_ceil(FOUND_PER_TICK) + 5) as u32;
    let mut server = arena
        .start_with_players(Kind::Grandstand, Mode::WsDeflate, players)
        .await?;
    server.play(TICKS_TO_RETURN_STARTUP_MEMORY).await?;
    let (ours, report) =
        measure_with(arena, server, &audience, viewers, [warm_up, options.ticks]).await?;
    let shown = report.tally.pins.get("shown").copied().unwrap_or(0);
    ensure!(
        shown * 100 >= viewers as u64 * 99,
        "over 1% of the viewers were not shown their player\n{report}"
    );

    // The bare loop knows nothing of delays and pins, and sends everyone the same frame.
    let server = arena.start(Kind::Bare, Mode::WsDeflate).await?;
    let same_for_all = Audience {
        is_mixed: true,
        ..Audience::default()
    };
    let (bare, _) = measure_with(arena, server, &same_for_all, viewers, [1, options.ticks]).await?;
    println!(
        "{}\n{}",
        row("mixed", Kind::Grandstand, ours, None),
        row("mixed", Kind::Bare, bare, Some(ours))
    );
    let per_tick = report.tally.around_frames as f64 / f64::from(options.ticks);
    println!(
        "{} viewers were shown their player, and {per_tick:.0} a tick got a frame about it.",
        grouped(shown)
    );
    Ok(())
}
