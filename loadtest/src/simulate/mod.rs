//! `grandstand-load simulate`: how many gateways a crowd needs, what it sends, and how it survives losing some.

mod failure;
mod fleet;
mod gateway;

use std::{fmt, num::NonZeroU32, path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use failure::{LONGEST, Recovery, lose_gateways, survives_loss};
use fleet::Fleet;
use grandstand::{cli::parse_tick, gateway::Limits};
use serde::Serialize;

use crate::{
    costs::{Costs, Kind, Measurement, Mode, name},
    files::{read_json, write_json},
    numbers::{grouped, parse_share},
};

/// What a frame costs among 100,000 sockets or more, against `bench`'s 18,000. Measured by `scenarios/crowd`.
const LARGE_CROWD: f64 = 1.15;
const MOST_GATEWAYS: u32 = 2000;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, value_name = "N", default_value_t = 4_000_000, value_parser = clap::value_parser!(u32).range(1..=50_000_000))]
    viewers: u32,
    /// How many gateways there are [default: the fewest that come through the loss with nothing shed]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=i64::from(MOST_GATEWAYS)))]
    gateways: Option<u32>,
    /// Cores for each gateway. Gateways that share a core each have a fraction.
    #[arg(long, value_name = "N", default_value_t = 4.0)]
    cores: f64,
    #[arg(long, default_value = "1s", value_parser = parse_tick)]
    tick: Duration,
    /// How viewers connect.
    #[arg(long, default_value = "wss-deflate")]
    mode: Mode,
    /// What `bench --json` measured on your machines [default: what it measured on ours]
    #[arg(long, value_name = "FILE")]
    costs: Option<PathBuf>,
    /// The share of the gateways that dies at once [default: a third]
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    lose: Option<f64>,
    /// How long the load balancer goes on sending viewers to dead gateways.
    #[arg(long, default_value = "0s", value_parser = humantime::parse_duration)]
    detection: Duration,
    /// The share of the viewers that has pinned a player below the top 100.
    #[arg(long, value_name = "SHARE", default_value = "0%", value_parser = parse_share)]
    pinned: f64,
    /// Each gateway's hard limit on open files.
    #[arg(long, value_name = "N", default_value_t = 1 << 20, value_parser = clap::value_parser!(u32).range(1024..))]
    open_files: u32,
    /// The gateways' limits.connect_rate [default: theirs, for that many cores]
    #[arg(long, value_name = "N")]
    connect_rate: Option<NonZeroU32>,
    /// Also write the answers as JSON.
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

/// Returns the fewest gateways that survive the loss. Reads are left out: their
/// budget is a setting, and the store's capacity is not modelled.
fn fewest_gateways(fleet: &Fleet) -> anyhow::Result<usize> {
    let without_reads = Fleet {
        pinned: 0.0,
        limits: fleet.limits.clone(),
        ..*fleet
    };
    let has_room = |count: &usize| {
        let survivors = count - fleet.lost_of(*count);
        fleet.sweep_share(survivors) < 1.0 && survivors * fleet.limits.viewers >= fleet.viewers
    };
    let is_too_few = |&count: &usize| !survives_loss(&without_reads, count);
    let counts: Vec<usize> = (2..=MOST_GATEWAYS as usize).filter(has_room).collect();
    // Small counts are tried first, since a large fleet takes longer to simulate.
    let bound = (0..12)
        .map(|power| (4 << power).min(counts.len()))
        .find(|&bound| bound > 0 && !is_too_few(&counts[bound - 1]));
    let bound = bound.with_context(|| {
        format!("more than {MOST_GATEWAYS} such gateways are needed; give each more cores")
    })?;
    Ok(counts[counts[..bound - 1].partition_point(is_too_few)])
}

