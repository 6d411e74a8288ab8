//! What a server must do with a client's frames, by the sections of RFC 6455 and RFC 7692.
//!
//! Each case is sent in one piece, byte by byte, and in the same packet as the request.

use flate2::{Compress, Compression, FlushCompress};

use crate::support::*;

const CONTINUE: u8 = 0x00;
const TEXT: u8 = 0x01;
const BINARY: u8 = 0x02;
const FIN: u8 = 0x80;
const RSV1: u8 = 0x40;
const CLOSE: u8 = 0x88;
const PING: u8 = 0x89;
const PONG: u8 = 0x8A;
/// "Hello", compressed: RFC 7692, section 7.2.3.1.
const HELLO: &[u8] = &[0xF2, 0x48, 0xCD, 0xC9, 0xC9, 0x07, 0x00];

#[derive(Debug, PartialEq)]
struct Answer {
    pongs: Vec<Vec<u8>>,
    close_code: Option<u16>,
}

fn close(code: u16, reason: &[u8]) -> Vec<u8> {
    masked(CLOSE, &[&code.to_be_bytes(), reason].concat())
}

fn deflated(text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(8192);
    Compress::new(Compression::default(), false)
        .compress_vec(text, &mut bytes, FlushCompress::Sync)
        .unwrap();
    bytes.truncate(bytes.len() - 4);
    bytes
}

/// Reads up to the server's close frame, after which it must send nothing and end the connection.
async fn answer(socket: &mut Socket) -> Answer {
    let mut pongs = Vec::new();
    loop {
        match socket.frame().await {
            (PONG, payload) => pongs.push(payload),
            (CLOSE, payload) => {
                assert!(
                    payload.len() <= 125
                        && str::from_utf8(payload.get(2..).unwrap_or_default()).is_ok()
                );
                assert_eq!(socket.rest().await.unwrap(), b"");
                return Answer {
                    pongs,
                    close_code: payload.first_chunk().copied().map(u16::from_be_bytes),
                };
            }
            _ => {}
        }
    }
}

/// Sends `frames` and then a close with code 4000, which is echoed only if all before it was accepted.
async fn expect(
    transport: Transport,
    frames: &[Vec<u8>],
    pongs: &[&[u8]],
    close_code: Option<u16>,
) {
    let stage = Stage::start();
    stage.churn(1, 4);
    let expected = Answer {
        pongs: pongs.iter().map(|pong| pong.to_vec()).collect(),
        close_code,
    };
    let input = [frames.concat(), close(4000, b"")].concat();
    let request = format!(
        "GET {STREAM} HTTP/1.1\r\nHost: test\r\n{}\r\n",
        transport.headers()
    )
    .into_bytes();
    for (early, piece) in [(0, input.len()), (0, 1), (input.len(), 1)] {
        let mut socket = Socket::connect(stage.node.address).await;
        socket.send(&[&request, &input[..early]].concat()).await;
        assert_eq!(socket.response().await.status, 101);
        for bytes in input[early..].chunks(piece) {
            socket.send(bytes).await;
            tokio::task::yield_now().await;
        }
        assert_eq!(
            answer(&mut socket).await,
            expected,
            "{:02x?}",
            &input[..input.len().min(40)]
        );
    }
    eventually("the viewers are forgotten", async || {
        stage.node.gateway.viewers() == 0
    })
    .await;
}

async fn accepts(transport: Transport, frames: &[Vec<u8>]) {
    expect(transport, frames, &[], Some(4000)).await;
}

async fn fails(transport: Transport, frames: &[Vec<u8>], code: u16) {
    expect(transport, frames, &[], Some(code)).await;
}

