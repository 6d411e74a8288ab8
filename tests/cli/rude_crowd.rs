//! Thousands of sockets that send slowly, send noise or flood pings, in wave after wave.

use std::{
    io::Write,
    net::{SocketAddr, TcpStream},
    time::{Duration, Instant},
};

use socket2::SockRef;
use tokio_tungstenite::tungstenite;

use crate::{
    common::{DEADLINE, UPGRADE, masked},
    demo,
};

const SOCKETS: usize = 5000;

fn rude_socket(address: SocketAddr, number: usize, random: &mut fastrand::Rng) -> TcpStream {
    let request =
        format!("GET /v2/boards/demo/finals/all HTTP/1.1\r\nHost: a\r\n{UPGRADE}\r\n").into_bytes();
    let noise: Vec<u8> = (0..2000).map(|_| random.u8(..)).collect();
    let bytes = match number % 5 {
        0 => request[..random.usize(..request.len())].to_vec(),
        1 => noise,
        2 => [request, noise].concat(),
        3 => [request, masked(0x89, b"flood").repeat(1000)].concat(),
        _ => [request, masked(0x82, &[0; 4096])[..4000].to_vec()].concat(),
    };
    let mut socket = TcpStream::connect(address).unwrap();
    SockRef::from(&socket)
        .set_linger(Some(Duration::ZERO))
        .unwrap();
    socket.write_all(&bytes).ok();
    socket
}

#[test]
fn waves_of_five_thousand_rude_sockets_neither_crash_nor_grow_the_server() {
    let _alone = crate::ONE_CROWD_AT_A_TIME.lock();
    grandstand::cli::raise_descriptor_limit().unwrap();
    let (server, address) = demo("200ms");
    let mut random = fastrand::Rng::with_seed(4);
    let peaks_kb = [(); 5].map(|()| {
        let crowd: Vec<TcpStream> = (0..SOCKETS)
            .map(|number| rude_socket(address, number, &mut random))
            .collect();
        let (mut polite, _) =
            tungstenite::connect(format!("ws://{address}/v2/boards/demo/finals/all")).unwrap();
        (0..5).for_each(|_| drop(polite.read().unwrap()));
        let peak_kb = server.resident_kb();
        drop(crowd);
        let since = Instant::now();
        while server.open_files() > 50 {
            assert!(since.elapsed() < DEADLINE, "sockets were leaked");
            std::thread::sleep(Duration::from_millis(20));
        }
        peak_kb
    });
    println!("resident memory at each wave's peak, in kB: {peaks_kb:?}");
    // A wave holds about 30 MB, so any leak of its buffers would show several times over.
    assert!(
        peaks_kb[4] < peaks_kb[0].max(peaks_kb[1]) + 20_000,
        "{peaks_kb:?}"
    );
}
