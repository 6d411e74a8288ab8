//! Floods of large requests, against a process that the kernel holds to the 1 GiB of the Kubernetes manifests.

use std::{net::SocketAddr, process::Command};

use futures_util::future::join_all;

use crate::support::*;

/// With RLIMIT_DATA, which needs no privilege. It counts memory that is mapped, and so is stricter than a container.
async fn capped_server() -> Server {
    let mut command = Command::new("prlimit");
    command
        .arg(format!("--data={}", 1 << 30))
        .arg(grandstand(&[]).get_program());
    // Each thread's stack counts in full, and the allocator would map the whole gigabyte before it uses any.
    command
        .env("TOKIO_WORKER_THREADS", "4")
        .env("MIMALLOC_ARENA_RESERVE", "64MiB");
    Server::launch(command, "").await
}

/// No one kind of flood may take more than half of the cap, since others can come at the same time.
async fn has_room_left_and_works(server: &Server) {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.process.id())).unwrap();
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .expect("the process ran out of memory");
    let peak_mib = peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024;
    println!("the peak was {peak_mib} MiB");
    assert!(peak_mib < 512);
    let batch = results("afterwards", 1, 0, 0);
    eventually("a result is stored", async || {
        server.submit(&batch).await.status == 200
    })
    .await;
    assert_eq!(
        server.rule(&json!({ "action": "freeze" })).await.status,
        200
    );
}

/// Sends all requests at once. Each must be answered, and a refusal must say when to return. On a busy machine a
/// body can also take too long to arrive, and get 408.
async fn flood(address: SocketAddr, requests: impl Iterator<Item = impl AsRef<[u8]>>) -> Vec<u16> {
    let answers =
        join_all(requests.map(async |request| exchange(address, request.as_ref()).await)).await;
    assert!(
        answers
            .iter()
            .all(|answer| answer.status != 503 || answer.header("retry-after").is_some())
    );
    answers.iter().map(|answer| answer.status).collect()
}

#[tokio::test]
async fn two_hundred_signed_batches_of_2_mb() {
    let server = capped_server().await;
    let batches: Vec<_> = (0..200)
        .map(|number| signed(&results(&format!("m{number}"), 1000, 8, 235)))
        .collect();
    let statuses = flood(server.public, batches.iter()).await;
    assert!(
        statuses
            .iter()
            .all(|status| [200, 408, 503].contains(status)),
        "{statuses:?}"
    );
    has_room_left_and_works(&server).await;
}

#[tokio::test]
async fn nineteen_thousand_unfinished_heads() {
    // The second size is just too small for its connection to count as large.
    for bytes in [31_000, 4000] {
        let server = capped_server().await;
        let head = format!(
            "GET /healthz HTTP/1.1\r\nHost: test\r\nCookie: {}",
            "x".repeat(bytes)
        );
        let _stalled = stall(server.public, head.as_bytes(), 19_000).await;
        assert_eq!(get(server.public, "/healthz").await.status, 200);
        has_room_left_and_works(&server).await;
    }
}

#[tokio::test]
async fn thirty_rulings_of_30_mb() {
    let server = capped_server().await;
    // The last result is dated in the future, so that a debug build can refuse each ruling after reading all of it.
    let sheet = results("m", 99_999, 8, 17);
    let late = r#"{"match_id":"m","player_id":"late","score":1,"ended_at":"2999-01-01T00:00:00Z"}"#;
    let ruling = format!(
        r#"{{"action":"enter","results":{},{late}]}}"#,
        sheet.strip_suffix(']').unwrap()
    );
    assert!(ruling.len() > 30_000_000);
    let statuses = flood(
        server.admin,
        std::iter::repeat_n(&from_admin(RULINGS, &ruling), 30),
    )
    .await;
    assert!(
        statuses.contains(&422)
            && statuses
                .iter()
                .all(|status| [408, 422, 503].contains(status)),
        "{statuses:?}"
    );
    has_room_left_and_works(&server).await;
}

#[tokio::test]
async fn bodies_of_millions_of_tiny_rows_are_refused_before_they_are_parsed() {
    let server = capped_server().await;
    let sheet = "/admin/boards/g1/m03/sheet";
    let tiny = r#"{"match_id":"m","player_id":"p","score":1,"meta":{"a":""}},"#;
    for (path, body) in [
        (
            sheet,
            format!("player_id,score\n{}", "a,1\n".repeat(7_000_000)),
        ),
        (
            sheet,
            format!("player_id,score\na,1{}", ",".repeat(30_000_000)),
        ),
        (
            RULINGS,
            format!(
                r#"{{"action":"enter","results":[{}]}}"#,
                tiny.repeat(500_000)
            ),
        ),
        (
            RULINGS,
            format!(
                r#"{{"action":"correct","subscores":[{}0]}}"#,
                "0,".repeat(15_000_000)
            ),
        ),
    ] {
        let answer = exchange(server.admin, &from_admin(path, &body)).await;
        assert!(
            answer.status == 413
                && answer.json()["detail"]
                    .as_str()
                    .unwrap()
                    .contains("100,000 results")
        );
    }
    has_room_left_and_works(&server).await;
}