#[tokio::test]
async fn section_4_2_the_handshake() {
    let stage = Stage::start();
    let as_firefox = UPGRADE
        .replace("Connection: Upgrade", "connection: keep-alive, upgrade")
        .replace("websocket", "WebSocket");
    let response = stage
        .get(
            STREAM,
            &format!("{as_firefox}Sec-WebSocket-Protocol: chat\r\n"),
        )
        .await;
    assert_eq!(
        (response.status, response.header("sec-websocket-accept")),
        (101, Some("s3pPLMBiTxaQ9kYGzzhZRbK+xOo="))
    );
    assert_eq!(response.header("sec-websocket-protocol"), None);

    for (from, to, status, cause) in [
        ("Version: 13", "Version: 8", 426, "Version must be 13"),
        (
            "dGhlIHNhbXBsZSBub25jZQ==",
            "c2hvcnQ=",
            400,
            "Key must be 16 bytes",
        ),
        ("Sec-WebSocket-Key", "X-Other", 400, "Key must be 16 bytes"),
        (
            "Connection: Upgrade",
            "Connection: keep-alive",
            400,
            "proxy",
        ),
        ("Upgrade: websocket", "X-Other: 1", 400, "proxy"),
    ] {
        let response = stage.get(STREAM, &UPGRADE.replace(from, to)).await;
        assert_eq!(response.status, status, "{to}");
        assert!(
            response.json()["detail"].as_str().unwrap().contains(cause),
            "{to}"
        );
        assert_eq!(
            response.header("sec-websocket-version"),
            (status == 426).then_some("13")
        );
    }
}

#[tokio::test]
async fn section_5_1_frames_must_be_masked() {
    fails(Transport::Ws, &[vec![FIN | TEXT, 2, b'h', b'i']], 1002).await;
    fails(Transport::Ws, &[vec![PING, 0]], 1002).await;
}

#[tokio::test]
async fn section_5_2_reserved_bits_opcodes_and_lengths() {
    for first in [
        0xC1, 0xA1, 0x91, 0xC9, 0x83, 0x84, 0x85, 0x86, 0x87, 0x8B, 0x8C, 0x8D, 0x8E, 0x8F,
    ] {
        fails(Transport::Ws, &[masked(first, b"")], 1002).await;
    }
    fails(
        Transport::Ws,
        &[vec![FIN | BINARY, 0xFE, 0, 1, 0, 0, 0, 0, 7]],
        1002,
    )
    .await;
    let lengths = [0, 125, 126, 4096].map(|length| masked(FIN | BINARY, &vec![0xFF; length]));
    accepts(Transport::Ws, &lengths).await;
}

#[tokio::test]
async fn section_5_4_fragments() {
    let around_a_ping = [
        masked(TEXT, b"a"),
        masked(PING, b"1"),
        masked(CONTINUE, b""),
        masked(FIN | CONTINUE, b"b"),
    ];
    expect(Transport::Ws, &around_a_ping, &[b"1"], Some(4000)).await;
    accepts(Transport::Ws, &[masked(BINARY, b"cut short by a close")]).await;
    fails(Transport::Ws, &[masked(FIN | CONTINUE, b"a")], 1002).await;
    fails(
        Transport::Ws,
        &[masked(TEXT, b"a"), masked(FIN | TEXT, b"b")],
        1002,
    )
    .await;
    fails(Transport::Ws, &[masked(PING & !FIN, b"a")], 1002).await;
}

#[tokio::test]
async fn section_5_5_pings_and_pongs() {
    let frames = [
        masked(PING, b""),
        masked(PONG, b"unasked"),
        masked(PING, &[0xFE; 125]),
    ];
    expect(Transport::Ws, &frames, &[b"", &[0xFE; 125]], Some(4000)).await;
    fails(Transport::Ws, &[masked(PING, &[0; 126])], 1002).await;
}

#[tokio::test]
async fn sections_5_5_1_and_7_4_closing() {
    expect(
        Transport::Ws,
        &[masked(CLOSE, b""), masked(PING, b"too late")],
        &[],
        None,
    )
    .await;
    for code in [1000, 1001, 1002, 1003, 1007, 1011, 1014, 3000, 4999] {
        fails(Transport::Ws, &[close(code, &[b'x'; 123])], code).await;
    }
    for code in [0, 999, 1004, 1005, 1006, 1015, 1016, 2999, 5000, 65_535] {
        fails(Transport::Ws, &[close(code, b"")], 1002).await;
    }
    fails(Transport::Ws, &[masked(CLOSE, b"x")], 1002).await;
    fails(Transport::Ws, &[close(1000, &[b'x'; 124])], 1002).await;
    fails(Transport::Ws, &[close(1000, b"\xFF")], 1007).await;
}