#[derive(Serialize)]
struct Answers {
    simulated: bool,
    viewers: usize,
    gateways: usize,
    cores_each: f64,
    tick_ms: u128,
    mode: Mode,
    costs: Costs,
    /// How much of each tick a gateway spends sending.
    sweep_share: f64,
    sweep_share_after_loss: f64,
    /// This leaves out the kernel's memory for sockets.
    resident_mb_each_after_loss: f64,
    gbit_per_s: f64,
    gb_per_hour: f64,
    recovery: Recovery,
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    let Options {
        cores,
        tick,
        mode,
        pinned,
        ..
    } = *options;
    ensure!(
        (0.01..=1024.0).contains(&cores),
        "--cores must be from 0.01 to 1024"
    );
    ensure!(
        options.lose.is_none_or(|share| share < 1.0),
        "--lose must be less than 100%"
    );
    let measurements: Vec<Measurement> = match &options.costs {
        Some(path) => read_json(path, "bench")?,
        None => serde_json::from_str(include_str!("../../costs.json"))?,
    };
    let costs = Costs::typical(&measurements, mode, Kind::Grandstand)
        .filter(|costs| costs.cpu_us_per_frame > 0.0 && costs.cpu_us_per_connect > 0.0);
    let costs = costs.with_context(|| {
        format!(
            "the costs have no run of grandstand in mode {}; see --mode",
            name(mode)
        )
    })?;
    let costs = Costs {
        cpu_us_per_frame: costs.cpu_us_per_frame * LARGE_CROWD,
        bytes_per_frame: costs.bytes_per_frame - costs.bytes_saved_later,
        bytes_saved_later: 0.0,
        ..costs
    };
    let defaults = Limits::for_machine(options.open_files.into(), cores.ceil() as u32);
    let limits = Limits {
        connect_rate: options.connect_rate.unwrap_or(defaults.connect_rate),
        ..defaults
    };
    let (viewers, lose, detection) = (
        options.viewers as usize,
        options.lose.unwrap_or(1.0 / 3.0),
        options.detection.min(LONGEST),
    );
    let fleet = Fleet {
        viewers,
        cores,
        tick,
        costs,
        limits,
        lose,
        detection,
        pinned,
    };

    let gateways = options
        .gateways
        .map_or_else(|| fewest_gateways(&fleet), |count| Ok(count as usize))?;
    let survivors = gateways - fleet.lost_of(gateways);
    let bytes_per_second = fleet.egress_bytes(viewers as f64, 0.0) / tick.as_secs_f64();
    let answers = Answers {
        simulated: true,
        viewers,
        gateways,
        cores_each: cores,
        tick_ms: tick.as_millis(),
        mode,
        costs,
        sweep_share: fleet.sweep_share(gateways),
        sweep_share_after_loss: fleet.sweep_share(survivors),
        resident_mb_each_after_loss: (viewers / survivors) as f64 * costs.resident_bytes_per_viewer
            / 1e6,
        gbit_per_s: bytes_per_second * 8e-9,
        gb_per_hour: bytes_per_second * 3600e-9,
        recovery: lose_gateways(&fleet, gateways),
    };
    println!("{answers}");
    options
        .json
        .as_ref()
        .map_or(Ok(()), |path| write_json(path, &answers))
}

