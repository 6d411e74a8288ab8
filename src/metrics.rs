//! Every Prometheus metric. Labels take only values that the program or its settings fix, never a client's.

use std::sync::{LazyLock, atomic::AtomicU64};

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

type Labelled = Family<[(&'static str, &'static str); 1], Counter>;
type Gauges = Family<[(&'static str, String); 1], Gauge<f64, AtomicU64>>;

pub struct Metrics {
    registry: Registry,
    pub viewers: Gauge,
    pub viewer_limit: Gauge,
    pub shed_level: Gauge,
    pub board_age: Gauges,
    pub board_unchanged: Gauges,
    pub sweep: Histogram,
    pub frames: Counter,
    pub sent_bytes: Counter,
    pub lag_skips: Counter,
    pub connects: Counter,
    pub turn_aways: Labelled,
    pub reads: Labelled,
    pub read_time: Histogram,
    pub publishers: Gauge,
    pub publisher_wins: Counter,
    pub publisher_errors: Counter,
    pub region_stale: Family<[(&'static str, String); 2], Gauge>,
    pub canary_delay: Gauges,
    results: Labelled,
    pub commit_time: Histogram,
    pub held_results: Gauges,
    pub ranking_builds: Counter,
    pub ranking_mismatches: Counter,
}

impl Metrics {
    fn new() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let seconds = || Histogram::new(exponential_buckets(0.001, 2.0, 14));
        let mut registry = Registry::with_prefix("grandstand");
        let all = &mut registry;
        Self {
            viewers: add(all, "viewers", "Open streams", Gauge::default()),
            viewer_limit: add(
                all,
                "viewer_limit",
                "Streams that this gateway can hold",
                Gauge::default(),
            ),
            shed_level: add(
                all,
                "shed_level",
                "The shed level in force",
                Gauge::default(),
            ),
            board_age: add(
                all,
                "board_age_seconds",
                "Time since a publisher was heard",
                Family::default(),
            ),
            board_unchanged: add(
                all,
                "board_unchanged_seconds",
                "Time since the top 100 changed",
                Family::default(),
            ),
            sweep: add(
                all,
                "sweep_seconds",
                "Time to offer an update to all of a view's viewers",
                seconds(),
            ),
            frames: add(all, "frames", "Updates sent to viewers", Counter::default()),
            sent_bytes: add(
                all,
                "sent_bytes",
                "Bytes written to streams",
                Counter::default(),
            ),
            lag_skips: add(
                all,
                "lag_skips",
                "Updates that lagging viewers skipped",
                Counter::default(),
            ),
            connects: add(all, "connects", "Streams opened", Counter::default()),
            turn_aways: add(
                all,
                "turn_aways",
                "Newcomers told to come back later",
                Family::default(),
            ),
            reads: add(
                all,
                "reads",
                "Reads of ranks, surroundings and deep pages, by how they ended",
                Family::default(),
            ),
            read_time: add(
                all,
                "store_read_seconds",
                "Time that the ranking took to answer a read",
                seconds(),
            ),
            publishers: add(
                all,
                "publishers",
                "Publishers of each board in this process",
                Gauge::default(),
            ),
            publisher_wins: add(
                all,
                "publisher_wins",
                "Ticks that this process published",
                Counter::default(),
            ),
            publisher_errors: add(
                all,
                "publisher_errors",
                "Attempts to publish that failed",
                Counter::default(),
            ),
            region_stale: add(
                all,
                "region_stale",
                "1 while a merged board lacks a region's newest rows",
                Family::default(),
            ),
            canary_delay: add(
                all,
                "canary_delay_seconds",
                "Time from a score to its viewer",
                Family::default(),
            ),
            results: add(
                all,
                "results",
                "Results, and requests that were refused whole, by how they ended",
                Family::default(),
            ),
            commit_time: add(
                all,
                "commit_seconds",
                "Time to store a group of results",
                seconds(),
            ),
            held_results: add(
                all,
                "held_results",
                "Results that wait for review",
                Family::default(),
            ),
            ranking_builds: add(
                all,
                "ranking_builds",
                "Rankings begun from the ledger",
                Counter::default(),
            ),
            ranking_mismatches: add(
                all,
                "ranking_mismatches",
                "Standings that a ranking had wrong",
                Counter::default(),
            ),
            registry,
        }
    }

    pub fn count_read(&self, result: &'static str) {
        self.reads.get_or_create(&[("result", result)]).inc();
    }

    pub fn count_results(&self, status: &'static str, count: usize) {
        self.results
            .get_or_create(&[("status", status)])
            .inc_by(count as u64);
    }

    /// In the OpenMetrics text format.
    pub fn text(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("writing to a string cannot fail");
        text
    }
}
