use std::net::SocketAddr;

use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use crate::support::*;

/// Sends everyone an empty board at version 1 and then `diff`, but says that version 2 has only the player z.
async fn faulty_server(diff: Value) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let full = |version| {
        let entries = if version == 1 { json!([]) } else { json!([{"rank": 1, "player_id": "z", "score": 1}]) };
        json!({"type": "full", "board": "g:m:all", "version": version, "limit": 9, "state": "live", "around_me": true,
            "heartbeat_ms": 5000, "title": "", "format": "number", "decimals": 0, "entries": entries})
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

#[tokio::test]
async fn gaps_and_wrong_boards_fail_the_run() {
    let changes = json!([{"rank": 1, "player_id": "a", "score": 1}]);
    for (base, fault) in [(0, "/gaps"), (1, "/mismatches")] {
        let address =
            faulty_server(json!({"type": "diff", "board": "", "version": 2, "base": base, "changes": changes})).await;
        let outcome = load(&format!("run http://{address}{STREAM} --viewers 2 --duration 2s")).await;
        outcome.assert_failed("viewers saw");
        assert!(outcome.number(fault) > 0.0, "{}", outcome.text);
    }
}

#[tokio::test]
async fn a_viewer_that_gets_no_more_diffs_is_behind() {
    let address =
        faulty_server(json!({"type": "status", "version": 1, "as_of": 1, "state": "live", "around_me": true})).await;
    load(&format!("run http://{address}{STREAM} --viewers 2 --duration 8s"))
        .await
        .assert_failed("2 viewers were left on an old");
}

#[tokio::test]
async fn a_stream_that_does_not_decode_fails_the_run() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        let mut held = Vec::new();
        while let Ok((mut socket, _)) = listener.accept().await {
            socket.read_u8().await.ok();
            socket
                .write_all(b"HTTP/1.1 101 x\r\nsec-websocket-extensions: permessage-deflate\r\n\r\n\xC1\x02\xFF\xFF")
                .await
                .ok();
            held.push(socket);
        }
    });
    assert!(load(&format!("run ws://{address}{STREAM} --viewers 2 --duration 2s")).await.number("/gaps") >= 2.0);
}
