//! Viewers that never read must cost the gateway nothing further, and other viewers nothing at all.

use std::{io::Write, net::SocketAddr};

use socket2::{Domain, Socket, Type};
use tokio_tungstenite::tungstenite;

use crate::{common::stalled_between, demo};

const STALLED: usize = 10_000;
const TICK_MS: u64 = 200;

fn stalled_viewer(address: SocketAddr, is_websocket: bool) -> Socket {
    let mut socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_recv_buffer_size(2048).unwrap();
    socket.connect(&address.into()).unwrap();
    let upgrade = "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n\
        Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n";
    let headers = if is_websocket { upgrade } else { "" };
    socket
        .write_all(
            format!(
                "GET /v2/boards/demo/finals/all?frames=full HTTP/1.1\r\nHost: a\r\n{headers}\r\n"
            )
            .as_bytes(),
        )
        .unwrap();
    // Waits until it has been served, without taking anything.
    socket.peek(&mut [std::mem::MaybeUninit::uninit()]).unwrap();
    socket
}

#[test]
fn ten_thousand_viewers_that_never_read_leave_memory_flat_and_others_on_time() {
    let _alone = crate::ONE_CROWD_AT_A_TIME.lock();
    let descriptors = grandstand::cli::raise_descriptor_limit().unwrap();
    assert!(
        descriptors > 11_000,
        "this test needs a hard limit of more than 11,000 open files (ulimit -Hn)"
    );
    let (server, address) = demo(&format!("{TICK_MS}ms"));
    let _crowd: Vec<Socket> = (0..STALLED)
        .map(|number| stalled_viewer(address, number % 2 == 0))
        .collect();

    // The same view as the crowd, so the same sweeps.
    let (mut healthy, _) = tungstenite::connect(format!(
        "ws://{address}/v2/boards/demo/finals/all?frames=full"
    ))
    .unwrap();
    let mut lateness_of_frames = |count| {
        let frames = std::iter::repeat_with(|| healthy.read().unwrap())
            .filter(tungstenite::Message::is_text);
        let lateness = frames.take(count).map(|frame| {
            let now_ms = grandstand::gateway::clock::unix_ms();
            let frame: serde_json::Value = serde_json::from_slice(&frame.into_data()).unwrap();
            let version = frame["version"].as_u64().unwrap();
            (now_ms - version).saturating_sub(stalled_between(version..now_ms).as_millis() as u64)
        });
        lateness.collect::<Vec<u64>>()
    };
    lateness_of_frames(5);
    let resident_before = server.resident_kb();
    let mut lateness = lateness_of_frames(40);

    // Queueing these frames for the crowd would take 4 GB; even a pointer to each, 3 MB.
    let growth_kb = server.resident_kb().saturating_sub(resident_before);
    assert!(growth_kb < 2500, "memory grew by {growth_kb} kB");
    lateness.sort_unstable();
    assert!(
        lateness[20] < TICK_MS,
        "most frames missed their tick: {lateness:?}"
    );
    let open_files = server.open_files();
    assert!(
        open_files > STALLED,
        "the crowd was dropped, so this proved nothing"
    );
}
