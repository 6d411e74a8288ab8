//! The size of an update, ours beside a Fossil delta's, which is how Centrifugo sends what changed. No sockets.

use std::io::Write;

use anyhow::ensure;
use flate2::{Compression, write::DeflateEncoder};
use grandstand::{
    frame::{Frame, Version},
    gateway::wire::{self, Encoding, Update, Variant},
};

use super::workload::{Frames, Workload};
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
    let Frame::Full(mut full) = serde_json::from_slice(json)? else { unreachable!("a full frame was asked for") };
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
        Mode::SseGzip => Encoding::Sse { gzip: true, chunked: true },
    };
    let (mut frames, mut saved) = (Frames::new(Workload::new(changes)).await?, 0.0);
    for tick in 0..=WARM_UP + u64::from(ticks) {
        frames.advance(version(tick)).await?;
        if tick > WARM_UP {
            let size = |streak| frames.latest().bytes(encoding, Variant::Next { streak }, false).len() as f64;
            saved += size((tick - WARM_UP).try_into().unwrap_or(u8::MAX)) - size(u8::MAX);
        }
    }
    Ok(saved / f64::from(ticks))
}

pub async fn compare() -> anyhow::Result<()> {
    println!("\nMean bytes of a compressed WebSocket frame over {TICKS} ticks");
    println!("changes  grandstand  Fossil + deflate     the same without ranks");
    for changes in [1, 5, 20, 100] {
        let mut frames = Frames::new(Workload::new(changes)).await?;
        let (mut ours, mut theirs) = (0, [0; 2]);
        for tick in 0..WARM_UP + TICKS {
            let old = boards(frames.latest())?;
            frames.advance(version(tick)).await?;
            if tick < WARM_UP {
                continue;
            }
            ours += frames
                .latest()
                .bytes(Encoding::WebSocket(wire::Compression::Chained), Variant::Next { streak: u8::MAX }, false)
                .len();
            for ((old, new), sum) in old.iter().zip(boards(frames.latest())?).zip(&mut theirs) {
                let delta = fossil_delta::delta(&new, old);
                ensure!(
                    fossil_delta::apply(old, &delta).is_ok_and(|made| made == new),
                    "a Fossil delta does not apply"
                );
                *sum += deflated_length(&delta)?;
            }
        }
        let [ours, ranked, unranked] = [ours, theirs[0], theirs[1]].map(|sum| sum as f64 / TICKS as f64);
        println!(
            "{changes:>7}  {ours:>10.0}  {ranked:>6.0} (ours {:.2}x)  {unranked:>6.0} (ours {:.2}x)",
            ours / ranked,
            ours / unranked
        );
    }
    Ok(())
}
