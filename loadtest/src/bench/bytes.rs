//! The size of an update: compact, as a diff, and as a Fossil delta, which is how Centrifugo sends what changed. No sockets.

use std::io::Write;

use anyhow::ensure;
use flate2::{Compression, write::DeflateEncoder};
use grandstand::{
    frame::{Frame, Version},
    gateway::wire::{self, Encoding, FrameKind, Update, Variant},
};

use super::workload::Frames;
use crate::costs::Mode;

/// Until a viewer gets the deepest compression.
const WARM_UP: u64 = 200;
const TICKS: u64 = 500;

/// As a whole WebSocket frame, compressed on its own at the best level.
fn deflated_length(payload: &[u8]) -> anyhow::Result<usize> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(payload)?;
    let length = encoder.finish()?.len().min(payload.len());
    Ok(length + if length < 126 { 2 } else { 4 })
}

/// The whole board with its ranks, and without: a client could count them, and they all shift when one row moves.
fn boards(update: &Update) -> anyhow::Result<[Vec<u8>; 2]> {
    let json = update.json(Variant::Full);
    let Frame::Full(mut full) = serde_json::from_slice(json)? else {
        unreachable!("a full frame was asked for")
    };
    let rows = full.rows();
    full.entries.clear();
    Ok([json.to_vec(), serde_json::to_vec(&(full, rows))?])
}

fn version(tick: u64) -> Version {
    Version(1_800_000_000_000 + tick * 1000)
}

/// How much larger a newcomer's first `ticks` diffs are, on average, than for a viewer who came long before.
pub async fn saved_later(changes: u8, mode: Mode, ticks: u32) -> anyhow::Result<f64> {
    let encoding = match mode {
        Mode::Ws | Mode::Sse => return Ok(0.0),
        Mode::WsDeflate | Mode::WssDeflate => Encoding::WebSocket(wire::Compression::Chained),
        Mode::SseGzip => Encoding::Sse {
            gzip: true,
            chunked: true,
        },
    };
    let (mut frames, mut saved) = (Frames::new(changes, FrameKind::Compact).await?, 0.0);
    for tick in 0..=WARM_UP + u64::from(ticks) {
        frames.advance(version(tick)).await?;
        if tick > WARM_UP {
            let size = |streak| {
                frames
                    .latest()
                    .bytes(encoding, Variant::Next { streak }, false)
                    .len() as f64
            };
            saved += size((tick - WARM_UP).try_into().unwrap_or(u8::MAX)) - size(u8::MAX);
        }
    }
    Ok(saved / f64::from(ticks))
}

/// The mean sizes of a WebSocket frame: compressed, not compressed, and as Fossil deltas with ranks and without.
async fn mean_sizes(changes: u8, kind: FrameKind) -> anyhow::Result<[f64; 4]> {
    let (mut frames, mut sums) = (Frames::new(changes, kind).await?, [0; 4]);
    for tick in 0..WARM_UP + TICKS {
        let old = boards(frames.latest())?;
        frames.advance(version(tick)).await?;
        if tick < WARM_UP {
            continue;
        }
        let (ours, theirs) = sums.split_at_mut(2);
        for (compression, sum) in [wire::Compression::Chained, wire::Compression::Off]
            .into_iter()
            .zip(ours)
        {
            let variant = Variant::Next { streak: u8::MAX };
            *sum += frames
                .latest()
                .bytes(Encoding::WebSocket(compression), variant, false)
                .len();
        }
        for ((old, new), sum) in old.iter().zip(boards(frames.latest())?).zip(theirs) {
            let delta = fossil_delta::delta(&new, old);
            ensure!(
                fossil_delta::apply(old, &delta).is_ok_and(|made| made == new),
                "a Fossil delta does not apply"
            );
            *sum += deflated_length(&delta)?;
        }
    }
    Ok(sums.map(|sum| sum as f64 / TICKS as f64))
}

pub async fn compare() -> anyhow::Result<()> {
    println!(
        "\nMean bytes of a WebSocket frame over {TICKS} ticks, and the compact frame's ratio to each"
    );
    println!(
        "changes  compact   diff          Fossil        without ranks | uncompressed: compact   diff"
    );
    for changes in [1, 5, 40, 100] {
        let [compact, plain_compact, ranked, unranked] =
            mean_sizes(changes, FrameKind::Compact).await?;
        let [diff, plain_diff, ..] = mean_sizes(changes, FrameKind::Diff).await?;
        let beside = |ours: f64, theirs: f64| format!("{theirs:>7.0} {:.3}x", ours / theirs);
        let compressed = [diff, ranked, unranked]
            .map(|theirs| beside(compact, theirs))
            .concat();
        println!(
            "{changes:>7} {compact:>8.0}{compressed}   | {plain_compact:>21.0}{}",
            beside(plain_compact, plain_diff)
        );
    }
    Ok(())
}
