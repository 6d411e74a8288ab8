//! What strict readers of gzip, CSV and JWTs expect.

use std::{io::Read, net::SocketAddr};

use jsonwebtoken::{EncodingKey, Header};
use serde_json::json;

use crate::common::*;

const SECRET: &str = "0123456789abcdef0123456789abcdef";
const SEASON: &str = "/v2/games/g1/modes/m03/seasons/current";

async fn serve(settings: &str) -> (Process, SocketAddr, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let settings = format!("token_secret = '{SECRET}'\n{settings}\n[[board]]\nid = 'g1/m03'");
    std::fs::write(folder.path().join("grandstand.toml"), settings).unwrap();
    let flags = [
        "serve",
        "--listen=127.0.0.1:0",
        "--tick=100ms",
        "--drain-delay=0s",
        "--drain-window=10ms",
    ];
    let mut process = Process::start(grandstand(&flags).current_dir(&folder));
    let address = process.address();
    eventually("the board is published", async || {
        read(address, "top").await.status == 200
    })
    .await;
    (process, address, folder)
}

async fn read(address: SocketAddr, path: &str) -> Response {
    Socket::connect(address)
        .await
        .request(&format!("{SEASON}/{path}"), "")
        .await
}

#[tokio::test]
async fn a_token_for_another_service_or_a_later_time_is_refused() {
    let now = jiff::Timestamp::now().as_second();
    let named = "token_audience = 'boards'";
    let cases = [
        (
            "",
            [
                (json!({ "nbf": now }), None),
                (json!({ "nbf": now + 600 }), Some("not valid yet")),
                (json!({ "nbf": "soon" }), Some("nbf must be a number")),
                (json!({ "aud": "shop" }), Some("token_audience")),
            ],
        ),
        (
            named,
            [
                (json!({}), None),
                (json!({ "aud": "boards" }), None),
                (json!({ "aud": ["shop", "boards"] }), None),
                (json!({ "aud": ["shop"] }), Some("another service")),
            ],
        ),
    ];
    for (settings, tokens) in cases {
        let (_process, address, _folder) = serve(settings).await;
        for (more, cause) in tokens {
            let mut claims = json!({ "sub": "p1", "role": "player", "exp": now + 3600 });
            claims
                .as_object_mut()
                .unwrap()
                .extend(more.as_object().unwrap().clone());
            let key = EncodingKey::from_secret(SECRET.as_bytes()).unwrap();
            let token = jsonwebtoken::encode(&Header::default(), &claims, &key).unwrap();
            let answer = read(address, &format!("players?ids=p1&token={token}")).await;
            assert_eq!(
                answer.status,
                if cause.is_some() { 401 } else { 200 },
                "{more}"
            );
            assert!(
                cause.is_none_or(|cause| answer.json()["detail"].as_str().unwrap().contains(cause))
            );
        }
    }
}

#[tokio::test]
async fn a_gzip_stream_ends_with_its_checksum_after_bye() {
    let (process, address, _folder) = serve("[limits]\nviewers = 1").await;
    let open = async || {
        let mut socket = Socket::connect(address).await;
        let response = socket
            .request("/v2/boards/g1/m03/current", "Accept-Encoding: gzip\r\n")
            .await;
        assert_eq!(response.header("content-encoding"), Some("gzip"));
        socket
    };
    let text = async |mut socket: Socket, mut packed: Vec<u8>| {
        while let chunk @ [_, ..] = &socket.chunk().await[..] {
            packed.extend(chunk);
        }
        let mut text = String::new();
        flate2::read::GzDecoder::new(&packed[..])
            .read_to_string(&mut text)
            .unwrap();
        text
    };
    let mut viewer = open().await;
    assert!(
        text(open().await, Vec::new())
            .await
            .contains(r#""reason":"full""#)
    );

    // The greeting, the board, and then a status, since a full gateway sheds.
    let start = [
        viewer.chunk().await,
        viewer.chunk().await,
        viewer.chunk().await,
    ]
    .concat();
    process.signal("TERM");
    let events = text(viewer, start).await;
    assert!(
        events.contains(r#""type":"status""#) && events.contains(r#""reason":"draining""#),
        "{events}"
    );
}

#[tokio::test]
async fn only_the_csv_table_starts_with_a_byte_order_mark() {
    let (_process, address, _folder) = serve("").await;
    assert!(
        read(address, "rows.csv")
            .await
            .body
            .starts_with(b"\xEF\xBB\xBFplace,name,")
    );
    assert!(read(address, "rows.json").await.body.starts_with(b"["));
    assert!(read(address, "rows.txt").await.body.starts_with(b"\n"));
}
