//! The load tester against a real gateway, and against servers that are wrong in ways that it must notice.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use grandstand::{
    board::{Rules, Standing},
    cli::{Node, Setup},
    gateway::Limits,
    store::ranking::{MemoryRanking, Source},
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
    process::Command,
};

const STREAM: &str = "/v2/boards/g/m/current";

fn gateway(viewers: usize) -> Node {
    let ranking = Arc::new(MemoryRanking::new(Rules::default()));
    let source = Source { id: "g/m".parse().unwrap(), rules: Rules::default(), ranking: ranking.clone() };
    tokio::spawn(async move {
        for score in 0.. {
            ranking.set([Standing { player_id: format!("p{}", score % 7), score, ..Standing::default() }]);
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    });
    Node::start(Setup::new([source], Duration::from_millis(50), Limits { viewers, ..Limits::for_descriptors(1000) }))
        .unwrap()
}

/// Sends everyone an empty board at version 1 and then `diff`, but says that version 2 is empty too.
async fn faulty_server(diff: Value) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let full = |version| {
        json!({"type": "full", "board": "g:m:all", "version": version, "limit": 9, "state": "live", "around_me": true,
            "heartbeat_ms": 5000, "title": "", "format": "number", "decimals": 0, "entries": []})
    };
    tokio::spawn(async move {
        let mut held = Vec::new();
        while let Ok((mut socket, _)) = listener.accept().await {
            let mut request = [0; 1024];
            let length = socket.read(&mut request).await.unwrap_or(0);
            let wants_full = String::from_utf8_lossy(&request[..length]).contains("frames=full");
            let second = if wants_full { full(2) } else { diff.clone() };
            let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n";
            socket.write_all(format!("{head}data: {}\n\ndata: {second}\n\n", full(1)).as_bytes()).await.ok();
            held.push(socket);
        }
    });
    address
}

/// The report, and the error message if the run failed.
async fn run(urls: &[String], viewers: &str) -> (Value, Option<String>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_grandstand-load"));
    command.arg("run").args(urls).args(["--viewers", viewers, "--duration", "3s", "--json"]).arg(file.path());
    let output = command.output().await.unwrap();
    let failure = (!output.status.success()).then(|| String::from_utf8(output.stderr).unwrap());
    (serde_json::from_reader(file).unwrap_or_default(), failure)
}

#[tokio::test]
async fn a_crowd_on_every_encoding_is_held_and_checked() {
    let node = gateway(1000);
    let urls = ["ws", "http"]
        .map(|scheme| ["", "?compress=off"].map(|query| format!("{scheme}://{}{STREAM}{query}", node.address)));
    let (report, failure) = run(urls.as_flattened(), "100").await;
    assert_eq!(failure, None);
    assert_eq!([&report["viewers_held"], &report["gaps"], &report["mismatches"]], [100, 0, 0]);
    assert!(report["boards_compared"].as_u64() > Some(20) && report["frames"].as_u64() > Some(500), "{report}");
}

#[tokio::test]
async fn viewers_that_were_not_held_fail_the_run() {
    let node = gateway(5);
    let (report, failure) = run(&[format!("ws://{}{STREAM}", node.address)], "20").await;
    assert!(failure.unwrap().contains("of 20 viewers were held"));
    assert!(report["errors"]["turned away: \"full\""].as_u64() > Some(0), "{report}");
}

#[tokio::test]
async fn a_wrong_address_is_named_before_any_crowd_is_sent() {
    let node = gateway(5);
    let (_, failure) = run(&[format!("ws://{}/v2/boards/g/nope/all", node.address)], "20").await;
    assert!(failure.unwrap().contains("there is no board g/nope"));
}

#[tokio::test]
async fn a_stream_that_does_not_decode_fails_the_run() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("ws://{}{STREAM}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let mut held = Vec::new();
        while let Ok((mut socket, _)) = listener.accept().await {
            socket
                .write_all(b"HTTP/1.1 101 x\r\nsec-websocket-extensions: permessage-deflate\r\n\r\n\xC1\x02\xFF\xFF")
                .await
                .ok();
            held.push(socket);
        }
    });
    assert!(run(&[url], "2").await.0["gaps"].as_u64() >= Some(2));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_benchmark_measures_every_server() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut bench = Command::new(env!("CARGO_BIN_EXE_grandstand-load"));
    bench.args(["bench", "--viewers", "30", "--ticks", "3", "--modes", "ws", "--json"]).arg(file.path());
    let output = bench.output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    let rows: Vec<Value> = serde_json::from_reader(file).unwrap();
    assert_eq!(rows.iter().map(|row| &row["server"]).collect::<Vec<_>>(), ["bare", "grandstand", "axum"]);
    assert!(
        rows.iter()
            .all(|row| row["cpu_us_per_frame"].as_f64() > Some(0.0) && row["bytes_per_frame"].as_f64() > Some(300.0))
    );
}

#[tokio::test]
async fn gaps_and_wrong_boards_fail_the_run() {
    let changes = json!([{"rank": 1, "player_id": "a", "score": 1}]);
    for (base, fault) in [(0, "gaps"), (1, "mismatches")] {
        let address =
            faulty_server(json!({"type": "diff", "board": "", "version": 2, "base": base, "changes": changes})).await;
        let (report, failure) = run(&[format!("http://{address}{STREAM}")], "2").await;
        assert!(failure.is_some() && report[fault].as_u64() > Some(0), "{report}");
    }
}
