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
        let entries = if version == 1 {
            json!([])
        } else {
            json!([{"rank": 1, "player_id": "z", "score": 1}])
        };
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
            socket
                .write_all(format!("{head}data: {}\n\ndata: {second}\n\n", full(1)).as_bytes())
                .await
                .ok();
            held.push(socket);
        }
    });
    address
}

#[tokio::test]
async fn gaps_and_wrong_boards_fail_the_run() {
    let changes = json!([{"rank": 1, "player_id": "a", "score": 1}]);
    for (base, fault) in [(0, "/gaps"), (1, "/mismatches")] {
        let address = faulty_server(
            json!({"type": "diff", "board": "", "version": 2, "base": base, "changes": changes}),
        )
        .await;
        let outcome = load(&format!(
            "run http://{address}{STREAM} --viewers 2 --duration 2s"
        ))
        .await;
        outcome.assert_failed("viewers saw");
        assert!(outcome.number(fault) > 0.0, "{}", outcome.text);
    }
}

#[tokio::test]
async fn a_viewer_that_gets_no_more_diffs_is_behind() {
    let address = faulty_server(
        json!({"type": "status", "version": 1, "as_of": 1, "state": "live", "around_me": true}),
    )
    .await;
    load(&format!(
        "run http://{address}{STREAM} --viewers 2 --duration 8s"
    ))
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
    assert!(
        load(&format!(
            "run ws://{address}{STREAM} --viewers 2 --duration 2s"
        ))
        .await
        .number("/gaps")
            >= 2.0
    );
}

/// Gives one board and then nothing. It refuses full frames alone, and answers a poll slowly and wrongly.
async fn failing_server() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let board = json!({"type": "full", "board": "g:m:all", "version": 1, "limit": 9, "state": "live", "around_me": true,
        "heartbeat_ms": 5000, "title": "", "format": "number", "decimals": 0, "entries": []});
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let mut answer = format!(
                "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\ndata: {board}\n\n"
            );
            tokio::spawn(async move {
                let mut request = [0; 1024];
                let length = socket.read(&mut request).await.unwrap_or(0);
                if ["frames=full", "/top"]
                    .iter()
                    .any(|part| String::from_utf8_lossy(&request[..length]).contains(part))
                {
                    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
                    answer = "HTTP/1.1 500 x\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
                        .to_owned();
                }
                socket.write_all(answer.as_bytes()).await.ok();
                socket.read_u8().await.ok();
            });
        }
    });
    address
}

#[tokio::test]
async fn silence_failed_reads_and_unchecked_boards_each_fail_the_run() {
    let outcome = load(&format!(
        "run http://{}{STREAM} --viewers 2 --duration 6s --polls 10",
        failing_server().await
    ))
    .await;
    // The last answers come 2 s after the end. A busy machine may take so long that the viewers give up first.
    for cause in ["boards went unchecked", "60 reads failed", "2 viewers were"] {
        outcome.assert_failed(cause);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_tls_record_is_a_gap() {
    let (node, folder) = secure_gateway();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (port, gateway) = (listener.local_addr().unwrap().port(), node.address);
    tokio::spawn(async move {
        while let Ok((viewer, _)) = listener.accept().await {
            let (mut from_gateway, mut to_gateway) = tokio::net::TcpStream::connect(gateway)
                .await
                .unwrap()
                .into_split();
            let (mut from_viewer, mut to_viewer) = viewer.into_split();
            tokio::spawn(async move { tokio::io::copy(&mut from_viewer, &mut to_gateway).await });
            tokio::spawn(async move {
                let (mut bytes, mut reads) = (vec![0; 1 << 16], 0);
                while let Ok(count @ 1..) = from_gateway.read(&mut bytes).await {
                    reads += 1;
                    bytes[count - 1] ^= u8::from(reads > 15);
                    to_viewer.write_all(&bytes[..count]).await.ok();
                }
            });
        }
    });
    let authority = folder.path().join("cert");
    let outcome = load(&format!(
        "run wss://localhost:{port}{STREAM} --viewers 2 --duration 4s --ca {}",
        authority.display()
    ))
    .await;
    assert!(outcome.number("/gaps") > 0.0, "{}", outcome.text);
}
