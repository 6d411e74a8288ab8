//! `wss://` and `https://` through the same fan-out.

use std::{
    io::{Read, Write},
    time::Duration,
};

use futures_util::future::join_all;
use grandstand::{board::Rules, cli::Setup, frame::Frame, net::Certificates};
use tempfile::TempDir;

use crate::support::*;

fn secure_stage(identity: &Identity) -> (Stage, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let [cert, key] = identity.save(folder.path());
    let tls = Some(Certificates::watch(cert, key).unwrap());
    (
        Stage::custom(Rules::default(), |setup| Setup { tls, ..setup }),
        folder,
    )
}

async fn narrow_socket(stage: &Stage, identity: &Identity) -> Socket {
    Socket::connect_narrow(stage.node.address)
        .await
        .secured(identity)
        .await
        .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn every_encoding_survives_lag_and_a_drain() {
    let identity = Identity::new();
    let (stage, _files) = secure_stage(&identity);
    // Frames of several records, which a narrow socket takes only in part.
    stage.churn(20, 400);
    assert_eq!(
        narrow_socket(&stage, &identity)
            .await
            .request(TOP_PATH, "")
            .await
            .status,
        200
    );
    let viewers = Transport::ALL.map(async |transport| {
        let mut viewer = Viewer::over(narrow_socket(&stage, &identity).await, transport, "").await;
        viewer.boards(3).await;
        stage.wait_for_entries(40).await;
        viewer.ping().await;
        let newest = stage.newest_version().await;
        assert!(viewer.until(|board| board.version >= newest).await.len() < 15);
        stage.assert_true(&viewer.boards(3).await).await;
        viewer
    });
    let leaving = join_all(viewers).await.into_iter().map(async |mut viewer| {
        while !matches!(viewer.next().await, Frame::Bye(_)) {}
        // An end without TLS's own notice would be an error here.
        viewer.socket.rest().await.unwrap();
    });
    tokio::join!(join_all(leaving), stage.node.gateway.drain(Duration::ZERO));
}

#[tokio::test]
async fn input_behind_the_request_is_answered_and_a_close_is_echoed() {
    let identity = Identity::new();
    let (stage, _files) = secure_stage(&identity);
    let mut socket = narrow_socket(&stage, &identity).await;
    // More than hyper reads at once, so that some of it stays inside the TLS session.
    let early = [masked(0x82, &[0; 4000]).repeat(3), masked(0x89, b"early")].concat();
    socket
        .send(
            &[
                format!("GET {STREAM} HTTP/1.1\r\nHost: a\r\n{UPGRADE}\r\n").as_bytes(),
                &early,
            ]
            .concat(),
        )
        .await;
    assert_eq!(socket.response().await.status, 101);
    while socket.frame().await != (0x8A, b"early".to_vec()) {}
    socket.send(&masked(0x88, b"\x03\xE8")).await;
    while socket.frame().await != (0x88, b"\x03\xE8".to_vec()) {}
    assert_eq!(socket.rest().await.unwrap(), b"");
}

#[tokio::test]
async fn a_renewed_certificate_is_taken_up_a_broken_one_is_not_and_nobody_is_dropped() {
    let (old, new) = (Identity::new(), Identity::new());
    let (stage, files) = secure_stage(&old);
    stage.churn(1, 4);
    let is_served = async |identity| {
        Socket::connect(stage.node.address)
            .await
            .secured(identity)
            .await
            .is_ok()
    };
    let mut viewer =
        Viewer::over(narrow_socket(&stage, &old).await, Transport::WsDeflate, "").await;

    // Half-way through a renewal, the key is still the old one.
    let elsewhere = tempfile::tempdir().unwrap();
    std::fs::copy(
        &new.save(elsewhere.path())[0],
        files.path().join("cert.pem"),
    )
    .unwrap();
    viewer.boards(120).await;
    assert_eq!(
        (is_served(&old).await, is_served(&new).await),
        (true, false)
    );

    new.save(files.path());
    eventually("the new certificate is served", async || {
        is_served(&new).await
    })
    .await;
    let newest = stage.newest_version().await;
    viewer.until(|board| board.version > newest).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_record_that_is_cut_by_the_hand_over_is_still_read() {
    let identity = Identity::new();
    let (stage, _files) = secure_stage(&identity);
    for cut in [0, 3, 5, 12] {
        let mut socket = std::net::TcpStream::connect(stage.node.address).unwrap();
        socket
            .set_read_timeout(Some(Duration::from_secs(30)))
            .unwrap();
        let mut tls = rustls::ClientConnection::new(
            identity.client_settings(),
            "localhost".try_into().unwrap(),
        )
        .unwrap();
        tls.complete_io(&mut socket).unwrap();
        let request = format!("GET {STREAM}?compress=off HTTP/1.1\r\nHost: a\r\n{UPGRADE}\r\n");
        let [request, ping] = [request.as_bytes(), &masked(0x89, b"cut in two")].map(|text| {
            let mut record = Vec::new();
            tls.writer().write_all(text).unwrap();
            tls.write_tls(&mut record).unwrap();
            record
        });
        for (sent, awaited) in [
            ([&request, &ping[..cut]].concat(), "\"full\""),
            (ping[cut..].to_vec(), "cut in two"),
        ] {
            socket.write_all(&sent).unwrap();
            let (mut stream, mut heard) = (rustls::Stream::new(&mut tls, &mut socket), Vec::new());
            while !heard.ends_with(awaited.as_bytes()) {
                heard.push(0);
                stream
                    .read_exact(heard.last_chunk_mut::<1>().unwrap())
                    .unwrap();
            }
        }
    }
}