#[tokio::test]
async fn section_7_1_a_peer_that_never_hangs_up_is_dropped() {
    let stage = Stage::start();
    stage.churn(1, 4);
    let mut viewer = Viewer::connect(&stage, Transport::Ws, "").await;
    viewer.socket.send(&close(1000, b"")).await;
    eventually("the viewer is forgotten", async || {
        stage.node.gateway.viewers() == 0
    })
    .await;
}

#[tokio::test]
async fn section_8_1_text_must_be_utf8() {
    accepts(
        Transport::Ws,
        &[
            masked(TEXT, b"\xF0\x9F"),
            masked(FIN | CONTINUE, b"\x8F\x86"),
        ],
    )
    .await;
    for text in [
        &b"\xFF"[..],
        b"\xC0\xAF",
        b"\xED\xA0\x80",
        b"\xF4\x90\x80\x80",
        b"\xE2\x82",
    ] {
        fails(Transport::Ws, &[masked(FIN | TEXT, text)], 1007).await;
    }
}

#[tokio::test]
async fn section_10_4_limits_on_size_and_rate() {
    fails(Transport::Ws, &[masked(FIN | BINARY, &[0; 4097])], 1009).await;
    fails(
        Transport::Ws,
        &[masked(BINARY, &[0; 4000]), masked(FIN | CONTINUE, &[0; 97])],
        1009,
    )
    .await;
    // Refused on its header alone.
    fails(
        Transport::Ws,
        &[[&[FIN | BINARY, 0xFF, 0x7F][..], &[0xFF; 11]].concat()],
        1009,
    )
    .await;
    fails(Transport::Ws, &vec![masked(PONG, b""); 500], 1008).await;
    fails(
        Transport::Ws,
        &[masked(TEXT, b""), masked(CONTINUE, b"").repeat(500)],
        1008,
    )
    .await;
}

#[tokio::test]
async fn a_ping_flood_is_answered_only_up_to_the_allowance() {
    let stage = Stage::start();
    let mut viewer = Viewer::connect(&stage, Transport::Ws, "").await;
    viewer.socket.send(&masked(PING, b"x").repeat(5000)).await;
    let Answer { pongs, close_code } = answer(&mut viewer.socket).await;
    assert!(
        close_code == Some(1008) && (1..200).contains(&pongs.len()),
        "{close_code:?} after {}",
        pongs.len()
    );
}

#[tokio::test]
async fn rfc_7692_compressed_messages() {
    let compressed = |payload: &[u8]| masked(FIN | RSV1 | TEXT, payload);
    let samples = [
        compressed(HELLO),
        masked(RSV1 | TEXT, &HELLO[..3]),
        masked(FIN | CONTINUE, &HELLO[3..]),
        compressed(b"\x00\x05\x00\xFA\xFFHello\x00"),
        compressed(&[0xF3, 0x48, 0xCD, 0xC9, 0xC9, 0x07, 0x00, 0x00]),
        compressed(&[0x00]),
        masked(FIN | TEXT, b"not compressed"),
        compressed(&deflated(&[b'a'; 4096])),
    ];
    accepts(Transport::WsDeflate, &samples).await;
    fails(
        Transport::WsDeflate,
        &[
            masked(RSV1 | TEXT, &HELLO[..3]),
            masked(FIN | RSV1 | CONTINUE, &HELLO[3..]),
        ],
        1002,
    )
    .await;
    fails(Transport::WsDeflate, &[masked(RSV1 | PING, b"")], 1002).await;
    fails(Transport::WsDeflate, &[compressed(&[0xFF; 9])], 1007).await;
    fails(
        Transport::WsDeflate,
        &[compressed(&deflated(b"\xFF"))],
        1007,
    )
    .await;
    fails(
        Transport::WsDeflate,
        &[compressed(&deflated(&[b'a'; 1 << 20]))],
        1009,
    )
    .await;
}
