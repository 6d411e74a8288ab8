//! A distribution of times. Its JSON has percentiles for people, and the histogram so that reports merge exactly.

use std::{fmt, time::Duration};

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

const QUANTILES: [f64; 4] = [0.5, 0.99, 0.999, 1.0];

/// A histogram that is exact to 1%. It takes no memory while it is empty.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Written", into = "Written")]
pub struct Distribution(Option<Histogram<u64>>);

#[derive(Serialize, Deserialize)]
struct Written {
    p50: Option<f64>,
    p99: Option<f64>,
    p999: Option<f64>,
    max: Option<f64>,
    /// Pairs of microseconds and a count, as one text so that the file stays readable.
    histogram: String,
}

impl Distribution {
    pub fn record(&mut self, time: Duration) {
        self.record_many(time.as_micros() as u64, 1);
    }

    fn record_many(&mut self, microseconds: u64, count: u64) {
        const HOUR: u64 = 3_600_000_000;
        let histogram = self
            .0
            .get_or_insert_with(|| Histogram::new_with_max(HOUR, 2).expect("the bounds are valid"));
        histogram.saturating_record_n(microseconds, count);
    }

    fn counts(&self) -> impl Iterator<Item = (u64, u64)> {
        let steps = self.0.iter().flat_map(Histogram::iter_recorded);
        steps.map(|step| (step.value_iterated_to(), step.count_at_value()))
    }

    pub fn add(&mut self, other: &Self) {
        other
            .counts()
            .for_each(|(microseconds, count)| self.record_many(microseconds, count));
    }

    /// Returns a quantile in milliseconds, or `None` if nothing was measured.
    pub fn ms_at(&self, quantile: f64) -> Option<f64> {
        Some(self.0.as_ref()?.value_at_quantile(quantile) as f64 / 1000.0)
    }
}

impl From<Distribution> for Written {
    fn from(distribution: Distribution) -> Self {
        let pairs: Vec<_> = distribution
            .counts()
            .map(|(microseconds, count)| format!("{microseconds}:{count}"))
            .collect();
        let [p50, p99, p999, max] = QUANTILES.map(|quantile| distribution.ms_at(quantile));
        Self {
            p50,
            p99,
            p999,
            max,
            histogram: pairs.join(" "),
        }
    }
}

impl From<Written> for Distribution {
    fn from(written: Written) -> Self {
        let mut distribution = Self::default();
        let pairs = written
            .histogram
            .split(' ')
            .filter_map(|pair| pair.split_once(':'));
        for (microseconds, count) in
            pairs.filter_map(|(time, count)| time.parse().ok().zip(count.parse().ok()))
        {
            distribution.record_many(microseconds, count);
        }
        distribution
    }
}

impl fmt::Display for Distribution {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match QUANTILES.map(|quantile| self.ms_at(quantile)) {
            [Some(p50), Some(p99), Some(p999), Some(max)] => {
                write!(
                    out,
                    "p50 {p50:.1}, p99 {p99:.1}, p99.9 {p999:.1}, max {max:.1} ms"
                )
            }
            _ => out.write_str("none measured"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halves_that_went_through_json_add_up_to_the_whole() {
        let (mut whole, mut halves) = (
            Distribution::default(),
            [Distribution::default(), Distribution::default()],
        );
        for ms in 1..=1000 {
            whole.record(Duration::from_millis(ms));
            halves[usize::from(ms > 900)].record(Duration::from_millis(ms));
        }
        let mut sum = Distribution::default();
        for half in halves {
            sum.add(&serde_json::from_str(&serde_json::to_string(&half).unwrap()).unwrap());
        }
        assert_eq!(sum.to_string(), whole.to_string());
        assert!((990.0..1000.0).contains(&sum.ms_at(0.99).unwrap()));
    }
}
