//! `grandstand-load merge`: adds up the reports of runs that went on at the same time.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::ensure;

use super::{
    output::Output,
    summary::{Report, Second},
};
use crate::files::read_json;

#[derive(clap::Args)]
pub struct MergeOptions {
    /// Reports of runs that went on at the same time.
    #[arg(required = true, value_name = "FILE")]
    reports: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

pub fn merge(MergeOptions { reports, output }: &MergeOptions) -> anyhow::Result<()> {
    let mut sum = Report {
        clock_offset_ms: Some(0),
        ..Report::default()
    };
    let (mut timeline, mut shared_seconds) = (BTreeMap::<u64, Second>::new(), 0.0..=f64::MAX);
    for path in reports {
        let (part, name): (Report, _) = (read_json(path, "run")?, path.display());
        ensure!(
            part.run_ids.iter().all(|id| !sum.run_ids.contains(id)),
            "{name} has a run that another of the files has too"
        );
        let (first, last) = (part.measured_from, part.measured_from + part.seconds);
        shared_seconds = first.max(*shared_seconds.start())..=last.min(*shared_seconds.end());
        ensure!(
            !shared_seconds.is_empty(),
            "{name} was not measured at the same time as the others, so their viewers do not add up; use --start-at"
        );

        part.timeline
            .iter()
            .for_each(|second| timeline.entry(second.second).or_default().add(second));
        sum.tally.add(&part.tally);
        sum.run_ids.extend(part.run_ids);
        sum.urls.extend(part.urls);
        sum.mishaps.extend(part.mishaps);
        sum.measured_from = *shared_seconds.start();
        sum.viewers += part.viewers;
        sum.viewers_held += part.viewers_held;
        sum.viewers_behind += part.viewers_behind;
        sum.workers += part.workers;
        sum.seconds = sum.seconds.max(part.seconds);
        let offsets = sum.clock_offset_ms.zip(part.clock_offset_ms);
        sum.clock_offset_ms =
            offsets.map(|(a, b)| std::cmp::max_by_key(a, b, |offset| offset.unsigned_abs()));
    }
    sum.urls.sort();
    sum.urls.dedup();
    output.deliver(Report {
        timeline: timeline.into_values().collect(),
        ..sum
    })
}
