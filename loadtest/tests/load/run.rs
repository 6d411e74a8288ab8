use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures_util::future::join_all;
use grandstand::{cli::Setup, gateway::Limits, store::frame_log::MemoryLog};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_crowd_on_every_encoding_is_held_and_checked_with_and_without_tls() {
    let (secure, folder) = secure_gateway();
    let (cert, nodes) = (folder.path().join("cert"), [gateway(|setup| setup), secure]);
    let streams = [("ws", 0), ("http", 0), ("wss", 1), ("https", 1)];
    let urls = streams.map(|(scheme, node)| {
        format!(
            "{scheme}://localhost:{0}{STREAM} {scheme}://localhost:{0}{STREAM}?compress=off",
            nodes[node].address.port()
        )
    });

    let outcome = load(&format!(
        "run {} --viewers 80 --ramp 1s --duration 4s --ca {}",
        urls.join(" "),
        cert.display()
    ))
    .await;
    outcome.assert_passed(80);
    assert!(
        outcome.number("/boards_compared") > 100.0 && outcome.number("/frames") > 500.0,
        "{}",
        outcome.text
    );
    load(&format!("run {} --viewers 2", urls[2]))
        .await
        .assert_failed("give its authority with --ca");
}

#[tokio::test(flavor = "multi_thread")]
async fn viewers_with_their_own_pins_and_delays_are_held_and_checked() {
    let node = gateway(|setup| setup);
    let urls = format!(
        "{0} {0}?compress=off {1}",
        url(&node),
        url(&node).replace("ws:", "http:")
    );
    let outcome = load(&format!(
        "run {urls} --viewers 30 --pins 300 --delays 2 --warm-up 3s --duration 4s"
    ))
    .await;
    outcome.assert_passed(30);
    // A player who has just leapt from the last rank to the first can be between two frames.
    assert!(
        outcome.number("/pins/shown") >= 25.0 && outcome.number("/around_frames") > 100.0,
        "{}",
        outcome.text
    );
    load(&format!(
        "run {}?delay=1 --viewers 1 --delays 2",
        url(&node)
    ))
    .await
    .assert_failed("its own delay");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crowd_larger_than_the_limit_on_open_files_is_spread_over_workers() {
    let node = gateway(|setup| setup);
    let outcome = load_after(
        "ulimit -n 100",
        &format!("run {}?limit=3 --viewers 200 --duration 3s", url(&node)),
    )
    .await;
    outcome.assert_passed(200);
    assert_eq!(outcome.json["workers"], 3);
    load_after(
        "ulimit -n 100",
        &format!("run {} --viewers 5000", url(&node)),
    )
    .await
    .assert_failed("ulimit -Hn");
}

#[tokio::test(flavor = "multi_thread")]
async fn stalls_churn_and_storms_happen_and_are_not_the_servers_faults() {
    let node = gateway(|setup| setup);
    let mixes = [
        "--slow 50% --stall 3s",
        "--churn 10",
        "--storm 50% --storm-every 6s",
    ];
    let runs = mixes.map(async |mix| {
        load(&format!(
            "run {}?compress=off --viewers 20 --duration 7s --max-disconnects 0 {mix}",
            url(&node)
        ))
        .await
    });
    let [slow, churn, storm] = &join_all(runs).await[..] else {
        unreachable!()
    };
    [slow, churn, storm]
        .into_iter()
        .for_each(|outcome| outcome.assert_passed(20));
    assert!(slow.number("/skips") > 0.0, "{}", slow.text);
    assert!(
        (50.0..=91.0).contains(&churn.number("/connects")),
        "{}",
        churn.text
    );
    assert!(
        storm.number("/connects") == 30.0 && storm.number("/outage_ms/max") > 100.0,
        "{}",
        storm.text
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn reads_are_counted_by_answer_and_only_players_escape_shedding() {
    let secret = "a-secret-of-more-than-thirty-two-bytes";
    let node = gateway(|mut setup| {
        setup.policy.token_keys.add_secret(secret).unwrap();
        setup
    });
    let shed_once_gathered = async {
        gathered(&[&node], 5).await;
        node.gateway.set_admin_level(Some(1));
    };
    let arguments = format!(
        "run {} --viewers 5 --duration 3s --polls 30 --around 20 --around-players 10 --token-secret {secret}",
        url(&node)
    );
    let (outcome, ()) = tokio::join!(load(&arguments), shed_once_gathered);
    outcome.assert_passed(5);
    for (answers, most) in [
        ("polls/answers/200", 100.0),
        ("around/answers/503", 70.0),
        ("around_players/answers/200", 35.0),
    ] {
        assert!(
            (most / 4.0..most).contains(&outcome.number(&format!("/reads/{answers}"))),
            "{answers}\n{}",
            outcome.text
        );
    }
    assert_eq!(outcome.number("/reads/around_players/answers/503"), 0.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn latency_allows_for_a_servers_clock_that_is_an_hour_off() {
    for offset_ms in [3_600_000i64, -3_600_000] {
        let now_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
        let log = Arc::new(MemoryLog::starting_at(Duration::from_millis(
            now_ms.saturating_add_signed(offset_ms),
        )));
        let node = gateway(|setup| Setup { log, ..setup });
        let outcome = load(&format!("run {} --viewers 3 --duration 2s", url(&node))).await;
        assert!(
            (outcome.number("/clock_offset_ms") - offset_ms as f64).abs() < 5000.0,
            "{}",
            outcome.text
        );
        assert!(
            (0.001..60_000.0).contains(&outcome.number("/latency_ms/max")),
            "{}",
            outcome.text
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn viewers_move_to_another_gateway_when_theirs_dies() {
    let log = Arc::new(MemoryLog::default());
    let [survivor, mut victim] = [(); 2].map(|()| {
        gateway(|setup| Setup {
            log: log.clone(),
            ..setup
        })
    });
    victim.set_publishers([false, false]);
    let arguments = format!(
        "run {} {} --viewers 20 --duration 8s --max-disconnects 9",
        url(&survivor),
        url(&victim)
    );
    let kill = async {
        gathered(&[&survivor, &victim], 20).await;
        drop(victim);
    };
    let (outcome, ()) = tokio::join!(load(&arguments), kill);
    outcome.assert_failed("error: 10 connections were lost\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn viewers_that_were_not_held_or_are_on_a_stale_board_fail_the_run() {
    let mut node = gateway(|setup| Setup {
        limits: Limits {
            viewers: 5,
            ..Limits::for_descriptors(1000)
        },
        ..setup
    });
    let outcome = load(&format!(
        "run {} --viewers 20 --duration 2s --max-connect 1ns",
        url(&node)
    ))
    .await;
    outcome.assert_failed("of 20 viewers were held; connect took");
    assert!(
        outcome.number("/errors/turned away: \"full\"") > 0.0,
        "{}",
        outcome.text
    );

    node = gateway(|setup| setup);
    load(&format!(
        "run {} --viewers 1 --duration 1s --max-latency 1h",
        url(&node)
    ))
    .await
    .assert_passed(1);
    node.set_publishers([false, false]);
    load(&format!("run {} --viewers 2 --duration 2s", url(&node)))
        .await
        .assert_failed("2 viewers were left on an old or stale board");
}

#[tokio::test(flavor = "multi_thread")]
async fn mistakes_are_named_before_any_crowd_is_sent() {
    let node = gateway(|setup| setup);
    for (arguments, cause) in [
        ("/../../nope/all", "there is no board g/nope"),
        (" --slow 5", "with its % sign"),
        (" --storm 5% --duration 9s", "shorten --storm-every"),
        (" --around-players 1", "needs --token-secret"),
        (" --start-at 2020-01-01T00:00:00Z", "has passed"),
        (" --source 192.0.2.1", "not an address of this machine"),
        (
            " --html /no/such/folder/report.html",
            "cannot write /no/such",
        ),
    ] {
        load(&format!("run {}{arguments} --viewers 20", url(&node)))
            .await
            .assert_failed(cause);
    }
}