impl fmt::Display for Answers {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            gateways,
            cores_each,
            tick_ms,
            gbit_per_s,
            gb_per_hour,
            costs,
            ref recovery,
            ..
        } = *self;
        let Costs {
            cpu_us_per_frame,
            cpu_us_per_connect,
            bytes_per_frame,
            ..
        } = costs;
        let [before, after] =
            [self.sweep_share, self.sweep_share_after_loss].map(|share| share * 100.0);
        let time = |seconds: Option<f64>| {
            seconds.map_or("not reached".to_owned(), |seconds| {
                format!("{seconds:.1} s")
            })
        };
        writeln!(
            out,
            "SIMULATED, not measured: {} viewers on {} at a tick of {tick_ms} ms",
            grouped(self.viewers),
            name(self.mode)
        )?;
        writeln!(
            out,
            "costs      {cpu_us_per_frame:.1} µs and {bytes_per_frame:.0} B a frame, {cpu_us_per_connect:.0} µs a connect"
        )?;
        writeln!(
            out,
            "gateways   {gateways} with {cores_each} cores each, sending for {before:.0}% of a tick"
        )?;
        writeln!(
            out,
            "egress     {gbit_per_s:.2} Gbit/s, or {gb_per_hour:.0} GB an hour, with packet headers"
        )?;
        writeln!(
            out,
            "the loss   {} of the gateways, with {} viewers; the rest then send for {after:.0}% of a tick",
            recovery.gateways_lost,
            grouped(recovery.viewers_lost)
        )?;
        writeln!(
            out,
            "memory     {:.0} MB a gateway for its viewers then, besides the kernel's",
            self.resident_mb_each_after_loss
        )?;
        writeln!(
            out,
            "recovery   half {}, 99% {}, all {}",
            time(recovery.p50_s),
            time(recovery.p99_s),
            time(recovery.all_s)
        )?;
        if recovery.still_out > 0 {
            writeln!(
                out,
                "too few    {} viewers were still out after {} minutes",
                grouped(recovery.still_out),
                LONGEST.as_secs() / 60
            )?;
        }
        if recovery.still_out == 0 && (recovery.last_shed_level > 0 || recovery.merged_ticks > 0) {
            writeln!(
                out,
                "too small  a fleet that sheds or merges ticks can take 20 s longer to recover than it does here"
            )?;
        }
        let Recovery {
            highest_shed_level,
            last_shed_level,
            peak_gbit_per_s,
            ..
        } = recovery;
        write!(
            out,
            "meanwhile  {} turned away, {} ticks merged, shed level up to {highest_shed_level} and {last_shed_level} at the end, egress up to {peak_gbit_per_s:.2} Gbit/s",
            grouped(recovery.turn_aways),
            grouped(recovery.merged_ticks)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A gateway's one core takes 100,000 frames or 10,000 connects a second.
    fn fleet(viewers: usize) -> Fleet {
        let costs = Costs {
            cpu_us_per_frame: 10.0,
            cpu_us_per_connect: 100.0,
            resident_bytes_per_viewer: 100.0,
            bytes_per_frame: 70.0,
            bytes_saved_later: 0.0,
            bytes_per_connect: 2000.0,
        };
        let (tick, limits) = (Duration::from_secs(1), Limits::for_machine(1 << 20, 1));
        Fleet {
            viewers,
            cores: 1.0,
            tick,
            costs,
            limits,
            lose: 1.0 / 3.0,
            detection: Duration::ZERO,
            pinned: 0.0,
        }
    }

    #[test]
    fn recovery_takes_as_long_as_its_narrowest_part() {
        let all_back = |fleet: Fleet| lose_gateways(&fleet, 3).all_s.unwrap();
        assert!(
            (1.9..2.1).contains(&all_back(fleet(3000))),
            "the client's first backoff"
        );
        // 10,000 viewers, of whom two gateways take 2,000 at once and 1,000 a second after that.
        let limits = Limits {
            connect_rate: NonZeroU32::new(500).unwrap(),
            ..fleet(0).limits
        };
        assert!(
            (8.0..16.0).contains(&all_back(Fleet {
                limits,
                ..fleet(30_000)
            })),
            "the connect rate"
        );
        // 30,000 connects are 3 s of CPU, of which two gateways have 1.1 to 1.4 s to spare each second.
        assert!((2.1..3.5).contains(&all_back(fleet(90_000))), "the CPU");
        assert!(
            all_back(Fleet {
                detection: Duration::from_secs(10),
                ..fleet(3000)
            }) > 10.0,
            "the load balancer"
        );
    }

    #[test]
    fn a_fleet_that_is_too_small_sheds_newcomers() {
        let recovery = lose_gateways(&fleet(240_000), 3);
        assert!(
            recovery.still_out > 0 && recovery.highest_shed_level == 2 && recovery.all_s.is_none()
        );
    }

    #[test]
    fn a_change_of_shed_level_sends_every_viewer_a_frame() {
        let peak = |pinned| {
            lose_gateways(
                &Fleet {
                    lose: 0.0,
                    pinned,
                    ..fleet(60_000)
                },
                2,
            )
            .peak_gbit_per_s
        };
        assert!(
            (peak(1.0) / peak(0.0) - 2.0).abs() < 0.01,
            "{} against {}",
            peak(1.0),
            peak(0.0)
        );
    }

    #[test]
    fn the_fleet_that_it_chooses_recovers_and_a_smaller_one_does_not() {
        let fleet = fleet(300_000);
        let count = fewest_gateways(&fleet).unwrap();
        let is_well = |count| {
            let recovery = lose_gateways(&fleet, count);
            (
                recovery.still_out,
                recovery.last_shed_level,
                recovery.merged_ticks,
            ) == (0, 0, 0)
                && recovery.highest_shed_level < 2
        };
        assert!(
            is_well(count) && !is_well(count - 1) && (8..=12).contains(&count),
            "{count}"
        );
    }
}
