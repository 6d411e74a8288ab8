//! `merge`, `simulate` and `bench`.

use std::time::{Duration, SystemTime};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn runs_with_a_common_start_merge_into_one_page_and_others_are_refused() {
    let (node, folder) = (gateway(|setup| setup), tempfile::tempdir().unwrap());
    // If a busy machine starts a run too late for that time, both are run again with a later one.
    let mut lead = Duration::from_secs(2);
    let (first, mut second) = loop {
        let start = humantime::format_rfc3339_seconds(SystemTime::now() + lead);
        let run = async |viewers| {
            load(&format!(
                "run {}?_secret=1 --viewers {viewers} --duration 3s --start-at {start}",
                url(&node)
            ))
            .await
        };
        let (first, second) = tokio::join!(run(3), run(4));
        let was_late = |outcome: &Outcome| {
            outcome
                .failure
                .iter()
                .any(|failure| failure.contains("has passed"))
        };
        if !was_late(&first) && !was_late(&second) {
            break (first, second);
        }
        lead *= 3;
        assert!(
            lead < Duration::from_mins(1),
            "the runs never start in time"
        );
    };
    let save = |name: &str, outcome: &Outcome| {
        let path = folder.path().join(name);
        std::fs::write(&path, outcome.json.to_string()).unwrap();
        path.display().to_string()
    };
    second.json["errors"]["<script>"] = 1.into();
    let (a, b, page) = (
        save("a", &first),
        save("b", &second),
        folder.path().join("page"),
    );

    let merged = load(&format!("merge {a} {b} --html {}", page.display())).await;
    merged.assert_passed(7);
    assert_eq!(
        merged.number("/frames"),
        first.number("/frames") + second.number("/frames")
    );
    assert_eq!(
        merged.number("/latency_ms/max"),
        first
            .number("/latency_ms/max")
            .max(second.number("/latency_ms/max"))
    );
    let html = std::fs::read_to_string(page).unwrap();
    assert!(
        html.contains("7 of 7 viewers held")
            && html.contains("&lt;script&gt;")
            && html.matches("<svg").count() == 5
    );
    assert!(
        ["<script", "src=", "href=", "_secret"]
            .iter()
            .all(|text| !html.contains(text))
    );

    load(&format!("merge {a} {b} --max-latency 0s"))
        .await
        .assert_failed("latency took");
    load(&format!("merge {a} {a}"))
        .await
        .assert_failed("has too");
    second.json["mishaps"] = ["it broke"].into();
    load(&format!("merge {a} {}", save("c", &second)))
        .await
        .assert_failed("it broke");
    second.json["measured_from"] = 5.into();
    load(&format!("merge {a} {}", save("c", &second)))
        .await
        .assert_failed("was not measured at the same time");
}

#[tokio::test]
async fn a_simulation_says_that_it_is_one_and_gives_the_same_answer_twice() {
    let (first, second) = tokio::join!(
        load("simulate --viewers 300000 --cores 1"),
        load("simulate --viewers 300000 --cores 1")
    );
    assert!(
        first.text.starts_with("SIMULATED") && first.json["simulated"] == true,
        "{:?}",
        first.failure
    );
    assert!(
        first.number("/gateways") >= 3.0 && first.number("/recovery/all_s") >= 2.0,
        "{}",
        first.text
    );
    assert_eq!(first.json, second.json);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn what_the_benchmark_measures_calibrates_a_simulation() {
    let bench = load(
        "bench --viewers 30 --ticks 2 --parts streams --modes ws --servers bare,grandstand,axum",
    )
    .await;
    assert_eq!(bench.failure, None);
    for (row, server) in ["bare", "grandstand", "axum"].into_iter().enumerate() {
        assert_eq!(bench.json[row]["server"], server);
        assert!(
            bench.number(&format!("/{row}/cpu_us_per_frame")) > 0.0
                && bench.number(&format!("/{row}/bytes_per_frame")) > 100.0
        );
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bench.json.to_string()).unwrap();
    let arguments = format!(
        "simulate --viewers 100 --gateways 3 --costs {}",
        file.path().display()
    );
    assert_eq!(
        load(&format!("{arguments} --mode ws"))
            .await
            .number("/costs/bytes_per_connect"),
        bench.number("/1/bytes_per_connect")
    );
    load(&arguments)
        .await
        .assert_failed("no run of grandstand in mode wss-deflate");
}
